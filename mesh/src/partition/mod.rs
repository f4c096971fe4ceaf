//! Splitting a graph into parts of equal weight with few links between them.
//!
//! METIS runs on one thread, so it gets a small graph. A large one is first coarsened by all threads, and the parts'
//! borders are smoothed on each level on the way back.

mod coarsen;
mod smooth;

use std::mem::replace;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use halogrid_cell::arrays::{gather, tabulate};
use halogrid_comm::process::shielded_from_metis;
use halogrid_comm::{Cause, Result};
use metis::Idx;
use rayon::prelude::*;

use crate::incidences::Incidences;
use crate::{Hanging, Mesh};

/// A graph is coarsened if it has more nodes than this, both in all and for each part.
const METIS_NODES: usize = 50_000;
const METIS_NODES_PER_PART: usize = 2000;

/// METIS keeps its random numbers in a global, so only one call at a time repeats its result.
static METIS: Mutex<()> = Mutex::new(());

/// An undirected graph in compressed rows, with each link from either end. Negative neighbours are gaps.
#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) starts: Vec<Idx>,
    pub(crate) neighbours: Vec<Idx>,
    /// Empty if all are 1.
    pub(crate) node_weights: Vec<Idx>,
    /// Likewise.
    pub(crate) link_weights: Vec<Idx>,
}

impl Graph {
    /// The cells of a whole mesh, linked through their facets. A row has a slot for each facet, and then one for each
    /// cell that hangs on this one, or on which it hangs.
    pub(crate) fn dual(mesh: &Mesh) -> Self {
        let (cells, d) = (mesh.cell_vertices(), mesh.dimension() - 1);
        let both_ways = |hanging: &Hanging| [(hanging.cell, hanging.master), (hanging.master, hanging.cell)];
        let mut hanging = Vec::from_iter(mesh.hanging_facets().iter().flat_map(both_ways));
        hanging.sort_unstable();
        let facets_of = |cell: usize| cells.shapes.get(cell).map_or(0, |shape| shape.entities(d).len() as Idx);
        let mut starts = tabulate(cells.shapes.len() + 1, facets_of);
        hanging.iter().for_each(|&(cell, _)| starts[cell as usize] += 1);
        let slots = starts.iter_mut().fold(0, |start, count| start + replace(count, start));

        let neighbours = tabulate(slots as usize, |_| AtomicI32::new(-1));
        Incidences::<4>::new(cells, d).buckets().for_each(|bucket| {
            for facet in bucket.entities.iter().filter(|facet| facet.uses == 2) {
                for (own, other) in [(facet.first, facet.last), (facet.last, facet.first)] {
                    neighbours[starts[own.cell()] as usize + own.local()].store(other.cell() as Idx, Relaxed);
                }
            }
        });
        let mut neighbours = Vec::from_iter(neighbours.into_iter().map(AtomicI32::into_inner));
        for links in hanging.chunk_by(|a, b| a.0 == b.0) {
            let slots = &mut neighbours[starts[links[0].0 as usize + 1] as usize - links.len()..];
            slots.iter_mut().zip(links).for_each(|(slot, &(_, other))| *slot = other as Idx);
        }
        Self { starts, neighbours, ..Self::default() }
    }

    fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline]
    fn weight(&self, node: usize) -> Idx {
        self.node_weights.get(node).copied().unwrap_or(1)
    }

    /// The neighbours of a node, each with the weight of its link.
    #[inline]
    pub(crate) fn links(&self, node: usize) -> impl Iterator<Item = (usize, Idx)> {
        (self.starts[node] as usize..self.starts[node + 1] as usize).filter_map(|link| {
            Some((usize::try_from(self.neighbours[link]).ok()?, self.link_weights.get(link).copied().unwrap_or(1)))
        })
    }

    /// The part of each node.
    pub(crate) fn split(&self, parts: usize) -> Result<Vec<u32>> {
        let nodes = self.nodes();
        // METIS cannot make one part, nor parts of a node or two. Runs of nodes serve there.
        if parts == 1 || nodes / 4 < parts {
            return Ok((0..nodes).map(|node| (node * parts.min(nodes) / nodes) as u32).collect());
        }
        let is_large = nodes > METIS_NODES.max(METIS_NODES_PER_PART * parts);
        let Some((coarse, clusters)) = is_large.then(|| self.coarsened()).flatten() else {
            return self.split_by_metis(parts);
        };
        let mut owners = gather(&coarse.split(parts)?, &clusters);
        self.smooth(&mut owners, parts);
        Ok(owners)
    }

    fn split_by_metis(&self, parts: usize) -> Result<Vec<u32>> {
        let nodes = self.nodes();
        // METIS wants no gaps, each link once, and none from a node to itself.
        let (mut starts, mut neighbours, mut link_weights) = (vec![0], Vec::new(), Vec::new());
        let mut last_seen_from = vec![usize::MAX; nodes];
        for node in 0..nodes {
            for (other, weight) in self.links(node) {
                if other != node && replace(&mut last_seen_from[other], node) != node {
                    neighbours.push(other as Idx);
                    link_weights.push(weight);
                }
            }
            starts.push(neighbours.len() as Idx);
        }
        let node_weights = tabulate(nodes, |node| self.weight(node));

        let failed = |error: &dyn std::error::Error| {
            Cause::Internal.error(format!("METIS cannot split {nodes} nodes into {parts} parts: {error}"))
        };
        let graph = metis::Graph::new(1, parts as Idx, &starts, &neighbours).map_err(|error| failed(&error))?;
        let graph = graph.set_vwgt(&node_weights).set_adjwgt(&link_weights);
        let mut part = vec![0; nodes];
        let _alone = METIS.lock().unwrap_or_else(PoisonError::into_inner);
        // Bisection balances better; k-way is faster for many parts, but needs large ones.
        let many_large_parts = parts > 8 && nodes / parts >= 100;
        let split = || if many_large_parts { graph.part_kway(&mut part) } else { graph.part_recursive(&mut part) };
        shielded_from_metis(split).map_err(|error| failed(&error))?;
        Ok(part.into_iter().map(|part| part as u32).collect())
    }
}

#[cfg(test)]
mod tests {
    use halogrid_comm::Comm;

    use super::*;
    use crate::Shape;

    #[test]
    fn a_coarsened_graph_is_split_about_as_well_as_the_full_one() {
        for (shape, counts) in [(Shape::Tetrahedron, [31, 23, 17]), (Shape::Triangle, [230, 170, 1])] {
            let graph = Graph::dual(&Mesh::cuboid(&Comm::alone(), shape, counts, [1.0, 2.0, 0.5]).unwrap());
            assert!(graph.nodes() > METIS_NODES && graph.coarsened().is_some());
            let cut = |owners: &[u32]| -> usize {
                let cut_at = |node| graph.links(node).filter(|&(other, _)| owners[other] < owners[node]).count();
                (0..graph.nodes()).map(cut_at).sum()
            };
            for parts in [2, 7] {
                let (owners, best) = (graph.split(parts).unwrap(), graph.split_by_metis(parts).unwrap());
                assert!(10 * cut(&owners) <= 13 * cut(&best), "{} against {}", cut(&owners), cut(&best));
                for part in 0..parts as u32 {
                    let share = owners.iter().filter(|&&owner| owner == part).count() as f64 / graph.nodes() as f64;
                    assert!((share * parts as f64 - 1.0).abs() < 0.02);
                }
            }
        }
    }
}
