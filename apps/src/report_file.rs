//! The JSON report or its chart, which appears complete or not at all.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use halogrid::{Comm, Error, Result, check_file, replace_file};
use serde::Serialize;

/// Where the report goes, if one was asked for.
pub struct ReportFile<'a> {
    comm: &'a Comm,
    path: Option<&'a Path>,
}

impl<'a> ReportFile<'a> {
    /// Refuses a path that rank 0 could not write.
    pub fn new(comm: &'a Comm, path: Option<&'a Path>) -> Result<Self> {
        let file = Self { comm, path };
        file.on_root(check_file).map(|()| file)
    }

    /// Writes rank 0's `report`.
    pub fn write(&self, report: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string_pretty(report);
        self.write_text(json.map_err(|error| Error::System(error.to_string()))? + "\n")
    }

    /// Writes rank 0's `text`.
    pub fn write_text(&self, text: impl Display) -> Result<()> {
        self.on_root(|path| replace_file(path, |file| file.write_all(text.to_string().as_bytes())))
    }

    fn on_root(&self, action: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.path.map_or(Ok(()), |path| self.comm.broadcast(|| action(path)))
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
