//! Files that must be read, with values from Gmsh and MFEM, and files that must be refused.

use halogrid_comm::{Comm, Error};
use halogrid_mesh::{Boundary, Group, Mesh, Shape, Summary};

use crate::{CELL_SHAPES, assert_close, data, mfem_meshes, on_ranks, refusal};

fn summary(name: &str, ranks: usize) -> Summary {
    on_ranks(ranks, |comm| Mesh::read(comm, data(name))?.summary()).remove(0)
}

fn group<'a>(groups: &'a [Group], name: &str) -> &'a Group {
    groups.iter().find(|group| group.name.as_deref() == Some(name)).unwrap()
}

fn text(name: &str) -> String {
    std::fs::read_to_string(data(name)).unwrap()
}

#[test]
fn counts_and_volumes_are_the_known_ones() {
    let star = 5.0 * 72f64.to_radians().sin();
    for (name, counts, volume) in [
        ("awkward/two_materials.msh", [816, 280, 1878, 492], 1.0),
        ("awkward/holes_binary.msh", [592, 204, 1384, 400], 8.25),
        ("awkward/no_groups.msh", [197, 78, 464, 140], 1.086799718),
        ("awkward/sparse_tags.msh", [360, 120, 814, 188], 1.5),
        ("awkward/overlapping_groups.msh", [308, 117, 722, 212], 1.5),
        ("awkward/mirrored_cells.msh", [288, 100, 656, 160], 1.5),
        ("awkward/two_bodies.mesh", [37, 88, 147, 72], 3.125),
        ("cube-tet-v22-ascii.msh", [734, 235, 1666, 396], 1.0),
        ("cube-tet-v41-binary.msh", [734, 235, 1666, 396], 1.0),
        ("block-tunnel-v41-ascii.msh", [2819, 802, 6270, 1264], 1.8122088026),
        ("two-materials-v22-binary.msh", [1806, 507, 3984, 744], 1.5),
        ("hex-prism-v41-binary.msh", [364, 370, 1111, 302], 1.5),
        ("plate-hole-2d-v22-ascii.msh", [473, 273, 746, 73], 1.8791719753),
        ("cavity-untagged-v41-ascii.msh", [1484, 432, 3317, 698], 0.936),
        ("fichera.mesh", [7, 26, 33, 24], 7.0),
        ("star.mesh", [20, 31, 50, 20], star),
    ] {
        for ranks in [1, 5] {
            let found = summary(name, ranks);
            assert_eq!([found.cells, found.vertices, found.faces, found.boundary_faces], counts, "{name}");
            assert_close(found.volume, volume);
        }
    }
}

#[test]
fn groups_may_overlap_share_tags_and_lie_inside() {
    let wall = summary("awkward/two_materials.msh", 5);
    assert_close(group(&wall.regions, "foam").measure, 0.375);
    assert_close(group(&wall.regions, "copper bar").measure, 0.625);
    assert_close(group(&wall.boundaries, "contact").measure, 0.5);
    assert_close(group(&summary("awkward/overlapping_groups.msh", 5).regions, "heater").measure, 0.5);
    let untagged = summary("awkward/no_groups.msh", 5);
    assert_eq!([untagged.regions.len(), untagged.boundaries.len()], [1, 1]);

    let bar = Mesh::read(&Comm::alone(), data("two-materials-v22-binary.msh")).unwrap();
    for (boundary, count) in [(Boundary::All, 836), ("interface".into(), 92), (3.into(), 560)] {
        assert_eq!(bar.boundary_facets(&boundary).unwrap().len(), count);
    }
    let copper = bar.cells_of("copper").unwrap();
    assert_eq!(copper.iter().filter(|&&inside| inside).count(), 660);
    assert!(copper.iter().enumerate().all(|(cell, &inside)| inside == (bar.material(cell) == 1)));
    assert!(bar.cells_of("coper").unwrap_err().to_string().contains("`copper`, `steel`"));
    assert!(bar.boundary_facets(&9.into()).unwrap_err().to_string().contains("1, 2, 3, 4"));
}

#[test]
fn the_boundary_is_what_the_file_lists_or_else_all_outer_faces() {
    let square = |boundary: &str| {
        format!("MFEM mesh v1.0 dimension 2 elements 1 1 3 0 1 2 3 boundary {boundary} vertices 4 2 0 0 1 0 1 1 0 1")
    };
    for (boundary, free) in [("0", 0), ("1 5 1 0 1", 6)] {
        let count =
            |comm: &Comm| Mesh::parse(comm, "square", square(boundary).as_bytes())?.refined(1)?.unlisted_outer_facets();
        assert_eq!(on_ranks(2, count), [free; 2]);
    }
}

#[test]
fn a_name_that_no_element_carries_is_not_guessed() {
    let file = r#"$MeshFormat 2.2 0 8 $EndMeshFormat $PhysicalNames 1 1 1 "inlet" $EndPhysicalNames
        $Nodes 3  1 0 0 0  2 1 0 0  3 0 1 0 $EndNodes
        $Elements 2  1 1 2 0 1 1 2  2 2 2 0 1 1 2 3 $EndElements"#;
    let inlet = |comm: &Comm| Mesh::parse(comm, "saved-all", file.as_bytes())?.boundary_facets(&"inlet".into());
    assert!(refusal(2, inlet).contains("no element is in it"));
}

#[test]
fn the_tags_of_a_vtk_file_are_found_under_any_name() {
    // Two triangles, an outer edge and their common one, with these arrays of (name, whether it holds integers,
    // values).
    let files = |arrays: &[(&str, bool, &str)]| {
        let (points, ends) = ("0 0 0 1 0 0 1 1 0 0 1 0", "3 6 8 10");
        let mut legacy = format!(
            "# vtk DataFile Version 2.0\ntwo\nASCII\nDATASET UNSTRUCTURED_GRID POINTS 4 float {points} \
             CELLS 4 14 3 0 1 2 3 0 2 3 2 0 1 2 0 2 CELL_TYPES 4 5 5 3 3 CELL_DATA 4 FIELD data {}",
            arrays.len()
        );
        let array = |name, kind, values| format!("<DataArray Name='{name}' type='{kind}'>{values}</DataArray>");
        let mut xml = format!(
            "<VTKFile type='UnstructuredGrid'><Piece NumberOfPoints='4' NumberOfCells='4'><Points>{}</Points>\
             <Cells>{}{}{}</Cells><CellData>",
            array("", "Float32", points),
            array("connectivity", "Int32", "0 1 2 0 2 3 0 1 0 2"),
            array("offsets", "Int32", ends),
            array("types", "UInt8", "5 5 3 3")
        );
        for &(name, is_integer, values) in arrays {
            legacy += &format!(" {name} 1 4 {} {values}", if is_integer { "int" } else { "float" });
            xml += &array(name, if is_integer { "Int32" } else { "Float32" }, values);
        }
        [legacy, xml + "</CellData></Piece></VTKFile>"]
    };
    let (tags, other) = ("3 4 11 0", "5 6 7 8");
    for arrays in [
        &[("anything", true, tags)][..],
        &[("porosity", false, other), ("anything", true, tags), ("vtkOriginalCellIds", true, other)],
        &[("subdomains", true, tags), ("owner", true, other)],
        &[("material", false, tags), ("region", true, other)],
    ] {
        for file in files(arrays) {
            let found = Mesh::parse(&Comm::alone(), "two", file.as_bytes()).unwrap().summary().unwrap();
            let groups = found.regions.iter().chain(&found.boundaries).filter(|group| group.count > 0);
            assert_eq!(Vec::from_iter(groups.map(|group| group.tags[0])), [3, 4, 11], "{file}");
        }
    }
}

#[test]
fn a_box_has_named_walls() {
    for shape in CELL_SHAPES {
        let mesh = Mesh::cuboid(&Comm::alone(), shape, [2, 3, 4], [2.0, 3.0, 5.0]).unwrap();
        let summary = mesh.summary().unwrap();
        assert_close(summary.volume, if shape.dimension() == 2 { 6.0 } else { 30.0 });
        assert_eq!(mesh.unlisted_outer_facets(), Ok(0));
        for (name, axis, at, size) in [("xmin", 0, 0.0, 2.0), ("xmax", 0, 2.0, 2.0), ("ymax", 1, 3.0, 3.0)] {
            assert_close(group(&summary.boundaries, name).measure, summary.volume / size);
            for (cell, facet) in mesh.boundary_facets(&name.into()).unwrap() {
                let corners = shape.entities(shape.dimension() - 1)[usize::from(facet)];
                assert!(corners.iter().all(|&i| mesh.cell_points(cell as usize)[usize::from(i)][axis] == at));
            }
        }
    }
}

#[test]
fn quality_is_the_inverse_condition_number() {
    let mesh = Mesh::cuboid(&Comm::alone(), Shape::Hexahedron, [1; 3], [1.0, 2.0, 4.0]).unwrap();
    assert_close(mesh.summary().unwrap().worst_cells[0].quality, 0.25);
    let mesh = Mesh::cuboid(&Comm::alone(), Shape::Triangle, [1; 3], [1.0; 3]).unwrap();
    assert_close(mesh.summary().unwrap().worst_cells[0].quality, 3f64.sqrt().recip());
}

#[test]
fn separate_bodies_split_into_any_number_of_parts() {
    let mesh = Mesh::read(&Comm::alone(), data("awkward/two_bodies.mesh")).unwrap();
    for (parts, smallest, largest) in [(1, 37, 37), (2, 18, 19), (5, 7, 8), (40, 0, 1), (usize::MAX, 0, 1)] {
        let partition = mesh.summary_in_parts(parts).unwrap().partition.unwrap();
        assert_eq!([partition.smallest, partition.largest], [smallest, largest]);
    }
}

#[test]
fn tangled_and_flat_cells_are_refused_in_any_unit() {
    for ranks in [1, 5] {
        let message = refusal(ranks, |comm| Mesh::read(comm, data("awkward/tangled.msh")));
        assert!(message.contains("elements 418, 420, 423, 443, 445, 446"), "{message}");
    }
    for unit in [1e-9, 1.0, 1e9] {
        let tetrahedron = |height: f64| {
            let points = [[0., 0., 0.], [1., 0., 0.], [0., 1., 0.], [0.3, 0.3, height]];
            let points = points.map(|point| point.map(|x| x * unit));
            Mesh::from_cells(&Comm::alone(), &points, [(Shape::Tetrahedron, [0, 1, 2, 3])])
        };
        assert_close(tetrahedron(-1e-6).unwrap().summary().unwrap().volume, 1e-6 / 6.0 * unit.powi(3));
        assert!(tetrahedron(1e-15).unwrap_err().to_string().contains("zero volume"));
    }
}

#[test]
fn faults_are_named_with_their_place() {
    let (star, cube) = (text("star.mesh"), text("cube-tet-v22-ascii.msh"));
    for (contents, cause) in [
        (String::new(), "the file is empty"),
        ("a list of parts".into(), "line 1: this is not a mesh"),
        (star.replace("elements\n20", "elements\n4294967299"), "line 9: 4294967299 elements"),
        (star.replace("elements\n20", "elements\n21"), "line 31: found `boundary`"),
        (star.replace("1 3 0 1 2 3", "1 3 0 1 2 31"), "element 1 uses vertex 31"),
        (star.replace("1 3 0 1 2 3", "1 3 0 2 1 3"), "(element 1)"),
        (star.replace("\n1 1 4 5\n", "\n1 1 4 2\n"), "no cell has boundary element"),
        (star.replace("\n0.5 0\n", "\nnan 0\n"), "NaN is not finite"),
        (star.replace("\n0.5 0\n", "\n0,5 0\n"), "found `0,5`"),
        (cube[..cube.len() / 2].into(), "the file ends"),
        (cube.replace("2.2 0 8", "3 0 8"), "save as version 4.1 or 2.2"),
        (text("curved/bent-p2-ascii.vtu").replace("UnstructuredGrid", "PolyData"), "one unstructured grid"),
        (text("curved/bent-p2-appended-zlib.vtu").replace("ZLib", "LZ4"), "save the file with zlib"),
        (text("curved/quarter-ring.mesh").replace("0 0 0.25", "0 0.5 0.25"), "line 29: these knots"),
        (text("curved/hanging.mesh").replace("12 1 4", "12 1 16"), "has no position"),
        ("MFEM INLINE mesh v1.0 type=hex nx=9999 ny=9999 nz=9999 sx=1 sy=1 sz=1".into(), "limit"),
    ] {
        let message = refusal(2, |comm| Mesh::parse(comm, "faulty", contents.as_bytes()));
        assert!(message.starts_with("faulty") && message.contains(cause), "{cause}: {message}");
    }
    assert!(refusal(2, |comm| Mesh::read(comm, data("absent.msh"))).contains("absent.msh cannot be read"));
}

#[test]
fn files_read_alike_however_they_were_saved() {
    for name in [
        "star.mesh",
        "awkward/sparse_tags.msh",
        "awkward/no_groups.msh",
        "curved/quarter-ring.mesh",
        "curved/hanging.mesh",
        "curved/channel-v41-ascii.msh",
        "curved/bent-serendipity-v51-ascii.vtk",
    ] {
        let resaved = format!("\u{feff}\n{}", text(name).replace(' ', "\t ").replace('\n', " \r\n\r\n"));
        let mesh = Mesh::parse(&Comm::alone(), name, resaved.trim_end().to_uppercase().as_bytes()).unwrap();
        let (found, clean) = (mesh.summary().unwrap(), summary(name, 1));
        assert_eq!((found.faces, found.volume), (clean.faces, clean.volume));
    }
}

#[test]
fn damaged_files_are_refused_or_give_a_sound_mesh() {
    let mut random = fastrand::Rng::with_seed(11);
    for name in [
        "star.mesh",
        "awkward/two_bodies.mesh",
        "awkward/no_groups.msh",
        "awkward/mirrored_cells.msh",
        "awkward/holes_binary.msh",
        "two-materials-v22-binary.msh",
    ] {
        let clean = std::fs::read(data(name)).unwrap();
        for _ in 0..200 {
            let mut bytes = clean.clone();
            // The square favours the headers.
            let at = (random.f64().powi(2) * bytes.len() as f64) as usize;
            match random.u8(..5) {
                0 => bytes.truncate(at),
                1 => bytes[at] = random.u8(..),
                2 => bytes[at] = random.u8(b'0'..=b'9'),
                3 => drop(bytes.drain(at..clean.len().min(at + random.usize(..40)))),
                _ => drop(bytes.splice(at..at, *b"4000000000")),
            }
            match Mesh::parse(&Comm::alone(), name, &bytes) {
                Ok(mesh) => assert!(mesh.refined(1).unwrap().summary().unwrap().volume > 0.0),
                Err(error) => {
                    assert!(matches!(&error, Error::Input(text) if text.starts_with(name)))
                }
            }
        }
    }
}

#[test]
fn mfems_meshes_have_mfems_counts_and_volumes() {
    let Some(folder) = mfem_meshes() else { return };
    for row in text("../tests/reference/meshes.csv").lines().skip(1) {
        let (name, values) = row.split_once(',').unwrap();
        let values: Vec<f64> = values.split(',').map(|value| value.parse().unwrap()).collect();
        let found = Mesh::read(&Comm::alone(), folder.join(name)).unwrap().summary().unwrap();
        assert_eq!([found.cells, found.vertices, found.faces].map(|count| count as f64), values[..3], "{name}");
        assert!((found.volume / values[3] - 1.0).abs() < 1e-8, "{name}: {}", found.volume);
    }
    for name in ["nc3-nurbs.mesh", "nc-nurbs3d.mesh"] {
        assert!(refusal(1, |comm| Mesh::read(comm, folder.join(name))).contains("non-conforming patches"));
    }
}

#[test]
fn refined_meshes_have_mfems_counts() {
    let Some(folder) = mfem_meshes() else { return };
    for (name, counts) in [
        ("escher.mesh", [336, 117, 768]),
        ("beam-tet.mesh", [384, 153, 904]),
        ("fichera-mixed.mesh", [112, 116, 332]),
        ("inline-tri.mesh", [128, 81, 208]),
    ] {
        let found = on_ranks(3, |comm| Mesh::read(comm, folder.join(name))?.refined(1)?.summary()).remove(0);
        assert_eq!([found.cells, found.vertices, found.faces], counts, "{name}");
    }
}
