//! Multigrid's operations for lowest-order H(div), whose unknowns are the fluxes through the faces
//! of a refined solid mesh on one rank.
//!
//! From how the coarsest cells adjoin and how each is cut, the device works out the finer levels.
//! The curl and the prolongation are never stored as matrices. The children of cell `c` are
//! `8c..8c + 8`, and have its shape. The *home* of a face is the lower of its cells, and faces are
//! numbered home by home.

use std::ops::RangeInclusive;

use halogrid_comm::Result;

use crate::backend::{Memory, Real};
use crate::{Cpu, Csr};

/// No link, no face, or the end of a list.
pub const NONE: u32 = u32::MAX;
/// The most sides of a cell.
pub const MAX_SIDES: usize = 6;
/// The most cells that a [`link`] can name.
pub const MAX_CELLS: usize = 1 << 26;
/// The room for the fine faces to which a side of a cell contributes.
pub const MAX_SHARES: usize = 16;

/// In an entry of [`Cells::faces`]: the unknown is the flux into the cell, not out of it.
pub const INWARD: u32 = 1;
/// In an entry of [`Cells::faces`]: this cell is the face's home.
pub const HOME: u32 = 2;
/// In [`Cuts::places`]: the child's side lies on a side of its parent.
pub const OUTER: u32 = 1 << 8;
/// In [`Cuts::places`] and [`Cuts::across`]: the side has three corners, not four.
pub const TRIANGLE: u32 = 1 << 9;

/// A side of a cell, with a number below 4 that names one of its corners or edges.
#[inline(always)]
pub const fn link(cell: usize, side: usize, corner: usize) -> u32 {
    (cell << 5 | side << 2 | corner) as u32
}

/// The inverse of [`link`].
#[inline(always)]
pub const fn unlink(link: u32) -> (usize, usize, usize) {
    ((link >> 5) as usize, (link >> 2 & 7) as usize, (link & 3) as usize)
}

/// One level. The corners of a side run anticlockwise, seen from outside.
pub struct Cells<B: Memory> {
    /// The length of a cell's row in the tables below. A smaller cell's row ends in [`NONE`].
    pub sides: usize,
    /// The [`link`] to the other cell's view of each side, with the corner there that is corner 0
    /// here; or [`NONE`] on the boundary.
    pub links: B::Buffer<u32>,
    /// For each side `4 · face`, with [`HOME`] and [`INWARD`]; or [`NONE`] if it is essential.
    pub faces: B::Buffer<u32>,
    /// For each face the [`link`] to it in its home, with [`INWARD`]; or [`NONE`] if it is essential.
    pub homes: B::Buffer<u32>,
}

/// The ways to cut a cell into eight; each table has an entry for each way. A side has four
/// *pieces*: one at each corner, and in a triangle last the middle, which is turned half round.
pub struct Cuts<B: Memory> {
    /// `[child][side]`: what [`Cells::links`] has for a sibling. Or [`OUTER`] with the [`link`] to
    /// (piece, parent's side, the piece's corner that is like that side's corner 0).
    pub places: B::Buffer<[[u32; MAX_SIDES]; 8]>,
    /// `[side]`: the [`link`]s to (child, side, that corner) of its pieces, then those to the inner
    /// faces that its flux reaches, in their homes.
    pub shares: B::Buffer<[[u32; MAX_SHARES]; MAX_SIDES]>,
    /// `[side][edge]`: the [`link`] to that edge in its other side. Edge `k` starts at corner `k`.
    pub across: B::Buffer<[[u32; 4]; MAX_SIDES]>,
    /// `[child][side][parent's side]`: the flux out of the one for a unit flux out of the other.
    pub weights: B::Buffer<[[[f32; MAX_SIDES]; MAX_SIDES]; 8]>,
}

/// A mesh with its refinements.
pub struct Nest<B: Memory = Cpu> {
    /// The unrefined level, numbered like the coarsest auxiliary spaces.
    pub coarsest: Cells<B>,
    /// See [`Cuts`].
    pub cuts: Cuts<B>,
    /// For each refinement in turn, the entry of `cuts` for each cell that it cuts.
    pub kinds: Vec<B::Buffer<u8>>,
    /// For each cell of the finest level, a bit for each side that is [`INWARD`].
    pub inward: B::Buffer<u8>,
}

impl Nest {
    /// The same on a device.
    pub(crate) fn upload<B: Memory>(&self, on: &B) -> Result<Nest<B>> {
        let (Cells { sides, links, faces, homes }, Cuts { places, shares, across, weights }) =
            (&self.coarsest, &self.cuts);
        Ok(Nest {
            coarsest: Cells {
                sides: *sides,
                links: on.upload(links)?,
                faces: on.upload(faces)?,
                homes: on.upload(homes)?,
            },
            cuts: Cuts {
                places: on.upload(places)?,
                shares: on.upload(shares)?,
                across: on.upload(across)?,
                weights: on.upload(weights)?,
            },
            kinds: self.kinds.iter().map(|kinds| on.upload(kinds)).collect::<Result<_>>()?,
            inward: on.upload(&self.inward)?,
        })
    }
}

/// The cutting of all cells of a level.
pub struct Refinement<'a, B: Memory> {
    /// The level.
    pub coarse: &'a Cells<B>,
    /// See [`Cuts`].
    pub cuts: &'a Cuts<B>,
    /// The entry of `cuts` for each cell.
    pub kinds: &'a B::Buffer<u8>,
}

/// The curl `C`. Its column for an edge is a unit flux through the *ring* of faces around that.
/// A ring on the boundary is open, and one that meets an essential face is left out.
pub struct Rings<B: Memory> {
    /// Where each ring starts, and where the last one ends.
    pub offsets: B::Buffer<u32>,
    /// In order around the edge: `2 · face`, plus 1 where the entry is −1.
    pub faces: B::Buffer<u32>,
    /// For each edge of each face: `2 · (ring + 1)`, plus 1 where the entry is −1; or 0.
    pub rims: B::Buffer<[u32; 4]>,
}

/// The diagonal of `CᵀAC`.
pub struct RingEnergies<B: Memory> {
    /// `cᵢᵀ A cᵢ`.
    pub diagonal: B::Buffer<f64>,
    /// Its inverse, or zero where it is not positive.
    pub inverse: B::Buffer<f64>,
    /// The extremes of `cᵢᵀ diag(A) cᵢ / |cᵢᵀ A cᵢ|`: how much of `A` cancels.
    pub cancellation: RangeInclusive<f64>,
}

/// `fine` is always what `refine` has made of the step.
pub trait FluxOps: Memory {
    /// The next level. Without `inward`, each unknown is the flux out of its home.
    fn refine(&self, step: &Refinement<Self>, inward: Option<&Self::Buffer<u8>>) -> Result<Cells<Self>>;
    /// The rings, in the order of the faces at which they start: the lowest, or the lower end.
    fn rings(&self, step: &Refinement<Self>, fine: &Cells<Self>) -> Result<Rings<Self>>;
    /// See [`RingEnergies`].
    fn ring_energies(&self, rings: &Rings<Self>, a: &Csr<Self>) -> Result<RingEnergies<Self>>;
    /// `PᵀAP`, for a matrix that couples only faces of one cell.
    fn coarsen_fluxes(&self, step: &Refinement<Self>, fine: &Cells<Self>, a: &Csr<Self>) -> Result<Csr<Self>>;

    /// `potentials ← diag(of_rings) Cᵀ diag(of_faces) r`.
    fn circulate<T: Real>(
        &self,
        rings: &Rings<Self>,
        factors: [&Self::Buffer<T>; 2],
        r: &Self::Buffer<T>,
        potentials: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `x ← of_curl · C potentials + of_r · r + of_x · x`. A vector whose factor is zero is not read.
    fn add_curl<T: Real>(
        &self,
        rings: &Rings<Self>,
        factors: [f64; 3],
        potentials: &Self::Buffer<T>,
        r: &Self::Buffer<T>,
        x: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `b ← diag(of_coarse) Pᵀ diag(of_fine) r`.
    fn restrict_fluxes<T: Real>(
        &self,
        step: &Refinement<Self>,
        fine: &Cells<Self>,
        factors: [&Self::Buffer<T>; 2],
        r: &Self::Buffer<T>,
        b: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `x ← x + P coarse`.
    fn prolong_fluxes<T: Real>(
        &self,
        step: &Refinement<Self>,
        fine: &Cells<Self>,
        coarse: &Self::Buffer<T>,
        x: &mut Self::Buffer<T>,
    ) -> Result<()>;
}
