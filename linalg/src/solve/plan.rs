//! The methods to try, from the fastest to the sturdiest.

use std::rc::Rc;

use halogrid_comm::{Error, Result};

use super::check_size;
use super::given::Form;
use crate::backend::{Backend, Real};
use crate::krylov::{Cg, Iteration, Patience, Prepared, Space};
use crate::multigrid::{Problem, Structured, box_of, preconditioner};
use crate::stencil::{Links, Stencil};
use crate::{Levels, Matrix};

/// Structured multigrid is given up if an iteration does not cut the residual by this factor.
const STRUCTURED_PACE: f64 = 0.33;
/// A method is given up after this many iterations without halving its residual.
const PATIENCE: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    Structured,
    Multigrid { is_mixed: bool },
}

pub(super) const LADDER: [Plan; 3] =
    [Plan::Structured, Plan::Multigrid { is_mixed: true }, Plan::Multigrid { is_mixed: false }];

/// A plan that has been set up.
pub(super) struct Stage<B: Backend> {
    pub(super) iteration: Box<dyn Iteration<B>>,
    pub(super) name: String,
    pub(super) patience: Patience,
}

impl Plan {
    /// Fails with `NotConverged` if the plan does not suit the matrix.
    pub(super) fn set_up<B: Backend>(
        self,
        space: &Space<B>,
        form: &Form<B>,
        hints: &Rc<Levels<B>>,
    ) -> Result<Stage<B>> {
        match (self, form) {
            (_, Form::Stencil(_, a)) => structured(space, a),
            (Self::Structured, Form::Sparse(a)) => {
                let stencil = box_of(a)?.map(|shape| space.backend.as_stencil(a.local(), shape)).transpose()?;
                structured(space, &stencil.flatten().ok_or(Error::NotConverged("it is no stencil".into()))?)
            }
            (Self::Multigrid { is_mixed: true }, Form::Sparse(a)) => multigrid::<B, f32>(space, a, hints),
            (Self::Multigrid { is_mixed: false }, Form::Sparse(a)) => multigrid::<B, f64>(space, a, hints),
        }
    }
}

fn structured<B: Backend>(space: &Space<B>, a: &Stencil<B>) -> Result<Stage<B>> {
    let (inverse, diagonal) = match a.links {
        Links::Uniform(links) => (None, 2.0 * links.iter().sum::<f64>()),
        Links::Varying(_) => (Some(space.backend.inverse_diagonal(a)?), 1.0),
    };
    let m = Prepared::new(space, Box::new(Structured::new(&space.backend, a)?), inverse)?
        .with_diagonal(diagonal)
        .recorded(space)?;
    Ok(Stage {
        iteration: Box::new(Cg::new(space, m)?),
        name: "CG with structured multigrid, in mixed precision".into(),
        patience: Patience { iterations: PATIENCE, pace: Some(STRUCTURED_PACE) },
    })
}

fn multigrid<B: Backend, T: Real>(space: &Space<B>, a: &Matrix<B>, hints: &Levels<B>) -> Result<Stage<B>> {
    let problem = Problem::new(a, 1)?;
    check_size("the matrix's diagonal", space.largest(&problem.summary.diagonal)?)?;
    let m = preconditioner::<B, T>(&problem, hints)?;
    let m = Prepared::new(space, m, Some(problem.summary.inverse))?.recorded(space)?;
    let name = match &hints.coarsest {
        _ if hints.depth() > 0 => format!("multigrid on up to {} nested spaces", hints.depth() + 1),
        None => "smoothed-aggregation AMG".into(),
        Some(spaces) if spaces.potential_interpolation.is_some() => "ADS".into(),
        Some(_) => "AMS".into(),
    };
    Ok(Stage {
        iteration: Box::new(Cg::new(space, m)?),
        name: format!("CG with {name}, in {} precision", if T::IS_SINGLE { "mixed" } else { "double" }),
        patience: Patience { iterations: PATIENCE, pace: None },
    })
}
