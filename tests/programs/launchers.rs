//! A launcher that does not suit the programs' MPI.

use std::process::Command;

use crate::command;

const LINE: &str = "poisson3d -n 8 --device cpu";

#[test]
fn a_process_that_cannot_find_the_others_refuses_to_run_alone() {
    let cure = if cfg!(feature = "mpi") { "MPICC" } else { "--features mpi" };
    for (variables, launcher) in [
        ([("OMPI_COMM_WORLD_RANK", "0"), ("OMPI_COMM_WORLD_SIZE", "2")], "Open MPI's mpirun"),
        ([("PMI_RANK", "0"), ("PMI_SIZE", "2")], "MPICH family"),
        ([("PMI_ID", "0"), ("MPI_LOCALNRANKS", "2")], "MPICH family"),
        ([("PMI_ID", "1"), ("MPI_LOCALNRANKS", "1")], "MPICH family"),
        ([("FLUX_TASK_RANK", "0"), ("FLUX_JOB_SIZE", "2")], "Flux"),
        ([("PALS_RANKID", "0"), ("PALS_LOCAL_SIZE", "2")], "Cray"),
        ([("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "2")], "srun"),
        ([("PALS_RANKID", "1"), ("SLURM_PROCID", "0")], "Cray"),
    ] {
        let [folder, scratch] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let output = command(LINE).envs(variables).env("TMPDIR", scratch.path()).current_dir(&folder).output().unwrap();
        let told = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && told.contains(launcher) && told.contains(cure), "{output:?}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_batch_script_is_no_launcher() {
    let variables = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "8")];
    assert!(command(&format!("{LINE} --no-output")).envs(variables).output().unwrap().status.success());
}

#[test]
fn only_the_launcher_of_its_own_family_runs_it() {
    let launchers = ["mpirun.openmpi", "mpirun.mpich"];
    if launchers.iter().any(|launcher| Command::new(launcher).arg("--version").output().is_err()) {
        assert!(std::env::var_os("CI").is_none(), "{launchers:?} are not both installed");
        return;
    }
    for options in ["", "-pmi-port"] {
        let launchers = [launchers[0].into(), format!("{} {options}", launchers[1])];
        let runs = launchers.map(|launcher| crate::run(&format!("{launcher} -n 2 {LINE} --report report.json")));
        let (solved, refused): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.status == 0);
        assert_eq!(solved.len(), usize::from(cfg!(feature = "mpi")));
        assert!(solved.iter().all(|run| run.number("ranks") == 2.0));
        assert!(refused.iter().all(|run| run.files().is_empty()));
    }
}

#[test]
fn the_doctor_tells_of_cores_that_a_binding_leaves_idle() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let first = allowed.trim().split(['-', ',']).next().unwrap();
    let bound = crate::succeed(&format!("taskset -c {first} halogrid doctor --device cpu"));
    let has_more = std::thread::available_parallelism().unwrap().get() > 1;
    assert_eq!(bound.stdout.contains("--bind-to none"), has_more, "{}", bound.stdout);
}
