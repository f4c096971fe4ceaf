//! Sends each rank its part of a whole mesh, on every level.

use std::sync::{Arc, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use halogrid_comm::{Comm, Halo, Layout, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::connectivity::Connectivity;
use crate::groups::{Side, cell_label};
use crate::mesh::{Mesh, MeshLevel, Origin, Properties, Unrefined};
use crate::partition::Graph;
use crate::{Hanging, Shape};

/// Spreads over `comm` the mesh that rank 0 makes on the single rank that it is given.
pub(crate) fn distribute(comm: &Comm, make: impl FnOnce(&Comm) -> Result<Mesh>) -> Result<Mesh> {
    if comm.size() == 1 {
        return make(comm);
    }
    comm.together(|| {
        let whole = comm.on_root(|| make(&Comm::alone())).transpose()?;
        let start = Instant::now();
        let splits = whole.as_ref().map(|whole| Split::all_levels(whole, comm.size())).transpose()?;
        let splits = splits.unwrap_or_default();
        let part_of = |level: usize| -> Result<Part> {
            let Some(split) = splits.get(level) else { return comm.receive(0) };
            let part = |rank| split.part(rank, splits[..level].last());
            (1..comm.size()).try_for_each(|rank| comm.send(rank, &part(rank)))?;
            Ok(part(0))
        };
        let levels = comm.broadcast(|| Ok(splits.len()))?;
        let file = whole.as_ref().map(|whole| whole.whole().clone());
        let coarsest = part_of(0)?.into_mesh(comm, file)?;
        let mesh = (1..levels).try_fold(coarsest, |coarser, level| part_of(level)?.into_mesh(comm, Some(coarser)))?;
        *mesh.partition_clock() += start.elapsed().as_secs_f64();
        Ok(mesh)
    })
}

impl Mesh {
    /// The seconds that rank 0 has spent on splitting this mesh and sending out its parts. Collective.
    pub fn partition_seconds(&self) -> Result<f64> {
        self.comm().broadcast(|| Ok(*self.partition_clock()))
    }

    fn partition_clock(&self) -> MutexGuard<'_, f64> {
        self.whole().unrefined().partition_seconds.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// How one level of a whole mesh is shared out.
struct Split<'a> {
    mesh: &'a Mesh,
    /// For each dimension, the global id of each entity.
    ids: Vec<Vec<u32>>,
    /// For each dimension, how many entities each rank owns.
    owned: Vec<Vec<usize>>,
    /// For each rank, its owned cells and then its ghosts.
    held: Vec<Vec<u32>>,
}

impl<'a> Split<'a> {
    /// Coarsest first. METIS splits the finest level, and a parent goes where most children are.
    fn all_levels(finest: &'a Mesh, ranks: usize) -> Result<Vec<Self>> {
        let mut owners = Graph::dual(finest).split(ranks)?;
        let mut splits = Vec::<Self>::new();
        for mesh in finest.levels() {
            splits.push(Self::new(mesh, &owners, ranks, splits.last()));
            let Origin::Refinement { parents, .. } = &mesh.0.origin else { break };
            let mut rest = &owners[..];
            let most_common = |siblings: &[u32]| {
                let family = rest.split_off(..siblings.len())?;
                let share = |owner: &u32| family.iter().filter(|&other| other == owner).count();
                family.iter().copied().max_by_key(share)
            };
            owners = parents.chunk_by(u32::eq).filter_map(most_common).collect();
        }
        splits.reverse();
        Ok(splits)
    }

    fn new(mesh: &'a Mesh, owners: &[u32], ranks: usize, finer: Option<&Self>) -> Self {
        let lowest_owners = |d| {
            let mut lowest = vec![u32::MAX; mesh.entities(d).slots()];
            for (cell, &owner) in owners.iter().enumerate() {
                for &entity in mesh.cell_entities(cell, d) {
                    lowest[entity as usize] = owner.min(lowest[entity as usize]);
                }
            }
            number_by_owner(&lowest, ranks)
        };
        let below_cells = (0..mesh.dimension()).map(lowest_owners);
        let (ids, owned) = below_cells.chain([number_by_owner(owners, ranks)]).unzip();

        let mut touching = vec![Vec::new(); mesh.points().len()];
        for (cell, owner) in owners.iter().enumerate() {
            for &vertex in mesh.cell_entities(cell, 0) {
                if !touching[vertex as usize].contains(owner) {
                    touching[vertex as usize].push(*owner);
                }
            }
        }
        let mut held = vec![Vec::new(); ranks];
        for cell in 0..owners.len() as u32 {
            let vertices = mesh.cell_entities(cell as usize, 0).iter();
            for &rank in vertices.flat_map(|&vertex| &touching[vertex as usize]) {
                if held[rank as usize].last() != Some(&cell) {
                    held[rank as usize].push(cell);
                }
            }
        }
        mesh.hanging_facets()
            .iter()
            .for_each(|hanging| held[owners[hanging.cell as usize] as usize].push(hanging.master));
        held.par_iter_mut().enumerate().for_each(|(rank, cells)| {
            if let Some(finer) = finer {
                cells.extend(finer.held[rank].iter().map(|&cell| finer.mesh.parent(cell as usize).0));
            }
            cells.sort_by_key(|&cell| (owners[cell as usize] as usize != rank, cell));
            cells.dedup();
        });
        Self { mesh, ids, owned, held }
    }

    fn part(&self, rank: usize, coarser: Option<&Self>) -> Part {
        let (mesh, held) = (self.mesh, &self.held[rank]);
        let cells = || held.iter().map(|&cell| cell as usize);
        let table = |d| {
            let stride = mesh.stride(d);
            let mut slots = Vec::with_capacity(held.len() * stride);
            for cell in cells() {
                let row = mesh.cell_entities(cell, d).iter().cycle().take(stride);
                slots.extend(row.map(|&entity| self.ids[d][entity as usize]));
            }
            Connectivity { stride, slots }
        };
        let mut vertices: Vec<_> = cells().flat_map(|cell| mesh.cell_entities(cell, 0)).copied().collect();
        vertices.par_sort_unstable();
        vertices.dedup();
        let sides_of = |(slot, &cell): (u32, &u32)| {
            let from = &mesh.0.sides[mesh.0.sides.partition_point(|side| side.cell < cell)..];
            let own = from.iter().take_while(move |side| side.cell == cell);
            own.map(move |side| Side { cell: slot, ..*side })
        };
        let cell_id = |split: &Self, cell: usize| split.ids[mesh.dimension()][cell];
        let own = &held[..self.owned[mesh.dimension()][rank]];
        let hanging = own.iter().flat_map(|&cell| {
            let from = &mesh.0.hanging[mesh.0.hanging.partition_point(|hanging| hanging.cell < cell)..];
            from.iter().take_while(move |hanging| hanging.cell == cell)
        });
        let id = |cell: u32| cell_id(self, cell as usize);
        Part {
            owned: self.owned.iter().map(|counts| counts[rank]).collect(),
            cells: cells().map(|cell| cell_id(self, cell)).collect(),
            tables: (0..mesh.dimension()).map(table).collect(),
            shapes: cells().map(|cell| mesh.shape(cell)).collect(),
            points: vertices.iter().map(|&v| (self.ids[0][v as usize], mesh.points()[v as usize])).collect(),
            sides: (0..).zip(held).flat_map(sides_of).collect(),
            hanging: hanging
                .map(|&hanging| Hanging { cell: id(hanging.cell), master: id(hanging.master), ..hanging })
                .collect(),
            properties: mesh.0.properties,
            origin: match (&mesh.0.origin, coarser) {
                (Origin::Refinement { parents, embeddings, .. }, Some(coarser)) => PartOrigin::Refinement {
                    parents: cells().map(|cell| cell_id(coarser, parents[cell] as usize)).collect(),
                    embeddings: cells().map(|cell| embeddings[cell]).collect(),
                },
                _ => PartOrigin::Unrefined(Box::new(Unrefined {
                    cell_groups: mesh.unrefined().cell_groups.clone(),
                    facet_groups: mesh.unrefined().facet_groups.clone(),
                    labels: cells().map(|cell| cell_label(mesh, cell)).collect(),
                    places: held.clone(),
                    curves: cells().filter_map(|cell| mesh.unrefined().curves.get(cell).cloned()).collect(),
                    ..Unrefined::default()
                })),
            },
        }
    }
}

/// Ids that are contiguous by owner and otherwise keep their order, and each owner's count.
fn number_by_owner(owners: &[u32], ranks: usize) -> (Vec<u32>, Vec<usize>) {
    let mut counts = vec![0; ranks];
    owners.iter().for_each(|&owner| counts[owner as usize] += 1);
    let take = |next: &mut usize, count| std::mem::replace(next, *next + count);
    let mut next: Vec<_> = counts.iter().scan(0, |start, &count| Some(take(start, count))).collect();
    (owners.iter().map(|&owner| take(&mut next[owner as usize], 1) as u32).collect(), counts)
}

/// A rank's share of one level, with global ids in place of slots.
#[derive(Serialize, Deserialize)]
struct Part {
    owned: Vec<usize>,
    cells: Vec<u32>,
    tables: Vec<Connectivity>,
    shapes: Vec<Shape>,
    points: Vec<(u32, [f64; 3])>,
    sides: Vec<Side>,
    hanging: Vec<Hanging>,
    properties: Properties,
    origin: PartOrigin,
}

#[derive(Serialize, Deserialize)]
enum PartOrigin {
    Unrefined(Box<Unrefined>),
    Refinement { parents: Vec<u32>, embeddings: Vec<u8> },
}

fn slot(halo: &Halo, id: u32) -> u32 {
    halo.slot(id.into()).expect("a part holds all that it refers to")
}

impl Part {
    /// `source` is the coarser level, or else on rank 0 the whole mesh of the file.
    fn into_mesh(mut self, comm: &Comm, source: Option<Mesh>) -> Result<Mesh> {
        let mut halos = Vec::new();
        let used = self.tables.iter_mut().map(|table| &mut table.slots).chain([&mut self.cells]);
        for (ids, owned) in used.zip(self.owned) {
            let halo = Halo::covering(&Layout::new(comm, owned)?, ids.iter().map(|&id| id.into()))?;
            ids.par_iter_mut().for_each(|id| *id = slot(&halo, *id));
            halos.push(halo);
        }
        let mut points = vec![[0.0; 3]; self.points.len()];
        self.points.iter().for_each(|&(id, point)| points[slot(&halos[0], id) as usize] = point);
        for Hanging { cell, master, .. } in &mut self.hanging {
            [*cell, *master] = [*cell, *master].map(|id| slot(&halos[self.tables.len()], id));
        }
        let origin = match self.origin {
            PartOrigin::Unrefined(file) => Origin::Unrefined(Box::new(Unrefined { whole: source, ..*file })),
            PartOrigin::Refinement { parents, embeddings } => {
                let coarser = source.expect("the coarser level comes first");
                let parents = parents.iter().map(|&id| slot(coarser.cells(), id)).collect();
                Origin::Refinement { coarser, parents, embeddings }
            }
        };
        Ok(Mesh(Arc::new(MeshLevel {
            halos,
            tables: self.tables.into_iter().map(OnceLock::from).collect(),
            numberings: Vec::new(),
            shapes: self.shapes,
            points,
            sides: self.sides,
            sides_by_label: OnceLock::new(),
            hanging: self.hanging,
            properties: self.properties,
            origin,
        })))
    }
}
