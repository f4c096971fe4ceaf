//! Finds the cells in which the mass term is small.

use halogrid_cell::arrays::{GRAIN, concatenate, tabulate};
use halogrid_comm::Result;
use rayon::prelude::*;

use crate::Space;
use crate::element::Operator;
use crate::form::cell::{Integrals, Work};
use crate::geometry::{CellMap, Vector};
use crate::space::{in_order, runs};

/// A mass b is small beside a stiffness a if b ℓ² / a is below this, for a source of diameter ℓ. The field is then
/// of the size f ℓ² / a, and an error δf of the source adds δf / b to it.
const SMALL: f64 = 0.1;

/// A mass is negligible below this share of the largest in its level.
const NEGLIGIBLE: f64 = 1e-3;

/// A mass below this counts as zero, as the solver takes no smaller numbers.
const LEAST: f64 = 1e-60;

/// The cells that a task takes.
const RUN: usize = 4096;

/// The cells whose mass is at most a certain one.
pub(super) struct Level {
    /// That mass.
    pub(super) largest: f64,
    /// For each local cell.
    pub(super) cells: Vec<Weight>,
}

/// The mass of a cell within a [`Level`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weight {
    /// The cell is not in the level.
    Outside,
    Significant,
    Negligible,
}

/// The level of all cells whose mass is small, then that of the cells whose mass is negligible in it, and so on.
/// Collective.
pub(super) fn levels(integrals: &Integrals) -> Result<Vec<Level>> {
    let (masses, mut levels) = (small_masses(integrals)?, Vec::new());
    let mut bound = f64::INFINITY;
    loop {
        let mass = |cell: usize| masses[cell].filter(|&mass| mass <= bound);
        let within = (0..masses.len()).into_par_iter().with_min_len(GRAIN).filter_map(mass);
        let largest = integrals.space.comm().max(within.reduce(|| -1.0, f64::max))?;
        if largest < 0.0 {
            return Ok(levels);
        }
        let cells = tabulate(masses.len(), |cell| match mass(cell) {
            None => Weight::Outside,
            Some(mass) if mass > NEGLIGIBLE * largest => Weight::Significant,
            Some(_) => Weight::Negligible,
        });
        levels.push(Level { largest, cells });
        if largest == 0.0 {
            return Ok(levels);
        }
        bound = NEGLIGIBLE * largest;
    }
}

/// The mass of each local cell, or `None` where it is not small. Collective.
fn small_masses(integrals: &Integrals) -> Result<Vec<Option<f64>>> {
    let limit = small_ratio(integrals.space, |cell| integrals.sources.iter().any(|source| !source.is_zero_in(cell)))?;
    let parts = in_order(runs(integrals.space.mesh().cells().slots(), RUN).map(|cells| {
        let (mut work, mut masses) = (Work::default(), Vec::<Option<f64>>::with_capacity(cells.len()));
        for cell in cells {
            let is_like_last = || integrals.terms.iter().all(|term| term.data.is_same_constant(cell, cell - 1));
            masses.push(match masses.last() {
                Some(&last) if is_like_last() => last,
                _ => small_mass(integrals, cell, limit, &mut work)?,
            });
        }
        Ok(masses)
    }))?;
    Ok(concatenate(&parts))
}

/// The largest mass at a cell's quadrature points, if all are below `limit` times the stiffness.
fn small_mass(integrals: &Integrals, cell: usize, limit: f64, work: &mut Work) -> Result<Option<f64>> {
    let table = integrals.space.cell(cell).element.table(None, integrals.matrix_degree);
    let map = CellMap::of(integrals.space.mesh(), cell);
    let mut small = None;
    // One point is enough to dismiss an ordinary cell.
    for points in [&table.points[..1], &table.points[..]] {
        map.place(points, &mut work.points);
        let [mass, stiffness] =
            [Operator::Value, Operator::Derivative].map(|operator| largest(integrals, operator, cell, work));
        let mass = mass?;
        if mass >= limit * stiffness? {
            return Ok(None);
        }
        small = Some(if mass < LEAST { 0.0 } else { mass });
    }
    Ok(small)
}

/// About the largest value of the coefficients of an operator at `work.points`. A tensor counts with a third of its
/// trace.
fn largest(integrals: &Integrals, operator: Operator, cell: usize, work: &mut Work) -> Result<f64> {
    let mut sum = 0.0;
    for term in integrals.terms.iter().filter(|term| term.operator == operator) {
        term.data.evaluate_roots(cell, &work.points, &mut work.roots)?;
        sum += work.roots.iter().map(|root| root.norm_squared() / 3.0).fold(0.0, f64::max);
    }
    Ok(sum)
}

/// The mass over the stiffness below which it is small. The length ℓ is the diagonal of the box around the owned cells
/// with a source, or else around the mesh. Collective.
pub(crate) fn small_ratio(space: &Space, has_source: impl Fn(usize) -> bool + Sync) -> Result<f64> {
    let mesh = space.mesh();
    let empty = [Vector::repeat(f64::MAX), Vector::repeat(f64::MIN)];
    let joined = |a: [Vector; 2], b: [Vector; 2]| [a[0].inf(&b[0]), a[1].sup(&b[1])];
    let around = |is_chosen: &(dyn Fn(usize) -> bool + Sync)| -> Result<Option<f64>> {
        let of_run = |cells: std::ops::Range<usize>| {
            let mut bounds = empty;
            for cell in cells.filter(|&cell| is_chosen(cell)) {
                bounds = mesh.cell_points(cell).iter().fold(bounds, |bounds, &x| joined(bounds, [x.into(); 2]));
            }
            bounds
        };
        let own = space.runs().map(of_run).reduce(|| empty, joined).map(<[f64; 3]>::from);
        let all = mesh.comm().all_reduce(own, |a, b| joined(a.map(Into::into), b.map(Into::into)).map(Into::into))?;
        let [low, high] = all.map(Vector::from);
        Ok((low.x <= high.x).then(|| (high - low).norm_squared()))
    };
    let squared = match around(&has_source)? {
        Some(squared) => squared,
        None => around(&|_| true)?.unwrap_or(1.0),
    };
    Ok(SMALL / squared)
}
