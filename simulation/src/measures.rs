//! What is measured of a solution: probes, flows and the balance.

use halogrid::io::Table;
use halogrid::{Field, Mesh, Point, Reading, Report, Result, Space, Surface};

use crate::outcome::Balance;
use crate::{Outcome, Simulation};

const PROBES: &str = "probes";
const FLOWS: &str = "flows";

/// The probes and the surfaces of a simulation, on its refined mesh.
pub(crate) struct Measures<'a> {
    simulation: &'a Simulation<'a>,
    pub(crate) points: Vec<Point>,
    pub(crate) surfaces: Vec<Surface>,
    /// The name of each surface.
    names: Vec<&'a str>,
}

impl<'a> Measures<'a> {
    pub(crate) fn new(simulation: &'a Simulation, mesh: &Mesh) -> Result<Self> {
        let (mut surfaces, mut names) = (Vec::new(), Vec::new());
        for (name, boundary, is_crossed) in &simulation.surfaces {
            match if *is_crossed { Surface::crossed(mesh, boundary)? } else { Some(Surface::outward(mesh, boundary)?) }
            {
                Some(surface) => {
                    surfaces.push(surface);
                    names.push(name.as_str());
                }
                None => tracing::warn!(
                    "the flow through `{name}` is left out, as the surface folds back and so has no direction; give \
                     the cells on one side of it a material of their own"
                ),
            }
        }
        Ok(Self {
            simulation,
            points: simulation.case.probes.iter().map(|probe| probe.value.0).collect(),
            surfaces,
            names,
        })
    }

    /// A row of the history, from the components at each probe.
    pub(crate) fn probes(&self, time: f64, values: &[f64]) -> Option<Table> {
        let probes = &self.simulation.case.probes;
        let endings = match values.len().checked_div(probes.len())? {
            1 => &[""][..],
            components => &[".x", ".y", ".z"][..components],
        };
        let names = probes.iter().flat_map(|probe| endings.iter().map(|ending| probe.name.clone() + ending));
        Some(Table::row(PROBES, time, Vec::from_iter(names).iter().map(|name| &**name).zip(values.iter().copied())))
    }

    /// The rows of the history for a solve.
    pub(crate) fn rows(
        &self,
        time: f64,
        probes: &[f64],
        flows: &[f64],
        iterations: usize,
        residual: f64,
    ) -> Vec<Table> {
        let named = self.names.iter().copied().zip(flows.iter().copied());
        let flows = (!flows.is_empty()).then(|| Table::row(FLOWS, time, named));
        let solver = Table::row("solver", time, [("iterations", iterations as f64), ("residual", residual)]);
        self.probes(time, probes).into_iter().chain(flows).chain([solver]).collect()
    }

    /// Completes a report with the solution `u` at `time`, and with the last rows of `history`.
    pub(crate) fn outcome(&self, mut report: Report, u: &Field, time: f64, history: &[Table]) -> Result<Outcome> {
        let (simulation, case) = (self.simulation, self.simulation.case);
        let last = |name| history.iter().filter(move |table| table.name == name).flat_map(Table::last);
        let flows = |is_crossed: bool| {
            let flows = last(FLOWS).zip(&self.surfaces).filter(|(_, surface)| surface.is_crossed() == is_crossed);
            flows.map(|((name, flow), _)| (name.to_string(), flow)).collect()
        };
        let values = Vec::from_iter(last(PROBES).map(|(_, value)| value));
        let readings = values.chunks(u.space().components()).map(|values| Reading::from(values.to_vec()));
        let probes = case.probes.iter().map(|probe| probe.name.clone()).zip(readings).collect();

        report.solution_norm2 = u.norm2()?;
        report.l2_error = case.exact.as_ref().map(|exact| u.l2_error(exact.coefficient().at_time(time))).transpose()?;
        let mut balance = None;
        if case.physics.is_scalar() {
            report.integral = Some(u.integral()?);
            let generated = simulation.source().map_or(Ok(0.0), |f| one(u.space())?.inner_product(f.at_time(time)))?;
            let reacted = simulation.mass().map_or(Ok(0.0), |reaction| u.inner_product(reaction.at_time(time)))?;
            balance = Some(Balance { generated: generated - reacted, stored: None });
        }
        let (boundary_flow, interface_flow) = (flows(false), flows(true));
        Ok(Outcome { boundary_flow, interface_flow, balance, probes, ..Outcome::new(report) })
    }
}

/// The function 1, in a space of scalars.
fn one(space: &Space) -> Result<Field> {
    Field::new(space, vec![1.0; space.layout().owned_len()])
}
