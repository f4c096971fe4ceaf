//! Solving with the transpose of a set-up's matrix, as adjoint methods do.
//!
//! A matrix `[K B; 0 D]` with a symmetric `K` and fixed rows `D` has the transpose `[K 0; Bᵀ D]`. A solve with either
//! iterates on `K`, and gets the fixed unknowns from the residual. So both share one preconditioner, and differ only
//! in the product that gives the residual. The real form of a complex `A` has that of `Aᴴ` as its transpose. If `A` is
//! symmetric, `Aᴴx = b` is `Ax̄ = b̄`, so the set-up serves as it is. Any other transpose gets a set-up of its own.

use std::mem::swap;
use std::rc::Rc;

use halogrid_comm::{Error, Result};

use super::equation::Residuals;
use super::matrix::Form;
use super::{Convergence, Setup, Symmetry};
use crate::backend::prelude::*;
use crate::krylov::Observer;
use crate::{Matrix, Operator, PackedMatrix, Vector};

/// Two products agree to round-off if they differ by no more than this share of each row's size.
const ROUND_OFF: f64 = 16.0 * f64::EPSILON;

/// What is kept for the one of `A` and `Aᵀ` that is not in use.
#[derive(Default)]
pub(super) struct Transposition {
    is_in_use: bool,
    other: Option<Other>,
    /// The set-up of the transpose from before an update, for its symbolic part.
    outdated: Option<Box<Setup>>,
}

enum Other {
    Shared(Form, Box<Residuals>),
    Conjugate(Conjugation),
    Apart(Box<Setup>),
}

/// The signs 1, −1, 1, −1, … that conjugate a vector of real and imaginary parts.
#[derive(Clone)]
pub(super) struct Conjugation(Rc<Vector>);

impl Conjugation {
    pub(super) fn of(&self, x: &Vector) -> Result<Vector> {
        x.weighed(&self.0)
    }

    pub(super) fn of_operator(self, a: Rc<dyn Operator>) -> Rc<dyn Operator> {
        Rc::new(Conjugated { a, conjugation: self })
    }
}

struct Conjugated {
    a: Rc<dyn Operator>,
    conjugation: Conjugation,
}

impl Operator for Conjugated {
    fn apply(&self, x: &Vector, y: &mut Vector) -> Result<()> {
        self.a.apply(&self.conjugation.of(x)?, y)?;
        *y = self.conjugation.of(y)?;
        Ok(())
    }
}

impl Setup {
    /// Makes later calls work with `Aᵀ`, or with `A` again, as after an update. Collective.
    pub fn use_transpose(&mut self, is_wanted: bool) -> Result<()> {
        if is_wanted == self.transposition.is_in_use || self.matrix.symmetry != Symmetry::Unknown {
            return Ok(());
        }
        let mut other = match self.transposition.other.take() {
            Some(other) => other,
            None => self.comm().clone().together(|| self.set_up_transpose())?,
        };
        match &mut other {
            Other::Shared(form, residuals) => {
                swap(&mut self.matrix.form, form);
                self.equation.swap_residuals(residuals);
            }
            Other::Conjugate(_) => {}
            Other::Apart(setup) => {
                (setup.solve, setup.observer) = (self.solve.clone(), self.observer.take());
                swap(self, setup);
            }
        }
        self.transposition = Transposition { is_in_use: is_wanted, other: Some(other), outdated: None };
        Ok(())
    }

    /// That of all vectors, if the transpose in use is the conjugate of the matrix.
    pub(super) fn conjugation(&self) -> Option<Conjugation> {
        match &self.transposition {
            Transposition { is_in_use: true, other: Some(Other::Conjugate(conjugation)), .. } => {
                Some(conjugation.clone())
            }
            _ => None,
        }
    }

    /// Solves `Āx = b` as `Ax̄ = b̄`.
    pub(super) fn iterate_conjugated(
        &mut self,
        conjugation: Conjugation,
        b: &Vector,
        x: &mut Vector,
        is_zero: bool,
    ) -> Result<Convergence> {
        self.check_length("the right-hand side", b)?;
        let observer = self.observer.clone().map(|observer| {
            let conjugation = conjugation.clone();
            Rc::new(move |x: &Vector| observer(&conjugation.of(x)?)) as Observer
        });
        let (b, mut iterate) = (conjugation.of(b)?, conjugation.of(x)?);
        let (convergence, _) = self.iterate((&b, None), &mut iterate, is_zero, self.solve.stop, observer)?;
        *x = conjugation.of(&iterate)?;
        Ok(convergence)
    }

    /// Prepares for new values of `A`.
    pub(super) fn outdate_transpose(&mut self) -> Result<()> {
        self.use_transpose(false)?;
        if let Some(Other::Apart(setup)) = self.transposition.other.take() {
            self.transposition.outdated = Some(setup);
        }
        Ok(())
    }

    fn set_up_transpose(&mut self) -> Result<Other> {
        let Some(a) = self.matrix.entries() else {
            return Err(Error::Input("an operator has no transpose unless it is declared symmetric".into()));
        };
        let (start, transposed) = (self.now()?, a.transpose()?);
        if self.equation.properties.is_symmetric {
            let residuals = Residuals::new(&transposed, self.matrix.is_complex)?;
            self.seconds.setup += (self.now()? - start).as_secs_f64();
            return Ok(Other::Shared(Form::Sparse(Rc::new(transposed)), Box::new(residuals)));
        }
        if self.matrix.is_complex
            && let Some(conjugation) = self.conjugation_to(&transposed)?
        {
            return Ok(Other::Conjugate(conjugation));
        }
        let matrix = self.matrix.with_entries(transposed);
        let setup = match self.transposition.outdated.take() {
            Some(mut setup) => setup.update(&matrix).map(|()| setup)?,
            None => Box::new(Self::new(&self.solve, matrix)?),
        };
        Ok(Other::Apart(setup))
    }

    /// `None` unless the `transposed` real form is the conjugate one, as their products with a random vector tell.
    fn conjugation_to(&self, transposed: &Matrix) -> Result<Option<Conjugation>> {
        let space = &self.equation.space;
        let conjugation = Conjugation(Rc::new(space.device.upload(&[1.0, -1.0].repeat(space.rows / 2))?));
        let x = Vector::random(&space.device, transposed.row_layout().owned().start, space.rows)?;
        let [mut difference, mut image] = space.vectors()?;
        conjugation.clone().of_operator(self.equation.product.clone()).apply(&x, &mut difference)?;
        PackedMatrix::<f64>::new(transposed)?.apply(&x, &mut image)?;
        difference.axpby(-1.0, &image, 1.0)?;
        let [_, inverse_sizes] = space.device.dominant_diagonal(transposed.local())?;
        Ok((space.largest(&difference.weighed(&inverse_sizes)?)? <= ROUND_OFF).then_some(conjugation))
    }
}
