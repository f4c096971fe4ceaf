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
    let runs = launchers.map(|launcher| crate::run(&format!("{launcher} -n 2 {LINE} --report report.json")));
    let (solved, refused): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.status == 0);
    assert_eq!(solved.len(), usize::from(cfg!(feature = "mpi")));
    assert!(solved.iter().all(|run| run.number("ranks") == 2.0));
    assert!(refused.iter().all(|run| run.files().is_empty()));
}
