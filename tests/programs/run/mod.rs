//! `halogrid run`.

mod benchmarks;
mod boxes;
mod contrast;
mod coupling;
mod data;
mod degenerate;
mod flows;
mod forms;
mod inputs;
mod kinds;
mod meshes;
mod monitors;
mod physics;
mod series;
mod small_mass;
mod steps;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::command;
use crate::common::in_checkout;

/// The text of a case in `data/cases`, with the full path of its mesh.
fn sample(name: &str) -> String {
    let text = fs::read_to_string(in_checkout(&format!("data/cases/{name}.toml"))).unwrap();
    text.replace("\"../", &format!("\"{}/", in_checkout("data").display()))
}

/// The command that runs the text of a case in a folder.
fn case_in(folder: &Path, case: &str, options: &str) -> Command {
    fs::write(folder.join("case.toml"), case).unwrap();
    let mut command =
        command(&format!("halogrid run case.toml --device cpu --threads 1 --report report.json {options}"));
    command.current_dir(folder);
    command
}

fn errors(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// The report of a run that must succeed.
fn solve_in(folder: &Path, case: &str, options: &str) -> Value {
    let output = case_in(folder, case, options).output().unwrap();
    assert!(output.status.success(), "{options}: {}", errors(&output));
    serde_json::from_slice(&fs::read(folder.join("report.json")).unwrap()).unwrap()
}

fn solve(case: &str, options: &str) -> Value {
    solve_in(tempfile::tempdir().unwrap().path(), case, &format!("--no-output {options}"))
}

/// The message of a case that must be refused as bad input, and leave no file.
fn refusal(case: &str, options: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output = case_in(folder.path(), case, options).output().unwrap();
    assert!(
        output.status.code() == Some(2) && folder.path().read_dir().unwrap().count() == 1,
        "{case}{}",
        errors(&output)
    );
    errors(&output)
}

/// The number at a path such as `probes/centre`.
#[track_caller]
fn number(report: &Value, path: &str) -> f64 {
    report.pointer(&format!("/{path}")).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {path} in {report}"))
}

/// What the flows, the source and the store leave unexplained.
fn imbalance(report: &Value) -> f64 {
    let flows: f64 = report["boundary_flow"]
        .as_object()
        .into_iter()
        .flat_map(|flows| flows.values())
        .filter_map(Value::as_f64)
        .sum();
    (flows + report["balance"]["stored"].as_f64().unwrap_or(0.0) - number(report, "balance/generated")).abs()
}
