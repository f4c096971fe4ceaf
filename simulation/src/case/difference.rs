//! How a case differs from the one that a stored series was computed from.

use std::collections::BTreeSet;

use halogrid::Result;

use super::tree::Entry;
use super::{Case, VERSION};

/// What a resumed run may change, with all keys below it.
const FREE: [&str; 6] = [VERSION, "time", "solver", "output.every", "mesh.file", "physics.exact"];

/// The keys and values of a case, whatever its layout and its comments.
pub(crate) struct Settings(Entry);

impl Case {
    pub(crate) fn settings(&self) -> Result<Settings> {
        Settings::parse(&self.name, &self.text, &self.overrides)
    }
}

impl Settings {
    pub(crate) fn parse(name: &str, text: &str, overrides: &[String]) -> Result<Self> {
        Entry::parse(name, text, overrides).map(Self)
    }

    /// A setting in which it differs from an earlier case, other than those that a run may change when it is
    /// resumed. The order of the keys is not compared.
    pub(crate) fn difference(&self, then: &Self) -> Option<String> {
        let (then, now) = (then.fixed(), self.fixed());
        let (path, _) = then.symmetric_difference(&now).next()?;
        let [then, now] =
            [&then, &now].map(|all| all.iter().find(|own| own.0 == *path).map_or("not given", |own| &own.1));
        Some(format!("{path} was {then}, and now is {now}"))
    }

    fn fixed(&self) -> BTreeSet<(String, String)> {
        let is_free = |path: &str| {
            let path = path.to_lowercase();
            let is_below = |free: &&str| path.strip_prefix(free).is_some_and(|rest| rest.starts_with('.'));
            // A table without keys is listed by its own path.
            ["output", "output.probes", "output.monitors"].contains(&&*path)
                || FREE.contains(&&*path)
                || FREE.iter().any(is_below)
        };
        self.0.flattened().into_iter().filter(|(path, _)| !is_free(path)).collect()
    }

    /// The keys of a table such as `materials`, in their order.
    pub(crate) fn keys(&self, table: &str) -> Vec<&str> {
        let entries = self.0.find(table).and_then(|table| table.entries().ok()).unwrap_or_default();
        entries.iter().map(|entry| entry.key.as_str()).collect()
    }
}
