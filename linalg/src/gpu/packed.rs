//! The GPU's matrix format for products; see `kernels/pack.cu`.

use std::sync::Arc;

use halogrid_comm::Result;
use halogrid_gpu::{GROUP_SIZE, Gpu, launch, per_item};

use super::program::{Packing, Program, SLICE};
use super::{Factors, RESIDENT_THREADS, Scan, mean_row_length, scan, team_shift};
use crate::backend::{Buffer, Memory, Real, Scaling};
use crate::operator::MAX_WIDTH;
use crate::{Csr, Terms};

/// A matrix in sliced ELL form.
pub(crate) struct Sliced<T> {
    gpu: Gpu,
    slices: Arc<Slices>,
    columns: Arc<Buffer<u32>>,
    /// A span for each of `columns`, or if `code_bits` is not zero a table of the distinct ones.
    values: Buffer<T>,
    code_bits: usize,
    long_rows: Option<LongRows<T>>,
}

/// Where the entries of a pattern go.
struct Slices {
    rows: usize,
    /// The base-2 logarithm of the threads that share a row.
    shift: usize,
    /// The entries in a place.
    span: usize,
    /// Those of the slices, or if these are jagged those of the rows.
    starts: Buffer<u32>,
    is_jagged: bool,
    /// That of all slices, if they have the same.
    depth: Option<usize>,
    places: usize,
    has_long_rows: bool,
}

/// The rows that would stall their slices. The others are empty here.
struct LongRows<T> {
    list: Buffer<u32>,
    /// For each row of the matrix, the first of its pieces. A piece has an entry for each thread of a group.
    firsts: Buffer<u32>,
    columns: Buffer<u32>,
    values: Buffer<T>,
    /// The pieces' products, which one launch leaves for the next.
    sums: Buffer<f64>,
}

/// Rows are shared until this many threads fill a large GPU.
const ENOUGH_THREADS: f64 = 2e5;
/// Longer rows are shared too: a team reads neighbouring entries, and pads less.
const LONGEST_UNSHARED: f64 = 14.0;
/// The most entries, on average, for each thread of such a team.
const LONGEST_SHARE: f64 = 22.0;
/// A row of which a thread would get more places than this is left to a whole group.
const DEEPEST_SLICE: usize = 128;
/// The slices of a large matrix are padded to one depth, if it grows by no more than this factor.
const MOST_PADDING: f64 = 1.03;
/// Slices are jagged if padding would make them larger by this factor, counting the offsets that they then need.
const JAGGED_PADDING: f64 = 1.25;
/// A smaller matrix stays in the cache, and is not worth the search for codes or spans.
const FEWEST_CODED_ENTRIES: usize = 1 << 21;
/// Codes take the bits that the columns leave, within these limits.
const CODE_BITS: [usize; 2] = [4, 11];
/// The spans that are looked for. They also divide larger nodes, such as those with six rigid-body modes.
const SPANS: [usize; 2] = [3, 2];

impl Slices {
    fn new(gpu: &Gpu, a: &Csr, owned: usize, span: usize, program: Program) -> Result<Self> {
        let (rows, spans, length) = (a.rows(), a.entries() / span, mean_row_length(a) / span as f64);
        let for_length = if length > LONGEST_UNSHARED { (length / LONGEST_SHARE).max(2.0) } else { 1.0 };
        let shift = team_shift((ENOUGH_THREADS / rows as f64).min(length / 4.0).max(for_length));
        let count = (rows << shift).div_ceil(SLICE);
        let measure = |limit: usize, least: usize| {
            let mut depths = gpu.unset(count)?;
            launch!(gpu, program, per_item(count); measure_slices(
                count, rows, shift, limit, least, &a.offsets, &mut depths,
            ))?;
            scan(gpu, &depths)
        };
        // Padding points at column 0, so without one nothing may be stored.
        let mut depths = measure(if owned > 0 { a.entries() } else { 0 }, 0)?;
        let (deepest, limit) = (depths.largest as usize, (span * DEEPEST_SLICE) << shift);
        let has_long_rows = deepest > DEEPEST_SLICE;
        let is_large = span * depths.total as usize * SLICE >= FEWEST_CODED_ENTRIES;
        let padding = (depths.total as usize * SLICE) as f64 / (spans + rows / 2) as f64;
        if gpu.has_warps() && is_large && padding > JAGGED_PADDING {
            let (starts, places) = (a.offsets.try_clone()?, spans);
            return Ok(Self { rows, shift, span, starts, is_jagged: true, depth: None, places, has_long_rows });
        }
        if has_long_rows {
            depths = measure(limit, 0)?;
        } else if is_large && (count * deepest) as f64 <= MOST_PADDING * depths.total as f64 {
            depths = measure(limit, deepest)?;
        }
        let (total, deepest) = (depths.total as usize, depths.largest as usize);
        let depth = (count * deepest == total).then_some(deepest);
        Ok(Self {
            rows,
            shift,
            span,
            starts: depths.offsets,
            is_jagged: false,
            depth,
            places: total * SLICE,
            has_long_rows,
        })
    }

    fn count(&self) -> usize {
        (self.rows << self.shift).div_ceil(SLICE)
    }

    /// The most entries of a row that is not long.
    fn limit(&self) -> usize {
        (self.span * DEEPEST_SLICE) << self.shift
    }
}

/// The size of the spans that all rows consist of, or 1.
fn span_of(gpu: &Gpu, a: &Csr, owned: usize) -> Result<usize> {
    let (entries, rows) = (a.entries(), a.rows());
    for size in SPANS {
        if entries >= FEWEST_CODED_ENTRIES.max(rows) && entries.is_multiple_of(size) && owned.is_multiple_of(size) {
            let mut is_broken = gpu.zeros::<u32>(1)?;
            launch!(gpu, Sliced::<f64>::program(1), per_item(RESIDENT_THREADS); check_spans(
                entries, rows, size, &a.offsets, &a.columns, &mut is_broken,
            ))?;
            if is_broken.download()? == [0] {
                return Ok(size);
            }
        }
    }
    Ok(1)
}

/// A matrix to be packed, without its columns from `owned` on.
#[derive(Clone, Copy)]
struct Source<'a> {
    gpu: &'a Gpu,
    a: &'a Csr,
    owned: usize,
    scaling: &'a Scaling<'a>,
}

impl Source<'_> {
    /// Sets the `columns`, unless they are empty, and either the `values` or the `table` of the distinct ones.
    fn fill<T: Real>(
        self,
        slices: &Slices,
        columns: &mut Buffer<u32>,
        values: Option<&mut Buffer<T>>,
        table: Option<&mut Buffer<u64>>,
    ) -> Result<()> {
        let Self { gpu, a, owned, scaling: Scaling { rows: by_row, columns: by_column } } = self;
        let (&Slices { rows, shift, span, ref starts, is_jagged, places, .. }, count) = (slices, slices.count());
        let packing = if table.is_some() { Packing::Coded } else { Packing::Span(span) };
        let code_bits = table.as_ref().map_or(0, |table| table.len().ilog2());
        launch!(gpu, Program::Pack { values: T::C_NAME, packing }, per_item(count * SLICE); fill_slices(
            count, rows, shift, slices.limit(), is_jagged, a, owned, by_row, by_column, starts, columns,
            values, places, code_bits, table,
        ))
    }

    /// `None` if the matrix is small, or has too many distinct values.
    fn coded<T: Real>(self, slices: &Arc<Slices>) -> Result<Option<Sliced<T>>> {
        let (gpu, code_bits) = (self.gpu, ((self.owned as u32).leading_zeros() as usize).min(CODE_BITS[1]));
        if slices.span > 1 || slices.places < FEWEST_CODED_ENTRIES || code_bits < CODE_BITS[0] {
            return Ok(None);
        }
        let size = 1 << code_bits;
        let (mut columns, mut table) = (gpu.unset(slices.places)?, gpu.upload(&vec![u64::MAX; size + 1])?);
        self.fill::<T>(slices, &mut columns, None, Some(&mut table))?;
        let held = table.download()?;
        if held[size] != u64::MAX {
            return Ok(None);
        }
        let values = Vec::from_iter(held[..size].iter().map(|&bits| T::round_from(f64::from_bits(bits))));
        self.completed(slices.clone(), Arc::new(columns), gpu.upload(&values)?, code_bits).map(Some)
    }

    /// With a value for each entry. It shares the `known` columns of these slices, if there are any.
    fn plain<T: Real>(self, slices: Arc<Slices>, known: Option<Arc<Buffer<u32>>>) -> Result<Sliced<T>> {
        let mut columns = self.gpu.unset(if known.is_some() { 0 } else { slices.places })?;
        let mut values = self.gpu.unset(slices.span * slices.places)?;
        self.fill(&slices, &mut columns, Some(&mut values), None)?;
        self.completed(slices, known.unwrap_or_else(|| Arc::new(columns)), values, 0)
    }

    fn completed<T: Real>(
        self,
        slices: Arc<Slices>,
        columns: Arc<Buffer<u32>>,
        values: Buffer<T>,
        code_bits: usize,
    ) -> Result<Sliced<T>> {
        let long_rows = slices.has_long_rows.then(|| LongRows::new(self, slices.limit())).transpose()?;
        Ok(Sliced { gpu: self.gpu.clone(), slices, columns, values, code_bits, long_rows })
    }
}

impl<T: Real> Sliced<T> {
    fn program(span: usize) -> Program {
        Program::Pack { values: T::C_NAME, packing: Packing::Span(span) }
    }

    /// Codes save more than spans, so they are tried first.
    pub(crate) fn new(gpu: &Gpu, a: &Csr, owned: usize, scaling: &Scaling) -> Result<Self> {
        let source = Source { gpu, a, owned, scaling };
        let slices = |span| Slices::new(gpu, a, owned, span, Self::program(span)).map(Arc::new);
        let by_entry = slices(1)?;
        if let Some(coded) = source.coded(&by_entry)? {
            return Ok(coded);
        }
        let span = span_of(gpu, a, owned)?;
        source.plain(if span == 1 { by_entry } else { slices(span)? }, None)
    }

    pub(crate) fn is_coded(&self) -> bool {
        self.code_bits > 0
    }

    /// A matrix of the same pattern. It shares the slices, and the columns unless one of the two is coded.
    pub(crate) fn with_values<U: Real>(
        &self,
        a: &Csr,
        owned: usize,
        scaling: &Scaling,
        tries_codes: bool,
    ) -> Result<Sliced<U>> {
        let source = Source { gpu: &self.gpu, a, owned, scaling };
        if tries_codes && let Some(coded) = source.coded(&self.slices)? {
            return Ok(coded);
        }
        source.plain(self.slices.clone(), (!self.is_coded()).then(|| self.columns.clone()))
    }

    pub(crate) fn product<X: Real>(
        &self,
        x: &Buffer<X>,
        width: usize,
        terms: &Terms<T>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let (
            Self { gpu, columns, values, code_bits, long_rows, .. },
            Slices { rows, shift, span, starts, depth, places, .. },
        ) = (self, &*self.slices);
        let (count, (of_b, b)) = (self.slices.count(), terms.b.unzip());
        let factors = Factors::<T, _>::new([terms.product, terms.x, of_b.unwrap_or(0.0), terms.y]);
        let program =
            Program::product::<T, X>(width, if self.is_coded() { Packing::Coded } else { Packing::Span(*span) });
        let (grid, columns) = (per_item(count * SLICE).early(), &**columns);
        if self.slices.is_jagged {
            launch!(gpu, program, grid; jagged_product(
                rows, shift, self.slices.limit(), starts, columns, values, places, code_bits, x, factors, b, y,
            ))?;
        } else {
            launch!(gpu, program, grid; product(
                count, rows, shift, depth.unwrap_or(0), starts, columns, values, places, code_bits, x, factors, b, y,
            ))?;
        }
        let Some(LongRows { list, firsts, columns, values, sums }) = long_rows else { return Ok(()) };
        launch!(gpu, program, per_item(columns.len()); sum_pieces(columns, values, x, sums))?;
        let (grid, factor) = (per_item(list.len() * GROUP_SIZE), Factors::<T, _>::new([terms.product]));
        launch!(gpu, program, grid; add_long_rows(list, firsts, sums, factor, y))
    }
}

impl<T: Real> LongRows<T> {
    fn new(Source { gpu, a, owned, scaling }: Source, limit: usize) -> Result<Self> {
        let (rows, program) = (a.rows(), Sliced::<T>::program(1));
        let (mut flags, mut pieces) = (gpu.unset(rows)?, gpu.unset(rows)?);
        launch!(gpu, program, per_item(rows); measure_long_rows(rows, limit, &a.offsets, &mut flags, &mut pieces))?;
        let (places, Scan { offsets: firsts, total, .. }) = (scan(gpu, &flags)?, scan(gpu, &pieces)?);
        let mut list = gpu.unset::<u32>(places.total as usize)?;
        launch!(gpu, Program::Sparse, per_item(rows); list_flagged(rows, &places.offsets, &mut list))?;

        let entries = total as usize * GROUP_SIZE;
        let (mut columns, mut values) = (gpu.unset(entries)?, gpu.unset(entries)?);
        let Scaling { rows: by_row, columns: by_column } = scaling;
        launch!(gpu, program, per_item(entries); fill_long_rows(
            rows, a, owned, by_row, by_column, &firsts, &mut columns, &mut values,
        ))?;
        Ok(Self { list, firsts, columns, values, sums: gpu.unset(MAX_WIDTH * total as usize)? })
    }
}
