//! An estimate of the error of any form, by the recovery of its fluxes (Zienkiewicz and Zhu, IJNME 24 (1987)).
//!
//! A field's flux σ is the factor of its test functions' derivatives, or of their values if it has no stiffness. It is
//! averaged at the nodes of each material, to σ* of one order less, and η² = ∫ |σ − σ*|² / k with the mean stiffness k.

use std::collections::BTreeSet;

use halogrid_comm::Result;
use halogrid_linalg::backend::Memory;

use super::cells::{CellLayout, Points};
use super::incidence::CellVector;
use super::kernel::{Kernel, Measure};
use super::outputs::averaged_input;
use super::pass::{Destination, Pattern, Target};
use super::preconditioner::mean_diagonal;
use super::{Assembler, State};
use crate::element::{Family, Operator};
use crate::formula::graph::{Graph, Id, Unary};
use crate::{Estimate, Space};

impl Assembler {
    /// The estimate for the sum of the squared errors of some `states`, such as the parts of a complex amplitude. Each
    /// field is weighed so that it has the energy of the first. Collective.
    pub fn estimate(&self, states: &[State]) -> Result<Estimate> {
        let space = self.smooth_space(self.language.data_symbols.len() - 1)?;
        let (mut squares, mut first, mut total) = (vec![0.0; self.cells.places.len()], None, 0.0);
        for (field, structure) in self.structure.fields.iter().enumerate() {
            let operator = match (structure.has_stiffness, structure.has_mass && structure.primal.is_none()) {
                (true, _) => Operator::Derivative,
                (false, true) => Operator::Value,
                (false, false) => continue,
            };
            let own = self.squares(field, operator, &space, states)?;
            let energy = self.layout().comm().sum(own.iter().map(|[_, energy]| energy).sum())?;
            if energy > 0.0 {
                let weight = *first.get_or_insert(energy) / energy;
                squares.iter_mut().zip(own).for_each(|(sum, [square, _])| *sum += weight * square);
                total += weight * energy;
            }
        }
        Estimate::new(&self.cells.mesh, squares, total)
    }

    /// For each owned cell, η² and ∫ |σ|² / k.
    fn squares(&self, field: usize, operator: Operator, space: &Space, states: &[State]) -> Result<Vec<[f64; 2]>> {
        let (language, datum) = (&self.language, self.language.data_symbols.len() - 1);
        let integrands = Vec::from_iter(self.integrands.iter().filter(|own| !own.is_on_facets()));
        let tests = integrands.iter().flat_map(|own| own.fluxes.keys());
        let tests =
            BTreeSet::from_iter(tests.filter(|test| usize::from(test.field) == field && test.operator == operator));
        let (mut fluxes, mut errors) = (Vec::new(), Vec::new());
        for integrand in &integrands {
            let (mut graph, names) = (integrand.graph.clone(), (language, &integrand.expression));
            let zero = graph.number(0.0);
            let flux = Vec::from_iter(tests.iter().map(|test| integrand.fluxes.get(test).copied().unwrap_or(zero)));
            let nodes = self.cells.batches(&integrand.sides, Points::Nodes(Family::H1, space.order()))?;
            fluxes.push((Kernel::of_values(names, graph.clone(), &flux, Measure::None)?, nodes));

            let stiffness =
                mean_diagonal(&mut graph, integrand.block(field, field).filter(|own| own.0.operator == operator));
            let stiffness = graph.unary(Unary::Abs, stiffness);
            let gaps = Vec::from_iter(flux.iter().enumerate().map(|(copy, &own)| {
                let recovered = averaged_input(&mut graph, datum, copy);
                graph.sub(own, recovered)
            }));
            let energies = [gaps, flux].map(|vector| energy(&mut graph, &vector, stiffness));
            errors.push(Kernel::of_values(names, graph, &energies, Measure::Cell)?);
        }
        let layout = CellLayout::new(&self.cells.by_shape, Family::L2, 1, 2);
        let (mut values, pattern) = (self.device().zeros(layout.len)?, &Pattern::column(2));
        for &state in states {
            let mut at = self.gather(state, None)?;
            at.data[datum] =
                Some(CellVector::new(&self.averaged(&fluxes, space, tests.len(), &at)?, &self.cells)?.into());
            for (kernel, integrand) in errors.iter().zip(&integrands) {
                for batch in &integrand.batches {
                    let target = Target { test: &batch.rule.one, trial: &batch.rule.one, pattern };
                    self.run(
                        kernel,
                        batch,
                        &at,
                        (target, Destination::ByPlace(layout.starts[batch.shape as usize])),
                        &mut values,
                    )?;
                }
            }
        }
        let values = values.into_vec()?;
        let of_cell =
            |(cell, &place): (usize, &u32)| [0, 1].map(|k| values[layout.start(self.cells.mesh.shape(cell), place, k)]);
        Ok(self.cells.places.iter().enumerate().map(of_cell).collect())
    }
}

/// |flux|² / k, or zero where there is no stiffness.
fn energy(graph: &mut Graph, flux: &[Id], stiffness: Id) -> Id {
    let (square, zero) = (graph.sum_of_products(flux.iter().map(|&entry| (entry, entry))), graph.number(0.0));
    let quotient = graph.div(square, stiffness);
    graph.select(stiffness, quotient, zero)
}
