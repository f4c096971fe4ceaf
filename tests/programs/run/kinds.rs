//! The kinds of physics, against closed forms and balances.

use std::f64::consts::PI;

use serde_json::Value;

use super::benchmarks::benchmark;
use super::{case_in, errors, imbalance, number, refusal, solve, solve_in};
use crate::common::assert_close;

const MU0: f64 = 4e-7 * PI;

const BEAM: &str = r#"
[mesh]
box = { size = [4, 1, 1], cells = [4, 2, 2], shape = "tetrahedron" }
[physics]
kind = "elasticity"
[materials."*"]
young = 1000
poisson = 0.3
density = 2
[boundaries.xmin]
value = [0, 0, 0]
[boundaries.xmax]
force = [1, 0, -3]
[output.monitors]
sag = { mean = "displacement.z", on = "xmax" }
"#;

fn shown_form(case: &str, options: &str) -> String {
    let output =
        case_in(tempfile::tempdir().unwrap().path(), case, &format!("--show-form {options}")).output().unwrap();
    assert!(output.status.success(), "{}", errors(&output));
    String::from_utf8(output.stdout).unwrap()
}

/// All numbers below a key of a report.
fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(numbers).collect(),
        Value::Object(entries) => entries.values().flat_map(numbers).collect(),
        other => Vec::from_iter(other.as_f64()),
    }
}

#[test]
fn the_form_that_is_shown_gives_the_same_result() {
    let cases = ["joule-bar", "nafems-t2", "contact", "cell-permeability", "floating-shield", "air-coil-section"];
    for case in cases.map(benchmark).into_iter().chain([BEAM.into()]) {
        let form = shown_form(&case, "");
        assert!(form.contains("kind = \"form\""), "{form}");
        let (stored, copied) = (solve(&case, ""), solve(&form, ""));
        for key in ["monitors", "reactions", "boundary_flow"] {
            // A form lists a reaction for every prescribed value. Magnetics has no use for those of its potential.
            if key == "reactions" && case.contains("\"magnetics\"") {
                continue;
            }
            let [stored, copied] = [&stored[key], &copied[key]].map(numbers);
            let size = stored.iter().fold(0.0, |size, value| value.abs().max(size));
            assert_eq!(stored.len(), copied.len(), "{key} of {form}");
            assert!(
                stored.iter().zip(&copied).all(|(a, b)| (a - b).abs() <= 1e-6 * size),
                "{stored:?} {copied:?} {form}"
            );
        }
    }
}

#[test]
fn the_supports_carry_the_loads_and_the_weight() {
    let report = solve(BEAM, "--ranks 3 --set physics.gravity=[0,-10,0]");
    for (axis, force) in [-1.0, 80.0, 3.0].into_iter().enumerate() {
        assert_close(number(&report, &format!("reactions/xmin/{axis}")), force, 1e-7, "the support");
    }
}

#[test]
fn rubber_does_not_lock() {
    // Cook's membrane, whose tip rises by 7.77.
    let case = benchmark("cook").split("[physics]").next().unwrap().to_string()
        + "[physics]\nkind = \"elasticity\"\nplane = \"strain\"\n[materials.\"*\"]\nyoung = 250\npoisson = 0.4999\n\
           [boundaries]\nclamp.value = [0, 0]\nload.force = [0, 100]\n[output.monitors]\ntip = { value = \"displacement.y\", at = [48, 60] }";
    for (order, tolerance) in [(2, 2e-3), (1, 2e-2)] {
        let report = solve(&case, &format!("--set physics.order={order}"));
        assert_close(number(&report, "monitors/tip"), 7.771, tolerance, "the tip");
        assert!(number(&report, "iterations") < 100.0, "{report}");
    }
}

#[test]
fn parameters_may_have_the_names_of_keys_and_fields() {
    let parameters = "[parameters]\nstress = 5\npressure = \"-stress\"\nmu = 1000\nyoung = \"mu\"\n[materials";
    let case = BEAM.replace("[materials", parameters).replace("young = 1000", "young = \"young\"");
    let case = case.replace("force = [1, 0, -3]", "pressure = \"pressure\"")
        + "pull = { mean = \"elasticity.stress.xx/stress\" }";
    assert_close(number(&solve(&case, ""), "monitors/pull"), 1.0, 1e-7, "the mean stress");
}

#[test]
fn a_room_has_its_acoustic_modes() {
    let case = "[mesh]\nbox = { size = [5, 3], cells = [10, 6] }\n[physics]\nkind = \"acoustics\"\n[modes]\ncount = 4\n\
                [materials.\"*\"]\ndensity = 1.2\nsound_speed = 340";
    let report = solve(case, "");
    for (mode, expected) in [(1, 34.0), (2, 170.0 / 3.0), (3, f64::hypot(34.0, 170.0 / 3.0))] {
        assert_close(number(&report, &format!("frequencies/{mode}")), expected, 1e-4, "a frequency");
    }
}

#[test]
fn two_fluids_share_the_shear_of_a_channel() {
    let case = r#"
[mesh]
box = { size = [2, 1], cells = [4, 4] }
[physics]
kind = "flow"
[materials."*"]
viscosity = 1
density = 5
[materials.oil]
where = "y > 0.5"
viscosity = 3
density = 5
[boundaries]
ymin.value = [0, 0]
ymax.value = [2, 0]
xmin.value = ["if(y < 0.5, 3*y, 1 + y)", 0]
[output.monitors]
speed = { value = "velocity.x", at = [2, 0.25] }
"#;
    let report = solve(case, "--ranks 2");
    assert_close(number(&report, "monitors/speed"), 0.75, 1e-6, "the speed at the outlet");
    assert_close(number(&report, "boundary_flow/xmax"), 1.25, 1e-6, "the flow");
    assert!(imbalance(&report) < 1e-7, "{report}");
}

#[test]
fn a_thin_layer_is_carried_without_wiggles_and_its_heat_is_accounted_for() {
    let case = "[mesh]\nbox = { size = [1, 0.1], cells = [20, 2] }\n[physics]\nkind = \"heat\"\n\
                [materials.\"*\"]\nconductivity = 1e-4\ncapacity = 2\nvelocity = [3, 0]\n\
                [boundaries]\nxmin.value = 1\nxmax.value = 5\n[output.monitors]\nleast = { min = \"temperature\" }";
    let report = solve(case, "--ranks 2");
    assert_close(number(&report, "monitors/least"), 1.0, 1e-6, "the least temperature");
    assert_close(number(&report, "boundary_flow/xmin"), -0.6, 1e-6, "what is carried in");
    assert!(imbalance(&report) < 1e-7 && number(&report, "balance/generated").abs() < 1e-7, "{report}");
}

#[test]
fn the_heat_of_a_whole_run_is_accounted_for() {
    // The sudden start is divided and limited. The source gives 6 × 0.25 until it is switched off.
    let case = "[mesh]\nbox = { size = [1, 1], cells = [6, 3] }\n[physics]\nkind = \"heat\"\n[time]\nstep = 0.1\nend = 0.4\n\
                [materials.\"*\"]\nconductivity = 0.01\ncapacity = 2\npower = \"if(t < 0.25, 6, 0)\"\n\
                [boundaries]\nxmin.value = 5\nxmax = { convection = 30, ambient = -1 }\n";
    let folder = tempfile::tempdir().unwrap();
    solve_in(folder.path(), case, "--set time.end=0.2");
    let on_forms = solve(case, "--set output.fields.T=temperature");
    for report in [solve_in(folder.path(), case, "--resume --ranks 2"), solve(case, "--set physics.order=2"), on_forms]
    {
        let account = &report["account"];
        let out: f64 = numbers(&account["boundary_flow"]).iter().sum();
        assert_close(number(account, "generated"), 1.5, 1e-12, "the source");
        assert_close(out + 2.0 * number(&report, "integral"), 1.5, 1e-6, "the energy");
    }
    for reaction in ["1+x", "1+t", "x+t"] {
        let report =
            solve(case, &format!("--set materials.*.reaction={reaction} --set materials.*.source=y --ranks 3"));
        let (account, generated) = (&report["account"], number(&report, "account/generated"));
        let out: f64 = numbers(&account["boundary_flow"]).iter().sum();
        assert_close(out + number(account, "stored"), generated, 1e-6, reaction);
    }
}

#[test]
fn a_long_solenoid_has_its_inductance() {
    // A slice of it, between planes that the field crosses at right angles. The winding is from r = 1 to 1.5.
    let case = r#"
[mesh]
box = { size = [2, 0.5], cells = [8, 1] }
axisymmetric = true
[physics]
kind = "magnetics"
order = 3
[materials."*"]
relative_permeability = 1
[materials.coil]
where = "1 < x < 1.5"
relative_permeability = 1
coil = { turns = 10, current = 3 }
[boundaries]
xmin.value = 0
[output]
inductance = ["coil"]
monitors.inside = { value = "B.y", at = [0.5, 0.2] }
"#;
    let report = solve(case, "--ranks 2");
    assert_close(number(&report, "monitors/inside"), MU0 * 60.0, 1e-5, "the field");
    let section = PI * (1.0 + 2.0 * 0.5 / 3.0 + 0.25 / 6.0);
    assert_close(number(&report, "inductance/0/0"), MU0 * 100.0 / 0.5 * section, 1e-5, "the inductance");
}

#[test]
fn a_sector_of_a_coil_carries_the_current_of_the_ring() {
    // The mesh has a quarter of the ring, and the half of its turns that lies above the equator.
    let (case, options) = (benchmark("air-coil"), "--set mesh.refine=0 --set physics.order=1");
    let coil = "coil = { turns = 100, current = 5, centre = [0, 0, 1], axis = [0, 0, 2] }";
    let wound = case.replace("current_density = [\"-winding*y/r\", \"winding*x/r\", 0]", coil);
    let [given, wound] = [solve(&case, options), solve(&wound, &format!("{options} --ranks 3"))];
    assert_close(number(&wound, "monitors/centre"), number(&given, "monitors/centre"), 1e-3, "the field");
}

#[test]
fn a_phase_of_the_current_turns_the_field_and_keeps_the_loss() {
    let case = r#"
[mesh]
box = { size = [0.04, 0.02], cells = [8, 4] }
[physics]
kind = ["magnetics", "heat"]
frequency = 50
[parameters]
phase = 0
[materials."*"]
relative_permeability = 1
electrical_conductivity = 3e7
current_density = "1e6*(x < 0.01)*complex(cos(phase), sin(phase))"
conductivity = 200
heat.source = "joule"
[boundaries.xmax]
magnetics.value = 0
heat.value = 20
[output.monitors]
real = { mean = "real(B.y)" }
imag = { mean = "imag(B.y)" }
"#;
    let [plain, turned] = ["0", "pi/2"].map(|phase| solve(case, &format!("--set parameters.phase={phase}")));
    assert_close(number(&turned, "monitors/imag"), number(&plain, "monitors/real"), 1e-7, "the field");
    let loss = "boundary_flow/heat/xmax";
    assert_close(number(&turned, loss), number(&plain, loss), 1e-7, "the loss");
}

#[test]
fn wells_and_gravity_keep_the_mass() {
    let case = r#"
[mesh]
box = { size = [40, 30, 10], cells = [4, 3, 2] }
[physics]
kind = "darcy"
gravity = [0, 0, -9.81]
[materials."*"]
permeability = "1e-9*10^(-x/10)"
density = 1000
[wells]
screen = { from = [5, 5, 1], to = [5, 5, 9], rate = 2e-3 }
pump = { at = [33, 22, 2], rate = -5e-4 }
[boundaries.zmax]
value = 1e5
"#;
    let [hybridized, mixed] = [case, &shown_form(case, "")].map(|case| solve(case, "--ranks 3"));
    assert!(hybridized["method"].as_str().unwrap().starts_with("hybridization"), "{hybridized}");
    assert_close(number(&hybridized, "integral"), number(&mixed, "integral"), 1e-6, "the pressure");
    for report in [hybridized, mixed] {
        assert_close(number(&report, "boundary_flow/zmax"), 1.5e-3, 1e-6, "the outflow");
        assert_close(number(&report, "balance/generated"), 1.5e-3, 1e-9, "the wells");
    }
}

#[test]
fn mistakes_are_refused_with_their_line() {
    for (from, to, expected) in [
        (
            "poisson = 0.3",
            "poisson = 0.6",
            "case.toml:8: materials.\"*\".poisson is 0.6; it must be above -1 and at most 0.5",
        ),
        ("poisson = 0.3", "", "case.toml:6: materials.\"*\" needs `poisson`"),
        ("young = 1000", "young = \"x - 1\"", "case.toml:7: materials.\"*\".young is -1.000000e0 in a part of"),
        ("young = 1000", "young = \"lame\"", "case.toml:7: materials.\"*\".young has a mistake in"),
        ("density = 2", "conductivity = 2", "case.toml:9: materials.\"*\".conductivity is unknown"),
        ("density = 2", "expansion = 1e-5", "case.toml:4: physics needs `temperature`"),
        ("[1, 0, -3]", "[1, 0]", "case.toml:13: boundaries.xmax.force has 2 entries, but the mesh has 3 dimensions"),
        ("[1, 0, -3]", "5", "case.toml:13: boundaries.xmax.force is 5; give a vector of 3"),
        ("value = [0, 0, 0]", "value = { x = 0, y = 0 }", "a translation along (0, 0, 1)"),
        (
            "\"elasticity\"",
            "\"plasticity\"",
            "case.toml:5: physics.kind is \"plasticity\", which is unknown; Halogrid has no such kind",
        ),
        (
            "\"elasticity\"",
            "[\"elasticity\", \"flow\"]",
            "case.toml:9: materials.\"*\".density is a key of several kinds",
        ),
        ("[output.monitors]", "[wells.a]\nrate = 1\n[output.monitors]", "case.toml:14: wells is for a kind with wells"),
    ] {
        let message = refusal(&BEAM.replace(from, to), "--ranks 2");
        assert!(message.contains(expected), "{to}: {message}");
    }
}
