//! `halogrid post`.

mod examples;
mod expressions;
mod files;
mod numbers;
mod pictures;
mod tensors;
mod tutorial;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::command;
use crate::common::in_checkout;

/// Harmonic, so that elements of order 2 are exact with it on the boundary.
const QUADRATIC: &str = "x^2 - y^2 + x*y + x*z";

fn quadratic([x, y, z]: [f64; 3]) -> f64 {
    x * x - y * y + x * y + x * z
}

/// A folder in which results are made and read.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The status of a line, and what it prints on both streams.
    pub(crate) fn attempt(&self, line: &str) -> (Option<i32>, String) {
        let output = command(line).current_dir(&self.0).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        let (status, text) = self.attempt(line);
        assert_eq!(status, Some(0), "{line}: {text}");
        text
    }

    /// Solves a case with these `tables` on a mesh in `data`, into `NAME.h5`.
    fn solve(&self, name: &str, mesh: &str, tables: &str, options: &str) {
        let case = format!("[mesh]\nfile = {:?}\n{tables}", in_checkout("data").join(mesh));
        fs::write(self.0.path().join(format!("{name}.toml")), case).unwrap();
        self.run(&format!("halogrid run {name}.toml --device cpu --threads 1 --rtol 1e-13 {options}"));
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The numbers in each row of the table that `halogrid post` writes; NaN where one is missing.
    #[track_caller]
    pub(crate) fn table(&self, line: &str) -> Vec<Vec<f64>> {
        self.run(&format!("halogrid post {line} --output table.csv"));
        let number = |entry: &str| if entry.is_empty() { Some(f64::NAN) } else { entry.parse().ok() };
        self.read("table.csv").lines().skip(1).map(|row| row.split(',').filter_map(number).collect()).collect()
    }
}

/// The tables of a case in which `u` is given on the boundary.
fn heat(order: usize, u: &str) -> String {
    let physics = format!("[physics]\nkind = 'heat'\norder = {order}\n");
    format!("{physics}[materials.'*']\nconductivity = 1\ncapacity = 1\n[boundaries.'*']\nvalue = '{u}'\n")
}

#[track_caller]
pub(crate) fn assert_near(found: &[f64], expected: &[f64]) {
    let is_near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-8 * (1.0 + b.abs()));
    assert!(is_near && found.len() == expected.len(), "{found:?} is not {expected:?}");
}
