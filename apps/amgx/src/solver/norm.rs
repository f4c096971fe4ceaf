//! Residual norms as AMGX defines them: one for each component of a block, or divided by OpenFOAM's factor.

use halogrid::linalg::{Operator, Terms};
use halogrid::{Norm, Result, Vector};

use super::settings::Settings;
use crate::matrix::Contents;

pub(super) struct ResidualNorm<'a> {
    a: &'a Contents,
    norm: Norm,
    components: usize,
    /// What the norms are divided by.
    pub(super) factor: f64,
}

impl Settings {
    /// The number of norms that a residual has.
    pub(super) fn components(&self, a: &Contents) -> usize {
        if self.is_by_component { a.block_size } else { 1 }
    }
}

impl<'a> ResidualNorm<'a> {
    pub(super) fn new(settings: &Settings, a: &'a Contents) -> Self {
        Self { a, norm: settings.norm, components: settings.components(a), factor: 1.0 }
    }

    /// Takes OpenFOAM's factor for the guess `x`: `‖Ax − Ax̄‖₁ + ‖b − Ax̄‖₁`, where `x̄` is its mean in every row.
    pub(super) fn scale(&mut self, operator: &dyn Operator, b: &Vector, x: &Vector) -> Result<()> {
        let (device, comm) = (x.device(), self.a.comm());
        let (ones, mut image) = (Vector::upload(&device, &vec![1.0; x.len()])?, Vector::zeros(&device, x.len())?);
        let mean = ones.dot(x, comm)? / self.a.matrix.row_layout().global_len() as f64;
        operator.apply_fused(&ones, &Terms { product: -mean, ..Terms::residual(b) }, &mut image)?;
        let of_b = image.norm(Norm::L1, comm)?;
        operator.apply_fused(&ones, &Terms::product(-mean), &mut image)?;
        operator.apply_fused(x, &Terms::added(1.0), &mut image)?;
        self.factor = of_b + image.norm(Norm::L1, comm)? + 1e-20;
        Ok(())
    }

    /// The norms of a residual.
    pub(super) fn measure(&self, r: &Vector) -> Result<Vec<f64>> {
        let norm = |k| Ok(r.component(k, self.components)?.norm(self.norm, self.a.comm())? / self.factor);
        (0..self.components).map(norm).collect()
    }
}

/// `b − Ax`.
pub(super) fn residual(operator: &dyn Operator, b: &Vector, x: &Vector) -> Result<Vector> {
    let mut r = Vector::zeros(&b.device(), b.len())?;
    operator.apply_fused(x, &Terms::residual(b), &mut r)?;
    Ok(r)
}
