//! Files that appear complete or not at all.

use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use halogrid_comm::{Cause, Result, process};
use rustix::fs::{AtFlags, CWD, OFlags, linkat, unlink};
use tempfile::{Builder, TempPath};

use crate::guard::{failure, mark, stream, unwritable};
use crate::{FileKind, Guard};

pub(crate) const TEMPORARY_PREFIX: &str = ".halogrid-";

/// The unfinished files that have names.
static NAMED: Mutex<Vec<CString>> = Mutex::new(Vec::new());

/// A file that is being written. It has no name, so that even SIGKILL leaves nothing behind; where the
/// file system cannot do that, as NFS, it has a hidden one until it is dropped.
pub(crate) struct Unfinished {
    file: File,
    name: Option<HiddenName>,
    target: PathBuf,
}

struct HiddenName(TempPath);

impl Unfinished {
    /// An empty file, to be given the name `target`, which a guard has admitted.
    pub(crate) fn beside(target: &Path) -> Result<Self> {
        Self::new(target.parent().unwrap_or(target), target).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => failure(target, error),
            _ => unwritable(target, error),
        })
    }

    fn new(folder: &Path, target: &Path) -> io::Result<Self> {
        let folder = &Path::new(".").join(folder);
        let unnamed = File::options().read(true).write(true).custom_flags(OFlags::TMPFILE.bits() as i32).open(folder);
        match unnamed.map(|file| Self { file, name: None, target: target.into() }) {
            Ok(unnamed) if unnamed.path().exists() => Ok(unnamed),
            _ => Self::named(folder, target),
        }
    }

    fn named(folder: &Path, target: &Path) -> io::Result<Self> {
        let file =
            Builder::new().prefix(TEMPORARY_PREFIX).permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        // Only the kind, as the rest of the message names the temporary file.
        let (file, path) = file.map_err(|error| error.kind())?.into_parts();
        process::before_forced_end(remove_unfinished);
        if let Ok(mut named) = NAMED.lock() {
            named.push(CString::new(path.as_os_str().as_bytes())?);
        }
        Ok(Self { file, name: Some(HiddenName(path)), target: target.into() })
    }

    /// Lets `write` add to it. An error names the target.
    pub(crate) fn fill<T>(&mut self, write: impl FnOnce(&mut File) -> io::Result<T>) -> Result<T> {
        write(&mut self.file).map_err(|error| failure(&self.target, error))
    }

    /// Where this process can open it once more.
    pub(crate) fn path(&self) -> PathBuf {
        self.name
            .as_ref()
            .map_or_else(|| format!("/proc/self/fd/{}", self.file.as_raw_fd()).into(), |name| name.0.to_path_buf())
    }

    /// Puts it in the place of its target, in one step.
    pub(crate) fn commit(self) -> Result<File> {
        mark(&self.file);
        self.rename().map_err(|error| failure(&self.target, error))?;
        Ok(self.file)
    }

    fn rename(&self) -> io::Result<()> {
        let target = &self.target;
        if let Some(name) = &self.name {
            // NFS tells of a full disk only when the file is flushed.
            return self.file.sync_data().and_then(|()| fs::rename(&name.0, target));
        }
        // A link cannot replace a file, and a renaming needs a name.
        let link = |name: &Path| Ok(linkat(CWD, self.path(), CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        Builder::new().prefix(TEMPORARY_PREFIX).make_in(target.parent().unwrap_or(target), link)?.persist(target)?;
        Ok(())
    }
}

impl Drop for HiddenName {
    fn drop(&mut self) {
        if let Ok(mut named) = NAMED.lock() {
            named.retain(|path| path.as_bytes() != self.0.as_os_str().as_bytes());
        }
    }
}

/// For a process that ends without running destructors.
fn remove_unfinished() {
    let Ok(named) = NAMED.try_lock() else { return };
    for path in named.iter() {
        unlink(path.as_c_str()).ok();
    }
}

/// Lets `write` fill a temporary file, which then takes the place of `path`, or of what that links to. A [`Guard`]
/// must admit it as one of its `kind`.
pub fn replace_file(path: &Path, kind: &FileKind, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    Replacement::filled(path, kind, write)?.commit()
}

/// The two steps of [`replace_file`], for files that belong together. Dropped, it leaves nothing behind.
pub(crate) struct Replacement {
    file: Unfinished,
    /// If the target is a stream, which gets the contents and is not replaced.
    stream: Option<File>,
}

impl Replacement {
    /// Lets `write` fill the temporary file.
    pub(crate) fn filled(
        path: &Path,
        kind: &FileKind,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<Self> {
        Guard::default().admit(path, kind)?;
        let (stream, target) = (stream(path), path.canonicalize().unwrap_or_else(|_| path.into()));
        let mut file = match stream {
            Some(_) => Unfinished::new(&std::env::temp_dir(), path).map_err(|error| failure(path, error))?,
            None => Unfinished::beside(&target)?,
        };
        file.fill(write)?;
        Ok(Self { file, stream })
    }

    /// Gives it its name.
    pub(crate) fn commit(mut self) -> Result<()> {
        let Some(mut stream) = self.stream else { return self.file.commit().map(drop) };
        self.file.fill(|file| file.rewind().and_then(|()| io::copy(file, &mut stream)).map(drop))
    }
}

/// Deletes the files of an earlier run, which would be taken for a part of the new one.
pub(crate) fn delete_stale(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        if let Err(error) = fs::remove_file(path)
            && error.kind() != ErrorKind::NotFound
        {
            let path = path.display();
            return Err(Cause::Storage.error(format!("{path} is of an earlier run, and cannot be deleted: {error}")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_a_name_is_committed_or_removed() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let (count, target) = (|| folder.path().read_dir().map(Iterator::count), folder.path().join("result"));
        let mut file = Unfinished::named(folder.path(), &target)?;
        io::Write::write_all(&mut file.file, b"whole")?;
        file.commit().map_err(io::Error::other)?;
        drop(Unfinished::named(folder.path(), &target)?);
        assert_eq!((count()?, std::fs::read(&target)?), (1, b"whole".into()));

        let _abandoned = Unfinished::named(folder.path(), &target)?;
        assert_eq!(count()?, 2);
        remove_unfinished();
        assert_eq!(count()?, 1);
        Ok(())
    }
}
