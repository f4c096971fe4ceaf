//! Hybridization in H(div): each cell gets its own copy of the unknowns on its facets, and a
//! multiplier λ makes the two copies equal.
//!
//! In a cell, `Au − Bᵀp + Eλ = l` and `Bu = f`, where the diagonal E holds each function's outward
//! flow. This gives `u = u₀ − WEλ`, and `Σ Eu = 0` over the cells becomes `(Σ EWE) λ = Σ Eu₀`. So λ
//! is like a pressure on the facets, and its matrix like a Laplacian, which suits AMG. See Dobrev,
//! Kolev, Lee, Tomov and Vassilevski, arXiv 1801.08914. In two dimensions H(curl) is H(div) turned by
//! a right angle, and E holds the circulations. A natural condition is a given multiplier, since its load is −Eλ.

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::{Matrix, Symmetry};
use halogrid_mesh::{Boundary, Shape};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::assemble::assemble;
use super::cell::{Integrals, Work};
use super::facet::FacetTerms;
use super::sweep::{singular, swept};
use super::{Floating, Form, Totals};
use crate::coefficient::{Data, Expected};
use crate::dense::dot;
use crate::element::{Element, Family, Operator};
use crate::form::surface::normal;
use crate::geometry::{CellMap, Vector};
use crate::space::{Essential, combine, in_order, shapes};
use crate::system::{AsSystem, LinearSystem, Solvable, lifted};
use crate::weak::{Integral, Placed};
use crate::{Field, Space};

/// A [`Form`] as a positive definite system for multipliers on the faces.
///
/// It has a row for each unknown on a face. Those that need no multiplier are rows of the identity.
pub struct Hybrid<'a> {
    cells: Cells<'a>,
    floating: Floating,
    matrix: Matrix,
    rhs: Vec<f64>,
    rhs_tail: Option<Vec<f64>>,
    /// For each slot of the multipliers, the value that a natural condition gives it, or zero.
    given: Vec<f64>,
}

/// The problems in the cells.
struct Cells<'a> {
    integrals: Integrals<'a>,
    /// The space of p, and f.
    constraint: Option<(Space, Data<'a>)>,
    references: [Option<Reference>; Shape::ALL.len()],
    essential: Essential,
    /// For each slot, its essential value or zero.
    lift: Vec<f64>,
    /// On the skeleton. They are fixed on outer faces, and where u is.
    multipliers: Essential,
}

/// E and B in the reference basis, where they are the same for all cells of a shape.
struct Reference {
    outflows: Vec<f64>,
    divergences: DMatrix<f64>,
}

/// A cell's solution: u is `u + response · Eλ`, and p is `p + lifting · Eλ`. E covers the rim alone.
struct Solved {
    outflows: DVector<f64>,
    u: DVector<f64>,
    response: DMatrix<f64>,
    p: DVector<f64>,
    lifting: DMatrix<f64>,
}

impl Form<'_> {
    /// Builds the hybridized system of a form in H(div), or in H(curl) on a 2D mesh. With a
    /// [divergence](Form::divergence), p has a mean of zero in each part of the mesh whose boundary
    /// does not prescribe it.
    pub fn hybridize(&self) -> Result<Hybrid<'_>> {
        let (space, mesh, family) = (&self.space, self.space.mesh(), self.space.family());
        let is_turned = family == Family::Hcurl && mesh.dimension() == 2 && !mesh.is_one_sided();
        ensure_input!(
            family == Family::Hdiv || is_turned && self.divergence.is_none(),
            "this form in {family} cannot be hybridized; that takes H(div), or H(curl) on a two-sided 2D mesh \
             and no `divergence`; `assemble` or `condense` it"
        );
        space.comm().together(|| {
            let (integrals, (essential, lift)) = (self.integrals()?, self.essential_values()?);
            let constraint = self.divergence.as_ref().map(|f| -> Result<_> {
                let f = f.on(mesh, "the divergence", Expected::Scalar)?.adapted_as_load(space, None)?;
                Ok((Space::l2(mesh, space.order())?, f))
            });
            let mut references = Shape::ALL.map(|_| None);
            shapes(mesh)?.for_each(|shape| references[shape as usize] = Some(Reference::new(space, shape)));

            let mut skeleton = space.skeleton()?;
            if mesh.has_hanging_nodes() {
                skeleton = skeleton.for_multipliers(&outflows(&skeleton, &references))?;
            }
            let outer = Essential::new(space, &[Boundary::OuterExcept(Vec::new())])?;
            let mut multipliers = Essential::none(&skeleton);
            for cell in 0..mesh.cells().slots() {
                for (&multiplier, &slot) in skeleton.cell(cell).slots.iter().zip(space.cell(cell).slots) {
                    multipliers.is_fixed[multiplier as usize] =
                        outer.is_fixed[slot as usize] || essential.is_fixed[slot as usize];
                }
            }
            let is_open = |&slot: &u32| outer.is_fixed[slot as usize] && !essential.is_fixed[slot as usize];
            let floating = match constraint {
                Some(_) => Floating::find(&multipliers, |cell| space.cell(cell).slots.iter().any(is_open))?,
                None => Floating::default(),
            };

            let constraint = constraint.transpose()?;
            let cells = Cells { integrals, constraint, references, essential, lift, multipliers };
            let given = cells.given_multipliers(&self.natural_terms()?);
            let integrate = |cell, work: &mut Work, matrix: &mut [f64], load: &mut [f64]| {
                let Solved { outflows, u, response, .. } = cells.solve(cell, work)?;
                for (i, row) in matrix.chunks_exact_mut(load.len()).enumerate() {
                    let entry = |j| outflows[i] * outflows[j] * -0.5 * (response[(i, j)] + response[(j, i)]);
                    row.iter_mut().enumerate().for_each(|(j, value)| *value = entry(j));
                    load[i] = outflows[i] * u[i];
                }
                work.row_sums.clear();
                floating.pin(&skeleton, cell, work, matrix);
                Ok(())
            };
            let totals = vec![Totals::default(); skeleton.layout().owned_len()];
            let mut assembled = assemble(&integrate, &cells.multipliers, &given, totals)?;
            floating.balance(&skeleton, &mut assembled.totals)?;
            let (matrix, rhs, rhs_tail) = assembled.finish(cells.constraint.is_some())?;
            Ok(Hybrid { cells, floating, matrix, rhs, rhs_tail, given })
        })
    }
}

impl AsSystem for Hybrid<'_> {
    fn as_system(&self) -> LinearSystem<'_> {
        LinearSystem {
            rhs: &self.rhs,
            rhs_tail: self.rhs_tail.as_deref(),
            unknowns: self.space().unknowns(),
            cells: Some(self.space().mesh().cell_count()),
            ..LinearSystem::assembled(&self.matrix, |matrix| matrix.symmetry(Symmetry::Definite))
        }
    }
}

impl Solvable for Hybrid<'_> {
    /// u, and p if the form has a divergence.
    type Solution = (Field, Option<Field>);

    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Self::Solution, f64)> {
        let (u, p) = self.fields_with_tail(x, tail)?;
        u.norm2().map(|norm| ((u, p), norm))
    }
}

impl Hybrid<'_> {
    /// The space of u.
    pub fn space(&self) -> &Space {
        self.cells.integrals.space
    }

    /// The number of rows on all ranks.
    pub fn size(&self) -> u64 {
        self.matrix.row_layout().global_len()
    }

    /// The matrix.
    pub fn matrix(&self) -> &Matrix {
        &self.matrix
    }

    /// This rank's part of the right-hand side.
    pub fn rhs(&self) -> &[f64] {
        &self.rhs
    }

    /// u, and p if the form has a divergence, from this rank's part of the linear system's solution.
    pub fn fields(&self, multipliers: Vec<f64>) -> Result<(Field, Option<Field>)> {
        self.fields_with_tail(multipliers, None)
    }

    /// The same, perhaps knowing the solution's digits beyond double precision.
    fn fields_with_tail(&self, multipliers: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Field, Option<Field>)> {
        let space = self.space();
        space.comm().together(|| {
            let multipliers = lifted(&self.cells.multipliers.space, multipliers, &self.given)?.with_tail(tail)?;
            let parts = in_order(space.runs().map_init(Work::default, |work, cells| {
                let (mut us, mut ps) = (Vec::new(), Vec::<f64>::new());
                work.expect(cells.clone());
                for cell in cells {
                    let Solved { mut outflows, u, response, p, lifting } = self.cells.solve(cell, work)?;
                    let rim = multipliers.space().cell(cell).slots;
                    // A constant λ only raises p. Taking it out first keeps the small differences that drive u.
                    let most_open = (0..rim.len()).min_by(|&i, &j| response[(i, i)].total_cmp(&response[(j, j)]));
                    let most_open = most_open.filter(|&dof| self.cells.constraint.is_some() && outflows[dof] != 0.0);
                    let level = most_open.map_or(0.0, |dof| multipliers.slots()[rim[dof] as usize]);
                    for (force, &slot) in outflows.iter_mut().zip(rim) {
                        *force *= (multipliers.twofold(slot as usize) + -level).rounded();
                    }
                    let u = u + response * &outflows;
                    us.extend(space.dofs_owned_by(cell).map(|dof| u[dof]));
                    ps.extend(&(p + lifting * outflows).add_scalar(level));
                }
                Ok((us, ps))
            }))?;
            let (u, p): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
            let p = self.cells.constraint.as_ref().map(|(l2, _)| self.floating.centred(Field::new(l2, p.concat())?));
            Ok((Field::new(space, u.concat())?, p.transpose()?))
        })
    }
}

/// E for each slot, as one of its cells sees it. A hanging facet and its master have only one.
fn outflows(space: &Space, references: &[Option<Reference>]) -> Vec<f64> {
    let mut outflows = vec![0.0; space.halo().slots()];
    for dofs in (0..space.mesh().cells().slots()).map(|cell| space.cell(cell)) {
        let reference = references[dofs.element.shape as usize].as_ref().expect("each shape has one");
        for (dof, &slot) in dofs.slots.iter().enumerate() {
            outflows[slot as usize] = combine(&dofs.transformation(dof).function, |other| reference.outflows[other]);
        }
    }
    outflows
}

impl Reference {
    fn new(space: &Space, shape: Shape) -> Self {
        let order = space.order();
        let [element, tests] = [space.family(), Family::L2].map(|family| Element::get(family, shape, order));
        let mut outflows = vec![0.0; element.len()];
        for (facet, dofs) in element.facet_dofs.iter().enumerate() {
            let (table, normal) = (element.table(Some(facet), 2 * order), normal(shape, facet));
            let along = if element.family == Family::Hdiv { normal } else { Vector::z().cross(&normal) };
            let (basis, count) = (element.basis_in(table, Operator::Value), table.points.len());
            for (dof, function) in basis.functions().enumerate().filter(|(dof, _)| dofs.contains(dof)) {
                outflows[dof] = (0..count).map(|q| table.weights[q] * basis.read(function, count, q).dot(&along)).sum();
            }
        }
        let table = element.table(None, 2 * order);
        let values = tests.basis_at(Operator::Value, &table.points);
        let [values, slopes] = [&values, element.basis_in(table, Operator::Derivative)].map(|basis| {
            DMatrix::from_iterator(table.points.len(), basis.functions().len(), basis.functions().flatten().copied())
        });
        let weights = DMatrix::from_diagonal(&DVector::from_column_slice(&table.weights));
        Self { outflows, divergences: values.tr_mul(&(weights * slopes)) }
    }
}

impl Cells<'_> {
    fn reference(&self, cell: usize) -> &Reference {
        self.references[self.integrals.space.mesh().shape(cell) as usize].as_ref().expect("each shape has one")
    }

    /// E in a cell, which is zero where u is fixed.
    fn outflow(&self, cell: usize, dof: usize) -> f64 {
        let dofs = self.integrals.space.cell(cell);
        if self.essential.is_fixed[dofs.slots[dof] as usize] {
            return 0.0;
        }
        combine(&dofs.transformation(dof).function, |other| self.reference(cell).outflows[other])
    }

    /// A constant pressure is taken as it is, since round-off in it would drive a flow through a good conductor.
    fn given_multipliers(&self, natural: &FacetTerms) -> Vec<f64> {
        let space = self.integrals.space;
        let mut given = vec![0.0; self.multipliers.is_fixed.len()];
        for cell in 0..space.mesh().cells().slots() {
            for facet in natural.on_cell(cell) {
                let rim = self.multipliers.space.slots_of(cell);
                let constant = facet.term.data.constant(cell).filter(|_| space.family() == Family::Hdiv);
                for (&dof, load) in facet.dofs().iter().zip(facet.load().iter()) {
                    let outflow = self.outflow(cell, dof);
                    if outflow != 0.0 {
                        given[rim[dof] as usize] -= constant.unwrap_or(load / outflow);
                    }
                }
            }
        }
        given
    }

    /// Essential unknowns are taken out of the cell's problem, so they need no multiplier.
    fn solve(&self, cell: usize, work: &mut Work) -> Result<Solved> {
        let (mesh, dofs) = (self.integrals.space.mesh(), self.integrals.space.cell(cell));
        let (n, slot) = (dofs.slots.len(), |dof: usize| dofs.slots[dof] as usize);
        let reference = self.reference(cell);

        let (mut a, mut load) = (DMatrix::zeros(n, n), DVector::zeros(n));
        self.integrals.integrate(cell, work, a.as_mut_slice(), load.as_mut_slice())?;
        let lift = DVector::from_fn(n, |dof, _| self.lift[slot(dof)]);
        let fixed = || (0..n).filter(|&dof| self.essential.is_fixed[slot(dof)]);
        fixed().for_each(|dof| load.axpy(-lift[dof], &a.column(dof), 1.0));
        for dof in fixed() {
            a.fill_row(dof, 0.0);
            a.fill_column(dof, 0.0);
            a[(dof, dof)] = 1.0;
        }
        let cure = "give it a larger `mass`, or solve without hybridization";
        let mut response = work.sweeps.get(a, 0..n).ok_or_else(|| singular(mesh, cell, cure))?.clone();
        fixed().for_each(|dof| response[(dof, dof)] = 0.0);
        let mut u = DVector::from_fn(n, |dof, _| lift[dof] - dot(response.column(dof).as_slice(), load.as_slice()));

        let rim = self.multipliers.space.cell(cell).slots;
        let outflows = DVector::from_fn(rim.len(), |dof, _| self.outflow(cell, dof));
        let on_rim = |matrix: DMatrix<f64>| matrix.remove_columns(rim.len(), n - rim.len());
        let Some((l2, divergence)) = &self.constraint else {
            let (p, lifting) = (DVector::zeros(0), DMatrix::zeros(0, rim.len()));
            return Ok(Solved { outflows, u, response: on_rim(response), p, lifting });
        };
        let placed = Placed { cell, map: CellMap::of(mesh, cell) };
        Integral::load(l2, divergence, self.integrals.load_degree).integrate(&[&placed], None, &mut work.integrator)?;
        let f = DVector::from_column_slice(&work.integrator.values);
        let b = DMatrix::from_fn(f.len(), n, |i, j| {
            combine(&dofs.transformation(j).function, |k| reference.divergences[(i, k)])
        });
        let coupling = -(&b * &response);
        let schur = -swept(&coupling * b.transpose(), 0..f.len())
            .ok_or_else(|| singular(mesh, cell, "leave the flow through one of its faces free"))?;
        let (p, lifting) = (&schur * (f - b * &u), schur * &coupling);
        u += coupling.tr_mul(&p);
        response += coupling.tr_mul(&lifting);
        Ok(Solved { outflows, u, response: on_rim(response), p, lifting: on_rim(lifting) })
    }
}
