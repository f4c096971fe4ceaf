//! Files that get their names when they are complete.
//!
//! The HDF5 library only lays out a file. The arrays then go straight to their datasets' offsets,
//! at the speed of the disk, and a full disk is an ordinary error.

use std::fmt::Display;
use std::fs::{DirEntry, File, remove_file};
use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use halogrid_comm::{Error, Result, Unfinished, ensure_input};
use tempfile::Builder;

use super::Table;

const TEMPORARY_PREFIX: &str = ".halogrid-";

/// `name` with `%XX` for what HDF5 or XDMF would misread: separators, and blanks at its ends.
pub(super) fn portable(name: &str) -> String {
    let escape = |(at, character): (usize, char)| {
        let at_an_end = at == 0 || at + character.len_utf8() == name.len();
        let is_misread = "/:\"".contains(character)
            || character.is_control()
            || (at_an_end && character.is_whitespace())
            || name == ".";
        match is_misread {
            true => character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
            false => character.to_string(),
        }
    };
    name.char_indices().map(escape).collect()
}

pub(super) fn failure(path: &Path, error: impl Display) -> Error {
    Error::System(format!("{} cannot be written: {error}; free some space, or write elsewhere", path.display()))
}

/// Deletes what a killed run was writing in `folder`, where no other may be at work.
pub(super) fn delete_temporaries(folder: &Path) {
    let is_temporary = |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes());
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(is_temporary)
        .for_each(|entry| _ = remove_file(entry.path()));
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Makes an HDF5 file of `file`, with what `build` puts into it.
pub(super) fn lay_out<T>(file: &Unfinished, build: impl FnOnce(&hdf5::File) -> hdf5::Result<T>) -> io::Result<T> {
    // The default driver would look for the file's name. Both write the same bytes. A sieve buffer would put
    // off a small write until its dataset is dropped, where an error is lost.
    let created = hdf5::File::with_options().with_fapl(|access| access.stdio().sieve_buf_size(0)).create(file.path());
    let built = created.and_then(|file| build(&file).and_then(|built| file.close().map(|()| built)));
    built.map_err(|account| match io::Error::last_os_error() {
        cause if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => cause,
        _ => io::Error::other(account.to_string()),
    })
}

/// The path of a result, after which the files beside it are named.
#[derive(Clone)]
pub(super) struct Names {
    pub(super) path: PathBuf,
    pub(super) name: String,
    pub(super) stem: String,
}

impl Names {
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

/// A file on its way to `target`, which a guard has admitted. Dropped, it leaves nothing behind.
pub(super) struct Staged {
    target: PathBuf,
    file: Unfinished,
}

impl Staged {
    pub(super) fn new(target: &Path) -> Result<Self> {
        Ok(Self { target: target.into(), file: Unfinished::beside(target)? })
    }

    pub(super) fn text(target: &Path, text: &str) -> Result<Self> {
        let staged = Self::new(target)?;
        staged.file.as_file().write_all(text.as_bytes()).map_err(|error| failure(target, error)).map(|()| staged)
    }

    /// Makes it an HDF5 file with what `build` puts into it.
    pub(super) fn lay_out<T>(&self, build: impl FnOnce(&hdf5::File) -> hdf5::Result<T>) -> Result<T> {
        lay_out(&self.file, build).map_err(|error| failure(&self.target, error))
    }

    pub(super) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.as_file().write_all_at(bytes, offset).map_err(|error| failure(&self.target, error))
    }

    pub(super) fn temporary_path(&self) -> PathBuf {
        self.file.path()
    }

    /// Gives it its name.
    pub(super) fn commit(self) -> Result<File> {
        self.file.commit(&self.target).map_err(|error| failure(&self.target, error))
    }
}
