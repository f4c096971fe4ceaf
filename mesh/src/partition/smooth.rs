//! Shortens the borders between parts by moving single nodes.
//!
//! Fiduccia and Mattheyses, "A linear-time heuristic for improving network partitions", DAC (1982).

use std::collections::BinaryHeap;

use metis::Idx;
use rayon::prelude::*;

use super::Graph;
use crate::buckets::indices;

/// No move takes a part's weight further than this share from the mean.
const IMBALANCE: f64 = 0.01;

/// A pass ends after this many moves that leave the cut above its best.
const PATIENCE: usize = 200;

const MAX_PASSES: usize = 8;

/// A node with more links, such as that of a dense row of a matrix, stays where it is.
const MAX_LINKS: Idx = 500;

struct Smoother<'a> {
    graph: &'a Graph,
    owners: &'a mut [u32],
    loads: Vec<i64>,
    /// The least and the greatest load that a move may lead to.
    limits: [i64; 2],
    /// The weight of one node's links to each part that it touches.
    ties: Vec<(u32, Idx)>,
}

impl Graph {
    /// Lowers the weight of the links between parts.
    pub(super) fn smooth(&self, owners: &mut [u32], parts: usize) {
        let mut loads = vec![0; parts];
        let mut first = 0;
        for run in owners.chunk_by(u32::eq) {
            loads[run[0] as usize] += (first..first + run.len()).map(|node| i64::from(self.weight(node))).sum::<i64>();
            first += run.len();
        }
        let mean = loads.iter().sum::<i64>() as f64 / parts as f64;
        let limits = [1.0 - IMBALANCE, 1.0 + IMBALANCE].map(|share| (share * mean) as i64);
        let is_on_border =
            |owners: &[u32], node: usize| self.links(node).any(|(other, _)| owners[other] != owners[node]);
        let mut border: Vec<_> = indices(self.nodes()).filter(|&node| is_on_border(owners, node)).collect();
        let mut smoother = Smoother { graph: self, owners, loads, limits, ties: Vec::new() };
        let mut last_moved_in = vec![0; self.nodes()];
        for pass in 1..=MAX_PASSES as u8 {
            let moved = smoother.pass(&border, pass, &mut last_moved_in);
            if moved.is_empty() {
                break;
            }
            border.extend(moved.into_iter().flat_map(|(node, _)| self.links(node)).map(|(other, _)| other));
            border.retain(|&node| is_on_border(smoother.owners, node));
            border.par_sort_unstable();
            border.dedup();
        }
    }
}

impl Smoother<'_> {
    /// Makes the best move again and again, even at a loss, and then takes back those after the lowest cut. No node
    /// moves twice. Returns the nodes that stay moved, each with its former part.
    fn pass(&mut self, border: &[usize], pass: u8, last_moved_in: &mut [u8]) -> Vec<(usize, u32)> {
        // Of equal gains the latest comes first, so that a bump is worn down before the next is begun.
        let candidate = |&node: &usize| Some((self.best_move(node)?.0, 0, node as u32));
        let mut waiting = BinaryHeap::from_iter(border.iter().filter_map(candidate));
        let (mut moved, mut kept, mut loss) = (Vec::new(), 0, 0);
        while let Some((expected, time, node)) = waiting.pop().filter(|_| moved.len() < kept + PATIENCE) {
            let node = node as usize;
            let Some((gain, to)) = self.best_move(node).filter(|_| last_moved_in[node] != pass) else { continue };
            if gain < expected {
                waiting.push((gain, time, node as u32));
                continue;
            }
            moved.push((node, self.owners[node]));
            self.transfer(node, to);
            last_moved_in[node] = pass;
            loss -= gain;
            if loss <= 0 {
                (kept, loss) = (moved.len(), 0);
            }
            for (other, _) in self.graph.links(node).filter(|&(other, _)| last_moved_in[other] != pass) {
                waiting.extend(self.best_move(other).map(|(gain, _)| (gain, moved.len() as u32, other as u32)));
            }
        }
        moved.drain(kept..).for_each(|(node, from)| self.transfer(node, from));
        moved
    }

    /// The most that a node can lower the cut without spoiling the balance, and the part to which it then goes.
    fn best_move(&mut self, node: usize) -> Option<(Idx, u32)> {
        if self.graph.starts[node + 1] - self.graph.starts[node] > MAX_LINKS {
            return None;
        }
        self.ties.clear();
        self.ties.push((self.owners[node], 0));
        for (other, weight) in self.graph.links(node) {
            match self.ties.iter_mut().find(|(part, _)| *part == self.owners[other]) {
                Some((_, tie)) => *tie += weight,
                None => self.ties.push((self.owners[other], weight)),
            }
        }
        let ((from, own), weight) = (self.ties[0], i64::from(self.graph.weight(node)));
        let is_allowed = |to: u32| {
            let (left, grown) = (self.loads[from as usize] - weight, self.loads[to as usize] + weight);
            grown <= left || self.limits[0] <= left && grown <= self.limits[1]
        };
        self.ties[1..].iter().filter(|&&(to, _)| is_allowed(to)).map(|&(to, tie)| (tie - own, to)).max()
    }

    fn transfer(&mut self, node: usize, to: u32) {
        let weight = i64::from(self.graph.weight(node));
        self.loads[self.owners[node] as usize] -= weight;
        self.loads[to as usize] += weight;
        self.owners[node] = to;
    }
}
