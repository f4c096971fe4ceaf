use crate::{on_ranks, succeed};

#[test]
fn the_unit_problem_has_hypres_norm_on_any_ranks() {
    for ranks in [1, 2, 3, 7] {
        for line in on_ranks(ranks, "poisson3d -n 32 --problem unit") {
            let run = succeed(&line);
            run.assert_close("solution_norm2", 4.729480, 1.1e-7);
            assert_eq!([run.number("ranks"), run.number("unknowns")], [ranks as f64, 32768.0]);
            assert!(run.number("relative_residual") <= 1e-10);
            assert_eq!(run.stdout.matches("4.729480").count(), 1, "{}", run.stdout);
            assert_eq!(run.files(), ["poisson3d.h5", "poisson3d.xdmf", "report.json"]);
        }
    }
}

#[test]
fn iterations_grow_by_at_most_3_from_1_to_16_ranks() {
    for options in [
        "-n 32",
        "-n 70,45,81 --anisotropy 1,0.01,1",
        "-n 48 --algebraic",
        "--mesh data/cube-tet-v22-ascii.msh --refine 2",
    ] {
        let [alone, more @ ..] = [1, 4, 16].map(|ranks| {
            let line = format!("poisson3d {options} --problem unit --no-output --ranks {ranks}");
            succeed(&line).number("iterations")
        });
        assert!(more.iter().all(|&count| count <= alone + 3.0), "{options}: {alone}, {more:?}");
    }
}

/// Checks the order at which the error falls from one line to the next, whose h is half as large.
fn assert_order(lines: [String; 2], order: f64) {
    let [coarse, fine] = lines.each_ref().map(|line| succeed(line).number("l2_error"));
    let found = (coarse / fine).log2();
    assert!((found - order).abs() < 0.1, "{}: order {found}", lines[1]);
}

#[test]
fn finite_differences_converge_at_second_order() {
    for options in ["", "--coefficient exp(x*y-z)+sin(3*x)^2", "--anisotropy 2,1,0.01 --coefficient 1+z"] {
        let line = |n| format!("poisson3d -n {n} {options} --ranks 2 --no-output");
        assert_order(["15,11,19", "31,23,39"].map(line), 2.0);
    }
}

#[test]
fn finite_elements_converge_at_their_order_with_any_coefficient() {
    for (mesh, order, coarse) in [("fichera", 1, 3), ("fichera", 2, 2), ("star", 3, 2)] {
        let line = |refine| {
            format!(
                "poisson3d --mesh data/{mesh}.mesh --order {order} --refine {refine} --no-output \
                 --coefficient 2+sin(x*y+z)"
            )
        };
        assert_order([coarse, coarse + 1].map(line), order as f64 + 1.0);
    }
}

#[test]
fn meshes_give_mfems_values() {
    for (options, key, value, tolerance) in [
        ("block-tunnel-v41-ascii.msh --problem unit", "integral", 2.372203678e-2, 1e-8),
        ("hex-prism-v41-binary.msh --order 2", "l2_error", 1.131908978e-3, 1e-3),
        ("plate-hole-2d-v22-ascii.msh", "l2_error", 8.580535006e-3, 1e-3),
    ] {
        for line in on_ranks(3, &format!("poisson3d --mesh data/{options}")) {
            succeed(&line).assert_close(key, value, tolerance);
        }
    }
}

#[test]
fn opencl_gives_hypres_norm() {
    for line in on_ranks(3, "poisson3d -n 32 --problem unit --device opencl --no-output") {
        let run = succeed(&line);
        run.assert_close("solution_norm2", 4.729480, 1.1e-7);
        assert!(run.report()["device"].as_str().unwrap().starts_with("opencl "));
        assert!(run.number("peak_device_bytes") > 8.0 * 32768.0);
    }
}

#[test]
fn the_report_has_the_keys_of_the_contract() {
    let run = succeed("poisson3d --mesh data/star.mesh --refine 3 --repeat 2 --ranks 2 --output u.h5");
    let report = run.report();
    for key in "unknowns cells ranks iterations relative_residual solution_norm2 l2_error".split(' ') {
        assert!(run.number(key) > 0.0, "{key}");
    }
    assert!(run.number("integral").abs() < 1e-9, "an odd function on a symmetric star");
    for phase in ["mesh", "partition", "assemble", "setup", "solve", "output", "total"] {
        assert!(report["seconds"][phase].is_f64(), "{phase}");
    }
    assert!(report["converged"] == true && report["method"].is_string() && report["device"].is_string());
    assert_eq!(run.files(), ["report.json", "u.h5", "u.xdmf"]);
}
