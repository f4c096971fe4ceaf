//! Elements that list all their nodes, as those of Gmsh and VTK do.

use std::cell::OnceCell;

use crate::Shape;
use crate::curve::Fitter;
use crate::curve::lattice::{Steps, evenly};
use crate::draft::Element;
use crate::groups::Label;

/// A shape with equally spaced nodes in some order.
pub(super) struct Kind {
    pub(super) shape: Shape,
    order: usize,
    pub(super) nodes: Vec<Steps>,
    /// The place of each vertex among the nodes.
    corners: Vec<usize>,
    fitter: OnceCell<Fitter>,
}

impl Kind {
    pub(super) fn new((shape, order, nodes): (Shape, usize, Vec<Steps>)) -> Self {
        let place = |vertex: &[f64; 3]| nodes.iter().position(|node| *node == vertex.map(|x| x as usize * order));
        Self {
            shape,
            order,
            corners: shape.vertices().iter().filter_map(place).collect(),
            nodes,
            fitter: OnceCell::new(),
        }
    }

    /// The element with these indices of `points` as its nodes.
    pub(super) fn element(&self, nodes: &[u32], points: &[[f64; 3]], label: Label, number: u64) -> Element {
        let mut element = Element::new(self.shape, self.corners.iter().map(|&corner| nodes[corner]), label, number);
        if self.order > 1 {
            let fitter =
                self.fitter.get_or_init(|| Fitter::new(self.shape, self.order, evenly(&self.nodes, self.order)));
            element.curve = Some(fitter.through(nodes.iter().map(|&node| points[node as usize])));
        }
        element
    }
}
