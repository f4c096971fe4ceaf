//! Stencil operations; see `kernels/stencil.cu` and `kernels/transfer.cu`.

use halogrid_comm::Result;
use halogrid_linalg::Csr;
use halogrid_linalg::backend::{Memory, Real, Terms};
use halogrid_linalg::stencil::{Axis, Links, Stencil, StencilOps, Units, for_axes, link_shape, volume};

use crate::Gpu;
use crate::driver::Grid;
use crate::launch::{Arguments, AsArgument, Factors, NULL, launch, per_item};
use crate::memory::Buffer;
use crate::program::{COLUMN_DEPTH, Program};

impl AsArgument for Axis {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(self.points as u32);
        arguments.push(u32::from(self.is_halved));
        arguments.push(self.last_weight);
    }
}

impl<T: Real> AsArgument for Stencil<Gpu, T> {
    fn append_to<'a>(&'a self, arguments: &mut Arguments<'a>) {
        self.shape.append_to(arguments);
        let uniform = match &self.links {
            Links::Uniform(links) => {
                [NULL; 3].append_to(arguments);
                *links
            }
            Links::Varying(links) => {
                links.append_to(arguments);
                [0.0; 3]
            }
        };
        uniform.into_iter().for_each(|link| arguments.push(T::round_from(link)));
    }
}

fn is_varying<T: Real>(stencil: &Stencil<Gpu, T>) -> bool {
    matches!(stencil.links, Links::Varying(_))
}

fn per_column([nx, ny, nz]: [usize; 3]) -> Grid {
    per_item(nx * ny * nz.div_ceil(COLUMN_DEPTH))
}

impl StencilOps for Gpu {
    fn stencil_product<T: Real, X: Real>(
        &self,
        a: &Stencil<Self, T>,
        units: Units,
        x: &Buffer<X>,
        terms: &Terms<Buffer<T>>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let (of_b, b) = terms.b.unzip();
        let factors = Factors::<T, _>::new([terms.product, terms.x, of_b.unwrap_or(0.0)]);
        launch!(self, Program::stencil::<T, X>(is_varying(a)), per_column(a.shape).early(); stencil_product(
            a, units as u32, x, factors, b, y,
        ))
    }

    fn inverse_diagonal(&self, a: &Stencil<Self>) -> Result<Buffer<f64>> {
        let (count, mut inverse) = (volume(a.shape), self.unset(volume(a.shape))?);
        launch!(self, Program::stencil::<f64, f64>(is_varying(a)), per_item(count); inverse_diagonal(a, &mut inverse))?;
        Ok(inverse)
    }

    fn coarsen(&self, fine: &Stencil<Self, f32>, axes: [Axis; 3]) -> Result<Stencil<Self, f32>> {
        let shape = axes.map(Axis::coarse_points);
        let links = for_axes(|axis| {
            let links_box = link_shape(shape, axis);
            let mut links = self.unset(volume(links_box))?;
            launch!(self, Program::Transfer { varying: is_varying(fine) }, per_item(volume(links_box)); coarsen_links(
                fine, axes, axis, links_box, &mut links,
            ))?;
            Ok(links)
        })?;
        Ok(Stencil { shape, links: Links::Varying(links) })
    }

    fn restrict(
        &self,
        axes: [Axis; 3],
        r: &Buffer<f32>,
        coarse: &Stencil<Self, f32>,
        b: &mut Buffer<f32>,
    ) -> Result<()> {
        launch!(self, Program::Transfer { varying: is_varying(coarse) }, per_item(volume(coarse.shape)).early(); restrict_residual(
            axes, r, coarse, b,
        ))
    }

    fn prolong(&self, axes: [Axis; 3], correction: &Buffer<f32>, x: &mut Buffer<f32>) -> Result<()> {
        let columns = per_column(axes.map(|axis| axis.points));
        launch!(self, Program::Transfer { varying: true }, columns.early(); prolong(axes, correction, x))
    }

    fn as_stencil(&self, a: &Csr<Self>, shape: [usize; 3]) -> Result<Option<Stencil<Self>>> {
        let mut links = for_axes(|axis| self.unset(volume(link_shape(shape, axis))))?;
        let mut differs = self.zeros::<u32>(1)?;
        launch!(self, Program::stencil::<f64, f64>(true), per_item(a.rows()); extract_links(
            shape, a, &mut links, &mut differs,
        ))?;
        Ok((self.download(&differs)? == [0]).then_some(Stencil { shape, links: Links::Varying(links) }))
    }
}
