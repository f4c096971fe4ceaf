//! The indices of nodes, by their tags.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::{GRAIN, tabulate};
use halogrid_comm::Result;
use rayon::prelude::*;

use super::input::Input;

const EMPTY: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct NodeIndices {
    /// In the order of the file.
    pub(super) tags: Vec<u64>,
    /// The number of tags if they count up by one, as in Gmsh's own files, and else 0. Such tags need no slots.
    counted: usize,
    lowest: u64,
    /// Whether each slot stands for one tag from the lowest on. Otherwise they are a hash table with linear probing.
    is_dense: bool,
    slots: Vec<AtomicU32>,
}

impl NodeIndices {
    /// Enters all the tags. Returns the lowest one that repeats, if any does.
    pub(super) fn build(&mut self) -> Option<u64> {
        let (count, tags) = (self.tags.len(), self.tags.par_iter().with_min_len(GRAIN).copied());
        let (lowest, highest) = (tags.clone().min()?, tags.clone().max()?);
        let is_counted = tags.clone().enumerate().all(|(index, tag)| tag - lowest == index as u64);
        (self.lowest, self.is_dense) = (lowest, highest - lowest < 4 * count as u64);
        if is_counted {
            (self.counted, self.slots) = (count, Vec::new());
            return None;
        }
        let slots = if self.is_dense { (highest - lowest) as usize + 1 } else { 3 * count };
        (self.counted, self.slots) = (0, tabulate(slots, |_| AtomicU32::new(EMPTY)));
        let repeats = tags.enumerate().filter(|&(index, tag)| {
            let mut slot = self.first_slot(tag);
            while let Err(other) = self.slots[slot].compare_exchange(EMPTY, index as u32, Relaxed, Relaxed) {
                if self.tags[other as usize] == tag {
                    return true;
                }
                slot = (slot + 1) % slots;
            }
            false
        });
        repeats.map(|(_, tag)| tag).min()
    }

    #[inline]
    fn first_slot(&self, tag: u64) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        if self.is_dense {
            return tag.wrapping_sub(self.lowest) as usize;
        }
        let spread = tag.wrapping_mul(GOLDEN_RATIO);
        let hash = (spread ^ spread >> 32).wrapping_mul(GOLDEN_RATIO);
        ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize
    }

    #[inline]
    pub(super) fn index(&self, tag: u64) -> Option<u32> {
        let mut slot = self.first_slot(tag);
        if slot < self.counted {
            return Some(slot as u32);
        }
        loop {
            let index = Some(self.slots.get(slot)?.load(Relaxed)).filter(|&index| index != EMPTY)?;
            if self.is_dense || self.tags[index as usize] == tag {
                return Some(index);
            }
            slot = (slot + 1) % self.slots.len();
        }
    }

    /// The index of the node whose tag comes next.
    #[inline(always)]
    pub(super) fn read(&self, input: &mut Input, user: impl Fn() -> String) -> Result<u32> {
        let tag = input.size("a node's tag")?;
        let unknown = || input.scanner.error(format!("{} uses node {tag}; list that in `$Nodes` before", user()));
        self.index(tag).ok_or_else(unknown)
    }
}

#[test]
fn indices_follow_the_order_of_listing() {
    for listed in [[5, 6, 7, 2, 8], [0, 1, 2, 3, 4].map(|i| i + 10), [u64::MAX, 0, 1, 3, 2]] {
        let mut nodes = NodeIndices { tags: listed.into(), ..NodeIndices::default() };
        assert_eq!(nodes.build(), None);
        assert_eq!(listed.map(|tag| nodes.index(tag)), [0, 1, 2, 3, 4].map(Some));
        assert_eq!([4, 9].map(|tag| nodes.index(tag)), [None; 2]);
        nodes.tags.push(listed[3]);
        assert_eq!(nodes.build(), Some(listed[3]));
    }
}
