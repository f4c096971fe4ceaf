//! Where the unknowns of a space in H1 lie.

use halogrid_cell::arrays::concatenate;
use halogrid_comm::Result;
use rayon::prelude::*;

use crate::Space;
use crate::geometry::{CellMap, Point};
use crate::space::CellDofs;

impl CellDofs<'_> {
    /// In H1, the node of the reference element at which an unknown lies.
    #[inline]
    pub(crate) fn node_of(&self, dof: usize) -> usize {
        self.transformation(dof).functional[0].0
    }
}

impl Space {
    /// In H1, where each owned unknown lies.
    pub(crate) fn nodes(&self) -> Vec<Point> {
        let parts = self.runs().map(|cells| {
            let mut nodes = Vec::<Point>::with_capacity(self.slots_owned_by(cells.clone()).len());
            for cell in cells.filter(|&cell| !self.slots_owned_by(cell..cell + 1).is_empty()) {
                let (dofs, map) = (self.cell(cell), CellMap::of(self.mesh(), cell));
                let node = |dof| Point::from(map.point(&dofs.element.samples[dofs.node_of(dof)].point));
                nodes.extend(self.dofs_owned_by(cell).map(node));
            }
            nodes
        });
        concatenate(&parts.collect::<Vec<_>>())
    }

    /// The same from the middle of the mesh and in units of its size, so that rotations are as large as translations.
    /// Collective.
    pub(crate) fn centred_nodes(&self) -> Result<Vec<Point>> {
        let bounds = self.mesh().bounding_box()?;
        let size = bounds.iter().map(|[low, high]| high - low).fold(f64::MIN_POSITIVE, f64::max);
        let centred = |node: Point| [0, 1, 2].map(|i| (node[i] - 0.5 * (bounds[i][0] + bounds[i][1])) / size);
        Ok(self.nodes().into_iter().map(centred).collect())
    }
}
