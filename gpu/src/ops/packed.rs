//! The GPU's matrix format for products; see `kernels/pack.cu`.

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
    /// One for each of `columns`, or if `code_bits` is not zero a table of the distinct ones.
    values: Buffer<T>,
    code_bits: usize,
}

/// Rows are shared until this many threads fill a large GPU.
const ENOUGH_THREADS: f64 = 2e5;
/// Longer rows are shared too: a team reads neighbouring entries, and pads less.
const LONGEST_SHARE: f64 = 14.0;
/// A smaller matrix stays in the cache, and is not worth the attempt to code it.
const FEWEST_CODED_ENTRIES: usize = 1 << 21;
/// Codes take the bits that the columns leave, within these limits.
const CODE_BITS: [usize; 2] = [4, 11];

impl<T: Real> Packed<T> {
    pub(super) fn new(gpu: &Gpu, a: &Csr<Gpu>, owned: usize, scaling: &Scaling<Buffer<f64>>) -> Result<Self> {
        let (rows, length) = (a.rows(), mean_row_length(a));
        let shift = team_shift((ENOUGH_THREADS / rows as f64).min(length / 4.0).max(length / LONGEST_SHARE));
        let count = (rows << shift).div_ceil(SLICE);
        let [plain, coded] = [false, true].map(|coded| Program::Pack { values: T::C_NAME, coded });
        let mut depths = gpu.zeros(count)?;
        // Padding points at column 0, so without one nothing may be stored.
        if owned > 0 {
            launch!(gpu, plain, per_item(count); measure_slices(count, rows, shift, &a.offsets, &mut depths))?;
        }
        let depths = gpu.scan(&depths)?;
        let (slices, places) = (depths.offsets, depths.total as usize * SLICE);
        let mut columns = gpu.unset(places)?;
        let mut fill = |program, values: Option<&mut Buffer<T>>, code_bits: usize, table: Option<&mut Buffer<u64>>| {
            let Scaling { rows: by_row, row_group, columns: by_column } = scaling;
            launch!(gpu, program, per_item(count * SLICE); fill_slices(
                count, rows, shift, a, owned, by_row, row_group, by_column, &slices, &mut columns, values, code_bits,
                table,
            ))
        };

        let code_bits = ((owned as u32).leading_zeros() as usize).min(CODE_BITS[1]);
        if places >= FEWEST_CODED_ENTRIES && code_bits >= CODE_BITS[0] {
            let size = 1 << code_bits;
            let mut table = gpu.upload(&vec![u64::MAX; size + 1])?;
            fill(coded, None, code_bits, Some(&mut table))?;
            let held = gpu.download(&table)?;
            if held[size] == u64::MAX {
                let values = Vec::from_iter(held[..size].iter().map(|&bits| T::round_from(f64::from_bits(bits))));
                return Ok(Self { rows, shift, slices, columns, values: gpu.upload(&values)?, code_bits });
            }
        }
        let mut values = gpu.unset(places)?;
        fill(plain, Some(&mut values), 0, None)?;
        Ok(Self { rows, shift, slices, columns, values, code_bits: 0 })
    }

    pub(super) fn product<X: Real>(
        &self,
        gpu: &Gpu,
        x: &Buffer<X>,
        width: usize,
        terms: &Terms<Buffer<T>>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let Self { rows, shift, slices, columns, values, code_bits } = self;
        let (count, (of_b, b)) = (slices.count() - 1, terms.b.unzip());
        let factors = Factors::<T, _>::new([terms.product, terms.x, of_b.unwrap_or(0.0), terms.y]);
        let program = Program::product::<T, X>(width, *code_bits > 0);
        launch!(gpu, program, per_item(count * SLICE); product(
            count, rows, shift, slices, columns, values, code_bits, x, factors, b, y,
        ))
    }
}
