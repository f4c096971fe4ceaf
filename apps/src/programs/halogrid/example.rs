//! `halogrid example`: the cases that are built in. Each is a folder of `data/examples`, which `build.rs` lists.

use std::fs;
use std::io::Write;
use std::path::Path;

use clap::Args;
use halogrid::io::{FileKind, replace_file};
use halogrid::{Comm, Error, Result, ensure_input};

use crate::console::say;

const EXAMPLES: &[Example] = include!(concat!(env!("OUT_DIR"), "/examples.rs"));

/// It replaces no file.
const EXAMPLE_FILE: FileKind = FileKind { name: "example", is_own: &|_| false };

#[derive(Args)]
pub(crate) struct Options {
    /// The example to write, into a folder of its name [default: list them]
    name: Option<String>,
}

struct Example {
    name: &'static str,
    /// Their names and their contents.
    files: &'static [(&'static str, &'static [u8])],
}

pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    say(comm, comm.broadcast(|| options.name.as_deref().map_or_else(|| Ok(list()), |name| find(name)?.write()))?);
    Ok(())
}

fn list() -> String {
    let width = EXAMPLES.iter().map(|example| example.name.len()).max().unwrap_or(0);
    Vec::from_iter(EXAMPLES.iter().map(|example| format!("{:width$}  {}", example.name, example.summary()))).join("\n")
}

fn find(name: &str) -> Result<&'static Example> {
    let found = EXAMPLES.iter().find(|example| example.name.eq_ignore_ascii_case(name.trim_end_matches('/')));
    found.ok_or_else(|| Error::Input(format!("there is no example `{name}`; choose among these:\n{}", list())))
}

impl Example {
    fn cases(&self) -> impl Iterator<Item = &(&str, &[u8])> {
        self.files.iter().filter(|(name, _)| name.ends_with(".toml"))
    }

    /// The first sentence of the comment with which its first case file starts.
    fn summary(&self) -> &str {
        let text = self.cases().next().and_then(|(_, bytes)| str::from_utf8(bytes).ok()).unwrap_or_default();
        let comment = text.lines().next().and_then(|line| line.strip_prefix('#')).unwrap_or_default();
        comment.split_inclusive(". ").next().unwrap_or_default().trim()
    }

    /// Writes the files that its folder lacks, unless any that is there differs. Returns what to print.
    fn write(&self) -> Result<String> {
        let (folder, mut missing) = (Path::new(self.name), Vec::new());
        for &(name, bytes) in self.files {
            let path = folder.join(name);
            if path.symlink_metadata().is_err() {
                missing.push((path, bytes));
                continue;
            }
            ensure_input!(
                path.is_file() && fs::read(&path).is_ok_and(|own| own == bytes),
                "{} differs from the example's, and would be lost; move it, or work in another folder",
                path.display()
            );
        }
        fs::create_dir_all(folder).map_err(|error| {
            Error::Input(format!("the folder {} cannot be made: {error}; work in another folder", self.name))
        })?;
        for (path, bytes) in missing {
            replace_file(&path, &EXAMPLE_FILE, |file| file.write_all(bytes))?;
        }
        let names = Vec::from_iter(self.files.iter().map(|(name, _)| *name)).join(", ");
        let commands = self.cases().map(|(case, _)| format!("\nnext: halogrid run {}/{case}", self.name));
        Ok(format!("wrote {}: {names}{}", self.name, String::from_iter(commands)))
    }
}
