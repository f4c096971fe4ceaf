//! What AMG must know of a system of equations.

use std::sync::Arc;

use halogrid_comm::{Error, Layout, Result, ensure_input};
use rayon::prelude::*;

use crate::backend::{Buffer, Device};
use crate::cpu::CHUNK;
use crate::nodes::{Given, NodeOps};

/// The unknowns of a node, and the vectors that the matrix without its boundary conditions maps to
/// nearly zero. AMG makes its coarse levels hold these exactly.
///
/// A node's unknowns are consecutive rows of one rank. Each rank gives the entries of its own rows.
#[derive(Clone, Debug)]
pub struct NearNull {
    block_size: usize,
    given: Arc<Given>,
    /// The first value that is not finite: its array, and its place there.
    fault: Option<(usize, usize)>,
}

impl NearNull {
    /// The most vectors. The entries of the coarse matrices grow with the square of their number.
    pub const MAX_VECTORS: usize = 64;

    /// The constant of each of a node's `block_size` components.
    pub fn constants(block_size: usize) -> Self {
        Self::of(block_size, Given::Constants)
    }

    /// Any vectors. They need be neither orthogonal nor independent.
    pub fn new(block_size: usize, vectors: &[impl AsRef<[f64]>]) -> Self {
        let vectors = Vec::from_iter(vectors.iter().map(AsRef::as_ref));
        Self::of(block_size, Given::Vectors(vectors.into_par_iter().map(<[f64]>::to_vec).collect()))
    }

    /// The translations and rotations of elasticity in 2 or 3 dimensions, from the position of each
    /// node in turn: `x₀, y₀, z₀, x₁, …`.
    pub fn rigid_body(dimension: usize, coordinates: &[f64]) -> Self {
        Self::of(dimension, Given::Coordinates(coordinates.to_vec()))
    }

    fn of(block_size: usize, given: Given) -> Self {
        let fault_in =
            |values: &[f64]| values.par_iter().with_min_len(CHUNK).position_first(|value| !value.is_finite());
        let fault = given.arrays().iter().enumerate().find_map(|(array, values)| Some((array, fault_in(values)?)));
        Self { block_size, given: Arc::new(given), fault }
    }

    /// The same vectors on nodes of another size.
    pub(crate) fn with_block_size(&self, block_size: usize) -> Self {
        Self { block_size, ..self.clone() }
    }

    /// The unknowns of a node.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// The number of vectors.
    pub fn count(&self) -> usize {
        match &*self.given {
            Given::Constants => self.block_size,
            Given::Vectors(vectors) => vectors.len(),
            Given::Coordinates(_) => 3 * self.block_size.saturating_sub(1).min(2),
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
            let has_coordinates = matches!(*self.given, Given::Coordinates(_));
            ensure_input!(
                !has_coordinates || matches!(block, 2 | 3),
                "a rigid body has 2 or 3 dimensions, but the block size is {block}; set it to the dimension"
            );
            ensure_input!(
                (1..=Self::MAX_VECTORS).contains(&count),
                "AMG takes 1 to {} near-null vectors (one a component by default), not {count}",
                Self::MAX_VECTORS
            );
            let name = |array: usize| match has_coordinates {
                true => "the list of coordinates".into(),
                false => format!("near-null vector {}", array + 1),
            };
            for (array, given) in self.given.arrays().iter().map(Vec::len).enumerate() {
                ensure_input!(
                    given == owned,
                    "{} has {given} values on rank {rank}, which owns {owned} rows",
                    name(array)
                );
            }
            let Some((array, place)) = self.fault else { return Ok(()) };
            Err(Error::Input(format!("value {} of {} on rank {rank} is not finite", place + 1, name(array))))
        })
    }

    /// The vectors' entries, row after row.
    pub(crate) fn interleaved(&self, device: &Device, rows: &Layout) -> Result<Buffer<f64>> {
        self.check(rows)?;
        device.near_null(&self.given, rows.owned_len(), self.block_size, self.count())
    }
}

impl Given {
    fn arrays(&self) -> &[Vec<f64>] {
        match self {
            Self::Constants => &[],
            Self::Vectors(vectors) => vectors,
            Self::Coordinates(coordinates) => std::slice::from_ref(coordinates),
        }
    }
}
