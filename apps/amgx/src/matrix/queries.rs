//! Sizes, properties and products of a matrix, and hints that our methods have no use for.

use std::ffi::c_int;

use halogrid::Result;
use halogrid::linalg::compressed::{is_diagonally_dominant, symmetry};
use halogrid::linalg::{Buffer, Operator, PackedMatrix};

use super::{Matrix, Shape};
use crate::call::{Code, call};
use crate::handles::{Handle, Handles};
use crate::pointers::Out;
use crate::vector::Vector;

fn shape(handles: &Handles, matrix: Handle) -> Result<Shape> {
    handles.get::<Matrix>(matrix).map(|matrix| matrix.borrow().shape)
}

impl Matrix {
    /// The relative error that rounding may have left in the caller's values.
    fn precision(&self) -> f64 {
        if self.place.mode.has_single_matrix { 1e-6 } else { 1e-12 }
    }
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_get_size(matrix: Handle, n: Out<c_int>, width: Out<c_int>, height: Out<c_int>) -> Code {
    call("AMGX_matrix_get_size", matrix, |handles| {
        let Shape { rows, block_size, .. } = shape(handles, matrix)?;
        Ok(n.set(rows as c_int).and(width.set(block_size as c_int)).and(height.set(block_size as c_int))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_get_nnz(matrix: Handle, nnz: Out<c_int>) -> Code {
    call("AMGX_matrix_get_nnz", matrix, |handles| Ok(nnz.set(shape(handles, matrix)?.entries as c_int)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_check_symmetry(matrix: Handle, of_pattern: Out<c_int>, of_values: Out<c_int>) -> Code {
    call("AMGX_matrix_check_symmetry", matrix, |handles| {
        let [pattern, values] =
            Matrix::together(handles, &[matrix], |a| symmetry(&a.contents()?.matrix, a.precision()))?;
        Ok(of_pattern.set(pattern.into()).and(of_values.set(values.into()))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_check_diag_dominant(matrix: Handle, is_dominant: Out<c_int>) -> Code {
    call("AMGX_matrix_check_diag_dominant", matrix, |handles| {
        let check = |a: &Matrix| is_diagonally_dominant(&a.contents()?.matrix, a.precision());
        Ok(is_dominant.set(Matrix::together(handles, &[matrix], check)?.into())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_vector_multiply(matrix: Handle, x: Handle, y: Handle) -> Code {
    call("AMGX_matrix_vector_multiply", matrix, |handles| {
        Ok(Matrix::together(handles, &[matrix, x, y], |matrix| {
            let (a, place) = (matrix.contents()?, &matrix.place);
            let (x, y) = (handles.get::<Vector>(x)?, handles.get::<Vector>(y)?);
            place.ensure_same(&y.borrow().place, "y")?;
            let mut product = Buffer::zeros(&place.device, a.rows())?;
            PackedMatrix::new(&a.matrix)?.apply(x.borrow().values_for("x", place, a.rows())?, &mut product)?;
            y.borrow_mut().set(product, a.block_size);
            Ok(())
        })?)
    })
}

/// Functions that check the matrix's handle, and ignore the arguments after it.
macro_rules! unused_hints {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(matrix: Handle) -> Code {
            call(stringify!($name), matrix, |handles| Ok(shape(handles, matrix).map(drop)?))
        }
    )*};
}

unused_hints!(AMGX_matrix_attach_coloring AMGX_matrix_attach_geometry AMGX_matrix_set_boundary_separation);
