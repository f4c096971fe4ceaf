//! The smoother of a level of AMG.

use std::ops::RangeInclusive;
use std::rc::Rc;

use halogrid_comm::Result;

use super::coarsening::Structure;
use super::{Chebyshev, LevelMatrix, Splitting};
use crate::backend::{Real, Scaling};
use crate::{Matrix, Operator, PackedMatrix};

/// Without symmetry the spectrum of `Â` fills the disc `|λ − 1| ≤ 1`, where Chebyshev gains nothing
/// over damped Jacobi with this weight.
const JACOBI_WEIGHT: f64 = 0.8;
/// A coarse level is dear if a cycle visits more of its entries than this share of the finest level's, and more than
/// the number that a cache holds. A third smoothing step then costs more than the iterations that it saves.
const DEAR_SHARE: f64 = 0.03;
const CACHED_ENTRIES: f64 = 1e6;

/// How much work a cycle does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Smoothing {
    /// Enough to keep CG's iterations the same at any size. The finest level, which costs most,
    /// and any that is dear get Chebyshev of degree 2, the others of degree 3, and the third is visited twice.
    Full,
    /// One Jacobi step, for ADS and AMS: their iterations do not fall with a better cycle.
    Light,
    /// The same with half a step on the finest level. This is for nodal vector fields, whose high frequencies the
    /// Jacobi term of ADS or AMS takes too.
    Lighter,
    /// The same, but the finest level only adds a Jacobi term, and so never applies its matrix.
    Lightest,
}

/// A level's polynomial.
pub(super) struct SmoothingPlan {
    interval: RangeInclusive<f64>,
    degree: usize,
    /// Whether it pays to take only the matrix's strong part inside the polynomial. That has a quarter to a half of the
    /// entries, and smooths nearly as well.
    pub(super) may_be_inexact: bool,
}

impl SmoothingPlan {
    /// For a `level` whose spectrum ends at `lambda_max`, and which is `depth` below one with `finest_entries`.
    pub(super) fn new(
        smoothing: Smoothing,
        level: &LevelMatrix,
        structure: &Structure,
        lambda_max: f64,
        depth: usize,
        finest_entries: f64,
    ) -> Result<Self> {
        let degree = if smoothing == Smoothing::Full { 2 + depth.min(1) } else { 1 };
        if let Structure::Nonsymmetric = structure {
            return Ok(Self { interval: 1.0 / JACOBI_WEIGHT..=1.0 / JACOBI_WEIGHT, degree, may_be_inexact: false });
        }
        let (entries, visits) = (level.matrix.global_entries()?, if depth > 1 { 2.0 } else { 1.0 });
        let is_dear = degree > 1 && entries > CACHED_ENTRIES && visits * entries > DEAR_SHARE * finest_entries;
        let step = if smoothing == Smoothing::Lighter && depth == 0 { 0.5 } else { 1.0 };
        Ok(Self {
            // A dear level keeps the interval of the higher degree, which takes fewer iterations.
            interval: Chebyshev::<f64>::smoothed_part(lambda_max / step, degree),
            degree: if is_dear { 2 } else { degree },
            may_be_inexact: is_dear && matches!(structure, Structure::Symmetric),
        })
    }

    /// With the level's `Â`, and perhaps its `strong` part.
    pub(super) fn smoother<T: Real>(
        &self,
        level: &LevelMatrix,
        scaled: Rc<dyn Operator<T>>,
        strong: Option<&Matrix>,
    ) -> Result<Chebyshev<T>> {
        let (interval, work) = (self.interval.clone(), level.vector()?);
        let Some(strong) = strong else {
            return Chebyshev::new(scaled, Splitting::Identity, interval, self.degree, work);
        };
        let near = PackedMatrix::like(None, strong, &Scaling::of_rows(&level.summary.inverse))?;
        Ok(Chebyshev::inexact(scaled, Rc::new(near), interval, work))
    }
}
