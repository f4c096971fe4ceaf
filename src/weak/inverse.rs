//! The approximate inverses of the diagonal blocks of a preconditioner.

use std::ops::RangeInclusive;

use halogrid_linalg::factor::Ilu;
use halogrid_linalg::multigrid::{Boxed, Chebyshev, Lanczos, LevelMatrix, Splitting};
use halogrid_linalg::{self as linalg, Matrix, Operator, PackedMatrix, Precondition, Solve, SystemMatrix, Terms};

use super::linear::recoverable;
use crate::{Preconditioner, Result, Vector};

/// Most of the spectrum of a cycle times its matrix.
const CYCLE_SPECTRUM: RangeInclusive<f64> = 0.5..=1.0;
/// The steps that find both ends of the spectrum of a mass matrix.
const LANCZOS_STEPS: usize = 12;
/// A polynomial of this degree times the root of the condition number leaves 4% of an error.
const DEGREE_PER_ROOT: f64 = 2.0;
const MAX_DEGREE: f64 = 12.0;

/// That of a positive matrix, with the inverse of the matrix's diagonal.
pub(super) struct Inverse {
    pub(super) map: Boxed<f64>,
    pub(super) inverse_diagonal: Vector,
}

/// `x = M₁⁻¹ b + M₂⁻¹ (b + T M₁⁻¹ b)`, perhaps without `T`.
struct Sum {
    inverses: [Boxed<f64>; 2],
    transport: Option<Transport>,
    rhs: Vector,
    second: Vector,
}

/// A matrix plus a diagonal.
pub(super) struct Transport {
    matrix: PackedMatrix,
    outflow: Vector,
}

/// An inverse, followed by a step with incomplete factors on the residual of `sign` times a matrix.
struct Swept {
    first: Boxed<f64>,
    factors: Ilu,
    matrix: PackedMatrix,
    sign: f64,
    residual: Vector,
    correction: Vector,
}

struct Cycle(linalg::Setup);

/// A polynomial in `D⁻¹M`, between two diagonal matrices.
struct Polynomial {
    iteration: Chebyshev,
    before: Vector,
    after: Vector,
    rhs: Vector,
    result: Vector,
}

impl Inverse {
    /// So many cycles of multigrid on the `system` that `matrix` makes. If there are several, it must be symmetric.
    pub(super) fn multigrid(
        matrix: Matrix,
        cycles: usize,
        system: impl FnOnce(Matrix) -> Result<SystemMatrix>,
    ) -> Result<Self> {
        let inverse_diagonal = LevelMatrix::new(&matrix, 1)?.summary.inverse;
        let solve = Solve { preconditioner: Preconditioner::Amg, ..Solve::default() };
        let setup = linalg::Setup::new(&solve, system(matrix)?)?;
        let (operator, mut map) = (setup.operator(), Box::new(Cycle(setup)) as Boxed<f64>);
        if cycles > 1 {
            let cycle = Splitting::Solver(map, inverse_diagonal.try_clone()?);
            map = Box::new(Chebyshev::new(operator, cycle, CYCLE_SPECTRUM, cycles, inverse_diagonal.try_clone()?)?);
        }
        Ok(Self { map, inverse_diagonal })
    }

    /// Chebyshev iteration for a mass matrix (Wathen and Rees, ETNA 34 (2009)). With a `diagonal`, the matrix is first
    /// scaled on both sides so that it has that.
    pub(super) fn of_mass(matrix: &Matrix, diagonal: Option<Vec<f64>>, noise: Vector) -> Result<Self> {
        let level = LevelMatrix::new(matrix, 1)?;
        let (scaled, summary) = (level.scaled::<f64>()?, &level.summary);
        let lanczos = Lanczos { comm: matrix.comm(), diagonal: Some(&summary.diagonal), steps: LANCZOS_STEPS };
        let (low, high) = lanczos.run(|x, y| scaled.apply(x, y), None, noise, f64::INFINITY)?.into_inner();
        let high = high.min(level.gershgorin()?);
        let degree = (DEGREE_PER_ROOT * (high / low).sqrt()).ceil().min(MAX_DEGREE) as usize;

        let mut factors = vec![1.0; summary.diagonal.len()];
        for ((factor, wanted), own) in
            factors.iter_mut().zip(diagonal.unwrap_or_default()).zip(summary.diagonal.download()?)
        {
            if wanted > 0.0 {
                *factor = (own / wanted).sqrt();
            }
        }
        let after = Vector::upload(matrix.device(), &factors)?;
        let before = summary.inverse.weighed(&after)?;
        let iteration = Chebyshev::new(scaled, Splitting::Identity, low..=high, degree, level.vector()?)?;
        Ok(Self {
            inverse_diagonal: before.weighed(&after)?,
            map: Box::new(Polynomial { iteration, before, after, rhs: level.vector()?, result: level.vector()? }),
        })
    }

    /// The same for `sign` times a `block` in which transport dominates. Multigrid sees that with much diffusion across
    /// the flow, so ILU(0) of a matrix that is `near` it carries what is left along the streamlines. If there are no
    /// such factors, it stays as it is.
    pub(super) fn swept(self, block: &Matrix, sign: f64, near: &Matrix) -> Result<Self> {
        let Ok(factors) = recoverable(Ilu::new(near, linalg::Ordering::Rcm, None))? else { return Ok(self) };
        let (residual, correction) = (self.inverse_diagonal.try_clone()?, self.inverse_diagonal.try_clone()?);
        let swept = Swept { first: self.map, factors, matrix: PackedMatrix::new(block)?, sign, residual, correction };
        Ok(Self { map: Box::new(swept), inverse_diagonal: self.inverse_diagonal })
    }

    /// The sum of two. The `transport` of the first one's result is added to the right-hand side of the second.
    pub(super) fn plus(self, other: Self, transport: Option<Transport>) -> Result<Self> {
        let mut inverse_diagonal = self.inverse_diagonal;
        inverse_diagonal.axpby(1.0, &other.inverse_diagonal, 1.0)?;
        let (rhs, second) = (inverse_diagonal.try_clone()?, other.inverse_diagonal);
        Ok(Self { map: Box::new(Sum { inverses: [self.map, other.map], transport, rhs, second }), inverse_diagonal })
    }
}

impl Transport {
    /// From the matrix of `−∫ p b · ∇q`. Its row sums are `−∫ q b · n`, and so give the term of the outlets, lumped.
    pub(super) fn new(matrix: &Matrix) -> Result<Self> {
        let (device, matrix, rows) = (matrix.device(), PackedMatrix::new(matrix)?, matrix.row_layout().owned_len());
        let mut sums = Vector::zeros(device, rows)?;
        matrix.apply(&Vector::upload(device, &vec![1.0; rows])?, &mut sums)?;
        let outflow = Vec::from_iter(sums.into_vec()?.into_iter().map(|sum| f64::max(-sum, 0.0)));
        Ok(Self { matrix, outflow: Vector::upload(device, &outflow)? })
    }
}

impl Precondition for Sum {
    fn apply(&mut self, b: &Vector, x: &mut Vector) -> Result<()> {
        self.inverses[0].apply(b, x)?;
        self.rhs.axpby(1.0, b, 0.0)?;
        if let Some(Transport { matrix, outflow }) = &self.transport {
            matrix.apply_fused(x, &Terms::added(1.0), &mut self.rhs)?;
            self.rhs.weigh(1.0, outflow, x, 1.0)?;
        }
        self.inverses[1].apply(&self.rhs, &mut self.second)?;
        x.axpby(1.0, &self.second, 1.0)
    }
}

impl Precondition for Swept {
    fn apply(&mut self, b: &Vector, x: &mut Vector) -> Result<()> {
        self.first.apply(b, x)?;
        self.matrix.apply(x, &mut self.residual)?;
        self.residual.axpby(1.0, b, -self.sign)?;
        self.factors.apply(&self.residual, &mut self.correction)?;
        x.axpby(1.0, &self.correction, 1.0)
    }
}

impl Precondition for Cycle {
    fn apply(&mut self, b: &Vector, x: &mut Vector) -> Result<()> {
        self.0.precondition(b, x)
    }
}

impl Precondition for Polynomial {
    fn apply(&mut self, b: &Vector, x: &mut Vector) -> Result<()> {
        self.rhs.weigh(1.0, &self.before, b, 0.0)?;
        self.iteration.apply(&self.rhs, &mut self.result)?;
        x.weigh(1.0, &self.after, &self.result, 0.0)
    }
}
