//! Users' formulas in x, y and z.

mod batch;
mod derivative;
mod graph;
mod parse;
mod snapshot;
mod sweep;
#[cfg(test)]
mod tests;

use std::ops::{Add, Div, Mul, Sub};
use std::str::FromStr;
use std::sync::Arc;

use halogrid_comm::{Error, Result};

use self::graph::{Binary, Graph, Node};
pub(crate) use self::sweep::Sweep;
use crate::Coefficient;

/// The variables, in the order of a point's coordinates.
const VARIABLES: [&str; 3] = ["x", "y", "z"];
/// The time's number as a variable. Until [`Formula::at_time`] fixes it, its value is not a number.
const TIME: usize = VARIABLES.len();

/// A function of x, y and z, parsed from text. Cloning it is cheap.
///
/// ```
/// # use halogrid_discretization::Formula;
/// let k: Formula = "if(x < 0.5, 1, 10) - y^2".parse()?;
/// assert_eq!(k.at([0.75, 3.0, 0.0]), 1.0);
/// assert_eq!(k.gradient()[1].at([0.75, 3.0, 0.0]), -6.0);
/// # Ok::<(), halogrid_comm::Error>(())
/// ```
///
/// | Kind | Spelling, in any letter case |
/// |---|---|
/// | Operators, loosest first | `or`; `and`; `<` `<=` `>` `>=` `==` `!=`; `+` `-`; `*` `/`; a sign; `^` |
/// | Constants | `pi`, `e` |
/// | Functions | `sin` `cos` `tan` `asin` `acos` `atan` `sinh` `cosh` `tanh` `exp` `log` `ln` `log10` `sqrt` `abs` `sign` `floor` `ceil` |
/// | Of several values | `atan2(y, x)`, `pow(a, b)`, `min(a, b)`, `max(a, b)`, `if(condition, a, b)` |
///
/// `-x^2` is −(x²), and `2^3^2` is 2⁹. A comparison gives 1 or 0, and `0 < x < 1` means both.
/// A formula has at most 10,000 characters, nested at most 100 deep.
#[derive(Clone, Debug)]
pub struct Formula {
    /// Operands come before their uses, and the result is last.
    nodes: Arc<[Node]>,
}

impl Formula {
    /// The value at a point.
    pub fn at(&self, point: [f64; 3]) -> f64 {
        const ON_STACK: usize = 64;
        let run = |values: &mut [f64]| {
            for (id, node) in self.nodes.iter().enumerate() {
                values[id] = node.value(point, |operand| values[operand]);
            }
            values[self.nodes.len() - 1]
        };
        match self.nodes.len() {
            ..=ON_STACK => run(&mut [0.0; ON_STACK]),
            count => run(&mut vec![0.0; count]),
        }
    }

    /// The value, if it does not depend on the point.
    pub fn constant(&self) -> Option<f64> {
        self.nodes.last().and_then(Node::number)
    }

    /// The exact derivatives along x, y and z. Jumps add nothing to them.
    pub fn gradient(&self) -> [Self; 3] {
        std::array::from_fn(|variable| derivative::of(self, variable))
    }

    fn combined(&self, operator: Binary, other: &Self) -> Self {
        let mut graph = Graph::default();
        let (left, right) = (graph.import(self), graph.import(other));
        let result = graph.binary(operator, left, right);
        graph.finish(result)
    }
}

/// Formulas that also know the time `t`, and named parameters.
#[doc(hidden)]
impl Formula {
    /// Unlike the built-in names, those of `parameters` must match in letter case; they come first.
    pub fn parse_with(text: &str, parameters: &[(String, Self)]) -> Result<Self> {
        parse::formula(text, Some(parameters))
    }

    /// Whether formulas could refer to a parameter of this name.
    pub fn is_free_name(name: &str) -> bool {
        parse::is_free(name)
    }

    /// Whether it depends on the time.
    pub fn moves(&self) -> bool {
        self.nodes.contains(&Node::Variable(TIME))
    }

    /// The formula in x, y and z that it is at one time.
    pub fn at_time(&self, time: f64) -> Self {
        let (mut graph, mut ids) = (Graph::default(), Vec::new());
        for &node in self.nodes.iter() {
            ids.push(match node {
                Node::Variable(TIME) => graph.number(time),
                Node::Number(_) | Node::Variable(_) => graph.insert(node),
                Node::Unary(function, a) => graph.unary(function, ids[a]),
                Node::Binary(operator, a, b) => graph.binary(operator, ids[a], ids[b]),
                Node::Select(test, a, b) => graph.select(ids[test], ids[a], ids[b]),
            });
        }
        graph.finish(ids[ids.len() - 1])
    }
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse::formula(text, None)
    }
}

impl From<f64> for Formula {
    fn from(value: f64) -> Self {
        Self { nodes: [Node::Number(value.to_bits())].into() }
    }
}

impl From<&Formula> for Formula {
    fn from(formula: &Formula) -> Self {
        formula.clone()
    }
}

impl From<Formula> for Coefficient<'_> {
    fn from(formula: Formula) -> Self {
        match formula.constant() {
            Some(value) => value.into(),
            None => Self::of_points(false, move |points, values| formula.at_each(points, 0, values)),
        }
    }
}

impl From<&Formula> for Coefficient<'_> {
    fn from(formula: &Formula) -> Self {
        formula.clone().into()
    }
}

/// The vector with these components.
impl From<[Formula; 3]> for Coefficient<'_> {
    fn from(components: [Formula; 3]) -> Self {
        if let [Some(x), Some(y), Some(z)] = components.each_ref().map(Formula::constant) {
            return [x, y, z].into();
        }
        Self::of_points(true, move |points, values| {
            (0..3).for_each(|k| components[k].at_each(points, k, values));
        })
    }
}

/// The tensor with these rows.
impl From<[[Formula; 3]; 3]> for Coefficient<'_> {
    fn from(rows: [[Formula; 3]; 3]) -> Self {
        Self::of_rows(rows.map(Self::from))
    }
}

macro_rules! operators {
    ($($name:ident::$method:ident),*) => {$(
        impl<T: Into<Formula>> $name<T> for Formula {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.combined(Binary::$name, &other.into())
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);
