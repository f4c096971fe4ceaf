//! Stencil operations; see `kernels/stencil.cu` and `kernels/transfer.cu`.

use halogrid_comm::Result;
use halogrid_gpu::{Argument, Arguments, Gpu, NULL, Threads, launch, per_item};

use super::Factors;
use super::program::{COLUMN_DEPTH, Program};
use crate::backend::{Buffer, Memory, Real};
use crate::stencil::{Axis, Links, Shell, Stencil, StencilOps, Units, for_axes, link_shape, volume};
use crate::{Csr, Terms};

impl Argument for Axis {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(self.points as u32);
        [self.origin, self.count].append_to(arguments);
        arguments.push(u32::from(self.is_halved));
        arguments.push(self.last_weight);
    }
}

impl<T: Real> Argument for Stencil<T> {
    fn append_to(&self, arguments: &mut Arguments) {
        self.shape().append_to(arguments);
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

/// The two arrays of a shell, or null pointers.
fn parts<T: Real>(shell: Option<Shell<'_, T>>) -> (Option<&Buffer<u32>>, Option<&Buffer<T>>) {
    shell.map(|Shell { starts, values }| (starts, values)).unzip()
}

fn is_varying<T: Real>(stencil: &Stencil<T>) -> bool {
    matches!(stencil.links, Links::Varying(_))
}

fn per_column([nx, ny, nz]: [usize; 3]) -> Threads {
    per_item(nx * ny * nz.div_ceil(COLUMN_DEPTH))
}

impl StencilOps for Gpu {
    fn stencil_product<T: Real, X: Real>(
        &self,
        a: &Stencil<T>,
        units: Units,
        x: &Buffer<X>,
        shell: Option<Shell<X>>,
        terms: &Terms<T>,
        y: &mut Buffer<T>,
    ) -> Result<()> {
        let ((of_b, b), (starts, ghosts)) = (terms.b.unzip(), parts(shell));
        let factors = Factors::<T, _>::new([terms.product, terms.x, of_b.unwrap_or(0.0)]);
        let program = Program::stencil::<T, X>(is_varying(a), shell.is_some());
        launch!(self, program, per_column(a.shape()).early(); stencil_product(
            a, units as u32, x, starts, ghosts, factors, b, y,
        ))
    }

    fn inverse_diagonal(&self, a: &Stencil) -> Result<Buffer<f64>> {
        let (mut inverse, program) =
            (self.unset(volume(a.shape()))?, Program::stencil::<f64, f64>(is_varying(a), false));
        launch!(self, program, per_item(inverse.len()); inverse_diagonal(a, &mut inverse))?;
        Ok(inverse)
    }

    fn coarsen_links(
        &self,
        fine: &Stencil<f32>,
        shell: Option<Shell<f32>>,
        axes: [Axis; 3],
        axis: usize,
    ) -> Result<Buffer<f32>> {
        let (shape, (starts, ghosts)) = (link_shape(axes.map(Axis::coarse_count), axis), parts(shell));
        let program = Program::Transfer { varying: is_varying(fine), split: fine.bricks.count() > 1 };
        let mut links = self.unset(volume(shape))?;
        launch!(self, program, per_item(links.len()); coarsen_links(
            fine, starts, ghosts, axes, axis, shape, &mut links,
        ))?;
        Ok(links)
    }

    fn restrict(
        &self,
        axes: [Axis; 3],
        r: &Buffer<f32>,
        shell: Option<Shell<f32>>,
        coarse: &Stencil<f32>,
        b: &mut Buffer<f32>,
    ) -> Result<()> {
        let (program, (starts, ghosts)) = (Program::Transfer { varying: true, split: shell.is_some() }, parts(shell));
        launch!(self, program, per_item(b.len()).early(); restrict_residual(axes, r, starts, ghosts, coarse, b))
    }

    fn prolong(
        &self,
        axes: [Axis; 3],
        factor: f64,
        correction: &Buffer<f32>,
        shell: Option<Shell<f32>>,
        x: &mut Buffer<f32>,
    ) -> Result<()> {
        let (program, (starts, ghosts)) = (Program::Transfer { varying: true, split: shell.is_some() }, parts(shell));
        // A column starts at an even point, which may lie before the brick.
        let ([nx, ny, nz], z) = (axes.map(|axis| axis.count), axes[2]);
        let columns = per_column([nx, ny, nz + (z.origin & usize::from(z.is_halved))]);
        launch!(self, program, columns.early(); prolong(axes, factor as f32, correction, starts, ghosts, x))
    }

    fn extract_links(&self, a: &Csr, shape: [usize; 3], shell: Option<Shell<f64>>) -> Result<Option<[Buffer<f64>; 3]>> {
        let mut links = for_axes(|axis| self.unset(volume(link_shape(shape, axis))))?;
        let (mut differs, (starts, columns)) = (self.zeros::<u32>(1)?, parts(shell));
        launch!(self, Program::stencil::<f64, f64>(true, shell.is_some()), per_item(a.rows()); extract_links(
            shape, a, starts, columns, &mut links, &mut differs,
        ))?;
        Ok((differs.download()? == [0]).then_some(links))
    }
}
