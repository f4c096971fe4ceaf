//! Evaluating a formula at the points of a cell, several at a time.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::{Add, Mul, Sub};

use super::Formula;
use super::graph::{Binary, Node, Unary};
use crate::geometry::Point;

/// The points that share the cost of walking the nodes.
const BATCH: usize = 8;

type Lanes = [f64; BATCH];

thread_local! {
    /// Each node's values in the current batch.
    static VALUES: RefCell<Vec<Lanes>> = const { RefCell::new(Vec::new()) };
}

impl Formula {
    /// Sets one `component` of `results` to the values at `points`, with the bits of [`Self::at`].
    pub(super) fn at_each(&self, points: &[Point], component: usize, results: &mut [Point]) {
        VALUES.with_borrow_mut(|values| {
            values.resize(self.nodes.len().max(values.len()), [0.0; BATCH]);
            for (points, results) in points.chunks(BATCH).zip(results.chunks_mut(BATCH)) {
                let points = from_fn(|lane| points[lane.min(points.len() - 1)]);
                for (id, &node) in self.nodes.iter().enumerate() {
                    values[id] = evaluate(node, &points, values);
                }
                for (result, value) in results.iter_mut().zip(values[self.nodes.len() - 1]) {
                    result[component] = value;
                }
            }
        });
    }
}

#[inline]
fn evaluate(node: Node, points: &[Point; BATCH], values: &[Lanes]) -> Lanes {
    match node {
        // Spelled out, so that these loops are vectorized.
        Node::Number(bits) => [f64::from_bits(bits); BATCH],
        Node::Variable(axis @ 0..3) => from_fn(|lane| points[lane][axis]),
        Node::Binary(Binary::Add, a, b) => pairwise(values[a], values[b], f64::add),
        Node::Binary(Binary::Sub, a, b) => pairwise(values[a], values[b], f64::sub),
        Node::Binary(Binary::Mul, a, b) => pairwise(values[a], values[b], f64::mul),
        Node::Unary(function, a) => once_for_each_argument(function, &values[a]),
        _ => from_fn(|lane| node.value(points[lane], |operand| values[operand][lane])),
    }
}

#[inline(always)]
fn pairwise(a: Lanes, b: Lanes, operation: fn(f64, f64) -> f64) -> Lanes {
    from_fn(|lane| operation(a[lane], b[lane]))
}

/// In a cell along the axes many points share a coordinate, and so the sine of it.
#[inline]
fn once_for_each_argument(function: Unary, arguments: &Lanes) -> Lanes {
    let mut results = [0.0; BATCH];
    let mut left = (1_u32 << BATCH) - 1;
    while left != 0 {
        let argument = arguments[left.trailing_zeros() as usize];
        let value = function.apply(argument);
        for lane in 0..BATCH {
            let is_same = arguments[lane].to_bits() == argument.to_bits();
            results[lane] = if is_same { value } else { results[lane] };
            left &= !(u32::from(is_same) << lane);
        }
    }
    results
}
