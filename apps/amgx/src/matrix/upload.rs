//! Uploading a rank's rows, with local or with global columns.

use std::collections::HashMap;
use std::ffi::c_int;
use std::rc::Rc;

use halogrid::linalg::Buffer;
use halogrid::linalg::compressed::{Blocks, Columns, Compressed, checked_entries, has_no_entries, on_rank};
use halogrid::{Comm, Error, Layout, Result, ensure_input};

use super::{Contents, Matrix, Shape, not_uploaded};
use crate::call::{Code, call};
use crate::distribution::{Distribution, Numbering};
use crate::handles::{Handle, Handles};
use crate::log;
use crate::pointers::{Array, count};
use crate::resources::Place;

/// The arguments that all uploads share.
#[derive(Clone, Copy)]
struct Arguments {
    /// `n`, `nnz`, `block_dimx` and `block_dimy`.
    sizes: [c_int; 4],
    offsets: Array<u32>,
    columns: Array<u32>,
    data: Array,
    diagonal: Array,
}

/// A rank's rows on the device, unchecked.
pub(crate) struct Rows {
    pub(crate) offsets: Buffer<u32>,
    pub(crate) columns: Columns,
    pub(crate) values: Buffer<f64>,
    pub(crate) blocks: Blocks,
    /// Whether `block_format` tells the order of the values. A file names each value's row and column instead.
    pub(crate) has_block_format: bool,
}

impl Arguments {
    fn import(&self, matrix: &Matrix, is_wide: bool) -> Result<Rows> {
        let Place { device, mode, .. } = &matrix.place;
        let [n, nnz, width, height] = self.sizes;
        let (rows, entries, has_diagonal) = (count("n", n)?, count("nnz", nnz)?, !self.diagonal.is_null());
        ensure_input!(width == height && width > 0, "the blocks are {width} x {height}; give square ones, or 1 x 1");
        let (size, area) = (width as usize, width as u64 * width as u64);
        let listed = area.saturating_mul(entries as u64);
        let diagonal = if has_diagonal { area.saturating_mul(rows as u64) } else { 0 };
        let (total, listed) = (checked_entries(listed.saturating_add(diagonal))?, listed as usize);

        let offsets =
            if rows == 0 { Buffer::zeros(device, 1) } else { self.offsets.import(device, "row_ptrs", rows + 1) }?;
        let words = self.columns.import(device, "col_indices", if is_wide { 2 * entries } else { entries })?;
        let mut values = self.data.import_reals(device, "data", listed, mode.has_single_matrix)?;
        if has_diagonal {
            let diagonal = self.diagonal.import_reals(device, "diag_data", total - listed, mode.has_single_matrix)?;
            let mut with_diagonal = Buffer::zeros(device, total)?;
            with_diagonal.copy_from(0, &values, 0..listed)?;
            with_diagonal.copy_from(listed, &diagonal, 0..diagonal.len())?;
            values = with_diagonal;
        }
        Ok(Rows {
            offsets,
            columns: Columns { words, is_wide },
            values,
            blocks: Blocks { size, has_diagonal, is_transposed: matrix.has_blocks_by_columns },
            has_block_format: size > 1,
        })
    }
}

impl Matrix {
    /// Gives a matrix the `rows` of these ranks. If any fails, the matrix is empty on all.
    pub(crate) fn upload(
        handles: &Handles,
        handle: Handle,
        comm: &Comm,
        rows: impl FnOnce(&Self) -> Result<Rows>,
        numbering: impl FnOnce(&Self, &Layout) -> Result<Numbering>,
    ) -> Result<()> {
        let matrix = handles.get::<Self>(handle).inspect(|matrix| {
            let matrix = &mut *matrix.borrow_mut();
            (matrix.contents, matrix.comm) = (Err(not_uploaded()), Some(comm.clone()));
            matrix.place.resources.is_distributed.update(|is_distributed| is_distributed || comm.size() > 1);
        });
        let contents = comm.together(|| {
            let matrix = matrix.clone()?;
            let matrix = &mut *matrix.borrow_mut();
            let rows = rows(matrix).map_err(|error| on_rank(comm, error))?;
            let entries = rows.columns.entries();
            matrix.shape = Shape { rows: rows.offsets.len() - 1, entries, block_size: rows.blocks.size };
            matrix.has_block_format = rows.has_block_format;
            let layout = Layout::new(comm, matrix.shape.rows)?;
            matrix.contents_of(rows, &layout, &numbering(matrix, &layout)?)
        })?;
        if let Err(fault) = &contents {
            log::complain(format!("warning: {fault}"));
        }
        matrix?.borrow_mut().contents = contents.map(Rc::new);
        Ok(())
    }

    /// AMGX takes a local matrix that is not square or has no entries, and fails only on its use.
    /// Such a fault is the inner error, which is kept until then.
    fn contents_of(&self, rows: Rows, layout: &Layout, numbering: &Numbering) -> Result<Result<Contents>> {
        let (Rows { offsets, columns, values, blocks, .. }, device, comm) = (rows, &self.place.device, layout.comm());
        let (size, block_size) = (layout.global_len(), blocks.size);
        ensure_input!(size > 0, "n is 0 on every rank; a matrix has at least one row");
        let largest = comm.all_reduce(block_size, Ord::max)?;
        ensure_input!(block_size == largest, "the blocks have {block_size} rows on one rank and {largest} on another");
        let is_local = matches!(numbering, Numbering::Local(_)) && self.maps.is_none();
        if is_local && !blocks.has_diagonal && has_no_entries(&offsets)? {
            return Ok(Err(Error::Input("the matrix cannot be solved, as row_ptrs gives it no entries".into())));
        }

        let own = numbering.own(layout);
        let user_rows = own.listed.iter().flat_map(|&(id, _)| id * block_size as u64..(id + 1) * block_size as u64);
        let user_rows = Vec::from_iter(user_rows);
        let compressed = Compressed::new(device, comm, offsets, columns, own)?;
        let ghost_ids = match numbering.resolve(layout, compressed.ghosts()) {
            Ok(ids) => ids,
            Err(column) => {
                let (entry, row) = compressed.find(column)?;
                let cure = match numbering {
                    _ if is_local => {
                        "for global columns call AMGX_matrix_upload_all_global, and for those of a halo call \
                         AMGX_matrix_comm_from_maps_one_ring before the upload"
                    }
                    Numbering::Local(_) => "a column must be one of the rank's rows, or be in one of its recv_maps",
                    _ => "columns are global, count from 0, and have 64 bits unless the call says 32",
                };
                let fault = format!("entry {entry}, in local row {row}, has the column {column}, out of range");
                let error = on_rank(comm, Error::Input(format!("{fault} for {size} rows; {cure}")));
                return if is_local && column > 0 { Ok(Err(error)) } else { Err(error) };
            }
        };
        let with_diagonal = blocks.has_diagonal.then(|| values.try_clone()).transpose()?;
        let (pattern, matrix) = compressed.into_matrix(comm, &ghost_ids, blocks, values)?;
        // Without this wait, the last kernels would count toward the time of the caller's next call.
        if let Some(gpu) = device.gpu() {
            gpu.wait()?;
        }
        let matrix = if user_rows.is_empty() { matrix } else { matrix.renumbered_from(user_rows.into()) };
        Ok(Ok(Contents { matrix, pattern: Rc::new(pattern), block_size, with_diagonal }))
    }
}

/// Without maps, the matrix is this rank's alone.
fn upload_local(handles: &Handles, handle: Handle, arguments: Arguments) -> Result<()> {
    let comm = match handles.get::<Matrix>(handle) {
        Ok(matrix) => {
            matrix.borrow().maps.as_ref().map_or_else(Comm::alone, |_| matrix.borrow().place.resources.comm.clone())
        }
        Err(_) => handles.ranks_meant_by(&[handle]),
    };
    let numbering = |matrix: &Matrix, rows: &Layout| {
        matrix.maps.as_ref().map_or(Ok(HashMap::new()), |maps| maps.halo_ids(rows)).map(Numbering::Local)
    };
    Matrix::upload(handles, handle, &comm, |matrix| arguments.import(matrix, false), numbering)
}

fn upload_global(
    handles: &Handles,
    handle: Handle,
    n_global: c_int,
    arguments: Arguments,
    distribution: Result<Distribution>,
) -> Result<()> {
    let own = handles.get::<Matrix>(handle).ok().map(|matrix| matrix.borrow().place.resources.clone());
    let resources = own.as_ref().or(handles.meant_by(&[handle]));
    let comm = resources.map_or_else(Comm::alone, |resources| resources.comm.clone());
    let rows = |matrix: &Matrix| arguments.import(matrix, !distribution.clone()?.is_narrow);
    Matrix::upload(handles, handle, &comm, rows, |_, rows| distribution.clone()?.numbering(rows, n_global))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_upload_all(
    matrix: Handle,
    n: c_int,
    nnz: c_int,
    block_dimx: c_int,
    block_dimy: c_int,
    offsets: Array<u32>,
    columns: Array<u32>,
    data: Array,
    diagonal: Array,
) -> Code {
    let arguments = Arguments { sizes: [n, nnz, block_dimx, block_dimy], offsets, columns, data, diagonal };
    call("AMGX_matrix_upload_all", matrix, |handles| Ok(upload_local(handles, matrix, arguments)?))
}

/// An upload with global columns. `$partition` makes a [`Distribution`] of the last arguments.
macro_rules! global_upload {
    ($name:ident($($last:tt: $type:ty),*), $partition:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            matrix: Handle,
            n_global: c_int,
            n: c_int,
            nnz: c_int,
            block_dimx: c_int,
            block_dimy: c_int,
            offsets: Array<u32>,
            columns: Array<u32>,
            data: Array,
            diagonal: Array,
            $($last: $type),*
        ) -> Code {
            let arguments = Arguments { sizes: [n, nnz, block_dimx, block_dimy], offsets, columns, data, diagonal };
            call(stringify!($name), matrix, |handles| {
                let distribution = $partition(&*handles);
                Ok(upload_global(handles, matrix, n_global, arguments, distribution)?)
            })
        }
    };
}

fn by_owners(owners: Array<c_int>, is_narrow: bool) -> Result<Distribution> {
    Ok(Distribution { owners: Some(owners).filter(|owners| !owners.is_null()), offsets: None, is_narrow })
}

global_upload!(AMGX_matrix_upload_all_global(_: c_int, _: c_int, owners: Array<c_int>), |_| by_owners(owners, false));
global_upload!(AMGX_matrix_upload_all_global_32(_: c_int, _: c_int, owners: Array<c_int>), |_| by_owners(owners, true));
global_upload!(AMGX_matrix_upload_distributed(distribution: Handle), |handles: &Handles| {
    handles.get::<Distribution>(distribution).map(|distribution| *distribution.borrow())
});
