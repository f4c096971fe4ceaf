//! Finding the cells that hold a point: trees of boxes offer cells, and Newton's method tries them.
//!
//! Neighbours in the order of the cells lie near each other. So one tree holds the boxes of *runs* of cells, and a run
//! gets a tree of its own cells when a point first falls into it. A few points then cost little in a large mesh.

mod inverse;
mod wall;

use std::ops::Range;
use std::sync::OnceLock;

use halogrid_comm::{Comm, Result};
use halogrid_mesh::{BoundingBox, BoxTree, Mesh, Shape};
use rayon::prelude::*;

pub use self::inverse::Image;
pub(crate) use self::inverse::Inverse;
use crate::geometry::{CellMap, Point, bounds, centre};
use crate::space::runs;

/// How far outside a cell a point may lie, as a share of the cell's size.
pub const SLACK: f64 = 1e-7;

/// The cells of a run.
const RUN: usize = 256;

/// Cells in which points can be located.
pub trait Cells: Sync {
    /// How many there are.
    fn count(&self) -> usize;
    /// The reference cell of one.
    fn shape(&self, cell: usize) -> Shape;
    /// A box around some.
    fn bounds(&self, cells: Range<usize>) -> BoundingBox;
    /// The map of the reference cell onto one.
    fn map(&self, cell: usize) -> impl Fn(Point) -> Image;
}

/// A point of a cell.
#[derive(Clone, Copy)]
pub struct Place {
    /// The cell's index.
    pub cell: usize,
    /// The point of its reference cell.
    pub at: Point,
}

/// Finds the places of points.
pub struct Locator<C> {
    cells: C,
    /// By this share of its size, each box is wider on all sides than what it holds.
    margin: f64,
    runs: BoxTree,
    within_runs: Vec<OnceLock<BoxTree>>,
}

impl<C: Cells> Locator<C> {
    /// For points in these cells.
    pub fn new(cells: C) -> Self {
        Self::with_margin(cells, 4.0 * SLACK)
    }

    /// For points that may also lie outside a cell, by this share of its size.
    pub(crate) fn with_margin(cells: C, margin: f64) -> Self {
        let boxes: Vec<_> = runs(cells.count(), RUN).map(|run| widened(cells.bounds(run), margin)).collect();
        let within_runs = boxes.iter().map(|_| OnceLock::new()).collect();
        Self { cells, margin, runs: BoxTree::new(boxes), within_runs }
    }

    /// A box around all points that it can find.
    pub(crate) fn bounds(&self) -> BoundingBox {
        let boxes = (0..self.within_runs.len()).map(|run| self.runs.item(run));
        BoundingBox::around(boxes.flat_map(|bounds| [bounds.low, bounds.high]))
    }

    /// The places of a point in all cells that hold it, in the order of the cells.
    pub fn all(&self, point: Point) -> impl Iterator<Item = Place> {
        let near = self.near(BoundingBox::around([point]));
        near.filter_map(move |cell| self.place(cell, &self.inverse(cell), point))
    }

    /// A place for each point that a cell holds. Points often come in runs that share a cell, so the cell of the point
    /// before is tried first.
    pub fn find(&self, points: &[Point]) -> Vec<Option<Place>> {
        let mut last = None;
        let find = |&point: &Point| {
            let spot = BoundingBox::around([point]);
            if let Some((cell, inverse)) = &last
                && self.run(cell / RUN).item(cell % RUN).meets(&spot)
                && let Some(place) = self.place(*cell, inverse, point)
            {
                return Some(place);
            }
            self.near(spot).find_map(|cell| {
                let inverse = self.inverse(cell);
                let place = self.place(cell, &inverse, point)?;
                last = Some((cell, inverse));
                Some(place)
            })
        };
        points.iter().map(find).collect()
    }

    /// The place in the cell that a point is the least outside of, and by what share of that cell's size.
    pub(crate) fn nearest(&self, point: Point) -> Option<(f64, Place)> {
        let mut best: Option<(f64, Place)> = None;
        for cell in self.near(BoundingBox::around([point])) {
            let Some(at) = self.inverse(cell).of(&point.into()).map(Point::from) else { continue };
            let excess = self.cells.shape(cell).excess(at);
            if excess <= SLACK {
                return Some((0.0, Place { cell, at }));
            }
            if best.is_none_or(|(least, _)| excess < least) {
                best = Some((excess, Place { cell, at }));
            }
        }
        best
    }

    /// For each point, its places in [all](Self::all) of this rank's cells that hold it. A point of a curved wall that
    /// lies beyond the wall's flat faces is moved onto them. That ends at the first point that is truly outside.
    ///
    /// All ranks give the same points.
    pub fn on_ranks(&self, comm: &Comm, points: &[Point]) -> Result<Located> {
        let mut places: Vec<Vec<_>> = points.par_iter().map(|&point| self.all(point).collect()).collect();
        let mut is_inside = on_any_rank(comm, places.iter().map(|own| !own.is_empty()).collect())?;
        let mut surroundings = None;
        for (index, is_inside) in is_inside.iter_mut().enumerate().filter(|(_, is_inside)| !**is_inside) {
            let surroundings = surroundings.get_or_insert_with(|| wall::Surroundings::new(&self.cells));
            let way = surroundings.way_in(comm, points[index])?;
            let are_found = on_any_rank(comm, way.iter().map(|&point| self.all(point).next().is_some()).collect())?;
            let Some(first) = are_found.iter().position(|&is_found| is_found) else { break };
            (places[index], *is_inside) = (self.all(way[first]).collect(), true);
        }
        Ok(Located { places, outside: is_inside.iter().position(|is_inside| !is_inside) })
    }

    /// The cells whose boxes meet `bounds`, in their order.
    fn near(&self, bounds: BoundingBox) -> impl Iterator<Item = usize> {
        let in_run = move |run| self.run(run).meeting(&bounds).into_iter().map(move |cell| run * RUN + cell);
        self.runs.meeting(&bounds).into_iter().flat_map(in_run)
    }

    fn run(&self, run: usize) -> &BoxTree {
        self.within_runs[run].get_or_init(|| {
            let cells = run * RUN..self.cells.count().min((run + 1) * RUN);
            BoxTree::new(cells.map(|cell| widened(self.cells.bounds(cell..cell + 1), self.margin)).collect())
        })
    }

    fn inverse(&self, cell: usize) -> Inverse<impl Fn(Point) -> Image> {
        let shape = self.cells.shape(cell);
        Inverse::new(self.cells.map(cell), shape.dimension(), centre(shape))
    }

    fn place(&self, cell: usize, inverse: &Inverse<impl Fn(Point) -> Image>, point: Point) -> Option<Place> {
        let at = inverse.of(&point.into())?.into();
        self.cells.shape(cell).contains(at, SLACK + inverse.round_off).then_some(Place { cell, at })
    }
}

/// Where some points lie.
pub struct Located {
    /// For each point, its places in this rank's cells.
    pub places: Vec<Vec<Place>>,
    /// The index of the first point that no rank has.
    pub outside: Option<usize>,
}

/// Where `points` lie in a mesh. All ranks give the same points.
pub(crate) fn locate(mesh: &Mesh, points: &[Point]) -> Result<Located> {
    if points.is_empty() {
        return Ok(Located { places: Vec::new(), outside: None });
    }
    Locator::new(mesh).on_ranks(mesh.comm(), points)
}

/// Whether each of `points` lies in a mesh. All ranks give the same points.
pub fn are_inside(mesh: &Mesh, points: &[Point]) -> Result<Vec<bool>> {
    let (locator, mut is_inside) = (Locator::new(mesh), vec![true; points.len()]);
    let mut first = 0;
    while let Some(outside) = locator.on_ranks(mesh.comm(), &points[first..])?.outside {
        is_inside[first + outside] = false;
        first += outside + 1;
    }
    Ok(is_inside)
}

fn on_any_rank(comm: &Comm, flags: Vec<bool>) -> Result<Vec<bool>> {
    comm.all_reduce(flags, |a, b| a.into_iter().zip(b).map(|(a, b)| a || b).collect())
}

fn widened(bounds: BoundingBox, share: f64) -> BoundingBox {
    bounds.padded(share * bounds.longest_side())
}

/// The cells that this rank owns.
impl Cells for Mesh {
    fn count(&self) -> usize {
        self.cells().layout().owned_len()
    }

    fn shape(&self, cell: usize) -> Shape {
        Mesh::shape(self, cell)
    }

    fn bounds(&self, cells: Range<usize>) -> BoundingBox {
        if self.geometry_order() > 1 || self.is_periodic() {
            return BoundingBox::around(cells.flat_map(|cell| bounds(self, cell).map(Point::from)));
        }
        let vertices = cells.flat_map(|cell| self.cell_entities(cell, 0));
        BoundingBox::around(vertices.map(|&vertex| self.points()[vertex as usize]))
    }

    fn map(&self, cell: usize) -> impl Fn(Point) -> Image {
        let map = CellMap::of(self, cell);
        move |at| map.image(at)
    }
}

impl<C: Cells> Cells for &C {
    fn count(&self) -> usize {
        C::count(self)
    }

    fn shape(&self, cell: usize) -> Shape {
        C::shape(self, cell)
    }

    fn bounds(&self, cells: Range<usize>) -> BoundingBox {
        C::bounds(self, cells)
    }

    fn map(&self, cell: usize) -> impl Fn(Point) -> Image {
        C::map(self, cell)
    }
}
