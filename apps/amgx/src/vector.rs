//! Vectors. One holds just the values of its rank's rows, so it needs nothing of a matrix.

use std::ffi::c_int;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::Counted;
use halogrid_linalg::checked_entries;

use crate::call::{Code, call};
use crate::handles::{Handle, Handles, Object, on_device};
use crate::matrix::Matrix;
use crate::pointers::{Array, Out, count};
use crate::resources::{Engine, Place, create};

pub(crate) struct Vector<B: Engine> {
    pub(crate) place: Place<B>,
    /// `None` until it is given any.
    pub(crate) values: Option<B::Buffer<f64>>,
    pub(crate) block_size: usize,
}

impl<B: Engine> Object for Vector<B> {
    const KIND: &str = "vector";
}

impl<B: Engine> Vector<B> {
    fn new(place: Place<B>) -> Self {
        Self { place, values: None, block_size: 1 }
    }

    pub(crate) fn set(&mut self, values: B::Buffer<f64>, block_size: usize) {
        (self.values, self.block_size) = (Some(values), block_size);
    }

    /// Its values, for a matrix at `place` that has this many single `rows` on this rank.
    pub(crate) fn fitting(&self, what: &str, place: &Place<B>, rows: usize) -> Result<&B::Buffer<f64>> {
        place.ensure_same(&self.place, what)?;
        let (rank, given) = (place.resources.comm.rank(), self.values.as_ref().map(Counted::count));
        ensure_input!(given.is_some(), "{what} has no values on rank {rank}; call AMGX_vector_upload, also with n = 0");
        ensure_input!(
            given == Some(rows),
            "{what} has {} values on rank {rank}, where the matrix has {rows} rows; call AMGX_vector_upload with \
             just the rank's own rows, and no room for a halo",
            given.unwrap_or(0)
        );
        Ok(self.values.as_ref().expect("it has a length"))
    }
}

/// Gives a vector `n` blocks: the caller's, or zeros.
fn fill<B: Engine>(handles: &Handles, vector: Handle, n: c_int, block_dim: c_int, data: Option<Array>) -> Result<()> {
    let vector = handles.get::<Vector<B>>(vector)?;
    let (Place { backend, mode, .. }, block_size) = (vector.borrow().place.clone(), count("block_dim", block_dim)?);
    ensure_input!(block_size > 0, "block_dim is 0; give 1 for a matrix without blocks");
    let length = checked_entries(count("n", n)? as u64 * block_size as u64)?;
    let values = match data {
        Some(data) => data.import_reals(&backend, "data", length, mode.has_single_vectors)?,
        None => backend.zeros(length)?,
    };
    vector.borrow_mut().set(values, block_size);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_create(out: Out<Handle>, resources: Handle, mode: c_int) -> Code {
    call("AMGX_vector_create", resources, |handles| create(handles, (out, resources, mode), Vector::new, Vector::new))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_destroy(vector: Handle) -> Code {
    fn destroy<B: Engine>(handles: &mut Handles, vector: Handle) -> Result<()> {
        handles.remove::<Vector<B>>(vector)
    }
    call("AMGX_vector_destroy", vector, |handles| Ok(on_device!(vector.is_on_gpu(), destroy(handles, vector))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_bind(vector: Handle, matrix: Handle) -> Code {
    fn check<B: Engine>(handles: &Handles, vector: Handle, matrix: Handle) -> Result<()> {
        let (vector, matrix) = (handles.get::<Vector<B>>(vector)?, handles.get::<Matrix<B>>(matrix)?);
        vector.borrow().place.ensure_same(&matrix.borrow().place, "the matrix")
    }
    call("AMGX_vector_bind", vector, |handles| Ok(on_device!(vector.is_on_gpu(), check(handles, vector, matrix))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_upload(vector: Handle, n: c_int, block_dim: c_int, data: Array) -> Code {
    call("AMGX_vector_upload", vector, |handles| {
        Ok(on_device!(vector.is_on_gpu(), fill(handles, vector, n, block_dim, Some(data)))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_set_zero(vector: Handle, n: c_int, block_dim: c_int) -> Code {
    call("AMGX_vector_set_zero", vector, |handles| {
        Ok(on_device!(vector.is_on_gpu(), fill(handles, vector, n, block_dim, None))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_set_random(vector: Handle, n: c_int) -> Code {
    fn scramble<B: Engine>(handles: &Handles, vector: Handle, n: c_int) -> Result<()> {
        let (vector, length) = (handles.get::<Vector<B>>(vector)?, count("n", n)?);
        let Place { backend, resources, .. } = vector.borrow().place.clone();
        let values = backend.noise((resources.comm.rank() * length) as u64, &backend.upload(&vec![1.0; length])?)?;
        vector.borrow_mut().set(values, 1);
        Ok(())
    }
    call("AMGX_vector_set_random", vector, |handles| Ok(on_device!(vector.is_on_gpu(), scramble(handles, vector, n))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_download(vector: Handle, data: Array) -> Code {
    fn download<B: Engine>(handles: &Handles, vector: Handle, data: Array) -> Result<()> {
        let vector = handles.get::<Vector<B>>(vector)?;
        let Vector { place: Place { backend, mode, .. }, values, .. } = &*vector.borrow();
        ensure_input!(values.is_some(), "the vector has no values; call AMGX_solver_solve or AMGX_vector_upload");
        values.iter().try_for_each(|values| data.export_reals(backend, "data", values, mode.has_single_vectors))
    }
    call("AMGX_vector_download", vector, |handles| Ok(on_device!(vector.is_on_gpu(), download(handles, vector, data))?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_vector_get_size(vector: Handle, n: Out<c_int>, block_dim: Out<c_int>) -> Code {
    fn size<B: Engine>(handles: &Handles, vector: Handle) -> Result<[usize; 2]> {
        let vector = handles.get::<Vector<B>>(vector)?;
        let Vector { values, block_size, .. } = &*vector.borrow();
        Ok([values.as_ref().map_or(0, Counted::count) / block_size, *block_size])
    }
    call("AMGX_vector_get_size", vector, |handles| {
        let [blocks, block_size] = on_device!(vector.is_on_gpu(), size(handles, vector))?;
        Ok(n.set(blocks as c_int).and(block_dim.set(block_size as c_int))?)
    })
}
