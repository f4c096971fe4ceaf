//! The orders in which programs list the nodes of linear and quadratic elements.
//!
//! All agree on the corners. For the other nodes there are a few conventions, and converters often write one format in
//! the convention of another. So the positions of the nodes decide.

use std::sync::LazyLock;

use halogrid_cell::Shape::{self, Hexahedron, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_cell::{Element, Label};
use nalgebra::Vector3;

use super::element_type::ElementType;

/// The index of a node that an element leaves out.
pub(super) const NO_NODE: u32 = u32::MAX;

/// Each node as the corners in whose middle it lies: first the nodes of the serendipity element, and then, after each
/// `|`, one way to complete it.
const ORDERS: [(Shape, &str); 15] = [
    (Segment, "0 1 01"),
    (Segment, "0 01 1"), // Abaqus
    (Triangle, "0 1 2 01 12 20"),
    (Triangle, "0 01 1 12 2 20"), // Nastran's CTRIAX6
    (Quadrilateral, "0 1 2 3 01 12 23 30 | 0123"),
    (Tetrahedron, "0 1 2 3 01 12 20 03 13 23"),
    (Tetrahedron, "0 1 2 3 01 12 20 03 23 13"), // Gmsh
    (Pyramid, "0 1 2 3 4 01 12 23 30 04 14 24 34 | 0123"),
    (Pyramid, "0 1 2 3 4 01 03 04 12 14 23 24 34 | 0123"), // Gmsh
    (Prism, "0 1 2 3 4 5 01 12 20 34 45 53 03 14 25 | 0143 1254 2035"), // VTK, XDMF and Abaqus
    (Prism, "0 1 2 3 4 5 01 12 20 03 14 25 34 45 53 | 0143 1254 2035"), // Exodus and Nastran
    (Prism, "0 1 2 3 4 5 01 02 03 12 14 25 34 35 45 | 0143 2035 1254"), // Gmsh
    (
        Hexahedron, // VTK and XDMF; Abaqus; Medit
        "0 1 2 3 4 5 6 7 01 12 23 30 45 56 67 74 04 15 26 37 | 0374 1265 0154 2376 0123 4567 01234567 \
         | 01234567 0123 4567 0154 1265 2376 0374 | 0123 4567 0154 1265 2376 0374 01234567",
    ),
    (
        Hexahedron, // Exodus and Nastran; CGNS and libMesh
        "0 1 2 3 4 5 6 7 01 12 23 30 04 15 26 37 45 56 67 74 | 01234567 0123 4567 0374 1265 0154 2376 \
         | 0123 0154 1265 2376 0374 4567 01234567",
    ),
    (
        Hexahedron, // Gmsh
        "0 1 2 3 4 5 6 7 01 03 04 12 15 23 26 37 45 47 56 67 | 0123 0154 0374 1265 2376 4567 01234567",
    ),
];

struct NodeOrder {
    /// For each node, the places of the corners around it.
    around: Vec<Vec<usize>>,
    element_type: ElementType,
}

static QUADRATIC: LazyLock<Vec<NodeOrder>> = LazyLock::new(|| {
    let with_completions = |&(shape, text): &(Shape, &'static str)| {
        let (edges, completions) = text.split_once('|').map_or((text, None), |(edges, rest)| (edges, Some(rest)));
        let endings = [""].into_iter().chain(completions.into_iter().flat_map(|all| all.split('|')));
        endings.map(move |ending| NodeOrder::new(shape, &format!("{edges} {ending}")))
    };
    ORDERS.iter().flat_map(with_completions).collect()
});

impl NodeOrder {
    fn new(shape: Shape, text: &str) -> Self {
        let nodes = Vec::from_iter(text.split_whitespace().map(str::as_bytes));
        let steps = |corners: &&[u8]| {
            let points = corners.iter().map(|digit| shape.vertices()[usize::from(digit - b'0')]);
            halogrid_cell::mean(&Vec::from_iter(points)).map(|x| (2.0 * x) as usize)
        };
        let place = |digit: &u8| nodes.iter().position(|node| *node == [*digit]);
        Self {
            around: nodes.iter().map(|corners| corners.iter().filter_map(place).collect()).collect(),
            element_type: ElementType::new((shape, 2, nodes.iter().map(steps).collect())),
        }
    }

    /// Where the node at `place` would lie in a straight element.
    fn straight(&self, place: usize, nodes: &[u32], points: &[[f64; 3]]) -> Option<Vector3<f64>> {
        let corners = self.around[place].iter().map(|&corner| points.get(nodes[corner] as usize));
        let sum = corners.map(|point| point.map(|&point| Vector3::from(point))).sum::<Option<Vector3<f64>>>()?;
        Some(sum / self.around[place].len() as f64)
    }

    /// The most that a node is off that place. `None` if a corner is missing.
    fn misfit(&self, nodes: &[u32], points: &[[f64; 3]]) -> Option<f64> {
        nodes.iter().enumerate().try_fold(0.0, |misfit: f64, (place, &node)| {
            let straight = self.straight(place, nodes, points)?;
            Some(
                points.get(node as usize).map_or(misfit, |&point| misfit.max((Vector3::from(point) - straight).amax())),
            )
        })
    }
}

/// Whether a `misfit` is only that of coordinates with five to seven digits, as decks have, and tiny beside the element too.
fn is_round_off(misfit: f64, element: &Element, points: &[[f64; 3]]) -> bool {
    const OF_COORDINATES: f64 = 2e-5;
    const OF_EDGES: f64 = 1e-4;
    let point = |corner: u8| Vector3::from(points[element.vertices()[usize::from(corner)] as usize]);
    let edges = element.shape.entities(1).iter().map(|ends| (point(ends[0]), point(ends[1])));
    edges.clone().any(|(a, b)| misfit <= OF_COORDINATES * a.amax().max(b.amax()))
        && edges.into_iter().all(|(a, b)| misfit <= OF_EDGES * (a - b).amax())
}

fn orders(shape: Shape, count: usize) -> impl Iterator<Item = &'static NodeOrder> {
    QUADRATIC.iter().filter(move |order| order.element_type.shape == shape && order.around.len() == count)
}

/// Whether a linear or a quadratic element of this shape has so many nodes.
pub(super) fn is_known(shape: Shape, count: usize) -> bool {
    count == shape.vertices().len() || orders(shape, count).next().is_some()
}

/// Whether these are just the corners of an element, below `count`, and not [collapsed].
#[inline]
pub(super) fn is_plain(shape: Shape, nodes: &[u32], count: usize) -> bool {
    let may_collapse = || nodes.windows(2).any(|pair| pair[0] == pair[1]) || nodes[0] == nodes[3];
    nodes.len() == shape.vertices().len()
        && nodes.iter().all(|&node| (node as usize) < count)
        && (shape.is_simplex() || !may_collapse())
}

/// The element with these indices of `points` as its nodes, unless their count is not [known](is_known) or a corner is
/// missing. An edge without a node is straight.
#[inline]
pub(super) fn element(shape: Shape, nodes: &[u32], points: &[[f64; 3]], label: Label, number: u64) -> Option<Element> {
    if nodes.len() == shape.vertices().len() {
        return (!nodes.contains(&NO_NODE)).then(|| Element::new(shape, nodes.iter().copied(), label, number));
    }
    let mut best: Option<(f64, &NodeOrder)> = None;
    for order in orders(shape, nodes.len()) {
        let Some(misfit) = order.misfit(nodes, points) else { continue };
        let straight = order.element_type.straight(nodes, label, number);
        if is_round_off(misfit, &straight, points) {
            return Some(straight);
        }
        best = best.filter(|best| best.0 <= misfit).or(Some((misfit, order)));
    }
    let (_, order) = best?;
    let position = |place: usize| match points.get(nodes[place] as usize) {
        Some(&point) => point,
        None => order.straight(place, nodes, points).unwrap_or_default().into(),
    };
    Some(order.element_type.element_at(nodes, position, label, number))
}

/// Programs that have only bricks and quadrilaterals repeat their nodes to get other shapes. This undoes that for a
/// straight element, and leaves others as they are.
#[inline]
pub(super) fn collapsed(element: Element) -> Element {
    if element.curve.is_some() || !matches!(element.shape, Quadrilateral | Hexahedron | Prism) {
        return element;
    }
    let sides = if element.shape == Prism { 3 } else { 4 };
    let (base, top) = element.vertices().split_at(sides);
    let next = |i: usize| (i + 1) % sides;
    let short_edge = (0..sides).find(|&i| base[i] == base[next(i)]);
    let has_apex = !top.is_empty() && top.iter().all(|&vertex| vertex == top[0]);
    let ring = |ring: &[u32]| Vec::from_iter((0..sides).filter(|&i| Some(i) != short_edge).map(|i| ring[i]));
    let (shape, vertices) = match (element.shape, short_edge) {
        (Quadrilateral, Some(_)) => (Triangle, ring(base)),
        (Hexahedron, None) if has_apex => (Pyramid, [base, &top[..1]].concat()),
        (Hexahedron, Some(_)) | (Prism, None) if has_apex => (Tetrahedron, [&ring(base), &top[..1]].concat()),
        (Hexahedron, Some(i)) if top[i] == top[next(i)] => (Prism, [ring(base), ring(top)].concat()),
        _ => return element,
    };
    Element::new(shape, vertices, element.label, element.number)
}
