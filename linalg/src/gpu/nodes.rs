//! The steps of aggregation for systems; see `kernels/nodes.cu`.

use halogrid_comm::Result;
use halogrid_gpu::{Gpu, launch, per_item};

use super::program::Program::Nodes;
use super::{blocks, row_teams, scan, unfilled, unset_rows};
use crate::backend::{Buffer, Memory};
use crate::nodes::{Given, NodeOps};
use crate::{Csr, checked_entries};

impl NodeOps for Gpu {
    fn near_null(&self, given: &Given, rows: usize, block: usize, count: usize) -> Result<Buffer<f64>> {
        let (vectors, coordinates) = match given {
            Given::Constants => (None, None),
            Given::Vectors(vectors) => {
                let mut all = self.unset(rows * count)?;
                for (k, vector) in vectors.iter().enumerate() {
                    all.copy_from(k * rows, &self.upload(vector)?, 0..rows)?;
                }
                (Some(all), None)
            }
            Given::Coordinates(coordinates) => (None, Some(self.upload(coordinates)?)),
        };
        let mut values = self.unset(rows * count)?;
        launch!(self, Nodes, per_item(rows); near_null(rows, block, count, vectors, coordinates, &mut values))?;
        Ok(values)
    }

    fn node_graph(&self, a: &Csr, inverse: &Buffer<f64>, block: usize) -> Result<Csr> {
        if let Some(graph) = blocks::node_graph(self, a, inverse, block)? {
            return Ok(graph);
        }
        let ((shift, teams), rows) = (row_teams(self, a), a.rows());
        let mut graph = unfilled(self, rows / block, a.entries(), rows / block)?;
        launch!(self, Nodes, teams; node_graph(rows, shift, a, inverse, block, &mut graph))?;
        Ok(graph)
    }

    fn membership(&self, aggregates: &Buffer<u32>, count: usize, radius: &Buffer<f64>, block: usize) -> Result<Csr> {
        let rows = radius.len();
        let mut members = unfilled(self, rows, rows, count + 1)?;
        launch!(self, Nodes, per_item(rows); membership(rows, aggregates, count, radius, block, &mut members))?;
        Ok(members)
    }

    fn orthonormalize(&self, members: &Csr, vectors: &Buffer<f64>, count: usize) -> Result<(Csr, Buffer<f64>)> {
        let ((shift, teams), aggregates) = (row_teams(self, members), members.rows());
        let entries = checked_entries((members.entries() * count) as u64)?;
        let mut basis = unfilled(self, aggregates * count, entries, vectors.len() / count)?;
        let mut coarse = self.zeros(aggregates * count * count)?;
        launch!(self, Nodes, teams; orthonormalize(
            aggregates, shift, &members.offsets, &members.columns, vectors, count, &mut basis, &mut coarse,
        ))?;
        Ok((basis, coarse))
    }

    fn jacobi_step(&self, a: &Csr, inverse: &Buffer<f64>, omega: f64, longest: usize) -> Result<Csr> {
        let ((shift, teams), rows, mut counts) = (row_teams(self, a), a.rows(), self.unset(a.rows())?);
        launch!(self, Nodes, per_item(rows); count_jacobi_step(rows, &a.offsets, longest, &mut counts))?;
        let mut step = unset_rows(self, scan(self, &counts)?, a.column_count)?;
        launch!(self, Nodes, teams; fill_jacobi_step(rows, shift, a, inverse, omega, longest, &mut step))?;
        Ok(step)
    }
}
