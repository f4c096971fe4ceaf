//! Files that appear complete or not at all.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile};

use crate::{Error, Result};

/// Refuses a path at which [`replace_file`] could not put a file, and leaves nothing behind.
pub fn check_file(path: &Path) -> Result<()> {
    begin(path).map(drop)
}

/// Lets `write` fill a temporary file, which then takes the place of `path`, or of what that links to.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut NamedTempFile) -> io::Result<()>) -> Result<()> {
    Replacement::filled(path, write)?.commit()
}

/// The two steps of [`replace_file`], for files that belong together. Dropped, it leaves nothing behind.
pub struct Replacement {
    file: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// Lets `write` fill the temporary file.
    pub fn filled(path: &Path, write: impl FnOnce(&mut NamedTempFile) -> io::Result<()>) -> Result<Self> {
        let (mut file, target) = begin(path)?;
        write(&mut file).map_err(|error| failure(path, &error)).map(|()| Self { file, target })
    }

    /// Gives it its name.
    pub fn commit(self) -> Result<()> {
        self.file.persist(&self.target).map(drop).map_err(|refusal| failure(&self.target, &refusal.error))
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::System(format!("{} cannot be written: {error}; free some space, or write elsewhere", path.display()))
}

fn begin(path: &Path) -> Result<(NamedTempFile, PathBuf)> {
    let begin = || {
        let target = match path.metadata() {
            Ok(found) if found.is_file() => path.canonicalize()?,
            Ok(_) => return Err(io::Error::other("it is not a plain file")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => std::path::absolute(path)?,
            Err(error) => return Err(error),
        };
        if target.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let mut builder = Builder::new();
        builder.prefix(".halogrid-").permissions(Permissions::from_mode(0o666));
        let file = builder.tempfile_in(target.parent().unwrap_or(&target));
        // Only the kind, as the rest of the message names the temporary file.
        Ok((file.map_err(|error| io::Error::from(error.kind()))?, target))
    };
    begin().map_err(|error| Error::Input(format!("{} cannot be written: {error}; choose another path", path.display())))
}
