//! The conductivity on the mesh of a result, from which the flux follows at any point.

use std::collections::HashMap;

use halogrid_comm::Result;
use halogrid_io::result::ResultFile;
use nalgebra::Matrix3;

use crate::Formula;
use crate::geometry::Vector;

/// A tensor for each table of materials.
pub(super) struct Conductivity {
    tensors: Vec<Tensor>,
    /// The table that counts in each cell; empty if there is only one.
    tables: Vec<usize>,
}

enum Tensor {
    Constant(Matrix3<f64>),
    Varying(Box<[[Formula; 3]; 3]>),
}

impl Conductivity {
    /// Places the `tensors` of a case's tables, by their names, on the `cells` of a result.
    pub(super) fn read(file: &ResultFile, cells: usize, tensors: Vec<(String, [[Formula; 3]; 3])>) -> Result<Self> {
        let mut by_name: HashMap<_, _> = tensors.into_iter().collect();
        let mut tensors = Vec::new();
        for name in file.texts("mesh/table_names")? {
            let rows =
                by_name.remove(&name).ok_or_else(|| file.damaged("mesh/table_names", "one is not in the case"))?;
            if rows.as_flattened().iter().all(|entry| entry.constant().is_some()) {
                tensors.push(Tensor::Constant(evaluate(&rows, Vector::zeros())));
            } else {
                tensors.push(Tensor::Varying(Box::new(rows)));
            }
        }
        if tensors.len() == 1 {
            return Ok(Self { tensors, tables: Vec::new() });
        }
        let tables: Vec<usize> = file.read("mesh/table")?;
        if tables.len() != cells || tables.iter().any(|&table| table >= tensors.len()) {
            return Err(file.damaged("mesh/table", "it does not fit the mesh"));
        }
        Ok(Self { tensors, tables })
    }

    /// At a point of a cell, from which the cell's centre lies in the direction and at the distance of `inward`.
    pub(super) fn at(&self, cell: usize, point: Vector, inward: Vector) -> Matrix3<f64> {
        match &self.tensors[self.tables.get(cell).copied().unwrap_or(0)] {
            Tensor::Constant(tensor) => *tensor,
            Tensor::Varying(rows) => {
                // A formula may jump at a face. The cell's gradient needs the value on the cell's side.
                let (here, inside) = (evaluate(rows, point), evaluate(rows, point + 1e-5 * inward));
                if (here - inside).norm() <= 1e-3 * inside.norm() { here } else { inside }
            }
        }
    }
}

fn evaluate(rows: &[[Formula; 3]; 3], point: Vector) -> Matrix3<f64> {
    Matrix3::from_fn(|i, j| rows[i][j].at(point.into()))
}
