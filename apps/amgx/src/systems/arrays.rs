//! Reading a system into arrays that the caller uploads itself, and then frees.

use std::ffi::c_int;

use halogrid::Result;

use super::part::{Part, Partition, Whole};
use super::read_whole;
use crate::call::{Code, Outcome, call};
use crate::handles::{Handle, Handles};
use crate::matrix::{Maps, Neighbour};
use crate::pointers::{Array, Out, Text};
use crate::resources::Mode;

/// The first ten arguments of both readers.
struct Results {
    /// `n`, `nnz`, `block_dimx` and `block_dimy`.
    sizes: [Out<c_int>; 4],
    offsets: Out<Array<c_int>>,
    columns: Out<Array>,
    /// `data`, `diag_data`, `rhs` and `sol`.
    reals: [Out<Array>; 4],
}

impl Results {
    /// The diagonal stays among the entries.
    fn set<I: Copy>(&self, part: &Part, columns: &[I], mode: Mode) -> Result<()> {
        let Part { block_size, offsets, values, rhs, guess, .. } = part;
        let sizes = [offsets.len() - 1, columns.len(), *block_size, *block_size];
        self.sizes.iter().zip(sizes).try_for_each(|(out, size)| out.set(size as c_int))?;
        self.offsets.set(Array::allocated(offsets)?)?;
        self.columns.set(Array::allocated(columns)?.cast())?;
        let reals = |values: &[f64], is_single| match is_single {
            true => Array::allocated(&Vec::from_iter(values.iter().map(|&value| value as f32))).map(Array::cast),
            false => Array::allocated(values).map(Array::cast),
        };
        let [data, diagonal, b, x] = &self.reals;
        data.set(reals(values, mode.has_single_matrix)?)?;
        diagonal.set(Array::NULL)?;
        b.set(reals(rhs, mode.has_single_vectors)?)?;
        x.set(reals(guess, mode.has_single_vectors)?)
    }
}

fn read(handles: &Handles, resources: Handle, file: &Text, partition: Partition) -> Outcome<(Whole, Part)> {
    let resources = handles.resources(resources)?;
    read_whole(&resources, &resources.comm, file, Some(partition))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_read_system_global(
    n: Out<c_int>,
    nnz: Out<c_int>,
    block_dimx: Out<c_int>,
    block_dimy: Out<c_int>,
    offsets: Out<Array<c_int>>,
    columns: Out<Array>,
    data: Out<Array>,
    diagonal: Out<Array>,
    rhs: Out<Array>,
    guess: Out<Array>,
    resources: Handle,
    mode: c_int,
    file: Text,
    _halo_depth: c_int,
    parts: c_int,
    sizes: Array<c_int>,
    length: c_int,
    owners: Array<c_int>,
) -> Code {
    let results =
        Results { sizes: [n, nnz, block_dimx, block_dimy], offsets, columns, reals: [data, diagonal, rhs, guess] };
    call("AMGX_read_system_global", resources, |handles| {
        let (_, part) = read(handles, resources, &file, Partition { parts, sizes, length, owners })?;
        Ok(results.set(&part, &part.columns, Mode::new(mode)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_read_system_maps_one_ring(
    n: Out<c_int>,
    nnz: Out<c_int>,
    block_dimx: Out<c_int>,
    block_dimy: Out<c_int>,
    offsets: Out<Array<c_int>>,
    columns: Out<Array>,
    data: Out<Array>,
    diagonal: Out<Array>,
    rhs: Out<Array>,
    guess: Out<Array>,
    neighbour_count: Out<c_int>,
    neighbours: Out<Array<c_int>>,
    send_sizes: Out<Array<c_int>>,
    send_maps: Out<Array<Array<c_int>>>,
    receive_sizes: Out<Array<c_int>>,
    receive_maps: Out<Array<Array<c_int>>>,
    resources: Handle,
    mode: c_int,
    file: Text,
    _halo_depth: c_int,
    parts: c_int,
    sizes: Array<c_int>,
    length: c_int,
    owners: Array<c_int>,
) -> Code {
    let results =
        Results { sizes: [n, nnz, block_dimx, block_dimy], offsets, columns, reals: [data, diagonal, rhs, guess] };
    call("AMGX_read_system_maps_one_ring", resources, |handles| {
        let (whole, part) = read(handles, resources, &file, Partition { parts, sizes, length, owners })?;
        let (Maps(maps), local) = whole.maps();
        results.set(&part, &Vec::from_iter(part.columns.iter().map(|&id| local[&(id as usize)])), Mode::new(mode)?)?;
        neighbour_count.set(maps.len() as c_int)?;
        neighbours.set(Array::allocated(&Vec::from_iter(maps.keys().map(|&rank| rank as c_int)))?)?;
        let set = |sizes: Out<_>, lists: Out<_>, list: fn(&Neighbour) -> &[c_int]| {
            sizes.set(Array::allocated(&Vec::from_iter(maps.values().map(|maps| list(maps).len() as c_int)))?)?;
            lists.set(Array::allocated(&maps.values().map(list).map(Array::allocated).collect::<Result<Vec<_>>>()?)?)
        };
        set(send_sizes, send_maps, |maps| &maps.sent)?;
        Ok(set(receive_sizes, receive_maps, |maps| &maps.received)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_free_system_maps_one_ring(
    offsets: Array,
    columns: Array,
    data: Array,
    diagonal: Array,
    rhs: Array,
    guess: Array,
    neighbour_count: c_int,
    neighbours: Array,
    send_sizes: Array,
    send_maps: Array<Array>,
    receive_sizes: Array,
    receive_maps: Array<Array>,
) -> Code {
    call("AMGX_free_system_maps_one_ring", Handle::NULL, |_| {
        for maps in [send_maps, receive_maps].into_iter().filter(|maps| !maps.is_null()) {
            maps.arrays("the list of maps", neighbour_count.max(0) as usize)?.into_iter().for_each(Array::free);
            maps.free();
        }
        let arrays = [offsets, columns, data, diagonal, rhs, guess, neighbours, send_sizes, receive_sizes];
        arrays.into_iter().for_each(Array::free);
        Ok(())
    })
}
