//! `halogrid solve`.

use std::fmt::Write;
use std::path::Path;

use crate::common::{reference_rows, shared};
use crate::{fail, on_ranks, run, succeed};

/// Every awkward matrix has the outcome in `tests/reference/matrices.csv`.
fn check_outcomes(start: &str, options: &str) {
    for [file, rhs, norm, cause] in reference_rows("matrices.csv") {
        let rhs = if rhs.is_empty() { rhs } else { format!("--rhs data/awkward/{rhs}") };
        let line = format!("{start} halogrid solve data/awkward/{file} {rhs} {options}");
        if cause.is_empty() {
            let (run, norm) = (succeed(&line), norm.parse::<f64>().unwrap());
            assert!((run.number("solution_norm2") - norm).abs() <= 1e-6 * norm, "{line}: {}", run.stdout);
            assert!(run.number("relative_residual") <= 1e-10, "{line}: {}", run.stdout);
        } else {
            let run = run(&line);
            assert!([2, 3].contains(&run.status) && run.stderr.contains(&cause), "{line}: {}", run.stderr);
            assert_eq!(run.files(), [""; 0], "{line}");
        }
    }
}

#[test]
fn awkward_matrices_have_their_outcomes_on_the_cpu() {
    [1, 3, 8].into_iter().for_each(|ranks| check_outcomes("", &format!("--device cpu --ranks {ranks}")));
}

#[test]
fn awkward_matrices_have_their_outcomes_through_the_kernels() {
    check_outcomes("", "--device opencl");
}

/// Matrices of the SuiteSparse collection, with the norms that SuperLU and refinement in long double give for b = 1.
#[test]
fn ill_conditioned_matrices_from_applications_are_solved() {
    let Some(folder) = shared("inputs/suitesparse") else { return };
    let norms = [
        ("bcsstk13", 5.7551803e-3),
        ("hangGlider_2", 2.0340429e8),
        ("rajat19", 4.6904158e9),
        ("reorientation_1", 3.0025963e10),
        ("nnc1374", 1.1298225e12),
        ("Pd", 2.3417899e7),
        ("young1c", 1.7740037),
    ];
    for (name, norm) in norms {
        for ranks in [1, 3] {
            let run = succeed(&format!("halogrid solve {}/{name}.mtx.gz --ranks {ranks} -d cpu", folder.display()));
            run.assert_close("solution_norm2", norm, 1e-6);
            assert!(!run.stdout.contains("singular"), "{}", run.stdout);
        }
    }
}

#[test]
fn a_row_is_named_in_the_users_order() {
    for line in on_ranks(3, "halogrid solve data/awkward/saddle_point.mtx --preconditioner jacobi") {
        fail(&line, 2, "row 313");
    }
}

/// The second difference on a path whose point `k` is row `7 k mod 50`, and the columns `k` and `1`.
fn write_system(folder: &Path) -> (String, Vec<f64>) {
    let (size, row) = (50, |k: usize| 7 * k % 50);
    let mut a = format!("%%MatrixMarket matrix coordinate real symmetric\n{size} {size} {}\n", 2 * size - 1);
    (0..size).for_each(|k| writeln!(a, "{0} {0} 2", row(k) + 1).unwrap());
    (1..size).for_each(|k| writeln!(a, "{} {} -1", row(k) + 1, row(k - 1) + 1).unwrap());
    let [first, last] = [0, size - 1].map(|k| row(k) + 1);
    let b = format!(
        "%%MatrixMarket matrix coordinate real general\n{size} 2 4\n\
         {first} 1 -1\n{last} 1 {size}\n{first} 2 1\n{last} 2 1"
    );
    let mut x = vec![1.0; 2 * size];
    (0..size).for_each(|k| x[row(k)] = k as f64);
    [("a.mtx", a), ("b.mtx", b)].into_iter().for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
    (format!("halogrid solve {0}/a.mtx --rhs {0}/b.mtx", folder.display()), x)
}

#[test]
fn several_solutions_come_back_in_the_users_order() {
    let folder = tempfile::tempdir().unwrap();
    let (line, expected) = write_system(folder.path());
    for line in on_ranks(3, &format!("{line} --block-size 2 --repeat 2 --output x.mtx")) {
        let run = succeed(&line);
        let text = std::fs::read_to_string(run.folder.path().join("x.mtx")).unwrap();
        let x = Vec::from_iter(text.lines().skip(2).map(|value| value.parse::<f64>().unwrap()));
        assert!(x.len() == expected.len() && x.iter().zip(&expected).all(|(x, y)| (x - y).abs() < 1e-6), "{x:?}");
        assert_eq!(run.report()["right_hand_sides"][1]["seconds"]["setup"], 0.0);
    }
    assert_eq!(succeed(&line).files(), ["report.json", "solution.h5"]);
}

#[test]
fn a_complex_matrix_or_right_hand_side_gives_a_complex_solution() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), format!("%%MatrixMarket matrix {text}")).unwrap();
        folder.path().join(name).display().to_string()
    };
    let hermitian = write("h.mtx", "coordinate complex hermitian\n2 2 3\n1 1 2 0\n2 1 0 1\n2 2 3 0\n");
    let real = write("r.mtx", "coordinate real general\n2 2 2\n1 1 3\n2 2 4\n");
    let b = write("b.mtx", "array complex general\n2 1\n3 0\n0 4\n");
    for line in
        [hermitian, real].iter().flat_map(|a| on_ranks(3, &format!("halogrid solve {a} --rhs {b} --output x.mtx")))
    {
        let run = succeed(&line);
        run.assert_close("solution_norm2", 2.0_f64.sqrt(), 1e-9);
        let text = std::fs::read_to_string(run.folder.path().join("x.mtx")).unwrap();
        let x =
            Vec::from_iter(text.lines().skip(2).flat_map(|line| line.split(' ')).map(|x| x.parse::<f64>().unwrap()));
        assert!(x.len() == 4 && x.iter().zip([1.0, 0.0, 0.0, 1.0]).all(|(x, y)| (x - y).abs() < 1e-9), "{text}");
    }
    let solved = succeed(&format!("halogrid solve {0}/h.mtx --rhs {b}", folder.path().display()));
    let summary = run(&format!("halogrid post {}/solution.h5", solved.folder.path().display())).stdout;
    assert!(summary.contains("complex") && summary.contains("2-norm 1.41421"), "{summary}");
}

#[test]
fn one_triangle_under_a_general_banner_gets_a_hint() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    for symmetry in ["general", "symmetric"] {
        let text = format!("%%MatrixMarket matrix coordinate real {symmetry}\n2 2 3\n1 1 2\n2 1 -1\n2 2 2\n");
        std::fs::write(&path, text).unwrap();
        let run = succeed(&format!("halogrid solve {}", path.display()));
        assert_eq!(run.stderr.contains("replace `general` in its banner"), symmetry == "general", "{}", run.stderr);
    }
}

#[test]
fn bad_options_are_refused_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let (line, _) = write_system(folder.path());
    fail(&format!("{line} --output {}/b.mtx", folder.path().display()), 2, "would be lost");
    fail(&format!("{line} --output nowhere/x.h5"), 2, "cannot be written");
    fail(&format!("{line} --block-size 3"), 2, "blocks of 3");
    fail(&format!("{line} --near-null data/awkward/zero_b.mtx"), 2, "700 rows, but the matrix has 50");
    fail(&format!("{line} --method qmr"), 2, "gmres");
    fail(&format!("{line} --fill-limit -1"), 2, "fill limit");
    fail(&format!("{line} --preconditioner none --max-iterations 2"), 3, "right-hand side 1");
}
