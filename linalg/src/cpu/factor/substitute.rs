//! Triangular solves. A level is too little work to start threads for, so they start once and take
//! tasks from one list. A task waits only for earlier ones, each of which some thread has already
//! taken, so the solve ends however few threads run.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rayon::prelude::*;

use super::entries_of;
use crate::cpu::{CHUNK, tabulate};
use crate::factor::ops::Factors;

/// The fewest entries and rows for which a task is worth the wait for it.
const GRAIN: usize = 1024;
/// How often a thread looks whether it may go on, before it offers its core to others.
const SPINS: usize = 200;

/// Part of a wide level, or a run of narrow ones.
struct Task {
    rows: Range<usize>,
    is_upper: bool,
    /// The number of tasks that must be done first.
    after: usize,
}

fn tasks(factors: &Factors) -> Vec<Task> {
    let mut tasks = Vec::<Task>::new();
    let upwards = factors.levels().map(|rows| (rows, false, &factors.lower));
    for (rows, is_upper, triangle) in upwards.chain(factors.levels().rev().map(|rows| (rows, true, &factors.upper))) {
        let (work, after) = (rows.len() + entries_of(triangle, &rows).len(), tasks.len());
        let share = rows.len().div_ceil((work / GRAIN).clamp(1, rayon::current_num_threads()));
        match tasks.last_mut() {
            Some(last) if share == rows.len() && last.after + 1 == after && last.is_upper == is_upper => {
                last.rows = last.rows.start.min(rows.start)..last.rows.end.max(rows.end);
            }
            _ => tasks.extend(rows.clone().step_by(share).map(|first| Task {
                rows: first..rows.end.min(first + share),
                is_upper,
                after,
            })),
        }
    }
    tasks
}

/// `x ← (LU)⁻¹ x`.
pub(super) fn substitute(factors: &Factors, x: &mut [f64]) {
    let Factors { lower, upper, .. } = factors;
    let y = tabulate(x.len(), |row| AtomicU64::new(x[row].to_bits()));
    let get = |row: usize| f64::from_bits(y[row].load(Relaxed));
    let set = |row: usize, value: f64| y[row].store(value.to_bits(), Relaxed);
    let subtract = |rest: f64, (column, value): (usize, f64)| rest - value * get(column);

    let (tasks, taken, done) = (tasks(factors), AtomicUsize::new(0), AtomicUsize::new(0));
    let widest = tasks.chunk_by(|a, b| a.after == b.after).map(<[_]>::len).max().unwrap_or(0);
    (0..widest).into_par_iter().for_each(|_| {
        while let Some(Task { rows, is_upper, after }) = tasks.get(taken.fetch_add(1, Relaxed)) {
            for spins in (0..).take_while(|_| done.load(Acquire) < *after) {
                if spins < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
            }
            if *is_upper {
                for row in rows.clone().rev() {
                    let pivot = upper.values[upper.offsets[row] as usize];
                    set(row, upper.row(row).skip(1).fold(get(row), subtract) / pivot);
                }
            } else {
                rows.clone().for_each(|row| set(row, lower.row(row).fold(get(row), subtract)));
            }
            done.fetch_add(1, Release);
        }
    });
    x.par_iter_mut().with_min_len(CHUNK).enumerate().for_each(|(row, x)| *x = get(row));
}
