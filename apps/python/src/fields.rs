//! One component of a field.

use std::sync::Arc;

use halogrid::io::FieldImage;
use pyo3::prelude::*;

use crate::arrays::Span;
use crate::elements::Data;
use crate::meshes::Mesh;
use crate::pickles::{decoded, encoded};
use crate::worker::call;

#[pyclass(frozen, module = "halogrid._native")]
pub(crate) struct Field(pub(crate) Arc<halogrid::Field>);

impl Field {
    pub(crate) fn copies(parts: &[Py<Self>]) -> Vec<halogrid::Field> {
        parts.iter().map(|part| halogrid::Field::clone(&part.get().0)).collect()
    }
}

#[pymethods]
impl Field {
    #[staticmethod]
    fn restored(py: Python, mesh: &Mesh, image: Vec<u8>) -> PyResult<Self> {
        let mesh = mesh.0.clone();
        call(py, move |_| decoded::<FieldImage>(&image)?.restored(&mesh).map(|field| Self(field.into())))
    }

    fn image(&self, py: Python) -> PyResult<Vec<u8>> {
        let field = self.0.clone();
        call(py, move |_| encoded(&field.image()?))
    }

    #[getter]
    fn mesh(&self) -> Mesh {
        Mesh(self.0.space().mesh().clone())
    }

    #[getter]
    fn unknowns(&self) -> usize {
        self.0.values().len()
    }

    #[getter]
    fn components(&self) -> usize {
        self.0.space().components()
    }

    fn values(&self, py: Python, values: Span) -> PyResult<()> {
        let field = self.0.clone();
        call(py, move |_| values.export(&field.values().to_vec().into()))
    }

    fn at(&self, py: Python, points: Span, values: Span) -> PyResult<()> {
        let field = self.0.clone();
        call(py, move |_| values.export(&field.at(points.to_vec()?.as_chunks().0)?.into()))
    }

    fn l2_error(&self, py: Python, exact: Data) -> PyResult<f64> {
        let field = self.0.clone();
        call(py, move |_| field.l2_error(exact.coefficient()?))
    }

    fn integral(&self, py: Python) -> PyResult<f64> {
        let field = self.0.clone();
        call(py, move |_| field.integral())
    }
}
