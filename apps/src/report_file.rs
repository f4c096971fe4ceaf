//! The JSON report or its chart, which appears complete or not at all.

use std::fmt::Display;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use halogrid::{Comm, Error, Result};
use serde::Serialize;
use tempfile::{Builder, NamedTempFile};

/// Where the report goes, if one was asked for.
pub struct ReportFile<'a> {
    comm: &'a Comm,
    path: Option<&'a Path>,
}

impl<'a> ReportFile<'a> {
    /// Refuses a path that rank 0 could not write.
    pub fn new(comm: &'a Comm, path: Option<&'a Path>) -> Result<Self> {
        let file = Self { comm, path };
        file.on_root(Error::Input, |path| begin(path).map(drop)).map(|()| file)
    }

    /// Writes rank 0's `report`.
    pub fn write(&self, report: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string_pretty(report);
        self.write_text(json.map_err(|error| Error::System(error.to_string()))? + "\n")
    }

    /// Writes rank 0's `text`.
    pub fn write_text(&self, text: impl Display) -> Result<()> {
        self.on_root(Error::System, |path| {
            let (mut file, target) = begin(path)?;
            file.write_all(text.to_string().as_bytes())?;
            Ok(file.persist(target).map(drop)?)
        })
    }

    fn on_root(&self, kind: fn(String) -> Error, action: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
        let Some(path) = self.path else { return Ok(()) };
        let explain =
            |error: io::Error| kind(format!("{} cannot be written: {error}; choose another path", path.display()));
        self.comm.broadcast(|| action(path).map_err(explain))
    }
}

/// Refuses a `path` for `what` that is also the report's.
pub fn ensure_distinct(what: &str, path: &Path, report: &Path) -> Result<()> {
    if std::path::absolute(path).ok() == std::path::absolute(report).ok() {
        return Err(Error::Input(format!(
            "{} would hold both {what} and the report; give them different names",
            report.display()
        )));
    }
    Ok(())
}

/// A temporary file, and the file beside it that it is to replace: `path`, or where that links to.
fn begin(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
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
}
