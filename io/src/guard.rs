//! The check that every writer makes: an output may replace only an earlier output of its own kind.

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use halogrid_comm::{Cause, Error, Result};
use rustix::fs::{XattrFlags, fsetxattr, getxattr};
use rustix::io::Errno;

use crate::Unfinished;

/// An extended attribute of our files, for the formats that have no place to name their writer.
const MARK: &str = "user.halogrid";

/// A kind of file that Halogrid writes.
pub struct FileKind<'a> {
    /// What messages call it, such as "report".
    pub name: &'a str,
    /// Whether Halogrid wrote the file at a path as one of this kind.
    pub is_own: &'a (dyn Fn(&Path) -> bool + Sync),
}

/// The files of one job. It admits an output if writing that would lose nothing, and changes no file itself.
#[derive(Default)]
pub struct Guard {
    inputs: Vec<(Identity, PathBuf)>,
    /// With the names of their kinds.
    outputs: Vec<(Identity, String)>,
}

/// A file, whatever links and spellings lead to it.
#[derive(PartialEq)]
enum Identity {
    Existing { device: u64, inode: u64 },
    New { folder: Box<Identity>, name: OsString },
}

impl Guard {
    /// For a job that depends on `inputs`.
    pub fn new(inputs: &[PathBuf]) -> Self {
        let existing = inputs.iter().filter_map(|path| Some((Identity::of(&path.metadata().ok()?), path.clone())));
        Self { inputs: existing.collect(), outputs: Vec::new() }
    }

    /// Admits a file that stands alone, and so may also be `/dev/null`, `/dev/stdout` or `/dev/stderr`.
    pub fn admit(&mut self, path: &Path, kind: &FileKind) -> Result<()> {
        match stream(path) {
            Some(_) => self.ensure_no_input(path),
            None => self.admit_plain(path, kind),
        }
    }

    /// Admits a plain file: a new one, an empty one, or an earlier one of its kind.
    pub fn admit_plain(&mut self, path: &Path, kind: &FileKind) -> Result<()> {
        self.reserve(path, kind.name)?;
        if let Ok(found) = path.metadata() {
            if !found.is_file() {
                return Err(unwritable(path, "it is not a plain file"));
            }
            if stream(path).is_some() {
                return Err(unwritable(path, "the program's messages go there"));
            }
            if found.len() > 0 && !(kind.is_own)(path) {
                return Err(Error::Input(format!(
                    "{} would be lost, as it is no earlier {} of Halogrid; move or delete it, or write elsewhere",
                    path.display(),
                    kind.name
                )));
            }
        } else if path.is_symlink() && !(kind.is_own)(path) {
            return Err(unwritable(path, "it is a link that leads nowhere"));
        }
        Unfinished::beside(path).map(drop)
    }

    /// Keeps a path for `what`, unless it is that of an input or of another output.
    pub fn reserve(&mut self, path: &Path, what: &str) -> Result<()> {
        self.ensure_no_input(path)?;
        let identity = Identity::at(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => unwritable(path, "its folder does not exist"),
            _ => unwritable(path, error),
        })?;
        if let Some((_, other)) = self.outputs.iter().find(|(taken, _)| *taken == identity) {
            return Err(Error::Input(format!(
                "{} would hold both the {other} and the {what}; give them different names",
                path.display()
            )));
        }
        self.outputs.push((identity, what.into()));
        Ok(())
    }

    fn ensure_no_input(&self, path: &Path) -> Result<()> {
        let identity = Identity::at(path).ok();
        let Some((_, input)) = self.inputs.iter().find(|(input, _)| Some(input) == identity.as_ref()) else {
            return Ok(());
        };
        let which = if input == path { "an input".into() } else { format!("the input {}", input.display()) };
        Err(Error::Input(format!("{} is {which}, and would be lost; write elsewhere", path.display())))
    }
}

impl Identity {
    fn of(file: &Metadata) -> Self {
        Self::Existing { device: file.dev(), inode: file.ino() }
    }

    fn at(path: &Path) -> io::Result<Self> {
        match (path.metadata(), path.file_name()) {
            (Err(error), Some(name)) if error.kind() == ErrorKind::NotFound => {
                if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                    return Err(ErrorKind::IsADirectory.into());
                }
                let folder = Path::new(".").join(path.with_file_name("")).metadata()?;
                Ok(Self::New { folder: Box::new(Self::of(&folder)), name: name.into() })
            }
            (found, _) => Ok(Self::of(&found?)),
        }
    }
}

/// Whether both paths lead to one existing file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.metadata().is_ok_and(|a| b.metadata().is_ok_and(|b| Identity::of(&a) == Identity::of(&b)))
}

pub(crate) fn unwritable(path: &Path, cause: impl Display) -> Error {
    Error::Input(format!("{} cannot be written: {cause}; choose another path", path.display()))
}

/// The error for a write that the machine has failed.
pub(crate) fn failure(path: &Path, error: impl Display) -> Error {
    Cause::Storage.error(format!("{} cannot be written: {error}; free some space, or write elsewhere", path.display()))
}

/// Standard output, standard error or the null device, if `path` leads there.
pub(crate) fn stream(path: &Path) -> Option<File> {
    let identity = Identity::of(&path.metadata().ok()?);
    let streams = [
        io::stdout().as_fd().try_clone_to_owned().map(File::from),
        io::stderr().as_fd().try_clone_to_owned().map(File::from),
        File::options().write(true).open("/dev/null"),
    ];
    streams.into_iter().flatten().find(|stream| stream.metadata().is_ok_and(|own| Identity::of(&own) == identity))
}

/// Marks a complete file as ours, where the file system can.
pub(crate) fn mark(file: &File) {
    if let Ok(complete) = file.metadata() {
        fsetxattr(file, MARK, stamp(&complete).as_bytes(), XattrFlags::empty()).ok();
    }
}

/// Whether a file is marked as ours and has not changed since; `None` if its file system keeps no marks. A copy may
/// lose the mark, so it only settles what the contents leave open.
pub fn is_marked(path: &Path) -> Option<bool> {
    let mut mark = [0; 64];
    match getxattr(path, MARK, &mut mark) {
        Ok(length) => Some(path.metadata().is_ok_and(|file| stamp(&file).as_bytes() == &mark[..length])),
        Err(Errno::NODATA) => Some(false),
        Err(_) => None,
    }
}

/// The size and the time of a file, which an edit changes and a renaming keeps.
pub(crate) fn stamp(file: &Metadata) -> String {
    format!("{}@{}.{:09}", file.len(), file.mtime(), file.mtime_nsec())
}

/// The whole lines in the first megabyte of a text, by which its writer is recognised. Empty if it cannot be read.
pub fn first_lines(text: io::Result<impl Read>) -> String {
    let mut bytes = Vec::new();
    text.and_then(|text| text.take(1 << 20).read_to_end(&mut bytes)).ok();
    let end = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    String::from_utf8_lossy(&bytes[..end]).into()
}

/// Whether `numbers` from the file at `path` are ours: each has the fewest digits that give its bits. People type
/// `1.5` so too, so a file that could have our mark and lacks it must also have a number with all its digits.
pub fn are_own_numbers(path: &Path, numbers: &[&str]) -> bool {
    let is_shortest = |text: &&str| text.parse::<f64>().is_ok_and(|value| format!("{value:?}") == *text);
    let has_all_digits = |text: &&str| text.bytes().filter(u8::is_ascii_digit).count() >= 15;
    numbers.iter().all(is_shortest) && (is_marked(path) != Some(false) || numbers.iter().any(has_all_digits))
}
