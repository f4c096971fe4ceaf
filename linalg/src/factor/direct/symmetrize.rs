//! Finding the scales of the rows that make a matrix symmetric.
//!
//! They undo an equilibration or a division by the cells' volumes. Their signs make `[K B; −Bᵀ 0]` symmetric, and also
//! the real form of a complex symmetric matrix.

use std::collections::BinaryHeap;

use super::power_of_two;
use crate::Csr;

/// Two mirrored entries, which are at most about one, may differ by this much.
const ASYMMETRY: f64 = 1e-12;

/// `diag(row_scales) A diag(column_scales)`, which is symmetric.
pub(super) struct Symmetrized {
    /// Its upper triangle, on the pattern of `A + Aᵀ`.
    pub(super) upper: Csr,
    pub(super) row_scales: Vec<f64>,
    pub(super) column_scales: Vec<f64>,
}

impl Symmetrized {
    /// From an equilibrated matrix with sorted rows. The entries become about `√|aᵢⱼ aⱼᵢ|` in size.
    pub(super) fn new(a: &Csr, transposed: &Csr) -> Option<Self> {
        let scales = balancing_scales(a, transposed)?;
        let column_scales = Vec::from_iter(scales.iter().map(|scale| 1.0 / power_of_two(scale.abs().sqrt())));
        let row_scales = Vec::from_iter(scales.iter().zip(&column_scales).map(|(row, column)| row * column));
        let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for i in 0..a.rows() {
            for (j, a_ij, a_ji) in mirrored(a, transposed, i).filter(|entry| entry.0 >= i) {
                let value = row_scales[i] * column_scales[j] * a_ij;
                let is_symmetric = (value - row_scales[j] * column_scales[i] * a_ji).abs() <= ASYMMETRY;
                if !is_symmetric {
                    return None;
                }
                columns.push(j as u32);
                values.push(value);
            }
            offsets.push(columns.len() as u32);
        }
        let upper =
            Csr { offsets: offsets.into(), columns: columns.into(), values: values.into(), column_count: a.rows() };
        Some(Self { upper, row_scales, column_scales })
    }
}

/// The `s` with `sᵢ aᵢⱼ = sⱼ aⱼᵢ` along a spanning tree of the largest entries (Prim), whose ratios round-off has spoilt
/// least. `None` if they leave the range of `f64`.
fn balancing_scales(a: &Csr, transposed: &Csr) -> Option<Vec<f64>> {
    const DONE: u64 = u64::MAX;
    // Products within a factor of 256 count as equal, which keeps the queue short.
    let strength = |product: f64| product.abs().to_bits() >> 55;
    let (mut scales, mut strengths, mut queue) = (vec![1.0; a.rows()], vec![0; a.rows()], BinaryHeap::new());
    for root in 0..a.rows() {
        if strengths[root] != DONE {
            scales[root] = a.row(root).find(|entry| entry.0 == root).map_or(1.0, |entry| entry.1.signum());
            queue.push((0, root));
        }
        while let Some((_, i)) = queue.pop() {
            if std::mem::replace(&mut strengths[i], DONE) == DONE {
                continue;
            }
            for (j, a_ij, a_ji) in mirrored(a, transposed, i) {
                if strength(a_ij * a_ji) > strengths[j] {
                    (strengths[j], scales[j]) = (strength(a_ij * a_ji), scales[i] * without_round_off(a_ij / a_ji));
                    queue.push((strengths[j], j));
                }
            }
        }
    }
    scales.iter().all(|scale| scale.is_normal()).then_some(scales)
}

/// A ratio that is nearly a power of two comes from the equilibration of a symmetric matrix, and is made exact.
fn without_round_off(ratio: f64) -> f64 {
    let power = power_of_two(ratio).copysign(ratio);
    if (ratio / power - 1.0).abs() <= ASYMMETRY { power } else { ratio }
}

/// The `(j, aᵢⱼ, aⱼᵢ)` of row `i`, wherever one of the two is stored.
fn mirrored<'a>(a: &'a Csr, transposed: &'a Csr, i: usize) -> impl Iterator<Item = (usize, f64, f64)> {
    let [mut row, mut column] = [a, transposed].map(|matrix| matrix.row(i).peekable());
    std::iter::from_fn(move || {
        let j = row.peek().into_iter().chain(column.peek()).map(|entry| entry.0).min()?;
        let [a_ij, a_ji] =
            [&mut row, &mut column].map(|entries| entries.next_if(|entry| entry.0 == j).map_or(0.0, |entry| entry.1));
        Some((j, a_ij, a_ji))
    })
}
