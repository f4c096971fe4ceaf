//! Lists the folders of `data/examples` with their files, which `halogrid example` includes.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The endings of what a run in such a folder leaves there. Its tables have two endings, as in `sink.flows.csv`.
const OUTPUTS: [&str; 5] = ["h5", "xdmf", "png", "vtu", "json"];

fn main() {
    let examples =
        Path::new(&env::var_os("CARGO_MANIFEST_DIR").expect("cargo names the package")).join("../data/examples");
    println!("cargo::rerun-if-changed={}", examples.display());
    let mut list = String::new();
    for (name, folder) in entries(&examples).into_iter().filter(|(_, path)| path.is_dir()) {
        let files = entries(&folder).into_iter().filter(|(name, path)| path.is_file() && is_input(name));
        let files = String::from_iter(files.map(|(name, path)| format!("({name:?}, include_bytes!({path:?})),")));
        writeln!(list, "Example {{ name: {name:?}, files: &[{files}] }},").ok();
    }
    let target = Path::new(&env::var_os("OUT_DIR").expect("cargo names a folder")).join("examples.rs");
    fs::write(target, format!("&[{list}]")).expect("that folder can be written");
}

/// The names and the paths in a folder, in alphabetical order.
fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{} cannot be read: {error}", folder.display()));
    let mut entries =
        Vec::from_iter(entries.flatten().map(|entry| (entry.file_name().display().to_string(), entry.path())));
    entries.sort();
    entries
}

fn is_input(name: &str) -> bool {
    matches!(name.split('.').collect::<Vec<_>>()[..], [stem, ending] if !stem.is_empty() && !OUTPUTS.contains(&ending))
}
