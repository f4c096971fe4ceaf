//! Compiled kernels on disk, since compiling takes far longer than a solve.
//!
//! The cache is only ever a shortcut: a file that is missing, damaged or made for another key is
//! compiled again, and a folder that cannot be written is left alone.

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
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("halogrid"))
}

/// The bytes stored under `key`, or else those that `compile` makes.
pub(super) fn get_or_compile(
    folder: Option<&Path>,
    key: impl Hash,
    compile: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(folder) = folder else { return compile() };
    let path = folder.join(format!("{:016x}.kernel", u64::from_be_bytes(digest(&key))));
    if let Ok(file) = fs::read(&path)
        && let Some((checksum, binary)) = file.split_first_chunk()
        && *checksum == digest((&key, binary))
    {
        return Ok(binary.to_vec());
    }
    let binary = compile()?;
    if let Err(error) = store(folder, &path, &[&digest((&key, &binary[..])), &binary[..]].concat()) {
        tracing::debug!("{} cannot be written: {error}", path.display());
    }
    Ok(binary)
}

/// The file appears whole, however many ranks write it at once.
fn store(folder: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_stale_file_is_compiled_again() -> Result<(), Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let get = |key: &str, fresh: u8| get_or_compile(Some(folder.path()), key, || Ok(vec![fresh; 20]));
        assert_eq!([get("a", 1)?, get("a", 2)?], [[1; 20]; 2]);
        let file = fs::read_dir(folder.path())?.next().ok_or("nothing was stored")??.path();
        let whole = fs::read(&file)?;
        for (fresh, damaged) in (3..).zip([&[][..], &whole[..15], &[&whole[..27], &[9]].concat()]) {
            fs::write(&file, damaged)?;
            assert_eq!([get("a", fresh)?, get("a", 0)?], [[fresh; 20]; 2]);
        }

        assert_eq!(get("b", 7)?, [7; 20]);
        fs::read_dir(folder.path())?.try_for_each(|entry| fs::write(entry?.path(), &whole))?;
        assert_eq!([get("a", 8)?, get("b", 8)?], [[1; 20], [8; 20]]);
        Ok(())
    }

    #[test]
    fn a_folder_that_cannot_be_written_or_is_filled_by_many_does_no_harm() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let get = |folder: &Path, key: u8| get_or_compile(Some(folder), key, || Ok(vec![key; 1 << 16])).unwrap();
        let get_all = |folder: &Path| assert!((0..8).all(|key| get(folder, key) == [key; 1 << 16]));
        get_all(Path::new("/proc/halogrid"));
        std::thread::scope(|scope| (0..16).for_each(|_| _ = scope.spawn(|| get_all(&folder.path().join("new")))));
        assert_eq!(fs::read_dir(folder.path().join("new"))?.count(), 8);
        Ok(())
    }
}
