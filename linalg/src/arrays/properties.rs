//! Properties of a matrix, and the backward error of a solution.

use halogrid_comm::Result;

use crate::Matrix;
use crate::backend::Buffer;
use crate::backend::prelude::*;

/// `‖D⁻¹r‖₂ / ‖x‖₂` for the residual `r` of `x`, where `D` holds the sizes of the rows. Merely to round an exact
/// solution makes this about `f64::EPSILON`, however the rows are scaled. Collective.
pub fn backward_error(matrix: &Matrix, r: &Buffer<f64>, x: &Buffer<f64>) -> Result<f64> {
    let (device, comm) = (matrix.device(), matrix.comm());
    let [mut scaled, inverse] = device.dominant_diagonal(matrix.local())?;
    device.weigh(1.0, &inverse, r, 0.0, &mut scaled)?;
    Ok((comm.sum(device.dot(None, &scaled, &scaled)?)? / comm.sum(device.dot(None, x, x)?)?).sqrt())
}

/// Whether the pattern is symmetric, and whether the values are, to this relative `tolerance`. Collective.
pub fn symmetry(matrix: &Matrix, tolerance: f64) -> Result<[bool; 2]> {
    let both = [matrix.download()?, matrix.transpose()?.download()?];
    let sorted = |matrix: &Matrix, row| {
        let mut entries = Vec::from_iter(matrix.row(row));
        entries.sort_unstable_by_key(|entry| entry.0);
        entries
    };
    let of_row = |row| {
        let [mut of_a, mut of_transpose] = both.each_ref().map(|matrix| sorted(matrix, row));
        let has_pattern = of_a.iter().map(|entry| entry.0).eq(of_transpose.iter().map(|entry| entry.0));
        [&mut of_a, &mut of_transpose].into_iter().for_each(|entries| entries.retain(|entry| entry.1 != 0.0));
        let agree = |(a, b): (&(u64, f64), &(u64, f64))| a.0 == b.0 && (a.1 - b.1).abs() <= tolerance * a.1.abs();
        [has_pattern, of_a.len() == of_transpose.len() && of_a.iter().zip(&of_transpose).all(agree)]
    };
    let and = |a: [bool; 2], b: [bool; 2]| [a[0] && b[0], a[1] && b[1]];
    matrix.comm().all_reduce((0..matrix.local().rows()).map(of_row).fold([true; 2], and), and)
}

/// Whether `|aᵢᵢ| ≥ Σⱼ |aᵢⱼ|` off the diagonal in every row, to this relative `tolerance`. Collective.
pub fn is_diagonally_dominant(matrix: &Matrix, tolerance: f64) -> Result<bool> {
    let local = matrix.local().download()?;
    let weight = |row, (slot, value): (usize, f64)| if slot == row { 1.0 + tolerance } else { -1.0 } * value.abs();
    let holds = (0..local.rows()).all(|row| local.row(row).map(|entry| weight(row, entry)).sum::<f64>() >= 0.0);
    matrix.comm().all_reduce(holds, |a, b| a && b)
}
