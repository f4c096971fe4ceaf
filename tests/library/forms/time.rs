//! Forms in time.

use std::f64::consts::PI;

use halogrid::time::Scheme;
use halogrid::{Boundary, Comm, Evolution, LookupTable, Monitor, Result, Shape, Space, WeakForm};

use super::{norm, scalar, solver, unit};
use crate::common::assert_close;
use crate::on_ranks;

fn stepped(form: &WeakForm, scheme: Scheme, end: f64, steps: u32) -> Result<Evolution> {
    let (mut evolution, length) = (Evolution::new(form, &solver())?.scheme(scheme), end / f64::from(steps));
    (1..=steps).try_for_each(|step| evolution.step_to(f64::from(step) * length, length)).map(|()| evolution)
}

/// With the number of its steps.
fn chosen(form: &WeakForm, end: f64, tolerance: f64) -> Result<(Evolution, usize)> {
    let (mut evolution, mut steps) = (Evolution::new(form, &solver())?, 0);
    while evolution.time() < end {
        evolution.advance(end, tolerance)?;
        steps += 1;
    }
    Ok((evolution, steps))
}

#[test]
fn a_flow_that_stays_free_of_divergence_has_the_order_of_its_scheme() {
    for (scheme, least) in [(Scheme::BackwardEuler, 0.9), (Scheme::Sdirk2, 1.8)] {
        let [coarse, fine] = on_ranks(2, |comm| {
            let mesh = unit(comm, Shape::Triangle, 2)?;
            // The elements hold this flow exactly, so only the steps make an error.
            let form = WeakForm::new(&mesh)
                .vector_field("u", &Space::h1(&mesh, 2)?, 2)
                .field("p", &Space::h1(&mesh, 1)?)
                .define("exact", "[y^2, x^2] * cos(2*t)")
                .define("force", "dt(exact) + grad(exact)*exact - 0.02*div(grad(exact)) + [sin(t), 0]")
                .residual("dot(dt(u) + grad(u)*u - force, test(u)) + inner(0.02*grad(u) - p*identity, grad(test(u))) - div(u)*test(p)")
                .essential(Boundary::All, "u", "exact")
                .initial("u", "exact");
            let error = |steps| norm(&stepped(&form, scheme, 1.0, steps)?.solution()?, "u - exact");
            Ok([error(16)?, error(32)?])
        });
        assert!((coarse / fine).log2() > least, "{scheme:?}: {coarse:e} and {fine:e}");
    }
}

#[test]
fn chosen_steps_keep_their_tolerance() -> Result<()> {
    let mesh = unit(&Comm::alone(), Shape::Segment, 8)?;
    let heat = scalar(&mesh, 5)?.residual("dt(u)*test(u) + grad(u)*grad(test(u))").essential("xmin", "u", 1.0);
    let wave = |k: i32| (f64::from(k) + 0.5) * PI;
    let exact = 1.0 - (0..20).map(|k| 2.0 * (-1.0f64).powi(k) / wave(k) * (-wave(k).powi(2) * 0.3).exp()).sum::<f64>();
    let logistic = scalar(&mesh, 1)?.residual("(dt(u) - 20*u*(1 - u))*test(u)").initial("u", 0.1);
    for (form, exact) in [(heat, exact), (logistic, 1.0 / (1.0 + 9.0 * (-6.0f64).exp()))] {
        for (tolerance, most) in [(1e-2, 150), (1e-4, 1200)] {
            let (evolution, steps) = chosen(&form, 0.3, tolerance)?;
            let error = (evolution.solution()?.measure(Monitor::value("u", [1.0, 0.0, 0.0]))?[0] - exact).abs();
            assert!(error < tolerance && steps < most, "{error:e} for {tolerance:e}, in {steps} steps");
        }
    }
    Ok(())
}

#[test]
fn steps_land_on_the_breaks_of_tables_and_miss_no_pulse() -> Result<()> {
    let mesh = unit(&Comm::alone(), Shape::Segment, 2)?;
    let points = [[0.0, 0.0], [0.33, 0.0], [0.331, 1000.0], [0.334, 0.0]];
    let form =
        scalar(&mesh, 1)?.table("ramp", &LookupTable::linear(&points)?).table("stairs", &LookupTable::steps(&points)?);
    for (power, energy, tolerance) in
        [("ramp(t)", 2.0, 1e-8), ("stairs(t)", 3.0, 1e-8), ("exp(-((t - 0.6)/1e-3)^2)", 1e-3 * PI.sqrt(), 3e-3)]
    {
        let form = form.clone().residual(format!("(dt(u) - {power})*test(u)"));
        for evolution in [stepped(&form, Scheme::Sdirk2, 1.0, 4)?, chosen(&form, 1.0, 1e-3)?.0] {
            assert_close(evolution.solution()?.measure(Monitor::mean("u"))?[0], energy, tolerance, power);
        }
    }
    Ok(())
}

#[test]
fn a_sudden_start_leaves_no_overshoot_after_a_long_step() -> Result<()> {
    let form = scalar(&unit(&Comm::alone(), Shape::Segment, 20)?, 1)?;
    let form = form.residual("dt(u)*test(u) + grad(u)*grad(test(u))").essential("xmin", "u", 100.0);
    let most = stepped(&form, Scheme::Sdirk2, 3.0, 1)?.solution()?.measure(Monitor::max("u"))?[0];
    assert!(most < 100.01, "{most}");
    Ok(())
}

#[test]
fn a_solution_that_blows_up_is_told() -> Result<()> {
    let form =
        scalar(&unit(&Comm::alone(), Shape::Segment, 1)?, 1)?.residual("(dt(u) - u^2)*test(u)").initial("u", 1.0);
    let message = chosen(&form, 2.0, 1e-2).err().expect("u = 1 / (1 − t)").to_string();
    assert!(message.contains("the time step has fallen to") && message.contains("blow up"), "{message}");
    Ok(())
}
