//! A formula at one time, for a device.

use std::fmt::Write;

use super::graph::{Binary, Id, Node, Unary};
use super::{Formula, TIME, VARIABLES};
use crate::geometry::Point;
use crate::load::Function;

struct Snapshot<'a> {
    formula: &'a Formula,
    at_time: Formula,
    /// The value of each node that is the same at all points.
    numbers: Vec<Option<f64>>,
}

impl Formula {
    /// Its source is the same at all times and for all values of the constants, so one kernel
    /// serves a whole run, and a sweep.
    pub(crate) fn snapshot(&self, time: f64) -> impl Function {
        let mut numbers = Vec::<Option<f64>>::new();
        for &node in self.nodes.iter() {
            numbers.push(match node {
                Node::Variable(variable) => (variable == TIME).then_some(time),
                _ if node.operands().any(|id| numbers[id].is_none()) => None,
                _ => Some(node.value([0.0; 3], |id| numbers[id].unwrap_or_default())),
            });
        }
        Snapshot { formula: self, at_time: self.at_time(time), numbers }
    }
}

impl Function for Snapshot<'_> {
    fn source(&self) -> String {
        let name = |id: Id| if self.numbers[id].is_some() { format!("numbers[{id}]") } else { format!("v{id}") };
        let mut source = String::new();
        for (id, &node) in self.formula.nodes.iter().enumerate().filter(|&(id, _)| self.numbers[id].is_none()) {
            let value = match node {
                Node::Number(_) => continue,
                Node::Variable(variable) => VARIABLES[variable].into(),
                Node::Unary(Unary::Sign, a) => format!("{0} > 0 ? 1.0 : {0} < 0 ? -1.0 : {0}", name(a)),
                Node::Unary(Unary::Abs, a) => format!("fabs({})", name(a)),
                // C has the same names for the others.
                Node::Unary(function, a) => format!("{function:?}({})", name(a)).to_lowercase(),
                Node::Binary(operator, a, b) => binary(operator, &name(a), &name(b)),
                Node::Select(test, a, b) => format!("{} != 0 ? {} : {}", name(test), name(a), name(b)),
            };
            write!(source, "const double v{id} = {value}; ").ok();
        }
        source + &format!("return {};", name(self.numbers.len() - 1))
    }

    fn numbers(&self) -> Vec<f64> {
        self.numbers.iter().map(|number| number.unwrap_or_default()).collect()
    }

    fn evaluate(&self, points: &[Point], values: &mut [Point]) {
        self.at_time.at_each(points, 0, values);
    }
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
