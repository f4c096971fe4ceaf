//! Results that make way for a series, as `STEM.earlier-N.h5` and so on, until that is complete.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use halogrid_comm::stamp;

use crate::output::ResultFile;
use crate::output::files::{Names, delete_temporaries};
use crate::output::notes::Note;

const DATASET: &str = "steps/earlier";

/// The files that were set aside. The index lists them with their sizes and times, so that a user's file of such a
/// name is never taken for one.
#[derive(Default)]
pub(super) struct Earlier {
    /// `STAMP NAME`
    entries: Vec<String>,
}

impl Earlier {
    /// Those that the series at `names` has set aside and not yet deleted.
    pub(super) fn of(names: &Names) -> Self {
        let mut entries = ResultFile::open(&names.path).and_then(|result| result.texts(DATASET)).unwrap_or_default();
        entries.retain(|entry| unchanged(names, entry).is_some());
        Self { entries }
    }

    /// Adds the files of the result that is there now, and returns the old and the new path of each.
    pub(super) fn add_present(&mut self, names: &Names) -> Vec<[PathBuf; 2]> {
        let companions = names.earlier_companions().into_iter().map(|ending| (names.beside(&ending), ending));
        let present = Vec::from_iter(companions.chain([(names.path.clone(), "h5".into())]));
        let aside = |number: usize, ending: &str| format!("{}.earlier-{number}.{ending}", names.stem);
        let is_taken = |name: String| names.path.with_file_name(name).symlink_metadata().is_ok();
        let mut number = 1;
        while present.iter().any(|(_, ending)| is_taken(aside(number, ending))) {
            number += 1;
        }
        let mut moves = Vec::new();
        for (path, ending) in present {
            if let Ok(file) = path.symlink_metadata() {
                let name = aside(number, &ending);
                self.entries.push(format!("{} {name}", stamp(&file)));
                moves.push([path, names.path.with_file_name(name)]);
            }
        }
        moves
    }

    pub(super) fn note(&self) -> (String, Note) {
        (DATASET.into(), Note::Texts(self.entries.clone()))
    }

    /// Deletes them, with the steps that no other index beside them names. What cannot be deleted does no harm.
    pub(super) fn delete(&self, names: &Names) {
        let mut unused = BTreeSet::new();
        for path in self.entries.iter().filter_map(|entry| unchanged(names, entry)) {
            unused.extend(folders_of(&path));
            fs::remove_file(path).ok();
        }
        unused.retain(|folder| folder.parent() == Some(Path::new(&names.steps_name())));
        if unused.is_empty() {
            return;
        }
        let beside = Path::new(".").join(names.path.with_file_name("")).read_dir().into_iter().flatten().flatten();
        let is_result = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "h5" || ending == "hdf5");
        for index in beside.map(|entry| entry.path()).filter(is_result).chain([names.path.clone()]) {
            for folder in folders_of(&index) {
                unused.remove(&folder);
            }
        }
        for folder in unused {
            delete_run(&names.path.with_file_name(folder));
        }
    }
}

/// The path of an entry's file, if that is still as it was.
fn unchanged(names: &Names, entry: &str) -> Option<PathBuf> {
    let (then, name) = entry.split_once(' ')?;
    let path = names.path.with_file_name(Path::new(name).file_name()?);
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
