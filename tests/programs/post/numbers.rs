//! Values, integrals and differences, against exact solutions.

use super::{Folder, QUADRATIC, assert_near, heat, quadratic};
use crate::common::assert_close;

const CUBE: &str = "cube-tet-v22-ascii.msh";

#[test]
fn fields_of_high_order_are_exact_between_their_nodes() {
    let folder = Folder::new();
    for (mesh, order, line, has_hole) in [
        (CUBE, 2, "--from 0,0,0 --to 1,1,1", false),
        ("hex-prism-v41-binary.msh", 2, "--from 0,0.1,0.1 --to 2,0.9,0.2", false),
        ("star.mesh", 4, "--from -0.4,-0.3 --to 0.5,0.2", false),
        ("plate-hole-2d-v22-ascii.msh", 3, "--from 0,0.45 --to 2,0.55", true),
    ] {
        folder.solve("u", mesh, &heat(order, QUADRATIC), "--ranks 3");
        let rows = folder.table(&format!("u.h5 line {line} --field temperature"));
        let (missing, rows): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row[4].is_nan());
        assert!(missing.is_empty() != has_hole && rows.len() > 50, "{mesh}: {missing:?}");
        rows.iter().for_each(|row| assert_near(&row[4..], &[quadratic([row[1], row[2], row[3]])]));
    }
}

#[test]
fn curved_cells_are_followed() {
    let folder = Folder::new();
    folder.solve("u", "ball-tet10-v41-ascii.msh", &heat(2, "x + 2*y - z"), "");
    // Straight cells would fall short of the unit sphere by several percent.
    for row in folder.table("u.h5 line --from -0.596,0,-0.795 --to 0.48,0.6,0.63 --field temperature") {
        assert_near(&row[4..], &[row[1] + 2.0 * row[2] - row[3]]);
    }
    assert_close(folder.table("u.h5 integrals")[0][0], 4.0 / 3.0 * std::f64::consts::PI, 1e-3, "the volume");
}

#[test]
fn a_point_of_a_curved_wall_is_found_beyond_flat_faces() {
    // A rod of radius 1 from x = 0 to 2, with seven faces around it, or with curved ones.
    let on_wall = |k: usize| [0.1 + 0.2 * k as f64, (k as f64).cos(), (k as f64).sin()];
    let text = |point: [f64; 3]| point.map(|x| x.to_string()).join(",");
    let probes = String::from_iter((0..9).map(|k| format!("p{k} = [{}]\n", text(on_wall(k)))));
    let tables = format!("{}[output.probes]\n{probes}", heat(2, "x"));
    let folder = Folder::new();
    for (mesh, options) in [("p1", "--ranks 3"), ("p1", "--set mesh.refine=1"), ("p2", "")] {
        folder.solve("u", &format!("formats/rod-{mesh}.msh"), &tables, options);
        let points = String::from_iter((0..9).map(|k| format!(" --at {}", text(on_wall(k)))));
        let probed = folder.read("u.probes.csv");
        let probed = probed.lines().nth(1).unwrap().split(',').skip(1).map(|value| value.parse::<f64>().unwrap());
        for (row, probed) in folder.table(&format!("u.h5 values --field temperature{points}")).iter().zip(probed) {
            assert!((row[3] - row[0]).abs() < 0.05 && (probed - row[3]).abs() < 1e-3, "{mesh}: {row:?}, {probed}");
        }
        for point in ["2.01,0.1,0.1", "1,1.2,1.2"] {
            assert!(
                folder.attempt(&format!("halogrid post u.h5 values --at {point}")).1.contains("outside"),
                "{point}"
            );
        }
    }
}

#[test]
fn vector_fields_are_exact() {
    let folder = Folder::new();
    for kind in ["grad-div", "curl-curl"] {
        let u = "['y + x', '2*z', 'x - z']";
        let material = format!("[materials.body]\nstiffness = 1\nmass = 1\nsource = {u}\n");
        let tables = format!("[physics]\nkind = '{kind}'\norder = 2\n{material}[boundaries.'*']\nvalue = {u}");
        folder.solve("u", CUBE, &tables, "--rtol 1e-12");
        assert_near(&folder.table("u.h5 values --at 0.3,0.4,0.9")[0][3..], &[0.7, 1.8, -0.6]);
        assert_near(&folder.table("u.h5 integrals --field u.y")[0], &[1.0, 1.0, 1.0, (4f64 / 3.0).sqrt(), 0.0, 2.0]);
    }
}

#[test]
fn integrals_are_told_by_material() {
    let folder = Folder::new();
    folder.solve("u", "two-materials-v22-binary.msh", &heat(1, "x"), "");
    let rows = folder.table("u.h5 integrals --field temperature");
    for (k, (name, a, b)) in [("copper", 0.0, 0.5), ("steel", 0.5, 1.5), ("*", 0.0, 1.5)].into_iter().enumerate() {
        let (volume, mean, square): (_, _, f64) = (b - a, (a + b) / 2.0, (b * b * b - a * a * a) / 3.0);
        assert_near(&rows[k], &[volume, volume * mean, mean, square.sqrt(), a, b]);
        assert_eq!(folder.read("table.csv").lines().nth(k + 1).unwrap().split(',').nth(1), Some(name));
    }
}

#[test]
fn results_on_other_meshes_are_compared() {
    let folder = Folder::new();
    folder.solve("a", CUBE, &heat(2, QUADRATIC), "");
    folder.solve("b", CUBE, &heat(2, QUADRATIC), "--ranks 2");
    folder.table("a.h5 diff b.h5").iter().for_each(|row| assert_near(row, &[0.0; 3]));
    // Seven hexahedra, of which one is the unit cube. They differ by yz, and ∫ y²z² = 1/9.
    folder.solve("c", "fichera.mesh", &heat(3, &format!("{QUADRATIC} + y*z")), "");
    assert_near(&folder.table("a.h5 diff c.h5 --field temperature")[0][..1], &[1.0 / 3.0]);
    assert!(folder.run("halogrid post c.h5 diff a.h5").contains("86% of the volume of c.h5 lies outside a.h5"));
}

#[test]
fn each_saved_step_can_be_read() {
    let folder = Folder::new();
    let tables = heat(1, "x + 2*t") + "[time]\nstep = 0.1\nend = 0.6\n[output]\nevery = 3\n";
    folder.solve("u", "star.mesh", &tables, "--set physics.initial=x --set materials.*.source=2");
    for (option, time) in [("--time 0", 0.0), ("--time 0.3", 0.3), ("", 0.6)] {
        assert_near(
            &folder.table(&format!("u.h5 values --at 0.1,0.2 {option}"))[0][3..],
            &[0.1 + 2.0 * time, -1.0, 0.0, 0.0],
        );
    }
    assert_near(&folder.table("u.h5 diff u.h5 --time 0.3")[0], &[0.0; 3]);
    assert_near(&folder.table("u.h5 diff u.h5 --other-time 0.3")[0][2..], &[0.6]);
    let (status, text) = folder.attempt("halogrid post u.h5 --time 0.4");
    assert!(status == Some(2) && text.contains("such as 0.3 or 0.6"), "{text}");
}

#[test]
fn the_other_programs_results_are_read() {
    let folder = Folder::new();
    folder.run("poisson3d -n 19,9,4 --problem unit --device cpu --ranks 2 --report report.json");
    let report: serde_json::Value = serde_json::from_str(&folder.read("report.json")).unwrap();
    assert_near(&folder.table("poisson3d.h5 integrals")[0][1..2], &[report["integral"].as_f64().unwrap()]);
    // Point (2, 1, 3), its neighbour along x, and a place between them.
    let points = folder.table("poisson3d.h5 export");
    let [a, b] = [2, 3].map(|i| &points[i + 19 * (1 + 9 * 3)]);
    assert_near(&folder.table("poisson3d.h5 values --at 0.16,0.2,0.8")[0][3..], &[0.8 * a[3] + 0.2 * b[3]]);
    let launcher = if cfg!(feature = "mpi") { "mpirun -n 2" } else { "" };
    assert_eq!(folder.run(&format!("{launcher} halogrid post poisson3d.h5")).matches("19 x 9 x 4 points").count(), 1);

    // Its solution is (cos πx sin πy, cos πy sin πx).
    folder.run("ex4p -m data/star.mesh -o 4 --refine 2 -d cpu");
    let [x, y] = [0.3, -0.2].map(|at: f64| at * std::f64::consts::PI);
    let row = &folder.table("ex4p.h5 values --at 0.3,-0.2")[0];
    assert!((row[3] - x.cos() * y.sin()).hypot(row[4] - y.cos() * x.sin()) < 1e-4, "{row:?}");

    let matrix = "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 2\n2 2 -4\n";
    std::fs::write(folder.0.path().join("A.mtx"), matrix).unwrap();
    folder.run("halogrid solve A.mtx --device cpu");
    assert!(folder.run("halogrid post solution.h5").contains("-0.25 to 0.5, 2-norm 0.559016994"));
}

#[test]
fn the_heat_flux_is_that_at_the_point() {
    let folder = Folder::new();
    // −div(k ∇u) = f for u = x² + y, and k = diag(1 + x, 2, 1) times 1 in the copper and 100 in the steel. Only the
    // flux along y jumps, which runs along the interface.
    let material = |name, factor| {
        format!("[materials.{name}]\nconductivity = ['1 + x', '{factor} * k', 1]\nsource = '-2 - 4*x'\n")
    };
    let tables = format!(
        "[physics]\nkind = 'heat'\norder = 2\n[parameters]\nk = 2\n[boundaries.'*']\nvalue = 'x^2 + y'\n{}{}",
        material("steel", 100),
        material("'*'", 1)
    );
    folder.solve("u", "two-materials-v22-binary.msh", &tables, "--ranks 3");
    for row in folder.table("u.h5 line --from 0,0.1,0.2 --to 1.5,0.9,0.7 --points 20 --field flux") {
        let x = row[1];
        assert_near(&row[4..], &[-2.0 * x * (1.0 + x), if x < 0.5 { -2.0 } else { -200.0 }, 0.0]);
    }
}

#[test]
fn a_conductivity_that_jumps_at_faces_is_taken_on_the_cells_side() {
    let folder = Folder::new();
    let tables = heat(1, "if(x < 0.5, x, 0.5 + (x - 0.5) / 1000)");
    folder.solve("u", "two-materials-v22-binary.msh", &tables, "--set materials.*.conductivity=if(x<0.5,1,1000)");
    for row in folder.table("u.h5 integrals --field flux.x") {
        assert!(row[4..].iter().all(|extreme| (extreme + 1.0).abs() < 1e-6), "{row:?}");
    }
}

#[test]
fn extremes_between_the_nodes_are_found() {
    let folder = Folder::new();
    let u = "5 - (x - 0.313)^2 - 2*(y - 0.471)^2 - (z - 0.127)^2";
    for mesh in ["fichera-tet.mesh", "fichera.mesh"] {
        folder.solve("u", mesh, &heat(2, u), "--set materials.*.source=8");
        assert_near(&folder.table("u.h5 integrals --field temperature").pop().unwrap()[5..], &[5.0]);
    }
}

#[test]
fn a_cell_counts_for_each_of_its_materials() {
    let folder = Folder::new();
    // The squares `a` and `b` are also `both`.
    folder.solve("u", "stored-0.1.0/bar.msh", &heat(1, "x"), "--ranks 2");
    let rows = folder.table("u.h5 integrals --field temperature");
    assert_near(&Vec::from_iter(rows.iter().map(|row| row[1])), &[0.5, 1.5, 2.0, 2.0]);
    assert!(folder.run("halogrid post u.h5").contains("`a`, `b`, `both`"));
}
