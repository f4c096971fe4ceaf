//! Values at given points. The points are put in a k-d tree, which each cell asks for those in its
//! bounding box.

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::Mesh;
use rayon::prelude::*;

use super::{Evaluator, Field};
use crate::Space;
use crate::element::Operator;
use crate::form::Functional;
use crate::geometry::{CellMap, Point, Vector, bounds, centre};
use crate::space::combine;

/// How far outside a cell a point may lie, as a share of the cell's size.
const SLACK: f64 = 1e-8;

impl Field {
    /// The [components](crate::Space::components) at each of `points`, one point after the other.
    ///
    /// All ranks give the same points and get the same values. Where the field jumps, the value is
    /// that of one of the cells there.
    pub fn at(&self, points: &[Point]) -> Result<Vec<f64>> {
        let (space, mesh) = (&self.space, self.space.mesh());
        space.comm().together(|| {
            let bits = points.as_flattened().iter().map(|x| x.to_bits());
            let digest = bits.fold(points.len() as u64, |d, x| (d.rotate_left(5) ^ x).wrapping_mul(31));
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

impl Space {
    /// The (index, cell, reference point) of those `points` that lie in owned cells, once each.
    fn locate(&self, points: &[Point]) -> Vec<(usize, usize, Vector)> {
        if points.is_empty() {
            return Vec::new();
        }
        let tree = Tree::new(points);
        let mut hits: Vec<_> = self.runs().flat_map_iter(|cells| tree.hits(self.mesh(), cells)).collect();
        hits.sort_by_key(|hit| hit.0);
        hits.dedup_by_key(|hit| hit.0);
        hits
    }

    /// Whether each of `points` lies in the mesh. All ranks give the same points.
    pub fn contains(&self, points: &[Point]) -> Result<Vec<bool>> {
        Ok(self.probes(points)?.iter().map(Option::is_some).collect())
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
            let weights = (0..values.len()).map(|dof| combine(&dofs.turn(dof).function, |other| values[other]));
            probes[index] =
                Some(Functional { terms: dofs.slots.iter().copied().zip(weights).collect(), ..Functional::default() });
        }
        probes.into_iter().map(|probe| probe.map(|probe| probe.on_owners(self)).transpose()).collect()
    }
}

/// Points with their indices. The middle one of a range splits it along the axis of its depth.
struct Tree(Vec<(Vector, usize)>);

impl Tree {
    fn new(points: &[Point]) -> Self {
        fn split(nodes: &mut [(Vector, usize)], axis: usize) {
            if nodes.len() > 1 {
                let (below, _, above) =
                    nodes.select_nth_unstable_by(nodes.len() / 2, |a, b| a.0[axis].total_cmp(&b.0[axis]));
                split(below, (axis + 1) % 3);
                split(above, (axis + 1) % 3);
            }
        }
        let mut nodes: Vec<_> = points.iter().map(|&point| Vector::from(point)).zip(0..).collect();
        nodes.retain(|(point, _)| point.sum().is_finite());
        split(&mut nodes, 0);
        Self(nodes)
    }

    /// The (index, cell, reference point) of the points that lie in `cells`.
    fn hits(&self, mesh: &Mesh, cells: impl Iterator<Item = usize>) -> Vec<(usize, usize, Vector)> {
        let mut hits = Vec::new();
        for cell in cells {
            let (shape, [low, high]) = (mesh.shape(cell), bounds(mesh, cell));
            let slack = SLACK * (high - low).sum();
            let bounds = [low.add_scalar(-slack), high.add_scalar(slack)];
            search(&self.0, 0, &bounds, &mut |point, index| {
                let is_inside = |at: &Vector| shape.contains((*at).into(), SLACK);
                let at = CellMap::of(mesh, cell).invert(point, centre(shape)).filter(is_inside);
                hits.extend(at.map(|at| (index, cell, at)));
            });
        }
        hits
    }
}

fn search(nodes: &[(Vector, usize)], axis: usize, bounds: &[Vector; 2], visit: &mut impl FnMut(&Vector, usize)) {
    let (below, [(point, index), above @ ..]) = nodes.split_at(nodes.len() / 2) else { return };
    if bounds[0] <= *point && *point <= bounds[1] {
        visit(point, *index);
    }
    if bounds[0][axis] <= point[axis] {
        search(below, (axis + 1) % 3, bounds, visit);
    }
    if point[axis] <= bounds[1][axis] {
        search(above, (axis + 1) % 3, bounds, visit);
    }
}
