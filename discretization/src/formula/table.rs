//! Functions of one variable that are given by a list of points.

use std::sync::Arc;

use halogrid_comm::{Result, ensure_input};

use super::Interval;

/// A function of one variable through given points, which is constant beyond the first and the last. Cloning it is
/// cheap.
#[derive(Clone, Debug)]
pub struct LookupTable(Arc<Rows>);

#[derive(Debug)]
struct Rows {
    breaks: Vec<f64>,
    values: Vec<f64>,
    /// The derivative, unless it goes in steps.
    slopes: Option<LookupTable>,
}

impl LookupTable {
    /// Straight lines between `points`, which are pairs `[x, f(x)]` with rising x.
    pub fn linear(points: &[[f64; 2]]) -> Result<Self> {
        check(points)?;
        let inner = points.windows(2).map(|pair| [pair[0][0], (pair[1][1] - pair[0][1]) / (pair[1][0] - pair[0][0])]);
        let slopes = [[f64::MIN, 0.0]].into_iter().chain(inner).chain([[points[points.len() - 1][0], 0.0]]);
        Ok(Self::new(points, Some(Self::new(&Vec::from_iter(slopes), None))))
    }

    /// Each value holds until the next point.
    pub fn steps(points: &[[f64; 2]]) -> Result<Self> {
        check(points).map(|()| Self::new(points, None))
    }

    fn new(points: &[[f64; 2]], slopes: Option<Self>) -> Self {
        let (breaks, values) = points.iter().map(|&[x, value]| (x, value)).unzip();
        Self(Arc::new(Rows { breaks, values, slopes }))
    }

    /// The points that it was made from.
    pub fn points(&self) -> impl Iterator<Item = [f64; 2]> {
        self.0.breaks.iter().zip(&self.0.values).map(|(&x, &value)| [x, value])
    }

    /// The value at `x`.
    pub fn at(&self, x: f64) -> f64 {
        let Rows { breaks, values, slopes } = &*self.0;
        let row = breaks.partition_point(|&at| at <= x).saturating_sub(1);
        if x.is_nan() {
            return x;
        }
        if slopes.is_none() || x <= breaks[row] || row + 1 == breaks.len() {
            return values[row];
        }
        values[row] + (values[row + 1] - values[row]) * ((x - breaks[row]) / (breaks[row + 1] - breaks[row]))
    }

    pub(super) fn slopes(&self) -> Option<&Self> {
        self.0.slopes.as_ref()
    }

    /// Its values in an interval, and whether that has a break inside.
    pub(super) fn image(&self, x: Interval) -> (Interval, bool) {
        let Rows { breaks, values, .. } = &*self.0;
        let first = breaks.partition_point(|&at| at <= x.low);
        let inside = &values[first..breaks.partition_point(|&at| at < x.high).max(first)];
        let last = if self.slopes().is_some() { x.high } else { x.low };
        let ends = Interval::new(self.at(x.low), self.at(last));
        (inside.iter().fold(ends, |all, &value| all.hull(Interval::point(value))), !inside.is_empty())
    }

    /// As `lookup` in `kernels/lookup.cu` reads it.
    pub(super) fn numbers(&self) -> impl Iterator<Item = f64> {
        let Rows { breaks, values, slopes } = &*self.0;
        [breaks.len() as f64, f64::from(slopes.is_some())].into_iter().chain(breaks.iter().chain(values).copied())
    }
}

fn check(points: &[[f64; 2]]) -> Result<()> {
    ensure_input!(!points.is_empty(), "a table needs at least one point");
    for (row, [x, value]) in points.iter().enumerate() {
        let number = row + 1;
        ensure_input!(x.is_finite() && value.is_finite(), "point {number} of the table is not finite");
        ensure_input!(
            row == 0 || points[row - 1][0] < *x,
            "point {number} of the table is at {x}, which is not after the one before; give the points in rising order"
        );
    }
    Ok(())
}

/// A table equals only its clones.
impl PartialEq for LookupTable {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for LookupTable {}
