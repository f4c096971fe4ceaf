//! Structured multigrid: the levels of a stencil, in single precision.
//!
//! A level halves the axes along which its links are strong, as in PFMG (Ashby and Falgout,
//! Nucl. Sci. Eng. 124 (1996)), which suits any size and any anisotropy that is the same
//! throughout. Interpolation is linear, so the coefficient should not jump. The levels do not depend on the ranks.

use std::rc::Rc;

use halogrid_comm::{BrickLayout, Result};

use super::shell::{ShellExchange, ShellLayout};
use super::{Axis, Links, Stencil, Units, coarsenings, for_axes, volume, within};
use crate::backend::prelude::*;
use crate::backend::{Device, Exchange, Vector};
use crate::multigrid::{Agglomerated, Boxed, Chebyshev, Correction, Level, Splitting};
use crate::operator::Identity;
use crate::{Operator, Preconditioning, Terms, Transfer};

/// A level moves to fewer ranks once its bricks have fewer points than the first, and then each gets about the second.
const FEWEST_POINTS: usize = 1 << 15;
const MERGED_POINTS: usize = 1 << 17;

/// A step to the next level, with the share of a point's links that its weakest halved axis has.
type Step = ([Axis; 3], f64);

impl Stencil {
    /// A V-cycle with two smoothing steps before and after, down to a single point. Collective.
    pub(crate) fn multigrid(&self, device: &Device) -> Result<Preconditioning<f32>> {
        let strengths = self.strengths(device)?;
        let finest = Grid::new(device, self.normalized(strengths)?)?;
        let cycle = finest.solver(&coarsenings(self.bricks.shape(), strengths))?;
        let cycle = Preconditioning::new(cycle, "structured multigrid");
        Ok(match self.links {
            Links::Uniform(links) => Preconditioning { diagonal: 2.0 * links.iter().sum::<f64>(), ..cycle },
            Links::Varying(_) => Preconditioning { inverse: Some(device.inverse_diagonal(self)?), ..cycle },
        })
    }
}

/// One level, whose operator is `D⁻¹A`.
struct Grid {
    device: Device,
    stencil: Stencil<f32>,
    faces: ShellExchange<f32>,
    /// The whole shell, for the transfers.
    shell: ShellExchange<f32>,
}

impl Grid {
    fn new(device: &Device, stencil: Stencil<f32>) -> Result<Rc<Self>> {
        let layout = ShellLayout::new(&stencil.bricks);
        let (faces, shell) = (layout.faces(device)?, layout.whole(device)?);
        Ok(Rc::new(Self { device: device.clone(), stencil, faces, shell }))
    }

    fn vector(&self) -> Result<Vector<f32>> {
        self.device.zeros(volume(self.stencil.shape()))
    }

    fn solver(self: Rc<Self>, steps: &[Step]) -> Result<Boxed<f32>> {
        let Some((&(axes, share), coarser)) = steps.split_first() else { return Ok(Box::new(Identity)) };
        let (bricks, points) = (&self.stencil.bricks, volume(self.stencil.bricks.shape()));
        // Every brick must keep a point.
        let is_thin = (0..3).any(|axis| axes[axis].is_halved && bricks.least_width(axis) < 2);
        if bricks.count() > 1 && (is_thin || points < FEWEST_POINTS * bricks.count()) {
            return self.agglomerated((points / MERGED_POINTS).clamp(1, bricks.count() / 2), steps);
        }

        let axes = within(axes, bricks.own());
        let coarse = Self::new(&self.device, self.coarsened(axes)?)?;
        // The waves that the next level cannot hold fill the spectrum from `share` to 2.
        let smoother = Chebyshev::new(self.clone(), Splitting::Identity, share.max(0.2)..=2.0, 2, self.vector()?)?;
        let correction = Correction::new(Interpolation { axes, fine: self, coarse: coarse.clone() }, coarse.vector()?);
        Ok(Box::new(Level { smoother, correction: correction.solved_by(coarse.solver(coarser)?)? }))
    }

    fn coarsened(&self, axes: [Axis; 3]) -> Result<Stencil<f32>> {
        let Self { device, stencil: fine @ Stencil { bricks, links }, .. } = self;
        let links = for_axes(|axis| match links {
            Links::Varying(links) if bricks.count() > 1 => {
                let ghosts = ShellLayout::new(&bricks.links(axis)?).whole(device)?;
                ghosts.with(&links[axis], |shell| device.coarsen_links(fine, shell, axes, axis))
            }
            _ => device.coarsen_links(fine, None, axes, axis),
        })?;
        Ok(Stencil { bricks: bricks.coarsened(axes.map(|axis| axis.is_halved))?, links: Links::Varying(links) })
    }

    /// The solver of the same level in fewer bricks.
    fn agglomerated(&self, count: usize, steps: &[Step]) -> Result<Boxed<f32>> {
        let Self { device, stencil: Stencil { bricks, links }, .. } = self;
        let fewer = BrickLayout::new(bricks.layout().comm(), bricks.shape(), count)?;
        let moving = |from: &BrickLayout, to: &BrickLayout| from.scatter(&[(0, to.own())]);
        let links = match links {
            Links::Uniform(links) => Links::Uniform(*links),
            Links::Varying(links) => Links::Varying(for_axes(|axis| {
                let (from, to) = (bricks.links(axis)?, fewer.links(axis)?);
                Exchange::<f32>::new(device, &moving(&from, &to)?, to.own().volume(), 1)?
                    .ghosts_of(&links[axis])?
                    .try_clone()
            })?),
        };
        let ways = [moving(bricks, &fewer)?, moving(&fewer, bricks)?];
        let grid = Self::new(device, Stencil { bricks: fewer, links })?;
        Ok(Box::new(Agglomerated::new(device, ways, 1, Some(grid.solver(steps)?))?))
    }

    fn product(&self, units: Units, x: &Vector<f32>, terms: &Terms<f32>, y: &mut Vector<f32>) -> Result<()> {
        self.faces.with(x, |shell| self.device.stencil_product(&self.stencil, units, x, shell, terms, y))
    }
}

impl Operator<f32> for Grid {
    fn apply(&self, x: &Vector<f32>, y: &mut Vector<f32>) -> Result<()> {
        self.product(Units::Scaled, x, &Terms::product(1.0), y)
    }

    /// A smoother never asks for the old `y`.
    fn apply_fused(&self, x: &Vector<f32>, terms: &Terms<f32>, y: &mut Vector<f32>) -> Result<()> {
        self.product(Units::Scaled, x, terms, y)
    }

    /// The product has the diagonal at hand, so the restriction need not find it again for each of its 27 terms.
    fn residual_to_restrict(&self, b: &Vector<f32>, x: &Vector<f32>, r: &mut Vector<f32>) -> Result<()> {
        self.product(Units::Unscaling, x, &Terms::residual(b), r)
    }
}

/// Trilinear interpolation, and `R = D_c⁻¹ Pᵀ`.
struct Interpolation {
    axes: [Axis; 3],
    fine: Rc<Grid>,
    coarse: Rc<Grid>,
}

impl Transfer<f32> for Interpolation {
    fn restrict(&self, r: &Vector<f32>, b: &mut Vector<f32>) -> Result<()> {
        self.fine.shell.with(r, |shell| self.fine.device.restrict(self.axes, r, shell, &self.coarse.stencil, b))
    }

    fn prolong(&self, coarse: &Vector<f32>, terms: &Terms<f32>, x: &mut Vector<f32>) -> Result<()> {
        terms.start(coarse, x)?;
        self.coarse.shell.with(coarse, |shell| self.fine.device.prolong(self.axes, terms.product, coarse, shell, x))
    }
}
