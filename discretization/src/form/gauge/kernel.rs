//! The fields with no derivative that vanish outside a set of cells.
//!
//! They are the derivatives G ψ of potentials, and a few more if the set has holes. Their inner product
//! is that of the weights W: the mass, or 1 if that is zero in all the cells.

use halogrid_cell::arrays::tabulate;
use halogrid_comm::Result;
use halogrid_linalg::Matrix;
use halogrid_mesh::Boundary;

use super::cohomology::generators;
use super::masses::{Level, Weight};
use crate::coefficient::Expected;
use crate::element::{Family, Operator};
use crate::form::assemble::assemble;
use crate::form::cell::Term;
use crate::form::{Floating, Form, Totals};
use crate::space::Essential;
use crate::transfer::derivative;
use crate::{Coefficient, Space, System};

/// This share of the largest mass is added to a negligible one.
const LEAST_WEIGHT: f64 = 1e-6;

pub(super) struct Kernel {
    /// That of the fields.
    pub(super) space: Space,
    /// Whether the mass is zero in all the cells.
    pub(super) is_massless: bool,
    /// W, between the unknowns that are not essential.
    pub(super) weights: Matrix,
    /// − W times the essential values.
    pub(super) lifted: Vec<f64>,
    /// G, Gᵀ, and the absolute values of Gᵀ.
    pub(super) derivative: Matrix,
    pub(super) transposed: Matrix,
    pub(super) sizes: Matrix,
    /// GᵀWG. In H1 it is pinned where the potentials' level is free; in H(curl) it is singular.
    pub(super) system: System,
    /// With the derivatives of the potentials, these span the kernel.
    pub(super) generators: Vec<Vec<f64>>,
}

/// The space whose derivatives lie in one in H(curl) or H(div).
pub(super) fn potentials(of: &Space) -> Result<Space> {
    let is_vector = of.family() == Family::Hdiv && of.mesh().dimension() == 3;
    of.related(of.mesh(), if is_vector { Family::Hcurl } else { Family::H1 }, of.order())
}

impl Kernel {
    /// The fields also vanish on the `held` boundaries. The search for holes takes one thread, so the others can do
    /// more work `meanwhile`. Collective.
    pub(super) fn new<T>(
        level: &Level,
        form: &Form,
        essential: &Essential,
        lift: &[f64],
        potentials: &Space,
        held: &[Boundary],
        meanwhile: impl FnOnce() -> Result<T>,
    ) -> Result<(Self, T)> {
        let space = &essential.space;
        let is_outside = tabulate(level.cells.len(), |cell| level.cells[cell] == Weight::Outside);
        let confined = |space: &Space| Essential::with_cells(space, held, &is_outside);
        let (fields, potentials) = (confined(space)?, confined(potentials)?);
        let derivative = derivative(&fields, &potentials)?;
        let (generators, (kernel, done)) = generators([&potentials, &fields], &derivative, confined, || {
            let done = meanwhile()?;
            let (weights, lifted) = weights(level, form, essential, lift)?;
            let transposed = derivative.transpose()?;
            let values = &transposed.local().values;
            let sizes = transposed.with_values(tabulate(values.len(), |entry| values[entry].abs()).into())?;
            let matrix = regular(&weights.galerkin(&transposed, &derivative, 1)?, &potentials)?;
            let kernel = Self {
                space: space.clone(),
                is_massless: level.largest == 0.0,
                weights,
                lifted,
                derivative: derivative.clone(),
                transposed,
                sizes,
                system: System::without_load(potentials.clone(), matrix),
                generators: Vec::new(),
            };
            Ok((kernel, done))
        })?;
        Ok((Self { generators, ..kernel }, done))
    }

    /// Whether the potentials have a kernel of their own.
    pub(super) fn has_singular_system(&self) -> bool {
        self.system.space().family() == Family::Hcurl
    }

    /// About the squared norm of the field that has this `load` in the cells. Collective.
    pub(super) fn squared_size(&self, load: &[f64]) -> Result<f64> {
        let terms = load.iter().enumerate().map(|(row, load)| (load, diagonal(&self.weights, row)));
        self.space
            .comm()
            .sum(terms.filter(|&(_, weight)| weight > 0.0).map(|(load, weight)| load * load / weight).sum())
    }
}

/// The diagonal entry of one of this rank's rows.
pub(super) fn diagonal(matrix: &Matrix, row: usize) -> f64 {
    let id = matrix.row_layout().owned().start + row as u64;
    matrix.row(row).find(|&(column, _)| column == id).map_or(0.0, |(_, value)| value)
}

/// W, and − W times `lift`.
fn weights(level: &Level, form: &Form, essential: &Essential, lift: &[f64]) -> Result<(Matrix, Vec<f64>)> {
    let (space, mut integrals) = (&essential.space, form.matrix_integrals()?);
    integrals.terms.retain(|term| term.operator == Operator::Value && level.largest > 0.0);
    integrals.terms.iter_mut().for_each(|term| term.data.restrict(&level.cells, |weight| weight != Weight::Outside));
    let least = if level.largest > 0.0 { LEAST_WEIGHT * level.largest } else { 1.0 };
    let mut data = Coefficient::from(least).on(space.mesh(), "the least weight", Expected::NonNegative)?;
    data.restrict(&level.cells, |weight| weight == Weight::Negligible);
    integrals.terms.push(Term { operator: Operator::Value, data });

    let integrate =
        |cell, work: &mut _, matrix: &mut _, load: &mut _| integrals.integrate_inside(cell, work, matrix, load);
    let totals = tabulate(space.layout().owned_len(), |_| Totals::default());
    let (matrix, lifted, _) = assemble(&integrate, essential, lift, totals)?.finish(false)?;
    Ok((matrix, lifted))
}

/// Gives the unknowns that are not free rows of the identity, and in H1 pins the parts whose level is free.
fn regular(matrix: &Matrix, potentials: &Essential) -> Result<Matrix> {
    let (space, layout) = (&potentials.space, potentials.space.layout());
    let floating = if space.family() == Family::H1 { Floating::unfixed(potentials)? } else { Floating::default() };
    Matrix::from_fn(layout, layout, |row, entries| {
        let id = layout.owned().start + row as u64;
        entries.extend(matrix.row(row));
        if entries.is_empty() {
            entries.push((id, 1.0));
        } else if floating.is_pinned(id) {
            entries.push((id, diagonal(matrix, row)));
        }
    })
}
