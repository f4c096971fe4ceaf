//! Cases that make their own mesh and groups.

use super::{case_in, errors, number, solve, solve_in};
use crate::common::assert_close;

/// A bar of two layers, which carries 100 / (a/1 + (2 − a)/3) per area.
const LAYERS: &str = "parameters = { n = 4, a = 0.5, length = 2000 }
mesh = { box = { size = ['length', 1000], cells = ['n', 2] }, scale = 0.001 }
physics.kind = 'heat'
materials.'*' = { conductivity = 3, capacity = 1 }
materials.coat = { where = 'x < a', conductivity = 1, capacity = 1 }
boundaries.xmin.value = 100
boundaries.cold = { where = 'x > 1.999', value = 0 }
";

#[test]
fn boxes_of_each_dimension_have_parts_and_surfaces_where_they_are_asked_for() {
    let line = "--set mesh.box.size=[2000] --set mesh.box.cells=[4]";
    let solid = "--set mesh.box.size=[2000,1000,1000] --set mesh.box.cells=[4,1,2]";
    for (options, a) in [
        (String::new(), 0.5),
        (format!("{line} --ranks 3"), 0.5),
        (solid.into(), 0.5),
        (format!("{solid} --set mesh.box.shape=tetrahedron --set mesh.refine=1 --ranks 3"), 0.25),
        ("--set mesh.refine=3 --ranks 3".into(), 0.625),
    ] {
        let report = solve(LAYERS, &format!("{options} --set parameters.a={a}"));
        for wall in ["boundary_flow/cold", "boundary_flow/xmax"] {
            assert_close(number(&report, wall), 100.0 / (a + (2.0 - a) / 3.0), 1e-6, &options);
        }
    }
}

#[test]
fn nafems_t4_has_its_temperature() {
    let case = "mesh.box = { size = [0.6, 1], cells = [12, 20], shape = 'quadrilateral' }
        physics = { kind = 'heat', order = 2 }
        materials.'*'.conductivity = 52
        boundaries.ymin.value = 100
        boundaries.cooled = { where = 'x > 0.5999 or y > 0.9999', convection = 750, ambient = 0 }
        output.probes.edge = [0.6, 0.2]";
    assert_close(number(&solve(case, ""), "probes/edge"), 18.25, 3e-3, "T4");
}

#[test]
fn mistakes_in_a_box_or_a_selection_are_refused_with_their_place() {
    let folder = tempfile::tempdir().unwrap();
    for (old, new, cause) in [
        ("scale", "file = 'a.msh', scale", "case.toml:2: mesh.box cannot go with a `file`"),
        ("['n', 2]", "['n']", "mesh.box.cells is [\"n\"]; give a count for each of the 2 sizes"),
        ("['n', 2]", "['n/3', 2]", "give a whole number"),
        ("1000]", "-1]", "mesh.box.size is -1; it must be positive"),
        ("2] }", "2], shape = 'prism' }", "give `triangle` or `quadrilateral`"),
        ("cold", "ymax", "case.toml:7: boundaries.ymax.where needs a name of its own"),
        ("coat", "1", "case.toml:5: materials.1.where needs a name of its own"),
        ("1.999", "1999", "case.toml:7: boundaries.cold.where selects no outer faces"),
        ("x < a", "x < 0.1", "case.toml:5: materials.coat.where selects no cells"),
        ("x < a", "x < t", "case.toml:5: materials.coat.where depends on t"),
        ("cold", "'*'", "which is all the rest"),
    ] {
        let output = case_in(folder.path(), &LAYERS.replace(old, new), "--no-output --ranks 3").output().unwrap();
        assert!(output.status.code() == Some(2) && errors(&output).contains(cause), "{new}: {}", errors(&output));
    }
}

#[test]
fn a_box_is_resumed_unless_it_has_changed() {
    let folder = tempfile::tempdir().unwrap();
    let case = format!("{LAYERS}time = {{ step = 0.1, end = 0.4 }}");
    let cut = "--set mesh.refine=2 --set parameters.a=0.75";
    solve_in(folder.path(), &case, &format!("{cut} --set time.end=0.2 --ranks 3"));
    for (change, cause) in [("mesh.box.cells=[8,2]", "mesh.box.cells was"), ("parameters.n=8", "parameters.n was")] {
        let output = case_in(folder.path(), &case, &format!("{cut} --resume --set {change}")).output().unwrap();
        assert!(errors(&output).contains(cause), "{}", errors(&output));
    }
    let resumed = solve_in(folder.path(), &case, &format!("{cut} --resume"));
    assert_close(number(&resumed, "integral"), number(&solve(&case, cut), "integral"), 1e-8, "resumed");
}
