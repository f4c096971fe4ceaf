//! On rank 0: which cells and vertices each rank gets.

use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::{gather, tabulate};
use halogrid_comm::Result;
use rayon::prelude::*;

use super::part::{Part, PartOrigin};
use crate::buckets::{Buckets, atomics, indices, into_plain, lower};
use crate::groups::Side;
use crate::mesh::Origin;
use crate::partition::Graph;
use crate::{Hanging, Mesh};

/// Cells or vertices, with global ids that are contiguous by owner and otherwise keep their order.
struct Ownership {
    /// What each rank owns, ascending.
    owned: Vec<Vec<u32>>,
    ids: Vec<u32>,
}

impl Ownership {
    fn new(owners: &[u32], ranks: usize) -> Self {
        let list = |run: std::ops::Range<usize>, listed: &mut Vec<_>| listed.extend(run.map(|i| (owners[i], i as u32)));
        let owned: Vec<_> = Buckets::new(owners.len(), ranks, list).all().collect();
        let (ids, mut first) = (atomics(owners.len(), 0), 0);
        for own in &owned {
            indices(own.len()).for_each(|i| ids[own[i] as usize].store((first + i) as u32, Relaxed));
            first += own.len();
        }
        Self { owned, ids: into_plain(ids) }
    }
}

/// How one level of a whole mesh is shared out.
pub(super) struct Split<'a> {
    mesh: &'a Mesh,
    cells: Ownership,
    vertices: Ownership,
    /// The ghost cells of each rank, ascending.
    ghosts: Vec<Vec<u32>>,
    /// For each dimension below the mesh's, the length of a row of entities.
    strides: Vec<usize>,
}

impl<'a> Split<'a> {
    /// Coarsest first. The finest level is partitioned, and a parent goes where most children are.
    pub(super) fn all_levels(finest: &'a Mesh, ranks: usize) -> Result<Vec<Self>> {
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
        let lowest = atomics(mesh.points().len(), u32::MAX);
        indices(owners.len()).for_each(|cell| {
            mesh.cell_entities(cell, 0).iter().for_each(|&vertex| lower(&lowest[vertex as usize], owners[cell]));
        });
        let lowest = into_plain(lowest);

        let mut ghosts = neighbouring_cells(mesh, owners, &lowest, ranks);
        for hanging in mesh.hanging_facets() {
            ghosts[owners[hanging.cell as usize] as usize].push(hanging.master);
        }
        ghosts.par_iter_mut().enumerate().for_each(|(rank, ghosts)| {
            if let Some(finer) = finer {
                ghosts.extend(finer.held(rank).into_iter().map(|cell| finer.mesh.parent(cell as usize).0));
            }
            ghosts.retain(|&cell| owners[cell as usize] as usize != rank);
            ghosts.sort();
            ghosts.dedup();
        });
        let strides = (0..mesh.dimension()).into_par_iter().map(|d| mesh.stride(d)).collect();
        Self { mesh, cells: Ownership::new(owners, ranks), vertices: Ownership::new(&lowest, ranks), ghosts, strides }
    }

    /// A rank's owned cells, and then its ghosts.
    fn held(&self, rank: usize) -> Vec<u32> {
        [&self.cells.owned[rank][..], &self.ghosts[rank]].concat()
    }

    pub(super) fn part(&self, rank: usize, coarser: Option<&Self>) -> Part {
        let (mesh, held, own) = (self.mesh, self.held(rank), &self.cells.owned[rank]);
        let shapes = gather(&mesh.0.shapes, &held);
        let mut vertices = mesh.connectivity(0).gather(&held);
        vertices.rows_mut().zip(&shapes).for_each(|(row, shape)| {
            let (used, spare) = row.split_at_mut(shape.vertices().len());
            used.iter_mut().for_each(|vertex| *vertex = self.vertices.ids[*vertex as usize]);
            spare.fill(used[0]);
        });

        let sides_of = |cells: &[u32], first: usize| {
            let (mut rest, mut sides) = (&mesh.0.sides[..], Vec::new());
            for (slot, &cell) in (first as u32..).zip(cells) {
                if rest.first().is_some_and(|side| side.cell < cell) {
                    rest = &rest[rest.partition_point(|side| side.cell < cell)..];
                }
                while let Some((side, later)) = rest.split_first().filter(|(side, _)| side.cell == cell) {
                    sides.push(Side { cell: slot, ..*side });
                    rest = later;
                }
            }
            sides
        };
        let id = |cell: u32| self.cells.ids[cell as usize];
        let hanging = mesh.0.hanging.iter().filter(|hanging| own.binary_search(&hanging.cell).is_ok());
        let origin = match (&mesh.0.origin, coarser) {
            (Origin::Refinement { parents, embeddings, .. }, Some(coarser)) => PartOrigin::Refinement {
                parents: gather(&coarser.cells.ids, &gather(parents, &held)),
                embeddings: gather(embeddings, &held),
            },
            _ => {
                let file = mesh.unrefined();
                PartOrigin::Unrefined {
                    groups: Box::new([file.cell_groups.clone(), file.facet_groups.clone()]),
                    marks: Box::new(file.marks.of_part(&held)),
                    curves: if file.curves.is_empty() { Vec::new() } else { gather(&file.curves, &held) },
                }
            }
        };
        Part {
            owned_cells: own.len(),
            ghost_cells: self.ghosts[rank].iter().map(|&cell| id(cell).into()).collect(),
            strides: self.strides.clone(),
            shapes,
            sides: [sides_of(own, 0), sides_of(&self.ghosts[rank], own.len())].concat(),
            hanging: hanging.map(|&all| Hanging { cell: id(all.cell), master: id(all.master), ..all }).collect(),
            properties: mesh.0.properties,
            origin,
            vertices: vertices.slots,
            points: gather(mesh.points(), &self.vertices.owned[rank]),
            labels: tabulate(held.len(), |i| crate::cell_label(mesh, held[i] as usize)),
            places: held,
        }
    }
}

/// For each rank, the other ranks' cells that touch a vertex of its own cells. They may repeat.
/// `lowest` is the lowest rank at each vertex.
fn neighbouring_cells(mesh: &Mesh, owners: &[u32], lowest: &[u32], ranks: usize) -> Vec<Vec<u32>> {
    let further_ranks = |cell: usize| {
        let vertices = mesh.cell_entities(cell, 0).iter();
        vertices
            .filter(move |&&vertex| lowest[vertex as usize] != owners[cell])
            .map(move |&vertex| (vertex, owners[cell]))
    };
    let mut further: Vec<_> = indices(owners.len()).flat_map_iter(further_ranks).collect();
    further.par_sort_unstable();
    further.dedup();
    let mut is_shared = vec![false; lowest.len()];
    further.iter().for_each(|&(vertex, _)| is_shared[vertex as usize] = true);

    let neighbours = Buckets::new(owners.len(), ranks, |run, listed| {
        for cell in run {
            for &vertex in mesh.cell_entities(cell, 0).iter().filter(|&&vertex| is_shared[vertex as usize]) {
                let from = further[further.partition_point(|pair| pair.0 < vertex)..].iter();
                let touching =
                    from.take_while(|pair| pair.0 == vertex).map(|pair| pair.1).chain([lowest[vertex as usize]]);
                listed.extend(touching.filter(|&rank| rank != owners[cell]).map(|rank| (rank, cell as u32)));
            }
        }
    });
    neighbours.all().collect()
}
