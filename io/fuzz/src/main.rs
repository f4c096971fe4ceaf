//! Gives libFuzzer's inputs to the mesh readers, and checks what they promise of a mesh that they accept.
//!
//! An input holds one file or several, with `SEPARATOR` between them. They are called 0, 1, 2 and so on. The first is
//! the mesh, which may include the others or take its arrays from them.
#![no_main]

use halogrid_io::mesh::{Listing, MeshFile};

const SEPARATOR: &[u8] = b"\n=====\n";

fn split(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut files = Vec::new();
    while let Some(end) = memchr::memmem::find(bytes, SEPARATOR) {
        files.push(&bytes[..end]);
        bytes = &bytes[end + SEPARATOR.len()..];
    }
    files.push(bytes);
    files
}

fn check(listing: &Listing) {
    let is_point = |&point: &u32| (point as usize) < listing.points.len();
    for elements in [&listing.cells, &listing.facets].into_iter().chain(&listing.marked) {
        for index in 0..elements.len() {
            assert!(elements.vertices(index).iter().all(is_point));
            assert!((elements.labels[index] as usize) < elements.groups.tags.len());
            assert_eq!(elements.shapes[index].dimension(), elements.shapes[0].dimension());
        }
    }
    assert!(listing.node_sets.iter().flat_map(|set| &set.points).all(is_point));
    assert!(listing.pairings.iter().flatten().flatten().all(is_point));
    assert!(listing.cell_arrays.iter().all(|array| array.has_items(listing.cells.len())));
    assert!(listing.point_arrays.iter().all(|array| array.has_items(listing.points.len())));
}

libfuzzer_sys::fuzz_target!(
    init: rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap(),
    |bytes: &[u8]| {
        let folder = tempfile::tempdir().unwrap();
        for (index, file) in split(bytes).into_iter().enumerate() {
            std::fs::write(folder.path().join(index.to_string()), file).unwrap();
        }
        if let Ok(MeshFile::Listed(listing)) = MeshFile::read(&folder.path().join("0"), None) {
            check(&listing);
        }
    }
);
