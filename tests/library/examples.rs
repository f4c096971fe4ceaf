//! The example programs, which `cargo test` builds unless it is told to run one test target alone.

use std::path::Path;
use std::process::Command;

use crate::common::assert_close;

/// Runs an example in `folder`, and returns the last number that it prints.
fn run_in(folder: &Path, name: &str) -> f64 {
    let program = std::env::current_exe().unwrap().with_file_name("../examples").join(name);
    let output = Command::new(&program).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("{}: {error}", program.display()));
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).split_whitespace().last().unwrap().parse().unwrap()
}

/// The same for an example that writes a result, whose files must be there.
fn last_number(name: &str) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let number = run_in(folder.path(), name);
    let result = std::fs::read(folder.path().join(format!("{name}.h5"))).unwrap();
    assert!(result.starts_with(b"\x89HDF") && folder.path().join(format!("{name}.xdmf")).exists());
    number
}

#[test]
fn heat_flows_as_through_two_resistances_in_series() {
    let resistance = (0.75 / 0.04 + 1.25 / 400.0) / 0.5;
    assert_close(last_number("materials"), 100.0 / resistance, 1e-7, "heat flow");
}

#[test]
fn maxwell_has_the_error_that_mfem_finds() {
    assert_close(last_number("maxwell"), 6.854544276e-2, 1e-5, "L2 error");
}

#[test]
fn a_kernel_of_ones_own_reproduces_a_quadratic() {
    assert!(last_number("kernel") < 1e-9);
}

#[test]
fn convection_is_solved_with_new_values_in_old_factors() {
    assert!(run_in(tempfile::tempdir().unwrap().path(), "convection") < 2e-8);
}

#[test]
fn a_series_that_is_read_back_has_the_exact_temperature() {
    let folder = tempfile::tempdir().unwrap();
    assert_close(run_in(folder.path(), "heat"), 0.5 + 3.0 * 0.25, 1e-7, "temperature");
    assert!(std::fs::read(folder.path().join("heat.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn an_operator_of_ones_own_has_the_mean_that_sherman_and_morrison_give() {
    // The mean of the solution of −Δu = 1 in the unit cube, by its Fourier series.
    let odd = || (1..200).step_by(2).map(f64::from);
    let squares = odd().flat_map(|i| odd().flat_map(move |j| odd().map(move |k| [i * i, j * j, k * k])));
    let mean =
        512.0 / std::f64::consts::PI.powi(8) * squares.map(|[i, j, k]| 1.0 / (i * j * k * (i + j + k))).sum::<f64>();
    assert_close(run_in(tempfile::tempdir().unwrap().path(), "operator"), mean / (1.0 + 50.0 * mean), 2e-3, "mean");
}

#[test]
fn a_beam_sags_as_timoshenko_says() {
    // q L⁴ / 8EI + q L² / 2κGA, for a square section of 0.1 and κ = 5/6.
    let (load, young, inertia, area) = (7850.0 * 9.81 * 0.01, 210e9, 1e-4 / 12.0, 0.01);
    let sag = load * 16.0 / (8.0 * young * inertia) + load * 4.0 / (2.0 * 5.0 / 6.0 * young / 2.6 * area);
    assert_close(last_number("elasticity"), -sag, 1e-2, "the tip's deflection");
}

#[test]
fn the_pressure_in_a_channel_falls_as_poiseuille_says() {
    assert_close(last_number("stokes"), 8.0 * 1e-3 * 0.01 * 0.1 / 0.02f64.powi(2), 1e-7, "the inlet's pressure");
}

#[test]
fn a_soap_film_between_two_rings_is_a_catenoid() {
    assert!(last_number("soap_film") < 1e-5);
}

#[test]
fn a_cavity_resonates_at_the_frequency_of_its_lowest_wave() {
    let frequency = 0.5 * 299_792_458.0 * (0.3f64.powi(-2) + 0.2f64.powi(-2)).sqrt();
    assert_close(last_number("cavity"), frequency, 2e-4, "frequency");
}
