//! The [`WeakForm`] of one stage. It has the fields of the other stages as data.

use halogrid::{Boundary, Expression, Field, Monitor, Result, Space, WeakForm};

use super::FormProblem;
use super::ledger::{Item, Ledger};
use crate::case::{BalanceTable, Named, PARTS, Term, Text};
use crate::given::{Given, Labelled};

pub(super) struct Stage {
    pub(super) form: WeakForm,
    /// The names under which it has the fields of other stages, each with its stage.
    pub(super) inputs: Vec<(String, usize)>,
    pub(super) clock: Clock,
    /// The numbers of the balances of its fields.
    pub(super) balances: Vec<usize>,
    /// What each of the form's monitors is for.
    pub(super) roles: Vec<Role>,
    /// The patch and the field of each of the solution's reactions.
    pub(super) supports: Vec<(usize, usize)>,
    /// The place in the ledger of each of its flows across interfaces.
    pub(super) crossings: Vec<usize>,
}

/// How a stage sees the time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    /// None of its expressions has t, or data that change in time.
    Stopped,
    Running,
    /// A complex amplitude has no time of its own, so its t is the variable [`SLOW_TIME`].
    Slow,
}

pub(super) const SLOW_TIME: &str = "time__";

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// One of the case's, by its number.
    Monitor(usize),
    Probe(usize),
    /// It counts in a place of the ledger, with a sign.
    Entry(usize, f64),
    /// A term of a field's equation on a patch. It counts in a place of the ledger, unless a strong film hides it.
    Term {
        place: usize,
        field: usize,
        patch: usize,
    },
}

/// A stage in the making.
struct Builder<'a> {
    problem: &'a FormProblem<'a>,
    ledger: &'a Ledger,
    given: &'a Given,
    number: usize,
    /// All texts that it has taken, which tell the definitions and the fields that it needs.
    texts: Vec<String>,
    roles: Vec<Role>,
    supports: Vec<(usize, usize)>,
    crossings: Vec<usize>,
}

impl Stage {
    /// Whether its solution may differ from one solve to the next.
    pub(super) fn changes(&self) -> bool {
        self.clock != Clock::Stopped || !self.inputs.is_empty()
    }
}

impl FormProblem<'_> {
    pub(super) fn stage(&self, number: usize, given: &Given, ledger: &Ledger) -> Result<Stage> {
        let mut builder = Builder {
            problem: self,
            ledger,
            given,
            number,
            texts: Vec::new(),
            roles: Vec::new(),
            supports: Vec::new(),
            crossings: Vec::new(),
        };
        let mut form = builder.with_terms(given.bare());
        form = builder.with_conditions(form);
        form = builder.with_outputs(form);
        form = builder.with_balances(form);
        builder.finish(form)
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

    /// Notes a text, which may have the `names` of a boundary or a point.
    fn take(&mut self, text: &Text, names: Option<&Labelled>) -> Expression {
        self.texts.push(text.text.clone());
        names.map_or_else(|| text.expression(), |names| names.text(text).expression())
    }

    fn of_boundary(&self, table: usize) -> Labelled<'a> {
        Labelled { definitions: &self.given.boundaries[table], label: (table + 1).to_string() }
    }

    fn of_point(&self, table: usize) -> Labelled<'a> {
        let definitions = &self.problem.simulation.tables.points[table].value.definitions;
        Labelled { definitions, label: format!("p{}", table + 1) }
    }

    fn with_terms(&mut self, mut form: WeakForm) -> WeakForm {
        let tables = &self.problem.simulation.tables;
        for term in &tables.terms {
            if self.has_term(term) {
                let expression = self.take(&term.text, None);
                form = if term.is_energy { form.energy(expression) } else { form.residual(expression) };
            }
        }
        for (number, point) in tables.points.iter().map(|table| &table.value).enumerate() {
            if self.has_term(&point.term) {
                form = point.spot.add_to(form, self.take(&point.term.text, Some(&self.of_point(number))));
            }
        }
        form
    }

    fn with_conditions(&mut self, mut form: WeakForm) -> WeakForm {
        let (tables, mut slides) = (&self.problem.simulation.tables, Vec::new());
        let (own, name) = (&self.problem.plan.stages[self.number], |field: usize| &tables.fields[field].name);
        for (number, patch) in self.ledger.patches.iter().enumerate() {
            let Some(index) = patch.table else { continue };
            let (table, names, on) =
                (&tables.boundaries[index].value, &self.of_boundary(index), || patch.boundary.clone());
            for value in table.values.iter().filter(|value| own.contains(&value.field)) {
                form = form.essential(on(), &value.target, self.take(&value.text, Some(names)));
                self.supports.push((number, value.field));
            }
            for term in &table.terms {
                if self.has_term(term) {
                    let expression = self.take(&term.text, Some(names));
                    form = if term.is_energy {
                        form.energy_on(on(), expression)
                    } else {
                        form.residual_on(on(), expression)
                    };
                }
            }
            for (field, text) in table.contacts.iter().filter(|(field, _)| own.contains(field)) {
                form = form.contact(on(), name(*field), self.take(text, Some(names)));
            }
            for &field in table.floating.iter().filter(|field| own.contains(field)) {
                form = form.floating(on(), name(field));
            }
            for &field in table.sliding.iter().filter(|field| own.contains(field)) {
                form = form.slide(on(), name(field));
                slides.push((number, field));
            }
        }
        self.supports.extend(slides);
        form
    }

    fn with_monitors(&mut self, form: WeakForm, monitors: Vec<(Role, Monitor)>) -> WeakForm {
        monitors.into_iter().fold(form, |form, (role, monitor)| {
            self.roles.push(role);
            form.monitor(&self.roles.len().to_string(), monitor)
        })
    }

    fn with_outputs(&mut self, mut form: WeakForm) -> WeakForm {
        let (simulation, tables, mut monitors) = (self.problem.simulation, &self.problem.simulation.tables, Vec::new());
        for name in &tables.smooth {
            if self.has_text(&name.text) {
                self.texts.push(name.text.clone());
                form = form.smooth(&name.text);
            }
        }
        for Named { name, value, .. } in &tables.outputs {
            if self.has_text(&value.text) {
                form = form.output(name, self.take(value, None));
            }
        }
        for (number, (table, monitor)) in tables.monitors.iter().zip(&simulation.monitors).enumerate() {
            if self.has_text(&table.value.text.text) {
                self.texts.push(table.value.text.text.clone());
                monitors.push((Role::Monitor(number), monitor.clone()));
            }
        }
        let probed = tables.probed();
        if self.has_text(&probed.text) {
            let (expression, points) = (self.take(&probed, None), tables.probes.iter().map(|probe| probe.value.0));
            monitors.extend((0..).map(Role::Probe).zip(points.map(|point| Monitor::value(expression.clone(), point))));
            self.texts.extend(tables.exact.iter().map(|exact| exact.text.clone()));
        }
        // A parameter that nothing uses is checked too.
        for parameter in &tables.parameters {
            if self.has_text(&parameter.name) {
                self.texts.push(parameter.name.clone());
            }
        }
        self.with_monitors(form, monitors)
    }

    fn with_balances(&mut self, mut form: WeakForm) -> WeakForm {
        let mut monitors = Vec::new();
        for (number, table) in self.problem.simulation.tables.balances.iter().enumerate() {
            if self.has_field(table.value.field) {
                monitors.extend(self.sources(number, &table.value));
                monitors.extend(self.flows(number, &table.value));
                form = self.with_interfaces(form, number, &table.value);
            }
        }
        self.with_monitors(form, monitors)
    }

    fn with_interfaces(&mut self, form: WeakForm, number: usize, balance: &BalanceTable) -> WeakForm {
        let mut surfaces = Vec::new();
        for (index, (_, surface)) in self.ledger.interfaces.iter().enumerate() {
            if let Some(place) = self.ledger.place(number, Item::Across(index)) {
                self.crossings.push(place);
                surfaces.push(surface.clone());
            }
        }
        if surfaces.is_empty() {
            return form;
        }
        let carried = balance.outflow.as_ref().map(|outflow| self.take(outflow, None));
        form.interfaces(&self.problem.simulation.tables.fields[balance.field].name, surfaces, carried)
    }

    /// The monitors of what is generated and stored in the balance with this `number`.
    fn sources(&mut self, number: usize, balance: &BalanceTable) -> Vec<(Role, Monitor)> {
        let (tables, place) = (&self.problem.simulation.tables, |item| self.ledger.place(number, item));
        let Some((generated, stored)) = place(Item::Generated).zip(place(Item::Stored)) else { return Vec::new() };
        let (gain, loss, mut monitors) = (Role::Entry(generated, 1.0), Role::Entry(generated, -1.0), Vec::new());
        for (role, text) in
            [(gain, &balance.generated), (loss, &balance.advection), (Role::Entry(stored, 1.0), &balance.stored)]
        {
            monitors.extend(text.as_ref().map(|text| (role, Monitor::flow(self.take(text, None)))));
        }
        if let (Some(_), Some(outflow)) = (&balance.advection, &balance.outflow) {
            monitors.push((gain, Monitor::flow(self.take(outflow, None)).on(Boundary::OuterExcept(Vec::new()))));
        }
        for (index, point) in tables.points.iter().map(|table| &table.value).enumerate() {
            if let Some(term) = point.term.text.tested_with_one(&tables.fields[balance.field].name) {
                monitors
                    .push((loss, Monitor::value(self.take(&term, Some(&self.of_point(index))), point.spot.middle())));
            }
        }
        monitors
    }

    /// The same for its flows, without the reactions.
    fn flows(&mut self, number: usize, balance: &BalanceTable) -> Vec<(Role, Monitor)> {
        let (tables, mut monitors) = (&self.problem.simulation.tables, Vec::new());
        for (index, patch) in self.ledger.patches.iter().enumerate() {
            let Some(place) = self.ledger.place(number, Item::Flow(index)) else { continue };
            let (role, all) = (Role::Entry(place, 1.0), || patch.boundary.clone());
            if let Some(outflow) = balance.outflow.as_ref().filter(|_| patch.has_outer_faces) {
                let outer = if patch.has_inner_faces {
                    Boundary::OuterExcept(vec![Boundary::OuterExcept(vec![all()])])
                } else {
                    all()
                };
                monitors.push((role, Monitor::flow(self.take(outflow, None)).on(outer)));
            }
            let Some(table) = patch.table else { continue };
            let (field, names) = (&tables.fields[balance.field].name, self.of_boundary(table));
            let role = Role::Term { place, field: balance.field, patch: index };
            for term in tables.boundaries[table].value.terms.iter().filter_map(|term| term.text.tested_with_one(field))
            {
                monitors.push((role, Monitor::flow(self.take(&term, Some(&names))).on(all())));
            }
        }
        monitors
    }

    fn finish(mut self, mut form: WeakForm) -> Result<Stage> {
        let (problem, simulation, tables) = (self.problem, self.problem.simulation, &self.problem.simulation.tables);
        let (spaces, own) = (problem.spaces(self.given)?, &problem.plan.stages[self.number]);
        self.texts.extend(own.iter().flat_map(|&field| tables.fields[field].value.texts()).map(|own| own.text.clone()));
        let names = tables.uses.reach(self.texts.iter().map(String::as_str));
        form = self.given.with_definitions(form, simulation, &names);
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
        let clock = match names.contains("t") && simulation.case.is_transient() {
            _ if self.given.series.iter().any(|data| names.contains(data)) => Clock::Running,
            false => Clock::Stopped,
            true if tables.fields[own[0]].value.frequency.is_some() => Clock::Slow,
            true => Clock::Running,
        };
        if clock == Clock::Slow {
            form = form.variable(SLOW_TIME, 0.0).define("t", SLOW_TIME);
        }
        let balances =
            (0..tables.balances.len()).filter(|&own| self.has_field(tables.balances[own].value.field)).collect();
        Ok(Stage {
            form,
            inputs,
            clock,
            balances,
            roles: self.roles,
            supports: self.supports,
            crossings: self.crossings,
        })
    }

    /// What stands for a field of another stage until that is solved: the initial value of a later scalar, or zero.
    fn start(&self, name: &str, field: usize, space: &Space) -> Result<Vec<Field>> {
        let (simulation, Named { name: own, place, value: table }) =
            (self.problem.simulation, &self.problem.simulation.tables.fields[field]);
        if table.frequency.is_some() && name == own {
            return Err(place.error(format!(
                "makes `{name}` a complex amplitude, which the equations of real fields cannot use; give them a real \
                 quantity such as `joule`, or `{name}_real` and `{name}_imag`"
            )));
        }
        let is_later = self.problem.plan.stage_of_field(field) > self.number;
        let initial = table.initial.as_ref().filter(|_| is_later && table.components == 1);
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
