//! A mesh of one rank on its way to another process, or to several ranks.

use halogrid_cell::{Elements, Midpoints};
use halogrid_comm::{Comm, Result, ensure_input};
use serde::{Deserialize, Serialize};

use crate::Mesh;
use crate::data::FileData;
use crate::distribute::distribute;
use crate::draft::{Draft, Tie};
use crate::marks::MarkedElements;
use crate::mesh::Properties;

/// All that makes a mesh again with the same numbering, in a form that serde takes. It is no file format: only the
/// same version of Halogrid reads it, and does not check it.
#[derive(Serialize, Deserialize)]
pub struct MeshImage {
    points: Vec<[f64; 3]>,
    cells: Elements,
    facets: Elements,
    marked: MarkedElements,
    data: FileData,
    ties: Vec<Tie>,
    midpoints: Midpoints,
    properties: Properties,
    refinements: usize,
}

impl MeshImage {
    /// The mesh, on a single rank.
    pub fn restored(self) -> Result<Mesh> {
        let Self { points, cells, facets, marked, data, ties, midpoints, properties, refinements } = self;
        let draft = Draft { points, cells, facets, marked, data, ties, midpoints, properties, ..Draft::default() };
        draft.connect(&Comm::alone())?.refined(refinements)
    }
}

impl Mesh {
    /// The image of a mesh on a single rank.
    pub fn image(&self) -> Result<MeshImage> {
        self.ensure_one_rank()?;
        let Draft { points, cells, facets, marked, data, ties, midpoints, properties, .. } = self.whole().draft();
        Ok(MeshImage {
            points,
            cells,
            facets,
            marked,
            data,
            ties,
            midpoints,
            properties,
            refinements: self.refinements(),
        })
    }

    /// The mesh of a single rank that rank 0 gives, spread over `comm`. One that is spread over those stays as it is.
    pub fn spread_over(&self, comm: &Comm) -> Result<Self> {
        if self.comm().is(comm) {
            return Ok(self.clone());
        }
        distribute(comm, |_| self.ensure_one_rank().map(|()| self.clone()))
    }

    fn ensure_one_rank(&self) -> Result<()> {
        let ranks = self.comm().size();
        ensure_input!(ranks == 1, "the mesh is spread over {ranks} ranks, and only they can use it; give a whole one");
        Ok(())
    }
}
