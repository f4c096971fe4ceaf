//! A case whose names have been found in its mesh.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Instant;

use halogrid::io::{CaseRecord, Output, Table};
use halogrid::summary::Group;
use halogrid::{Boundary, Footprint, Mesh, Monitor, Reading, Region, Result, Solver, ensure_input};

use crate::built_in::BuiltIn;
use crate::case::{Bound, Expansion, FormTables, Linear, Matrix, Site, Statement};
use crate::form::FormProblem;
use crate::given::Given;
use crate::outcome::fields_of;
use crate::{Case, Outcome, Progress, monitors, tables};

/// A [`Case`] that fits its mesh.
pub struct Simulation<'a> {
    pub(crate) case: &'a Case,
    /// The case as one of the kind `form`.
    pub(crate) tables: FormTables,
    /// If the builder of linear forms solves it, how.
    linear: Option<Linear>,
    /// Each with the number of its material.
    pub(crate) bounds: Vec<(usize, Bound)>,
    matrix: Option<Matrix>,
    /// That of each material; `None` is the whole mesh. Where they overlap, the later one counts.
    pub(crate) regions: Vec<Option<Region>>,
    /// That of each of the case's tables of boundaries.
    pub(crate) boundaries: Vec<Boundary>,
    /// All groups of faces in the mesh.
    pub(crate) surfaces: Vec<Group>,
    pub(crate) monitors: Vec<Monitor>,
    /// On the mesh that was last asked for.
    given: RefCell<Option<Rc<Given>>>,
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
    /// Whether the outcome gets the fields of the `output`, at the last time.
    pub keeps_fields: bool,
    /// Is called after each time step.
    pub progress: &'a dyn Fn(Progress),
}

impl Case {
    /// The text of the same case with `kind = "form"`, for its unrefined mesh.
    pub fn as_form(&self, mesh: &Mesh) -> Result<String> {
        Simulation::new(self, mesh)?;
        mesh.comm().together(|| Ok(expand(self, &self.statement, mesh, &mesh.groups()?[1], false)?.to_toml()))
    }
}

fn expand(
    case: &Case,
    statement: &Statement,
    mesh: &Mesh,
    surfaces: &[Group],
    may_be_linear: bool,
) -> Result<Expansion> {
    let names = statement.kinds.as_ref().map_or(Vec::new(), |kinds| kinds.boundaries());
    let faces = tables::kinds_of_faces(mesh, &tables::boundaries(mesh, &names, surfaces)?)?;
    let site = Site { dimension: mesh.space_dimension(), cell_dimension: mesh.dimension(), faces };
    statement.expand(case, &site, may_be_linear)
}

impl<'a> Simulation<'a> {
    /// Checks a case against its unrefined mesh.
    pub fn new(case: &'a Case, mesh: &Mesh) -> Result<Self> {
        mesh.comm().together(|| {
            let groups = mesh.groups()?;
            let simulation = Self::of(case, &case.statement, mesh, &groups)?;
            if let Some(matrix) = simulation.matrix.as_ref().filter(|matrix| matrix.is_of_boundaries) {
                tables::boundaries(mesh, &matrix.terminals, &groups[1])?;
            }
            Ok(simulation)
        })
    }

    fn of(case: &'a Case, statement: &Statement, mesh: &Mesh, [parts, surfaces]: &[Vec<Group>; 2]) -> Result<Self> {
        let expansion = expand(case, statement, mesh, surfaces, true)?;
        let tables = expansion.tables(case)?;
        let (materials, effects) = (tables.material_tables(), tables.effects());
        let numbers = HashMap::<_, _>::from_iter(materials.iter().map(|material| &material.name).zip(0..));
        let mut bounds = Vec::from_iter(expansion.bounds.into_iter().map(|bound| (numbers[&bound.name], bound.value)));
        bounds.sort_by_key(|&(material, _)| material);
        let mut simulation = Self {
            case,
            regions: tables::find(&materials, parts)?,
            boundaries: tables::of_form(mesh, &tables.boundaries, surfaces)?,
            monitors: monitors::find(&tables.monitors, mesh, parts, surfaces)?,
            matrix: statement.matrix()?,
            surfaces: surfaces.clone(),
            linear: None,
            given: RefCell::default(),
            bounds,
            tables,
        };
        let samples = tables::samples(mesh, &simulation.regions)?;
        match &statement.kinds {
            Some(kinds) => {
                tables::check_covered(&simulation, mesh, parts, &samples)?;
                kinds
                    .exclusive_boundaries()
                    .iter()
                    .try_for_each(|names| tables::check_disjoint(&simulation, mesh, names))?;
            }
            None => simulation.tables.check_used()?,
        }
        monitors::check_points(&simulation.tables, mesh)?;
        tables::check_materials(mesh, &simulation.regions, &materials, &samples)?;
        tables::check_boundaries(mesh, &simulation.boundaries, &effects)?;
        if let Some(linear) = expansion.linear
            && simulation.suits_builder(&linear, mesh)?
        {
            simulation.linear = Some(linear);
        }
        simulation.solve_with(mesh, |built_in| built_in.check(mesh), |form| form.check(mesh))?;
        Ok(simulation)
    }

    /// Whether the builder of linear forms can do all that the case asks for.
    fn suits_builder(&self, linear: &Linear, mesh: &Mesh) -> Result<bool> {
        let (tables, time) = (&self.tables, self.case.time.as_ref());
        let reached = tables.uses.reach(linear.names().chain(tables.exact.iter().map(|exact| &*exact.text)));
        let is_beyond = |name: &String| {
            let is_geometry = ["normal", "cell_size", "cell_metric"].contains(&&**name);
            tables.field_of(name).is_some() || is_geometry && tables.parameters.iter().all(|own| own.name != *name)
        };
        let has_data_in_time = |data: &String| {
            linear.names().map(|name| tables.uses.reach([name])).any(|own| own.contains(data) && own.contains("t"))
        };
        for data in tables.data.iter().filter(|data| reached.contains(&data.name)) {
            if tables.adapt.is_some() || has_data_in_time(&data.name) || self.given(mesh)?.series.contains(&data.name) {
                return Ok(false);
            }
        }
        let mut rates = tables.points.iter().flat_map(|point| &point.value.definitions);
        let has_plain_points = rates.all(|rate| rate.constant.is_some());
        Ok(!reached.iter().any(is_beyond)
            && (tables.points.is_empty() || tables.adapt.is_none() && has_plain_points)
            && time.is_none_or(|time| time.tolerance.is_none())
            && (tables.modes.is_none() && tables.quadrature.is_none() && tables.smooth.is_empty())
            && tables.outputs.iter().all(|output| output.name == crate::built_in::FLUX)
            && !self.boundaries.iter().any(|boundary| mesh.is_point_or_curve(boundary)))
    }

    /// What the case gives on a mesh. Collective.
    pub(crate) fn given(&self, mesh: &Mesh) -> Result<Rc<Given>> {
        let kept = self.given.take().filter(|given| given.mesh().is(mesh));
        let given = kept.map_or_else(|| Given::new(self, mesh).map(Rc::new), Ok)?;
        self.given.replace(Some(given.clone()));
        Ok(given)
    }

    /// Hands the problem on a mesh to the body that solves it.
    fn solve_with<T>(
        &self,
        mesh: &Mesh,
        builder: impl FnOnce(BuiltIn) -> Result<T>,
        general: impl FnOnce(FormProblem) -> Result<T>,
    ) -> Result<T> {
        let Some(linear) = &self.linear else { return general(FormProblem::new(self)) };
        let given = self.given(mesh)?;
        builder(BuiltIn::new(self, linear, &given)?)
    }

    /// What solving will take, given the unrefined mesh.
    pub fn footprint(&self, mesh: &Mesh) -> Result<Footprint> {
        mesh.comm().together(|| self.solve_with(mesh, |built_in| built_in.footprint(mesh), |form| form.footprint(mesh)))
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
        let outcome = run.mesh.comm().together(|| self.solve_with(run.mesh, |own| own.run(run), |own| own.run(run)))?;
        monitors::warn_if_not_finite(&outcome.monitors);
        Ok(outcome)
    }

    /// Adds the matrix that the case asks for, if it does, on its last mesh.
    pub(crate) fn add_matrix(&self, run: &Run, mesh: &Mesh, outcome: &mut Outcome) -> Result<()> {
        let Some(Matrix { name, terminals, is_of_boundaries }) = &self.matrix else { return Ok(()) };
        let (groups, mut rows) = (mesh.groups()?, vec![Vec::new(); terminals.len()]);
        for (statement, size) in terminals.iter().map(|terminal| &terminal.value) {
            let driven = Self::of(self.case, statement, mesh, &groups)?;
            let outcome = FormProblem::new(&driven).run(&Run { mesh, output: None, ..*run })?;
            for (row, terminal) in rows.iter_mut().zip(terminals) {
                let answer = match is_of_boundaries {
                    true => -outcome.boundary_flow[&tables::label_of(&terminal.name, &groups[1])],
                    false => outcome.monitors[&terminal.name].values()[0],
                };
                row.push(answer / size);
            }
        }
        outcome.matrices.insert(name.clone(), Reading::Matrix(rows));
        outcome.terminals = terminals.iter().map(|terminal| terminal.name.clone()).collect();
        Ok(())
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
            if run.keeps_fields {
                outcome.fields = fields_of(&output);
            }
            let (record, inputs) = (self.record(mesh)?, self.case.inputs());
            output.report(&outcome.report).tables(rows).case(&record).inputs(&inputs).write(path)?;
        }
        *outcome.report.seconds.output.get_or_insert(0.0) += start.elapsed().as_secs_f64();
        Ok(())
    }

    /// The case as a result on `mesh` records it, with the material that counts in each cell. A material that a
    /// `where` has made is shown by its own tag.
    pub(crate) fn record(&self, mesh: &Mesh) -> Result<CaseRecord> {
        let materials = Vec::from_iter(self.tables.materials.iter().map(|material| material.name.clone()));
        let (regions, made) = (&self.regions, HashSet::<_>::from_iter(self.case.new_regions()));
        let tags = HashMap::<_, _>::from_iter(mesh.region_names().filter(|(name, _)| made.contains(name.as_str())));
        let new_tags = Vec::from_iter(materials.iter().map(|name| tags.get(name).copied()));
        let mut shown_tags = Vec::new();
        if !tags.is_empty() {
            shown_tags = tables::map_materials(mesh, regions, |material| new_tags[material? as usize])?;
        }
        Ok(CaseRecord {
            text: self.case.text.clone(),
            overrides: self.case.overrides.clone(),
            materials,
            material_of_cell: tables::map_materials(mesh, regions, |material| {
                material.map_or(-1, |index| index as i32)
            })?,
            shown_tags,
            ..CaseRecord::default()
        })
    }
}
