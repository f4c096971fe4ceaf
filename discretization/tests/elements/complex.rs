//! The spaces form a complex, and interpolation commutes with its derivatives.

use halogrid_comm::Result;
use halogrid_discretization::{Derivative, Field, Point, Space};

use crate::cases::{Wave, distance, for_each_case, mixed, on_ranks, random_field};

#[test]
fn two_derivatives_in_a_row_vanish() -> Result<()> {
    for_each_case(|case| {
        let (h1, hcurl) = (Space::h1(&case.mesh, case.order)?, Space::hcurl(&case.mesh, case.order)?);
        let before_divergence = if case.is_solid() {
            hcurl.curl()?.apply(&random_field(&hcurl)?)?
        } else {
            h1.rotated_gradient()?.apply(&random_field(&h1)?)?
        };
        let gradient = h1.gradient()?.apply(&random_field(&h1)?)?;
        for (first, second) in
            [(&gradient, hcurl.curl()?), (&before_divergence, before_divergence.space().divergence()?)]
        {
            let defect = second.apply(first)?.norm2()? / first.norm2()?;
            assert!(defect < 1e-11, "{case}: {defect:e} from {:?}", first.space());
        }
        Ok(())
    })
}

#[test]
fn the_unknowns_add_up_to_the_euler_characteristic() -> Result<()> {
    for_each_case(|case| {
        let [h1, hcurl, hdiv, l2] = [Space::h1, Space::hcurl, Space::hdiv, Space::l2]
            .map(|space| space(&case.mesh, case.order).unwrap().unknowns() as i64);
        let sum = if case.is_solid() { h1 - hcurl + hdiv - l2 } else { h1 - hdiv + l2 };
        assert_eq!(sum, 1, "{case}");
        Ok(())
    })
}

#[test]
fn interpolation_commutes_with_the_derivatives() -> Result<()> {
    for_each_case(|case| {
        // With pyramids above order 1 and with hanging nodes, it does so only for what the spaces hold.
        let is_general = !(case.mesh.has_hanging_nodes() || case.mesh.has_pyramids() && case.order > 1);
        let (mesh, u) = (&case.mesh, Wave::new(&case.mesh, (!is_general).then_some(case.order - 1)));
        let check = |field: Field, derivative: Derivative, exact: Field| {
            let gap = distance(mesh.comm(), derivative.apply(&field)?.values(), exact.values())?;
            assert!(gap < 1e-8, "{case}: {gap:e} from {:?}", field.space());
            Ok(())
        };
        let [h1, hcurl, hdiv, l2] = [Space::h1, Space::hcurl, Space::hdiv, Space::l2]
            .map(|space| space(mesh, case.order).unwrap().with_quadrature_degree(11).unwrap());
        let (scalar, vector) = (h1.interpolate(|x| u.scalar(x))?, |x| u.vector(x));
        check(scalar.clone(), h1.gradient()?, hcurl.interpolate(|x| u.gradient(x))?)?;
        check(hdiv.interpolate(vector)?, hdiv.divergence()?, l2.interpolate(|x| u.divergence(x))?)?;
        if case.is_solid() {
            check(hcurl.interpolate(vector)?, hcurl.curl()?, hdiv.interpolate(|x| u.curl(x))?)
        } else {
            let rotated = |x: Point| [u.gradient(x)[1], -u.gradient(x)[0], 0.0];
            check(scalar, h1.rotated_gradient()?, hdiv.interpolate(rotated)?)?;
            check(hcurl.interpolate(vector)?, hcurl.curl()?, l2.interpolate(|x| u.curl(x)[2])?)
        }
    })
}

#[test]
fn the_lowest_derivatives_are_incidence_matrices() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = mixed(comm, 3, 0.08)?;
        for derivative in [Space::h1(&mesh, 1)?.gradient()?, Space::hcurl(&mesh, 1)?.curl()?] {
            for row in 0..derivative.target().layout().owned_len() {
                let values: Vec<_> = derivative.matrix().row(row).map(|entry| entry.1).collect();
                assert!(values.len() >= 2 && values.iter().all(|v| v.abs() == 1.0), "{values:?}");
            }
        }
        Ok(())
    })
}

#[test]
fn the_highest_order_still_forms_a_complex() -> Result<()> {
    on_ranks(1, |comm| {
        let mesh = mixed(comm, 3, 0.0)?;
        let h1 = Space::h1(&mesh, 6)?;
        let gradient = h1.gradient()?.apply(&random_field(&h1)?)?;
        let defect = gradient.space().curl()?.apply(&gradient)?.norm2()? / gradient.norm2()?;
        assert!(defect < 1e-10, "{defect:e}");
        Ok(())
    })
}
