//! The steps of aggregation for systems; see `kernels/nodes.cu`.

use halogrid_comm::Result;
use halogrid_linalg::backend::{Counted, Memory};
use halogrid_linalg::nodes::NodeOps;
use halogrid_linalg::{Csr, checked_entries};

use crate::Gpu;
use crate::launch::{launch, per_item};
use crate::memory::Buffer;
use crate::program::Program::Nodes;

impl NodeOps for Gpu {
    fn node_graph(&self, a: &Csr<Self>, inverse: &Buffer<f64>, block: usize) -> Result<Csr<Self>> {
        let ((shift, teams), rows) = (self.row_teams(a), a.rows());
        let mut graph = self.unfilled(rows / block, a.entries(), rows / block)?;
        launch!(self, Nodes, teams; node_graph(rows, shift, a, inverse, block, &mut graph))?;
        Ok(graph)
    }

    fn membership(
        &self,
        aggregates: &Buffer<u32>,
        count: usize,
        radius: &Buffer<f64>,
        block: usize,
    ) -> Result<Csr<Self>> {
        let rows = radius.count();
        let mut members = self.unfilled(rows, rows, count + 1)?;
        launch!(self, Nodes, per_item(rows); membership(rows, aggregates, count, radius, block, &mut members))?;
        Ok(members)
    }

    fn orthonormalize(
        &self,
        members: &Csr<Self>,
        vectors: &Buffer<f64>,
        count: usize,
    ) -> Result<(Csr<Self>, Buffer<f64>)> {
        let ((shift, teams), aggregates) = (self.row_teams(members), members.rows());
        let entries = checked_entries((members.entries() * count) as u64)?;
        let mut basis = self.unfilled(aggregates * count, entries, vectors.count() / count)?;
        let mut coarse = self.zeros(aggregates * count * count)?;
        launch!(self, Nodes, teams; orthonormalize(
            aggregates, shift, &members.offsets, &members.columns, vectors, count, &mut basis, &mut coarse,
        ))?;
        Ok((basis, coarse))
    }

    fn jacobi_step(&self, a: &Csr<Self>, inverse: &Buffer<f64>, omega: f64, longest: usize) -> Result<Csr<Self>> {
        let ((shift, teams), rows, mut counts) = (self.row_teams(a), a.rows(), self.unset(a.rows())?);
        launch!(self, Nodes, per_item(rows); count_jacobi_step(rows, &a.offsets, longest, &mut counts))?;
        let mut step = self.unset_rows(self.scan(&counts)?, a.column_count)?;
        launch!(self, Nodes, teams; fill_jacobi_step(rows, shift, a, inverse, omega, longest, &mut step))?;
        Ok(step)
    }
}
