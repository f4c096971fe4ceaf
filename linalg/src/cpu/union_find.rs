//! Disjoint sets that many threads may join at once.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::tabulate;

/// The parent of each item. It is lower than its child, so a set's root is its lowest item, whichever threads joined it.
pub struct UnionFind(Vec<AtomicU32>);

impl UnionFind {
    /// Each of `count` items is alone.
    pub fn new(count: usize) -> Self {
        Self(tabulate(count, |item| AtomicU32::new(item as u32)))
    }

    /// Joins the sets of some items.
    #[inline]
    pub fn join(&self, items: impl Iterator<Item = u32>) {
        items.reduce(|mut a, mut b| {
            // Most items have been joined already, and hang right under their root.
            if self.0[b as usize].load(Relaxed) == a {
                return a;
            }
            loop {
                (a, b) = (self.root(a), self.root(b));
                let (low, high) = (a.min(b), a.max(b));
                if low == high || self.0[high as usize].compare_exchange(high, low, Relaxed, Relaxed).is_ok() {
                    return low;
                }
            }
        });
    }

    /// The root of each item.
    pub fn roots(self) -> Vec<u32> {
        tabulate(self.0.len(), |item| self.root(item as u32))
    }

    /// It halves the path that it walks.
    #[inline]
    fn root(&self, mut item: u32) -> u32 {
        loop {
            let parent = self.0[item as usize].load(Relaxed);
            let grandparent = self.0[parent as usize].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            self.0[item as usize].store(grandparent, Relaxed);
            item = grandparent;
        }
    }
}
