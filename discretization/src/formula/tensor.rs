//! Scalars, vectors and matrices whose entries are nodes of a graph.

use std::fmt;

use super::graph::{Graph, Id, Unary};

/// A vector is one column, and a vector of one entry is a scalar.
#[derive(Clone)]
pub(crate) struct Tensor {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// Row after row.
    pub(crate) entries: Vec<Id>,
    /// Whether it is linear in the test functions. Otherwise it has none.
    pub(crate) is_tested: bool,
}

impl Tensor {
    pub(crate) fn scalar(entry: Id) -> Self {
        Self::vector(vec![entry])
    }

    pub(crate) fn vector(entries: Vec<Id>) -> Self {
        Self { rows: entries.len(), columns: 1, entries, is_tested: false }
    }

    pub(crate) fn from_fn(rows: usize, columns: usize, mut entry: impl FnMut(usize, usize) -> Id) -> Self {
        let entries = Vec::from_iter((0..rows * columns).map(|k| entry(k / columns, k % columns)));
        if rows == 1 { Self::vector(entries) } else { Self { rows, columns, entries, is_tested: false } }
    }

    pub(crate) fn at(&self, row: usize, column: usize) -> Id {
        self.entries[row * self.columns + column]
    }

    pub(crate) fn is_scalar(&self) -> bool {
        self.entries.len() == 1
    }

    pub(crate) fn is_matrix(&self) -> bool {
        self.columns > 1
    }

    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        (self.rows, self.columns) == (other.rows, other.columns)
    }

    pub(crate) fn is_zero(&self, graph: &Graph) -> bool {
        self.entries.iter().all(|&entry| graph.is_zero(entry))
    }

    pub(crate) fn map(&self, change: impl FnMut(Id) -> Id) -> Self {
        Self { entries: self.entries.iter().copied().map(change).collect(), ..*self }
    }

    /// Combines it entry by entry with one of the same shape.
    pub(crate) fn zip(&self, other: &Self, mut combine: impl FnMut(Id, Id) -> Id) -> Self {
        Self { entries: self.entries.iter().zip(&other.entries).map(|(&a, &b)| combine(a, b)).collect(), ..*self }
    }

    pub(crate) fn transposed(&self) -> Self {
        Self::from_fn(self.columns, self.rows, |i, j| self.at(j, i))
    }
}

/// The algebra. What returns an `Option` gives `None` if the shapes do not fit.
impl Graph {
    /// The sum over the last index of `a` and the first of `b`.
    pub(crate) fn contracted(&mut self, a: &Tensor, b: &Tensor) -> Option<Tensor> {
        let (rows, inner) = if a.is_matrix() { (a.rows, a.columns) } else { (1, a.rows) };
        let entry = |i, j| self.sum_of_products((0..inner).map(|k| (a.entries[i * inner + k], b.at(k, j))));
        (inner == b.rows).then(|| Tensor::from_fn(rows, b.columns, entry))
    }

    /// The sum over all indices.
    pub(crate) fn inner(&mut self, a: &Tensor, b: &Tensor) -> Option<Id> {
        let pairs = a.entries.iter().copied().zip(b.entries.iter().copied());
        a.has_shape_of(b).then(|| self.sum_of_products(pairs))
    }

    /// In 2D it is a scalar.
    pub(crate) fn cross(&mut self, a: &Tensor, b: &Tensor) -> Option<Tensor> {
        let mut minor = |i: usize, j: usize| self.minor([a.entries[i], a.entries[j]], [b.entries[i], b.entries[j]]);
        match (a.rows, a.columns, a.has_shape_of(b)) {
            (2, 1, true) => Some(Tensor::scalar(minor(0, 1))),
            (3, 1, true) => Some(Tensor::vector(vec![minor(1, 2), minor(2, 0), minor(0, 1)])),
            _ => None,
        }
    }

    /// The Euclidean or the Frobenius norm. Its derivative at zero is zero.
    pub(crate) fn norm(&mut self, a: &Tensor) -> Id {
        if a.is_scalar() {
            return self.unary(Unary::Abs, a.entries[0]);
        }
        let square = self.sum_of_products(a.entries.iter().map(|&entry| (entry, entry)));
        let (root, zero) = (self.unary(Unary::Sqrt, square), self.number(0.0));
        self.select(square, root, zero)
    }

    /// The transposed adjugate of a square matrix, and its determinant.
    pub(crate) fn cofactors(&mut self, a: &Tensor) -> Option<(Tensor, Id)> {
        let cofactors = match (a.rows, a.columns) {
            (1, 1) => Tensor::scalar(self.number(1.0)),
            (2, 2) => Tensor::from_fn(2, 2, |i, j| if i == j { a.at(1 - i, 1 - j) } else { self.negated(a.at(j, i)) }),
            (3, 3) => Tensor::from_fn(3, 3, |i, j| {
                let [upper, lower] = [i + 1, i + 2].map(|row| [j + 1, j + 2].map(|column| a.at(row % 3, column % 3)));
                self.minor(upper, lower)
            }),
            _ => return None,
        };
        let determinant = self.sum_of_products((0..a.rows).map(|j| (a.at(0, j), cofactors.at(0, j))));
        Some((cofactors, determinant))
    }

    pub(crate) fn inverse(&mut self, a: &Tensor) -> Option<Tensor> {
        let (cofactors, determinant) = self.cofactors(a)?;
        let factor = self.over(1.0, determinant);
        Some(cofactors.transposed().map(|entry| self.mul(entry, factor)))
    }

    /// The determinant of two rows.
    fn minor(&mut self, [a, b]: [Id; 2], [c, d]: [Id; 2]) -> Id {
        let (first, second) = (self.mul(a, d), self.mul(b, c));
        self.sub(first, second)
    }
}

/// Its shape, for messages.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.rows, self.columns) {
            (1, _) => f.write_str("a scalar"),
            (rows, 1) => write!(f, "a vector of {rows}"),
            (rows, columns) => write!(f, "a {rows}×{columns} matrix"),
        }
    }
}
