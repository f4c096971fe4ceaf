//! Matrices.

mod maps;
mod queries;
mod spaces;
mod upload;

use std::ffi::c_int;
use std::rc::Rc;

use halogrid::linalg::compressed::Pattern;
use halogrid::linalg::{self, Buffer};
use halogrid::{Comm, Error, Result, ensure_input};

pub(crate) use self::maps::{Maps, Neighbour};
use self::spaces::Spaces;
pub(crate) use self::upload::Rows;
use crate::call::{Code, call};
use crate::handles::{Handle, Handles, Object};
use crate::pointers::{Array, Out};
use crate::resources::{Place, create};

pub(crate) struct Matrix {
    pub(crate) place: Place,
    /// As the caller gave it.
    pub(crate) shape: Shape,
    contents: Result<Rc<Contents>>,
    /// The ranks that share it; `None` before the first upload.
    comm: Option<Comm>,
    maps: Option<Maps>,
    pub(crate) spaces: Spaces,
    /// The `block_format` of the last set-up, or before any that of the resources.
    has_blocks_by_columns: bool,
    /// Whether `block_format` applies to the present values.
    has_block_format: bool,
}

/// This rank's part, counted in blocks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    pub(crate) rows: usize,
    pub(crate) entries: usize,
    pub(crate) block_size: usize,
}

/// One set of values. A solver tells by its address whether the matrix has changed.
pub(crate) struct Contents {
    pub(crate) matrix: linalg::Matrix,
    pub(crate) pattern: Rc<Pattern>,
    pub(crate) block_size: usize,
    /// If the diagonal came apart, the caller's `data` followed by `diag_data`, since either may be replaced alone.
    with_diagonal: Option<Buffer<f64>>,
}

impl Contents {
    /// The number of this rank's scalar rows.
    pub(crate) fn rows(&self) -> usize {
        self.matrix.row_layout().owned_len()
    }

    pub(crate) fn comm(&self) -> &Comm {
        self.matrix.row_layout().comm()
    }
}

impl Object for Matrix {
    const KIND: &str = "matrix";
}

impl Matrix {
    fn new(place: Place) -> Self {
        Self {
            shape: Shape::default(),
            contents: Err(not_uploaded()),
            comm: None,
            maps: None,
            spaces: Spaces::default(),
            has_blocks_by_columns: place.resources.config.has_blocks_by_columns(),
            has_block_format: false,
            place,
        }
    }

    /// Reads the present values, and those to come, in this order. AMGX learns it from the solver, at set-up.
    pub(crate) fn set_block_format(&mut self, is_by_columns: bool) -> Result<()> {
        if self.has_block_format && self.has_blocks_by_columns != is_by_columns {
            let old = self.contents()?;
            let (pattern, matrix) = old.pattern.with_transposed_blocks(&old.matrix, old.block_size)?;
            let with_diagonal = old.with_diagonal.as_ref().map(Buffer::try_clone).transpose()?;
            self.contents =
                Ok(Rc::new(Contents { matrix, pattern: Rc::new(pattern), block_size: old.block_size, with_diagonal }));
        }
        self.has_blocks_by_columns = is_by_columns;
        Ok(())
    }

    pub(crate) fn contents(&self) -> Result<Rc<Contents>> {
        self.contents.clone()
    }

    /// The ranks that share the matrix, which is the first of a call's handles.
    pub(crate) fn ranks(handles: &Handles, given: &[Handle]) -> Comm {
        let comm = handles.get::<Self>(given[0]).ok().and_then(|matrix| matrix.borrow().comm.clone());
        comm.unwrap_or_else(|| handles.ranks_meant_by(given))
    }

    /// Runs `work` on the ranks that share the matrix. All of them get its error, or that of a bad handle.
    pub(crate) fn together<T>(handles: &Handles, given: &[Handle], work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        Self::ranks(handles, given).together(|| work(&handles.get::<Self>(given[0])?.borrow()))
    }

    /// A null array keeps its old values.
    fn replace(&self, [n, nnz]: [c_int; 2], data: Array, diagonal: Array) -> Result<Rc<Contents>> {
        let (old, Place { device, mode, .. }, Shape { rows, entries, block_size }) =
            (self.contents()?, &self.place, self.shape);
        ensure_input!(
            [n, nnz].map(i64::from) == [rows as i64, entries as i64],
            "n is {n} and nnz is {nnz}, but {rows} rows and {entries} entries were uploaded; upload a new pattern anew"
        );
        // A rank that has no entries may pass NULL while the others replace theirs.
        if old.comm().all_reduce(data.is_null() && diagonal.is_null(), |a, b| a && b)? {
            return Ok(old);
        }
        let import = |array: Array, name, blocks| {
            array.import_reals(device, name, blocks * block_size * block_size, mode.has_single_matrix)
        };
        let (values, with_diagonal) = match &old.with_diagonal {
            None => {
                ensure_input!(diagonal.is_null(), "diag_data is given, but the matrix was uploaded without; pass NULL");
                (import(data, "data", entries)?, None)
            }
            Some(old) => {
                let mut with_diagonal = old.try_clone()?;
                for (array, name, first, blocks) in [(data, "data", 0, entries), (diagonal, "diag_data", entries, rows)]
                {
                    if !array.is_null() {
                        let part = import(array, name, blocks)?;
                        with_diagonal.copy_from(first * block_size * block_size, &part, 0..part.len())?;
                    }
                }
                (with_diagonal.try_clone()?, Some(with_diagonal))
            }
        };
        let matrix = old.pattern.refilled(&old.matrix, values)?;
        Ok(Rc::new(Contents { matrix, pattern: old.pattern.clone(), block_size, with_diagonal }))
    }
}

fn not_uploaded() -> Error {
    Error::Input("the matrix has no entries; call AMGX_matrix_upload_all or AMGX_matrix_upload_all_global first".into())
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_create(out: Out<Handle>, resources: Handle, mode: c_int) -> Code {
    call("AMGX_matrix_create", resources, |handles| create(handles, out, resources, mode, Matrix::new))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_destroy(matrix: Handle) -> Code {
    call("AMGX_matrix_destroy", matrix, |handles| Ok(handles.remove::<Matrix>(matrix)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_replace_coefficients(matrix: Handle, n: c_int, nnz: c_int, data: Array, diag: Array) -> Code {
    call("AMGX_matrix_replace_coefficients", matrix, |handles| {
        let contents = Matrix::together(handles, &[matrix], |matrix| matrix.replace([n, nnz], data, diag))?;
        handles.get::<Matrix>(matrix)?.borrow_mut().contents = Ok(contents);
        Ok(())
    })
}
