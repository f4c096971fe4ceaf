//! Consistent flows in H1: those that the discrete equations themselves balance.
//!
//! What the cells around an unknown leave over of their equations, l(φ) − a(u, φ), has flowed out
//! through the faces there on which u is fixed. So the flow through a surface is the residual
//! tested with a function that is 1 on it; see [`FlowTest`].

mod patch;
mod roles;
mod star;
mod test;

use std::collections::BTreeMap;

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Boundary;
use rayon::prelude::*;

pub use self::test::FlowTest;
use super::Form;
use super::cell::{Integrals, Work, map_basis};
use super::facet::FacetTerms;
use crate::dense::dot;
use crate::element::{Family, Operator};
use crate::form::Surface;
use crate::form::surface::normal;
use crate::geometry::{CellMap, Jacobian, Vector, cofactors};
use crate::space::{combine, in_order};
use crate::{Field, Space};

/// `constant + Σ weight · u[slot]` over a rank's own unknowns, summed over the ranks.
#[doc(hidden)]
#[derive(Default)]
pub struct Functional {
    /// (slot, weight)
    pub terms: Vec<(u32, f64)>,
    /// This rank's share.
    pub constant: f64,
}

impl Functional {
    /// Its value for a field. Collective.
    pub fn of(&self, u: &Field) -> Result<f64> {
        let sum: f64 = self.terms.iter().map(|&(slot, weight)| weight * u.values()[slot as usize]).sum();
        u.space().comm().sum(self.constant + sum)
    }

    /// The sum of what `add` makes of all `items`, with one term for each slot.
    fn sum<T: Sync>(items: &[T], add: impl Fn(&T, &mut Work, &mut Self) -> Result<()> + Sync) -> Result<Self> {
        let parts = in_order(items.par_chunks(512).map(|items| {
            let (mut work, mut part) = (Work::default(), Self::default());
            items.iter().try_for_each(|item| add(item, &mut work, &mut part)).map(|()| Self::joined([part]))
        }))?;
        Ok(Self::joined(parts))
    }

    fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        let Self { mut terms, constant } = parts.into_iter().fold(Self::default(), |mut all, part| {
            all.terms.extend(part.terms);
            Self { constant: all.constant + part.constant, ..all }
        });
        terms.sort_by_key(|&(slot, _)| slot);
        let sums = terms.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|term| term.1).sum()));
        Self { terms: sums.filter(|&(_, weight)| weight != 0.0).collect(), constant }
    }

    /// Passes the terms of hanging unknowns to their masters, and those of ghosts to their owners.
    pub(crate) fn on_owners(self, space: &Space) -> Result<Self> {
        let (layout, mut outgoing) = (space.layout(), BTreeMap::<_, Vec<_>>::new());
        let spread = self.terms.iter().flat_map(|&(slot, weight)| {
            space.masters_or_itself(slot).map(move |(master, share)| (master, share * weight))
        });
        let (mut terms, ghosts): (Vec<_>, _) = spread.partition(|term| (term.0 as usize) < layout.owned_len());
        for (id, weight) in ghosts.into_iter().map(|(slot, weight)| (space.halo().id(slot), weight)) {
            outgoing.entry(layout.owner(id)).or_default().push((id, weight));
        }
        let incoming = space.comm().exchange(outgoing.into_iter().collect())?.into_iter().flat_map(|(_, terms)| terms);
        terms.extend(incoming.map(|(id, weight)| ((id - layout.owned().start) as u32, weight)));
        Ok(Self { terms, ..self })
    }

    /// Subtracts testᵀ · matrix · u, for a cell's symmetric matrix.
    fn subtract(&mut self, slots: &[u32], matrix: &[f64], test: &[f64]) {
        self.terms
            .extend(slots.iter().zip(matrix.chunks_exact(slots.len())).map(|(&slot, row)| (slot, -dot(row, test))));
    }
}

impl Form<'_> {
    /// The flow ∫ −k ∇u · n through a boundary, for the solution `u` of this form in H1.
    ///
    /// It comes from the residual of the equations, so the flows through all boundaries balance the
    /// sources to the solver's tolerance, and they converge faster than ∇u does.
    ///
    /// It counts outward. If all faces are interior, it counts out of the material that lies on one
    /// side of each, the one with the lower tag if both do; if none does, along the coordinate axis
    /// that the surface faces most.
    pub fn flow(&self, u: &Field, boundary: impl Into<Boundary>) -> Result<f64> {
        let (space, mesh) = (&self.space, self.space.mesh());
        space.comm().together(|| {
            let (theirs, kind) = (u.space(), |space: &Space| (space.family(), space.order()));
            ensure_input!(
                theirs.mesh().is(mesh) && kind(theirs) == kind(space),
                "the field is in {theirs:?}, not in the space of the form; give the form's solution"
            );
            self.tested(&self.flow_tests([&Surface::new(mesh, &boundary.into())?])?)?[0].of(u)
        })
    }

    /// The test functions of the flows through some surfaces.
    #[doc(hidden)]
    pub fn flow_tests<'s>(&self, surfaces: impl IntoIterator<Item = &'s Surface>) -> Result<Vec<FlowTest<'_>>> {
        let family = self.space.family();
        ensure_input!(family == Family::H1, "a form in {family} has no flows; in H(div), take `Field::flow`");
        FlowTest::all(self, &Vec::from_iter(surfaces))
    }

    /// l(v) − a(u, v) for the function v of each test, with its corrections, for any u.
    #[doc(hidden)]
    pub fn tested(&self, tests: &[FlowTest]) -> Result<Vec<Functional>> {
        let (integrals, natural) = (self.integrals()?, self.natural_terms()?);
        tests.iter().map(|test| integrals.tested(&natural, test)).collect()
    }
}

impl Integrals<'_> {
    fn tested(&self, natural: &FacetTerms, test: &FlowTest) -> Result<Functional> {
        let space = self.space;
        let slots = |cell: u32| space.cell(cell as usize).slots;

        let mut parts = vec![Functional::sum(&test.cells(), |&cell, work, sum| {
            let test = test.in_cell(cell).unwrap_or_default();
            let (mut matrix, mut load) = (vec![0.0; test.len().pow(2)], vec![0.0; test.len()]);
            self.integrate_inside(cell as usize, work, &mut matrix, &mut load)?;
            sum.subtract(slots(cell), &matrix, &test);
            sum.constant += dot(&load, &test);
            Ok(())
        })?];
        parts.push(Functional::sum(&test.facets(), |&(cell, facet), work, sum| {
            let test = test.on_facet(cell, facet).unwrap_or_default();
            for term in self.robin.on_facet(cell as usize, facet.into()) {
                sum.subtract(slots(cell), &term.matrix(cell as usize, facet.into(), work)?, &test);
            }
            for term in natural.on_facet(cell as usize, facet.into()) {
                sum.constant += dot(&term.load(cell as usize, facet.into(), work)?, &test);
            }
            Ok(())
        })?);
        parts.push(Functional::sum(&test.corrections, |&(cell, facet, dof, weight), work, sum| {
            let flows = self.direct_flows(cell as usize, facet.into(), dof.into(), work)?;
            sum.terms.extend(slots(cell).iter().zip(flows).map(|(&slot, flow)| (slot, weight * flow)));
            Ok(())
        })?);
        Functional::joined(parts).on_owners(space)
    }

    /// ∫ −k ∇φⱼ · n φ over a facet for each basis function φⱼ of its cell, where φ is that of `dof`.
    fn direct_flows(&self, cell: usize, facet: usize, dof: usize, work: &mut Work) -> Result<Vec<f64>> {
        let (dofs, map) = (self.space.cell(cell), CellMap::of(self.space.mesh(), cell));
        let (element, n) = (dofs.element, dofs.slots.len());
        let (table, normal) = (element.table(Some(facet), self.matrix_degree), normal(element.shape, facet));
        let [values, gradients] = [Operator::Value, Operator::Derivative].map(|op| element.basis_in(table, op));
        let values = Vec::from_iter(values.functions());
        let mut flows = vec![0.0; n];
        map.place(&table.points, &mut work.points);
        for term in self.terms.iter().filter(|term| term.operator == Operator::Derivative) {
            term.data.evaluate_roots(cell, &work.points, &mut work.roots)?;
            let onto_normal = |q: usize, jacobian: &Jacobian, _| {
                let weight = -table.weights[q] * combine(&dofs.turn(dof).function, |other| values[other][q]);
                let conormal = work.roots[q].tr_mul(&(work.roots[q] * cofactors(jacobian) * normal));
                Vector::x() * conormal.transpose() * weight
            };
            map_basis(gradients, &map, &table.points, onto_normal, &mut work.mapped);
            let unturned = Vec::from_iter(work.mapped.chunks(work.mapped.len() / n).map(|at| at.iter().sum::<f64>()));
            (0..n).for_each(|j| flows[j] += combine(&dofs.turn(j).function, |other| unturned[other]));
        }
        Ok(flows)
    }
}

/// The run of a cell in a list that is ordered by cell.
fn of_cell<T>(list: &[T], cell: u32, key: impl Fn(&T) -> u32) -> &[T] {
    let from = &list[list.partition_point(|entry| key(entry) < cell)..];
    &from[..from.iter().take_while(|entry| key(entry) == cell).count()]
}
