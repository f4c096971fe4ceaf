//! A field for MFEM's viewer GLVis, in files or through a socket.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use halogrid_comm::{Comm, Result};

use crate::mfem::{Parts, ToMfem, is_own_field, is_own_mesh};
use crate::replacement::{Replacement, delete_stale};
use crate::{FileKind, Guard};

/// How long a listener may take to accept a connection, or to go on reading.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The stems of a rank's two files, and their kinds.
const FILES: [(&str, FileKind); 2] = [
    ("mesh", FileKind { name: "mesh for MFEM", is_own: &is_own_mesh }),
    ("sol", FileKind { name: "field for MFEM", is_own: &is_own_field }),
];

/// A field with its mesh, in the formats of MFEM. Each rank has a piece: its own cells.
#[must_use = "nothing happens until it is written or sent"]
pub struct Glvis {
    comm: Comm,
    texts: [Parts; 2],
}

impl Glvis {
    /// The port on which GLVis listens unless it is told otherwise.
    pub const PORT: u16 = 19916;

    /// A field in H(curl) is interpolated by discontinuous vectors. Any other keeps its elements.
    pub fn new(field: &impl ToMfem) -> Result<Self> {
        field.to_mfem().map(|(comm, texts)| Self { comm, texts })
    }

    /// Asks `guard` to admit what [`Glvis::write`] would write and delete on that many ranks.
    pub fn admit(guard: &mut Guard, folder: &Path, ranks: usize) -> Result<()> {
        for rank in 0..ranks {
            FILES.iter().try_for_each(|(stem, kind)| guard.admit_plain(&path(folder, stem, rank), kind))?;
        }
        stale_files(folder, ranks).iter().try_for_each(|path| guard.reserve(path, "piece of an earlier field"))
    }

    /// Writes `mesh.NNNNNN` and `sol.NNNNNN` for each rank. None appears until all are complete. They replace only
    /// earlier ones of Halogrid, and those of further ranks are deleted.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (Self { comm, texts }, folder) = (self, folder.as_ref());
        let begin = |i: usize| {
            let (stem, kind) = &FILES[i];
            Replacement::filled(&path(folder, stem, comm.rank()), kind, |file| {
                texts[i].iter().try_for_each(|part| file.write_all(part.as_bytes()))
            })
        };
        let files = comm.together(|| Ok([begin(0)?, begin(1)?]))?;
        comm.together(|| files.into_iter().try_for_each(Replacement::commit))?;
        comm.broadcast(|| delete_stale(&stale_files(folder, comm.size())))
    }

    /// Sends all pieces to a GLVis that listens on `port` of rank 0's host, and tells whether they
    /// were taken. It is no error if not.
    pub fn send(&self, port: u16) -> Result<bool> {
        let Self { comm, texts } = self;
        comm.together(|| {
            // GLVis accepts a connection for each piece before it reads any of them, in their order.
            let connect = |rank| {
                let mut stream = TcpStream::connect_timeout(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)), TIMEOUT)?;
                stream.set_write_timeout(Some(TIMEOUT))?;
                stream.write_all(format!("parallel {} {rank}\nsolution\n", comm.size()).as_bytes()).map(|()| stream)
            };
            let mut streams = comm.on_root(|| (0..comm.size()).map(connect).collect()).unwrap_or(Ok(Vec::new()));
            for rank in 0..comm.size() {
                if !comm.broadcast(|| Ok(streams.is_ok()))? {
                    break;
                }
                let outgoing =
                    (rank == comm.rank()).then(|| (0, String::from_iter(texts.iter().flatten().map(String::as_str))));
                for (_, text) in comm.exchange(outgoing.into_iter().collect())? {
                    streams = streams.and_then(|mut all| all.remove(0).write_all(text.as_bytes()).map(|()| all));
                }
            }
            if let Err(error) = &streams
                && error.kind() != io::ErrorKind::ConnectionRefused
            {
                tracing::warn!("the listener on port {port} did not take the field: {}", error.kind());
            }
            comm.broadcast(|| Ok(streams.is_ok()))
        })
    }
}

fn path(folder: &Path, stem: &str, rank: usize) -> PathBuf {
    folder.join(format!("{stem}.{rank:06}"))
}

/// The files that an earlier run on more than that many ranks has left.
fn stale_files(folder: &Path, ranks: usize) -> Vec<PathBuf> {
    let entries = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
    let stale = entries.filter_map(|entry| {
        let name = entry.file_name();
        let (stem, number) = name.to_str()?.split_once('.')?;
        let ((_, kind), rank) = (FILES.iter().find(|file| file.0 == stem)?, number.parse().ok()?);
        let path = path(folder, stem, rank);
        (rank >= ranks && path.ends_with(&name) && path.is_file() && (kind.is_own)(&path)).then_some(path)
    });
    stale.collect()
}
