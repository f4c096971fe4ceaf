//! A case and its result: which files belong to it, and what it may replace.

use std::path::{Path, PathBuf};

use halogrid::io::{ResultFile, is_same_file};
use halogrid::post::Conductivities;
use halogrid::{Error, Result, ensure_input};

use super::tree::Entry;
use super::{Case, Kind, Material, Physics, Settings, kind_of, named, scope};

impl Case {
    /// The case file, and that of the mesh if it has one.
    pub fn inputs(&self) -> Vec<PathBuf> {
        [Path::new(&self.name)].into_iter().chain(self.mesh.file()).map(Path::to_path_buf).collect()
    }

    /// The names of the tables that it writes beside its result.
    pub fn tables(&self) -> Vec<&'static str> {
        let built_in = if let Physics::BuiltIn(tables) = &self.physics { Some(tables) } else { None };
        let tables = [
            ("probes", built_in.is_some_and(|tables| !tables.probes.is_empty())),
            ("monitors", !self.monitors.is_empty()),
            ("flows", built_in.is_some_and(|tables| tables.kind.is_scalar())),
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

    /// Whether a result is of this case file, which may have been edited or moved since.
    fn has_written(&self, result: &ResultFile) -> Result<bool> {
        let file = Path::new(&self.name);
        let is_at_its_place = match result.inputs()?.first() {
            Some(then) if then.exists() => return Ok(is_same_file(then, file)),
            Some(_) => false,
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

/// The conductivities at `time` of the case that a result holds. There are none unless that is a case of heat.
pub fn stored_conductivities(result: &ResultFile, time: f64) -> Result<Conductivities> {
    if !result.has("mesh/table_names") || result.find("point_fields", "temperature").is_none() {
        return Ok(Vec::new());
    }
    let name = result.path().display().to_string();
    let root = Entry::parse(&name, &result.text("case/text")?, &result.texts("case/overrides")?)?;
    if kind_of(&root)? != Some(Kind::Heat) {
        return Ok(Vec::new());
    }
    let scope = scope(&root, Some(Kind::Heat), &root)?;
    let materials = named(root.find("materials"), |entry| Material::new(entry, Kind::Heat, &scope))?;
    Ok(materials.into_iter().map(|material| (material.name, material.value.stiffness.tensor(time))).collect())
}
