//! Cases, and the pictures and tables of their results.

use std::ffi::OsString;
use std::path::PathBuf;

use bytemuck::cast_slice;
use halogrid::Result;
use halogrid::io::ResultFile;
use halogrid_apps::{CaseRun, Solving, programs};
use halogrid_simulation::{Case, Supplied, Sweep};
use pyo3::prelude::*;

use crate::data::Datum;
use crate::fields::Field;
use crate::forms::components;
use crate::meshes::Mesh;
use crate::options::ReportTexts;
use crate::ranks::Ranks;
use crate::worker::{call, call_showing, with_state};

/// The arguments of `_cases.run`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Request {
    /// The case's file. Without one, the case is the `text`.
    path: Option<PathBuf>,
    text: String,
    overrides: Vec<String>,
    mesh: Option<Py<Mesh>>,
    data: Vec<(String, Datum)>,
    output: PathBuf,
    resume: bool,
    rtol: Option<f64>,
    device: (String, usize),
}

/// The name and the components of each.
type Fields = Vec<(String, Vec<Field>)>;

/// Returns the report and the last fields. Meanwhile `show` gets lines on the progress.
#[pyfunction]
pub(crate) fn run(
    py: Python,
    request: Request,
    ranks: &Ranks,
    show: Option<&Bound<PyAny>>,
) -> PyResult<(ReportTexts, Fields)> {
    let comm = ranks.0.clone();
    call_showing(py, show, move || {
        let Request { path, text, overrides, mesh, data, output, resume, rtol, device } = request;
        let data =
            comm.together(|| data.into_iter().map(|(key, datum)| Ok((key, datum.read()?))).collect::<Result<_>>())?;
        let supplied = Supplied { mesh: mesh.map(|mesh| mesh.get().0.clone()), data };
        let case = match path {
            Some(path) => Case::read_with(&comm, &path, &overrides, supplied),
            None => Case::of_text(&comm, text, &overrides, supplied),
        };
        let sweep = Sweep::of(&comm, case?)?;
        let run = CaseRun {
            solving: &Solving { rtol, ..Solving::default() },
            default_output: &output,
            device: Some(with_state(|state| state.device(&device, &comm))?),
            resume,
            keeps_fields: true,
            tell_step: &|step| tracing::debug!(step),
        };
        let (_, swept) = run.run(&comm, &sweep)?;
        let texts = (serde_json::json!(swept).to_string(), swept.to_string());
        Ok((texts, swept.outcome.fields.into_iter().map(|(name, field)| (name, components(field))).collect()))
    })
}

/// Does what `halogrid post` does with these arguments.
#[pyfunction]
pub(crate) fn post(py: Python, arguments: Vec<OsString>) -> PyResult<String> {
    call(py, move |_| programs::post_in_process(arguments))
}

/// The name, the columns and the bytes of the rows.
type Table = (String, Vec<String>, Vec<u8>);

/// The tables of a result.
#[pyfunction]
pub(crate) fn history(py: Python, path: PathBuf) -> PyResult<Vec<Table>> {
    call(py, move |_| {
        let tables = ResultFile::open(path)?.history()?.into_iter();
        Ok(tables.map(|table| (table.name, table.columns, cast_slice(&table.values).to_vec())).collect())
    })
}
