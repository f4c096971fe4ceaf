//! Backups of the results that a new series replaces, as `STEM.earlier-N.h5` and so on, until that series is complete.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::guard::stamp;
use crate::replacement::TEMPORARY_PREFIX;
use crate::result::{Entry, ResultFile, ResultPaths};

const DATASET: &str = "steps/earlier";

/// The files that were set aside. The index lists them with their sizes and times, so that a user's file of such a
/// name is never taken for one.
#[derive(Default)]
pub(super) struct Backups {
    /// `STAMP NAME`
    entries: Vec<String>,
}

impl Backups {
    /// Those that the series at `paths` has set aside and not yet deleted.
    pub(super) fn of(paths: &ResultPaths) -> Self {
        let mut entries = ResultFile::open(&paths.path).and_then(|result| result.texts(DATASET)).unwrap_or_default();
        entries.retain(|entry| unchanged(paths, entry).is_some());
        Self { entries }
    }

    /// Adds the files of the result that is there now, and returns the old and the new path of each.
    pub(super) fn add_present(&mut self, paths: &ResultPaths) -> Vec<[PathBuf; 2]> {
        let companions = paths.earlier_companions().into_iter().map(|ending| (paths.beside(&ending), ending));
        let present = Vec::from_iter(companions.chain([(paths.path.clone(), "h5".into())]));
        let aside = |number: usize, ending: &str| format!("{}.earlier-{number}.{ending}", paths.stem);
        let is_taken = |name: String| paths.path.with_file_name(name).symlink_metadata().is_ok();
        let mut number = 1;
        while present.iter().any(|(_, ending)| is_taken(aside(number, ending))) {
            number += 1;
        }
        let mut moves = Vec::new();
        for (path, ending) in present {
            if let Ok(file) = path.symlink_metadata() {
                let name = aside(number, &ending);
                self.entries.push(format!("{} {name}", stamp(&file)));
                moves.push([path, paths.path.with_file_name(name)]);
            }
        }
        moves
    }

    pub(super) fn entry(&self) -> (String, Entry) {
        (DATASET.into(), Entry::Texts(self.entries.clone()))
    }

    /// Deletes them, with the steps that no other index beside them names. What cannot be deleted does no harm.
    pub(super) fn delete(&self, paths: &ResultPaths) {
        let mut unused = BTreeSet::new();
        for path in self.entries.iter().filter_map(|entry| unchanged(paths, entry)) {
            unused.extend(folders_of(&path));
            fs::remove_file(path).ok();
        }
        unused.retain(|folder| folder.parent() == Some(Path::new(&paths.steps_name())));
        if unused.is_empty() {
            return;
        }
        let beside = Path::new(".").join(paths.path.with_file_name("")).read_dir().into_iter().flatten().flatten();
        let is_result = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "h5" || ending == "hdf5");
        for index in beside.map(|entry| entry.path()).filter(is_result).chain([paths.path.clone()]) {
            for folder in folders_of(&index) {
                unused.remove(&folder);
            }
        }
        for folder in unused {
            delete_run(&paths.path.with_file_name(folder));
        }
    }
}

/// The path of an entry's file, if that is still as it was.
fn unchanged(paths: &ResultPaths, entry: &str) -> Option<PathBuf> {
    let (then, name) = entry.split_once(' ')?;
    let path = paths.path.with_file_name(Path::new(name).file_name()?);
    (stamp(&path.symlink_metadata().ok()?) == then).then_some(path)
}

/// The folders that hold the steps of a series, from that of its index.
fn folders_of(index: &Path) -> BTreeSet<PathBuf> {
    if !index.is_file() {
        return BTreeSet::new();
    }
    let steps = ResultFile::open(index).and_then(|result| result.steps()).unwrap_or_default();
    steps.iter().filter_map(|step| Path::new(&step.file).parent().map(PathBuf::from)).collect()
}

/// Deletes the mesh and the steps in the folder of a run, and the folder unless a user has put something there.
pub(super) fn delete_run(folder: &Path) {
    let is_step = |name: &str| {
        let number = name.strip_prefix("step-").and_then(|rest| rest.strip_suffix(".h5"));
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    };
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_str().is_some_and(|name| name == "mesh.h5" || is_step(name)) {
            fs::remove_file(entry.path()).ok();
        }
    }
    delete_temporaries(folder);
    fs::remove_dir(folder).ok();
}

/// Deletes what a killed run was writing in `folder`, where no other may be at work.
pub(super) fn delete_temporaries(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
