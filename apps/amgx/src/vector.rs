//! Vectors. One holds just the values of its rank's rows, so it needs nothing of a matrix.

use std::ffi::c_int;

use halogrid::linalg::Buffer;
use halogrid::linalg::compressed::checked_entries;
use halogrid::{Error, Result, ensure_input};

use crate::call::{Code, call};
use crate::handles::{Handle, Handles, Object};
use crate::matrix::Matrix;
use crate::pointers::{Array, Out, count};
use crate::resources::{Place, create};

pub(crate) struct Vector {
    pub(crate) place: Place,
    /// `None` until it is given any.
    pub(crate) values: Option<Buffer<f64>>,
    pub(crate) block_size: usize,
}

impl Object for Vector {
    const KIND: &str = "vector";
}

impl Vector {
    fn new(place: Place) -> Self {
        Self { place, values: None, block_size: 1 }
    }

    pub(crate) fn set(&mut self, values: Buffer<f64>, block_size: usize) {
        (self.values, self.block_size) = (Some(values), block_size);
    }

    /// Its values, for a matrix at `place` that has this many single `rows` on this rank.
    pub(crate) fn values_for(&self, what: &str, place: &Place, rows: usize) -> Result<&Buffer<f64>> {
        place.ensure_same(&self.place, what)?;
        let rank = place.resources.comm.rank();
        let Some(values) = &self.values else {
            return Err(Error::Input(format!(
                "{what} has no values on rank {rank}; call AMGX_vector_upload, also with n = 0"
            )));
        };
        ensure_input!(
            values.len() == rows,
            "{what} has {} values on rank {rank}, where the matrix has {rows} rows; call AMGX_vector_upload with \
             just the rank's own rows, and no room for a halo",
            values.len()
        );
        Ok(values)
    }
}

/// Gives a vector `n` blocks: the caller's, or zeros.
fn fill(handles: &Handles, vector: Handle, n: c_int, block_dim: c_int, data: Option<Array>) -> Result<()> {
    let vector = handles.get::<Vector>(vector)?;
    let (Place { device, mode, .. }, block_size) = (vector.borrow().place.clone(), count("block_dim", block_dim)?);
    ensure_input!(block_size > 0, "block_dim is 0; give 1 for a matrix without blocks");
    let length = checked_entries(count("n", n)? as u64 * block_size as u64)?;
    let values = match data {
        Some(data) => data.import_reals(&device, "data", length, mode.has_single_vectors)?,
        None => Buffer::zeros(&device, length)?,
    };
    vector.borrow_mut().set(values, block_size);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_create(out: Out<Handle>, resources: Handle, mode: c_int) -> Code {
    call("AMGX_vector_create", resources, |handles| create(handles, out, resources, mode, Vector::new))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_destroy(vector: Handle) -> Code {
    call("AMGX_vector_destroy", vector, |handles| Ok(handles.remove::<Vector>(vector)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_bind(vector: Handle, matrix: Handle) -> Code {
    call("AMGX_vector_bind", vector, |handles| {
        let (vector, matrix) = (handles.get::<Vector>(vector)?, handles.get::<Matrix>(matrix)?);
        Ok(vector.borrow().place.ensure_same(&matrix.borrow().place, "the matrix")?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_upload(vector: Handle, n: c_int, block_dim: c_int, data: Array) -> Code {
    call("AMGX_vector_upload", vector, |handles| Ok(fill(handles, vector, n, block_dim, Some(data))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_set_zero(vector: Handle, n: c_int, block_dim: c_int) -> Code {
    call("AMGX_vector_set_zero", vector, |handles| Ok(fill(handles, vector, n, block_dim, None)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_set_random(vector: Handle, n: c_int) -> Code {
    call("AMGX_vector_set_random", vector, |handles| {
        let (vector, length) = (handles.get::<Vector>(vector)?, count("n", n)?);
        let Place { device, resources, .. } = vector.borrow().place.clone();
        let first = (resources.comm.rank() * length) as u64;
        vector.borrow_mut().set(Buffer::random(&device, first, length)?, 1);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_download(vector: Handle, data: Array) -> Code {
    call("AMGX_vector_download", vector, |handles| {
        let vector = handles.get::<Vector>(vector)?;
        let Vector { place, values, .. } = &*vector.borrow();
        let values = values.as_ref().ok_or_else(|| {
            Code::BadParameters.because("the vector has no values; call AMGX_solver_solve or AMGX_vector_upload")
        })?;
        Ok(data.export_reals("data", values, place.mode.has_single_vectors)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_get_size(vector: Handle, n: Out<c_int>, block_dim: Out<c_int>) -> Code {
    call("AMGX_vector_get_size", vector, |handles| {
        let vector = handles.get::<Vector>(vector)?;
        let Vector { ref values, block_size, .. } = *vector.borrow();
        let blocks = values.as_ref().map_or(0, Buffer::len) / block_size;
        Ok(n.set(blocks as c_int).and(block_dim.set(block_size as c_int))?)
    })
}
