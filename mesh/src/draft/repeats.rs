//! Elements that have the same vertices. Gmsh 2.2 lists an element once for each of its groups.

use std::collections::HashMap;

use halogrid_cell::{Elements, sorted_key};
use rayon::prelude::*;

use crate::buckets::Buckets;
use crate::mix;

const ELEMENTS_PER_BUCKET: usize = 1 << 13;

/// Keeps the first of each set of such elements, with the tags of all. Returns the others, each as [the first, itself].
pub(crate) fn merge_repeats(elements: &mut Elements) -> Vec<[u32; 2]> {
    let repeats = find_repeats(elements);
    let mut unions = HashMap::new();
    for same in repeats.chunk_by(|a, b| a[0] == b[0]) {
        let first = same[0][0] as usize;
        let others = same.iter().map(|&[_, other]| elements.labels[other as usize]);
        let labels = Vec::from_iter(others.chain([elements.labels[first]]));
        let union = unions.entry(labels).or_insert_with_key(|labels| elements.groups.union(labels.iter().copied()));
        elements.labels[first] = *union;
    }
    elements.remove(&Vec::from_iter(repeats.iter().map(|&[_, other]| other)));
    repeats
}

/// Each element that repeats an earlier one, as [the first, itself], ascending. Only those with the same hash of their
/// vertices are compared.
fn find_repeats(elements: &Elements) -> Vec<[u32; 2]> {
    let count = elements.len().div_ceil(ELEMENTS_PER_BUCKET);
    let buckets = Buckets::new(elements.len(), count, |run, listed| {
        listed.extend(run.map(|index| {
            let hash = elements.vertices(index).iter().map(|&vertex| mix(0, vertex.into())).fold(0, u64::wrapping_add);
            let bucket = ((hash >> 32) * count as u64) >> 32;
            (bucket as u32, hash << 32 | index as u64)
        }));
    });
    let repeats_in = |mut bucket: Vec<u64>| {
        bucket.sort_unstable();
        let keyed =
            |&item: &u64| (sorted_key::<8>(elements.vertices(item as u32 as usize).iter().copied()), item as u32);
        let alike = bucket.chunk_by(|a, b| a >> 32 == b >> 32).filter(|alike| alike.len() > 1);
        let mut keys = Vec::from_iter(alike.flatten().map(keyed));
        keys.sort_unstable();
        let sets = keys.chunk_by(|a, b| a.0 == b.0);
        Vec::from_iter(sets.flat_map(|same| same[1..].iter().map(|other| [same[0].1, other.1])))
    };
    let mut repeats = buckets.all().map(repeats_in).collect::<Vec<_>>().concat();
    repeats.sort_unstable();
    repeats
}
