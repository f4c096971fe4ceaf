//! Tells a file's format from its contents.

use halogrid_comm::Result;

use super::Scanner;
use super::scanner::starts_with;

pub(super) const HDF5_SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

#[derive(Clone, Copy)]
pub(super) enum Format {
    Abaqus,
    Exodus,
    Gmsh,
    LegacyVtk,
    Medit { is_binary: bool },
    Mfem,
    Nastran,
    Xml,
}

const MEDIT: Format = Format::Medit { is_binary: false };

/// How a line may begin that tells the format. Lines before it are comments, titles or settings.
const TELLING_LINES: [(&str, Format); 15] = [
    ("$MeshFormat", Format::Gmsh),
    ("MeshVersionFormatted", MEDIT),
    ("*Heading", Format::Abaqus),
    ("*Include", Format::Abaqus),
    ("*Node", Format::Abaqus),
    ("*Element", Format::Abaqus),
    ("*Part", Format::Abaqus),
    ("BEGIN BULK", Format::Nastran),
    ("CEND", Format::Nastran),
    ("GRID ", Format::Nastran),
    ("GRID\t", Format::Nastran),
    ("GRID,", Format::Nastran),
    ("GRID*", Format::Nastran),
    ("INCLUDE '", Format::Nastran),
    ("INCLUDE\t'", Format::Nastran),
];

const UNPACK: &str = "unpack it first";
const MESH_IT: &str = "mesh it with `gmsh -3 FILE`, or give its name the ending .step, .brep or .geo";
const CONVERT: &str = "convert it to a Gmsh file (`gmsh FILE -save -o mesh.msh`, or with meshio)";
const IN_UTF_8: &str = "save it in UTF-8";

/// How files begin that are refused, what they are, and the cure.
const OTHERS: [(&[u8], &str, &str); 17] = [
    (b"\x1f\x8b", "a gzip archive", UNPACK),
    (b"PK\x03\x04", "a zip archive", UNPACK),
    (b"\xfd7zXZ", "an xz archive", UNPACK),
    (b"BZh", "a bzip2 archive", UNPACK),
    (b"\xff\xfe", "text in UTF-16", IN_UTF_8),
    (b"\xfe\xff", "text in UTF-16", IN_UTF_8),
    (b"version https://git-lfs", "a pointer of Git LFS", "fetch the file with `git lfs pull`"),
    (b"ISO-10303-21", "a STEP geometry", MESH_IT),
    (b"DBRep_DrawableShape", "a BREP geometry", MESH_IT),
    (b"solid", "an STL surface", "mesh its inside with Gmsh"),
    (b"ply", "a PLY surface", "mesh its inside with Gmsh"),
    (b"(0 ", "a Fluent mesh", CONVERT),
    (b"(1 ", "a Fluent mesh", CONVERT),
    (b"-1", "an I-deas universal file", CONVERT),
    (b"CONTROL INFO", "a Gambit neutral file", CONVERT),
    (b"*KEYWORD", "an LS-DYNA deck", "save the mesh for Abaqus or Nastran"),
    (b"%%MatrixMarket", "a matrix", "give a mesh"),
];

impl Format {
    pub(super) fn of(scanner: &Scanner) -> Result<Self> {
        let (bytes, mut scanner) = (scanner.rest(), scanner.clone());
        let start = bytes.trim_ascii_start();
        match bytes {
            _ if start.is_empty() => return Err(scanner.in_file("the file is empty; save or export the mesh again")),
            [b'C', b'D', b'F', 1 | 2 | 5, ..] => return Ok(Self::Exodus),
            _ if bytes.starts_with(HDF5_SIGNATURE) => return Ok(Self::Exodus),
            [1, 0, 0, 0, ..] | [0, 0, 0, 1, ..] => return Ok(Self::Medit { is_binary: true }),
            _ if start.starts_with(b"<") => return Ok(Self::Xml),
            _ if start.strip_prefix(b"#").is_some_and(|comment| starts_with(comment.trim_ascii_start(), "vtk")) => {
                return Ok(Self::LegacyVtk);
            }
            _ if scanner.is_next("MFEM") => return Ok(Self::Mfem),
            _ if scanner.is_next("$NOD") => return Ok(Self::Gmsh),
            _ => {}
        }
        let other = OTHERS.iter().find(|other| start.starts_with(other.0));
        let mut lines = scanner.clone();
        // An LS-DYNA deck has lines like those of Abaqus.
        while let Some(line) = lines.line().filter(|line| !starts_with(line, "*KEYWORD")) {
            if let Some(&(_, format)) = TELLING_LINES.iter().find(|(telling, _)| starts_with(line, telling)) {
                return Ok(format);
            }
        }
        Err(match other {
            Some((_, what, cure)) => scanner.in_file(format!("this is {what}, which is not read; {cure}")),
            None => scanner.error_at(
                0,
                "this is not a mesh in a known format; give a Gmsh, MFEM, VTK, VTU, XDMF, Exodus II, Abaqus, Nastran \
                 or Medit file, or a .geo or STEP file",
            ),
        })
    }
}
