//! Elements that list all their nodes, as those of Gmsh and VTK do.

use std::sync::OnceLock;

use halogrid_cell::lattice::{Steps, evenly};
use halogrid_cell::{Element, Interpolator, Label, Shape};

/// A shape with equally spaced nodes in some order.
pub(super) struct ElementType {
    pub(super) shape: Shape,
    order: usize,
    pub(super) nodes: Vec<Steps>,
    /// The place of each vertex among the nodes.
    corners: Vec<usize>,
    interpolator: OnceLock<Interpolator>,
}

impl ElementType {
    pub(super) fn new((shape, order, nodes): (Shape, usize, Vec<Steps>)) -> Self {
        let place = |vertex: &[f64; 3]| nodes.iter().position(|node| *node == vertex.map(|x| x as usize * order));
        Self {
            shape,
            order,
            corners: shape.vertices().iter().filter_map(place).collect(),
            nodes,
            interpolator: OnceLock::new(),
        }
    }

    /// Whether its nodes are its vertices, in their order.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        self.order == 1 && self.corners.is_sorted()
    }

    /// The element between the vertices among these `nodes`.
    #[inline]
    pub(super) fn straight(&self, nodes: &[u32], label: Label, number: u64) -> Element {
        Element::new(self.shape, self.corners.iter().map(|&corner| nodes[corner]), label, number)
    }

    /// The element with these indices of `points` as its nodes.
    #[inline]
    pub(super) fn element(&self, nodes: &[u32], points: &[[f64; 3]], label: Label, number: u64) -> Element {
        self.element_at(nodes, |place| points[nodes[place] as usize], label, number)
    }

    /// The same, given the position of the node at each place.
    #[inline]
    pub(super) fn element_at(
        &self,
        nodes: &[u32],
        position: impl Fn(usize) -> [f64; 3],
        label: Label,
        number: u64,
    ) -> Element {
        let mut element = self.straight(nodes, label, number);
        if self.order > 1 {
            let interpolator = self
                .interpolator
                .get_or_init(|| Interpolator::new(self.shape, self.order, evenly(&self.nodes, self.order)));
            element.curve = interpolator.curved_through(position);
        }
        element
    }
}
