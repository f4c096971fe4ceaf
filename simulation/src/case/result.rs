//! A case and its result: which files belong to it, and what it may replace.

use std::path::{Path, PathBuf};

use halogrid::io::{ResultFile, is_same_file};
use halogrid::post::Conductivities;
use halogrid::{Error, Formula, Result, ensure_input};

use super::kind::{Kinds, spelling};
use super::scope::Scope;
use super::tree::{Entry, Value};
use super::{Case, IN_MEMORY, Settings, lookup};

impl Case {
    /// The case file, and those of its mesh, its tables and its data.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let own = [Path::new(&self.name)].into_iter().chain(self.mesh.file());
        own.map(Path::to_path_buf).chain(self.files.iter().cloned()).collect()
    }

    /// The names of the tables that it writes beside its result.
    pub fn tables(&self) -> Vec<&'static str> {
        let (root, kinds) = (&self.statement.root, &self.statement.kinds);
        let has =
            |key| root.find("output").and_then(|output| output.entries_of(key).ok()).is_some_and(|all| !all.is_empty());
        let has_balance =
            root.find("balance").or(root.find("balances")).is_some() || kinds.iter().any(Kinds::has_balance);
        let tables = [
            ("probes", has("probes")),
            ("monitors", has("monitors")),
            ("flows", has_balance),
            ("account", has_balance && self.is_transient()),
            ("solver", true),
        ];
        tables.into_iter().filter_map(|(name, is_written)| is_written.then_some(name)).collect()
    }

    /// Whether its result is a series in time.
    pub fn is_transient(&self) -> bool {
        self.time.is_some()
    }

    /// Refuses to replace the series of another case at `path`, or to `resume` it. For rank 0, once a guard has
    /// admitted the path.
    pub fn check_earlier_result(&self, path: &Path, resume: bool) -> Result<()> {
        let (Ok(result), name) = (ResultFile::open(path), path.display()) else { return Ok(()) };
        if resume && self.is_transient() {
            ensure_input!(result.has("steps"), "{name} is no series in time; leave out --resume to replace it");
            let Some(difference) = self.settings()?.difference(&Settings::of(&result)?) else { return Ok(()) };
            return Err(Error::Input(format!(
                "{name} is the result of another case: {difference}; a resumed run may change only [time] and \
                 output.every, so give the same file and --set options as then, or leave out --resume"
            )));
        }
        if !result.has("case/text") || self.has_written(&result)? {
            return Ok(());
        }
        let other = result.inputs()?.first().map(|case| case.canonicalize().unwrap_or_else(|_| case.clone()));
        let other = other.map_or("another case".into(), |case| format!("the case {}", case.display()));
        ensure_input!(
            !result.has("steps"),
            "{name} is a series of {other}, whose steps would be lost; give --output another name, or delete it and \
             its folder of steps"
        );
        tracing::warn!("{name} is the result of {other}, and will be replaced");
        Ok(())
    }

    /// Whether a result is of this case file, which may have been edited or moved since. All cases in memory count
    /// as one.
    fn has_written(&self, result: &ResultFile) -> Result<bool> {
        let file = Path::new(&self.name);
        let is_at_its_place = match result.inputs()?.first() {
            Some(then) if then.exists() => return Ok(is_same_file(then, file)),
            Some(then) => self.name == IN_MEMORY && then.ends_with(IN_MEMORY),
            // Release 0.1.0 did not store the path.
            None => is_same_file(&result.path().with_extension("toml"), file),
        };
        Ok(is_at_its_place || result.text("case/text")? == self.text)
    }
}

impl Settings {
    /// Those of the case that a result holds.
    pub(crate) fn of(result: &ResultFile) -> Result<Self> {
        let name = result.path().display().to_string();
        Self::parse(&name, &result.text("case/text")?, &result.texts("case/overrides")?)
    }
}

/// Whether a result is that of a case with `mesh.axisymmetric`.
pub fn is_stored_axisymmetric(result: &ResultFile) -> Result<bool> {
    if !result.has("case/text") {
        return Ok(false);
    }
    let root = stored_case(result)?;
    root.find("mesh").and_then(|mesh| mesh.find("axisymmetric")).map_or(Ok(false), Entry::flag)
}

fn stored_case(result: &ResultFile) -> Result<Entry> {
    Entry::parse(&result.path().display().to_string(), &result.text("case/text")?, &result.texts("case/overrides")?)
}

/// The conductivities at `time` of the case that a result holds. There are none unless that is a case of heat in
/// which they are formulas.
pub fn stored_conductivities(result: &ResultFile, time: f64) -> Result<Conductivities> {
    if !result.has("mesh/table_names") || result.find("point_fields", "temperature").is_none() {
        return Ok(Vec::new());
    }
    let root = stored_case(result)?;
    let kind = root.find("physics").and_then(|physics| physics.find("kind"));
    if kind.is_none_or(|kind| spelling(kind) != "heat") {
        return Ok(Vec::new());
    }
    let tables =
        root.entries_of("tables")?.iter().filter_map(|entry| Some((entry.key.clone(), lookup::inline(entry).ok()?)));
    let scope = Scope::new(&root, tables.collect(), Vec::new())?;
    let tensor = |material: &Entry| {
        let given = material.find("conductivity").or_else(|| material.find("heat")?.find("conductivity"))?;
        let mut rows = [(); 3].map(|()| [(); 3].map(|()| Formula::from(0.0)));
        let items = if let Value::List(items) = &given.value { items.clone() } else { vec![given.value.clone(); 3] };
        for (i, (row, item)) in rows.iter_mut().zip(items).enumerate() {
            let (first, entries) = if let Value::List(entries) = item { (0, entries) } else { (i, vec![item]) };
            for (formula, entry) in row[first..].iter_mut().zip(entries) {
                *formula = scope.parsed(&entry)?.at_time(time);
            }
        }
        Some((material.key.clone(), rows))
    };
    Ok(root.entries_of("materials")?.iter().map(tensor).collect::<Option<_>>().unwrap_or_default())
}
