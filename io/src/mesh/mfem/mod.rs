//! MFEM's text formats: `MFEM mesh v1.0` to `v1.3`, and inline, non-conforming and NURBS meshes.

mod knots;
mod nodes;
mod nonconforming;
mod nurbs;

use halogrid_cell::{Elements, Shape};
use halogrid_comm::Result;

use self::nodes::NodesHeader;
use super::{Listing, MeshFile, Scanner};

const PARALLEL: &str = "this is one piece of a parallel mesh; give the whole mesh";

pub(super) fn parse(scanner: &mut Scanner) -> Result<MeshFile> {
    scanner.expect("MFEM")?;
    let is_nurbs = scanner.accept("NURBS");
    if scanner.accept("NC-patch") {
        return Err(
            scanner.error("NURBS meshes with non-conforming patches are not supported; give patches that match")
        );
    }
    let is_nonconforming = scanner.accept("NC");
    let is_inline = scanner.accept("INLINE");
    scanner.expect("mesh")?;
    let Some(minor) = ["v1.0", "v1.1", "v1.2", "v1.3"].iter().position(|version| scanner.accept(version)) else {
        let version = scanner.word();
        return Err(scanner.unexpected(version, "a version from v1.0 to v1.3"));
    };
    if is_inline {
        return inline(scanner);
    }
    scanner.expect("dimension")?;
    let dimension = match scanner.number("the dimension")? {
        dimension @ 1..=3 => dimension,
        other => return Err(scanner.error(format!("the dimension is {other}; it must be 1, 2 or 3"))),
    };
    let listing = if is_nonconforming {
        nonconforming::read(scanner, dimension, minor > 0)?
    } else {
        let cells = elements(scanner, ["elements", "attribute_sets"], dimension)?;
        let facets = elements(scanner, ["boundary", "bdr_attribute_sets"], dimension - 1)?;
        let rest = if is_nurbs { nurbs::read } else { with_vertices };
        rest(scanner, Listing { cells, facets, ..Listing::default() }, dimension)?
    };
    if scanner.accept("mfem_serial_mesh_end") {
        return Err(scanner.error(PARALLEL));
    }
    scanner.accept("mfem_mesh_end");
    match scanner.word() {
        b"" => Ok(MeshFile::Listed(listing.into())),
        more => Err(scanner.unexpected(more, "the end of the file")),
    }
}

fn inline(scanner: &mut Scanner) -> Result<MeshFile> {
    let (mut shape, mut counts, mut size) = (None, [0; 3], [0.0; 3]);
    loop {
        match &scanner.word().to_ascii_lowercase()[..] {
            b"" => break,
            &[b'n', axis @ b'x'..=b'z'] => counts[usize::from(axis - b'x')] = scanner.number("a count")?,
            &[b's', axis @ b'x'..=b'z'] => size[usize::from(axis - b'x')] = scanner.number("a size")?,
            b"type" => {
                shape = Some(match &scanner.word().to_ascii_lowercase()[..] {
                    b"tri" => Shape::Triangle,
                    b"quad" => Shape::Quadrilateral,
                    b"tet" => Shape::Tetrahedron,
                    b"hex" => Shape::Hexahedron,
                    b"wedge" => Shape::Prism,
                    b"segment" => Shape::Segment,
                    b"pyramid" => Shape::Pyramid,
                    other => return Err(scanner.unexpected(other, "segment, tri, quad, tet, hex, wedge or pyramid")),
                });
            }
            other => return Err(scanner.unexpected(other, "type, nx, ny, nz, sx, sy or sz")),
        }
    }
    let shape = shape.ok_or_else(|| scanner.unexpected(b"", "`type = ...`"))?;
    Ok(MeshFile::Cuboid { shape, counts, size })
}

fn with_vertices(scanner: &mut Scanner, mut listing: Listing, dimension: usize) -> Result<Listing> {
    nonconforming::read_legacy(scanner, &mut listing, dimension)?;
    scanner.expect("vertices")?;
    let count = scanner.count("vertices")?;
    ensure_vertices(scanner, &listing, count)?;
    if scanner.accept("nodes") {
        nodes::read(scanner, &mut listing, count, dimension)?
    } else {
        listing.points = NodesHeader::plain(scanner, dimension)?.points(scanner, count)?
    }
    Ok(listing)
}

/// Refuses elements with a vertex beyond `count`.
fn ensure_vertices(scanner: &Scanner, listing: &Listing, count: usize) -> Result<()> {
    for (kind, elements) in [("element", &listing.cells), ("boundary element", &listing.facets)] {
        for element in elements.iter() {
            if let Some(vertex) = element.vertices().iter().find(|&&vertex| vertex as usize >= count) {
                return Err(scanner.error(format!(
                    "there are {count} vertices, but {kind} {} uses vertex {vertex}; count them from 0",
                    element.number
                )));
            }
        }
    }
    Ok(())
}

/// A section of elements, which are numbered from 1, and the named sets of their attributes.
fn elements(scanner: &mut Scanner, [section, sets]: [&str; 2], dimension: usize) -> Result<Elements> {
    let mut elements = Elements::default();
    scanner.expect(section)?;
    for number in 1..=scanner.count("elements")? {
        let (attribute, shape) = (scanner.whole("an attribute")?, shape(scanner, dimension)?);
        element(scanner, &mut elements, shape, attribute, number)?;
    }
    if scanner.accept(sets) {
        for _ in 0..scanner.count("sets")? {
            let name = scanner.quoted(|byte| byte.is_ascii_whitespace())?;
            for _ in 0..scanner.count("attributes")? {
                elements.groups.name(&name, scanner.number("an attribute")?);
            }
        }
    }
    Ok(elements)
}

fn shape(scanner: &mut Scanner, dimension: usize) -> Result<Shape> {
    let geometry: usize = scanner.whole("a geometry type")?;
    let shape = Shape::ALL.get(geometry).copied().filter(|shape| shape.dimension() == dimension);
    shape.ok_or_else(|| {
        scanner.unexpected(geometry.to_string().as_bytes(), &format!("a geometry type of dimension {dimension}"))
    })
}

/// Reads the vertices of an element.
fn element(scanner: &mut Scanner, elements: &mut Elements, shape: Shape, attribute: i32, number: usize) -> Result<()> {
    let last = elements.labels.last().copied().filter(|&last| elements.groups.lowest_tag(last) == attribute);
    let label = last.unwrap_or_else(|| elements.groups.label(&[attribute]));
    let vertices = &mut [0; Shape::MAX_VERTICES][..shape.vertices().len()];
    for vertex in &mut *vertices {
        *vertex = scanner.whole("a vertex")?;
    }
    elements.push_straight(shape, vertices, label, number as u64);
    Ok(())
}
