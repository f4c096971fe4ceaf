//! The extension for edge and face elements: the vertices, gradient and curl that AMS and ADS need.

use std::ffi::c_int;

use halogrid::linalg::{self, Auxiliary};
use halogrid::{Arrays, Error, Layout, Result, ensure_input};

use super::{Contents, Matrix};
use crate::call::{Code, call};
use crate::handles::Handle;
use crate::pointers::{Array, count};

/// This rank's parts, as they were given. They are checked when a solver is set up.
#[derive(Default)]
pub(crate) struct Spaces {
    coordinates: Option<Vec<Vec<f64>>>,
    gradient: Option<Incidence>,
    curl: Option<Incidence>,
}

struct Incidence {
    offsets: Vec<i32>,
    columns: Vec<i64>,
    values: Vec<f64>,
}

impl Incidence {
    fn new([n, nnz]: [c_int; 2], offsets: Array<i32>, columns: Array<i64>, values: Array<f64>) -> Result<Self> {
        let (rows, entries) = (count("n", n)?, count("nnz", nnz)?);
        let offsets = offsets.to_vec("row_ptrs", if rows == 0 { 0 } else { rows + 1 })?;
        Ok(Self { offsets, columns: columns.to_vec("col_indices", entries)?, values: values.to_vec("data", entries)? })
    }

    fn matrix(&self, name: &str, columns: &Layout) -> Result<linalg::Matrix> {
        let matrix = linalg::Matrix::rectangular(&Arrays::csr(&self.offsets, &self.columns, &self.values), columns);
        matrix.map_err(|error| {
            if let Error::Input(fault) = error { Error::Input(format!("in the {name}, {fault}")) } else { error }
        })
    }
}

impl Spaces {
    /// The auxiliary spaces of the matrix `a`, if anything was attached. Collective.
    pub(crate) fn auxiliary(&self, a: &Contents) -> Result<Option<Auxiliary>> {
        let Self { coordinates, gradient, curl } = self;
        let given = (coordinates.as_ref().map(Vec::len), gradient.is_some(), curl.is_some());
        let agree = a.comm().all_reduce(Some(given), |a, b| a.filter(|_| a == b))?.is_some();
        ensure_input!(
            agree,
            "the ranks attached different things to the matrix; make the same calls on each, also with n = 0"
        );
        let (Some(coordinates), Some(gradient)) = (coordinates, gradient) else {
            ensure_input!(
                given == (None, false, false),
                "AMS and ADS need both AMGX_matrix_attach_vertices and AMGX_matrix_attach_gradient"
            );
            return Ok(None);
        };
        ensure_input!(curl.is_none() || coordinates.len() == 3, "with a curl, the vertices need three coordinates");
        ensure_input!(coordinates.iter().flatten().all(|x| x.is_finite()), "a vertex's coordinate is not finite");
        let gradient = gradient.matrix("gradient", &Layout::new(a.comm(), coordinates[0].len())?)?;
        let curl = curl.as_ref().map(|curl| curl.matrix("curl", gradient.row_layout())).transpose()?;
        let (name, rows) = curl.as_ref().map_or(("gradient", &gradient), |curl| ("curl", curl));
        let (rank, rows, expected) = (a.comm().rank(), rows.row_layout().owned_len(), a.rows());
        ensure_input!(
            rows == expected,
            "on rank {rank}, the {name} has {rows} rows and the matrix {expected}; give the same"
        );
        Auxiliary::from_incidence(&a.matrix, &gradient, curl.as_ref(), coordinates).map(Some)
    }
}

fn attach(name: &str, matrix: Handle, change: impl FnOnce(&mut Spaces) -> Result<()>) -> Code {
    call(name, matrix, |handles| Ok(change(&mut handles.get::<Matrix>(matrix)?.borrow_mut().spaces)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_attach_vertices(matrix: Handle, n: c_int, dimension: c_int, coordinates: Array<f64>) -> Code {
    attach("AMGX_matrix_attach_vertices", matrix, |spaces| {
        ensure_input!([2, 3].contains(&dimension), "the dimension is {dimension}; give 2 or 3");
        let (dimension, all) =
            (dimension as usize, coordinates.to_vec("coordinates", count("n", n)? * dimension as usize)?);
        spaces.coordinates =
            Some((0..dimension).map(|k| all.iter().skip(k).step_by(dimension).copied().collect()).collect());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_attach_gradient(
    matrix: Handle,
    n: c_int,
    nnz: c_int,
    offsets: Array<i32>,
    columns: Array<i64>,
    values: Array<f64>,
) -> Code {
    attach("AMGX_matrix_attach_gradient", matrix, |spaces| {
        Incidence::new([n, nnz], offsets, columns, values).map(|gradient| spaces.gradient = Some(gradient))
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_attach_curl(
    matrix: Handle,
    n: c_int,
    nnz: c_int,
    offsets: Array<i32>,
    columns: Array<i64>,
    values: Array<f64>,
) -> Code {
    attach("AMGX_matrix_attach_curl", matrix, |spaces| {
        Incidence::new([n, nnz], offsets, columns, values).map(|curl| spaces.curl = Some(curl))
    })
}
