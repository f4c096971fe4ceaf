//! Mesh files. The first word tells the format, whatever the file is called.

mod gmsh;
mod kind;
mod mfem;
mod scanner;
mod vtk;

use halogrid_comm::Result;

use crate::draft::Draft;
use scanner::Scanner;

pub(crate) fn parse(name: &str, bytes: &[u8]) -> Result<Draft> {
    let mut scanner = Scanner::new(name, bytes);
    let start = scanner.rest().trim_ascii_start();
    let comment = start.strip_prefix(b"#").unwrap_or_default().trim_ascii_start();
    if comment.get(..3).is_some_and(|word| word.eq_ignore_ascii_case(b"vtk")) {
        vtk::legacy::parse(&mut scanner)
    } else if start.starts_with(b"<") {
        vtk::xml::parse(&scanner)
    } else if scanner.accept("MFEM") {
        mfem::parse(&mut scanner)
    } else if scanner.accept("$MeshFormat") {
        gmsh::parse(&mut scanner)
    } else {
        Err(scanner.error(
            "this is not a mesh in a known format; give a Gmsh file, which begins with \
             `$MeshFormat`, an MFEM file, which begins with `MFEM`, or a VTK or VTU file, uncompressed and in UTF-8",
        ))
    }
}
