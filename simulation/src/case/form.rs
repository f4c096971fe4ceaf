//! The tables of a case of the kind `form`.

use halogrid::{Expression, Formula, Mesh, Result, Space};

use super::quantity::Scope;
use super::selection::WHERE;
use super::tree::{Entry, Value, nearest};
use super::{Effect, Named, named, of_groups};

/// How a space of some order is made.
type Family = fn(&Mesh, usize) -> Result<Space>;

const FAMILIES: [(&str, Family); 4] =
    [("h1", Space::h1), ("hcurl", Space::hcurl), ("hdiv", Space::hdiv), ("l2", Space::l2)];

pub(crate) struct FormTables {
    pub(crate) terms: Terms,
    /// The degree of the quadrature, if the case gives one.
    pub(crate) quadrature: Option<usize>,
    pub(crate) fields: Vec<Named<FieldTable>>,
    pub(crate) materials: Vec<Named<MaterialTable>>,
    pub(crate) boundaries: Vec<Named<BoundaryTable>>,
    pub(crate) outputs: Vec<Named<Expression>>,
    pub(crate) modes: Option<Modes>,
}

pub(crate) struct Terms {
    pub(crate) residual: Option<Expression>,
    pub(crate) energy: Option<Expression>,
}

pub(crate) struct FieldTable {
    pub(crate) family: Family,
    pub(crate) order: usize,
    pub(crate) components: usize,
    pub(crate) initial: Option<Expression>,
}

pub(crate) struct MaterialTable {
    pub(crate) definitions: Vec<(String, Expression)>,
    pub(crate) terms: Terms,
}

pub(crate) struct BoundaryTable {
    pub(crate) values: Vec<Essential>,
    pub(crate) terms: Terms,
}

pub(crate) struct Essential {
    pub(crate) field: usize,
    /// The field's name, or that of a component such as `u.x`.
    pub(crate) target: String,
    pub(crate) expression: Expression,
}

#[derive(Clone, Copy)]
pub(crate) struct Modes {
    pub(crate) count: usize,
    pub(crate) near: Option<f64>,
}

impl FormTables {
    /// From the whole case, whose tables are known ones.
    pub(super) fn new(root: &Entry, physics: &Entry, scope: &Scope) -> Result<Self> {
        let [_, residual, energy, quadrature] = physics.pick(["kind", "residual", "energy", "quadrature"])?;
        let [_, _, outputs] =
            root.find("output").map_or(Ok([None; 3]), |own| own.pick(["every", "monitors", "fields"]))?;
        let fields = named(Some(root.needs(root.find("fields"), "[fields]")?), |entry| FieldTable::new(entry, scope))?;
        let outputs = named(outputs, Entry::expression)?;
        if let Some(output) = outputs.iter().find(|output| fields.iter().any(|field| field.name == output.name)) {
            return Err(output.place.error("has the name of a field, which the result holds anyway; choose another"));
        }
        for Named { name, place, .. } in
            outputs.iter().map(|own| own.with(())).chain(fields.iter().map(|own| own.with(())))
        {
            if !Formula::is_free_name(&name) || ["rank", "material"].contains(&&*name) {
                return Err(place.error(format!("cannot be a field: {NAME_RULE}, and is not `rank` or `material`")));
            }
        }
        let tables = Self {
            terms: Terms::new(residual, energy)?,
            quadrature: quadrature.map(|degree| scope.count(degree, 0..=40)).transpose()?,
            materials: of_groups(root.find("materials"), MaterialTable::new)?,
            boundaries: of_groups(root.find("boundaries"), |entry| BoundaryTable::new(entry, &fields))?,
            modes: root.find("modes").map(|entry| Modes::new(entry, scope)).transpose()?,
            fields,
            outputs,
        };
        if !tables.terms.is_given() && !tables.materials.iter().any(|material| material.value.terms.is_given()) {
            return Err(physics.place().error("needs `residual = \"…\"` or `energy = \"…\"`"));
        }
        Ok(tables)
    }
}

pub(super) const NAME_RULE: &str =
    "a name is letters, digits and `_`, starts with a letter, and is not x, y, z, t, pi, e or a function's";

impl Terms {
    fn new(residual: Option<&Entry>, energy: Option<&Entry>) -> Result<Self> {
        Ok(Self {
            residual: residual.map(Entry::expression).transpose()?,
            energy: energy.map(Entry::expression).transpose()?,
        })
    }

    fn is_given(&self) -> bool {
        self.residual.is_some() || self.energy.is_some()
    }
}

impl FieldTable {
    fn new(entry: &Entry, scope: &Scope) -> Result<Self> {
        let [space, order, components, initial] = entry.pick(["space", "order", "components", "initial"])?;
        Ok(Self {
            family: entry.needs(space, "space = \"h1\"")?.one_of(&FAMILIES)?,
            order: order.map_or(Ok(1), |order| scope.count(order, 1..=Space::MAX_ORDER as u32))?,
            components: components.map_or(Ok(1), |components| scope.count(components, 1..=3))?,
            initial: initial.map(Entry::expression).transpose()?,
        })
    }
}

impl MaterialTable {
    fn new(table: &Entry) -> Result<Self> {
        let is_name = |entry: &&Entry| !["residual", "energy", WHERE].iter().any(|key| entry.is(key));
        let terms = Terms::new(table.find("residual"), table.find("energy"))?;
        Ok(Self { definitions: definitions(table.entries()?.iter().filter(is_name))?, terms })
    }

    pub(super) fn has_data(&self) -> bool {
        !self.definitions.is_empty() || self.terms.is_given()
    }
}

impl BoundaryTable {
    fn new(table: &Entry, fields: &[Named<FieldTable>]) -> Result<Self> {
        let [value, residual, energy, _] = table.pick(["value", "residual", "energy", WHERE])?;
        let mut values = Vec::new();
        let mut add = |field: usize, target: String, entry: &Entry| {
            entry.expression().map(|expression| values.push(Essential { field, target, expression }))
        };
        match (value, fields) {
            (Some(Entry { value: Value::Table(entries), .. }), _) => {
                for entry in entries {
                    let Some(field) = fields.iter().position(|field| field.name == entry.key) else {
                        let names = fields.iter().map(|field| field.name.as_str());
                        return Err(entry.place().error(format!("is no field; {}", nearest(&entry.key, names))));
                    };
                    match &entry.value {
                        Value::Table(components) => {
                            components
                                .iter()
                                .try_for_each(|own| add(field, format!("{}.{}", entry.key, own.key), own))?;
                        }
                        _ => add(field, entry.key.clone(), entry)?,
                    }
                }
            }
            (Some(value), [only]) => add(0, only.name.clone(), value)?,
            (Some(value), _) => return Err(value.place().error("must name its field; write it as `value.u = …`")),
            (None, _) => {}
        }
        Ok(Self { values, terms: Terms::new(residual, energy)? })
    }

    /// Its terms count as being in the equations of all `fields`.
    pub(super) fn effect(&self, fields: &[Named<FieldTable>]) -> Effect {
        let components = fields
            .iter()
            .flat_map(|field| ["x", "y", "z"][..field.value.components].iter().map(move |axis| (&field.name, *axis)));
        let (mut fixed, mut loaded) = (Vec::new(), Vec::new());
        for (component, (field, axis)) in components.enumerate() {
            let is_for_it = |value: &Essential| match value.target.split_once('.') {
                Some((name, letter)) => name == field && letter.eq_ignore_ascii_case(axis),
                None => value.target == *field,
            };
            fixed.extend(self.values.iter().any(is_for_it).then_some(component));
            loaded.extend(self.terms.is_given().then_some(component));
        }
        Effect { fixed, loaded }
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

pub(super) fn definitions<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Result<Vec<(String, Expression)>> {
    let definition = |entry: &Entry| {
        if !Formula::is_free_name(&entry.key) {
            return Err(entry.place().error(format!("cannot be defined: {NAME_RULE}")));
        }
        Ok((entry.key.clone(), entry.expression()?))
    };
    entries.into_iter().map(definition).collect()
}

impl Entry {
    /// A number, a text, or a list of those.
    pub(super) fn expression(&self) -> Result<Expression> {
        fn of(value: &Value) -> Option<Expression> {
            match value {
                Value::Number(number) if number.is_finite() => Some((*number).into()),
                Value::Text(text) => Some(text.as_str().into()),
                Value::List(items) => items.iter().map(of).collect(),
                _ => None,
            }
        }
        let refusal = || {
            self.place()
                .error(format!("is {}; give a finite number, an expression in quotes, or a list of those", self.value))
        };
        Ok(of(&self.value).ok_or_else(refusal)?.named(&self.place().0))
    }
}
