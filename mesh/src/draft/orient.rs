//! Turns all cells the same way, and refuses those that are flat or folded.

use halogrid_cell::quadrature::rule;
use halogrid_cell::{Geometry, condition_number};
use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;

use super::{Draft, joined_vertices, name_elements};
use crate::Shape;
use crate::connect::{Incidences, are_opposed};

/// A cell is flat if it is this many times wider than it is thick.
pub(super) const FLAT: f64 = 1e10;

impl Draft {
    /// Refuses the cells for which `is_faulty` holds.
    fn ensure_none(&self, [fault, cure]: [&str; 2], is_faulty: impl Fn(&Geometry) -> bool + Sync) -> Result<()> {
        let faulty = self.cells.list.par_iter().filter(|cell| is_faulty(&cell.geometry(&self.points)));
        let numbers: Vec<_> = faulty.map(|cell| cell.number).collect();
        ensure_input!(numbers.is_empty(), "the mesh is tangled: {fault} ({}); {cure}", name_elements(numbers));
        Ok(())
    }

    /// Gives each cell a positive Jacobian determinant, or on a surface its neighbours' normal.
    pub(crate) fn orient(&mut self) -> Result<()> {
        self.ensure_none(["degenerate cells have zero volume or a repeated vertex", "mesh that part again"], |cell| {
            let repeats = |(i, point)| cell.corners[..i].contains(point);
            cell.corners.iter().enumerate().any(repeats) || condition_number(&cell.jacobian(cell.shape.centre())) > FLAT
        })?;
        if self.properties.space_dimension > self.dimension() {
            return self.orient_like_neighbours();
        }
        self.cells.list.par_iter_mut().filter(|cell| cell.geometry(&self.points).is_mirrored()).for_each(|cell| {
            cell.mirror();
            cell.mirrored = true;
        });

        let folds = |cell: &Geometry, x| {
            let jacobian = cell.jacobian(x);
            jacobian.determinant() < 0.0 && condition_number(&jacobian) < FLAT
        };
        let cure = "check the order of their vertices, or mesh that part again";
        self.ensure_none(["cells are inverted at a corner", cure], |cell| {
            !cell.is_curved() && !cell.shape.is_simplex() && cell.shape.vertices().iter().any(|&x| folds(cell, x))
        })?;
        let rules = Shape::ALL.map(|shape| rule(shape, 2 * self.properties.order));
        let cure = "mesh that part finer, or optimize it (in Gmsh, with Mesh.HighOrderOptimize)";
        self.ensure_none(["curved cells fold over themselves", cure], |cell| {
            cell.is_curved() && rules[cell.shape as usize].iter().any(|&(x, _)| folds(cell, x.into()))
        })
    }

    /// Each cell has two sides, 2c and 2c + 1. Those that continue each other form one set.
    fn orient_like_neighbours(&mut self) -> Result<()> {
        let cells = &self.cells.list;
        let facets = Incidences::<4>::new(cells, self.dimension() - 1);
        let mut pairs = Vec::new();
        for uses in facets.by_entity() {
            let users: Vec<_> = uses.iter().map(|&(_, place)| facets.cell_and_local(place)).collect();
            match users[..] {
                [_] => {}
                [(a, i), (b, j)] => {
                    let flip = u32::from(!are_opposed((&cells[a], i), (&cells[b], j)));
                    pairs.extend([0, 1].map(|side| [2 * a as u32 + side, 2 * b as u32 + (side ^ flip)]));
                }
                _ => {
                    return Err(Error::Input(format!(
                        "surfaces and curves that branch are not supported ({} meet); if this is the skin of a Gmsh \
                         model, mesh its inside and put that in a physical group",
                        name_elements(users.iter().map(|&(cell, _)| cells[cell].number).collect())
                    )));
                }
            }
        }
        let sides = joined_vertices(2 * cells.len(), pairs);
        for (cell, [front, back]) in self.cells.list.iter_mut().zip(sides.as_chunks().0) {
            self.properties.is_one_sided |= front == back;
            if back < front {
                cell.mirror();
            }
        }
        Ok(())
    }
}
