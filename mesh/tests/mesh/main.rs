//! Tests of meshes and grids, with ranks as threads.

mod contacts;
mod curved;
mod data;
mod formats;
mod grid;
mod large;
mod reading;
mod refinement;
mod topology;

use std::path::{Path, PathBuf};

use halogrid_comm::{Comm, Launch, Result};
use halogrid_mesh::{Mesh, Shape};

const CELL_SHAPES: [Shape; 6] =
    [Shape::Triangle, Shape::Quadrilateral, Shape::Tetrahedron, Shape::Hexahedron, Shape::Prism, Shape::Pyramid];

fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../data").join(name)
}

/// The folder of MFEM's meshes, which lies beside the checkout if it is there at all.
fn mfem_meshes() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/meshes/mfem");
    if !folder.is_dir() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", folder.display());
        eprintln!("skipped: MFEM's meshes are not in {}", folder.display());
    }
    folder.is_dir().then_some(folder)
}

fn on_ranks<T: Send>(ranks: usize, program: impl Fn(&Comm) -> Result<T> + Sync) -> Vec<T> {
    Launch::new().ranks(ranks).threads(2).run(program).unwrap()
}

/// The message with which every rank refuses.
fn refusal<T>(ranks: usize, program: impl Fn(&Comm) -> Result<T> + Sync) -> String {
    let errors = on_ranks(ranks, |comm| Ok(program(comm).err().expect("a refusal")));
    assert!(errors.iter().all(|error| *error == errors[0]));
    assert!(matches!(errors[0], halogrid_comm::Error::Input(_)), "{:?}", errors[0]);
    errors[0].to_string()
}

/// Small meshes of every shape, one of them mixed and one with an interior boundary.
fn samples(comm: &Comm) -> Result<Vec<Mesh>> {
    let boxes = CELL_SHAPES.map(|shape| Mesh::cuboid(comm, shape, [3, 2, 1], [1.0, 0.7, 0.4]));
    let files = ["fichera.mesh", "hex-prism-v41-binary.msh", "awkward/two_materials.msh"];
    boxes.into_iter().chain(files.map(|name| Mesh::read(comm, data(name)))).collect()
}

#[track_caller]
fn assert_close(value: f64, expected: f64) {
    assert!((value - expected).abs() <= 1e-9 * expected.abs(), "{value} is not {expected}");
}
