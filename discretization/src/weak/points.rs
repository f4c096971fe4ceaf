//! The quadrature of terms at points and along lines, which need not follow the mesh.

use std::collections::{BTreeMap, BTreeSet};

use halogrid_comm::Result;
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use super::cells::{Batch, Cells, Side};
use crate::form::surface::normal;
use crate::geometry::{CellMap, Point, Vector, bounds, centre, cofactors};
use crate::locate::{Located, Place, locate};
use crate::{Expression, Space, quadrature};

/// Places on a line are the same if they are this share of its length apart.
const SAME: f64 = 1e-9;
/// Reference points and weights are rounded to multiples of this, so that the like cells of a grid share a batch.
const GRID: f64 = 1.0 / (1u64 << 46) as f64;

/// The cells that have points, and their batches.
type Points = (Vec<Side>, Vec<Batch>);

impl Cells {
    /// For each material that the line between two `ends` meets on any rank, points whose weights sum to 1 in all.
    /// Where cells meet, they share a point equally. Messages call it by the `expression`. Collective.
    pub(super) fn along(
        &self,
        ends: [Point; 2],
        space: &Space,
        expression: &Expression,
    ) -> Result<BTreeMap<usize, Points>> {
        let (comm, [from, to]) = (self.mesh.comm(), ends.map(Vector::from));
        let mut rule = vec![(0.0, 1.0)];
        if from != to {
            let (mesh, cells) = (&self.mesh, (0..self.places.len()).into_par_iter());
            let crossings = cells.filter_map(|cell| crossing(mesh, cell, from, to - from)).flatten_iter();
            let mut breaks = comm.all_gather(crossings.collect())?;
            breaks.extend([0.0, 1.0]);
            breaks.sort_by(f64::total_cmp);
            breaks.dedup_by(|later, first| *later - *first < SAME);
            let gauss = quadrature::rule(Shape::Segment, 2 * space.order());
            let pieces = Vec::from_iter(breaks.windows(2).map(|two| (two[0], two[1] - two[0])));
            rule = quadrature::product(&pieces, &gauss, |(start, length), (at, weight)| {
                (start + length * at.x, length * weight)
            });
        }
        let points = Vec::from_iter(rule.iter().map(|&(share, _)| Point::from(from + (to - from) * share)));
        let Located { places, outside } = locate(&self.mesh, &points)?;
        if let Some([x, y, z]) = outside.map(|index| points[index]) {
            return Err(expression.error(format!("acts at ({x:.4}, {y:.4}, {z:.4}), outside the mesh; move it inside")));
        }

        let counts = comm.sums(places.iter().map(|own| own.len() as f64).collect())?;
        let mut groups = BTreeMap::<_, Vec<usize>>::new();
        let hits = places.iter().enumerate().flat_map(|(index, own)| own.iter().map(move |&place| (index, place)));
        for (index, Place { cell, at: [x, y, z] }) in hits {
            let rounded = [x, y, z, rule[index].1 / counts[index]].map(|value| (value / GRID).round() as i64);
            groups.entry((self.materials[cell] as usize, self.mesh.shape(cell), rounded)).or_default().push(cell);
        }
        let materials = comm.all_reduce(BTreeSet::from_iter(groups.keys().map(|key| key.0)), |a, b| &a | &b)?;
        let mut all = BTreeMap::from_iter(materials.into_iter().map(|material| (material, Points::default())));
        for ((material, _, rounded), mut cells) in groups {
            // A batch has its cells in their order, and not in that along the line.
            cells.sort_unstable();
            let ([x, y, z, weight], (sides, batches)) =
                (rounded.map(|value| value as f64 * GRID), all.entry(material).or_default());
            sides.extend(cells.iter().map(|&cell| Side { cell: cell as u32, facet: None, is_interior: false }));
            batches.push(self.point(&cells, Vector::new(x, y, z), weight)?);
        }
        Ok(all)
    }
}

/// The shares of a `way` at which it enters and leaves a cell, whose facets are taken as flat.
fn crossing(mesh: &Mesh, cell: usize, from: Vector, way: Vector) -> Option<[f64; 2]> {
    let ([low, high], to) = (bounds(mesh, cell), from + way);
    let slack = SAME * (high - low).max();
    if (from.inf(&to) - high).max() > slack || (low - from.sup(&to)).max() > slack {
        return None;
    }
    let (shape, map, [mut enters, mut leaves]) = (mesh.shape(cell), CellMap::of(mesh, cell), [0.0f64, 1.0]);
    let d = shape.dimension() - 1;
    for (facet, corners) in shape.entities(d).iter().enumerate() {
        let own = shape.entity_shape(d, facet);
        let middle = CellMap::onto(shape, own, corners).point(&centre(own));
        let outward = (cofactors(&map.jacobian(&middle)) * normal(shape, facet)).normalize();
        let (room, speed) = (outward.dot(&(map.point(&middle) - from)), outward.dot(&way));
        if speed > slack {
            leaves = leaves.min(room / speed);
        } else if speed < -slack {
            enters = enters.max(room / speed);
        } else if room < -slack {
            return None;
        }
    }
    (enters < leaves).then_some([enters, leaves])
}
