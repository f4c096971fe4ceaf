//! `halogrid bench`, on its smallest case.

use crate::{fail, run, succeed};

#[test]
fn a_case_gives_its_answer_in_both_tables() {
    let run = succeed("halogrid bench hdiv-4 --repeat 1 --chart chart.svg");
    assert_eq!(run.files(), ["chart.svg", "report.json"]);
    assert!(run.stdout.contains("in a separate run"), "{}", run.stdout);
    let report = run.report();
    assert_eq!(report["format_version"], 1);
    for (table, method, peer) in [("matrix_only", "ADS", 0.157), ("mesh_aware", "multigrid", 0.023)] {
        let [row] = &report[table].as_array().unwrap()[..] else { panic!("{report}") };
        assert!(row["status"] == "right" && row["unknowns"] == 89_088, "{row}");
        assert!(row["method"].as_str().unwrap().contains(method), "{row}");
        assert!(row["peer_seconds"] == peer && row.get("target_seconds").is_none(), "{row}");
    }
}

#[test]
fn a_wrong_answer_is_told_and_recorded() {
    let folder = tempfile::tempdir().unwrap();
    let tetrahedron = "MFEM mesh v1.0\ndimension\n3\nelements\n1\n1 4 0 1 2 3\nboundary\n0\n\
                       vertices\n4\n3\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n";
    std::fs::write(folder.path().join("escher.mesh"), tetrahedron).unwrap();
    let meshes = folder.path().display();
    let run = run(&format!("halogrid bench tet-poisson --meshes {meshes} --report report.json"));
    assert_eq!(run.status, 1, "{}", run.stderr);
    assert!(run.stderr.contains("but must give 0.4038216"), "{}", run.stderr);
    assert_eq!(run.report()["matrix_only"][0]["status"], "wrong");
}

#[test]
fn own_files_are_timed_by_phase_and_a_bad_one_does_not_stop_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let matrix = "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 2\n2 1 -1\n2 2 2\n";
    let case = "[mesh]\nfile = \"DATA/fichera.mesh\"\n[physics]\nkind = \"heat\"\n\
                [materials.\"*\"]\nconductivity = 1\n[boundaries.\"*\"]\nvalue = 2\n";
    std::fs::write(folder.path().join("A.mtx"), matrix).unwrap();
    std::fs::write(folder.path().join("a.toml"), case.replace("DATA", concat!(env!("CARGO_MANIFEST_DIR"), "/../data")))
        .unwrap();
    let at = folder.path().display();
    let run = run(&format!(
        "halogrid bench --matrix {at}/missing.mtx {at}/A.mtx --job {at}/a.toml --repeat 2 --report report.json"
    ));
    assert!(run.status == 1 && run.stderr.contains("missing.mtx failed"), "{}", run.stderr);
    assert_eq!(run.files(), ["report.json"]);
    let report = run.report();
    let (solved, job) = (&report["matrices"][1], &report["jobs"][0]);
    assert!((solved["solution_norm2"].as_f64().unwrap() - 2.0_f64.sqrt()).abs() < 1e-7, "{report}");
    assert!(
        job["unknowns"] == 26 && job["seconds"]["process"].as_f64() > job["seconds"]["output"].as_f64(),
        "{report}"
    );
    assert!(report["matrix_only"].as_array().unwrap().is_empty());
}

#[test]
fn bad_options_are_refused_before_any_case_runs() {
    for (options, cause) in [
        ("hdiv-3", "hdiv-4"),
        ("hex-poisson --table mesh-aware", "leave out --table"),
        ("--matrix A.mtx --chart chart.svg", "built-in cases"),
        ("hdiv-4 --meshes missing", "escher.mesh cannot be read"),
        ("hdiv-4 --chart missing/chart.svg", "cannot be written"),
        ("hdiv-4 --chart ./bench.json", "different names"),
    ] {
        fail(&format!("halogrid bench {options}"), 2, cause);
    }
    if cfg!(feature = "mpi") {
        fail("mpirun -n 2 halogrid bench hdiv-4", 2, "one rank");
    }
}
