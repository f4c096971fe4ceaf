//! Awkward meshes, through the programs.

use crate::{fail, on_ranks, succeed};

/// The cells, vertices, faces and boundary faces that Gmsh, meshio and MFEM count, and the volume.
const MESHES: [(&str, [u32; 4], f64); 7] = [
    ("two_materials.msh", [816, 280, 1878, 492], 1.0),
    ("holes_binary.msh", [592, 204, 1384, 400], 8.25),
    ("no_groups.msh", [197, 78, 464, 140], 1.086799718),
    ("sparse_tags.msh", [360, 120, 814, 188], 1.5),
    ("overlapping_groups.msh", [308, 117, 722, 212], 1.5),
    ("mirrored_cells.msh", [288, 100, 656, 160], 1.5),
    ("two_bodies.mesh", [37, 88, 147, 72], 3.125),
];

#[test]
fn each_is_read_with_the_right_counts() {
    for (name, counts, volume) in MESHES {
        for ranks in [1, 5] {
            let run = succeed(&format!("halogrid mesh data/awkward/{name} --ranks {ranks}"));
            let found = ["cells", "vertices", "faces", "boundary_faces"].map(|key| run.number(key));
            assert_eq!(found, counts.map(f64::from), "{name}");
            run.assert_close("volume", volume, 1e-9);
            let notes = run.stderr.matches("warning:").count();
            assert_eq!(notes, usize::from(name == "mirrored_cells.msh"), "{}", run.stderr);
        }
    }
}

#[test]
fn each_gives_the_same_solutions_on_1_and_5_ranks() {
    for (name, [_, vertices, faces, _], _) in MESHES {
        for (program, unknowns) in [("poisson3d", vertices), ("ex4p --refine 0 --algebraic", faces)] {
            let [alone, shared] =
                [1, 5].map(|ranks| succeed(&format!("{program} --mesh data/awkward/{name} --ranks {ranks}")));
            assert_eq!([&alone, &shared].map(|run| run.number("unknowns")), [f64::from(unknowns); 2]);
            shared.assert_close("l2_error", alone.number("l2_error"), 1e-7);
        }
    }
}

#[test]
fn ads_converges_around_a_tunnel_and_a_cavity() {
    let line = "ex4p -m data/awkward/holes_binary.msh --refine 1 --no-output";
    let expected = succeed(line).number("l2_error");
    for line in on_ranks(5, &format!("{line} --algebraic")) {
        let run = succeed(&line);
        assert!(run.report()["method"].as_str().unwrap().contains("ADS"));
        run.assert_close("l2_error", expected, 1e-7);
    }
}

#[test]
fn the_interface_of_a_file_without_groups_gets_no_boundary_value() {
    for ranks in [1, 3] {
        let line =
            format!("poisson3d -m data/awkward/no_groups_two_volumes.msh --problem unit --order 2 --ranks {ranks}");
        // As by scikit-fem on this mesh.
        succeed(&line).assert_close("integral", 0.02009637, 1e-6);
    }
}

#[test]
fn a_tangled_mesh_is_refused_with_its_elements() {
    for program in ["halogrid mesh", "poisson3d --mesh", "ex4p -m"] {
        let line = format!("{program} data/awkward/tangled.msh --report report.json");
        for line in on_ranks(5, &line).iter().chain([&line]) {
            fail(line, 2, "418, 420, 423, 443, 445, 446");
        }
    }
}

#[test]
fn two_bodies_split_into_more_parts_than_cells() {
    for parts in [1, 2, 5, 40] {
        let line = format!("halogrid mesh data/awkward/two_bodies.mesh --parts {parts}");
        let partition = &succeed(&line).report()["partition"];
        assert!(partition["parts"] == parts && (partition["smallest"] == 0) == (parts == 40));
    }
}

#[test]
fn outer_faces_that_are_left_free_get_one_warning() {
    let folder = tempfile::tempdir().unwrap();
    let square = "MFEM mesh v1.0\ndimension\n2\nelements\n1\n1 3 0 1 2 3\nboundary\n1\n1 1 3 0\n\
                  vertices\n4\n2\n0 0\n1 0\n1 1\n0 1\n";
    std::fs::write(folder.path().join("square.mesh"), square).unwrap();
    let line = "poisson3d --mesh square.mesh --refine 2 --order 2 --problem unit --no-output";
    for line in on_ranks(3, line) {
        let output = crate::command(&line).current_dir(&folder).output().unwrap();
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|t| String::from_utf8_lossy(t));
        assert_eq!(stderr.matches("warning: 3 outer faces").count(), 1, "{stderr}");
        // With u = 0 at x = 0 alone, u = x − x²/2.
        assert!(stdout.contains("integral 0.3333333"), "{stdout}");
    }
}
