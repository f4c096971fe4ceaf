//! The choices of which faces of a mesh are joined.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use halogrid_cell::Element;
use halogrid_comm::{Comm, Error, Result, ensure_input};
use halogrid_io::mesh::{MeshArrays, MeshFile};
use serde::{Deserialize, Serialize};

use crate::distribute::{distribute, with_threads_of_node};
use crate::draft::Draft;
use crate::{Boundary, Mesh, Shape};

/// Makes a mesh as [`Mesh::read`], [`Mesh::parse`] and [`Mesh::from_cells`] do, with a say in which
/// faces are joined.
///
/// ```no_run
/// # use halogrid_mesh::{MeshBuilder, Touching};
/// # let comm = halogrid_comm::Comm::alone();
/// let mesh = MeshBuilder::new().touching(Touching::Merge).read(&comm, "assembly.msh")?;
/// # Ok::<(), halogrid_comm::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct MeshBuilder {
    pub(crate) touching: Option<Touching>,
    pub(crate) periodic: Periodic,
    size: Option<f64>,
}

/// What becomes of parts that touch without sharing faces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touching {
    /// Faces that match are joined, and so are those that result from halving a larger one.
    /// Other contacts, and overlaps, are refused.
    Merge,
    /// They stay separate bodies, even where they overlap.
    Apart,
}

/// What becomes of the surfaces that Gmsh's `$Periodic` pairs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Periodic {
    /// They are joined.
    #[default]
    Joined,
    /// They are joined, but for pairs with a face on one of these boundaries, by name or tag.
    JoinedExcept(Vec<Boundary>),
    /// They stay outer faces.
    Apart,
}

/// How many outer faces of a file were made interior ones. Displayed, it is a line of a summary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Joins {
    /// Those that the file pairs as periodic.
    pub periodic_faces: u64,
    /// Those that [`Touching::Merge`] joined.
    pub touching_faces: u64,
}

impl MeshBuilder {
    /// With the defaults: parts that touch are refused, and periodic pairs are joined.
    pub fn new() -> Self {
        Self::default()
    }

    /// What becomes of parts that touch without sharing faces. `None` refuses them.
    pub fn touching(self, touching: impl Into<Option<Touching>>) -> Self {
        Self { touching: touching.into(), ..self }
    }

    /// What becomes of periodic pairs.
    pub fn periodic(self, periodic: impl Into<Periodic>) -> Self {
        Self { periodic: periodic.into(), ..self }
    }

    /// The largest size of the cells that Gmsh makes of a `.geo` or CAD file. Other files refuse one.
    pub fn size(self, size: impl Into<Option<f64>>) -> Self {
        Self { size: size.into(), ..self }
    }

    /// See [`Mesh::read`].
    pub fn read(&self, comm: &Comm, path: impl AsRef<Path>) -> Result<Mesh> {
        let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
        let read = |root: &Comm| Draft::new(MeshFile::read(path, self.size)?, &name)?.finish(root, &name, self);
        distribute(comm, |root| with_threads_of_node(comm, || read(root)))
    }

    /// See [`Mesh::parse`].
    pub fn parse(&self, comm: &Comm, name: &str, bytes: &[u8]) -> Result<Mesh> {
        let parse = |root: &Comm| Draft::new(MeshFile::parse(name, bytes)?, name)?.finish(root, name, self);
        distribute(comm, |root| with_threads_of_node(comm, || parse(root)))
    }

    /// The mesh of the `arrays` that rank 0 gives, with their groups and data.
    pub fn arrays(&self, comm: &Comm, arrays: MeshArrays) -> Result<Mesh> {
        const NAME: &str = "the given mesh";
        distribute(comm, |root| {
            Draft::new(MeshFile::Listed(arrays.into_listing(NAME)?.into()), NAME)?.finish(root, NAME, self)
        })
    }

    /// See [`Mesh::from_cells`].
    pub fn cells<V: AsRef<[usize]>>(
        &self,
        comm: &Comm,
        points: &[[f64; 3]],
        cells: impl IntoIterator<Item = (Shape, V)>,
    ) -> Result<Mesh> {
        distribute(comm, |root| {
            if let Some(point) = points.iter().position(|x| !x.iter().all(|x| x.is_finite())) {
                return Err(Error::Input(format!("point {point} is not finite: {:?}", points[point])));
            }
            let mut draft = Draft { points: points.to_vec(), ..Draft::default() };
            let label = draft.cells.groups.label(&[1]);
            let limit = points.len().min(u32::MAX as usize);
            for (number, (shape, vertices)) in (0..).zip(cells) {
                let (vertices, needed) = (vertices.as_ref(), shape.vertices().len());
                ensure_input!(
                    vertices.len() == needed && vertices.iter().all(|&vertex| vertex < limit),
                    "cell {number}, a {shape}, needs {needed} vertices below {limit}, not {vertices:?}"
                );
                let vertices = vertices.iter().map(|&vertex| vertex as u32);
                draft.cells.push(Element::new(shape, vertices, label, number));
                ensure_input!(
                    shape.dimension() == draft.dimension(),
                    "cell {number} is a {shape} in a {}D mesh; give cells of one dimension",
                    draft.dimension()
                );
            }
            draft.finish(root, "the given cells", self)
        })
    }
}

impl FromStr for Touching {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.trim().to_lowercase() {
            "merge" => Ok(Self::Merge),
            "apart" => Ok(Self::Apart),
            _ => Err(Error::Input(format!("`{text}` is no choice for parts that touch; give `merge` or `apart`"))),
        }
    }
}

impl From<bool> for Periodic {
    fn from(is_joined: bool) -> Self {
        if is_joined { Self::Joined } else { Self::Apart }
    }
}

impl fmt::Display for Joins {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts = [(self.periodic_faces, "the file pairs as periodic"), (self.touching_faces, "touched")];
        let joined =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!("{count} faces that {why}"));
        write!(f, "joined     {}", Vec::from_iter(joined).join(", and "))
    }
}

impl Mesh {
    /// The faces of the unrefined mesh that were joined when it was made, if any were.
    pub fn joins(&self) -> Option<Joins> {
        Some(self.0.properties.joins).filter(|&joins| joins != Joins::default())
    }
}
