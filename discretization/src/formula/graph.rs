//! A formula as a list of operations, in which constants are folded and nothing occurs twice.

use std::collections::{BTreeSet, HashMap};

use super::input::Input;
use super::{Formula, LookupTable};

/// A node's place in its list.
pub(crate) type Id = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// The bits of an `f64`.
    Number(u64),
    Variable(usize),
    /// A [`Formula`] has none of these.
    Input(Input),
    /// One of the graph's tables at an argument.
    Table(usize, Id),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// The second operand where the first is not zero, else the third.
    Select(Id, Id, Id),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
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
    Log1p,
    Sqrt,
    Abs,
    Sign,
    Floor,
    Ceil,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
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
    pub(crate) fn apply(self, a: f64) -> f64 {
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
            Self::Log1p => a.ln_1p(),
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
    pub(crate) fn apply(self, a: f64, b: f64) -> f64 {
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
    pub(crate) fn value(self, point: [f64; 3], tables: &[LookupTable], operand: impl Fn(Id) -> f64) -> f64 {
        match self {
            Self::Number(bits) => f64::from_bits(bits),
            Self::Variable(variable) => point.get(variable).copied().unwrap_or(f64::NAN),
            Self::Input(_) => f64::NAN,
            Self::Table(table, a) => tables[table].at(operand(a)),
            Self::Unary(function, a) => function.apply(operand(a)),
            Self::Binary(operator, a, b) => operator.apply(operand(a), operand(b)),
            Self::Select(test, a, b) => operand(if operand(test) != 0.0 { a } else { b }),
        }
    }

    pub(crate) fn number(&self) -> Option<f64> {
        if let Self::Number(bits) = *self { Some(f64::from_bits(bits)) } else { None }
    }

    pub(crate) fn operands(self) -> impl Iterator<Item = Id> {
        let (ids, count) = match self {
            Self::Number(_) | Self::Variable(_) | Self::Input(_) => ([0; 3], 0),
            Self::Unary(_, a) | Self::Table(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(test, a, b) => ([test, a, b], 3),
        };
        ids.into_iter().take(count)
    }

    pub(super) fn renumbered(self, id: impl Fn(Id) -> Id) -> Self {
        match self {
            Self::Number(_) | Self::Variable(_) | Self::Input(_) => self,
            Self::Table(table, a) => Self::Table(table, id(a)),
            Self::Unary(function, a) => Self::Unary(function, id(a)),
            Self::Binary(operator, a, b) => Self::Binary(operator, id(a), id(b)),
            Self::Select(test, a, b) => Self::Select(id(test), id(a), id(b)),
        }
    }
}

/// For each node, a bit for each variable that it depends on.
pub(crate) fn dependencies(nodes: &[Node]) -> Vec<u8> {
    let mut bits = Vec::with_capacity(nodes.len());
    for &node in nodes {
        let own = if let Node::Variable(variable) = node { 1 << variable } else { 0 };
        bits.push(node.operands().fold(own, |all, id| all | bits[id]));
    }
    bits
}

/// A formula under construction.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) tables: Vec<LookupTable>,
    ids: HashMap<Node, Id>,
    /// The nodes that have been asked for, also those that were there already.
    pub(crate) work: usize,
}

impl Graph {
    pub(crate) fn number(&mut self, value: f64) -> Id {
        self.insert(Node::Number(value.to_bits()))
    }

    pub(crate) fn unary(&mut self, function: Unary, a: Id) -> Id {
        match self.nodes[a].number() {
            Some(a) => self.number(function.apply(a)),
            None => self.insert(Node::Unary(function, a)),
        }
    }

    pub(crate) fn negated(&mut self, a: Id) -> Id {
        let zero = self.number(0.0);
        self.binary(Binary::Sub, zero, a)
    }

    pub(crate) fn binary(&mut self, operator: Binary, a: Id, b: Id) -> Id {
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

    pub(crate) fn select(&mut self, test: Id, a: Id, b: Id) -> Id {
        match self.nodes[test].number() {
            None if a != b => self.insert(Node::Select(test, a, b)),
            Some(0.0) => b,
            _ => a,
        }
    }

    pub(crate) fn input(&mut self, input: Input) -> Id {
        self.insert(Node::Input(input))
    }

    pub(crate) fn lookup(&mut self, table: &LookupTable, a: Id) -> Id {
        if let Some(a) = self.nodes[a].number() {
            return self.number(table.at(a));
        }
        let index = self.tables.iter().position(|own| own == table).unwrap_or_else(|| {
            self.tables.push(table.clone());
            self.tables.len() - 1
        });
        self.insert(Node::Table(index, a))
    }

    pub(crate) fn insert(&mut self, node: Node) -> Id {
        self.work += 1;
        *self.ids.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            self.nodes.len() - 1
        })
    }

    /// Adds a node whose operands are in this graph and whose table is among `tables`, and folds it.
    pub(super) fn folded(&mut self, node: Node, tables: &[LookupTable]) -> Id {
        match node {
            Node::Number(_) | Node::Variable(_) | Node::Input(_) => self.insert(node),
            Node::Table(table, a) => self.lookup(&tables[table], a),
            Node::Unary(function, a) => self.unary(function, a),
            Node::Binary(operator, a, b) => self.binary(operator, a, b),
            Node::Select(test, a, b) => self.select(test, a, b),
        }
    }

    /// Adds a formula's nodes, and returns its result.
    pub(crate) fn import(&mut self, formula: &Formula) -> Id {
        let mut ids = Vec::new();
        for node in formula.nodes.iter() {
            ids.push(self.folded(node.renumbered(|id| ids[id]), &formula.tables));
        }
        ids[ids.len() - 1]
    }

    /// The nodes that `results` need, in ascending order.
    pub(crate) fn needed(&self, results: &[Id]) -> Vec<Id> {
        let (mut waiting, mut needed) = (BTreeSet::from_iter(results.iter().copied()), Vec::new());
        while let Some(id) = waiting.pop_last() {
            waiting.extend(self.nodes[id].operands());
            needed.push(id);
        }
        needed.reverse();
        needed
    }

    /// Whether any of `results` needs such a node.
    pub(crate) fn depends_on(&self, results: &[Id], is_wanted: impl Fn(Node) -> bool) -> bool {
        self.needed(results).into_iter().any(|id| is_wanted(self.nodes[id]))
    }

    /// `results` with other nodes in the place of those for which `replacement` gives one.
    pub(crate) fn substituted(
        &mut self,
        results: &[Id],
        mut replacement: impl FnMut(&mut Self, Node) -> Option<Id>,
    ) -> Vec<Id> {
        let (mut ids, tables) = (HashMap::new(), self.tables.clone());
        for id in self.needed(results) {
            let node = self.nodes[id];
            let new = replacement(self, node).unwrap_or_else(|| self.folded(node.renumbered(|id| ids[&id]), &tables));
            ids.insert(id, new);
        }
        results.iter().map(|id| ids[id]).collect()
    }

    /// The nodes that `results` need as a list of their own, and the places of the results in that.
    pub(crate) fn extracted(&self, results: &[Id]) -> (Vec<Node>, Vec<Id>) {
        let needed = self.needed(results);
        let place = |id: Id| needed.partition_point(|&other| other < id);
        (
            needed.iter().map(|&id| self.nodes[id].renumbered(place)).collect(),
            results.iter().copied().map(place).collect(),
        )
    }

    /// The formula for `result`, which must need no [`Input`].
    pub(crate) fn finish(&self, result: Id) -> Formula {
        Formula { nodes: self.extracted(&[result]).0.into(), tables: self.tables[..].into() }
    }
}

/// Arithmetic.
impl Graph {
    pub(crate) fn is_zero(&self, a: Id) -> bool {
        self.nodes[a].number() == Some(0.0)
    }

    pub(crate) fn add(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Add, a, b)
    }

    pub(crate) fn sub(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Sub, a, b)
    }

    pub(crate) fn mul(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Mul, a, b)
    }

    pub(crate) fn div(&mut self, a: Id, b: Id) -> Id {
        self.binary(Binary::Div, a, b)
    }

    pub(crate) fn min(&mut self, a: Id, b: Id) -> Id {
        let is_ascending = self.binary(Binary::Less, a, b);
        self.select(is_ascending, a, b)
    }

    pub(crate) fn max(&mut self, a: Id, b: Id) -> Id {
        let is_ascending = self.binary(Binary::Less, a, b);
        self.select(is_ascending, b, a)
    }

    pub(crate) fn mean(&mut self, a: Id, b: Id) -> Id {
        if a == b {
            return a;
        }
        let sum = self.add(a, b);
        self.times(0.5, sum)
    }

    /// `factor · a`.
    pub(crate) fn times(&mut self, factor: f64, a: Id) -> Id {
        let factor = self.number(factor);
        self.mul(factor, a)
    }

    /// `numerator / a`.
    pub(crate) fn over(&mut self, numerator: f64, a: Id) -> Id {
        let numerator = self.number(numerator);
        self.div(numerator, a)
    }

    pub(crate) fn sum(&mut self, terms: impl IntoIterator<Item = Id>) -> Id {
        let zero = self.number(0.0);
        terms.into_iter().fold(zero, |sum, term| self.add(sum, term))
    }

    pub(crate) fn sum_of_products(&mut self, pairs: impl IntoIterator<Item = (Id, Id)>) -> Id {
        let products = Vec::from_iter(pairs.into_iter().map(|(a, b)| self.mul(a, b)));
        self.sum(products)
    }
}
