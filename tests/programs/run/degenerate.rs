//! Ordinary cases that are degenerate for a solver: loads that cancel, narrow peaks, thin bodies, and ties in geometry.

use std::f64::consts::PI;

use super::{number, solve};
use crate::common::{assert_close, in_checkout};

/// Cells of many sizes, so that the loads of neighbours cancel only to round-off.
fn on_a_rod(tables: &str) -> String {
    format!("mesh = {{ file = {:?}, scale = 0.1 }}\n{tables}", in_checkout("data/formats/rod-p1.msh"))
}

#[test]
fn loads_that_cancel_leave_a_body_at_rest() {
    let clamped = "physics = { kind = 'elasticity', temperature = 120, stress_free = 20 }
        materials.'*' = { young = 2e11, poisson = 0.3, expansion = 1.2e-5 }
        boundaries.'*'.value = [0, 0, 0]
        output.monitors.found.mean = 'stress.xx'";
    let shorted = "physics.kind = 'magnetics'
        materials.'*' = { relative_permeability = 1.05, remanence = [1.2, 0, 0] }
        boundaries.'*'.value = [0, 0, 0]
        output.monitors.found.mean = 'H.x'";
    for (tables, exact) in [(clamped, -2e11 * 1.2e-3 / 0.4), (shorted, -1.2 / (1.05 * 4e-7 * PI))] {
        for options in ["", "--ranks 3"] {
            assert_close(number(&solve(&on_a_rod(tables), options), "monitors/found"), exact, 1e-8, tables);
        }
    }
}

#[test]
fn water_under_gravity_stays_still() {
    let tables = "physics = { kind = 'flow', gravity = [-9.81, 0, 0] }
        materials.'*' = { viscosity = 1e-3, density = 1000 }
        boundaries.'*'.value = [0, 0, 0]
        output.monitors = { bottom.max = 'pressure', top.min = 'pressure', speed.max = 'norm(velocity)' }";
    let report = solve(&on_a_rod(tables), "");
    let head = number(&report, "monitors/bottom") - number(&report, "monitors/top");
    assert_close(head, 9810.0 * 0.2, 1e-8, "the hydrostatic pressure");
    assert!(number(&report, "monitors/speed") < 1e-8 && report.get("notes").is_none(), "{report}");
}

/// 1800 J heat a body of 30 J/K, which takes 300 J more to melt at 35 degrees.
#[test]
fn no_step_jumps_over_latent_heat() {
    let case = "mesh.box = { size = [1], cells = [4] }
        physics = { kind = 'heat', initial = 20 }
        time.end = 100
        tables.c.points = [[34.8, 30], [35, 1530], [35.2, 30]]
        materials.'*' = { conductivity = 400, capacity = 'c(temperature)', power = 18 }
        output.monitors.mean.mean = 'temperature'";
    for options in ["", "--set time.step=5", "--set time.step=20 --set time.scheme=backward-euler --ranks 2"] {
        assert_close(number(&solve(case, options), "monitors/mean"), 70.0, 3e-3, options);
    }
}

/// Round-off keeps the modes of so thin a strip from the usual tolerance.
#[test]
fn a_free_foil_has_the_frequency_of_a_beam() {
    let case = "mesh.box = { size = [0.1, 0.005, 1e-4], cells = [20, 1, 1] }
        physics.kind = 'elasticity'
        modes.count = 7
        materials.'*' = { young = 2e11, poisson = 0, density = 7800 }";
    let exact = 22.373 / (2.0 * PI * 0.01) * f64::sqrt(2e11 * 1e-8 / 12.0 / 7800.0);
    assert_close(number(&solve(case, ""), "frequencies/6"), exact, 0.01, "the first bending mode");
}

/// A source Q and a sink a way d apart give a flux whose integral is Q d.
#[test]
fn a_well_may_run_either_way_along_the_edges_of_a_grid() {
    for (screen, options) in
        [("from = [250, 500, 0], to = [250, 500, 10]", ""), ("from = [250, 500, 10], to = [250, 500, 0]", "--ranks 3")]
    {
        let case = format!(
            "mesh.box = {{ size = [1000, 1000, 10], cells = [4, 4, 4] }}
            physics.kind = 'darcy'
            materials.'*'.permeability = [1e-9, 1e-9, 1e-11]
            wells = {{ a = {{ {screen}, rate = 1e-3 }}, b = {{ at = [750, 500, 5], rate = -1e-3 }} }}
            output.monitors.q.integral = 'flux.x'"
        );
        assert_close(number(&solve(&case, options), "monitors/q"), 0.5, 1e-7, screen);
    }
}

#[test]
fn air_with_a_token_conductivity_is_an_insulator() {
    let loss = |air: f64| {
        let case = format!(
            "mesh.box = {{ size = [0.3, 0.3, 0.3], cells = [6, 6, 6], shape = 'tetrahedron' }}
            physics = {{ kind = 'magnetics', frequency = 50 }}
            materials.'*' = {{ relative_permeability = 1, electrical_conductivity = {air:e} }}
            materials.core.where = '0.1 < x < 0.2 && 0.1 < y < 0.2 && 0.1 < z < 0.2'
            materials.core.relative_permeability = 1
            materials.core.electrical_conductivity = 1e6
            boundaries.'*'.value = ['-0.5e-3*y', '0.5e-3*x', 0]
            output.monitors.loss.integral = 'joule'"
        );
        number(&solve(&case, ""), "monitors/loss")
    };
    let exact = loss(0.0);
    for air in [1e-14, 1e-6, 1e-2] {
        assert_close(loss(air), exact, 1e-4, "the loss");
    }
}
