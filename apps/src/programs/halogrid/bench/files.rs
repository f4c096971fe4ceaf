//! Rows for the user's own files. Each is timed in a process of its own, so that a job's time is the whole wait.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

/// A matrix is solved to this relative residual, or to the second if it has near-null vectors: round-off allows a
/// slender elastic body no less.
const RTOL: &str = "1e-8";
const SYSTEM_RTOL: &str = "1e-7";

/// The columns of a table: their titles, and the phases of a report that they add up.
type Columns = [(&'static str, &'static [&'static str])];

const MATRIX_COLUMNS: &Columns = &[
    ("read", &["read"]),
    ("arrays", &["partition", "assemble"]),
    ("set-up", &["setup"]),
    ("solve", &["solve"]),
    ("both", &["setup", "solve"]),
];
const JOB_COLUMNS: &Columns = &[
    ("mesh", &["mesh", "partition"]),
    ("assembly", &["assemble"]),
    ("set-up", &["setup"]),
    ("solve", &["solve"]),
    ("output", &["output"]),
    ("in all", &["process"]),
];

#[derive(Serialize)]
pub(super) struct FileRow {
    file: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Outcome {
    Solved(Summary),
    Failed { reason: String },
}

/// What is kept of a program's report.
#[derive(Deserialize, Serialize)]
struct Summary {
    unknowns: u64,
    method: String,
    iterations: usize,
    solution_norm2: f64,
    /// By phase, and as `process` from start to exit.
    seconds: serde_json::Map<String, serde_json::Value>,
}

impl Summary {
    fn seconds_of(&self, phases: &[&str]) -> f64 {
        phases.iter().filter_map(|&phase| self.seconds.get(phase)?.as_f64()).sum()
    }
}

/// The file of a matrix's near-null vectors, if there is one: `A_modes.mtx` beside `A.mtx`.
pub(super) fn modes_of(matrix: &Path) -> Option<PathBuf> {
    let name = matrix.file_name()?.to_str()?;
    let (stem, ending) = name.split_at(name.rfind(".mtx")?);
    Some(matrix.with_file_name(format!("{stem}_modes{ending}"))).filter(|modes| modes.exists())
}

impl FileRow {
    /// `halogrid solve` with a right-hand side of ones, unless the file has one. `options` are passed on.
    pub(super) fn of_matrix(matrix: &Path, repeat: usize, options: &[OsString]) -> Self {
        let modes = modes_of(matrix);
        let (rtol, repeat) = (if modes.is_some() { SYSTEM_RTOL } else { RTOL }, repeat.to_string());
        let solved = run("solve", matrix, |command, _| {
            command.args(options).args(["--no-output", "--rtol", rtol, "--repeat", &repeat]);
            if let Some(modes) = &modes {
                command.arg("--near-null").arg(modes);
            }
        });
        Self::new(matrix, solved)
    }

    /// The fastest of some runs of `halogrid run`, each of which writes its result into a temporary folder.
    pub(super) fn of_job(case: &Path, repeat: usize, options: &[OsString]) -> Self {
        let once = || {
            run("run", case, |command, folder| {
                command.args(options).arg("--output").arg(folder.join("result.h5"));
            })
        };
        let wait = |run: &Summary| run.seconds_of(&["process"]);
        let faster = |best: Summary, _| once().map(|next| if wait(&next) < wait(&best) { next } else { best });
        Self::new(case, once().and_then(|first| (1..repeat).try_fold(first, faster)))
    }

    fn new(file: &Path, summary: Result<Summary, String>) -> Self {
        let outcome = summary.map_or_else(|reason| Outcome::Failed { reason }, Outcome::Solved);
        Self { file: file.display().to_string(), outcome }
    }

    pub(super) fn fault(&self) -> Option<String> {
        let Outcome::Failed { reason } = &self.outcome else { return None };
        Some(format!("{} failed: {reason}", self.file))
    }
}

/// Runs a command of this program on a file. `add_options` also gets a folder that is removed afterwards.
fn run(name: &str, file: &Path, add_options: impl FnOnce(&mut Command, &Path)) -> Result<Summary, String> {
    let folder = tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    let program = crate::programs::own_file().map_err(|error| format!("cannot find this program: {error}"))?;
    let (report, mut command) = (folder.path().join("report.json"), Command::new(program));
    add_options(command.arg(name).arg("--report").arg(&report), folder.path());

    let start = Instant::now();
    let ended = command.arg("--").arg(file).output().map_err(|error| format!("cannot start this program: {error}"))?;
    let seconds = start.elapsed().as_secs_f64();
    if !ended.status.success() {
        let message = String::from_utf8_lossy(&ended.stderr);
        let reason = message.split_once("error: ").map(|(_, reason)| reason.trim_end().to_string());
        return Err(reason.unwrap_or_else(|| format!("it ended with {}", ended.status)));
    }
    let text = fs::read_to_string(report).map_err(|error| format!("it left no report: {error}"))?;
    let mut summary: Summary = serde_json::from_str(&text).map_err(|error| format!("its report is unfit: {error}"))?;
    summary.seconds.insert("process".into(), seconds.into());
    Ok(summary)
}

/// Writes the two tables, if they have rows.
pub(super) fn write_tables(f: &mut fmt::Formatter, matrices: &[FileRow], jobs: &[FileRow]) -> fmt::Result {
    for (title, columns, rows) in [("Your matrices", MATRIX_COLUMNS, matrices), ("Whole jobs", JOB_COLUMNS, jobs)] {
        let Some(width) = rows.iter().map(|row| row.file.chars().count().max(4)).max() else { continue };
        write!(f, "\n\n{title}\n{:<width$}   unknowns", "file")?;
        columns.iter().try_for_each(|(title, _)| write!(f, " {title:>9}"))?;
        write!(f, " iterations")?;
        for FileRow { file, outcome } in rows {
            write!(f, "\n{file:<width$}")?;
            let Outcome::Solved(summary) = outcome else {
                write!(f, " FAILED")?;
                continue;
            };
            write!(f, " {:>10}", summary.unknowns)?;
            columns.iter().try_for_each(|(_, phases)| write!(f, " {:>9.1}", 1e3 * summary.seconds_of(phases)))?;
            write!(f, " {:>10}", summary.iterations)?;
        }
    }
    Ok(())
}
