//! The arrays of an HDF5 file, for XDMF and Exodus.
//!
//! Meshes come from anywhere, and a damaged file can crash the HDF5 library. So a decoder in Rust reads them.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use halogrid_comm::{Error, Result, ensure_input};
use hdf5_reader::{
    BytesStorage, Dataset, Datatype, FileStorage, H5Type, Hdf5File, OpenOptions, SliceInfo, SliceInfoElem, Storage,
    StringSize,
};

use super::exodus::Container;

/// Deflate packs at most about 1,000 bytes into one.
const MOST_PACKING: usize = 1100;
/// A dataset or a chunk of up to so many bytes may never have been written.
const UNWRITTEN: usize = 1 << 24;

pub(super) struct HdfFile {
    file: Hdf5File,
    /// Its length.
    bytes: usize,
    /// How many more bytes of numbers it could hold.
    budget: Cell<usize>,
}

impl HdfFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Self::new(FileStorage::open(path).map_err(|error| unreadable(&error))?)
    }

    pub(super) fn in_memory(bytes: &[u8]) -> Result<Self> {
        Self::new(BytesStorage::new(bytes.into()))
    }

    fn new(storage: impl Storage + 'static) -> Result<Self> {
        let bytes = storage.len() as usize;
        let unpacked = bytes.saturating_mul(MOST_PACKING).max(UNWRITTEN);
        let options = OpenOptions::default().with_max_chunk_bytes(unpacked).with_chunk_cache_bytes(0);
        let file = Hdf5File::from_storage_with_options(Arc::new(storage), options);
        Ok(Self { file: file.map_err(|error| unreadable(&error))?, bytes, budget: Cell::new(unpacked) })
    }

    fn dataset(&self, name: &str) -> Result<Dataset> {
        self.file.dataset(name).map_err(|error| damaged(name, &error))
    }

    /// Refuses a part of a dataset with these `lengths` that the file cannot hold.
    fn admit(&self, dataset: &Dataset, name: &str, lengths: &[u64]) -> Result<()> {
        let count = lengths.iter().fold(1, |count: usize, &length| count.saturating_mul(length as usize));
        let bytes = count.saturating_mul(dataset.raw_element_size().map_err(|error| damaged(name, &error))?);
        // Only chunks can be packed.
        let fits = dataset.chunks().is_some() || bytes <= self.bytes.max(UNWRITTEN);
        ensure_input!(
            fits && bytes <= self.budget.get(),
            "`{name}` announces {count} numbers, more than the file holds; copy or save it again"
        );
        self.budget.set(self.budget.get() - bytes);
        Ok(())
    }

    /// All numbers of a dataset, or those of one `row`.
    fn read(&self, dataset: &Dataset, name: &str, row: Option<u64>) -> Result<Vec<f64>> {
        self.admit(dataset, name, &dataset.shape()[usize::from(row.is_some())..])?;
        let numbers = match *dataset.dtype() {
            Datatype::FloatingPoint { size: 8, .. } => converted(dataset, row, |x: f64| x),
            Datatype::FloatingPoint { size: 4, .. } => converted::<f32>(dataset, row, f64::from),
            Datatype::FixedPoint { size: 8, signed: true, .. } => converted(dataset, row, |x: i64| x as f64),
            Datatype::FixedPoint { size: 8, signed: false, .. } => converted(dataset, row, |x: u64| x as f64),
            Datatype::FixedPoint { size: 4, signed: true, .. } => converted::<i32>(dataset, row, f64::from),
            Datatype::FixedPoint { size: 4, signed: false, .. } => converted::<u32>(dataset, row, f64::from),
            Datatype::FixedPoint { size: 2, signed: true, .. } => converted::<i16>(dataset, row, f64::from),
            Datatype::FixedPoint { size: 2, signed: false, .. } => converted::<u16>(dataset, row, f64::from),
            Datatype::FixedPoint { size: 1, signed: true, .. } => converted::<i8>(dataset, row, f64::from),
            Datatype::FixedPoint { size: 1, signed: false, .. } => converted::<u8>(dataset, row, f64::from),
            _ => return Err(Error::Input(format!("`{name}` holds no plain numbers; save it as integers or floats"))),
        };
        numbers.map_err(|error| damaged(name, &error))
    }

    pub(super) fn is_integer(&self, name: &str) -> bool {
        self.dataset(name).is_ok_and(|dataset| matches!(dataset.dtype(), Datatype::FixedPoint { .. }))
    }
}

type Decoding = hdf5_reader::error::Error;

fn converted<T: H5Type>(dataset: &Dataset, row: Option<u64>, convert: impl Fn(T) -> f64) -> Result<Vec<f64>, Decoding> {
    let array = match row {
        None => dataset.read_array_uncached()?,
        Some(row) => {
            let mut part = SliceInfo::all(dataset.ndim());
            part.selections[0] = SliceInfoElem::Index(row);
            dataset.read_slice(&part)?
        }
    };
    Ok(array.into_raw_vec_and_offset().0.into_iter().map(convert).collect())
}

fn unreadable(error: &Decoding) -> Error {
    Error::Input(format!("the HDF5 file cannot be read ({error}); copy it again, or save it as a single file"))
}

fn damaged(name: &str, error: &Decoding) -> Error {
    Error::Input(format!(
        "the dataset `{name}` cannot be read ({error}); copy the file again, or save it with all numbers in itself, \
         plain or packed by gzip"
    ))
}

impl Container for HdfFile {
    fn shape(&self, name: &str) -> Option<Vec<usize>> {
        Some(self.dataset(name).ok()?.shape().iter().map(|&length| length as usize).collect())
    }

    fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.read(&self.dataset(name)?, name, None)
    }

    fn last_row(&self, name: &str) -> Result<Vec<f64>> {
        let dataset = self.dataset(name)?;
        match *dataset.shape() {
            [rows @ (1..), _] | [rows @ (1..), _, _] => self.read(&dataset, name, Some(rows - 1)),
            _ => Ok(Vec::new()),
        }
    }

    fn characters(&self, name: &str) -> Result<Vec<u8>> {
        let dataset = self.dataset(name)?;
        let is_text = matches!(dataset.dtype(), Datatype::String { size: StringSize::Fixed(1), .. });
        ensure_input!(is_text, "`{name}` holds no characters; copy or save the file again");
        self.admit(&dataset, name, dataset.shape())?;
        dataset.read_raw_bytes().map_err(|error| damaged(name, &error))
    }

    fn attribute(&self, name: &str, key: &str) -> Option<Vec<u8>> {
        Some(self.dataset(name).ok()?.attribute(key).ok()?.read_string().ok()?.into_bytes())
    }
}
