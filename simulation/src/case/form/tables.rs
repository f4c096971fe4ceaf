//! The tables of a form's fields, materials, boundaries, points and balances.

use halogrid::{Expression, Formula, Mesh, Point, Result, Space, WeakForm};

use super::{FormTables, NAME_RULE};
use crate::case::scope::Scope;
use crate::case::selection::WHERE;
use crate::case::tree::{Entry, Value, nearest};
use crate::case::{Named, Text, probe};

/// How a space of some order is made.
type Family = fn(&Mesh, usize) -> Result<Space>;

const FAMILIES: [(&str, Family); 4] =
    [("h1", Space::h1), ("hcurl", Space::hcurl), ("hdiv", Space::hdiv), ("l2", Space::l2)];

#[derive(Clone)]
pub(crate) struct Term {
    pub(crate) text: Text,
    pub(crate) is_energy: bool,
}

#[derive(Clone)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) text: Text,
    /// If the name stands for one number that the text gives over its material or its boundary, which.
    pub(crate) reduction: Option<Reduction>,
    /// The value of the text, if that is known without a mesh.
    pub(crate) constant: Option<f64>,
}

pub(crate) struct FieldTable {
    pub(crate) family: Family,
    pub(crate) order: usize,
    pub(crate) components: usize,
    pub(crate) initial: Option<Text>,
    /// Below this it has no meaning, as a temperature has none below absolute zero.
    pub(crate) least: Option<Text>,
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
    pub(crate) term: Term,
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

/// The names under which the residual and the energy of each material are defined.
pub(super) const OF_MATERIAL: [&str; 2] = ["residual_of_material", "energy_of_material"];

/// Each may be a list.
pub(super) fn terms(residual: Option<&Entry>, energy: Option<&Entry>) -> Result<Vec<Term>> {
    let given =
        [(residual, false), (energy, true)].into_iter().filter_map(|(entry, is_energy)| Some((entry?, is_energy)));
    let items = given.flat_map(|(entry, is_energy)| entry.items().into_iter().map(move |item| (item, is_energy)));
    items.map(|(item, is_energy)| Ok(Term { text: item.text()?, is_energy })).collect()
}

pub(super) fn material(table: &Entry, scope: &Scope) -> Result<Vec<Definition>> {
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
        Value::Table(_) | Value::Flag(_) if entry.find("integral").or(entry.find("arc")).is_none() => {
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reduction {
    Integral,
    /// The length of the arcs that an angle covers.
    Arc,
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
    pub(super) fn new(entry: &Entry, scope: &Scope) -> Result<Self> {
        if !Formula::is_free_name(&entry.key) {
            return Err(entry.place().error(format!("cannot be defined: {NAME_RULE}")));
        }
        let keys = if matches!(entry.value, Value::Table(_)) { entry.pick(["integral", "arc"])? } else { [None; 2] };
        let (given, reduction) = match keys {
            [None, None] => (entry, None),
            [Some(integrand), None] => (integrand, Some(Reduction::Integral)),
            [None, Some(angle)] => (angle, Some(Reduction::Arc)),
            _ => return Err(entry.place().error("has both `integral` and `arc`; give each a name of its own")),
        };
        Ok(Self { name: entry.key.clone(), text: given.text()?, reduction, constant: scope.constant(&given.value) })
    }

    pub(super) fn of(name: &str, text: Text) -> Self {
        Self { name: name.into(), text, reduction: None, constant: None }
    }
}

impl FieldTable {
    pub(super) fn new(entry: &Entry, scope: &Scope) -> Result<Self> {
        let [space, order, components, initial, least, held, jumps, frequency] =
            entry.pick(["space", "order", "components", "initial", "least", "held", "jumps", "frequency"])?;
        Ok(Self {
            family: entry.needs(space, "space = \"h1\"")?.one_of(&FAMILIES)?,
            order: order.map_or(Ok(1), |order| scope.count(order, 1..=Space::MAX_ORDER as u32))?,
            components: components.map_or(Ok(1), |components| scope.count(components, 1..=3))?,
            initial: initial.map(Entry::text).transpose()?,
            least: least.map(Entry::text).transpose()?,
            is_held: held.map_or(Ok(false), Entry::flag)?,
            jumps: jumps.map_or(Ok(false), Entry::flag)?,
            frequency: frequency.map(|frequency| scope.positive(frequency)).transpose()?,
        })
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &Text> {
        self.initial.iter().chain(&self.least)
    }
}

impl BoundaryTable {
    pub(super) fn new(table: &Entry, fields: &[Named<FieldTable>], scope: &Scope) -> Result<Self> {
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

    pub(super) fn texts(&self) -> impl Iterator<Item = &Text> {
        let of_values = self.values.iter().map(|value| &value.text);
        of_values.chain(self.terms.iter().map(|term| &term.text)).chain(self.contacts.iter().map(|(_, text)| text))
    }

    pub(super) fn effect(&self, tables: &FormTables) -> Effect {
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
    pub(super) fn new(table: &Entry, scope: &Scope) -> Result<Self> {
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
        if let Some(integral) = definitions.iter().find(|definition| definition.reduction.is_some()) {
            return Err(integral.text.place.error("is an integral; give it to a material or a boundary"));
        }
        let term = Term { text: table.needs(residual, "residual")?.text()?, is_energy: false };
        Ok(Self { definitions, term, spot, coordinates })
    }
}

impl Spot {
    /// Adds a residual there.
    pub(crate) fn add_to(self, form: WeakForm, residual: Expression) -> WeakForm {
        match self {
            Self::At(point) => form.residual_at(point, residual),
            Self::Along([from, to]) => form.residual_along(from, to, residual),
        }
    }

    pub(crate) fn ends(self) -> [Point; 2] {
        match self {
            Self::At(point) => [point; 2],
            Self::Along(ends) => ends,
        }
    }

    pub(crate) fn middle(self) -> Point {
        let [from, to] = self.ends();
        [0, 1, 2].map(|axis| from[axis].midpoint(to[axis]))
    }
}

impl BalanceTable {
    pub(super) fn new(table: &Entry, fields: &[Named<FieldTable>]) -> Result<Self> {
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

    pub(super) fn texts(&self) -> impl Iterator<Item = &Text> {
        [&self.generated, &self.stored, &self.outflow, &self.advection].into_iter().flatten()
    }
}

impl Modes {
    pub(super) fn new(table: &Entry, scope: &Scope) -> Result<Self> {
        let [count, near] = table.pick(["count", "near"])?;
        if scope.has_time {
            return Err(table.place().error("cannot go with [time]; leave one out"));
        }
        let near = near.map(|near| scope.number(near, &near.value)).transpose()?;
        Ok(Self { count: scope.count(table.needs(count, "count = 6")?, 1..=200)?, near })
    }
}
