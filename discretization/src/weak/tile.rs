//! A pass over a few cells on one core. Each cell takes a lane of a routine.
//!
//! In affine cells, what follows from the map's Jacobian alone is worked out once for all points. If that is all that the
//! function reads, it is *uniform*, and is evaluated at one point.

use super::contraction::{Contraction, add_points};
use super::pass::Pass;
use super::rule::Four;
use crate::formula::routine::{LANES, Lanes};
use crate::geometry::{CellMap, Vector, warp_gradient};

/// Up to this many entries times points, a block is summed faster in all lanes at once than in one cell after the
/// other.
const SMALL_BLOCK: usize = 2048;

/// A thread's buffers.
#[derive(Default)]
pub(super) struct Tile {
    is_affine: bool,
    is_uniform: bool,
    /// The points of each cell at which the function is evaluated.
    points: usize,
    registers: Vec<Lanes>,
    /// One quantity after the other, each at all those points.
    inputs: Vec<Lanes>,
    outputs: Vec<Lanes>,
    factors: Vec<Four>,
}

impl Tile {
    /// Takes the maps of at most [`LANES`] cells. `has_uniform_samples` tells whether the other inputs are the same at
    /// all points of a cell. Returns the number of points at which those must be given.
    #[inline(always)]
    pub(super) fn place<'a>(
        &mut self,
        pass @ Pass { kernel, rule, .. }: &Pass,
        maps: impl Iterator<Item = &'a CellMap<'a>> + Clone,
        has_uniform_samples: bool,
    ) -> usize {
        self.is_affine = maps.clone().all(|map| map.affine().is_some());
        self.is_uniform = self.is_affine && has_uniform_samples && kernel.position_inputs.is_empty();
        let points = if self.is_uniform { 1 } else { rule.points.len() };
        grow(&mut self.inputs, kernel.routine.inputs().len() * points);
        grow(&mut self.outputs, kernel.routine.outputs() * points);
        self.points = points;
        self.set_jacobians(pass, maps.clone());
        for (k, map) in maps.enumerate().take_while(|_| !kernel.position_inputs.is_empty()) {
            for (q, at) in rule.points.iter().enumerate() {
                let position = map.point(at);
                for &(input, axis) in &kernel.position_inputs {
                    self.inputs[input * points + q][k] = position.as_slice()[axis];
                }
            }
        }
        points
    }

    /// Affine cells need them at one point. Other straight cells are mapped in all lanes at once.
    #[inline(always)]
    fn set_jacobians<'a>(
        &mut self,
        Pass { kernel, rule, .. }: &Pass,
        maps: impl Iterator<Item = &'a CellMap<'a>> + Clone,
    ) {
        let points = self.points;
        if !self.is_affine
            && let Some(maps) = Multilinear::of(maps.clone())
        {
            for (q, at) in rule.points.iter().enumerate() {
                let jacobians = maps.jacobians(at);
                for &(input, entry) in &kernel.jacobian_inputs {
                    self.inputs[input * points + q] = jacobians[entry];
                }
            }
            return;
        }
        for (k, map) in maps.enumerate() {
            for (q, at) in rule.points.iter().enumerate().take(if self.is_affine { 1 } else { points }) {
                let jacobian = map.jacobian(at);
                for &(input, entry) in &kernel.jacobian_inputs {
                    self.inputs[input * points + q][k] = jacobian.as_slice()[entry];
                }
            }
        }
    }

    /// One input at those points.
    #[inline(always)]
    pub(super) fn input(&mut self, input: usize) -> &mut [Lanes] {
        &mut self.inputs[input * self.points..][..self.points]
    }

    /// Evaluates the function, and adds to the cells' matrices, which have these `starts` in `values`.
    #[inline(always)]
    pub(super) fn add(&mut self, pass: &Pass, starts: &[usize], values: &mut [f64]) {
        let (routine, points) = (&pass.kernel.routine, self.points);
        let outputs = &mut self.outputs[..routine.outputs() * points];
        routine.evaluate(&pass.numbers, &mut self.registers, (points, self.is_affine), &self.inputs, outputs);
        let is_small = pass.target.test.functions * pass.target.trial.functions * points <= SMALL_BLOCK;
        for sum in &pass.sums {
            if self.is_uniform {
                sum.of_tensors.get_or_init(|| Contraction::of_tensors(pass, sum)).add(outputs, starts, values);
            } else if pass.target.trial.functions == 1 || is_small {
                sum.of_points.get_or_init(|| Contraction::of_points(pass, sum)).add(outputs, starts, values);
            } else {
                for (k, start) in (0..LANES).zip(starts) {
                    let weighted = |own: usize| {
                        let at_points = outputs[own * points..].iter().zip(&pass.rule.weights[..]);
                        at_points.map(move |(lanes, weight)| lanes[k] * weight)
                    };
                    let block = (&mut values[start + sum.offset..], sum.row_length);
                    add_points(pass, sum, sum.products, weighted, &mut self.factors, block);
                }
            }
        }
    }
}

/// The maps of straight cells, one in each lane. For each coordinate, these are the factors of x, y and z, and then of
/// yz, xz, xy and xyz.
struct Multilinear([[Lanes; 7]; 3]);

impl Multilinear {
    #[inline(always)]
    fn of<'a>(maps: impl Iterator<Item = &'a CellMap<'a>>) -> Option<Self> {
        let mut factors = [[[0.0; LANES]; 7]; 3];
        for (k, map) in (0..LANES).zip(maps) {
            let (linear, warp) = map.multilinear()?;
            for (i, factors) in factors.iter_mut().enumerate() {
                (0..3).for_each(|j| factors[j][k] = linear[(i, j)]);
                (0..4).for_each(|j| factors[3 + j][k] = warp[j][i]);
            }
        }
        Some(Self(factors))
    }

    /// Column after column, with the bits of [`CellMap::jacobian`].
    #[inline(always)]
    fn jacobians(&self, at: &Vector) -> [Lanes; 9] {
        let mut entries = [[0.0; LANES]; 9];
        for (i, [x, y, z, yz, xz, xy, xyz]) in self.0.iter().enumerate() {
            for k in 0..LANES {
                let [along_x, along_y, along_z] = warp_gradient([yz[k], xz[k], xy[k], xyz[k]], at);
                (entries[i][k], entries[3 + i][k], entries[6 + i][k]) =
                    (x[k] + along_x, y[k] + along_y, z[k] + along_z);
            }
        }
        entries
    }
}

fn grow(buffer: &mut Vec<Lanes>, len: usize) {
    buffer.resize(buffer.len().max(len), [0.0; LANES]);
}
