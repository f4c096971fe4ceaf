//! Operations on sparse matrices.

use halogrid_comm::Result;

use super::Buffer;
use crate::Csr;

/// The order of the entries in a product's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By column.
    Sorted,
    /// Any, and not the same on every run: only for the right factor of another product.
    Any,
}

/// One number for each row of a square matrix.
pub struct RowSummary {
    /// `aᵢᵢ`.
    pub diagonal: Buffer<f64>,
    /// `1 / aᵢᵢ`, or zero where that is not positive.
    pub inverse: Buffer<f64>,
    /// `Σⱼ |aᵢⱼ| / aᵢᵢ`, whose largest value is Gershgorin's bound on the spectrum of `D⁻¹A`.
    pub radius: Buffer<f64>,
    /// `max(0, maxⱼ −aᵢⱼ)` off the diagonal.
    pub strongest: Buffer<f64>,
    /// `Σⱼ aᵢⱼ`.
    pub sum: Buffer<f64>,
}

/// The diagonal of `CᵀAC`.
pub struct Energies {
    /// `cᵢᵀ A cᵢ`.
    pub diagonal: Buffer<f64>,
    /// Its inverse, or zero where it is not positive.
    pub inverse: Buffer<f64>,
    /// `cᵢᵀ diag(A) cᵢ / |cᵢᵀ A cᵢ|`: how much of `A` cancels. Zero for an empty `cᵢ`.
    pub cancellation: Buffer<f64>,
}

crate::operations! {
    /// Operations on sparse matrices. Where one takes `owned`, the columns from there on are ghosts.
    pub trait SparseOps {
        /// `r ← b − Ax`, with each row summed as a [`Twofold`](crate::Twofold). A missing `b` is zero, and `x` has the
        /// ghosts' values too.
        fn precise_residual(
            &self,
            a: &Csr,
            b: Option<&Buffer<f64>>,
            x: &Buffer<f64>,
            r: &mut Buffer<f64>,
        ) -> Result<()>;

        /// `(A ⊗ I) B`, with an identity of size `width`.
        fn multiply(&self, a: &Csr, b: &Csr, width: usize, order: Order) -> Result<Csr>;
        /// `AB` with sorted rows, where the rows of `A`, those of `B` and the columns of `B` are in nodes of these
        /// `sizes`. A device may fill up the blocks of the result with zeros.
        fn multiply_blocks(&self, a: &Csr, b: &Csr, sizes: [usize; 3]) -> Result<Csr>;
        /// `R (A ⊗ I) P` with sorted rows. `ghosts` are the rows of `(A ⊗ I) P` that the ghost columns of `R` name.
        /// With a `width` of 1, the rows and the columns of `P` may be in nodes of larger `sizes` than 1.
        fn triple_product(
            &self,
            factors: [&Csr; 3],
            ghosts: Option<&Csr>,
            width: usize,
            sizes: [usize; 2],
        ) -> Result<Csr>;
        /// Gives `c`, which was made as `AB` in this `order` and with nodes of these `sizes`, its values anew.
        fn refill(&self, a: &Csr, b: &Csr, sizes: [usize; 3], order: Order, c: &mut Csr) -> Result<()>;
        /// The transpose without the ghost columns, with sorted rows.
        fn transpose(&self, a: &Csr, owned: usize) -> Result<Csr>;
        /// The same, where the rows and the columns are in nodes of these `sizes`.
        fn transpose_blocks(&self, a: &Csr, owned: usize, sizes: [usize; 2]) -> Result<Csr>;
        /// Moves each entry `(width · i + k, j)` to `(i, width · j + k)`.
        fn interleave(&self, a: &Csr, width: usize) -> Result<Csr>;
        /// The rows that have a ghost column, ascending.
        fn rows_with_ghosts(&self, a: &Csr, owned: usize) -> Result<Vec<u32>>;
        /// The entries of some `rows` in the columns of this many `ghosts`, which then count from 0.
        fn ghost_entries(&self, a: &Csr, rows: &Buffer<u32>, owned: usize, ghosts: usize) -> Result<Csr>;
        /// Multiplies the diagonal by `factor`.
        fn scale_diagonal(&self, a: &mut Csr, factor: f64) -> Result<()>;
        /// See [`RowSummary`].
        fn summarize(&self, a: &Csr) -> Result<RowSummary>;
        /// `dᵢ = max(aᵢᵢ, ½ Σⱼ |aᵢⱼ|)` and its inverse, or zero. It is the diagonal where that dominates.
        fn dominant_diagonal(&self, a: &Csr) -> Result<[Buffer<f64>; 2]>;
        /// The energies of the rows `cᵢ` of `ct`. Its column `j` is row `j` of `a`, and also that
        /// column of `a` if it is owned; `ghost_columns` gives the columns of the others.
        fn energies(&self, ct: &Csr, a: &Csr, ghost_columns: &Buffer<u32>) -> Result<Energies>;
    }
}
