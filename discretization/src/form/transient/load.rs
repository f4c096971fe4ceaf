//! The data of a problem in H1 that depend on the time.

use std::cell::LazyCell;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::{Buffer, Memory, VectorOps};
use halogrid_linalg::{Device, Vector};
use rayon::prelude::*;

use crate::coefficient::{Data, Expected};
use crate::form::flow::{FlowTest, TestsByCell};
use crate::{Coefficient, Form, Formula, Loads, Point, Space};

/// The nodes that a task takes.
const RUN: usize = 4096;

/// An essential value that depends on the time, at the nodes where no later condition counts.
pub struct MovingValues {
    formula: Formula,
    unknowns: Buffer<u32>,
    nodes: Vec<Point>,
}

impl MovingValues {
    /// Adds them to a vector of the owned unknowns.
    pub fn add(&self, time: f64, vector: &mut Vector) -> Result<()> {
        let (formula, device) = (self.formula.at_time(time), vector.device());
        let mut values = vec![[0.0; 3]; self.nodes.len()];
        let runs = values.par_chunks_mut(RUN).zip(self.nodes.par_chunks(RUN));
        runs.for_each(|(values, nodes)| formula.at_each(nodes, 0, values));
        let values = device.upload(&Vec::from_iter(values.iter().map(|value| value[0])))?;
        device.scatter(&values, None, Some(&self.unknowns), 1, 1.0, vector)
    }
}

impl Form<'_> {
    /// A load on the `free` unknowns for each time-dependent piece of a source or of a natural condition.
    pub(super) fn time_dependent_loads(&self, device: &Device, free: &[f64], tests: &[FlowTest]) -> Result<Loads> {
        let (mesh, mut loads) = (self.space.mesh(), Loads::new(&self.space, device));
        let tests = LazyCell::new(|| TestsByCell::new(tests));
        let sources = self.sources.iter().map(|source| (None, source));
        let terms = sources.chain(self.natural.iter().map(|(boundary, g)| (Some(boundary), g)));
        for (boundary, data) in terms.filter(|(_, data)| data.is_time_dependent()) {
            let parts: Vec<_> = match boundary {
                None => (0..mesh.cells().slots() as u32).into_par_iter().map(|cell| (cell, None)).collect(),
                Some(on) => mesh.boundary_facets(on)?.into_iter().map(|(cell, facet)| (cell, Some(facet))).collect(),
            };
            let mut formulas = Vec::new();
            let numbers = numbered(&self.space, data, &mut formulas)?;
            for (number, (name, formula)) in (1..).zip(formulas) {
                let own =
                    parts.par_iter().filter(|(cell, _)| numbers.constant(*cell as usize) == Some(f64::from(number)));
                loads.push((&name, formula), own.copied(), free, &tests)?;
            }
        }
        Ok(loads)
    }

    /// One for each time-dependent piece of an essential condition.
    pub(super) fn time_dependent_values(&self, device: &Device) -> Result<Vec<MovingValues>> {
        let (space, mut formulas) = (&self.space, Vec::new());
        let mut numbers = vec![0.0; space.halo().slots()];
        for (boundary, fixed) in &self.essential {
            space.sample_boundary(boundary, &numbered(space, fixed.data(), &mut formulas)?, &mut numbers)?;
        }
        let nodes = if formulas.is_empty() { Vec::new() } else { space.nodes() };
        let values = |(number, (_, formula))| {
            let own = (0..).zip(&nodes).zip(&numbers).filter(|(_, own)| own.round() == f64::from(number));
            let (unknowns, nodes): (Vec<u32>, Vec<Point>) = own.map(|((unknown, &node), _)| (unknown, node)).unzip();
            Ok(MovingValues { formula, unknowns: device.upload(&unknowns)?, nodes })
        };
        (1..).zip(formulas).map(values).collect()
    }
}

/// Appends the name and the formula of each time-dependent piece of `data` to `formulas`. The result is the number of
/// each there, counted from 1, and 0 in the other pieces.
fn numbered<'a>(space: &Space, data: &Coefficient<'a>, formulas: &mut Vec<(String, Formula)>) -> Result<Data<'a>> {
    for piece in data.pieces().into_iter().filter(|piece| piece.is_time_dependent()) {
        ensure_input!(piece.scalar_formula().is_some(), "{} does not fit here; give a scalar", piece.name());
    }
    let numbers = data.map(&mut |piece| {
        let Some(formula) = piece.scalar_formula().filter(Formula::is_time_dependent) else { return 0.0.into() };
        formulas.push((piece.name().into(), formula));
        (formulas.len() as f64).into()
    });
    numbers.on(space.mesh(), data.name(), Expected::Scalar)
}
