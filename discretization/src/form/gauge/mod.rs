//! Forms in H(curl) and H(div) whose mass term is zero or small.
//!
//! Only the mass acts on the kernel of the derivative: on gradients in H(curl), and on curls in H(div).
//! So the source's part in that kernel is divided by the mass, and with it its errors: those of
//! round-off, of quadrature and of the flat faces that stand for a curved surface. Without a mass the
//! matrix is singular, and even these errors leave it no solution.
//!
//! The kernel is therefore dealt with apart, by Helmholtz projections:
//!
//! 1. The source's part in the kernel is taken out, and the system is solved for the rest.
//! 2. The solution's part in the kernel, its *gauge*, is replaced by what the source truly has there,
//!    over the mass. What the source's errors can explain does not count.
//! 3. Where the mass is zero, a true part is refused, and the gauge is Coulomb's.

mod cohomology;
mod faceting;
mod kernel;
mod masses;
mod projection;
mod source;

use std::sync::Arc;

use halogrid_comm::{Error, Result};
use halogrid_linalg::{Device, Norm, Vector};
use halogrid_mesh::Boundary;

use self::kernel::Kernel;
pub(crate) use self::masses::small_ratio;
use self::masses::{Level, Weight, levels};
pub use self::projection::PotentialSolver;
use self::projection::Projection;
use self::source::Source;
use super::Form;
use super::cell::Integrals;
use crate::System;
use crate::dense::add_scaled;
use crate::element::Family;
use crate::geometry::{CellMap, centre};
use crate::space::Essential;

/// Without a mass, this share of a source may lie in the kernel beyond its known errors. That leaves room for
/// constants that are given to a few digits.
const IMBALANCE: f64 = 1e-4;

/// What it takes to treat the kernel of a form's derivative apart.
pub struct Gauge {
    /// The first is that of all cells with a small mass. Each further one is that of the cells whose mass is
    /// negligible in the one before.
    kernels: Vec<Arc<Kernel>>,
    source: Source,
}

/// A [`Gauge`] with its solvers set up on a device.
pub struct Projections {
    /// For each kernel its projection, and the solution's true part in it.
    levels: Vec<(Projection, Vector)>,
}

impl Gauge {
    /// Assembles a system with its gauge, as a part of that takes only one thread. There is no gauge if the mass is
    /// nowhere small, or the form has no such kernel. Collective.
    pub(super) fn beside<T>(
        form: &Form,
        integrals: &Integrals,
        essential: &Essential,
        lift: &[f64],
        assemble: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Option<Self>)> {
        let space = &form.space;
        let has_kernel = matches!(space.family(), Family::Hcurl | Family::Hdiv) && form.kernels.is_empty();
        let levels = if has_kernel { levels(integrals)? } else { Vec::new() };
        let Some((widest, narrower)) = levels.split_first() else { return Ok((assemble()?, None)) };
        let mut held = essential.boundaries.clone();
        for ((boundary, _), term) in form.robin.iter().zip(integrals.robin.terms()) {
            if space.comm().all_reduce(!term.data.is_zero(), |a, b| a || b)? {
                held.push(boundary.clone());
            }
        }
        let potentials = kernel::potentials(space)?;
        let meanwhile = || Ok((assemble()?, Source::new(form, integrals, essential, &potentials)?));
        let (kernel, (assembled, source)) = Kernel::new(widest, form, essential, lift, &potentials, &held, meanwhile)?;
        let mut kernels = vec![Arc::new(kernel)];
        for level in narrower {
            let (kernel, ()) = Kernel::new(level, form, essential, lift, &potentials, &held, || Ok(()))?;
            kernels.push(Arc::new(kernel));
        }
        Ok((assembled, Some(Self { kernels, source })))
    }

    /// For the sources and the essential boundaries of `form`, where some local cells count as having no mass. A mass
    /// also acts on the `held` boundaries. A further `load` comes with bounds on its `errors`. Collective.
    pub(crate) fn without_mass(
        form: &Form,
        is_massless: impl Iterator<Item = bool>,
        mut held: Vec<Boundary>,
        [load, errors]: [Vec<f64>; 2],
    ) -> Result<Self> {
        let ((essential, lift), potentials) = (form.essential_values()?, kernel::potentials(&form.space)?);
        held.extend_from_slice(&essential.boundaries);
        let cells = is_massless.map(|is_massless| if is_massless { Weight::Negligible } else { Weight::Outside });
        let level = Level { largest: 0.0, cells: cells.collect() };
        let source = || Source::new(form, &form.integrals()?, &essential, &potentials);
        let (kernel, mut source) = Kernel::new(&level, form, &essential, &lift, &potentials, &held, source)?;
        add_scaled(&mut source.load, 1.0, &load);
        add_scaled(&mut source.errors, 1.0, &errors);
        Ok(Self { kernels: vec![kernel.into()], source })
    }

    /// Sets up `solver(system, whether it is singular)` for each system on the potentials. Collective.
    pub fn set_up(
        &self,
        device: &Device,
        solver: impl Fn(&System, bool) -> Result<PotentialSolver>,
    ) -> Result<Projections> {
        let mut levels = Vec::new();
        for kernel in &self.kernels {
            let solver = solver(&kernel.system, kernel.has_singular_system())?;
            let mut projection = Projection::new(kernel, device, solver)?;
            let part = projection.true_part(&self.source)?;
            levels.push((projection, part));
        }
        Ok(Projections { levels })
    }

    /// Refuses a source that has no solution, and takes its negligible parts out of the kernels without mass.
    /// Collective.
    pub fn solvable(&self, mut projections: Projections) -> Result<Projections> {
        for (kernel, (projection, part)) in self.kernels.iter().zip(&mut projections.levels) {
            if kernel.is_massless {
                self.ensure_solvable(kernel, &part.download()?, &projection.load_of(part)?.into_vec()?)?;
                part.scale(0.0)?;
            }
        }
        Ok(projections)
    }

    /// Refuses a source whose true `part` in a kernel without mass is not negligible. `load` is W times it.
    fn ensure_solvable(&self, kernel: &Kernel, part: &[f64], load: &[f64]) -> Result<()> {
        let (space, comm) = (&kernel.space, kernel.space.comm());
        let squared = comm.sum(part.iter().zip(load).map(|(value, load)| value * load).sum())?;
        let whole = kernel.squared_size(&self.source.load)?;
        if squared <= IMBALANCE.powi(2) * whole {
            return Ok(());
        }
        let place = |slot: usize| -> [f64; 3] {
            let cell = space.owning_cell(slot as u32);
            CellMap::of(space.mesh(), cell).point(&centre(space.mesh().shape(cell))).into()
        };
        let densities = (0..part.len()).map(|slot| (slot, (part[slot] * load[slot]).abs()));
        let worst = densities.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(slot, density)| (density, place(slot)));
        let (_, [x, y, z]) = comm.all_reduce(worst.unwrap_or_default(), |a, b| if b.0 > a.0 { b } else { a })?;
        let (cause, cure) = match space.family() {
            Family::Hcurl => (
                "is not divergence-free, or its current does not return",
                "close the current, or lead it in and out through one connected boundary with a value",
            ),
            _ => ("is not a gradient", "give a gradient that fits the fluxes on the boundary"),
        };
        Err(Error::Input(format!(
            "there is no solution: around ({x:.4}, {y:.4}, {z:.4}) the mass is zero, and the source {cause}; {cure}, \
             or give a positive mass"
        )))
    }
}

impl Projections {
    /// Whether the source has no true part in any kernel. Collective.
    pub fn is_balanced(&self) -> Result<bool> {
        let sizes = self.levels.iter().map(|(projection, part)| part.norm(Norm::Max, projection.comm()));
        Ok(sizes.sum::<Result<f64>>()? == 0.0)
    }

    /// A right-hand side without its part in the kernel. Collective.
    pub fn compatible(&mut self, mut rhs: Vector) -> Result<Vector> {
        self.levels.iter_mut().try_for_each(|(projection, _)| projection.remove_kernel(&mut rhs)).map(|()| rhs)
    }

    /// The field in the first kernel whose product with the weights acts there like `load`. Collective.
    pub fn field_for(&mut self, load: &Vector) -> Result<Vector> {
        self.levels[0].0.project(load).map(|(field, _)| field)
    }

    /// Gives the solution `x` for such a right-hand side its true part in the kernel. Collective.
    pub fn correct(&mut self, x: &mut Vector) -> Result<()> {
        for (projection, part) in &mut self.levels {
            projection.orthogonalize(x)?;
            x.axpby(1.0, part, 1.0)?;
        }
        Ok(())
    }
}
