//! Mesh files, and the two meshes that the programs carry with them.

use std::path::Path;

use clap::Args;
use halogrid::{Comm, Mesh, MeshBuilder, Result, Touching};

/// The files are links into `data`, which lies outside this package.
const BUILT_IN: [(&str, &[u8]); 2] =
    [("fichera.mesh", include_bytes!("../meshes/fichera.mesh")), ("star.mesh", include_bytes!("../meshes/star.mesh"))];

/// Which faces of a mesh file are joined.
#[derive(Args, Clone, Copy)]
pub struct Joining {
    /// Join parts that touch without sharing faces, or leave them apart; solving refuses them otherwise
    #[arg(long, value_name = "merge|apart")]
    pub touching: Option<Touching>,

    /// Whether to join the faces that the file pairs as periodic [default: true]
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    pub periodic: Option<bool>,
}

/// The built-in star, which is `ex4p`'s default.
pub fn star(comm: &Comm) -> Result<Mesh> {
    let [_, (name, bytes)] = BUILT_IN;
    Mesh::parse(comm, name, bytes)
}

/// Reads a mesh file. The bare name of a built-in mesh means that mesh, unless the file exists.
pub fn read_mesh(comm: &Comm, path: &Path, joining: Joining) -> Result<Mesh> {
    let builder = MeshBuilder::new().touching(joining.touching).periodic(joining.periodic.unwrap_or(true));
    match BUILT_IN.into_iter().find(|(name, _)| path == Path::new(name)) {
        Some((name, bytes)) if comm.broadcast(|| Ok(!path.exists()))? => {
            tracing::warn!("there is no file {name} here; taking the built-in mesh of that name");
            builder.parse(comm, name, bytes)
        }
        _ => builder.read(comm, path),
    }
}

/// Warns if values on the faces that the file lists leave some of the outer ones without any.
pub fn warn_of_free_faces(mesh: &Mesh) -> Result<()> {
    let free = mesh.unlisted_outer_facets()? >> ((mesh.dimension() - 1) * mesh.refinements());
    if free > 0 {
        tracing::warn!(
            "{free} outer faces of the file's mesh are in none of its boundary groups, so they are \
             left free (a natural condition); add them to a group to impose values there too"
        );
    }
    Ok(())
}
