//! A check of HDF5's global heap, which holds the texts of a file. The library never returns from a heap in which
//! an object has no size, as after a crash that left a block of zeros.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The bytes of a text's reference (length, address of a collection, index), and of a header in the heap.
const REFERENCE: usize = 16;
const HEADER: u64 = 16;

/// Fails unless the library can walk through the collections to which a dataset of texts refers.
pub(super) fn check_texts(dataset: &hdf5::Dataset) -> io::Result<()> {
    let Some(offset) = dataset.offset() else { return Ok(()) };
    let file = File::open(dataset.filename())?;
    if dataset.size() as u64 > file.metadata()?.len() / REFERENCE as u64 {
        return Err(io::Error::other("it is larger than its file"));
    }
    let mut references = vec![0; dataset.size() * REFERENCE];
    file.read_exact_at(&mut references, offset)?;
    let collections = BTreeSet::from_iter(references.chunks(REFERENCE).map(|reference| integer(&reference[4..12])));
    collections.into_iter().try_for_each(|address| check_collection(&file, address))
}

fn check_collection(file: &File, address: u64) -> io::Result<()> {
    let broken = || io::Error::other("the heap of its texts is broken");
    let mut header = [0; HEADER as usize];
    file.read_exact_at(&mut header, address)?;
    if !header.starts_with(b"GCOL") {
        return Err(broken());
    }
    let (length, mut at) = (integer(&header[8..]), HEADER);
    while at + HEADER <= length {
        file.read_exact_at(&mut header, address + at)?;
        let (index, size) = (integer(&header[..2]), integer(&header[8..]));
        if size > length - at {
            return Err(broken());
        }
        // Object 0 is the free space, whose size includes its header.
        let step = if index == 0 { size } else { HEADER + size.next_multiple_of(8) };
        if step < HEADER {
            return Err(broken());
        }
        at += step;
    }
    Ok(())
}

fn integer(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
