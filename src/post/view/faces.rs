//! The outer faces of some cells, drawn as triangles.

use halogrid_discretization::locate::{Cells, SLACK};
use halogrid_mesh::mix;
use nalgebra::Vector3;

use super::image::Image;
use crate::io::StoredMesh;
use crate::post::maps::CellMaps;
use crate::{Point, Shape};

/// Faces are divided so that they are about this many, but their edges into no more parts than this.
const FACES: usize = 200_000;
const MOST_PARTS: usize = 16;

/// A cell, and the corners of one of its faces. A cell of two dimensions is its own face.
type Face = (usize, &'static [u8]);

/// Adds the surface of `cells` to an image. All faces are divided alike, so that no gaps open between curved ones.
pub(super) fn draw(image: &mut Image, mesh: &StoredMesh, cells: &[usize]) {
    let (maps, mut faces, zoom) = (CellMaps::new(mesh), outer_faces(mesh, cells), image.camera.zoom);
    faces.retain(|&(cell, _)| maps.bounds(cell..cell + 1).meets(&zoom.padded(SLACK * image.camera.spacing()[0])));
    let is_affine = faces.iter().all(|&(cell, corners)| corners.len() == 3 && !mesh.is_curved(cell));
    let parts = if is_affine { 1 } else { (FACES / faces.len()).isqrt().clamp(1, MOST_PARTS) };
    let zoom = zoom.padded(SLACK * image.camera.spacing()[0]);
    let mut lattice = vec![([0.0; 3], [0.0; 3]); (parts + 1).pow(2)];
    let node = |i: usize, j: usize| j * (parts + 1) + i;
    for (cell, corners) in faces {
        let (map, is_triangle) = (maps.map(cell), corners.len() == 3);
        let [origin, first, last] =
            [0, 1, corners.len() - 1].map(|k| Vector3::from(maps.shape(cell).vertices()[usize::from(corners[k])]));
        let length = |row: usize| if is_triangle { parts - row } else { parts };
        for (i, j) in (0..=parts).flat_map(|j| (0..=length(j)).map(move |i| (i, j))) {
            let at = Point::from(origin + ((first - origin) * i as f64 + (last - origin) * j as f64) / parts as f64);
            lattice[node(i, j)] = (at, map(at).0);
        }
        for (i, j) in (0..parts).flat_map(|j| (0..length(j)).map(move |i| (i, j))) {
            image.add_triangle(cell, [node(i, j), node(i + 1, j), node(i, j + 1)].map(|k| lattice[k]), &zoom);
            if i < length(j + 1) {
                image.add_triangle(
                    cell,
                    [node(i + 1, j), node(i + 1, j + 1), node(i, j + 1)].map(|k| lattice[k]),
                    &zoom,
                );
            }
        }
    }
}

/// The faces that only one of `cells` has.
///
/// The hashes of all faces whose lowest vertex is the same are combined by exclusive or, in which those of inner faces
/// cancel. Only at the few vertices where something is left need the faces be sorted.
fn outer_faces(mesh: &StoredMesh, cells: &[usize]) -> Vec<Face> {
    let faces = || {
        cells.iter().flat_map(|&cell| {
            let (shape, nodes): (Shape, _) = (mesh.shapes()[cell], mesh.nodes_of(cell));
            shape.entities(2).iter().map(move |&corners| {
                let vertices = corners.iter().map(|&corner| nodes[usize::from(corner)]);
                let hash = vertices.clone().fold(0u64, |sum, vertex| sum.wrapping_add(mix(0, vertex as u64)));
                (vertices.min().unwrap_or(0), hash, (cell, corners))
            })
        })
    };
    let mut unmatched = vec![0; mesh.points().len()];
    faces().for_each(|(lowest, hash, _)| unmatched[lowest] ^= hash);
    let mut candidates = Vec::new();
    faces().filter(|&(lowest, ..)| unmatched[lowest] != 0).for_each(|face| candidates.push(face));
    candidates.sort_unstable();
    let uses = candidates.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1));
    uses.filter(|uses| uses.len() == 1).map(|uses| uses[0].2).collect()
}
