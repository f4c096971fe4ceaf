//! Regular grids for finite differences, shared out in bricks.

use std::fmt;
use std::sync::Arc;

use halogrid_cell::lattice::indices;
use halogrid_comm::{Comm, Layout, Result, ensure_input};
use metis::Idx;

use crate::partition::Graph;

/// With this many bricks a rank, the ranks differ in size by a few percent.
const BRICKS_PER_RANK: usize = 64;

/// The NX × NY × NZ interior points of the unit cube, spread over ranks. Cloning it is cheap.
///
/// Point `[i, j, k]` lies at `(i + 1) / (NX + 1)` along x, and so on. Nothing is stored for a point.
#[derive(Clone)]
pub struct Grid {
    layout: Layout,
    tiling: Tiling,
    /// The id of the first point of every brick.
    first_ids: Arc<[u64]>,
    owned: Arc<[Brick]>,
}

/// A box of points with one owner, numbered consecutively with x running fastest.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Brick {
    /// The index of its first point.
    pub origin: [usize; 3],
    /// Its number of points along each axis.
    pub shape: [usize; 3],
    /// The slot of its first point.
    pub first_slot: usize,
}

/// Bricks of equal widths, but for those that the grid's end cuts short.
#[derive(Clone, Copy)]
struct Tiling {
    shape: [usize; 3],
    widths: [usize; 3],
    counts: [usize; 3],
}

fn volume(shape: [usize; 3]) -> usize {
    shape.iter().product()
}

#[inline]
fn lexicographic([i, j, k]: [usize; 3], [nx, ny, _]: [usize; 3]) -> usize {
    i + nx * (j + ny * k)
}

impl Tiling {
    /// Halves the bricks along their longest axis until there are `wanted`, or single points.
    fn new(shape: [usize; 3], wanted: usize) -> Self {
        let (mut widths, mut counts) = (shape, [1; 3]);
        while volume(counts) < wanted.min(volume(shape)) {
            let axis = (0..3).max_by_key(|&axis| widths[axis]).unwrap_or(0);
            widths[axis] = widths[axis].div_ceil(2);
            counts[axis] = shape[axis].div_ceil(widths[axis]);
        }
        Self { shape, widths, counts }
    }

    /// The origin and the shape of the brick at `place`.
    #[inline]
    fn brick(&self, place: [usize; 3]) -> ([usize; 3], [usize; 3]) {
        let origin = [0, 1, 2].map(|axis| place[axis] * self.widths[axis]);
        (origin, [0, 1, 2].map(|axis| self.widths[axis].min(self.shape[axis] - origin[axis])))
    }

    /// The owner of each brick. Bricks weigh as their volumes, and links as the walls between.
    fn split(&self, ranks: usize) -> Result<Vec<u32>> {
        // Weights are percentages of a full brick, and of its largest wall, to fit 32 bits.
        let weight = |part: usize, full: usize| (100.0 * part as f64 / full as f64).ceil() as Idx;
        let full = volume(self.widths);
        let largest_wall = self.widths.iter().map(|width| full / width).fold(1, usize::max);
        let mut graph = Graph { starts: vec![0], neighbours: Vec::new() };
        let (mut volumes, mut walls) = (Vec::new(), Vec::new());
        for place in indices(self.counts) {
            let (_, shape) = self.brick(place);
            volumes.push(weight(volume(shape), full));
            for (axis, step) in (0..3).flat_map(|axis| [(axis, -1), (axis, 1)]) {
                let mut next = place;
                next[axis] = place[axis].wrapping_add_signed(step);
                if next[axis] < self.counts[axis] {
                    graph.neighbours.push(lexicographic(next, self.counts) as Idx);
                    walls.push(weight(volume(shape) / shape[axis], largest_wall));
                }
            }
            graph.starts.push(graph.neighbours.len() as Idx);
        }
        graph.split(ranks, Some([&volumes, &walls]))
    }
}

impl Grid {
    /// A grid of `[NX, NY, NZ]` points. METIS shares out its bricks; on one rank it is one brick.
    pub fn new(comm: &Comm, shape: [usize; 3]) -> Result<Self> {
        comm.together(|| {
            let ([nx, ny, nz], ranks) = (shape, comm.size());
            ensure_input!(
                !shape.contains(&0),
                "a grid of {nx} x {ny} x {nz} points is empty; give it at least 1 point a side"
            );
            ensure_input!(
                nx.saturating_mul(ny).saturating_mul(nz) / ranks <= Layout::MAX_OWNED,
                "a grid of {nx} x {ny} x {nz} points is more than the limit of {} a rank; use \
                 fewer points or more ranks",
                Layout::MAX_OWNED
            );
            let tiling = Tiling::new(shape, if ranks == 1 { 1 } else { BRICKS_PER_RANK * ranks });
            let owners = comm.broadcast(|| tiling.split(ranks))?;

            let (mut sizes, mut first_slots, mut owned) = (vec![0; ranks], Vec::new(), Vec::new());
            for (place, &owner) in indices(tiling.counts).zip(&owners) {
                let ((origin, shape), first_slot) = (tiling.brick(place), sizes[owner as usize]);
                sizes[owner as usize] += volume(shape);
                first_slots.push(first_slot as u64);
                if owner as usize == comm.rank() {
                    owned.push(Brick { origin, shape, first_slot });
                }
            }
            let layout = Layout::new(comm, sizes[comm.rank()])?;
            let first_id = |(slot, &owner)| layout.range_of(owner as usize).start + slot;
            let first_ids = first_slots.into_iter().zip::<&[u32]>(&owners).map(first_id).collect();
            Ok(Self { layout, tiling, first_ids, owned: owned.into() })
        })
    }

    /// The ranks that share the grid.
    pub fn comm(&self) -> &Comm {
        self.layout.comm()
    }

    /// The number of points along each axis.
    pub fn shape(&self) -> [usize; 3] {
        self.tiling.shape
    }

    /// The distance between neighbours along each axis.
    pub fn spacing(&self) -> [f64; 3] {
        self.shape().map(|points| 1.0 / (points + 1) as f64)
    }
}

#[doc(hidden)]
impl Grid {
    /// Who owns which points.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// This rank's bricks, in the order of their slots.
    pub fn bricks(&self) -> &[Brick] {
        &self.owned
    }

    /// The global id of any point.
    #[inline]
    pub fn id(&self, index: [usize; 3]) -> u64 {
        self.row_from(index).0
    }

    /// The global id of a point, and how many consecutive ids run from it along x in its brick.
    #[inline]
    pub fn row_from(&self, index: [usize; 3]) -> (u64, usize) {
        let place = [0, 1, 2].map(|axis| index[axis] / self.tiling.widths[axis]);
        let (origin, shape) = self.tiling.brick(place);
        let inside = [0, 1, 2].map(|axis| index[axis] - origin[axis]);
        let first = self.first_ids[lexicographic(place, self.tiling.counts)];
        (first + lexicographic(inside, shape) as u64, shape[0] - inside[0])
    }

    /// The index of the owned point in `slot`.
    #[inline]
    pub fn index(&self, slot: usize) -> [usize; 3] {
        let brick = &self.owned[self.owned.partition_point(|brick| brick.first_slot <= slot) - 1];
        let (inside, [nx, ny, _], [i, j, k]) = (slot - brick.first_slot, brick.shape, brick.origin);
        [i + inside % nx, j + inside / nx % ny, k + inside / nx / ny]
    }
}

impl fmt::Debug for Grid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Grid").field("shape", &self.shape()).finish()
    }
}
