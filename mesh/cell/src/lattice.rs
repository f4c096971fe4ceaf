//! The nodes of a high-order cell, as whole-number points of its scaled reference cell.

use crate::Shape;
use crate::quadrature::factors;

/// A node's steps along each axis from vertex 0, or the number of steps in an edge along each axis.
pub type Steps = [usize; 3];

/// The indices below `counts`, with the first running fastest.
pub fn indices([nx, ny, nz]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..nz).flat_map(move |k| (0..ny).flat_map(move |j| (0..nx).map(move |i| [i, j, k])))
}

/// The nodes of a cell that keep `margin` steps from its facets, with x running fastest.
pub fn nodes(shape: Shape, size: Steps, margin: usize) -> impl Iterator<Item = Steps> {
    let inner = move |axis| if axis < shape.dimension() { margin } else { 0 };
    let counts =
        [0, 1, 2].map(|axis| if axis < shape.dimension() { (size[axis] + 1).saturating_sub(2 * margin) } else { 1 });
    let all = indices(counts).map(move |at| [0, 1, 2].map(|axis| at[axis] + inner(axis)));
    all.filter(move |at| match (shape, shape.simplex_axes()) {
        (Shape::Pyramid, _) => at[0].max(at[1]) + at[2] + margin <= size[0],
        (_, simplex) => at[..simplex].iter().sum::<usize>() + margin <= size[0],
    })
}

/// An entity of a cell, seen from one order of its corners.
pub struct SubEntity {
    shape: Shape,
    /// The number of steps along its own axes.
    pub size: Steps,
    origin: Steps,
    axes: [[isize; 3]; 3],
}

impl SubEntity {
    /// The entity of dimension `d` with these `corners`, in a cell of `size` steps.
    pub fn new(cell: Shape, size: Steps, d: usize, corners: &[u8]) -> Self {
        let shape = cell.sub_shape(d, corners.len());
        let corner = |i: usize| cell.vertices()[usize::from(corners[i])].map(|x| x as usize);
        let origin = [0, 1, 2].map(|axis| corner(0)[axis] * size[axis]);
        let mut view = Self { shape, size: [0; 3], origin, axes: [[0; 3]; 3] };
        for (own, &end) in shape.axis_ends().iter().enumerate() {
            view.axes[own] = [0, 1, 2].map(|axis| corner(end)[axis] as isize - corner(0)[axis] as isize);
            view.size[own] = (0..3).find(|&axis| view.axes[own][axis] != 0).map_or(0, |axis| size[axis]);
        }
        view
    }

    /// Where one of its own nodes lies in the cell.
    pub fn place(&self, at: Steps) -> Steps {
        let offset = |axis: usize| (0..3).map(|own| at[own] as isize * self.axes[own][axis]).sum();
        [0, 1, 2].map(|axis| self.origin[axis].wrapping_add_signed(offset(axis)))
    }

    /// The nodes inside it, in its own order.
    pub fn interior(&self) -> impl Iterator<Item = Steps> {
        nodes(self.shape, self.size, 1).map(|at| self.place(at))
    }
}

/// A node in the reference cell, given the nodes of the unit interval. On a simplex, the barycentric
/// coordinates are those of the interval, scaled to sum to one.
pub fn position(shape: Shape, at: Steps, interval: &[f64]) -> [f64; 3] {
    let mut x = [0.0; 3];
    for axes in factors(shape) {
        let rest = interval.len() - 1 - at[axes.clone()].iter().sum::<usize>();
        let sum = interval[rest] + axes.clone().map(|axis| interval[at[axis]]).sum::<f64>();
        axes.for_each(|axis| x[axis] = interval[at[axis]] / sum);
    }
    x
}

/// The order in which a format lists the nodes of a cell: vertices, edges, faces, interior.
pub struct NodeOrder {
    /// The corners of a cell's edges or faces.
    pub entities: fn(Shape, usize) -> &'static [&'static [u8]],
    /// The nodes inside an edge, a face or a cell of some order, given the shape of the cell.
    pub interior: fn(Shape, Shape, usize) -> Vec<Steps>,
}

impl NodeOrder {
    /// The nodes of a cell of some order, as the format lists them.
    pub fn nodes(&self, shape: Shape, order: usize) -> Vec<Steps> {
        if order == 0 {
            return vec![[0; 3]];
        }
        let mut nodes = Vec::new();
        for d in 0..=shape.dimension() {
            let entities = if d == 0 || d == shape.dimension() { shape.entities(d) } else { (self.entities)(shape, d) };
            for view in entities.iter().map(|corners| SubEntity::new(shape, [order; 3], d, corners)) {
                let inside = if d < 2 { inside(view.shape, order) } else { (self.interior)(shape, view.shape, order) };
                nodes.extend(inside.into_iter().map(|at| view.place(at)));
            }
        }
        nodes
    }

    /// The nodes inside a cell, listed as those of a smaller cell of the same shape.
    pub fn nested(&self, shape: Shape, order: usize) -> Vec<Steps> {
        let smaller = order.checked_sub(if shape == Shape::Pyramid { 3 } else { shape.simplex_axes().max(1) + 1 });
        let nodes = smaller.map_or(Vec::new(), |order| self.nodes(shape, order));
        nodes.into_iter().map(|at| [0, 1, 2].map(|axis| at[axis] + usize::from(axis < shape.dimension()))).collect()
    }
}

/// The nodes inside a cell, with x running fastest.
pub fn inside(shape: Shape, order: usize) -> Vec<Steps> {
    nodes(shape, [order; 3], 1).collect()
}

/// Equally spaced nodes in the reference cell.
pub fn evenly(nodes: &[Steps], order: usize) -> Vec<[f64; 3]> {
    nodes.iter().map(|at| at.map(|steps| steps as f64 / order as f64)).collect()
}
