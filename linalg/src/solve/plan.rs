//! The methods to try, from the fastest to the sturdiest.

use halogrid_comm::{Error, Result};

use super::exact::CostLimit;
use super::matrix::{Form, MatrixFree, SystemMatrix};
use super::options::{Method, Preconditioner, Solve};
use super::properties::Properties;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Plan {
    pub(super) method: Method,
    pub(super) preconditioner: Preconditioner,
    /// What counts if that is multigrid.
    pub(super) cycle: Cycle,
    /// What counts if it is the direct method.
    pub(super) cost_limit: Option<CostLimit>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cycle {
    /// Structured multigrid, or that over refinements in H1. It is given up if it is slow.
    Geometric,
    /// In single precision.
    Mixed,
    Double,
    /// In single precision, with the unknowns of singular pivots held at zero. It is blind to a weakly held body, so
    /// it comes last, and only if those pivots have ruled out `Mixed` and `Double` has broken down.
    Singular,
}

/// A matrix that is known to be definite gets only multigrid, unless something else is asked for.
pub(super) fn fallback_chain(solve: &Solve, matrix: &SystemMatrix, properties: Properties) -> Result<Vec<Plan>> {
    use Method::{Cg, Gmres, Minres};
    use Preconditioner::{Amg, Chebyshev, Direct, Ilu0, Ilut, Jacobi, Multigrid};
    // Multigrid for a complex matrix also takes the imaginary part of the diagonal.
    if !(matrix.is_complex && !properties.is_symmetric && matches!(solve.preconditioner, Multigrid | Amg)) {
        refuse_division(solve, properties)?;
    }

    let is_definite = matrix.is_definite();
    let may_be_definite = properties.is_symmetric && properties.is_positive;
    let lacks_preconditioner =
        matches!(matrix.form, Form::MatrixFree(MatrixFree { single: None, double: None, entries: None, .. }));
    let iterative = match (properties.is_positive, properties.is_symmetric || properties.is_dominant) {
        (true, true) => [Amg, Ilu0, Ilut],
        (true, false) => [Ilu0, Ilut, Amg],
        (false, _) => [Amg, Ilut, Ilu0],
    };
    let (inexact, direct) = (|preconditioner| (preconditioner, None), |limit| (Direct, Some(limit)));
    let preconditioners = match solve.preconditioner {
        Preconditioner::Auto if lacks_preconditioner => vec![inexact(Preconditioner::None)],
        Preconditioner::Auto if matrix.entries().is_none() || is_definite => vec![inexact(Amg)],
        Preconditioner::Auto if properties.is_diagonal => vec![inexact(Jacobi)],
        Preconditioner::Auto if matches!(solve.method, Cg | Minres) => vec![inexact(Amg), inexact(Jacobi)],
        Preconditioner::Auto => {
            let is_easy = properties.is_positive && iterative[0] == Amg;
            let [first, second, third] = iterative.map(inexact);
            let mut all = if is_easy { Vec::new() } else { vec![direct(CostLimit::Slight)] };
            all.extend([first, direct(CostLimit::Moderate), second, third, direct(CostLimit::Large)]);
            all.push(inexact(Preconditioner::None));
            all
        }
        Multigrid => vec![inexact(Amg)],
        Direct => vec![direct(CostLimit::Unlimited)],
        forced => vec![inexact(forced)],
    };

    let mut plans = Vec::new();
    for (preconditioner, cost_limit) in preconditioners {
        let methods: &[_] = match (solve.method, preconditioner) {
            (Method::Auto, Ilu0 | Ilut | Direct) => &[Gmres],
            (Method::Auto, _) if is_definite => &[Cg],
            (Method::Auto, Amg) if may_be_definite && solve.preconditioner == Preconditioner::Auto => &[Cg],
            (Method::Auto, Amg | Jacobi | Chebyshev | Preconditioner::None) if may_be_definite => &[Cg, Minres],
            (Method::Auto, _) if properties.is_symmetric => &[Minres],
            (Method::Auto, _) => &[Gmres],
            (forced, _) => &[forced],
        };
        let cycles: &[_] = match preconditioner {
            Amg if may_be_definite && matrix.near_null.is_none() && solve.preconditioner != Amg => {
                &[Cycle::Geometric, Cycle::Mixed, Cycle::Double, Cycle::Singular]
            }
            Amg => &[Cycle::Mixed, Cycle::Double, Cycle::Singular],
            _ => &[Cycle::Double],
        };
        plans.extend(
            methods.iter().flat_map(|&method| {
                cycles.iter().map(move |&cycle| Plan { method, preconditioner, cycle, cost_limit })
            }),
        );
    }
    Ok(plans)
}

fn refuse_division(solve: &Solve, properties: Properties) -> Result<()> {
    let Some(row) = properties.zero_diagonal_row else { return Ok(()) };
    let need = match (solve.preconditioner, solve.method) {
        (
            forced @ (Preconditioner::Jacobi
            | Preconditioner::Chebyshev
            | Preconditioner::Multigrid
            | Preconditioner::Amg),
            _,
        ) => {
            format!("the preconditioner `{forced}` divides by the diagonal")
        }
        (_, Method::Cg) => "CG needs a definite matrix, whose diagonal has no zeros".into(),
        _ => return Ok(()),
    };
    Err(Error::Input(format!(
        "{need}, but row {row} has no diagonal entry, as in a saddle-point system; leave the choice to the solver, \
         or take `gmres` with `ilut` or `direct`"
    )))
}
