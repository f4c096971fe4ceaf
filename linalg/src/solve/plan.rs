//! The methods to try, from the fastest to the sturdiest.

use halogrid_comm::{Error, Result};

use super::exact::Allowance;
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
    pub(super) allowance: Option<Allowance>,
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
    let mut allowances = vec![Allowance::Unlimited];
    let preconditioners = match solve.preconditioner {
        Preconditioner::Auto if lacks_preconditioner => vec![Preconditioner::None],
        Preconditioner::Auto if matrix.entries().is_none() => vec![Amg],
        Preconditioner::Auto if is_definite => vec![Amg],
        Preconditioner::Auto if properties.is_diagonal => vec![Jacobi],
        Preconditioner::Auto if matches!(solve.method, Cg | Minres) => vec![Amg, Jacobi],
        Preconditioner::Auto => {
            let [first, second, third] = iterative;
            let mut all = vec![first, Direct, second, third, Direct, Preconditioner::None];
            allowances = vec![Allowance::Moderate, Allowance::Large];
            let is_easy = properties.is_positive && first == Amg;
            if !is_easy {
                all.insert(0, Direct);
                allowances.insert(0, Allowance::Slight);
            }
            all
        }
        Multigrid => vec![Amg],
        forced => vec![forced],
    };

    let (mut plans, mut allowances) = (Vec::new(), allowances.into_iter());
    for preconditioner in preconditioners {
        let allowance = if preconditioner == Direct { allowances.next() } else { None };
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
            methods
                .iter()
                .flat_map(|&method| cycles.iter().map(move |&cycle| Plan { method, preconditioner, cycle, allowance })),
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
