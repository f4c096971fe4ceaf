//! A solution on a grid, and its measures.

use halogrid_comm::Result;
use halogrid_mesh::Grid;
use rayon::prelude::*;

use super::lines::{CHUNK, Sampler, chunks, position};
use crate::Formula;

/// A value at each point of a [`Grid`].
#[derive(Clone)]
pub struct GridField {
    pub(super) grid: Grid,
    pub(super) wall_values: Formula,
    pub(super) values: Vec<f64>,
}

impl GridField {
    /// The grid.
    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    /// The values at this rank's points, in the order of [`Grid::index`].
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The 2-norm of the vector of all values.
    pub fn norm2(&self) -> Result<f64> {
        Ok(self.sum_of_gaps(&0.0.into(), |gap| gap * gap)?.sqrt())
    }

    /// `(hx hy hz Σ (u − exact)²)^½` over the interior points.
    pub fn l2_error(&self, exact: impl Into<Formula>) -> Result<f64> {
        Ok((self.cell_volume() * self.sum_of_gaps(&exact.into(), |gap| gap * gap)?).sqrt())
    }

    /// The integral over the cube by the trapezoidal rule, wall values included.
    pub fn integral(&self) -> Result<f64> {
        Ok(self.cell_volume() * (self.sum_of_gaps(&0.0.into(), |gap| gap)? + self.wall_sum()))
    }

    fn cell_volume(&self) -> f64 {
        self.grid.spacing().iter().product()
    }

    /// `Σ term(u − reference)` over the points of all ranks, in a fixed order.
    fn sum_of_gaps(&self, reference: &Formula, term: impl Fn(f64) -> f64 + Sync) -> Result<f64> {
        let sums = chunks(&self.grid).zip(self.values.par_chunks(CHUNK)).map(|(lines, chunk)| {
            let mut reference = Sampler::new(&self.grid, reference);
            let line_sums = lines.map(|line| {
                let pairs = chunk[line.span()].iter().zip(reference.on(&line));
                pairs.map(|(value, reference)| term(value - reference)).sum::<f64>()
            });
            line_sums.sum()
        });
        self.grid.comm().sum(sums.collect::<Vec<f64>>().iter().sum())
    }

    /// The wall values, halved for each wall that their point lies on.
    fn wall_sum(&self) -> f64 {
        if self.wall_values.constant() == Some(0.0) {
            return 0.0;
        }
        let shape = self.grid.shape();
        let last = shape.map(|points| points + 1);
        let share = |axis: usize, i: usize| if i == 0 || i == last[axis] { 0.5 } else { 1.0 };
        let line_sum = |j: usize, k: usize| {
            let line_share = share(1, j) * share(2, k);
            // A line through the interior meets the walls only at its ends.
            let points = (0..=last[0]).step_by(if line_share == 1.0 { last[0] } else { 1 });
            let value = |i| self.wall_values.at(position(shape, [2 * i, 2 * j, 2 * k]));
            line_share * points.map(|i| share(0, i) * value(i)).sum::<f64>()
        };
        let planes = (0..=last[2]).into_par_iter();
        let sums = planes.map(|k| (0..=last[1]).map(|j| line_sum(j, k)).sum());
        sums.collect::<Vec<f64>>().iter().sum()
    }
}
