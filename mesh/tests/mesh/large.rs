//! Meshes that are large enough for the passes to be cut into many tasks agree with plain definitions.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

use fastrand::Rng;
use halogrid_comm::{Comm, Launch};
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::on_ranks;

fn shuffled_box(shape: Shape) -> Mesh {
    let mesh = Mesh::cuboid(&Comm::alone(), shape, [19, 17, 15], [1.0, 0.7, 0.4]).unwrap();
    mesh.with_shuffled_vertices(3).unwrap()
}

fn vertices_of(mesh: &Mesh, cell: usize, corners: &[u8]) -> BTreeSet<u32> {
    corners.iter().map(|&corner| mesh.cell_entities(cell, 0)[usize::from(corner)]).collect()
}

#[test]
fn entities_are_sets_of_vertices_numbered_by_first_use_and_outer_facets_have_one_cell() {
    for shape in [Shape::Triangle, Shape::Hexahedron, Shape::Prism] {
        let mesh = shuffled_box(shape);
        for d in 1..mesh.dimension() {
            let (mut numbers, mut uses) = (HashMap::new(), Vec::<Vec<_>>::new());
            for cell in 0..mesh.cells().slots() {
                for (i, corners) in shape.entities(d).iter().enumerate() {
                    let number = *numbers.entry(vertices_of(&mesh, cell, corners)).or_insert(uses.len());
                    uses.resize(numbers.len(), Vec::new());
                    uses[number].push((cell as u32, i as u8));
                    assert_eq!(mesh.cell_entities(cell, d)[i] as usize, number);
                }
            }
            assert_eq!(mesh.entities(d).slots(), numbers.len());
            if d + 1 == mesh.dimension() {
                uses.retain(|uses| uses.len() == 1);
                assert_eq!(mesh.boundary_facets(&Boundary::OuterExcept(Vec::new())).unwrap(), uses.concat());
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Format {
    Text2,
    /// With a header for each element.
    Binary2,
    Text4,
    Binary4,
}

/// A Gmsh file as it is being written.
struct Writer {
    format: Format,
    bytes: Vec<u8>,
}

impl Writer {
    fn is_binary(&self) -> bool {
        matches!(self.format, Format::Binary2 | Format::Binary4)
    }

    fn text(&mut self, text: impl Display) {
        self.bytes.extend(text.to_string().bytes());
    }

    fn number(&mut self, value: impl Display, bytes: &[u8]) {
        if self.is_binary() { self.bytes.extend(bytes) } else { self.text(format_args!("{value} ")) }
    }

    /// A record of 32-bit numbers, then counts or tags, then coordinates.
    fn record(&mut self, ints: &[u32], sizes: &[u32], reals: &[f64]) {
        let width = if matches!(self.format, Format::Binary2) { 4 } else { 8 };
        ints.iter().for_each(|int| self.number(int, &int.to_le_bytes()));
        sizes.iter().for_each(|&size| self.number(size, &u64::from(size).to_le_bytes()[..width]));
        reals.iter().for_each(|real| self.number(real, &real.to_le_bytes()));
        if !self.is_binary() {
            self.text('\n');
        }
    }
}

/// The hexahedra of `mesh` in group 1, after those of `twice` in group 2. Vertex v has the tag `tags[v]`.
fn gmsh_file(mesh: &Mesh, format: Format, tags: &[u32], twice: &[usize]) -> Vec<u8> {
    const HEXAHEDRON: u32 = 5;
    let mut file = Writer { format, bytes: Vec::new() };
    let is_version_2 = matches!(format, Format::Text2 | Format::Binary2);
    let (version, mark) =
        (if is_version_2 { 2.2 } else { 4.1 }, if file.is_binary() { "1 8\n\x01\0\0\0" } else { "0 8" });
    file.text(format!("$MeshFormat\n{version} {mark}\n$EndMeshFormat\n"));
    let (nodes, all) = (tags.len() as u32, Vec::from_iter(0..mesh.cells().slots()));
    if is_version_2 {
        file.text(format!("$Nodes\n{nodes}\n"));
        tags.iter().zip(mesh.points()).for_each(|(&tag, point)| file.record(&[tag], &[], point));
        file.text(format!("\n$EndNodes\n$Elements\n{}\n", twice.len() + all.len()));
    } else {
        file.text("$Entities\n");
        file.record(&[], &[0, 0, 0, 2], &[]);
        for group in [1, 2] {
            file.record(&[group], &[], &[0.0; 6]);
            file.record(&[], &[1], &[]);
            file.record(&[group], &[0], &[]);
        }
        file.text("\n$EndEntities\n$Nodes\n");
        file.record(&[], &[1, nodes, 0, 0], &[]);
        file.record(&[3, 1, 0], &[nodes], &[]);
        tags.iter().for_each(|&tag| file.record(&[], &[tag], &[]));
        mesh.points().iter().for_each(|point| file.record(&[], &[], point));
        file.text("\n$EndNodes\n$Elements\n");
        file.record(&[], &[2, 0, 0, 0], &[]);
    }
    for (group, cells) in [(2, twice), (1, &all)] {
        if !is_version_2 {
            file.record(&[3, group, HEXAHEDRON], &[cells.len() as u32], &[]);
        }
        for &cell in cells {
            let number = cell as u32 + 1;
            let nodes = Vec::from_iter(mesh.cell_entities(cell, 0).iter().map(|&vertex| tags[vertex as usize]));
            match format {
                Format::Text2 => file.record(&[number, HEXAHEDRON, 1, group], &nodes, &[]),
                Format::Binary2 => file.record(&[HEXAHEDRON, 1, 1, number, group], &nodes, &[]),
                Format::Text4 | Format::Binary4 => file.record(&[], &[&[number], &nodes[..]].concat(), &[]),
            }
        }
    }
    file.text("\n$EndElements\n");
    file.bytes
}

/// The points, and each cell's vertices and whether it is in group 2.
type Contents = (Vec<[f64; 3]>, Vec<(Vec<u32>, bool)>);

fn contents(bytes: &[u8], threads: usize) -> Contents {
    let read = |comm: &Comm| {
        let mesh = Mesh::parse(comm, "large", bytes)?;
        assert!(!mesh.cells_of(1)?.contains(&false));
        let vertices = (0..mesh.cells().slots()).map(|cell| mesh.cell_entities(cell, 0).to_vec());
        Ok((mesh.points().to_vec(), vertices.zip(mesh.cells_of(2)?).collect()))
    };
    Launch::new().threads(threads).run(read).unwrap().remove(0)
}

#[test]
fn a_gmsh_file_gives_one_mesh_whatever_its_format_tags_and_lines_and_on_any_threads() {
    let mesh = shuffled_box(Shape::Hexahedron);
    let twice = Vec::from_iter((0..mesh.cells().slots()).filter(|&cell| mesh.cell_points(cell)[0][0] < 0.6));
    let counted = Vec::from_iter(1..=mesh.points().len() as u32);
    let mut shuffled = counted.clone();
    Rng::with_seed(5).shuffle(&mut shuffled);
    let sparse = Vec::from_iter(shuffled.iter().map(|tag| tag << 12));

    let plain = gmsh_file(&mesh, Format::Text4, &counted, &twice);
    let expected = contents(&plain, 1);
    let (points, cells) = &expected;
    let bits = |points: &[[f64; 3]]| Vec::from_iter(points.as_flattened().iter().map(|x| x.to_bits()));
    let corners = |vertices: &[u32]| bits(&Vec::from_iter(vertices.iter().map(|&vertex| points[vertex as usize])));
    let found = BTreeSet::from_iter(cells.iter().map(|(vertices, is_twice)| (corners(vertices), *is_twice)));
    let given =
        (0..mesh.cells().slots()).map(|cell| (bits(&mesh.cell_points(cell)), twice.binary_search(&cell).is_ok()));
    assert!(cells.len() == found.len() && found == given.collect());

    for (format, tags) in [(Format::Text2, &sparse), (Format::Binary2, &counted), (Format::Binary4, &shuffled)] {
        assert!(contents(&gmsh_file(&mesh, format, tags, &twice), 3) == expected, "{format:?}");
    }
    let plain = String::from_utf8(plain).unwrap();
    for end_of_line in ["\r\n", " ", "\n\n"] {
        assert!(contents(plain.replace('\n', end_of_line).as_bytes(), 3) == expected, "{end_of_line:?}");
    }
}

#[test]
fn the_first_fault_of_a_long_file_is_named() {
    let mesh = shuffled_box(Shape::Hexahedron);
    let mut tags = Vec::from_iter(1..=mesh.points().len() as u32);
    let refusal =
        |bytes: &[u8]| on_ranks(1, |comm| Ok(Mesh::parse(comm, "large", bytes).unwrap_err().to_string())).remove(0);

    let text = String::from_utf8(gmsh_file(&mesh, Format::Text4, &tags, &[])).unwrap();
    let mut lines = Vec::from_iter(text.lines());
    let (first, second) = (lines.len() - 2500, lines.len() - 10);
    (lines[first], lines[second]) = ("77 1 2 3 99999 5 6 7 8", "nonsense");
    let message = refusal(lines.join("\n").as_bytes());
    assert!(message.starts_with(&format!("large, line {}: element 77 uses node 99999", first + 1)), "{message}");

    tags[5000] = 12;
    assert!(refusal(&gmsh_file(&mesh, Format::Binary4, &tags, &[])).contains("node 12 is listed twice"));
}
