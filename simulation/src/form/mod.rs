//! A case of the kind `form`: its [`WeakForm`] and its runs.

mod steady;
mod transient;

use std::collections::BTreeMap;

use halogrid::io::{Output, Table};
use halogrid::{Expression, Field, Footprint, Mesh, Reading, Report, Result, Solution, WeakForm};

use self::transient::Evolving;
use crate::case::{FormTables, MaterialTable, Named, Terms};
use crate::{Outcome, Run, Simulation};

/// The names under which the terms of each material are defined.
const OWN_RESIDUAL: &str = "residual_of_material";
const OWN_ENERGY: &str = "energy_of_material";
const SOLVER: &str = "solver";

#[derive(Clone, Copy)]
pub(crate) struct FormProblem<'a> {
    pub(crate) simulation: &'a Simulation<'a>,
    pub(crate) tables: &'a FormTables,
}

impl FormProblem<'_> {
    pub(crate) fn footprint(self, mesh: &Mesh) -> Result<Footprint> {
        let case = self.simulation.case;
        Footprint::form(&self.form(mesh)?, case.refinements(), case.is_transient())
    }

    pub(crate) fn run(self, run: &Run) -> Result<Outcome> {
        let form = self.form(run.mesh)?;
        let Some(time) = &self.simulation.case.time else { return self.solve(&form, run) };
        crate::transient::run(self.simulation, time, run, |saved| Evolving::new(self, &form, time, run, saved))
    }

    fn form(self, mesh: &Mesh) -> Result<WeakForm> {
        let (tables, mut form) = (self.tables, self.simulation.bare_form(mesh));
        for Named { name, place, value: field } in &tables.fields {
            let mut space = (field.family)(mesh, field.order).map_err(|error| place.before(error))?;
            if let Some(degree) = tables.quadrature {
                space = space.with_quadrature_degree(degree)?;
            }
            form = form.vector_field(name, &space, field.components);
            form = field.initial.iter().fold(form, |form, initial| form.initial(name, initial.clone()));
        }
        form = tables.terms.residual.clone().into_iter().fold(form, WeakForm::residual);
        form = tables.terms.energy.clone().into_iter().fold(form, WeakForm::energy);
        form = self.with_materials(form);
        for (boundary, Named { value: table, .. }) in self.simulation.boundaries.iter().zip(&tables.boundaries) {
            for value in &table.values {
                form = form.essential(boundary.clone(), &value.target, value.expression.clone());
            }
            let Terms { residual, energy } = &table.terms;
            form = residual.iter().fold(form, |form, residual| form.residual_on(boundary.clone(), residual.clone()));
            form = energy.iter().fold(form, |form, energy| form.energy_on(boundary.clone(), energy.clone()));
        }
        Ok(tables.outputs.iter().fold(form, |form, output| form.output(&output.name, output.value.clone())))
    }

    /// A material's terms are definitions too, so that they hold only where it counts.
    fn with_materials(self, mut form: WeakForm) -> WeakForm {
        let materials = || self.tables.materials.iter().map(|material| &material.value);
        for (region, MaterialTable { definitions, terms }) in self.simulation.regions.iter().zip(materials()) {
            let terms = [(OWN_RESIDUAL, &terms.residual), (OWN_ENERGY, &terms.energy)];
            let terms = terms.into_iter().filter_map(|(name, term)| Some((name.to_string(), term.clone()?)));
            form = form.with_material(region.clone(), definitions.iter().cloned().chain(terms));
        }
        let case = &self.simulation.case.name;
        let term =
            |name: &str| Expression::from(name).named(&format!("{case}: the {}", name.replace("_of_", " of a ")));
        if materials().any(|material| material.terms.residual.is_some()) {
            form = form.define(OWN_RESIDUAL, 0.0).residual(term(OWN_RESIDUAL));
        }
        if materials().any(|material| material.terms.energy.is_some()) {
            form = form.define(OWN_ENERGY, 0.0).energy(term(OWN_ENERGY));
        }
        form
    }

    /// For each boundary, the components of each field that has a value there, in the order of the fields.
    fn reactions(self, solution: &Solution) -> Result<BTreeMap<String, Reading>> {
        let (mut of_values, mut reactions) = (solution.reactions()?.into_iter(), BTreeMap::new());
        for boundary in &self.tables.boundaries {
            let mut by_field = BTreeMap::<usize, Vec<f64>>::new();
            for (value, sums) in boundary.value.values.iter().zip(&mut of_values) {
                let total = by_field.entry(value.field).or_insert_with(|| vec![0.0; sums.len()]);
                total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            }
            let all = Vec::from_iter(by_field.into_values().flatten());
            reactions.extend((!all.is_empty()).then(|| (boundary.name.clone(), all.into())));
        }
        Ok(reactions)
    }
}

fn output<'a>(mesh: &'a Mesh, fields: &'a [(String, Vec<Field>)]) -> Output<'a, Mesh> {
    fields.iter().fold(Output::new(mesh), |output, (name, components)| output.components(name, components))
}

/// A row of the solver's table: what a report tells beyond an `earlier` one, and some `further` columns.
fn solver_row(time: f64, report: &Report, earlier: Option<&Report>, further: &[(String, f64)]) -> Table {
    let iterations = report.iterations - earlier.map_or(0, |earlier| earlier.iterations);
    let before = earlier.and_then(|earlier| earlier.newton_iterations).unwrap_or(0);
    let newton = report.newton_iterations.map(|total| ("newton_iterations", (total - before) as f64));
    let columns = [("iterations", iterations as f64), ("residual", report.relative_residual)].into_iter().chain(newton);
    Table::row(SOLVER, time, columns.chain(further.iter().map(|(name, value)| (&**name, *value))))
}
