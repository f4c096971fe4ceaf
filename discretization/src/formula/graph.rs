//! A formula as a list of operations, in which constants are folded and nothing occurs twice.

use std::collections::HashMap;

use super::Formula;

/// A node's place in its list.
pub(super) type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    /// The bits of an `f64`.
    Number(u64),
    Variable(usize),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// The second operand where the first is not zero, else the third.
    Select(Id, Id, Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Exp,
    Log,
    Log10,
    Sqrt,
    Abs,
    Sign,
    Floor,
    Ceil,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Atan2,
    Less,
    AtMost,
    Equal,
    Unequal,
    And,
    Or,
}

impl Unary {
    #[inline]
    pub(super) fn apply(self, a: f64) -> f64 {
        match self {
            Self::Sin => a.sin(),
            Self::Cos => a.cos(),
            Self::Tan => a.tan(),
            Self::Asin => a.asin(),
            Self::Acos => a.acos(),
            Self::Atan => a.atan(),
            Self::Sinh => a.sinh(),
            Self::Cosh => a.cosh(),
            Self::Tanh => a.tanh(),
            Self::Exp => a.exp(),
            Self::Log => a.ln(),
            Self::Log10 => a.log10(),
            Self::Sqrt => a.sqrt(),
            Self::Abs => a.abs(),
            Self::Sign => a.signum() * f64::from(a != 0.0),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
        }
    }
}

impl Binary {
    #[inline]
    pub(super) fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Pow => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::Less => f64::from(a < b),
            Self::AtMost => f64::from(a <= b),
            Self::Equal => f64::from(a == b),
            Self::Unequal => f64::from(a != b),
            Self::And => f64::from(a != 0.0 && b != 0.0),
            Self::Or => f64::from(a != 0.0 || b != 0.0),
        }
    }
}

impl Node {
    /// The value at `point`, given those of the operands.
    #[inline]
    pub(super) fn value(self, point: [f64; 3], operand: impl Fn(Id) -> f64) -> f64 {
        match self {
            Self::Number(bits) => f64::from_bits(bits),
            Self::Variable(variable) => point.get(variable).copied().unwrap_or(f64::NAN),
            Self::Unary(function, a) => function.apply(operand(a)),
            Self::Binary(operator, a, b) => operator.apply(operand(a), operand(b)),
            Self::Select(test, a, b) => operand(if operand(test) != 0.0 { a } else { b }),
        }
    }

    pub(super) fn number(&self) -> Option<f64> {
        if let Self::Number(bits) = *self { Some(f64::from_bits(bits)) } else { None }
    }

    pub(super) fn operands(self) -> impl Iterator<Item = Id> {
        let (ids, count) = match self {
            Self::Number(_) | Self::Variable(_) => ([0; 3], 0),
            Self::Unary(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(test, a, b) => ([test, a, b], 3),
        };
        ids.into_iter().take(count)
    }

    fn renumbered(self, ids: &[Id]) -> Self {
        match self {
            Self::Number(_) | Self::Variable(_) => self,
            Self::Unary(function, a) => Self::Unary(function, ids[a]),
            Self::Binary(operator, a, b) => Self::Binary(operator, ids[a], ids[b]),
            Self::Select(test, a, b) => Self::Select(ids[test], ids[a], ids[b]),
        }
    }
}

/// For each node, a bit for each variable that it depends on.
pub(super) fn dependencies(nodes: &[Node]) -> Vec<u8> {
    let mut bits = Vec::with_capacity(nodes.len());
    for &node in nodes {
        let own = if let Node::Variable(variable) = node { 1 << variable } else { 0 };
        bits.push(node.operands().fold(own, |all, id| all | bits[id]));
    }
    bits
}

/// A formula under construction.
#[derive(Default)]
pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    ids: HashMap<Node, Id>,
}

impl Graph {
    pub(super) fn number(&mut self, value: f64) -> Id {
        self.insert(Node::Number(value.to_bits()))
    }

    pub(super) fn unary(&mut self, function: Unary, a: Id) -> Id {
        match self.nodes[a].number() {
            Some(a) => self.number(function.apply(a)),
            None => self.insert(Node::Unary(function, a)),
        }
    }

    pub(super) fn negated(&mut self, a: Id) -> Id {
        let zero = self.number(0.0);
        self.binary(Binary::Sub, zero, a)
    }

    pub(super) fn binary(&mut self, operator: Binary, a: Id, b: Id) -> Id {
        use Binary::{Add, Div, Mul, Pow, Sub};
        match (operator, self.nodes[a].number(), self.nodes[b].number()) {
            (_, Some(a), Some(b)) => self.number(operator.apply(a, b)),
            (Add | Sub, _, Some(0.0)) | (Mul | Div | Pow, _, Some(1.0)) => a,
            (Mul | Div, Some(0.0), _) => a,
            (Add, Some(0.0), _) | (Mul, Some(1.0), _) | (Mul, _, Some(0.0)) => b,
            (Pow, _, Some(power @ (2.0 | 3.0 | 4.0))) => {
                (1..power as usize).fold(a, |product, _| self.binary(Mul, product, a))
            }
            _ => self.insert(Node::Binary(operator, a, b)),
        }
    }

    pub(super) fn select(&mut self, test: Id, a: Id, b: Id) -> Id {
        match self.nodes[test].number() {
            None if a != b => self.insert(Node::Select(test, a, b)),
            Some(0.0) => b,
            _ => a,
        }
    }

    pub(super) fn insert(&mut self, node: Node) -> Id {
        *self.ids.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    /// Adds a formula's nodes, and returns its result.
    pub(super) fn import(&mut self, formula: &Formula) -> Id {
        let mut ids = Vec::new();
        for node in formula.nodes.iter() {
            ids.push(self.insert(node.renumbered(&ids)));
        }
        ids[ids.len() - 1]
    }

    /// The formula for `result`, without the nodes that it does not need.
    pub(super) fn finish(self, result: Id) -> Formula {
        let mut is_needed = vec![false; result + 1];
        is_needed[result] = true;
        for id in (0..=result).rev() {
            if is_needed[id] {
                self.nodes[id].operands().for_each(|operand| is_needed[operand] = true);
            }
        }
        let (mut nodes, mut ids) = (Vec::new(), Vec::new());
        for (node, is_needed) in self.nodes.into_iter().zip(is_needed) {
            ids.push(nodes.len());
            nodes.extend(is_needed.then(|| node.renumbered(&ids)));
        }
        Formula { nodes: nodes.into() }
    }
}
