//! The entities of each cell. Edges and faces take as much memory as all the rest of a mesh, and H1 of
//! order 1 needs neither, so their tables are filled on first use.

use std::sync::{Arc, OnceLock};
use std::thread;

use halogrid_cell::Connectivity;
use halogrid_comm::{Comm, Halo, Layout};
use rayon::ThreadPoolBuilder;

use crate::incidences::Cells;
use crate::mesh::Origin;
use crate::{Mesh, Shape};

/// `len` entries, of which the first are `known`.
pub(crate) fn known_or_deferred<T>(known: impl IntoIterator<Item = T>, len: usize) -> Arc<[OnceLock<T>]> {
    known.into_iter().map(OnceLock::from).chain(std::iter::repeat_with(OnceLock::new)).take(len).collect()
}

impl Mesh {
    #[inline]
    pub(crate) fn connectivity(&self, d: usize) -> &Connectivity {
        self.0.tables[d].get_or_init(|| self.build_connectivity(d))
    }

    pub(crate) fn cell_vertices(&self) -> Cells<'_> {
        Cells { shapes: &self.0.shapes, vertices: self.connectivity(0), vertex_count: self.points().len() }
    }

    /// The most entities of dimension `d` in a cell.
    pub(crate) fn stride(&self, d: usize) -> usize {
        match (self.0.tables[d].get(), self.0.numberings.get(d)) {
            (Some(table), _) => table.stride,
            (None, Some(numbering)) => numbering.stride,
            (None, None) => {
                let present = self.0.shapes.iter().fold(0_u8, |present, &shape| present | 1 << shape as u8);
                let shapes = Shape::ALL.into_iter().filter(|&shape| present & 1 << shape as u8 != 0);
                shapes.map(|shape| shape.entities(d).len()).max().unwrap_or(0)
            }
        }
    }

    /// The edges or the faces of a whole mesh, which are not even counted before their first use.
    #[cold]
    pub(crate) fn deferred_entities(&self, d: usize) -> &Halo {
        self.connectivity(d);
        self.0.halos[d].get().expect("entities are counted as their table is filled")
    }

    /// The caller may be in a parallel loop whose other tasks wait for this very table. A thread of
    /// their pool could steal one of them and wait for itself, so the work gets threads of its own.
    #[cold]
    fn build_connectivity(&self, d: usize) -> Connectivity {
        let fill = || match &self.0.origin {
            Origin::Refinement { coarser, parents, embeddings } => {
                self.0.numberings[d].connectivity(coarser, parents, embeddings)
            }
            // This mesh is whole, since a part comes with all its tables. Another thread may be using its `Comm`.
            Origin::Unrefined(_) => {
                let (table, count) = self.cell_vertices().entities(d, self.stride(d));
                let halo = Layout::new(&Comm::alone(), count).and_then(|all| Halo::with_ghosts(&all, Vec::new()));
                self.0.halos[d].get_or_init(|| halo.expect("a file's cells have fewer entities than a rank may own"));
                table
            }
        };
        let pool = ThreadPoolBuilder::new().num_threads(rayon::current_num_threads());
        let pool = pool.build().expect("cannot start a thread; raise the limit on processes or memory");
        let filled = thread::scope(|scope| scope.spawn(|| pool.install(fill)).join());
        filled.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
