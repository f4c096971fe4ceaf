//! What the names of the kinds and of the user are called in the one form that has them all.
//!
//! A name stays as it is unless it would be mistaken for another. Then that of a kind takes the kind's as a prefix. But
//! a field keeps its name beside a parameter or data of that name, which get a `_`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use halogrid::Result;

use super::{Kinds, Section};
use crate::case::text::names;
use crate::case::tree::Entry;

/// The endings of the two parts of a complex field.
pub(crate) const PARTS: [&str; 2] = ["_real", "_imag"];

pub(super) struct Names {
    /// For each kind, by its own names.
    of_kinds: Vec<BTreeMap<String, String>>,
    /// By `KIND.NAME`, and by those names of the user's that change.
    of_user: HashMap<String, String>,
}

impl Names {
    pub(super) fn new(kinds: &Kinds, root: &Entry) -> Result<Self> {
        let fields = Vec::from_iter(kinds.forms.iter().map(|form| BTreeSet::from_iter(form.fields())));
        let all = Vec::from_iter((0..kinds.forms.len()).map(|kind| kinds.names(kind)));
        let defined = [root.entries_of("parameters")?, root.entries_of("data")?];
        let defined = BTreeSet::from_iter(defined.into_iter().flatten().map(|entry| &*entry.key));
        let mentioned =
            HashSet::<_>::from_iter(expressions(root).flat_map(|entry| entry.value.texts()).flat_map(names));
        let unused = |mut name: String| {
            while defined.contains(&*name) {
                name.push('_');
            }
            name
        };

        let (mut of_kinds, mut of_user) = (Vec::new(), HashMap::new());
        for (kind, form) in kinds.forms.iter().enumerate() {
            let elsewhere =
                |sets: &[BTreeSet<&str>], name| (0..sets.len()).any(|k| k != kind && sets[k].contains(name));
            // An expression of the user's sees the properties that are given, and none of the form's other names.
            let tables = kinds.tables[..=Section::Materials as usize].iter().flatten();
            let given =
                HashSet::<_>::from_iter(tables.flat_map(|table| &table.settings[kind]).map(|own| &*own.key.name));
            let (prefix, mut own) = (form.name.replace('-', "_"), BTreeMap::new());
            for &name in &all[kind] {
                let is_taken = if fields[kind].contains(name) {
                    elsewhere(&fields, name)
                } else {
                    elsewhere(&all, name) || defined.contains(name) || mentioned.contains(name) && !given.contains(name)
                };
                let new = if is_taken { unused(format!("{prefix}_{name}")) } else { name.into() };
                if !is_taken && defined.contains(name) {
                    of_user.insert(name.into(), unused(name.into()));
                }
                of_user.insert(format!("{prefix}.{name}"), new.clone());
                if fields[kind].contains(name) {
                    own.extend(PARTS.map(|part| (format!("{name}{part}"), format!("{new}{part}"))));
                }
                own.insert(name.into(), new);
            }
            of_kinds.push(own);
        }
        Ok(Self { of_kinds, of_user })
    }

    /// For a name in the file of a kind.
    pub(super) fn of_kind(&self, kind: usize, name: &str) -> Option<String> {
        let of_other = || self.of_user.get(name).filter(|_| name.contains('.'));
        self.of_kinds[kind].get(name).or_else(of_other).cloned()
    }

    /// For a name in the case.
    pub(super) fn of_user(&self, name: &str) -> Option<String> {
        self.of_user.get(name).cloned()
    }
}

/// The entries of a case below which expressions stand.
fn expressions(root: &Entry) -> impl Iterator<Item = &Entry> {
    let tables = ["parameters", "physics", "materials", "boundaries", "wells", "output"];
    let entries = tables.into_iter().flat_map(|table| root.entries_of(table).unwrap_or_default());
    entries.filter(|entry| !entry.is("kind"))
}

impl Kinds {
    /// All that a kind's file defines.
    fn names(&self, kind: usize) -> BTreeSet<&str> {
        let form = &self.forms[kind];
        let keys = form.keys.iter().flatten().map(|key| &*key.name).filter(|&name| name != "order");
        let defined = Section::ALL
            .into_iter()
            .flat_map(|section| form.lines(section).filter_map(move |line| Some(&*line.path[line.name_at(section)?])));
        keys.chain(defined).chain(form.fields()).collect()
    }
}
