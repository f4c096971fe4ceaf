//! A rank's part of a system in a file. As with AMGX, every rank reads the whole file.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::path::Path;

use halogrid::io::market::{self, Entries};
use halogrid::{Comm, Error, Result, ensure_input};

use crate::config::{Config, DEFAULT};
use crate::matrix::Maps;
use crate::pointers::{Array, count};

/// The last four arguments of the readers.
#[derive(Clone, Copy)]
pub(super) struct Partition {
    pub(super) parts: c_int,
    pub(super) sizes: Array<c_int>,
    pub(super) length: c_int,
    pub(super) owners: Array<c_int>,
}

impl Partition {
    /// The rank of each of `nodes` block rows. With more parts than ranks, consecutive parts share one.
    fn owners(&self, nodes: usize, ranks: usize) -> Result<Vec<c_int>> {
        let parts = if self.parts == 0 { ranks } else { count("num_partitions", self.parts)? };
        let part_of_node = if !self.owners.is_null() {
            let length = self.length;
            ensure_input!(length as usize == nodes, "the partition vector has {length} entries for {nodes} rows");
            self.owners.to_vec("partition_vector", nodes)?
        } else if !self.sizes.is_null() {
            let sizes = self.sizes.to_vec("partition_sizes", parts)?;
            let total =
                sizes.iter().try_fold(0, |total, &size| count("a partition's size", size).map(|size| total + size))?;
            ensure_input!(total == nodes, "the partition sizes add up to {total}, but there are {nodes} rows");
            (0..).zip(sizes).flat_map(|(part, size)| std::iter::repeat_n(part, size as usize)).collect()
        } else {
            let size = |rank| (rank + 1) * nodes / ranks - rank * nodes / ranks;
            return Ok((0..ranks).flat_map(|rank| std::iter::repeat_n(rank as c_int, size(rank))).collect());
        };
        ensure_input!(parts % ranks == 0, "{parts} partitions cannot be shared evenly among {ranks} ranks");
        let owner = |(row, part): (usize, c_int)| match (part as usize) < parts {
            true => Ok(part / (parts / ranks) as c_int),
            false => Err(Error::Input(format!("the partition vector puts row {row} into part {part} of {parts}"))),
        };
        part_of_node.into_iter().enumerate().map(owner).collect()
    }
}

/// Compressed rows of blocks with global columns, and two vectors.
pub(super) struct Part {
    pub(super) block_size: usize,
    pub(super) offsets: Vec<c_int>,
    pub(super) columns: Vec<i64>,
    pub(super) values: Vec<f64>,
    pub(super) rhs: Vec<f64>,
    pub(super) guess: Vec<f64>,
}

/// A whole system, and who is to own which of its block rows.
pub(super) struct Whole {
    system: market::System,
    pub(super) owners: Vec<c_int>,
    rank: c_int,
}

impl Whole {
    pub(super) fn read(path: &Path, config: &Config) -> Result<market::System> {
        let mut system = market::read_system(path)?;
        let wanted = config.number(DEFAULT, "block_convert").filter(|&size| size > 0.0);
        let (size, block) = (system.size, wanted.map_or(system.block_size, |size| size as usize));
        ensure_input!(size % block == 0, "{} has {size} rows, which make no blocks of {block}", path.display());
        system.block_size = block;
        if system.rhs.is_none() && config.is_on(DEFAULT, "rhs_from_a") {
            let (sums, Entries { rows, values, .. }) = (system.rhs.insert(vec![0.0; size]), &system.entries);
            rows.iter().zip(values).for_each(|(&row, value)| sums[row as usize] += value);
        }
        Ok(system)
    }

    pub(super) fn new(system: market::System, comm: &Comm, partition: Option<Partition>) -> Result<Self> {
        let nodes = system.size / system.block_size;
        let owners = partition.map_or(Ok(vec![0; nodes]), |partition| partition.owners(nodes, comm.size()))?;
        Ok(Self { system, owners, rank: comm.rank() as c_int })
    }

    fn own_nodes(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.owners.len()).filter(|&node| self.owners[node] == self.rank)
    }

    /// The block row and block column of each entry.
    fn places(&self) -> impl Iterator<Item = [usize; 2]> {
        let (Entries { rows, columns, .. }, size) = (&self.system.entries, self.system.block_size);
        rows.iter().zip(columns).map(move |(&row, &column)| [row as usize / size, column as usize / size])
    }

    /// Without vectors in the file, the right-hand side is ones and the guess zeros.
    pub(super) fn part(&self) -> Result<Part> {
        let market::System { block_size: size, entries, rhs, guess, .. } = &self.system;
        let mut own = Vec::from_iter(self.places().zip(0..).filter(|([node, _], _)| self.owners[*node] == self.rank));
        own.sort_unstable();
        let blocks = own.chunk_by(|a: &(_, usize), b| a.0 == b.0);
        let value_count = blocks.clone().count().saturating_mul(size * size);
        ensure_input!(value_count <= c_int::MAX as usize, "a rank would have {value_count} values; use more ranks");
        Comm::alone().ensure_memory(8.0 * value_count as f64, &format!("storing blocks of {size} rows"))?;

        let (mut values, places) = (vec![0.0; value_count], Vec::from_iter(blocks.clone().map(|block| block[0].0)));
        for (block, values) in blocks.zip(values.chunks_exact_mut(size * size)) {
            for &(_, entry) in block {
                let [i, j] = [entries.rows[entry], entries.columns[entry]].map(|index| index as usize % size);
                values[i * size + j] += entries.values[entry];
            }
        }
        let ends = self.own_nodes().map(|node| places.partition_point(|place| place[0] <= node) as c_int);
        let rows = self.own_nodes().flat_map(|node| node * size..(node + 1) * size);
        let part = |vector: &Option<Vec<f64>>, default| {
            rows.clone().map(|row| vector.as_ref().map_or(default, |v| v[row])).collect()
        };
        Ok(Part {
            block_size: *size,
            offsets: [0].into_iter().chain(ends).collect(),
            columns: places.iter().map(|place| place[1] as i64).collect(),
            values,
            rhs: part(rhs, 1.0),
            guess: part(guess, 0.0),
        })
    }

    /// The halo's maps, and the local column for each global one. The halo is ordered by owner, then by row.
    pub(super) fn maps(&self) -> (Maps, BTreeMap<usize, c_int>) {
        let mut local = BTreeMap::from_iter(self.own_nodes().zip(0..));
        let (mut sent, mut received, mut maps) = (BTreeSet::new(), BTreeSet::new(), Maps::default());
        for [row, column] in self.places() {
            match [row, column].map(|node| self.owners[node] == self.rank) {
                [true, false] => received.insert((self.owners[column], column)),
                [false, true] => sent.insert((self.owners[row], column)),
                _ => continue,
            };
        }
        sent.into_iter().for_each(|(to, node)| maps.0.entry(to as usize).or_default().sent.push(local[&node]));
        for (from, node) in received {
            maps.0.entry(from as usize).or_default().received.push(local.len() as c_int);
            local.insert(node, local.len() as c_int);
        }
        (maps, local)
    }
}
