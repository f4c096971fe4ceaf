//! Embeds the files in `kinds`, each under the name of its kind.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=kinds");
    let folder = env::current_dir()?.join("kinds");
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    paths.sort();
    let item = |path: &PathBuf| format!("({:?}, include_str!({path:?})),", path.file_stem().unwrap_or_default());
    let list = format!("&[{}]", String::from_iter(paths.iter().map(item)));
    fs::write(Path::new(&env::var("OUT_DIR").map_err(io::Error::other)?).join("kinds.rs"), list)
}
