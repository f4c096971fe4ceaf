//! Single steps of a solve, made ready for benchmarks to repeat.

use halogrid_comm::Result;

use crate::backend::{Backend, Scaling, Terms};
use crate::matrix::Operator;
pub use crate::multigrid::AmgKind;
use crate::multigrid::{Amg, Problem, preconditioner};
use crate::{Levels, Matrix};

/// Packs a square matrix, and returns its product with a vector in double precision.
pub fn product<B: Backend>(a: &Matrix<B>) -> Result<impl FnMut() -> Result<()>> {
    let (backend, rows) = (a.backend(), a.local().rows());
    let operator = Operator::<B, f64>::new(a, &Scaling::NONE)?;
    let (x, mut y) = (backend.upload(&vec![1.0_f64; rows])?, backend.zeros(rows)?);
    Ok(move || operator.apply(&x, 1, &Terms::product(1.0), &mut y).and(backend.synchronize()))
}

/// Sets up the preconditioner in single precision, and returns one cycle of it.
pub fn cycle<B: Backend>(a: &Matrix<B>, hints: &Levels<B>) -> Result<impl FnMut() -> Result<()>> {
    let (backend, rows) = (a.backend(), a.local().rows());
    let mut m = preconditioner::<B, f32>(&Problem::new(a, 1)?, hints, false)?;
    let (b, mut x) = (backend.upload(&vec![1.0; rows])?, backend.zeros(rows)?);
    Ok(move || m.apply(&b, &mut x).and(backend.synchronize()))
}

/// AMG for one pattern, in single precision.
pub struct Cycles<B: Backend>(Amg<B>);

impl<B: Backend> Cycles<B> {
    /// If it `keeps` its symbolic part, set-ups after the first reuse that.
    pub fn new(kind: AmgKind, keeps: bool) -> Self {
        Self(Amg::new(kind, keeps))
    }

    /// Sets up, and returns the cycle as a function of `D⁻¹b`.
    pub fn set_up(&mut self, a: &Matrix<B>) -> Result<impl FnMut(&[f32]) -> Result<Vec<f32>> + use<B>> {
        let (backend, comm) = (a.backend().clone(), a.comm().clone());
        let mut m = comm.together(|| self.0.set_up::<f32>(&Problem::new(a, 1)?))?;
        backend.synchronize()?;
        Ok(move |b: &[f32]| {
            let mut x = backend.zeros(b.len())?;
            comm.together(|| m.apply(&backend.upload(b)?, &mut x))?;
            backend.download(&x)
        })
    }
}
