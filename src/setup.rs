//! A set-up that is kept for many solves.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Result, Scalar};
use halogrid_discretization::{Knowledge, Placement};
use halogrid_linalg::{self as linalg, Convergence, Observer, Operator, Outcome, Precondition};

use crate::report::Context;
use crate::{AsSystem, Norm, Report, Solver, Vector};

pub(crate) const RHS: &str = "the right-hand side";

/// A matrix on a device with its preconditioner, from [`Solver::set_up`].
///
/// Each rank gives and gets the entries of a vector that it owns: as slices, or as [`Vector`]s that stay on the
/// device. A report's `seconds.setup` is the set-up done since the last solve.
///
/// A complex matrix takes slices of [`Complex64`](crate::Complex64), or real vectors of twice the length in which the
/// real and imaginary parts alternate.
///
/// It is itself a preconditioner, for another matrix that is close to its own: see
/// [`MatrixFree`](crate::linalg::MatrixFree).
pub struct Setup {
    pub(crate) context: Context,
    pub(crate) engine: linalg::Setup,
    pub(crate) placement: Option<Arc<dyn Placement>>,
}

/// A caller's vector, where its rows now are.
pub(crate) fn placed<'a>(
    placement: &Option<Arc<dyn Placement>>,
    what: &str,
    vector: &'a [f64],
) -> Result<Cow<'a, [f64]>> {
    placement.as_ref().map_or(Ok(vector.into()), |placement| placement.scatter(what, vector).map(Cow::from))
}

impl Setup {
    /// Solves `Ax = b` from zero, or returns [`Error::NotConverged`](crate::Error) with the reason.
    pub fn solve<T: Scalar>(&mut self, b: &[T]) -> Result<(Vec<T>, Report)> {
        let (x, report) = self.together(|setup| {
            let Outcome { x, convergence, .. } = setup.engine.solve(&setup.uploaded(RHS, b)?)?;
            let report = setup.report(&x, convergence)?;
            Ok((setup.returned(x)?, report))
        })?;
        report.warn();
        report.ensure_converged().map(|()| (x, report))
    }

    /// Solves from the guess in `x`, and leaves the last iterate there even if the tolerance is
    /// missed. Look at [`Report::converged`].
    pub fn improve<T: Scalar>(&mut self, b: &[T], x: &mut [T]) -> Result<Report> {
        self.together(|setup| {
            let mut iterate = setup.uploaded("the guess", x)?;
            let convergence = setup.engine.improve(&setup.uploaded(RHS, b)?, &mut iterate)?;
            let report = setup.report(&iterate, convergence)?;
            x.copy_from_slice(&setup.returned(iterate)?);
            report.warn();
            Ok(report)
        })
    }

    /// `M⁻¹ r`: one application of the preconditioner, which is linear to its precision.
    pub fn precondition<T: Scalar>(&mut self, r: &[T]) -> Result<Vec<T>> {
        self.together(|setup| {
            let r = setup.uploaded(RHS, r)?;
            let mut z = Vector::zeros(&setup.context.device, r.len())?;
            setup.engine.precondition(&r, &mut z)?;
            setup.returned(z)
        })
    }

    /// Solves from zero on the device. To miss the tolerance is no error, and it is left to the caller to
    /// [warn](Report::warn) of a large error.
    pub fn solve_on_device(&mut self, b: &Vector) -> Result<(Vector, Report)> {
        self.together(|setup| {
            let Outcome { x, convergence, .. } = setup.engine.solve(setup.moved(RHS, b)?.as_ref().unwrap_or(b))?;
            let report = setup.report(&x, convergence)?;
            Ok((setup.moved_back(x)?, report))
        })
    }

    /// The same from the guess in `x`.
    pub fn improve_on_device(&mut self, b: &Vector, x: &mut Vector) -> Result<Report> {
        self.together(|setup| {
            let (moved_b, mut moved_x) = (setup.moved(RHS, b)?, setup.moved("the guess", x)?);
            let iterate = moved_x.as_mut().unwrap_or(x);
            let convergence = setup.engine.improve(moved_b.as_ref().unwrap_or(b), iterate)?;
            let report = setup.report(iterate, convergence)?;
            if let Some(iterate) = moved_x {
                *x = setup.moved_back(iterate)?;
            }
            Ok(report)
        })
    }

    /// The matrix, as the solver multiplies it: in the order of its own rows, and on its device.
    pub fn operator(&self) -> Rc<dyn Operator> {
        self.engine.operator()
    }

    /// Takes a matrix with new values on the same pattern, for less than a new set-up costs.
    pub fn update(&mut self, matrix: &impl AsSystem) -> Result<()> {
        let system = matrix.as_system();
        self.together(|setup| setup.engine.update(&(system.upload)(&setup.context.device, Knowledge::Entries)?()?))?;
        self.placement = system.placement;
        Ok(())
    }

    /// Makes later solves stop as `solver` does.
    pub fn stop_like(&mut self, solver: &Solver) -> Result<()> {
        self.together(|setup| setup.engine.stop_at(solver.solve.stop))
    }

    /// Makes later calls work with `Aᵀ`, or with `A` again, as after an update.
    ///
    /// A matrix that is symmetric apart from identity or penalty rows shares its preconditioner with its transpose. Any
    /// other gets a second one at the first call, which is kept.
    pub fn use_transpose(&mut self, is_wanted: bool) -> Result<()> {
        self.engine.use_transpose(is_wanted)
    }

    /// Shows the iterates of later solves to `observer`, or to none.
    pub fn observe(&mut self, observer: Option<Observer>) {
        let (Some(observer), Some(placement)) = (observer.clone(), self.placement.clone()) else {
            return self.engine.observe(observer);
        };
        let gathered = move |x: &Vector| observer(&Vector::upload(&x.device(), &placement.gather(&x.download()?)?)?);
        self.engine.observe(Some(Rc::new(gathered)));
    }

    /// Solves from zero as a step of a larger solve, which judges the result.
    pub(crate) fn attempt(&mut self, b: &Vector) -> Result<(Vector, Convergence)> {
        self.together(|setup| {
            let Outcome { x, convergence, .. } = setup.engine.solve(setup.moved(RHS, b)?.as_ref().unwrap_or(b))?;
            Ok((setup.moved_back(x)?, convergence))
        })
    }

    #[track_caller]
    fn together<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.context.comm.clone().together(|| work(self))
    }

    fn uploaded<T: Scalar>(&self, what: &str, vector: &[T]) -> Result<Vector> {
        Vector::upload(&self.context.device, &placed(&self.placement, what, T::as_reals(vector))?)
    }

    fn returned<T: Scalar>(&self, vector: Vector) -> Result<Vec<T>> {
        let reals = match &self.placement {
            Some(placement) => placement.gather(&vector.into_vec()?)?,
            None => vector.into_vec()?,
        };
        Ok(T::from_reals(reals))
    }

    /// `None` if a caller's vector is where its rows are.
    fn moved(&self, what: &str, vector: &Vector) -> Result<Option<Vector>> {
        self.placement.as_ref().map(|_| self.uploaded(what, &vector.download()?)).transpose()
    }

    fn moved_back(&self, vector: Vector) -> Result<Vector> {
        if self.placement.is_none() {
            Ok(vector)
        } else {
            Vector::upload(&self.context.device, &self.returned(vector)?)
        }
    }

    fn report(&self, x: &Vector, convergence: Convergence) -> Result<Report> {
        self.context.report(convergence, x.norm(Norm::L2, &self.context.comm)?)
    }
}

impl Precondition for Setup {
    fn apply(&mut self, r: &Vector, z: &mut Vector) -> Result<()> {
        if self.placement.is_some() {
            *z = Vector::upload(&z.device(), &self.precondition(&r.download()?)?)?;
            return Ok(());
        }
        self.engine.precondition(r, z)
    }
}
