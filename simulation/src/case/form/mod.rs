//! The tables of a case of the kind `form`, which every other kind is written out as.

mod tables;

use std::path::Path;

use halogrid::{Formula, LookupTable, Point, Result};

pub(crate) use self::tables::{BalanceTable, BoundaryTable, Definition, Effect, Modes, Reduction, Term};
use self::tables::{FieldTable, OF_MATERIAL, PointTable, material, terms};
use super::adapt::Adapt;
use super::scope::Scope;
use super::selection::WHERE;
use super::tree::{Entry, Place, nearest};
use super::{MonitorTable, Named, PARTS, Source, TEST, Text, Uses, data, named, of_groups, probe};

pub(super) const NAME_RULE: &str =
    "a name is letters, digits and `_`, starts with a letter, and is not x, y, z, t, pi, e or a function's";

pub(crate) struct FormTables {
    pub(crate) terms: Vec<Term>,
    /// The degree of the quadrature, if the case gives one.
    pub(crate) quadrature: Option<usize>,
    pub(crate) fields: Vec<Named<FieldTable>>,
    pub(crate) lookups: Vec<(String, LookupTable)>,
    pub(crate) data: Vec<Named<Source>>,
    pub(crate) parameters: Vec<Definition>,
    pub(crate) materials: Vec<Named<Vec<Definition>>>,
    pub(crate) boundaries: Vec<Named<BoundaryTable>>,
    pub(crate) points: Vec<Named<PointTable>>,
    /// What probes read, and what `exact` is compared with, if that is not the first field.
    pub(crate) solution: Option<Text>,
    pub(crate) exact: Option<Text>,
    /// The one of `[balance]` has no name.
    pub(crate) balances: Vec<Named<BalanceTable>>,
    pub(crate) outputs: Vec<Named<Text>>,
    /// Definitions that are stored as fields, averaged at the nodes.
    pub(crate) smooth: Vec<Text>,
    pub(crate) monitors: Vec<Named<MonitorTable>>,
    /// With as many coordinates as were given.
    pub(crate) probes: Vec<Named<(Point, usize)>>,
    pub(crate) modes: Option<Modes>,
    pub(crate) adapt: Option<Adapt>,
    pub(crate) uses: Uses,
}

impl FormTables {
    /// From the whole case at `path`, whose tables are known ones.
    pub(super) fn new(root: &Entry, path: &Path, scope: &Scope) -> Result<Self> {
        let physics = root.needs(root.find("physics"), "[physics]")?;
        let [_, residual, energy, quadrature, solution, exact] =
            physics.pick(["kind", "residual", "energy", "quadrature", "solution", "exact"])?;
        let output = root.find("output").map(|own| own.pick(["every", "monitors", "probes", "fields", "smooth"]));
        let [_, monitors, probes, outputs, smooth] = output.unwrap_or(Ok([None; 5]))?;
        if let Some(wells) = root.find("wells") {
            return Err(wells.place().error("is for a kind with wells; in a form, give [points] a `residual`"));
        }
        let fields = named(Some(root.needs(root.find("fields"), "[fields]")?), |entry| FieldTable::new(entry, scope))?;
        let mut balances = named(root.find("balances"), |entry| BalanceTable::new(entry, &fields))?;
        if let Some(entry) = root.find("balance") {
            balances.push(Named { name: String::new(), ..entry.named(BalanceTable::new(entry, &fields)?) });
        }
        let mut tables = Self {
            terms: terms(residual, energy)?,
            quadrature: quadrature.map(|degree| scope.count(degree, 0..=40)).transpose()?,
            lookups: scope.tables.clone(),
            data: data::sources(root, path)?,
            parameters: root
                .entries_of("parameters")?
                .iter()
                .map(|entry| Definition::new(entry, scope))
                .collect::<Result<_>>()?,
            materials: of_groups(root.find("materials"), |entry| material(entry, scope))?,
            boundaries: of_groups(root.find("boundaries"), |entry| BoundaryTable::new(entry, &fields, scope))?,
            points: named(root.find("points"), |entry| PointTable::new(entry, scope))?,
            solution: solution.map(Entry::text).transpose()?,
            exact: exact.map(Entry::text).transpose()?,
            outputs: named(outputs, Entry::text)?,
            smooth: smooth.iter().flat_map(|list| list.items()).map(|item| item.text()).collect::<Result<_>>()?,
            monitors: named(monitors, |entry| MonitorTable::new(entry, scope))?,
            probes: named(probes, |entry| probe(entry, scope))?,
            modes: root.find("modes").map(|entry| Modes::new(entry, scope)).transpose()?,
            adapt: root.find("adapt").map(|adapt| Adapt::new(adapt, scope)).transpose()?,
            uses: Uses::default(),
            fields,
            balances,
        };
        if let (Some(_), Some(adapt)) = (tables.modes, root.find("adapt")) {
            return Err(adapt.place().error("cannot go with [modes]; leave one out"));
        }
        tables.add_terms_of_materials(physics);
        if tables.terms.is_empty() || tables.fields.is_empty() {
            return Err(physics.place().error("needs `residual = \"…\"` or `energy = \"…\"`, and a field in [fields]"));
        }
        let mut uses = Uses::default();
        tables
            .parameters
            .iter()
            .chain(tables.local_definitions())
            .for_each(|own| uses.define(&own.name, &own.text.text));
        tables.uses = uses;
        tables.check_names().map(|()| tables)
    }

    /// A material's terms are definitions too, so that they hold only where it counts.
    fn add_terms_of_materials(&mut self, physics: &Entry) {
        for (name, is_energy) in OF_MATERIAL.into_iter().zip([false, true]) {
            if self.local_definitions().any(|definition| definition.name == name) {
                let place = Place(format!("{}: the {}", physics.origin, name.replace("_of_", " of a ")));
                let text = Text { text: name.into(), place };
                self.parameters.push(Definition::of(name, text.with("0".into())));
                self.terms.push(Term { text, is_energy });
            }
        }
    }

    /// Those of the materials, the boundaries and the points.
    fn local_definitions(&self) -> impl Iterator<Item = &Definition> {
        let of_boundaries = self.boundaries.iter().flat_map(|table| &table.value.definitions);
        let of_points = self.points.iter().flat_map(|table| &table.value.definitions);
        self.materials.iter().flat_map(|table| &table.value).chain(of_boundaries).chain(of_points)
    }

    fn check_names(&self) -> Result<()> {
        let is_field = |name: &str| self.fields.iter().any(|field| field.name == name);
        if let Some(output) = self.outputs.iter().find(|output| is_field(&output.name)) {
            return Err(output.place.error("has the name of a field, which the result holds anyway; choose another"));
        }
        let stored = self.outputs.iter().map(|own| own.with(())).chain(self.fields.iter().map(|own| own.with(())));
        for Named { name, place, .. } in stored {
            if !Formula::is_free_name(&name) || ["rank", "material"].contains(&&*name) {
                return Err(place.error(format!("cannot be a field: {NAME_RULE}, and is not `rank` or `material`")));
            }
        }
        let mut initial = self.fields.iter().flat_map(|field| &field.value.initial);
        if let Some(initial) = initial.find(|initial| !self.fields_in(&initial.text).is_empty()) {
            return Err(initial
                .place
                .error("has an initial value that names a field; take that from a result, as [data]"));
        }
        let is_taken = |name: &str| is_field(name) || self.parameters.iter().any(|own| own.name == name);
        if let Some(data) = self.data.iter().find(|data| is_taken(&data.name)) {
            return Err(data.place.error("has the name of a field or a parameter; choose another"));
        }
        match self.parameters.iter().find(|parameter| parameter.reduction.is_some()) {
            Some(parameter) => Err(parameter.text.place.error("is an integral; give it to a material or a boundary")),
            None => Ok(()),
        }
    }

    /// Refuses a name of a material, a boundary or a point that no expression uses, as it is likely misspelt.
    pub(crate) fn check_used(&self) -> Result<()> {
        let of_boundaries = self.boundaries.iter().flat_map(|table| table.value.texts());
        let of_balances = self.balances.iter().flat_map(|table| table.value.texts());
        let texts = (self.terms.iter().map(|term| &term.text))
            .chain(self.parameters.iter().chain(self.local_definitions()).map(|definition| &definition.text))
            .chain(self.fields.iter().flat_map(|field| field.value.texts()))
            .chain(self.points.iter().map(|table| &table.value.term.text))
            .chain(self.outputs.iter().map(|output| &output.value))
            .chain(self.monitors.iter().map(|monitor| &monitor.value.text))
            .chain(self.smooth.iter().chain(&self.solution).chain(&self.exact))
            .chain(of_boundaries.chain(of_balances));
        let used = Uses::default().reach(texts.map(|text| &*text.text));
        let Some(unused) = self.local_definitions().find(|definition| !used.contains(&definition.name)) else {
            return Ok(());
        };
        let known = used.iter().map(String::as_str).filter(|name| Formula::is_free_name(name));
        let advice = nearest(&unused.name, known.chain(["residual", "energy", "value", WHERE]));
        Err(unused.text.place.error(format!("is a name that no expression uses; {advice}")))
    }

    /// The tables of the materials, and whether each gives anything.
    pub(crate) fn material_tables(&self) -> Vec<Named<bool>> {
        self.materials.iter().map(|table| table.with(!table.value.is_empty())).collect()
    }

    pub(crate) fn effects(&self) -> Vec<Named<Effect>> {
        self.boundaries.iter().map(|table| table.with(table.value.effect(self))).collect()
    }

    /// The field that a name stands for, also as a part of a complex one.
    pub(crate) fn field_of(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| match name.strip_prefix(&field.name) {
            Some(ending) => ending.is_empty() || field.value.frequency.is_some() && PARTS.contains(&ending),
            None => false,
        })
    }

    /// The fields that a text depends on.
    pub(crate) fn fields_in(&self, text: &str) -> Vec<usize> {
        self.uses.reach([text]).iter().filter_map(|name| self.field_of(name)).collect()
    }

    /// The fields to whose equations a term adds.
    pub(crate) fn tested_in(&self, term: &Term) -> Vec<usize> {
        let reached = self.uses.reach([&*term.text.text]);
        if term.is_energy || reached.contains(TEST) {
            return self.fields_in(&term.text.text);
        }
        reached.iter().filter_map(|name| name.strip_prefix(TEST)).flat_map(|name| self.fields_in(name)).collect()
    }

    /// What probes read.
    pub(crate) fn probed(&self) -> Text {
        let Named { name, place, .. } = &self.fields[0];
        self.solution.clone().unwrap_or_else(|| Text { text: name.clone(), place: place.clone() })
    }
}
