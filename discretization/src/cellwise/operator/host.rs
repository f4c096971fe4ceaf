//! Sums over cells. The lanes of a batch are those of the processor's vectors.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use halogrid_comm::Result;
use halogrid_linalg::backend::{Buffer, Real};
use halogrid_linalg::cpu::{Cpu, tabulate, vectorized};
use rayon::prelude::*;

use super::{
    ABSENT, BasisActions, CELL, COLUMN_BITS, CellOps, DATA, ElementRestriction, Extras, LANES, Reach, Sum, Table,
};

type Lanes<T> = [T; LANES];

/// What one run writes.
struct Target<'a, T> {
    /// The indices of the first of `y` and of `extras`.
    starts: [usize; 2],
    y: &'a mut [T],
    extras: &'a mut [T],
    spills: Vec<(u32, T)>,
}

impl CellOps for Cpu {
    fn table(&self, slots: &Arc<ElementRestriction>) -> Result<Table> {
        let owned = slots.layout.owned_len() as u32;
        let ends_of = |run: &Range<usize>| {
            let entries = slots.entries[run.start * slots.stride..run.end * slots.stride].as_flattened();
            let ends = entries.iter().map(|&entry| if entry == ABSENT { 0 } else { (entry >> 2) + 1 });
            let widen = |[direct, all]: [u32; 2], end| [direct.max(if end > owned { 0 } else { end }), all.max(end)];
            vectorized(|| ends.fold([0, owned], widen)).map(|end| end as usize)
        };
        let mut ends: Vec<_> = slots.runs.par_iter().map(ends_of).collect();
        (1..ends.len()).for_each(|run| ends[run] = from_fn(|k| ends[run][k].max(ends[run - 1][k])));
        Ok(Table { slots: slots.clone(), ends, entries: Buffer::default(), owners: Buffer::default() })
    }

    fn add_cells<T: Real, X: Real>(
        &self,
        sum: &Sum<T>,
        x: &Buffer<X>,
        Extras { given, found, .. }: Extras<T>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let (Table { slots, ends, .. }, mut starts) = (sum.to.0, [0, y.len()]);
        let (mut rest, mut other_extras) = (&mut y[..], &mut found[..]);
        let mut targets = Vec::from_iter(ends.iter().map(|&ends| {
            let y = rest.split_off_mut(..ends[0] - starts[0]).unwrap_or_default();
            let extras = other_extras.split_off_mut(..ends[1] - starts[1]).unwrap_or_default();
            Target { starts: std::mem::replace(&mut starts, ends), y, extras, spills: Vec::new() }
        }));
        let new_room = || vec![[T::zeroed(); LANES]; sum.actions.room + sum.actions.widest];
        targets.par_iter_mut().zip(&slots.runs).for_each_init(new_room, |room, (target, run)| {
            vectorized(
                #[inline(always)]
                || {
                    for batch in run.clone() {
                        let results = cook(sum, batch, x, given, room);
                        target.add(sum, &slots.entries[batch * slots.stride..], results);
                    }
                },
            );
        });
        let spills = Vec::from_iter(targets.into_iter().map(|target| target.spills));
        for (row, value) in spills.into_iter().flatten() {
            y[row as usize] += sum.rows.map_or(value, |rows| rows[row as usize] * value);
        }
        Ok(())
    }

    fn add_rows<T: Real, X: Real>(
        &self,
        rows: &Buffer<u32>,
        factor: f64,
        x: &Buffer<X>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        rows.iter().for_each(|&row| y[row as usize] += T::round_from(factor * x[row as usize].into()));
        Ok(())
    }

    fn inverted(&self, factor: f64, x: &Buffer<f64>) -> Result<Buffer<f64>> {
        Ok(tabulate(x.len(), |i| if x[i] > 0.0 { factor / x[i] } else { 0.0 }).into())
    }
}

/// The weight of an entry of an [`ElementRestriction`], by its two flags.
fn weights<T: Real>(reach: Reach, factor: f64) -> [T; 4] {
    let signs = match reach {
        Reach::All => [1.0, -1.0, 1.0, -1.0],
        Reach::Owners => [1.0, -1.0, 0.0, 0.0],
        Reach::Squares => [1.0; 4],
    };
    signs.map(|sign| T::round_from(sign * factor))
}

/// Picks the unknowns of a batch, and follows its basis action.
#[inline(always)]
fn cook<'a, T: Real, X: Real>(
    Sum { batches, data, actions, from, .. }: &Sum<T>,
    batch: usize,
    x: &[X],
    extras: &[T],
    room: &'a mut [Lanes<T>],
) -> &'a [Lanes<T>] {
    let (BasisActions { heads, steps, offsets, indices, values, .. }, [kind, start]) = (actions, batches[batch]);
    let ([first, last, inputs], slots) = (heads[kind as usize].map(|n| n as usize), &from.0.slots);
    let (entries, weights) =
        (slots.entries[batch * slots.stride..][..inputs].as_flattened(), weights::<T>(from.1, 1.0));
    for (input, &entry) in room.as_flattened_mut().iter_mut().zip(entries) {
        let index = entry as usize >> 2;
        *input = match x.get(index) {
            Some(&value) => weights[entry as usize & 3] * T::round_from(value.into()),
            None => extras.get(index - x.len()).copied().unwrap_or(T::zeroed()),
        };
    }

    let (data, mut results) = (data.as_chunks().0.get(start as usize..).unwrap_or_default(), 0..0);
    for (step, &[kind, first_row, rows, place]) in steps.iter().enumerate().take(last + 1).skip(first) {
        let place = if step == last { actions.room } else { place as usize };
        results = place..place + rows as usize;
        for (result, ends) in results.clone().zip(offsets[first_row as usize..].windows(2)) {
            let (span, mut sum) = (ends[0] as usize..ends[1] as usize, [T::zeroed(); LANES]);
            let entries = indices[span.clone()].iter().map(|&index| index as usize).zip(&values[span]);
            if kind == CELL {
                for (index, _) in entries {
                    add_product(&mut sum, &data[index >> COLUMN_BITS], &room[index % (1 << COLUMN_BITS)]);
                }
            } else {
                let source = if kind == DATA { data } else { &*room };
                for (index, &value) in entries {
                    add_product(&mut sum, &[value; LANES], &source[index]);
                }
            }
            room[result] = sum;
        }
    }
    &room[results]
}

#[inline(always)]
fn add_product<T: Real>(sum: &mut Lanes<T>, a: &Lanes<T>, b: &Lanes<T>) {
    for lane in 0..LANES {
        sum[lane] += a[lane] * b[lane];
    }
}

impl<T: Real> Target<'_, T> {
    #[inline(always)]
    fn add(&mut self, sum: &Sum<T>, entries: &[[u32; LANES]], results: &[Lanes<T>]) {
        let (Self { starts: [start, first_extra], y, extras, spills }, weights) =
            (self, weights::<T>(sum.to.1, sum.factor));
        let (rows, y, start) = (sum.rows.map(|rows| &rows[*start..][..y.len()]), &mut **y, *start);
        for (&entry, &result) in entries.as_flattened().iter().zip(results.as_flattened()) {
            let (index, value) = (entry as usize >> 2, weights[entry as usize & 3] * result);
            let row = index.wrapping_sub(start);
            if let Some(y) = y.get_mut(row) {
                *y += rows.map_or(value, |rows| rows[row] * value);
            } else if index < start {
                spills.extend((value != T::zeroed()).then_some((index as u32, value)));
            } else if let Some(extra) = extras.get_mut(index - *first_extra) {
                *extra = result;
            }
        }
    }
}
