//! What the caller's column ids mean. Our own ids number the rows of rank 0, then those of rank 1, and so on.

use std::collections::HashMap;
use std::ffi::c_int;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use halogrid::linalg::compressed::ColumnMap;
use halogrid::{Error, Layout, Result, ensure_input};

use crate::call::{Code, call};
use crate::handles::{Handle, Object};
use crate::pointers::{Array, Out};

/// How the caller says who owns which rows. The arrays are read when a matrix is uploaded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Distribution {
    pub(crate) owners: Option<Array<c_int>>,
    pub(crate) offsets: Option<Array>,
    pub(crate) is_narrow: bool,
}

impl Object for Distribution {
    const KIND: &str = "distribution";
}

pub(crate) enum Numbering {
    /// The ids are ours.
    InOrder,
    /// The owner of each row. A rank has its rows in the order of their ids.
    Scattered(Vec<c_int>),
    /// A rank's rows count from 0; these are our ids of its other columns.
    Local(HashMap<i64, u64>),
}

impl Distribution {
    /// Checks the partition against the rows that the ranks gave.
    pub(crate) fn numbering(&self, rows: &Layout, n_global: c_int) -> Result<Numbering> {
        let (comm, size) = (rows.comm(), rows.global_len());
        ensure_input!(
            i64::from(n_global) == size as i64,
            "n_global is {n_global}, but the ranks give {size} rows in all"
        );
        if let Some(offsets) = self.offsets {
            let (name, count) = ("partition_data", comm.size() + 1);
            let given = match self.is_narrow {
                true => offsets.cast::<i32>().to_vec(name, count)?.into_iter().map(i64::from).collect(),
                false => offsets.cast::<i64>().to_vec(name, count)?,
            };
            for rank in 0..comm.size() {
                let (said, actual) = (given[rank]..given[rank + 1], rows.range_of(rank));
                ensure_input!(
                    (said.start as u64..said.end as u64) == actual,
                    "the partition offsets give rank {rank} the rows {said:?}, but the ranks' n give it {actual:?}; \
                     offsets have {} bits, like the columns",
                    if self.is_narrow { 32 } else { 64 }
                );
            }
        }
        let owners = self.owners.map(|owners| owners.to_vec("partition_vector", size as usize)).transpose()?;
        Numbering::of_owners(rows, owners)
    }
}

impl Numbering {
    pub(crate) fn of_owners(rows: &Layout, owners: Option<Vec<c_int>>) -> Result<Self> {
        let (comm, owners) = (rows.comm(), owners.map(|owners| Self::checked(rows, owners)).transpose()?);
        let scattered = owners.filter(|owners| !owners.is_sorted());
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&scattered);
        let agree = comm.all_reduce(Some(digest), |a, b| a.filter(|_| a == b))?.is_some();
        ensure_input!(agree, "the ranks gave different partition vectors; give all the same owner for every row");
        Ok(scattered.map_or(Self::InOrder, Self::Scattered))
    }

    fn checked(rows: &Layout, owners: Vec<c_int>) -> Result<Vec<c_int>> {
        let mut counts = vec![0; rows.comm().size()];
        for (row, &owner) in owners.iter().enumerate() {
            let ranks = counts.len();
            *counts.get_mut(owner as usize).ok_or_else(|| {
                Error::Input(format!(
                    "the partition vector gives row {row} to rank {owner}, but there are {ranks} ranks"
                ))
            })? += 1;
        }
        for (rank, count) in counts.into_iter().enumerate() {
            let given = rows.range_of(rank).count();
            ensure_input!(count == given, "the partition vector gives rank {rank} {count} rows, but its n is {given}");
        }
        Ok(owners)
    }

    /// The caller's ids of this rank's rows.
    pub(crate) fn own(&self, rows: &Layout) -> ColumnMap {
        match self {
            Self::InOrder => ColumnMap { range: rows.owned(), ..ColumnMap::default() },
            Self::Local(_) => ColumnMap { range: 0..rows.owned_len() as u64, ..ColumnMap::default() },
            Self::Scattered(owners) => {
                let ids = (0..).zip(owners).filter(|&(_, &owner)| owner as usize == rows.comm().rank());
                ColumnMap { listed: ids.map(|(id, _)| id).zip(0..).collect(), ..ColumnMap::default() }
            }
        }
    }

    /// Our ids for ascending columns of other ranks, or the first of them that no rank has.
    pub(crate) fn resolve(&self, rows: &Layout, columns: &[i64]) -> Result<Vec<u64>, i64> {
        let mut next = Vec::from_iter((0..rows.comm().size()).map(|rank| rows.range_of(rank).start));
        let mut passed = 0;
        let resolve = |&column: &i64| match self {
            Self::Local(ids) => ids.get(&column).copied().ok_or(column),
            _ if column as u64 >= rows.global_len() => Err(column),
            Self::InOrder => Ok(column as u64),
            Self::Scattered(owners) => {
                owners[passed..column as usize].iter().for_each(|&owner| next[owner as usize] += 1);
                passed = column as usize;
                Ok(next[owners[passed] as usize])
            }
        };
        columns.iter().map(resolve).collect()
    }
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_distribution_create(out: Out<Handle>, _config: Handle) -> Code {
    call("AMGX_distribution_create", Handle::NULL, |handles| {
        out.set(Handle::NULL)?;
        Ok(out.set(handles.add(Distribution::default(), Handle::NULL))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_distribution_destroy(distribution: Handle) -> Code {
    call("AMGX_distribution_destroy", Handle::NULL, |handles| Ok(handles.remove::<Distribution>(distribution)?))
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_distribution_set_partition_data(distribution: Handle, kind: c_int, data: Array) -> Code {
    call("AMGX_distribution_set_partition_data", Handle::NULL, |handles| {
        let (distribution, data) =
            (handles.get::<Distribution>(distribution)?, Some(data).filter(|data| !data.is_null()));
        let (owners, offsets) = match kind {
            0 => (data.map(Array::cast), None),
            1 => (None, data),
            _ => return Err(Code::BadParameters.because(format!("{kind} is no AMGX_DIST_PARTITION_INFO"))),
        };
        distribution.replace_with(|old| Distribution { owners, offsets, ..*old });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn AMGX_distribution_set_32bit_colindices(distribution: Handle, is_narrow: c_int) -> Code {
    call("AMGX_distribution_set_32bit_colindices", Handle::NULL, |handles| {
        handles.get::<Distribution>(distribution)?.borrow_mut().is_narrow = is_narrow != 0;
        Ok(())
    })
}
