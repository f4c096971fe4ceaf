//! The values of a case: numbers, and formulas alone or as vectors and tensors.

use std::array::from_fn;
use std::ops::RangeInclusive;

use halogrid::{Coefficient, Formula, LookupTable, Result};

use super::tree::{Entry, Place, Value};

/// The type and the sign that a value must have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expected {
    Scalar,
    NonNegative,
    Positive,
    Vector,
    /// A positive scalar, or a positive definite tensor.
    Tensor,
    /// The same, or zero.
    TensorOrZero,
}

/// A scalar, a vector or a tensor in x, y, z and t.
#[derive(Clone)]
pub(crate) struct Quantity {
    pub(crate) place: Place,
    expected: Expected,
    /// One formula for a scalar, one row for a vector, and a square for a tensor.
    rows: Vec<Vec<Formula>>,
}

/// What formulas may refer to.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) parameters: Vec<(String, Formula)>,
    pub(super) tables: Vec<(String, LookupTable)>,
    pub(super) has_time: bool,
}

impl Scope {
    pub(super) fn formula(&self, entry: &Entry, value: &Value) -> Result<Formula> {
        let formula = match value {
            Value::Number(value) => Formula::from(*value),
            Value::Text(text) => Formula::parse_with_tables(text, &self.parameters, &self.tables)
                .map_err(|error| entry.place().error(format!("has a mistake in {error}")))?,
            _ => return Err(entry.place().error(format!("is {value}; give a number, or a formula in quotes"))),
        };
        match formula.constant() {
            Some(value) if !value.is_finite() => Err(entry.place().error(format!("is {value}; it must be finite"))),
            _ => Ok(formula),
        }
    }

    pub(super) fn number(&self, entry: &Entry, value: &Value) -> Result<f64> {
        self.formula(entry, value)?.constant().ok_or_else(|| entry.place().error("cannot depend on x, y, z or t"))
    }

    pub(super) fn positive(&self, entry: &Entry) -> Result<f64> {
        let value = self.number(entry, &entry.value)?;
        if value > 0.0 { Ok(value) } else { Err(entry.place().error(format!("is {value}; it must be positive"))) }
    }

    pub(super) fn count(&self, entry: &Entry, range: RangeInclusive<u32>) -> Result<usize> {
        let (value, low, high) = (self.number(entry, &entry.value)?, range.start(), range.end());
        if value == f64::from(value as u32) && range.contains(&(value as u32)) {
            return Ok(value as usize);
        }
        Err(entry.place().error(format!("is {value}; give a whole number from {low} to {high}")))
    }

    pub(super) fn optional(&self, entry: Option<&Entry>, expected: Expected) -> Result<Option<Quantity>> {
        entry.map(|entry| self.quantity(entry, expected)).transpose()
    }

    pub(super) fn quantity(&self, entry: &Entry, expected: Expected) -> Result<Quantity> {
        let (place, zero) = (entry.place(), || Formula::from(0.0));
        let row = |items: &[Value]| items.iter().map(|item| self.formula(entry, item)).collect::<Result<Vec<_>>>();
        let rows = match (&entry.value, expected) {
            (Value::Number(0.0), Expected::Vector) => vec![vec![zero(); 3]],
            (Value::List(items), Expected::Vector) if (1..=3).contains(&items.len()) => vec![row(items)?],
            (value, Expected::Vector) => {
                return Err(place.error(format!("is {value}; give a vector such as [0, 0, 1]")));
            }
            (Value::List(items), Expected::Tensor | Expected::TensorOrZero) if (2..=3).contains(&items.len()) => {
                let rows = items.iter().enumerate().map(|(i, item)| match item {
                    Value::List(own) if own.len() == items.len() => row(own),
                    _ if items.iter().any(|item| matches!(item, Value::List(_))) => {
                        Err(place.error("is not square; give its diagonal, or all its rows in full"))
                    }
                    _ => {
                        (0..items.len()).map(|j| if i == j { self.formula(entry, item) } else { Ok(zero()) }).collect()
                    }
                });
                rows.collect::<Result<_>>()?
            }
            (value, _) => vec![vec![self.formula(entry, value)?]],
        };
        let quantity = Quantity { place, expected, rows };
        if quantity.rows.iter().flatten().any(Formula::is_time_dependent) && !self.has_time {
            return Err(quantity.place.error("depends on t, but the case is steady; add [time], or leave t out"));
        }
        match quantity.unmet_requirement() {
            Some(requirement) => Err(quantity.place.error(format!("is {}; it must be {requirement}", entry.value))),
            None => Ok(quantity),
        }
    }
}

impl Quantity {
    /// The formula of a scalar.
    pub(crate) fn formula(&self) -> &Formula {
        &self.rows[0][0]
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.rows.iter().flatten().all(|formula| formula.constant() == Some(0.0))
    }

    /// What its constants must be and are not. Formulas are checked where they are evaluated.
    fn unmet_requirement(&self) -> Option<&'static str> {
        let is_below = |formula: &Formula, least: f64| formula.constant().is_some_and(|value| value < least);
        let [k, cofactors] = [self.padded(1.0), self.cofactors()];
        let minors = [&k[0][0], &k[1][1], &k[2][2], &cofactors[2][2], &self.determinant()].map(Formula::clone);
        let differ = |(i, j): (usize, usize)| k[i][j].constant().zip(k[j][i].constant()).is_some_and(|(a, b)| a != b);
        match self.expected {
            Expected::NonNegative | Expected::TensorOrZero if self.rows.len() == 1 => {
                is_below(self.formula(), 0.0).then_some("zero or positive")
            }
            Expected::Positive | Expected::Tensor if self.rows.len() == 1 => {
                is_below(self.formula(), f64::MIN_POSITIVE).then_some("positive")
            }
            Expected::TensorOrZero if self.is_zero() => None,
            Expected::Tensor | Expected::TensorOrZero if [(0, 1), (0, 2), (1, 2)].into_iter().any(differ) => {
                Some("symmetric")
            }
            Expected::Tensor | Expected::TensorOrZero => {
                minors.iter().any(|minor| is_below(minor, f64::MIN_POSITIVE)).then_some("positive definite")
            }
            _ => None,
        }
    }

    /// Refuses a vector or a tensor that does not fit a mesh.
    pub(crate) fn check_size(&self, dimension: usize) -> Result<()> {
        let size = self.rows[0].len();
        match self.expected {
            Expected::Vector if size >= dimension => Ok(()),
            _ if size == dimension || size == 1 && self.expected != Expected::Vector => Ok(()),
            _ => Err(self.place.error(format!("has {size} entries, but the mesh has {dimension} dimensions"))),
        }
    }

    fn padded(&self, diagonal: f64) -> [[Formula; 3]; 3] {
        let given = |i: usize, j: usize| self.rows.get(i)?.get(j).cloned();
        from_fn(|i| from_fn(|j| given(i, j).unwrap_or_else(|| Formula::from(if i == j { diagonal } else { 0.0 }))))
    }

    fn cofactors(&self) -> [[Formula; 3]; 3] {
        let k = self.padded(1.0);
        let at = |i: usize, j: usize| k[i % 3][j % 3].clone();
        from_fn(|i| from_fn(|j| at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1)))
    }

    fn determinant(&self) -> Formula {
        let ([row, ..], [cofactors, ..]) = (self.padded(1.0), self.cofactors());
        row.into_iter().zip(cofactors).fold(Formula::from(0.0), |sum, (entry, cofactor)| sum + entry * cofactor)
    }

    /// The inverse of a scalar or a tensor.
    pub(crate) fn inverse(&self) -> Self {
        let (size, cofactors, determinant) = (self.rows.len(), self.cofactors(), self.determinant());
        let rows = (0..size).map(|i| (0..size).map(|j| cofactors[j][i].clone() / &determinant).collect());
        Self { place: Place(format!("{}, inverted,", self.place.0)), expected: self.expected, rows: rows.collect() }
    }

    /// The mean of a tensor's eigenvalues, or a scalar itself.
    pub(crate) fn mean(&self) -> Self {
        let trace = self.rows.iter().enumerate().fold(Formula::from(0.0), |sum, (i, row)| sum + &row[i]);
        Self { rows: vec![vec![trace / self.rows.len() as f64]], ..self.clone() }
    }

    /// A scalar times a formula.
    pub(crate) fn times(&self, factor: impl Into<Formula>) -> Self {
        Self { rows: vec![vec![self.formula().clone() * factor]], ..self.clone() }
    }

    /// A tensor at a time, or a scalar times the identity.
    pub(crate) fn tensor(&self, time: f64) -> [[Formula; 3]; 3] {
        let scalar = |i, j| if i == j { self.formula().clone() } else { Formula::from(0.0) };
        let rows = if self.rows.len() > 1 { self.padded(0.0) } else { from_fn(|i| from_fn(|j| scalar(i, j))) };
        rows.map(|row| row.map(|formula| formula.at_time(time)))
    }

    pub(crate) fn coefficient(&self) -> Coefficient<'static> {
        let rows = self.padded(0.0);
        let coefficient = match self.expected {
            Expected::Vector => Coefficient::from(rows[0].clone()),
            _ if self.rows.len() > 1 => rows.into(),
            _ => (&rows[0][0]).into(),
        };
        coefficient.named(&self.place.0)
    }
}
