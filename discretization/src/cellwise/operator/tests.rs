//! Sums over cells, with random basis actions and slots.

use std::sync::Arc;

use halogrid_comm::{Comm, Layout, Result};
use halogrid_linalg::Device;
use halogrid_linalg::backend::{Buffer, Memory, Real};

use super::{
    ABSENT, BasisAction, BasisActions, CellOps, ElementRestriction, Extras, LANES, NOT_OWNER, Reach, Step, Sum,
};

const BATCHES: usize = 7;
const STRIDE: usize = 9;
const OWNED: usize = 300;
const DATA: usize = 11;

fn random(seed: usize, limit: usize) -> usize {
    fastrand::Rng::with_seed(seed as u64).usize(..limit)
}

fn random_vector(seed: usize, count: usize) -> Vec<f64> {
    (0..count).map(|i| random(seed + 31 * i, 2001) as f64 / 1000.0 - 1.0).collect()
}

/// Two kinds of cells with all kinds of steps, one of which has `width` rows.
fn actions(width: usize) -> [BasisAction; 2] {
    let rows = |count: usize, columns: usize| {
        let row =
            move |i| (0..random(i, 4)).map(move |k| random(7 * i + k, columns)).zip(random_vector(i, 4)).collect();
        (0..count).map(row).collect()
    };
    let own = (0..5).map(|i| (0..=i).map(|k| (random(i + k, width), random(3 * i + k, DATA))).collect()).collect();
    let steps = vec![Step::Reference(rows(width, STRIDE)), Step::Cell(own), Step::Reference(rows(STRIDE, 5))];
    [BasisAction { inputs: STRIDE, steps }, BasisAction { inputs: 0, steps: vec![Step::Data(rows(STRIDE, DATA))] }]
}

/// With owning cells, entries that are away, absent ones, and extras, which are also counted.
fn slots(seed: usize) -> Result<(Arc<ElementRestriction>, usize)> {
    let (mut has_home, mut extras) = ([false; OWNED], 0);
    let mut entry = |e: usize| match (random(seed + 3 * e, 10), random(seed + 3 * e + 1, OWNED)) {
        (0, _) => ABSENT,
        (1, _) => {
            extras += 1;
            ((OWNED + extras - 1) << 2) as u32
        }
        (sign, row) => {
            (row << 2 | sign & 1) as u32 | if std::mem::replace(&mut has_home[row], true) { NOT_OWNER } else { 0 }
        }
    };
    let entries = (0..BATCHES * STRIDE).map(|row| std::array::from_fn(|lane| entry(row * LANES + lane))).collect();
    let (layout, runs) = (Layout::new(&Comm::alone(), OWNED)?, vec![0..2, 2..3, 3..BATCHES]);
    Ok((
        Arc::new(ElementRestriction { layout, stride: STRIDE, entries, runs, extras: None, owner_extras: None }),
        extras,
    ))
}

fn summed<T: Real, X: Real>(on: &Device, width: usize) -> Result<Vec<f64>> {
    fn vector<T: Real>(on: &Device, seed: usize, count: usize) -> Result<Buffer<T>> {
        on.upload(&Vec::from_iter(random_vector(seed, count).into_iter().map(T::round_from)))
    }
    let ((from, given), (to, found), actions) = (slots(1)?, slots(5000)?, &BasisActions::new(on, &actions(width))?);
    let batches =
        &on.upload(&Vec::from_iter((0..BATCHES).map(|batch| [u32::from(batch == 2), (batch * DATA) as u32])))?;
    let (from, to, data) = (&on.table(&from)?, &on.table(&to)?, &vector(on, 1, BATCHES * DATA * LANES)?);
    let (x, factors, mut y) = (vector::<X>(on, 2, OWNED)?, vector(on, 3, OWNED)?, vector::<T>(on, 4, OWNED)?);
    let (given, mut found, mut spills) = (&vector(on, 5, given)?, on.zeros(found)?, on.zeros(to.owners.len())?);
    let mut numbers = Vec::new();
    for (from_reach, to_reach, rows) in [
        (Reach::All, Reach::All, None),
        (Reach::Owners, Reach::All, Some(&factors)),
        (Reach::All, Reach::Owners, None),
        (Reach::All, Reach::Squares, None),
    ] {
        let sum = Sum { batches, data, actions, from: (from, from_reach), to: (to, to_reach), rows, factor: -0.7 };
        on.add_cells(&sum, &x, Extras { given, found: &mut found, spills: &mut spills }, &mut y)?;
        on.add_rows(&on.upload(&[5, 299, 0])?, 3.0, &x, &mut y)?;
        numbers.extend([y.download()?, found.download()?].concat().into_iter().map(Into::<f64>::into));
        y.scale(0.0)?;
    }
    Ok([numbers, on.inverted(2.0, &vector(on, 6, OWNED)?)?.download()?].concat())
}

/// `T` is the precision of the sum, and `X` that of the vector which it multiplies.
fn assert_agree<T: Real, X: Real>(gpu: &Device, width: usize, tolerance: f64) -> Result<()> {
    let (found, expected) = (summed::<T, X>(gpu, width)?, summed::<T, X>(&Device::cpu(), width)?);
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance * expected.abs().max(1.0), "{gpu}: {found} is not {expected}");
    }
    Ok(())
}

#[test]
fn sums_over_cells_agree_from_whole_batches_in_a_group_to_single_cells() -> Result<()> {
    for gpu in Device::cuda(&Comm::alone()).into_iter().chain([Device::opencl(&Comm::alone())?]) {
        for width in [3, 100, 1000, 3900] {
            assert_agree::<f32, f32>(&gpu, width, 1e-5)?;
            assert_agree::<f64, f64>(&gpu, width, 1e-13)?;
        }
        assert_agree::<f64, f32>(&gpu, 40, 1e-13)?;
    }
    Ok(())
}
