//! What lies where a result is to go, and whether the result may take its place.

use std::fs::File;
use std::path::{Path, PathBuf};

use halogrid_comm::{Error, Result, ensure_input};
use rustix::fs::{FlockOperation, flock};

use super::{ResultFile, ResultPaths, Table, portable, xdmf};
use crate::guard::failure;
use crate::{FileKind, Guard, is_marked};

const RESULT_FILE: FileKind = FileKind { name: "result", is_own: &ResultFile::is_own };
const XDMF_FILE: FileKind = FileKind { name: "XDMF file", is_own: &xdmf::is_own };

/// The tables that a simulation may have. It always has the last.
const TABLES: [&str; 4] = ["probes", "monitors", "flows", "solver"];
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
        let paths = ResultPaths::new(path)?;
        guard.admit_plain(path, &RESULT_FILE)?;
        paths.lock_steps(FlockOperation::NonBlockingLockShared)?;
        // These all have the same XDMF file and tables.
        for other in [path.with_file_name(&paths.stem), paths.beside("h5"), paths.beside("hdf5")] {
            let is_replaced = matches!(self, Self::Series(_)) && other.file_name() == path.file_name();
            ensure_input!(
                is_replaced || !is_series(&other),
                "{} is a series in time, whose steps would be lost; write elsewhere, or delete it and {}",
                other.display(),
                paths.steps().display()
            );
        }
        let (Self::Steady(tables) | Self::Series(tables)) = self else { return Ok(()) };
        guard.admit_plain(&paths.beside("xdmf"), &XDMF_FILE)?;
        for table in tables {
            ensure_input!(
                !table.is_empty() && portable(table) == *table,
                "a table cannot be called {table:?}; give it a plain word"
            );
            let kind = FileKind { name: "table", is_own: &|_| paths.has_own_table(table) };
            guard.admit_plain(&paths.table(table), &kind)?;
        }
        if let Self::Series(_) = self {
            let steps = paths.steps();
            ensure_input!(
                steps.is_dir() || !steps.exists(),
                "{} is no folder, and is in the way of the steps; move it, or write elsewhere",
                steps.display()
            );
            guard.reserve(&steps, "folder of steps")
        } else if let Some(link) = paths.portable_link() {
            let is_own = |link: &Path| link.read_link().is_ok_and(|target| target == Path::new(&paths.name));
            guard.admit_plain(&link, &FileKind { name: "link", is_own: &is_own })
        } else {
            Ok(())
        }
    }
}

fn is_series(path: &Path) -> bool {
    path.is_file() && ResultFile::open(path).is_ok_and(|result| result.has("steps"))
}

impl ResultPaths {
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

    /// Whether we wrote the table of this name. A user's measurements may have the same form, so a file without our
    /// mark counts only if the solver's table has the same times, or the result has the same first row.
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
