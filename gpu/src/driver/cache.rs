//! Compiled kernels on disk, since compiling takes far longer than a solve.
//!
//! The cache is only ever a shortcut: a file that is missing or damaged is compiled again, and a
//! folder that cannot be written is left alone.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use halogrid_comm::Result;

fn digest(value: impl Hash) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish().to_be_bytes()
}

pub(super) fn folder() -> Option<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(base.join("halogrid"))
}

/// The bytes stored under `key`, or else those that `compile` makes.
pub(super) fn get_or_compile(
    folder: Option<&Path>,
    key: impl Hash,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(folder) = folder else { return compile() };
    let path = folder.join(format!("{:016x}.kernel", u64::from_be_bytes(digest(key))));
    if let Ok(file) = fs::read(&path)
        && let Some((checksum, binary)) = file.split_first_chunk()
        && *checksum == digest(binary)
    {
        return Ok(binary.to_vec());
    }
    let binary = compile()?;
    if let Err(error) = store(folder, &path, &binary) {
        tracing::debug!("{} cannot be written: {error}", path.display());
    }
    Ok(binary)
}

/// The file appears whole, however many ranks write it at once.
fn store(folder: &Path, path: &Path, binary: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[&digest(binary), binary].concat())?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_compiled_again() -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let get = |key: &str, fresh: u8| get_or_compile(Some(folder.path()), key, || Ok(vec![fresh; 20]));
        assert_eq!([get("a", 1)?, get("a", 2)?], [[1; 20]; 2]);
        let file = fs::read_dir(folder.path())?.next().ok_or("nothing was stored")??.path();
        fs::write(&file, &fs::read(&file)?[..15])?;
        assert_eq!([get("a", 3)?, get("b", 4)?], [[3; 20], [4; 20]]);
        Ok(())
    }
}
