//! The load of a form, with bounds on its errors.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::faceting::faceting;
use crate::Space;
use crate::coefficient::Expected;
use crate::form::Form;
use crate::form::cell::{Integrals, Work, add_transformed};
use crate::form::facet::FacetTerms;
use crate::quadrature::MAX_DEGREE;
use crate::space::{Essential, Integrand, in_order, to_owners};

/// The round-off in a cell's load at order 1, relative to its largest entry. It grows like the order's square.
const ROUND_OFF: f64 = 4e-15;

/// The sources and the natural terms of a form, in the owned rows.
pub(super) struct Source {
    /// By a rule of higher degree than the form's own, and zero in the essential rows.
    pub(super) load: Vec<f64>,
    /// Bounds on its errors by quadrature and round-off.
    pub(super) errors: Vec<f64>,
    /// For each potential, a bound on the load that flat faces in a curved surface give it.
    pub(super) faceting: Vec<f64>,
}

impl Source {
    /// The error of quadrature is bounded by the differences between two rules, cell by cell. Collective.
    pub(super) fn new(form: &Form, integrals: &Integrals, essential: &Essential, potentials: &Space) -> Result<Self> {
        let space = &form.space;
        let fine_degree = (space.degree(Integrand::Load) + 2).max(2 * space.order() + 4).min(MAX_DEGREE);
        let (coarse_form, fine_form) = (natural_part(form, fine_degree - 2)?, natural_part(form, fine_degree)?);
        let (coarse, fine) = (Rule::new(&coarse_form, form)?, Rule::new(&fine_form, form)?);

        let parts = in_order(space.runs().map(|cells| {
            let (mut loads, mut errors) = (Vec::new(), Vec::new());
            let [mut own_work, mut fine_work, mut coarse_work] = <[Work; 3]>::default();
            let loaded = cells.filter(|&cell| fine.has_load(cell));
            // Where the form's own quadrature has adapted to a source, it is the better one.
            let is_adapted = |cell| integrals.sources.iter().any(|source| source.is_adapted_in(cell));
            fine_work.expect(loaded.clone().filter(|&cell| !is_adapted(cell)));
            coarse_work.expect(loaded.clone());
            for cell in loaded {
                let (best, work) =
                    if is_adapted(cell) { (integrals, &mut own_work) } else { (&fine.integrals, &mut fine_work) };
                let load = cell_load(best, &fine.natural, cell, work)?;
                let other = cell_load(&coarse.integrals, &coarse.natural, cell, &mut coarse_work)?;
                let largest = load.iter().map(|value| value.abs()).fold(0.0, f64::max);
                let round_off = ROUND_OFF * space.order().pow(2) as f64 * largest;
                for ((&slot, load), other) in space.cell(cell).slots.iter().zip(load).zip(other) {
                    loads.push((slot, load));
                    errors.push((slot, (load - other).abs() + round_off));
                }
            }
            Ok((loads, errors))
        }))?;
        let (loads, errors): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let mut load = in_rows(space, loads, |share| share)?;
        load.iter_mut().zip(&essential.is_fixed).filter(|(_, is_fixed)| **is_fixed).for_each(|(load, _)| *load = 0.0);
        Ok(Self {
            load,
            errors: in_rows(space, errors, f64::abs)?,
            faceting: in_rows(potentials, faceting(&coarse.integrals, potentials)?, f64::abs)?,
        })
    }
}

/// A form with the natural terms of another, which are integrated with rules of a given degree.
fn natural_part<'a>(form: &Form<'a>, degree: usize) -> Result<Form<'a>> {
    let empty = Form::new(&form.space.clone().with_quadrature_degree(degree)?).mass(0.0);
    Ok(Form { natural: form.natural.clone(), ..empty })
}

/// The sources and the natural terms, with one rule.
struct Rule<'a> {
    integrals: Integrals<'a>,
    natural: FacetTerms<'a>,
}

impl<'a> Rule<'a> {
    /// The sources are those of `form`, without adaptive quadrature.
    fn new(natural_part: &'a Form, form: &'a Form) -> Result<Self> {
        let sources = form.sources.iter().map(|source| source.on(form.space.mesh(), "the source", Expected::Vector));
        let integrals = Integrals { sources: sources.collect::<Result<_>>()?, ..natural_part.integrals()? };
        Ok(Self { integrals, natural: natural_part.natural_terms()? })
    }

    fn has_load(&self, cell: usize) -> bool {
        self.integrals.sources.iter().any(|source| !source.is_zero_in(cell))
            || self.natural.on_cell(cell).next().is_some()
    }
}

fn cell_load(integrals: &Integrals, natural: &FacetTerms, cell: usize, work: &mut Work) -> Result<Vec<f64>> {
    let dofs = integrals.space.cell(cell);
    let mut load = vec![0.0; dofs.slots.len()];
    add_transformed(&dofs, integrals.reference_load(cell, work)?, &mut load);
    for facet in natural.on_cell(cell) {
        facet.dofs().iter().zip(facet.load().iter()).for_each(|(&dof, value)| load[dof] += value);
    }
    Ok(load)
}

/// Sums lists of (slot, value) in the owned rows. A hanging slot's master gets `factor(share)` of its value.
fn in_rows(space: &Space, lists: Vec<Vec<(u32, f64)>>, factor: impl Fn(f64) -> f64) -> Result<Vec<f64>> {
    let (mut rows, mut ghosts) = (vec![0.0; space.layout().owned_len()], Vec::new());
    for (slot, value) in lists.into_iter().flatten() {
        for (master, share) in space.masters_or_itself(slot) {
            match rows.get_mut(master as usize) {
                Some(row) => *row += factor(share) * value,
                None => ghosts.push((space.halo().id(master), factor(share) * value)),
            }
        }
    }
    for (row, value) in to_owners(space.layout(), ghosts)? {
        rows[row] += value;
    }
    Ok(rows)
}
