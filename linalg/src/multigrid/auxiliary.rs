//! The auxiliary-space solvers, in additive form (Hiptmair and Xu, SINUM 45 (2007)):
//!
//! ```text
//! AMS = ω D⁻¹ + w Π L⁻¹ Πᵀ + G (GᵀAG)⁻¹ Gᵀ
//! ADS = ω D⁻¹ + w Π L⁻¹ Πᵀ + C (ωₑ Dₑ⁻¹ + wₑ Πₑ Lₑ⁻¹ Πₑᵀ) Cᵀ
//! ```
//!
//! Each inverse is one AMG cycle. `L = Σₖ Πₖᵀ A Πₖ` and `Lₑ = Σₖ (CΠₑₖ)ᵀ A (CΠₑₖ)` are like
//! Laplacians, and each serves all components of a nodal vector field at once.

use halogrid_comm::{Error, Result};

use super::additive::Additive;
use super::amg::{Smoothing, amg};
use super::spectrum::{Lanczos, ROUGH, jacobi_top};
use super::{Boxed, Correction, Problem};
use crate::backend::{Backend, Energies, Order, Real, Terms};
use crate::matrix::Operator;
use crate::{Auxiliary, Matrix};

/// The terms' weights, which gave the fewest iterations over a range of meshes. The counts change
/// by about a tenth if one is doubled. A Jacobi weight is this over its largest eigenvalue.
const JACOBI_WEIGHT: f64 = 1.4;
const AMS_NODAL_WEIGHT: f64 = 3.0;
const ADS_NODAL_WEIGHT: f64 = 2.0;
const ADS_POTENTIAL_NODAL_WEIGHT: f64 = 1.6;

/// About the entries of a matrix that a large cache holds.
const CACHED_ENTRIES: f64 = 4e6;
/// Single precision holds a matrix if no more than this factor cancels in `CᵀAC`.
const SINGLE_CANCELLATION: f64 = 3e5;

/// ADS if the potentials have an interpolation of their own, else AMS.
pub(super) fn auxiliary_space<B: Backend, T: Real>(
    problem: &Problem<B>,
    scaled: &Operator<B, T>,
    spaces: &Auxiliary<B>,
    potentials: &Potentials<B>,
) -> Result<Boxed<B, T>> {
    let Auxiliary { potential, interpolation, potential_interpolation, components } = spaces;
    let components = *components;
    // On hexahedra a nodal matrix is nearly as large as A. Once it is too large for a cache,
    // smoothing with it costs ADS more than the few iterations that it saves.
    let smoothing = |laplacian: &Matrix<B>| {
        let entries = |matrix: &Matrix<B>| matrix.comm().sum(matrix.local().entries() as f64);
        let is_dear = entries(laplacian)? > (entries(problem.matrix)? / 2.0).max(CACHED_ENTRIES);
        let is_ads = potential_interpolation.is_some();
        Ok::<_, Error>(if is_dear && is_ads { Smoothing::Lightest } else { Smoothing::Light })
    };
    let (nodal_weight, of_potentials) = match potential_interpolation {
        None => {
            let laplacian = problem.matrix.galerkin(&potentials.transposed, potential, 1)?;
            (
                AMS_NODAL_WEIGHT,
                by_amg(&problem.summary.diagonal, potential, &potentials.transposed, &laplacian, 1, Smoothing::Light)?,
            )
        }
        Some(into_potentials) => {
            let curls = potential.multiply(into_potentials, components, Order::Sorted)?;
            let laplacian = problem.matrix.galerkin(&curls.transpose()?, &curls, components)?;
            drop(curls);
            let map = into_potentials.interleave(components)?;
            let nodal = by_amg(
                &potentials.energies.diagonal,
                &map,
                &map.transpose()?,
                &laplacian,
                components,
                smoothing(&laplacian)?,
            )?;
            let (correction, top) = potentials.jacobi(problem, scaled)?;
            let corrections = vec![(ADS_POTENTIAL_NODAL_WEIGHT, nodal)];
            (
                ADS_NODAL_WEIGHT,
                correction.solved_by(Box::new(Additive { jacobi_weight: JACOBI_WEIGHT / top, corrections }))?,
            )
        }
    };

    let map = interpolation.interleave(components)?;
    let transposed = map.transpose()?;
    // Interleaving the transpose of the interleaved map gives the transpose of the map.
    let laplacian = problem.matrix.galerkin(&transposed.interleave(components)?, interpolation, components)?;
    let nodal = by_amg(&problem.summary.diagonal, &map, &transposed, &laplacian, components, smoothing(&laplacian)?)?;
    let jacobi_weight = JACOBI_WEIGHT / jacobi_top(problem, scaled, ROUGH)?;
    Ok(Box::new(Additive { jacobi_weight, corrections: vec![(1.0, of_potentials), (nodal_weight, nodal)] }))
}

/// The correction through `map`, whose columns are `components` fields on the rows of `laplacian`.
fn by_amg<B: Backend, T: Real>(
    fine_diagonal: &B::Buffer<f64>,
    map: &Matrix<B>,
    transposed: &Matrix<B>,
    laplacian: &Matrix<B>,
    components: usize,
    smoothing: Smoothing,
) -> Result<Correction<B, T>> {
    let nodal = Problem::new(laplacian, components)?;
    let correction = Correction::new([map, transposed], [fine_diagonal, &nodal.summary.inverse], components, 1)?;
    correction.solved_by(amg(&nodal, smoothing, 0)?)
}

/// Fails with `NotConverged` if rounding `A` to `T` would drown the potentials' energies.
pub(super) fn ensure_precision<T: Real>(cancellation: f64) -> Result<()> {
    if T::IS_SINGLE && cancellation > SINGLE_CANCELLATION {
        return Err(Error::NotConverged(format!("the mass term is {cancellation:.0e} times smaller than the rest")));
    }
    Ok(())
}

/// The curls or gradients `C` in a matrix's space, on which only its mass term acts.
pub(super) struct Potentials<'a, B: Backend> {
    map: &'a Matrix<B>,
    transposed: Matrix<B>,
    energies: Energies<B>,
}

impl<'a, B: Backend> Potentials<'a, B> {
    pub(super) fn new<T: Real>(problem: &Problem<B>, map: &'a Matrix<B>) -> Result<Self> {
        let transposed = map.transpose()?;
        let energies = problem.matrix.energies(&transposed)?;
        ensure_precision::<T>(map.comm().max(map.backend().largest(&energies.cancellation)?)?)?;
        Ok(Self { map, transposed, energies })
    }

    /// A random field in which every unknown and every potential has about the same energy. Plain
    /// noise would show an eigenvalue estimate only one of the two kinds.
    pub(super) fn noise<T: Real>(&self, problem: &Problem<B>, map: &Operator<B, T>) -> Result<B::Buffer<T>> {
        let (backend, rows) = (problem.backend(), problem.matrix.row_layout());
        let mut field = backend.noise(rows.owned().start, &problem.summary.inverse)?;
        let potentials =
            backend.noise::<T>(rows.global_len() + self.map.column_layout().owned().start, &self.energies.inverse)?;
        map.apply(&potentials, 1, &Terms { y: 1.0, ..Terms::product(1.0) }, &mut field)?;
        Ok(field)
    }

    /// Jacobi on `CᵀAC`, and its largest eigenvalue.
    pub(super) fn jacobi<T: Real>(
        &self,
        problem: &Problem<B>,
        scaled: &Operator<B, T>,
    ) -> Result<(Correction<B, T>, f64)> {
        let Energies { diagonal, inverse, .. } = &self.energies;
        let correction = Correction::new([self.map, &self.transposed], [&problem.summary.diagonal, inverse], 1, 1)?;
        let (mut field, mut image) = (problem.vector::<T>()?, problem.vector::<T>()?);
        let product = |x: &B::Buffer<T>, y: &mut _| {
            let plain = Terms::product(1.0);
            correction.prolongation.apply(x, 1, &plain, &mut field)?;
            scaled.apply(&field, 1, &plain, &mut image)?;
            correction.restriction.apply(&image, 1, &plain, y)
        };
        let lanczos =
            Lanczos { backend: problem.backend(), rows: self.map.column_layout(), diagonal: Some(diagonal), inverse };
        let top = *lanczos.run(product, None, None, ROUGH, f64::INFINITY)?.end();
        Ok((correction, top))
    }
}
