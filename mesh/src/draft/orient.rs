//! Turns all cells the same way, and refuses those that are flat or folded.

use halogrid_cell::arrays::tabulate;
use halogrid_cell::quadrature::rule;
use halogrid_cell::{Geometry, condition_number};
use halogrid_comm::{Error, Result, ensure_input};
use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;

use super::{Draft, joined_vertices, name_elements};
use crate::Shape;
use crate::buckets::indices;
use crate::incidences::{Bucket, Entity};

/// A cell is flat if it is this many times wider than it is thick.
pub(super) const FLAT: f64 = 1e10;

/// The condition number is at most ‖J‖³ / |det J| in the Frobenius norm, which settles nearly all cells.
fn is_flat(jacobian: &Matrix3<f64>) -> bool {
    let is_clearly_sound = jacobian.norm().powi(3) < 0.5 * FLAT * jacobian.determinant().abs();
    !is_clearly_sound && condition_number(jacobian) > FLAT
}

/// Whether a straight cell is a hexahedron or a prism whose edges are right-handed at every corner. They are the columns
/// of the Jacobian there, so this spares most such cells its evaluation.
fn is_sound_column(cell: &Geometry) -> bool {
    let sides = cell.corners.len() / 2;
    let is_right_handed = |i: usize| {
        let (next, previous) = (if i + 1 == sides { 0 } else { i + 1 }, if i == 0 { sides - 1 } else { i - 1 });
        let edge = |from: usize, to: usize| Vector3::from(cell.corners[to]) - Vector3::from(cell.corners[from]);
        let at =
            |end: usize| edge(end + i, end + next).cross(&edge(end + i, end + previous)).dot(&edge(i, sides + i)) > 0.0;
        at(0) && at(sides)
    };
    matches!(cell.shape, Shape::Hexahedron | Shape::Prism) && (0..sides).all(is_right_handed)
}

impl Draft {
    /// Gives each cell a positive Jacobian determinant, or on a surface its neighbours' normal.
    pub(crate) fn orient(&mut self) -> Result<()> {
        let centres = Shape::ALL.map(Shape::centre);
        let verdicts = tabulate(self.cells.len(), |cell| {
            let cell = self.cells.geometry(cell, &self.points);
            let jacobian = cell.jacobian(centres[cell.shape as usize]);
            let repeats = |(i, point)| cell.corners[..i].contains(point);
            let is_degenerate = cell.corners.iter().enumerate().any(repeats) || is_flat(&jacobian);
            (is_degenerate, jacobian.determinant() < 0.0)
        });
        self.ensure_none(["degenerate cells have zero volume or a repeated vertex", "mesh that part again"], |cell| {
            verdicts[cell].0
        })?;
        if self.properties.space_dimension > self.dimension() {
            return self.orient_like_neighbours();
        }
        self.mirrored = tabulate(verdicts.len(), |cell| verdicts[cell].1);
        self.cells.mirror(&self.mirrored);

        let folds = |cell: &Geometry, x| {
            let jacobian = cell.jacobian(x);
            jacobian.determinant() < 0.0 && !is_flat(&jacobian)
        };
        let cure = "check the order of their vertices, or mesh that part again";
        self.ensure_none(["cells are inverted at a corner", cure], |cell| {
            !self.cells.shapes[cell].is_simplex() && {
                let cell = self.cells.geometry(cell, &self.points);
                !cell.is_curved() && !is_sound_column(&cell) && cell.shape.vertices().iter().any(|&x| folds(&cell, x))
            }
        })?;
        let rules = Shape::ALL.map(|shape| rule(shape, 2 * self.properties.order));
        let cure = "mesh that part finer, or optimize it (in Gmsh, with Mesh.HighOrderOptimize)";
        self.ensure_none(["curved cells fold over themselves", cure], |cell| {
            self.cells.curve(cell).is_some() && {
                let cell = self.cells.geometry(cell, &self.points);
                cell.is_curved() && rules[cell.shape as usize].iter().any(|&(x, _)| folds(&cell, x.into()))
            }
        })
    }

    /// Refuses the cells for which `is_faulty` holds.
    fn ensure_none(&self, [cause, cure]: [&str; 2], is_faulty: impl Fn(usize) -> bool + Sync) -> Result<()> {
        let faulty = indices(self.cells.len()).filter(|&cell| is_faulty(cell));
        let numbers: Vec<_> = faulty.map(|cell| self.cells.numbers[cell]).collect();
        ensure_input!(numbers.is_empty(), "the mesh is tangled: {cause} ({}); {cure}", name_elements(numbers));
        Ok(())
    }

    /// Each cell has two sides, 2c and 2c + 1. Those that continue each other form one set.
    fn orient_like_neighbours(&mut self) -> Result<()> {
        let continuations = |facet: &Entity<4>| {
            let [a, b] = [facet.first, facet.last].map(|using| using.cell() as u32);
            let flip = u32::from(!facet.is_opposed());
            [0, 1].map(|side| [2 * a + side, 2 * b + (side ^ flip)])
        };
        let pairs_in = |bucket: Bucket<4>| {
            if let Some(branch) = bucket.entities.iter().filter(|facet| facet.uses > 2).map(|facet| facet.key).min() {
                let users = bucket.uses().filter(|(_, facet)| facet.key == branch);
                return Err(Error::Input(format!(
                    "surfaces and curves that branch are not supported ({} meet); if this is the skin of a Gmsh \
                     model, mesh its inside and put that in a physical group",
                    name_elements(users.map(|(using, _)| self.cells.numbers[using.cell()]).collect())
                )));
            }
            Ok(Vec::from_iter(bucket.entities.iter().filter(|facet| facet.uses == 2).flat_map(continuations)))
        };
        let pairs: Vec<_> = self.facet_incidences().buckets().map(pairs_in).collect();
        let sides = joined_vertices(2 * self.cells.len(), pairs.into_iter().collect::<Result<Vec<_>>>()?.concat());
        let sides = sides.as_chunks().0;
        self.properties.is_one_sided |= sides.iter().any(|[front, back]| front == back);
        self.cells.mirror(&Vec::from_iter(sides.iter().map(|[front, back]| back < front)));
        Ok(())
    }
}
