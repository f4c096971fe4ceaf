//! Gmsh's element types, and the order of their nodes.

use std::sync::OnceLock;

use halogrid_cell::Shape::{self, Hexahedron, Point, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_cell::lattice::{NodeOrder, Steps};
use halogrid_cell::quadrature::product;

use crate::mesh::element_type::ElementType;

/// The highest number that Gmsh gives to a type.
pub(super) const LAST_CODE: i32 = 140;

/// The types with a full set of nodes, from order 1 up.
const COMPLETE: [(Shape, &[i32]); 8] = [
    (Point, &[15]),
    (Segment, &[1, 8, 26, 27, 28, 62, 63, 64, 65, 66]),
    (Triangle, &[2, 9, 21, 23, 25, 42, 43, 44, 45, 46]),
    (Quadrilateral, &[3, 10, 36, 37, 38, 47, 48, 49, 50, 51]),
    (Tetrahedron, &[4, 11, 29, 30, 31, 71, 72, 73, 74, 75]),
    (Hexahedron, &[5, 12, 92, 93, 94, 95, 96, 97, 98]),
    (Prism, &[6, 13, 90, 91, 106, 107, 108, 109, 110]),
    (Pyramid, &[7, 14, 118, 119, 120, 121, 122, 123, 124]),
];

/// The types of order 2 with nodes on vertices and edges alone.
const SERENDIPITY: [(Shape, i32); 4] = [(Quadrilateral, 16), (Hexahedron, 17), (Prism, 18), (Pyramid, 19)];

const GMSH: NodeOrder = NodeOrder { entities, interior };

#[rustfmt::skip]
fn entities(shape: Shape, d: usize) -> &'static [&'static [u8]] {
    match (shape, d) {
        (Tetrahedron, 1) => &[&[0, 1], &[1, 2], &[2, 0], &[3, 0], &[3, 2], &[3, 1]],
        (Tetrahedron, 2) => &[&[0, 2, 1], &[0, 1, 3], &[0, 3, 2], &[3, 1, 2]],
        (Hexahedron, 1) => &[
            &[0, 1], &[0, 3], &[0, 4], &[1, 2], &[1, 5], &[2, 3], &[2, 6], &[3, 7], &[4, 5], &[4, 7], &[5, 6], &[6, 7],
        ],
        (Hexahedron, 2) => &[&[0, 3, 2, 1], &[0, 1, 5, 4], &[0, 4, 7, 3], &[1, 2, 6, 5], &[2, 3, 7, 6], &[4, 5, 6, 7]],
        (Prism, 1) => &[&[0, 1], &[0, 2], &[0, 3], &[1, 2], &[1, 4], &[2, 5], &[3, 4], &[3, 5], &[4, 5]],
        (Prism, 2) => &[&[0, 2, 1], &[3, 4, 5], &[0, 1, 4, 3], &[0, 3, 5, 2], &[1, 2, 5, 4]],
        (Pyramid, 1) => &[&[0, 1], &[0, 3], &[0, 4], &[1, 2], &[1, 4], &[2, 3], &[2, 4], &[3, 4]],
        (Pyramid, 2) => &[&[0, 1, 4], &[3, 0, 4], &[1, 2, 4], &[2, 3, 4], &[0, 3, 2, 1]],
        _ => shape.entities(d),
    }
}

fn interior(_: Shape, shape: Shape, order: usize) -> Vec<Steps> {
    match shape {
        Prism => product(&GMSH.nested(Triangle, order), &GMSH.nested(Segment, order), |&[i, j, _], &[k, ..]| [i, j, k]),
        _ => GMSH.nested(shape, order),
    }
}

/// The type with this number, if it is supported.
#[inline]
pub(super) fn of(code: i32) -> Option<&'static ElementType> {
    static TYPES: [OnceLock<Option<ElementType>>; LAST_CODE as usize + 1] =
        [const { OnceLock::new() }; LAST_CODE as usize + 1];
    TYPES.get(usize::try_from(code).ok()?)?.get_or_init(|| describe(code).map(ElementType::new)).as_ref()
}

/// The shape, the order and the nodes of a type.
fn describe(code: i32) -> Option<(Shape, usize, Vec<Steps>)> {
    if let Some(&(shape, _)) = SERENDIPITY.iter().find(|(_, known)| *known == code) {
        return Some((shape, 2, GMSH.nodes(shape, 2)[..shape.vertices().len() + shape.entities(1).len()].into()));
    }
    COMPLETE.iter().find_map(|&(shape, codes)| {
        let order = 1 + codes.iter().position(|&known| known == code)?;
        Some((shape, order, GMSH.nodes(shape, order)))
    })
}
