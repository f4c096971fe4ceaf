//! The GPU's matrix format for products; see `kernels/product.cu`.

use halogrid_comm::Result;
use halogrid_linalg::Csr;
use halogrid_linalg::backend::{Counted, Memory, Real, Scaling, Terms};

use super::{mean_row_length, team_shift};
use crate::Gpu;
use crate::launch::{Factors, launch, per_item};
use crate::memory::Buffer;
use crate::program::{Program, SLICE};

/// A matrix in sliced ELL form.
pub struct Packed<T> {
    rows: usize,
    /// The base-2 logarithm of the threads that share a row.
    shift: usize,
    slices: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<T>,
}

/// Rows are shared until this many threads fill a large GPU.
const ENOUGH_THREADS: f64 = 2e5;
/// Longer rows are shared too: a team reads neighbouring entries, and pads less.
const LONGEST_SHARE: f64 = 10.0;

impl<T: Real> Packed<T> {
    pub(super) fn new(
        gpu: &Gpu,
        a: &Csr<Gpu>,
        owned: usize,
        scaling: &Scaling<Buffer<f64>>,
    ) -> Result<Self> {
        let (rows, length) = (a.rows(), mean_row_length(a));
        let shift = team_shift(
            (ENOUGH_THREADS / rows as f64).min(length / 4.0).max(length / LONGEST_SHARE),
        );
        let (count, program) = ((rows << shift).div_ceil(SLICE), Program::product::<T, T>(1));
        let mut depths = gpu.zeros(count)?;
        // Padding points at column 0, so without one nothing may be stored.
        if owned > 0 {
            launch!(
                gpu,
                program,
                per_item(count),
                measure_slices(count, rows, shift, &a.offsets, &mut depths)
            )?;
        }
        let depths = gpu.scan(&depths)?;
        let places = depths.total as usize * SLICE;
        let (slices, mut columns, mut values) =
            (depths.offsets, gpu.unset(places)?, gpu.unset(places)?);
        launch!(
            gpu,
            program,
            per_item(count * SLICE),
            fill_slices(
                count,
                rows,
                shift,
                a,
                owned,
                scaling.rows,
                scaling.row_group,
                scaling.columns,
                &slices,
                &mut columns,
                &mut values
            )
        )?;
        Ok(Self { rows, shift, slices, columns, values })
    }

    pub(super) fn product<X: Real>(
        &self,
        gpu: &Gpu,
        x: &Buffer<X>,
        width: usize,
        terms: &Terms<Buffer<T>>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let Self { rows, shift, slices, columns, values } = self;
        let (count, (of_b, b)) = (slices.count() - 1, terms.b.unzip());
        let factors = Factors::<T, _>::new([terms.product, terms.x, of_b.unwrap_or(0.0), terms.y]);
        launch!(
            gpu,
            Program::product::<T, X>(width),
            per_item(count * SLICE),
            product(count, rows, shift, slices, columns, values, x, factors, b, y)
        )
    }
}
