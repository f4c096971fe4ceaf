//! Regular grids for finite differences, shared out in bricks.

use std::fmt;

use halogrid_comm::{BrickLayout, Comm, Layout, Result, ensure_input};

/// The NX × NY × NZ interior points of the unit cube, spread over ranks. Cloning it is cheap.
///
/// Point `[i, j, k]` lies at `(i + 1) / (NX + 1)` along x, and so on. Nothing is stored for a point.
#[derive(Clone)]
pub struct Grid(BrickLayout);

impl Grid {
    /// A grid of `[NX, NY, NZ]` points. Each rank gets one brick, cut so that the least area lies between them.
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
            BrickLayout::new(comm, shape, ranks).map(Self)
        })
    }

    /// The ranks that share the grid.
    pub fn comm(&self) -> &Comm {
        self.layout().comm()
    }

    /// The number of points along each axis.
    pub fn shape(&self) -> [usize; 3] {
        self.0.shape()
    }

    /// The distance between neighbours along each axis.
    pub fn spacing(&self) -> [f64; 3] {
        self.shape().map(|points| 1.0 / (points + 1) as f64)
    }

    /// Who owns which ids.
    pub fn layout(&self) -> &Layout {
        self.0.layout()
    }

    /// Who owns which points.
    pub fn bricks(&self) -> &BrickLayout {
        &self.0
    }

    /// The global id of any point.
    #[inline]
    pub fn id(&self, index: [usize; 3]) -> u64 {
        self.0.id(index)
    }

    /// The global id of a point, and how many consecutive ids run from it along x in its brick.
    #[inline]
    pub fn row_from(&self, index: [usize; 3]) -> (u64, usize) {
        let (first, brick) = self.0.brick_of(index);
        (first + brick.number(index) as u64, brick.origin[0] + brick.shape[0] - index[0])
    }

    /// The index of one of this rank's points, counted from 0.
    #[inline]
    pub fn index(&self, slot: usize) -> [usize; 3] {
        self.0.own().point(slot)
    }
}

impl fmt::Debug for Grid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Grid").field("shape", &self.shape()).finish()
    }
}
