//! Finds the outer faces that are in contact with another part of the mesh.
//!
//! Three tests complement each other. None of them responds to a common edge or point.
//!
//! | Test | Finds |
//! |---|---|
//! | A face lies flush on another, or passes through it | Flat contacts and overlaps, however small |
//! | All corners of a face rest on faces opposite it | Curved contacts, whose facets may leave gaps |
//! | A point of a face lies in another cell | Bodies inside others; contacts of surfaces and of curves |

use halogrid_cell::Geometry;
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

/// How many consecutive cells share one search of the tree.
const BATCH: usize = 32;

/// An outer face, and a cell with which it is in contact.
pub(super) struct FaceContact {
    pub(super) face: Face,
    pub(super) kind: ContactKind,
    pub(super) other_cell: usize,
}

/// The contacts of a whole, unrefined mesh, ordered by cell.
pub(super) fn find(mesh: &Mesh) -> Vec<FaceContact> {
    let size =
        mesh.points().par_chunks(1 << 12).map(BoundingBox::around).reduce(|| BoundingBox::EMPTY, BoundingBox::union);
    let outer = mesh.0.sides.par_iter().filter(|side| side.outer);
    let faces: Vec<_> = outer.map(|side| Face::new(mesh, side, size.longest_side())).collect();

    let mut found = vec![None; faces.len()];
    let kind_inside = if mesh.is_embedded() { ContactKind::Touch } else { ContactKind::Overlap };
    for (face, cell) in faces_in_cells(mesh, &faces) {
        found[face] = Some((kind_inside, cell));
    }
    if !mesh.is_embedded() {
        for (face, kind, other) in faces_on_faces(mesh, &faces) {
            found[face] = Some((kind, faces[other].cell));
        }
    }
    let contact =
        |(face, found): (Face, Option<_>)| found.map(|(kind, other_cell)| FaceContact { face, kind, other_cell });
    faces.into_iter().zip(found).filter_map(contact).collect()
}

/// The first two tests, as (face, kind, other face). A face may come several times.
fn faces_on_faces(mesh: &Mesh, faces: &[Face]) -> Vec<(usize, ContactKind, usize)> {
    let corners: Vec<_> = faces.par_iter().map(|face| face.geometry(mesh).corners).collect();
    let tree = BoxTree::new(faces.par_iter().zip(&corners).map(|(face, corners)| face.bounds(corners)).collect());
    let contacts_of = |(index, face): (usize, &Face)| {
        let mut near = tree.meeting(tree.item(index));
        near.retain(|&other| faces[other].cell != face.cell);
        let mut contacts = Vec::new();
        for &other in &near {
            if let Some(kind) = face.contact(&corners[index], &faces[other], &corners[other]) {
                contacts.extend([(index, kind, other), (other, kind, index)]);
            }
        }
        if contacts.is_empty() {
            near.retain(|&other| face.normal.dot(&faces[other].normal) < OPPOSITE_COSINE);
            let support = |(vertex, &point): (u32, &[f64; 3])| {
                let mut around =
                    near.iter().copied().filter(|&other| tree.item(other).meets(&BoundingBox::around([point])));
                around.find(|&other| rests_on(mesh, face, vertex, point, &faces[other]))
            };
            let supports: Option<Vec<_>> = face.vertices(mesh).zip(corners[index].iter()).map(support).collect();
            contacts.extend(supports.map(|supports| (index, ContactKind::Touch, supports[0])));
        }
        contacts
    };
    faces.par_iter().enumerate().flat_map_iter(contacts_of).collect()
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
    let probes: Vec<_> = faces.par_iter().map(|face| Probe::new(mesh, face)).collect();
    let tree =
        BoxTree::new(probes.par_iter().map(|probe| BoundingBox::around([probe.point]).padded(probe.reach)).collect());
    let count = mesh.cells().slots();
    let search_batch = |first: usize| {
        let cells = first..count.min(first + BATCH);
        let boxes = Vec::from_iter(cells.clone().map(|cell| bounds_of(&mesh.geometry(cell))));
        let mut found = Vec::new();
        for face in tree.meeting(&boxes.iter().copied().fold(BoundingBox::EMPTY, BoundingBox::union)) {
            let Probe { point, reach } = probes[face];
            for (cell, bounds) in cells.clone().zip(&boxes) {
                if bounds.meets(tree.item(face))
                    && cell != faces[face].cell
                    && mesh.geometry(cell).locate(point).1 <= reach
                {
                    found.push((face, cell));
                }
            }
        }
        found
    };
    (0..count).into_par_iter().step_by(BATCH).flat_map_iter(search_batch).collect()
}

/// A point of a face, which no other cell may come within `reach` of.
struct Probe {
    point: [f64; 3],
    reach: f64,
}

impl Probe {
    /// Where cells fill their space, the point is a little inside its own, clear of any that only touch it.
    fn new(mesh: &Mesh, face: &Face) -> Self {
        let cell = mesh.geometry(face.cell);
        let corners = Vec::from_iter(face.local_corners(mesh).iter().map(|&i| cell.shape.vertices()[usize::from(i)]));
        let on_face = cell.shape.entity_shape(mesh.dimension() - 1, face.facet).map(&corners, GENERIC_POINT).0;
        if mesh.is_embedded() {
            return Self { point: cell.map(on_face).0, reach: face.tolerance };
        }
        let inside = Vector3::from(on_face).lerp(&cell.shape.centre().into(), 0.5 * face.tolerance / face.depth);
        Self { point: cell.map(inside.into()).0, reach: 0.01 * face.tolerance }
    }
}

/// A curved cell gets room for a bulge of a quarter of its size, which a quarter of a circle stays within.
fn bounds_of(cell: &Geometry) -> BoundingBox {
    let bounds = BoundingBox::around(cell.corners.iter());
    if cell.is_curved() { bounds.padded(0.25 * bounds.longest_side()) } else { bounds }
}

impl Mesh {
    /// Whether it is a surface or a curve in a space of more dimensions.
    fn is_embedded(&self) -> bool {
        self.space_dimension() > self.dimension()
    }
}
