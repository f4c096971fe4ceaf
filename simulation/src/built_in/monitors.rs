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
        let (case, kind) = (problem.simulation.case, problem.tables.kind);
        if case.monitors.is_empty() {
            return Ok(None);
        }
        // A parameter hides a field of its name from the monitors, but must not hide it from the terms below.
        let unhidden = |name: &str| {
            let mut name = name.to_string();
            while case.parameters.iter().any(|(parameter, _)| *parameter == name) {
                name.push('_');
            }
            name
        };
        let (solution, flux, space) = (unhidden(kind.solution_name()), unhidden(FLUX), kind.space(mesh, order)?);
        let fields = match kind {
            Kind::Darcy => vec![(&solution, Space::l2(mesh, order)?), (&flux, space)],
            _ => vec![(&solution, space)],
        };
        let mut form = problem.simulation.bare_form(mesh);
        for (name, space) in fields {
            // Each field of a form needs an equation. This one is never assembled.
            form = form.field(name, &space).residual(format!("inner({name}, test({name}))"));
        }
        if kind == Kind::Heat {
            let conductivity = unhidden("conductivity");
            form = form.define(&flux, format!("-{conductivity}*grad({solution})"));
            for (region, material) in problem.materials() {
                form = form.with_material(region.clone(), [(&conductivity, material.stiffness_expression.clone())]);
            }
        }
        Assembler::new(&form, device, case.is_transient()).map(|assembler| Some(Self(assembler)))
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
