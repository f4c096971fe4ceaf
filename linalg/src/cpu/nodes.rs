//! The steps of aggregation for systems on the host.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::blocks::{Block, by_entries, fill_blocks, join};
use super::{Cpu, tabulate};
use crate::backend::{Buffer, Memory};
use crate::csr::{Csr, checked_entries};
use crate::nodes::{DEPENDENT, Given, NodeOps};

impl NodeOps for Cpu {
    fn near_null(&self, given: &Given, rows: usize, block: usize, count: usize) -> Result<Buffer<f64>> {
        let entry = |row: usize, vector: usize| match given {
            Given::Vectors(vectors) => vectors[vector][row],
            Given::Coordinates(coordinates) if vector >= block => {
                // The rotation that turns one axis towards the next.
                let (from, to, node) = (vector - block, (vector + 1) % block, &coordinates[row - row % block..]);
                f64::from(row % block == to) * node[from] - f64::from(row % block == from) * node[to]
            }
            _ => f64::from(row % block == vector),
        };
        Ok(tabulate(rows * count, |place| entry(place / count, place % count)).into())
    }

    fn node_graph(&self, a: &Csr, inverse: &Buffer<f64>, block: usize) -> Result<Csr> {
        let scales = tabulate(a.rows(), |row| (inverse[row].sqrt(), (row / block) as u32));
        let strengths = |(): &mut (), node: usize, rows: &mut Block| {
            rows.push_row((block * node..block * (node + 1)).flat_map(|row| {
                let scales = &scales;
                a.row(row).map(move |(j, value)| match scales.get(j) {
                    Some(&(scale, other)) => (other, -value.abs() * (scales[row].0 * scale)),
                    None => (node as u32, 0.0),
                })
            }));
        };
        join(fill_blocks(a.rows() / block, || (), strengths), a.rows() / block)
    }

    fn membership(&self, aggregates: &Buffer<u32>, count: usize, radius: &Buffer<f64>, block: usize) -> Result<Csr> {
        let (rows, spare) = (radius.len(), count as u32);
        Ok(Csr {
            offsets: tabulate(rows + 1, |row| row as u32).into(),
            columns: tabulate(rows, |row| if radius[row] > 1.0 { aggregates[row / block].min(spare) } else { spare })
                .into(),
            values: vec![1.0; rows].into(),
            column_count: count + 1,
        })
    }

    fn orthonormalize(&self, members: &Csr, vectors: &Buffer<f64>, count: usize) -> Result<(Csr, Buffer<f64>)> {
        let entries = checked_entries((members.entries() * count) as u64)?;
        let (mut columns, mut values) = (self.zeros(entries)?, self.zeros(entries)?);
        let mut coarse = self.zeros(members.rows() * count * count)?;
        let starts = tabulate(members.rows() + 1, |aggregate| members.offsets[aggregate] * count as u32);
        let parts = by_entries(&starts, 1, &mut columns).zip(by_entries(&starts, 1, &mut values));
        parts.zip(coarse.par_chunks_mut(count * count)).for_each(|(((aggregate, columns), (_, q)), r)| {
            let rows = &members.columns[members.span(aggregate.start)];
            for (place, (column, value)) in columns.iter_mut().zip(&mut *q).enumerate() {
                *column = rows[place % rows.len()];
                *value = vectors[*column as usize * count + place / rows.len()];
            }
            gram_schmidt(q, r, count);
        });
        let offsets = tabulate(members.rows() * count + 1, |row| match (row / count, row % count) {
            (aggregate, 0) => starts[aggregate],
            (aggregate, k) => starts[aggregate] + (k * members.span(aggregate).len()) as u32,
        });
        Ok((Csr { offsets: offsets.into(), columns, values, column_count: vectors.len() / count }, coarse))
    }

    fn jacobi_step(&self, a: &Csr, inverse: &Buffer<f64>, omega: f64, longest: usize) -> Result<Csr> {
        let step = |(): &mut (), row: usize, block: &mut Block| {
            if a.span(row).len() > longest {
                return block.push_row([(row as u32, 1.0)]);
            }
            let weight = omega * inverse[row];
            block.push_row(a.row(row).map(|(j, value)| (j as u32, f64::from(j == row) - weight * value)));
        };
        join(fill_blocks(a.rows(), || (), step), a.column_count)
    }
}

/// Turns `count` consecutive vectors into `Q`, and adds `R` by rows to `r`.
fn gram_schmidt(vectors: &mut [f64], r: &mut [f64], count: usize) {
    let dot = |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f64>();
    let length = vectors.len() / count;
    for k in 0..count {
        let (earlier, own) = vectors[..(k + 1) * length].split_at_mut(k * length);
        let before = dot(own, own).sqrt();
        for j in (0..k).chain(0..k) {
            let q = &earlier[j * length..][..length];
            let share = dot(q, own);
            own.iter_mut().zip(q).for_each(|(own, q)| *own -= share * q);
            r[j * count + k] += share;
        }
        let norm = dot(own, own).sqrt();
        let is_new = norm > DEPENDENT * before;
        own.iter_mut().for_each(|own| *own = if is_new { *own / norm } else { 0.0 });
        r[k * count + k] = if is_new { norm } else { 0.0 };
    }
}
