//! The gauge of a field in H(curl) or H(div) whose equations have only its derivative in some cells.

use halogrid_comm::Result;
use halogrid_linalg::backend::Memory;

use super::cells::Points;
use super::integrand::Integrand;
use super::sources::is_data;
use super::{Assembler, State, Subdomain};
use crate::formula::input::Jet;
use crate::{Coefficient, Form, Formula, Gauge};

/// The error of a load on a surface is bounded by the difference between rules of so many more degrees than the form's.
const MORE_DEGREES: [usize; 2] = [2, 4];

impl Assembler {
    /// That of a field with its sources at `time`, or `None` if there are no such cells. Collective.
    pub fn gauge(&self, field: usize, time: f64) -> Result<Option<Gauge>> {
        if !self.structure.fields[field].lacks_mass || self.cells.mesh.dimension() == 1 {
            return Ok(None);
        }
        let (mut held, mut sources) = (Vec::new(), vec![Coefficient::from(0.0)]);
        let mut piece_of = vec![0; self.cells.places.len()];
        for integrand in &self.integrands {
            if let Subdomain::Boundary(boundary) = &integrand.over {
                held.extend(has_values(integrand, field).then(|| boundary.clone()));
            } else if let Some(source) = source_alone(integrand, field, time) {
                integrand.sides.iter().for_each(|side| piece_of[side.cell as usize] = sources.len() as u32);
                sources.push(source);
            }
        }
        if sources.len() == 1 {
            return Ok(None);
        }
        piece_of.extend(self.cells.mesh.cells().fetch(|cell| piece_of[cell])?);

        let essential = &self.restrictions[field].essential[0];
        let form = Form::new(&essential.space).mass(0.0).source(Coefficient::of_cells(piece_of.clone(), sources));
        let form = essential.boundaries.iter().fold(form, |form, boundary| form.essential(boundary.clone(), 0.0));
        let [coarse, load] = MORE_DEGREES.map(|more| self.surface_load(field, time, self.degree + more));
        let (coarse, load) = (coarse?, load?);
        let errors = load.iter().zip(coarse).map(|(fine, coarse)| (fine - coarse).abs()).collect();
        Gauge::without_mass(&form, piece_of.iter().map(|&piece| piece > 0), held, [load, errors]).map(Some)
    }

    /// The residual in a field's free rows of the terms on boundaries that do not have its values.
    fn surface_load(&self, field: usize, time: f64, degree: usize) -> Result<Vec<f64>> {
        let (restriction, zero) = (&self.restrictions[field], self.device().zeros(self.layout().owned_len())?);
        let at = self.gather(State { time, ..State::steady(&zero) }, None)?;
        let mut values = self.device().zeros(restriction.cells.len)?;
        for integrand in self.integrands.iter().filter(|own| own.is_on_facets && !has_values(own, field)) {
            if let Some(kernel) = integrand.kernel(&self.language, |_| integrand.residual(field))? {
                let batches = self.cells.batches(&integrand.sides, Points::Quadrature(degree))?;
                self.add_loads(field, &kernel, &batches, &at, &mut values)?;
            }
        }
        self.scattered(field, &values)?.weighed(&self.mask().part(restriction.range.clone())?)?.into_vec()
    }
}

/// Whether any entry of the Jacobian has the values of a field or of its test functions.
fn has_values(integrand: &Integrand, field: usize) -> bool {
    let is_value = |jet: &Jet| usize::from(jet.field) == field && jet.is_value();
    integrand.jacobian.keys().any(|(test, trial)| is_value(test) || is_value(trial))
}

/// The factor of the values of a field's test functions, if that is given data, and no term has the field's own values.
fn source_alone(integrand: &Integrand, field: usize, time: f64) -> Option<Coefficient<'static>> {
    let (is_data, mut components) = (is_data(&integrand.graph), [0.0; 3].map(Formula::from));
    for (test, &flux) in integrand.fluxes.iter().filter(|(test, _)| usize::from(test.field) == field && test.is_value())
    {
        components[usize::from(test.component)] = is_data[flux].then(|| integrand.graph.finish(flux))?.at_time(time);
    }
    (!has_values(integrand, field)).then(|| components.into())
}
