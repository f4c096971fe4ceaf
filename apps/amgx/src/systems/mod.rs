//! Whole systems: read from files, generated, or written.

mod arrays;
mod part;
mod poisson;

use std::ffi::c_int;
use std::rc::Rc;

use halogrid::io::market;
use halogrid::linalg::Buffer;
use halogrid::linalg::compressed::{Blocks, Columns};
use halogrid::{Comm, Layout, Result};

use self::part::{Part, Partition, Whole};
use crate::call::{Code, Outcome, call};
use crate::config::DEFAULT;
use crate::distribution::Numbering;
use crate::handles::{Handle, Handles};
use crate::matrix::{Matrix, Rows};
use crate::pointers::{Array, Text};
use crate::resources::Resources;
use crate::vector::Vector;

/// A matrix, a right-hand side and a solution. Those that are `NULL` are left out.
type System = [Handle; 3];

fn read_whole(resources: &Resources, comm: &Comm, file: &Text, partition: Option<Partition>) -> Outcome<(Whole, Part)> {
    let system =
        comm.together(|| Whole::read(file.path()?, &resources.config)).map_err(|e| Code::IoError.because(e))?;
    Ok(comm.together(|| Whole::new(system, comm, partition).and_then(|whole| whole.part().map(|part| (whole, part))))?)
}

fn resources_of(handles: &Handles, system: System) -> Outcome<Rc<Resources>> {
    let resources = handles.meant_by(&system).cloned();
    resources.ok_or_else(|| Code::BadParameters.because("no handle is valid; call AMGX_matrix_create"))
}

/// Refuses a system that is partly on the host and partly on a GPU.
fn ensure_same_memory(handles: &Handles, [matrix, b, x]: System) -> Result<()> {
    let of_matrix = handles.get::<Matrix>(matrix).map(|matrix| matrix.borrow().place.clone());
    let of_vector = |vector| handles.get::<Vector>(vector).map(|vector| vector.borrow().place.clone());
    let places = Vec::from_iter([of_matrix, of_vector(b), of_vector(x)].into_iter().flatten());
    places.windows(2).try_for_each(|pair| pair[0].ensure_same_memory(&pair[1], "a vector"))
}

fn fill(handles: &Handles, system: System, comm: &Comm, part: Part, owners: Option<Vec<c_int>>) -> Result<()> {
    let (Part { block_size, offsets, columns, values, rhs, guess }, [matrix, b, x]) = (part, system);
    let rows = |matrix: &Matrix| {
        let device = &matrix.place.device;
        Ok(Rows {
            offsets: Buffer::upload(device, bytemuck::cast_slice(&offsets))?,
            columns: Columns { words: Buffer::upload(device, bytemuck::cast_slice(&columns))?, is_wide: true },
            values: Buffer::upload(device, &values)?,
            blocks: Blocks { size: block_size, ..Blocks::NONE },
            has_block_format: false,
        })
    };
    if matrix != Handle::NULL {
        Matrix::upload(handles, matrix, comm, rows, |_, rows: &Layout| Numbering::of_owners(rows, owners))?;
    }
    comm.together(|| {
        ensure_same_memory(handles, system)?;
        for (vector, values) in [(b, rhs), (x, guess)].into_iter().filter(|(vector, _)| *vector != Handle::NULL) {
            let vector = handles.get::<Vector>(vector)?;
            let values = Buffer::upload(&vector.borrow().place.device, &values)?;
            vector.borrow_mut().set(values, block_size);
        }
        Ok(())
    })
}

/// Without a partition, this rank gets the whole system for itself.
fn read(handles: &Handles, system: System, file: &Text, partition: Option<Partition>) -> Outcome {
    let resources = resources_of(handles, system)?;
    let comm = partition.map_or_else(Comm::alone, |_| resources.comm.clone());
    let (Whole { owners, .. }, part) = read_whole(&resources, &comm, file, partition)?;
    Ok(fill(handles, system, &comm, part, Some(owners))?)
}

fn write(handles: &Handles, system @ [_, b, x]: System, file: &Text) -> Outcome {
    if resources_of(handles, system)?.config.word(DEFAULT, "matrix_writer") == Some("BINARY") {
        return Err(Code::NotImplemented.because("AMGX's binary files are not offered; use matrix_writer=matrixmarket"));
    }
    let (a, block_size, [b, x]) = Matrix::together(handles, &system, |matrix| {
        let (a, place) = (matrix.contents()?, &matrix.place);
        let download = |vector, what| {
            let download = || handles.get::<Vector>(vector)?.borrow().values_for(what, place, a.rows())?.download();
            (vector != Handle::NULL).then(download).transpose()
        };
        Ok((a.matrix.download()?, a.block_size, [download(b, "rhs")?, download(x, "sol")?]))
    })?;
    let written = a
        .row_layout()
        .comm()
        .together(|| market::write_system(file.path()?, &a, block_size, [b.as_deref(), x.as_deref()]));
    written.map_err(|error| Code::IoError.because(error))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_read_system(matrix: Handle, rhs: Handle, solution: Handle, file: Text) -> Code {
    call("AMGX_read_system", matrix, |handles| read(handles, [matrix, rhs, solution], &file, None))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_read_system_distributed(
    matrix: Handle,
    rhs: Handle,
    solution: Handle,
    file: Text,
    _halo_depth: c_int,
    parts: c_int,
    sizes: Array<c_int>,
    length: c_int,
    owners: Array<c_int>,
) -> Code {
    call("AMGX_read_system_distributed", matrix, |handles| {
        read(handles, [matrix, rhs, solution], &file, Some(Partition { parts, sizes, length, owners }))
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_write_system(matrix: Handle, rhs: Handle, solution: Handle, file: Text) -> Code {
    call("AMGX_write_system", matrix, |handles| write(handles, [matrix, rhs, solution], &file))
}

/// A matrix knows its partition, so the arguments after these are not needed.
#[unsafe(no_mangle)]
extern "C" fn AMGX_write_system_distributed(matrix: Handle, rhs: Handle, solution: Handle, file: Text) -> Code {
    call("AMGX_write_system_distributed", matrix, |handles| write(handles, [matrix, rhs, solution], &file))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_generate_distributed_poisson_7pt(
    matrix: Handle,
    rhs: Handle,
    solution: Handle,
    _halo_depth: c_int,
    _rings: c_int,
    nx: c_int,
    ny: c_int,
    nz: c_int,
    px: c_int,
    py: c_int,
    pz: c_int,
) -> Code {
    call("AMGX_generate_distributed_poisson_7pt", matrix, |handles| {
        let system = [matrix, rhs, solution];
        let comm = &resources_of(handles, system)?.comm.clone();
        let part = comm.together(|| poisson::part(comm, [nx, ny, nz], [px, py, pz]))?;
        Ok(fill(handles, system, comm, part, None)?)
    })
}
