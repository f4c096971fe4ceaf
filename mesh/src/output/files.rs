//! The files of a result, which are written under temporary names and renamed when complete.
//!
//! The HDF5 library only lays out the file. The data then go straight to the datasets' offsets, at
//! the speed of the disk, and a full disk is an ordinary error.

use std::fmt::Display;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use halogrid_comm::{Error, Result, ensure_input};
use tempfile::{Builder, NamedTempFile};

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

pub(super) struct Files {
    path: PathBuf,
    name: String,
    xdmf_path: PathBuf,
    hdf5: NamedTempFile,
    xdmf: NamedTempFile,
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn failure(path: &Path, error: impl Display) -> Error {
    Error::System(format!("{} cannot be written: {error}; free some space, or write elsewhere", path.display()))
}

impl Files {
    pub(super) fn begin(path: &Path) -> Result<Self> {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        ensure_input!(
            !name.is_empty() && path.to_str().is_some_and(|path| path.ends_with(name)),
            "{path:?} cannot be written; give the name of a file, such as result.h5"
        );
        let stem = name.strip_suffix(".h5").or(name.strip_suffix(".hdf5")).unwrap_or(name);
        let xdmf_path = path.with_file_name(format!("{stem}.xdmf"));
        let temporary_for = |target: &Path| {
            let refuse = |cause: &dyn Display| {
                Error::Input(format!("{} cannot be written: {cause}; choose another path", target.display()))
            };
            match target.metadata() {
                Ok(found) if !found.is_file() => return Err(refuse(&"it is not a plain file")),
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(refuse(&error));
                }
                _ => {}
            }
            let mut builder = Builder::new();
            builder.prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(0o666));
            builder.tempfile_in(folder(target)).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => refuse(&"its folder does not exist"),
                kind => refuse(&kind),
            })
        };
        let (hdf5, xdmf) = (temporary_for(path)?, temporary_for(&xdmf_path)?);
        Ok(Self { path: path.into(), name: name.into(), xdmf_path, hdf5, xdmf })
    }

    /// The name by which the XDMF file refers to the HDF5 file.
    pub(super) fn reference(&self) -> String {
        portable(&self.name)
    }

    /// Creates the HDF5 file with what `build` puts into it.
    pub(super) fn lay_out<T>(&self, build: impl FnOnce(&hdf5::File) -> hdf5::Result<T>) -> Result<T> {
        let built = hdf5::File::create(self.hdf5.path()).and_then(|file| {
            let built = build(&file)?;
            file.close().map(|()| built)
        });
        built.map_err(|error| failure(&self.path, error))
    }

    pub(super) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.hdf5.as_file().write_all_at(bytes, offset).map_err(|error| failure(&self.path, error))
    }

    /// Gives the files their names. XDMF cannot spell some names, and gets a link that it can.
    pub(super) fn finish(self, description: &str) -> Result<()> {
        let reference = self.reference();
        let Self { path, name, xdmf_path, hdf5, mut xdmf } = self;
        let finish = || -> io::Result<()> {
            xdmf.write_all(description.as_bytes())?;
            if reference != name {
                let link =
                    Builder::new().prefix(TEMPORARY_PREFIX).make_in(folder(&path), |link| symlink(&name, link))?;
                link.persist(path.with_file_name(reference))?;
            }
            hdf5.persist(&path)?;
            Ok(xdmf.persist(xdmf_path).map(drop)?)
        };
        finish().map_err(|error| failure(&path, error))
    }
}
