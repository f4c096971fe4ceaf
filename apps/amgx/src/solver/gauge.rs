//! Residuals as AMGX measures them: by the components of a block, or over OpenFOAM's factor.

use halogrid::Norm;
use halogrid_comm::Result;
use halogrid_linalg::arrays::Multiplier;
use halogrid_linalg::backend::Terms;

use super::settings::Settings;
use crate::matrix::Contents;
use crate::resources::Engine;

pub(super) struct Gauge<'a, B: Engine> {
    backend: &'a B,
    a: &'a Contents<B>,
    product: Multiplier<B>,
    b: &'a B::Buffer<f64>,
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
    /// `x` is the initial guess.
    pub(super) fn new(
        backend: &'a B,
        settings: &Settings,
        a: &'a Contents<B>,
        b: &'a B::Buffer<f64>,
        x: &B::Buffer<f64>,
    ) -> Result<Self> {
        let (product, components) = (Multiplier::new(&a.matrix)?, settings.components(a));
        let gauge = Self { backend, a, product, b, norm: settings.norm, components, factor: 1.0 };
        Ok(Self { factor: if settings.is_scaled { gauge.foam_factor(x)? } else { 1.0 }, ..gauge })
    }

    /// `‖Ax − Ax̄‖₁ + ‖b − Ax̄‖₁`, where `x̄` is the mean of `x` in every row.
    fn foam_factor(&self, x: &B::Buffer<f64>) -> Result<f64> {
        let Self { backend, a, product, b, .. } = self;
        let (ones, mut image) = (backend.upload(&vec![1.0; a.rows()])?, backend.zeros(a.rows())?);
        let mean = a.comm().sum(backend.dot(None, &ones, x)?)? / a.matrix.row_layout().global_len() as f64;
        product.apply(&ones, &Terms { product: -mean, ..Terms::residual(*b) }, &mut image)?;
        let of_b = backend.absolute_sum(&image)?;
        product.apply(&ones, &Terms::product(-mean), &mut image)?;
        product.apply(x, &Terms { y: 1.0, ..Terms::product(1.0) }, &mut image)?;
        Ok(a.comm().sum(of_b + backend.absolute_sum(&image)?)? + 1e-20)
    }

    /// The norms of `b − Ax`.
    pub(super) fn measure(&self, x: &B::Buffer<f64>) -> Result<Vec<f64>> {
        let (backend, comm, mut r) = (self.backend, self.a.comm(), self.backend.zeros(self.a.rows())?);
        self.product.apply(x, &Terms::residual(self.b), &mut r)?;
        let norm = |k| {
            let r = backend.component(&r, self.components, k)?;
            match self.norm {
                Norm::L1 => comm.sum(backend.absolute_sum(&r)?),
                Norm::Max => comm.max(backend.largest(&r)?),
                _ => comm.sum(backend.dot(None, &r, &r)?).map(f64::sqrt),
            }
        };
        (0..self.components).map(|k| Ok(norm(k)? / self.factor)).collect()
    }
}
