//! The entities of each cell. Edges and faces take as much memory as all the rest of a mesh, and H1 of
//! order 1 needs neither, so their tables are filled on first use.

use std::thread;

use rayon::ThreadPoolBuilder;
use serde::{Deserialize, Serialize};

use crate::connect::Incidences;
use crate::mesh::Origin;
use crate::{Mesh, Shape};

/// A row of slots for each cell. Rows are as long as the mesh's largest shape needs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Connectivity {
    pub(crate) stride: usize,
    pub(crate) slots: Vec<u32>,
}

/// The most entities of dimension `d` in one of these `shapes`.
pub(crate) fn stride(shapes: impl Iterator<Item = Shape>, d: usize) -> usize {
    shapes.map(|shape| shape.entities(d).len()).max().unwrap_or(0)
}

impl Mesh {
    #[inline]
    pub(crate) fn connectivity(&self, d: usize) -> &Connectivity {
        self.0.tables[d].get_or_init(|| self.build_connectivity(d))
    }

    pub(crate) fn stride(&self, d: usize) -> usize {
        match (self.0.tables[d].get(), self.0.numberings.get(d)) {
            (Some(table), _) => table.stride,
            (None, Some(numbering)) => numbering.stride,
            (None, None) => stride(self.0.shapes.iter().copied(), d),
        }
    }

    /// The caller may be in a parallel loop whose other tasks wait for this very table. A thread of
    /// their pool could steal one of them and wait for itself, so the work gets threads of its own.
    #[cold]
    fn build_connectivity(&self, d: usize) -> Connectivity {
        let cells = (0..self.0.shapes.len()).map(|cell| (self.shape(cell), self.cell_entities(cell, 0)));
        let fill = || match &self.0.origin {
            Origin::Refinement { coarser, parents, embeddings } => {
                self.0.numberings[d].connectivity(coarser, parents, embeddings)
            }
            // This mesh is whole, since a part comes with all its tables.
            Origin::Unrefined(_) if d == 1 => Incidences::<2>::by_cells(cells, d).connectivity(),
            Origin::Unrefined(_) => Incidences::<4>::by_cells(cells, d).connectivity(),
        };
        let pool = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
        let pool = pool.build().expect("cannot start a thread; raise the limit on processes or memory");
        let filled = thread::scope(|scope| scope.spawn(|| pool.install(fill)).join());
        filled.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
