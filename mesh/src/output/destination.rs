//! What lies where a result is to go, and whether the result may take its place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use halogrid_comm::{Error, FileKind, Guard, Result, ensure_input, is_marked};
use rustix::fs::{FlockOperation, flock};

use super::files::{Names, failure};
use super::{ResultFile, Table, xdmf};

pub(super) const RESULT_FILE: FileKind = FileKind { name: "result", is_own: &ResultFile::is_own };
const XDMF_FILE: FileKind = FileKind { name: "XDMF file", is_own: &xdmf::is_own };

/// The tables that a simulation may have. It always has the last.
const TABLES: [&str; 3] = ["probes", "flows", "solver"];
/// The rows by which a table is recognised.
const FIRST_ROWS: usize = 100;

/// The files that make up a result.
#[derive(Clone, Copy)]
pub enum ResultFiles<'a> {
    /// The HDF5 file alone, with the solution of a matrix.
    Vectors,
    /// With its XDMF file and the tables of these names.
    Steady(&'a [&'a str]),
    /// With a folder of steps too.
    Series(&'a [&'a str]),
}

impl ResultFiles<'_> {
    /// Asks `guard` to admit them for a result at `path`. Refuses to disturb a running series, or to leave the steps
    /// of a finished one without their index.
    pub fn admit(self, guard: &mut Guard, path: &Path) -> Result<()> {
        let names = Names::new(path)?;
        guard.admit_plain(path, &RESULT_FILE)?;
        names.lock_steps(FlockOperation::NonBlockingLockShared)?;
        // These all have the same XDMF file and tables.
        for other in [path.with_file_name(&names.stem), names.beside("h5"), names.beside("hdf5")] {
            let is_replaced = matches!(self, Self::Series(_)) && other.file_name() == path.file_name();
            ensure_input!(
                is_replaced || !is_series(&other),
                "{} is a series in time, whose steps would be lost; write elsewhere, or delete it and {}",
                other.display(),
                names.steps().display()
            );
        }
        let (Self::Steady(tables) | Self::Series(tables)) = self else { return Ok(()) };
        guard.admit_plain(&names.beside("xdmf"), &XDMF_FILE)?;
        for table in tables {
            let kind = FileKind { name: "table", is_own: &|_| names.has_own_table(table) };
            guard.admit_plain(&names.table(table), &kind)?;
        }
        if let Self::Series(_) = self {
            let steps = names.steps();
            ensure_input!(
                steps.is_dir() || !steps.exists(),
                "{} is no folder, and is in the way of the steps; move it, or write elsewhere",
                steps.display()
            );
            guard.reserve(&steps, "folder of steps")
        } else if let Some(link) = names.portable_link() {
            let is_own = |link: &Path| link.read_link().is_ok_and(|target| target == Path::new(&names.name));
            guard.admit_plain(&link, &FileKind { name: "link", is_own: &is_own })
        } else {
            Ok(())
        }
    }
}

fn is_series(path: &Path) -> bool {
    path.is_file() && ResultFile::open(path).is_ok_and(|result| result.has("steps"))
}

impl Names {
    /// Locks the folder of steps, if there is one, until the returned file is closed. A running series holds it.
    pub(super) fn lock_steps(&self, operation: FlockOperation) -> Result<Option<File>> {
        let steps = self.steps();
        if !steps.is_dir() {
            return Ok(None);
        }
        let folder = File::open(&steps).map_err(|error| failure(&steps, error))?;
        if flock(&folder, operation) == Err(rustix::io::Errno::WOULDBLOCK) {
            return Err(Error::Input(format!(
                "another run is writing {}; wait for it, or give this one an output of its own",
                self.path.display()
            )));
        }
        Ok(Some(folder))
    }

    /// The XDMF file and the tables that an earlier result of this name has left, by their endings.
    pub(super) fn earlier_companions(&self) -> Vec<String> {
        let tables = TABLES.into_iter().filter(|table| self.has_own_table(table));
        let mut endings = Vec::from_iter(tables.map(Table::ending));
        let xdmf = self.beside("xdmf");
        if xdmf.is_file() && xdmf::is_own(&xdmf) {
            endings.push("xdmf".into());
        }
        endings
    }

    /// Those of the [earlier companions](Self::earlier_companions) that a new result with these `endings` lacks.
    pub(super) fn stale_companions(&self, endings: &[String]) -> Vec<PathBuf> {
        let stale = self.earlier_companions().into_iter().filter(|ending| !endings.contains(ending));
        stale.map(|ending| self.beside(&ending)).collect()
    }

    /// Measurements may have the very form of our tables. So a table without our mark also needs a witness: the
    /// solver's table with the same times, or the result with the same first row.
    fn has_own_table(&self, name: &str) -> bool {
        let path = self.table(name);
        let Some(table) = Table::read_csv(name, &path, FIRST_ROWS) else { return false };
        is_marked(&path) == Some(true) || self.solver_has_times_of(&table) || self.result_has_start_of(&table)
    }

    fn solver_has_times_of(&self, table: &Table) -> bool {
        let Some(solver) = Table::read_csv("solver", &self.table("solver"), FIRST_ROWS) else { return false };
        // In a series, only the probes have a row at t = 0.
        let times = |table: &Table| {
            Vec::from_iter(table.rows().map(|row| row[0]).filter(|&time| time != 0.0).take(FIRST_ROWS - 1))
        };
        let is_solvers = solver.columns.starts_with(&["time", "iterations", "residual"].map(String::from));
        let (steps, rows) = (times(&solver), times(table));
        let agree = if steps.is_empty() {
            // One row at t = 0 proves little. Beside a result, which may not list it, it must look computed too.
            let has_all_digits = table.values.iter().any(|value| format!("{value:e}").len() > 16);
            rows.is_empty() && (has_all_digits || !self.path.exists())
        } else {
            // The solver's row is written last, and a run may have been killed before that.
            rows == steps || rows.split_last().is_some_and(|(_, before)| before == steps)
        };
        is_solvers && agree
    }

    fn result_has_start_of(&self, table: &Table) -> bool {
        if !self.path.is_file() {
            return false;
        }
        let history = ResultFile::open(&self.path).and_then(|result| result.history()).unwrap_or_default();
        history
            .iter()
            .any(|stored| stored.csv_header() == table.csv_header() && stored.rows().next() == table.rows().next())
    }
}

/// Deletes files that would be taken for a part of a new result.
pub(super) fn delete_stale(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        match fs::remove_file(path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                let path = path.display();
                return Err(Error::System(format!("{path} is of an earlier result, and cannot be deleted: {error}")));
            }
            _ => {}
        }
    }
    Ok(())
}
