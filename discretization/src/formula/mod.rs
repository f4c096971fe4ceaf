//! Users' expressions: formulas in x, y and z, and those of forms, which also have fields, vectors and matrices.

mod batch;
mod bounds;
mod complex;
mod derivative;
mod expression;
mod functions;
pub(crate) mod graph;
pub(crate) mod input;
mod interval;
mod parse;
mod revolution;
pub(crate) mod routine;
pub(crate) mod scope;
mod sweep;
mod table;
pub(crate) mod tensor;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::{Add, Div, Mul, Sub};
use std::str::FromStr;
use std::sync::Arc;

use halogrid_comm::{Error, Result};

pub use self::bounds::Bounds;
pub use self::expression::Expression;
use self::graph::{Binary, Graph, Node, dependencies};
pub use self::interval::Interval;
use self::scope::{Clock, Scope};
pub(crate) use self::sweep::Sweep;
pub use self::table::LookupTable;
use crate::Coefficient;

/// The variables, in the order of a point's coordinates.
const VARIABLES: [&str; 3] = ["x", "y", "z"];
/// The time's number as a variable. Until [`Formula::at_time`] fixes it, its value is not a number.
pub(crate) const TIME: usize = VARIABLES.len();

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
/// | Functions | `sin` `cos` `tan` `asin` `acos` `atan` `sinh` `cosh` `tanh` `exp` `log` `ln` `log10` `log1p` `sqrt` `abs` `sign` `floor` `ceil` |
/// | Of several values | `atan2(y, x)`, `pow(a, b)`, `min(a, b)`, `max(a, b)`, `if(condition, a, b)` |
///
/// `-x^2` is −(x²), and `2^3^2` is 2⁹. A comparison gives 1 or 0, and `0 < x < 1` means both.
/// A formula has at most 10,000 characters, nested at most 100 deep.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Formula {
    /// Operands come before their uses, and the result is last.
    nodes: Arc<[Node]>,
    tables: Arc<[LookupTable]>,
}

impl Formula {
    /// The value at a point.
    pub fn at(&self, point: [f64; 3]) -> f64 {
        const ON_STACK: usize = 64;
        let run = |values: &mut [f64]| {
            for (id, node) in self.nodes.iter().enumerate() {
                values[id] = node.value(point, &self.tables, |operand| values[operand]);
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

    /// `self / divisor`. If `divisor` is a factor it cancels, so that the quotient has the other factor's bounds.
    pub(crate) fn cancelled(&self, divisor: &Self) -> Self {
        let mut graph = Graph::default();
        let (product, divisor) = (graph.import(self), graph.import(divisor));
        let quotient = match self.nodes[self.nodes.len() - 1] {
            _ if product == divisor => graph.number(1.0),
            Node::Binary(Binary::Mul, left, right) if right == divisor => left,
            Node::Binary(Binary::Mul, left, right) if left == divisor => right,
            _ => graph.binary(Binary::Div, product, divisor),
        };
        graph.finish(quotient)
    }

    fn combined(&self, operator: Binary, other: &Self) -> Self {
        let mut graph = Graph::default();
        let (left, right) = (graph.import(self), graph.import(other));
        let result = graph.binary(operator, left, right);
        graph.finish(result)
    }
}

/// Formulas that also know the time `t`, and named parameters.
impl Formula {
    /// Parses a formula in x, y, z, the time t, and `parameters`.
    ///
    /// The names of parameters must match in letter case, unlike the built-in names, and take precedence over them.
    pub fn parse_with(text: &str, parameters: &[(String, Self)]) -> Result<Self> {
        Self::parse_with_tables(text, parameters, &[])
    }

    /// The same with `tables`, which are called like functions.
    pub fn parse_with_tables(
        text: &str,
        parameters: &[(String, Self)],
        tables: &[(String, LookupTable)],
    ) -> Result<Self> {
        parse::formula(text, Scope { parameters, tables, clock: Clock::Running, ..Scope::default() })
    }

    /// Whether formulas could refer to a parameter of this name.
    pub fn is_free_name(name: &str) -> bool {
        parse::is_free(name)
    }

    /// Whether it depends on the time.
    pub fn is_time_dependent(&self) -> bool {
        self.depends_on(TIME)
    }

    /// Whether it depends on x, y or z, counted from 0.
    pub(crate) fn depends_on(&self, variable: usize) -> bool {
        self.nodes.contains(&Node::Variable(variable))
    }

    /// The parts that tell how it changes in time: the largest ones that depend on t alone, and of
    /// those that depend on space too, the whole and each term of a sum. Polynomials are left out.
    pub(crate) fn signals(&self) -> Vec<Self> {
        const ON_TIME: u8 = 1 << TIME;
        let variables = dependencies(&self.nodes);
        let mut ids = BTreeSet::from([self.nodes.len() - 1]);
        for (node, _) in self.nodes.iter().zip(&variables).filter(|&(_, &own)| own != ON_TIME) {
            let is_sum = matches!(node, Node::Binary(Binary::Add | Binary::Sub, ..));
            ids.extend(node.operands().filter(|&id| is_sum || variables[id] == ON_TIME));
        }
        let parts = ids.into_iter().filter(|&id| variables[id] & ON_TIME != 0).map(|id| {
            let mut graph = Graph::default();
            graph.import(self);
            graph.finish(id)
        });
        parts.filter(|part| !part.is_polynomial()).collect()
    }

    /// The formula in x, y and z that it is at one time.
    pub fn at_time(&self, time: f64) -> Self {
        let mut graph = Graph::default();
        let result = graph.import(self);
        let result =
            graph.substituted(&[result], |graph, node| (node == Node::Variable(TIME)).then(|| graph.number(time)));
        graph.finish(result[0])
    }
}

impl FromStr for Formula {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse::formula(text, Scope::default())
    }
}

impl From<f64> for Formula {
    fn from(value: f64) -> Self {
        Self { nodes: [Node::Number(value.to_bits())].into(), tables: Arc::default() }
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
            None => {
                let formulas = vec![formula.clone()];
                Self::of_points(false, move |points, values| formula.at_each(points, 0, values)).given_by(formulas)
            }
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
        let formulas = components.to_vec();
        let evaluate = move |points: &_, values: &mut _| (0..3).for_each(|k| components[k].at_each(points, k, values));
        Self::of_points(true, evaluate).given_by(formulas)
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
