//! Regular meshes of an interval, a rectangle or a box.

use halogrid_cell::Element;
use halogrid_cell::lattice::indices;
use halogrid_comm::{Comm, Error, Result, ensure_input};

use crate::Shape;
use crate::draft::{BYTES_PER_CELL, Draft, MAX_CELLS};

/// The cells of one square or cube, by its corners. Cuts run from the lowest to the highest corner,
/// but pyramids meet in the centre, which counts as corner 8.
fn pieces(shape: Shape) -> Option<&'static [&'static [u8]]> {
    Some(match shape {
        Shape::Triangle => &[&[0, 1, 2], &[0, 2, 3]],
        Shape::Prism => &[&[0, 1, 2, 4, 5, 6], &[0, 2, 3, 4, 6, 7]],
        Shape::Tetrahedron => {
            &[&[0, 1, 2, 6], &[0, 2, 3, 6], &[0, 3, 7, 6], &[0, 7, 4, 6], &[0, 4, 5, 6], &[0, 5, 1, 6]]
        }
        Shape::Pyramid => &[
            &[0, 1, 2, 3, 8],
            &[4, 5, 1, 0, 8],
            &[5, 6, 2, 1, 8],
            &[6, 7, 3, 2, 8],
            &[7, 4, 0, 3, 8],
            &[7, 6, 5, 4, 8],
        ],
        Shape::Segment | Shape::Quadrilateral | Shape::Hexahedron => shape.entities(shape.dimension()),
        _ => return None,
    })
}

impl Draft {
    /// See [`Mesh::cuboid`](crate::Mesh::cuboid).
    pub(crate) fn cuboid(shape: Shape, mut counts: [usize; 3], size: [f64; 3]) -> Result<Self> {
        let pieces = pieces(shape)
            .ok_or_else(|| Error::Input("a box cannot be cut into points; choose a shape of cells".into()))?;
        let dimension = shape.dimension();
        counts[dimension..].fill(1);
        ensure_input!(
            !counts.contains(&0) && size[..dimension].iter().all(|&x| x > 0.0 && x.is_finite()),
            "a box needs positive counts and sizes, not {:?} and {:?}",
            &counts[..dimension],
            &size[..dimension]
        );
        let cells = counts.iter().fold(pieces.len() as f64, |cells, &n| cells * n as f64);
        ensure_input!(
            cells <= MAX_CELLS as f64,
            "{cells} cells are more than the limit of {MAX_CELLS}; start coarser and refine"
        );
        Comm::alone().ensure_memory(cells * BYTES_PER_CELL, &format!("a box of {cells} cells"))?;

        let mut draft = Self::default();
        let lattice = [0, 1, 2].map(|axis| counts[axis] + usize::from(axis < dimension));
        let coordinate = |axis: usize, i: usize| match axis < dimension {
            true => i as f64 / counts[axis] as f64 * size[axis],
            false => 0.0,
        };
        draft.points = indices(lattice).map(|at| [0, 1, 2].map(|i| coordinate(i, at[i]))).collect();

        // The walls follow the facets of the reference square or cube, as MFEM's attributes do.
        let (block, names): (_, &[&str]) = match dimension {
            1 => (Shape::Segment, &["xmin", "xmax"]),
            2 => (Shape::Quadrilateral, &["ymin", "xmax", "ymax", "xmin"]),
            _ => (Shape::Hexahedron, &["zmin", "ymin", "xmax", "ymax", "xmin", "zmax"]),
        };
        let mut walls = Vec::new();
        for ((tag, name), corners) in (1..).zip(names).zip(block.entities(dimension - 1)) {
            draft.facets.groups.name(name, tag);
            let axis = usize::from(name.as_bytes()[0] - b'x');
            let layer = if name.ends_with("max") { counts[axis] - 1 } else { 0 };
            walls.push((axis, layer, corners, draft.facets.groups.label(&[tag])));
        }

        let label = draft.cells.groups.label(&[1]);
        for at in indices(counts) {
            let centre = draft.points.len() as u32;
            if shape == Shape::Pyramid {
                draft.points.push([0, 1, 2].map(|i| (coordinate(i, at[i]) + coordinate(i, at[i] + 1)) / 2.0));
            }
            let vertex = |&corner: &u8| {
                let Some(offset) = block.vertices().get(usize::from(corner)) else { return centre };
                let [i, j, k] = [0, 1, 2].map(|axis| at[axis] + offset[axis] as usize);
                (i + lattice[0] * (j + lattice[1] * k)) as u32
            };
            for piece in pieces {
                let number = draft.cells.len() as u64 + 1;
                let cell = Element::new(shape, piece.iter().map(vertex), label, number);
                for &(_, _, wall, label) in walls.iter().filter(|wall| at[wall.0] == wall.1) {
                    for (i, facet) in shape.entities(dimension - 1).iter().enumerate() {
                        if facet.iter().all(|&corner| wall.contains(&piece[usize::from(corner)])) {
                            draft.facets.push(cell.facet(i, label, 0));
                        }
                    }
                }
                draft.cells.push(cell);
            }
        }
        Ok(draft)
    }
}
