//! Some results of a graph, made ready to be evaluated at many points: in a kernel, or in batches on the host.
//!
//! What is the same at all points is worked out on the host, and reaches a kernel as an array of numbers. So the
//! source does not change with the time or with the values of parameters, and one kernel serves a run and a sweep.

use std::fmt::Write;

use super::graph::{Binary, Graph, Id, Node, Unary};
use super::input::{Input, Role, Uniform};
use super::{LookupTable, TIME};

/// The cells that share the cost of walking the nodes.
pub(crate) const LANES: usize = 16;

pub(crate) type Lanes = [f64; LANES];

/// What the statements of a routine call.
pub(crate) const LOOKUP: &str = include_str!("../../kernels/lookup.cu");

pub(crate) struct Routine {
    nodes: Vec<Node>,
    tables: Vec<LookupTable>,
    outputs: Vec<Id>,
    /// The leaves that differ from point to point.
    inputs: Vec<Id>,
    /// The operations that depend on those.
    steps: Vec<Id>,
    /// The inputs and the steps that differ between the points of an affine cell, the former by their numbers.
    pointwise: (Vec<usize>, Vec<Id>),
    /// The other nodes that steps or outputs use.
    uniforms: Vec<Id>,
    /// The tables that steps use.
    looked_up: Vec<usize>,
}

impl Routine {
    pub(crate) fn new(graph: &Graph, outputs: &[Id]) -> Self {
        let (nodes, outputs) = graph.extracted(outputs);
        let (mut varies, mut inputs, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        for (id, node) in nodes.iter().enumerate() {
            let is_input = match node {
                Node::Variable(variable) => *variable != TIME,
                Node::Input(input) => !matches!(input, Input::Uniform(_)),
                _ => false,
            };
            let is_step = node.operands().any(|operand| varies[operand]);
            inputs.extend(is_input.then_some(id));
            steps.extend(is_step.then_some(id));
            varies.push(is_input || is_step);
        }
        let used = steps.iter().flat_map(|&id| nodes[id].operands()).chain(outputs.iter().copied());
        let mut uniforms = Vec::from_iter(used.filter(|&id| !varies[id]));
        let table = |&id: &Id| if let Node::Table(table, _) = nodes[id] { Some(table) } else { None };
        let mut looked_up = Vec::from_iter(steps.iter().filter_map(table));
        for list in [&mut uniforms, &mut looked_up] {
            list.sort_unstable();
            list.dedup();
        }
        let mut is_pointwise = vec![false; nodes.len()];
        for &id in inputs.iter().chain(&steps) {
            is_pointwise[id] = match nodes[id] {
                Node::Input(Input::Reference(jet)) => jet.role != Role::Geometry || jet.is_value(),
                Node::Input(_) | Node::Variable(_) => true,
                node => node.operands().any(|operand| is_pointwise[operand]),
            };
        }
        let pointwise = (
            (0..inputs.len()).filter(|&k| is_pointwise[inputs[k]]).collect(),
            steps.iter().copied().filter(|&id| is_pointwise[id]).collect(),
        );
        Self { nodes, pointwise, tables: graph.tables.clone(), outputs, inputs, steps, uniforms, looked_up }
    }

    /// The leaves that must be given at each point.
    pub(crate) fn inputs(&self) -> impl ExactSizeIterator<Item = Node> {
        self.inputs.iter().map(|&id| self.nodes[id])
    }

    pub(crate) fn outputs(&self) -> usize {
        self.outputs.len()
    }

    /// The number of operations at each point.
    pub(crate) fn steps(&self) -> usize {
        self.steps.len()
    }

    pub(crate) fn depends_on(&self, is_wanted: impl Fn(Node) -> bool) -> bool {
        self.nodes.iter().copied().any(is_wanted)
    }

    /// The array `numbers` of the statements: the uniform values, where each table starts, and the tables.
    pub(crate) fn numbers(&self, time: f64, uniform: impl Fn(Uniform) -> f64) -> Vec<f64> {
        let mut values = Vec::with_capacity(self.nodes.len());
        for &node in &self.nodes {
            values.push(match node {
                Node::Variable(TIME) => time,
                Node::Input(Input::Uniform(which)) => uniform(which),
                _ => node.value([0.0; 3], &self.tables, |id| values[id]),
            });
        }
        let mut numbers = Vec::from_iter(self.uniforms.iter().map(|&id| values[id]));
        numbers.resize(self.uniforms.len() + self.looked_up.len(), 0.0);
        for (place, &table) in (self.uniforms.len()..).zip(&self.looked_up) {
            numbers[place] = numbers.len() as f64;
            numbers.extend(self.tables[table].numbers());
        }
        numbers
    }

    /// C statements, in which input k is `inputs[k]`, and `output(k, value)` is the statement that gives a result.
    pub(crate) fn statements(&self, inputs: &[String], output: impl Fn(usize, &str) -> String) -> String {
        let name = |id: Id| self.uniforms.binary_search(&id).map_or(format!("v{id}"), |k| format!("numbers[{k}]"));
        let mut source = String::new();
        for (id, input) in self.inputs.iter().zip(inputs) {
            write!(source, "const double v{id} = {input}; ").ok();
        }
        for &id in &self.steps {
            let value = match self.nodes[id] {
                Node::Unary(Unary::Sign, a) => format!("{0} > 0 ? 1.0 : {0} < 0 ? -1.0 : {0}", name(a)),
                Node::Unary(Unary::Abs, a) => format!("fabs({})", name(a)),
                // C has the same names for the others.
                Node::Unary(function, a) => format!("{function:?}({})", name(a)).to_lowercase(),
                Node::Binary(operator, a, b) => binary(operator, &name(a), &name(b)),
                Node::Select(test, a, b) => format!("{} != 0 ? {} : {}", name(test), name(a), name(b)),
                Node::Table(table, a) => {
                    let place = self.uniforms.len() + self.looked_up.partition_point(|&other| other < table);
                    format!("lookup(numbers + (u32)numbers[{place}], {})", name(a))
                }
                Node::Number(_) | Node::Variable(_) | Node::Input(_) => continue,
            };
            write!(source, "const double v{id} = {value}; ").ok();
        }
        source + &String::from_iter(self.outputs.iter().enumerate().map(|(k, &id)| output(k, &name(id))))
    }

    /// Sets `outputs` from `inputs`. Both hold one quantity after the other, each at some `points`. In cells that
    /// are affine, the Jacobian of the map is read at the first point alone.
    #[inline(always)]
    pub(crate) fn evaluate(
        &self,
        numbers: &[f64],
        registers: &mut Vec<Lanes>,
        (points, is_affine): (usize, bool),
        inputs: &[Lanes],
        outputs: &mut [Lanes],
    ) {
        registers.resize(registers.len().max(self.nodes.len()), [0.0; LANES]);
        let registers = &mut registers[..];
        self.uniforms.iter().zip(numbers).for_each(|(&id, &number)| registers[id] = [number; LANES]);
        for q in 0..points {
            let steps = if q > 0 && is_affine {
                for &k in &self.pointwise.0 {
                    registers[self.inputs[k]] = inputs[k * points + q];
                }
                &self.pointwise.1
            } else {
                for (k, &id) in self.inputs.iter().enumerate() {
                    registers[id] = inputs[k * points + q];
                }
                &self.steps
            };
            for &id in steps {
                let (known, rest) = registers.split_at_mut(id);
                let result = &mut rest[0];
                match self.nodes[id] {
                    // Spelled out, so that these loops are vectorized.
                    Node::Binary(Binary::Add, a, b) => set(result, |k| known[a][k] + known[b][k]),
                    Node::Binary(Binary::Sub, a, b) => set(result, |k| known[a][k] - known[b][k]),
                    Node::Binary(Binary::Mul, a, b) => set(result, |k| known[a][k] * known[b][k]),
                    Node::Binary(Binary::Div, a, b) => set(result, |k| known[a][k] / known[b][k]),
                    Node::Unary(Unary::Sqrt, a) => set(result, |k| known[a][k].sqrt()),
                    Node::Unary(function, a) => set(result, |k| function.apply(known[a][k])),
                    node => set(result, |k| node.value([0.0; 3], &self.tables, |operand| known[operand][k])),
                }
            }
            for (k, &id) in self.outputs.iter().enumerate() {
                outputs[k * points + q] = registers[id];
            }
        }
    }
}

#[inline(always)]
fn set(lanes: &mut Lanes, value: impl Fn(usize) -> f64) {
    let mut values = [0.0; LANES];
    for (k, own) in values.iter_mut().enumerate() {
        *own = value(k);
    }
    *lanes = values;
}

fn binary(operator: Binary, a: &str, b: &str) -> String {
    let sign = match operator {
        Binary::Pow => return format!("pow({a}, {b})"),
        Binary::Atan2 => return format!("atan2({a}, {b})"),
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Less => "<",
        Binary::AtMost => "<=",
        Binary::Equal => "==",
        Binary::Unequal => "!=",
        Binary::And => "!= 0 && 0 !=",
        Binary::Or => "!= 0 || 0 !=",
    };
    format!("{a} {sign} {b}")
}
