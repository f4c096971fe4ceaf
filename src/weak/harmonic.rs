//! The complex amplitude of a linear form, `(K + iW)(x + iy) = b` with `W = ωM`, as a real system of twice the size.
//!
//! GMRES takes the preconditioner `[K, −W; W, K + 2W]`, which costs two cycles of multigrid on `H = K + W`. With exact
//! solves its eigenvalues lie between ½ and 1, at any frequency (PRESB: Axelsson, Neytcheva and Ahmad, Numerical
//! Algorithms 66 (2014)).

use std::rc::Rc;
use std::time::Instant;

use halogrid_discretization::State;
use halogrid_linalg::{self as linalg, BlockOperator, MatrixFree, Operator, Outcome, Precondition, Solve, Stop};

use super::blocks::{Jacobian, operator};
use super::linear::{Linear, RESTART};
use super::newton::{FIELD_ERROR, LOOSEST, Newton, TIGHTEST, TOLERABLE_ERROR};
use super::null::NullSpace;
use super::scaling::{Scaled, Scaling};
use super::substitution::Substitution;
use crate::{Cause, Error, Layout, Norm, Result, Tolerance, Vector, ensure_input};

/// The most solves, of which the later ones are iterative refinement.
const MOST_PASSES: usize = 5;
/// Those of one solve, unless the solver has a limit of its own.
const MOST_ITERATIONS: usize = 1000;

const CURE: &str = "lessen the contrast, and give 0 for a conductivity or a mass that hardly acts at this frequency";

pub(super) struct Harmonic {
    omega: f64,
    engine: linalg::Setup,
    scaling: Rc<Scaling>,
    null: NullSpace,
}

/// The scaled system.
struct System {
    sum: Scaled<BlockOperator>,
    mass: Scaled<BlockOperator>,
}

struct Presb {
    inverse: Scaled<Substitution>,
    system: System,
}

impl Harmonic {
    pub(super) fn new(newton: &mut Newton, omega: f64) -> Result<Self> {
        let (start, assembler) = (Instant::now(), newton.assembler().clone());
        ensure_input!(
            assembler.is_linear() && Jacobian::has_preconditioner(assembler.structure()),
            "a harmonic form must be linear, with terms of each field in its own equation; step this one in time"
        );
        let values = assembler.essential_values(0.0)?;
        let state = State { factors: [1.0, omega], ..State::steady(&values) };
        newton.linear.gauges.left_out(&assembler, 0.0, &assembler.residual(state)?.weighed(assembler.mask())?)?;
        let mass = operator(&assembler, &assembler.jacobian(State { factors: [0.0, omega], ..state })?)?;
        let (blocks, null) = (assembler.jacobian(state)?, NullSpace::new(&assembler, state)?);
        let (sum, set_up) = (operator(&assembler, &blocks)?, Instant::now());
        let fields = 0..assembler.structure().len();
        let is_floating = fields.map(|field| null.has_field(field) || newton.linear.gauges.has_field(field)).collect();
        let (inverse, diagonal) =
            Jacobian { assembler: &assembler, state, blocks: &blocks, operator: &sum, is_floating }.preconditioner()?;
        let scaling = Scaling::new(&assembler, &null, diagonal)?;
        let system = || {
            Ok::<_, Error>(System {
                sum: Scaled::new(sum.clone(), &scaling)?,
                mass: Scaled::new(mass.clone(), &scaling)?,
            })
        };
        let presb = Presb { inverse: Scaled::new(inverse, &scaling)?, system: system()? };
        let matrix = MatrixFree::new(assembler.device(), &Layout::new(newton.comm(), 2 * values.len())?, system()?);
        let engine = linalg::Setup::new(
            &Solve { restart: RESTART, ..Solve::default() },
            matrix.preconditioned_by(presb).into(),
        )?;
        newton.linear.record.seconds.setup += set_up.elapsed().as_secs_f64();
        newton.seconds += start.elapsed().as_secs_f64();
        Ok(Self { omega, engine, scaling, null })
    }

    /// The real and the imaginary part.
    pub(super) fn solve(&mut self, newton: &mut Newton) -> Result<[Vector; 2]> {
        let (start, assembler, comm) = (Instant::now(), newton.assembler().clone(), newton.comm().clone());
        let real = assembler.essential_values(0.0)?;
        let (mut u, mut first, mut error) = ([real, assembler.imaginary_values()?], None, f64::INFINITY);
        let loads = self.further_loads(newton, &u[0])?;
        for pass in 0..=MOST_PASSES {
            let mut residual = self.residual(newton, &u, &loads, pass == 0)?;
            let size = residual.norm(Norm::L2, &comm)?;
            ensure_input!(size.is_finite(), "the residual is not finite; look for a division by zero in the form");
            let left = if size == 0.0 { 0.0 } else { size / *first.get_or_insert(size) };
            let tolerance = if pass == MOST_PASSES { TOLERABLE_ERROR } else { FIELD_ERROR };
            if size == 0.0 || newton.rtol.map_or(error <= tolerance, |rtol| left <= rtol) {
                for part in &mut u {
                    self.null.centre(part, &comm)?;
                    newton.linear.gauges.fix(&assembler, part)?;
                }
                newton.residual = newton.residual.max(left);
                newton.error = newton.error.max(if pass > 1 { error * LOOSEST } else { left });
                newton.seconds += start.elapsed().as_secs_f64();
                return Ok(u);
            }
            let reduction = newton.rtol.map_or(if pass == 0 { TIGHTEST } else { LOOSEST }, |rtol| 0.5 * rtol / left);
            self.engine.stop_at(Stop {
                tolerance: Tolerance::Relative(reduction),
                norm: Norm::L2,
                max_iterations: newton.linear.options.stop.max_iterations.or(Some(MOST_ITERATIONS)),
            })?;
            residual.scale(1.0 / size)?;
            let Outcome { x, convergence, .. } = self.engine.solve(&residual)?;
            newton.linear.record.add(&convergence, "GMRES with multigrid on the real and imaginary parts".into());
            if let Some(failure) = convergence.failure.filter(|_| convergence.relative_residual > 0.1) {
                return Err(failure.cause.error(format!("{failure}; {CURE}")));
            }
            let (mut change, mut range) = (0.0f64, 0.0f64);
            for (part, step) in u.iter_mut().zip(halves(&x)?) {
                let step = step.weighed(&self.scaling.forward)?.weighed(assembler.mask())?;
                part.axpby(-size, &step, 1.0)?;
                change = change.max(size * step.norm(Norm::Max, &comm)?);
                range = range.max(part.norm(Norm::Max, &comm)?);
            }
            error = change / range;
        }
        Err(Cause::Precision.error(format!(
            "the corrections stay at {error:.1e} of the solution's size: double precision cannot resolve this problem, \
             or it has no unique solution; {CURE}, or ask for a larger `rtol`"
        )))
    }

    /// What each part of the residual has beside the form's own: the imaginary load, and less the leaks of the sources.
    fn further_loads(&self, newton: &mut Newton, real: &Vector) -> Result<[Option<Vector>; 2]> {
        let Linear { assembler, leaks, gauges, .. } = &mut newton.linear;
        let state = State { factors: [1.0, self.omega], ..State::steady(real) };
        let first = leaks.at(assembler, state)?.map(|leak| leak.rounded(-1.0)).transpose()?;
        let mut second = assembler.imaginary_load()?;
        if let Some(load) = &mut second {
            gauges.judge(assembler, 1.0)?;
            load.axpby(-1.0, &leaks.of_load(assembler, State { time: 1.0, ..state }, load)?, 1.0)?;
        }
        Ok([first, second])
    }

    /// Both parts, scaled and without what no solution can take away. That is judged in the `first` one.
    fn residual(
        &self,
        newton: &mut Newton,
        [real, imag]: &[Vector; 2],
        loads: &[Option<Vector>; 2],
        is_first: bool,
    ) -> Result<Vector> {
        let (assembler, rate) = (newton.assembler().clone(), imag.rounded(-self.omega)?);
        let state = State { rate: Some(&rate), ..State::steady(real) };
        let mut second = assembler.product(state, imag)?;
        second.axpby(1.0, &assembler.product(State { factors: [0.0, self.omega], ..state }, real)?, 1.0)?;
        let mut parts = [assembler.residual(state)?, second];
        for (part, load) in parts.iter_mut().zip(loads) {
            load.iter().try_for_each(|load| part.axpby(1.0, load, 1.0))?;
            *part = part.weighed(assembler.mask())?;
        }
        if is_first {
            newton.linear.gauges.left_out(&assembler, 0.0, &parts[0])?;
        }
        for part in &mut parts {
            *part = self.scaling.residual(&newton.linear.gauges.compatible(&assembler, part)?)?;
        }
        let mut whole = Vector::zeros(assembler.device(), 2 * real.len())?;
        join(&parts, &mut whole).map(|()| whole)
    }
}

impl Operator for System {
    /// `[Hx − W(x + y); Hy + W(x − y)]`.
    fn apply(&self, whole: &Vector, image: &mut Vector) -> Result<()> {
        let parts = halves(whole)?;
        let (mut images, mut term) = (halves(whole)?, parts[0].try_clone()?);
        parts.iter().zip(&mut images).try_for_each(|(part, image)| self.sum.apply(part, image))?;
        for (part, signs) in parts.iter().zip([[-1.0, 1.0], [-1.0, -1.0]]) {
            self.mass.apply(part, &mut term)?;
            images.iter_mut().zip(signs).try_for_each(|(image, sign)| image.axpby(sign, &term, 1.0))?;
        }
        join(&images, image)
    }
}

impl Precondition for Presb {
    /// `H(x + y) = f + g`, and then `Hy = K(x + y) − f`.
    ///
    /// The usual second equation is `Hx = f + W(x + y)`. But where W dominates, the preconditioned matrix has Jordan
    /// blocks, and with that equation a cycle's error ε moves its eigenvalues by √ε. With this one it does by ε.
    fn apply(&mut self, b: &Vector, whole: &mut Vector) -> Result<()> {
        let ([f, mut rhs], [mut sum, mut y]) = (halves(b)?, halves(b)?);
        rhs.axpby(1.0, &f, 1.0)?;
        self.inverse.apply(&rhs, &mut sum)?;
        self.system.sum.apply(&sum, &mut rhs)?;
        self.system.mass.apply(&sum, &mut y)?;
        rhs.axpby(-1.0, &y, 1.0)?;
        rhs.axpby(-1.0, &f, 1.0)?;
        self.inverse.apply(&rhs, &mut y)?;
        sum.axpby(-1.0, &y, 1.0)?;
        join(&[sum, y], whole)
    }
}

fn halves(whole: &Vector) -> Result<[Vector; 2]> {
    let half = whole.len() / 2;
    Ok([whole.part(0..half)?, whole.part(half..2 * half)?])
}

fn join([first, second]: &[Vector; 2], whole: &mut Vector) -> Result<()> {
    whole.copy_from(0, first, 0..first.len())?;
    whole.copy_from(first.len(), second, 0..second.len())
}
