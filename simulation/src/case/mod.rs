//! A case file, checked as far as that needs no mesh.

mod adapt;
mod array;
mod built_in;
mod data;
mod difference;
mod form;
mod kind;
mod lookup;
mod mesh;
mod monitor;
mod print;
mod result;
mod scope;
mod selection;
mod sheet;
mod sweep;
mod text;
mod time;
mod tree;

use std::path::{Path, PathBuf};

use halogrid::{Comm, Error, Formula, Mesh, Point, Result};

pub(crate) use self::built_in::{BuiltInTables, Condition, Kind, Linear, POINT_SOURCES};
pub(crate) use self::data::Source;
pub(crate) use self::difference::Settings;
use self::form::NAME_RULE;
pub(crate) use self::form::{BalanceTable, BoundaryTable, Definition, Effect, FormTables, Modes, Reduction, Term};
pub(crate) use self::kind::{Bound, Expansion, Kinds, Matrix, PARTS, Site};
use self::mesh::MeshTable;
pub(crate) use self::monitor::MonitorTable;
pub use self::result::{is_stored_axisymmetric, stored_conductivities};
use self::scope::Scope;
pub(crate) use self::sweep::Choice;
pub(crate) use self::text::{RATE, TEST, Text, Uses, renamed};
pub(crate) use self::time::Time;
use self::tree::{Entry, OVERRIDE, Place, Value};
pub(crate) use self::tree::{joined, nearest};
use crate::Supplied;

/// The name of all that has no entry of its own.
pub(crate) const REST: &str = "*";

/// The name of a case that has no file.
const IN_MEMORY: &str = "<case>";

const VERSION: &str = "format_version";
const TABLES: [&str; 19] = [
    VERSION,
    "mesh",
    "physics",
    "parameters",
    "tables",
    "fields",
    "materials",
    "boundaries",
    "time",
    "modes",
    "adapt",
    "solver",
    "output",
    "data",
    "wells",
    "points",
    "balance",
    "balances",
    "sweep",
];
const MAX_BYTES: u64 = 16 << 20;
const MAX_PARAMETERS: usize = 1000;

/// A case file with its overrides.
pub struct Case {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) overrides: Vec<String>,
    pub(crate) supplied: Supplied,
    mesh: MeshTable,
    pub(crate) statement: Statement,
    scope: Scope,
    /// Those of its tables and its data.
    files: Vec<PathBuf>,
    pub(crate) time: Option<Time>,
    pub(crate) rtol: Option<f64>,
}

/// The keys that state a problem.
pub(crate) struct Statement {
    root: Entry,
    /// `None` is the kind `form`.
    pub(crate) kinds: Option<Kinds>,
}

/// A value under a name of the user's.
pub(crate) struct Named<T> {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) value: T,
}

impl Case {
    /// Reads a file on rank 0, and applies each `KEY=VALUE` of `overrides`.
    pub fn read(comm: &Comm, path: &Path, overrides: &[String]) -> Result<Self> {
        Self::read_with(comm, path, overrides, Supplied::default())
    }

    /// The same with a mesh or data that the program holds.
    pub fn read_with(comm: &Comm, path: &Path, overrides: &[String], supplied: Supplied) -> Result<Self> {
        Self::parse(comm, path, comm.broadcast(|| read_text(path))?, overrides, supplied)
    }

    /// The same from rank 0's `text`, whose paths are relative to the working folder.
    pub fn of_text(comm: &Comm, text: String, overrides: &[String], supplied: Supplied) -> Result<Self> {
        Self::parse(comm, Path::new(IN_MEMORY), comm.broadcast(|| Ok(text))?, overrides, supplied)
    }

    fn parse(comm: &Comm, path: &Path, text: String, overrides: &[String], supplied: Supplied) -> Result<Self> {
        let name = path.display().to_string();
        let root = Entry::parse(&name, &text, overrides)?;
        check_version(&root)?;
        let [_, mesh, _, _, _, _, materials, boundaries, time, _, _, solver, output, ..] = root.pick(TABLES)?;
        let (mesh, kinds) = (root.needs(mesh, "[mesh]")?, Kinds::of(&root)?);
        check_parameters(&root, &Entry::parse(&name, &text, &[])?)?;
        let (mut tables, mut files) = (Vec::new(), Vec::new());
        for entry in root.entries_of("tables")? {
            let (table, file) = lookup::table(comm, entry, path)?;
            tables.push((entry.key.clone(), table));
            files.extend(file);
        }
        files.extend(data::sources(&root, path)?.iter().filter_map(|source| source.value.file().cloned()));
        let scope = Scope::new(&root, tables, kinds.as_ref().map_or(Vec::new(), Kinds::fields))?;
        let [rtol] = solver.map_or(Ok([None]), |solver| solver.pick(["rtol"]))?;
        let every = output.and_then(|output| output.find("every"));
        Ok(Self {
            mesh: MeshTable::new(mesh, supplied.mesh.as_ref(), [materials, boundaries], path, &scope)?,
            time: time.map(|time| Time::new(time, every, &scope)).transpose()?,
            rtol: rtol.map(|rtol| tolerance(rtol, &scope)).transpose()?,
            statement: Statement { kinds: kinds.map(|kinds| kinds.with_tables(&root, &scope)).transpose()?, root },
            overrides: overrides.into(),
            supplied,
            scope,
            files,
            name,
            text,
        })
    }

    /// Its mesh, scaled and with all its groups. It is refined already if the case has a `where`.
    pub fn mesh(&self, comm: &Comm) -> Result<Mesh> {
        self.mesh.read(comm)
    }

    /// How often that mesh is still to be refined.
    pub fn refinements(&self) -> usize {
        self.mesh.refinements_left()
    }

    /// The materials that have a `where`.
    pub(crate) fn new_regions(&self) -> impl Iterator<Item = &str> {
        self.mesh.regions.iter().map(|region| &*region.name)
    }

    /// Whether all its parameters have been checked, as formulas.
    pub(crate) fn has_only_formulas(&self) -> bool {
        let mut parameters = self.statement.root.entries_of("parameters").into_iter().flatten();
        parameters.all(|entry| self.scope.parsed(&entry.value).is_some())
    }

    pub(crate) fn is_axisymmetric(&self) -> bool {
        self.mesh.axisymmetric.is_some()
    }
}

impl Statement {
    /// As a case of the kind `form`, on a mesh that is such a `site`. See [`Kinds::expand`].
    pub(crate) fn expand(&self, case: &Case, site: &Site, may_be_linear: bool) -> Result<Expansion> {
        match &self.kinds {
            Some(kinds) => kinds.expand(case, &self.root, site, may_be_linear),
            None => Ok(Expansion { form: self.root.clone(), linear: None, bounds: Vec::new() }),
        }
    }

    pub(crate) fn matrix(&self) -> Result<Option<Matrix>> {
        self.kinds.as_ref().map_or(Ok(None), |kinds| kinds.matrix(&self.root))
    }
}

impl Expansion {
    pub(crate) fn tables(&self, case: &Case) -> Result<FormTables> {
        let scope = Scope::new(&self.form, case.scope.tables.clone(), Vec::new())?;
        FormTables::new(&self.form, Path::new(&case.name), &scope)
    }

    pub(crate) fn to_toml(&self) -> String {
        self.form.to_toml()
    }
}

impl<T> Named<T> {
    /// Another value under the same name.
    pub(crate) fn with<U>(&self, value: U) -> Named<U> {
        Named { name: self.name.clone(), place: self.place.clone(), value }
    }
}

fn read_text(path: &Path) -> Result<String> {
    let (name, bytes) = (path.display(), sheet::read_bytes(path, MAX_BYTES)?);
    let text =
        str::from_utf8(&bytes).map_err(|_| Error::Input(format!("{name} is not UTF-8 text; save it as that")))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// This comes first, since a later version may have keys that are unknown here.
fn check_version(root: &Entry) -> Result<()> {
    match root.find(VERSION) {
        None | Some(Entry { value: Value::Number(1.0), .. }) => Ok(()),
        Some(entry) => Err(entry.place().error(format!(
            "is {}, and this Halogrid reads the number 1; write that, or use a newer one",
            entry.value
        ))),
    }
}

/// A parameter that only an override names is likely misspelt.
fn check_parameters(root: &Entry, in_file: &Entry) -> Result<()> {
    let (parameters, declared) = (root.entries_of("parameters")?, in_file.entries_of("parameters").unwrap_or_default());
    for (count, entry) in parameters.iter().enumerate() {
        if !Formula::is_free_name(&entry.key) || count == MAX_PARAMETERS {
            return Err(entry
                .place()
                .error(format!("cannot be a parameter: {NAME_RULE}; and there are at most {MAX_PARAMETERS}")));
        }
        let is_known = || {
            let mut words = root.value.texts().into_iter().flat_map(text::names);
            declared.iter().any(|own| own.key == entry.key) || words.any(|word| word == entry.key)
        };
        if entry.origin == OVERRIDE && !is_known() {
            let names = parameters[..count].iter().map(|own| own.key.as_str());
            return Err(entry.place().error(format!("is no parameter of the case; {}", nearest(&entry.key, names))));
        }
        entry.text()?;
    }
    Ok(())
}

fn tolerance(entry: &Entry, scope: &Scope) -> Result<f64> {
    match scope.positive(entry)? {
        rtol @ ..1.0 => Ok(rtol),
        rtol => Err(entry.place().error(format!("is {rtol}; give a number between 0 and 1, such as 1e-8"))),
    }
}

fn probe(entry: &Entry, scope: &Scope) -> Result<(Point, usize)> {
    match &entry.value {
        Value::List(items) if items.len() <= 3 && !entry.key.contains(char::is_control) => {
            let mut point = [0.0; 3];
            point.iter_mut().zip(items).try_for_each(|(x, item)| scope.number(entry, item).map(|value| *x = value))?;
            Ok((point, items.len()))
        }
        value => Err(entry.place().error(format!("is {value}; give a printable name and a point such as [0.5, 0, 1]"))),
    }
}

/// The entries of a table whose keys are the user's names.
fn named<T>(table: Option<&Entry>, read: impl Fn(&Entry) -> Result<T>) -> Result<Vec<Named<T>>> {
    table.map_or(Ok(&[][..]), Entry::entries)?.iter().map(|entry| Ok(entry.named(read(entry)?))).collect()
}

/// The same for `[materials]` or `[boundaries]`, with the rest first, so that any other table overrides it.
fn of_groups<T>(table: Option<&Entry>, read: impl Fn(&Entry) -> Result<T>) -> Result<Vec<Named<T>>> {
    let mut tables = named(table, read)?;
    tables.sort_by_key(|table| table.name != REST);
    Ok(tables)
}

impl Entry {
    fn named<T>(&self, value: T) -> Named<T> {
        Named { name: self.key.clone(), place: self.place(), value }
    }

    /// The name or the tag of a part or a surface.
    fn group(&self) -> Result<Named<()>> {
        let name = match &self.value {
            Value::Text(name) => name.clone(),
            Value::Number(tag) => tag.to_string(),
            value => return Err(self.place().error(format!("is {value}; give a name in quotes, or a tag"))),
        };
        Ok(Named { name, place: self.place(), value: () })
    }

    /// Letter case, and `-`, `_` or a blank between words, make no difference.
    fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let given =
            if let Value::Text(text) = &self.value { text.trim().replace(['_', ' '], "-") } else { String::new() };
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let advice = nearest(&given, choices.iter().map(|&(name, _)| name));
            self.place().error(format!("is {}, which is unknown; {advice}", self.value))
        })
    }
}
