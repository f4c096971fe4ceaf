//! The values of a case that need no mesh: numbers, and formulas in its parameters.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use halogrid::{Formula, LookupTable, Result};

use super::text::names;
use super::tree::{Entry, Value};

/// What formulas may refer to.
#[derive(Default)]
pub(super) struct Scope {
    parameters: Vec<(String, Formula)>,
    pub(super) tables: Vec<(String, LookupTable)>,
    /// The fields, the data, and the parameters that are no formulas. A formula would take `X` for a coordinate.
    others: HashSet<String>,
    pub(super) has_time: bool,
}

impl Scope {
    /// That of a whole case, which also has these `fields`. Each parameter may use those above it.
    pub(super) fn new(root: &Entry, tables: Vec<(String, LookupTable)>, fields: Vec<String>) -> Result<Self> {
        let mut others = HashSet::from_iter(fields);
        for table in ["parameters", "data", "fields"] {
            others.extend(root.entries_of(table)?.iter().map(|entry| entry.key.clone()));
        }
        let mut scope = Self { parameters: Vec::new(), tables, others, has_time: root.find("time").is_some() };
        for entry in root.entries_of("parameters")? {
            // It may be any expression, which the form checks.
            if let Ok(formula) = scope.formula(entry, &entry.value) {
                scope.others.remove(&entry.key);
                scope.parameters.push((entry.key.clone(), formula));
            }
        }
        Ok(scope)
    }

    /// The formula of a value, if it is one.
    pub(super) fn parsed(&self, value: &Value) -> Option<Formula> {
        match value {
            Value::Number(value) => Some((*value).into()),
            Value::Text(text) if !names(text).any(|name| self.others.contains(name)) => {
                Formula::parse_with_tables(text, &self.parameters, &self.tables).ok()
            }
            _ => None,
        }
    }

    pub(super) fn constant(&self, value: &Value) -> Option<f64> {
        self.parsed(value)?.constant()
    }

    pub(super) fn formula(&self, entry: &Entry, value: &Value) -> Result<Formula> {
        let formula = match value {
            Value::Number(value) => Formula::from(*value),
            Value::Text(text) => {
                if let Some(name) = names(text).find(|&name| self.others.contains(name)) {
                    return Err(entry.place().error(format!(
                        "cannot depend on `{name}`, which is no formula in x, y, z, t and the parameters above it"
                    )));
                }
                Formula::parse_with_tables(text, &self.parameters, &self.tables)
                    .map_err(|error| entry.place().error(format!("has a mistake in {error}")))?
            }
            _ => return Err(entry.place().error(format!("is {value}; give a number, or a formula in quotes"))),
        };
        match formula.constant() {
            Some(value) if !value.is_finite() => Err(entry.place().error(format!("is {value}; it must be finite"))),
            _ => Ok(formula),
        }
    }

    pub(super) fn number(&self, entry: &Entry, value: &Value) -> Result<f64> {
        self.formula(entry, value)?.constant().ok_or_else(|| entry.place().error("cannot depend on x, y, z or t"))
    }

    pub(super) fn positive(&self, entry: &Entry) -> Result<f64> {
        let value = self.number(entry, &entry.value)?;
        if value > 0.0 { Ok(value) } else { Err(entry.place().error(format!("is {value}; it must be positive"))) }
    }

    pub(super) fn count(&self, entry: &Entry, range: RangeInclusive<u32>) -> Result<usize> {
        let (value, low, high) = (self.number(entry, &entry.value)?, range.start(), range.end());
        if value == f64::from(value as u32) && range.contains(&(value as u32)) {
            return Ok(value as usize);
        }
        Err(entry.place().error(format!("is {value}; give a whole number from {low} to {high}")))
    }
}
