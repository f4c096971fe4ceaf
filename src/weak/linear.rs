//! Solves with the Jacobian of a form. The method follows from its structure, and a sturdier one takes over if it
//! fails.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use halogrid_discretization::{Assembler, Block, State};
use halogrid_linalg::backend::SparseOps;
use halogrid_linalg::factor::Direct;
use halogrid_linalg::{
    self as linalg, BlockOperator, Convergence, Matrix, MatrixFree, Outcome, Precondition, Solve, Stop, Timings,
};
use rayon::prelude::*;

use super::blocks::{Jacobian, operator};
use super::contrast::{EXTREME_CONTRAST, conserving, is_diffusion, levels, unresolved, weakly_held};
use super::gauge::Gauges;
use super::joined::joined;
use super::leaks::Leaks;
use super::null::NullSpace;
use super::scaling::{Scaled, Scaling};
use crate::{Cause, Error, Method, Norm, Preconditioner, Result, Tolerance, Vector};

/// The iterations after which exact factors are tried.
const PATIENCE: usize = 300;
pub(super) const RESTART: usize = 100;
/// A solve that round-off or a breakdown stops is of use to Newton's method if it has cut the residual by this factor.
const USEFUL_REDUCTION: f64 = 0.1;
/// The most that one solve is asked to cut the residual by.
pub(super) const DEEPEST: f64 = 1e-14;
/// What it is asked to in the first search for a level.
const ROUGH: f64 = 1e-3;
/// A preconditioner is kept for new Jacobians until it takes this many times its first iterations for a digit. A solve
/// with it is broken off at the second factor.
const STALE: f64 = 1.5;
const USELESS: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
enum Plan {
    /// CG on one symmetric field.
    Multigrid,
    /// GMRES with a multigrid for each field.
    Blocks,
    Direct,
    /// What the solver does with a matrix of which it knows nothing.
    Algebraic,
}

pub(super) struct Linear {
    pub(super) assembler: Rc<Assembler>,
    pub(super) options: Solve,
    /// Each with its limit of iterations.
    plans: Vec<(Plan, Option<usize>)>,
    current: usize,
    blocks: Vec<Block>,
    factors: [f64; 2],
    /// Whether data on which the blocks depend have been replaced.
    pub(super) is_outdated: bool,
    pub(super) null: NullSpace,
    pub(super) gauges: Gauges,
    pub(super) leaks: Leaks,
    /// For the present blocks, from the first solve with them.
    engine: Option<linalg::Setup>,
    inverse: Option<Reusable>,
    scaling: Option<Rc<Scaling>>,
    /// Up to this contrast, solves are known to move the level of every body.
    resolved_contrast: f64,
    /// Whether they are known to move that of the bodies which only terms of the form hold.
    has_found_levels: bool,
    pub(super) record: Record,
}

/// A preconditioner for the unscaled system, which may outlive its Jacobian.
struct Reusable {
    preconditioner: Rc<RefCell<dyn Precondition>>,
    /// The iterations for a digit in its first solve.
    pace: Option<f64>,
    /// Whether it was made for the present Jacobian, and whether the next one gets another.
    is_fresh: bool,
    is_stale: bool,
}

/// What all solves so far have taken.
#[derive(Default)]
pub(super) struct Record {
    pub(super) method: String,
    pub(super) notes: Vec<String>,
    /// The relative residual after each iteration of the last solves.
    pub(super) history: Vec<f64>,
    pub(super) iterations: usize,
    pub(super) seconds: Timings,
}

impl Record {
    pub(super) fn add(&mut self, convergence: &Convergence, method: String) {
        self.iterations += convergence.history.len();
        self.history.extend(&convergence.history);
        self.seconds.solve += convergence.seconds.solve;
        self.method = method;
    }
}

impl Linear {
    pub(super) fn new(assembler: Rc<Assembler>, options: &Solve) -> Self {
        Self {
            assembler,
            options: options.clone(),
            plans: Vec::new(),
            current: 0,
            blocks: Vec::new(),
            factors: [0.0; 2],
            is_outdated: false,
            null: NullSpace::default(),
            gauges: Gauges::default(),
            leaks: Leaks::default(),
            engine: None,
            inverse: None,
            scaling: None,
            resolved_contrast: EXTREME_CONTRAST,
            has_found_levels: false,
            record: Record::default(),
        }
    }

    /// Takes the Jacobian at a state.
    pub(super) fn update(&mut self, state: State) -> Result<()> {
        let has_new_factors = std::mem::replace(&mut self.factors, state.factors) != state.factors;
        let is_outdated = std::mem::take(&mut self.is_outdated);
        if !has_new_factors && !is_outdated && self.engine.is_some() && self.assembler.has_constant_jacobian() {
            return Ok(());
        }
        let engine = self.engine.take().filter(|_| self.plan() == Plan::Multigrid);
        self.blocks.clear();
        self.blocks = self.assembler.jacobian(state)?;
        if self.plans.is_empty() {
            self.null = NullSpace::new(&self.assembler, state)?;
            self.plans = self.plans()?;
        }
        if has_new_factors {
            self.scaling = None;
        }
        if self.plan() == Plan::Multigrid && self.options.stop.tolerance == Tolerance::Automatic {
            let contrast = self.scaling()?.contrast;
            if contrast > EXTREME_CONTRAST && is_diffusion(&self.assembler) {
                self.blocks[0].matrix = conserving(&self.assembler, state, self.blocks[0].matrix.clone(), contrast)?;
            }
        }
        let is_kept = !has_new_factors && self.plan() == Plan::Blocks;
        self.inverse.take_if(|inverse| inverse.is_stale || !is_kept);
        self.inverse.iter_mut().for_each(|inverse| inverse.is_fresh = false);
        if let Some(mut engine) = engine {
            let start = Instant::now();
            self.engine = recoverable(engine.update(&self.blocks[0].matrix.clone().into()))?.ok().map(|()| engine);
            self.record.seconds.setup += start.elapsed().as_secs_f64();
        }
        Ok(())
    }

    /// Gives the next Jacobian a preconditioner of its own.
    pub(super) fn retire_preconditioner(&mut self) {
        self.inverse.iter_mut().for_each(|inverse| inverse.is_stale = true);
    }

    fn plans(&self) -> Result<Vec<(Plan, Option<usize>)>> {
        let (assembler, Solve { method, preconditioner, stop, .. }) = (&*self.assembler, &self.options);
        let mut iterative = Vec::new();
        if let ([field], true) = (assembler.structure(), assembler.is_symmetric() && !self.is_floating(0)) {
            let is_positive = self.diagonal()?.par_iter().all(|&entry| entry > 0.0);
            let is_definite = assembler.layout().comm().all_reduce(is_positive, |a, b| a && b)?;
            iterative.extend((is_definite && !field.lacks_mass).then_some(Plan::Multigrid));
        }
        iterative.extend(Jacobian::has_preconditioner(assembler.structure()).then_some(Plan::Blocks));
        let plans = match (method, preconditioner) {
            (Method::Auto, Preconditioner::Direct) => vec![Plan::Direct],
            (Method::Auto, Preconditioner::Multigrid | Preconditioner::Amg) if !iterative.is_empty() => iterative,
            (Method::Auto, Preconditioner::Auto) if stop.max_iterations.is_none() => {
                let first = iterative.iter().map(|&plan| (plan, Some(PATIENCE)));
                let later = [Plan::Direct].into_iter().chain(iterative.first().copied()).chain([Plan::Algebraic]);
                return Ok(first.chain(later.map(|plan| (plan, None))).collect());
            }
            (Method::Auto, Preconditioner::Auto) => vec![iterative.first().copied().unwrap_or(Plan::Direct)],
            _ => vec![Plan::Algebraic],
        };
        Ok(plans.into_iter().map(|plan| (plan, stop.max_iterations)).collect())
    }

    fn is_floating(&self, field: usize) -> bool {
        self.null.has_field(field) || self.gauges.has_field(field)
    }

    fn plan(&self) -> Plan {
        self.plans[self.current].0
    }

    fn diagonal(&self) -> Result<Vec<f64>> {
        self.assembler.device().summarize(self.blocks[0].matrix.local())?.diagonal.into_vec()
    }

    /// Whether a solve cuts the residual as it is, and not the scaled one.
    pub(super) fn is_unscaled(&self) -> bool {
        self.plan() == Plan::Multigrid
    }

    /// The product with the present Jacobian.
    pub(super) fn operator(&self) -> Result<BlockOperator> {
        operator(&self.assembler, &self.blocks)
    }

    /// The scaling, once a plan has been set up at the `state` of the last update.
    pub(super) fn prepare(&mut self, state: State) -> Result<Rc<Scaling>> {
        let start = Instant::now();
        while self.engine.is_none() {
            match recoverable(self.set_up(state))? {
                Ok(engine) => self.engine = Some(engine),
                Err(error) => self.give_up(error)?,
            }
        }
        let scaling = self.scaling();
        self.record.seconds.setup += start.elapsed().as_secs_f64();
        scaling
    }

    /// That of the plan, or else that by the first field's diagonal.
    fn scaling(&mut self) -> Result<Rc<Scaling>> {
        if self.scaling.is_none() {
            self.scaling = Some(Scaling::new(&self.assembler, &self.null, self.diagonal()?)?);
        }
        Ok(self.scaling.clone().expect("it has just been set"))
    }

    /// Whether the solver knows the true sums of the rows, and judges its error itself.
    fn is_conserving(&self) -> bool {
        self.plan() == Plan::Multigrid && self.blocks[0].matrix.conservation().is_some()
    }

    /// Refuses a Jacobian that has lost a weak link: to another material, or in a term that alone holds a body.
    pub(super) fn ensure_resolved(&mut self, state: State) -> Result<()> {
        let (assembler, contrast) = (self.assembler.clone(), self.scaling.as_ref().map_or(1.0, |own| own.contrast));
        let has_level = |&field: &usize| assembler.structure()[field].is_continuous && !self.is_floating(field);
        let fields = Vec::from_iter((0..assembler.structure().len()).filter(has_level));
        if contrast > self.resolved_contrast && !self.is_conserving() {
            if !self.finds_levels(state, &fields)? {
                return Err(unresolved(contrast));
            }
            self.resolved_contrast = 10.0 * contrast;
        } else if !self.has_found_levels {
            let mut held = Vec::new();
            for field in fields {
                held.extend(assembler.is_held_by_terms(field)?.then_some(field));
            }
            if !held.is_empty() && !self.finds_levels(state, &held)? {
                return Err(weakly_held(&Vec::from_iter(
                    held.iter().map(|&field| &*assembler.structure()[field].name),
                )));
            }
        }
        self.has_found_levels = true;
        Ok(())
    }

    /// Whether solves find a constant in some fields again, from the kernels' product with it. A rough one mostly does.
    fn finds_levels(&mut self, state: State, fields: &[usize]) -> Result<bool> {
        let assembler = self.assembler.clone();
        let levels = levels(&assembler, fields)?;
        let mut error = levels.try_clone()?;
        for reduction in [ROUGH, DEEPEST, DEEPEST, DEEPEST] {
            let image = assembler.product(state, &error)?.weighed(assembler.mask())?;
            let Ok(correction) = recoverable(self.solve(state, &image, reduction))? else { break };
            error.axpby(-1.0, &correction, 1.0)?;
            if error.weighed(&levels)?.norm(Norm::Max, assembler.layout().comm())? < 0.1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn set_up(&mut self, state: State) -> Result<linalg::Setup> {
        let (assembler, plan) = (self.assembler.clone(), self.plan());
        if plan == Plan::Multigrid {
            let matrix = assembler.with_hierarchy(0, self.blocks[0].matrix.clone(), true)?;
            let expects_updates = !assembler.has_constant_jacobian();
            return linalg::Setup::new(
                &Solve {
                    expects_updates,
                    is_refined: true,
                    preconditioner: self.options.preconditioner,
                    ..Solve::default()
                },
                matrix,
            );
        }
        let is_floating = (0..assembler.structure().len()).map(|field| self.is_floating(field)).collect();
        let operator = self.operator()?;
        let jacobian =
            Jacobian { assembler: &assembler, state, blocks: &self.blocks, operator: &operator, is_floating };
        if plan != Plan::Blocks && self.scaling.is_none() {
            self.scaling = Some(Scaling::new(&assembler, &self.null, jacobian.field_sizes()?)?);
        }
        if plan == Plan::Algebraic {
            return linalg::Setup::new(&self.options, self.pinned()?.into());
        }
        let preconditioner: Rc<RefCell<dyn Precondition>> = match &self.inverse {
            Some(inverse) => inverse.preconditioner.clone(),
            None if plan == Plan::Direct => Rc::new(RefCell::new(Direct::new(&self.pinned()?)?)),
            None => {
                let (preconditioner, diagonal) = jacobian.preconditioner()?;
                self.scaling = Some(Scaling::new(&assembler, &self.null, diagonal)?);
                Rc::new(RefCell::new(preconditioner))
            }
        };
        let fresh = Reusable { preconditioner: preconditioner.clone(), pace: None, is_fresh: true, is_stale: false };
        self.inverse.get_or_insert(fresh);
        let scaling = self.scaling.as_ref().expect("a preconditioner comes with its scaling");
        let scaled = MatrixFree::new(assembler.device(), assembler.layout(), Scaled::new(operator, scaling)?);
        let solve = Solve { restart: RESTART, is_refined: true, ..Solve::default() };
        linalg::Setup::new(&solve, scaled.preconditioned_by(Scaled::new(preconditioner, scaling)?).into())
    }

    /// The Jacobian as one matrix without null vectors.
    fn pinned(&self) -> Result<Matrix> {
        let roots = self.scaling.as_ref().map_or(Ok(Vec::new()), |scaling| scaling.backward.download())?;
        let pins = Vec::from_iter(self.null.pins(&self.assembler)?.into_iter().map(|row| (row, roots[row].powi(2))));
        joined(&self.assembler, &self.blocks, &pins)?.upload(self.assembler.device())
    }

    /// Goes on to the next plan. After the last it returns the error, and the next solve begins with the first.
    fn give_up(&mut self, error: Error) -> Result<()> {
        let (plan, is_last) = (self.plan(), self.current + 1 == self.plans.len());
        (self.engine, self.inverse) = (None, None);
        if is_last || plan == Plan::Direct && error.cause() != Cause::TooLarge {
            self.current = 0;
            return Err(match self.scaling.as_ref().map(|scaling| scaling.contrast) {
                Some(contrast @ EXTREME_CONTRAST..) => unresolved(contrast),
                _ => error,
            });
        }
        self.current += 1;
        let method = match plan {
            Plan::Multigrid => "CG with multigrid",
            Plan::Blocks => "GMRES with multigrid",
            Plan::Direct | Plan::Algebraic => "the direct method",
        };
        let note = format!("gave up {method} ({})", error.to_string().split([';', '\n']).next().unwrap_or_default());
        tracing::info!("{note}");
        if self.record.notes.len() < self.plans.len() {
            self.record.notes.push(note);
        }
        Ok(())
    }

    /// An `x` that leaves the share `reduction` of the residual `b`, for the Jacobian of the last update at this
    /// `state`.
    pub(super) fn solve(&mut self, state: State, b: &Vector, reduction: f64) -> Result<Vector> {
        let b = self.gauges.compatible(&self.assembler, b)?;
        loop {
            let (scaling, (plan, limit)) = (self.prepare(state)?, self.plans[self.current]);
            let kept = self.inverse.as_ref().filter(|inverse| !inverse.is_fresh);
            let useful = kept.and_then(|kept| kept.pace).map(|pace| (USELESS * pace * digits(reduction)) as usize + 1);
            let (is_kept, max_iterations) = (kept.is_some(), limit.into_iter().chain(useful).min());
            let mut rhs = scaling.residual(&b)?;
            let is_scaled = matches!(plan, Plan::Blocks | Plan::Direct);
            if !is_scaled {
                rhs = rhs.weighed(&scaling.backward)?;
            }
            let size = rhs.norm(Norm::Max, self.assembler.layout().comm())?;
            if size < f64::MIN_POSITIVE {
                return rhs.rounded(0.0);
            }
            rhs.scale(1.0 / size)?;
            let stop = if self.is_conserving() {
                self.options.stop
            } else {
                Stop { tolerance: Tolerance::Relative(reduction), norm: Norm::L2, max_iterations }
            };
            let engine = self.engine.as_mut().expect("it has been prepared");
            engine.stop_at(stop)?;
            let Outcome { mut x, convergence, .. } = engine.solve(&rhs)?;
            self.count(plan, &convergence);
            let left = match stop.tolerance {
                Tolerance::Automatic => convergence.error_estimate.unwrap_or(1.0),
                _ => convergence.relative_residual,
            };
            let failure = convergence
                .failure
                .filter(|failure| failure.cause == Cause::IterationLimit || left > USEFUL_REDUCTION.max(reduction));
            match failure {
                None => {
                    x.scale(size)?;
                    return (if is_scaled { x.weighed(&scaling.forward)? } else { x }).weighed(self.assembler.mask());
                }
                Some(_) if is_kept => (self.engine, self.inverse) = (None, None),
                Some(failure) => self.give_up(Error::NotConverged(failure))?,
            }
        }
    }

    /// One application of the preconditioner.
    pub(super) fn precondition(&mut self, state: State, r: &Vector) -> Result<Vector> {
        let (start, mut z) = (self.prepare(state).map(|_| Instant::now())?, r.try_clone()?);
        match (&self.inverse, &mut self.engine) {
            (Some(inverse), _) => inverse.preconditioner.borrow_mut().apply(r, &mut z)?,
            (None, engine) => engine.iter_mut().try_for_each(|engine| engine.precondition(r, &mut z))?,
        }
        self.record.seconds.solve += start.elapsed().as_secs_f64();
        z.weighed(self.assembler.mask())
    }

    /// Records a solve, and retires a preconditioner that has grown stale.
    fn count(&mut self, plan: Plan, convergence: &Convergence) {
        let method = match (plan, self.assembler.structure()) {
            (Plan::Blocks, [_]) => "GMRES with multigrid".into(),
            (Plan::Blocks, _) => "GMRES with a block-triangular preconditioner and multigrid".into(),
            (Plan::Direct, _) => "sparse direct factors".into(),
            (Plan::Multigrid | Plan::Algebraic, _) => convergence.method.clone(),
        };
        self.record.add(convergence, method);
        let pace = convergence.history.len() as f64 / digits(convergence.relative_residual);
        if let Some(inverse) = &mut self.inverse {
            inverse.is_stale |= pace > STALE * *inverse.pace.get_or_insert(pace) && !inverse.is_fresh;
        }
    }
}

/// Those that a reduction of the residual gains, and at least one.
fn digits(reduction: f64) -> f64 {
    (-reduction.log10()).max(1.0)
}

/// Sets a failure to converge apart from the errors that end a job.
pub(super) fn recoverable<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Ok(_) | Err(Error::NotConverged(_)) => Ok(result),
        Err(error) => Err(error),
    }
}
