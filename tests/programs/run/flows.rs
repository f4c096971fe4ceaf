//! Flows on adapted meshes, and through huge films.

use super::{number, sample, solve};
use crate::common::assert_close;

fn wall() -> String {
    sample("wall").replace("refine = 1", "")
}

#[test]
fn all_that_a_part_generates_crosses_its_joint_on_an_adapted_mesh() {
    let case = wall().replace("= 0.04", "= 0.04\nsource = \"100 / 0.375\"").replace("value = 100", "");
    for ranks in [1, 3] {
        let report = solve(&case, &format!("--set adapt.refinements=1 --ranks {ranks}"));
        assert_close(number(&report, "interface_flow/contact"), 100.0, 1e-6, "the joint");
        assert_close(number(&report, "boundary_flow/cold end"), 100.0, 1e-6, "the end");
    }
}

#[test]
fn a_huge_convection_coefficient_gives_the_flow_of_a_fixed_value() {
    for (h, ranks) in [("1e15", 3), ("1e30", 1)] {
        let case = wall().replace("value = ", &format!("convection = {h}\nambient = "));
        let report = solve(&case, &format!("--ranks {ranks}"));
        assert_close(number(&report, "boundary_flow/hot end"), -2.6662222963, 1e-5, h);
        assert_close(number(&report, "boundary_flow/cold end"), 2.6662222963, 1e-5, h);
    }
}

#[test]
fn a_huge_film_follows_an_ambient_value_that_moves() {
    let case = wall().replace("value = 100", "convection = 1e30\nambient = \"50 * t\"");
    let case = case.replace("conductivity", "capacity = 1e-9\nconductivity") + "[time]\nstep = 1\nend = 2\n";
    let report = solve(&case, "");
    assert_close(number(&report, "boundary_flow/hot end"), -2.6662222963, 1e-5, "in");
    assert_close(number(&report, "boundary_flow/cold end"), 2.6662222963, 1e-5, "out");
}
