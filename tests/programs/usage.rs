//! Bad options, exit statuses, and what is printed.

use crate::{command, fail, on_ranks, run};

#[test]
fn bad_options_are_refused_with_their_cause() {
    for (line, cause) in [
        ("poisson3d -n 0", "at least 1"),
        ("poisson3d -n -4", "at least 1"),
        ("poisson3d -n 8,8", "or three"),
        ("poisson3d -n 100000", "more than the limit"),
        ("poisson3d -n 8 --mesh data/star.mesh", "cannot be used with"),
        ("poisson3d -n 8 --order 2", "cannot be used with"),
        ("poisson3d --refine 1", "--mesh"),
        ("poisson3d --anisotropy 1,1", "three positive numbers"),
        ("poisson3d --anisotropy -1,1,nan", "must be positive"),
        ("poisson3d --coefficient 1+cso(x)", "did you mean `cos`?"),
        ("poisson3d --coefficient -x", "must be positive"),
        ("poisson3d --coefficient x --mesh data/star.mesh", "not negative"),
        ("poisson3d --rtol 0", "between 0 and 1"),
        ("poisson3d --rtol -1e-8", "between 0 and 1"),
        ("poisson3d --repeat 0", "at least 1"),
        ("poisson3d --ranks 0", "at least 1"),
        ("poisson3d --ranks 100000", "cannot run"),
        ("poisson3d --device gpu", "auto, cpu, cuda, opencl"),
        ("poisson3d --output u.h5 --no-output", "cannot be used with"),
        ("poisson3d --output same --report ./same", "different names"),
        ("poisson3d --report poisson3d.xdmf", "different names"),
        ("poisson3d --mesh data/star.mesh --refine 30", "refine less"),
        ("poisson3d --mesh data/star.mesh --order 99", "1..=6"),
        ("poisson3d --mesh data/README.md", "not a mesh"),
        ("ex4p -m missing.mesh", "missing.mesh cannot be read"),
        ("ex4p -m elsewhere/star.mesh", "cannot be read"),
        ("ex4p -o 0", "1..=6"),
        ("ex4p -f nan", "finite"),
        ("ex4p -no-such", "no-such"),
        ("ex4p -m data/fichera.mesh -o 6 --refine 5", "GB of memory"),
        ("halogrid mesh", "<FILE>"),
        ("halogrid mesh data/star.mesh --parts 0", "at least 1"),
    ] {
        fail(line, 2, cause);
    }
}

#[test]
fn a_solve_that_cannot_fit_is_refused_before_refining() {
    // It takes a terabyte or more, on any device.
    for line in on_ranks(2, "ex4p -m data/fichera.mesh -o 6 --refine 6 --algebraic") {
        fail(&line, 2, "solving for 1.2e9 unknowns");
    }
}

#[test]
fn unwritable_paths_are_refused_before_anything_else() {
    for file in ["--output", "--report"] {
        for path in ["missing/file", "missing/", "."] {
            let line = format!("poisson3d --mesh missing.mesh --ranks 2 {file} {path}");
            fail(&line, 2, "cannot be written");
        }
    }
}

#[test]
fn errors_and_help_are_printed_once_on_any_ranks() {
    for line in on_ranks(3, "poisson3d --coefficient x-0.9 -n 20") {
        fail(&line, 2, "the coefficient is -");
    }
    for line in on_ranks(3, "poisson3d --no-such") {
        fail(&line, 2, "--no-such");
    }
    for line in on_ranks(3, "ex4p --help") {
        let run = run(&line);
        assert_eq!((run.status, run.stdout.matches("Usage:").count()), (0, 1), "{line}");
    }
    if cfg!(feature = "mpi") {
        fail("mpirun -n 2 poisson3d --ranks 3", 2, "leave out --ranks");
    }
}

#[test]
fn a_solve_that_does_not_converge_leaves_a_report_but_no_result() {
    for line in on_ranks(2, "poisson3d -n 12 --rtol 1e-20 --report report.json") {
        let run = run(&line);
        assert_eq!((run.status, run.files()), (3, vec!["report.json".into()]), "{}", run.stderr);
        assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
        assert!(run.report()["converged"] == false && run.number("unknowns") == 1728.0);
    }
}

#[test]
fn a_named_device_is_never_replaced() {
    let mut poisson = command("poisson3d -n 4 --no-output --device cuda --ranks 2");
    let output = poisson.env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).to_lowercase().contains("cuda"));
}

#[test]
fn closed_streams_do_not_stop_a_run() {
    let folder = tempfile::tempdir().unwrap();
    for (line, status) in [("ex4p --refine 1 -sc -hb", 0), ("ex4p --help", 0), ("ex4p -o 0", 2)] {
        let [stdout, stderr] = [(); 2].map(|()| std::io::pipe().unwrap().1);
        let ended = command(line).current_dir(&folder).stdout(stdout).stderr(stderr).status();
        assert_eq!(ended.unwrap().code(), Some(status), "{line}");
    }
    assert!(folder.path().join("ex4p.h5").exists());
}
