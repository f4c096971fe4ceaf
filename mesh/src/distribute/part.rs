//! On each rank: from its cells and their vertices to a mesh with edges and faces.

use std::sync::{Arc, OnceLock};

use halogrid_cell::arrays::GRAIN;
use halogrid_cell::{Connectivity, Curve, Groups, Label};
use halogrid_comm::{Comm, Halo, Layout, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::buckets::RankedSet;
use crate::connectivity::known_or_deferred;
use crate::groups::Side;
use crate::incidences::Cells;
use crate::marks::Marks;
use crate::mesh::{Mesh, MeshLevel, Origin, Properties, Unrefined};
use crate::{Hanging, Shape};

/// A rank's share of one level, with global ids in place of slots. The fields that serde skips are sent as bytes.
#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) owned_cells: usize,
    pub(super) ghost_cells: Vec<u64>,
    /// For each dimension below the mesh's, the length of a row of entities.
    pub(super) strides: Vec<usize>,
    pub(super) shapes: Vec<Shape>,
    pub(super) sides: Vec<Side>,
    pub(super) hanging: Vec<Hanging>,
    pub(super) properties: Properties,
    pub(super) origin: PartOrigin,
    /// A row for each cell.
    #[serde(skip)]
    pub(super) vertices: Vec<u32>,
    /// Those of the owned vertices.
    #[serde(skip)]
    pub(super) points: Vec<[f64; 3]>,
    #[serde(skip)]
    pub(super) labels: Vec<Label>,
    /// Where each cell is in the whole mesh.
    #[serde(skip)]
    pub(super) places: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum PartOrigin {
    /// With the groups of the cells and of the facets.
    Unrefined {
        groups: Box<[Groups; 2]>,
        marks: Box<Marks>,
        curves: Vec<Option<Box<Curve>>>,
    },
    Refinement {
        parents: Vec<u32>,
        embeddings: Vec<u8>,
    },
}

fn slot(halo: &Halo, id: u32) -> u32 {
    halo.slot(id.into()).expect("a part holds all that it refers to")
}

impl Part {
    pub(super) fn send(&self, comm: &Comm, to: usize) -> Result<()> {
        comm.send(to, self)?;
        [&self.vertices, &self.labels, &self.places].into_iter().try_for_each(|array| comm.send_slice(to, array))?;
        comm.send_slice(to, &self.points)
    }

    pub(super) fn receive(comm: &Comm) -> Result<Self> {
        let mut part: Self = comm.receive(0)?;
        for array in [&mut part.vertices, &mut part.labels, &mut part.places] {
            *array = comm.receive_vec(0)?;
        }
        Ok(Self { points: comm.receive_vec(0)?, ..part })
    }

    /// `source` is the coarser level, or else on rank 0 the whole mesh of the file. Collective.
    pub(super) fn into_mesh(mut self, comm: &Comm, source: Option<Mesh>) -> Result<Mesh> {
        let cell_halo = Halo::with_ghosts(&Layout::new(comm, self.owned_cells)?, self.ghost_cells)?;
        let layout = Layout::new(comm, self.points.len())?;
        let (ids, owned) = (self.vertices.par_iter().with_min_len(GRAIN).map(|&id| u64::from(id)), layout.owned());
        let vertex_halo = Halo::covering(&layout, ids.filter(|id| !owned.contains(id)).collect::<Vec<_>>())?;
        self.vertices.par_iter_mut().with_min_len(GRAIN).for_each(|id| *id = slot(&vertex_halo, *id));
        self.points.extend(vertex_halo.fetch(|vertex| self.points[vertex])?);

        let vertices = Connectivity { stride: self.strides[0], slots: self.vertices };
        let cells = Cells { shapes: &self.shapes, vertices: &vertices, vertex_count: self.points.len() };
        let dimension = self.strides.len();
        let connected = (1..dimension).map(|d| connect(cells, &cell_halo, d, self.strides[d]));
        let (tables, halos): (Vec<_>, Vec<_>) = connected.collect::<Result<_>>()?;

        for Hanging { cell, master, .. } in &mut self.hanging {
            [*cell, *master] = [*cell, *master].map(|id| slot(&cell_halo, id));
        }
        let origin = match self.origin {
            PartOrigin::Unrefined { groups, marks, curves } => {
                let [cell_groups, facet_groups] = *groups;
                let (labels, places) = (self.labels.into(), self.places.into());
                let file = Unrefined { cell_groups, facet_groups, labels, curves, places, ..Unrefined::default() };
                Origin::Unrefined(Box::new(Unrefined { marks: *marks, whole: source, ..file }))
            }
            PartOrigin::Refinement { parents, embeddings } => {
                let coarser = source.expect("the coarser level comes first");
                let parents = parents.iter().map(|&id| slot(coarser.cells(), id)).collect();
                Origin::Refinement { coarser, parents, embeddings }
            }
        };
        Ok(Mesh(Arc::new(MeshLevel {
            halos: known_or_deferred([vertex_halo].into_iter().chain(halos).chain([cell_halo]), dimension + 1),
            tables: known_or_deferred([vertices].into_iter().chain(tables), dimension),
            numberings: Vec::new(),
            shapes: self.shapes,
            points: self.points,
            sides: self.sides,
            sides_by_label: OnceLock::new(),
            hanging: self.hanging,
            properties: self.properties,
            origin,
        })))
    }
}

/// The edges or the faces of a rank's cells, whose halo is `cell_halo`. Collective.
///
/// A rank holds all cells around its own, so it can tell by itself which entities it owns.
fn connect(cells: Cells, cell_halo: &Halo, d: usize, stride: usize) -> Result<(Connectivity, Halo)> {
    let (mut table, count) = cells.entities(d, stride);
    let (comm, owned_cells) = (cell_halo.layout().comm(), cell_halo.layout().owned_len());
    let ghost_cells = || (owned_cells..).zip(cell_halo.ghosts());

    // Owned cells come first, and so do their entities.
    let in_owned_cells = table.slots[..owned_cells * stride].par_iter().with_min_len(GRAIN).max();
    let mut is_ghost = vec![false; count];
    is_ghost[in_owned_cells.map_or(0, |&last| last as usize + 1)..].fill(true);
    for (cell, _) in ghost_cells().filter(|&(_, &id)| id < cell_halo.layout().owned().start) {
        table.row(cell, cells.shapes[cell], d).iter().for_each(|&entity| is_ghost[entity as usize] = true);
    }
    let ghosts = RankedSet::new(count, |entity| is_ghost[entity]);
    let owned = count - ghosts.len();
    table.slots.par_iter_mut().with_min_len(GRAIN).for_each(|entity| {
        let before = ghosts.below(*entity);
        *entity = if is_ghost[*entity as usize] { owned as u32 + before } else { *entity - before };
    });

    // The first exchange completes the rows of each rank's own cells, and the second passes those on.
    let (layout, mut ids) = (Layout::new(comm, owned)?, vec![u64::MAX; ghosts.len()]);
    let first = layout.owned().start;
    for _ in 0..2 {
        let id = |&slot: &u32| (slot as usize).checked_sub(owned).map_or(first + u64::from(slot), |ghost| ids[ghost]);
        let shared = cell_halo.shared().iter().flat_map(|&cell| &table.slots[cell as usize * stride..][..stride]);
        let received = cell_halo.exchange(shared.map(id).collect(), stride)?;
        for ((cell, _), row) in ghost_cells().zip(received.chunks(stride)) {
            for (&slot, &id) in table.row(cell, cells.shapes[cell], d).iter().zip(row) {
                if let Some(ghost) = (slot as usize).checked_sub(owned) {
                    ids[ghost] = ids[ghost].min(id);
                }
            }
        }
    }
    Ok((table, Halo::with_ghosts(&layout, ids)?))
}
