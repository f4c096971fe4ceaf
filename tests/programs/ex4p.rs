use std::io::read_to_string;
use std::net::{TcpListener, TcpStream};
use std::ops::Range;
use std::{fs, thread};

use crate::common::{is_loose, mfem_meshes, reference_rows};
use crate::{fail, on_ranks, succeed};

#[test]
fn the_fichera_corner_prints_mfems_lines() {
    for line in on_ranks(4, "ex4p -no-vis -m fichera.mesh") {
        let run = succeed(&line);
        let expected = "Number of finite element unknowns: 89088\nSize of linear system: 89088\n\n\
                        || F_h - F ||_{L^2} = 0.106192\n\n";
        assert!(run.stdout.starts_with(expected), "{}", run.stdout);
        assert_eq!(run.stderr.matches("built-in mesh").count(), 1, "{}", run.stderr);
    }
}

#[test]
fn it_runs_with_no_arguments_from_any_folder() {
    let run = crate::run("ex4p");
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
    assert!(run.stdout.contains("unknowns: 10400\n") && run.stdout.contains("= 0.0323354\n"));
    assert_eq!(run.files(), ["ex4p.h5", "ex4p.xdmf", "mesh.000000", "sol.000000"]);
}

/// Runs the rows of MFEM's table with this many unknowns, and counts them.
fn matched_rows(sizes: Range<u32>, ranks: &[usize]) -> usize {
    let mut matched = 0;
    for [arguments, _, unknowns, size, _, error] in reference_rows("ex4p.csv") {
        let (count, is_partial) = (unknowns.parse().unwrap(), arguments.contains("-pa"));
        if !sizes.contains(&count) {
            continue;
        }
        let line = format!("ex4p -no-vis --no-output {}", arguments.replace("-m ", "-m mfem/"));
        let tolerance = if is_loose(&arguments, true) { 2e-2 } else { 1e-3 };
        let algebraic = (count < 60_000 && !is_partial).then(|| "--ranks 3 --algebraic".into());
        for options in ranks.iter().map(|ranks| format!("--ranks {ranks}")).chain(algebraic) {
            let run = succeed(&format!("{line} {options}"));
            let size_line = if is_partial { String::new() } else { format!("Size of linear system: {size}\n") };
            assert!(run.stdout.contains(&format!("unknowns: {unknowns}\n{size_line}\n")), "{line}: {}", run.stdout);
            assert_eq!(&run.number("system_size").to_string(), if is_partial { &unknowns } else { &size }, "{line}");
            assert!(!is_partial || run.number("iterations") <= 12.0, "{line}: {}", run.stdout);
            assert!(run.number("relative_residual") <= 1e-10, "{line}");
            run.assert_close("l2_error", error.parse().unwrap(), tolerance);
        }
        matched += 1;
    }
    matched
}

#[test]
fn mfems_sample_runs_are_matched() {
    let Some(_) = mfem_meshes() else { return };
    assert_eq!(matched_rows(0..200_000, &[1, 3]), 24);
}

#[test]
#[ignore = "takes minutes"]
fn mfems_largest_sample_runs_are_matched() {
    let Some(_) = mfem_meshes() else { return };
    assert_eq!(matched_rows(200_000..u32::MAX, &[1, 2, 3]), 6);
}

#[test]
fn condensation_and_hybridization_change_the_size_but_not_the_solution() {
    let hanging = mfem_meshes().map(|_| "mfem/amr-hex.mesh --refine 0 -o 2");
    for problem in ["data/fichera.mesh --refine 2 -o 2", "data/ball-tet10-v41-ascii.msh --refine 0 -o 2 -no-bc"]
        .into_iter()
        .chain(hanging)
    {
        let whole = succeed(&format!("ex4p -m {problem}"));
        for options in ["-sc", "-sc --algebraic --ranks 2", "-hb --ranks 3"] {
            let run = succeed(&format!("ex4p -m {problem} {options}"));
            run.assert_close("l2_error", whole.number("l2_error"), 1e-7);
            assert_eq!(run.number("unknowns"), whole.number("unknowns"));
            assert!(run.number("system_size") < whole.number("system_size"), "{}", run.line);
            assert!(run.number("iterations") < 100.0, "{}", run.stdout);
        }
    }
    let poisson = |option| succeed(&format!("poisson3d --mesh data/fichera.mesh --refine 1 --order 3 {option}"));
    let (whole, condensed) = (poisson(""), poisson("--static-condensation"));
    condensed.assert_close("l2_error", whole.number("l2_error"), 1e-7);
    assert_eq!(whole.number("system_size") - condensed.number("system_size"), 56.0 * 8.0);
}

#[test]
fn the_cases_on_which_mfem_fails_are_solved() {
    let Some(_) = mfem_meshes() else { return };
    // MFEM's ADS stops at a wrong answer on one rank here.
    for refine in 1..=3 {
        let line = format!("ex4p --no-output -m mfem/octahedron.mesh --refine {refine} --ranks 1");
        let expected = succeed(&format!("{line} -hb")).number("l2_error");
        for options in ["", "--algebraic"] {
            succeed(&format!("{line} {options}")).assert_close("l2_error", expected, 1e-7);
        }
    }
    for line in on_ranks(3, "ex4p --no-output -m mfem/amr-quad.mesh -o 2 -hb") {
        succeed(&line).assert_close("l2_error", 5.90392e-05, 1e-5);
    }
}

#[test]
fn a_listener_gets_what_the_files_hold_and_none_is_needed() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for line in on_ranks(3, &format!("ex4p -m data/fichera.mesh --refine 2 -o 2 -vis -p {port}")) {
        // Like GLVis, it accepts all connections before it reads any.
        let listener = listener.try_clone().unwrap();
        let glvis = thread::spawn(move || [(); 3].map(|()| listener.accept().unwrap().0).map(read_to_string));
        let run = succeed(&line);
        assert!(!run.stdout.contains("No GLVis"), "{}", run.stdout);
        for (rank, stream) in glvis.join().unwrap().into_iter().enumerate() {
            let file = |name| fs::read_to_string(run.folder.path().join(format!("{name}.00000{rank}"))).unwrap();
            assert!(stream.unwrap() == format!("parallel 3 {rank}\nsolution\n{}{}", file("mesh"), file("sol")));
            assert!(file("sol").contains("RT_3D_P1"));
        }
    }

    // The near end of a connection holds a port on which nobody can listen.
    let held = TcpStream::connect(("127.0.0.1", port)).unwrap();
    let run = succeed(&format!("ex4p --refine 0 --no-output --ranks 2 -vis -p {}", held.local_addr().unwrap().port()));
    assert!(run.stdout.contains("No GLVis") && run.stderr.is_empty(), "{}", run.stderr);
    assert_eq!(run.files(), ["report.json"]);
}

#[test]
fn options_have_mfems_short_and_long_names_and_the_last_one_counts() {
    let error = |options: &str| succeed(&format!("ex4p --refine 2 {options}")).number("l2_error");
    let free = error("-m data/star.mesh -o 2 -f 0.5 -no-bc -d cpu -no-sc -no-hb -no-pa -no-ea");
    let long = "--mesh data/star.mesh --order 2 --frequency 0.5 --dont-impose-bc --device cpu \
                --no-static-condensation --no-hybridization --no-partial-assembly \
                --no-element-assembly --no-visualization";
    assert_eq!(error(long), free);
    assert_eq!(error("-o 3 -o 2 -f -0.5 -bc -no-bc -hb -no-hb -d cpu"), free);
    assert!(error("-o 2 -f 0.5 -no-bc --impose-bc") < 0.01 * free);
}

#[test]
fn options_of_assembly_combine_as_in_mfem() {
    let line = |options: &str| format!("ex4p -m data/fichera.mesh --refine 1 -o 2 {options}");
    let expected = succeed(&line("")).number("l2_error");
    for (options, is_matrix_free, warning) in [
        ("-pa", true, ""),
        ("-ea --ranks 2", true, ""),
        ("-pa -ea", true, "-ea takes the place of -pa"),
        ("-sc -pa", true, "-sc has no effect"),
        ("-hb -ea", false, ""),
    ] {
        let run = succeed(&line(options));
        run.assert_close("l2_error", expected, 1e-7);
        assert_eq!(run.stdout.contains("matrix-free"), is_matrix_free, "{options}");
        assert!(run.stderr.contains(warning), "{options}: {}", run.stderr);
    }
    fail(&line("-hb -pa"), 2, "use -hb -ea");
    fail(&line("-pa --algebraic"), 2, "needs the matrix");
    assert!(succeed("ex4p --refine 0 -pa").stderr.contains("assembles the matrix"));
}

#[test]
fn partial_assembly_takes_less_than_half_the_memory_of_the_matrix() {
    let Some(_) = mfem_meshes() else { return };
    let run = succeed("ex4p --no-output -m mfem/beam-hex.mesh -o 2 -pa -d opencl");
    run.assert_close("l2_error", 0.00287333, 1e-5);
    // Assembly drops zeros, and leaves this many of the 41 million entries that the cells couple.
    let entries = 16_354_304.0;
    assert!(
        run.number("iterations") <= 12.0 && run.number("peak_device_bytes") < 12.0 * entries / 2.0,
        "{}",
        run.stdout
    );
}
