//! How a cell's own view of an edge or a face differs from the one that all its cells share.
//!
//! The shared view starts at the vertex with the lowest global id, and goes on to the lower of its
//! two neighbours. Its unknowns are a matrix times the cell's own: a signed permutation, but for
//! 2 × 2 blocks on the triangles of Nédélec elements.

use halogrid_mesh::Shape;
use nalgebra::DMatrix;

use crate::dense::{Terms, sparse};

/// For each edge and face of a cell, a few bits that select one of its [`views`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Orientation(u32);

/// An edge or a face whose unknowns depend on the view.
#[derive(Clone, Copy)]
pub(super) struct Oriented {
    pub(super) corners: &'static [u8],
    /// The position of its bits in an [`Orientation`].
    pub(super) shift: u32,
}

/// The DOF transformation of one unknown, for one view of its entity.
pub(crate) struct DofTransformation {
    /// The shared functional, in the cell's own functionals.
    pub(crate) functional: Terms,
    /// The shared basis function, in the cell's own basis.
    pub(crate) function: Terms,
    /// The coefficient of the cell's own basis function, in the shared unknowns.
    pub(crate) coefficient: Terms,
}

/// The transformations of one unknown, for all views of its entity.
pub(super) struct Transformations {
    shift: u32,
    mask: u32,
    by_view: Vec<DofTransformation>,
}

/// The orders in which the corners of an edge or a face can be walked. The first is their own.
pub(super) fn views(corners: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let n = corners.len();
    let steps = if n == 2 { vec![1] } else { vec![1, n - 1] };
    steps
        .into_iter()
        .flat_map(move |step| (0..n).map(move |start| (0..n).map(|k| corners[(start + k * step) % n]).collect()))
}

impl Orientation {
    /// From the global ids of a cell's vertices.
    #[inline]
    pub(super) fn new(entities: &[Oriented], ids: &[u64; 8]) -> Self {
        Self(entities.iter().fold(0, |bits, Oriented { corners, shift }| {
            let (n, id) = (corners.len(), |k: usize| ids[usize::from(corners[k] & 7)]);
            let view = if n == 2 {
                usize::from(id(1) < id(0))
            } else {
                let start = (0..n).min_by_key(|&k| id(k)).unwrap_or(0);
                let next = if start + 1 == n { 0 } else { start + 1 };
                let previous = start.checked_sub(1).unwrap_or(n - 1);
                start + n * usize::from(id(previous) < id(next))
            };
            bits | (view as u32) << shift
        }))
    }

    /// For a solid whose unknowns lie on faces: the map to a bit for each face, set if the shared
    /// view goes round it the other way. Those are the views from the count of its corners on.
    pub(crate) fn reversed_faces(shape: Shape) -> impl Fn(Self) -> u8 + Sync {
        let to_four: u32 = (0..).zip(shape.entities(2)).map(|(k, face)| (4 - face.len() as u32) << (3 * k)).sum();
        move |orientation| (0..6).map(|k| (((orientation.0 + to_four) >> (3 * k + 2) & 1) as u8) << k).sum()
    }
}

impl Transformations {
    /// For an unknown that all views see alike.
    pub(super) fn fixed(dof: usize) -> Self {
        let [functional, function, coefficient] = std::array::from_fn(|_| vec![(dof, 1.0)]);
        Self { shift: 0, mask: 0, by_view: vec![DofTransformation { functional, function, coefficient }] }
    }

    /// For the unknowns of an entity, which start at `first`, from its matrix for each view.
    pub(super) fn of_entity(first: usize, shift: u32, matrices: &[DMatrix<f64>]) -> Vec<Self> {
        let inverses: Vec<_> = matrices.iter().cloned().map(super::inverse).collect();
        let of_unknown = |k| {
            let by_view = matrices.iter().zip(&inverses).map(|(matrix, inverse)| DofTransformation {
                functional: sparse(first, matrix.row(k)),
                function: sparse(first, inverse.column(k)),
                coefficient: sparse(first, inverse.row(k)),
            });
            let mask = matrices.len().next_power_of_two() as u32 - 1;
            Self { shift, mask, by_view: by_view.collect() }
        };
        (0..matrices[0].nrows()).map(of_unknown).collect()
    }

    /// How many bits select a view.
    pub(super) fn bits(&self) -> u32 {
        self.mask.count_ones()
    }

    #[inline]
    pub(super) fn under(&self, orientation: Orientation) -> &DofTransformation {
        &self.by_view[(orientation.0 >> self.shift & self.mask) as usize]
    }
}
