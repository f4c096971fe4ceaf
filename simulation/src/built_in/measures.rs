//! What is measured of a solution: probes, flows and the balance.

use std::collections::{BTreeMap, HashSet};

use halogrid::io::Table;
use halogrid::summary::Group;
use halogrid::{Boundary, Field, Mesh, Point, Reading, Report, Result, Space, Surface};

use super::BuiltIn;
use crate::Outcome;
use crate::case::{Condition, REST};
use crate::monitors::{ACCOUNT, FLOWS, PROBES, last_row};
use crate::outcome::{Account, Balance};
use crate::tables::label;

/// The probes and the surfaces of a simulation, on its refined mesh.
pub(super) struct Measures<'a> {
    problem: BuiltIn<'a>,
    pub(super) points: Vec<Point>,
    /// Those whose flows are measured.
    pub(super) surfaces: Vec<Surface>,
    /// The name of each surface.
    names: Vec<String>,
}

impl<'a> Measures<'a> {
    pub(super) fn new(problem: BuiltIn<'a>, mesh: &Mesh) -> Result<Self> {
        let named = if problem.tables.kind.is_scalar() { surfaces(problem, mesh)? } else { Vec::new() };
        let (names, surfaces) = named.into_iter().unzip();
        let points = problem.tables.probes.iter().map(|probe| probe.value.0).collect();
        Ok(Self { problem, points, surfaces, names })
    }

    /// A row of the history, from the components at each probe.
    pub(super) fn probes(&self, time: f64, values: &[f64]) -> Option<Table> {
        let probes = &self.problem.tables.probes;
        let endings = match values.len().checked_div(probes.len())? {
            1 => &[""][..],
            components => &[".x", ".y", ".z"][..components],
        };
        let names = probes.iter().flat_map(|probe| endings.iter().map(|ending| probe.name.clone() + ending));
        Some(Table::row(PROBES, time, Vec::from_iter(names).iter().map(|name| &**name).zip(values.iter().copied())))
    }

    /// A row of the account, whose `totals` are what has been generated and what has passed through each surface.
    pub(super) fn account(&self, time: f64, totals: &[f64]) -> Table {
        let names = ["generated"].into_iter().chain(self.names.iter().map(String::as_str));
        Table::row(ACCOUNT, time, names.zip(totals.iter().copied()))
    }

    /// The account of a run with those `totals`, in which so much has been `stored`.
    pub(super) fn whole_run(&self, totals: &[f64], stored: f64) -> Account {
        let (generated, passed) = (totals[0], &totals[1..]);
        let outward = (0..passed.len()).filter(|&surface| !self.surfaces[surface].is_crossed());
        let boundary_flow = BTreeMap::from_iter(outward.map(|surface| (self.names[surface].clone(), passed[surface])));
        Account { balance: Balance { generated, stored: Some(stored) }, boundary_flow, ..Account::default() }
    }

    /// The rows of the history for a solve.
    pub(super) fn rows(
        &self,
        time: f64,
        probes: &[f64],
        flows: &[f64],
        iterations: usize,
        residual: f64,
    ) -> Vec<Table> {
        let named = self.names.iter().map(String::as_str).zip(flows.iter().copied());
        let flows = (!flows.is_empty()).then(|| Table::row(FLOWS, time, named));
        let solver = Table::row("solver", time, [("iterations", iterations as f64), ("residual", residual)]);
        self.probes(time, probes).into_iter().chain(flows).chain([solver]).collect()
    }

    /// Completes a report with the solution `u` at `time`, and with the last rows of `history`.
    pub(super) fn outcome(&self, mut report: Report, u: &Field, time: f64, history: &[Table]) -> Result<Outcome> {
        let (problem, tables) = (self.problem, self.problem.tables);
        let last = |name| last_row(history, name);
        let flows = |is_crossed: bool| {
            let flows = last(FLOWS).zip(&self.surfaces).filter(|(_, surface)| surface.is_crossed() == is_crossed);
            flows.map(|((name, flow), _)| (name.to_string(), flow)).collect()
        };
        let values = Vec::from_iter(last(PROBES).map(|(_, value)| value));
        let readings = values.chunks(u.space().components()).map(|values| Reading::from(values.to_vec()));
        let probes = tables.probes.iter().map(|probe| probe.name.clone()).zip(readings).collect();

        report.solution_norm2 = u.norm2()?;
        report.l2_error =
            tables.exact.as_ref().map(|exact| u.l2_error(exact.coefficient().at_time(time))).transpose()?;
        let mut balance = None;
        if tables.kind.is_scalar() {
            report.integral = Some(tables.ring.clone().map_or_else(|| u.integral(), |ring| u.inner_product(ring))?);
            let generated = problem.source().map_or(Ok(0.0), |f| one(u.space())?.inner_product(f.at_time(time)))?;
            let reacted = problem.mass().map_or(Ok(0.0), |reaction| u.inner_product(reaction.at_time(time)))?;
            balance = Some(Balance { generated: generated - reacted, stored: None });
        }
        let (boundary_flow, interface_flow) = (flows(false), flows(true));
        Ok(Outcome { boundary_flow, interface_flow, balance, probes, ..Outcome::new(report) })
    }
}

/// All groups of faces, and the outer faces that are in none if they have a condition. The flow through an interior
/// surface that absorbs nothing is measured from one side to the other.
fn surfaces(problem: BuiltIn, mesh: &Mesh) -> Result<Vec<(String, Surface)>> {
    let boundary = |group: &Group| group.name.clone().map_or_else(|| group.tags[0].into(), Boundary::Named);
    let groups = problem.simulation.surfaces.iter().filter(|group| group.count > 0);
    let exchanges_heat =
        |condition: &Condition| condition.value.is_some() || condition.quantities().any(|quantity| !quantity.is_zero());
    let sinks = problem.conditions().filter(|(_, condition)| exchanges_heat(&condition.value));
    let sinks = HashSet::<&Boundary>::from_iter(sinks.map(|(boundary, _)| boundary));
    let mut surfaces = Vec::new();
    for group in groups.clone() {
        let (name, faces) = (label(group), boundary(group));
        let is_sink = sinks.contains(&faces) || group.tags.iter().any(|&tag| sinks.contains(&Boundary::Tag(tag)));
        let outward = Surface::outward(mesh, &faces)?;
        let is_interior = outward.has_interior_faces(mesh)? && !outward.has_outer_faces(mesh)?;
        if is_sink || !is_interior {
            surfaces.push((name, outward));
        } else if let Some(crossed) = Surface::crossed(mesh, &faces)? {
            surfaces.push((name, crossed));
        } else {
            tracing::warn!(
                "the flow through `{name}` is left out, as the surface folds back and so has no direction; give the \
                 cells on one side of it a material of their own"
            );
        }
    }
    if problem.tables.conditions.iter().any(|condition| condition.name == REST) {
        let rest = Surface::outward(mesh, &Boundary::OuterExcept(groups.map(boundary).collect()))?;
        if rest.has_outer_faces(mesh)? {
            surfaces.push((REST.into(), rest));
        }
    }
    Ok(surfaces)
}

/// The function 1, in a space of scalars.
fn one(space: &Space) -> Result<Field> {
    Field::new(space, vec![1.0; space.layout().owned_len()])
}
