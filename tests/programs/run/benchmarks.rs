//! The cases in `data/benchmarks`, against their known answers.

use std::fs;
use std::path::Path;

use super::{number, solve_in};
use crate::common::{assert_close, in_checkout};

/// The text of a case, with the full paths of its files.
pub(super) fn benchmark(name: &str) -> String {
    let folder = in_checkout("data/benchmarks");
    let text = fs::read_to_string(folder.join(format!("{name}.toml"))).unwrap();
    text.replace("file = \"", &format!("file = \"{}/", folder.display()))
}

fn expected() -> Vec<Vec<String>> {
    let table = fs::read_to_string(in_checkout("data/benchmarks/expected.csv")).unwrap();
    table.lines().skip(1).map(|line| line.split(',').map(String::from).collect()).collect()
}

/// The result stays in the `folder`, where a later case may read it.
fn verify(folder: &Path, name: &str, options: &str) {
    let report = solve_in(folder, &benchmark(name), &format!("--output {name}.h5 {options}"));
    let rows = Vec::from_iter(expected().into_iter().filter(|row| row[0] == name));
    assert!(!rows.is_empty() && report.get("notes").is_none(), "{name}: {report}");
    for row in rows {
        let (found, what) = (number(&report, &row[1].replace('.', "/")), format!("{name} {} {options}", row[1]));
        match [&row[2], &row[3]].map(|text| text.parse().unwrap()) {
            [0.0, tolerance] => assert!(found.abs() <= tolerance, "{what}: {found}"),
            [value, tolerance] => assert_close(found, value, tolerance, &what),
        }
    }
}

fn verify_all(options: &str) {
    let (folder, mut names) =
        (tempfile::tempdir().unwrap(), Vec::from_iter(expected().into_iter().map(|row| row[0].clone())));
    names.dedup();
    names.iter().for_each(|name| verify(folder.path(), name, options));
}

#[test]
fn all_have_their_values_on_1_rank() {
    verify_all("--ranks 1");
}

#[test]
fn all_have_their_values_on_3_ranks() {
    verify_all("--ranks 3");
}

#[test]
fn kernels_give_their_values() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["neo-hookean", "mixed-poisson"] {
        verify(folder.path(), name, "--device opencl");
    }
}
