//! A case whose names have been found in its mesh.

use std::collections::HashMap;
use std::path::Path;

use halogrid::summary::Group;
use halogrid::{Boundary, Device, Error, Footprint, Mesh, Region, Result, Solver, Space};
use halogrid_comm::ensure_input;
use halogrid_discretization::Surface;

use crate::case::{Condition, Kind, Material, Named, joined, nearest};
use crate::{Case, Outcome, Progress, steady, transient};

/// The name of all that has no entry of its own.
pub(crate) const REST: &str = "*";

/// A [`Case`] that fits its mesh.
pub struct Simulation<'a> {
    pub(crate) case: &'a Case,
    /// `None` is the whole mesh. Where they overlap, the later one counts.
    pub(crate) materials: Vec<(Option<Region>, &'a Material)>,
    pub(crate) conditions: Vec<(Boundary, &'a Condition)>,
    /// The surfaces whose flows are measured, and whether that is from one side to the other.
    pub(crate) surfaces: Vec<(String, Boundary, bool)>,
}

/// How to run a [`Simulation`].
pub struct Run<'a> {
    /// The case's mesh, refined.
    pub mesh: &'a Mesh,
    /// It must be [`on`](Solver::on) `device`.
    pub solver: &'a Solver,
    /// Where the steps are taken.
    pub device: &'a Device,
    /// Where the result goes.
    pub output: Option<&'a Path>,
    /// Whether to go on from the last step that is saved there.
    pub resume: bool,
    /// Is told of each time step.
    pub progress: &'a dyn Fn(Progress),
}

impl<'a> Simulation<'a> {
    /// Checks a case against its unrefined mesh.
    pub fn new(case: &'a Case, mesh: &Mesh) -> Result<Self> {
        mesh.comm().together(|| {
            case.quantities()
                .chain(&case.exact)
                .try_for_each(|quantity| quantity.check_size(mesh.space_dimension()))?;
            let summary = mesh.summary()?;
            let materials = materials(case, mesh, &summary.regions)?;
            let conditions = conditions(case, mesh, &summary.boundaries)?;
            let mut simulation = Self { case, materials, conditions, surfaces: Vec::new() };
            if case.kind.is_scalar() {
                simulation.find_surfaces(mesh, &summary.boundaries)?;
            }
            check_probes(case, mesh).map(|()| simulation)
        })
    }

    /// What solving will take, given the unrefined mesh. A hybridized matrix counts as one in H1.
    pub fn footprint(&self, mesh: &Mesh) -> Result<Footprint> {
        let estimate = if self.case.kind.is_scalar() { Footprint::h1 } else { Footprint::hdiv };
        estimate(mesh, self.case.refine, self.case.order)
    }

    /// Solves, and writes the result.
    pub fn run(&self, run: &Run) -> Result<Outcome> {
        ensure_input!(
            !run.resume || run.output.is_some(),
            "a run is resumed from its result; leave out --no-output or --resume"
        );
        run.mesh.comm().together(|| match &self.case.time {
            Some(time) => transient::run(self, time, run),
            None => steady::run(self, run),
        })
    }

    /// All groups of faces, and the outer faces that are in none if they have a condition.
    fn find_surfaces(&mut self, mesh: &Mesh, groups: &[Group]) -> Result<()> {
        let boundary = |group: &Group| group.name.clone().map_or_else(|| group.tags[0].into(), Boundary::Named);
        let groups = groups.iter().filter(|group| group.count > 0);
        for group in groups.clone() {
            let is_its_own = |(own, condition): &(Boundary, &Condition)| {
                let is_same = *own == boundary(group) || matches!(own, Boundary::Tag(tag) if group.tags.contains(tag));
                is_same && condition.quantities().any(|quantity| condition.value.is_some() || !quantity.is_zero())
            };
            let is_interior = Surface::outward(mesh, &boundary(group))?.kinds(mesh)? == [false, true];
            let is_crossed = is_interior && !self.conditions.iter().any(is_its_own);
            self.surfaces.push((label(group), boundary(group), is_crossed));
        }
        let rest = Boundary::OuterExcept(groups.map(boundary).collect());
        if self.case.conditions.iter().any(|own| own.name == REST) && Surface::outward(mesh, &rest)?.kinds(mesh)?[0] {
            self.surfaces.push((REST.into(), rest, false));
        }
        Ok(())
    }
}

fn label(group: &Group) -> String {
    group.name.clone().unwrap_or_else(|| group.tags[0].to_string())
}

/// The group that an entry names, or `None` for the rest.
fn find<T, G>(entry: &Named<T>, groups: &[Group], named: fn(String) -> G, tagged: fn(i32) -> G) -> Result<Option<G>> {
    let tag = entry.name.parse().ok().filter(|tag| groups.iter().any(|group| group.tags.contains(tag)));
    match tag {
        _ if entry.name == REST => Ok(None),
        _ if groups.iter().any(|group| group.name.as_ref() == Some(&entry.name)) => Ok(Some(named(entry.name.clone()))),
        Some(tag) => Ok(Some(tagged(tag))),
        None => {
            let labels = Vec::from_iter(groups.iter().map(label));
            Err(entry.place.error(format!("is not in the mesh; {}", nearest(&entry.name, labels.iter().map(|l| &**l)))))
        }
    }
}

fn materials<'a>(case: &'a Case, mesh: &Mesh, groups: &[Group]) -> Result<Vec<(Option<Region>, &'a Material)>> {
    let find = |entry: &'a Named<_>| Ok((find(entry, groups, Region::Named, Region::Tag)?, &entry.value));
    let mut materials = case.materials.iter().map(find).collect::<Result<Vec<_>>>()?;
    materials.sort_by_key(|(region, _)| region.is_some());

    let mut is_bare = vec![materials.first().is_none_or(|(region, _)| region.is_some()); mesh.cells().slots()];
    for region in materials.iter().filter_map(|(region, _)| region.clone()) {
        is_bare.iter_mut().zip(mesh.cells_of(region)?).for_each(|(is_bare, is_inside)| *is_bare &= !is_inside);
    }
    let bare = (0..is_bare.len()).filter(|&cell| is_bare[cell]).map(|cell| mesh.material(cell)).min();
    if let Some(tag) = mesh.comm().all_reduce(bare, |a, b| a.into_iter().chain(b).min())? {
        let group = groups.iter().find(|group| group.tags.contains(&tag));
        let (part, key) = group.map_or(("in no group".into(), REST.into()), |g| (format!("`{}`", label(g)), label(g)));
        let table = joined("materials", &key);
        return Err(Error::Input(format!("{}: the part {part} of the mesh has no material; add [{table}]", case.name)));
    }
    if let [(region, _)] = &mut materials[..] {
        *region = None;
    }
    Ok(materials)
}

fn conditions<'a>(case: &'a Case, mesh: &Mesh, groups: &[Group]) -> Result<Vec<(Boundary, &'a Condition)>> {
    let (mut conditions, mut rest, mut taken) = (Vec::new(), None, HashMap::new());
    for entry @ Named { place, value: condition, .. } in &case.conditions {
        let Some(boundary) = find(entry, groups, Boundary::Named, Boundary::Tag)? else {
            rest = Some(condition);
            continue;
        };
        let has_flux = condition.flux.as_ref().is_some_and(|flux| !flux.is_zero());
        let fits_inside = match case.kind {
            Kind::Heat => true,
            Kind::Darcy => !has_flux && condition.value.is_none() && condition.convection.is_none(),
            Kind::GradDiv | Kind::CurlCurl => condition.flux.is_none(),
        };
        if Surface::outward(mesh, &boundary)?.kinds(mesh)?[1] && !fits_inside {
            let only = if case.kind == Kind::Darcy { "`flux = 0`" } else { "a `value`" };
            return Err(place.error(format!("has faces inside the mesh, where this kind of physics takes only {only}")));
        }
        if case.kind == Kind::Darcy && condition.quantities().next().is_some() {
            let mut sides = mesh.boundary_sides(&boundary)?.into_iter();
            if let Some(other) = sides.find_map(|side| taken.insert(side, &entry.name)) {
                return Err(
                    place.error(format!("shares faces with `{other}`; in Darcy flow give each face one condition"))
                );
            }
        }
        conditions.push((boundary, condition));
    }
    let others = Boundary::OuterExcept(conditions.iter().map(|(boundary, _)| boundary.clone()).collect());
    Ok(rest.map(|condition| (others, condition)).into_iter().chain(conditions).collect())
}

fn check_probes(case: &Case, mesh: &Mesh) -> Result<()> {
    if let Some(Named { place, .. }) = case.probes.iter().find(|probe| probe.value.1 < mesh.space_dimension()) {
        return Err(place.error(format!("needs {} coordinates", mesh.space_dimension())));
    }
    let found = Space::l2(mesh, 1)?.probes(&Vec::from_iter(case.probes.iter().map(|probe| probe.value.0)))?;
    found.iter().position(Option::is_none).map_or(Ok(()), |index| {
        Err(case.probes[index].place.error("lies outside the mesh; choose a point in it, in the units after `scale`"))
    })
}
