//! What the benchmark found: the JSON file, and the tables on the terminal.

use std::fmt;

use halogrid::Error;
use serde::Serialize;

use super::cases::{Case, Mode, Peer};
use super::files::{FileRow, write_tables};
use super::measure::Solved;

/// The expected values have six or seven digits.
const TOLERANCE: f64 = 1e-5;

const FORMAT_VERSION: u32 = 1;

const CAVEAT: &str = "The peers (hypre 3.1.0, AMGX 2.5.0) were timed in a separate run on one \
                      NVIDIA H100 80GB HBM3. The comparison holds for that GPU alone.";

#[derive(Serialize)]
pub(super) struct Results {
    format_version: u32,
    halogrid_version: &'static str,
    pub(super) device: String,
    pub(super) repeat: usize,
    tetrahedral_mesh: &'static str,
    pub(super) caveat: &'static str,
    matrix_only: Vec<Row>,
    mesh_aware: Vec<Row>,
    pub(super) matrices: Vec<FileRow>,
    pub(super) jobs: Vec<FileRow>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub(super) case: &'static str,
    #[serde(flatten)]
    pub(super) verdict: Verdict,
    quantity: &'static str,
    expected: f64,
    /// None on a mesh that the peers did not run on.
    #[serde(flatten)]
    pub(super) peer: Option<Peer>,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(super) enum Verdict {
    Right(Measurement),
    Wrong(Measurement),
    Skipped { reason: String },
    Failed { reason: String },
}

#[derive(Serialize)]
pub(super) struct Measurement {
    unknowns: u64,
    method: String,
    setup_seconds: f64,
    solve_seconds: f64,
    iterations: usize,
    relative_residual: f64,
    answer: f64,
}

impl Results {
    pub(super) fn new(device: String, repeat: usize, tetrahedral_mesh: &'static str) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            halogrid_version: env!("CARGO_PKG_VERSION"),
            device,
            repeat,
            tetrahedral_mesh,
            caveat: CAVEAT,
            matrix_only: Vec::new(),
            mesh_aware: Vec::new(),
            matrices: Vec::new(),
            jobs: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, table: Mode, row: Row) {
        match table {
            Mode::MatrixOnly => self.matrix_only.push(row),
            Mode::MeshAware => self.mesh_aware.push(row),
        }
    }

    /// Those that have rows.
    pub(super) fn tables(&self) -> impl Iterator<Item = (Mode, &[Row])> {
        [(Mode::MatrixOnly, &self.matrix_only[..]), (Mode::MeshAware, &self.mesh_aware[..])]
            .into_iter()
            .filter(|(_, rows)| !rows.is_empty())
    }

    /// A line for each row that gave a wrong answer, or failed.
    pub(super) fn faults(&self) -> Vec<String> {
        let rows = self.tables().flat_map(|(table, rows)| rows.iter().map(move |row| (table, row)));
        rows.filter_map(|(table, Row { case, verdict, quantity, expected, .. })| {
            let fault = match verdict {
                Verdict::Wrong(Measurement { answer, .. }) => {
                    format!("gave {quantity} = {answer}, but must give {expected}")
                }
                Verdict::Failed { reason } => format!("failed: {reason}"),
                Verdict::Right(_) | Verdict::Skipped { .. } => return None,
            };
            Some(format!("{case} ({}) {fault}", table.title().to_lowercase()))
        })
        .chain(self.matrices.iter().chain(&self.jobs).filter_map(FileRow::fault))
        .collect()
    }
}

impl Row {
    pub(super) fn new(case: &Case, expected: f64, peer: Option<Peer>, solved: Solved) -> Self {
        let verdict = match solved {
            Ok((report, answer)) => {
                let is_right = (answer - expected).abs() <= TOLERANCE * expected;
                let measurement = Measurement {
                    unknowns: report.unknowns,
                    method: report.method,
                    setup_seconds: report.seconds.setup,
                    solve_seconds: report.seconds.solve,
                    iterations: report.iterations,
                    relative_residual: report.relative_residual,
                    answer,
                };
                if is_right { Verdict::Right(measurement) } else { Verdict::Wrong(measurement) }
            }
            // The cases are valid, so only their size can be refused.
            Err(Error::Input(reason)) => Verdict::Skipped { reason },
            Err(error) => Verdict::Failed { reason: error.to_string() },
        };
        Self { case: case.name, verdict, quantity: case.problem.quantity(), expected, peer }
    }
}

impl Measurement {
    pub(super) fn seconds(&self) -> f64 {
        self.setup_seconds + self.solve_seconds
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Milliseconds on {}, the best of {}", self.device, self.repeat)?;
        for (table, rows) in self.tables() {
            writeln!(f, "\n\n{}", table.title())?;
            write!(f, "case         unknowns   set-up    solve    total iterations  answer  peer*  ratio*")?;
            rows.iter().try_for_each(|row| write!(f, "\n{row}"))?;
        }
        if self.tables().next().is_some() {
            write!(f, "\n\n* {}", self.caveat.replace(". ", ".\n  "))?;
        }
        write_tables(f, &self.matrices, &self.jobs)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:<12}", self.case)?;
        let (run, answer) = match &self.verdict {
            Verdict::Right(run) => (run, "right"),
            Verdict::Wrong(run) => (run, "WRONG"),
            Verdict::Skipped { reason } => return write!(f, " skipped: {reason}"),
            Verdict::Failed { reason } => return write!(f, " FAILED: {reason}"),
        };
        write!(f, "{:>9}", run.unknowns)?;
        for seconds in [run.setup_seconds, run.solve_seconds, run.seconds()] {
            write!(f, " {:>8.1}", 1e3 * seconds)?;
        }
        write!(f, " {:>10} {answer:>7}", run.iterations)?;
        let Some(Peer { name, seconds }) = self.peer else {
            return write!(f, "  no peer ran on this mesh");
        };
        write!(f, " {:>6.0} {:>6.2}x  {name}", 1e3 * seconds, seconds / run.seconds())
    }
}
