//! Evaluating a formula along many lines that are parallel to the x axis.

use super::graph::{Binary, Node, dependencies};
use super::{Formula, LookupTable};

/// Keeps every node's values along the last line, and redoes only those whose variables moved.
/// In `exp(sin(x) * sin(y) * sin(z))` on a grid, no sine is left in the innermost loop.
pub(crate) struct Sweep<'a> {
    nodes: &'a [Node],
    tables: &'a [LookupTable],
    dependencies: Vec<u8>,
    columns: Vec<Vec<f64>>,
    line: (Vec<f64>, f64, f64),
}

const X: u8 = 1;

impl<'a> Sweep<'a> {
    pub(crate) fn new(Formula { nodes, tables }: &'a Formula) -> Self {
        let (dependencies, columns) = (dependencies(nodes), vec![Vec::new(); nodes.len()]);
        Self { nodes, tables, dependencies, columns, line: (Vec::new(), f64::NAN, f64::NAN) }
    }

    /// The values at `[x, y, z]` for each x of `xs`, with the bits of [`Formula::at`].
    pub(crate) fn along(&mut self, xs: &[f64], y: f64, z: f64) -> &[f64] {
        let (last_xs, last_y, last_z) = &mut self.line;
        let moved = u8::from(xs != last_xs) | u8::from(y != *last_y) << 1 | u8::from(z != *last_z) << 2;
        xs.clone_into(last_xs);
        (*last_y, *last_z) = (y, z);

        for (id, (&node, &dependencies)) in self.nodes.iter().zip(&self.dependencies).enumerate() {
            let (earlier, [column, ..]) = self.columns.split_at_mut(id) else { break };
            if dependencies & moved == 0 && column.len() == xs.len() {
                continue;
            }
            column.clear();
            let pairs = |a: usize, b: usize| earlier[a].iter().zip(&earlier[b]);
            let value = |i: usize| node.value([xs[i], y, z], self.tables, |operand| earlier[operand][i]);
            match node {
                _ if xs.is_empty() => {}
                _ if dependencies & X == 0 => column.resize(xs.len(), value(0)),
                // Spelled out, so that these loops are vectorized.
                Node::Binary(Binary::Add, a, b) => column.extend(pairs(a, b).map(|(a, b)| a + b)),
                Node::Binary(Binary::Sub, a, b) => column.extend(pairs(a, b).map(|(a, b)| a - b)),
                Node::Binary(Binary::Mul, a, b) => column.extend(pairs(a, b).map(|(a, b)| a * b)),
                _ => column.extend((0..xs.len()).map(value)),
            }
        }
        &self.columns[self.nodes.len() - 1]
    }
}
