//! The gauge of a field in H(curl) or H(div) whose mass is zero or small in some cells.

use halogrid_comm::Result;
use halogrid_linalg::backend::Memory;

use super::cells::Points;
use super::integrand::Integrand;
use super::sampled::is_known;
use super::{Assembler, Language, State, Subdomain};
use crate::form::small_ratio;
use crate::formula::TIME;
use crate::formula::graph::{Graph, Id, Node};
use crate::formula::input::{Input, Jet};
use crate::{Coefficient, Form, Gauge};

/// The error of a load on a surface is bounded by the difference between rules of so many more degrees than the form's.
const MORE_DEGREES: [usize; 2] = [2, 4];

impl Assembler {
    /// That of a field with its sources at `time`, or `None` if all cells have a mass. Collective.
    pub fn gauge(&self, field: usize, time: f64) -> Result<Option<Gauge>> {
        if !self.has_kernel(field) {
            return Ok(None);
        }
        self.gauge_in(field, time, |integrand| self.massless_cells(integrand, field))
    }

    /// The same for the cells whose mass is zero or small at a `state`, or `None` if it is small in none. Collective.
    pub fn small_mass_gauge(&self, field: usize, state: State) -> Result<Option<Gauge>> {
        if !self.has_kernel(field) || !self.structure.fields[field].has_mass {
            return Ok(None);
        }
        let sizes = self.mass_and_stiffness(field, &self.gather(state, None)?)?;
        let ratios = Vec::from_iter(sizes.into_iter().map(|[mass, stiffness]| mass / stiffness));
        let mut has_source = vec![false; self.cells.places.len()];
        for integrand in self.integrands.iter().filter(|own| !own.is_on_facets()) {
            let (graph, components) = source_nodes(&self.language, integrand, field);
            if components.iter().any(|&component| !graph.is_zero(component)) {
                integrand.sides.iter().for_each(|side| has_source[side.cell as usize] = true);
            }
        }
        let limit = small_ratio(&self.language.form.fields[field].space, |cell| has_source[cell])?;
        let has_small = ratios.iter().any(|&ratio| 0.0 < ratio && ratio < limit);
        if !self.layout().comm().all_reduce(has_small, |a, b| a || b)? {
            return Ok(None);
        }
        self.gauge_in(field, state.time, |integrand| {
            Ok(integrand.sides.iter().map(|side| side.cell as usize).filter(|&cell| ratios[cell] < limit).collect())
        })
    }

    /// Whether a field's stiffness vanishes on the gradients or the curls.
    fn has_kernel(&self, field: usize) -> bool {
        let structure = &self.structure.fields[field];
        structure.has_potentials && structure.has_stiffness && self.cells.mesh.dimension() > 1
    }

    /// The gauge in the cells that are `chosen` of each integrand.
    fn gauge_in(
        &self,
        field: usize,
        time: f64,
        chosen: impl Fn(&Integrand) -> Result<Vec<usize>>,
    ) -> Result<Option<Gauge>> {
        self.language.move_to(time)?;
        let (mut held, mut sources) = (Vec::new(), vec![Coefficient::from(0.0)]);
        let mut piece_of = vec![0; self.cells.places.len()];
        for integrand in &self.integrands {
            if let Subdomain::Boundary(boundary) = &integrand.over {
                held.extend(masses(integrand, field).next().map(|_| boundary.clone()));
            } else if !integrand.is_on_facets()
                && let Some(source) = source(&self.language, integrand, field, time)
            {
                chosen(integrand)?.into_iter().for_each(|cell| piece_of[cell] = sources.len() as u32);
                sources.push(source);
            }
        }
        if !self.layout().comm().all_reduce(piece_of.iter().any(|&piece| piece > 0), |a, b| a || b)? {
            return Ok(None);
        }
        piece_of.extend(self.cells.mesh.cells().fetch(|cell| piece_of[cell])?);

        let essential = &self.restrictions[field].constraints.essential[0];
        let form = Form::new(&essential.space).mass(0.0).source(Coefficient::of_cells(piece_of.clone(), sources));
        let form = essential.boundaries.iter().fold(form, |form, boundary| form.essential(boundary.clone(), 0.0));
        let [coarse, load] = MORE_DEGREES.map(|more| self.surface_load(field, time, self.degree + more));
        let (coarse, load) = (coarse?, load?);
        let errors = load.iter().zip(coarse).map(|(fine, coarse)| (fine - coarse).abs()).collect();
        Gauge::without_mass(&form, piece_of.iter().map(|&piece| piece > 0), held, [load, errors]).map(Some)
    }

    /// Those of an integrand in which all [`masses`] are always zero. A product with noise tells.
    fn massless_cells(&self, integrand: &Integrand, field: usize) -> Result<Vec<usize>> {
        let cells = integrand.sides.iter().map(|side| side.cell as usize);
        let entries = Vec::from_iter(masses(integrand, field).map(|(_, entry)| entry));
        if entries.is_empty() {
            return Ok(cells.collect());
        }
        let depends_on = |is_wanted: fn(Node) -> bool| integrand.graph.depends_on(&entries, is_wanted);
        let may_vanish = depends_on(|node| matches!(node, Node::Variable(0..3) | Node::Input(Input::Data(_))))
            && !depends_on(|node| matches!(node, Node::Variable(TIME) | Node::Input(Input::Field(_))));
        if !may_vanish || masses(integrand, field).any(|(test, _)| !is_value(test, field)) {
            return Ok(Vec::new());
        }
        let (layout, noise) = (&self.restrictions[field].cells, self.noise()?);
        let at = self.gather(State { factors: [1.0; 2], ..State::steady(&noise) }, Some(&noise))?;
        let of_values = |graph: &mut Graph| {
            integrand.action(graph, field).into_iter().filter(|((test, _), _)| test.is_value()).collect()
        };
        let mut values = self.device().zeros(layout.len)?;
        if let Some(kernel) = integrand.kernel(&self.language, of_values)? {
            self.add_loads(field, &kernel, &integrand.batches, &at, &mut values)?;
        }
        let values = values.into_vec()?;
        let is_zero = |&cell: &usize| {
            let [start, end] =
                [0, 1].map(|copy| layout.start(self.cells.mesh.shape(cell), self.cells.places[cell], copy));
            values[start..end].iter().all(|&value| value == 0.0)
        };
        Ok(cells.filter(is_zero).collect())
    }

    /// The residual in a field's free rows of the terms on lines and points, and of those on boundaries that do not
    /// have its values.
    fn surface_load(&self, field: usize, time: f64, degree: usize) -> Result<Vec<f64>> {
        let (restriction, zero) = (&self.restrictions[field], self.device().zeros(self.layout().owned_len())?);
        let at = self.gather(State { time, ..State::steady(&zero) }, None)?;
        let mut values = self.device().zeros(restriction.cells.len)?;
        let is_load = |own: &&Integrand| match own.over {
            Subdomain::Boundary(_) => masses(own, field).next().is_none(),
            _ => own.is_on_facets(),
        };
        for integrand in self.integrands.iter().filter(is_load) {
            if let Some(kernel) = integrand.kernel(&self.language, |_| integrand.residual(field))? {
                // A line keeps its own rule.
                let is_surface = matches!(integrand.over, Subdomain::Boundary(_));
                let batches = is_surface.then(|| self.cells.batches(&integrand.sides, Points::Quadrature(degree)));
                let batches = batches.transpose()?;
                self.add_loads(field, &kernel, batches.as_ref().unwrap_or(&integrand.batches), &at, &mut values)?;
            }
        }
        restriction.scatter(&values)?.weighed(&self.mask().part(restriction.range.clone())?)?.into_vec()
    }
}

fn is_value(jet: Jet, field: usize) -> bool {
    usize::from(jet.field) == field && jet.is_value()
}

/// The entries of the Jacobian that have the values of a field or of its test functions, each with its test jet.
fn masses(integrand: &Integrand, field: usize) -> impl Iterator<Item = (Jet, Id)> {
    let entries = integrand.jacobian.iter().map(|(&(test, trial), &entry)| (test, trial, entry));
    entries.filter(move |own| is_value(own.0, field) || is_value(own.1, field)).map(|(test, _, entry)| (test, entry))
}

/// The source of a field, if it is known without a solution.
fn source(language: &Language, integrand: &Integrand, field: usize, time: f64) -> Option<Coefficient<'static>> {
    let (graph, components) = source_nodes(language, integrand, field);
    is_known(&graph, &components).then(|| language.coefficient(&graph, &components, Some(time)))
}

/// The factor of the values of a field's test functions where all fields are zero.
fn source_nodes(language: &Language, integrand: &Integrand, field: usize) -> (Graph, [Id; 3]) {
    let mut graph = integrand.graph.clone();
    let mut components = [graph.number(0.0); 3];
    for (test, &flux) in integrand.fluxes.iter().filter(|(test, _)| is_value(**test, field)) {
        let zero = |graph: &mut Graph, node| matches!(node, Node::Input(Input::Field(_))).then(|| graph.number(0.0));
        let flux = graph.substituted(&[flux], zero)[0];
        components[usize::from(test.component)] = language.revolved(&mut graph, flux);
    }
    (graph, components)
}
