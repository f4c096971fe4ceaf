//! A mesh file on disk, and the files that it includes or takes arrays from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;

use super::Scanner;

/// How deep includes may be nested.
const MAX_DEPTH: usize = 32;

/// How often one file may be included, which bounds the work by the size of the files.
const MAX_USES: usize = 100;

/// The contents of a file, which all threads read unless it is a stream.
pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    const CHUNK: usize = 1 << 21;
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    match file.metadata()? {
        about if about.is_file() && about.len() > CHUNK as u64 => {
            bytes = vec![0; about.len() as usize];
            let chunks = bytes.par_chunks_mut(CHUNK).enumerate();
            chunks.try_for_each(|(index, chunk)| file.read_exact_at(chunk, (index * CHUNK) as u64))?;
        }
        _ => drop(file.read_to_end(&mut bytes)?),
    }
    Ok(bytes)
}

/// The files that are being read. There are none for a mesh in memory.
#[derive(Default)]
pub(super) struct Files {
    /// From the mesh file to the innermost include.
    open: RefCell<Vec<PathBuf>>,
    uses: RefCell<HashMap<PathBuf, usize>>,
}

impl Files {
    pub(super) fn beside(path: &Path) -> Self {
        Self { open: vec![path.into()].into(), ..Self::default() }
    }

    /// The plain file that `name` means: beside the file that names it, or else beside one that includes that.
    pub(super) fn find(&self, name: &str) -> Result<PathBuf> {
        let open = self.open.borrow();
        ensure_input!(!open.is_empty(), "`{name}` is another file; read the mesh from its own file, not from memory");
        let spellings = [name.into(), name.replace('\\', "/")];
        let mut paths = open.iter().rev().flat_map(|path| spellings.iter().map(|name| path.with_file_name(name)));
        let missing = || Error::Input(format!("there is no file `{name}`; copy it along with the mesh"));
        paths.find(|path| path.is_file()).ok_or_else(missing)
    }

    /// Has `read` go through the file that `from` has just named.
    pub(super) fn include(&self, from: &Scanner, name: &str, read: impl FnOnce(Scanner) -> Result<()>) -> Result<()> {
        let (path, bytes) = self.load(name).map_err(|error| from.error(error))?;
        let name = path.display().to_string();
        self.open.borrow_mut().push(path);
        read(Scanner::new(&name, &bytes))?;
        self.open.borrow_mut().pop();
        Ok(())
    }

    fn load(&self, name: &str) -> Result<(PathBuf, Vec<u8>)> {
        let path = self.find(name)?;
        let unreadable = |error| Error::Input(format!("`{name}` cannot be read: {error}; check its permissions"));
        let (real, open) = (path.canonicalize().map_err(unreadable)?, self.open.borrow());
        let is_open = open.iter().any(|other| other.canonicalize().is_ok_and(|other| other == real));
        ensure_input!(!is_open, "`{name}` includes itself, directly or through other files; remove one include");
        ensure_input!(open.len() <= MAX_DEPTH, "includes are nested more than {MAX_DEPTH} deep; join some files");
        let uses = *self.uses.borrow_mut().entry(real).and_modify(|uses| *uses += 1).or_insert(1);
        ensure_input!(uses <= MAX_USES, "`{name}` is included more than {MAX_USES} times; include it once");
        let bytes = read(&path).map_err(unreadable)?;
        Ok((path, bytes))
    }
}
