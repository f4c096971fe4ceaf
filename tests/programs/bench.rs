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
fn bad_options_are_refused_before_any_case_runs() {
    for (options, cause) in [
        ("hdiv-3", "hdiv-4"),
        ("hex-poisson --table mesh-aware", "leave out --table"),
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
