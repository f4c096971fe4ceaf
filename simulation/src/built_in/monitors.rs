//! The monitors of a built-in kind, which a [`WeakForm`](halogrid::WeakForm) in the same fields measures.

use halogrid::linalg::{Assembler, State};
use halogrid::{Device, Field, Mesh, Reading, Result, Space};

use super::{BuiltIn, FLUX};
use crate::case::Kind;
use crate::monitors::Readings;

pub(super) struct Monitors(Assembler);

impl Monitors {
    /// For a solution of this `order`, if the case has any monitors.
    pub(super) fn new(problem: BuiltIn, mesh: &Mesh, order: usize, device: &Device) -> Result<Option<Self>> {
        let has_any = !problem.simulation.tables.monitors.is_empty();
        has_any.then(|| Self::compile(problem, mesh, order, device)).transpose()
    }

    pub(super) fn compile(problem: BuiltIn, mesh: &Mesh, order: usize, device: &Device) -> Result<Self> {
        let (simulation, kind) = (problem.simulation, problem.tables.kind);
        let (tables, space) = (&simulation.tables, kind.space(mesh, order)?);
        let fields = match kind {
            Kind::Darcy => vec![(kind.solution_name(), Space::l2(mesh, order)?), (FLUX, space)],
            _ => vec![(kind.solution_name(), space)],
        };
        let texts = tables.monitors.iter().map(|monitor| &*monitor.value.text.text);
        let names = tables.uses.reach(texts.chain(tables.parameters.iter().map(|parameter| &*parameter.name)));
        let mut form = simulation.given(mesh)?.form(simulation, &names);
        for (name, space) in fields {
            // Each field of a form needs an equation. This one is never assembled.
            form = form.field(name, &space).residual(format!("inner({name}, test({name}))"));
        }
        for (table, monitor) in tables.monitors.iter().zip(&simulation.monitors) {
            form = form.monitor(&table.name, monitor.clone());
        }
        Assembler::new(&form, device, simulation.case.is_transient()).map(Self)
    }

    /// `fields` are the solution and, in Darcy flow, the flux. `rate` is the temperature's derivative in time.
    pub(super) fn read(&self, fields: Vec<Field>, rate: Option<Field>, time: f64) -> Result<Readings> {
        let vector = |fields: Vec<Field>| self.0.vector(&Vec::from_iter(fields.into_iter().map(|field| vec![field])));
        let (u, rate) = (vector(fields)?, rate.map(|rate| vector(vec![rate])).transpose()?);
        let measured = self.0.monitors(State { rate: rate.as_ref(), time, ..State::steady(&u) })?;
        Ok(measured
            .into_iter()
            .map(|(name, [_, columns], values)| (name.into(), Reading::new(columns, values)))
            .collect())
    }
}
