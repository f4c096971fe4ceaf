//! Static condensation: the unknowns inside each cell are eliminated there.
//!
//! With u on the cell's rim and w inside, `Au + Bᵀw = l` and `Bu + Dw = m` give `w = D⁻¹(m − Bu)`, and
//! leave `(A − BᵀD⁻¹B) u = l − BᵀD⁻¹m` to be assembled on the skeleton of the space.

use halogrid_comm::{Result, ensure_input};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::assemble::assemble;
use super::cell::{Integrals, Work};
use super::sweep::singular;
use super::{Form, Totals};
use crate::dense::dot;
use crate::element::Family;
use crate::space::{Essential, in_order};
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
            let loads = space.on_skeleton(&self.boundary_load(&integrals)?).into_iter();
            let totals = loads.map(|load| Totals { load: load.into(), ..Totals::default() }).collect();
            let integrate = |cell, work: &mut _, matrix: &mut [f64], rim_load: &mut [f64]| {
                let (rim, (swept, load)) = (rim_load.len(), integrals.condensed(cell, work)?);
                for (i, column) in swept.as_slice().chunks_exact(load.len()).take(rim).enumerate() {
                    matrix[i * rim..][..rim].copy_from_slice(&column[..rim]);
                    rim_load[i] = load[i] - dot(&column[rim..], &load.as_slice()[rim..]);
                }
                Ok(())
            };
            let (matrix, rhs, rhs_tail) = assemble(&integrate, &essential, &lift, totals)?.finish(false)?;
            Ok(Condensed { integrals, skeleton: System { essential, lift, matrix, rhs, rhs_tail } })
        })
    }
}

impl Integrals<'_> {
    /// A cell's matrix, swept on the unknowns inside it, and its load.
    fn condensed<'w>(&self, cell: usize, work: &'w mut Work) -> Result<(&'w DMatrix<f64>, DVector<f64>)> {
        let element = self.space.cell(cell).element;
        let (mut matrix, mut load) = (DMatrix::zeros(element.len(), element.len()), DVector::zeros(element.len()));
        self.integrate(cell, work, matrix.as_mut_slice(), load.as_mut_slice())?;
        let cure = "give it a larger `mass`, or solve without static condensation";
        let swept = work.sweeps.get(matrix, element.rim_len()..element.len());
        Ok((swept.ok_or_else(|| singular(self.space.mesh(), cell, cure))?, load))
    }
}

impl Condensed<'_> {
    /// The space of the solution.
    pub fn space(&self) -> &Space {
        self.integrals.space
    }

    /// The number of unknowns that are left on all ranks, counted like [`Space::unknowns`].
    pub fn size(&self) -> u64 {
        self.skeleton.space().unknowns()
    }

    /// The system for them. Its space serves only to count and to solve.
    #[doc(hidden)]
    pub fn skeleton(&self) -> &System {
        &self.skeleton
    }

    /// The solution of the problem, from this rank's part of the solution of the linear system.
    #[doc(hidden)]
    pub fn field(&self, correction: Vec<f64>) -> Result<Field> {
        let space = self.space();
        space.comm().together(|| {
            let known = self.skeleton.field(correction)?;
            let parts = in_order(space.runs().map_init(Work::default, |work, cells| {
                let mut values = Vec::new();
                for cell in cells {
                    // The sweep takes (u, m) to D⁻¹(Bu − m), which is −w.
                    let (swept, mut given) = self.integrals.condensed(cell, work)?;
                    let rim = known.space().cell(cell).slots;
                    given.iter_mut().zip(rim).for_each(|(u, &slot)| *u = known.slots()[slot as usize]);
                    let inside = |dof| -dot(swept.column(dof).as_slice(), given.as_slice());
                    let value = |dof| if dof < rim.len() { given[dof] } else { inside(dof) };
                    values.extend(space.homed_dofs(cell).map(value));
                }
                Ok(values)
            }))?;
            Field::new(space, parts.concat())
        })
    }
}
