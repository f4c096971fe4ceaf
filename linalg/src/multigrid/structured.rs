//! Geometric multigrid for stencils, in single precision.
//!
//! A level halves the axes along which its links are strong, as in PFMG (Ashby and Falgout,
//! Nucl. Sci. Eng. 124 (1996)), which suits any size and any anisotropy that is the same
//! throughout. Interpolation is linear, so the coefficient should not jump.

use std::f64::consts::FRAC_1_SQRT_2;

use halogrid_comm::Result;

use super::Preconditioner;
use crate::Matrix;
use crate::backend::{Backend, Terms};
use crate::stencil::{Axis, Links, Stencil, Units, coarsenings, for_axes, link_shape, volume};

/// A V-cycle with two Chebyshev-weighted Jacobi steps before and after, down to a single point.
pub(crate) struct Structured<B: Backend> {
    backend: B,
    finest: Stencil<B, f32>,
    steps: Vec<Step<B>>,
}

/// The way from a level to the next.
struct Step<B: Backend> {
    weights: [f64; 2],
    work: B::Buffer<f32>,
    axes: [Axis; 3],
    coarse: Stencil<B, f32>,
    b: B::Buffer<f32>,
    x: B::Buffer<f32>,
}

/// The box that a matrix would be a stencil on, judging by its first row.
pub(crate) fn box_of<B: Backend>(a: &Matrix<B>) -> Result<Option<[usize; 3]>> {
    let rows = a.local().rows();
    if a.comm().size() > 1 || rows == 0 || a.local().entries() > 7 * rows {
        return Ok(None);
    }
    let first_row = a.pick_rows(&[0])?.concat();
    let (line, plane) = match Vec::from_iter(first_row.iter().map(|entry| entry.0 as usize))[..] {
        [0, 1, line] => (line, rows),
        [0, 1, line, plane] => (line, plane),
        _ => return Ok(None),
    };
    let shape = [line, plane / line, rows / plane];
    Ok((volume(shape) == rows).then_some(shape))
}

impl<B: Backend> Structured<B> {
    pub(crate) fn new(backend: &B, a: &Stencil<B>) -> Result<Self> {
        let strengths = match &a.links {
            Links::Uniform(links) => *links,
            Links::Varying(links) => for_axes(|axis| backend.largest(&links[axis]))?,
        };
        let unit = strengths.into_iter().fold(0.0, f64::max);
        let links = match &a.links {
            Links::Uniform(links) => Links::Uniform(links.map(|link| link / unit)),
            Links::Varying(links) => Links::Varying(for_axes(|axis| {
                let mut single = backend.zeros(volume(link_shape(a.shape, axis)))?;
                backend.axpby(1.0 / unit, &links[axis], 0.0, &mut single).map(|()| single)
            })?),
        };
        let (finest, mut steps) = (Stencil { shape: a.shape, links }, Vec::<Step<B>>::new());

        for (axes, share) in coarsenings(a.shape, strengths) {
            let fine = steps.last().map_or(&finest, |step| &step.coarse);
            // The waves that the next level cannot hold fill the spectrum from `share` to 2.
            let low = share.max(0.2);
            let weights = [1.0, -1.0].map(|sign| 2.0 / (2.0 + low + sign * FRAC_1_SQRT_2 * (2.0 - low)));
            let (work, coarse) = (backend.zeros(volume(fine.shape))?, backend.coarsen(fine, axes)?);
            let vector = || backend.zeros(volume(coarse.shape));
            steps.push(Step { weights, work, axes, b: vector()?, x: vector()?, coarse });
        }
        Ok(Self { backend: backend.clone(), finest, steps })
    }
}

fn cycle<B: Backend>(
    backend: &B,
    a: &Stencil<B, f32>,
    steps: &mut [Step<B>],
    b: &B::Buffer<f32>,
    x: &mut B::Buffer<f32>,
) -> Result<()> {
    let Some((step, coarser)) = steps.split_first_mut() else {
        return backend.axpby(1.0, b, 0.0, x);
    };
    let [first, second] = step.weights;
    // Two steps from zero are x = (ω₁ + ω₂) b̂ − ω₁ω₂ Â b̂.
    backend.stencil_product(a, Units::Scaled, b, &Terms { x: first + second, ..Terms::product(-first * second) }, x)?;
    backend.stencil_product(a, Units::Unscaling, x, &Terms::residual(b), &mut step.work)?;
    backend.restrict(step.axes, &step.work, &step.coarse, &mut step.b)?;
    cycle(backend, &step.coarse, coarser, &step.b, &mut step.x)?;
    backend.prolong(step.axes, &step.x, x)?;
    let jacobi = |weight: f64| Terms { x: 1.0, b: Some((weight, b)), ..Terms::product(-weight) };
    backend.stencil_product(a, Units::Scaled, x, &jacobi(second), &mut step.work)?;
    backend.stencil_product(a, Units::Scaled, &step.work, &jacobi(first), x)
}

impl<B: Backend> Preconditioner<B, f32> for Structured<B> {
    fn apply(&mut self, b: &B::Buffer<f32>, x: &mut B::Buffer<f32>) -> Result<()> {
        cycle(&self.backend, &self.finest, &mut self.steps, b, x)
    }
}
