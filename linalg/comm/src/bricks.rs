//! Who owns which points of a box.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Comm, Layout, Result, Route, Scatter};

/// A box of points that is cut along each axis, so that each rank owns one brick or none. Cloning it is cheap.
///
/// The bricks go to the ranks in turn, and the points of a brick are numbered in turn, both with x running fastest.
#[derive(Clone)]
pub struct BrickLayout {
    layout: Layout,
    /// For each axis, where its pieces start, and where the last one ends.
    cuts: Arc<[Vec<usize>; 3]>,
    /// By how much each brick reaches into the next.
    overlap: [usize; 3],
    own: Brick,
}

/// A box of points within a larger one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Brick {
    /// The index of its first point.
    pub origin: [usize; 3],
    /// Its number of points along each axis.
    pub shape: [usize; 3],
}

impl Brick {
    /// The number of points.
    pub fn volume(self) -> usize {
        self.shape.iter().product()
    }

    /// The index of the point with this number.
    #[inline]
    pub fn point(self, number: usize) -> [usize; 3] {
        let ([i, j, k], [nx, ny, _]) = (self.origin, self.shape);
        [i + number % nx, j + number / nx % ny, k + number / nx / ny]
    }

    /// The number of one of its points.
    #[inline]
    pub fn number(self, point: [usize; 3]) -> usize {
        let ([i, j, k], [nx, ny, _]) = ([0, 1, 2].map(|axis| point[axis] - self.origin[axis]), self.shape);
        i + nx * (j + ny * k)
    }

    /// All points, in the order of their numbers.
    pub fn points(self) -> impl Iterator<Item = [usize; 3]> {
        let [xs, ys, zs] = [0, 1, 2].map(|axis| self.origin[axis]..self.origin[axis] + self.shape[axis]);
        let lines = zs.flat_map(move |k| ys.clone().map(move |j| (j, k)));
        lines.flat_map(move |(j, k)| xs.clone().map(move |i| [i, j, k]))
    }

    /// Appends the numbers that the points of a `part` have, counted from `first`.
    fn list_numbers(self, part: Brick, first: usize, numbers: &mut Vec<u32>) {
        let [length, ny, nz] = part.shape;
        for start in (Brick { shape: [1, ny, nz], ..part }).points().map(|point| first + self.number(point)) {
            numbers.extend(start as u32..(start + length) as u32);
        }
    }
}

impl BrickLayout {
    /// Cuts a box into a brick for each of `ranks`, with the least area between them. If the box has too few
    /// points for that, the last ranks get none. Collective.
    pub fn new(comm: &Comm, shape: [usize; 3], ranks: usize) -> Result<Self> {
        let fits = |pieces: &[usize; 3]| (0..3).all(|axis| pieces[axis] <= shape[axis]);
        let area = |pieces: &[usize; 3]| {
            (0..3).map(|axis| (pieces[axis] - 1) * shape[(axis + 1) % 3] * shape[(axis + 2) % 3]).sum::<usize>()
        };
        let best = (1..=ranks).rev().find_map(|bricks| Self::factorizations(bricks).filter(fits).min_by_key(area));
        let pieces = best.unwrap_or([1; 3]);
        let cuts = [0, 1, 2].map(|axis| (0..=pieces[axis]).map(|piece| piece * shape[axis] / pieces[axis]).collect());
        Self::with_cuts(comm, cuts)
    }

    /// The ways to make this many bricks, as the pieces along each axis. Those that cut x least come first.
    pub fn factorizations(bricks: usize) -> impl Iterator<Item = [usize; 3]> {
        let divisors = |number: usize| (1..=number).filter(move |divisor| number.is_multiple_of(*divisor));
        divisors(bricks).flat_map(move |x| divisors(bricks / x).map(move |y| [x, y, bricks / x / y]))
    }

    /// From where the pieces of each axis start, and where its last one ends. Collective.
    pub fn with_cuts(comm: &Comm, cuts: [Vec<usize>; 3]) -> Result<Self> {
        Self::overlapping(comm, Arc::new(cuts), [0; 3])
    }

    fn overlapping(comm: &Comm, cuts: Arc<[Vec<usize>; 3]>, overlap: [usize; 3]) -> Result<Self> {
        let pieces = pieces(&cuts);
        let has_brick = comm.rank() < pieces.volume();
        let own = if has_brick { brick(&cuts, overlap, pieces.point(comm.rank())) } else { Brick::default() };
        Ok(Self { layout: Layout::new(comm, own.volume())?, cuts, overlap, own })
    }

    /// The links along an axis, of which link `i` joins the points `i − 1` and `i`. Each brick has all links of its
    /// points, so one between two bricks has an id in both. Collective.
    pub fn links(&self, axis: usize) -> Result<Self> {
        Self::overlapping(self.layout.comm(), self.cuts.clone(), [0, 1, 2].map(|other| usize::from(other == axis)))
    }

    /// The points with odd indices along the `halved` axes, which keep their owners. Collective.
    pub fn coarsened(&self, halved: [bool; 3]) -> Result<Self> {
        let cuts = [0, 1, 2].map(|axis| self.cuts[axis].iter().map(|cut| cut >> u8::from(halved[axis])).collect());
        Self::with_cuts(self.layout.comm(), cuts)
    }

    /// The messages that bring this rank the points of some boxes, its own among them. Each box comes with the place
    /// of its first point. Collective.
    pub fn scatter(&self, boxes: &[(usize, Brick)]) -> Result<Scatter> {
        let mut by_owner = BTreeMap::<usize, (Vec<[[usize; 3]; 2]>, Vec<u32>)>::new();
        for &(first, wanted) in boxes.iter().filter(|(_, wanted)| wanted.volume() > 0) {
            let [low, high] = [0, wanted.volume() - 1].map(|number| self.piece_of(wanted.point(number)));
            for piece in (Brick { origin: low, shape: [0, 1, 2].map(|axis| high[axis] + 1 - low[axis]) }).points() {
                let mut part = wanted;
                for axis in 0..3 {
                    let (cuts, k) = (&self.cuts[axis], piece[axis]);
                    let end = if k < high[axis] { cuts[k + 1] } else { wanted.origin[axis] + wanted.shape[axis] };
                    part.origin[axis] = wanted.origin[axis].max(cuts[k]);
                    part.shape[axis] = end - part.origin[axis];
                }
                let (parts, places) = by_owner.entry(pieces(&self.cuts).number(piece)).or_default();
                parts.push([part.origin, part.shape]);
                wanted.list_numbers(part, first, places);
            }
        }
        let (comm, mut outgoing, mut incoming) = (self.layout.comm().clone(), Route::default(), Route::default());
        for (user, parts) in comm.exchange(by_owner.iter().map(|(&owner, asked)| (owner, asked.0.clone())).collect())? {
            let mut entries = Vec::new();
            parts
                .into_iter()
                .for_each(|[origin, shape]| self.own.list_numbers(Brick { origin, shape }, 0, &mut entries));
            outgoing.push(user, entries);
        }
        by_owner.into_iter().for_each(|(owner, (_, places))| incoming.push(owner, places));
        Ok(Scatter { comm, outgoing, incoming })
    }

    /// Who owns which ids.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The points along each axis of the whole box.
    pub fn shape(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.cuts[axis][self.cuts[axis].len() - 1] + self.overlap[axis])
    }

    /// This rank's brick, which may be empty.
    #[inline]
    pub fn own(&self) -> Brick {
        self.own
    }

    /// The number of bricks.
    pub fn count(&self) -> usize {
        pieces(&self.cuts).volume()
    }

    /// The fewest points that a brick has along an axis.
    pub fn least_width(&self, axis: usize) -> usize {
        self.cuts[axis].windows(2).map(|ends| ends[1] - ends[0]).min().unwrap_or(0)
    }

    /// The global id of any point.
    #[inline]
    pub fn id(&self, point: [usize; 3]) -> u64 {
        let (first, brick) = self.brick_of(point);
        first + brick.number(point) as u64
    }

    /// The brick that holds a point, after the id of its first.
    #[inline]
    pub fn brick_of(&self, point: [usize; 3]) -> (u64, Brick) {
        let piece = self.piece_of(point);
        let first = self.layout.range_of(pieces(&self.cuts).number(piece)).start;
        (first, brick(&self.cuts, self.overlap, piece))
    }

    #[inline]
    fn piece_of(&self, point: [usize; 3]) -> [usize; 3] {
        let inner_cuts = |axis: usize| &self.cuts[axis][1..self.cuts[axis].len() - 1];
        [0, 1, 2].map(|axis| inner_cuts(axis).partition_point(|&cut| cut <= point[axis]))
    }
}

/// The box whose points are the bricks.
#[inline]
fn pieces(cuts: &[Vec<usize>; 3]) -> Brick {
    Brick { origin: [0; 3], shape: cuts.each_ref().map(|cuts| cuts.len() - 1) }
}

#[inline]
fn brick(cuts: &[Vec<usize>; 3], overlap: [usize; 3], piece: [usize; 3]) -> Brick {
    let origin = [0, 1, 2].map(|axis| cuts[axis][piece[axis]]);
    Brick { origin, shape: [0, 1, 2].map(|axis| cuts[axis][piece[axis] + 1] + overlap[axis] - origin[axis]) }
}
