//! Residuals as AMGX measures them: by the components of a block, or over OpenFOAM's factor.

use halogrid::Norm;
use halogrid_comm::Result;
use halogrid_linalg::backend::Terms;

use super::settings::Settings;
use crate::matrix::Contents;
use crate::resources::Engine;

/// The fused product with the matrix.
pub(super) type Product<'a, V> = &'a dyn Fn(&V, &Terms<V>, &mut V) -> Result<()>;

pub(super) struct Gauge<'a, B: Engine> {
    backend: &'a B,
    a: &'a Contents<B>,
    norm: Norm,
    components: usize,
    /// What the norms are divided by.
    pub(super) factor: f64,
}

impl Settings {
    pub(super) fn components<B: Engine>(&self, a: &Contents<B>) -> usize {
        if self.is_by_component { a.block_size } else { 1 }
    }
}

impl<'a, B: Engine> Gauge<'a, B> {
    pub(super) fn new(backend: &'a B, settings: &Settings, a: &'a Contents<B>) -> Self {
        Self { backend, a, norm: settings.norm, components: settings.components(a), factor: 1.0 }
    }

    /// Takes OpenFOAM's factor for the guess `x`: `‖Ax − Ax̄‖₁ + ‖b − Ax̄‖₁`, where `x̄` is its mean in every row.
    pub(super) fn scale(
        &mut self,
        product: Product<B::Buffer<f64>>,
        b: &B::Buffer<f64>,
        x: &B::Buffer<f64>,
    ) -> Result<()> {
        let Self { backend, a, .. } = *self;
        let (ones, mut image) = (backend.upload(&vec![1.0; a.rows()])?, backend.zeros(a.rows())?);
        let mean = a.comm().sum(backend.dot(None, &ones, x)?)? / a.matrix.row_layout().global_len() as f64;
        product(&ones, &Terms { product: -mean, ..Terms::residual(b) }, &mut image)?;
        let of_b = backend.absolute_sum(&image)?;
        product(&ones, &Terms::product(-mean), &mut image)?;
        product(x, &Terms { y: 1.0, ..Terms::product(1.0) }, &mut image)?;
        self.factor = a.comm().sum(of_b + backend.absolute_sum(&image)?)? + 1e-20;
        Ok(())
    }

    /// The norms of a residual.
    pub(super) fn measure(&self, r: &B::Buffer<f64>) -> Result<Vec<f64>> {
        let (backend, comm) = (self.backend, self.a.comm());
        let norm = |k| {
            let r = backend.component(r, self.components, k)?;
            match self.norm {
                Norm::L1 => comm.sum(backend.absolute_sum(&r)?),
                Norm::Max => comm.max(backend.largest(&r)?),
                _ => comm.sum(backend.dot(None, &r, &r)?).map(f64::sqrt),
            }
        };
        (0..self.components).map(|k| Ok(norm(k)? / self.factor)).collect()
    }
}
