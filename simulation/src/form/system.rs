//! The stages of a form with their solvers, and what is measured in their solutions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use halogrid::{Cause, Evolution, Field, Mesh, Monitor, Reading, Report, Result, Solution, Solver, Steady};

use super::FormProblem;
use super::ledger::{Item, Ledger};
use super::stage::{Clock, Role, SLOW_TIME, Stage};
use crate::given::Given;
use crate::monitors::Readings;
use crate::outcome::Outcome;

/// A circle through several stages is iterated until no field changes by this share of its size.
const CIRCLE_ERROR: f64 = 1e-7;
const MAX_SWEEPS: usize = 100;

/// The share of its range by which the discretization may take a field below its least value. A front that starts
/// within one cell does so by more.
const UNDERSHOOT: f64 = 0.01;
const UNDERSHOOT_IN_TIME: f64 = 0.3;

/// The components of each field, by its name.
pub(super) type Fields = Vec<(String, Vec<Field>)>;

pub(super) struct System<'a> {
    pub(super) problem: &'a FormProblem<'a>,
    pub(super) ledger: Ledger,
    given: Rc<Given>,
    pub(super) stages: Vec<Stage>,
    /// That of each stage, but of the one that evolves.
    solvers: Vec<Option<Steady>>,
    pub(super) evolution: Option<Evolution>,
    /// The latest of each stage.
    pub(super) solutions: Vec<Option<(Solution, Report)>>,
}

/// What is measured at one time.
pub(super) struct Measured {
    pub(super) monitors: Readings,
    pub(super) probes: Readings,
    /// The values of the ledger.
    pub(super) entries: Vec<f64>,
    /// By the number of a boundary's table and that of a field.
    reactions: BTreeMap<(usize, usize), Vec<f64>>,
}

impl<'a> System<'a> {
    pub(super) fn new(problem: &'a FormProblem<'a>, mesh: &Mesh, solver: &Solver) -> Result<Self> {
        let (simulation, plan) = (problem.simulation, &problem.plan);
        let (given, ledger) = (simulation.given(mesh)?, Ledger::new(simulation, mesh)?);
        let stages =
            (0..plan.stages.len()).map(|number| problem.stage(number, &given, &ledger)).collect::<Result<Vec<_>>>()?;
        let steady = |(number, stage): (usize, &Stage)| {
            let new = if stage.clock == Clock::Running { Steady::in_time } else { Steady::new };
            (plan.evolving != Some(number)).then(|| new(&stage.form, solver)).transpose()
        };
        let evolution = plan.evolving.zip(simulation.case.time.as_ref()).map(|(number, time)| {
            Evolution::new(&stages[number].form, solver).map(|evolution| evolution.scheme(time.scheme))
        });
        Ok(Self {
            solvers: stages.iter().enumerate().map(steady).collect::<Result<_>>()?,
            evolution: evolution.transpose()?,
            solutions: stages.iter().map(|_| None).collect(),
            problem,
            ledger,
            given,
            stages,
        })
    }

    /// Gives a stage the latest fields of the others.
    pub(super) fn feed(&mut self, number: usize) -> Result<()> {
        for (name, source) in &self.stages[number].inputs {
            let Some((solution, _)) = &self.solutions[*source] else { continue };
            let components = solution.field(name)?;
            match (&mut self.solvers[number], &mut self.evolution) {
                (Some(steady), _) => steady.set_data(name, &components)?,
                (None, evolution) => evolution.iter_mut().try_for_each(|own| own.set_data(name, &components))?,
            }
        }
        Ok(())
    }

    /// Brings a stage up to date at `time`. The one that evolves is there already.
    pub(super) fn update(&mut self, number: usize, time: f64) -> Result<()> {
        if let Some(evolution) = self.evolution.as_ref().filter(|_| self.solvers[number].is_none()) {
            self.solutions[number] = Some((evolution.solution()?, evolution.report()?));
        } else if self.stages[number].changes() || self.solutions[number].is_none() {
            self.feed(number)?;
            let (steady, clock) =
                (self.solvers[number].as_mut().expect("it does not evolve"), self.stages[number].clock);
            if clock == Clock::Slow {
                steady.set_variable(SLOW_TIME, time)?;
            }
            self.solutions[number] = Some(steady.solve_at(if clock == Clock::Running { time } else { 0.0 })?);
        }
        Ok(())
    }

    /// Solves all stages in turn, and again while they are in a circle that has not settled.
    pub(super) fn solve(&mut self) -> Result<()> {
        let needs_later = |(number, stage): (usize, &Stage)| stage.inputs.iter().any(|&(_, source)| source > number);
        let (is_circular, mut last) = (self.stages.iter().enumerate().any(needs_later), Fields::new());
        for _ in 0..MAX_SWEEPS {
            (0..self.stages.len()).try_for_each(|number| self.update(number, 0.0))?;
            if !is_circular {
                return Ok(());
            }
            let now = self.inputs()?;
            if !last.is_empty() && change(&last, &now)? <= CIRCLE_ERROR {
                return Ok(());
            }
            last = now;
        }
        Err(Cause::IterationLimit.error(format!(
            "the alternating field and the others have not settled after solving each {MAX_SWEEPS} times; check that \
             there is a steady state, or step towards it with [time]"
        )))
    }

    fn solved(&self) -> impl Iterator<Item = (&Stage, &Solution)> {
        self.stages.iter().zip(&self.solutions).filter_map(|(stage, own)| Some((stage, &own.as_ref()?.0)))
    }

    /// The fields that stages take from each other.
    fn inputs(&self) -> Result<Fields> {
        let inputs = self.stages.iter().flat_map(|stage| &stage.inputs);
        let solved = inputs.filter_map(|(name, source)| Some((name, &self.solutions[*source].as_ref()?.0)));
        solved.map(|(name, solution)| Ok((name.clone(), solution.field(name)?))).collect()
    }

    /// The unknowns and the outputs of all stages.
    pub(super) fn fields(&self) -> Result<Fields> {
        let by_stage = self.solved().map(|(_, solution)| solution.fields()).collect::<Result<Vec<_>>>()?;
        Ok(by_stage.into_iter().flatten().collect())
    }

    /// Refuses a field that has fallen below its least value by more than an undershoot.
    fn check_least_values(&self) -> Result<()> {
        let simulation = self.problem.simulation;
        let undershoot = if simulation.case.time.is_some() { UNDERSHOOT_IN_TIME } else { UNDERSHOOT };
        for (number, field) in simulation.tables.fields.iter().enumerate() {
            let solved = &self.solutions[self.problem.plan.stage_of_field(number)];
            let (Some(least), Some((solution, _))) = (&field.value.least, solved) else { continue };
            let margin = least.with(format!("{} - ({})", field.name, least.text));
            let lowest = solution.measure(Monitor::min(margin.expression()))?[0];
            if lowest < 0.0 && -lowest > undershoot * (solution.measure(Monitor::max(margin.expression()))?[0] - lowest)
            {
                return Err(least.place.error(format!(
                    "allows no solution: `{}` would fall {:.4e} below `{}`; lessen what the sinks take out, or refine \
                     the mesh if a few cells undershoot",
                    field.name, -lowest, least.text
                )));
            }
        }
        Ok(())
    }

    /// Refuses a field that has left its range, or has taken a property out of that one's. Complex amplitudes are left
    /// out of the properties.
    pub(super) fn check_bounds(&self) -> Result<()> {
        self.check_least_values()?;
        let (simulation, mut fields) = (self.problem.simulation, Fields::new());
        let named = simulation.bounds.iter().flat_map(|(_, bound)| simulation.tables.fields_in(&bound.value.text));
        for field in BTreeSet::from_iter(named) {
            let table = &simulation.tables.fields[field];
            match &self.solutions[self.problem.plan.stage_of_field(field)] {
                Some((solution, _)) if table.value.frequency.is_none() => {
                    fields.push((table.name.clone(), solution.field(&table.name)?))
                }
                _ => return Ok(()),
            }
        }
        if fields.is_empty() { Ok(()) } else { self.given.check_bounds(simulation, &fields) }
    }

    /// Reactions take a residual, so they are only found if they are `wanted` or are flows.
    pub(super) fn measure(&self, are_reactions_wanted: bool) -> Result<Measured> {
        let mut measured = Measured::new(self.problem, &self.ledger);
        for (stage, solution) in self.solved() {
            measured.add(self.problem, &self.ledger, stage, solution, are_reactions_wanted)?;
        }
        Ok(measured)
    }

    /// That of all stages together.
    pub(super) fn report(&self) -> Report {
        let reports = self.solutions.iter().flatten().map(|(_, report)| report.clone());
        reports.reduce(joined).expect("a stage has been solved")
    }

    /// The report, with the reactions and the probes.
    pub(super) fn outcome(&self, measured: &Measured) -> Result<Outcome> {
        let (tables, mut report) = (&self.problem.simulation.tables, self.report());
        let probed = tables.probed();
        if let Some((solution, _)) = &self.solutions[self.problem.plan.stage_of(tables, &probed.text)] {
            if let Some(exact) = &tables.exact {
                let error = exact.with(format!("norm(({}) - ({}))^2", probed.text, exact.text));
                report.l2_error = Some(solution.measure(Monitor::integral(error.expression()))?[0].sqrt());
            }
            if tables.solution.is_some() && tables.balances.len() == 1 {
                report.integral = Some(solution.measure(Monitor::flow(probed.expression()))?[0]);
            }
        }
        let mut by_table = BTreeMap::<_, Vec<f64>>::new();
        for (&(table, _), sums) in measured.reactions.iter().filter(|(_, sums)| !sums.is_empty()) {
            by_table.entry(tables.boundaries[table].name.clone()).or_default().extend(sums);
        }
        Ok(Outcome {
            reactions: by_table.into_iter().map(|(name, sums)| (name, sums.into())).collect(),
            probes: measured.probes.iter().cloned().collect(),
            ..Outcome::new(report)
        })
    }
}

impl Measured {
    pub(super) fn new(problem: &FormProblem, ledger: &Ledger) -> Self {
        let tables = &problem.simulation.tables;
        Self {
            monitors: tables.monitors.iter().map(|table| (table.name.clone(), Reading::Scalar(0.0))).collect(),
            probes: tables.probes.iter().map(|table| (table.name.clone(), Reading::Scalar(0.0))).collect(),
            entries: ledger.zeros(),
            reactions: BTreeMap::new(),
        }
    }

    /// Adds what one stage has. The reaction of a conserved field is the flow into the mesh.
    pub(super) fn add(
        &mut self,
        problem: &FormProblem,
        ledger: &Ledger,
        stage: &Stage,
        solution: &Solution,
        are_reactions_wanted: bool,
    ) -> Result<()> {
        let (tables, mut of_films) = (&problem.simulation.tables, BTreeMap::new());
        let has_terms = stage.roles.iter().any(|role| matches!(role, Role::Term { .. }));
        let films = if has_terms { solution.film_flows()? } else { Vec::new() };
        let films = HashMap::<_, _>::from_iter(films.iter().map(|own| ((&own.field, &own.boundary), own.flow)));
        for (role, (_, reading)) in stage.roles.iter().zip(solution.monitors()?) {
            match *role {
                Role::Monitor(number) => self.monitors[number].1 = reading,
                Role::Probe(number) => self.probes[number].1 = reading,
                Role::Entry(place, sign) => self.entries[place] += sign * reading.values()[0],
                Role::Term { place, field, patch } => {
                    match films.get(&(&tables.fields[field].name, &ledger.patches[patch].boundary)) {
                        Some(&flow) => _ = of_films.insert(place, flow),
                        None => self.entries[place] += reading.values()[0],
                    }
                }
            }
        }
        of_films.into_iter().for_each(|(place, flow)| self.entries[place] += flow);
        for (&place, flow) in stage.crossings.iter().zip(solution.interface_flows()?.concat()) {
            self.entries[place] += flow;
        }
        let balance = |field| {
            tables.balances.iter().position(|table| table.value.field == field).filter(|_| !self.entries.is_empty())
        };
        // A kind reports only forces.
        let is_wanted = |field: usize| {
            let (table, is_form) = (&tables.fields[field].value, problem.simulation.case.statement.kinds.is_none());
            are_reactions_wanted && (is_form || table.components > 1 || table.is_held)
        };
        let supports = Vec::from_iter(stage.supports.iter().map(|&(patch, field)| (patch, field, balance(field))));
        if !supports.iter().any(|&(_, field, balance)| is_wanted(field) || balance.is_some()) {
            return Ok(());
        }
        for ((patch, field, balance), sums) in supports.into_iter().zip(solution.reactions()?) {
            match (balance, ledger.patches[patch].table) {
                (Some(balance), _) => ledger
                    .place(balance, Item::Flow(patch))
                    .into_iter()
                    .for_each(|place| self.entries[place] -= sums.iter().sum::<f64>()),
                (None, Some(table)) if is_wanted(field) => {
                    let total = self.reactions.entry((table, field)).or_insert_with(|| vec![0.0; sums.len()]);
                    total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
                }
                (None, _) => {}
            }
        }
        Ok(())
    }
}

/// The largest change of any field, over that field's size. The two parts of a complex one share theirs.
fn change(before: &Fields, after: &Fields) -> Result<f64> {
    let mut by_field = BTreeMap::<_, [f64; 2]>::new();
    for ((name, before), (_, after)) in before.iter().zip(after) {
        let whole = crate::case::PARTS.iter().find_map(|part| name.strip_suffix(part)).unwrap_or(name);
        let [change, size] = by_field.entry(whole).or_default();
        for (before, after) in before.iter().zip(after) {
            let (comm, pairs) = (after.space().mesh().comm(), || before.values().iter().zip(after.values()));
            *change = change.max(comm.max(pairs().map(|(a, b)| (b - a).abs()).fold(0.0, f64::max))?);
            *size = size.max(comm.max(pairs().map(|(_, b)| b.abs()).fold(0.0, f64::max))?);
        }
    }
    Ok(by_field.values().map(|[change, size]| change / size.max(f64::MIN_POSITIVE)).fold(0.0, f64::max))
}

/// The report of two stages.
fn joined(mut all: Report, next: Report) -> Report {
    all.unknowns += next.unknowns;
    all.system_size = all.system_size.max(next.system_size);
    if !all.method.ends_with(&next.method) {
        all.method = format!("{}; then {}", all.method, next.method);
    }
    all.notes.extend(next.notes);
    all.iterations += next.iterations;
    all.newton_iterations = all.newton_iterations.into_iter().chain(next.newton_iterations).reduce(|a, b| a + b);
    all.relative_residual = all.relative_residual.max(next.relative_residual);
    all.error_estimate = all.error_estimate.into_iter().chain(next.error_estimate).reduce(f64::max);
    all.residual_history.extend(next.residual_history);
    all.solution_norm2 = all.solution_norm2.hypot(next.solution_norm2);
    all.seconds.assemble += next.seconds.assemble;
    all.seconds.setup += next.seconds.setup;
    all.seconds.solve += next.seconds.solve;
    all.peak_device_bytes = all.peak_device_bytes.max(next.peak_device_bytes);
    all
}
