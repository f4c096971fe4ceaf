//! Finds the edges or the faces that cells share.
//!
//! Each use of an entity goes into the bucket of its lowest vertex. A bucket is small enough for a core's cache, and
//! there a hash table matches the uses that have the same vertices.

use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::GRAIN;
use halogrid_cell::{Connectivity, Elements, Shape, sorted_key};
use rayon::prelude::*;

use crate::buckets::{Buckets, RankedSet, atomics, into_plain};

const VERTICES_PER_BUCKET: usize = 512;

/// The shapes and the vertices of cells.
#[derive(Clone, Copy)]
pub(crate) struct Cells<'a> {
    pub(crate) shapes: &'a [Shape],
    pub(crate) vertices: &'a Connectivity,
    pub(crate) vertex_count: usize,
}

impl<'a> Cells<'a> {
    pub(crate) fn of(elements: &'a Elements, vertex_count: usize) -> Self {
        Self { shapes: &elements.shapes, vertices: &elements.connectivity, vertex_count }
    }

    /// The vertices of an entity of dimension `d`.
    #[inline(always)]
    pub(crate) fn corners(self, using: Use, d: usize) -> impl ExactSizeIterator<Item = u32> + Clone {
        let row = &self.vertices.slots[using.cell() * self.vertices.stride..];
        self.shapes[using.cell()].entities(d)[using.local()].iter().map(|&corner| row[usize::from(corner)])
    }

    /// The entities of dimension `d` in rows of `stride`, numbered as the cells first use them, and their number.
    pub(crate) fn entities(self, d: usize, stride: usize) -> (Connectivity, usize) {
        if d == 1 { Incidences::<2>::new(self, d).number(stride) } else { Incidences::<4>::new(self, d).number(stride) }
    }
}

/// A cell with one of its entities. They are ordered by cell.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Use(u32);

impl Use {
    /// A cell has up to 12 edges, which leaves 28 bits for [`MAX_CELLS`](crate::draft::MAX_CELLS).
    const LOCAL_BITS: u32 = 4;

    #[inline]
    pub(crate) fn new(cell: usize, local: usize) -> Self {
        Self((cell << Self::LOCAL_BITS | local) as u32)
    }

    #[inline]
    pub(crate) fn cell(self) -> usize {
        self.0 as usize >> Self::LOCAL_BITS
    }

    /// The entity's number in the cell.
    #[inline]
    pub(crate) fn local(self) -> usize {
        self.0 as usize % (1 << Self::LOCAL_BITS)
    }
}

/// How a cell sees its facet with these vertices turn. It changes sign, and only that, if their order is reversed.
#[inline(always)]
pub(crate) fn sense(facet: usize, mut vertices: impl Iterator<Item = u32>) -> i8 {
    let sign = |is_positive: bool| if is_positive { 1 } else { -1 };
    match std::array::from_fn(|_| vertices.next()) {
        [Some(a), Some(b), Some(c), Some(d)] => {
            let cycle = [a, b, c, d];
            let lowest = (1..4).fold(0, |lowest, i| if cycle[i] < cycle[lowest] { i } else { lowest });
            let [next, opposite, previous] = [1, 2, 3].map(|step| cycle[(lowest + step) % 4]);
            sign(next < previous) * (1 + i8::from(next < opposite) + i8::from(previous < opposite))
        }
        [Some(a), Some(b), Some(c), None] => sign((a < b) ^ (b < c) ^ (c < a)),
        [Some(a), Some(b), ..] => sign(a < b),
        _ => sign(facet == 0),
    }
}

/// A set of at most `N` vertices, and its uses.
#[derive(Clone, Copy)]
pub(crate) struct Entity<const N: usize> {
    pub(crate) key: [u32; N],
    pub(crate) uses: u32,
    pub(crate) first: Use,
    pub(crate) last: Use,
    /// The sum of the [`sense`] of its uses.
    senses: i8,
}

impl<const N: usize> Entity<N> {
    /// Whether the two cells of a facet see it turn in opposite senses.
    pub(crate) fn is_opposed(&self) -> bool {
        self.senses == 0
    }
}

/// All uses of the entities of one dimension, which have at most `N` vertices.
pub(crate) struct Incidences<'a, const N: usize> {
    cells: Cells<'a>,
    d: usize,
    uses: Buckets<Use>,
}

impl<'a, const N: usize> Incidences<'a, N> {
    pub(crate) fn new(cells: Cells<'a>, d: usize) -> Self {
        Self::among(cells, d, |_| true)
    }

    /// Only of the entities whose lowest vertex `is_wanted`.
    pub(crate) fn among(cells: Cells<'a>, d: usize, is_wanted: impl Fn(u32) -> bool + Sync) -> Self {
        // The last bucket also takes the vertices that no longer exist.
        let last = cells.vertex_count / VERTICES_PER_BUCKET;
        let uses = Buckets::new(cells.shapes.len(), last + 1, |run, listed| {
            for cell in run {
                let shape = cells.shapes[cell];
                let row = cells.vertices.row(cell, shape, 0);
                for (local, corners) in shape.entities(d).iter().enumerate() {
                    let lowest = corners.iter().map(|&corner| row[usize::from(corner)]).fold(u32::MAX, u32::min);
                    if is_wanted(lowest) {
                        listed.push((last.min(lowest as usize / VERTICES_PER_BUCKET) as u32, Use::new(cell, local)));
                    }
                }
            }
        });
        Self { cells, d, uses }
    }

    /// Cells with the same number of vertices have corresponding buckets.
    pub(crate) fn buckets(&self) -> impl IndexedParallelIterator<Item = Bucket<N>> {
        self.uses.all().map(|uses| Bucket::new(uses, self.cells, self.d))
    }

    /// The uses of the entities that have only one, in no particular order.
    pub(crate) fn lone(&self) -> Vec<Use> {
        let lone = |bucket: Bucket<N>| bucket.entities.into_iter().filter(|entity| entity.uses == 1);
        self.buckets().flat_map_iter(lone).map(|entity| entity.first).collect()
    }

    fn number(self, stride: usize) -> (Connectivity, usize) {
        let place = |using: Use| using.cell() * stride + using.local();
        let firsts = atomics(self.cells.shapes.len() * stride, 0);
        self.buckets().for_each(|bucket| {
            bucket.uses().for_each(|(using, entity)| firsts[place(using)].store(place(entity.first) as u32, Relaxed));
        });
        let mut slots = into_plain(firsts);
        let firsts = RankedSet::new(slots.len(), |place| slots[place] as usize == place);
        slots.par_iter_mut().with_min_len(GRAIN).for_each(|slot| *slot = firsts.below(*slot));
        (Connectivity { stride, slots }, firsts.len())
    }
}

/// The entities whose lowest vertices lie in one range.
pub(crate) struct Bucket<const N: usize> {
    /// In the order of their first uses.
    pub(crate) entities: Vec<Entity<N>>,
    uses: Vec<Use>,
    /// For each use, the index of its entity.
    used: Vec<u32>,
    /// Indices of entities, with linear probing.
    table: Vec<u32>,
}

impl<const N: usize> Bucket<N> {
    fn new(uses: Vec<Use>, cells: Cells, d: usize) -> Self {
        // In a loop of their own, the loads of the vertices overlap.
        let describe = |&using: &Use| {
            let corners = cells.corners(using, d);
            (sorted_key(corners.clone()), sense(using.local(), corners))
        };
        let keys = Vec::from_iter(uses.iter().map(describe));
        let (entities, used) = (Vec::with_capacity(uses.len()), Vec::with_capacity(uses.len()));
        let table = vec![u32::MAX; (3 * uses.len()).next_power_of_two()];
        let mut bucket = Self { entities, uses: Vec::new(), used, table };
        for (&using, (key, sense)) in uses.iter().zip(keys) {
            let slot = bucket.slot(&key);
            if let Some(entity) = bucket.entities.get_mut(bucket.table[slot] as usize) {
                (entity.uses, entity.last, entity.senses) = (entity.uses + 1, using, entity.senses.wrapping_add(sense));
            } else {
                bucket.table[slot] = bucket.entities.len() as u32;
                bucket.entities.push(Entity { key, uses: 1, first: using, last: using, senses: sense });
            }
            bucket.used.push(bucket.table[slot]);
        }
        Self { uses, ..bucket }
    }

    /// The slot of the table that has this key, or else the empty one that would get it.
    #[inline(always)]
    fn slot(&self, key: &[u32; N]) -> usize {
        let hash =
            key.iter().fold(0, |hash: u64, &vertex| (hash ^ u64::from(vertex)).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mask = self.table.len() - 1;
        let mut slot = (hash >> 32) as usize & mask;
        while self.entities.get(self.table[slot] as usize).is_some_and(|entity| entity.key != *key) {
            slot = (slot + 1) & mask;
        }
        slot
    }

    pub(crate) fn find(&self, key: &[u32; N]) -> Option<&Entity<N>> {
        self.entities.get(self.table[self.slot(key)] as usize)
    }

    /// All uses, ascending, each with its entity.
    pub(crate) fn uses(&self) -> impl Iterator<Item = (Use, &Entity<N>)> {
        self.uses.iter().zip(&self.used).map(|(&using, &index)| (using, &self.entities[index as usize]))
    }
}
