//! Given fields: arrays for the cells, fields, and Python's functions.

use std::sync::Arc;

use bytemuck::{cast_slice, pod_collect_to_vec};
use halogrid::{DataArray, Point, Result};
use halogrid_simulation::Function;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays::Span;
use crate::fields::Field;
use crate::worker::ask;

/// Its name in messages, the numbers in an item, and all numbers.
#[derive(FromPyObject)]
pub(crate) struct Array(String, usize, Span);

impl Array {
    pub(crate) fn read(self) -> Result<DataArray> {
        let Self(name, components, values) = self;
        Ok(DataArray { name, components, values: values.to_vec()? })
    }
}

/// What `_data.datum` makes.
#[derive(FromPyObject)]
pub(crate) enum Datum {
    Cells {
        array: Array,
    },
    Field {
        parts: Vec<Py<Field>>,
    },
    Function {
        name: String,
        /// Takes the bytes of the points, their dimension and the time. Gives the numbers in an item, and their bytes.
        values: Py<PyAny>,
        is_time_dependent: bool,
        is_continuous: bool,
        further_degrees: usize,
    },
}

impl Datum {
    pub(crate) fn read(self) -> Result<halogrid_simulation::Datum> {
        Ok(match self {
            Self::Cells { array } => halogrid_simulation::Datum::Cells(array.read()?.into()),
            Self::Field { parts } => halogrid_simulation::Datum::Field(Field::copies(&parts)),
            Self::Function { name, values, is_time_dependent, is_continuous, further_degrees } => {
                let function = Arc::new(values);
                let values = move |points: &[Point], dimension: usize, time: f64| {
                    let (function, points) = (function.clone(), points.to_vec());
                    let (components, values) = ask(move |py| {
                        let answer = function.call1(py, (PyBytes::new(py, cast_slice(&points)), dimension, time))?;
                        let (components, bytes): (usize, Bound<PyBytes>) = answer.bind(py).extract()?;
                        Ok((components, pod_collect_to_vec(bytes.as_bytes())))
                    })?;
                    Ok(DataArray { name: name.clone(), components, values })
                };
                let values = Arc::new(values);
                halogrid_simulation::Datum::Function(Function {
                    values,
                    is_time_dependent,
                    is_continuous,
                    further_degrees,
                })
            }
        })
    }
}
