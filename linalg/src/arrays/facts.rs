//! What callers ask of a matrix on a device, beside a solution.

use halogrid_comm::Result;

use crate::backend::{Backend, Scaling, Terms};
use crate::matrix::Operator;
use crate::{Cpu, Matrix};

/// A matrix made ready for products.
pub struct Multiplier<B: Backend>(Operator<B, f64>);

impl<B: Backend> Multiplier<B> {
    /// Collective.
    pub fn new(matrix: &Matrix<B>) -> Result<Self> {
        Operator::new(matrix, &Scaling::NONE).map(Self)
    }

    /// The fused product, for vectors of the right lengths. Call it inside `Comm::together`.
    pub fn apply(&self, x: &B::Buffer<f64>, terms: &Terms<B::Buffer<f64>>, y: &mut B::Buffer<f64>) -> Result<()> {
        self.0.apply(x, 1, terms, y)
    }
}

/// `‖D⁻¹r‖₂ / ‖x‖₂` for the residual `r` of `x`, where `D` holds the sizes of the rows. Merely to round an exact
/// solution makes this about `f64::EPSILON`, however the rows are scaled. Collective.
pub fn backward_error<B: Backend>(matrix: &Matrix<B>, r: &B::Buffer<f64>, x: &B::Buffer<f64>) -> Result<f64> {
    let (backend, comm) = (matrix.backend(), matrix.comm());
    let [mut scaled, inverse] = backend.dominant_diagonal(matrix.local())?;
    backend.weigh(1.0, &inverse, r, 0.0, &mut scaled)?;
    Ok((comm.sum(backend.dot(None, &scaled, &scaled)?)? / comm.sum(backend.dot(None, x, x)?)?).sqrt())
}

/// Whether the pattern is symmetric, and whether the values are, to this relative `tolerance`. Collective.
pub fn symmetry<B: Backend>(matrix: &Matrix<B>, tolerance: f64) -> Result<[bool; 2]> {
    let both = [matrix.download()?, matrix.transpose()?.download()?];
    let sorted = |matrix: &Matrix<Cpu>, row| {
        let mut entries = Vec::from_iter(matrix.row(row));
        entries.sort_unstable_by_key(|entry| entry.0);
        entries
    };
    let of_row = |row| {
        let [mut ours, mut theirs] = both.each_ref().map(|matrix| sorted(matrix, row));
        let has_pattern = ours.iter().map(|entry| entry.0).eq(theirs.iter().map(|entry| entry.0));
        [&mut ours, &mut theirs].into_iter().for_each(|entries| entries.retain(|entry| entry.1 != 0.0));
        let agree = |(a, b): (&(u64, f64), &(u64, f64))| a.0 == b.0 && (a.1 - b.1).abs() <= tolerance * a.1.abs();
        [has_pattern, ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree)]
    };
    let and = |a: [bool; 2], b: [bool; 2]| [a[0] && b[0], a[1] && b[1]];
    matrix.comm().all_reduce((0..matrix.local().rows()).map(of_row).fold([true; 2], and), and)
}

/// Whether `|aᵢᵢ| ≥ Σⱼ |aᵢⱼ|` off the diagonal in every row, to this relative `tolerance`. Collective.
pub fn is_diagonally_dominant<B: Backend>(matrix: &Matrix<B>, tolerance: f64) -> Result<bool> {
    let local = matrix.local().download(matrix.backend())?;
    let weight = |row, (slot, value): (usize, f64)| if slot == row { 1.0 + tolerance } else { -1.0 } * value.abs();
    let holds = (0..local.rows()).all(|row| local.row(row).map(|entry| weight(row, entry)).sum::<f64>() >= 0.0);
    matrix.comm().all_reduce(holds, |a, b| a && b)
}
