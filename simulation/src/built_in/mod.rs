//! A case of a built-in kind: its checks against the mesh, and its runs.

mod forms;
mod measures;
mod monitors;
mod steady;
mod transient;

use std::collections::HashMap;

use halogrid::summary::Group;
use halogrid::{Boundary, Device, Error, Footprint, Mesh, Result, Space, Surface};

use self::monitors::Monitors;
use self::transient::Conduction;
use crate::case::{BuiltInTables, Condition, Kind, Named, REST, joined};
use crate::tables::{label, lowest, materials_of_cells};
use crate::{Outcome, Run, Simulation};

/// The name of the flux in a result.
const FLUX: &str = "flux";

#[derive(Clone, Copy)]
pub(crate) struct BuiltIn<'a> {
    pub(crate) simulation: &'a Simulation<'a>,
    pub(crate) tables: &'a BuiltInTables,
}

impl<'a> BuiltIn<'a> {
    /// A hybridized matrix counts as one in H1.
    pub(crate) fn footprint(self, mesh: &Mesh) -> Result<Footprint> {
        let estimate = if self.tables.kind.is_scalar() { Footprint::h1 } else { Footprint::hdiv };
        estimate(mesh, self.simulation.case.refinements(), self.tables.order)
    }

    pub(crate) fn run(self, run: &Run) -> Result<Outcome> {
        let Some(time) = &self.simulation.case.time else { return self.solve(run) };
        crate::transient::run(self.simulation, time, run, |saved| Conduction::new(self, time, run, saved))
    }

    fn conditions(self) -> impl Iterator<Item = (&'a Boundary, &'a Named<Condition>)> + Clone {
        self.simulation.boundaries.iter().zip(&self.tables.conditions)
    }

    /// Refuses what does not fit the unrefined mesh, which has these `parts`.
    pub(crate) fn check(self, mesh: &Mesh, parts: &[Group]) -> Result<()> {
        self.tables.quantities().try_for_each(|quantity| quantity.check_size(mesh.space_dimension()))?;
        self.check_covered(mesh, parts)?;
        for (boundary, entry) in self.conditions().filter(|(_, entry)| entry.name != REST) {
            self.check_inside(mesh, boundary, entry)?;
        }
        if self.tables.kind == Kind::Darcy {
            self.check_disjoint(mesh)?;
        }
        self.check_probes(mesh)?;
        // The lowest order shows the same mistakes in the monitors as any other.
        Monitors::new(self, mesh, 1, &Device::cpu()).map(drop)
    }

    /// Every cell needs a material.
    fn check_covered(self, mesh: &Mesh, parts: &[Group]) -> Result<()> {
        let of_cell = materials_of_cells(mesh, &self.simulation.regions)?;
        let bare = (0..of_cell.len()).filter(|&cell| of_cell[cell].is_none()).map(|cell| mesh.material(cell));
        let Some(tag) = lowest(mesh, bare)? else { return Ok(()) };
        let (part, key) = match parts.iter().find(|group| group.tags.contains(&tag)) {
            Some(group) => (format!("`{}`", label(group)), label(group)),
            None => ("in no group".into(), REST.into()),
        };
        let (case, table) = (&self.simulation.case.name, joined("materials", &key));
        Err(Error::Input(format!("{case}: the part {part} of the mesh has no material; add [{table}]")))
    }

    /// Refuses a condition that this kind of physics cannot impose on faces inside the mesh, if it has such.
    fn check_inside(self, mesh: &Mesh, boundary: &Boundary, entry: &Named<Condition>) -> Result<()> {
        let (kind, condition) = (self.tables.kind, &entry.value);
        let has_flux = condition.flux.as_ref().is_some_and(|flux| !flux.is_zero());
        let fits_inside = match kind {
            Kind::Heat => true,
            Kind::Darcy => !has_flux && condition.value.is_none() && condition.convection.is_none(),
            Kind::GradDiv | Kind::CurlCurl => condition.flux.is_none(),
        };
        let surface = Surface::outward(mesh, boundary)?;
        if !fits_inside && surface.has_interior_faces(mesh)? {
            let only = if kind == Kind::Darcy { "`flux = 0`" } else { "a `value`" };
            return Err(entry
                .place
                .error(format!("has faces inside the mesh, where this kind of physics takes only {only}")));
        }
        Ok(())
    }

    fn check_disjoint(self, mesh: &Mesh) -> Result<()> {
        let mut taken = HashMap::new();
        for (boundary, Named { name, place, .. }) in self.conditions().filter(|(_, entry)| entry.value.is_given()) {
            let mut sides = mesh.boundary_sides(boundary)?.into_iter();
            if let Some(other) = sides.find_map(|side| taken.insert(side, name)) {
                return Err(
                    place.error(format!("shares faces with `{other}`; in Darcy flow give each face one condition"))
                );
            }
        }
        Ok(())
    }

    fn check_probes(self, mesh: &Mesh) -> Result<()> {
        let probes = &self.tables.probes;
        if let Some(Named { place, .. }) = probes.iter().find(|probe| probe.value.1 < mesh.space_dimension()) {
            return Err(place.error(format!("needs {} coordinates", mesh.space_dimension())));
        }
        let found = Space::l2(mesh, 1)?.contains(&Vec::from_iter(probes.iter().map(|probe| probe.value.0)))?;
        found.iter().position(|is_inside| !is_inside).map_or(Ok(()), |index| {
            Err(probes[index].place.error("lies outside the mesh; choose a point in it, in the units after `scale`"))
        })
    }
}
