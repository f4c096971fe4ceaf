//! Mesh files. The first word tells the format, whatever the file is called.

mod data;
mod element_type;
mod gmsh;
mod mfem;
mod scanner;
mod vtk;

use halogrid_cell::{Elements, Midpoints, Pairing, Shape};
use halogrid_comm::Result;

pub use self::data::DataArray;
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

impl Listing {
    fn of_highest_dimension(points: Vec<[f64; 3]>, mut by_dimension: [Elements; 4]) -> Self {
        let dimension = by_dimension.iter().rposition(|elements| !elements.is_empty()).unwrap_or(0).max(1);
        let [cells, facets] = [dimension, dimension - 1].map(|d| std::mem::take(&mut by_dimension[d]));
        let [vertices, segments, ..] = by_dimension;
        Self { points, cells, facets, marked: [vertices, segments], ..Self::default() }
    }
}

impl MeshFile {
    /// Reads the contents of a Gmsh, MFEM, VTK or VTU file. Messages call it `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let mut scanner = Scanner::new(name, bytes);
        let start = scanner.rest().trim_ascii_start();
        let comment = start.strip_prefix(b"#").unwrap_or_default().trim_ascii_start();
        let listing = if comment.get(..3).is_some_and(|word| word.eq_ignore_ascii_case(b"vtk")) {
            vtk::legacy::parse(&mut scanner)
        } else if start.starts_with(b"<") {
            vtk::xml::parse(&scanner)
        } else if scanner.accept("MFEM") {
            return mfem::parse(&mut scanner);
        } else if scanner.accept("$MeshFormat") {
            gmsh::parse(scanner)
        } else {
            Err(scanner.error(
                "this is not a mesh in a known format; give a Gmsh file, which begins with \
             `$MeshFormat`, an MFEM file, which begins with `MFEM`, or a VTK or VTU file, uncompressed and in UTF-8",
            ))
        };
        Ok(Self::Listed(listing?.into()))
    }
}
