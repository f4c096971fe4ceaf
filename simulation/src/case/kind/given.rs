//! What a case gives for the keys of its kinds.

use std::rc::Rc;

use halogrid::{Result, Space};

use super::key::{Setting, Shape};
use super::{FORM, Section, StoredForm, spelling};
use crate::case::scope::Scope;
use crate::case::selection::WHERE;
use crate::case::tree::{Entry, Value, nearest};
use crate::case::{Named, REST};

/// The kinds of a case, with its tables.
#[derive(Clone)]
pub(crate) struct Kinds {
    pub(super) forms: Vec<Rc<StoredForm>>,
    /// For each [`Section`]. That of the physics has one.
    pub(super) tables: [Vec<Table>; 4],
}

#[derive(Clone)]
pub(super) struct Table {
    /// The table with only the keys that any form has.
    pub(super) header: Entry,
    /// For each kind.
    pub(super) settings: Vec<Vec<Setting>>,
}

impl Section {
    pub(super) const ALL: [Self; 4] = [Self::Physics, Self::Materials, Self::Boundaries, Self::Wells];

    /// Its key in a case.
    pub(super) fn key(self) -> &'static str {
        ["physics", "materials", "boundaries", "wells"][self as usize]
    }

    /// The keys that belong to no kind.
    fn common_keys(self) -> &'static [&'static str] {
        match self {
            Self::Physics => &["kind", "exact", "quadrature"],
            Self::Materials | Self::Boundaries => &[WHERE],
            Self::Wells => &["at", "from", "to"],
        }
    }
}

impl Kinds {
    /// Those that a whole case names, without its tables yet. `None` is the kind `form`.
    pub(in crate::case) fn of(root: &Entry) -> Result<Option<Self>> {
        let physics = root.needs(root.find("physics"), "[physics]")?;
        physics.entries()?;
        let kind = physics.needs(physics.find("kind"), "kind = \"heat\"")?;
        let names = kind.items();
        if matches!(&names[..], [only] if spelling(only) == FORM) {
            return Ok(None);
        }
        let forms = names.iter().map(|name| StoredForm::named(name).map(Rc::new)).collect::<Result<Vec<_>>>()?;
        if forms.is_empty() || (1..forms.len()).any(|k| forms[..k].iter().any(|other| other.name == forms[k].name)) {
            return Err(kind.place().error(format!("is {}; name one or more kinds, each once", kind.value)));
        }
        Ok(Some(Self { forms, tables: Default::default() }))
    }

    pub(in crate::case) fn with_tables(mut self, root: &Entry, scope: &Scope) -> Result<Self> {
        let misfits = [
            ("fields", "is for the kind `form` alone", true),
            ("points", "is for the kind `form` alone", true),
            ("balance", "is for the kind `form` alone", true),
            ("balances", "is for the kind `form` alone", true),
            ("wells", "is for a kind with wells", self.forms.iter().all(|form| form.keys(Section::Wells).is_empty())),
            ("modes", "is for a case of one kind", self.forms.len() > 1),
        ];
        for (key, cause, _) in misfits.into_iter().filter(|&(_, _, is_misfit)| is_misfit) {
            root.find(key).map_or(Ok(()), |table| Err(table.place().error(format!("{cause}; leave it out"))))?;
        }
        for section in Section::ALL {
            let entries = match section {
                Section::Physics => root.find(section.key()).into_iter().collect(),
                _ => Vec::from_iter(root.entries_of(section.key())?),
            };
            let tables = entries.into_iter().map(|entry| self.table(section, entry, scope));
            self.tables[section as usize] = tables.collect::<Result<_>>()?;
        }
        let physics = &mut self.tables[Section::Physics as usize][0];
        for (form, settings) in self.forms.iter().zip(&mut physics.settings) {
            match settings.iter().find(|setting| setting.key.key == "order") {
                Some(order) => _ = scope.count(&order.entry, 1..=Space::MAX_ORDER as u32)?,
                None => {
                    let usual = physics.header.with(Value::Number(form.order as f64));
                    add(settings, form, Section::Physics, "order", &usual, scope)?;
                }
            }
        }
        Ok(self)
    }

    fn table(&self, section: Section, table: &Entry, scope: &Scope) -> Result<Table> {
        let (mut common, mut settings) = (Vec::new(), vec![Vec::new(); self.forms.len()]);
        let mut of_kinds = Vec::new();
        for entry in table.entries()? {
            let kind = self.forms.iter().position(|form| entry.is(form.name));
            let owners =
                Vec::from_iter((0..self.forms.len()).filter(|&k| self.forms[k].key(section, &entry.key).is_some()));
            match (kind, &entry.value, &owners[..]) {
                _ if section.common_keys().iter().any(|key| entry.is(key)) => common.push(entry.clone()),
                (Some(kind), Value::Table(entries), _) => of_kinds.extend(entries.iter().map(|entry| (kind, entry))),
                (_, _, []) => return Err(unknown(entry, "", section.common_keys(), &self.forms, section)),
                (_, _, &[first, second, ..]) if section != Section::Physics => {
                    let [first, second] =
                        [first, second].map(|kind| format!("`{}.{}`", self.forms[kind].name, entry.key));
                    return Err(entry.place().error(format!("is a key of several kinds; write {first} or {second}")));
                }
                _ => {
                    for kind in owners {
                        add(&mut settings[kind], &self.forms[kind], section, &entry.key, entry, scope)?;
                    }
                }
            }
        }
        for (kind, entry) in of_kinds {
            // A kind's own order or gravity hides the common one.
            settings[kind].retain(|setting: &Setting| section != Section::Physics || !entry.is(&setting.key.key));
            add(&mut settings[kind], &self.forms[kind], section, &entry.key, entry, scope)?;
        }
        for settings in &settings {
            for setting in settings {
                if let Some(other) = settings.iter().find(|other| setting.key.excludes.contains(&other.key.key)) {
                    let other = &other.key.key;
                    return Err(setting.entry.place().error(format!("cannot go with `{other}`; leave one out")));
                }
            }
        }
        Ok(Table { header: table.with(Value::Table(common)), settings })
    }

    /// The names of the fields of all kinds.
    pub(in crate::case) fn fields(&self) -> Vec<String> {
        self.forms.iter().flat_map(|form| form.fields()).map(String::from).collect()
    }

    /// Whether any of them reports flows.
    pub(in crate::case) fn has_balance(&self) -> bool {
        self.forms.iter().flat_map(|form| form.lines(Section::Physics)).any(|line| line.path[0] == "balance")
    }

    /// The tables of the boundaries, in the order of the file.
    pub(crate) fn boundaries(&self) -> Vec<Named<()>> {
        self.tables[Section::Boundaries as usize].iter().map(|table| table.header.named(())).collect()
    }

    /// For each kind in which a face takes only one condition, the boundaries that give it one.
    pub(crate) fn exclusive_boundaries(&self) -> Vec<Vec<&str>> {
        let kinds = (0..self.forms.len()).filter(|&kind| self.forms[kind].is_exclusive);
        kinds.map(|kind| self.with_conditions(kind).filter(|&name| name != REST).collect()).collect()
    }

    /// The boundaries that give a kind any key.
    pub(super) fn with_conditions(&self, kind: usize) -> impl Iterator<Item = &str> {
        let tables = self.tables[Section::Boundaries as usize].iter();
        tables.filter(move |table| !table.settings[kind].is_empty()).map(|table| &*table.header.key)
    }
}

/// Adds what `entry` gives for a `key`, and for the keys within that.
fn add(
    settings: &mut Vec<Setting>,
    form: &Rc<StoredForm>,
    section: Section,
    key: &str,
    entry: &Entry,
    scope: &Scope,
) -> Result<()> {
    let Some(known) = form.key(section, key) else {
        return Err(unknown(entry, &key[..key.len() - entry.key.len()], &[], std::slice::from_ref(form), section));
    };
    if settings.iter().any(|setting| setting.key.key == known.key) {
        return Err(entry.place().error("is given twice; give each key once"));
    }
    settings.extend(known.setting(entry, scope)?);
    if known.shape == Shape::Table {
        for inner in entry.entries()? {
            add(settings, form, section, &format!("{}.{}", known.key, inner.key), inner, scope)?;
        }
    }
    Ok(())
}

/// The error for a key that is neither `common` nor one that follows `prefix` in any of the `forms`.
fn unknown(
    entry: &Entry,
    prefix: &str,
    common: &[&str],
    forms: &[Rc<StoredForm>],
    section: Section,
) -> halogrid::Error {
    let keys = forms.iter().flat_map(|form| form.keys(section)).filter_map(|key| key.key.strip_prefix(prefix));
    let keys = keys.filter(|key| !key.contains('.')).chain(common.iter().copied());
    entry.place().error(format!("is unknown; {}", nearest(&entry.key, keys)))
}
