//! Fields in H(curl) and H(div) with a mass that is zero or tiny.

use super::benchmarks::benchmark;
use super::{case_in, errors, number, solve};
use crate::common::{assert_close, in_checkout};

/// In SI units, with a solution on which the stiffness acts like 2π² times itself.
fn cube(kind: &str, u: [&str; 3]) -> String {
    let (mesh, source) = (in_checkout("data/cube-tet-v41-binary.msh"), u.map(|u| format!("(2*pi^2*a + b)*{u}")));
    format!(
        "mesh.file = {mesh:?}\nphysics = {{ kind = {kind:?}, exact = {u:?} }}\n\
         parameters = {{ a = \"1/(4e-7*pi)\", b = 1e6 }}\nboundaries.\"*\".value = {u:?}\n\
         materials.body = {{ stiffness = \"a\", mass = \"b\", source = {source:?} }}\n"
    )
}

#[test]
fn the_error_is_that_of_a_healthy_mass() {
    let curl_curl = cube("curl-curl", ["0", "0", "sin(pi*x)*sin(pi*y)"]);
    let grad_div = cube("grad-div", ["cos(pi*x)*sin(pi*y)", "sin(pi*x)*cos(pi*y)", "0"]);
    for case in [curl_curl, grad_div] {
        let healthy = number(&solve(&case, ""), "l2_error");
        for options in ["--set parameters.b=0", "--set parameters.b=1e-6 --ranks 3"] {
            assert_close(number(&solve(&case, options), "l2_error"), healthy, 5e-3, options);
        }
    }
}

#[test]
fn a_source_with_a_divergence_is_refused_without_a_mass() {
    let (folder, case) = (tempfile::tempdir().unwrap(), cube("curl-curl", ["x", "0", "0"]));
    let output = case_in(folder.path(), &case, "--set parameters.b=0").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(errors(&output).contains("not divergence-free"), "{}", errors(&output));
}

#[test]
fn a_form_keeps_a_true_gradient_and_drops_that_of_the_quadrature() {
    // The source b ∇φ with φ = 0 on the boundary has the solution ∇φ.
    let gradient = ["(1 - 2*x)*y*(1 - y)*z*(1 - z)", "x*(1 - x)*(1 - 2*y)*z*(1 - z)", "x*(1 - x)*y*(1 - y)*(1 - 2*z)"];
    let with_gradient = cube("curl-curl", gradient).replace("(2*pi^2*a + b)", "b");
    let grad_div = cube("grad-div", ["cos(pi*x)*sin(pi*y)", "sin(pi*x)*cos(pi*y)", "0"]);
    for case in [cube("curl-curl", ["sin(pi*y)*sin(pi*z)", "0", "sin(pi*x)*sin(pi*y)"]), grad_div, with_gradient] {
        let (folder, case) = (tempfile::tempdir().unwrap(), case.replace("b = 1e6", "b = 1e-2"));
        let form = String::from_utf8(case_in(folder.path(), &case, "--show-form").output().unwrap().stdout).unwrap();
        assert_close(
            number(&solve(&form, "--ranks 2"), "l2_error"),
            number(&solve(&case, ""), "l2_error"),
            5e-3,
            &form,
        );
    }
}

#[test]
fn the_current_of_a_dipole_returns_through_a_poor_conductor() {
    // The test function ∇x has no curl, so ∫ b uₓ is the dipole's moment.
    let case = "mesh.box = { size = [1, 1, 1], cells = [4, 4, 4], shape = 'tetrahedron' }
        physics = { kind = 'form', residual = 'dot(curl(u), curl(test(u))) + 1e-4*dot(u, test(u))' }
        fields.u.space = 'hcurl'
        points.dipole = { at = [0.41, 0.53, 0.47], residual = '-dot([3, 0, 0], test(u))' }
        output.monitors.moment = { integral = '1e-4*u.x' }";
    assert_close(number(&solve(case, "--ranks 2"), "monitors/moment"), 3.0, 1e-5, "the moment");
}

#[test]
fn a_faceted_coil_leaks_no_current_into_sea_water() {
    let coil = benchmark("air-coil").replace("refine = 1", "").replace("order = 2", "order = 1");
    let (coil, _) = coil.split_once("centre = ").unwrap();
    let squared = number(&solve(&format!("{coil}a = {{ integral = 'dot(A, A)', in = 'air' }}"), ""), "monitors/a");

    // The eddy currents −σ ∂A/∂t are far too weak to change A.
    let in_water = format!("{coil}loss = {{ integral = 'joule', in = 'air' }}")
        .replace("[materials.air]", "[materials.air]\nelectrical_conductivity = 4");
    let alternating = 0.5 * 4.0 * (std::f64::consts::TAU * 50.0).powi(2) * squared;
    for (drive, options, loss) in [
        ("1000", "--set physics.frequency=50", alternating),
        ("complex(600, 800)", "--set physics.frequency=50 --ranks 2", alternating),
        ("1e5*t", "--set time.step=0.005 --set time.end=0.02", 4.0 * 1e4 * squared),
    ] {
        let case = in_water.replace("\"1000 / ", &format!("\"{drive} / "));
        assert_close(number(&solve(&case, options), "monitors/loss"), loss, 0.03, drive);
    }
}
