//! Points of a curved wall that lie outside the mesh, as its faces are chords of the wall.
//!
//! The arc over a chord stays well behind the extensions of the chords beside it. So a point belongs to the wall if it is
//! well behind the plane of a face that meets the nearest flat piece at a shallow angle. No point beyond a flat wall is.

use std::collections::BTreeMap;

use halogrid_cell::Geometry;
use halogrid_comm::{Comm, Result};
use halogrid_mesh::{BoundingBox, Shape};

use super::{Cells, Locator};
use crate::geometry::{Jacobian, Point, Vector, with_normals};

/// So many cells' sizes around a point are searched: first its neighbours, and then a flat piece that was refined.
const REACHES: [f64; 2] = [1.0, 6.0];
/// The cosines of the angles between faces of one flat piece, and of the steepest that a curved wall has (just over 60°).
const FLAT: f64 = 1.0 - 1e-9;
const STEEPEST: f64 = 0.49;
/// How far behind that plane a point must be, in units of its gap. On a circle of equal chords it is 3 or more, if they
/// are many, and 2 if they are six.
const DEPTH: f64 = 1.5;
/// Corners count as one if they agree to this share of a cell's size.
const RESOLUTION: f64 = 1e-6;
/// The first step towards a face is the gap, halved about so often.
const HALVINGS: i32 = 24;
/// Curved cells fill nearly all of the gap, so among them the last step is still halved so often.
const CURVED_HALVINGS: i32 = 3;

/// A shape with its corners.
type Piece = (Shape, Vec<Point>);

/// The cells around points outside.
pub(super) struct Surroundings<'a, C>(Locator<&'a C>);

impl<'a, C: Cells> Surroundings<'a, C> {
    pub(super) fn new(cells: &'a C) -> Self {
        Self(Locator::with_margin(cells, 1.0))
    }

    /// Points ever further on the way from a point of a curved wall to the nearest face; the last one is on that, unless
    /// the cells are curved. For any other point there are none. Collective.
    pub(super) fn way_in(&self, comm: &Comm, point: Point) -> Result<Vec<Point>> {
        let (cells, spot) = (self.0.cells, BoundingBox::around([point]));
        let sizes = self.0.near(spot).map(|cell| cells.bounds(cell..cell + 1).longest_side());
        let size = comm.all_reduce(sizes.fold(0.0, f64::max), f64::max)?;
        let key = |corner: &Point| [0, 1, 2].map(|k| ((corner[k] - point[k]) / (RESOLUTION * size)).round() as i64);
        for reach in REACHES.into_iter().filter(|_| size > 0.0) {
            let region = spot.padded(reach * size);
            let near = Vec::from_iter(self.0.near(region).filter(|&cell| cells.bounds(cell..cell + 1).meets(&region)));
            let pieces = near.iter().map(|&cell| {
                let (shape, map) = (cells.shape(cell), cells.map(cell));
                (shape, Vec::from_iter(shape.vertices().iter().map(|&corner| map(corner).0)))
            });
            let mut faces = outer_faces(&comm.all_gather(pieces.collect())?, key);
            // The others may have a second cell that is not among those near.
            faces.retain(|(_, corners)| BoundingBox::around(corners).meets(&region));
            if let Some(gap) = gap_to_curved_wall(&faces, point.into(), key) {
                let moved = |halvings: i32| Point::from(Vector::from(point) - gap * 0.5f64.powi(halvings));
                let bow = comm.max(near.iter().map(|&cell| self.bow(cell)).fold(0.0, f64::max))?;
                let fewest = if bow > RESOLUTION * size { CURVED_HALVINGS } else { 0 };
                return Ok((fewest..HALVINGS).rev().map(moved).collect());
            }
        }
        Ok(Vec::new())
    }

    /// How far the middle of a cell's edge is from that of its chord, at most.
    fn bow(&self, cell: usize) -> f64 {
        let (shape, map) = (self.0.cells.shape(cell), self.0.cells.map(cell));
        let image = |at: Vector| Vector::from(map(at.into()).0);
        let bows = shape.entities(1).iter().map(|edge| {
            let [a, b] = [0, 1].map(|end| Vector::from(shape.vertices()[usize::from(edge[end])]));
            (image(0.5 * (a + b)) - 0.5 * (image(a) + image(b))).norm()
        });
        bows.fold(0.0, f64::max)
    }
}

/// The faces that only one of `cells` has. A surface or a curve in space is its own wall.
fn outer_faces(cells: &[Piece], key: impl Fn(&Point) -> [i64; 3]) -> Vec<Piece> {
    let is_in_space = cells.iter().flat_map(|(_, corners)| corners).any(|corner| corner[2] != 0.0);
    let mut uses = BTreeMap::<_, Vec<Piece>>::new();
    for (shape, corners) in cells {
        let d = shape.dimension().min(if is_in_space { 2 } else { 1 });
        for (face, own) in shape.entities(d).iter().enumerate() {
            let own = Vec::from_iter(own.iter().map(|&corner| corners[usize::from(corner)]));
            let mut keys = Vec::from_iter(own.iter().map(&key));
            keys.sort_unstable();
            uses.entry(keys).or_default().push((shape.entity_shape(d, face), own));
        }
    }
    uses.into_values().filter(|uses| uses.len() == 1).flatten().collect()
}

/// The way from the nearest of `faces` to `point`, if that belongs to a curved wall.
fn gap_to_curved_wall(faces: &[Piece], point: Vector, key: impl Fn(&Point) -> [i64; 3]) -> Option<Vector> {
    let gap_from = |face: &Piece| {
        let face = geometry(face);
        point - Vector::from(face.map(face.locate(point.into()).0).0)
    };
    let gaps = faces.iter().map(|face| (face, gap_from(face)));
    let (nearest, gap) = gaps.min_by(|a, b| a.1.norm().total_cmp(&b.1.norm()))?;
    let up = normal(nearest, &gap);
    let cosine = |face: &Piece| normal(face, &gap).dot(&up);
    let height_above = |face: &Piece| normal(face, &gap).dot(&(point - Vector::from(face.1[0])));

    let is_level = |face: &&Piece| cosine(face) >= FLAT && (height_above(face) / up.dot(&gap) - 1.0).abs() < 0.5;
    let mut flat_piece =
        Vec::from_iter(faces.iter().filter(is_level).chain([nearest]).flat_map(|face| &face.1).map(&key));
    flat_piece.sort_unstable();
    let is_beside = |face: &&Piece| face.1.iter().any(|corner| flat_piece.binary_search(&key(corner)).is_ok());
    let mut beside = faces.iter().filter(is_beside).filter(|face| (STEEPEST..FLAT).contains(&cosine(face)));
    beside.any(|face| -height_above(face) > DEPTH * gap.norm()).then_some(gap)
}

fn geometry((shape, corners): &Piece) -> Geometry<'static> {
    Geometry::new(*shape, None, corners, &[0, 1, 2, 3][..corners.len()])
}

/// The unit normal of a face that is nearest to `direction`.
fn normal(face: &Piece, direction: &Vector) -> Vector {
    let (shape, tangents) = (face.0, geometry(face).map(face.0.centre()).1);
    let axes = with_normals(Jacobian::from(tangents), shape.dimension());
    let normals = (shape.dimension()..3).map(|axis| axes.column(axis) * axes.column(axis).dot(direction));
    normals.sum::<Vector>().normalize()
}
