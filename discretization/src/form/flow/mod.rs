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
use rayon::prelude::*;

pub(crate) use self::functional::Functional;
pub(crate) use self::test::{FlowTest, TestsByCell};
use super::Form;
use super::cell::{Integrals, Term, Work, add_transformed};
use super::facet::FacetTerms;
use crate::Field;
use crate::element::{Family, Operator};
use crate::form::Surface;
use crate::geometry::CellMap;
use crate::space::{combine, in_order};
use crate::weak::{Integral, Placed, Text};

/// The cells or facets that a task takes.
const RUN: usize = 512;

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
            let family = self.space.family();
            ensure_input!(family == Family::H1, "a form in {family} has no flows; in H(div), take `Field::flow`");
            let (integrals, natural) = (self.integrals()?, self.natural_terms()?);
            let tests = FlowTest::all(self, &integrals, surfaces)?;
            let shares = in_order(tests.par_iter().map(|test| integrals.tested(&natural, test, |part| part.of(u))))?;
            let total = |shares: Vec<Twofold>| shares.into_iter().sum::<Twofold>().summed(self.space.comm());
            shares.into_iter().map(|shares| total(shares).map(Twofold::rounded)).collect()
        })
    }

    /// The test functions of the flows through some surfaces.
    pub(crate) fn flow_tests(&self, surfaces: &[Surface]) -> Result<Vec<FlowTest<'_>>> {
        FlowTest::all(self, &self.matrix_integrals()?, surfaces)
    }

    /// l(v) − a(u, v) for the function v of each test, with its corrections, for any u.
    pub(super) fn tested(&self, tests: &[FlowTest]) -> Result<Vec<Functional>> {
        let (integrals, natural) = (self.integrals()?, self.natural_terms()?);
        let parts = in_order(tests.par_iter().map(|test| integrals.tested(&natural, test, Functional::merged)))?;
        parts.into_iter().map(|parts| Functional::joined(parts).on_owners(&self.space)).collect()
    }
}

impl Integrals<'_> {
    /// What `finish` makes of the parts of l(v) − a(u, v), which are functionals of all slots.
    fn tested<T: Send>(
        &self,
        natural: &FacetTerms,
        test: &FlowTest,
        finish: impl Fn(Functional) -> T + Sync,
    ) -> Result<Vec<T>> {
        let slots = |cell: u32| self.space.slots_of(cell as usize).iter().copied();

        let mut parts = in_order(test.cells().par_chunks(RUN).map(|cells| {
            let mut work = Work::expecting(cells.iter().map(|&cell| cell as usize).collect());
            let mut sum = Functional::default();
            for &cell in cells {
                let test = test.in_cell(cell).unwrap_or_default();
                let (mut matrix, mut load) = (vec![0.0; test.len().pow(2)], vec![0.0; test.len()]);
                self.integrate_inside(cell as usize, &mut work, &mut matrix, &mut load)?;
                sum.subtract(slots(cell), &matrix, work.row_sums.iter().copied(), &test);
                sum.add_load(&load, &test);
            }
            Ok(finish(sum))
        }))?;
        parts.par_extend(test.facets().par_chunks(RUN).map(|facets| {
            let (mut sum, mut own) = (Functional::default(), Vec::new());
            for &(cell, index) in facets {
                test.on_facet_dofs(cell, index, &mut own);
                for facet in self.robin.on_facet(cell as usize, index.into()) {
                    let matrix = facet.matrix();
                    sum.subtract(facet.slots(), &matrix, facet.row_sums(&matrix), &own);
                }
                natural.on_facet(cell as usize, index.into()).for_each(|facet| sum.add_load(&facet.load(), &own));
            }
            finish(sum)
        }));
        parts.extend(in_order(test.corrections.par_chunks(RUN).map(|corrections| {
            let (mut sum, mut work) = (Functional::default(), Work::default());
            for &(cell, facet, dof, weight) in corrections {
                let flows = self.direct_flows(cell as usize, facet.into(), dof.into(), &mut work)?;
                sum.add_terms(slots(cell).zip(flows).map(|(slot, flow)| (slot, weight * flow)), Twofold::default());
            }
            Ok(finish(sum))
        }))?);
        Ok(parts)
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
