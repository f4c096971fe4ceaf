//! Files that appear complete or not at all.

use std::ffi::CString;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::{Builder, TempPath};

use crate::guard::{mark, stream, unwritable};
use crate::{Error, FileKind, Guard, Result};

const PREFIX: &str = ".halogrid-";

/// The unfinished files that have names.
static NAMED: Mutex<Vec<CString>> = Mutex::new(Vec::new());

/// A file that is being written. It has no name, so that even SIGKILL leaves nothing behind; where the
/// file system cannot do that, as NFS, it has a hidden one until it is dropped.
pub struct Unfinished {
    file: File,
    name: Option<Name>,
}

struct Name(TempPath);

impl Unfinished {
    /// An empty file, to be given the name `target`.
    pub fn beside(target: &Path) -> Result<Self> {
        Self::new(target.parent().unwrap_or(target)).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => failure(target, &error),
            _ => unwritable(target, error),
        })
    }

    fn new(folder: &Path) -> io::Result<Self> {
        let folder = &Path::new(".").join(folder);
        let unnamed = File::options().read(true).write(true).custom_flags(libc::O_TMPFILE).open(folder);
        match unnamed.map(|file| Self { file, name: None }) {
            Ok(unnamed) if unnamed.path().exists() => Ok(unnamed),
            _ => Self::named(folder),
        }
    }

    fn named(folder: &Path) -> io::Result<Self> {
        let file = Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        // Only the kind, as the rest of the message names the temporary file.
        let (file, path) = file.map_err(|error| error.kind())?.into_parts();
        let listed = c_path(&path)?;
        NAMED.lock().map(|mut named| named.push(listed)).ok();
        Ok(Self { file, name: Some(Name(path)) })
    }

    /// The open file.
    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// Where this process can open it once more.
    pub fn path(&self) -> PathBuf {
        self.name
            .as_ref()
            .map_or_else(|| format!("/proc/self/fd/{}", self.file.as_raw_fd()).into(), |name| name.0.to_path_buf())
    }

    /// Puts it in the place of `target`, in one step.
    #[allow(unsafe_code)]
    pub fn commit(self, target: &Path) -> io::Result<File> {
        mark(&self.file);
        if let Some(name) = &self.name {
            // NFS tells of a full disk only when the file is flushed.
            return self.file.sync_data().and_then(|()| std::fs::rename(&name.0, target)).map(|()| self.file);
        }
        // A link cannot replace a file, and a renaming needs a name.
        let link = |name: &Path| {
            let (from, to) = (c_path(&self.path())?, c_path(name)?);
            // SAFETY: both are C strings.
            let status = unsafe {
                libc::linkat(libc::AT_FDCWD, from.as_ptr(), libc::AT_FDCWD, to.as_ptr(), libc::AT_SYMLINK_FOLLOW)
            };
            if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        Builder::new().prefix(PREFIX).make_in(target.parent().unwrap_or(target), link)?.persist(target)?;
        Ok(self.file)
    }
}

impl Write for Unfinished {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        NAMED.lock().map(|mut named| named.retain(|path| path.as_bytes() != self.0.as_os_str().as_bytes())).ok();
    }
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// For a process that ends without running destructors.
#[allow(unsafe_code)]
pub(crate) fn remove_unfinished() {
    // SAFETY: each is a C string.
    NAMED.try_lock().map(|named| named.iter().for_each(|path| _ = unsafe { libc::unlink(path.as_ptr()) })).ok();
}

/// Lets `write` fill a temporary file, which then takes the place of `path`, or of what that links to. A [`Guard`]
/// must admit it as one of its `kind`.
pub fn replace_file(path: &Path, kind: &FileKind, write: impl FnOnce(&mut Unfinished) -> io::Result<()>) -> Result<()> {
    Replacement::filled(path, kind, write)?.commit()
}

/// The two steps of [`replace_file`], for files that belong together. Dropped, it leaves nothing behind.
pub struct Replacement {
    file: Unfinished,
    target: PathBuf,
    /// If the target is a stream, which gets the contents and is not replaced.
    stream: Option<File>,
}

impl Replacement {
    /// Lets `write` fill the temporary file.
    pub fn filled(path: &Path, kind: &FileKind, write: impl FnOnce(&mut Unfinished) -> io::Result<()>) -> Result<Self> {
        Guard::default().admit(path, kind)?;
        let (stream, target) = (stream(path), path.canonicalize().unwrap_or_else(|_| path.into()));
        let mut file = match stream {
            Some(_) => Unfinished::new(&std::env::temp_dir()).map_err(|error| failure(path, &error))?,
            None => Unfinished::beside(&target)?,
        };
        write(&mut file).map_err(|error| failure(path, &error))?;
        Ok(Self { file, target, stream })
    }

    /// Gives it its name.
    pub fn commit(self) -> Result<()> {
        let committed = match self.stream {
            Some(mut stream) => {
                let mut contents = self.file.as_file();
                contents.rewind().and_then(|()| io::copy(&mut contents, &mut stream)).map(drop)
            }
            None => self.file.commit(&self.target).map(drop),
        };
        committed.map_err(|error| failure(&self.target, &error))
    }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::System(format!("{} cannot be written: {error}; free some space, or write elsewhere", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_a_name_is_committed_or_removed() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let (count, target) = (|| folder.path().read_dir().map(Iterator::count), folder.path().join("result"));
        let mut file = Unfinished::named(folder.path())?;
        file.write_all(b"whole")?;
        file.commit(&target)?;
        drop(Unfinished::named(folder.path())?);
        assert_eq!((count()?, std::fs::read(&target)?), (1, b"whole".into()));

        let _abandoned = Unfinished::named(folder.path())?;
        assert_eq!(count()?, 2);
        remove_unfinished();
        assert_eq!(count()?, 1);
        Ok(())
    }
}
