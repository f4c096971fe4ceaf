//! A case of some kinds, written out as one of the kind `form`.

use halogrid::Result;

use super::condition::Facts;
use super::editing::{Part, insert, prune, put};
use super::given::Table;
use super::key::{Range, Setting};
use super::names::Names;
use super::{Block, FORM, Kinds, Line, Section};
use crate::case::built_in::Linear;
use crate::case::scope::Scope;
use crate::case::text::Text;
use crate::case::tree::{Entry, Value};
use crate::case::{Case, Named};

/// What a form depends on in a mesh.
pub(crate) struct Site {
    /// That of the space, and that of the cells.
    pub(crate) dimension: usize,
    pub(crate) cell_dimension: usize,
    /// For each of [`Kinds::boundaries`], whether it has outer faces, and whether it has inner ones.
    pub(crate) faces: Vec<[bool; 2]>,
}

pub(crate) struct Expansion {
    pub(in crate::case) form: Entry,
    /// How the builder of linear forms takes it, if no coefficient names a field.
    pub(crate) linear: Option<Linear>,
    /// Each under the name of its material.
    pub(crate) bounds: Vec<Named<Bound>>,
}

/// A property whose values only the mesh or the solution can tell.
pub(crate) struct Bound {
    pub(crate) value: Text,
    pub(crate) range: Range,
}

struct Expander<'a> {
    kinds: &'a Kinds,
    site: &'a Site,
    scope: &'a Scope,
    names: Names,
    flags: Vec<&'a str>,
    /// For each kind, the numbers that words such as `order` stand for.
    constants: Vec<Vec<(String, Value)>>,
}

impl Site {
    pub(super) fn is_plane(&self) -> bool {
        self.cell_dimension < 3
    }

    pub(super) fn zero(&self) -> Value {
        Value::List(vec![Value::Number(0.0); self.dimension])
    }
}

impl Kinds {
    /// The form keeps only the definitions that it uses, and if it `may_be_linear` also those that the builder takes.
    pub(in crate::case) fn expand(
        &self,
        case: &Case,
        root: &Entry,
        site: &Site,
        may_be_linear: bool,
    ) -> Result<Expansion> {
        let expander = Expander::new(self, case, root, site)?;
        let mut form = expander.common_tables(root);
        for section in Section::ALL {
            expander.add_section(section, &mut form)?;
        }
        let (linear, bounds) = (expander.linear()?.filter(|_| may_be_linear), expander.bounds());
        let own = root.entries_of("parameters")?.iter().map(|entry| expander.user_key(&entry.key));
        let roots = own.chain(linear.iter().flat_map(Linear::names).map(String::from));
        prune(&mut form, roots.collect());
        Ok(Expansion { form, linear, bounds })
    }
}

impl<'a> Expander<'a> {
    fn new(kinds: &'a Kinds, case: &'a Case, root: &Entry, site: &'a Site) -> Result<Self> {
        let flags = [
            ("time", case.time.is_some()),
            ("modes", root.find("modes").is_some()),
            ("axisymmetric", case.is_axisymmetric()),
            ("embedded", site.cell_dimension < site.dimension),
            (["1d", "2d", "3d"][site.dimension - 1], true),
        ];
        let flags = flags.into_iter().filter_map(|(flag, holds)| holds.then_some(flag));
        Ok(Self {
            kinds,
            site,
            scope: &case.scope,
            names: Names::new(kinds, root)?,
            flags: flags.chain(kinds.forms.iter().map(|form| form.name)).collect(),
            constants: (0..kinds.forms.len()).map(|kind| constants(kinds, kind, site)).collect(),
        })
    }

    fn user_key(&self, name: &str) -> String {
        self.names.of_user(name).unwrap_or_else(|| name.into())
    }

    fn user_value(&self, value: &Value) -> Value {
        value.renamed(&|name| self.names.of_user(name))
    }

    /// The case without the keys of its kinds.
    fn common_tables(&self, root: &Entry) -> Entry {
        let mut tables = Vec::new();
        for table in root.entries().unwrap_or_default() {
            let mut table = table.clone();
            match &*table.key.to_lowercase() {
                "physics" => {
                    table.value = self.user_value(&self.kinds.tables[Section::Physics as usize][0].header.value);
                    table
                        .children()
                        .iter_mut()
                        .filter(|own| own.is("kind"))
                        .for_each(|own| own.value = Value::Text(FORM.into()));
                }
                "materials" | "boundaries" | "wells" | "sweep" => continue,
                "parameters" | "data" => {
                    table.children().iter_mut().for_each(|entry| entry.key = self.user_key(&entry.key))
                }
                "output" => table.children().retain(|entry| self.kinds.matrix_form(entry).is_none()),
                _ => {}
            }
            if !table.is("physics") && !table.is("data") && !table.is("tables") {
                self.rename_expressions(&mut table);
            }
            tables.push(table);
        }
        root.with(Value::Table(tables))
    }

    /// Leaves the names of files and groups alone.
    fn rename_expressions(&self, entry: &mut Entry) {
        let is_parameter = entry.path.to_lowercase().starts_with("parameters.");
        let is_name = !is_parameter && ["file", "in", "on"].iter().any(|key| entry.is(key));
        match &mut entry.value {
            Value::Table(entries) => entries.iter_mut().for_each(|entry| self.rename_expressions(entry)),
            _ if is_name => {}
            _ => entry.value = self.user_value(&entry.value),
        }
    }

    fn add_section(&self, section: Section, form: &mut Entry) -> Result<()> {
        let (kinds, mut tables) = (0..self.kinds.forms.len(), Vec::new());
        if section == Section::Boundaries {
            for kind in kinds.clone() {
                tables.extend(self.elsewhere(kind)?);
            }
        }
        for (index, table) in self.kinds.tables[section as usize].iter().enumerate() {
            let mut own = table.header.with(self.user_value(&table.header.value));
            for kind in kinds.clone() {
                let target = if section == Section::Physics { &mut *form } else { &mut own };
                for (path, entry) in self.part(kind, section, index)? {
                    insert(target, &path, entry);
                }
            }
            tables.push(own);
        }
        if section != Section::Physics && !tables.is_empty() {
            let key = if section == Section::Wells { "points" } else { section.key() };
            let table = Entry { key: key.into(), path: section.key().into(), ..form.with(Value::Table(tables)) };
            form.children().push(table);
        }
        Ok(())
    }

    /// Those of the case as a whole, or of one of its tables.
    fn facts(&self, kind: usize, table: Option<&'a Table>) -> Facts<'a> {
        let (physics, others) = (&self.kinds.tables[Section::Physics as usize][0], &self.kinds.tables[1..]);
        let settings = match table {
            Some(table) => table.settings[kind].iter().collect(),
            None => others.iter().flatten().flat_map(|table| &table.settings[kind]).collect(),
        };
        Facts { flags: self.flags.clone(), physics: &physics.settings[kind], settings }
    }

    /// What a kind makes of a table.
    fn part(&self, kind: usize, section: Section, index: usize) -> Result<Part> {
        let (form, table) = (&self.kinds.forms[kind], &self.kinds.tables[section as usize][index]);
        let mut facts = self.facts(kind, Some(table).filter(|_| section != Section::Physics));
        if section == Section::Boundaries {
            let sides = ["outer", "inner"].into_iter().zip(self.site.faces[index]);
            facts.flags.extend(sides.filter_map(|(flag, holds)| holds.then_some(flag)));
        }
        let settings = &table.settings[kind];
        for key in form.keys(section) {
            let is_given = settings.iter().any(|setting| setting.key.key == key.key);
            if !is_given && key.required.as_ref().is_some_and(|condition| facts.hold(condition)) {
                return Err(table.header.place().error(format!(
                    "needs `{}`{}",
                    self.spelt(kind, section, &key.key),
                    key.advice()
                )));
            }
        }

        let mut part = Part::new();
        let path = |name: &str| {
            let above = Some("parameters".into()).filter(|_| section == Section::Physics);
            Vec::from_iter(above.into_iter().chain(self.names.of_kind(kind, name)))
        };
        for key in form.keys.iter().flatten().filter(|_| section == Section::Physics) {
            let default = key.default.as_ref().map(|default| self.instance(kind, &table.header, default));
            default.into_iter().for_each(|default| put(&mut part, path(&key.name), default, false));
        }
        for setting in settings.iter().filter(|setting| setting.key.key != "order") {
            if let Some(entry) = self.given(setting)? {
                put(&mut part, path(&setting.key.name), entry, false);
            }
        }
        self.apply(kind, section, &form.blocks[section as usize], &facts, &table.header, &mut part)?;
        Ok(part)
    }

    /// A key as the case must write it.
    fn spelt(&self, kind: usize, section: Section, key: &str) -> String {
        let owners = self.kinds.forms.iter().filter(|form| form.key(section, key).is_some()).count();
        if owners > 1 { format!("{}.{key}", self.kinds.forms[kind].name) } else { key.into() }
    }

    fn given(&self, setting: &Setting) -> Result<Option<Entry>> {
        Ok(setting.sized(self.site, self.scope)?.map(|value| setting.entry.with(self.user_value(&value))))
    }

    /// Adds the lines of the blocks whose conditions hold.
    fn apply(
        &self,
        kind: usize,
        section: Section,
        blocks: &[Block],
        facts: &Facts,
        table: &Entry,
        part: &mut Part,
    ) -> Result<()> {
        let name = self.kinds.forms[kind].name;
        for block in blocks.iter().filter(|block| facts.hold(&block.condition)) {
            if let Some(refusal) = &block.refusal {
                let subject = if section == Section::Physics { format!("is `{name}`, which ") } else { String::new() };
                return Err(table.place().error(subject + refusal));
            }
            if let Some(warning) = &block.warning {
                tracing::warn!("{} {warning}", table.place().0);
            }
            for line @ Line { path, value, is_added } in &block.lines {
                let mut path = path.clone();
                if let Some(at) = line.name_at(section) {
                    path[at] = self.names.of_kind(kind, &path[at]).unwrap_or_default();
                }
                if path[0] == "balance" && self.kinds.forms.len() > 1 {
                    path.splice(..1, ["balances".into(), name.into()]);
                }
                // An essential value is the user's own entry, which may be a table of components.
                let given =
                    value.texts().first().and_then(|text| facts.given(text).next()).filter(|_| path[0] == "value");
                let given = given.map(|setting| self.given(setting)).transpose()?.flatten();
                put(part, path, given.unwrap_or_else(|| self.instance(kind, table, value)), *is_added);
            }
        }
        Ok(())
    }

    /// A value of the kind's file as an entry of the form, for one of the case's tables.
    fn instance(&self, kind: usize, table: &Entry, value: &Value) -> Entry {
        let constant = |word: &str| self.constants[kind].iter().find(|(own, _)| own == word).map(|(_, value)| value);
        let rename = |word: &str| constant(word).map(Value::to_string).or_else(|| self.names.of_kind(kind, word));
        let whole = if let Value::Text(text) = value { constant(text) } else { None };
        let path = format!("{}, in the form of `{}`,", table.path, self.kinds.forms[kind].name);
        Entry { path, ..table.with(whole.cloned().unwrap_or_else(|| value.renamed(&rename))) }
    }

    /// The table for the outer faces that have none of a kind's conditions, if the kind has one.
    fn elsewhere(&self, kind: usize) -> Result<Option<Entry>> {
        let (form, physics, mut part) =
            (&self.kinds.forms[kind], &self.kinds.tables[Section::Physics as usize][0].header, Part::new());
        self.apply(kind, Section::Boundaries, &form.elsewhere, &self.facts(kind, None), physics, &mut part)?;
        if part.is_empty() {
            return Ok(None);
        }
        let others = Value::List(self.kinds.with_conditions(kind).map(|name| Value::Text(name.into())).collect());
        let mut table = Entry { key: format!("{} elsewhere", form.name), ..physics.with(Value::Table(Vec::new())) };
        insert(&mut table, &["except".into()], physics.with(others));
        part.into_iter().for_each(|(path, entry)| insert(&mut table, &path, entry));
        Ok(Some(table))
    }

    fn linear(&self) -> Result<Option<Linear>> {
        let [form] = &self.kinds.forms[..] else { return Ok(None) };
        let Some(table) = &form.linear else { return Ok(None) };
        if !self.facts(0, None).hold(table.find("if").map_or(Ok(""), Entry::word)?) {
            return Ok(None);
        }
        Linear::new(table, |name| self.names.of_kind(0, name)).map(Some)
    }

    fn bounds(&self) -> Vec<Named<Bound>> {
        let mut bounds = Vec::new();
        for table in &self.kinds.tables[Section::Materials as usize] {
            for setting in table.settings.iter().flatten() {
                for text in setting.open_scalars(self.scope).iter().filter_map(|scalar| self.user_value(scalar).text())
                {
                    let value = Text { text, place: setting.entry.place() };
                    bounds.push(table.header.named(Bound { value, range: setting.key.range }));
                }
            }
        }
        bounds
    }
}

/// `boundaries.NAME` is the mean of the constants that the boundaries give for a key.
fn constants(kinds: &Kinds, kind: usize, site: &Site) -> Vec<(String, Value)> {
    let mean = |section: Section, name: &str| {
        let settings = kinds.tables[section as usize].iter().flat_map(|table| &table.settings[kind]);
        let values = Vec::from_iter(settings.filter(|setting| setting.key.name == name).filter_map(|own| own.constant));
        Value::Number(values.iter().fold(0.0, |sum, value| sum + value) / values.len().max(1) as f64)
    };
    let general = [
        ("order", mean(Section::Physics, "order")),
        ("dimension", Value::Number(site.dimension as f64)),
        ("zero", site.zero()),
        ("axial_zero", if site.is_plane() { Value::Number(0.0) } else { site.zero() }),
    ];
    let keys = kinds.forms[kind].keys(Section::Boundaries).iter();
    let means = keys.map(|key| (format!("boundaries.{}", key.name), mean(Section::Boundaries, &key.name)));
    general.into_iter().map(|(word, value)| (word.into(), value)).chain(means).collect()
}
