//! The [`WeakForm`] of one stage. It has the fields of the other stages as data.

use halogrid::{Boundary, Field, Monitor, Result, Space, WeakForm};

use super::FormProblem;
use super::ledger::{Item, Ledger};
use crate::case::{Named, PARTS, Spot, Term, Text};
use crate::given::{Given, Labelled};

pub(super) struct Stage {
    pub(super) form: WeakForm,
    /// The names under which it has the fields of other stages, each with its stage.
    pub(super) inputs: Vec<(String, usize)>,
    /// Whether any of its expressions has t, or data that may change in time.
    pub(super) is_time_dependent: bool,
    /// The numbers of those that it keeps.
    pub(super) balances: Vec<usize>,
    /// What each of the form's monitors is for.
    pub(super) roles: Vec<Role>,
    /// The patch and the field of each of the solution's reactions.
    pub(super) supports: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// One of the case's, by its number.
    Monitor(usize),
    Probe(usize),
    /// It counts in a place of the ledger, with a sign.
    Entry(usize, f64),
}

/// A stage in the making.
struct Builder<'a> {
    problem: &'a FormProblem<'a>,
    ledger: &'a Ledger,
    given: &'a Given,
    number: usize,
    /// All texts that it has taken, with the names that the case has for them.
    texts: Vec<String>,
    /// The form takes its definitions first, as only the texts tell which it needs.
    steps: Vec<Box<dyn FnOnce(WeakForm) -> WeakForm + 'a>>,
    roles: Vec<Role>,
    supports: Vec<(usize, usize)>,
}

impl FormProblem<'_> {
    pub(super) fn stage(&self, number: usize, given: &Given, ledger: &Ledger) -> Result<Stage> {
        let mut builder = Builder {
            problem: self,
            ledger,
            given,
            number,
            texts: Vec::new(),
            steps: Vec::new(),
            roles: Vec::new(),
            supports: Vec::new(),
        };
        builder.add_terms();
        builder.add_conditions();
        builder.add_outputs();
        builder.add_balances();
        builder.finish()
    }

    /// Those of all fields.
    fn spaces<'g>(&self, given: &'g Given) -> Result<&'g [Space]> {
        if let Some(spaces) = given.spaces.get() {
            return Ok(spaces);
        }
        let (simulation, mut spaces) = (self.simulation, Vec::new());
        for (number, Named { place, value: field, .. }) in simulation.tables.fields.iter().enumerate() {
            let space = || {
                let mut space = (field.family)(given.mesh(), field.order)?;
                let tables = simulation.tables.boundaries.iter().zip(&simulation.boundaries);
                let joints = tables.filter(|(table, _)| table.value.contacts.iter().any(|&(own, _)| own == number));
                let joints = Vec::from_iter(joints.map(|(_, boundary)| boundary.clone()));
                if !joints.is_empty() {
                    space = space.cut(&joints)?;
                }
                if field.jumps && simulation.regions.len() > 1 {
                    space = space.cut_between(&Vec::from_iter(simulation.regions.iter().flatten().cloned()))?;
                }
                simulation.tables.quadrature.into_iter().try_fold(space, Space::with_quadrature_degree)
            };
            spaces.push(space().map_err(|error| place.before(error))?);
        }
        Ok(given.spaces.get_or_init(|| spaces))
    }
}

impl<'a> Builder<'a> {
    fn has_field(&self, field: usize) -> bool {
        self.problem.plan.stage_of_field(field) == self.number
    }

    fn has_text(&self, text: &str) -> bool {
        self.problem.plan.stage_of(&self.problem.simulation.tables, text) == self.number
    }

    /// One without a test function goes to the first stage, which says what is wrong with it.
    fn has_term(&self, term: &Term) -> bool {
        let tested = self.problem.simulation.tables.tested_in(term);
        tested.first().map_or(self.number == 0, |&field| self.has_field(field))
    }

    /// Notes a step that uses `text`.
    fn add(&mut self, text: &Text, step: impl FnOnce(WeakForm) -> WeakForm + 'a) {
        self.texts.push(text.text.clone());
        self.steps.push(Box::new(step));
    }

    fn of_boundary(&self, table: usize) -> Labelled<'a> {
        Labelled { definitions: &self.given.boundaries[table], label: (table + 1).to_string() }
    }

    fn of_point(&self, table: usize) -> Labelled<'a> {
        let definitions = &self.problem.simulation.tables.points[table].value.definitions;
        Labelled { definitions, label: format!("p{}", table + 1) }
    }

    fn add_terms(&mut self) {
        let tables = &self.problem.simulation.tables;
        for term in Vec::from_iter(tables.terms.iter().filter(|term| self.has_term(term))) {
            let add = if term.is_energy { WeakForm::energy } else { WeakForm::residual };
            self.add(&term.text, move |form| add(form, term.text.expression()));
        }
        for (number, point) in tables.points.iter().map(|table| &table.value).enumerate() {
            let expression = self.of_point(number).text(&point.residual).expression();
            if self.has_term(&Term { text: point.residual.clone(), is_energy: false }) {
                self.add(&point.residual, move |form| match point.spot {
                    Spot::At(at) => form.residual_at(at, expression),
                    Spot::Along([from, to]) => form.residual_along(from, to, expression),
                });
            }
        }
    }

    fn add_conditions(&mut self) {
        let (tables, mut slides) = (&self.problem.simulation.tables, Vec::new());
        for (number, patch) in self.ledger.patches.iter().enumerate() {
            let Some(index) = patch.table else { continue };
            let (table, names, on) =
                (&tables.boundaries[index].value, self.of_boundary(index), || patch.boundary.clone());
            for value in Vec::from_iter(table.values.iter().filter(|value| self.has_field(value.field))) {
                let expression = names.text(&value.text).expression();
                self.add(&value.text, move |form| form.essential(on(), &value.target, expression));
                self.supports.push((number, value.field));
            }
            for term in Vec::from_iter(table.terms.iter().filter(|term| self.has_term(term))) {
                let (expression, add) = (
                    names.text(&term.text).expression(),
                    if term.is_energy { WeakForm::energy_on } else { WeakForm::residual_on },
                );
                self.add(&term.text, move |form| add(form, on(), expression));
            }
            for (field, text) in Vec::from_iter(table.contacts.iter().filter(|&&(field, _)| self.has_field(field))) {
                let expression = names.text(text).expression();
                self.add(text, move |form| form.contact(on(), &tables.fields[*field].name, expression));
            }
            for &field in Vec::from_iter(table.floating.iter().filter(|&&field| self.has_field(field))) {
                self.steps.push(Box::new(move |form| form.floating(on(), &tables.fields[field].name)));
            }
            for &field in Vec::from_iter(table.sliding.iter().filter(|&&field| self.has_field(field))) {
                self.steps.push(Box::new(move |form| form.slide(on(), &tables.fields[field].name)));
                slides.push((number, field));
            }
        }
        self.supports.extend(slides);
    }

    fn add_monitor(&mut self, role: Role, text: &Text, monitor: Monitor) {
        let name = self.roles.len().to_string();
        self.roles.push(role);
        self.add(text, move |form| form.monitor(&name, monitor));
    }

    fn add_outputs(&mut self) {
        let (simulation, tables) = (self.problem.simulation, &self.problem.simulation.tables);
        for name in Vec::from_iter(tables.smooth.iter().filter(|name| self.has_text(&name.text))) {
            self.add(name, |form| form.smooth(&name.text));
        }
        for output in Vec::from_iter(tables.outputs.iter().filter(|output| self.has_text(&output.value.text))) {
            self.add(&output.value, |form| form.output(&output.name, output.value.expression()));
        }
        for (number, (table, monitor)) in tables.monitors.iter().zip(&simulation.monitors).enumerate() {
            if self.has_text(&table.value.text.text) {
                self.add_monitor(Role::Monitor(number), &table.value.text, monitor.clone());
            }
        }
        let probed = tables.probed();
        if self.has_text(&probed.text) {
            for (number, probe) in tables.probes.iter().enumerate() {
                self.add_monitor(Role::Probe(number), &probed, Monitor::value(probed.expression(), probe.value.0));
            }
            self.texts.extend(tables.solution.iter().chain(&tables.exact).map(|text| text.text.clone()));
        }
        // A parameter that nothing uses is checked too.
        let parameters = Vec::from_iter(tables.parameters.iter().filter(|own| self.has_text(&own.name)));
        self.texts.extend(parameters.into_iter().map(|own| own.name.clone()));
    }

    fn add_balances(&mut self) {
        let (tables, ledger) = (&self.problem.simulation.tables, self.ledger);
        for (number, balance) in tables.balances.iter().map(|table| &table.value).enumerate() {
            let place = |item| ledger.place(number, item);
            let Some((generated, stored)) = place(Item::Generated).zip(place(Item::Stored)) else { continue };
            if !self.has_field(balance.field) {
                continue;
            }
            let (field, flow) = (&tables.fields[balance.field].name, |text: &Text| Monitor::flow(text.expression()));
            let volumes = [
                (&balance.generated, generated, 1.0),
                (&balance.stored, stored, 1.0),
                (&balance.advection, generated, -1.0),
            ];
            for (text, place, sign) in
                volumes.into_iter().filter_map(|(text, place, sign)| Some((text.as_ref()?, place, sign)))
            {
                self.add_monitor(Role::Entry(place, sign), text, flow(text));
            }
            if let (Some(_), Some(outflow)) = (&balance.advection, &balance.outflow) {
                self.add_monitor(
                    Role::Entry(generated, 1.0),
                    outflow,
                    flow(outflow).on(Boundary::OuterExcept(Vec::new())),
                );
            }
            for (index, point) in tables.points.iter().map(|table| &table.value).enumerate() {
                let (Spot::At(at) | Spot::Along([at, _])) = point.spot;
                if let Some(term) = point.residual.tested_with_one(field) {
                    let monitor = Monitor::value(self.of_point(index).text(&term).expression(), at);
                    self.add_monitor(Role::Entry(generated, -1.0), &term, monitor);
                }
            }
            for (index, patch) in ledger.patches.iter().enumerate() {
                let Some(role) = place(Item::Flow(index)).map(|place| Role::Entry(place, 1.0)) else { continue };
                if let Some(outflow) = balance.outflow.as_ref().filter(|_| patch.has_outer_faces) {
                    let outer_part =
                        || Boundary::OuterExcept(vec![Boundary::OuterExcept(vec![patch.boundary.clone()])]);
                    let faces = if patch.has_inner_faces { outer_part() } else { patch.boundary.clone() };
                    self.add_monitor(role, outflow, flow(outflow).on(faces));
                }
                let Some(table) = patch.table else { continue };
                for term in
                    tables.boundaries[table].value.terms.iter().filter_map(|term| term.text.tested_with_one(field))
                {
                    self.add_monitor(
                        role,
                        &term,
                        flow(&self.of_boundary(table).text(&term)).on(patch.boundary.clone()),
                    );
                }
            }
        }
    }

    fn finish(mut self) -> Result<Stage> {
        let (problem, simulation, tables) = (self.problem, self.problem.simulation, &self.problem.simulation.tables);
        let (spaces, own) = (problem.spaces(self.given)?, &problem.plan.stages[self.number]);
        self.texts
            .extend(own.iter().filter_map(|&field| Some(tables.fields[field].value.initial.as_ref()?.text.clone())));
        let names = tables.uses.reach(self.texts.iter().map(String::as_str));
        let mut form = self.given.form(simulation, &names);
        form = (0..tables.boundaries.len()).fold(form, |form, table| self.of_boundary(table).define(form, &names));
        form = (0..tables.points.len()).fold(form, |form, table| self.of_point(table).define(form, &names));

        for (Named { name, value: field, .. }, space) in
            own.iter().map(|&field| (&tables.fields[field], &spaces[field]))
        {
            form = form.vector_field(name, space, field.components);
            form = field.initial.iter().fold(form, |form, initial| form.initial(name, initial.expression()));
            if field.is_held {
                form = form.held(name);
            }
            if let Some(frequency) = field.frequency {
                let parts = PARTS.map(|part| (format!("{name}{part}"), format!("{}({name})", &part[1..])));
                form = parts.into_iter().fold(form.harmonic(frequency), |form, (name, part)| form.define(&name, part));
            }
        }
        let mut inputs = Vec::new();
        for (name, field) in names.iter().filter_map(|name| Some((name, tables.field_of(name)?))) {
            if !self.has_field(field) {
                form = form.data(name, &self.start(name, field, &spaces[field])?);
                inputs.push((name.clone(), problem.plan.stage_of_field(field)));
            }
        }
        let is_time_dependent = names.contains("t") || tables.data.iter().any(|data| names.contains(&data.name));
        let balances =
            (0..tables.balances.len()).filter(|&own| self.has_field(tables.balances[own].value.field)).collect();
        let form = self.steps.into_iter().fold(form, |form, step| step(form));
        Ok(Stage { form, inputs, is_time_dependent, balances, roles: self.roles, supports: self.supports })
    }

    /// What stands for a field of another stage until that is solved: a scalar's initial value if it is needed, or zero.
    fn start(&self, name: &str, field: usize, space: &Space) -> Result<Vec<Field>> {
        let (simulation, Named { name: own, place, value: table }) =
            (self.problem.simulation, &self.problem.simulation.tables.fields[field]);
        if table.frequency.is_some() && name == own {
            return Err(place.error(format!(
                "makes `{name}` a complex amplitude, which the equations of real fields cannot use; give them a real \
                 quantity such as `joule`, or `{name}_real` and `{name}_imag`"
            )));
        }
        let initial = table.initial.as_ref().filter(|_| self.problem.plan.is_circular && table.components == 1);
        let initial = initial.map(|own| {
            self.given.form(simulation, &simulation.tables.uses.reach([&*own.text])).coefficient(own.expression())
        });
        let start = match initial.transpose()?.flatten() {
            Some(initial) => space.interpolate(initial.at_time(0.0))?,
            None => Field::new(space, vec![0.0; space.layout().owned_len()])?,
        };
        Ok(vec![start; table.components])
    }
}
