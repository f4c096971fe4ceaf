//! The auxiliary-space solvers, in additive form (Hiptmair and Xu, SINUM 45 (2007)):
//!
//! ```text
//! AMS = ω D⁻¹ + w Π W L⁻¹ W Πᵀ + w₀ G (GᵀAG)⁻¹ Gᵀ
//! ADS = ω D⁻¹ + w Π W L⁻¹ W Πᵀ + C (ωₑ Dₑ⁻¹ + wₑ Πₑ W Lₑ⁻¹ W Πₑᵀ) Cᵀ
//! ```
//!
//! Each inverse is one AMG cycle. `L = Σₖ Πₖᵀ A Πₖ` and `Lₑ = Σₖ (CΠₑₖ)ᵀ A (CΠₑₖ)` are like
//! Laplacians, and each serves all components of a nodal vector field at once.
//!
//! On an essential boundary only some components add to `L`, so it is too soft there, and its inverse would overshoot.
//! The diagonal `W` damps those vertices. To leave them out would slow the solver on tetrahedra and in thin bodies.

use halogrid_comm::{Cause, Layout, Result};

use super::amg::amg;
use super::smoothing::Smoothing;
use super::spectrum::{Lanczos, ROUGH, jacobi_eigenvalue};
use super::{Additive, Correction, Jacobi, LevelMatrix, MatrixTransfer};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Energies, Order, Real};
use crate::{Matrix, Operator, Terms};

/// The terms' weights, which gave the fewest iterations over a range of meshes. The counts change
/// by about a tenth if one is doubled. A Jacobi weight is this over its largest eigenvalue.
const JACOBI_WEIGHT: f64 = 1.4;
const AMS_NODAL_WEIGHT: f64 = 3.5;
const AMS_GRADIENT_WEIGHT: f64 = 1.25;
const ADS_NODAL_WEIGHT: f64 = 2.0;
const ADS_POTENTIAL_NODAL_WEIGHT: f64 = 2.5;
/// `W` at a vertex on an essential boundary; elsewhere it is 1.
const BOUNDARY_WEIGHT: f64 = 0.6;

/// About the entries of a matrix that a large cache holds.
const CACHED_ENTRIES: f64 = 4e6;
/// Single precision holds a matrix if no more than this factor cancels in `CᵀAC`.
const SINGLE_CANCELLATION: f64 = 3e5;

/// The auxiliary spaces of an H(div) or H(curl) matrix. The rows and columns of essential unknowns are empty.
#[derive(Clone)]
pub struct Auxiliary {
    /// The map from the previous space of the de Rham complex: a curl or a (rotated) gradient.
    pub potential: Matrix,
    /// Row `components · i + k` holds unknown `i` of the vertices' hat functions times `eₖ`.
    pub interpolation: Matrix,
    /// The same for the potential's space, if that is H(curl).
    pub potential_interpolation: Option<Matrix>,
    /// A diagonal matrix, from [`Auxiliary::weights_of_vertices`].
    pub vertex_weights: Matrix,
    /// The dimension of the mesh.
    pub components: usize,
}

impl Auxiliary {
    /// The weights that damp those of this rank's `vertices` which lie on an essential boundary. Collective.
    pub fn weights_of_vertices(vertices: &Layout, is_essential: &[bool]) -> Result<Matrix> {
        Matrix::from_fn(vertices, vertices, |vertex, entries| {
            let weight = if is_essential[vertex] { BOUNDARY_WEIGHT } else { 1.0 };
            entries.push((vertices.owned().start + vertex as u64, weight));
        })
    }

    /// The same with other matrices, such as their copies on a device.
    pub fn map(&self, change: impl Fn(&Matrix) -> Result<Matrix>) -> Result<Self> {
        Ok(Self {
            potential: change(&self.potential)?,
            interpolation: change(&self.interpolation)?,
            potential_interpolation: self.potential_interpolation.as_ref().map(&change).transpose()?,
            vertex_weights: change(&self.vertex_weights)?,
            components: self.components,
        })
    }
}

/// ADS if the potentials have an interpolation of their own, else AMS. Its first correction is that from the
/// potentials.
pub(super) fn auxiliary_space<T: Real>(
    level: &LevelMatrix,
    scaled: &dyn Operator<T>,
    spaces: &Auxiliary,
    potentials: &Potentials,
) -> Result<Additive<T>> {
    let Auxiliary { potential, interpolation, potential_interpolation, vertex_weights, components } = spaces;
    let (components, weights) = (*components, level.device().summarize(vertex_weights.local())?.diagonal);
    let by_amg = |fine_diagonal: &Buffer<f64>, maps: [&Matrix; 2], laplacian: &Matrix| {
        // On hexahedra a nodal matrix is nearly as large as A. Once it is too large for a cache,
        // smoothing with it costs ADS more than the few iterations that it saves.
        let is_dear = laplacian.global_entries()? > (level.matrix.global_entries()? / 2.0).max(CACHED_ENTRIES);
        let is_ads = potential_interpolation.is_some();
        let smoothing = if is_dear && is_ads { Smoothing::Lightest } else { Smoothing::Lighter };
        let nodal = LevelMatrix::new(laplacian, components)?;
        let transfer = MatrixTransfer::weighted(maps, [fine_diagonal, &nodal.summary.inverse], &weights, components)?;
        Correction::new(transfer, nodal.vector()?).solved_by(amg(&nodal, smoothing)?)
    };
    let (nodal_weight, of_potentials) = match potential_interpolation {
        None => {
            let maps = [potential.clone(), potentials.transposed.clone()];
            let gradients = level.galerkin(maps, |laplacian| amg(laplacian, Smoothing::Light))?;
            (AMS_NODAL_WEIGHT, (AMS_GRADIENT_WEIGHT, gradients))
        }
        Some(into_potentials) => {
            let curls = potential.multiply(into_potentials, components, Order::Sorted)?;
            let laplacian = level.matrix.galerkin(&curls.transpose()?, &curls, components)?;
            drop(curls);
            let map = into_potentials.interleave(components)?;
            let nodal = by_amg(&potentials.energies.diagonal, [&map, &map.transpose()?], &laplacian)?;
            let (correction, largest) = potentials.jacobi(level, scaled)?;
            let jacobi = Jacobi::Weight(JACOBI_WEIGHT / largest);
            let solver = Additive { jacobi, corrections: vec![(ADS_POTENTIAL_NODAL_WEIGHT, nodal)] };
            (ADS_NODAL_WEIGHT, (1.0, correction.solved_by(Box::new(solver))?))
        }
    };

    let map = interpolation.interleave(components)?;
    let transposed = map.transpose()?;
    // Interleaving the transpose of the interleaved map gives the transpose of the map.
    let laplacian = level.matrix.galerkin(&transposed.interleave(components)?, interpolation, components)?;
    let nodal = by_amg(&level.summary.diagonal, [&map, &transposed], &laplacian)?;
    let jacobi = Jacobi::Weight(JACOBI_WEIGHT / jacobi_eigenvalue(level, scaled, ROUGH)?);
    Ok(Additive { jacobi, corrections: vec![of_potentials, (nodal_weight, nodal)] })
}

/// Fails with `NotConverged` if rounding `A` to `T` would drown the potentials' energies.
pub fn ensure_precision<T: Real>(cancellation: f64) -> Result<()> {
    if T::IS_SINGLE && cancellation > SINGLE_CANCELLATION {
        return Err(Cause::Precision.error(format!("the mass term is {cancellation:.0e} times smaller than the rest")));
    }
    Ok(())
}

/// The curls or gradients `C` in a matrix's space, on which only its mass term acts.
pub(super) struct Potentials<'a> {
    map: &'a Matrix,
    transposed: Matrix,
    energies: Energies,
}

impl<'a> Potentials<'a> {
    pub(super) fn new<T: Real>(level: &LevelMatrix, map: &'a Matrix) -> Result<Self> {
        let transposed = map.transpose()?;
        let energies = level.matrix.energies(&transposed)?;
        ensure_precision::<T>(map.comm().max(map.device().largest(&energies.cancellation)?)?)?;
        Ok(Self { map, transposed, energies })
    }

    /// A random field in which every unknown and every potential has about the same energy. Plain
    /// noise would show an eigenvalue estimate only one of the two kinds.
    pub(super) fn noise<T: Real>(&self, level: &LevelMatrix, correction: &Correction<T>) -> Result<Buffer<T>> {
        let (device, rows) = (level.device(), level.matrix.row_layout());
        let mut field = device.noise(rows.owned().start, &level.summary.inverse)?;
        let potentials =
            device.noise::<T>(rows.global_len() + self.map.column_layout().owned().start, &self.energies.inverse)?;
        correction.transfer.prolong(&potentials, &Terms::added(1.0), &mut field)?;
        Ok(field)
    }

    /// Jacobi on `CᵀAC`, and its largest eigenvalue.
    pub(super) fn jacobi<T: Real>(
        &self,
        level: &LevelMatrix,
        scaled: &dyn Operator<T>,
    ) -> Result<(Correction<T>, f64)> {
        let Energies { diagonal, inverse, .. } = &self.energies;
        let (device, maps) = (level.device(), [self.map.clone(), self.transposed.clone()]);
        let transfer = MatrixTransfer::new(None, maps, [&level.summary.diagonal, inverse])?;
        let correction = Correction::new(transfer, device.zeros(inverse.len())?);
        let start = device.noise(self.map.column_layout().owned().start, inverse)?;
        let lanczos = Lanczos { comm: self.map.comm(), diagonal: Some(diagonal), steps: ROUGH };
        let largest = lanczos.in_subspace(scaled, self.map.local().rows(), &correction, start)?;
        Ok((correction, largest))
    }
}
