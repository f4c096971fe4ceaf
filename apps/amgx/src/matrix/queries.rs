//! Sizes, properties and products of a matrix, and hints that our methods have no use for.

use std::ffi::c_int;

use halogrid_comm::Result;
use halogrid_linalg::arrays::{Multiplier, is_diagonally_dominant, symmetry};
use halogrid_linalg::backend::Terms;

use super::{Matrix, Shape};
use crate::call::{Code, call};
use crate::handles::{Handle, Handles, on_device};
use crate::pointers::Out;
use crate::resources::Engine;
use crate::vector::Vector;

fn shape(handles: &Handles, matrix: Handle) -> Result<Shape> {
    fn of<B: Engine>(handles: &Handles, matrix: Handle) -> Result<Shape> {
        handles.get::<Matrix<B>>(matrix).map(|matrix| matrix.borrow().shape)
    }
    on_device!(matrix.is_on_gpu(), of(handles, matrix))
}

impl<B: Engine> Matrix<B> {
    /// What rounding may have done to the caller's values.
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
    fn check<B: Engine>(handles: &Handles, matrix: Handle) -> Result<[bool; 2]> {
        Matrix::<B>::together(handles, &[matrix], |matrix| symmetry(&matrix.contents()?.matrix, matrix.precision()))
    }
    call("AMGX_matrix_check_symmetry", matrix, |handles| {
        let [pattern, values] = on_device!(matrix.is_on_gpu(), check(handles, matrix))?;
        Ok(of_pattern.set(pattern.into()).and(of_values.set(values.into()))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_check_diag_dominant(matrix: Handle, is_dominant: Out<c_int>) -> Code {
    fn check<B: Engine>(handles: &Handles, matrix: Handle) -> Result<bool> {
        Matrix::<B>::together(handles, &[matrix], |a| is_diagonally_dominant(&a.contents()?.matrix, a.precision()))
    }
    call("AMGX_matrix_check_diag_dominant", matrix, |handles| {
        Ok(is_dominant.set(on_device!(matrix.is_on_gpu(), check(handles, matrix))?.into())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_vector_multiply(matrix: Handle, x: Handle, y: Handle) -> Code {
    fn multiply<B: Engine>(handles: &Handles, given @ [_, x, y]: [Handle; 3]) -> Result<()> {
        Matrix::<B>::together(handles, &given, |matrix| {
            let (a, [x, y]) = (matrix.contents()?, [x, y].map(|vector| handles.get::<Vector<B>>(vector)));
            let (x, y, mut product) = (x?, y?, matrix.place.backend.zeros(a.rows())?);
            matrix.place.ensure_same(&y.borrow().place, "y")?;
            let multiplier = Multiplier::new(&a.matrix)?;
            multiplier.apply(x.borrow().fitting("x", &matrix.place, a.rows())?, &Terms::product(1.0), &mut product)?;
            y.borrow_mut().set(product, a.block_size);
            Ok(())
        })
    }
    call("AMGX_matrix_vector_multiply", matrix, |handles| {
        Ok(on_device!(matrix.is_on_gpu(), multiply(handles, [matrix, x, y]))?)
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
