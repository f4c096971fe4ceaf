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
