//! XDMF's `DataItem`s: arrays in the XML itself, in HDF5 files or in raw files.

use halogrid_comm::{Error, Result, ensure_input};

use crate::mesh::numbers::{self, NumberType};
use crate::mesh::xml::{Node, unescaped};
use crate::mesh::{Files, files};

pub(super) struct Item {
    pub(super) values: Vec<f64>,
    pub(super) is_integer: bool,
}

/// The values of the first `DataItem` in an element.
pub(super) fn first(parent: &Node, files: &Files) -> Result<Item> {
    let missing = || Error::Input("this element has no `DataItem` of its own; save the file with meshio".into());
    read(parent.all("DataItem").next().ok_or_else(missing)?, files)
}

/// Whether a `DataItem` is an array, and not made of others.
pub(super) fn is_plain(item: &Node) -> bool {
    item.get("Reference").is_empty() && ["", "Uniform"].iter().any(|kind| item.has("ItemType", kind))
}

pub(super) fn read(item: &Node, files: &Files) -> Result<Item> {
    ensure_input!(
        is_plain(item),
        "references, hyperslabs and functions of arrays are not supported; save the file with meshio or ParaView"
    );
    let size = item.count("Precision").filter(|size| [1, 2, 4, 8].contains(size));
    let number = match &[item.get("NumberType"), item.get("DataType")].concat().to_ascii_lowercase()[..] {
        b"int" => NumberType::Signed(size.unwrap_or(4)),
        b"uint" => NumberType::Unsigned(size.unwrap_or(4)),
        b"char" => NumberType::Signed(1),
        b"uchar" => NumberType::Unsigned(1),
        _ => NumberType::Float(if size == Some(8) { 8 } else { 4 }),
    };
    let lengths = numbers::reals(item.get("Dimensions")).filter(|lengths| !lengths.is_empty());
    let count = lengths.map(|lengths| lengths.iter().product::<f64>() as usize);
    let found = if item.has("Format", "HDF") {
        from_hdf5(&unescaped(item.text), files)?
    } else if item.has("Format", "Binary") {
        let name = unescaped(item.text);
        let bytes = files::read(&files.find(&name)?)
            .map_err(|error| Error::Input(format!("`{name}` cannot be read: {error}; check its permissions")))?;
        let bytes = bytes.get(item.count("Seek").unwrap_or(0)..).unwrap_or_default();
        let len = bytes.len().min(count.unwrap_or(usize::MAX).saturating_mul(number.size()));
        Item { values: number.decode(&bytes[..len], item.has("Endian", "Big")), is_integer: number.is_integer() }
    } else {
        let values = numbers::reals(item.text);
        let values = values.ok_or_else(|| Error::Input("this array holds more than numbers; correct it".into()))?;
        Item { values, is_integer: number.is_integer() }
    };
    let len = found.values.len();
    ensure_input!(
        count.is_none_or(|count| count == len),
        "this array has {len} numbers, which is not what its `Dimensions` announce; copy or save the files again"
    );
    Ok(found)
}

/// From `FILE:/DATASET`.
#[cfg(feature = "hdf5")]
fn from_hdf5(place: &str, files: &Files) -> Result<Item> {
    use crate::mesh::exodus::Container;
    use crate::mesh::hdf::HdfFile;
    let parts = place.find(":/").map(|colon| (&place[..colon], &place[colon + 1..])).or(place.rsplit_once(':'));
    let (name, dataset) = parts.ok_or_else(|| Error::Input(format!("`{place}` is no dataset; give FILE:/DATASET")))?;
    let path = files.find(name)?;
    let read = || HdfFile::open(&path).and_then(|file| Ok((file.numbers(dataset)?, file.is_integer(dataset))));
    let (values, is_integer) = read().map_err(|error| Error::Input(format!("{name}: {error}")))?;
    Ok(Item { values, is_integer })
}

#[cfg(not(feature = "hdf5"))]
fn from_hdf5(place: &str, _: &Files) -> Result<Item> {
    Err(Error::Input(format!("`{place}` is in an HDF5 file; build Halogrid with the feature `hdf5`")))
}
