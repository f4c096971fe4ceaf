//! The cells of a result file, in XDMF's conventions.

use bytemuck::Pod;
use halogrid_comm::{Layout, Result};
use hdf5::H5Type;

use super::array::{Array, Rows};
use crate::{Mesh, Shape};

/// Linear cells on points, each owned by one rank. Points and cells are named by owned slots.
#[doc(hidden)]
pub trait Drawing: Sync {
    /// Who owns which points.
    fn point_layout(&self) -> &Layout;
    /// Who owns which cells.
    fn cell_layout(&self) -> &Layout;
    /// The position of a point.
    fn point(&self, point: usize) -> [f64; 3];
    /// The shape of a cell, of two or three dimensions.
    fn shape(&self, cell: usize) -> Shape;
    /// The global id of the point at a cell's corner.
    fn corner(&self, cell: usize, corner: usize) -> u64;
    /// The material of a cell.
    fn material(&self, cell: usize) -> i32;
}

impl Drawing for Mesh {
    fn point_layout(&self) -> &Layout {
        self.entities(0).layout()
    }

    fn cell_layout(&self) -> &Layout {
        self.cells().layout()
    }

    fn point(&self, point: usize) -> [f64; 3] {
        self.points()[point]
    }

    fn shape(&self, cell: usize) -> Shape {
        Mesh::shape(self, cell)
    }

    fn corner(&self, cell: usize, corner: usize) -> u64 {
        self.entities(0).id(self.cell_entities(cell, 0)[corner])
    }

    fn material(&self, cell: usize) -> i32 {
        Mesh::material(self, cell)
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
        Shape::Prism => ("Wedge", 8),
        Shape::Hexahedron => ("Hexahedron", 9),
    }
}

/// XDMF orders the corners of each shape as we do.
fn corners(drawing: &dyn Drawing, cell: usize) -> impl Iterator<Item = u64> {
    (0..drawing.shape(cell).vertices().len()).map(move |corner| drawing.corner(cell, corner))
}

/// The one shape of all cells, unless they are mixed. Collective.
pub(super) fn common_shape(drawing: &dyn Drawing) -> Result<Option<Shape>> {
    let layout = drawing.cell_layout();
    let shapes = (0..layout.owned_len()).fold(0u8, |set, cell| set | 1 << drawing.shape(cell) as u8);
    let shapes = layout.comm().all_reduce(shapes, |a, b| a | b)?;
    Ok(shapes.is_power_of_two().then(|| Shape::ALL[shapes.ilog2() as usize]))
}

/// A row of corners for each cell; for mixed cells one list, with a code before each cell's.
pub(super) fn cells(drawing: &dyn Drawing, shape: Option<Shape>) -> Result<Array<'_>> {
    match i32::try_from(drawing.point_layout().global_len()) {
        Ok(_) => cells_as(drawing, shape, |id| id as i32),
        Err(_) => cells_as(drawing, shape, |id| id as i64),
    }
}

fn cells_as<'a, T: Pod + H5Type + Send>(
    drawing: &'a dyn Drawing,
    shape: Option<Shape>,
    convert: impl Fn(u64) -> T + Sync + 'a,
) -> Result<Array<'a>> {
    let (path, layout) = ("mesh/cells", drawing.cell_layout());
    if let Some(shape) = shape {
        let fill = move |cell, row: &mut [T]| {
            row.iter_mut().zip(corners(drawing, cell)).for_each(|(entry, id)| *entry = convert(id));
        };
        return Ok(Array::computed(path, Rows::ByOwner(layout.clone()), shape.vertices().len(), fill));
    }
    let coded = |cell| [xdmf_type(drawing.shape(cell)).1].into_iter().chain(corners(drawing, cell));
    let list: Vec<_> = (0..layout.owned_len()).flat_map(coded).map(convert).collect();
    Ok(Array::stored(path, Rows::ByOwner(Layout::new(layout.comm(), list.len())?), 1, list))
}
