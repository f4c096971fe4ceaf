//! Values at given points. The points are put in a tree, which each run of cells asks for those in its bounding box,
//! and then each cell of a run that has some.

use std::ops::Range;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::{BoundingBox, Mesh, PointTree, hash_points};
use rayon::prelude::*;

use super::{Evaluator, Field};
use crate::Space;
use crate::element::Operator;
use crate::form::Functional;
use crate::geometry::{CellMap, Point, Vector, bounds, centre};
use crate::space::{combine, runs};

/// How far outside a cell a point may lie, as a share of the cell's size.
const SLACK: f64 = 1e-8;

/// The cells that share a first search.
const RUN: usize = 256;

impl Field {
    /// The [components](crate::Space::components) at each of `points`, one point after the other.
    ///
    /// All ranks give the same points and get the same values. Where the field jumps, the value is
    /// that of one of the cells there.
    pub fn at(&self, points: &[Point]) -> Result<Vec<f64>> {
        let (space, mesh) = (&self.space, self.space.mesh());
        space.comm().together(|| {
            let digest = hash_points(0, points);
            ensure_input!(
                space.comm().broadcast(|| Ok(digest))? == digest,
                "ranks 0 and {} ask for a field at different points; give all ranks the same list",
                space.comm().rank()
            );
            let hits = space.locate(points);
            let found = hits.par_iter().map_init(Evaluator::default, |evaluator, &(index, cell, at)| {
                let basis = space.cell(cell).element.basis_at(Operator::Value, &[at]);
                let (place, mut value) = ((cell, &CellMap::of(mesh, cell)), [0.0; 3]);
                evaluator.for_each_value(self, place, (&basis, &[at]), |_, u, _| value = u.into());
                (index, value)
            });
            let mut values: Vec<Option<Point>> = vec![None; points.len()];
            for (index, value) in space.comm().all_gather(found.collect())? {
                values[index].get_or_insert(value);
            }
            let mut components = Vec::with_capacity(points.len() * space.components());
            for (value, point) in values.iter().zip(points) {
                let value = value
                    .ok_or_else(|| Error::Input(format!("{point:?} lies outside the mesh; choose a point in it")))?;
                components.extend(&value[..space.components()]);
            }
            Ok(components)
        })
    }
}

/// Whether each of `points` lies in a mesh. All ranks give the same points.
pub fn are_inside(mesh: &Mesh, points: &[Point]) -> Result<Vec<bool>> {
    let mut is_inside = vec![false; points.len()];
    all_hits(mesh, points).into_iter().for_each(|(index, ..)| is_inside[index] = true);
    mesh.comm().all_reduce(is_inside, |a, b| a.into_iter().zip(b).map(|(a, b)| a || b).collect())
}

/// The (index, cell, reference point) of `points` in each owned cell that has them.
fn all_hits(mesh: &Mesh, points: &[Point]) -> Vec<(usize, usize, Vector)> {
    if points.is_empty() {
        return Vec::new();
    }
    let (tree, runs) = (PointTree::new(points), runs(mesh.cells().layout().owned_len(), RUN));
    let in_cell = |cell| hits(mesh, cell, points, &tree);
    let near = runs.filter(|cells| near(&tree, bounds_of_run(mesh, cells.clone())).next().is_some());
    near.flat_map_iter(|cells| cells.flat_map(in_cell)).collect()
}

impl Space {
    /// See [`all_hits`].
    pub(crate) fn hits(&self, points: &[Point]) -> Vec<(usize, usize, Vector)> {
        all_hits(self.mesh(), points)
    }

    /// The same, once for each point.
    fn locate(&self, points: &[Point]) -> Vec<(usize, usize, Vector)> {
        let mut hits = self.hits(points);
        hits.sort_by_key(|hit| hit.0);
        hits.dedup_by_key(|hit| hit.0);
        hits
    }

    /// The value of a scalar field at each of `points`, or `None` outside the mesh. Collective.
    pub(crate) fn probes(&self, points: &[Point]) -> Result<Vec<Option<Functional>>> {
        let (hits, rank, mut finders) = (self.locate(points), self.comm().rank(), vec![None; points.len()]);
        for (index, finder) in self.comm().all_gather(hits.iter().map(|hit| (hit.0, rank)).collect())? {
            finders[index].get_or_insert(finder);
        }
        let mut probes = Vec::from_iter(finders.iter().map(|finder| finder.map(|_| Functional::default())));
        for (index, cell, at) in hits.into_iter().filter(|hit| finders[hit.0] == Some(rank)) {
            let dofs = self.cell(cell);
            let values =
                Vec::from_iter(dofs.element.basis_at(Operator::Value, &[at]).functions().map(|value| value[0]));
            let weights =
                (0..values.len()).map(|dof| combine(&dofs.transformation(dof).function, |other| values[other]));
            probes[index] =
                Some(Functional { terms: dofs.slots.iter().copied().zip(weights).collect(), ..Functional::default() });
        }
        probes.into_iter().map(|probe| probe.map(|probe| probe.on_owners(self)).transpose()).collect()
    }
}

/// The (index, cell, reference point) of those `points` that lie in a cell.
fn hits(mesh: &Mesh, cell: usize, points: &[Point], tree: &PointTree) -> impl Iterator<Item = (usize, usize, Vector)> {
    let shape = mesh.shape(cell);
    near(tree, bounds(mesh, cell)).filter_map(move |index| {
        let at = CellMap::of(mesh, cell).invert(&points[index].into(), centre(shape))?;
        shape.contains(at.into(), SLACK).then_some((index, cell, at))
    })
}

/// The indices of the points in a box, or just outside it.
fn near(tree: &PointTree, [low, high]: [Vector; 2]) -> impl Iterator<Item = usize> {
    let slack = SLACK * (high - low).sum();
    tree.within(low.add_scalar(-slack).into(), high.add_scalar(slack).into())
}

/// A box around those of some cells.
fn bounds_of_run(mesh: &Mesh, cells: Range<usize>) -> [Vector; 2] {
    let BoundingBox { low, high } = if mesh.geometry_order() > 1 || mesh.is_periodic() {
        BoundingBox::around(cells.flat_map(|cell| bounds(mesh, cell).map(Point::from)))
    } else {
        let vertices = cells.flat_map(|cell| mesh.cell_entities(cell, 0));
        BoundingBox::around(vertices.map(|&vertex| mesh.points()[vertex as usize]))
    };
    [low.into(), high.into()]
}
