//! Cutting cells into pieces until quadrature can miss nothing that matters.
//!
//! The error of any rule in a rough piece is bounded by its volume times the width of the density's range in it.
//! If the rule nearly resolves it, a share of that is taken. The pieces with the largest bounds on all ranks are
//! halved in rounds, so the result does not depend on the partition.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::Density;
use super::patch::{Brick, Part, Patch};
use super::tree::{Batch, PartTree};
use crate::Space;
use crate::geometry::{Point, Vector};

/// The shares of ∫ |f| at which the sum of the error bounds is small enough, and each single bound. The
/// errors of many pieces largely cancel, so the true error is near 1e-4.
const TOLERANCE: Tolerance = Tolerance { all: 1e-4, each: 1e-5 };
/// The same for loads that are integrated in every time step, with a true error near 1e-3.
const CHEAP_TOLERANCE: Tolerance = Tolerance { all: 1e-3, each: 3e-4 };

/// A round halves the pieces that have this share of the largest error bound. It is no power of two, as
/// round-off would then decide for many.
const ROUND_SHARE: f64 = 0.3;
/// No more pieces than this are made.
const MAX_CUTS: u64 = 1 << 19;
/// Around a singularity the bounds stay infinite. After this many cuts, samples take their place.
const SINGULAR_CUTS: u64 = 1 << 13;
/// Stands for the width of an infinite range, so that bounds can still be added and compared.
const UNBOUNDED: f64 = 1e200;
/// A side of this share of its cell, or of its coordinates, is too short to be halved.
const SHORTEST: f64 = 1e-11;

struct Tolerance {
    all: f64,
    each: f64,
}

/// A brick of a part.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    /// The part's number in its tree.
    pub(super) number: usize,
    pub(super) brick: Brick,
    /// By the midpoint rule.
    volume: f64,
    /// The bound on its error. It is zero if the piece is smooth, or cannot be halved.
    error: f64,
    /// An estimate of ∫ |f| that errs on the low side.
    size: f64,
}

/// The pieces of the parts that were cut, ordered by part.
pub(super) struct Pieces {
    pub(super) list: Vec<Piece>,
    /// An estimate of ∫ |f| over all parts, on all ranks.
    pub(super) size: f64,
    /// False if the cuts ran out before the tolerance was met.
    pub(super) is_certain: bool,
}

struct Cutter<'a> {
    space: &'a Space,
    tree: &'a PartTree,
    density: &'a Density<'a>,
    /// The width of an infinite range is taken from a sample.
    trusts_samples: bool,
}

/// Collective.
pub(super) fn bisect(space: &Space, tree: &PartTree, density: &Density) -> Result<Pieces> {
    let (comm, rough) = (space.comm(), tree.rough_parts(space.mesh(), density));
    if comm.all_reduce(rough.is_empty(), |a, b| a && b)? {
        return Ok(Pieces { list: Vec::new(), size: 0.0, is_certain: true });
    }
    let tolerance = if density.is_cheap { CHEAP_TOLERANCE } else { TOLERANCE };
    let mut cutter = Cutter { space, tree, density, trusts_samples: false };
    let whole = |&number: &usize| cutter.piece(&cutter.patch(number), number, Brick::CUBE);
    let mut pieces: Vec<_> = rough.par_iter().map(whole).collect();
    let (smooth_size, mut own_cuts) = (cutter.size_outside(&rough), 0);
    let (size, is_certain) = loop {
        let (mut error, mut largest, mut size) = (0.0, 0.0, smooth_size);
        for piece in pieces.iter().filter(|piece| cutter.is_owned(piece.number)) {
            (error, largest, size) = (error + piece.error, piece.error.max(largest), size + piece.size);
        }
        let (error, largest, size, cuts) =
            comm.all_reduce((error, largest, size, own_cuts), |a, b| (a.0 + b.0, a.1.max(b.1), a.2 + b.2, a.3 + b.3))?;
        let is_certain = error <= tolerance.all * size || largest <= tolerance.each * size && error <= 0.5 * size;
        if is_certain || cuts >= MAX_CUTS {
            break (size, is_certain);
        }
        if cuts >= SINGULAR_CUTS && !cutter.trusts_samples {
            cutter.trusts_samples = true;
            let unresolved = pieces.par_iter_mut().filter(|piece| piece.error > 0.0);
            unresolved.for_each(|piece| *piece = cutter.piece(&cutter.patch(piece.number), piece.number, piece.brick));
            continue;
        }
        let chosen = pieces.par_iter_mut().filter(|piece| piece.error >= ROUND_SHARE * largest);
        let second_halves: Vec<_> = chosen.filter_map(|piece| cutter.halve(piece)).collect();
        own_cuts += second_halves.iter().filter(|piece| cutter.is_owned(piece.number)).count() as u64;
        pieces.extend(second_halves);
    };
    pieces.retain(|piece| piece.brick.size != Brick::CUBE.size);
    pieces.par_sort_by_key(|piece| piece.number);
    Ok(Pieces { list: pieces, size, is_certain })
}

/// Whether this rank counts a part in the sums over all ranks.
pub(super) fn is_owned(space: &Space, (cell, _): Part) -> bool {
    (cell as usize) < space.mesh().cells().layout().owned_len()
}

impl Cutter<'_> {
    fn is_owned(&self, number: usize) -> bool {
        is_owned(self.space, self.tree.parts[number])
    }

    fn patch(&self, number: usize) -> Patch<'_> {
        Patch::new(self.space.mesh(), self.tree.parts[number])
    }

    /// ∫ |f| over the owned parts that are not `rough`, by the midpoint rule.
    fn size_outside(&self, rough: &[usize]) -> f64 {
        let runs =
            self.tree.boxes.runs(|batch| self.density.bounds(batch).any(|bounds| bounds.range.magnitude() > 0.0));
        let sizes = runs.into_par_iter().map(|run| {
            let numbers = run.filter(|number| self.is_owned(*number) && rough.binary_search(number).is_err());
            let places = numbers.map(|number| self.patch(number).place(Brick::CUBE.centre()));
            let (points, volumes): (Vec<_>, Vec<_>) =
                places.map(|(point, volume)| (Point::from(point), volume)).unzip();
            self.density.sizes(&points).zip(volumes).map(|(size, volume)| size * volume).sum::<f64>()
        });
        sizes.collect::<Vec<_>>().iter().sum()
    }

    fn piece(&self, patch: &Patch, number: usize, brick: Brick) -> Piece {
        let (centre, stretch) = patch.place(brick.centre());
        let volume = stretch * brick.size.product();
        let sampled = || self.density.sizes(&[centre.into()]).sum::<f64>();
        let (mut is_rough, mut width, mut least) = (false, 0.0f64, 0.0f64);
        // The rule of a whole cell is its space's. That of a piece is fixed.
        let limit = if brick.size == Brick::CUBE.size { self.density.limit } else { super::points(self.space) as f64 };
        for bounds in self.density.bounds(&Batch::single(patch.enclose(&brick))) {
            least = least.max(bounds.range.mignitude());
            if bounds.roughness > limit {
                // The error of n Gauss points falls like the roughness to the power 2n.
                let missed = (bounds.roughness / (3.0 * limit)).min(1.0).powi(2 * limit as i32);
                (is_rough, width) = (true, width.max(missed * bounds.range.width()));
            }
        }
        if width >= UNBOUNDED {
            width = if self.trusts_samples { sampled() } else { UNBOUNDED };
        }
        let size = if is_rough { least.min(UNBOUNDED) } else { sampled() };
        Piece { number, brick, volume, error: width * volume, size: size * volume }
    }

    /// Leaves one half in `piece`, and returns the other. The cut is the one that leaves the least
    /// error bound, or goes across the longest side if none leaves clearly less.
    fn halve(&self, piece: &mut Piece) -> Option<Piece> {
        let (patch, Piece { number, brick, .. }) = (self.patch(piece.number), *piece);
        let mut sides = Vec::new();
        for axis in 0..patch.shape.dimension() {
            let half = Vector::ith(axis, 0.5 * brick.size[axis]);
            let (from, to) = (patch.point(brick.centre() - half), patch.point(brick.centre() + half));
            let length = (to - from).component_mul(&self.density.axes).norm();
            if brick.size[axis] > SHORTEST && length > SHORTEST * from.component_mul(&self.density.axes).norm() {
                sides.push((axis, length));
            }
        }
        sides.sort_by(|a, b| b.1.total_cmp(&a.1));
        // The estimates of the volume differ from cut to cut, and must not decide.
        let error = |[a, b]: &[Piece; 2]| (a.error + b.error) / (a.volume + b.volume);
        let mut best = None;
        for (axis, _) in sides {
            let halves = brick.halves(axis).map(|half| self.piece(&patch, number, half));
            if best.as_ref().is_none_or(|best| error(&halves) < 0.9 * error(best)) {
                best = Some(halves);
            }
        }
        let Some([first, second]) = best else {
            piece.error = 0.0;
            return None;
        };
        *piece = first;
        Some(second)
    }
}
