//! What AMG must know of a system of equations.

use halogrid_comm::{Layout, Result, ensure_input};

/// The unknowns of a node, and the vectors that the matrix without its boundary conditions maps to
/// nearly zero. AMG makes its coarse levels hold these exactly.
///
/// A node's unknowns are consecutive rows of one rank. Each rank gives the entries of its own rows.
#[derive(Clone, Debug)]
pub struct NearNull {
    block_size: usize,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Constants,
    Vectors(Vec<Vec<f64>>),
    Coordinates(Vec<f64>),
}

impl NearNull {
    /// The most vectors. The entries of the coarse matrices grow with the square of their number.
    pub const MAX_VECTORS: usize = 64;

    /// The constant of each of a node's `block_size` components.
    pub fn constants(block_size: usize) -> Self {
        Self { block_size, source: Source::Constants }
    }

    /// Any vectors. They need be neither orthogonal nor independent.
    pub fn new(block_size: usize, vectors: &[impl AsRef<[f64]>]) -> Self {
        Self { block_size, source: Source::Vectors(vectors.iter().map(|vector| vector.as_ref().to_vec()).collect()) }
    }

    /// The translations and rotations of elasticity in 2 or 3 dimensions, from the position of each
    /// node in turn: `x₀, y₀, z₀, x₁, …`.
    pub fn rigid_body(dimension: usize, coordinates: &[f64]) -> Self {
        Self { block_size: dimension, source: Source::Coordinates(coordinates.to_vec()) }
    }

    /// The unknowns of a node.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// The number of vectors.
    pub fn count(&self) -> usize {
        match &self.source {
            Source::Constants => self.block_size,
            Source::Vectors(vectors) => vectors.len(),
            Source::Coordinates(_) => 3 * self.block_size.saturating_sub(1).min(2),
        }
    }

    /// Refuses, on all ranks, what does not fit these rows.
    pub(crate) fn check(&self, rows: &Layout) -> Result<()> {
        let (comm, owned, block, count) = (rows.comm(), rows.owned_len(), self.block_size, self.count());
        comm.together(|| {
            let (rank, first) = (comm.rank(), comm.broadcast(|| Ok((block, count)))?);
            ensure_input!(
                first == (block, count),
                "rank {rank} has blocks of {block} with {count} near-null vectors, but rank 0 blocks of {} with {}; \
                 give the same numbers on every rank, also where it owns no rows",
                first.0,
                first.1
            );
            ensure_input!(
                block > 0 && owned % block == 0,
                "rank {rank} owns {owned} rows, which are no whole number of blocks of {block}; check the block \
                 size, and keep the unknowns of a node on one rank"
            );
            let arrays = match &self.source {
                Source::Constants => Vec::new(),
                Source::Vectors(all) => (1..).map(|n| format!("near-null vector {n}")).zip(all).collect(),
                Source::Coordinates(coordinates) => {
                    ensure_input!(
                        matches!(block, 2 | 3),
                        "a rigid body has 2 or 3 dimensions, but the block size is {block}; set it to the dimension"
                    );
                    vec![("the list of coordinates".into(), coordinates)]
                }
            };
            ensure_input!(
                (1..=Self::MAX_VECTORS).contains(&count),
                "AMG takes 1 to {} near-null vectors (one a component by default), not {count}",
                Self::MAX_VECTORS
            );
            for (name, values) in arrays {
                let given = values.len();
                ensure_input!(given == owned, "{name} has {given} values on rank {rank}, which owns {owned} rows");
                let bad = values.iter().position(|value| !value.is_finite()).map_or(0, |index| index + 1);
                ensure_input!(bad == 0, "value {bad} of {name} on rank {rank} is not finite");
            }
            Ok(())
        })
    }

    /// The vectors' entries, row after row.
    pub(crate) fn interleaved(&self, rows: &Layout) -> Result<Vec<f64>> {
        self.check(rows)?;
        let (block, count) = (self.block_size, self.count());
        let entry = |row: usize, vector: usize| match &self.source {
            Source::Vectors(vectors) => vectors[vector][row],
            Source::Coordinates(coordinates) if vector >= block => {
                // The rotation that turns one axis towards the next.
                let (from, to, node) = (vector - block, (vector + 1) % block, &coordinates[row - row % block..]);
                f64::from(row % block == to) * node[from] - f64::from(row % block == from) * node[to]
            }
            _ => f64::from(row % block == vector),
        };
        Ok((0..rows.owned_len()).flat_map(|row| (0..count).map(move |vector| entry(row, vector))).collect())
    }
}
