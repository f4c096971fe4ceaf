//! 7-point diffusion operators on a box of points, which need no indices.

mod detect;
mod multigrid;
mod shell;

use halogrid_comm::{Brick, BrickLayout, Result};

pub(crate) use self::detect::{detect, is_sparse_enough};
pub(crate) use self::shell::NO_PART;
pub use self::shell::Shell;
use self::shell::ShellExchange;
use crate::backend::{Buffer, Device, Real, VectorOps};
use crate::{Csr, Operator, Preconditioning, Terms};

/// `(Ax)ᵢ = Σ c (xᵢ − xⱼ)` over the six links of a point, with `xⱼ = 0` outside the box.
pub struct Stencil<T: Real = f64> {
    /// Who owns which points.
    pub bricks: BrickLayout,
    /// The conductances `c` around this rank's points.
    pub links: Links<T>,
}

/// The conductances of a stencil's links, by axis.
pub enum Links<T: Real> {
    /// The same everywhere.
    Uniform([f64; 3]),
    /// A box for each axis, one longer along it than the brick ([`link_shape`]): link `i` joins
    /// the points `i − 1` and `i`.
    Varying([Buffer<T>; 3]),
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

impl<T: Real> Stencil<T> {
    /// This rank's points along each axis.
    pub fn shape(&self) -> [usize; 3] {
        self.bricks.own().shape
    }
}

impl Stencil {
    /// The strongest link along each axis. Collective.
    fn strengths(&self, device: &Device) -> Result<[f64; 3]> {
        match &self.links {
            Links::Uniform(links) => Ok(*links),
            Links::Varying(links) => for_axes(|axis| self.bricks.layout().comm().max(device.largest(&links[axis])?)),
        }
    }

    /// In another precision, and in units of the largest of its `strengths`.
    fn normalized<T: Real>(&self, strengths: [f64; 3]) -> Result<Stencil<T>> {
        let unit = strengths.into_iter().fold(0.0, f64::max);
        let links = match &self.links {
            Links::Uniform(links) => Links::Uniform(links.map(|link| link / unit)),
            Links::Varying(links) => Links::Varying(for_axes(|axis| links[axis].rounded(1.0 / unit))?),
        };
        Ok(Stencil { bricks: self.bricks.clone(), links })
    }
}

/// A [`Stencil`] as an [`Operator`]. Its points are not converted before they travel, so it has ghosts of both
/// precisions.
pub struct StencilOperator {
    stencil: Stencil,
    device: Device,
    double: ShellExchange<f64>,
    single: ShellExchange<f32>,
}

impl StencilOperator {
    /// The links must be on the device. Collective.
    pub fn new(device: &Device, stencil: Stencil) -> Result<Self> {
        let shell = shell::ShellLayout::new(&stencil.bricks);
        Ok(Self { double: shell.faces(device)?, single: shell.faces(device)?, stencil, device: device.clone() })
    }

    /// Sets up its structured multigrid. Collective.
    pub fn multigrid(&self) -> Result<Preconditioning<f32>> {
        self.stencil.multigrid(&self.device)
    }

    fn product<X: Real>(
        &self,
        ghosts: &ShellExchange<X>,
        x: &Buffer<X>,
        terms: &Terms,
        y: &mut Buffer<f64>,
    ) -> Result<()> {
        ghosts.with(x, |shell| self.device.stencil_product(&self.stencil, Units::Plain, x, shell, terms, y))
    }
}

impl Operator for StencilOperator {
    fn apply(&self, x: &Buffer<f64>, y: &mut Buffer<f64>) -> Result<()> {
        self.product(&self.double, x, &Terms::product(1.0), y)
    }

    fn apply_fused(&self, x: &Buffer<f64>, terms: &Terms, y: &mut Buffer<f64>) -> Result<()> {
        if terms.y == 0.0 {
            return self.product(&self.double, x, terms, y);
        }
        terms.start(x, y)?;
        let sum = y.try_clone()?;
        self.product(&self.double, x, &Terms { b: Some((1.0, &sum)), ..Terms::product(terms.product) }, y)
    }

    fn apply_to_single(&self, x: &Buffer<f32>, y: &mut Buffer<f64>) -> Result<()> {
        self.product(&self.single, x, &Terms::product(1.0), y)
    }
}

/// `D⁻¹A` for a stencil, in the precision of a preconditioner. It takes a third of the memory of its entries.
pub(crate) struct ScaledStencil<T: Real> {
    stencil: Stencil<T>,
    device: Device,
    faces: ShellExchange<T>,
}

impl<T: Real> ScaledStencil<T> {
    /// Collective.
    pub(crate) fn new(device: &Device, stencil: &Stencil) -> Result<Self> {
        let faces = shell::ShellLayout::new(&stencil.bricks).faces(device)?;
        Ok(Self { stencil: stencil.normalized(stencil.strengths(device)?)?, device: device.clone(), faces })
    }
}

impl<T: Real> Operator<T> for ScaledStencil<T> {
    fn apply(&self, x: &Buffer<T>, y: &mut Buffer<T>) -> Result<()> {
        self.apply_fused(x, &Terms::product(1.0), y)
    }

    /// A smoother never asks for the old `y`.
    fn apply_fused(&self, x: &Buffer<T>, terms: &Terms<T>, y: &mut Buffer<T>) -> Result<()> {
        self.faces.with(x, |shell| self.device.stencil_product(&self.stencil, Units::Scaled, x, shell, terms, y))
    }
}

/// Linear interpolation along one axis. If the axis is halved, coarse point `I` is fine point
/// `2I + 1`, and the others lie midway between their neighbours, except perhaps the last.
#[derive(Clone, Copy)]
pub struct Axis {
    /// The fine points on all ranks.
    pub points: usize,
    /// The first of this rank's, and their number.
    pub origin: usize,
    /// See `origin`.
    pub count: usize,
    /// Whether there are half as many coarse points, or as many.
    pub is_halved: bool,
    /// The weight at the last fine point, if that lies between a coarse point and the wall.
    pub last_weight: f32,
}

impl Axis {
    /// The coarse point at a fine one, or else the one after it.
    fn coarse(self, fine: usize) -> usize {
        fine >> usize::from(self.is_halved)
    }

    /// The first of this rank's coarse points.
    pub(crate) fn coarse_origin(self) -> usize {
        self.coarse(self.origin)
    }

    /// The number of this rank's coarse points.
    pub(crate) fn coarse_count(self) -> usize {
        self.coarse(self.origin + self.count) - self.coarse_origin()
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
    pub(crate) fn parents(self, fine: usize) -> [(usize, f32); 2] {
        let coarse = self.coarse(fine);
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

/// The part of a step that belongs to a brick.
fn within(axes: [Axis; 3], brick: Brick) -> [Axis; 3] {
    [0, 1, 2].map(|axis| Axis { origin: brick.origin[axis], count: brick.shape[axis], ..axes[axis] })
}

/// An axis is halved if its links have at least this fraction of the strongest axis's.
const STRONG: f64 = 0.5;

/// The steps from a box down to one point, if its links weigh `strengths` along the axes. With
/// each comes the share of a point's links that the weakest halved axis has.
fn coarsenings(mut shape: [usize; 3], mut strengths: [f64; 3]) -> Vec<([Axis; 3], f64)> {
    // The distance from the last point to the wall, in the level's spacing.
    let (mut gaps, mut steps) = ([1.0_f32; 3], Vec::new());
    while volume(shape) > 1 {
        let divisible = (0..3).filter(|&axis| shape[axis] > 1);
        let strongest = divisible.map(|axis| strengths[axis]).fold(0.0, f64::max);
        let axes = [0, 1, 2].map(|axis| Axis {
            points: shape[axis],
            origin: 0,
            count: shape[axis],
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
        shape = axes.map(Axis::coarse_count);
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

crate::operations! {
    /// A device's operations on stencils. Each takes the ghosts of its input as a [`Shell`], if there are several
    /// bricks.
    pub trait StencilOps {
        /// The fused product, whose [`Terms::y`] must be zero.
        fn stencil_product<T: Real, X: Real>(
            &self,
            a: &Stencil<T>,
            units: Units,
            x: &Buffer<X>,
            shell: Option<Shell<X>>,
            terms: &Terms<T>,
            y: &mut Buffer<T>,
        ) -> Result<()>;
        /// `1 / aᵢᵢ`.
        fn inverse_diagonal(&self, a: &Stencil) -> Result<Buffer<f64>>;
        /// The links along one axis of the Galerkin operator `PᵀAP`, lumped across each link so that it keeps seven
        /// points. The shell is that of the fine links.
        fn coarsen_links(
            &self,
            fine: &Stencil<f32>,
            shell: Option<Shell<f32>>,
            axes: [Axis; 3],
            axis: usize,
        ) -> Result<Buffer<f32>>;
        /// `b ← D⁻¹ Pᵀ r`, with the diagonal of `coarse`.
        fn restrict(
            &self,
            axes: [Axis; 3],
            r: &Buffer<f32>,
            shell: Option<Shell<f32>>,
            coarse: &Stencil<f32>,
            b: &mut Buffer<f32>,
        ) -> Result<()>;
        /// `x ← x + factor · P correction`.
        fn prolong(
            &self,
            axes: [Axis; 3],
            factor: f64,
            correction: &Buffer<f32>,
            shell: Option<Shell<f32>>,
            x: &mut Buffer<f32>,
        ) -> Result<()>;
        /// The links of a matrix, if it is a stencil: all entries off the diagonal are negative and join
        /// neighbours in the box, and the rows inside sum to zero within [`ROW_SUM_TOLERANCE`]. A
        /// row's sum goes to its links through the walls, in proportion to the links opposite them.
        /// The shell holds the ghosts' columns plus one.
        fn extract_links(&self, a: &Csr, shape: [usize; 3], shell: Option<Shell<f64>>)
            -> Result<Option<[Buffer<f64>; 3]>>;
    }
}

/// A row counts as summing to zero within this fraction of its diagonal.
pub const ROW_SUM_TOLERANCE: f64 = 1e-9;
