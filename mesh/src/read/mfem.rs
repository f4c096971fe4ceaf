//! MFEM's text formats: `MFEM mesh v1.0` to `v1.3`, and `MFEM INLINE mesh v1.0`.

use halogrid_comm::Result;

use super::{CURVED, ONE_DIMENSION, PERIODIC, PYRAMIDS, Scanner};
use crate::Shape;
use crate::draft::{Draft, Element, Elements};

const NON_CONFORMING: &str = "non-conforming meshes (with hanging nodes) are not supported; give a conforming mesh";

/// Reads what follows the word `MFEM`.
pub(super) fn parse(scanner: &mut Scanner) -> Result<Draft> {
    if scanner.accept("NURBS") {
        return Err(scanner.error("NURBS meshes are not supported; give a straight-sided mesh"));
    }
    if scanner.accept("NC") {
        return Err(scanner.error(NON_CONFORMING));
    }
    let is_inline = scanner.accept("INLINE");
    scanner.expect("mesh")?;
    if !["v1.0", "v1.1", "v1.2", "v1.3"].iter().any(|version| scanner.accept(version)) {
        let version = scanner.word();
        return Err(scanner.unexpected(version, "a version from v1.0 to v1.3"));
    }
    if is_inline { inline(scanner) } else { listed(scanner) }
}

fn inline(scanner: &mut Scanner) -> Result<Draft> {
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
                    b"segment" => return Err(scanner.error(ONE_DIMENSION)),
                    b"pyramid" => return Err(scanner.error(PYRAMIDS)),
                    other => return Err(scanner.unexpected(other, "tri, quad, tet, hex or wedge")),
                });
            }
            other => return Err(scanner.unexpected(other, "type, nx, ny, nz, sx, sy or sz")),
        }
    }
    let shape = shape.ok_or_else(|| scanner.unexpected(b"", "`type = ...`"))?;
    Draft::cuboid(shape, counts, size).map_err(|error| scanner.error(error))
}

fn listed(scanner: &mut Scanner) -> Result<Draft> {
    scanner.expect("dimension")?;
    let dimension = match scanner.number("the dimension")? {
        dimension @ (2 | 3) => dimension,
        1 => return Err(scanner.error(ONE_DIMENSION)),
        other => return Err(scanner.error(format!("the dimension is {other}; it must be 2 or 3"))),
    };
    let cells = elements(scanner, ["elements", "attribute_sets"], dimension)?;
    let facets = elements(scanner, ["boundary", "bdr_attribute_sets"], dimension - 1)?;
    if scanner.accept("vertex_parents") {
        return Err(scanner.error(NON_CONFORMING));
    }
    scanner.expect("vertices")?;
    let count = scanner.count("vertices")?;
    for (kind, elements) in [("element", &cells), ("boundary element", &facets)] {
        for element in &elements.list {
            if let Some(vertex) = element.vertices().iter().find(|&&vertex| vertex as usize >= count) {
                return Err(scanner.error(format!(
                    "there are {count} vertices, but {kind} {} uses vertex {vertex}; count them from 0",
                    element.number
                )));
            }
        }
    }
    let points = points(scanner, count, dimension)?;
    if scanner.accept("mfem_serial_mesh_end") {
        return Err(scanner.error("this is one piece of a parallel mesh; give the whole mesh"));
    }
    scanner.accept("mfem_mesh_end");
    match scanner.word() {
        b"" => Ok(Draft { points, cells, facets }),
        more => Err(scanner.unexpected(more, "the end of the file")),
    }
}

/// A section of elements, which are numbered from 1, and the named sets of their attributes.
fn elements(scanner: &mut Scanner, [section, sets]: [&str; 2], dimension: usize) -> Result<Elements> {
    let mut elements = Elements::default();
    scanner.expect(section)?;
    for number in 1..=scanner.count("elements")? {
        let label = elements.groups.label(&[scanner.number("an attribute")?]);
        let geometry: usize = scanner.number("a geometry type")?;
        let shape = match Shape::ALL.get(geometry) {
            Some(&shape) if shape.dimension() == dimension => shape,
            None if geometry == 7 => return Err(scanner.error(PYRAMIDS)),
            _ => {
                let wanted = format!("a geometry type of dimension {dimension}");
                return Err(scanner.unexpected(geometry.to_string().as_bytes(), &wanted));
            }
        };
        let mut element = Element::new(shape, [], label, number as u64);
        for vertex in element.vertices_mut() {
            *vertex = scanner.number("a vertex")?;
        }
        elements.list.push(element);
    }
    if scanner.accept(sets) {
        for _ in 0..scanner.count("sets")? {
            let name = scanner.quoted()?;
            for _ in 0..scanner.count("attributes")? {
                elements.groups.name(&name, scanner.number("an attribute")?);
            }
        }
    }
    Ok(elements)
}

/// Coordinates, either plain or as the `nodes` of a linear H1 field.
fn points(scanner: &mut Scanner, count: usize, dimension: usize) -> Result<Vec<[f64; 3]>> {
    let has_nodes = scanner.accept("nodes");
    if has_nodes {
        scanner.expect("FiniteElementSpace")?;
        scanner.expect("FiniteElementCollection")?;
        let space = scanner.word().to_ascii_uppercase();
        if space.starts_with(b"L2") {
            return Err(scanner.error(format!("the nodes are discontinuous: {PERIODIC}")));
        }
        if space != b"LINEAR" && !(space.starts_with(b"H1") && space.ends_with(b"_P1")) {
            return Err(scanner.error(CURVED));
        }
        scanner.expect("VDim")?;
    }
    let axes = scanner.number("the number of coordinates")?;
    if !(dimension..=3).contains(&axes) {
        return Err(scanner.error(format!("a {dimension}D mesh cannot have {axes} coordinates")));
    }
    let mut axis_by_axis = false;
    if has_nodes {
        scanner.expect("Ordering")?;
        axis_by_axis = scanner.accept("0");
        if !axis_by_axis {
            scanner.expect("1")?;
        }
    }
    let mut points = vec![[0.0; 3]; count];
    for i in 0..count * axes {
        let (point, axis) = if axis_by_axis { (i % count, i / count) } else { (i / axes, i % axes) };
        let coordinate = scanner.number("a coordinate")?;
        points[point][axis] = scanner.finite(coordinate)?;
    }
    Ok(points)
}
