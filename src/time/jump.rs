//! A jump in the boundary values, at order 1.
//!
//! A stage passes the jump of a fixed node to its neighbours through the mass matrix, at once and
//! with the wrong sign. In a step in which heat crosses the first cell, conduction undoes that. In
//! a shorter one it stays: a wall that drops to 20° would warm the nodes beside it. So there the
//! fixed nodes jump alone before the step, as they would with a lumped mass.

use halogrid_discretization::stepping::row_sums;
use halogrid_linalg::Matrix;

use crate::Result;

/// The fixed nodes of a rank.
pub(super) struct FixedNodes(Vec<Node>);

struct Node {
    index: usize,
    capacity: f64,
    /// The part of that which couples it to fixed nodes, itself included.
    fixed_capacity: f64,
    /// That to the free nodes.
    conductance: f64,
}

/// The changes of the fixed nodes in a jump.
pub(super) struct Jump<V> {
    pub(super) change: V,
    /// The same, scaled such that the fixed rows of M give the heat that the jump has taken.
    pub(super) scaled: V,
}

impl FixedNodes {
    /// From M and K with no node fixed, and the masks of the nodes. Collective.
    pub(super) fn new(mass: &Matrix, stiffness: &Matrix, free: &[f64], fixed: &[f64]) -> Result<Self> {
        let (capacities, to_fixed, to_free) = (row_sums(mass, fixed), mass.times(fixed)?, stiffness.times(free)?);
        let nodes = (0..fixed.len()).filter(|&index| fixed[index] != 0.0 && to_fixed[index] > 0.0).map(|index| Node {
            index,
            capacity: capacities[index],
            fixed_capacity: to_fixed[index],
            conductance: -to_free[index],
        });
        Ok(Self(nodes.collect()))
    }

    /// The nodes whose first cell heat does not cross in a step of `length`.
    fn isolated(&self, length: f64) -> impl Iterator<Item = &Node> {
        self.0.iter().filter(move |node| 2.0 * length * node.conductance < node.capacity)
    }

    pub(super) fn has_isolated_nodes(&self, length: f64) -> bool {
        self.isolated(length).next().is_some()
    }

    /// What takes those nodes from `u` to their new `values`.
    pub(super) fn jump(&self, length: f64, u: &[f64], values: &[f64]) -> Jump<Vec<f64>> {
        let mut jump = Jump { change: vec![0.0; u.len()], scaled: vec![0.0; u.len()] };
        for &Node { index, capacity, fixed_capacity, .. } in self.isolated(length) {
            jump.change[index] = values[index] - u[index];
            jump.scaled[index] = jump.change[index] * capacity / fixed_capacity;
        }
        jump
    }
}
