//! Parts that touch, overlap or lie apart, in any cell shape, position and unit.

use std::f64::consts::TAU;

use halogrid_comm::{Comm, Result};
use halogrid_mesh::{ContactKind, Mesh, MeshBuilder, Shape, Summary, Touching};
use nalgebra::{Rotation3, Vector3};

use crate::{CELL_SHAPES, assert_close, on_ranks, refusal};

/// Bodies that share no vertex.
#[derive(Clone, Default)]
struct Bodies {
    points: Vec<[f64; 3]>,
    cells: Vec<(Shape, Vec<usize>)>,
}

impl Bodies {
    /// Adds the unit cube, square or interval in `counts` blocks, moved by `map`.
    fn with(mut self, shape: Shape, counts: [usize; 3], map: impl Fn([f64; 3]) -> [f64; 3]) -> Self {
        let (mesh, first) = (Mesh::cuboid(&Comm::alone(), shape, counts, [1.0; 3]).unwrap(), self.points.len());
        self.points.extend(mesh.points().iter().copied().map(map));
        for cell in 0..mesh.cells().slots() {
            self.cells.push((shape, mesh.cell_entities(cell, 0).iter().map(|&v| first + v as usize).collect()));
        }
        self
    }

    /// A unit box, and one of `size` at `origin`. Both are turned and scaled at random, far from the origin.
    fn boxes(shape: Shape, counts: [usize; 2], origin: [f64; 3], size: f64) -> Self {
        let (dimension, mut random) = (shape.dimension(), fastrand::Rng::with_seed(shape as u64));
        let within = |x: [f64; 3]| Vector3::from_fn(|axis, _| if axis < dimension { x[axis] } else { 0.0 });
        let axis = match dimension {
            1 => Vector3::zeros(),
            2 => Vector3::z() * random.f64(),
            _ => Vector3::from_fn(|_, _| random.f64()),
        };
        let unit = 10f64.powi(random.i32(-9..=9));
        let place = |x: Vector3<f64>| (unit * (Rotation3::new(axis) * x + within([1e3; 3]))).into();
        let first = Self::default().with(shape, [counts[0]; 3], |x| place(x.into()));
        first.with(shape, [counts[1]; 3], |x| place(within(origin) + size * Vector3::from(x)))
    }

    fn mesh(&self, comm: &Comm, touching: Option<Touching>) -> Result<Mesh> {
        MeshBuilder::new().touching(touching).cells(comm, &self.points, self.cells.iter().cloned())
    }

    fn summary(&self, touching: Touching) -> Summary {
        self.mesh(&Comm::alone(), Some(touching)).unwrap().summary().unwrap()
    }

    fn kinds(&self) -> Vec<ContactKind> {
        self.summary(Touching::Apart).contacts.iter().map(|contact| contact.kind).collect()
    }
}

fn shapes() -> impl Iterator<Item = Shape> {
    CELL_SHAPES.into_iter().chain([Shape::Segment])
}

#[test]
fn boxes_that_touch_are_found_however_small_the_contact() {
    for shape in shapes() {
        for (counts, origin) in
            [([2, 2], [1.0, 0.0, 0.0]), ([2, 3], [1.0 + 1e-7, 0.0, 0.0]), ([1, 2], [1.0, 0.99, 0.99])]
        {
            assert_eq!(
                Bodies::boxes(shape, counts, origin, 1.0).kinds(),
                [ContactKind::Touch],
                "{shape} at {origin:?}"
            );
        }
    }
    let touching = Bodies::boxes(Shape::Tetrahedron, [2, 2], [1.0, 0.0, 0.0], 1.0);
    assert!(refusal(3, |comm| touching.mesh(comm, None)).contains("touch without sharing faces"));
}

#[test]
fn boxes_that_overlap_are_found_and_not_merged() {
    for shape in shapes() {
        for (origin, size) in [([0.0; 3], 1.0), ([0.5; 3], 1.0), ([0.999; 3], 1.0), ([0.3; 3], 0.01), ([0.25; 3], 0.5)]
        {
            let bodies = Bodies::boxes(shape, [2, 2], origin, size);
            assert!(bodies.kinds().contains(&ContactKind::Overlap), "{shape} at {origin:?}");
            assert!(refusal(1, |comm| bodies.mesh(comm, Some(Touching::Merge))).contains("overlap"));
        }
    }
}

#[test]
fn gaps_common_edges_and_thin_films_are_no_contacts() {
    for shape in shapes() {
        let meetings = [[1.0001, 0.1, 0.0], [1.0, 1.0, 0.3], [1.0; 3]];
        for &origin in &meetings[..shape.dimension()] {
            assert_eq!(Bodies::boxes(shape, [2, 3], origin, 1.0).kinds(), [], "{shape} at {origin:?}");
        }
        let film = Bodies::default().with(shape, [1, 3, 3], |[x, y, z]| [1e-8 * x + 0.1 * y, y, z]);
        assert_eq!(film.kinds(), [], "{shape}");
    }
}

#[test]
fn curved_contacts_are_found_however_they_are_faceted() {
    let ring = |inner: f64| {
        move |[r, t, z]: [f64; 3]| [(inner + r) * (TAU / 2.0 * t).cos(), (inner + r) * (TAU / 2.0 * t).sin(), z]
    };
    for shape in [Shape::Triangle, Shape::Quadrilateral, Shape::Tetrahedron, Shape::Hexahedron] {
        let rings = |[inner, outer]: [usize; 2], gap: f64| {
            Bodies::default().with(shape, [1, inner, 1], ring(1.0)).with(shape, [1, outer, 1], ring(2.0 + gap))
        };
        // With 4 and 12 the polygons meet in their corners alone.
        for counts in [[4, 12], [12, 4], [7, 9]] {
            assert!(!rings(counts, 0.0).kinds().is_empty(), "{shape} in {counts:?}");
            assert!(
                refusal(1, |comm| rings(counts, 0.0).mesh(comm, Some(Touching::Merge))).contains("cannot be merged")
            );
        }
        assert_eq!(rings([6, 6], 3e-4).kinds(), [], "{shape}");
    }
}

#[test]
fn matching_faces_merge_into_the_mesh_of_one_box() {
    for shape in shapes() {
        let bodies = Bodies::boxes(shape, [2, 2], [1.0 + 1e-7, 0.0, 0.0], 1.0);
        let whole = Mesh::cuboid(&Comm::alone(), shape, [4, 2, 2], [1.0; 3]).unwrap().summary().unwrap();
        let merged = on_ranks(3, |comm| bodies.mesh(comm, Some(Touching::Merge))?.summary()).remove(0);
        let counts = |found: &Summary| [found.vertices, found.faces, found.boundary_faces];
        assert_eq!(counts(&merged), counts(&whole), "{shape}");
        assert_eq!(merged.boundaries[0].count, whole.boundary_faces, "{shape}");
        let apart = bodies.summary(Touching::Apart);
        assert_eq!(merged.joined.unwrap().touching_faces, apart.boundary_faces - whole.boundary_faces);
    }
}

#[test]
fn halved_faces_merge_as_hanging_ones_and_others_are_refused() {
    for shape in CELL_SHAPES {
        let merged = Bodies::boxes(shape, [1, 4], [1.0, 0.0, 0.0], 1.0).summary(Touching::Merge);
        assert_eq!(
            merged.hanging_faces,
            if shape == Shape::Tetrahedron { 32 } else { 4u64.pow(shape.dimension() as u32 - 1) }
        );
        let thirds = Bodies::boxes(shape, [1, 3], [1.0, 0.0, 0.0], 1.0);
        assert!(refusal(2, |comm| thirds.mesh(comm, Some(Touching::Merge))).contains("do not match"), "{shape}");
    }
}

#[test]
fn warped_faces_and_folded_sheets_merge() {
    let warp = |shift: f64| move |[x, y, z]: [f64; 3]| [x + shift + 0.3 * y * z, y, z];
    let solid = Bodies::default().with(Shape::Hexahedron, [1; 3], warp(0.0)).with(Shape::Hexahedron, [2; 3], warp(1.0));
    assert_eq!(solid.summary(Touching::Merge).hanging_faces, 4);

    let floor = Bodies::default().with(Shape::Triangle, [2; 3], |x| x);
    let sheets = floor.with(Shape::Quadrilateral, [2; 3], |[x, y, _]| [0.0, y, x]);
    assert_eq!(sheets.kinds(), [ContactKind::Touch]);
    assert_close(sheets.summary(Touching::Merge).boundaries[0].measure, 6.0);
}
