//! 7-point diffusion operators on a box of points, which need no indices.

use halogrid_comm::Result;

use crate::Cpu;
use crate::backend::{Memory, Real, Terms};

/// `(Ax)ᵢ = Σ c (xᵢ − xⱼ)` over the six links of a point, with `xⱼ = 0` outside the box.
/// Points are numbered with the first axis fastest, and one rank holds them all.
pub struct Stencil<B: Memory = Cpu, T: Real = f64> {
    /// The points along each axis.
    pub shape: [usize; 3],
    /// The conductances `c`.
    pub links: Links<B, T>,
}

/// The conductances of a stencil's links, by axis.
pub enum Links<B: Memory, T: Real> {
    /// The same everywhere.
    Uniform([f64; 3]),
    /// A box for each axis, one longer along it than the points' ([`link_shape`]): link `i` joins
    /// the points `i − 1` and `i`.
    Varying([B::Buffer<T>; 3]),
}

/// The box of the links along `axis`.
pub fn link_shape(mut shape: [usize; 3], axis: usize) -> [usize; 3] {
    shape[axis] += 1;
    shape
}

/// The number of points in a box.
pub fn volume(shape: [usize; 3]) -> usize {
    shape.iter().product()
}

/// Maps the three axes with a function that may fail.
pub fn for_axes<T>(mut make: impl FnMut(usize) -> Result<T>) -> Result<[T; 3]> {
    Ok([make(0)?, make(1)?, make(2)?])
}

impl Stencil {
    /// Copies the stencil to a device.
    pub fn upload<B: Memory>(&self, backend: &B) -> Result<Stencil<B>> {
        let links = match &self.links {
            Links::Uniform(links) => Links::Uniform(*links),
            Links::Varying(links) => Links::Varying(for_axes(|axis| backend.upload(&links[axis]))?),
        };
        Ok(Stencil { shape: self.shape, links })
    }
}

/// Linear interpolation along one axis. If the axis is halved, coarse point `I` is fine point
/// `2I + 1`, and the others lie midway between their neighbours, except perhaps the last.
#[derive(Clone, Copy)]
pub struct Axis {
    /// The fine points.
    pub points: usize,
    /// Whether there are half as many coarse points, or as many.
    pub is_halved: bool,
    /// The weight at the last fine point, if that lies between a coarse point and the wall.
    pub last_weight: f32,
}

impl Axis {
    /// The coarse points.
    pub fn coarse_points(self) -> usize {
        self.points >> usize::from(self.is_halved)
    }

    /// The fine points of a coarse one, with their weights. A weight of zero marks no point.
    pub(crate) fn children(self, coarse: usize) -> [(usize, f32); 3] {
        if !self.is_halved {
            return [(coarse, 0.0), (coarse, 1.0), (coarse, 0.0)];
        }
        let centre = 2 * coarse + 1;
        let after = match self.points - centre {
            1 => (centre, 0.0),
            2 => (centre + 1, self.last_weight),
            _ => (centre + 1, 0.5),
        };
        [(centre - 1, 0.5), (centre, 1.0), after]
    }

    /// The coarse points of a fine one, with their weights.
    pub fn parents(self, fine: usize) -> [(usize, f32); 2] {
        let coarse = fine >> usize::from(self.is_halved);
        match fine {
            _ if !self.is_halved || fine % 2 == 1 => [(coarse, 1.0), (coarse, 0.0)],
            0 => [(0, 0.5), (0, 0.0)],
            _ if fine + 1 == self.points => [(coarse - 1, self.last_weight), (coarse - 1, 0.0)],
            _ => [(coarse - 1, 0.5), (coarse, 0.5)],
        }
    }

    /// The fine links within a coarse one, each with the squared step that a coarse hat function
    /// takes across it.
    pub(crate) fn sublinks(self, coarse: usize) -> [(usize, f32); 3] {
        let (first, last) = (2 * coarse, self.last_weight);
        match self.points.saturating_sub(first) {
            _ if !self.is_halved => [(coarse, 1.0), (coarse, 0.0), (coarse, 0.0)],
            0 => [(first, 1.0), (first, 0.0), (first, 0.0)],
            1 => [(first, (1.0 - last) * (1.0 - last)), (first + 1, last * last), (first, 0.0)],
            _ => [(first, 0.25), (first + 1, 0.25), (first, 0.0)],
        }
    }
}

/// An axis is halved if its links have at least this fraction of the strongest axis's.
const STRONG: f64 = 0.5;

/// The steps from a box down to one point, if its links weigh `strengths` along the axes. With
/// each comes the share of a point's links that the weakest halved axis has.
pub fn coarsenings(mut shape: [usize; 3], mut strengths: [f64; 3]) -> Vec<([Axis; 3], f64)> {
    // The distance from the last point to the wall, in the level's spacing.
    let (mut gaps, mut steps) = ([1.0_f32; 3], Vec::new());
    while volume(shape) > 1 {
        let divisible = (0..3).filter(|&axis| shape[axis] > 1);
        let strongest = divisible.map(|axis| strengths[axis]).fold(0.0, f64::max);
        let axes = [0, 1, 2].map(|axis| Axis {
            points: shape[axis],
            is_halved: shape[axis] > 1 && strengths[axis] >= STRONG * strongest,
            last_weight: gaps[axis] / (1.0 + gaps[axis]),
        });
        let halved = || (0..3).filter(|&axis| axes[axis].is_halved);
        let weakest = halved().map(|axis| strengths[axis]).fold(f64::INFINITY, f64::min);
        steps.push((axes, weakest / strengths.iter().sum::<f64>()));
        for axis in halved() {
            strengths[axis] /= 4.0;
            gaps[axis] = (gaps[axis] + (shape[axis] % 2) as f32) / 2.0;
        }
        shape = axes.map(Axis::coarse_points);
    }
    steps
}

/// Which matrix a stencil's product takes, and in which units its other terms come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Units {
    /// `A` and the other terms as they are.
    Plain = 0,
    /// `D⁻¹A` and the other terms as they are.
    Scaled = 1,
    /// `A`, and the other terms times `D`: a plain residual from a scaled right-hand side.
    Unscaling = 2,
}

/// A device's operations on stencils.
pub trait StencilOps: Memory {
    /// The fused product, whose [`Terms::y`] must be zero.
    fn stencil_product<T: Real, X: Real>(
        &self,
        a: &Stencil<Self, T>,
        units: Units,
        x: &Self::Buffer<X>,
        terms: &Terms<Self::Buffer<T>>,
        y: &mut Self::Buffer<T>,
    ) -> Result<()>;
    /// `1 / aᵢᵢ`.
    fn inverse_diagonal(&self, a: &Stencil<Self>) -> Result<Self::Buffer<f64>>;
    /// The Galerkin operator `PᵀAP`, lumped across each link so that it keeps seven points.
    fn coarsen(&self, fine: &Stencil<Self, f32>, axes: [Axis; 3]) -> Result<Stencil<Self, f32>>;
    /// `b ← D⁻¹ Pᵀ r`, with the diagonal of `coarse`.
    fn restrict(
        &self,
        axes: [Axis; 3],
        r: &Self::Buffer<f32>,
        coarse: &Stencil<Self, f32>,
        b: &mut Self::Buffer<f32>,
    ) -> Result<()>;
    /// `x ← x + P correction`.
    fn prolong(&self, axes: [Axis; 3], correction: &Self::Buffer<f32>, x: &mut Self::Buffer<f32>) -> Result<()>;
    /// The matrix as a stencil, if it is one: all entries off the diagonal are negative and join
    /// neighbours in the box, and the rows inside sum to zero within [`ROW_SUM_TOLERANCE`]. A
    /// row's sum goes to its links through the walls, in proportion to the links opposite them.
    fn as_stencil(&self, a: &crate::Csr<Self>, shape: [usize; 3]) -> Result<Option<Stencil<Self>>>;
}

/// A row counts as summing to zero within this fraction of its diagonal.
pub const ROW_SUM_TOLERANCE: f64 = 1e-9;
