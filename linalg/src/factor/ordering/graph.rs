//! The graph that an ordering sees.

use rayon::prelude::*;

use crate::factor::pattern::Pattern;

/// The pattern of `A + Aᵀ` without its diagonal.
pub(super) struct Graph {
    pub(super) offsets: Vec<usize>,
    pub(super) neighbours: Vec<u32>,
}

impl Graph {
    pub(super) fn new(a: &Pattern, transposed: &Pattern) -> Self {
        const BLOCK_ROWS: usize = 4096;
        let size = a.rows();
        let block = |first: usize| {
            let (mut degrees, mut neighbours, mut both) = (Vec::new(), Vec::new(), Vec::new());
            for row in first..size.min(first + BLOCK_ROWS) {
                both.extend_from_slice(transposed.row(row));
                if a.row(row) != both {
                    both.extend_from_slice(a.row(row));
                    both.sort_unstable();
                    both.dedup();
                }
                both.retain(|&column| column as usize != row && (column as usize) < size);
                degrees.push(both.len());
                neighbours.append(&mut both);
            }
            (degrees, neighbours)
        };
        let (degrees, neighbours): (Vec<_>, Vec<_>) = (0..size).into_par_iter().step_by(BLOCK_ROWS).map(block).unzip();
        let mut offsets = Vec::with_capacity(size + 1);
        offsets.push(0);
        degrees.iter().flatten().for_each(|degree| offsets.push(offsets[offsets.len() - 1] + degree));
        Self { offsets, neighbours: neighbours.concat() }
    }

    pub(super) fn size(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub(super) fn of(&self, node: u32) -> &[u32] {
        &self.neighbours[self.offsets[node as usize]..self.offsets[node as usize + 1]]
    }
}
