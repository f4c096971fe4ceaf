//! VTK's cell types, and the order of their points.

use halogrid_cell::MAX_ORDER;
use halogrid_cell::Shape::{self, Hexahedron, Point, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_cell::lattice::{self, NodeOrder, Steps};

pub(super) const LAGRANGE_HEXAHEDRON: u32 = 72;

const VTK: NodeOrder = NodeOrder { entities, interior };

#[rustfmt::skip]
fn entities(shape: Shape, d: usize) -> &'static [&'static [u8]] {
    match (shape, d) {
        (Quadrilateral, 1) => &[&[0, 1], &[1, 2], &[3, 2], &[0, 3]],
        (Tetrahedron, 1) => &[&[0, 1], &[1, 2], &[2, 0], &[0, 3], &[1, 3], &[2, 3]],
        (Tetrahedron, 2) => &[&[0, 1, 3], &[2, 3, 1], &[0, 3, 2], &[0, 2, 1]],
        (Hexahedron, 2) => &[&[0, 3, 7, 4], &[1, 2, 6, 5], &[0, 1, 5, 4], &[3, 2, 6, 7], &[0, 1, 2, 3], &[4, 5, 6, 7]],
        (Prism, 2) => &[&[0, 1, 2], &[3, 4, 5], &[0, 1, 4, 3], &[1, 2, 5, 4], &[2, 0, 3, 5]],
        _ => shape.entities(d),
    }
}

fn interior(cell: Shape, shape: Shape, order: usize) -> Vec<Steps> {
    if cell.is_simplex() { VTK.nested(shape, order) } else { lattice::inside(shape, order) }
}

/// The shape, the order and the nodes of a cell of a type with `count` points.
pub(super) fn describe(code: u32, count: usize) -> Option<(Shape, usize, Vec<Steps>)> {
    let shape = match (code, count) {
        (1, _) | (2, 1) => Point,
        (3 | 21 | 35 | 68, _) | (4, 2) => Segment,
        (5 | 22 | 69, _) | (6 | 7, 3) => Triangle,
        (8 | 9 | 23 | 28 | 70, _) | (7, 4) => Quadrilateral,
        (10 | 24 | 71, _) => Tetrahedron,
        (11 | 12 | 25 | 29 | LAGRANGE_HEXAHEDRON, _) => Hexahedron,
        (13 | 26 | 32 | 73, _) => Prism,
        (14 | 27, _) => Pyramid,
        _ => return None,
    };
    let (order, nodes) = match code {
        // A pixel or a voxel.
        8 | 11 => (1, lattice::nodes(shape, [1; 3], 0).collect()),
        ..=14 => (1, VTK.nodes(shape, 1)),
        23 | 25..=27 => (2, VTK.nodes(shape, 2)[..shape.vertices().len() + shape.entities(1).len()].into()),
        _ => {
            let order = (1..=MAX_ORDER).find(|&order| lattice::nodes(shape, [order; 3], 0).count() == count)?;
            (order, VTK.nodes(shape, order))
        }
    };
    (nodes.len() == count).then_some((shape, order, nodes))
}
