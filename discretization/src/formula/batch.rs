//! Evaluating a formula at the points of a cell, several at a time.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::{Add, Mul, Sub};
use std::sync::Arc;

use halogrid_linalg::vectorized;

use super::graph::{Binary, Node, Unary, dependencies};
use super::{Formula, LookupTable};
use crate::geometry::Point;

/// The points that share the cost of walking the nodes.
const BATCH: usize = 8;

type Lanes = [f64; BATCH];

/// A thread remembers this many formulas: those of two tensors and a vector, and some more.
const REMEMBERED: usize = 32;
/// Each remembers 2 to this power results of functions.
const CALL_BITS: u32 = 10;

thread_local! {
    static MEMORIES: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

/// A formula's last batch. Where cells lie along the axes, the next shares most coordinates with it,
/// and so the nodes that depend on those alone.
struct Memory {
    formula: Formula,
    dependencies: Vec<u8>,
    coordinates: [Lanes; 3],
    values: Vec<Lanes>,
    calls: Calls,
}

/// Recent `(function, argument, result)`, by a hash of the first two. In cells along the axes many
/// points share a coordinate, and so the sine of it.
struct Calls(Box<[(Unary, f64, f64); 1 << CALL_BITS]>);

impl Formula {
    /// Sets one `component` of `results` to the values at `points`, with the bits of [`Self::at`].
    pub(crate) fn at_each(&self, points: &[Point], component: usize, results: &mut [Point]) {
        MEMORIES.with_borrow_mut(|memories| {
            let known = memories.iter().position(|memory| Arc::ptr_eq(&memory.formula.nodes, &self.nodes));
            let place = known.unwrap_or_else(|| {
                memories.truncate(REMEMBERED - 1);
                memories.insert(0, Memory::new(self));
                0
            });
            vectorized(
                #[inline(always)]
                || memories[place].visit(points, component, results),
            );
        });
    }
}

impl Memory {
    /// At the origin.
    fn new(formula: &Formula) -> Self {
        let (Formula { nodes, tables }, coordinates) = (formula, [[0.0; BATCH]; 3]);
        let (mut values, mut calls) = (Vec::new(), Calls(Box::new([(Unary::Abs, 0.0, 0.0); 1 << CALL_BITS])));
        nodes.iter().for_each(|&node| values.push(evaluate(node, tables, &coordinates, &values, &mut calls)));
        Self { dependencies: dependencies(nodes), formula: formula.clone(), coordinates, values, calls }
    }

    #[inline(always)]
    fn visit(&mut self, points: &[Point], component: usize, results: &mut [Point]) {
        for (points, results) in points.chunks(BATCH).zip(results.chunks_mut(BATCH)) {
            let coordinates = from_fn(|axis| from_fn(|lane| points[lane.min(points.len() - 1)][axis]));
            for (result, &value) in results.iter_mut().zip(self.move_to(coordinates)) {
                result[component] = value;
            }
        }
    }

    #[inline(always)]
    fn move_to(&mut self, coordinates: [Lanes; 3]) -> &Lanes {
        let has_moved = |axis: usize| {
            let pairs = coordinates[axis].iter().zip(&self.coordinates[axis]);
            pairs.fold(0, |changed, (new, old)| changed | (new.to_bits() ^ old.to_bits())) != 0
        };
        let moved = (0..3).fold(0, |moved, axis| moved | u8::from(has_moved(axis)) << axis);
        self.coordinates = coordinates;
        for (id, (&node, dependencies)) in self.formula.nodes.iter().zip(&self.dependencies).enumerate() {
            if dependencies & moved != 0 {
                self.values[id] = evaluate(node, &self.formula.tables, &coordinates, &self.values, &mut self.calls);
            }
        }
        &self.values[self.values.len() - 1]
    }
}

#[inline(always)]
fn evaluate(
    node: Node,
    tables: &[LookupTable],
    coordinates: &[Lanes; 3],
    values: &[Lanes],
    calls: &mut Calls,
) -> Lanes {
    match node {
        // Spelled out, so that these loops are vectorized.
        Node::Variable(axis @ 0..3) => coordinates[axis],
        Node::Binary(Binary::Add, a, b) => pairwise(values[a], values[b], f64::add),
        Node::Binary(Binary::Sub, a, b) => pairwise(values[a], values[b], f64::sub),
        Node::Binary(Binary::Mul, a, b) => pairwise(values[a], values[b], f64::mul),
        Node::Unary(function, a) => calls.apply(function, values[a]),
        _ => from_fn(|lane| node.value(coordinates.map(|along| along[lane]), tables, |operand| values[operand][lane])),
    }
}

#[inline(always)]
fn pairwise(a: Lanes, b: Lanes, operation: fn(f64, f64) -> f64) -> Lanes {
    from_fn(|lane| operation(a[lane], b[lane]))
}

impl Calls {
    #[inline(always)]
    fn apply(&mut self, function: Unary, mut lanes: Lanes) -> Lanes {
        for lane in &mut lanes {
            // Fibonacci hashing: the top bits of a product with 2⁶⁴ / φ.
            let hash = (lane.to_bits() ^ function as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let call = &mut self.0[(hash >> (u64::BITS - CALL_BITS)) as usize];
            if (call.0, call.1.to_bits()) != (function, lane.to_bits()) {
                *call = (function, *lane, function.apply(*lane));
            }
            *lane = call.2;
        }
        lanes
    }
}
