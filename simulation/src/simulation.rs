//! A case whose names have been found in its mesh.

use std::path::Path;
use std::time::Instant;

use halogrid::io::{CaseRecord, Output, Table};
use halogrid::summary::Group;
use halogrid::{Boundary, Footprint, Mesh, Monitor, Region, Result, Solver, WeakForm, ensure_input};

use crate::built_in::BuiltIn;
use crate::case::Physics;
use crate::form::FormProblem;
use crate::{Case, Outcome, Progress, monitors, tables};

/// A [`Case`] that fits its mesh.
pub struct Simulation<'a> {
    pub(crate) case: &'a Case,
    /// That of each material; `None` is the whole mesh. Where they overlap, the later one counts.
    pub(crate) regions: Vec<Option<Region>>,
    /// That of each of the case's tables of boundaries.
    pub(crate) boundaries: Vec<Boundary>,
    /// All groups of faces in the mesh.
    pub(crate) surfaces: Vec<Group>,
    monitors: Vec<Monitor>,
}

/// How to run a [`Simulation`].
pub struct Run<'a> {
    /// The case's mesh, refined.
    pub mesh: &'a Mesh,
    /// If it has a tolerance, that counts, and not the case's.
    pub solver: &'a Solver,
    /// Where the result goes.
    pub output: Option<&'a Path>,
    /// Whether to go on from the last step that is saved there.
    pub resume: bool,
    /// Is called after each time step.
    pub progress: &'a dyn Fn(Progress),
}

impl<'a> Simulation<'a> {
    /// Checks a case against its unrefined mesh.
    pub fn new(case: &'a Case, mesh: &Mesh) -> Result<Self> {
        mesh.comm().together(|| {
            let (materials, effects) = (case.physics.materials(), case.physics.effects());
            let [parts, surfaces] = mesh.groups()?;
            let simulation = Self {
                case,
                regions: tables::find(&materials, &parts)?,
                boundaries: tables::boundaries(&effects, &surfaces)?,
                monitors: monitors::find(&case.monitors, mesh, &parts, &surfaces)?,
                surfaces,
            };
            if let Physics::BuiltIn(tables) = &case.physics {
                BuiltIn { simulation: &simulation, tables }.check(mesh, &parts)?;
            }
            tables::check_materials(mesh, &simulation.regions, &materials)?;
            tables::check_boundaries(mesh, &simulation.boundaries, &effects)?;
            Ok(simulation)
        })
    }

    /// What solving will take, given the unrefined mesh.
    pub fn footprint(&self, mesh: &Mesh) -> Result<Footprint> {
        mesh.comm().together(|| match &self.case.physics {
            Physics::BuiltIn(tables) => BuiltIn { simulation: self, tables }.footprint(mesh),
            Physics::Form(tables) => FormProblem { simulation: self, tables }.footprint(mesh),
        })
    }

    /// Solves, and writes the result.
    pub fn run(&self, run: &Run) -> Result<Outcome> {
        ensure_input!(
            !run.resume || run.output.is_some(),
            "a run is resumed from its result; leave out --no-output or --resume"
        );
        let rtol = self.case.rtol.filter(|_| run.solver.is_automatic());
        let solver = &rtol.into_iter().fold(run.solver.clone(), Solver::rtol);
        let run = &Run { solver, ..*run };
        let outcome = run.mesh.comm().together(|| match &self.case.physics {
            Physics::BuiltIn(tables) => BuiltIn { simulation: self, tables }.run(run),
            Physics::Form(tables) => FormProblem { simulation: self, tables }.run(run),
        })?;
        monitors::warn_if_not_finite(&outcome.monitors);
        Ok(outcome)
    }

    /// A form with the case's tables, parameters and monitors, and no fields yet.
    pub(crate) fn bare_form(&self, mesh: &Mesh) -> WeakForm {
        let mut form = WeakForm::new(mesh);
        for (name, table) in &self.case.lookups {
            form = form.table(name, table);
        }
        for (name, value) in &self.case.parameters {
            form = form.define(name, value.clone());
        }
        for (table, monitor) in self.case.monitors.iter().zip(&self.monitors) {
            form = form.monitor(&table.name, monitor.clone());
        }
        form
    }

    /// Writes the steady result that has the fields of `output` on `mesh`, if the run has a place for it.
    pub(crate) fn write(
        &self,
        run: &Run,
        mesh: &Mesh,
        output: Output<Mesh>,
        rows: &[Table],
        outcome: &mut Outcome,
    ) -> Result<()> {
        let start = Instant::now();
        if let Some(path) = run.output {
            let (record, inputs) = (self.record(mesh)?, self.case.inputs());
            output.report(&outcome.report).tables(rows).case(&record).inputs(&inputs).write(path)?;
        }
        outcome.report.seconds.output = Some(start.elapsed().as_secs_f64());
        Ok(())
    }

    /// The case as a result on `mesh` records it, with the material that counts in each cell. A material that a
    /// `where` has made is shown by its own tag.
    pub(crate) fn record(&self, mesh: &Mesh) -> Result<CaseRecord> {
        let materials = Vec::from_iter(self.case.physics.materials().into_iter().map(|material| material.name));
        let of_cell = tables::materials_of_cells(mesh, &self.regions)?;
        let new_tag = |name: &String| {
            let mut named = mesh.region_names();
            self.case.makes_region(name).then(|| named.find(|(own, _)| *own == name))?.map(|(_, tag)| tag)
        };
        let new_tags = Vec::from_iter(materials.iter().map(new_tag));
        Ok(CaseRecord {
            text: self.case.text.clone(),
            overrides: self.case.overrides.clone(),
            materials,
            material_of_cell: of_cell.iter().map(|material| material.map_or(-1, |index| index as i32)).collect(),
            shown_tags: of_cell.iter().map(|material| new_tags[(*material)? as usize]).collect(),
            ..CaseRecord::default()
        })
    }
}
