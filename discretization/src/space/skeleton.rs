//! The *skeleton* of a space has only the unknowns on the vertices, edges and faces of the cells.
//!
//! They keep their order, in each cell and on each rank. The skeletons of one order form a complex too.

use halogrid_comm::Result;
use halogrid_mesh::Mesh;
use rayon::prelude::*;

use super::Space;
use crate::element::Family;

impl Space {
    pub(crate) fn skeleton(&self) -> Result<Self> {
        Self::unconstrained(&self.mesh, self.family, self.order, true)?.with_hanging_constraints()
    }

    /// Another space, or its skeleton if this is one. In H1 on the same mesh it has the same seams.
    pub(crate) fn related(&self, mesh: &Mesh, family: Family, order: usize) -> Result<Self> {
        if let Some(seams) = self.seams.as_ref().filter(|_| family == Family::H1 && mesh.is(&self.mesh)) {
            return Self::with_seams(mesh, order, seams);
        }
        Self::unconstrained(mesh, family, order, self.is_skeleton)?.with_hanging_constraints()
    }

    /// Of the `values` in this space's slots, those that a rank owns in the skeleton.
    pub(crate) fn on_skeleton<T: Copy + Send + Sync>(&self, values: &[T]) -> Vec<T> {
        let of_cell = |cell| {
            let dofs = self.cell(cell);
            let on_boundary = self.dofs_owned_by(cell).filter(move |&dof| dof < dofs.element.boundary_len());
            on_boundary.map(move |dof| values[dofs.slots[dof] as usize])
        };
        self.runs().flat_map_iter(|cells| cells.flat_map(of_cell)).collect()
    }
}
