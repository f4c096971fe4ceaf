//! A case that the builder of linear forms solves.

mod forms;
mod measures;
mod monitors;
mod steady;
mod transient;

use halogrid::{Boundary, Device, Footprint, Mesh, Result};

use self::monitors::Monitors;
use self::transient::Conduction;
use crate::case::{BuiltInTables, Condition, Linear, Named, POINT_SOURCES};
use crate::given::{Given, with_parameters};
use crate::{Outcome, Run, Simulation};

/// The name of the flux in a result.
pub(crate) const FLUX: &str = "flux";

#[derive(Clone, Copy)]
pub(crate) struct BuiltIn<'a> {
    simulation: &'a Simulation<'a>,
    tables: &'a BuiltInTables,
}

impl<'a> BuiltIn<'a> {
    pub(crate) fn new(simulation: &'a Simulation<'a>, linear: &Linear, given: &'a Given) -> Result<Self> {
        if let Some(tables) = given.built_in.get() {
            return Ok(Self { simulation, tables });
        }
        let (case, all) = (simulation.case, &simulation.tables);
        let names = all.uses.reach(linear.names().chain(all.exact.iter().map(|exact| &*exact.text)));
        let mut form = with_parameters(given.bare(), simulation, &names);
        if !all.points.is_empty() {
            form = form.data(POINT_SOURCES, &[given.point_sources(simulation, linear.kind.solution_name())?]);
        }
        let definitions = [&given.materials[..], &given.boundaries];
        let tables = BuiltInTables::new(linear, all, &form, &simulation.regions, definitions, case.is_axisymmetric())?;
        Ok(Self { simulation, tables: given.built_in.get_or_init(|| tables) })
    }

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

    /// Finds the mistakes in the monitors and the parameters, which the lowest order shows like any other.
    pub(crate) fn check(self, mesh: &Mesh) -> Result<()> {
        if self.simulation.tables.monitors.is_empty() && self.simulation.case.has_only_formulas() {
            return Ok(());
        }
        Monitors::compile(self, mesh, 1, &Device::cpu()).map(drop)
    }
}
