//! The cells of a result file, in XDMF's conventions.

use bytemuck::Pod;
use halogrid_cell::arrays::{GRAIN, concatenate};
use halogrid_cell::{Groups, Label, Shape};
use halogrid_comm::{Layout, Result};
use hdf5::H5Type;
use rayon::prelude::*;

use super::array::{Array, RowOrder};

/// A mesh as straight pieces of its cells, which are what a viewer sees. Points, pieces
/// and cells are named by owned slots, and the pieces come in the order of their cells.
pub trait Tessellation: Sync {
    /// Who owns which cells.
    fn cell_layout(&self) -> &Layout;
    /// A cell's shape.
    fn shape(&self, cell: usize) -> Shape;
    /// A cell's set of tags.
    fn label(&self, cell: usize) -> Label;
    /// What the labels stand for.
    fn groups(&self) -> &Groups;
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
    /// If fields are to be restored: datasets with a number for each owned unknown or cell, by which a run on other
    /// ranks can find it.
    fn keys(&self) -> &[(String, Vec<u64>)];
}

/// XDMF's name for each of [`Shape::ALL`], and its code in a list of mixed cells.
const XDMF_TYPES: [(&str, u64); 8] = [
    ("Polyvertex", 1),
    ("Polyline", 2),
    ("Triangle", 4),
    ("Quadrilateral", 5),
    ("Tetrahedron", 6),
    ("Hexahedron", 9),
    ("Wedge", 8),
    ("Pyramid", 7),
];

pub(super) fn xdmf_type(shape: Shape) -> (&'static str, u64) {
    XDMF_TYPES[shape as usize]
}

/// The shapes of all cells and pieces. Collective.
pub(super) fn shapes(mesh: &dyn Tessellation) -> Result<Vec<Shape>> {
    let (cells, bit) = (mesh.cell_layout(), |shape: Shape| 1u8 << shape as u8);
    let owned = (0..cells.owned_len()).into_par_iter().with_min_len(GRAIN);
    let owned = owned.map(|cell| bit(mesh.shape(cell))).reduce(|| 0, |a, b| a | b);
    let mut all = cells.comm().all_reduce(owned, |a, b| a | b)?;
    if all & bit(Shape::Pyramid) != 0 && mesh.order() > 1 {
        all |= bit(Shape::Tetrahedron);
    }
    Ok(Shape::ALL.into_iter().filter(|&shape| all & bit(shape) != 0).collect())
}

/// A row of corners for each piece; for mixed shapes one list, with a code before each piece's.
/// XDMF orders the corners of each shape as we do.
pub(super) fn pieces(mesh: &dyn Tessellation, common: Option<Shape>) -> Result<Array<'_>> {
    let row = move |piece| {
        let (cell, shape, nodes) = mesh.piece(piece);
        let code = common.is_none().then(|| xdmf_type(shape).1);
        code.into_iter().chain(nodes.iter().map(move |&node| mesh.node(cell, node.into())))
    };
    indices(mesh, "mesh/cells", mesh.piece_layout(), common.map(|shape| shape.vertices().len()), row)
}

/// What a reader needs beside the pieces to know the cells: their shapes, and their nodes unless
/// those are the corners of the pieces.
pub(super) fn cells(mesh: &dyn Tessellation, common: Option<Shape>) -> Result<Vec<Array<'_>>> {
    let layout = mesh.cell_layout();
    let code = move |cell, row: &mut [u8]| row[0] = xdmf_type(mesh.shape(cell)).1 as u8;
    let mut arrays = vec![Array::computed("mesh/shapes", RowOrder::ByOwner(layout.clone()), 1, code)];
    if mesh.order() > 1 || common.is_none() {
        let row = move |cell| (0..mesh.node_count(mesh.shape(cell))).map(move |node| mesh.node(cell, node));
        arrays.push(indices(mesh, "mesh/nodes", layout, common.map(|shape| mesh.node_count(shape)), row)?);
    }
    Ok(arrays)
}

/// Rows of ids of points: a table if they have one `width`, else a list.
pub(super) fn indices<'a, I: Iterator<Item = u64>>(
    mesh: &dyn Tessellation,
    path: &str,
    layout: &Layout,
    width: Option<usize>,
    row: impl Fn(usize) -> I + Sync + 'a,
) -> Result<Array<'a>> {
    match i32::try_from(mesh.point_layout().global_len()) {
        Ok(_) => ragged(path, layout, width, move |slot| row(slot).map(|id| id as i32)),
        Err(_) => ragged(path, layout, width, move |slot| row(slot).map(|id| id as i64)),
    }
}

fn ragged<'a, T: Pod + H5Type + Send + Sync, I: Iterator<Item = T>>(
    path: &str,
    layout: &Layout,
    width: Option<usize>,
    row: impl Fn(usize) -> I + Sync + 'a,
) -> Result<Array<'a>> {
    if let Some(width) = width {
        let fill = move |slot, entries: &mut [T]| entries.iter_mut().zip(row(slot)).for_each(|(entry, id)| *entry = id);
        return Ok(Array::computed(path, RowOrder::ByOwner(layout.clone()), width, fill));
    }
    let run = |first: usize| Vec::from_iter((first..layout.owned_len().min(first + GRAIN)).flat_map(&row));
    let list = concatenate(&(0..layout.owned_len()).into_par_iter().step_by(GRAIN).map(run).collect::<Vec<_>>());
    Ok(Array::stored(path, RowOrder::ByOwner(Layout::new(layout.comm(), list.len())?), 1, list))
}
