//! Finds the outer faces that are in contact with another part of the mesh.
//!
//! Three tests complement each other. None of them responds to a common edge or point.
//!
//! | Test | Finds |
//! |---|---|
//! | A face lies flush on another, or passes through it | Flat contacts and overlaps, however small |
//! | All corners of a face rest on faces opposite it | Curved contacts, whose facets may leave gaps |
//! | A point of a face lies in another cell | Bodies inside others; contacts of surfaces and of curves |

use std::collections::BTreeMap;

use halogrid_cell::arrays::tabulate;
use halogrid_cell::{CellPoints, Geometry};
use nalgebra::Vector3;
use rayon::prelude::*;

use super::ContactKind;
use super::face::Face;
use crate::Mesh;
use crate::tree::{BoundingBox, BoxTree};

/// Faces are opposite if their normals are within 30° of that, as those of a circle of seven edges
/// and of any finer one are.
const OPPOSITE_COSINE: f64 = -0.866;

/// A point in the reference face that lies on none of its lines of symmetry.
const GENERIC_POINT: [f64; 3] = [0.382, 0.293, 0.0];

/// How many consecutive cells or faces share one search of a tree.
const BATCH: usize = 256;

/// An outer face, and a cell with which it is in contact.
pub(super) struct FaceContact {
    pub(super) face: Face,
    pub(super) kind: ContactKind,
    pub(super) other_cell: usize,
}

/// The contacts of a whole, unrefined mesh, ordered by cell.
pub(super) fn find(mesh: &Mesh) -> Vec<FaceContact> {
    let size = BoundingBox::around_many(mesh.points());
    let outer = Vec::from_iter(mesh.0.sides.iter().filter(|side| side.outer));
    let faces = tabulate(outer.len(), |face| Face::new(mesh, outer[face], size.longest_side()));

    let kind_inside = if mesh.is_embedded() { ContactKind::Touch } else { ContactKind::Overlap };
    let mut found = BTreeMap::new();
    found.extend(faces_in_cells(mesh, &faces).into_iter().map(|(face, cell)| (face, (kind_inside, cell))));
    if !mesh.is_embedded() {
        found.extend(
            faces_on_faces(mesh, &faces).into_iter().map(|(face, kind, other)| (face, (kind, faces[other].cell))),
        );
    }
    found.into_iter().map(|(face, (kind, other_cell))| FaceContact { face: faces[face], kind, other_cell }).collect()
}

/// The first two tests, as (face, kind, other face). A face may come several times.
fn faces_on_faces(mesh: &Mesh, faces: &[Face]) -> Vec<(usize, ContactKind, usize)> {
    let tree = BoxTree::new(tabulate(faces.len(), |face| faces[face].bounds()));
    let add_contacts = |index: usize, near: &[usize], contacts: &mut Vec<_>| {
        let (face, rim) = (&faces[index], faces[index].rim());
        let (mut met, mut opposite) = (Vec::new(), Vec::new());
        for &other in near.iter().filter(|&&other| faces[other].cell != face.cell) {
            met.extend(face.contact(&rim, &faces[other]).map(|kind| (other, kind)));
            if face.normal.dot(&faces[other].normal) < OPPOSITE_COSINE {
                opposite.push(other);
            }
        }
        if !met.is_empty() {
            met.sort_unstable();
            contacts.extend(met.into_iter().flat_map(|(other, kind)| [(index, kind, other), (other, kind, index)]));
        } else if !opposite.is_empty() {
            opposite.sort_unstable();
            let support = |(vertex, &point): (u32, &[f64; 3])| {
                let mut around =
                    opposite.iter().copied().filter(|&other| tree.item(other).meets(&BoundingBox::around([point])));
                around.find(|&other| rests_on(mesh, face, vertex, point, &faces[other]))
            };
            let supports: Option<Vec<_>> = face.vertices(mesh).zip(face.corners.iter()).map(support).collect();
            contacts.extend(supports.map(|supports| (index, ContactKind::Touch, supports[0])));
        }
    };
    let search_batch = |(batch, boxes): (usize, &[BoundingBox])| {
        let mut contacts = Vec::new();
        tree.meeting_each(boxes, |i, near| add_contacts(batch * BATCH + i, near, &mut contacts));
        contacts
    };
    tree.items().par_chunks(BATCH).enumerate().flat_map_iter(search_batch).collect()
}

/// Whether the corner of `face` that is `vertex`, at `point`, lies on `other` or slightly behind it.
fn rests_on(mesh: &Mesh, face: &Face, vertex: u32, point: [f64; 3], other: &Face) -> bool {
    let tolerance = face.tolerance.min(other.tolerance);
    if other.vertices(mesh).any(|own| own == vertex) {
        // The two sides of a knife's edge share vertices too, but they are back to back.
        let [from, to] = [face, other].map(|face| face.geometry(mesh)).map(|face| face.map(face.shape.centre()).0);
        return (Vector3::from(to) - Vector3::from(from)).dot(&(face.normal - other.normal)) >= -tolerance;
    }
    let cell = mesh.geometry(other.cell);
    let (x, distance) = cell.locate(point);
    // The functions of a face's vertices add up to 1 on it, and to 0 at the far side of the cell.
    let weight = |&corner: &u8| cell.shape.vertex_function(corner.into(), x).0;
    distance <= tolerance && other.local_corners(mesh).iter().map(weight).sum::<f64>() > 0.9
}

/// The third test, as (face, cell). The tree holds only a point of each face, and most batches of
/// cells are done with after one search that finds none.
fn faces_in_cells(mesh: &Mesh, faces: &[Face]) -> Vec<(usize, usize)> {
    let probes = tabulate(faces.len(), |face| Probe::new(mesh, &faces[face]));
    let tree = BoxTree::new(tabulate(faces.len(), |i| BoundingBox::around([probes[i].point]).padded(probes[i].reach)));
    let count = mesh.cells().slots();
    let search_batch = |first: usize| {
        let boxes = Vec::from_iter((first..count.min(first + BATCH)).map(|cell| bounds_of(mesh, cell)));
        let mut found = Vec::new();
        tree.meeting_each(&boxes, |i, near| {
            let mut others = near.iter().filter(|&&face| probes[face].cell != first + i).peekable();
            if others.peek().is_some() {
                let cell = mesh.geometry(first + i);
                let hull = Hull::around(&cell);
                let is_inside =
                    |&Probe { point, reach, .. }: &Probe| hull.is_near(point, reach) && cell.locate(point).1 <= reach;
                found.extend(others.filter(|&&face| is_inside(&probes[face])).map(|&face| (face, first + i)));
            }
        });
        found
    };
    (0..count).into_par_iter().step_by(BATCH).flat_map_iter(search_batch).collect()
}

/// A point of a face, which no other cell may come within `reach` of.
struct Probe {
    cell: usize,
    point: [f64; 3],
    reach: f64,
}

impl Probe {
    /// Where cells fill their space, the point is a little inside its own, clear of any that only touch it.
    fn new(mesh: &Mesh, face: &Face) -> Self {
        let cell = mesh.geometry(face.cell);
        let corners =
            CellPoints::from_iter(face.local_corners(mesh).iter().map(|&i| cell.shape.vertices()[usize::from(i)]));
        let on_face = cell.shape.entity_shape(mesh.dimension() - 1, face.facet).map(&corners, GENERIC_POINT).0;
        if mesh.is_embedded() {
            return Self { cell: face.cell, point: cell.map(on_face).0, reach: face.tolerance };
        }
        let inside = Vector3::from(on_face).lerp(&cell.shape.centre().into(), 0.5 * face.tolerance / face.depth);
        Self { cell: face.cell, point: cell.map(inside.into()).0, reach: 0.01 * face.tolerance }
    }
}

/// Half-spaces that hold a cell, which spare nearly all points outside it Newton's method.
struct Hull {
    origin: Vector3<f64>,
    /// Each is n · (x − origin) ≤ top, given as (n, top, ‖n‖₁).
    planes: [(Vector3<f64>, f64, f64); 6],
    count: usize,
}

impl Hull {
    /// A straight solid lies within the hull of its corners, and gets a plane along each face. Other cells get none.
    #[inline]
    fn around(cell: &Geometry) -> Self {
        let faces = if cell.shape.dimension() == 3 && !cell.is_curved() { cell.shape.entities(2) } else { &[] };
        let corner = |i: u8| Vector3::from(cell.corners[usize::from(i)]);
        let mut hull = Self { origin: corner(0), planes: Default::default(), count: faces.len() };
        for (plane, face) in hull.planes.iter_mut().zip(faces) {
            let normal = (corner(face[1]) - corner(face[0])).cross(&(corner(face[2]) - corner(face[0])));
            let heights = cell.corners[1..].iter().map(|&x| normal.dot(&(Vector3::from(x) - hull.origin)));
            let top = heights.fold(0.0, |top, height| if height > top { height } else { top });
            *plane = (normal, top, normal.x.abs() + normal.y.abs() + normal.z.abs());
        }
        hull
    }

    /// It holds for every point within `reach` of the cell.
    #[inline]
    fn is_near(&self, point: [f64; 3], reach: f64) -> bool {
        let x = Vector3::from(point) - self.origin;
        self.planes[..self.count]
            .iter()
            .fold(true, |all, (normal, top, norm)| all & (normal.dot(&x) <= top + reach * norm))
    }
}

/// A curved cell gets room for a bulge of a quarter of its size, which a quarter of a circle stays within.
#[inline]
fn bounds_of(mesh: &Mesh, cell: usize) -> BoundingBox {
    if !mesh.0.properties.has_curves() {
        return BoundingBox::around(mesh.cell_entities(cell, 0).iter().map(|&vertex| mesh.points()[vertex as usize]));
    }
    let cell = mesh.geometry(cell);
    let bounds = BoundingBox::around(cell.corners.iter());
    if cell.is_curved() { bounds.padded(0.25 * bounds.longest_side()) } else { bounds }
}

impl Mesh {
    /// Whether it is a surface or a curve in a space of more dimensions.
    fn is_embedded(&self) -> bool {
        self.space_dimension() > self.dimension()
    }
}
