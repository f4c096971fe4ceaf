//! Static condensation: the unknowns inside each cell are eliminated there.
//!
//! With u on the cell's rim and w inside, `Au + Bᵀw = l` and `Bu + Dw = m` give `w = D⁻¹(m − Bu)`, and
//! leave `(A − BᵀD⁻¹B) u = l − BᵀD⁻¹m` to be assembled on the skeleton of the space.

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Twofold;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::Form;
use super::assemble::assemble;
use super::cell::{Integrals, Work};
use super::sweep::singular;
use crate::dense::dot;
use crate::element::Family;
use crate::space::{Essential, in_order};
use crate::system::{AsSystem, LinearSystem, Solvable, with_norm};
use crate::{Field, Space, System};

/// A [`Form`] as a positive definite system for the unknowns on the vertices, edges and faces.
pub struct Condensed<'a> {
    integrals: Integrals<'a>,
    skeleton: System,
}

impl Form<'_> {
    /// Builds the system that is left when the unknowns inside the cells are eliminated. That takes
    /// a positive `mass` in H(curl) and H(div).
    pub fn condense(&self) -> Result<Condensed<'_>> {
        let space = &self.space;
        ensure_input!(space.family() != Family::L2, "all unknowns in L2 lie inside the cells; `assemble` the form");
        ensure_input!(self.divergence.is_none(), "a form with a `divergence` is indefinite; `hybridize` it");
        space.comm().together(|| {
            let integrals = self.integrals()?;
            let essential = Essential::new(&space.skeleton()?, &self.essential_boundaries())?;
            let mut lift = space.on_skeleton(&self.essential_values()?.1);
            essential.space.fetch_ghosts(&mut lift)?;
            let totals = space.on_skeleton(&self.boundary_totals(&integrals)?);
            let integrate = |cell, work: &mut Work, matrix: &mut [f64], rim_load: &mut [f64]| {
                let (rim, Swept { matrix: swept, load, mut row_sums }) =
                    (rim_load.len(), integrals.condensed(cell, work)?);
                for (i, column) in swept.as_slice().chunks_exact(load.len()).take(rim).enumerate() {
                    matrix[i * rim..][..rim].copy_from_slice(&column[..rim]);
                    rim_load[i] = load[i] - dot(&column[rim..], &load.as_slice()[rim..]);
                    row_sums[i] -= dot(&column[rim..], &row_sums.as_slice()[rim..]);
                }
                work.row_sums.clear();
                work.row_sums.extend(&row_sums.as_slice()[..rim]);
                Ok(())
            };
            let (matrix, rhs, rhs_tail) =
                assemble(&integrate, &essential, &lift, totals)?.finish(space.family() == Family::H1)?;
            Ok(Condensed { integrals, skeleton: System { essential, lift, matrix, rhs, rhs_tail, gauge: None } })
        })
    }
}

/// A cell's matrix, swept on the unknowns inside it, with its load and its exact row sums before that.
struct Swept<'w> {
    matrix: &'w DMatrix<f64>,
    load: DVector<f64>,
    row_sums: DVector<f64>,
}

impl Integrals<'_> {
    fn condensed<'w>(&self, cell: usize, work: &'w mut Work) -> Result<Swept<'w>> {
        let element = self.space.cell(cell).element;
        let (mut matrix, mut load) = (DMatrix::zeros(element.len(), element.len()), DVector::zeros(element.len()));
        self.integrate(cell, work, matrix.as_mut_slice(), load.as_mut_slice())?;
        let cure = "give it a larger `mass`, or solve without static condensation";
        let row_sums = DVector::from_fn(element.len(), |dof, _| work.row_sums.get(dof).copied().unwrap_or(0.0));
        let swept = work.sweeps.get(matrix, element.boundary_len()..element.len());
        Ok(Swept { matrix: swept.ok_or_else(|| singular(self.space.mesh(), cell, cure))?, load, row_sums })
    }
}

impl Condensed<'_> {
    /// The system of the unknowns on the cells' boundaries.
    pub fn skeleton(&self) -> &System {
        &self.skeleton
    }

    /// The space of the solution.
    pub fn space(&self) -> &Space {
        self.integrals.space
    }

    /// The number of unknowns that are left on all ranks, counted like [`Space::unknowns`].
    pub fn size(&self) -> u64 {
        self.skeleton.space().unknowns()
    }

    /// The solution of the problem, from this rank's part of the solution of the linear system, and perhaps of its
    /// digits beyond double precision.
    fn field(&self, correction: Vec<f64>, tail: Option<Vec<f64>>) -> Result<Field> {
        let (space, has_tail) = (self.space(), tail.is_some());
        space.comm().together(|| {
            let known = self.skeleton.field(correction)?.with_tail(tail)?;
            let parts = in_order(space.runs().map_init(Work::default, |work, cells| {
                let mut values = Vec::new();
                work.expect(cells.clone());
                for cell in cells {
                    let Swept { matrix, load, row_sums } = self.integrals.condensed(cell, work)?;
                    let rim = known.space().cell(cell).slots;
                    let on_rim = |dof: usize| known.twofold(rim[dof] as usize);
                    // In H1 a constant is taken out first, which keeps the small differences in a good conductor.
                    let level = if space.family() == Family::H1 { on_rim(0).head } else { 0.0 };
                    let mut given = load - row_sums * level;
                    (0..rim.len()).for_each(|dof| given[dof] = (on_rim(dof) + -level).rounded());
                    // The sweep takes (u, m) to D⁻¹(Bu − m), which is −w.
                    let inside = |dof| Twofold::from(level) + -dot(matrix.column(dof).as_slice(), given.as_slice());
                    values.extend(
                        space.dofs_owned_by(cell).map(|dof| if dof < rim.len() { on_rim(dof) } else { inside(dof) }),
                    );
                }
                Ok(values)
            }))?;
            let tail = has_tail.then(|| parts.iter().flatten().map(|value| value.tail).collect());
            Field::new(space, parts.iter().flatten().map(|value| value.head).collect())?.with_tail(tail)
        })
    }
}

impl AsSystem for Condensed<'_> {
    fn as_system(&self) -> LinearSystem<'_> {
        LinearSystem { unknowns: self.space().unknowns(), ..self.skeleton.as_system() }
    }
}

impl Solvable for Condensed<'_> {
    type Solution = Field;

    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Field, f64)> {
        with_norm(self.field(x, tail)?)
    }
}
