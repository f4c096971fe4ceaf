//! The table `[sweep]`: a case for each combination of some values.

use std::path::Path;

use halogrid::{Comm, Result};

use super::tree::{Entry, Value};
use super::{Case, TABLES, print};

const MAX_CASES: usize = 100_000;

/// A swept key, and its value in one case.
pub(crate) type Choice = (String, String);

impl Case {
    /// The combinations of its sweep, with the last key fastest. There are none without one.
    pub(crate) fn combinations(&self) -> Result<Vec<Vec<Choice>>> {
        let Some(table) = self.statement.root.find("sweep") else { return Ok(Vec::new()) };
        let (mut lists, mut combinations) = (Vec::new(), vec![Vec::new()]);
        table.entries()?.iter().try_for_each(|entry| collect(entry, &entry.key, &mut lists))?;
        if lists
            .iter()
            .try_fold(1, |count: usize, (_, values)| count.checked_mul(values.len()))
            .is_none_or(|count| count > MAX_CASES)
        {
            return Err(table.place().error(format!("has more than {MAX_CASES} combinations; give fewer values")));
        }
        for (key, values) in &lists {
            let extended = |earlier: Vec<Choice>| {
                values.iter().map(move |value| [&earlier[..], &[(key.clone(), value.clone())]].concat())
            };
            combinations = combinations.into_iter().flat_map(extended).collect();
        }
        Ok(if lists.is_empty() { Vec::new() } else { combinations })
    }

    /// The case with one combination.
    pub(crate) fn with_choices(&self, comm: &Comm, choices: &[Choice]) -> Result<Self> {
        let chosen = choices.iter().map(|(key, value)| format!("{key}={value}"));
        let overrides = Vec::from_iter(self.overrides.iter().cloned().chain(["sweep=".into()]).chain(chosen));
        let place = self.statement.root.find("sweep").unwrap_or(&self.statement.root).place();
        Self::parse(comm, Path::new(&self.name), self.text.clone(), &overrides, self.supplied.clone())
            .map_err(|error| place.before(error))
    }

    /// Whether another case has the same mesh and groups, whatever its parameters are.
    pub(crate) fn has_mesh_of(&self, other: &Self) -> bool {
        self.mesh.meaning(&self.statement.root, &self.scope) == other.mesh.meaning(&other.statement.root, &other.scope)
    }

    /// Whether a heading may be that of a sweep's first column.
    pub(crate) fn is_key(heading: &str) -> bool {
        heading.split_once('.').is_some_and(|(table, _)| TABLES.iter().any(|own| own.eq_ignore_ascii_case(table)))
    }
}

/// A key may be in quotes, or be dotted like any other.
fn collect(entry: &Entry, key: &str, lists: &mut Vec<(String, Vec<String>)>) -> Result<()> {
    match &entry.value {
        Value::Table(entries) => entries.iter().try_for_each(|own| collect(own, &super::joined(key, &own.key), lists)),
        Value::List(items) if !items.is_empty() && Case::is_key(key) && !key.starts_with("sweep") => {
            lists.push((key.into(), items.iter().map(print::inline).collect()));
            Ok(())
        }
        _ => {
            Err(entry.place().error("must be a key of the case with a list, such as \"parameters.h\" = [25, 50, 100]"))
        }
    }
}
