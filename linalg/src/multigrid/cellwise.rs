//! A matrix-free level on top of assembled ones.
//!
//! It works on `A / unit`, whose largest diagonal entry is 1, and takes the residual as it is. The
//! smoother is a polynomial in `S = D⁻¹ / λ + C E⁻¹ Cᵀ / μ`, as in multigrid on fluxes; in H1 it has no `C`.

use std::f64::consts::PI;
use std::rc::Rc;

use halogrid_comm::Result;

use super::auxiliary::ensure_precision;
use super::hierarchy::{SHIFT, assembled_levels};
use super::spectrum::{CAREFUL, Lanczos, ROUGH};
use super::{Boxed, Preconditioner};
use crate::Levels;
use crate::backend::{Backend, Counted, Real};
use crate::cellwise::{CellOperator, Cells, Descent, Gather, Potentials, Reach, Resident, Transfer, rounded};

/// The V-cycle.
pub(crate) struct CellLevel<B: Backend, T: Real> {
    a: CellOperator<B, T>,
    smoother: Smoother<B, T>,
    /// The factor of `S` in each smoothing step.
    steps: Vec<f64>,
    residual: B::Buffer<T>,
    correction: Subspace<B, T>,
    coarse: Boxed<B, T>,
    coarse_x: B::Buffer<T>,
    fixed: Rc<B::Buffer<u32>>,
    unit: f64,
}

/// `S`.
struct Smoother<B: Backend, T: Real> {
    backend: B,
    /// `D⁻¹ / λ`.
    jacobi: B::Buffer<T>,
    /// With `1 / μ`.
    potentials: Option<(f64, Subspace<B, T>)>,
}

/// A map `P` into the level's space, `diag(rows) Pᵀ`, and a vector for the result of that.
struct Subspace<B: Backend, T: Real> {
    forward: CellOperator<B, T>,
    back: CellOperator<B, T>,
    b: B::Buffer<T>,
}

/// A level that is being set up.
struct Builder<'a, B: Backend, T: Real> {
    resident: &'a Resident<B>,
    unit: f64,
    cells: Cells<B, T>,
    a: CellOperator<B, T>,
    /// For products with `a`.
    image: B::Buffer<T>,
}

impl<B: Backend, T: Real> CellLevel<B, T> {
    /// `diagonal` is that of `A`, and `hints` belong to the coarse matrix.
    pub(crate) fn new(
        resident: &Resident<B>,
        descent: &Descent,
        hints: &Levels<B>,
        diagonal: B::Buffer<f64>,
        unit: f64,
    ) -> Result<Self> {
        let (backend, all, cells) =
            (resident.backend(), (&resident.gather, Reach::All), resident.cells.scaled(1.0 / unit)?);
        let (a, image) = (cells.operator(&resident.recipes, Some(all), all, None)?, backend.zeros(diagonal.count())?);
        let mut builder = Builder { resident, unit, cells, a, image };
        let (smoother, top) = builder.smoother(diagonal, descent.potentials.as_ref())?;
        let (coarse, inverse) = assembled_levels(&descent.coarse.upload(backend)?, hints)?;
        let gather = Gather::new(backend, &descent.prolongation.slots)?;
        Ok(Self {
            correction: builder.subspace(&descent.prolongation, &gather, &rounded(backend, unit, &inverse)?)?,
            a: builder.a,
            smoother,
            steps: chebyshev_steps(top, descent.ratio),
            residual: builder.image,
            coarse,
            coarse_x: backend.zeros(inverse.count())?,
            fixed: resident.fixed.clone(),
            unit,
        })
    }

    fn find_residual(&mut self, b: &B::Buffer<T>, x: &B::Buffer<T>) -> Result<()> {
        self.smoother.backend.axpby(1.0, b, 0.0, &mut self.residual)?;
        self.a.add(-1.0, x, &mut self.residual)
    }
}

/// The inverse roots of Chebyshev's polynomial on what a space that is `degree` times coarser leaves
/// of the spectrum. With that degree the iterations hardly grow with the order.
fn chebyshev_steps(top: f64, degree: usize) -> Vec<f64> {
    let low = 1.0 / (degree * degree + 2) as f64;
    let root = |k: usize| (1.0 + low + (1.0 - low) * (PI * (k as f64 + 0.5) / degree as f64).cos()) / 2.0;
    (0..degree).map(|k| 1.0 / (top * root(k))).collect()
}

impl<B: Backend, T: Real> Preconditioner<B, T> for CellLevel<B, T> {
    fn apply(&mut self, b: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        for step in 0..self.steps.len() {
            let (r, kept) = if step == 0 { (b, 0.0) } else { (&self.residual, 1.0) };
            self.smoother.relax(self.steps[step], r, kept, x)?;
            self.find_residual(b, x)?;
        }
        let Subspace { forward, back, b: coarse_b } = &mut self.correction;
        back.times(&self.residual, coarse_b)?;
        self.coarse.apply(coarse_b, &mut self.coarse_x)?;
        forward.add(1.0, &self.coarse_x, x)?;
        for step in 0..self.steps.len() {
            self.find_residual(b, x)?;
            self.smoother.relax(self.steps[step], &self.residual, 1.0, x)?;
        }
        // Any positive factor will do for the rows of the identity, whose residual is zero as a rule.
        self.smoother.backend.add_rows(&self.fixed, self.unit.clamp(1e-20, 1e20), b, x)
    }
}

impl<B: Backend, T: Real> Builder<'_, B, T> {
    fn subspace(&self, map: &Transfer, gather: &Gather<B>, rows: &B::Buffer<f64>) -> Result<Subspace<B, T>> {
        let (fine, coarse) = ((&self.resident.gather, Reach::Homes), (gather, Reach::All));
        Ok(Subspace {
            forward: self.cells.operator(&map.forward, Some(coarse), fine, None)?,
            back: self.cells.operator(&map.back, Some(fine), coarse, Some(rows))?,
            b: self.resident.backend().zeros(rows.count())?,
        })
    }

    /// `S`, and the largest eigenvalue of `SA`.
    fn smoother(&mut self, diagonal: B::Buffer<f64>, potentials: Option<&Potentials>) -> Result<(Smoother<B, T>, f64)> {
        let (backend, rows) = (self.resident.backend(), self.resident.gather.layout());
        let inverse = backend.inverted(self.unit, &diagonal)?;
        let mut smoother =
            Smoother { backend: backend.clone(), jacobi: rounded(backend, 1.0, &inverse)?, potentials: None };
        let product = |x: &_, y: &mut _| self.a.times(x, &mut self.image).and_then(|()| smoother.apply(&self.image, y));
        let lanczos = Lanczos { backend, rows, diagonal: Some(&diagonal), inverse: &inverse };
        let steps = if potentials.is_some() { ROUGH } else { CAREFUL };
        let top = *lanczos.run(product, None, None, steps, f64::INFINITY)?.end();
        backend.axpby(1.0 / top, &inverse, 0.0, &mut smoother.jacobi)?;
        let Some(potentials) = potentials else { return Ok((smoother, 1.0)) };

        // A random field in which every unknown and every potential has about the same energy.
        let mut field = backend.noise(rows.owned().start, &inverse)?;
        drop((diagonal, inverse));
        smoother.potentials = Some(self.potentials(potentials, &mut field)?);
        let mut start = backend.zeros(rows.owned_len())?;
        self.a.times(&field, &mut start)?;
        // `A` is not scaled here, and the start is given, so no diagonal is needed.
        let lanczos = Lanczos { backend, rows, diagonal: None, inverse: &backend.zeros(0)? };
        let spectrum =
            lanczos.run(|x, y| self.a.times(x, y), Some(&mut smoother), Some(start), CAREFUL, f64::INFINITY)?;
        Ok((smoother, *spectrum.end()))
    }

    /// `1 / μ` and `C`. It adds random potentials to `noise`.
    fn potentials(&mut self, potentials: &Potentials, noise: &mut B::Buffer<T>) -> Result<(f64, Subspace<B, T>)> {
        let (resident, backend) = (self.resident, self.resident.backend());
        let gather = Gather::new(backend, &potentials.map.slots)?;
        let (rows, diagonal_of) =
            (gather.layout(), |recipes| resident.cells.diagonal(recipes, &gather, 1.0 / self.unit));
        let (mut diagonal, uncancelled) = (diagonal_of(&potentials.energies)?, diagonal_of(&potentials.uncancelled)?);
        backend.axpby(SHIFT, &uncancelled, 1.0, &mut diagonal)?;
        let (inverse, mut cancellation) = (backend.inverted(1.0, &diagonal)?, backend.zeros(rows.owned_len())?);
        backend.weigh(1.0, &inverse, &uncancelled, 0.0, &mut cancellation)?;
        ensure_precision::<T>(rows.comm().max(backend.largest(&cancellation)?)?)?;
        drop((uncancelled, cancellation));

        let subspace = self.subspace(&potentials.map, &gather, &inverse)?;
        let first = resident.gather.layout().global_len() + rows.owned().start;
        subspace.forward.add(1.0, &backend.noise::<T>(first, &inverse)?, noise)?;
        let mut field = backend.zeros(noise.count())?;
        let product = |x: &_, y: &mut _| {
            subspace.forward.times(x, &mut field)?;
            self.a.times(&field, &mut self.image)?;
            subspace.back.times(&self.image, y)
        };
        let lanczos = Lanczos { backend, rows, diagonal: Some(&diagonal), inverse: &inverse };
        // Without a mass term all energies are those of the shift, and the estimate is round-off.
        let top = lanczos.run::<T>(product, None, None, ROUGH, f64::INFINITY)?.end().max(1.0);
        Ok((1.0 / top, subspace))
    }
}

impl<B: Backend, T: Real> Smoother<B, T> {
    /// `x ← kept · x + factor · S r`.
    fn relax(&mut self, factor: f64, r: &B::Buffer<T>, kept: f64, x: &mut B::Buffer<T>) -> Result<()> {
        self.backend.weigh(factor, &self.jacobi, r, kept, x)?;
        let Some((weight, Subspace { forward, back, b })) = &mut self.potentials else { return Ok(()) };
        back.times(r, b)?;
        forward.add(factor * *weight, b, x)
    }
}

impl<B: Backend, T: Real> Preconditioner<B, T> for Smoother<B, T> {
    fn apply(&mut self, r: &B::Buffer<T>, x: &mut B::Buffer<T>) -> Result<()> {
        self.relax(1.0, r, 0.0, x)
    }
}
