//! Tests of whole programs. They belong to the package in `apps`, which builds those.

mod bench;
#[path = "../common/mod.rs"]
mod common;
mod devices;
mod ex4p;
mod faults;
mod files;
mod inputs;
mod launchers;
mod poisson3d;
mod post;
mod run;
mod solve;
mod usage;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

/// A program that has ended, and the folder in which it ran.
struct Run {
    line: String,
    status: i32,
    stdout: String,
    stderr: String,
    folder: TempDir,
}

/// The command for a line of words, in which `data/` and `mfem/` name the folders of meshes.
fn command(line: &str) -> Command {
    let mut words = line.split_whitespace().map(|word| match word {
        "poisson3d" => env!("CARGO_BIN_EXE_poisson3d").into(),
        "ex4p" => env!("CARGO_BIN_EXE_ex4p").into(),
        "halogrid" => env!("CARGO_BIN_EXE_halogrid").into(),
        _ if word.starts_with("data/") => common::in_checkout(word),
        _ => match word.strip_prefix("mfem/") {
            Some(name) => common::mfem_meshes().unwrap().join(name),
            None => word.into(),
        },
    });
    let mut command = Command::new(words.next().unwrap());
    command.args(words).envs(common::MPI_SETTINGS);
    command
}

/// Runs a line in an empty folder.
fn run(line: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let output = command(line).current_dir(&folder).output().unwrap();
    let status = output.status.code().unwrap_or_else(|| panic!("{line}: {output:?}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(!stderr.contains("panicked"), "{line}: {stderr}");
    Run { line: line.into(), status, stdout, stderr, folder }
}

/// Runs a line that must succeed, with a report.
fn succeed(line: &str) -> Run {
    let run = run(&format!("{line} --report report.json"));
    assert_eq!(run.status, 0, "{line}: {}", run.stderr);
    run
}

/// Runs a line that must end with `status`, say `cause` once, and leave no file.
fn fail(line: &str, status: i32, cause: &str) {
    let run = run(line);
    assert_eq!(run.status, status, "{line}: {}", run.stderr);
    assert_eq!(run.stderr.matches("error:").count(), 1, "{line}: {}", run.stderr);
    assert!(run.stderr.contains(cause), "{line}: {}", run.stderr);
    assert_eq!(run.files(), [""; 0], "{line}");
}

/// `line` on this many ranks: as threads, and under MPI if the programs were built with it.
fn on_ranks(ranks: usize, line: &str) -> Vec<String> {
    let under_mpi = cfg!(feature = "mpi").then(|| format!("mpirun -n {ranks} {line}"));
    [format!("{line} --ranks {ranks}")].into_iter().chain(under_mpi).collect()
}

impl Run {
    fn report(&self) -> Value {
        let text = std::fs::read(self.folder.path().join("report.json")).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    fn number(&self, key: &str) -> f64 {
        self.report()[key].as_f64().unwrap_or_else(|| panic!("{}: no {key}", self.line))
    }

    #[track_caller]
    fn assert_close(&self, key: &str, expected: f64, tolerance: f64) {
        common::assert_close(self.number(key), expected, tolerance, &self.line);
    }

    fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.folder).unwrap();
        let mut names = Vec::from_iter(entries.map(|e| e.unwrap().file_name().display().to_string()));
        names.sort();
        names
    }
}
