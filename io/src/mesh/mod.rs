//! Mesh files. Their contents tell the format, whatever they are called.
//!
//! The readers of Gmsh, MFEM and VTK files make a [`Listing`] themselves. The others fill a `Model`, which knows the
//! orders of nodes, and makes groups of sets.

mod abaqus;
mod arrays;
mod data;
mod element_type;
mod exodus;
mod files;
mod format;
mod frame;
mod geometry;
mod gmsh;
#[cfg(feature = "hdf5")]
mod hdf;
mod ids;
mod medit;
mod mfem;
mod model;
mod nastran;
mod node_order;
mod numbers;
mod scanner;
mod tags;
mod vtk;
mod xdmf;
mod xml;

use std::path::Path;

use halogrid_cell::{Elements, Midpoints, Pairing, Shape};
use halogrid_comm::{Error, Result, ensure_input};

pub use self::arrays::{ElementBlock, ElementSet, MeshArrays};
pub use self::data::DataArray;
use self::files::Files;
use self::format::Format;
use self::scanner::Scanner;

/// What a mesh file holds.
pub enum MeshFile {
    /// Points and elements.
    Listed(Box<Listing>),
    /// MFEM's inline mesh: a box at the origin.
    Cuboid {
        /// That of the cells.
        shape: Shape,
        /// The number of blocks along each axis.
        counts: [usize; 3],
        /// The length along each axis.
        size: [f64; 3],
    },
}

/// The points and the elements of a file. Each vertex is an index of a point, but nothing else is checked yet.
#[derive(Default)]
pub struct Listing {
    /// With z = 0 in the plane.
    pub points: Vec<[f64; 3]>,
    /// The elements of the highest dimension.
    pub cells: Elements,
    /// Those of one dimension less.
    pub facets: Elements,
    /// The points and the segments that are neither cells nor facets.
    pub marked: [Elements; 2],
    /// The groups that the file gives by their nodes alone.
    pub node_sets: Vec<NodeSet>,
    /// With an item for each cell.
    pub cell_arrays: Vec<DataArray>,
    /// With an item for each point.
    pub point_arrays: Vec<DataArray>,
    /// The surfaces that may be joined to make a periodic mesh.
    pub pairings: Vec<Pairing>,
    /// In a non-conforming mesh, the vertices that halve edges.
    pub midpoints: Midpoints,
    /// Whether the cells are the knot spans of NURBS patches.
    pub is_nurbs: bool,
    /// Whether some solid cells were halved along fewer than three axes.
    pub is_anisotropic: bool,
}

/// A group of nodes, which may lie on faces, along curves or apart.
pub struct NodeSet {
    /// What it is called.
    pub names: Vec<String>,
    /// Its number in the file, if it has one.
    pub tag: Option<i32>,
    /// Indices of points.
    pub points: Vec<u32>,
}

impl Listing {
    fn of_highest_dimension(points: Vec<[f64; 3]>, mut by_dimension: [Elements; 4]) -> Self {
        let dimension = by_dimension.iter().rposition(|elements| !elements.is_empty()).unwrap_or(0).max(1);
        let [cells, facets] = [dimension, dimension - 1].map(|d| std::mem::take(&mut by_dimension[d]));
        let [vertices, segments, ..] = by_dimension;
        Self { points, cells, facets, marked: [vertices, segments], ..Self::default() }
    }
}

/// Gives a name to a tag in each dimension that has the tag.
fn name_where_used(by_dimension: &mut [Elements; 4], name: &str, tag: i32) {
    for elements in by_dimension.iter_mut().filter(|elements| elements.groups.labels_by_tag().contains_key(&tag)) {
        elements.groups.name(name, tag);
    }
}

impl MeshFile {
    /// Reads a mesh file and those that it refers to. A `.geo` or CAD file is meshed by Gmsh, with cells of at most
    /// this `size`.
    pub fn read(path: &Path, size: Option<f64>) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = files::read(path)
            .map_err(|error| Error::Input(format!("{name} cannot be read: {error}; check the mesh's path")))?;
        if geometry::is_geometry(path) {
            return Self::parse(&name, &geometry::mesh(path, size)?);
        }
        ensure_input!(
            size.is_none(),
            "{name} is a mesh already, and takes no size of cells; leave that out, or give a .geo or STEP file"
        );
        Self::of_any_format(Scanner::new(&name, &bytes), &Files::beside(path))
    }

    /// Reads the contents of a mesh file that refers to no others. Messages call it `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        Self::of_any_format(Scanner::new(name, bytes), &Files::default())
    }

    fn of_any_format(mut scanner: Scanner, files: &Files) -> Result<Self> {
        let listing = match Format::of(&scanner)? {
            Format::Mfem => return mfem::parse(&mut scanner),
            Format::Gmsh => gmsh::parse(scanner),
            Format::LegacyVtk => vtk::legacy::parse(&mut scanner),
            Format::Xml => match xml::Node::parse(&scanner)? {
                root if root.is("VTKFile") => vtk::xml::parse(&scanner, &root),
                root if root.is("Xdmf") => xdmf::parse(&scanner, &root, files),
                _ => Err(scanner.in_file("this XML is neither VTU nor XDMF; convert it to one of them (meshio can)")),
            },
            Format::Abaqus => abaqus::parse(scanner, files),
            Format::Exodus => exodus::parse(&scanner),
            Format::Medit { is_binary } => medit::parse(scanner, is_binary),
            Format::Nastran => nastran::parse(scanner, files),
        };
        Ok(Self::Listed(listing?.into()))
    }
}
