//! Contracts clusters of neighbouring nodes.

use std::mem::replace;

use halogrid_cell::arrays::{concatenate, tabulate};
use metis::Idx;
use rayon::prelude::*;

use super::Graph;

/// A cluster grows to this many nodes. One that stays below a third of that joins a neighbour.
const CLUSTER: usize = 12;

/// A task clusters a block of this many consecutive nodes, and no cluster leaves its block.
const BLOCK: usize = 1 << 14;

const FREE: u32 = u32::MAX;

impl Graph {
    /// The graph of the clusters, and the cluster of each node. There is none if the clusters are small, as they are
    /// where neighbours have distant numbers.
    pub(super) fn coarsened(&self) -> Option<(Self, Vec<u32>)> {
        let mut clusters = tabulate(self.nodes(), |_| FREE);
        let blocks = clusters.par_chunks_mut(BLOCK).enumerate();
        let mut firsts: Vec<_> = blocks.map(|(block, own)| self.grow_clusters(block * BLOCK, own)).chain([0]).collect();
        let count = firsts.iter_mut().fold(0, |first, count| first + replace(count, first));
        if count as usize > self.nodes() / 4 {
            return None;
        }
        clusters.par_chunks_mut(BLOCK).zip(&firsts).for_each(|(own, first)| own.iter_mut().for_each(|id| *id += first));

        let blocks = firsts.par_windows(2).enumerate();
        let rows: Vec<_> =
            blocks.map(|(block, ends)| self.contract(block * BLOCK, &clusters, [ends[0], ends[1]])).collect();
        let joined = |array: fn(&Self) -> &Vec<Idx>| concatenate(&Vec::from_iter(rows.iter().map(array)));
        let mut starts = joined(|rows| &rows.starts);
        let end = starts.iter_mut().fold(0, |start, length| start + replace(length, start));
        starts.push(end);
        let coarse = Self {
            starts,
            neighbours: joined(|rows| &rows.neighbours),
            node_weights: joined(|rows| &rows.node_weights),
            link_weights: joined(|rows| &rows.link_weights),
        };
        Some((coarse, clusters))
    }

    /// Numbers the clusters of the nodes from `first` on, which grow breadth first. Returns how many there are.
    fn grow_clusters(&self, first: usize, clusters: &mut [u32]) -> u32 {
        let len = clusters.len();
        let near = |node: usize| {
            self.links(first + node).map(|(other, _)| other.wrapping_sub(first)).filter(move |&other| other < len)
        };
        let (mut count, mut members) = (0, Vec::new());
        for seed in 0..len {
            if clusters[seed] != FREE {
                continue;
            }
            clusters[seed] = count;
            members.splice(.., [seed]);
            let (mut visited, mut adjacent) = (0, None);
            while visited < members.len() && members.len() < CLUSTER {
                for other in near(members[visited]) {
                    if clusters[other] == FREE && members.len() < CLUSTER {
                        clusters[other] = count;
                        members.push(other);
                    } else if clusters[other] < count {
                        adjacent = Some(clusters[other]);
                    }
                }
                visited += 1;
            }
            match adjacent {
                Some(adjacent) if 3 * members.len() < CLUSTER => {
                    members.iter().for_each(|&member| clusters[member] = adjacent);
                }
                _ => count += 1,
            }
        }
        count
    }

    /// The rows of the clusters from `low` up to `high`, which are those of the block that begins at node `first`.
    /// In place of their starts it has their lengths.
    fn contract(&self, first: usize, clusters: &[u32], [low, high]: [u32; 2]) -> Self {
        let nodes = first..self.nodes().min(first + BLOCK);
        let mut members =
            Vec::from_iter(nodes.map(|node| (clusters[node] - low) * BLOCK as u32 + (node - first) as u32));
        members.sort_unstable();
        let mut rows = Self { starts: Vec::with_capacity((high - low) as usize), ..Self::default() };
        let mut links = Vec::new();
        for members in members.chunk_by(|a, b| a / BLOCK as u32 == b / BLOCK as u32) {
            let nodes = members.iter().map(|&member| first + member as usize % BLOCK);
            links.clear();
            for node in nodes.clone() {
                let all = self.links(node).map(|(other, weight)| (clusters[other], weight));
                links.extend(all.filter(|&(other, _)| other != clusters[node]));
            }
            links.sort_unstable_by_key(|&(other, _)| other);
            let start = rows.neighbours.len();
            for same in links.chunk_by(|a, b| a.0 == b.0) {
                rows.neighbours.push(same[0].0 as Idx);
                rows.link_weights.push(same.iter().map(|&(_, weight)| weight).sum());
            }
            rows.starts.push((rows.neighbours.len() - start) as Idx);
            rows.node_weights.push(nodes.map(|node| self.weight(node)).sum());
        }
        rows
    }
}
