//! A case file, checked as far as that needs no mesh.

mod adapt;
mod built_in;
mod difference;
mod form;
mod lookup;
mod mesh;
mod monitor;
mod physics;
mod quantity;
mod result;
mod selection;
mod time;
mod tree;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use halogrid::{Comm, Error, Expression, Formula, LookupTable, Mesh, Point, Result, ensure_input};

pub(crate) use self::built_in::{BuiltInTables, Condition, Kind, Material};
pub(crate) use self::difference::Settings;
pub(crate) use self::form::{FormTables, MaterialTable, Modes, Terms};
use self::form::{NAME_RULE, definitions};
use self::mesh::MeshTable;
pub(crate) use self::monitor::MonitorTable;
use self::physics::kind_of;
pub(crate) use self::physics::{Effect, Physics};
pub(crate) use self::quantity::Quantity;
use self::quantity::Scope;
pub use self::result::stored_conductivities;
pub(crate) use self::time::Time;
use self::tree::{Entry, OVERRIDE, Place, Value};
pub(crate) use self::tree::{joined, nearest};

/// The name of all that has no entry of its own.
pub(crate) const REST: &str = "*";

const VERSION: &str = "format_version";
const TABLES: [&str; 13] = [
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
];
const MAX_BYTES: u64 = 1 << 20;
const MAX_PARAMETERS: usize = 1000;

/// A case file with its overrides.
pub struct Case {
    pub(crate) name: String,
    pub(crate) text: String,
    pub(crate) overrides: Vec<String>,
    mesh: MeshTable,
    pub(crate) physics: Physics,
    pub(crate) lookups: Vec<(String, LookupTable)>,
    pub(crate) parameters: Vec<(String, Expression)>,
    pub(crate) time: Option<Time>,
    pub(crate) rtol: Option<f64>,
    pub(crate) monitors: Vec<Named<MonitorTable>>,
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
        let (name, text) = (path.display().to_string(), comm.broadcast(|| read_text(path))?);
        let root = Entry::parse(&name, &text, overrides)?;
        check_version(&root)?;
        let [_, mesh, _, parameters, _, _, materials, boundaries, time, _, _, solver, output] = root.pick(TABLES)?;
        let (mesh, kind) = (root.needs(mesh, "[mesh]")?, kind_of(&root)?);
        let scope = scope(&root, kind, &Entry::parse(&name, &text, &[])?)?;
        let [rtol] = solver.map_or(Ok([None]), |solver| solver.pick(["rtol"]))?;
        let in_output = |key| output.and_then(|output| output.find(key));
        Ok(Self {
            mesh: MeshTable::new(mesh, [materials, boundaries], path, &scope)?,
            physics: Physics::new(&root, kind, &scope)?,
            parameters: definitions(parameters.map_or(Ok(&[][..]), Entry::entries)?)?,
            time: time.map(|time| Time::new(time, in_output("every"), kind.is_none(), &scope)).transpose()?,
            rtol: rtol.map(|rtol| tolerance(rtol, &scope)).transpose()?,
            monitors: named(in_output("monitors"), |entry| MonitorTable::new(entry, &scope))?,
            lookups: scope.tables,
            overrides: overrides.into(),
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

    /// Whether the material `name` has a `where`.
    pub(crate) fn makes_region(&self, name: &str) -> bool {
        self.mesh.regions.iter().any(|region| region.name == name)
    }
}

impl<T> Named<T> {
    /// Another value under the same name.
    fn with<U>(&self, value: U) -> Named<U> {
        Named { name: self.name.clone(), place: self.place.clone(), value }
    }
}

fn read_text(path: &Path) -> Result<String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    read.map_err(|error| Error::Input(format!("{name} cannot be read: {error}; check the case's path")))?;
    ensure_input!(bytes.len() as u64 <= MAX_BYTES, "{name} is larger than the limit of 1 MiB for a case file");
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

/// Each parameter may use those above it. One that only an override names is likely misspelt.
fn scope(root: &Entry, kind: Option<Kind>, in_file: &Entry) -> Result<Scope> {
    let entries = |key| root.find(key).map_or(Ok(&[][..]), Entry::entries);
    let tables = entries("tables")?.iter().map(lookup::table).collect::<Result<_>>()?;
    let mut scope = Scope { has_time: root.find("time").is_some(), tables, ..Scope::default() };
    let (settings, declared) = (root.flattened(), in_file.flattened());
    let parameters = entries("parameters")?;
    for (count, entry) in parameters.iter().enumerate() {
        if !Formula::is_free_name(&entry.key) || count == MAX_PARAMETERS {
            return Err(entry
                .place()
                .error(format!("cannot be a parameter: {NAME_RULE}; and there are at most {MAX_PARAMETERS}")));
        }
        let is_known = || {
            let mut words =
                settings.iter().flat_map(|(_, text)| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
            declared.iter().any(|(path, _)| *path == entry.path) || words.any(|word| word == entry.key)
        };
        if entry.origin == OVERRIDE && !is_known() {
            let names = parameters[..count].iter().map(|own| own.key.as_str());
            return Err(entry.place().error(format!("is no parameter of the case; {}", nearest(&entry.key, names))));
        }
        match scope.formula(entry, &entry.value) {
            // In a form it may be any expression, which the form checks.
            Err(_) if kind.is_none() => {}
            formula => scope.parameters.push((entry.key.clone(), formula?)),
        }
    }
    Ok(scope)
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
