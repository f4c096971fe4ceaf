//! The places of nodes, by their tags.

use std::collections::HashMap;
use std::ops::Range;

/// Gmsh mostly counts its nodes through, so only those after the first break need a table.
#[derive(Default)]
pub(super) struct NodeIndices {
    counted: Range<u64>,
    others: HashMap<u64, u32>,
}

impl NodeIndices {
    /// Gives the next place to a tag, unless that has one.
    pub(super) fn insert(&mut self, tag: u64) -> bool {
        if self.place(tag).is_some() {
            return false;
        }
        if self.counted.is_empty() {
            self.counted = tag..tag;
        }
        if self.others.is_empty() && tag == self.counted.end && tag < u64::MAX {
            self.counted.end += 1;
        } else {
            self.others.insert(tag, (self.counted.end - self.counted.start) as u32 + self.others.len() as u32);
        }
        true
    }

    pub(super) fn place(&self, tag: u64) -> Option<u32> {
        if self.counted.contains(&tag) {
            Some((tag - self.counted.start) as u32)
        } else {
            self.others.get(&tag).copied()
        }
    }
}

#[test]
fn places_follow_the_order_of_listing() {
    for listed in [[5, 6, 7, 2, 8], [u64::MAX, 0, 1, 3, 2]] {
        let mut tags = NodeIndices::default();
        assert!(listed.iter().all(|&tag| tags.insert(tag)) && !listed.iter().any(|&tag| tags.insert(tag)));
        assert_eq!((listed.map(|tag| tags.place(tag)), tags.place(4)), ([0, 1, 2, 3, 4].map(Some), None));
    }
}
