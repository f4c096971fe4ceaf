//! Cases with known answers.

use super::{imbalance, number, sample, solve};
use crate::common::{assert_close, in_checkout};

const WALL_FLOW: f64 = 100.0 / (0.375 / 0.04 + 0.625 / 400.0) / 4.0;

/// u = cos(3t) (1 + s) lies in the space, so its whole error is that of the time steps.
const IN_TIME: &str = r#"
    physics = { kind = "heat", initial = "u", exact = "u" }
    parameters = { s = "x + 2*y - z", u = "cos(3*t) * (1 + s)", c = 40, h = 2 }
    time = { step = 0.05, end = 0.5 }
    output.probes.middle = [0.5, 0.5, 0.5]
    [materials.body]
    conductivity = [[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1]]
    capacity = "c"
    reaction = 3
    source = "3*u - 3*c * sin(3*t) * (1 + s)"
    [boundaries]
    xmax = { convection = "h", ambient = "u + 3*cos(3*t) / h" }
    zmin.flux = "0.6 * cos(3*t)"
    "*".value = "u"
"#;

fn on_mesh(name: &str, case: &str) -> String {
    format!("mesh.file = {:?}\n{case}", in_checkout("data").join(name))
}

#[test]
fn two_layers_let_the_exact_flow_through() {
    for (name, options) in [("wall", ""), ("wall", "--ranks 4"), ("aquifer", ""), ("aquifer", "--ranks 4")] {
        let report = solve(&sample(name), options);
        assert_close(number(&report, "boundary_flow/cold end"), WALL_FLOW, 1e-7, name);
        assert_close(number(&report, "interface_flow/contact").abs(), WALL_FLOW, 1e-7, name);
        assert!(imbalance(&report) < 1e-7, "{report}");
    }
    let in_millimetres = solve(&sample("wall"), "--set mesh.scale=0.001 --set mesh.refine=0");
    assert_close(number(&in_millimetres, "boundary_flow/cold end"), 0.001 * WALL_FLOW, 1e-7, "scaled");
}

#[test]
fn a_cube_cools_at_the_exact_rate() {
    assert_close(number(&solve(&sample("cooling"), "--set time.step=0.005"), "probes/centre"), 0.2275374, 0.005, "");
}

#[test]
fn errors_fall_at_their_orders_in_space() {
    let darcy = sample("manufactured").replace("heat", "darcy").replace("conductivity", "permeability");
    for (case, order, optimal) in
        [(&sample("manufactured"), 1, 2.0), (&sample("manufactured"), 2, 3.0), (&darcy, 1, 1.0), (&darcy, 2, 2.0)]
    {
        let reports =
            [0, 1].map(|refine| solve(case, &format!("--set physics.order={order} --set mesh.refine={refine}")));
        let rate = (number(&reports[0], "l2_error") / number(&reports[1], "l2_error")).log2();
        assert!(rate > 0.9 * optimal && imbalance(&reports[1]) < 1e-7, "{rate} at order {order}: {}", reports[1]);
    }
}

#[test]
fn errors_fall_at_their_orders_in_time() {
    let case = on_mesh("cube-tet-v22-ascii.msh", IN_TIME);
    // With a coefficient that moves, all is assembled on the host.
    for (options, optimal) in
        [("--set time.scheme=backward-euler", 1.0), ("--ranks 3", 2.0), ("--set parameters.c=40+9*t", 2.0)]
    {
        let reports = [0.1, 0.05].map(|step| solve(&case, &format!("{options} --set time.step={step}")));
        let rate = (number(&reports[0], "l2_error") / number(&reports[1], "l2_error")).log2();
        assert!((rate - optimal).abs() < 0.2 && imbalance(&reports[1]) < 1e-5, "{rate} {options}: {}", reports[1]);
        assert!(
            (number(&reports[1], "probes/middle") - 2.0 * 1.5f64.cos()).abs() < 2.0 * number(&reports[1], "l2_error")
        );
    }
}

#[test]
fn a_gpu_and_the_host_evaluate_formulas_alike() {
    let all = "tan(x/2)+asin(y/2)+acos(z/2)+atan(x*t)+sinh(x)+cosh(y)+tanh(z)+log(1+x)+log10(2+y)+sqrt(z)+abs(x-y)\
               +sign(x-0.4321)+floor(3.21*y)+ceil(2.13*z)+atan2(x,y)+x^t+exp(-z/(1+t))+min(x,t)\
               +if(x<=t||y>0.567&&z!=2,1,x==3)";
    let case = on_mesh("cube-tet-v22-ascii.msh", IN_TIME);
    let options = format!("--set materials.body.source={all} --set time.end=0.12");
    // The first run has a coefficient that moves in name only, and so assembles on the host.
    let reports = ["--set parameters.h=2+(t<0)", "", "--device opencl --ranks 2"]
        .map(|on| solve(&case, &format!("{options} {on}")));
    for key in ["probes/middle", "boundary_flow/xmin", "boundary_flow/xmax", "balance/stored"] {
        reports[1..].iter().for_each(|report| assert_close(number(report, key), number(&reports[0], key), 1e-6, key));
    }
}

#[test]
fn darcy_iterations_are_bounded_under_refinement_and_contrast() {
    for options in ["--set mesh.refine=0", "--set mesh.refine=2 --set materials.foam.permeability=4e-4"] {
        let report = solve(&sample("aquifer"), options);
        assert!(number(&report, "iterations") <= 35.0, "{report}");
    }
}

#[test]
fn vector_fields_take_their_boundary_values() {
    for (kind, u) in [("grad-div", r#"["x", "y"]"#), ("curl-curl", r#"["-y", "x"]"#)] {
        let case = format!(
            "physics = {{ kind = {kind:?}, exact = {u} }}\noutput.probes.p = [0.25, 0.125]\n\
             materials.plate = {{ stiffness = 3, mass = 1, source = {u} }}\n\
             boundaries = {{ left.flux = 6, \"*\".value = {u} }}"
        );
        let report = solve(&on_mesh("plate-hole-2d-v22-ascii.msh", &case), "--ranks 2");
        assert!(number(&report, "l2_error") < 1e-6, "{report}");
        assert_close(
            number(&report, "probes/p/0").hypot(number(&report, "probes/p/1")),
            0.25f64.hypot(0.125),
            1e-6,
            kind,
        );
    }
}

#[test]
fn fluxes_alone_give_a_mean_of_zero() {
    for (kind, key) in [("heat", "conductivity"), ("darcy", "permeability")] {
        let case = format!(
            "physics = {{ kind = {kind:?}, order = 2, exact = \"1 - 2*x\" }}\nmaterials.1.{key} = 2\n\
             boundaries = {{ xmin.flux = 4, xmax.flux = -4 }}"
        );
        assert!(number(&solve(&on_mesh("cube-tet-v22-ascii.msh", &case), "--ranks 2"), "l2_error") < 1e-7, "{kind}");
    }
}

#[test]
fn adaptive_refinement_lowers_the_error_and_keeps_the_balance() {
    let darcy = sample("manufactured").replace("heat", "darcy").replace("conductivity", "permeability");
    for case in [sample("manufactured"), darcy] {
        let report = solve(&case, "--set adapt.refinements=2 --ranks 2");
        for key in ["estimate", "l2_error"] {
            assert!(
                number(&report, &format!("adapt/2/{key}")) < number(&report, &format!("adapt/0/{key}")),
                "{report}"
            );
        }
        assert!(imbalance(&report) < 1e-7, "{report}");
    }
}

#[test]
fn guesses_within_the_tolerance_do_not_make_a_run_drift() {
    let options = "--set mesh.refine=0 --set time.step=1e-4 --set time.end=0.2 --set time.scheme=backward-euler";
    let [usual, exact] = ["1e-10", "1e-13"].map(|rtol| solve(&sample("cooling"), &format!("{options} --rtol {rtol}")));
    assert_close(number(&usual, "probes/centre"), number(&exact, "probes/centre"), 5e-9, "");
}
