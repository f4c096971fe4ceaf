//! Smoothed aggregation for systems. Whole nodes are aggregated, and on each aggregate the near-null
//! vectors `B` are factored as `QR`. The `Q`s are the tentative prolongation `T`, and the `R`s the
//! coarse vectors, so that `T B_c = B`. An aggregate is a node of the next level.

use halogrid_comm::{Halo, Layout, Result};

use crate::aggregation::{Aggregates, Damping, Roots, STRENGTH};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Memory, Order, RowSummary};
use crate::scattered::{Graph, is_scattered};
use crate::{Csr, Matrix, NearNull};

/// A vector depends on the earlier ones if orthogonalization leaves less than this fraction of it.
pub const DEPENDENT: f64 = 1e-11;
/// Takes the place of [`STRENGTH`]. Filtering would spoil the near-null vectors, so the weak entries
/// smooth `T` too, and the aggregates have to be fuller to keep the coarse matrices sparse.
const NODE_STRENGTH: f64 = 0.25;

/// The near-null vectors as a caller gives them.
#[derive(Clone, Debug)]
pub enum Given {
    /// The constant of each component.
    Constants,
    /// Any vectors.
    Vectors(Vec<Vec<f64>>),
    /// The translations and rotations of nodes at these positions.
    Coordinates(Vec<f64>),
}

crate::operations! {
    /// The steps for systems, in the order of their use. A node is `block` consecutive rows.
    pub trait NodeOps {
        /// The entries of `count` vectors, row after row.
        fn near_null(&self, given: &Given, rows: usize, block: usize, count: usize) -> Result<Buffer<f64>>;
        /// A row for each node, with `−|aᵢⱼ| √(inverseᵢ inverseⱼ)` in the column of `j`'s node for every
        /// entry of its rows, or for only the largest of each block. Ghost entries are zeros in its own column.
        fn node_graph(&self, a: &Csr, inverse: &Buffer<f64>, block: usize) -> Result<Csr>;
        /// A one in each row, in the column of its node's aggregate. That is the spare column `count` if
        /// there is none, or if the row's `radius` shows that it is connected to no other.
        fn membership(
            &self,
            aggregates: &Buffer<u32>,
            count: usize,
            radius: &Buffer<f64>,
            block: usize,
        ) -> Result<Csr>;
        /// `Tᵀ` and `B_c`, from each aggregate's rows and `count` interleaved vectors, by modified
        /// Gram-Schmidt done twice. A dependent vector gives a row of zeros.
        fn orthonormalize(
            &self,
            members: &Csr,
            vectors: &Buffer<f64>,
            count: usize,
        ) -> Result<(Csr, Buffer<f64>)>;
        /// `I − ω diag(inverse) A`, with the row of `I` where `a` has more than `longest` entries.
        fn jacobi_step(&self, a: &Csr, inverse: &Buffer<f64>, omega: f64, longest: usize) -> Result<Csr>;
    }
}

/// A level's nodes with their near-null vectors.
pub(crate) struct Nodes {
    pub(crate) block: usize,
    pub(crate) count: usize,
    /// Interleaved.
    vectors: Buffer<f64>,
}

impl Nodes {
    pub(crate) fn new(a: &Matrix, given: &NearNull) -> Result<Self> {
        let vectors = given.interleaved(a.device(), a.row_layout())?;
        Ok(Self { block: given.block_size(), count: given.count(), vectors })
    }

    /// Those of all ranks of `a`.
    pub(crate) fn gathered(&self, a: &Matrix) -> Result<Self> {
        let vectors = a.comm().all_gather(self.vectors.download()?)?;
        Ok(Self { vectors: a.device().upload(&vectors)?, ..*self })
    }

    /// The strength between two nodes is the largest scaled entry between them.
    pub(crate) fn aggregates(&self, a: &Matrix, summary: &RowSummary) -> Result<Aggregates> {
        let device = a.device();
        if is_scattered(a, self.block, true)? {
            return Graph::of_nodes(a, &summary.inverse, self.block, NODE_STRENGTH)?.aggregates(device, Roots::Random);
        }
        let graph = device.node_graph(a.local(), &summary.inverse, self.block)?;
        let mut strongest = device.summarize(&graph)?.strongest;
        strongest.scale(NODE_STRENGTH / STRENGTH)?;
        Aggregates::new(a, &graph, &strongest, Roots::Random)
    }

    /// The smoothed `T`, and the next level's nodes.
    pub(crate) fn prolongation(
        &self,
        a: &Matrix,
        summary: &RowSummary,
        aggregates: &Aggregates,
        Damping { omega, longest }: Damping,
    ) -> Result<(Matrix, Self)> {
        let (device, rows) = (a.device(), a.row_layout());
        let (tentative, vectors) = self.tentative(a, summary, aggregates)?;
        let step = device.jacobi_step(a.local(), &summary.inverse, omega, longest)?;
        let step = Matrix::new(rows, a.halo().clone(), step).in_blocks([self.block; 2]);
        let smoothed = step.multiply(&tentative.in_blocks([self.block, self.count]), 1, Order::Sorted)?;
        Ok((smoothed, Self { block: self.count, count: self.count, vectors }))
    }

    /// `T` and `B_c`.
    fn tentative(&self, a: &Matrix, summary: &RowSummary, aggregates: &Aggregates) -> Result<(Matrix, Buffer<f64>)> {
        let (device, rows, count) = (a.device(), a.row_layout(), self.count);
        let slots = aggregates.halo.as_ref().map_or(aggregates.layout.owned_len(), Halo::slots);
        let members = device.membership(&aggregates.numbers, slots, &summary.radius, self.block)?;
        let members = device.transpose(&members, slots)?;
        let Some(halo) = &aggregates.halo else {
            let (basis, vectors) = device.orthonormalize(&members, &self.vectors, count)?;
            let columns = Halo::covering(&Layout::new(a.comm(), basis.rows())?, [])?;
            return Ok((Matrix::new(rows, columns, device.transpose(&basis, rows.owned_len())?), vectors));
        };
        // An aggregate's owner fetches the vectors on all its rows, and the rows of `T` go back to their ranks.
        let members = Matrix::new(rows, halo.clone(), device.transpose(&members, rows.owned_len())?).transpose()?;
        let own = self.vectors.download()?;
        let ghosts = members.halo().fetch(|row| own[count * row..count * (row + 1)].to_vec())?.concat();
        let (basis, vectors) =
            device.orthonormalize(members.local(), &self.vectors.extended(own.len(), &ghosts)?, count)?;
        let basis = Matrix::new(&Layout::new(a.comm(), basis.rows())?, members.halo().clone(), basis);
        Ok((basis.transpose()?, vectors))
    }
}
