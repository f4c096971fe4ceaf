//! The indices of nodes or elements, by the numbers that a file gives them: their *tags*, or ids.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::{GRAIN, tabulate};
use halogrid_comm::{Result, ensure_input};
use rayon::prelude::*;

const EMPTY: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Ids {
    /// In the order of the file.
    pub(super) tags: Vec<u64>,
    /// The number of tags if they count up by one, as in Gmsh's own files, and else 0. Such tags need no slots.
    counted: usize,
    lowest: u64,
    /// Whether each slot stands for one tag from the lowest on. Otherwise they are a hash table with linear probing.
    is_dense: bool,
    slots: Vec<AtomicU32>,
}

impl Ids {
    /// Fails with the lowest tag that repeats.
    pub(super) fn new(tags: Vec<u64>) -> std::result::Result<Self, u64> {
        let mut ids = Self { tags, ..Self::default() };
        ids.build().map_or(Ok(ids), Err)
    }

    pub(super) fn len(&self) -> usize {
        self.tags.len()
    }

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

    /// The indices of those tags from the first to the last, in steps, that there are. It goes through the range or
    /// through the tags, whichever are fewer.
    pub(super) fn in_range(&self, range: [u32; 3], budget: &mut Budget) -> Result<impl Iterator<Item = u32> + use<'_>> {
        let [first, last, step] = range.map(u64::from);
        let steps = last.checked_sub(first).map_or(0, |span| span / step + 1);
        let (is_short, count) = (steps <= self.len() as u64, steps.min(self.len() as u64));
        budget.spend(count as usize)?;
        Ok((0..count).filter_map(move |i| {
            if is_short {
                return self.index(first + i * step);
            }
            let tag = self.tags[i as usize];
            ((first..=last).contains(&tag) && (tag - first).is_multiple_of(step)).then_some(i as u32)
        }))
    }
}

/// Bounds the work on sets, since a short line can stand for all nodes or elements, or double a set.
#[derive(Clone, Copy)]
pub(super) struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(1 << 19)
    }
}

impl Budget {
    /// Makes room for the sets of so many further nodes or elements.
    pub(super) fn allow_for(&mut self, count: usize) {
        const STEPS_PER_ITEM: usize = 200;
        self.0 += STEPS_PER_ITEM * count;
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<()> {
        ensure_input!(steps <= self.0, "the sets have about a hundred times more members than the mesh; remove some");
        self.0 -= steps;
        Ok(())
    }
}

#[test]
fn indices_follow_the_order_of_listing() {
    for listed in [[5, 6, 7, 2, 8], [0, 1, 2, 3, 4].map(|i| i + 10), [u64::MAX, 0, 1, 3, 2]] {
        let mut nodes = Ids { tags: listed.into(), ..Ids::default() };
        assert_eq!(nodes.build(), None);
        assert_eq!(listed.map(|tag| nodes.index(tag)), [0, 1, 2, 3, 4].map(Some));
        assert_eq!([4, 9].map(|tag| nodes.index(tag)), [None; 2]);
        nodes.tags.push(listed[3]);
        assert_eq!(nodes.build(), Some(listed[3]));
    }
}
