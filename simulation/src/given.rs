//! What a case gives, on one mesh: its data, the integrals that its names stand for, and the spaces of its fields.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use halogrid::linalg::{Assembler, State};
use halogrid::{Device, Field, Mesh, Monitor, Result, Space, WeakForm};

use crate::Simulation;
use crate::case::{Bound, BuiltInTables, Definition, Named, Reduction, Text, renamed};

/// Names that no case can have by chance.
const UNKNOWN: &str = "unknown__";
const MEASURED: &str = "measured__";

pub(crate) struct Given {
    /// It has the tables and the data.
    bare: WeakForm,
    /// The names of the data that follow a series in time.
    pub(crate) series: Vec<String>,
    /// The definitions of each material and each boundary, with numbers for their integrals.
    pub(crate) materials: Vec<Vec<Definition>>,
    pub(crate) boundaries: Vec<Vec<Definition>>,
    pub(crate) spaces: OnceCell<Vec<Space>>,
    pub(crate) built_in: OnceCell<BuiltInTables>,
}

impl Given {
    /// Collective.
    pub(crate) fn new(simulation: &Simulation, mesh: &Mesh) -> Result<Self> {
        let (case, tables) = (simulation.case, &simulation.tables);
        let mut bare = if case.is_axisymmetric() { WeakForm::new(mesh).axisymmetric() } else { WeakForm::new(mesh) };
        for (name, table) in &tables.lookups {
            bare = bare.table(name, table);
        }
        let (mut series, order) = (Vec::new(), tables.fields.iter().map(|field| field.value.order).fold(1, usize::max));
        for Named { name, place, value: source } in &tables.data {
            let times = source.times(mesh.comm()).map_err(|error| place.before(error))?.filter(|_| case.is_transient());
            let is_function_of_time = source.is_function_of_time(&case.supplied);
            if is_function_of_time && !case.is_transient() {
                return Err(place.error("depends on t, but the case is steady; add [time], or leave t out"));
            }
            series.extend((times.is_some() || is_function_of_time).then(|| name.clone()));
            bare = source.add_to(bare, name, times, &case.supplied, order).map_err(|error| place.before(error))?;
        }
        let mut given = Self {
            bare,
            series,
            materials: tables.materials.iter().map(|table| table.value.clone()).collect(),
            boundaries: tables.boundaries.iter().map(|table| table.value.definitions.clone()).collect(),
            spaces: OnceCell::new(),
            built_in: OnceCell::new(),
        };
        given.integrate(simulation).map(|()| given)
    }

    pub(crate) fn mesh(&self) -> &Mesh {
        self.bare.mesh()
    }

    /// Puts the value of each integral and each arc in its place.
    fn integrate(&mut self, simulation: &Simulation) -> Result<()> {
        let integrals = integrals_in(&self.materials);
        for (name, reduction) in BTreeSet::from_iter(integrals.iter().map(|(_, _, own)| (&own.name, own.reduction))) {
            let own = || integrals.iter().filter(|(_, _, own)| (&own.name, own.reduction) == (name, reduction));
            let texts = Vec::from_iter(own().map(|(material, _, definition)| (*material, &definition.text)));
            let form = self.measuring(simulation, &texts, "0");
            let values =
                if reduction == Some(Reduction::Arc) { form.arcs(MEASURED) } else { form.integrals(MEASURED) }?;
            own().for_each(|&(material, at, _)| {
                self.materials[material][at].text.text = format!("{:?}", values[material])
            });
        }
        for (boundary, at, Definition { text, constant, reduction, .. }) in integrals_in(&self.boundaries) {
            if reduction == Some(Reduction::Arc) {
                return Err(text.place.error("is an arc; give it to a material"));
            }
            let refusal = || text.place.error("is no constant, which the integral over a boundary must be");
            let value = constant.ok_or_else(refusal)? * self.bare.area(simulation.boundaries[boundary].clone())?;
            self.boundaries[boundary][at].text.text = format!("{value:?}");
        }
        Ok(())
    }

    /// A form with only the tables and the data.
    pub(crate) fn bare(&self) -> WeakForm {
        self.bare.clone()
    }

    /// That with the definitions among the `names`.
    pub(crate) fn form(&self, simulation: &Simulation, names: &BTreeSet<String>) -> WeakForm {
        self.with_definitions(self.bare(), simulation, names)
    }

    /// Adds the parameters and the materials, with only the definitions among the `names`.
    pub(crate) fn with_definitions(
        &self,
        form: WeakForm,
        simulation: &Simulation,
        names: &BTreeSet<String>,
    ) -> WeakForm {
        self.with_materials(with_parameters(form, simulation, names), simulation, names, |_| None)
    }

    /// Each material may define what is measured.
    fn with_materials(
        &self,
        mut form: WeakForm,
        simulation: &Simulation,
        names: &BTreeSet<String>,
        measured: impl Fn(usize) -> Option<Text>,
    ) -> WeakForm {
        for (material, (region, definitions)) in simulation.regions.iter().zip(&self.materials).enumerate() {
            let wanted = definitions.iter().filter(|own| names.contains(&own.name));
            let measured = measured(material).map(|text| (MEASURED, text.expression()));
            form = form
                .with_material(region.clone(), wanted.map(|own| (&*own.name, own.text.expression())).chain(measured));
        }
        form
    }

    /// A form in which what is measured is one of the `texts` in each of their materials, which ascend, and is
    /// `elsewhere` in the others.
    fn measuring(&self, simulation: &Simulation, texts: &[(usize, &Text)], elsewhere: &str) -> WeakForm {
        let names = simulation.tables.uses.reach(texts.iter().map(|(_, text)| &*text.text));
        let of = |material| Some(texts[texts.binary_search_by_key(&material, |&(own, _)| own).ok()?].1.clone());
        let form = with_parameters(self.bare(), simulation, &names).define(MEASURED, elsewhere);
        self.with_materials(form, simulation, &names, of)
    }

    /// The `monitor` of that, which may name these `fields`.
    fn measure(
        &self,
        simulation: &Simulation,
        texts: &[(usize, &Text)],
        elsewhere: &str,
        fields: &[(String, Vec<Field>)],
        monitor: Monitor,
    ) -> Result<f64> {
        let form = self.measuring(simulation, texts, elsewhere);
        let form = fields.iter().fold(form, |form, (name, components)| form.data(name, components));
        // A form needs a field with an equation. This one is never assembled.
        let form = form.field(UNKNOWN, &Space::l2(self.mesh(), 1)?).residual(format!("{UNKNOWN}*test({UNKNOWN})"));
        let assembler = Assembler::new(&form, &Device::cpu(), simulation.case.is_transient())?;
        Ok(assembler.measure(monitor, State::steady(&assembler.initial()?))?[0])
    }

    /// The density of sources that is constant in each cell, and that puts there what the terms at points do. Those are
    /// in the equation of one `field`.
    pub(crate) fn point_sources(&self, simulation: &Simulation, field: &str) -> Result<Field> {
        let (tables, space) = (&simulation.tables, Space::l2(self.mesh(), 1)?);
        let names = tables.uses.reach(tables.points.iter().map(|point| &*point.value.term.text.text));
        let mut form =
            with_parameters(self.bare(), simulation, &names).field(field, &space).energy(format!("{field}^2/2"));
        for (number, point) in tables.points.iter().map(|table| &table.value).enumerate() {
            let own = Labelled { definitions: &point.definitions, label: number.to_string() };
            form = point.spot.add_to(own.define(form, &names), own.text(&point.term.text).expression());
        }
        let assembler = Assembler::new(&form, &Device::cpu(), false)?;
        let (zero, one) = (assembler.initial()?, assembler.mask());
        let [losses, volumes] =
            [assembler.residual(State::steady(&zero))?, assembler.product(State::steady(&zero), one)?];
        Field::new(&space, losses.iter().zip(volumes.iter()).map(|(loss, volume)| -loss / volume).collect())
    }

    /// Refuses a property that leaves its range somewhere. Without `fields`, only those that name none are checked, and
    /// else only the others.
    pub(crate) fn check_bounds(&self, simulation: &Simulation, fields: &[(String, Vec<Field>)]) -> Result<()> {
        let tables = &simulation.tables;
        let is_due = |bound: &Bound| tables.fields_in(&bound.value.text).is_empty() == fields.is_empty();
        let bounds = Vec::from_iter(simulation.bounds.iter().filter(|(_, bound)| is_due(bound)));
        // The least distance of any of them from the ends of its range. It is negative beyond those.
        let margin = |bounds: &[&(usize, Bound)]| {
            let of_material = |own: &[&(usize, Bound)]| {
                let margins = own.iter().map(|(_, Bound { value, range })| match range.high {
                    f64::INFINITY => format!("({}) - {:?}", value.text, range.low),
                    high => format!("min(({0}) - {1:?}, {high:?} - ({0}))", value.text, range.low),
                });
                (own[0].0, own[0].1.value.with(margins.reduce(|a, b| format!("min({a}, {b})")).unwrap_or_default()))
            };
            let texts = Vec::from_iter(bounds.chunk_by(|a, b| a.0 == b.0).map(of_material));
            let texts = Vec::from_iter(texts.iter().map(|(material, text)| (*material, text)));
            self.measure(simulation, &texts, "1", fields, Monitor::min(MEASURED))
        };
        let is_sound = |bounds: &[_]| bounds.is_empty() || margin(bounds).is_ok_and(|margin| margin >= 0.0);
        let mut suspects = &bounds[..];
        if is_sound(suspects) {
            return Ok(());
        }
        while suspects.len() > 1 {
            let (first, second) = suspects.split_at(suspects.len() / 2);
            suspects = if is_sound(first) { second } else { first };
        }
        let (material, Bound { value, range }) = suspects[0];
        let extreme = |monitor, elsewhere| self.measure(simulation, &[(*material, value)], elsewhere, fields, monitor);
        let least = extreme(Monitor::min(MEASURED), "1e300")?;
        let worst = if least < range.low || range.high.is_infinite() {
            least
        } else {
            extreme(Monitor::max(MEASURED), "-1e300")?
        };
        let when = if fields.is_empty() { "in a part of its material" } else { "for the solution" };
        Err(value.place.error(format!("is {worst:.6e} {when}; it must be {range}")))
    }
}

/// Adds those among the `names`.
pub(crate) fn with_parameters(form: WeakForm, simulation: &Simulation, names: &BTreeSet<String>) -> WeakForm {
    let parameters = simulation.tables.parameters.iter().filter(|own| names.contains(&own.name));
    parameters.fold(form, |form, own| form.define(&own.name, own.text.expression()))
}

/// Each with the number of its table, and its place there.
fn integrals_in(tables: &[Vec<Definition>]) -> Vec<(usize, usize, Definition)> {
    let all = tables
        .iter()
        .enumerate()
        .flat_map(|(table, own)| own.iter().enumerate().map(move |(at, own)| (table, at, own)));
    all.filter(|(_, _, own)| own.reduction.is_some()).map(|(table, at, own)| (table, at, own.clone())).collect()
}

/// The names of a boundary or a point. A form has no such scopes, so they end in the `label` of their table.
pub(crate) struct Labelled<'a> {
    pub(crate) definitions: &'a [Definition],
    pub(crate) label: String,
}

impl Labelled<'_> {
    pub(crate) fn text(&self, text: &Text) -> Text {
        let is_own = |name: &str| self.definitions.iter().any(|own| own.name == name);
        text.with(renamed(&text.text, &|name| is_own(name).then(|| format!("{name}__{}", self.label))))
    }

    /// Adds those among the `names`.
    pub(crate) fn define(&self, form: WeakForm, names: &BTreeSet<String>) -> WeakForm {
        let wanted = self.definitions.iter().filter(|own| names.contains(&own.name));
        wanted.fold(form, |form, own| {
            form.define(&format!("{}__{}", own.name, self.label), self.text(&own.text).expression())
        })
    }
}
