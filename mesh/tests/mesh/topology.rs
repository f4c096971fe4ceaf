//! The ranks' parts of a mesh, put side by side, keep every promise of `Mesh`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use halogrid_comm::{Comm, Result};
use halogrid_mesh::{Boundary, Mesh, Shape};
use nalgebra::{Matrix3, Vector3};

use crate::{CELL_SHAPES, on_ranks, samples};

/// What each rank made. It is leaked, as ranks can only let go of their `Comm` side by side.
fn parts_of<T: Send>(ranks: usize, make: impl Fn(&Comm) -> Result<T> + Sync) -> &'static [T] {
    on_ranks(ranks, make).leak()
}

/// A set of points, exact to the bit.
type Place = BTreeSet<[u64; 3]>;

fn place(mesh: &Mesh, cell: usize, d: usize, i: usize) -> Place {
    let points = mesh.cell_points(cell);
    let corners = mesh.shape(cell).entities(d)[i].iter();
    corners.map(|&corner| points[usize::from(corner)].map(f64::to_bits)).collect()
}

/// The slots of a cell's entities, or its own.
fn slots(mesh: &Mesh, cell: usize, d: usize) -> Vec<u32> {
    if d == mesh.dimension() { vec![cell as u32] } else { mesh.cell_entities(cell, d).to_vec() }
}

fn owned_cells(mesh: &Mesh) -> std::ops::Range<usize> {
    0..mesh.cells().layout().owned_len()
}

/// Ids and places match one to one, every slot is in use, and the lowest rank owns.
fn check_entities(parts: &[&Mesh], d: usize) {
    let (mut ids, mut owners) = (HashMap::new(), BTreeMap::new());
    for (rank, mesh) in parts.iter().enumerate() {
        let mut used = BTreeSet::new();
        for cell in 0..mesh.cells().slots() {
            for (i, slot) in slots(mesh, cell, d).into_iter().enumerate() {
                let id = mesh.entities(d).id(slot);
                assert_eq!(*ids.entry(place(mesh, cell, d, i)).or_insert(id), id);
                used.insert(slot);
                if owned_cells(mesh).contains(&cell) {
                    owners.entry(id).or_insert(rank);
                }
            }
        }
        assert_eq!(used.len(), mesh.entities(d).slots());
    }
    let layout = parts[0].entities(d).layout();
    assert_eq!([ids.len(), owners.len()], [layout.global_len() as usize; 2]);
    assert!(owners.iter().all(|(&id, &rank)| layout.owner(id) == rank));
}

/// A rank holds the cells that touch its own; on a coarser level it may hold more.
fn check_ghosts(parts: &[&Mesh], is_finest: bool) {
    let owned_by = |mesh: &Mesh| -> Vec<(u64, Vec<u64>)> {
        let vertices = |cell| slots(mesh, cell, 0).iter().map(|&v| mesh.entities(0).id(v)).collect();
        owned_cells(mesh).map(|cell| (mesh.cells().id(cell as u32), vertices(cell))).collect()
    };
    let all: Vec<_> = parts.iter().flat_map(|mesh| owned_by(mesh)).collect();
    for mesh in parts {
        let own: BTreeSet<_> = owned_by(mesh).into_iter().flat_map(|(_, vertices)| vertices).collect();
        let touching: Vec<_> = all.iter().filter(|(_, vertices)| vertices.iter().any(|v| own.contains(v))).collect();
        assert!(touching.iter().all(|(id, _)| mesh.cells().slot(*id).is_some()));
        assert!(!is_finest || touching.len() == mesh.cells().slots());
    }
}

/// Cells are positive, and lie in their parents where `parent` says.
fn check_geometry(mesh: &Mesh) {
    for cell in 0..mesh.cells().slots() {
        let (shape, points) = (mesh.shape(cell), mesh.cell_points(cell));
        let mut jacobian = Matrix3::from(shape.map(&points, [0.25; 3]).1);
        jacobian.m33 += f64::from(mesh.dimension() == 2);
        assert!(jacobian.determinant() > 0.0);
        let (coarser, (parent, corners)) = (mesh.coarser().unwrap_or(mesh), mesh.parent(cell));
        assert_eq!(mesh.material(cell), coarser.material(parent as usize));
        for (&point, &corner) in points.iter().zip(corners) {
            let image = coarser.shape(parent as usize).map(&coarser.cell_points(parent as usize), corner).0;
            assert!((Vector3::from(image) - Vector3::from(point)).norm() < 1e-14);
        }
    }
}

/// The places of the listed facets. Each rank lists those of its cells, once.
fn check_boundary(parts: &[&Mesh]) -> BTreeSet<Place> {
    let d = parts[0].dimension() - 1;
    let listed = |mesh: &Mesh| -> Vec<_> {
        let facets = mesh.boundary_facets(&Boundary::All).unwrap();
        facets.iter().map(|&(cell, i)| place(mesh, cell as usize, d, i.into())).collect()
    };
    let all: BTreeSet<_> = parts.iter().flat_map(|mesh| listed(mesh)).collect();
    for mesh in parts {
        let facets = |cell| (0..mesh.shape(cell).entities(d).len()).map(move |i| place(mesh, cell, d, i));
        let held: BTreeSet<_> = (0..mesh.cells().slots()).flat_map(facets).collect();
        assert_eq!(listed(mesh).len(), held.intersection(&all).count());
    }
    all
}

/// Checks every level, and returns the places of the finest cells and listed facets.
fn check(parts: Vec<&Mesh>, is_finest: bool) -> [BTreeSet<Place>; 2] {
    let dimension = parts[0].dimension();
    (0..=dimension).for_each(|d| check_entities(&parts, d));
    check_ghosts(&parts, is_finest);
    parts.iter().for_each(|mesh| check_geometry(mesh));
    if let Some(coarser) = parts.iter().map(|mesh| mesh.coarser()).collect() {
        check(coarser, false);
    }
    let cells = parts.iter().flat_map(|mesh| owned_cells(mesh).map(|cell| place(mesh, cell, dimension, 0)));
    [cells.collect(), check_boundary(&parts)]
}

#[test]
fn the_parts_fit_together_and_are_the_same_mesh_on_any_number_of_ranks() {
    // Large enough to be refined in parts, after METIS.
    let refine = |mesh: &Mesh| -> Result<Mesh> {
        let once = mesh.with_shuffled_vertices(7)?.refined(1)?;
        once.refined((6600 / once.cell_count()).ilog2() as usize / mesh.dimension())
    };
    let places = [1, 2, 5].map(|ranks| {
        let ranks = parts_of(ranks, |comm| {
            let meshes = samples(comm)?.iter().map(refine).collect::<Result<Vec<_>>>()?;
            let coarse = meshes[0].coarser().unwrap().refined(1)?;
            Ok([meshes, vec![coarse]].concat())
        });
        let sample = |i: usize| check(ranks.iter().map(|meshes| &meshes[i]).collect(), true);
        (0..ranks[0].len()).map(sample).collect::<Vec<_>>()
    });
    assert!(places.iter().all(|other| *other == places[0]));
}

#[test]
fn ranks_may_outnumber_cells() {
    for times in 0..3 {
        let parts = parts_of(11, |comm| Mesh::cuboid(comm, Shape::Prism, [1; 3], [1.0; 3])?.refined(times));
        assert_eq!(check(parts.iter().collect(), true)[0].len(), 2 << (3 * times));
    }
}

#[test]
fn reference_facets_face_outward_and_vertex_functions_reproduce_coordinates() {
    for shape in CELL_SHAPES {
        let dimension = shape.dimension();
        let inside = [0.1, 0.2, 0.3 * (dimension - 2) as f64];
        for facet in shape.entities(dimension - 1) {
            let corner = |i: usize| Vector3::from(shape.vertices()[usize::from(facet[i])]);
            let second = if dimension == 2 { Vector3::z() } else { corner(2) - corner(1) };
            assert!((corner(1) - corner(0)).cross(&second).dot(&(corner(0) - Vector3::from(inside))) > 0.0);
        }
        let (image, tangents) = shape.map(shape.vertices(), inside);
        let identity = Matrix3::from_fn(|i, j| f64::from(i == j && i < dimension));
        assert!((Vector3::from(image) - Vector3::from(inside)).norm() < 1e-15);
        assert!((Matrix3::from(tangents) - identity).norm() < 1e-15);
    }
}
