//! A plan that has been set up.

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_comm::{Error, Result};

use super::check_size;
use super::complex::RealPart;
use super::equation::Equation;
use super::exact::CostLimit;
use super::matrix::{Form, MatrixFree, Preconditioning, SystemMatrix};
use super::options::{Method, Ordering, Preconditioner, Solve, Tolerance};
use super::plan::{Cycle, Plan};
use super::properties::{Properties, is_symmetric};
use super::saddle::block_diagonal;
use crate::backend::prelude::*;
use crate::factor::{Direct, Ilu};
use crate::krylov::{
    Bicgstab, Cg, Gmres, Inverse, Iteration, Minres, Prepared, RequiredProgress, Richardson, Space, Vector,
};
use crate::multigrid::{Amg, AmgKind, Boxed, DENSE_ROWS, LevelMatrix, SCALAR_SHIFT, polynomial};
use crate::stencil::{ScaledStencil, detect, is_sparse_enough};
use crate::{Conservation, Identity, Matrix, Operator, Precision};

/// Structured multigrid is given up if an iteration does not cut the residual by this factor.
const STENCIL_RATE: f64 = 0.33;
/// The same for geometric levels on a mesh, whose successor has a dearer set-up.
const GEOMETRIC_RATE: f64 = 0.5;
/// A stencil's links are not scaled row by row, so beyond this contrast single precision could lose their products.
const WIDEST_STENCIL: f64 = 1e15;
/// The iterations in which the residual must halve, with a preconditioner that should do so much sooner.
const HALVING_ITERATIONS: usize = 200;
/// The same with a weak one.
const WEAK_HALVING_ITERATIONS: usize = 2000;

/// The most by which a weak preconditioner is suspected to understate an error.
const MOST_SUSPECTED: f64 = 1e8;
/// A body in a user's matrix counts as loose if its links are below this share of its diagonal.
const WEAKEST_HOLD: f64 = 1e-18;

pub(super) struct Stage {
    pub(super) iteration: Box<dyn Iteration>,
    pub(super) name: String,
    pub(super) required: RequiredProgress,
    /// A bound on the error over `M⁻¹r` in a weakly held body, which the iterations may never come upon.
    pub(super) understatement: f64,
    pub(super) symbolic: Option<Symbolic>,
}

/// What serves again for new values on the same pattern.
pub(super) enum Symbolic {
    Amg(Amg),
    Ilu(Rc<RefCell<Ilu>>),
}

/// Sets up a plan.
pub(super) struct Builder<'a> {
    pub(super) plan: Plan,
    pub(super) solve: &'a Solve,
    pub(super) equation: &'a Equation,
    pub(super) matrix: &'a SystemMatrix,
    pub(super) direct: &'a Rc<RefCell<Direct>>,
    pub(super) symbolic: Option<Symbolic>,
}

impl Builder<'_> {
    /// `None` if the plan is not for this matrix, and `NotConverged` if it fails on it.
    pub(super) fn build(self) -> Result<Option<Stage>> {
        let plan = self.plan;
        let a = match (&self.equation.form, plan.cycle) {
            (Form::MatrixFree(a), _) => return self.matrix_free(a),
            (Form::Sparse(a), Cycle::Geometric) => return self.geometric(a),
            (Form::Sparse(_), Cycle::Mixed) if self.equation.has_extreme_contrast() => return Ok(None),
            (Form::Sparse(a), _) => a,
        };
        if let Some(cost_limit) = plan.cost_limit {
            return self.exact(a, cost_limit);
        }
        Ok(Some(match plan.preconditioner {
            Preconditioner::None => self.finish(unpreconditioned(1.0)),
            Preconditioner::Ilu0 | Preconditioner::Ilut => self.incomplete(a),
            _ if matches!(plan.cycle, Cycle::Mixed | Cycle::Singular) => self.with_multigrid::<f32>(a),
            Preconditioner::Jacobi => self.on_diagonal::<f64>(a, |_, _| Ok((Box::new(Identity), "Jacobi".into()))),
            Preconditioner::Chebyshev => self.on_diagonal(a, |builder, level| {
                Ok((polynomial(level, builder.equation.properties.is_symmetric)?, "a Chebyshev polynomial".into()))
            }),
            _ => self.with_multigrid::<f64>(a),
        }?))
    }

    /// With the matrix's own preconditioner, or with none.
    fn matrix_free(self, a: &MatrixFree) -> Result<Option<Stage>> {
        let cycle = if a.entries.is_some() { Cycle::Geometric } else { Cycle::Mixed };
        match (self.plan.preconditioner, &a.single, &a.double) {
            (Preconditioner::None, ..) => {
                // The size of a random vector's image brings a residual to the units of the solution.
                let space = &self.equation.space;
                let noise = Vector::random(&a.device, a.layout.owned().start, space.rows)?;
                let mut image = space.vector()?;
                a.operator.apply(&noise, &mut image)?;
                let size = space.norm(&image)? / space.norm(&noise)?;
                check_size("the operator's product", size)?;
                self.finish(unpreconditioned(if size > 0.0 { size } else { 1.0 })).map(Some)
            }
            (Preconditioner::Amg, Some(single), _) if self.plan.cycle == cycle => self.finish(single()?).map(Some),
            (Preconditioner::Amg, _, Some(double)) if self.plan.cycle == Cycle::Double => {
                self.finish(double()?).map(Some)
            }
            (Preconditioner::Amg, single, double) if single.is_some() || double.is_some() || a.entries.is_some() => {
                Ok(None)
            }
            _ => Err(Error::Input(format!(
                "the preconditioner `{}` is not available without a matrix; leave the choice to the solver, or \
                 assemble the system in full",
                self.solve.preconditioner
            ))),
        }
    }

    /// Multigrid with linear interpolation, on a mesh's refinements or on a stencil that is found in the matrix.
    fn geometric(self, a: &Matrix) -> Result<Option<Stage>> {
        let is_mild = || self.contrast().map(|contrast| contrast <= Conservation::MILD_CONTRAST);
        if let Some(levels) = &self.matrix.geometric {
            let name = format!("multigrid on {} nested spaces", levels.coarsenings.len() + 1);
            let make = |_: &mut Self, level: &LevelMatrix| Ok((levels.preconditioner::<f32>(level, false)?, name));
            return is_mild()?.then(|| self.on_diagonal(a, make)).transpose();
        }
        if !is_sparse_enough(a)? || !is_mild()? {
            return Ok(None);
        }
        detect(a)?.map(|stencil| self.finish(stencil.multigrid(a.device())?)).transpose()
    }

    /// The scaled matrix as a stencil, if it is one. AMG's finest level is faster with that than with its entries.
    fn scaled_stencil<T: Precision>(&self, level: &LevelMatrix) -> Result<Option<Rc<dyn Operator<T>>>> {
        let Some(stencil) = detect(level.matrix)? else { return Ok(None) };
        let diagonal = self.equation.space.extremes(&level.summary.diagonal, 0.0)?;
        if diagonal.largest() > WIDEST_STENCIL * diagonal.smallest {
            return Ok(None);
        }
        Ok(Some(Rc::new(ScaledStencil::new(level.matrix.device(), &stencil)?)))
    }

    /// A floating piece is pinned at one unknown, which does not hold a system such as an elastic body.
    fn may_be_singular(&self) -> bool {
        self.plan.cycle == Cycle::Singular || self.equation.is_singular() && self.matrix.near_null.is_some()
    }

    /// That of the conductances if it is known, or else that of the entries.
    fn contrast(&self) -> Result<f64> {
        match self.equation.conservation_contrast() {
            Some(contrast) => Ok(contrast),
            None => self.equation.entries(0.0).map(|entries| entries.largest() / entries.smallest),
        }
    }

    /// See [`Stage::understatement`].
    fn understatement(&self, m: &mut dyn Inverse) -> Result<f64> {
        let (space, Form::Sparse(a)) = (&self.equation.space, &self.equation.form) else { return Ok(1.0) };
        match self.plan.preconditioner {
            Preconditioner::Direct => Ok(1.0),
            Preconditioner::Auto | Preconditioner::Amg => {
                let bound = if self.equation.has_extreme_contrast() {
                    self.matrix.layout().global_len() as f64 * (SCALAR_SHIFT * self.contrast()?).max(1.0)
                } else if self.plan.cycle == Cycle::Double && !self.matrix.is_definite() && !self.may_be_singular() {
                    SCALAR_SHIFT / WEAKEST_HOLD
                } else {
                    return Ok(1.0);
                };
                // Where the shift holds a body more firmly than its links do, M⁻¹D1 is about one over the shift.
                let diagonal = space.device.summarize(a.local())?.diagonal;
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

    /// With a preconditioner that divides by a positive diagonal.
    fn on_diagonal<T: Precision>(
        mut self,
        a: &Matrix,
        make: impl FnOnce(&mut Self, &LevelMatrix) -> Result<(Boxed<T>, String)>,
    ) -> Result<Stage> {
        let space = &self.equation.space;
        let blocks = (!self.equation.properties.is_positive).then(|| block_diagonal(a)).transpose()?;
        let mut level = LevelMatrix::new(blocks.as_ref().unwrap_or(a), 1)?;
        level.plain = self.equation.operator().filter(|_| blocks.is_none());
        check_size("the matrix's diagonal", space.largest(&level.summary.diagonal)?)?;
        let (m, mut name) = make(&mut self, &level)?;
        if blocks.is_some() {
            name += " on the first block and its Schur complement";
            self.symbolic = None;
        }
        self.finish(Preconditioning { inverse: Some(level.summary.inverse), ..Preconditioning::new(m, &name) })
    }

    fn with_multigrid<T: Precision>(mut self, a: &Matrix) -> Result<Stage> {
        let properties = self.equation.properties;
        if !self.matrix.is_complex || properties.is_symmetric {
            return self.on_diagonal(a, |builder, level| builder.multigrid::<T>(level, properties));
        }
        let part = RealPart::new(a)?;
        let properties = Properties { is_symmetric: is_symmetric(&part.matrix)?, is_positive: true, ..properties };
        let level = LevelMatrix::new(&part.matrix, 1)?;
        let (m, name) = self.multigrid::<T>(&level, properties)?;
        // The pattern of that matrix follows the values.
        self.symbolic = None;
        let m = Preconditioning::new(part.rotated(m)?, &format!("{name} on the sum of the real and imaginary parts"));
        self.finish(Preconditioning { inverse: Some(level.summary.inverse), ..m })
    }

    fn multigrid<T: Precision>(&mut self, level: &LevelMatrix, properties: Properties) -> Result<(Boxed<T>, String)> {
        let (depth, coarsest) = (self.matrix.hierarchy.coarsenings.len(), &self.matrix.hierarchy.coarsest);
        let may_be_singular = self.may_be_singular();
        if depth > 0 || coarsest.is_some() {
            let name = match coarsest {
                _ if depth > 0 => format!("multigrid on up to {} nested spaces", depth + 1),
                Some(spaces) if spaces.potential_interpolation.is_some() => "ADS".into(),
                _ => "AMS".into(),
            };
            return Ok((self.matrix.hierarchy.preconditioner(level, may_be_singular)?, name));
        }
        let needs_symmetry = matches!(self.plan.method, Method::Cg | Method::Minres);
        let (kind, name) = match &self.matrix.near_null {
            _ if !properties.is_symmetric && !needs_symmetry => (AmgKind::Nonsymmetric, "non-symmetric AMG"),
            Some(vectors) if properties.is_positive => (AmgKind::Blocks(vectors.clone()), "AMG with near-null vectors"),
            _ => (AmgKind::Symmetric, "smoothed-aggregation AMG"),
        };
        let mut amg = match self.symbolic.take() {
            Some(Symbolic::Amg(amg)) => amg,
            _ => Amg::new(kind, self.solve.expects_updates),
        };
        amg.may_be_singular = may_be_singular;
        let m = if T::IS_SINGLE || may_be_singular {
            let stencil = if properties.is_symmetric { self.scaled_stencil(level)? } else { None };
            amg.set_up_with(level, stencil)?
        } else {
            amg.set_up(&LevelMatrix::new(&level.matrix.shifted(SCALAR_SHIFT)?, 1)?)?
        };
        self.symbolic = Some(Symbolic::Amg(amg));
        Ok((m, if level.matrix.row_layout().global_len() <= DENSE_ROWS { "a dense inverse" } else { name }.into()))
    }

    fn exact(self, a: &Matrix, cost_limit: CostLimit) -> Result<Option<Stage>> {
        let direct = self.direct.clone();
        match direct.borrow_mut().factor(a, cost_limit.seconds(self.solve, a)?) {
            Err(refusal) if cost_limit.may_grow(&refusal) => return Ok(None),
            outcome => outcome?,
        }
        let name = format!("sparse direct {}", direct.borrow().kind().unwrap_or_default());
        self.finish(Preconditioning { is_recordable: false, ..Preconditioning::new(Box::new(direct), &name) }).map(Some)
    }

    fn incomplete(mut self, a: &Matrix) -> Result<Stage> {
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
            Some(Symbolic::Ilu(factors)) => {
                factors.borrow_mut().refactor(a)?;
                factors
            }
            _ => Rc::new(RefCell::new(Ilu::new(a, ordering, (kind == Preconditioner::Ilut).then_some(limit))?)),
        };
        self.symbolic = Some(Symbolic::Ilu(factors.clone()));
        let name = match kind {
            Preconditioner::Ilu0 => format!("ILU(0){order}"),
            _ => format!("ILUT of fill limit {limit}{order}"),
        };
        self.finish(Preconditioning { is_recordable: false, ..Preconditioning::new(Box::new(factors), &name) })
    }

    fn finish<T: Precision>(self, preconditioning: Preconditioning<T>) -> Result<Stage> {
        let name = preconditioning.name.clone();
        let mut m = Prepared::new(&self.equation.space, preconditioning)?;
        let understatement = self.understatement(&mut m)?;
        let (method, iteration) = iteration(self.plan.method, &self.equation.space, m, self.solve.restart)?;
        let is_weak = matches!(
            self.plan.preconditioner,
            Preconditioner::None | Preconditioner::Jacobi | Preconditioner::Chebyshev
        );
        let rate = if self.matrix.geometric.is_some() { GEOMETRIC_RATE } else { STENCIL_RATE };
        let rate = (self.plan.cycle == Cycle::Geometric).then_some(rate);
        Ok(Stage {
            iteration,
            name: format!("{method} with {name}, in {} precision", if T::IS_SINGLE { "mixed" } else { "double" }),
            required: RequiredProgress {
                iterations: if is_weak { WEAK_HALVING_ITERATIONS } else { HALVING_ITERATIONS },
                rate,
            },
            understatement,
            symbolic: self.symbolic,
        })
    }
}

/// The identity, divided by `diagonal`.
fn unpreconditioned(diagonal: f64) -> Preconditioning<f64> {
    Preconditioning { diagonal, is_recordable: false, ..Preconditioning::new(Box::new(Identity), "no preconditioner") }
}

fn iteration<T: Precision>(
    method: Method,
    space: &Space,
    m: Prepared<T>,
    restart: usize,
) -> Result<(&'static str, Box<dyn Iteration>)> {
    Ok(match method {
        Method::Auto | Method::Cg => ("CG", Box::new(Cg::new(space, m)?)),
        Method::Minres => ("MINRES", Box::new(Minres::new(space, Box::new(m))?)),
        Method::Gmres => ("GMRES", Box::new(Gmres::new(space, Box::new(m), restart))),
        Method::Bicgstab => ("BiCGStab", Box::new(Bicgstab::new(space, Box::new(m))?)),
        Method::Richardson => ("Richardson", Box::new(Richardson::new(space, Box::new(m))?)),
    })
}
