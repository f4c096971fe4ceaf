//! Gives libFuzzer's inputs to the mesh readers, and checks what they promise of a mesh that they accept.
#![no_main]

use halogrid_io::mesh::{Listing, MeshFile};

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
        if let Ok(MeshFile::Listed(listing)) = MeshFile::parse("input", bytes) {
            check(&listing);
        }
    }
);
