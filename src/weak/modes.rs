//! The modes of a form `K u + M u̇`, by LOBPCG (Knyazev, SISC 23 (2001)).
//!
//! It finds the largest `μ = 1 / (λ + σ)` of `M x = μ (K + σM) x`. The shift σ makes the right side definite also for a
//! free body, and M may be singular. The basis is kept orthonormal in `K + σM`, so no Gram matrix is ill-conditioned.

use std::time::Instant;

use halogrid_discretization::State;
use halogrid_linalg::backend::VectorOps;
use halogrid_linalg::{BlockOperator, Operator};
use nalgebra::DMatrix;

use super::Solution;
use super::blocks::{operator, times};
use super::newton::Newton;
use super::projection::Projection;
use crate::{Cause, Norm, Report, Result, Solver, Vector, WeakForm, ensure_input};

/// The most modes that are computed, with all those below the wanted ones.
const MAX_MODES: usize = 200;
/// A mode's error in the norm of `K + σM`. That of its eigenvalue is about the square.
const TOLERANCE: f64 = 1e-7;
/// The one that is accepted if it has not halved in so many iterations with exact solves, as in a very thin body.
const TOLERABLE: f64 = 1e-3;
const STALL: usize = 10;
/// The iterations after which exact solves take the place of the preconditioner, and those after which it gives up.
const PATIENCE: usize = 100;
const MAX_ITERATIONS: usize = 1000;
/// A vector of which orthogonalization leaves less than this share adds nothing to a basis.
const DEPENDENT: f64 = 1e-7;
/// An eigenvalue below this share of the shift is zero to round-off, and one below the second belongs to a gradient.
const ROUND_OFF: f64 = 1e-11;
const ZERO: f64 = 1e-8;

/// An eigenvalue λ of `K u = λ M u`, with its function.
#[non_exhaustive]
pub struct Mode {
    /// λ.
    pub eigenvalue: f64,
    /// It has `uᵀMu = 1`, and its largest unknown is positive.
    pub shape: Solution,
}

type Eigenpair = (f64, Vector);

struct Pencil {
    newton: Newton,
    /// Where the form is linearized.
    u: Vector,
    shift: f64,
    shifted: BlockOperator,
    mass: BlockOperator,
    projection: Option<Projection>,
    /// Whether the preconditioner is a solve. That keeps the iterates within the constraints of a saddle point.
    is_exact: bool,
    /// The random vectors that have been drawn.
    drawn: u64,
}

/// Vectors that are orthonormal in `K + σM`.
#[derive(Default)]
struct Basis {
    vectors: Vec<Vector>,
    is_indefinite: bool,
}

impl Solver {
    /// The `count` lowest modes of a symmetric form, or those whose eigenvalues are nearest to `near`, in ascending
    /// order.
    ///
    /// The form is linearized at its initial values. In H(curl) and H(div), the fields without a derivative are left
    /// out.
    pub fn modes(&self, form: &WeakForm, count: usize, near: Option<f64>) -> Result<(Vec<Mode>, Report)> {
        ensure_input!((1..=MAX_MODES).contains(&count), "{count} modes cannot be computed; ask for 1 to {MAX_MODES}");
        ensure_input!(near.is_none_or(f64::is_finite), "the eigenvalues cannot be near {near:?}; give a finite number");
        form.mesh().comm().together(|| {
            let newton = self.newton(form, true)?;
            let (start, mut pencil) = (Instant::now(), Pencil::new(newton)?);
            let (pairs, errors) = pencil.lowest(count, near)?;
            pencil.newton.seconds += start.elapsed().as_secs_f64();
            let mut modes = Vec::new();
            let mut report = pencil.newton.report(&pairs[0].1)?;
            for (eigenvalue, vector) in pairs {
                let shape = Solution::new(&pencil.newton, pencil.normalized(vector)?, None, 0.0);
                let is_zero = eigenvalue.abs() < ROUND_OFF * pencil.shift;
                modes.push(Mode { eigenvalue: if is_zero { 0.0 } else { eigenvalue }, shape });
            }
            report.method =
                if pencil.is_exact { format!("LOBPCG, and {}", report.method) } else { "LOBPCG with multigrid".into() };
            (report.iterations, report.newton_iterations) = (errors.len(), None);
            report.relative_residual = errors.last().copied().unwrap_or(0.0);
            (report.error_estimate, report.residual_history) = (Some(report.relative_residual), errors);
            Ok((modes, report))
        })
    }
}

impl Pencil {
    fn new(newton: Newton) -> Result<Self> {
        let (assembler, comm) = (newton.assembler().clone(), newton.comm().clone());
        ensure_input!(
            assembler.structure().iter().any(|field| field.has_rate),
            "the form has no mass; for its modes, write the residual as K u + M dt(u), with a term such as \
             dt(u)*test(u)"
        );
        ensure_input!(
            assembler.is_symmetric(),
            "the form is not symmetric, so its modes are complex; only symmetric ones are supported"
        );
        let u = assembler.initial()?;
        let state = |factors| State { factors, ..State::steady(&u) };
        let image = |factors, x: &Vector| assembler.product(state(factors), x)?.weighed(assembler.mask());
        let (layout, noise) = (assembler.layout(), assembler.noise()?.weighed(assembler.mask())?);
        let (stiff, heavy) = (image([1.0, 0.0], &noise)?, image([0.0, 1.0], &noise)?);
        let (stiffness, mass) = (noise.dot(&stiff, &comm)?, noise.dot(&heavy, &comm)?);
        ensure_input!(
            mass > 0.0 && (stiffness / mass).is_normal(),
            "the form has no stiffness or no positive mass on its free unknowns; write the residual as K u + M dt(u), \
             with positive K and M"
        );

        let masses = assembler.jacobian(state([0.0, 1.0]))?;
        let mass_operator = operator(&assembler, &masses)?;
        let projection =
            if assembler.structure()[0].has_stiffness { Projection::new(&assembler, &masses[0].matrix)? } else { None };
        if let Some(projection) = &projection {
            let mut gradient = noise.try_clone()?;
            projection.gradient.apply(&Vector::random(assembler.device(), 0, projection.potentials)?, &mut gradient)?;
            ensure_input!(
                image([1.0, 0.0], &gradient)?.norm(Norm::Max, &comm)? <= 1e-9 * stiff.norm(Norm::Max, &comm)?,
                "the modes in H(curl) and H(div) need a K that has the field only in its curl or its divergence; leave \
                 out its other terms without `dt`"
            );
        }
        // By Weyl's law, eigenvalue k grows like k to the power of 2 over the dimension.
        let ratio = (layout.global_len() as f64).powf(-2.0 / assembler.form().mesh().dimension() as f64);
        let is_exact = assembler.structure().len() > 1;
        let shifted = mass_operator.clone();
        let mut pencil = Self { newton, u, shift: 0.0, shifted, mass: mass_operator, projection, is_exact, drawn: 0 };
        pencil.shift_to(ratio * (stiffness / mass).abs()).map(|()| pencil)
    }

    fn shift_to(&mut self, shift: f64) -> Result<()> {
        tracing::debug!(shift, "LOBPCG");
        self.shift = shift;
        self.newton.linear.update(State { factors: [1.0, shift], ..State::steady(&self.u) })?;
        self.shifted = self.newton.linear.operator()?;
        Ok(())
    }

    /// The eigenvalues and vectors that are asked for, and the largest error after each iteration.
    fn lowest(&mut self, count: usize, near: Option<f64>) -> Result<(Vec<Eigenpair>, Vec<f64>)> {
        let (mut wanted, mut errors, mut least_shift) = (count, Vec::new(), 0.0);
        let (mut current, mut directions) = (Vec::<Vector>::new(), Vec::new());
        // The error of the present modes when it last halved, and that iteration.
        let (mut least, mut last_progress) = (f64::MAX, 0);
        for iteration in 0..MAX_ITERATIONS {
            self.is_exact |= iteration == PATIENCE;
            let (size, mut basis) = (wanted + (wanted / 4).max(2), Basis::default());
            current.iter().try_for_each(|vector| self.extend(&mut basis, vector.try_clone()?, false))?;
            let kept = basis.vectors.len();
            for _ in kept..size {
                let noise = self.noise()?;
                directions.push((self.precondition(&times(&self.mass, &noise)?)?, true));
            }
            for (direction, is_new) in directions.drain(..) {
                self.extend(&mut basis, direction, is_new)?;
            }
            if basis.is_indefinite {
                // An eigenvalue lies below −σ.
                least_shift = 4.0 * self.shift;
                self.shift_to(least_shift)?;
                continue;
            }

            let (inverses, weights) = self.ritz(&basis.vectors, size)?;
            let values = Vec::from_iter(inverses.iter().map(|inverse| 1.0 / inverse - self.shift));
            ensure_input!(
                values.len() >= wanted,
                "the problem has fewer than {wanted} modes on this mesh; refine it, or ask for fewer"
            );
            current = weights.iter().map(|own| combination(&basis.vectors, own)).collect::<Result<_>>()?;
            let mut largest = 0.0f64;
            for (k, (vector, own)) in current.iter().zip(&weights).enumerate() {
                let mut residual = times(&self.shifted, vector)?;
                residual.axpby(-1.0 / inverses[k], &times(&self.mass, vector)?, 1.0)?;
                let correction = self.precondition(&residual)?;
                let error = residual.dot(&correction, self.newton.comm())?.abs().sqrt();
                largest = largest.max(if k < wanted { error } else { 0.0 });
                if error > TOLERANCE {
                    directions.push((correction, true));
                    if kept > 0 && kept < own.len() {
                        directions.push((combination(&basis.vectors[kept..], &own[kept..])?, false));
                    }
                }
            }
            errors.push(largest);
            tracing::debug!(iteration, largest, lowest = values[0], "LOBPCG");

            let suitable = f64::max(0.25 * values[values.len() - 1].abs(), least_shift);
            if largest < 0.5 * least || !self.is_exact {
                (least, last_progress) = (largest, iteration);
            }
            if largest <= TOLERANCE || largest <= TOLERABLE && iteration >= last_progress + STALL {
                least = f64::MAX;
                let zeros = values[..wanted]
                    .iter()
                    .filter(|&&value| self.projection.is_some() && value < ZERO * self.shift)
                    .count();
                if let Some(first) = window(&values[zeros..wanted], count, near) {
                    return Ok((values.into_iter().zip(current).skip(zeros + first).take(count).collect(), errors));
                }
                ensure_input!(
                    wanted < MAX_MODES,
                    "more than {MAX_MODES} modes lie below those that are asked for; ask for lower ones"
                );
                wanted = MAX_MODES.min(if near.is_some() { wanted + count.max(wanted / 2) } else { zeros + count });
            } else if (ZERO.sqrt() * self.shift..0.1 * self.shift).contains(&suitable) {
                self.shift_to(suitable)?;
            }
        }
        Err(Cause::Breakdown.error(format!(
            "the modes have not converged in {MAX_ITERATIONS} iterations, with an error of {:.1e}; check that K and M \
             are positive",
            errors.last().unwrap_or(&1.0)
        )))
    }

    fn noise(&mut self) -> Result<Vector> {
        let assembler = self.newton.assembler();
        let layout = assembler.layout();
        self.drawn += 1;
        let noise = Vector::random(
            assembler.device(),
            layout.owned().start + self.drawn * layout.global_len(),
            layout.owned_len(),
        )?;
        noise.weighed(assembler.mask())
    }

    fn precondition(&mut self, r: &Vector) -> Result<Vector> {
        let state = State { factors: [1.0, self.shift], ..State::steady(&self.u) };
        if self.is_exact {
            self.newton.linear.solve(state, r, 1e-11)
        } else {
            self.newton.linear.precondition(state, r)
        }
    }

    /// Adds what is new in `vector`, by classical Gram-Schmidt done twice. Its gradients are taken out if it
    /// `has_gradients`.
    fn extend(&mut self, basis: &mut Basis, mut vector: Vector, has_gradients: bool) -> Result<()> {
        let (comm, device) = (self.newton.comm().clone(), vector.device());
        let mut image = times(&self.shifted, &vector)?;
        let before = vector.dot(&image, &comm)?;
        for pass in 0..2 {
            if !basis.vectors.is_empty() {
                let parts = comm.sums(device.dots(&basis.vectors, &image)?)?;
                device.combine(&Vec::from_iter(parts.iter().map(|part| -part).zip(&basis.vectors)), &mut vector)?;
            }
            if let (Some(projection), true) = (&mut self.projection, has_gradients && pass == 0) {
                projection.apply(&mut vector)?;
            }
            image = times(&self.shifted, &vector)?;
        }
        let square = vector.dot(&image, &comm)?;
        basis.is_indefinite |= square < -1e-6 * before.abs();
        if square > DEPENDENT * DEPENDENT * before.abs() {
            basis.vectors.push(vector.rounded(1.0 / square.sqrt())?);
        }
        Ok(())
    }

    /// Up to `count` of the largest eigenvalues μ of M in a basis, and the coefficients of their vectors.
    fn ritz(&self, basis: &[Vector], count: usize) -> Result<(Vec<f64>, Vec<Vec<f64>>)> {
        let mut entries = Vec::new();
        for vector in basis {
            entries.extend(vector.device().dots(basis, &times(&self.mass, vector)?)?);
        }
        if basis.is_empty() {
            return Ok(Default::default());
        }
        let gram = DMatrix::from_vec(basis.len(), basis.len(), self.newton.comm().sums(entries)?);
        let eigen = ((&gram + gram.transpose()) * 0.5).symmetric_eigen();
        let mut order =
            Vec::from_iter((0..basis.len()).filter(|&k| eigen.eigenvalues[k] > 1e-13 * eigen.eigenvalues.max()));
        order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
        Ok(order
            .iter()
            .take(count)
            .map(|&k| (eigen.eigenvalues[k], eigen.eigenvectors.column(k).as_slice().to_vec()))
            .unzip())
    }

    fn normalized(&self, vector: Vector) -> Result<Vector> {
        let (comm, extremes) = (self.newton.comm(), vector.device().extremes(&vector, 0.0)?);
        let sign = if comm.max(extremes.most)? >= (1.0 - 1e-4) * comm.max(-extremes.least)? { 1.0 } else { -1.0 };
        vector.rounded(sign / vector.dot(&times(&self.mass, &vector)?, comm)?.sqrt())
    }
}

/// Where the `count` that are asked for start among the lowest `values`, unless a higher one might be among them.
fn window(values: &[f64], count: usize, near: Option<f64>) -> Option<usize> {
    let last = values.len().checked_sub(count)?;
    let Some(near) = near else { return Some(0) };
    let first = (0..last).find(|&first| near - values[first] <= values[first + count] - near);
    first.or((near - values[last] <= values[values.len() - 1] - near).then_some(last))
}

fn combination(vectors: &[Vector], weights: &[f64]) -> Result<Vector> {
    let mut sum = Vector::zeros(&vectors[0].device(), vectors[0].len())?;
    sum.device().combine(&Vec::from_iter(weights.iter().copied().zip(vectors)), &mut sum).map(|_| sum)
}
