//! The heat that crosses the boundaries outside of the stages: in a jump of the boundary values,
//! and in a repair of the range.

use halogrid::{Form, Result, Space};
use halogrid_discretization::Functional;
use halogrid_linalg::backend::Backend;
use halogrid_linalg::load::{LoadOps, Sums};

use crate::Simulation;
use crate::measures::Measures;

/// Sums that add to each flow through a boundary.
pub(super) struct Exchange<B: Backend> {
    /// For a rate of the temperature, what M draws through the fixed nodes.
    pub(super) by_values: Sums<B>,
    /// For a change of the free nodes, what convection takes more.
    pub(super) by_convection: Sums<B>,
    /// What it takes from each node for a degree, through all boundaries.
    pub(super) films: Vec<f64>,
}

impl<B: Backend + LoadOps> Exchange<B> {
    /// Collective.
    pub(super) fn new(
        backend: &B,
        simulation: &Simulation,
        measures: &Measures,
        space: &Space,
        time: f64,
    ) -> Result<Self> {
        // The first form has no Robin terms, so its tests take convection as ∫ h u, however large h is.
        let (mut conditions, mut convection) = (Form::new(space).mass(0.0), Form::new(space).mass(0.0));
        for (boundary, condition) in &simulation.conditions {
            if condition.value.is_some() {
                conditions = conditions.essential(boundary.clone(), 0.0);
            }
            if let Some([coefficient, _]) = &condition.convection {
                conditions = conditions.natural(boundary.clone(), 0.0);
                convection = convection.robin(boundary.clone(), coefficient.at(time), 0.0);
            }
        }
        let tests = conditions.flow_tests(measures.surfaces.iter().map(|(.., surface)| surface))?;
        let terms = |form: Form| -> Result<Vec<_>> {
            let flows = form.tested(&tests)?.into_iter().zip(&measures.surfaces);
            Ok(flows
                .map(|(Functional { terms, .. }, &(_, is_crossed, _))| if is_crossed { Vec::new() } else { terms })
                .collect())
        };
        let (by_values, by_convection) =
            (terms(Form::new(space).mass(simulation.capacity(time, 1.0)))?, terms(convection)?);
        let mut films = vec![0.0; space.layout().owned_len()];
        by_convection.iter().flatten().for_each(|&(node, weight)| films[node as usize] += weight);
        Ok(Self {
            by_values: Sums::new(backend, by_values.into_iter())?,
            by_convection: Sums::new(backend, by_convection.into_iter())?,
            films,
        })
    }
}
