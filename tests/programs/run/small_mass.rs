//! `curl-curl` and `grad-div` with a mass that is zero or tiny.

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
