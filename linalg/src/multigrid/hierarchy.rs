//! Chooses the parts for a matrix and its hints, and builds them level by level.

use halogrid_comm::{Error, Result};

use super::additive::Additive;
use super::chebyshev::Chebyshev;
use super::cycle::Cycle;
use super::dense::Dense;
use super::gathered::Gathered;
use super::spectrum::{Lanczos, MARGIN, largest_eigenvalue};
use super::{Boxed, Correction, Problem, Transfer};
use crate::backend::{Backend, Order, Real, Terms};
use crate::matrix::Operator;
use crate::{Auxiliary, Level, Levels, Matrix, aggregation, tune};

/// AMG ends with a dense inverse at this size, where inverting costs about as much as one level.
const DENSE_ROWS: u64 = 128;
/// In H(div) and H(curl) the alternative is dearer, so a larger dense inverse pays.
const DENSE_ROWS_WITH_POTENTIAL: u64 = 300;
/// AMG's coarse levels are gathered from this size down.
const GATHERED_ROWS: u64 = 4096;
/// Single precision holds a matrix if no more than this factor cancels in `CᵀAC`.
const SINGLE_CANCELLATION: f64 = 3e5;
/// In double precision this fraction of the diagonal is added to an H(div) or H(curl) matrix, so
/// that the potentials have an energy above round-off even where the mass term vanishes.
const SHIFT: f64 = 1e-11;

/// The preconditioner in precision `T`. If that is too low, the error is `NotConverged`.
pub(crate) fn preconditioner<B: Backend, T: Real>(
    problem: &Problem<B>,
    hints: &Levels<B>,
) -> Result<Boxed<B, T>> {
    if hints.coarsest.is_some() && !T::IS_SINGLE {
        let shifted = problem.matrix.shifted(SHIFT)?;
        return nested(&Problem::new(&shifted, 1)?, &hints.levels, hints.coarsest.as_ref(), true);
    }
    nested(problem, &hints.levels, hints.coarsest.as_ref(), true)
}

/// Multigrid over the given levels, and below them an algebraic solver.
fn nested<B: Backend, T: Real>(
    problem: &Problem<B>,
    levels: &[Level<B>],
    spaces: Option<&Auxiliary<B>>,
    is_finest: bool,
) -> Result<Boxed<B, T>> {
    if spaces.is_some() && problem.global_rows() <= DENSE_ROWS_WITH_POTENTIAL {
        return exact(problem);
    }
    let Some((level, coarser)) = levels.split_first() else {
        return match spaces {
            Some(spaces) => auxiliary_space(problem, spaces, !is_finest),
            None => amg(problem, usize::from(!is_finest)),
        };
    };
    let scaled = problem.scaled()?;
    let mut lambda = largest_eigenvalue(problem, &scaled)?;
    let mut inner = None;
    if let Some(potential) = &level.potential {
        // Hiptmair, ETNA 6 (1997): smooth in the potentials too, which Jacobi cannot reach.
        let potentials = potential_jacobi(problem, &scaled, potential, 1.0)?;
        let mut hiptmair: Boxed<B, T> =
            Box::new(Additive { jacobi_weight: 1.0 / lambda, corrections: vec![potentials] });
        lambda = MARGIN * spectrum(problem, &scaled, &mut hiptmair, 8)?.1;
        inner = Some(hiptmair);
    }
    let smoother = Chebyshev::new(
        problem,
        scaled,
        inner,
        lambda / tune("GRATIO", 8.0)..=lambda,
        tune("GDEG", 3.0) as usize,
    )?;
    let correction =
        galerkin(problem, &level.prolongation, 1, |coarse| nested(coarse, coarser, spaces, false))?;
    Ok(Box::new(Cycle { smoother, correction }))
}

/// Smoothed-aggregation AMG, at `depth` levels below the finest.
fn amg<B: Backend, T: Real>(problem: &Problem<B>, depth: usize) -> Result<Boxed<B, T>> {
    let (rows, ranks) = (problem.global_rows(), problem.matrix.comm().size() as u64);
    if rows <= DENSE_ROWS {
        return exact(problem);
    }
    // Aggregates stay within a rank, so coarsening would stall at a few rows a rank.
    if ranks > 1 && (rows <= 16 * ranks || depth > 0 && rows <= GATHERED_ROWS) {
        return Ok(Box::new(Gathered::new(problem, |whole| amg(whole, depth))?));
    }
    let scaled = problem.scaled()?;
    let lambda = largest_eigenvalue(problem, &scaled)?;
    tracing::debug!(depth, rows, entries = problem.matrix.local().entries(), lambda, "AMG level");
    if tune("V", 0.0) > 0.0 {
        eprintln!(
            "depth {depth} rows {rows} nnz/row {:.1} lambda {lambda:.2}",
            problem.matrix.local().entries() as f64 / problem.matrix.local().rows() as f64
        );
    }
    let prolongation =
        aggregation::prolongation(problem.matrix, &problem.summary.strongest, lambda)?;
    let degree = if depth == 0 {
        if problem.width > 1 { tune("ADEG", 1.0) } else { tune("DEG0", 2.0) }
    } else if depth == 1 {
        tune("DEG1", 3.0)
    } else {
        tune("DEG2", 3.0)
    } as usize;
    let smoother = Chebyshev::new(
        problem,
        scaled,
        None,
        lambda / (tune("RATIO", 1.0) * [0.0, 3.0, 5.0, 8.0, 14.0, 20.0, 28.0][degree])..=lambda,
        degree,
    )?;
    let coarse_rows = prolongation.column_layout().global_len();
    if coarse_rows == 0 || 10 * coarse_rows > 9 * rows {
        return Ok(Box::new(smoother));
    }
    let correction = galerkin(problem, &prolongation, 1, |coarse| {
        let inner = amg(coarse, depth + 1)?;
        if (tune("W", 2.0) as usize >> depth) & 1 == 1 && coarse.global_rows() > DENSE_ROWS {
            return Ok(Box::new(Chebyshev::new(
                coarse,
                coarse.scaled()?,
                Some(inner),
                tune("WLOW", 0.5)..=1.0,
                2,
            )?));
        }
        Ok(inner)
    })?;
    Ok(Box::new(Cycle { smoother, correction }))
}

fn exact<B: Backend, T: Real>(problem: &Problem<B>) -> Result<Boxed<B, T>> {
    if problem.matrix.comm().size() > 1 {
        return Ok(Box::new(Gathered::new(problem, exact)?));
    }
    Ok(Box::new(Dense::new(problem)?))
}

/// ADS or AMS in additive form (Hiptmair and Xu, SINUM 45 (2007)): Jacobi, plus AMG on the nodal
/// vector fields, plus the potentials. The components of a vector field share one hierarchy.
///
/// As a multigrid's coarse solver it is `sharpened` by a few Chebyshev steps.
fn auxiliary_space<B: Backend, T: Real>(
    problem: &Problem<B>,
    spaces: &Auxiliary<B>,
    sharpened: bool,
) -> Result<Boxed<B, T>> {
    let jacobi_weight = tune("JW", 1.4);
    let scaled = problem.scaled()?;
    let nodal = |map: &Matrix<B>, components| {
        Ok::<_, Error>((1.0, galerkin(problem, map, components, |nodal| amg(nodal, 0))?))
    };
    let mut corrections =
        vec![potential_jacobi(problem, &scaled, &spaces.potential, jacobi_weight)?];
    corrections.push(match &spaces.potential_interpolation {
        Some(into_potential) => nodal(
            &spaces.potential.multiply(into_potential, spaces.components, Order::Sorted)?,
            spaces.components,
        )?,
        None => nodal(&spaces.potential, 1)?,
    });
    corrections.push(nodal(&spaces.interpolation, spaces.components)?);
    let jacobi_weight = jacobi_weight / largest_eigenvalue(problem, &scaled)?;
    let mut additive: Boxed<B, T> = Box::new(Additive { jacobi_weight, corrections });
    if !sharpened {
        return Ok(additive);
    }
    let (low, high) = spectrum(problem, &scaled, &mut additive, 12)?;
    let degree = (tune("SHARP", 1.0) * (high / low).sqrt()).ceil().min(16.0) as usize;
    Ok(Box::new(Chebyshev::new(problem, scaled, Some(additive), low..=MARGIN * high, degree)?))
}

fn spectrum<B: Backend, T: Real>(
    problem: &Problem<B>,
    scaled: &Operator<B, T>,
    preconditioner: &mut Boxed<B, T>,
    steps: usize,
) -> Result<(f64, f64)> {
    let product = |x: &_, y: &mut _| scaled.apply::<T>(x, 1, &Terms::product(1.0), y);
    Ok(Lanczos::of(problem).run(product, Some(preconditioner), steps, f64::INFINITY)?.into_inner())
}

/// The correction from the range of `map`, whose matrix `Σₖ Pₖᵀ A Pₖ` is given to `solver`.
fn galerkin<B: Backend, T: Real>(
    fine: &Problem<B>,
    map: &Matrix<B>,
    components: usize,
    solver: impl FnOnce(&Problem<B>) -> Result<Boxed<B, T>>,
) -> Result<Correction<B, T>> {
    let transposed = map.transpose()?;
    let matrix = fine.matrix.galerkin(&transposed, map, components)?;
    let coarse = Problem::new(&matrix, fine.width * components)?;
    let solver = Some(solver(&coarse)?);
    let correction = |prolongation, transposed| {
        Correction::new(
            fine,
            &Transfer { prolongation, transposed, components },
            &coarse.summary.inverse,
            solver,
        )
    };
    if components == 1 {
        return correction(map, &transposed);
    }
    let interleaved = map.interleave(components)?;
    correction(&interleaved, &interleaved.transpose()?)
}

/// Jacobi on `CᵀAC`, weighted so that its largest eigenvalue is `top`.
fn potential_jacobi<B: Backend, T: Real>(
    problem: &Problem<B>,
    scaled: &Operator<B, T>,
    potential: &Matrix<B>,
    top: f64,
) -> Result<(f64, Correction<B, T>)> {
    let (backend, transposed) = (problem.backend(), potential.transpose()?);
    let energies = problem.matrix.energies(&transposed)?;
    let cancellation = problem.matrix.comm().max(backend.largest(&energies.cancellation)?)?;
    if T::IS_SINGLE && cancellation > SINGLE_CANCELLATION {
        return Err(Error::NotConverged(format!(
            "the mass term is {cancellation:.0e} times smaller than the rest"
        )));
    }
    let transfer = Transfer { prolongation: potential, transposed: &transposed, components: 1 };
    let correction = Correction::new(problem, &transfer, &energies.inverse, None)?;

    let (mut field, mut image) = (problem.vector::<T>()?, problem.vector::<T>()?);
    let product = |x: &B::Buffer<T>, y: &mut _| {
        let plain = Terms::product(1.0);
        correction.prolongation.apply(x, 1, &plain, &mut field)?;
        scaled.apply(&field, 1, &plain, &mut image)?;
        correction.restriction.apply(&image, 1, &plain, y)
    };
    let lanczos = Lanczos {
        backend,
        rows: potential.column_layout(),
        diagonal: &energies.diagonal,
        inverse: &energies.inverse,
    };
    let lambda = MARGIN * lanczos.run(product, None, 5, f64::INFINITY)?.end();
    Ok((top / lambda, correction))
}
