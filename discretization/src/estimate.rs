//! Error estimates by flux recovery, and refinement where they are large.
//!
//! The exact flux a·Du has a continuous normal part, tangential part or value, but the discrete one
//! jumps. Averaging its unknowns in a space with that continuity gives a better flux σ, and
//! η² = ∫ |σ − a·Du|² / a estimates the energy of the error in each cell (Zienkiewicz and Zhu; for
//! jumping coefficients, Cai and Zhang, SINUM 47 (2009)).

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use crate::coefficient::{Data, Expected};
use crate::element::{Element, Family, Operator};
use crate::geometry::{CellMap, Point, determinant};
use crate::space::{Sampler, combine, in_order, runs, shapes};
use crate::{Coefficient, Field, Space};

/// An estimate of a solution's error, cell by cell.
pub struct Estimate {
    mesh: Mesh,
    squares: Vec<f64>,
    total: f64,
    /// The solution's own norm.
    size: f64,
}

impl Field {
    /// Estimates (∫ a |D(u − exact)|²)^½, where D is the gradient, curl or divergence of the field's
    /// space and `a` the scalar coefficient of that term in the form. In L2, D is the identity.
    pub fn estimate<'a>(&self, a: impl Into<Coefficient<'a>>) -> Result<Estimate> {
        let (space, mesh) = (self.space(), self.space().mesh());
        let operator = if space.family() == Family::L2 { Operator::Value } else { Operator::Derivative };
        mesh.comm().together(|| {
            let a = a.into().on(mesh, "the coefficient of `estimate`", Expected::NonNegative)?;
            let recovered = self.recovered_flux(operator, &a)?;
            let degree = 2 * recovered.space().order();
            let squares = in_order(space.runs().map(|cells| {
                let (mut own, mut better) = (Sampler::new(self), Sampler::new(&recovered));
                let (mut points, mut given) = (Vec::new(), Vec::new());
                let square = |cell: usize| {
                    let map = CellMap::of(mesh, cell);
                    let [element, other] = [space, recovered.space()].map(|space| space.cell(cell).element);
                    let (table, same) = (element.table(None, degree), other.table(None, degree));
                    map.place(&table.points, &mut points);
                    a.evaluate(cell, &points, &mut given)?;
                    let slopes = own.at(cell, &map, element.basis_in(table, operator), &table.points);
                    let fluxes = better.at(cell, &map, other.basis_in(same, Operator::Value), &table.points);
                    let (mut sum, mut energy) = (0.0, 0.0);
                    map.for_each_point(&table.points, determinant, |q, volume| {
                        let (a, weight) = (given[q][0], table.weights[q] * volume);
                        sum += if a > 0.0 { weight * (fluxes[q] - slopes[q] * a).norm_squared() / a } else { 0.0 };
                        energy += weight * a * slopes[q].norm_squared();
                    });
                    Ok([sum, energy])
                };
                cells.map(square).collect::<Result<Vec<_>>>()
            }))?
            .concat();
            let energy = mesh.comm().sum(squares.iter().map(|[_, energy]| energy).sum())?;
            Estimate::new(mesh, squares.iter().map(|&[square, _]| square).collect(), energy)
        })
    }

    /// The flux, with each unknown the mean of what the cells around it give.
    ///
    /// At odd orders the space holds each cell's own flux, so only the jumps count. At even orders the
    /// jumps on quadrilaterals and hexahedra are much smaller than the error, so it takes one that does not.
    fn recovered_flux(&self, operator: Operator, a: &Data) -> Result<Field> {
        let (space, mesh) = (self.space(), self.space().mesh());
        let even = space.order().next_multiple_of(2);
        let target = match (space.family(), mesh.dimension()) {
            (Family::H1, 2..) => Space::hdiv(mesh, even),
            (Family::Hcurl, 3) => Space::hcurl(mesh, even),
            _ => Space::h1(mesh, space.order()),
        }?;
        let mut tables = Shape::ALL.map(|_| None);
        for shape in shapes(mesh)? {
            let samples = &Element::get(target.family(), shape, target.order()).samples;
            let points = Vec::from_iter(samples.iter().map(|sample| sample.point));
            let basis = Element::get(space.family(), shape, space.order()).basis_at(operator, &points);
            tables[shape as usize] = Some((basis, points));
        }
        let (piola, owned) = (target.piola(Operator::Value), target.layout().owned_len());
        let shares = in_order(runs(mesh.cells().slots(), 1024).map(|cells| {
            let (mut sampler, mut shares) = (Sampler::new(self), Vec::new());
            let (mut placed, mut given) = (Vec::<Point>::new(), Vec::new());
            for cell in cells {
                let Some((basis, points)) = &tables[mesh.shape(cell) as usize] else { continue };
                let (dofs, map) = (target.cell(cell), CellMap::of(mesh, cell));
                map.place(points, &mut placed);
                a.evaluate(cell, &placed, &mut given)?;
                let slopes = sampler.at(cell, &map, basis, points);
                let own = |i: usize| {
                    let direction = piola.direction(&map.jacobian(&points[i]), &dofs.element.samples[i].direction);
                    given[i][0] * slopes[i].dot(&direction)
                };
                // Soft cells weigh more, which keeps the estimate fair where the coefficient jumps.
                let weight = |dof: usize| given[dof][0].max(f64::MIN_POSITIVE).sqrt().recip();
                let wanted = (0..dofs.slots.len()).filter(|&dof| (dofs.slots[dof] as usize) < owned);
                shares.extend(
                    wanted
                        .map(|dof| (dofs.slots[dof], weight(dof), combine(&dofs.transformation(dof).functional, own))),
                );
            }
            Ok(shares)
        }))?;
        let mut sums = vec![(0.0, 0.0); owned];
        for (slot, weight, value) in shares.into_iter().flatten() {
            let (weights, sum) = &mut sums[slot as usize];
            (*weights, *sum) = (*weights + weight, *sum + weight * value);
        }
        Field::new(&target, sums.into_iter().map(|(weights, sum)| sum / weights).collect())
    }
}

impl Estimate {
    /// From the square in each owned cell, and that of the solution's norm. Collective.
    pub(crate) fn new(mesh: &Mesh, squares: Vec<f64>, energy: f64) -> Result<Self> {
        let total = mesh.comm().sum(squares.iter().sum())?.sqrt();
        Ok(Self { mesh: mesh.clone(), squares, total, size: energy.sqrt() })
    }

    /// The estimate for the whole mesh, over the same norm of the solution.
    pub fn relative(&self) -> f64 {
        if self.total == 0.0 { 0.0 } else { self.total / self.size }
    }

    /// The estimate for the whole mesh.
    pub fn total(&self) -> f64 {
        self.total
    }

    /// The square of the estimate in each cell that this rank owns.
    pub fn squares(&self) -> &[f64] {
        &self.squares
    }

    /// The mesh with the fewest cells refined that hold `share` of the squared estimate (Dörfler's
    /// marking). Cells that are equal but for round-off go together, on any number of ranks.
    pub fn refined(&self, share: f64) -> Result<Mesh> {
        let comm = self.mesh.comm();
        comm.together(|| {
            ensure_input!(
                share > 0.0 && share <= 1.0,
                "cannot refine a share of {share} of the error; give more than 0, up to 1"
            );
            let largest = comm.max(self.squares.iter().copied().fold(0.0, f64::max))?;
            // The threshold is the largest square times 2^−x, with x found by bisection.
            let [mut too_few, mut enough] = [0.0, 128.0];
            for _ in 0..24 {
                let middle: f64 = (too_few + enough) / 2.0;
                let threshold = largest * (-middle).exp2();
                let held = comm.sum(self.squares.iter().filter(|&&square| square >= threshold).sum())?;
                *if held >= share * self.total.powi(2) { &mut enough } else { &mut too_few } = middle;
            }
            let threshold = largest * (-enough).exp2() * (1.0 - 1e-4);
            self.mesh.refined_at(&Vec::from_iter(self.squares.iter().map(|&square| square > threshold)))
        })
    }
}
