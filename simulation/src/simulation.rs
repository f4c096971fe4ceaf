//! A case whose names have been found in its mesh.

use std::collections::HashSet;
use std::path::Path;

use halogrid::io::CaseRecord;
use halogrid::summary::Group;
use halogrid::{Boundary, Footprint, Mesh, Region, Result, Solver, Space, Surface, ensure_input};

use crate::case::{Condition, Material, Named, REST};
use crate::tables::{self, label};
use crate::weak::Tied;
use crate::{Case, Outcome, Progress, steady, transient};

/// A [`Case`] that fits its mesh.
pub struct Simulation<'a> {
    pub(crate) case: &'a Case,
    /// `None` is the whole mesh. Where they overlap, the later one counts.
    pub(crate) materials: Vec<(Option<Region>, &'a Material)>,
    pub(crate) conditions: Vec<(Boundary, &'a Condition)>,
    /// The surfaces whose flows are measured, and whether that is from one side to the other.
    pub(crate) surfaces: Vec<(String, Boundary, bool)>,
    /// A form has these in place of the three above.
    tied: Option<Tied<'a>>,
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
            case.quantities()
                .chain(&case.exact)
                .try_for_each(|quantity| quantity.check_size(mesh.space_dimension()))?;
            let groups = mesh.groups()?;
            if let Some(tables) = &case.form {
                let tied = Some(Tied::new(case, tables, mesh, &groups)?);
                return Ok(Self { case, materials: Vec::new(), conditions: Vec::new(), surfaces: Vec::new(), tied });
            }
            let [regions, boundaries] = groups;
            let materials = tables::materials(case, mesh, &regions)?;
            let conditions = tables::conditions(case, mesh, &boundaries)?;
            let mut simulation = Self { case, materials, conditions, surfaces: Vec::new(), tied: None };
            if case.physics.is_scalar() {
                simulation.find_surfaces(mesh, &boundaries)?;
            }
            check_probes(case, mesh).map(|()| simulation)
        })
    }

    /// What solving will take, given the unrefined mesh. A hybridized matrix counts as one in H1.
    pub fn footprint(&self, mesh: &Mesh) -> Result<Footprint> {
        if let Some(tied) = &self.tied {
            return Ok(Footprint::h1(mesh, self.case.refinements(), tied.order())?.matrix_free());
        }
        let estimate = if self.case.physics.is_scalar() { Footprint::h1 } else { Footprint::hdiv };
        estimate(mesh, self.case.refinements(), self.case.order)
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
        run.mesh.comm().together(|| match (&self.tied, &self.case.time) {
            (Some(tied), _) => tied.run(self, run),
            (None, Some(time)) => transient::run(self, time, run),
            (None, None) => steady::run(self, run),
        })
    }

    /// The case as a result on `mesh` records it, with the material that counts in each cell.
    pub(crate) fn record(&self, mesh: &Mesh) -> Result<CaseRecord> {
        let with_regions =
            (0..).zip(&self.materials).filter_map(|(index, (region, _))| Some((index, region.as_ref()?)));
        let (indices, regions): (Vec<i32>, Vec<_>) = with_regions.unzip();
        let last = mesh.last_regions(regions)?;
        Ok(CaseRecord {
            text: self.case.text.clone(),
            overrides: self.case.overrides.clone(),
            materials: self.materials.iter().map(|(_, material)| material.name.clone()).collect(),
            material_of_cell: last.iter().map(|region| region.map_or(0, |region| indices[region as usize])).collect(),
            ..CaseRecord::default()
        })
    }

    /// All groups of faces, and the outer faces that are in none if they have a condition.
    fn find_surfaces(&mut self, mesh: &Mesh, groups: &[Group]) -> Result<()> {
        let boundary = |group: &Group| group.name.clone().map_or_else(|| group.tags[0].into(), Boundary::Named);
        let groups = groups.iter().filter(|group| group.count > 0);
        let exchanges_heat = |condition: &Condition| {
            condition.value.is_some() || condition.quantities().any(|quantity| !quantity.is_zero())
        };
        let sinks = self.conditions.iter().filter(|(_, condition)| exchanges_heat(condition));
        let sinks = HashSet::<&Boundary>::from_iter(sinks.map(|(boundary, _)| boundary));
        for group in groups.clone() {
            let is_sink =
                sinks.contains(&boundary(group)) || group.tags.iter().any(|&tag| sinks.contains(&Boundary::Tag(tag)));
            let surface = Surface::outward(mesh, &boundary(group))?;
            let is_interior = surface.has_interior_faces(mesh)? && !surface.has_outer_faces(mesh)?;
            let is_crossed = is_interior && !is_sink;
            self.surfaces.push((label(group), boundary(group), is_crossed));
        }
        let rest = Boundary::OuterExcept(groups.map(boundary).collect());
        if self.case.conditions.iter().any(|own| own.name == REST)
            && Surface::outward(mesh, &rest)?.has_outer_faces(mesh)?
        {
            self.surfaces.push((REST.into(), rest, false));
        }
        Ok(())
    }
}

fn check_probes(case: &Case, mesh: &Mesh) -> Result<()> {
    if let Some(Named { place, .. }) = case.probes.iter().find(|probe| probe.value.1 < mesh.space_dimension()) {
        return Err(place.error(format!("needs {} coordinates", mesh.space_dimension())));
    }
    let found = Space::l2(mesh, 1)?.contains(&Vec::from_iter(case.probes.iter().map(|probe| probe.value.0)))?;
    found.iter().position(|is_inside| !is_inside).map_or(Ok(()), |index| {
        Err(case.probes[index].place.error("lies outside the mesh; choose a point in it, in the units after `scale`"))
    })
}
