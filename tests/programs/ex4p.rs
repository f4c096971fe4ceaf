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
    assert_eq!(run.files(), ["ex4p.h5", "ex4p.xdmf"]);
}

#[test]
fn mfems_sample_runs_are_matched_or_refused() {
    let Some(_) = mfem_meshes() else { return };
    let mut matched = 0;
    for [arguments, _, unknowns, size, _, error] in reference_rows("ex4p.csv") {
        let line = format!("ex4p -no-vis --no-output {}", arguments.replace("-m ", "-m mfem/"));
        let has_other_method = ["-sc", "-hb", "-pa"].iter().any(|flag| arguments.contains(flag));
        if has_other_method {
            fail(&line, 2, "not supported");
            continue;
        }
        let tolerance = if is_loose(&arguments, true) { 2e-2 } else { 1e-3 };
        let is_small = unknowns.parse::<u32>().unwrap() < 60_000;
        let algebraic = is_small.then_some("--ranks 3 --algebraic");
        for options in ["--ranks 1", "--ranks 3"].into_iter().chain(algebraic) {
            let run = succeed(&format!("{line} {options}"));
            let counts = format!("unknowns: {unknowns}\nSize of linear system: {size}\n");
            assert!(run.stdout.contains(&counts), "{line}: {}", run.stdout);
            run.assert_close("l2_error", error.parse().unwrap(), tolerance);
        }
        matched += 1;
    }
    assert_eq!(matched, 20);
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

    assert!(succeed("ex4p --refine 0 -no-vis -vis").stderr.contains("no window"));
    for flag in ["-sc", "-hb", "-pa", "-ea"] {
        fail(&format!("ex4p {flag}"), 2, &format!("({flag}) is not supported"));
    }
}
