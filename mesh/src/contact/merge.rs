//! Joins faces that touch: coinciding vertices become one, and those that halve an edge are declared
//! as hanging nodes. Faces that match in neither way stay outer ones, for the caller to find.

use std::collections::{BTreeSet, HashSet};

use halogrid_cell::{mean, sorted_key};
use halogrid_comm::Result;
use rayon::prelude::*;

use super::face::Face;
use super::search::FaceContact;
use crate::Mesh;
use crate::draft::{Draft, joined_vertices, merge_repeats};
use crate::hanging::{self, Corner};
use crate::tree::{BoundingBox, BoxTree};

/// The corners of the faces that touch.
struct TouchingCorners {
    /// The vertex, the position and the tolerance of each.
    list: Vec<(u32, [f64; 3], f64)>,
    tree: BoxTree,
}

impl TouchingCorners {
    fn new(mesh: &Mesh, faces: &[&Face]) -> Self {
        let mut list = Vec::new();
        for face in faces {
            let corners = face.geometry(mesh).corners;
            list.extend(face.vertices(mesh).zip(corners.iter()).map(|(vertex, &x)| (vertex, x, face.tolerance)));
        }
        let tree =
            BoxTree::new(list.iter().map(|&(_, x, tolerance)| BoundingBox::around([x]).padded(tolerance)).collect());
        Self { list, tree }
    }

    /// The vertices at `point`.
    fn at(&self, point: [f64; 3], tolerance: f64) -> impl Iterator<Item = u32> {
        let near = self.tree.meeting(&BoundingBox::around([point])).into_iter().map(|index| self.list[index]);
        let around = BoundingBox::around([point]).padded(tolerance);
        near.filter(move |&(_, x, _)| around.meets(&BoundingBox::around([x]))).map(|(vertex, ..)| vertex)
    }
}

/// The elements of a whole, unrefined mesh, with its `contacts` joined.
pub(super) fn merged(mesh: &Mesh, contacts: &[FaceContact]) -> Result<Draft> {
    let faces = Vec::from_iter(contacts.iter().map(|contact| &contact.face));
    let corners = TouchingCorners::new(mesh, &faces);
    let pairs_of = |&(vertex, point, tolerance): &_| corners.at(point, tolerance).map(move |other| [vertex, other]);
    let pairs: Vec<_> = corners.list.par_iter().flat_map_iter(pairs_of).filter(|[a, b]| a < b).collect();
    let joined = joined_vertices(mesh.points().len(), pairs);

    let mut draft = mesh.draft();
    regroup(&mut draft, mesh, &faces);
    draft.renumber(mesh.points().to_vec(), &joined);
    let midpoints: Vec<_> = faces.par_iter().flat_map_iter(|face| midpoints(mesh, face, &corners, &joined)).collect();
    draft.midpoints.extend(midpoints);
    draft.properties.joins.touching_faces = faces.len() as u64;
    merge_repeats(&mut draft.facets);
    draft.number_vertices();
    draft.orient()?;
    Ok(draft)
}

/// The vertices that halve the edges of a face, those of the resulting pieces, and so on.
fn midpoints(mesh: &Mesh, face: &Face, corners: &TouchingCorners, joined: &[u32]) -> Vec<([u32; 2], u32)> {
    let geometry = face.geometry(mesh);
    let vertices = face.vertices(mesh).map(|vertex| joined[vertex as usize]);
    let mut pieces = vec![Vec::from_iter(vertices.zip(geometry.shape.vertices().iter().copied()))];
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut middle = |a: Corner, b: Corner| {
        let x = mean(&[a.1, b.1]);
        let vertex = joined[corners.at(geometry.map(x).0, face.tolerance).next()? as usize];
        if vertex == a.0 || vertex == b.0 {
            return None;
        }
        found.push((sorted_key([a.0, b.0].into_iter()), vertex));
        Some((vertex, x))
    };
    while let Some(piece) = pieces.pop() {
        if seen.insert(sorted_key::<4>(piece.iter().map(|corner| corner.0))) {
            pieces.extend(hanging::cuts(&piece, &mut middle).into_iter().flatten().flatten());
        }
    }
    found
}

/// Takes the joined faces out of the groups that have other outer faces, such as all walls of a part,
/// whose conditions are not meant for the inside. A group of joined faces alone stays, as an interface.
fn regroup(draft: &mut Draft, mesh: &Mesh, faces: &[&Face]) {
    let joined = HashSet::<[u32; 4]>::from_iter(faces.iter().map(|face| sorted_key(face.vertices(mesh))));
    let mut facets = draft.facets.take();
    let groups = &mut draft.facets.groups;
    let stay_outer =
        mesh.0.sides.iter().filter(|side| side.outer && !joined.contains(&sorted_key(mesh.side_vertices(side))));
    let outer_labels = BTreeSet::from_iter(stay_outer.filter_map(|side| side.label));
    let outer_tags = BTreeSet::from_iter(outer_labels.iter().flat_map(|&label| groups.tags[label as usize].clone()));
    facets.retain_mut(|facet| {
        if !joined.contains(&facet.key()) {
            return true;
        }
        let mut tags = groups.tags[facet.label as usize].clone();
        tags.retain(|tag| !outer_tags.contains(tag));
        facet.label = groups.label(&tags);
        groups.merged_tags.extend(&tags);
        !tags.is_empty()
    });
    draft.facets.extend(facets);
}
