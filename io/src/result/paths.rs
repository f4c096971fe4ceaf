//! The names of the files that belong to a result.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use halogrid_comm::{Result, ensure_input};
use tempfile::Builder;

use super::Table;
use crate::guard::failure;
use crate::replacement::TEMPORARY_PREFIX;

/// `name` with `%XX` for what HDF5 or XDMF would misread: separators, and blanks at its ends.
pub(super) fn portable(name: &str) -> String {
    let escape = |(at, character): (usize, char)| {
        let at_an_end = at == 0 || at + character.len_utf8() == name.len();
        let is_misread = "/:\"".contains(character)
            || character.is_control()
            || (at_an_end && character.is_whitespace())
            || name == ".";
        if is_misread {
            character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()
        } else {
            character.to_string()
        }
    };
    name.char_indices().map(escape).collect()
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The path of a result, after which the files beside it are named.
#[derive(Clone)]
pub(super) struct ResultPaths {
    pub(super) path: PathBuf,
    pub(super) name: String,
    pub(super) stem: String,
}

impl ResultPaths {
    pub(super) fn new(path: &Path) -> Result<Self> {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        ensure_input!(
            !name.is_empty() && path.to_str().is_some_and(|path| path.ends_with(name)),
            "{path:?} cannot be written; give the name of a file, such as result.h5"
        );
        let stem = name.strip_suffix(".h5").or(name.strip_suffix(".hdf5")).unwrap_or(name);
        Ok(Self { path: path.into(), name: name.into(), stem: stem.into() })
    }

    /// `STEM.ending`
    pub(super) fn beside(&self, ending: &str) -> PathBuf {
        self.path.with_file_name(format!("{}.{ending}", self.stem))
    }

    pub(super) fn table(&self, name: &str) -> PathBuf {
        self.beside(&Table::ending(name))
    }

    /// That of the folder in which a series has a folder for each run.
    pub(super) fn steps_name(&self) -> String {
        portable(&format!("{}.steps", self.stem))
    }

    pub(super) fn steps(&self) -> PathBuf {
        self.path.with_file_name(self.steps_name())
    }

    /// How the XDMF file refers to a file in its folder. VTK takes a backslash in the XDMF file's own path for a
    /// separator, and would look in another folder.
    pub(super) fn reference(&self, file: &str) -> String {
        let whole = std::path::absolute(self.path.with_file_name(file)).unwrap_or_default().display().to_string();
        if whole.contains('\\') && !whole.contains(':') { whole } else { file.into() }
    }

    /// The path that leads from the result's folder to `file`.
    pub(super) fn path_to(&self, file: &Path) -> String {
        let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_default();
        let (from, to) = (resolved(&Path::new(".").join(folder(&self.path))), resolved(file));
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let up = from.iter().skip(shared).map(|_| "..".as_ref());
        PathBuf::from_iter(up.chain(to.iter().skip(shared))).display().to_string()
    }

    /// XDMF cannot spell some names, and gets a link that it can.
    pub(super) fn portable_link(&self) -> Option<PathBuf> {
        let name = portable(&self.name);
        (name != self.name).then(|| self.path.with_file_name(name))
    }

    pub(super) fn link_portably(&self) -> Result<()> {
        let Some(link) = self.portable_link() else { return Ok(()) };
        let made = Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder(&link), |link| symlink(&self.name, link));
        made.and_then(|made| Ok(made.persist(&link)?)).map_err(|error| failure(&link, error))
    }
}
