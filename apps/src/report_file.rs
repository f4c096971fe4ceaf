//! The JSON report, which appears complete or not at all.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;

use halogrid::io::{FileKind, Guard, replace_file};
use halogrid::{Cause, Comm, Result};
use serde::Serialize;
use serde::de::IgnoredAny;

/// What any of the programs writes for `--report`.
pub const REPORT_FILE: FileKind = FileKind { name: "report", is_own: &is_report };

/// Keys that together tell the report of a solve, of one that failed, of `mesh`, of `bench` and of `doctor`.
const SIGNATURES: [&[&str]; 5] = [
    &["unknowns", "system_size", "ranks", "device", "converged", "residual_history"],
    &["ranks", "device", "converged", "reason"],
    &["space_dimension", "geometry_order", "worst_cells"],
    &["halogrid_version", "matrix_only"],
    &["format_version", "findings"],
];

/// Where the report goes, if one was asked for.
pub struct ReportFile<'a> {
    comm: &'a Comm,
    path: Option<&'a Path>,
}

impl<'a> ReportFile<'a> {
    /// Refuses a path that rank 0 could not write, or at which there is a file that is no report.
    pub fn new(comm: &'a Comm, path: Option<&'a Path>) -> Result<Self> {
        let file = Self { comm, path };
        file.on_root(|path| Guard::default().admit(path, &REPORT_FILE)).map(|()| file)
    }

    /// Writes rank 0's `report`.
    pub fn write(&self, report: &impl Serialize) -> Result<()> {
        let json =
            serde_json::to_string_pretty(report).map_err(|error| Cause::Internal.error(error.to_string()))? + "\n";
        self.on_root(|path| replace_file(path, &REPORT_FILE, |file| file.write_all(json.as_bytes())))
    }

    fn on_root(&self, action: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.path.map_or(Ok(()), |path| self.comm.broadcast(|| action(path)))
    }
}

fn is_report(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    let object = serde_json::from_reader::<_, BTreeMap<String, IgnoredAny>>(BufReader::new(file)).unwrap_or_default();
    SIGNATURES.iter().any(|keys| keys.iter().all(|&key| object.contains_key(key)))
}
