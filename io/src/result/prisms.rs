//! Prisms as tetrahedra, for viewers.
//!
//! VTK 9.7 wants a prism's corners in our order, and earlier versions want their mirror image. One of them would
//! find the prisms inside out, while all agree on tetrahedra.

use bytemuck::Pod;
use halogrid_cell::Shape;
use halogrid_comm::{Layout, Result};
use hdf5::H5Type;

use super::array::{Array, RowOrder};
use super::tessellation::{Tessellation, indices, xdmf_type};

/// For each corner of a prism, the rotation that brings it to the first place.
const ROTATIONS: [[usize; 6]; 6] = [
    [0, 1, 2, 3, 4, 5],
    [1, 2, 0, 4, 5, 3],
    [2, 0, 1, 5, 3, 4],
    [3, 5, 4, 0, 2, 1],
    [4, 3, 5, 1, 0, 2],
    [5, 4, 3, 2, 1, 0],
];

/// Three tetrahedra that fill the prism with these `points` at its corners, and have its orientation.
///
/// Each quadrilateral is cut from its lowest point, so that neighbours agree on their faces.
pub fn split_prism<T: Copy + Ord>(points: [T; 6]) -> [[T; 4]; 3] {
    let lowest = (0..6).min_by_key(|&corner| points[corner]).unwrap_or(0);
    let [a, b, c, d, e, f] = ROTATIONS[lowest].map(|corner| points[corner]);
    if b.min(f) < c.min(e) {
        [[a, b, c, f], [a, b, f, e], [a, e, f, d]]
    } else {
        [[a, b, c, e], [a, e, c, f], [a, e, f, d]]
    }
}

/// The cells that viewers get of a tessellation with prisms: three tetrahedra for each of those, and the other pieces.
pub(super) struct SplitPrisms {
    pub(super) layout: Layout,
    /// For each owned cell of the view, its piece and its number there.
    origins: Vec<(u32, u8)>,
}

impl SplitPrisms {
    /// Collective.
    pub(super) fn new(mesh: &dyn Tessellation) -> Result<Self> {
        let mut origins = Vec::new();
        for piece in 0..mesh.piece_layout().owned_len() {
            let count = if mesh.piece(piece).1 == Shape::Prism { 3 } else { 1 };
            origins.extend((0..count).map(|number| (piece as u32, number)));
        }
        Ok(Self { layout: Layout::new(mesh.cell_layout().comm(), origins.len())?, origins })
    }

    /// The piece of which a cell is a part.
    fn piece(&self, cell: usize) -> usize {
        self.origins[cell].0 as usize
    }

    /// An array in which each cell has the row that `fill` makes for its piece.
    pub(super) fn array<'a, T: Pod + H5Type + Send>(
        &'a self,
        path: &str,
        width: usize,
        fill: impl Fn(usize, &mut [T]) + Sync + 'a,
    ) -> Array<'a> {
        Array::computed(path, RowOrder::ByOwner(self.layout.clone()), width, move |cell, row| {
            fill(self.piece(cell), row)
        })
    }

    /// A row of corners for each cell; if they `are_mixed`, one list with a code before each cell's.
    pub(super) fn cells<'a>(&'a self, mesh: &'a dyn Tessellation, are_mixed: bool) -> Result<Array<'a>> {
        let row = move |index: usize| {
            let (cell, mut shape, nodes) = mesh.piece(self.piece(index));
            let mut points = [0; Shape::MAX_VERTICES];
            for (point, &node) in points.iter_mut().zip(nodes) {
                *point = mesh.node(cell, node.into());
            }
            if shape == Shape::Prism {
                let tetrahedra = split_prism(std::array::from_fn(|corner| points[corner]));
                points[..4].copy_from_slice(&tetrahedra[usize::from(self.origins[index].1)]);
                shape = Shape::Tetrahedron;
            }
            let code = are_mixed.then(|| xdmf_type(shape).1);
            code.into_iter().chain(points.into_iter().take(shape.vertices().len()))
        };
        indices(mesh, "mesh/view/cells", &self.layout, (!are_mixed).then_some(4), row)
    }
}

#[test]
fn the_tetrahedra_fill_the_prism_for_any_numbering() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let mut ids = [0, 1, 2, 3, 4, 5];
        random.shuffle(&mut ids);
        let place =
            |id| nalgebra::Vector3::from(Shape::Prism.vertices()[ids.iter().position(|&own| own == id).unwrap()]);
        for [a, b, c, d] in split_prism(ids).map(|corners| corners.map(place)) {
            assert_eq!((b - a).cross(&(c - a)).dot(&(d - a)), 1.0, "{ids:?}");
        }
    }
}
