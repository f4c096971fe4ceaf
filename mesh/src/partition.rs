//! Splitting a graph into parts of equal weight with few links between them.

use std::sync::{Mutex, PoisonError};

use halogrid_comm::process::shielded_from_metis;
use halogrid_comm::{Cause, Result};
use metis::Idx;

use crate::{Hanging, Mesh};

/// METIS keeps its random numbers in a global, so only one call at a time repeats its result.
static METIS: Mutex<()> = Mutex::new(());

/// An undirected graph in compressed rows. METIS wants each link once from either end, and none from a node to itself.
pub(crate) struct Graph {
    pub(crate) starts: Vec<Idx>,
    pub(crate) neighbours: Vec<Idx>,
}

impl Graph {
    /// The cells of a whole mesh, linked through their facets.
    pub(crate) fn dual(mesh: &Mesh) -> Self {
        let d = mesh.dimension() - 1;
        let cells = 0..mesh.cells().slots();
        // The exclusive or of a facet's cells, each counted from 1, leads from either to the other.
        let mut both = vec![0; mesh.entities(d).slots()];
        for cell in cells.clone() {
            mesh.cell_entities(cell, d).iter().for_each(|&facet| both[facet as usize] ^= cell as Idx + 1);
        }
        let both_ways = |hanging: &Hanging| [(hanging.cell, hanging.master), (hanging.master, hanging.cell)];
        let mut links: Vec<_> = mesh.hanging_facets().iter().flat_map(both_ways).collect();
        links.sort_unstable();
        let mut links = links.into_iter().peekable();
        let mut graph = Self { starts: vec![0], neighbours: Vec::new() };
        for cell in cells {
            let start = graph.neighbours.len();
            for &facet in mesh.cell_entities(cell, d) {
                let other = (both[facet as usize] ^ (cell as Idx + 1)) - 1;
                if other >= 0 && !graph.neighbours[start..].contains(&other) {
                    graph.neighbours.push(other);
                }
            }
            while let Some((_, other)) = links.next_if(|link| link.0 as usize == cell) {
                if graph.neighbours[start..].last() != Some(&(other as Idx)) {
                    graph.neighbours.push(other as Idx);
                }
            }
            graph.starts.push(graph.neighbours.len() as Idx);
        }
        graph
    }

    /// The part of each node.
    pub(crate) fn split(&self, parts: usize) -> Result<Vec<u32>> {
        let nodes = self.starts.len() - 1;
        // METIS cannot make one part, nor parts of a node or two. Runs of nodes serve there.
        if parts == 1 || nodes / 4 < parts {
            return Ok((0..nodes).map(|node| (node * parts.min(nodes) / nodes) as u32).collect());
        }
        let failed = |error: &dyn std::error::Error| {
            Cause::Internal.error(format!("METIS cannot split {nodes} nodes into {parts} parts: {error}"))
        };
        let graph =
            metis::Graph::new(1, parts as Idx, &self.starts, &self.neighbours).map_err(|error| failed(&error))?;
        let mut part = vec![0; nodes];
        let _alone = METIS.lock().unwrap_or_else(PoisonError::into_inner);
        // Bisection balances better; k-way is faster for many parts, but needs large ones.
        let many_large_parts = parts > 8 && nodes / parts >= 100;
        let split = || if many_large_parts { graph.part_kway(&mut part) } else { graph.part_recursive(&mut part) };
        shielded_from_metis(split).map_err(|error| failed(&error))?;
        Ok(part.into_iter().map(|part| part as u32).collect())
    }
}
