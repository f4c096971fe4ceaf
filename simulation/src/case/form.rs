//! The tables of a case of the kind `form`, which every other kind is written out as.

use std::path::Path;

use halogrid::{Formula, LookupTable, Mesh, Point, Result, Space};

use super::adapt::Adapt;
use super::scope::Scope;
use super::selection::WHERE;
use super::tree::{Entry, Value, nearest};
use super::{MonitorTable, Named, Source, TEST, Text, Uses, data, named, of_groups, probe};

/// How a space of some order is made.
type Family = fn(&Mesh, usize) -> Result<Space>;

const FAMILIES: [(&str, Family); 4] =
    [("h1", Space::h1), ("hcurl", Space::hcurl), ("hdiv", Space::hdiv), ("l2", Space::l2)];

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

#[derive(Clone)]
pub(crate) struct Term {
    pub(crate) text: Text,
    pub(crate) is_energy: bool,
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) text: Text,
    /// Whether the name stands for the integral of the text over its material or its boundary.
    pub(crate) is_integral: bool,
    /// The value of the text, if that is known without a mesh.
    pub(crate) constant: Option<f64>,
}

pub(crate) struct FieldTable {
    pub(crate) family: Family,
    pub(crate) order: usize,
    pub(crate) components: usize,
    pub(crate) initial: Option<Text>,
    /// Whether a free rigid motion is refused.
    pub(crate) is_held: bool,
    /// Whether it may jump between materials.
    pub(crate) jumps: bool,
    /// In Hz, if the field is a complex amplitude.
    pub(crate) frequency: Option<f64>,
}

/// Each condition comes with the number of its field.
pub(crate) struct BoundaryTable {
    pub(crate) definitions: Vec<Definition>,
    pub(crate) values: Vec<Essential>,
    pub(crate) terms: Vec<Term>,
    pub(crate) sliding: Vec<usize>,
    pub(crate) floating: Vec<usize>,
    /// The conductance across the surface.
    pub(crate) contacts: Vec<(usize, Text)>,
    /// If it is the outer faces that are in none of some other tables, those.
    pub(crate) except: Option<Vec<Named<()>>>,
}

pub(crate) struct Essential {
    pub(crate) field: usize,
    /// The field's name, or that of a component such as `u.x`.
    pub(crate) target: String,
    pub(crate) text: Text,
}

pub(crate) struct PointTable {
    pub(crate) definitions: Vec<Definition>,
    pub(crate) residual: Text,
    pub(crate) spot: Spot,
    /// The fewest coordinates that it was given.
    pub(crate) coordinates: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Spot {
    At(Point),
    Along([Point; 2]),
}

/// A conserved quantity. The equation of its field with the test function 1 says that the flows out of the boundaries
/// add up to what is generated less what is stored.
pub(crate) struct BalanceTable {
    pub(crate) field: usize,
    /// Per volume.
    pub(crate) generated: Option<Text>,
    pub(crate) stored: Option<Text>,
    /// What leaves through any outer face beside its reactions and its terms, per area.
    pub(crate) outflow: Option<Text>,
    /// The term that carries that outflow, unless it is a divergence. What the two differ by counts as generated.
    pub(crate) advection: Option<Text>,
}

#[derive(Clone, Copy)]
pub(crate) struct Modes {
    pub(crate) count: usize,
    pub(crate) near: Option<f64>,
}

/// What the table of a boundary does to the components of the fields, which are numbered from 0.
pub(crate) struct Effect {
    /// Those to which it gives values.
    pub(crate) fixed: Vec<usize>,
    /// Those to whose equations it may add terms.
    pub(crate) loaded: Vec<usize>,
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
                let place = super::Place(format!("{}: the {}", physics.origin, name.replace("_of_", " of a ")));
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
        let is_taken = |name: &str| is_field(name) || self.parameters.iter().any(|own| own.name == name);
        if let Some(data) = self.data.iter().find(|data| is_taken(&data.name)) {
            return Err(data.place.error("has the name of a field or a parameter; choose another"));
        }
        match self.parameters.iter().find(|parameter| parameter.is_integral) {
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
            .chain(self.fields.iter().flat_map(|field| &field.value.initial))
            .chain(self.points.iter().map(|table| &table.value.residual))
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
            Some(ending) => ending.is_empty() || field.value.frequency.is_some() && super::PARTS.contains(&ending),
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

/// The names under which the residual and the energy of each material are defined.
const OF_MATERIAL: [&str; 2] = ["residual_of_material", "energy_of_material"];

/// Each may be a list.
fn terms(residual: Option<&Entry>, energy: Option<&Entry>) -> Result<Vec<Term>> {
    let given =
        [(residual, false), (energy, true)].into_iter().filter_map(|(entry, is_energy)| Some((entry?, is_energy)));
    let items = given.flat_map(|(entry, is_energy)| entry.items().into_iter().map(move |item| (item, is_energy)));
    items.map(|(item, is_energy)| Ok(Term { text: item.text()?, is_energy })).collect()
}

fn material(table: &Entry, scope: &Scope) -> Result<Vec<Definition>> {
    let ([residual, energy, _], mut definitions) = keys_and_definitions(table, ["residual", "energy", WHERE], scope)?;
    for (name, entry) in OF_MATERIAL.into_iter().zip([residual, energy]) {
        definitions.extend(entry.map(Entry::text).transpose()?.map(|text| Definition::of(name, text)));
    }
    Ok(definitions)
}

/// The entry of each of `keys`. Any other defines a name.
fn keys_and_definitions<'a, const N: usize>(
    table: &'a Entry,
    keys: [&str; N],
    scope: &Scope,
) -> Result<([Option<&'a Entry>; N], Vec<Definition>)> {
    let (known, others): (Vec<_>, Vec<_>) =
        table.entries()?.iter().partition(|entry| keys.iter().any(|key| entry.is(key)));
    table.with(Value::Table(known.into_iter().cloned().collect())).pick(keys)?;
    let definition = |entry: &Entry| match &entry.value {
        Value::Table(_) | Value::Flag(_) if entry.find("integral").is_none() => {
            Err(entry.place().error(format!("is unknown; {}", nearest(&entry.key, keys.into_iter()))))
        }
        _ => Definition::new(entry, scope),
    };
    Ok((keys.map(|key| table.find(key)), others.into_iter().map(definition).collect::<Result<_>>()?))
}

fn field_named(entry: &Entry, name: &str, fields: &[Named<FieldTable>]) -> Result<usize> {
    fields.iter().position(|field| field.name == name).ok_or_else(|| {
        entry.place().error(format!("is no field; {}", nearest(name, fields.iter().map(|field| field.name.as_str()))))
    })
}

/// The entry of each field in a table such as `value`. A form of one field need not name it.
fn by_field<'a>(entry: Option<&'a Entry>, fields: &[Named<FieldTable>]) -> Result<Vec<(usize, &'a Entry)>> {
    match (entry, fields) {
        (Some(Entry { value: Value::Table(entries), .. }), _) => {
            entries.iter().map(|entry| Ok((field_named(entry, &entry.key, fields)?, entry))).collect()
        }
        (Some(entry), [_]) => Ok(vec![(0, entry)]),
        (Some(entry), _) => Err(entry.place().error(format!("must name its field; write it as `{}.u = …`", entry.key))),
        (None, _) => Ok(Vec::new()),
    }
}

impl Definition {
    fn new(entry: &Entry, scope: &Scope) -> Result<Self> {
        if !Formula::is_free_name(&entry.key) {
            return Err(entry.place().error(format!("cannot be defined: {NAME_RULE}")));
        }
        let [integral] = if matches!(entry.value, Value::Table(_)) { entry.pick(["integral"])? } else { [None] };
        let (given, name) = (integral.unwrap_or(entry), entry.key.clone());
        Ok(Self { name, text: given.text()?, is_integral: integral.is_some(), constant: scope.constant(&given.value) })
    }

    fn of(name: &str, text: Text) -> Self {
        Self { name: name.into(), text, is_integral: false, constant: None }
    }
}

impl FieldTable {
    fn new(entry: &Entry, scope: &Scope) -> Result<Self> {
        let [space, order, components, initial, held, jumps, frequency] =
            entry.pick(["space", "order", "components", "initial", "held", "jumps", "frequency"])?;
        Ok(Self {
            family: entry.needs(space, "space = \"h1\"")?.one_of(&FAMILIES)?,
            order: order.map_or(Ok(1), |order| scope.count(order, 1..=Space::MAX_ORDER as u32))?,
            components: components.map_or(Ok(1), |components| scope.count(components, 1..=3))?,
            initial: initial.map(Entry::text).transpose()?,
            is_held: held.map_or(Ok(false), Entry::flag)?,
            jumps: jumps.map_or(Ok(false), Entry::flag)?,
            frequency: frequency.map(|frequency| scope.positive(frequency)).transpose()?,
        })
    }
}

impl BoundaryTable {
    fn new(table: &Entry, fields: &[Named<FieldTable>], scope: &Scope) -> Result<Self> {
        let keys = ["value", "residual", "energy", "slide", "floating", "contact", "except", WHERE];
        let ([value, residual, energy, slide, floating, contact, except, _], definitions) =
            keys_and_definitions(table, keys, scope)?;
        let mut values = Vec::new();
        for (field, entry) in by_field(value, fields)? {
            let name = &fields[field].name;
            match &entry.value {
                Value::Table(components) => {
                    for own in components {
                        values.push(Essential { field, target: format!("{name}.{}", own.key), text: own.text()? });
                    }
                }
                _ => values.push(Essential { field, target: name.clone(), text: entry.text()? }),
            }
        }
        let flagged = |entry| -> Result<Vec<usize>> {
            let flags = by_field(entry, fields)?.into_iter().map(|(field, entry)| Ok(entry.flag()?.then_some(field)));
            flags.filter_map(Result::transpose).collect()
        };
        let contacts = by_field(contact, fields)?.into_iter().map(|(field, entry)| Ok((field, entry.text()?)));
        Ok(Self {
            definitions,
            values,
            terms: terms(residual, energy)?,
            sliding: flagged(slide)?,
            floating: flagged(floating)?,
            contacts: contacts.collect::<Result<_>>()?,
            except: except.map(|list| list.items().iter().map(Entry::group).collect()).transpose()?,
        })
    }

    fn texts(&self) -> impl Iterator<Item = &Text> {
        let of_values = self.values.iter().map(|value| &value.text);
        of_values.chain(self.terms.iter().map(|term| &term.text)).chain(self.contacts.iter().map(|(_, text)| text))
    }

    fn effect(&self, tables: &FormTables) -> Effect {
        let tested = self.terms.iter().flat_map(|term| tables.tested_in(term));
        let touched = Vec::from_iter(tested.chain(self.sliding.iter().chain(&self.floating).copied()));
        let fields = tables.fields.iter().enumerate();
        let components = fields
            .flat_map(|(field, own)| ["x", "y", "z"][..own.value.components].iter().map(move |axis| (field, *axis)));
        let (mut fixed, mut loaded) = (Vec::new(), Vec::new());
        for (component, (field, axis)) in components.enumerate() {
            let is_for_it = |value: &Essential| {
                value.field == field
                    && value.target.split_once('.').is_none_or(|(_, letter)| letter.eq_ignore_ascii_case(axis))
            };
            fixed.extend(self.values.iter().any(is_for_it).then_some(component));
            loaded.extend(touched.contains(&field).then_some(component));
        }
        Effect { fixed, loaded }
    }
}

impl PointTable {
    fn new(table: &Entry, scope: &Scope) -> Result<Self> {
        let ([residual, at, from, to], definitions) =
            keys_and_definitions(table, ["residual", "at", "from", "to"], scope)?;
        let (spot, coordinates) = match (at, from, to) {
            (Some(at), None, None) => probe(at, scope).map(|(point, count)| (Spot::At(point), count))?,
            (None, Some(from), Some(to)) => {
                let (from, to) = (probe(from, scope)?, probe(to, scope)?);
                (Spot::Along([from.0, to.0]), from.1.min(to.1))
            }
            _ => return Err(table.place().error("needs `at`, or else `from` and `to`")),
        };
        if let Some(integral) = definitions.iter().find(|definition| definition.is_integral) {
            return Err(integral.text.place.error("is an integral; give it to a material or a boundary"));
        }
        let residual = Text { place: table.place(), ..table.needs(residual, "residual")?.text()? };
        Ok(Self { definitions, residual, spot, coordinates })
    }
}

impl BalanceTable {
    fn new(table: &Entry, fields: &[Named<FieldTable>]) -> Result<Self> {
        let [field, texts @ ..] = table.pick(["field", "generated", "stored", "outflow", "advection"])?;
        let (field, [generated, stored, outflow, advection]) =
            (table.needs(field, "field")?, texts.map(|entry| entry.map(Entry::text).transpose()));
        Ok(Self {
            field: field_named(field, field.word()?, fields)?,
            generated: generated?,
            stored: stored?,
            outflow: outflow?,
            advection: advection?,
        })
    }

    fn texts(&self) -> impl Iterator<Item = &Text> {
        [&self.generated, &self.stored, &self.outflow, &self.advection].into_iter().flatten()
    }
}

impl Modes {
    fn new(table: &Entry, scope: &Scope) -> Result<Self> {
        let [count, near] = table.pick(["count", "near"])?;
        if scope.has_time {
            return Err(table.place().error("cannot go with [time]; leave one out"));
        }
        let near = near.map(|near| scope.number(near, &near.value)).transpose()?;
        Ok(Self { count: scope.count(table.needs(count, "count = 6")?, 1..=200)?, near })
    }
}
