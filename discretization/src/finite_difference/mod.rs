//! Seven-point finite differences for −div(k A grad u) = f on the unit cube, with A diagonal.
//!
//! The link between neighbours along axis d weighs `A_d k(midpoint) / h_d²`, and a point's row is
//! `Σ weight · (u − u_neighbour) = f`. Neighbours on the walls move to the right-hand side.

mod field;
mod lines;
mod system;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::Grid;
use rayon::prelude::*;

pub use self::field::GridField;
use self::lines::{CHUNK, Line, Sampler, chunks, position};
pub use self::system::GridSystem;
use crate::Formula;
use crate::form::Strengths;
use crate::space::in_order;

/// The problem −div(k A grad u) = f on a [`Grid`], with given values on the walls.
///
/// Until they are set, k is 1, A is the identity, and f and the wall values are 0.
#[derive(Clone, Debug)]
#[must_use]
pub struct Stencil {
    grid: Grid,
    coefficient: Formula,
    anisotropy: [f64; 3],
    source: Formula,
    wall_values: Formula,
}

impl Stencil {
    /// Laplace's equation on `grid`.
    pub fn new(grid: &Grid) -> Self {
        Self {
            grid: grid.clone(),
            coefficient: 1.0.into(),
            anisotropy: [1.0; 3],
            source: 0.0.into(),
            wall_values: 0.0.into(),
        }
    }

    /// Sets k, which is taken at the midpoint of each link and must be positive there.
    pub fn coefficient(self, coefficient: impl Into<Formula>) -> Self {
        Self { coefficient: coefficient.into(), ..self }
    }

    /// Sets the diagonal of A: positive factors on k along x, y and z.
    pub fn anisotropy(self, anisotropy: [f64; 3]) -> Self {
        Self { anisotropy, ..self }
    }

    /// Sets f.
    pub fn source(self, source: impl Into<Formula>) -> Self {
        Self { source: source.into(), ..self }
    }

    /// Sets u on the six walls.
    pub fn essential(self, values: impl Into<Formula>) -> Self {
        Self { wall_values: values.into(), ..self }
    }

    /// Checks the coefficients and computes the right-hand side. No matrix is stored.
    pub fn assemble(self) -> Result<GridSystem> {
        self.grid.comm().clone().together(|| {
            ensure_input!(
                self.anisotropy.into_iter().all(is_positive),
                "the anisotropy is {:?}; all three factors must be positive and finite",
                self.anisotropy
            );
            let bytes = 2 * size_of::<f64>();
            self.ensure_room(bytes, "the right-hand side and the solution")?;
            let contrast = self.check_coefficient()?.contrast(self.grid.comm())?;
            Ok(GridSystem { rhs: self.right_hand_side()?, contrast, stencil: self })
        })
    }

    fn ensure_room(&self, bytes_per_point: usize, what: &str) -> Result<()> {
        let [nx, ny, nz] = self.grid.shape();
        let bytes = (bytes_per_point * self.grid.layout().owned_len()) as f64;
        self.grid.comm().ensure_memory(bytes, &format!("holding {what} of {nx} x {ny} x {nz} points"))
    }

    /// `A_d / h_d²`.
    fn axis_weights(&self) -> [f64; 3] {
        let shape = self.grid.shape();
        [0, 1, 2].map(|axis| self.anisotropy[axis] * ((shape[axis] + 1) as f64).powi(2))
    }

    /// Visits each link once: those below the points, and those that end on the upper walls. Returns
    /// the bounds of the coefficient.
    fn check_coefficient(&self) -> Result<Strengths> {
        const CURE: &str = "it must be positive and finite everywhere";
        if let Some(k) = self.coefficient.constant() {
            ensure_input!(is_positive(k), "the coefficient is {k}; {CURE}");
            return Ok(Strengths::NONE.with(k));
        }
        let shape = self.grid.shape();
        let parts = in_order(chunks(&self.grid).map(|lines| {
            let mut samplers = [0; 3].map(|_| Sampler::new(&self.grid, &self.coefficient));
            let mut bounds = Strengths::NONE;
            for line in lines {
                let upper = (1..3).filter(|&axis| line.start[axis] + 1 == shape[axis]);
                for (axis, halves) in (0..3).map(|axis| (axis, -1)).chain(upper.map(|axis| (axis, 1))) {
                    let place = line.place(axis, halves);
                    let values = samplers[axis].starting_at(place, line.len + usize::from(axis == 0));
                    self.fault("the coefficient", place, values, is_positive, CURE).map_or(Ok(()), Err)?;
                    bounds = values.iter().copied().fold(bounds, Strengths::with);
                }
            }
            Ok(bounds)
        }))?;
        Ok(parts.into_iter().fold(Strengths::NONE, Strengths::joined))
    }

    fn right_hand_side(&self) -> Result<Vec<f64>> {
        let mut rhs = vec![0.0; self.grid.layout().owned_len()];
        let tasks = chunks(&self.grid).zip(rhs.par_chunks_mut(CHUNK));
        let first_fault = tasks.find_map_first(|(mut lines, chunk)| {
            let mut source = Sampler::new(&self.grid, &self.source);
            lines.find_map(|line| {
                let values = &mut chunk[line.span()];
                values.copy_from_slice(source.on(&line));
                self.add_walls(&line, values);
                let cure = "the source, and the wall values beside it, must be finite";
                self.fault("the right-hand side", line.place(0, 0), values, f64::is_finite, cure)
            })
        });
        first_fault.map_or(Ok(rhs), Err)
    }

    /// Adds `weight · u` for each neighbour that lies on a wall.
    fn add_walls(&self, line: &Line, rhs: &mut [f64]) {
        if self.wall_values.constant() == Some(0.0) {
            return;
        }
        let (shape, weights) = (self.grid.shape(), self.axis_weights());
        for axis in 0..3 {
            for (outward, outermost) in [(-1, 0), (1, shape[axis] - 1)] {
                let Some(gap) = outermost.checked_sub(line.start[axis]) else { continue };
                let touching = match axis {
                    0 => gap..line.len.min(gap + 1),
                    _ => 0..if gap == 0 { line.len } else { 0 },
                };
                for i in touching {
                    let [midpoint, wall] = [outward, 2 * outward].map(|halves| {
                        let [x, y, z] = line.place(axis, halves);
                        position(shape, [x + 2 * i, y, z])
                    });
                    rhs[i] += weights[axis] * self.coefficient.at(midpoint) * self.wall_values.at(wall);
                }
            }
        }
    }

    /// The error for the first bad one of `values`, which run along x from `place`.
    fn fault(
        &self,
        name: &str,
        [i, j, k]: [usize; 3],
        values: &[f64],
        is_good: impl Fn(f64) -> bool,
        cure: &str,
    ) -> Option<Error> {
        let bad = values.iter().position(|&value| !is_good(value))?;
        let [x, y, z] = position(self.grid.shape(), [i + 2 * bad, j, k]);
        let value = values[bad];
        Some(Error::Input(format!("{name} is {value:.3e} at ({x:.4}, {y:.4}, {z:.4}); {cure}")))
    }
}

fn is_positive(value: f64) -> bool {
    value > 0.0 && value.is_finite()
}
