//! Consistent flows in H1: those that the discrete equations themselves balance.
//!
//! What the cells around an unknown leave over of their equations, l(φ) − a(u, φ), has flowed out
//! through the faces there on which u is fixed. So the flow through a surface is the residual
//! tested with a function that is 1 on it; see [`FlowTest`].

mod functional;
mod patch;
mod roles;
mod star;
mod test;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Twofold;
use halogrid_mesh::Boundary;

pub(crate) use self::functional::Functional;
pub(crate) use self::test::FlowTest;
use super::Form;
use super::cell::{Integrals, Term, Work, add_transformed};
use super::facet::{FacetTerms, row_sums};
use crate::Field;
use crate::element::{Family, Operator};
use crate::form::Surface;
use crate::geometry::CellMap;
use crate::space::combine;
use crate::weak::{Integral, Placed, Text};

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
        self.space.comm().together(|| Ok(self.flows(u, &[Surface::new(self.space.mesh(), &boundary.into())?])?[0]))
    }

    /// The [flows](Form::flow) through several surfaces, each in its own direction, for about the cost of one.
    pub fn flows(&self, u: &Field, surfaces: &[Surface]) -> Result<Vec<f64>> {
        self.space.comm().together(|| {
            self.ensure_in_space(u)?;
            self.tested(&self.flow_tests(surfaces)?)?.iter().map(|flow| flow.of(u)).collect()
        })
    }

    /// The test functions of the flows through some surfaces.
    pub(super) fn flow_tests(&self, surfaces: &[Surface]) -> Result<Vec<FlowTest<'_>>> {
        let family = self.space.family();
        ensure_input!(family == Family::H1, "a form in {family} has no flows; in H(div), take `Field::flow`");
        FlowTest::all(self, surfaces)
    }

    /// l(v) − a(u, v) for the function v of each test, with its corrections, for any u.
    pub(super) fn tested(&self, tests: &[FlowTest]) -> Result<Vec<Functional>> {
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
            sum.subtract(slots(cell), &matrix, &work.row_sums, &test);
            sum.add_load(&load, &test);
            Ok(())
        })?];
        parts.push(Functional::sum(&test.facets(), |&(cell, facet), _, sum| {
            let test = test.on_facet(cell, facet).unwrap_or_default();
            for term in self.robin.on_facet(cell as usize, facet.into()) {
                let matrix = term.matrix(cell as usize, facet.into());
                sum.subtract(slots(cell), &matrix, &row_sums(&matrix), &test);
            }
            for term in natural.on_facet(cell as usize, facet.into()) {
                sum.add_load(&term.load(cell as usize, facet.into()), &test);
            }
            Ok(())
        })?);
        parts.push(Functional::sum(&test.corrections, |&(cell, facet, dof, weight), work, sum| {
            let flows = self.direct_flows(cell as usize, facet.into(), dof.into(), work)?;
            let terms = slots(cell).iter().zip(flows).map(|(&slot, flow)| (slot, weight * flow));
            sum.add_terms(terms, Twofold::default());
            Ok(())
        })?);
        Functional::joined(parts).on_owners(space)
    }

    /// ∫ −k ∇φⱼ · n φ over a facet for each basis function φⱼ of its cell, where φ is that of `dof`.
    fn direct_flows(&self, cell: usize, facet: usize, dof: usize, work: &mut Work) -> Result<Vec<f64>> {
        let (space, dofs) = (self.space, self.space.cell(cell));
        let (n, placed) = (dofs.slots.len(), Placed { cell, map: CellMap::of(space.mesh(), cell) });
        let (text, mut flows) = (Text::Matrix("-inner(c*grad(u), normal)*test(u)"), vec![0.0; n]);
        for Term { data, .. } in self.terms.iter().filter(|term| term.operator == Operator::Derivative) {
            let integral = Integral { space, text, data, degree: self.matrix_degree };
            integral.integrate(&[&placed], Some(facet as u8), &mut work.integrator)?;
            let entry = |j| combine(&dofs.transformation(dof).function, |i| work.integrator.values[i * n + j]);
            add_transformed(&dofs, &Vec::from_iter((0..n).map(entry)), &mut flows);
        }
        Ok(flows)
    }
}

/// The run of a cell in a list that is ordered by cell.
fn of_cell<T>(list: &[T], cell: u32, key: impl Fn(&T) -> u32) -> &[T] {
    let from = &list[list.partition_point(|entry| key(entry) < cell)..];
    &from[..from.iter().take_while(|entry| key(entry) == cell).count()]
}
