//! Cases of several kinds.

use serde_json::Value;

use super::{number, refusal, solve, solve_in};
use crate::common::assert_close;

/// A current heats a bar that radiates, and that grows against its supports.
const FUSE: &str = r#"
[mesh]
box = { size = [0.1, 0.01], cells = [10, 2], shape = "triangle" }
[physics]
kind = ["elasticity", "heat", "current"]
plane = "stress"
initial = 20
stress_free = 20
absolute_zero = -273.15
[materials."*"]
electrical_conductivity = "5.8e7 / (1 + 0.0039*(temperature - 20))"
conductivity = "400 - 0.1*temperature"
capacity = 3.4e6
source = "joule"
young = 117e9
poisson = 0.34
expansion = 17e-6
[boundaries.xmin]
current = "2e5*min(t, 1)"
heat.value = 20
elasticity.value = [0, 0]
[boundaries.xmax]
current.value = 0
slide = true
[boundaries."*"]
emissivity = 0.8
convection = 30
ambient = 20
[time]
step = 0.5
end = 4
[output.monitors]
heat = { integral = "3.4e6*(temperature - 20)" }
joule = { integral = "joule" }
volts = { mean = "potential", on = "xmin" }
"#;

/// The sum of the flows and the store, over what is generated.
fn share(flows: &Value, balance: &Value) -> f64 {
    let out: f64 = flows.as_object().unwrap().values().filter_map(Value::as_f64).sum();
    (out + balance["stored"].as_f64().unwrap_or(0.0)) / number(balance, "generated")
}

#[test]
fn current_heat_and_force_balance_in_time() {
    let report = solve(FUSE, "--ranks 3");
    let account = &report["account"]["heat"];
    assert_close(number(&report, "boundary_flow/current/xmax"), 2e5, 1e-7, "the current");
    assert_close(share(&report["boundary_flow"]["heat"], &report["balance"]["heat"]), 1.0, 1e-6, "the power");
    assert_close(number(&report, "balance/heat/generated"), 2e5 * number(&report, "monitors/volts"), 1e-6, "UI");
    assert_close(share(&account["boundary_flow"], account), 1.0, 1e-6, "the energy");
    assert_close(number(account, "stored"), number(&report, "monitors/heat"), 1e-6, "the stored heat");
    assert_close(number(&report, "account/current/boundary_flow/xmax"), 7e5, 1e-7, "the charge");
    assert_close(number(&report, "reactions/xmin/0"), -number(&report, "reactions/xmax/0"), 1e-6, "the force");
}

#[test]
fn a_run_that_is_resumed_on_other_ranks_ends_as_an_unbroken_one() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), solve(FUSE, ""));
    solve_in(folder.path(), FUSE, "--ranks 2 --set time.end=1.5");
    let resumed = solve_in(folder.path(), FUSE, "--ranks 3 --resume");
    let again = solve_in(folder.path(), FUSE, "--resume");
    for key in
        ["monitors/heat", "monitors/joule", "account/heat/generated", "boundary_flow/heat/xmin", "reactions/xmax/0"]
    {
        assert_close(number(&resumed, key), number(&whole, key), 1e-6, key);
    }
    for key in ["monitors/heat", "account/heat/generated", "boundary_flow/heat/xmin"] {
        assert_eq!(number(&again, key), number(&resumed, key));
    }
}

/// An alternating field heats a rod, whose conductivity falls as it warms.
const INDUCTION: &str = r#"
[mesh]
box = { size = [0.02, 0.002], cells = [20, 1] }
axisymmetric = true
[physics]
kind = ["heat", "magnetics"]
order = 2
frequency = 1000
[materials."*"]
relative_permeability = 1
electrical_conductivity = "1e7/(1 + 0.004*temperature)"
conductivity = 30
capacity = 4e6
source = "joule"
[boundaries.xmin]
magnetics.value = 0
[boundaries.xmax]
magnetics.value = 2e-4
heat.value = 0
[output.monitors]
loss = { integral = "joule" }
hottest = { max = "temperature" }
field = { value = "abs(B.y)", at = [0.01, 0.001] }
"#;

#[test]
fn induction_heating_settles_where_its_steps_end() {
    let steady = solve(INDUCTION, "--ranks 2");
    assert_close(number(&steady, "boundary_flow/heat/xmax"), number(&steady, "monitors/loss"), 1e-5, "the loss");
    let stepped = solve(INDUCTION, "--set time.step=20 --set time.end=300");
    for key in ["monitors/hottest", "monitors/field"] {
        assert_close(number(&stepped, key), number(&steady, key), 1e-4, key);
    }
}

#[test]
fn an_alternating_field_may_be_switched_off() {
    let case = INDUCTION.replace("/(1 + 0.004*temperature)", "");
    let switched = solve(&case.replace("= 2e-4", "= \"if(t < 2, 2e-4, 0)\""), "--set time.step=1 --set time.end=3");
    let energy = 2.0 * number(&solve(&case, ""), "monitors/loss");
    assert_close(number(&switched, "account/heat/generated"), energy, 1e-5, "the heat");
}

#[test]
fn a_sink_takes_no_more_than_radiation_can_bring() {
    let case = |power: f64| {
        format!(
            "mesh.box = {{ size = [0.1, 0.1, 0.1], cells = [3, 3, 3] }}
             physics = {{ kind = 'heat', absolute_zero = -273.15 }}
             materials.'*' = {{ conductivity = 4000, power = {power} }}
             boundaries.'*' = {{ emissivity = 1, ambient = 26.85 }}
             output.monitors.skin = {{ mean = 'temperature', on = 'xmin' }}"
        )
    };
    // At absolute zero the cube would absorb 27.56 W.
    let kelvins = (300f64.powi(4) - 25.0 / (0.06 * 5.670374419e-8)).powf(0.25);
    assert_close(number(&solve(&case(-25.0), ""), "monitors/skin"), kelvins - 273.15, 1e-4, "the skin");
    assert!(refusal(&case(-30.0), "--ranks 2").contains("below `absolute_zero`"));
}
