//! Flows on adapted meshes, and through huge films.

use super::benchmarks::benchmark;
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
fn a_huge_film_has_that_flow_in_a_form_too() {
    // The conductivity depends on the temperature, if hardly, so these run as forms.
    let case = wall().replace("= 0.04", "= \"0.04*(1 + 1e-12*temperature)\"");
    let in_time = case.replace("conductivity", "capacity = 1e-9\nconductivity") + "[time]\nstep = 1\nend = 2\n";
    for (case, films, h, ranks) in [(&case, 2, "1e15", 3), (&case, 1, "1e30", 1), (&in_time, 2, "1e40", 2)] {
        let case = case.replacen("value = ", &format!("convection = {h}\nambient = "), films);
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

#[test]
fn a_form_has_the_flow_across_a_surface_that_the_builder_has() {
    // The joint ends on walls that have a value, and the source is too small for the cells.
    let case = wall().replace("= 0.04", "= 0.04\nsource = \"1e3*exp(-1e3*((x - 0.36)^2 + (y - 0.2)^2))\"")
        + "[boundaries.wall]\nwhere = \"y < 1e-6\"\nvalue = \"50*z\"\n";
    for options in ["--ranks 3", "--set physics.order=2"] {
        let [built, form] =
            ["", "--set output.fields.T=temperature"].map(|on| solve(&case, &format!("{options} {on}")));
        assert_close(number(&form, "interface_flow/contact"), number(&built, "interface_flow/contact"), 1e-6, options);
    }
}

#[test]
fn what_is_carried_counts_across_a_surface_for_each_kind() {
    let case = wall()
        .replace("\"heat\"", "[\"darcy\", \"heat\"]")
        .replace("conductivity", "permeability = 1e-3\ncapacity = 2\nvelocity = \"darcy.flux\"\nconductivity")
        .replace("value = 100", "darcy.value = 40\nheat.value = 100")
        .replace("value = 0", "darcy.value = 0\nheat.value = 0");
    let report = solve(&case, "--ranks 2");
    for kind in ["darcy", "heat"] {
        let (across, out) = (format!("interface_flow/{kind}/contact"), format!("boundary_flow/{kind}/cold end"));
        assert_close(number(&report, &across), number(&report, &out), 1e-6, kind);
    }
}

#[test]
fn all_heat_crosses_a_resistance_on_an_adapted_mesh() {
    let case = benchmark("contact").replace("top.power = 40", "top.flux = \"8e5*(x > 0.005)\"");
    let report = solve(&case, "--set physics.order=1 --set adapt.refinements=2 --ranks 2");
    assert!(number(&report, "adapt/2/estimate") < number(&report, "adapt/0/estimate"), "{report}");
    assert_close(-number(&report, "interface_flow/joint"), number(&report, "boundary_flow/base"), 1e-6, "the joint");
}
