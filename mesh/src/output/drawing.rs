//! The cells of a result file, in XDMF's conventions.

use bytemuck::Pod;
use halogrid_comm::{Layout, Result};
use hdf5::H5Type;

use super::array::{Array, Rows};
use crate::{Mesh, Shape};

/// A mesh as straight pieces of its cells, which are what a viewer sees. Points, pieces
/// and cells are named by owned slots, and the pieces come in the order of their cells.
#[doc(hidden)]
pub trait Drawing: Sync {
    /// What is drawn.
    fn mesh(&self) -> &Mesh;
    /// The order of the element whose nodes are the points.
    fn order(&self) -> usize;
    /// Who owns which points.
    fn point_layout(&self) -> &Layout;
    /// Who owns which pieces.
    fn piece_layout(&self) -> &Layout;
    /// The position of a point.
    fn point(&self, point: usize) -> [f64; 3];
    /// A piece's cell, its own shape, and the cell's nodes at its corners.
    fn piece(&self, piece: usize) -> (usize, Shape, &[u16]);
    /// The number of a cell's nodes.
    fn node_count(&self, shape: Shape) -> usize;
    /// The global id of the point at a cell's node.
    fn node(&self, cell: usize, node: usize) -> u64;
}

impl Drawing for Mesh {
    fn mesh(&self) -> &Mesh {
        self
    }

    fn order(&self) -> usize {
        1
    }

    fn point_layout(&self) -> &Layout {
        self.entities(0).layout()
    }

    fn piece_layout(&self) -> &Layout {
        self.cells().layout()
    }

    fn point(&self, point: usize) -> [f64; 3] {
        self.points()[point]
    }

    fn piece(&self, cell: usize) -> (usize, Shape, &[u16]) {
        (cell, self.shape(cell), &[0, 1, 2, 3, 4, 5, 6, 7][..self.node_count(self.shape(cell))])
    }

    fn node_count(&self, shape: Shape) -> usize {
        shape.vertices().len()
    }

    fn node(&self, cell: usize, node: usize) -> u64 {
        self.entities(0).id(self.cell_entities(cell, 0)[node])
    }
}

/// XDMF's name for a shape, and its code in a list of mixed cells.
pub(super) fn xdmf_type(shape: Shape) -> (&'static str, u64) {
    match shape {
        Shape::Point => ("Polyvertex", 1),
        Shape::Segment => ("Polyline", 2),
        Shape::Triangle => ("Triangle", 4),
        Shape::Quadrilateral => ("Quadrilateral", 5),
        Shape::Tetrahedron => ("Tetrahedron", 6),
        Shape::Pyramid => ("Pyramid", 7),
        Shape::Prism => ("Wedge", 8),
        Shape::Hexahedron => ("Hexahedron", 9),
    }
}

/// The shapes of all cells and pieces. Collective.
pub(super) fn shapes(drawing: &dyn Drawing) -> Result<Vec<Shape>> {
    let mesh = drawing.mesh();
    let owned = (0..mesh.cells().layout().owned_len()).fold(0u8, |set, cell| set | 1 << mesh.shape(cell) as u8);
    let mut all = mesh.comm().all_reduce(owned, |a, b| a | b)?;
    if mesh.has_pyramids() && drawing.order() > 1 {
        all |= 1 << Shape::Tetrahedron as u8;
    }
    Ok(Shape::ALL.into_iter().filter(|&shape| all & 1 << shape as u8 != 0).collect())
}

/// A row of corners for each piece; for mixed shapes one list, with a code before each piece's.
/// XDMF orders the corners of each shape as we do.
pub(super) fn pieces(drawing: &dyn Drawing, common: Option<Shape>) -> Result<Array<'_>> {
    let row = move |piece| {
        let (cell, shape, nodes) = drawing.piece(piece);
        let code = common.is_none().then(|| xdmf_type(shape).1);
        code.into_iter().chain(nodes.iter().map(move |&node| drawing.node(cell, node.into())))
    };
    indices(drawing, "mesh/cells", drawing.piece_layout(), common.map(|shape| shape.vertices().len()), row)
}

/// What a reader needs beside the pieces to know the cells: their shapes, and their nodes unless
/// those are the corners of the pieces.
pub(super) fn cells(drawing: &dyn Drawing, common: Option<Shape>) -> Result<Vec<Array<'_>>> {
    let (mesh, layout) = (drawing.mesh(), drawing.mesh().cells().layout());
    let code = move |cell, row: &mut [u8]| row[0] = xdmf_type(mesh.shape(cell)).1 as u8;
    let mut arrays = vec![Array::computed("mesh/shapes", Rows::ByOwner(layout.clone()), 1, code)];
    if drawing.order() > 1 || common.is_none() {
        let row = move |cell| (0..drawing.node_count(mesh.shape(cell))).map(move |node| drawing.node(cell, node));
        arrays.push(indices(drawing, "mesh/nodes", layout, common.map(|shape| drawing.node_count(shape)), row)?);
    }
    Ok(arrays)
}

/// Rows of ids of points: a table if they have one `width`, else a list.
pub(super) fn indices<'a, I: Iterator<Item = u64>>(
    drawing: &dyn Drawing,
    path: &str,
    layout: &Layout,
    width: Option<usize>,
    row: impl Fn(usize) -> I + Sync + 'a,
) -> Result<Array<'a>> {
    match i32::try_from(drawing.point_layout().global_len()) {
        Ok(_) => ragged(path, layout, width, move |slot| row(slot).map(|id| id as i32)),
        Err(_) => ragged(path, layout, width, move |slot| row(slot).map(|id| id as i64)),
    }
}

fn ragged<'a, T: Pod + H5Type + Send, I: Iterator<Item = T>>(
    path: &str,
    layout: &Layout,
    width: Option<usize>,
    row: impl Fn(usize) -> I + Sync + 'a,
) -> Result<Array<'a>> {
    if let Some(width) = width {
        let fill = move |slot, entries: &mut [T]| entries.iter_mut().zip(row(slot)).for_each(|(entry, id)| *entry = id);
        return Ok(Array::computed(path, Rows::ByOwner(layout.clone()), width, fill));
    }
    let list: Vec<_> = (0..layout.owned_len()).flat_map(row).collect();
    Ok(Array::stored(path, Rows::ByOwner(Layout::new(layout.comm(), list.len())?), 1, list))
}
