//! Halos that callers build themselves. They only serve to find out what the columns beyond `n` mean.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_int;

use halogrid::{Layout, Result, ensure_input};

use super::Matrix;
use crate::call::{Code, call};
use crate::handles::{Handle, Handles};
use crate::pointers::{Array, count};

/// By the neighbour's rank.
#[derive(Default)]
pub(crate) struct Maps(pub(crate) BTreeMap<usize, Neighbour>);

#[derive(Default)]
pub(crate) struct Neighbour {
    /// This rank's rows that the neighbour uses.
    pub(crate) sent: Vec<c_int>,
    /// This rank's columns for the rows that the neighbour sends, in the same order.
    pub(crate) received: Vec<c_int>,
}

impl Maps {
    /// Our id for each column of the halo. Collective.
    pub(super) fn halo_ids(&self, rows: &Layout) -> Result<HashMap<i64, u64>> {
        let (comm, own) = (rows.comm(), rows.owned_len());
        let (rank, mut outgoing) = (comm.rank(), Vec::new());
        for (&to, Neighbour { sent, received }) in &self.0 {
            ensure_input!(to < comm.size(), "rank {rank} has the neighbor {to}, but there are {} ranks", comm.size());
            ensure_input!(
                sent.iter().all(|&row| (row as usize) < own)
                    && received.iter().all(|&column| i64::from(column) >= own as i64),
                "on rank {rank}, the send map for rank {to} must hold rows below {own}, \
                 and the receive map columns from there"
            );
            outgoing.push((to, Vec::from_iter(sent.iter().map(|&row| rows.owned().start + row as u64))));
        }
        let (incoming, mut ids) = (BTreeMap::from_iter(comm.exchange(outgoing)?), HashMap::new());
        for (from, Neighbour { received, .. }) in &self.0 {
            let sent = incoming.get(from).map_or(&[][..], Vec::as_slice);
            let (expected, given) = (received.len(), sent.len());
            ensure_input!(
                expected == given,
                "the maps of rank {rank} expect {expected} rows of rank {from}, which sends {given}"
            );
            ids.extend(received.iter().map(|&column| i64::from(column)).zip(sent.iter().copied()));
        }
        Ok(ids)
    }

    /// `maps` gives the two maps of the neighbour at a place in the list.
    fn new(neighbours: c_int, ranks: Array<c_int>, maps: impl Fn(usize) -> Result<[Vec<c_int>; 2]>) -> Result<Self> {
        let mut all = Self::default();
        for (place, rank) in ranks.to_vec("neighbors", count("num_neighbors", neighbours)?)?.into_iter().enumerate() {
            let (neighbour, [sent, received]) = (all.0.entry(count("a neighbor", rank)?).or_default(), maps(place)?);
            neighbour.sent.extend(sent);
            neighbour.received.extend(received);
        }
        Ok(all)
    }
}

/// Collective, as the upload that follows would leave the other ranks waiting for one that failed here.
fn set(handles: &Handles, matrix: Handle, maps: Result<Maps>) -> Result<()> {
    let resources = handles.meant_by(&[matrix]).inspect(|resources| resources.is_distributed.set(true));
    let check = || Ok((handles.get::<Matrix>(matrix)?, maps?));
    let (matrix, maps) = match resources {
        Some(resources) => resources.comm.together(check),
        None => check(),
    }?;
    matrix.borrow_mut().maps = Some(maps);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_comm_from_maps_one_ring(
    matrix: Handle,
    _halo_depth: c_int,
    neighbours: c_int,
    ranks: Array<c_int>,
    send_sizes: Array<c_int>,
    send_maps: Array<Array<c_int>>,
    receive_sizes: Array<c_int>,
    receive_maps: Array<Array<c_int>>,
) -> Code {
    let map = |sizes: Array<c_int>, maps: Array<Array<c_int>>, place: usize| {
        let size = count("the size of a map", sizes.to_vec("the maps' sizes", place + 1)?[place])?;
        maps.arrays("the list of maps", place + 1)?[place].to_vec("a map", size)
    };
    call("AMGX_matrix_comm_from_maps_one_ring", matrix, |handles| {
        let both = |place| Ok([map(send_sizes, send_maps, place)?, map(receive_sizes, receive_maps, place)?]);
        Ok(set(handles, matrix, Maps::new(neighbours, ranks, both))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_matrix_comm_from_maps(
    matrix: Handle,
    _halo_depth: c_int,
    rings: c_int,
    neighbours: c_int,
    ranks: Array<c_int>,
    send_offsets: Array<c_int>,
    send_maps: Array<c_int>,
    receive_offsets: Array<c_int>,
    receive_maps: Array<c_int>,
) -> Code {
    let map = |offsets: Array<c_int>, maps: Array<c_int>, place: usize| {
        ensure_input!(rings <= 1, "num_import_rings is {rings}; give one ring");
        let offsets = offsets.to_vec("the maps' offsets", place + 2)?;
        let (start, end) = (count("an offset", offsets[place])?, count("an offset", offsets[place + 1])?);
        ensure_input!(start <= end, "the maps' offsets fall from {start} to {end}");
        Ok(maps.to_vec("the maps", end)?.split_off(start))
    };
    call("AMGX_matrix_comm_from_maps", matrix, |handles| {
        let both = |place| Ok([map(send_offsets, send_maps, place)?, map(receive_offsets, receive_maps, place)?]);
        Ok(set(handles, matrix, Maps::new(neighbours, ranks, both))?)
    })
}
