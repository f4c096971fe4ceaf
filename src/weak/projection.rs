//! Taking the gradients out of a field in H(curl), or the curls out of one in H(div).

use halogrid_discretization::{Assembler, Gradients};
use halogrid_linalg::{self as linalg, Matrix, Operator, PackedMatrix, Solve, Symmetry, SystemMatrix};

use super::joined::regular_sum;
use crate::{Result, Vector, semidefinite};

/// What is left of a gradient.
const TOLERANCE: f64 = 1e-10;
/// The share of its diagonal that holds the level of a potential that no boundary fixes.
const SHIFT: f64 = 1e-13;

/// `x ← x − G (GᵀMG)⁻¹ GᵀM x`, for the discrete gradient `G` and a mass matrix `M`.
pub(super) struct Projection {
    pub(super) gradient: PackedMatrix,
    transposed: PackedMatrix,
    mass: PackedMatrix,
    poisson: linalg::Setup,
    /// The solves that it takes.
    passes: usize,
    /// On this rank.
    pub(super) potentials: usize,
}

impl Projection {
    /// `None` unless the form has one field, and that has potentials.
    pub(super) fn new(assembler: &Assembler, mass: &Matrix) -> Result<Option<Self>> {
        let gradients = if assembler.structure().len() == 1 { assembler.gradients(0)? } else { None };
        let Some(Gradients { matrix, hierarchy, .. }) = gradients else { return Ok(None) };
        let transposed = matrix.transpose()?;
        // Potentials in H(curl) have a kernel of their own.
        let (shift, tolerance, passes) = if hierarchy.has_potentials {
            (semidefinite::SHIFT, semidefinite::DEEPEST_PASS, 2)
        } else {
            (SHIFT, TOLERANCE, 1)
        };
        let poisson = regular_sum(&[(1.0, &mass.galerkin(&transposed, &matrix, 1)?)], shift)?;
        let poisson = SystemMatrix::from(poisson).symmetry(Symmetry::Definite).hierarchy(hierarchy);
        Ok(Some(Self {
            potentials: matrix.column_layout().owned_len(),
            gradient: PackedMatrix::new(&matrix)?,
            transposed: PackedMatrix::new(&transposed)?,
            mass: PackedMatrix::new(mass)?,
            poisson: linalg::Setup::new(&Solve::new(tolerance), poisson)?,
            passes,
        }))
    }

    pub(super) fn apply(&mut self, x: &mut Vector) -> Result<()> {
        let (mut weighted, mut divergence) = (x.try_clone()?, Vector::zeros(&x.device(), self.potentials)?);
        for _ in 0..self.passes {
            self.mass.apply(x, &mut weighted)?;
            self.transposed.apply(&weighted, &mut divergence)?;
            // Round-off may keep it from its tolerance if `x` has no gradients to begin with.
            let potential = self.poisson.solve(&divergence)?.x;
            self.gradient.apply_fused(&potential, &linalg::Terms::added(-1.0), x)?;
        }
        Ok(())
    }
}
