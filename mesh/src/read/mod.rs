//! Mesh files. The first word tells the format, whatever the file is called.

mod gmsh;
mod mfem;
mod scanner;

use halogrid_comm::{Error, Result};

use crate::draft::Draft;
use scanner::Scanner;

pub(crate) const ONE_DIMENSION: &str = "1D meshes are not supported; give a 2D or 3D mesh";
const CURVED: &str = "curved (high-order) cells are not supported; save the mesh at order 1";
const PERIODIC: &str = "periodic meshes are not supported; save the mesh without periodicity";
const PYRAMIDS: &str = "pyramids are not supported; mesh with tetrahedra, hexahedra and prisms";

pub(crate) fn parse(name: &str, bytes: &[u8]) -> Result<Draft> {
    let mut scanner = Scanner::new(name, bytes);
    let start = bytes[..bytes.len().min(256)].escape_ascii().to_string();
    if scanner.accept("MFEM") {
        mfem::parse(&mut scanner)
    } else if scanner.accept("$MeshFormat") {
        gmsh::parse(&mut scanner)
    } else if start.contains("vtk DataFile") || start.contains("<VTKFile") {
        Err(Error::Input(format!("{name}: VTK meshes are not supported; convert it to Gmsh's format")))
    } else {
        Err(scanner.error(
            "this is not a mesh in a known format; give a Gmsh file, which begins with \
             `$MeshFormat`, or an MFEM file, which begins with `MFEM`, uncompressed and in UTF-8",
        ))
    }
}
