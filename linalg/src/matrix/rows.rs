//! Rows on their way between ranks, with global columns.

use halogrid_comm::{Halo, Result, Scatter};
use rayon::prelude::*;

use crate::Csr;
use crate::cpu::CHUNK;
use crate::cpu::blocks::{Block, fill_blocks, join};

pub(crate) type GlobalRows = Block<u64>;

impl GlobalRows {
    /// `halo` numbers the columns of `rows`.
    pub(super) fn download(rows: &Csr, halo: &Halo) -> Result<Self> {
        Ok(Self {
            ends: rows.offsets.download()?[1..].iter().map(|&end| end as usize).collect(),
            columns: rows.columns.download()?.into_par_iter().with_min_len(CHUNK).map(|slot| halo.id(slot)).collect(),
            values: rows.values.download()?,
        })
    }

    pub(super) fn append(&mut self, more: Self) {
        self.ends.extend(more.ends.iter().map(|end| self.values.len() + end));
        self.columns.extend(more.columns);
        self.values.extend(more.values);
    }

    /// The rows of the ghosts of `halo`, given that these are the rows of its shared slots.
    pub(super) fn exchange(&self, halo: &Halo) -> Result<Self> {
        let Scatter { comm, outgoing, incoming, .. } = halo.scatter();
        for (rank, part) in &outgoing.parts {
            let entries = self.span(part.start).start..self.ends[part.end - 1];
            comm.send_slice(*rank, &Vec::from_iter(self.ends[part.clone()].iter().map(|end| end - entries.start)))?;
            comm.send_slice(*rank, &self.columns[entries.clone()])?;
            comm.send_slice(*rank, &self.values[entries])?;
        }
        let mut arrived = Self::default();
        for &(rank, _) in &incoming.parts {
            let (ends, columns) = (comm.receive_vec(rank)?, comm.receive_vec(rank)?);
            arrived.append(Self { ends, columns, values: comm.receive_vec(rank)? });
        }
        if incoming.indices.is_sorted() {
            return Ok(arrived);
        }
        let (mut arrivals, mut rows) = (vec![0; incoming.indices.len()], Self::default());
        incoming.indices.iter().enumerate().for_each(|(arrival, &ghost)| arrivals[ghost as usize] = arrival);
        arrivals.into_iter().for_each(|arrival| rows.push_row(arrived.row(arrival)));
        Ok(rows)
    }

    /// With the slots of `halo` as columns, and without the entries that have none.
    pub(super) fn within(&self, halo: &Halo) -> Result<Csr> {
        let blocks = fill_blocks(
            self.ends.len(),
            || (),
            |(), row, block| {
                block.push_row(self.row(row).filter_map(|(id, value)| Some((halo.slot(id)?, value))));
            },
        );
        join(blocks, halo.slots())
    }
}

/// Rows of other ranks, if there are any, and the `known` columns followed by their new ones.
pub(super) fn with_slots(rows: &GlobalRows, known: &Halo) -> Result<(Option<Csr>, Halo)> {
    let ids = rows.columns.par_iter().with_min_len(CHUNK).copied();
    let new: Vec<u64> = ids.filter(|&id| known.slot(id).is_none()).collect();
    let columns = Halo::covering(known.layout(), known.ghosts().iter().copied().chain(new))?;
    Ok(((!rows.ends.is_empty()).then(|| rows.within(&columns)).transpose()?, columns))
}
