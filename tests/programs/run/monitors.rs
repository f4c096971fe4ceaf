//! `[output.monitors]` in the built-in kinds.

use std::fs;

use super::{case_in, errors, number, solve, solve_in};
use crate::common::assert_close;

/// Two layers in series, which carry 100 / (1/400 + 1/100) = 8000 per area.
const LAYERS: &str = r#"
[mesh]
box = { size = [2, 1], cells = [4, 2], shape = "triangle" }
[physics]
kind = "heat"
[parameters]
k = 100
[materials."*"]
conductivity = [400, 1]
[materials.steel]
where = "x > 1"
conductivity = "k"
[boundaries.xmin]
value = 100
[boundaries.xmax]
value = 0
[output.monitors]
steel = { mean = "temperature", in = "steel" }
out = { integral = "dot(flux, normal)", on = "xmax" }
q = { value = "flux", at = [0.3, 0.4] }
scaled = { max = "norm(flux) / k" }
"#;

#[test]
fn heat_and_darcy_flow_are_monitored_also_on_adapted_meshes() {
    let darcy =
        LAYERS.replace("heat", "darcy").replace("conductivity", "permeability").replace("temperature", "pressure");
    for case in [LAYERS, &darcy] {
        for options in ["", "--ranks 3 --set physics.order=2 --set adapt.refinements=2"] {
            let folder = tempfile::tempdir().unwrap();
            let report = solve_in(folder.path(), case, options);
            for (monitor, expected) in [("steel", 40.0), ("out", 8000.0), ("q/0", 8000.0), ("scaled", 80.0)] {
                assert_close(number(&report, &format!("monitors/{monitor}")), expected, 1e-6, monitor);
            }
            let table = fs::read_to_string(folder.path().join("case.monitors.csv")).unwrap();
            assert!(table.starts_with("time,steel,out,q.x,q.y,scaled\n"), "{table}");
        }
    }
}

#[test]
fn a_parameter_hides_a_field_but_does_not_change_the_flux() {
    let report = solve(&LAYERS.replace("k = 100", "k = 100\ntemperature = 7\nconductivity = 1"), "");
    assert_close(number(&report, "monitors/steel"), 7.0, 1e-12, "the parameter");
    assert_close(number(&report, "monitors/out"), 8000.0, 1e-6, "the flow");
}

#[test]
fn vectors_are_monitored_with_their_derivatives() {
    for (kind, u, derivative) in [("curl-curl", r#"["-y", "x"]"#, "curl"), ("grad-div", r#"["x", "y"]"#, "div")] {
        let case = format!(
            "[mesh]\nbox = {{ size = [1, 1], cells = [3, 3] }}\n[physics]\nkind = \"{kind}\"\n\
             [materials.\"*\"]\nstiffness = 1\nmass = 1\nsource = {u}\n[boundaries.\"*\"]\nvalue = {u}\n\
             [output.monitors]\nleast = {{ min = \"{derivative}(u)\" }}\nmean = {{ mean = \"u\" }}"
        );
        let report = solve(&case, "--ranks 2");
        assert_close(number(&report, "monitors/least"), 2.0, 1e-6, kind);
        assert_close(number(&report, "monitors/mean/1"), 0.5, 1e-6, kind);
    }
}

/// It warms uniformly, as 20 + t².
const WARMING: &str = r#"
[mesh]
box = { size = [2], cells = [4] }
[physics]
kind = "heat"
initial = 20
[materials."*"]
conductivity = 1
capacity = 3
source = "6*t"
[time]
step = 0.25
end = 1
[output.monitors]
excess = { max = "temperature - t^2" }
rate = { mean = "dt(temperature)" }
"#;

#[test]
fn each_time_step_is_monitored_across_resumptions() {
    let folder = tempfile::tempdir().unwrap();
    solve_in(folder.path(), WARMING, "--set time.end=0.5");
    // The second of these finds the series complete.
    for options in ["--resume --ranks 2", "--resume"] {
        let report = solve_in(folder.path(), WARMING, options);
        assert_close(number(&report, "monitors/rate"), 2.0, 1e-6, options);
    }
    let table = fs::read_to_string(folder.path().join("case.monitors.csv")).unwrap();
    assert_eq!(table.lines().count(), 6, "{table}");
    for line in table.lines().skip(1) {
        let row = Vec::from_iter(line.split(',').map(|word| word.parse::<f64>().unwrap()));
        assert!((row[1] - 20.0).abs() < 1e-6 && (row[2] - 2.0 * row[0]).abs() < 1e-6, "{table}");
    }
    let mut plot = crate::command("halogrid post case.h5 plot monitors --column rate");
    assert!(plot.current_dir(&folder).output().unwrap().status.success());
    assert!(folder.path().join("case.monitors.png").exists());
    let output = case_in(folder.path(), &WARMING.replace("max =", "min ="), "--resume").output().unwrap();
    assert!(output.status.code() == Some(2) && errors(&output).contains("another case"), "{}", errors(&output));
}

#[test]
fn a_mistake_in_a_monitor_is_refused_before_the_solve() {
    for (from, to, expected) in [
        ("\"temperature\"", "\"temprature\"", "case.toml:18: output.monitors.steel.mean has a mistake in column 1"),
        ("[0.3, 0.4]", "[3, 4]", "case.toml:20: output.monitors.q.value is at a point outside the mesh"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let output = case_in(folder.path(), &LAYERS.replace(from, to), "--ranks 2").output().unwrap();
        assert!(output.status.code() == Some(2) && errors(&output).contains(expected), "{to}: {}", errors(&output));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn viewers_see_the_material_that_a_condition_has_made() {
    let folder = tempfile::tempdir().unwrap();
    solve_in(folder.path(), LAYERS, "--ranks 2");
    let result = halogrid::io::ResultFile::open(folder.path().join("case.h5")).unwrap();
    let (shown, tables): (Vec<i32>, Vec<i32>) =
        (result.read("mesh/material").unwrap(), result.read("mesh/table").unwrap());
    assert_eq!(shown, Vec::from_iter(tables.iter().map(|table| table + 1)));
    assert_eq!(shown.iter().filter(|&&tag| tag == 2).count(), 8);
}
