//! A field for MFEM and its viewer GLVis.

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use halogrid_comm::{Comm, Replacement, Result, check_file};
use halogrid_discretization::Field;

/// How long a listener may take to accept a connection, or to go on reading.
const PATIENCE: Duration = Duration::from_secs(10);

/// A [`Field`] with its mesh, in the formats of MFEM. Each rank has a piece: its own cells.
#[must_use = "nothing happens until it is written or sent"]
pub struct Glvis {
    comm: Comm,
    texts: [Vec<String>; 2],
}

impl Glvis {
    /// The port on which GLVis listens unless it is told otherwise.
    pub const PORT: u16 = 19916;

    /// A field in H(curl) is interpolated by discontinuous vectors. Any other keeps its elements.
    pub fn new(field: &Field) -> Result<Self> {
        let comm = field.space().mesh().comm().clone();
        Ok(Self { texts: comm.together(|| field.mfem_texts())?, comm })
    }

    /// Fails if [`Glvis::write`] could not put its files into `folder`. Ask before a long solve.
    pub fn check_folder(comm: &Comm, folder: impl AsRef<Path>) -> Result<()> {
        comm.together(|| paths(comm, folder.as_ref()).iter().try_for_each(|path| check_file(path)))
    }

    /// Writes `mesh.NNNNNN` and `sol.NNNNNN` for each rank. None appears until all are complete.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let paths = paths(&self.comm, folder.as_ref());
        let begin = |i: usize| {
            Replacement::filled(&paths[i], |file| {
                self.texts[i].iter().try_for_each(|part| file.write_all(part.as_bytes()))
            })
        };
        let files = self.comm.together(|| Ok([begin(0)?, begin(1)?]))?;
        self.comm.together(|| files.into_iter().try_for_each(Replacement::commit))
    }

    /// Sends all pieces to a GLVis that listens on `port` of rank 0's host, and tells whether they
    /// were taken. It is no error if not.
    pub fn send(&self, port: u16) -> Result<bool> {
        let comm = &self.comm;
        comm.together(|| {
            // GLVis accepts a connection for each piece before it reads any of them, in their order.
            let connect = |rank| {
                let mut stream = TcpStream::connect_timeout(&SocketAddr::from((Ipv4Addr::LOCALHOST, port)), PATIENCE)?;
                stream.set_write_timeout(Some(PATIENCE))?;
                stream.write_all(format!("parallel {} {rank}\nsolution\n", comm.size()).as_bytes()).map(|()| stream)
            };
            let mut streams = comm.on_root(|| (0..comm.size()).map(connect).collect()).unwrap_or(Ok(Vec::new()));
            for rank in 0..comm.size() {
                if !comm.broadcast(|| Ok(streams.is_ok()))? {
                    break;
                }
                let outgoing = (rank == comm.rank())
                    .then(|| (0, String::from_iter(self.texts.iter().flatten().map(String::as_str))));
                for (_, text) in comm.exchange(outgoing.into_iter().collect())? {
                    streams = streams.and_then(|mut all| all.remove(0).write_all(text.as_bytes()).map(|()| all));
                }
            }
            match &streams {
                Err(error) if error.kind() != io::ErrorKind::ConnectionRefused => {
                    tracing::warn!("the listener on port {port} did not take the field: {}", error.kind());
                }
                _ => {}
            }
            comm.broadcast(|| Ok(streams.is_ok()))
        })
    }
}

fn paths(comm: &Comm, folder: &Path) -> [PathBuf; 2] {
    ["mesh", "sol"].map(|name| folder.join(format!("{name}.{:06}", comm.rank())))
}
