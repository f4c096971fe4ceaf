//! What a formula can do in a box of space and time, and whether samples can follow it there.
//!
//! Samples follow a polynomial. They follow `sin(a)` or `exp(a)` if `a` changes by about 1 between
//! them, and `1 / a` or `log(a)` if `a` changes by about its own size. The *roughness* of a formula
//! is the largest such change, over all its operations and across any cell of a given size in the
//! box. At a jump or a kink it is infinite. It does not depend on units, and it does not grow when
//! the box or the cell shrinks, so one evaluation can clear a whole batch of cells.

use std::f64::consts::{FRAC_PI_2, LN_10, PI};

use super::graph::{Binary, Id, Node, Unary};
use super::interval::{Interval, times};
use super::{Formula, LookupTable};

/// Whole powers up to this count as polynomials.
const POLYNOMIAL_DEGREE: f64 = 8.0;

/// What is known of a formula in a box.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Holds all its values.
    pub range: Interval,
    /// A rule with n points in each direction resolves it if this is at most about n.
    pub roughness: f64,
    /// Whether it may jump within a cell.
    pub jumps: bool,
    /// The most by which two values in one cell differ.
    change: f64,
}

impl Formula {
    /// Its bounds where x, y, z and t lie in `region`, for cells that extend at most `cell` along each.
    pub fn bounds(&self, region: &[Interval; 4], cell: [f64; 4]) -> Bounds {
        let mut known = Vec::<Bounds>::with_capacity(self.nodes.len());
        for &node in self.nodes.iter() {
            let is_constant = |id: Id| known[id].range.width() == 0.0;
            let bounds = match node {
                Node::Number(bits) => Bounds::constant(f64::from_bits(bits)),
                Node::Input(_) => Bounds::smooth(Interval::ALL, f64::INFINITY),
                Node::Variable(axis) => Bounds::smooth(region[axis], cell[axis]),
                _ if node.operands().all(is_constant) => {
                    Bounds::constant(node.value([0.0; 3], &self.tables, |id| known[id].range.low))
                }
                Node::Table(table, a) => known[a].lookup(&self.tables[table]),
                Node::Unary(function, a) => known[a].unary(function),
                Node::Binary(operator, a, b) => match self.as_power(node) {
                    Some(exponent) => known[b].power(exponent),
                    None => known[a].binary(operator, known[b]),
                },
                Node::Select(test, a, b) => match self.nodes[test] {
                    Node::Binary(Binary::Less, c, d) if (c, d) == (a, b) => known[a].min(known[b]),
                    Node::Binary(Binary::Less, c, d) if (c, d) == (b, a) => known[a].max(known[b]),
                    _ => known[test].select(known[a], known[b]),
                },
            };
            known.push(bounds.tightened());
        }
        known[self.nodes.len() - 1]
    }

    /// Whether samples follow it in cells of any size, as they do a polynomial.
    pub(crate) fn is_polynomial(&self) -> bool {
        self.bounds(&[Interval::ALL; 4], [1.0; 4]).roughness == 0.0
    }

    /// The same at each time.
    pub(crate) fn is_polynomial_in_space(&self) -> bool {
        self.bounds(&[Interval::ALL; 4], [1.0, 1.0, 1.0, 0.0]).roughness == 0.0
    }

    /// The exponent of a product of equal factors, which has tighter bounds than other products.
    fn as_power(&self, node: Node) -> Option<f64> {
        let Node::Binary(Binary::Mul, mut left, base) = node else { return None };
        let mut exponent = 2.0;
        while left != base {
            match self.nodes[left] {
                Node::Binary(Binary::Mul, a, b) if b == base => (left, exponent) = (a, exponent + 1.0),
                _ => return None,
            }
        }
        Some(exponent)
    }
}

impl Bounds {
    fn constant(value: f64) -> Self {
        Self::smooth(Interval::point(value), 0.0)
    }

    fn smooth(range: Interval, change: f64) -> Self {
        Self { range, change, roughness: 0.0, jumps: false }
    }

    /// What does not change in a cell is smooth there.
    fn tightened(self) -> Self {
        if self.range.width() == 0.0 || self.change == 0.0 { Self::smooth(self.range, 0.0) } else { self }
    }

    /// A function of this, with the given values and a slope of at most `slope`. It bends over a
    /// length of 1 / `bend`.
    fn chained(self, range: Interval, slope: f64, bend: f64) -> Self {
        let roughness = self.roughness.max(times(self.change, bend));
        Self { range, change: times(self.change, slope), roughness, jumps: self.jumps }
    }

    /// A function of two that is as rough as they are.
    fn joined(self, other: Self, range: Interval, change: f64) -> Self {
        Self { range, change, roughness: self.roughness.max(other.roughness), jumps: self.jumps || other.jumps }
    }

    /// A function of this that goes through `range` in jumps.
    fn switched(self, range: Interval) -> Self {
        if self.change == 0.0 {
            return Self::smooth(range, 0.0);
        }
        Self { range, change: range.width(), roughness: f64::INFINITY, jumps: true }
    }

    fn shifted(self, by: f64) -> Self {
        self.binary(Binary::Add, Self::constant(by))
    }

    /// A kink counts as a jump, so that time steps end there.
    fn lookup(self, table: &LookupTable) -> Self {
        match table.image(self.range) {
            (range, true) => self.switched(range),
            (range, false) => self.chained(range, table.slopes().map_or(0.0, |own| own.at(self.range.low).abs()), 0.0),
        }
    }

    fn unary(self, function: Unary) -> Self {
        let a = self.range;
        let image = |a: Interval| a.map(|value| function.apply(value));
        // Far out in a tail the values are so small that a coarser sampling does no harm.
        let in_tail = |depth: f64| 1.0 / (1.0 + depth.max(0.0) / 4.0);
        match function {
            Unary::Sin => self.chained(a.wave(f64::sin, FRAC_PI_2), 1.0, 1.0),
            Unary::Cos => self.chained(a.wave(f64::cos, 0.0), 1.0, 1.0),
            Unary::Tan => self.unary(Unary::Sin).binary(Binary::Div, self.unary(Unary::Cos)),
            Unary::Asin | Unary::Acos => {
                let gap = (1.0 - a.magnitude()).max(0.0);
                self.chained(image(a.clamp(-1.0, 1.0)), gap.sqrt().recip(), gap.recip())
            }
            Unary::Atan => self.chained(image(a), 1.0 / (1.0 + a.mignitude().powi(2)), 2.0 / (1.0 + a.mignitude())),
            Unary::Sinh => self.chained(image(a), a.magnitude().cosh(), 1.0),
            Unary::Cosh => self.chained(image(a.abs()), a.magnitude().sinh(), 1.0),
            Unary::Tanh => self.chained(image(a), a.mignitude().cosh().powi(-2), 2.0 * in_tail(2.0 * a.mignitude())),
            Unary::Exp => {
                let range = image(a);
                self.chained(range, range.high, in_tail(-a.high))
            }
            Unary::Log | Unary::Log10 => {
                let positive = a.clamp(0.0, f64::INFINITY);
                let (bend, scale) = (positive.mignitude().recip(), if function == Unary::Log { 1.0 } else { LN_10 });
                self.chained(image(positive), bend / scale, bend)
            }
            Unary::Log1p => Self { range: image(a.clamp(-1.0, f64::INFINITY)), ..self.shifted(1.0).unary(Unary::Log) },
            Unary::Sqrt => self.power(0.5),
            Unary::Abs => self.chained(a.abs(), 1.0, if a.low < 0.0 && 0.0 < a.high { f64::INFINITY } else { 0.0 }),
            // A value that is only touched does not count.
            Unary::Sign if a.low >= 0.0 => Self::constant(1.0),
            Unary::Sign if a.high <= 0.0 => Self::constant(-1.0),
            Unary::Sign | Unary::Floor | Unary::Ceil => self.switched(image(a)),
        }
    }

    fn power(self, exponent: f64) -> Self {
        let is_polynomial = exponent.fract() == 0.0 && (0.0..=POLYNOMIAL_DEGREE).contains(&exponent);
        let slope = times(exponent.abs(), self.range.pow(exponent - 1.0).magnitude());
        let bend = if is_polynomial { 0.0 } else { (exponent.abs() + 1.0) / self.range.mignitude() };
        self.chained(self.range.pow(exponent), slope, bend)
    }

    fn binary(self, operator: Binary, other: Self) -> Self {
        let (a, b) = (self.range, other.range);
        let undecided = || self.joined(other, a, self.change + other.change).switched(Interval::new(0.0, 1.0));
        match operator {
            Binary::Add => self.joined(other, a + b, self.change + other.change),
            Binary::Sub => self.joined(other, a - b, self.change + other.change),
            Binary::Mul => {
                self.joined(other, a * b, times(a.magnitude(), other.change) + times(b.magnitude(), self.change))
            }
            Binary::Div => {
                let nearest = b.mignitude();
                self.binary(Binary::Mul, other.chained(Interval::point(1.0) / b, nearest.powi(-2), 2.0 / nearest))
            }
            Binary::Pow if b.width() == 0.0 => self.power(b.low),
            Binary::Pow if a.low >= 0.0 => self.unary(Unary::Log).binary(Binary::Mul, other).unary(Unary::Exp),
            Binary::Pow => {
                let largest = self.unary(Unary::Abs).binary(Binary::Pow, other).range.high;
                undecided().switched(Interval::new(-largest, largest))
            }
            Binary::Atan2 if a.low < 0.0 && 0.0 <= a.high && b.low < 0.0 => {
                undecided().switched(Interval::new(-PI, PI))
            }
            Binary::Atan2 => {
                let angles = b.map(|x| a.low.atan2(x)).hull(b.map(|x| a.high.atan2(x)));
                let nearest = a.mignitude().hypot(b.mignitude());
                self.joined(other, angles, self.change + other.change).chained(angles, nearest.recip(), nearest.recip())
            }
            Binary::Less | Binary::AtMost if a.high <= b.low => Self::constant(1.0),
            Binary::Less | Binary::AtMost if b.high <= a.low => Self::constant(0.0),
            Binary::Equal | Binary::Unequal if a.high < b.low || b.high < a.low => {
                Self::constant(f64::from(operator == Binary::Unequal))
            }
            Binary::And | Binary::Or => {
                // The truth value that settles the result alone.
                let decisive = operator == Binary::Or;
                match [self.truth(), other.truth()] {
                    truths if truths.contains(&Some(decisive)) => Self::constant(f64::from(decisive)),
                    [Some(_), Some(_)] => Self::constant(f64::from(!decisive)),
                    _ => undecided(),
                }
            }
            Binary::Less | Binary::AtMost | Binary::Equal | Binary::Unequal => undecided(),
        }
    }

    /// What it is as a condition, if that is the same throughout.
    fn truth(self) -> Option<bool> {
        if self.range.mignitude() > 0.0 {
            Some(true)
        } else if self.range.magnitude() == 0.0 {
            Some(false)
        } else {
            None
        }
    }

    fn select(self, a: Self, b: Self) -> Self {
        match self.truth() {
            Some(true) => a,
            Some(false) => b,
            None if self.change == 0.0 => a.joined(b, a.range.hull(b.range), a.change.max(b.change)),
            None => self.switched(a.range.hull(b.range)),
        }
    }

    fn min(self, other: Self) -> Self {
        let (a, b) = (self.range, other.range);
        if a.high <= b.low {
            self
        } else if b.high <= a.low {
            other
        } else {
            let range = Interval::new(a.low.min(b.low), a.high.min(b.high));
            Self { roughness: f64::INFINITY, ..self.joined(other, range, self.change.max(other.change)) }
        }
    }

    fn max(self, other: Self) -> Self {
        let negated = |bounds: Self| Self { range: -bounds.range, ..bounds };
        negated(negated(self).min(negated(other)))
    }
}
