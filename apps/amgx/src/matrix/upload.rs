//! Uploading a rank's rows, with local or with global columns.

use std::collections::HashMap;
use std::ffi::c_int;
use std::rc::Rc;

use halogrid_comm::{Comm, Error, Layout, Result, ensure_input};
use halogrid_linalg::arrays::{Blocks, Columns, Compressed, on_rank};
use halogrid_linalg::backend::Counted;
use halogrid_linalg::checked_entries;

use super::{Contents, Matrix, Shape, copied, not_uploaded};
use crate::call::{Code, call};
use crate::distribution::{Distribution, Numbering};
use crate::handles::{Handle, Handles, on_device};
use crate::log;
use crate::pointers::{Array, count};
use crate::resources::{Engine, Place};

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
pub(crate) struct Rows<B: Engine> {
    pub(crate) offsets: B::Buffer<u32>,
    pub(crate) columns: Columns<B>,
    pub(crate) values: B::Buffer<f64>,
    pub(crate) blocks: Blocks,
    /// Whether `block_format` tells the order of the values. A file names each value's row and column instead.
    pub(crate) has_block_format: bool,
}

impl Arguments {
    fn import<B: Engine>(&self, matrix: &Matrix<B>, is_wide: bool) -> Result<Rows<B>> {
        let Place { backend, mode, .. } = &matrix.place;
        let [n, nnz, width, height] = self.sizes;
        let (rows, entries, has_diagonal) = (count("n", n)?, count("nnz", nnz)?, !self.diagonal.is_null());
        ensure_input!(width == height && width > 0, "the blocks are {width} x {height}; give square ones, or 1 x 1");
        let (size, area) = (width as usize, width as u64 * width as u64);
        let [listed, diagonal] =
            [entries, rows * usize::from(has_diagonal)].map(|blocks| area.saturating_mul(blocks as u64));
        let (total, listed) = (checked_entries(listed.saturating_add(diagonal))?, listed as usize);

        let offsets = if rows == 0 { backend.zeros(1) } else { self.offsets.import(backend, "row_ptrs", rows + 1) }?;
        let words = self.columns.import(backend, "col_indices", entries << u8::from(is_wide))?;
        let mut values = self.data.import_reals(backend, "data", listed, mode.has_single_matrix)?;
        if has_diagonal {
            let diagonal = self.diagonal.import_reals(backend, "diag_data", total - listed, mode.has_single_matrix)?;
            let mut both = backend.zeros(total)?;
            backend.copy(&values, 0..listed, &mut both, 0)?;
            backend.copy(&diagonal, 0..total - listed, &mut both, listed)?;
            values = both;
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

impl<B: Engine> Matrix<B> {
    /// Gives a matrix the `rows` of these ranks. If any fails, the matrix is empty on all.
    pub(crate) fn upload(
        handles: &Handles,
        handle: Handle,
        comm: &Comm,
        rows: impl FnOnce(&Self) -> Result<Rows<B>>,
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
            let entries = rows.columns.words.count() >> u8::from(rows.columns.is_wide);
            matrix.shape = Shape { rows: rows.offsets.count() - 1, entries, block_size: rows.blocks.size };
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
    /// So here too that is the inner error.
    fn contents_of(&self, rows: Rows<B>, layout: &Layout, numbering: &Numbering) -> Result<Result<Contents<B>>> {
        let (Rows { offsets, columns, values, blocks, .. }, backend, comm) = (rows, &self.place.backend, layout.comm());
        let (size, block_size) = (layout.global_len(), blocks.size);
        ensure_input!(size > 0, "n is 0 on every rank; a matrix has at least one row");
        let largest = comm.all_reduce(block_size, Ord::max)?;
        ensure_input!(block_size == largest, "the blocks have {block_size} rows on one rank and {largest} on another");
        let is_local = matches!(numbering, Numbering::Local(_)) && self.maps.is_none();
        if is_local && !blocks.has_diagonal && backend.offsets_are_sound(&offsets, 0)? {
            return Ok(Err(Error::Input("the matrix cannot be solved, as row_ptrs gives it no entries".into())));
        }

        let own = numbering.own(layout);
        let user_rows = own.listed.iter().flat_map(|&(id, _)| id * block_size as u64..(id + 1) * block_size as u64);
        let user_rows = Vec::from_iter(user_rows);
        let compressed = Compressed::new(backend, comm, offsets, columns, own)?;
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
        let both = blocks.has_diagonal.then(|| copied(backend, &values)).transpose()?;
        let (pattern, matrix) = compressed.into_matrix(comm, &ghost_ids, blocks, values)?;
        // The next call is not to be charged with the last kernels.
        backend.synchronize()?;
        let matrix = if user_rows.is_empty() { matrix } else { matrix.renumbered_from(user_rows.into()) };
        Ok(Ok(Contents { matrix, pattern: Rc::new(pattern), block_size, both }))
    }
}

/// Without maps, the matrix is this rank's alone.
fn upload_local<B: Engine>(handles: &Handles, handle: Handle, arguments: Arguments) -> Result<()> {
    let comm = match handles.get::<Matrix<B>>(handle) {
        Ok(matrix) => {
            matrix.borrow().maps.as_ref().map_or_else(Comm::alone, |_| matrix.borrow().place.resources.comm.clone())
        }
        Err(_) => handles.ranks_meant_by(&[handle]),
    };
    let numbering = |matrix: &Matrix<B>, rows: &Layout| {
        matrix.maps.as_ref().map_or(Ok(HashMap::new()), |maps| maps.halo_ids(rows)).map(Numbering::Local)
    };
    Matrix::upload(handles, handle, &comm, |matrix| arguments.import(matrix, false), numbering)
}

fn upload_global<B: Engine>(
    handles: &Handles,
    handle: Handle,
    n_global: c_int,
    arguments: Arguments,
    distribution: Result<Distribution>,
) -> Result<()> {
    let own = handles.get::<Matrix<B>>(handle).ok().map(|matrix| matrix.borrow().place.resources.clone());
    let resources = own.as_ref().or(handles.meant_by(&[handle]));
    let comm = resources.map_or_else(Comm::alone, |resources| resources.comm.clone());
    let rows = |matrix: &Matrix<B>| arguments.import(matrix, !distribution.clone()?.is_narrow);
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
    call("AMGX_matrix_upload_all", matrix, |handles| {
        Ok(on_device!(matrix.is_on_gpu(), upload_local(handles, matrix, arguments))?)
    })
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
                Ok(on_device!(matrix.is_on_gpu(), upload_global(handles, matrix, n_global, arguments, distribution))?)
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
