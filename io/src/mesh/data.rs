//! The arrays of numbers that a file gives for its cells or its points.

use halogrid_cell::arrays::tabulate;
use serde::{Deserialize, Serialize};

/// A named array with an item of some numbers for each cell, or for each point.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataArray {
    /// What the file and our messages call it.
    pub name: String,
    /// The numbers in an item, at least 1.
    pub components: usize,
    /// Item after item. A value that the file leaves out is NaN.
    pub values: Vec<f64>,
}

impl DataArray {
    /// The numbers of one cell or point.
    #[inline]
    pub fn item(&self, index: usize) -> &[f64] {
        &self.values[index * self.components..][..self.components]
    }

    /// The array of the `len` items that are at `source(index)` in this one.
    pub fn gather(&self, len: usize, source: impl Fn(usize) -> usize + Sync + Send) -> Self {
        let width = self.components;
        self.with_values(tabulate(len * width, |i| self.values[source(i / width) * width + i % width]))
    }

    /// An array with the same name and components.
    pub fn with_values(&self, values: Vec<f64>) -> Self {
        Self { name: self.name.clone(), components: self.components, values }
    }

    /// Whether it has exactly this many items.
    pub fn has_items(&self, count: usize) -> bool {
        self.components > 0 && count.checked_mul(self.components) == Some(self.values.len())
    }
}
