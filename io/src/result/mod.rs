//! Result files: one HDF5 file for all ranks, and an XDMF file that describes it to viewers.

mod array;
mod contents;
mod data;
mod destination;
mod entry;
mod heap;
mod paths;
mod prisms;
mod read;
mod series;
mod table;
mod tessellation;
pub(crate) mod vectors;
mod xdmf;

use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use halogrid_comm::{Comm, Result};

use self::array::Array;
pub use self::data::{CaseRecord, Centre, FieldData, GridPoints, Metadata, ResultData, Topology};
pub use self::destination::ResultFiles;
use self::entry::{Entry, FORMAT_VERSION};
use self::paths::{ResultPaths, portable};
pub use self::prisms::split_prism;
pub use self::read::{ResultFile, Step};
pub use self::series::SeriesWriter;
pub use self::table::Table;
pub use self::tessellation::Tessellation;
pub use self::xdmf::xml_text;
use crate::replacement::delete_stale;
use crate::{Guard, Unfinished};

impl ResultData<'_> {
    /// Writes `FILE.h5` and `FILE.xdmf`. They appear complete or not at all, and replace only an earlier
    /// result, with its tables. Collective.
    pub fn write(&self, path: &Path) -> Result<()> {
        let (comm, history) = (self.comm(), self.metadata.history);
        comm.together(|| {
            let (paths, view) = (ResultPaths::new(path)?, self.view()?);
            history.iter().try_for_each(Table::check)?;
            let tables = Vec::from_iter(history.iter().map(|table| table.name.as_str()));
            let admit = || ResultFiles::Steady(&tables).admit(&mut Guard::default(), path);
            comm.broadcast(admit)?;
            let mut contents = self.contents(&paths, view.as_ref())?;
            contents.entries.extend(history.iter().flat_map(Table::entries));
            let Some(result) = store(comm, path, &contents.arrays(), &contents.entries)? else { return Ok(()) };

            let grid = xdmf::grid(&contents, [&*paths.reference(&portable(&paths.name)); 2], None);
            let mut files = vec![result, text_file(&paths.beside("xdmf"), &xdmf::document(&grid))?];
            let mut endings = vec!["xdmf".into()];
            for table in history {
                files.push(text_file(&paths.table(&table.name), &table.csv())?);
                endings.push(Table::ending(&table.name));
            }
            // Writing may have taken long enough for another job to start there.
            admit()?;
            let stale = paths.stale_companions(&endings);
            paths.link_portably()?;
            files.into_iter().try_for_each(|file| file.commit().map(drop))?;
            delete_stale(&stale)
        })
    }
}

/// The version of the HDF5 library, as in `1.14.6`.
pub fn hdf5_version() -> String {
    let (major, minor, patch) = hdf5::library_version();
    format!("{major}.{minor}.{patch}")
}

/// Writes an HDF5 file, which rank 0 gets to commit. Collective.
///
/// The HDF5 library only lays out the file. The arrays then go straight to their datasets' offsets, at the speed of
/// the disk, and a full disk is an ordinary error.
fn store(comm: &Comm, path: &Path, arrays: &[&Array], entries: &[(String, Entry)]) -> Result<Option<Unfinished>> {
    // Rank 0 never waits for an empty rank's rows, so it would not learn of its error.
    comm.all_reduce((), |(), ()| ())?;
    if !comm.is_root() {
        return array::serve(comm, arrays).map(|()| None);
    }
    let mut output = Unfinished::beside(path)?;
    let unfinished = output.path();
    let offsets = output.fill(|_| {
        lay_out(&unfinished, arrays, entries).map_err(|account| match io::Error::last_os_error() {
            cause if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) => cause,
            _ => io::Error::other(account.to_string()),
        })
    })?;
    array::collect(comm, arrays, |index, at, bytes| output.fill(|file| file.write_all_at(bytes, offsets[index] + at)))?;
    Ok(Some(output))
}

/// Makes an HDF5 file with the `entries` and with room for the `arrays`, and returns the offset of each.
fn lay_out(path: &Path, arrays: &[&Array], entries: &[(String, Entry)]) -> hdf5::Result<Vec<u64>> {
    // The default driver would look for the file's name. Both write the same bytes. A sieve buffer would put
    // off a small write until its dataset is dropped, where an error is lost. Nobody else sees the file yet, and a
    // process that another thread starts now would inherit a lock, and so keep readers out for as long as it runs.
    let mut options = hdf5::File::with_options();
    let file = options.with_fapl(|access| access.stdio().sieve_buf_size(0).file_locking(false)).create(path)?;
    Entry::Attribute(FORMAT_VERSION).write(&file, "format_version")?;
    entries.iter().try_for_each(|(path, entry)| entry.write(&file, path))?;
    let offsets = arrays.iter().map(|array| array.reserve(&file)).collect::<hdf5::Result<_>>()?;
    file.close().map(|()| offsets)
}

fn text_file(target: &Path, text: &str) -> Result<Unfinished> {
    let mut file = Unfinished::beside(target)?;
    file.fill(|file| file.write_all(text.as_bytes())).map(|()| file)
}
