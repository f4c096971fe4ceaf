//! How a case differs from the one that a stored series was computed from.

use std::collections::BTreeSet;

use halogrid::Result;

use super::tree::Entry;
use super::{Case, VERSION};

impl Case {
    /// A setting in which it differs from an earlier case, other than those that a run may change
    /// when it is resumed.
    pub(crate) fn difference(&self, text: &str, overrides: &[String]) -> Result<Option<String>> {
        let settings = |text, overrides| -> Result<BTreeSet<_>> {
            let is_free = |path: &str| {
                let path = path.to_lowercase();
                let free = [VERSION, "output", "output.every", "mesh.file", "physics.exact"];
                path.starts_with("time.") || free.contains(&&*path)
            };
            let all = Entry::parse(&self.name, text, overrides)?.flattened().into_iter();
            Ok(all.filter(|(path, _)| !is_free(path)).collect())
        };
        let (then, now) = (settings(text, overrides)?, settings(&self.text, &self.overrides)?);
        Ok(then.symmetric_difference(&now).next().map(|(path, _)| {
            let [then, now] =
                [&then, &now].map(|all| all.iter().find(|own| own.0 == *path).map_or("not given", |own| &own.1));
            format!("{path} was {then}, and now is {now}")
        }))
    }
}
