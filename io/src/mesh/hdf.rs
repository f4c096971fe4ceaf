//! The arrays of an HDF5 file, for XDMF and Exodus.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use halogrid_comm::{Error, Result, ensure_input};
use hdf5::Dataset;
use hdf5::dataset::Layout;
use hdf5::types::{FixedAscii, FixedUnicode, TypeDescriptor};

use super::exodus::Container;
use super::format::HDF5_SIGNATURE;

/// Deflate packs at most about 1,000 bytes into one.
const NUMBERS_PER_BYTE: usize = 1100;

pub(super) struct HdfFile {
    file: hdf5::File,
    /// How many more numbers the file could hold.
    budget: Cell<usize>,
}

impl HdfFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        ensure_input!(
            !names_a_driver(path),
            "the HDF5 file is damaged, or is one of several parts; save it again as a single file"
        );
        let file = hdf5::File::open(path)
            .map_err(|error| Error::Input(format!("HDF5 cannot open the file ({error}); copy or save it again")))?;
        Ok(Self { budget: Cell::new((file.size() as usize).saturating_mul(NUMBERS_PER_BYTE)), file })
    }

    /// The dataset, if the file holds as many numbers as it announces.
    fn dataset(&self, name: &str) -> Result<Dataset> {
        /// A small dataset may never have been written.
        const UNWRITTEN: usize = 1 << 16;
        let dataset = self.file.dataset(name).map_err(|error| damaged(name, &error))?;
        let count = dataset.shape().into_iter().fold(1, usize::saturating_mul);
        let (bytes, width) = (dataset.storage_size() as usize, dataset.dtype().map_or(1, |dtype| dtype.size()).max(1));
        let stored = match (dataset.layout(), bytes) {
            // Only chunks can be packed. HDF5 would read beyond the end of other storage.
            (Layout::Compact, _) | (Layout::Contiguous, 1..) => bytes / width,
            _ => bytes.saturating_mul(NUMBERS_PER_BYTE).max(UNWRITTEN),
        };
        ensure_input!(
            count <= stored.min(self.budget.get()),
            "`{name}` announces {count} numbers, more than the file holds; copy or save it again"
        );
        self.budget.set(self.budget.get() - count);
        Ok(dataset)
    }

    pub(super) fn is_integer(&self, name: &str) -> bool {
        let number = self.file.dataset(name).and_then(|dataset| dataset.dtype()?.to_descriptor());
        matches!(number, Ok(TypeDescriptor::Integer(_) | TypeDescriptor::Unsigned(_)))
    }
}

/// Whether an old superblock points to a block for a driver, such as that of a family of files. HDF5 allocates whatever
/// size it finds there, before it checks anything.
fn names_a_driver(path: &Path) -> bool {
    let mut start = [0; 64];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    let (version, address_size) = (usize::from(start[8]), usize::from(start[13]));
    if !is_read || !start.starts_with(HDF5_SIGNATURE) || version > 1 || address_size > 8 {
        return false;
    }
    // It is the fourth address, and all ones mean none.
    start[24 + 4 * version + 3 * address_size..][..address_size].iter().any(|&byte| byte != 0xff)
}

fn damaged(name: &str, error: &hdf5::Error) -> Error {
    Error::Input(format!("the dataset `{name}` cannot be read ({error}); copy or save the file again"))
}

impl Container for HdfFile {
    fn shape(&self, name: &str) -> Option<Vec<usize>> {
        Some(self.file.dataset(name).ok()?.shape())
    }

    fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.dataset(name)?.read_raw().map_err(|error| damaged(name, &error))
    }

    fn last_row(&self, name: &str) -> Result<Vec<f64>> {
        let dataset = self.dataset(name)?;
        let row = match dataset.shape()[..] {
            [rows @ (1..), _] => dataset.read_slice_1d((rows - 1, ..)).map(Vec::from_iter),
            [rows @ (1..), _, _] => dataset.read_slice_2d((rows - 1, .., ..)).map(Vec::from_iter),
            _ => Ok(Vec::new()),
        };
        row.map_err(|error| damaged(name, &error))
    }

    fn characters(&self, name: &str) -> Result<Vec<u8>> {
        let characters = self.dataset(name)?.read_raw::<FixedAscii<1>>().map_err(|error| damaged(name, &error))?;
        Ok(characters.iter().map(|character| character.as_bytes().first().copied().unwrap_or(0)).collect())
    }

    fn attribute(&self, name: &str, key: &str) -> Option<Vec<u8>> {
        let attribute = self.file.dataset(name).ok()?.attr(key).ok().filter(|attribute| attribute.size() == 1)?;
        match attribute.dtype().ok()?.to_descriptor().ok()? {
            TypeDescriptor::FixedAscii(_) => Some(attribute.read_raw::<FixedAscii<64>>().ok()?[0].as_bytes().into()),
            TypeDescriptor::FixedUnicode(_) => {
                Some(attribute.read_raw::<FixedUnicode<64>>().ok()?[0].as_bytes().into())
            }
            // Exodus has no texts of variable length. HDF5 trusts their sizes, so a damaged one could crash it.
            _ => None,
        }
    }
}
