//! A matrix-free level on top of assembled ones.
//!
//! It works on `A / unit`, whose largest diagonal entry is 1, and takes the residual as it is. The
//! smoother is a polynomial in Hiptmair's sum `S = D⁻¹ / λ + C E⁻¹ Cᵀ / μ`; in H1 that has no `C`.

use std::rc::Rc;

use halogrid_comm::Result;
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::backend::{Buffer, Real};
use halogrid_linalg::multigrid::{
    Additive, CAREFUL, Chebyshev, Correction, Hierarchy, Jacobi, Lanczos, Level, ROUGH, SHIFT, Splitting,
    ensure_precision,
};
use halogrid_linalg::{Operator, Precision, Precondition, Preconditioning, Terms, Transfer, Vector, check_size};

use super::operator::{CellMap, CellMatrix, CellOperator, CellOps, Cells, CoarseLevel, Gather, Potentials, Reach};

/// A matrix-free matrix with all that lies below it.
pub(super) struct CellHierarchy {
    pub(super) matrix: Rc<CellMatrix>,
    pub(super) coarse_level: CoarseLevel,
    /// That of the coarse matrix.
    pub(super) below: Hierarchy,
}

/// The V-cycle, and the rows of the identity that its cells leave out.
struct CellCycle<T: Real> {
    level: Level<T>,
    fixed: Rc<Buffer<u32>>,
    unit: f64,
}

/// A map `P` into the level's space, and `diag(rows) Pᵀ`.
struct Subspace<T: Real> {
    forward: CellOperator<T>,
    back: CellOperator<T>,
}

/// A level that is being set up.
struct Builder<'a, T: Real> {
    matrix: &'a CellMatrix,
    unit: f64,
    cells: Cells<T>,
    a: Rc<CellOperator<T>>,
}

impl CellHierarchy {
    pub(super) fn multigrid<T: Precision>(&self) -> Result<Preconditioning<T>> {
        let Self { matrix, coarse_level, below } = self;
        let (device, comm) = (matrix.device(), matrix.gather.layout().comm());
        let diagonal = matrix.cells.diagonal(&coarse_level.diagonal, &matrix.gather, 1.0)?;
        let (rows, largest) = (diagonal.len(), comm.max(device.largest(&diagonal)?)?);
        check_size("the matrix's diagonal", largest)?;
        let unit = if largest > 0.0 { largest } else { 1.0 };

        let (all, cells) = ((&matrix.gather, Reach::All), matrix.cells.scaled(1.0 / unit)?);
        let builder =
            Builder { matrix, unit, a: Rc::new(cells.operator(&matrix.actions, Some(all), all, None)?), cells };
        let (sum, largest) = builder.smoother(diagonal, coarse_level.potentials.as_ref())?;
        // A space that is `degree` times coarser leaves this much of the spectrum. With that degree the iterations
        // hardly grow with the order.
        let (degree, splitting) = (coarse_level.ratio, Splitting::Additive(sum));
        let interval = largest / (degree * degree + 2) as f64..=largest;
        let smoother = Chebyshev::new(builder.a.clone(), splitting, interval, degree, device.zeros(rows)?)?;

        let (coarse, inverse) = below.coarse_solver(&coarse_level.coarse.upload(device)?)?;
        let gather = Gather::new(device, &coarse_level.prolongation.slots)?;
        let transfer = builder.subspace(&coarse_level.prolongation, &gather, &inverse.rounded(unit)?)?;
        let correction = Correction::new(transfer, device.zeros(inverse.len())?).solved_by(coarse)?;
        let cycle = CellCycle { level: Level { smoother, correction }, fixed: matrix.fixed.clone(), unit };
        let name = format!("matrix-free multigrid on up to {} nested spaces", below.coarsenings.len() + 2);
        Ok(Preconditioning { diagonal: unit, ..Preconditioning::new(Box::new(cycle), &name) })
    }
}

impl<T: Real> Precondition<T> for CellCycle<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.level.apply(b, x)?;
        // Any positive factor will do for the rows of the identity, whose residual is zero as a rule.
        b.device().add_rows(&self.fixed, self.unit.clamp(1e-20, 1e20), b, x)
    }
}

impl<T: Real> Transfer<T> for Subspace<T> {
    fn restrict(&self, fine: &Vector<T>, coarse: &mut Vector<T>) -> Result<()> {
        self.back.apply(fine, coarse)
    }

    fn prolong(&self, coarse: &Vector<T>, terms: &Terms<T>, fine: &mut Vector<T>) -> Result<()> {
        self.forward.product(coarse, terms, fine)
    }
}

impl<T: Real> Builder<'_, T> {
    fn subspace(&self, map: &CellMap, gather: &Gather, rows: &Vector) -> Result<Subspace<T>> {
        let (fine, coarse) = ((&self.matrix.gather, Reach::Owners), (gather, Reach::All));
        Ok(Subspace {
            forward: self.cells.operator(&map.forward, Some(coarse), fine, None)?,
            back: self.cells.operator(&map.back, Some(fine), coarse, Some(rows))?,
        })
    }

    /// `S`, and the largest eigenvalue of `SA`.
    fn smoother(&self, diagonal: Vector, potentials: Option<&Potentials>) -> Result<(Additive<T>, f64)> {
        let (device, rows) = (self.matrix.device(), self.matrix.gather.layout());
        let inverse = device.inverted(self.unit, &diagonal)?;
        let (mut factors, mut image) = (inverse.rounded::<T>(1.0)?, device.zeros(rows.owned_len())?);
        let product =
            |x: &_, y: &mut Vector<T>| self.a.apply(x, &mut image).and_then(|()| y.weigh(1.0, &factors, &image, 0.0));
        let steps = if potentials.is_some() { ROUGH } else { CAREFUL };
        let lanczos = Lanczos { comm: rows.comm(), diagonal: Some(&diagonal), steps };
        let noise = || device.noise(rows.owned().start, &inverse);
        let largest = *lanczos.run(product, None, noise()?, f64::INFINITY)?.end();
        factors.axpby(1.0 / largest, &inverse, 0.0)?;
        let jacobi = Jacobi::Factors(factors);
        let Some(potentials) = potentials else { return Ok((Additive { jacobi, corrections: Vec::new() }, 1.0)) };

        // A random field in which every unknown and every potential has about the same energy.
        let mut field = noise()?;
        drop((diagonal, inverse));
        let (correction, largest) = self.potentials(potentials, &mut field)?;
        let mut sum = Additive::hiptmair(jacobi, correction, largest);
        self.a.apply(&field, &mut image)?;
        let lanczos = Lanczos { comm: rows.comm(), diagonal: None, steps: CAREFUL };
        let spectrum = lanczos.run(|x, y| self.a.apply(x, y), Some(&mut sum), image, f64::INFINITY)?;
        Ok((sum, *spectrum.end()))
    }

    /// `C E⁻¹ Cᵀ` and `μ`. It adds random potentials to `noise`.
    fn potentials(&self, potentials: &Potentials, noise: &mut Vector<T>) -> Result<(Correction<T>, f64)> {
        let (matrix, device) = (self.matrix, self.matrix.device());
        let gather = Gather::new(device, &potentials.map.slots)?;
        let (rows, diagonal_of) = (gather.layout(), |actions| matrix.cells.diagonal(actions, &gather, 1.0 / self.unit));
        let (mut diagonal, uncancelled) = (diagonal_of(&potentials.energies)?, diagonal_of(&potentials.uncancelled)?);
        diagonal.axpby(SHIFT, &uncancelled, 1.0)?;
        let (inverse, mut cancellation) = (device.inverted(1.0, &diagonal)?, device.zeros(rows.owned_len())?);
        cancellation.weigh(1.0, &inverse, &uncancelled, 0.0)?;
        ensure_precision::<T>(rows.comm().max(device.largest(&cancellation)?)?)?;
        drop((uncancelled, cancellation));

        let subspace = self.subspace(&potentials.map, &gather, &inverse)?;
        let first = matrix.gather.layout().global_len() + rows.owned().start;
        subspace.forward.add(1.0, &device.noise::<T>(first, &inverse)?, noise)?;
        let correction = Correction::new(subspace, device.zeros(rows.owned_len())?);
        let lanczos = Lanczos { comm: rows.comm(), diagonal: Some(&diagonal), steps: ROUGH };
        let largest =
            lanczos.in_subspace(&*self.a, noise.len(), &correction, device.noise(rows.owned().start, &inverse)?)?;
        // Without a mass term all energies are those of the shift, and the estimate is round-off.
        Ok((correction, largest.max(1.0)))
    }
}
