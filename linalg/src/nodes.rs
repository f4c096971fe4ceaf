//! Smoothed aggregation for systems. Whole nodes are aggregated, and on each aggregate the near-null
//! vectors `B` are factored as `QR`. The `Q`s are the tentative prolongation `T`, and the `R`s the
//! coarse vectors, so that `T B_c = B`. An aggregate is a node of the next level.

use halogrid_comm::{Halo, Layout, Result};

use crate::aggregation::{Aggregates, Damping, STRENGTH};
use crate::backend::{Backend, Memory, Order, RowSummary};
use crate::scattered::{Graph, is_scattered};
use crate::{Csr, Matrix, NearNull};

/// A vector depends on the earlier ones if orthogonalization leaves less than this fraction of it.
pub const DEPENDENT: f64 = 1e-11;
/// Takes the place of [`STRENGTH`]. Filtering would spoil the near-null vectors, so the weak entries
/// smooth `T` too, and the aggregates have to be fuller to keep the coarse matrices sparse.
const NODE_STRENGTH: f64 = 0.25;

/// The steps for systems, in the order of their use. A node is `block` consecutive rows.
pub trait NodeOps: Memory {
    /// A row for each node, with `−|aᵢⱼ| √(inverseᵢ inverseⱼ)` in the column of `j`'s node for every
    /// entry of its rows. Ghost entries are zeros in its own column.
    fn node_graph(&self, a: &Csr<Self>, inverse: &Self::Buffer<f64>, block: usize) -> Result<Csr<Self>>;
    /// A one in each row, in the column of its node's aggregate. That is the spare column `count` if
    /// there is none, or if the row's `radius` shows that it is tied to no other.
    fn membership(
        &self,
        aggregates: &Self::Buffer<u32>,
        count: usize,
        radius: &Self::Buffer<f64>,
        block: usize,
    ) -> Result<Csr<Self>>;
    /// `Tᵀ` and `B_c`, from each aggregate's rows and `count` interleaved vectors, by modified
    /// Gram-Schmidt done twice. A dependent vector gives a row of zeros.
    fn orthonormalize(
        &self,
        members: &Csr<Self>,
        vectors: &Self::Buffer<f64>,
        count: usize,
    ) -> Result<(Csr<Self>, Self::Buffer<f64>)>;
    /// `I − ω diag(inverse) A`, with the row of `I` where `a` has more than `longest` entries.
    fn jacobi_step(&self, a: &Csr<Self>, inverse: &Self::Buffer<f64>, omega: f64, longest: usize) -> Result<Csr<Self>>;
}

/// A level's nodes with their near-null vectors.
pub(crate) struct Nodes<B: Memory> {
    pub(crate) block: usize,
    pub(crate) count: usize,
    /// Interleaved.
    vectors: B::Buffer<f64>,
}

impl<B: Backend> Nodes<B> {
    pub(crate) fn new(a: &Matrix<B>, given: &NearNull) -> Result<Self> {
        let vectors = a.backend().upload(&given.interleaved(a.row_layout())?)?;
        Ok(Self { block: given.block_size(), count: given.count(), vectors })
    }

    /// Those of all ranks of `a`.
    pub(crate) fn gathered(&self, a: &Matrix<B>) -> Result<Self> {
        let vectors = a.comm().all_gather(a.backend().download(&self.vectors)?)?;
        Ok(Self { vectors: a.backend().upload(&vectors)?, ..*self })
    }

    /// Two nodes are tied by the largest scaled entry between them.
    pub(crate) fn aggregates(&self, a: &Matrix<B>, summary: &RowSummary<B>) -> Result<Aggregates<B>> {
        let backend = a.backend();
        if is_scattered(a, self.block, true)? {
            return Graph::of_nodes(a, &summary.inverse, self.block, NODE_STRENGTH)?.aggregates(backend);
        }
        let graph = backend.node_graph(a.local(), &summary.inverse, self.block)?;
        let mut strongest = backend.zeros(graph.rows())?;
        backend.axpby(NODE_STRENGTH / STRENGTH, &backend.summarize(&graph)?.strongest, 0.0, &mut strongest)?;
        Aggregates::new(a, &graph, &strongest)
    }

    /// The smoothed `T`, and the next level's nodes.
    pub(crate) fn prolongation(
        &self,
        a: &Matrix<B>,
        summary: &RowSummary<B>,
        aggregates: &Aggregates<B>,
        Damping { omega, longest }: Damping,
    ) -> Result<(Matrix<B>, Self)> {
        let (backend, rows) = (a.backend(), a.row_layout());
        let (tentative, vectors) = self.tentative(a, summary, aggregates)?;
        let step = backend.jacobi_step(a.local(), &summary.inverse, omega, longest)?;
        let smoothed = Matrix::new(backend, rows, a.halo().clone(), step).multiply(&tentative, 1, Order::Sorted)?;
        Ok((smoothed, Self { block: self.count, count: self.count, vectors }))
    }

    /// `T` and `B_c`.
    fn tentative(
        &self,
        a: &Matrix<B>,
        summary: &RowSummary<B>,
        aggregates: &Aggregates<B>,
    ) -> Result<(Matrix<B>, B::Buffer<f64>)> {
        let (backend, rows, count) = (a.backend(), a.row_layout(), self.count);
        let slots = aggregates.halo.as_ref().map_or(aggregates.layout.owned_len(), Halo::slots);
        let members = backend.membership(&aggregates.numbers, slots, &summary.radius, self.block)?;
        let members = backend.transpose(&members, slots)?;
        let Some(halo) = &aggregates.halo else {
            let (basis, vectors) = backend.orthonormalize(&members, &self.vectors, count)?;
            let columns = Halo::covering(&Layout::new(a.comm(), basis.rows())?, [])?;
            return Ok((Matrix::new(backend, rows, columns, backend.transpose(&basis, rows.owned_len())?), vectors));
        };
        // An aggregate's owner fetches the vectors on all its rows, and the rows of `T` go back to their ranks.
        let members =
            Matrix::new(backend, rows, halo.clone(), backend.transpose(&members, rows.owned_len())?).transpose()?;
        let own = backend.download(&self.vectors)?;
        let ghosts = members.halo().fetch(|row| own[count * row..count * (row + 1)].to_vec())?.concat();
        let (basis, vectors) =
            backend.orthonormalize(members.local(), &backend.extended(&self.vectors, own.len(), &ghosts)?, count)?;
        let basis = Matrix::new(backend, &Layout::new(a.comm(), basis.rows())?, members.halo().clone(), basis);
        Ok((basis.transpose()?, vectors))
    }
}
