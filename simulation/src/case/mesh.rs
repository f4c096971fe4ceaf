//! The table `[mesh]`: the file, and how a mesh is made of it.

use std::path::{Path, PathBuf};

use halogrid::{Boundary, Comm, Error, Mesh, MeshBuilder, Periodic, Result, Touching};

use super::quantity::Scope;
use super::tree::{Entry, OVERRIDE, Place, Value};
use super::{Named, REST};

const TOUCHING: [(&str, Touching); 2] = [("merge", Touching::Merge), ("apart", Touching::Apart)];

pub(super) struct MeshTable {
    pub(super) file: Named<PathBuf>,
    pub(super) refine: usize,
    scale: Option<Named<f64>>,
    builder: MeshBuilder,
    /// Where the case says `periodic = true`.
    periodic: Option<Place>,
}

impl MeshTable {
    /// From the case at `path`. Unless it says otherwise, paired surfaces with a condition are not joined.
    pub(super) fn new(table: &Entry, boundaries: Option<&Entry>, path: &Path, scope: &Scope) -> Result<Self> {
        let [file, refine, scale, periodic, touching] =
            table.pick(["file", "refine", "scale", "periodic", "touching"])?;
        let pairs = match periodic {
            Some(entry) => entry.flag()?.into(),
            None => Periodic::JoinedExcept(with_conditions(boundaries)?),
        };
        let touching = touching.map(|entry| entry.one_of(&TOUCHING)).transpose()?;
        Ok(Self {
            file: file_path(path, table.needs(file, "file = \"NAME.msh\"")?)?,
            refine: refine.map_or(Ok(0), |refine| scope.count(refine, 0..=30))?,
            scale: scale.map(|scale| scope.positive(scale).map(|value| scale.named(value))).transpose()?,
            periodic: periodic.filter(|_| pairs == Periodic::Joined).map(Entry::place),
            builder: MeshBuilder::new().periodic(pairs).touching(touching),
        })
    }

    /// The mesh, scaled but not yet refined.
    pub(super) fn read(&self, comm: &Comm) -> Result<Mesh> {
        let at = |place: &Place, error| match error {
            Error::Input(message) => Error::Input(format!("{}: {message}", place.0)),
            other => other,
        };
        let mesh = self.builder.read(comm, &self.file.value).map_err(|error| at(&self.file.place, error))?;
        if let Some(place) = self.periodic.as_ref().filter(|_| !mesh.is_periodic()) {
            return Err(place.error(
                "is true, but the mesh pairs no faces; pair them (in Gmsh, with `Periodic`), or leave the key out",
            ));
        }
        let Some(Named { place, value, .. }) = &self.scale else { return Ok(mesh) };
        mesh.scaled(*value).map_err(|error| at(place, error))
    }
}

/// The boundaries whose tables have keys. A number may be a name or a tag.
fn with_conditions(boundaries: Option<&Entry>) -> Result<Vec<Boundary>> {
    let mut found = Vec::new();
    for entry in boundaries.map_or(Ok(&[][..]), Entry::entries)? {
        if entry.key != REST && !entry.entries()?.is_empty() {
            found.push(Boundary::Named(entry.key.clone()));
            found.extend(entry.key.parse().map(Boundary::Tag));
        }
    }
    Ok(found)
}

/// Relative to the case file; on the command line, first to the working folder.
fn file_path(case: &Path, entry: &Entry) -> Result<Named<PathBuf>> {
    let Value::Text(text) = &entry.value else { return Err(entry.place().error("must be a path in quotes")) };
    let is_here = entry.origin == OVERRIDE && Path::new(text).exists();
    Ok(entry.named(if is_here { text.into() } else { case.with_file_name(text) }))
}
