//! What is particular to Abaqus, Nastran, XDMF and Medit files, and to the less common Gmsh and VTK files.

use std::fs;

use halogrid_cell::mean;
use halogrid_comm::{Comm, Result};
use halogrid_mesh::{Mesh, MeshBuilder, Shape, Touching};

use crate::{assert_close, data, on_ranks, refusal};

fn parse(text: &str) -> Result<Mesh> {
    MeshBuilder::new().touching(Touching::Apart).parse(&Comm::alone(), "deck", text.as_bytes())
}

fn message(text: &str) -> String {
    parse(text).unwrap_err().to_string()
}

/// The regions and the boundaries, each as `name:count`.
fn groups(mesh: &Mesh) -> [String; 2] {
    mesh.groups().unwrap().map(|groups| {
        let label = |group: &halogrid_mesh::Group| group.name.clone().unwrap_or_else(|| group.tags[0].to_string());
        let mut labels = Vec::from_iter(groups.iter().map(|group| format!("{}:{}", label(group), group.count)));
        labels.sort();
        labels.join(" ")
    })
}

/// The centres of the faces, edges or vertices in a group, each once.
fn centres(mesh: &Mesh, name: &str) -> Vec<[f64; 3]> {
    let entities = mesh.boundary_entities(&name.into()).unwrap();
    let mut centres = Vec::from_iter(entities.iter().map(|entity| {
        let cell = entity.cell as usize;
        let corners = mesh.shape(cell).entities(entity.dimension.into())[usize::from(entity.index)].iter();
        let centre = mean(&Vec::from_iter(corners.map(|&corner| mesh.cell_points(cell)[usize::from(corner)])));
        centre.map(|x| (x * 1e9).round() / 1e9)
    }));
    centres.sort_by(|a, b| a.partial_cmp(b).unwrap());
    centres.dedup();
    centres
}

const CUBE: &str = "*Node\n1,0,0,0\n2,1,0,0\n3,1,1\n4,,1.\n5,0,0,1\n6,1D0,0,1\n7,1,1,1\n8,0,1,1\n";

#[test]
fn abaqus_instances_are_moved_and_their_sets_are_named() {
    let mesh = parse(&format!(
        "*Heading\n*Part, name=Cube\n{CUBE}*Element, type=DC3D8\n7, 1,2,3,4,\n5,6,7,8\n\
         *Elset, elset=_Picked, internal, generate\n1, 999999999\n*Solid Section, elset=_PICKED,\nmaterial=Steel\n\
         *Surface, name=Top\n7, S2\n*Nset, nset=Foot\n1, 2, 3, 4\n*End Part\n*Assembly\n\
         *Instance, name=A, part=cube\n*End Instance\n\
         *Instance, name=B, part=Cube\n2,0,0\n2,0,0, 2,0,1, 90\n*End Instance\n\
         *Nset, nset=\"rim, low\", instance=b\n1, 2\n*Nset, nset=Pins\nA.1, A.7\n\
         *Surface, name=Skin\nB._Picked,\n*Surface, type=node, name=Sole\nA.Foot, 1.\n\
         *Element, type=SPRING2\n1, A.1, B.1\n*End Assembly\n*Step\n*Node Print\nU\n"
    ))
    .unwrap();
    assert_eq!(
        groups(&mesh),
        ["A.Steel:1 A:1 B.Steel:1 B:1 Steel:2", "A.Foot:1 A.Top:1 B.Foot:1 B.Top:1 Foot:2 Skin:6 Sole:1 Top:2"]
    );
    assert_eq!(centres(&mesh, "Top"), [[0.5, 0.5, 1.0], [1.5, 0.5, 1.0]]);
    assert_eq!(centres(&mesh, "rim, low"), [[2.0, 0.0, 0.0], [2.0, 0.5, 0.0], [2.0, 1.0, 0.0]]);
    assert_eq!(centres(&mesh, "Pins"), [[0.0; 3], [1.0; 3]]);
}

#[test]
fn abaqus_faces_have_the_nodes_that_its_manual_gives() {
    for (kind, shape, faces) in [
        ("C3D4", Shape::Tetrahedron, "123 142 243 341"),
        ("C3D5", Shape::Pyramid, "1234 152 253 354 451"),
        ("C3D6", Shape::Prism, "123 465 1452 2563 3641"),
        ("C3D8R", Shape::Hexahedron, "1234 5876 1562 2673 3784 4851"),
        ("CPS4", Shape::Quadrilateral, "12 23 34 41"),
        ("CAX3", Shape::Triangle, "12 23 31"),
    ] {
        let nodes = (1..).zip(shape.vertices()).map(|(node, [x, y, z])| format!("{node}, {x}, {y}, {z}\n"));
        let corners = String::from_iter((1..=shape.vertices().len()).map(|node| format!(", {node}")));
        let deck = format!("*NODE\n{}*ELEMENT, TYPE={kind}\n1{corners}\n", String::from_iter(nodes));
        for (face, nodes) in (1..).zip(faces.split(' ')) {
            let mesh = parse(&format!("{deck}*SURFACE, NAME=F\n1, S{face}")).unwrap();
            let centre = mean(&Vec::from_iter(nodes.bytes().map(|node| shape.vertices()[usize::from(node - b'1')])));
            assert_eq!(centres(&mesh, "F"), [centre.map(|x| (x * 1e9).round() / 1e9)], "{kind}, S{face}");
        }
    }
}

#[test]
fn bricks_with_repeated_nodes_are_the_shapes_that_are_left() {
    for (nodes, shape, volume, faces) in [
        ("1,2,3,3,5,6,7,7", Shape::Prism, 0.5, 5),
        ("1,1,2,3,5,5,6,7", Shape::Prism, 0.5, 5),
        ("1,2,3,4,5,5,5,5", Shape::Pyramid, 1.0 / 3.0, 5),
        ("1,2,3,3,5,5,5,5", Shape::Tetrahedron, 1.0 / 6.0, 4),
    ] {
        let mesh = parse(&format!("{CUBE}*Element, type=C3D8\n1,{nodes}\n*Surface, name=all\n1")).unwrap();
        assert_eq!((mesh.shape(0), &groups(&mesh)[1]), (shape, &format!("all:{faces}")));
        assert_close(mesh.summary().unwrap().volume, volume);
    }
}

#[test]
fn quadratic_cells_are_read_in_the_node_order_of_each_program() {
    let bend = |[x, y, z]: [f64; 3]| [x + 0.1 * y * (y + z), y + 0.1 * z * z, z];
    for (kind, shape, order) in [
        ("C3D10", Shape::Tetrahedron, "12 23 31 14 24 34"),
        ("C3D13", Shape::Pyramid, "12 23 34 41 15 25 35 45"),
        ("C3D15", Shape::Prism, "12 23 31 45 56 64 14 25 36"),
        ("C3D15", Shape::Prism, "12 23 31 14 25 36 45 56 64"),
        ("C3D6", Shape::Prism, "12 13 14 23 25 36 45 46 56 1254 1364 2365"),
        ("C3D20", Shape::Hexahedron, "12 23 34 41 56 67 78 85 15 26 37 48"),
        ("C3D20", Shape::Hexahedron, "12 23 34 41 15 26 37 48 56 67 78 85"),
        ("C3D27", Shape::Hexahedron, "12 23 34 41 56 67 78 85 15 26 37 48 17 13 57 16 27 38 45"),
        ("C3D27", Shape::Hexahedron, "12 23 34 41 15 26 37 48 56 67 78 85 17 13 57 18 27 16 38"),
        ("C3D27", Shape::Hexahedron, "12 14 15 23 26 34 37 48 56 58 67 78 13 16 18 27 38 57 17"),
    ] {
        let middle =
            |nodes: &str| mean(&Vec::from_iter(nodes.bytes().map(|node| shape.vertices()[usize::from(node - b'1')])));
        let points = Vec::from_iter(shape.vertices().iter().copied().chain(order.split(' ').map(middle)).map(bend));
        let nodes = String::from_iter((1..).zip(&points).map(|(node, [x, y, z])| format!("{node},{x},{y},{z}\n")));
        let listed = (1..=points.len()).map(|node| format!(",{}{node}", if node == 16 { "\n" } else { "" }));
        let mesh = parse(&format!("*NODE\n{nodes}*ELEMENT,TYPE={kind}\n1{}", String::from_iter(listed))).unwrap();
        let at = [0.13, 0.29, 0.41];
        let found = mesh.place(0, &[at]).next().unwrap();
        assert!((0..3).all(|axis| (found[axis] - bend(at)[axis]).abs() < 1e-12), "{order}");
    }
}

#[test]
fn the_round_off_of_a_deck_makes_no_curves_but_a_slight_bend_far_from_the_origin_does() {
    for (nodes, order) in [("1,0\n2,.3333333\n3,.6666667", 1), ("1,1e6\n2,1000000.501\n3,1000001", 2)] {
        assert_eq!(parse(&format!("*Node\n{nodes}\n*Element,type=T2D3\n1,1,2,3")).unwrap().geometry_order(), order);
    }
}

#[test]
fn includes_are_followed_but_not_in_a_circle() {
    let folder = std::env::temp_dir().join(format!("halogrid-includes-{}", std::process::id()));
    fs::create_dir_all(folder.join("parts")).unwrap();
    let read = |name: &str, text: &str| {
        fs::write(folder.join(name), text).unwrap();
        on_ranks(2, |comm| Ok(Mesh::read(comm, folder.join(name)).map(|mesh| mesh.cell_count()))).remove(0)
    };
    let write = |name: &str, text: &str| fs::write(folder.join(name), text).unwrap();
    write("parts/nodes.txt", CUBE.strip_prefix("*Node\n").unwrap());
    write("parts/cube.inp", "*Node, input=nodes.txt\n*Element, type=C3D8\n1,1,2,3,4,5,6,7,8");
    assert_eq!(read("main.inp", "*Include, input=\"parts\\cube.inp\""), Ok(1));
    write("parts/grids.dat", "GRID,1\nGRID,2,,1.\nGRID,3,,,1.");
    assert_eq!(read("main.bdf", "BEGIN BULK\ninclude 'parts/\n  grids.dat'\nCTRIA3,1,1,1,2,3"), Ok(1));

    write("b.inp", "*Include, input=./a.inp");
    write("b.bdf", "INCLUDE 'a.bdf'");
    // Without a limit, these would be read 2³⁰ times.
    (0..30).for_each(|i| write(&format!("{i}.inp"), &format!("*Include, input={}.inp\n", i + 1).repeat(2)));
    write("30.inp", "");
    for (name, text, cause) in [
        ("a.inp", "*Include, input=b.inp", "includes itself"),
        ("a.bdf", "INCLUDE 'b.bdf'", "includes itself"),
        ("c.inp", "*Include, input=0.inp", "more than 100 times"),
        ("d.inp", "*Include, input=parts", "there is no file `parts`"),
    ] {
        let message = read(name, text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn nastran_fields_systems_names_and_constraints_are_read() {
    let mesh = parse(
        "SOL 101\nCEND\nSPC     = 1\nGRID, not a card\nBEGIN BULK\n\
         CORD2C  5               0.      0.      1.      0.      0.      2.      +C\n\
         +C      1.      0.      1.\n\
         CORD1R,6,1,4,2\n\
         GRID    1                                       $ the origin\n\
         GRID*   2                               .1+1            0.              *G\n\
         *G      0.\n\
         grid,3,,0.,10.-1,0.\n\
         GRID\t4\t5\t0.\t45.\n\
         GRID,5,5,1.,90.,0.\nGRID,6,6,1.,0.,1.D0\nGRID,7,,.5,-.1\n\
         CPENTA         1       9       1       2       3       4       6       5\n\
         \x20              7\n\
         $ Elements and Element Properties for region : wedge of brass\nPSOLID,9,1\n\
         $HMNAME PROP   3\"lid\" 4\nCTRIA3,2,3,4,6,5,30.\nCELAS2,3,1.,1,1\nSPC1,1,123,1,THRU,3\nENDDATA\nGRID,1",
    )
    .unwrap();
    assert_eq!(groups(&mesh), ["wedge of brass:1", "lid:1 spc_1:1"]);
    // One edge of the base bulges by 0.1, which adds two thirds of that to the base, and nothing to the top.
    assert_close(mesh.summary().unwrap().volume, 0.5 + 0.1 / 3.0);
}

#[test]
fn the_tags_of_fenics_join_the_grid_that_they_refer_to() {
    let item = |kind: &str, values: &str| format!("<DataItem NumberType='{kind}'>{values}</DataItem>");
    let topology = |kind: &str, nodes| format!("<Topology TopologyType='{kind}'>{}</Topology>", item("Int", nodes));
    let array = |name: &str, centre: &str, kind, values| {
        format!("<Attribute Name='{name}' Center='{centre}'>{}</Attribute>", item(kind, values))
    };
    let shared = "<xi:include xpointer='xpointer(/Xdmf/Domain/Grid/Geometry)'/>";
    let step = |values| format!("<Grid>{shared}{}</Grid>", array("u", "Node", "Float", values));
    let mesh = parse(&format!(
        "<Xdmf><Domain><Grid>{}<Geometry GeometryType='XY'>{}</Geometry></Grid><Grid>{shared}{}{}</Grid>\
         <Grid>{shared}{}{}</Grid><Grid CollectionType='Temporal'>{}{}</Grid></Domain></Xdmf>",
        topology("Triangle", "0 1 2 0 2 3"),
        item("Float", "0 0 1 0 1 1 0 1"),
        topology("Triangle", "3 0 2 0 1 2"),
        array("cells", "Cell", "Int", "5 6"),
        topology("PolyLine", "0 1 0 2"),
        array("facets", "Cell", "Int", "7 0"),
        step("9 9 9 9"),
        step("0 1 1 0"),
    ))
    .unwrap();
    assert_eq!(groups(&mesh), ["5:1 6:1", "0:0 7:1"]);
    let (tags, indices) = (mesh.cell_data("cells").unwrap().values, mesh.file_indices().unwrap());
    assert_eq!(tags, Vec::from_iter(indices.iter().map(|&index| [6.0, 5.0][index as usize])));
    assert_eq!(mesh.point_data("u").unwrap().values, Vec::from_iter(mesh.points().iter().map(|point| point[0])));
}

#[test]
fn gmsh_names_may_be_bare_padded_in_latin_1_or_without_a_dimension() {
    for names in [&b"2 1 K\xe4se am Stiel\n1 2 rim"[..], b"1 \"K\xc3\xa4se am Stiel   \"\n2 \"rim\""] {
        let file = [
            b"$Comments\nMFEM\n$EndComments\n$MeshFormat\n2.0 0 8\n$EndMeshFormat\n$PhysicalNames\n2\n",
            names,
            b"\n$EndPhysicalNames $Nodes 3 1 0 0 0 2 2.0D+00 0 0 3 0 1 0 $EndNodes \
              $Elements 2 1 1 1 2 1 2 2 2 1 1 1 2 3 $EndElements $Periodic 1 1 1 2 1 8 9 $EndPeriodic",
        ];
        let mesh = Mesh::parse(&Comm::alone(), "names", &file.concat()).unwrap();
        assert_eq!(groups(&mesh), ["Käse am Stiel:1", "rim:1"]);
        assert_close(mesh.summary().unwrap().volume, 1.0);
    }
    let sets = "MFEM mesh v1.3 dimension 1 elements 1 4 1 0 1 attribute_sets 1 wire 1 4 boundary 0 vertices 2 1 0 1";
    assert_eq!(groups(&parse(sets).unwrap())[0], "wire:1");
}

#[test]
fn legacy_vtk_may_have_all_kinds_of_attributes() {
    let mesh = parse(
        "# vtk DataFile Version 4.2\n\nASCII\nDATASET UNSTRUCTURED_GRID\nFIELD data 1\nTitle 1 2 string\n\na%20b\n\
         POINTS 3 float\n0 0 0 1 0 0 3 0 0\nMETADATA\nCOMPONENT_NAMES\nx\n\n\n\nz\nINFORMATION 2\n\
         NAME RANGE LOCATION vtkDataArray\nDATA 2 0 3\n\nNAME UNITS LOCATION own\nDATA 2\nm\ns\n\
         CELLS 2 6\n2 0 1 2 1 2\nCELL_TYPES 2\n4 4\nCELL_DATA 2\nCOLOR_SCALARS shade 2\n0 .5 1 1\n\
         SCALARS flag bit\nLOOKUP_TABLE own\n0 1\nLOOKUP_TABLE own 1\n1 0 0 1\nFIELD data 1\nzone 1 2 int\n4 5\n\
         POINT_DATA 3\nTEXTURE_COORDINATES u%20v 1 float\n0 1 3\n",
    )
    .unwrap();
    assert_eq!(groups(&mesh)[0], "4:1 5:1");
    assert_eq!(mesh.point_data("u v").unwrap().values, Vec::from_iter(mesh.points().iter().map(|point| point[0])));
}

#[test]
fn line_ends_tabs_letter_case_and_blank_lines_change_nothing() {
    let decks = ["p1.inp", "p2.inp", "p1-free.bdf", "p1-small.bdf", "p2-large.bdf"];
    for name in decks.into_iter().chain(["p1.mesh", "p1.xdmf", "p1.vtk", "p1-v40.msh", "p2.msh", "p2-mfem.mesh"]) {
        let clean = fs::read_to_string(data(&format!("formats/rod-{name}"))).unwrap();
        // In fixed fields, a tab stands for the blanks up to the next stop.
        let to_stops = |line: &str| {
            let fields = line.as_bytes().chunks(8).map(|field| str::from_utf8(field).unwrap());
            String::from_iter(
                fields.map(|own| if own.ends_with(' ') { format!("{}\t", own.trim_end()) } else { own.into() }),
            )
        };
        let tabs = match name.ends_with(".bdf") {
            true => Vec::from_iter(clean.lines().map(to_stops)).join("\n"),
            false => clean.replace(", ", ",\t").replace("0 ", "0\t"),
        };
        let describe = |text: &str| {
            let mesh = parse(text).unwrap();
            (mesh.digests().unwrap()[0], groups(&mesh).map(|groups| groups.to_lowercase().split(' ').count()))
        };
        let expected = describe(&clean);
        let saved = format!("\u{feff}\r\n{}", clean.replace('\n', "\r\n \r\n"));
        for variant in [saved, tabs, clean.to_uppercase(), clean.to_lowercase()] {
            assert_eq!(describe(&variant), expected, "{name}");
        }
    }
}

#[test]
fn what_is_refused_is_named() {
    let doubling = "*Nset, nset=a\n1\n".to_string() + &"*Nset, nset=a\na\n".repeat(64);
    for (text, cause) in [
        (format!("{CUBE}*NGEN\n1, 8"), "line 10: `*NGEN` is not supported"),
        (format!("{CUBE}*Element, type=C3D4\n1, 1, 2, 3\n*Step"), "element 1 has 3 nodes"),
        (format!("{CUBE}*Element, type=C3D4\n1, 1, 2, 3, 9"), "element 1 uses node 9"),
        (format!("{CUBE}*Element, type=MASS\n1, 1"), "only elements of the types MASS"),
        (format!("{CUBE}{doubling}"), "times more members than the mesh"),
        (" \n".into(), "the file is empty"),
        ("*Node\n1, <width>, 0".into(), "line 2: found `<width>`"),
        ("*Include, input=a.inp".into(), "not from memory"),
        ("GRID 1 0 0. 0. 0.\nGRID 2 0 1. 0. 0.".into(), "line 1: the fields of this card are not aligned"),
        ("GRID,1\n=,*1".into(), "replicated"),
        ("GRID,1,7\nCORD2R,7,7".into(), "system 7 depends on itself"),
        ("MeshVersionFormatted 2\nTrianglesP3\n0".into(), "above order 2"),
        ("MeshVersionFormatted 2\nVertices 4000000".into(), "more than the file holds"),
        ("<Xdmf><Domain><Grid><Topology Type='3DRectMesh'/></Grid></Domain></Xdmf>".into(), "structured grids"),
        ("<dolfin/>".into(), "neither VTU nor XDMF"),
        ("<a>".repeat(100), "nested too deep"),
        ("ISO-10303-21;".into(), "gmsh -3"),
        ("*KEYWORD\n*NODE".into(), "LS-DYNA"),
    ] {
        let message = message(&text);
        assert!(message.starts_with("deck") && message.contains(cause), "{cause}: {message}");
    }
    let sized = |comm: &Comm| MeshBuilder::new().size(0.1).read(comm, data("star.mesh"));
    assert!(refusal(2, sized).contains("is a mesh already"));
}

#[test]
fn a_geometry_is_meshed_by_gmsh_or_the_message_tells_how() {
    let read = |size: f64| MeshBuilder::new().size(size).read(&Comm::alone(), data("formats/rod.geo"));
    if std::process::Command::new("gmsh").arg("--version").output().is_err() {
        assert!(read(0.5).unwrap_err().to_string().contains("run `gmsh -3 -clmax 0.5 "));
        return;
    }
    let [coarse, fine] = [1.0, 0.5].map(|size| read(size).unwrap().summary().unwrap());
    assert!(fine.cells > 2 * coarse.cells && (fine.volume / std::f64::consts::TAU - 1.0).abs() < 0.05, "{fine}");
    assert_eq!(fine.regions[1].name.as_deref(), Some("steel"));
}
