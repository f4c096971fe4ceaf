//! Results that make way for a series, as `STEM.earlier-N.h5` and so on, until that is complete.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::output::files::Names;
use crate::output::{ResultFile, Step, Table};

fn aside(names: &Names, number: usize, ending: &str) -> PathBuf {
    names.beside(&format!("earlier-{number}.{ending}"))
}

fn count(names: &Names) -> usize {
    (1..).take_while(|&number| aside(names, number, "h5").exists()).count()
}

/// The endings of the files that go with a result.
fn companions(result: &Path) -> Vec<String> {
    let tables = ResultFile::open(result).and_then(|result| result.history()).unwrap_or_default();
    tables.iter().map(Table::ending).chain(["xdmf".into()]).collect()
}

/// The old and the new path of each file of the result that is there now.
pub(super) fn moves(names: &Names) -> Vec<[PathBuf; 2]> {
    if !names.path.exists() {
        return Vec::new();
    }
    let number = count(names) + 1;
    let others =
        companions(&names.path).into_iter().map(|ending| [names.beside(&ending), aside(names, number, &ending)]);
    others.filter(|[old, _]| old.exists()).chain([[names.path.clone(), aside(names, number, "h5")]]).collect()
}

/// Deletes them all, with their folders beside `folder` unless the steps `in_use` lie there. What
/// cannot be deleted does no harm.
pub(super) fn delete<'a>(names: &Names, folder: &str, in_use: impl Iterator<Item = &'a Step>) {
    let folder_of = |step: &Step| Path::new(&step.file).parent().map(PathBuf::from);
    let (in_use, runs) = (BTreeSet::from_iter(in_use.filter_map(folder_of)), Path::new(folder).parent());
    for number in (1..=count(names)).rev() {
        let index = aside(names, number, "h5");
        let steps = ResultFile::open(&index).and_then(|result| result.steps()).unwrap_or_default();
        companions(&index).iter().for_each(|ending| _ = fs::remove_file(aside(names, number, ending)));
        fs::remove_file(index).ok();
        let folders = BTreeSet::from_iter(steps.iter().filter_map(folder_of));
        for old in folders.difference(&in_use).filter(|old| old.parent() == runs && old.file_name().is_some()) {
            fs::remove_dir_all(names.path.with_file_name(old)).ok();
        }
    }
}
