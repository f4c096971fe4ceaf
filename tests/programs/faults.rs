//! Faults from outside: signals, exhausted memory, a rank that is stuck or killed.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::command;
use crate::common::MPI_SETTINGS;

/// A folder for the programs to run in, and another for all else.
struct Scene {
    results: TempDir,
    aside: TempDir,
}

impl Scene {
    fn new() -> Self {
        let scene = Self { results: tempfile::tempdir().unwrap(), aside: tempfile::tempdir().unwrap() };
        // The ranks' own words go to the log, apart from the launcher's.
        fs::write(scene.path("logged"), r#"exec "$@" 2>>"$ASIDE/log""#).unwrap();
        assert!(Command::new("mkfifo").arg(scene.path("pipe")).status().unwrap().success());
        scene
    }

    fn path(&self, name: &str) -> PathBuf {
        self.aside.path().join(name)
    }

    /// Starts a line of the shell, in which `$POISSON` is the program. Reading `$ASIDE/pipe` blocks.
    fn start(&self, line: &str) -> Child {
        fs::write(self.path("log"), "").unwrap();
        let program = command("poisson3d").get_program().display().to_string();
        let mut shell = Command::new("bash");
        shell.args(["-c", line]).current_dir(&self.results).stdin(Stdio::null()).stdout(Stdio::null());
        shell.env("POISSON", format!("sh {} {program} --device cpu --threads 1", self.path("logged").display()));
        shell.envs(MPI_SETTINGS).env("ASIDE", self.aside.path()).env("HALOGRID_TIMEOUT", "120");
        shell.env("TMPDIR", self.aside.path());
        shell.stderr(File::create(self.path("launcher")).unwrap()).spawn().unwrap()
    }

    /// The status of a run that must fail, tell its `cause` once and leave no file.
    #[track_caller]
    fn failure(&self, mut run: Child, cause: &str) -> Option<i32> {
        let (status, log) = (run.wait().unwrap(), fs::read_to_string(self.path("log")).unwrap());
        assert!(!status.success() && log.matches(cause).count() == 1, "{status}: {log}");
        assert_eq!(self.results.path().read_dir().unwrap().count(), 0, "{log}");
        status.code()
    }
}

#[test]
fn a_signal_stops_a_program_even_if_that_is_stuck() {
    for (signal, ranks) in [("INT", 1), ("TERM", 3)] {
        let scene = Scene::new();
        let run = scene.start(&format!("exec $POISSON --mesh $ASIDE/pipe --ranks {ranks}"));
        // It opens once the program reads it.
        let (pipe, (opened, opening)) = (scene.path("pipe"), std::sync::mpsc::channel());
        std::thread::spawn(move || opened.send(File::options().write(true).open(pipe).unwrap()).ok());
        let _pipe = opening.recv_timeout(Duration::from_secs(120)).unwrap();
        Command::new("sh").args(["-c", &format!("kill -{signal} {}", run.id())]).status().unwrap();
        assert_eq!(scene.failure(run, &format!("stopped by SIG{signal}")), Some(1));
    }
}

#[test]
fn a_wait_that_lasts_too_long_names_the_missing_rank() {
    let under_mpi = cfg!(feature = "mpi").then_some("mpirun -n 2 $POISSON");
    for start in ["$POISSON --ranks 2"].into_iter().chain(under_mpi) {
        let scene = Scene::new();
        let run = scene.start(&format!("HALOGRID_TIMEOUT=3 {start} --mesh $ASIDE/pipe"));
        scene.failure(run, "; rank 0 does not answer");
        assert!(fs::read_to_string(scene.path("log")).unwrap().contains("while meshing, in a broadcast"));
    }
}

#[test]
fn exhausted_memory_is_an_error() {
    let scene = Scene::new();
    let run = scene.start("ulimit -d 200000; exec $POISSON -n 320");
    assert_eq!(scene.failure(run, "is out of memory"), Some(1));
}

#[cfg(feature = "mpi")]
mod under_mpi {
    use super::*;
    use crate::common::in_checkout;

    /// What `faults.c` says.
    const FAULT: &str = "now comes the fault";
    const NO_MEMORY: u32 = 0;
    const KILL: u32 = 9;
    const TERM: u32 = 15;

    impl Scene {
        fn with_faults() -> Self {
            let (scene, mut mpicc) = (Self::new(), Command::new("mpicc"));
            mpicc
                .args(["-shared", "-fPIC", "-o"])
                .args([scene.path("faults.so"), in_checkout("tests/programs/faults.c")]);
            assert!(mpicc.status().unwrap().success());
            scene
        }

        /// Four ranks, of which the first or the last meets a fault as `faults.c` describes it.
        fn start_faulty(&self, refine: u32, is_first: bool, fault: u32, at: i64) -> Child {
            let line = format!("$POISSON --mesh {} --refine {refine}", in_checkout("data/fichera.mesh").display());
            let settings = format!("LD_PRELOAD=$ASIDE/faults.so FAULT={fault} FAULT_AT={at} FAULT_COUNT=$ASIDE/count");
            let mut groups = [format!("-n 3 {line}"), format!("-n 1 env {settings} {line}")];
            groups.rotate_left(is_first.into());
            self.start(&format!("mpirun {}", groups.join(" : ")))
        }
    }

    #[test]
    fn a_fault_on_one_rank_ends_all_at_any_time() {
        let scene = Scene::with_faults();
        assert!(scene.start_faulty(3, false, TERM, -1).wait().unwrap().success());
        let sends: i64 = fs::read_to_string(scene.path("count")).unwrap().parse().unwrap();
        scene.results.path().read_dir().unwrap().for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
        for at in [10, sends / 16, sends / 4, sends * 3 / 4] {
            scene.failure(scene.start_faulty(3, false, TERM, at), "rank 3 was stopped by SIGTERM");
        }
        scene.failure(scene.start_faulty(3, false, KILL, sends / 2), FAULT);
    }

    /// The last of five refinements starts threads.
    #[test]
    fn a_thread_without_a_stack_is_told_as_exhausted_memory() {
        let scene = Scene::with_faults();
        assert_eq!(scene.failure(scene.start_faulty(5, false, NO_MEMORY, -2), "rank 3 is out of memory"), Some(1));
    }

    #[test]
    fn a_rank_that_is_killed_while_it_writes_leaves_no_file() {
        let scene = Scene::with_faults();
        scene.failure(scene.start_faulty(3, true, KILL, 0), FAULT);
    }

    #[test]
    fn an_error_of_one_rank_alone_is_told_once() {
        let scene = Scene::new();
        let run = scene.start("mpirun -n 3 $POISSON -n 8 : -n 1 $POISSON -n 8 --coefficient -1");
        scene.failure(run, "must be positive");
    }
}
