//! No output loses a file, and no series changes its meaning.

mod overwriting;
mod released;
mod series;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::common::in_checkout;
use crate::post::Folder;

const RUN: &str = "halogrid run bar.toml --device cpu --threads 1";

/// The contents of all files below a folder, by their paths from there.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            files.extend(contents(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap_or_default());
        }
    }
    files
}

impl Folder {
    /// With a case in time and its mesh: two squares `a` and `b`, which are also `both`.
    fn with_bar() -> Self {
        let folder = Self::new();
        for name in ["bar.toml", "bar.msh", "A.mtx"] {
            folder.write(name, fs::read(in_checkout("data/stored-0.1.0").join(name)).unwrap());
        }
        folder
    }

    /// A copy, which lacks the marks of our files.
    fn copy_of(original: &Path) -> Self {
        let folder = Self::new();
        for (path, bytes) in contents(original) {
            folder.write(path.to_str().unwrap(), bytes);
        }
        folder
    }

    fn with_released_files() -> Self {
        Self::copy_of(&in_checkout("data/stored-0.1.0"))
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "{name} has no {from}");
        self.write(name, self.read(name).replace(from, to));
    }

    /// Runs a line that must end with status 2, name its `cause` and change no file.
    #[track_caller]
    fn assert_refuses(&self, line: &str, cause: &str) {
        let before = contents(&self.path(""));
        let (status, text) = self.attempt(line);
        assert!(status == Some(2) && text.contains(cause), "{line}: {status:?}: {text}");
        assert!(contents(&self.path("")) == before, "{line} has changed a file");
    }
}
