//! A plan that has been set up.

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_comm::{Error, Result};

use super::check_size;
use super::equation::Equation;
use super::given::{Form, Given};
use super::options::{Method, Ordering, Preconditioner, Solve, Tolerance};
use super::plan::{Cycle, Plan};
use super::saddle::block_diagonal;
use crate::backend::{Backend, Real};
use crate::cellwise::Resident;
use crate::factor::{Direct, Ilu};
use crate::krylov::{Bicgstab, Cg, Gmres, Inverse, Iteration, Minres, Patience, Prepared, Richardson, Space, Vector};
use crate::multigrid::{
    self, Amg, AmgKind, Boxed, CellLevel, DENSE_ROWS, Problem, SCALAR_SHIFT, Structured, box_of, polynomial,
};
use crate::stencil::{Links, Stencil};
use crate::{Conservation, Matrix};

/// Multigrid is given up if an iteration does not cut the residual by this factor: on a stencil, and
/// on tentative levels, whose successor has a dearer set-up.
const PACES: [f64; 2] = [0.33, 0.5];
/// The iterations in which the residual must halve: with a preconditioner that should do so much
/// sooner, and with a weak one.
const PATIENCE: [usize; 2] = [200, 2000];

/// The most by which a weak preconditioner is suspected to understate an error.
const MOST_SUSPECTED: f64 = 1e8;
/// A body in a user's matrix counts as loose if its links are below this share of its diagonal.
const WEAKEST_HOLD: f64 = 1e-18;

pub(super) struct Stage<B: Backend> {
    pub(super) iteration: Box<dyn Iteration<B>>,
    pub(super) name: String,
    pub(super) patience: Patience,
    /// A bound on the error over `M⁻¹r` in a weakly held body, which the iterations may never come upon.
    pub(super) understatement: f64,
    pub(super) symbolic: Option<Symbolic<B>>,
}

/// What serves again for new values on the same pattern.
pub(super) enum Symbolic<B: Backend> {
    Amg(Amg<B>),
    Factors(Rc<RefCell<Factors<B>>>),
}

pub(super) enum Factors<B: Backend> {
    Incomplete(Ilu<B>),
    Exact(Box<Direct<B>>),
}

impl<B: Backend> multigrid::Preconditioner<B, f64> for Rc<RefCell<Factors<B>>> {
    fn apply(&mut self, b: &Vector<B>, x: &mut Vector<B>) -> Result<()> {
        match &mut *self.borrow_mut() {
            Factors::Incomplete(factors) => factors.apply(b, x),
            Factors::Exact(factors) => factors.apply(b, x),
        }
    }
}

struct Identity<B>(B);

impl<B: Backend> multigrid::Preconditioner<B, f64> for Identity<B> {
    fn apply(&mut self, b: &Vector<B>, x: &mut Vector<B>) -> Result<()> {
        self.0.axpby(1.0, b, 0.0, x)
    }
}

/// Sets up a plan.
pub(super) struct Builder<'a, B: Backend> {
    pub(super) plan: Plan,
    pub(super) solve: &'a Solve,
    pub(super) equation: &'a Equation<B>,
    pub(super) given: &'a Given<B>,
    pub(super) symbolic: Option<Symbolic<B>>,
}

impl<B: Backend> Builder<'_, B> {
    /// `None` if the plan is not for this matrix, and `NotConverged` if it fails on it.
    pub(super) fn build(self) -> Result<Option<Stage<B>>> {
        let (space, plan) = (&self.equation.space, self.plan);
        let a = match (&self.equation.form, plan.cycle) {
            (Form::Stencil(_, a), _) => return self.structured(a).map(Some),
            (Form::Cells(_), Cycle::Structured | Cycle::Singular) => return Ok(None),
            (Form::Cells(a), Cycle::Mixed) => return self.matrix_free::<f32>(a).map(Some),
            (Form::Cells(a), Cycle::Double) => return self.matrix_free::<f64>(a).map(Some),
            (Form::Sparse(a), Cycle::Structured) => return self.geometric(a),
            (Form::Sparse(_), Cycle::Mixed) if self.equation.has_extreme_contrast() => return Ok(None),
            (Form::Sparse(a), _) => a,
        };
        Ok(Some(match plan.preconditioner {
            Preconditioner::None => {
                self.finish(Prepared::new(space, Box::new(Identity(space.backend.clone())), None)?, "no preconditioner")
            }
            Preconditioner::Ilu0 | Preconditioner::Ilut | Preconditioner::Direct => self.factored(a),
            _ if matches!(plan.cycle, Cycle::Mixed | Cycle::Singular) => self.on_diagonal(a, Self::multigrid::<f32>),
            Preconditioner::Jacobi => {
                self.on_diagonal(a, |_, _| Ok((Box::new(Identity(space.backend.clone())), "Jacobi".into())))
            }
            Preconditioner::Chebyshev => self.on_diagonal(a, |builder, problem| {
                Ok((polynomial(problem, builder.equation.facts.is_symmetric)?, "a Chebyshev polynomial".into()))
            }),
            Preconditioner::Auto | Preconditioner::Amg => self.on_diagonal(a, Self::multigrid::<f64>),
        }?))
    }

    /// Multigrid with linear interpolation, on tentative levels or on a stencil that is found in the matrix.
    fn geometric(self, a: &Matrix<B>) -> Result<Option<Stage<B>>> {
        if !self.given.hints.tentative.is_empty() {
            return (self.contrast()? <= Conservation::MILD_CONTRAST)
                .then(|| self.on_diagonal(a, Self::tentative))
                .transpose();
        }
        let Some(shape) = box_of(a)? else { return Ok(None) };
        let Some(stencil) = a.backend().as_stencil(a.local(), shape)? else { return Ok(None) };
        let is_mild = matches!(stencil.links, Links::Uniform(_)) || self.contrast()? <= Conservation::MILD_CONTRAST;
        is_mild.then(|| self.structured(&stencil)).transpose()
    }

    /// A floating piece is pinned at one unknown, which does not hold a system such as an elastic body.
    fn may_be_singular(&self) -> bool {
        self.plan.cycle == Cycle::Singular || self.equation.is_singular() && self.given.near_null.is_some()
    }

    /// That of the conductances if it is known, or else that of the entries.
    fn contrast(&self) -> Result<f64> {
        match self.equation.conservation_contrast() {
            Some(contrast) => Ok(contrast),
            None => self.equation.entries(0.0).map(|entries| entries.largest() / entries.smallest),
        }
    }

    /// See [`Stage::understatement`].
    fn understatement(&self, m: &mut dyn Inverse<B>) -> Result<f64> {
        let (space, Form::Sparse(a)) = (&self.equation.space, &self.equation.form) else { return Ok(1.0) };
        match self.plan.preconditioner {
            Preconditioner::Direct => Ok(1.0),
            Preconditioner::Auto | Preconditioner::Amg => {
                let bound = if self.equation.has_extreme_contrast() {
                    self.given.unknowns() as f64 * (SCALAR_SHIFT * self.contrast()?).max(1.0)
                } else if self.plan.cycle == Cycle::Double && !self.given.is_definite && !self.may_be_singular() {
                    SCALAR_SHIFT / WEAKEST_HOLD
                } else {
                    return Ok(1.0);
                };
                // Where the shift holds a body more firmly than its links do, M⁻¹D1 is about one over the shift.
                let diagonal = space.backend.summarize(a.local())?.diagonal;
                let response = space.comm.max(m.largest_entry(&diagonal, space.norm(&diagonal)?)?)?;
                let is_held_by_shift = SCALAR_SHIFT * response > 0.01;
                Ok(if is_held_by_shift { bound } else { 1.0 })
            }
            weak => {
                let largest = self.equation.entries(0.0)?.largest();
                // The identity does not even bring a residual to the units of the solution.
                let unit = if weak == Preconditioner::None { largest } else { 1.0 };
                if self.solve.stop.tolerance != Tolerance::Automatic {
                    return Ok(1.0 / unit);
                }
                let weakest_link = self.equation.entries(4.0 * f64::EPSILON * largest)?.smallest;
                Ok((largest / weakest_link / Conservation::MILD_CONTRAST).clamp(1.0, MOST_SUSPECTED) / unit)
            }
        }
    }

    fn structured(self, a: &Stencil<B>) -> Result<Stage<B>> {
        let space = &self.equation.space;
        let (inverse, diagonal) = match a.links {
            Links::Uniform(links) => (None, 2.0 * links.iter().sum::<f64>()),
            Links::Varying(_) => (Some(space.backend.inverse_diagonal(a)?), 1.0),
        };
        let m = Prepared::new(space, Box::new(Structured::new(&space.backend, a)?), inverse)?;
        self.finish(m.with_diagonal(diagonal).recorded(space)?, "structured multigrid")
    }

    fn matrix_free<T: Real>(self, a: &Resident<B>) -> Result<Stage<B>> {
        let (space, hints, kind) = (&self.equation.space, &*self.given.hints, self.plan.preconditioner);
        let Some(descent) = hints.descent.as_ref().filter(|_| kind == Preconditioner::Amg) else {
            return Err(Error::Input(format!(
                "the preconditioner `{kind}` is not available without a matrix; leave the choice to the solver, or \
                 assemble the system in full"
            )));
        };
        let diagonal = a.cells.diagonal(&descent.diagonal, &a.gather, 1.0)?;
        let largest = space.largest(&diagonal)?;
        check_size("the matrix's diagonal", largest)?;
        let unit = if largest > 0.0 { largest } else { 1.0 };
        let m = Prepared::<B, T>::new(space, Box::new(CellLevel::new(a, descent, hints, diagonal, unit)?), None)?;
        let name = format!("matrix-free multigrid on up to {} nested spaces", hints.depth() + 2);
        self.finish(m.with_diagonal(unit).recorded(space)?, &name)
    }

    /// With a preconditioner that divides by a positive diagonal.
    fn on_diagonal<T: Real>(
        mut self,
        a: &Matrix<B>,
        make: impl FnOnce(&mut Self, &Problem<B>) -> Result<(Boxed<B, T>, String)>,
    ) -> Result<Stage<B>> {
        let space = &self.equation.space;
        let blocks = (!self.equation.facts.is_positive).then(|| block_diagonal(a)).transpose()?;
        let mut problem = Problem::new(blocks.as_ref().unwrap_or(a), 1)?;
        problem.plain = self.equation.operator().filter(|_| blocks.is_none());
        check_size("the matrix's diagonal", space.largest(&problem.summary.diagonal)?)?;
        let (m, mut name) = make(&mut self, &problem)?;
        if blocks.is_some() {
            name += " on the first block and its Schur complement";
            self.symbolic = None;
        }
        self.finish(Prepared::new(space, m, Some(problem.summary.inverse))?.recorded(space)?, &name)
    }

    fn tentative(&mut self, problem: &Problem<B>) -> Result<(Boxed<B, f32>, String)> {
        let levels = &self.given.hints.tentative;
        Ok((multigrid::tentative(problem, levels)?, format!("multigrid on {} nested spaces", levels.len() + 1)))
    }

    fn multigrid<T: Real>(&mut self, problem: &Problem<B>) -> Result<(Boxed<B, T>, String)> {
        let (depth, coarsest) = (self.given.hints.depth(), &self.given.hints.coarsest);
        let may_be_singular = self.may_be_singular();
        if depth > 0 || coarsest.is_some() {
            let name = match coarsest {
                _ if depth > 0 => format!("multigrid on up to {} nested spaces", depth + 1),
                Some(spaces) if spaces.potential_interpolation.is_some() => "ADS".into(),
                _ => "AMS".into(),
            };
            return Ok((multigrid::preconditioner(problem, &self.given.hints, may_be_singular)?, name));
        }
        let (facts, needs_symmetry) = (self.equation.facts, matches!(self.plan.method, Method::Cg | Method::Minres));
        let (kind, name) = match &self.given.near_null {
            _ if !facts.is_symmetric && !needs_symmetry => (AmgKind::Nonsymmetric, "non-symmetric AMG"),
            Some(vectors) if facts.is_positive => (AmgKind::Blocks(vectors.clone()), "AMG with near-null vectors"),
            _ => (AmgKind::Symmetric, "smoothed-aggregation AMG"),
        };
        let mut amg = match self.symbolic.take() {
            Some(Symbolic::Amg(amg)) => amg,
            _ => Amg::new(kind, self.solve.expects_updates),
        };
        amg.may_be_singular = may_be_singular;
        let m = if T::IS_SINGLE || may_be_singular {
            amg.set_up(problem)?
        } else {
            amg.set_up(&Problem::new(&problem.matrix.shifted(SCALAR_SHIFT)?, 1)?)?
        };
        self.symbolic = Some(Symbolic::Amg(amg));
        Ok((m, if problem.matrix.row_layout().global_len() <= DENSE_ROWS { "a dense inverse" } else { name }.into()))
    }

    fn factored(mut self, a: &Matrix<B>) -> Result<Stage<B>> {
        let (kind, ordering, limit) = (self.plan.preconditioner, self.solve.ordering, self.solve.fill_limit);
        // ILU(0) has no fill for an ordering to save.
        let ordering =
            if (kind, ordering) == (Preconditioner::Ilu0, Ordering::Auto) { Ordering::None } else { ordering };
        let order = match ordering {
            Ordering::Auto | Ordering::Amd => " after AMD",
            Ordering::Rcm => " after RCM",
            Ordering::None => "",
        };
        let factors = match self.symbolic.take() {
            Some(Symbolic::Factors(factors)) => {
                match &mut *factors.borrow_mut() {
                    Factors::Incomplete(factors) => factors.refactor(a)?,
                    Factors::Exact(factors) => factors.refactor(a)?,
                }
                factors
            }
            _ => Rc::new(RefCell::new(match kind {
                Preconditioner::Direct => Factors::Exact(Box::new(Direct::new(a)?)),
                _ => Factors::Incomplete(Ilu::new(a, ordering, (kind == Preconditioner::Ilut).then_some(limit))?),
            })),
        };
        self.symbolic = Some(Symbolic::Factors(factors.clone()));
        let name = match kind {
            Preconditioner::Ilu0 => format!("ILU(0){order}"),
            Preconditioner::Ilut => format!("ILUT of fill limit {limit}{order}"),
            _ => "sparse direct LU".into(),
        };
        let m = Prepared::new(&self.equation.space, Box::new(factors), None)?;
        self.finish(m, &name)
    }

    fn finish<T: Real>(self, mut m: Prepared<B, T>, name: &str) -> Result<Stage<B>> {
        let understatement = self.understatement(&mut m)?;
        let (method, iteration) = iteration(self.plan.method, &self.equation.space, m, self.solve.restart)?;
        let is_weak = matches!(
            self.plan.preconditioner,
            Preconditioner::None | Preconditioner::Jacobi | Preconditioner::Chebyshev
        );
        let pace = PACES[usize::from(!self.given.hints.tentative.is_empty())];
        let pace = (self.plan.cycle == Cycle::Structured).then_some(pace);
        Ok(Stage {
            iteration,
            name: format!("{method} with {name}, in {} precision", if T::IS_SINGLE { "mixed" } else { "double" }),
            patience: Patience { iterations: PATIENCE[usize::from(is_weak)], pace },
            understatement,
            symbolic: self.symbolic,
        })
    }
}

fn iteration<B: Backend, T: Real>(
    method: Method,
    space: &Space<B>,
    m: Prepared<B, T>,
    restart: usize,
) -> Result<(&'static str, Box<dyn Iteration<B>>)> {
    Ok(match method {
        Method::Auto | Method::Cg => ("CG", Box::new(Cg::new(space, m)?)),
        Method::Minres => ("MINRES", Box::new(Minres::new(space, Box::new(m))?)),
        Method::Gmres => ("GMRES", Box::new(Gmres::new(space, Box::new(m), restart))),
        Method::Bicgstab => ("BiCGStab", Box::new(Bicgstab::new(space, Box::new(m))?)),
        Method::Richardson => ("Richardson", Box::new(Richardson::new(space, Box::new(m))?)),
    })
}
