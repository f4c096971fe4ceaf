//! Results in time: as others read them, and as failures leave them.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use super::{case_in, errors, imbalance, number, sample, solve, solve_in};
use crate::common::{assert_close, in_checkout};

const SHORT: &str = "--set mesh.refine=0 --set time.end=0.06 --set output.every=2";

fn rows(folder: &Path, table: &str) -> usize {
    fs::read_to_string(folder.join(format!("case.{table}.csv"))).map_or(0, |text| text.lines().count() - 1)
}

fn assert_resumes(folder: &Path, ranks: usize) {
    let report = solve_in(folder, &sample("torch"), &format!("{SHORT} --resume --ranks {ranks}"));
    let unbroken = solve(&sample("torch"), SHORT);
    for key in ["probes/above", "boundary_flow/tunnel wall", "solution_norm2", "steps"] {
        assert_close(number(&report, key), number(&unbroken, key), 1e-8, key);
    }
    assert_eq!([rows(folder, "probes"), rows(folder, "flows")], [61, 60]);
}

#[test]
fn a_killed_run_goes_on_with_other_ranks() {
    let folder = tempfile::tempdir().unwrap();
    for (ranks, steps) in [(1, 3), (3, 14), (3, 27)] {
        let mut command = case_in(folder.path(), &sample("torch"), &format!("{SHORT} --resume --ranks {ranks}"));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while rows(folder.path(), "flows") < steps && child.try_wait().unwrap().is_none() {
            sleep(Duration::from_millis(1));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
    }
    assert_resumes(folder.path(), 2);
    // Nothing is left to do, and the report is the same.
    assert_resumes(folder.path(), 1);
    let other = case_in(folder.path(), &sample("torch"), &format!("{SHORT} --resume --set parameters.radius=0.2"))
        .output()
        .unwrap();
    assert!(errors(&other).contains("parameters.radius was 0.1, and now is 0.2"), "{}", errors(&other));
}

#[test]
fn a_run_that_finds_no_room_can_be_resumed() {
    let folder = tempfile::tempdir().unwrap();
    solve_in(folder.path(), &sample("torch"), &format!("{SHORT} --set time.end=0.01"));
    let run = case_in(folder.path(), &sample("torch"), &format!("{SHORT} --resume"));
    for blocks in [4, 100] {
        let mut limited = Command::new("sh");
        limited.args(["-c", &format!("ulimit -f {blocks}; exec \"$@\""), "sh"]);
        let output = limited.arg(run.get_program()).args(run.get_args()).current_dir(&folder).output().unwrap();
        assert!(output.status.code() == Some(1) && errors(&output).contains("free some space"), "{output:?}");
    }
    assert_resumes(folder.path(), 3);
}

#[test]
fn an_earlier_result_stays_until_the_new_one_is_complete() {
    let (folder, case) = (tempfile::tempdir().unwrap(), sample("torch"));
    let (short, read) = (format!("{SHORT} --set time.end=0.01"), |name| fs::read(folder.path().join(name)).ok());
    solve_in(folder.path(), &case, &short);
    let earlier = read("case.h5");
    for (time, kept) in [(0.0005, "case.h5"), (0.005, "case.earlier-1.h5")] {
        let options = format!("{short} --set materials.block.source=sqrt({time}-t)");
        let output = case_in(folder.path(), &case, &options).output().unwrap();
        assert!(errors(&output).contains("materials.block.source, at t = "), "{}", errors(&output));
        assert!(read(kept) == earlier && read("case.steps/1/step-000010.h5").is_some(), "{kept}");
    }
    solve_in(folder.path(), &case, &short);
    assert!(read("case.earlier-1.h5").is_none());
    assert_eq!(folder.path().join("case.steps").read_dir().unwrap().count(), 1);
}

#[test]
fn h5py_and_vtk_find_every_step() {
    let (folder, mesh) = (tempfile::tempdir().unwrap(), in_checkout("data/hex-prism-v41-binary.msh"));
    let case = format!(
        "mesh.file = {mesh:?}\nphysics = {{ kind = 'heat', order = 2, initial = 'z^2' }}\n\
         materials.'*' = {{ conductivity = 3, capacity = 2 }}\nboundaries.'*'.value = 'z^2 + 3*t'\n\
         time = {{ step = 0.1, end = 0.45 }}\noutput.every = 2"
    );
    let name = "--output été:<a&b>.h5";
    solve_in(folder.path(), &case, &format!("{name} --set time.end=0.2"));
    solve_in(folder.path(), &case, &format!("{name} --resume --ranks 3"));
    let mut reader = Command::new(std::env::var_os("HALOGRID_PYTHON").unwrap_or("python3".into()));
    let output =
        reader.arg("-B").arg(in_checkout("tests/series.py")).arg(folder.path().join("été:<a&b>.h5")).output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));
}

#[test]
fn curved_periodic_and_non_conforming_meshes_are_stepped_and_resumed() {
    for name in ["bent-p2-v22-binary.msh", "channel-v41-ascii.msh", "sphere-p4-v41-binary.msh", "hanging.mesh"] {
        let (folder, mesh) = (tempfile::tempdir().unwrap(), in_checkout("data/curved").join(name));
        let case = format!(
            "mesh = {{ file = {mesh:?}, refine = 1 }}\nphysics = {{ kind = 'heat', initial = '1 + y' }}\n\
             materials.'*' = {{ conductivity = 1, capacity = 2, source = '1 + t*y' }}\n\
             boundaries.'*'.value = 't + y'\ntime = {{ step = 0.1, end = 0.4 }}"
        );
        solve_in(folder.path(), &case, "--set time.end=0.2 --ranks 3");
        let (resumed, unbroken) = (solve_in(folder.path(), &case, "--resume --ranks 2"), solve(&case, ""));
        assert_close(number(&resumed, "integral"), number(&unbroken, "integral"), 1e-8, name);
        assert!(imbalance(&resumed) < 1e-7, "{name}: {resumed}");
    }
}
