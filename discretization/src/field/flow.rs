//! The flow of a field in H(div).

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use super::Field;
use crate::element::{Family, Operator};
use crate::form::Surface;
use crate::form::surface::normal;

impl Field {
    /// ∫ u · n over a boundary, for a field in H(div). The direction is that of
    /// [`Form::flow`](crate::Form::flow).
    pub fn flow(&self, boundary: impl Into<Boundary>) -> Result<f64> {
        self.space.comm().together(|| self.flow_through(&Surface::new(self.space.mesh(), &boundary.into())?))
    }

    /// The same through a [`Surface`], which has its own direction. Collective.
    pub fn flow_through(&self, surface: &Surface) -> Result<f64> {
        let (space, family) = (&self.space, self.space.family());
        ensure_input!(family == Family::Hdiv, "a field in {family} has no flow of its own; in H1, take `Form::flow`");
        let cells = space.mesh().cells().layout().owned_len();
        let owned = &surface.sides[..surface.sides.partition_point(|side| (side.cell as usize) < cells)];
        // The map of a cell keeps flows, so those of the reference cell will do.
        let parts = owned.par_chunks(256).map(|sides| {
            let (mut coefficients, mut values, mut sum) = (Vec::new(), Vec::new(), 0.0);
            for side in sides {
                let (dofs, facet) = (space.cell(side.cell as usize), usize::from(side.facet));
                let (table, normal) =
                    (dofs.element.table(Some(facet), space.order()), normal(dofs.element.shape, facet));
                let basis = dofs.element.basis_in(table, Operator::Value);
                dofs.gather(&self.values, &mut coefficients);
                basis.combine(&coefficients, &mut values);
                for (q, weight) in table.weights.iter().enumerate() {
                    sum += side.sign * weight * basis.read(&values, table.points.len(), q).dot(&normal);
                }
            }
            sum
        });
        space.comm().sum(parts.collect::<Vec<_>>().iter().sum())
    }
}
