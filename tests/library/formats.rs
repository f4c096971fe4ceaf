//! One mesh in every format, and periodic meshes that are too coarse to join by their vertices.

use std::f64::consts::PI;
use std::fmt::Write;
use std::path::Path;

use halogrid::{Boundary, Comm, Form, Mesh, MeshBuilder, Output, Region, Result, Selection, Shape, Solver, Space};

use crate::common::{assert_close, in_checkout};
use crate::{on_ranks, refusal};

/// The counts, the measures of the groups, and the flow along the rod. It must have its groups by `name` or by tag.
fn rod(comm: &Comm, name: &str) -> Result<([u64; 3], Vec<f64>)> {
    let mesh = Mesh::read(comm, in_checkout("data/formats").join(name))?;
    let summary = mesh.summary()?;
    let has_names = summary.regions[0].name.is_some();
    let copper: Region = if has_names { "copper".into() } else { 1.into() };
    let [left, right]: [Boundary; 2] = if has_names { ["left".into(), "right".into()] } else { [11.into(), 12.into()] };
    let is_copper = mesh.cells_of(copper)?;
    for (cell, &is_copper) in is_copper.iter().enumerate() {
        assert_eq!(is_copper, mesh.place(cell, &[[0.25; 3]]).all(|[x, ..]| x < 1.0), "{name}");
    }
    if [".exo", ".e", ".xdmf", ".vtu", ".vtk"].iter().any(|ending| name.ends_with(ending)) {
        let conductivities = is_copper.iter().map(|&is_copper| if is_copper { 400.0 } else { 50.0 });
        assert_eq!(mesh.cell_data("k")?.values, Vec::from_iter(conductivities), "{name}");
        let values = mesh.point_data("f")?.values.into_iter().zip(mesh.points());
        assert!(values.into_iter().all(|(f, [x, y, z])| (x + 2.0 * y - z - f).abs() < 1e-13), "{name}");
    }
    let k = |[x, _, _]: [f64; 3]| if x < 1.0 { 400.0 } else { 50.0 };
    let form = Form::new(&Space::h1(&mesh, mesh.geometry_order())?).grad_grad(k);
    let form = form.essential(left, 100.0).essential(right.clone(), 0.0);
    let (u, _) = Solver::new().solve(&form.assemble()?)?;
    let measures = summary.regions[..2].iter().chain(&summary.boundaries[..2]).map(|group| group.measure);
    Ok(([summary.cells, summary.vertices, summary.faces], measures.chain([form.flow(&u, right)?]).collect()))
}

#[test]
fn one_mesh_gives_the_same_counts_groups_data_and_flows_in_every_format() {
    let files = in_checkout("data/formats").read_dir().unwrap();
    let names = Vec::from_iter(files.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    for (stem, formats) in [("rod-p1", 16), ("rod-p2", 10)] {
        let (counts, values) = on_ranks(1, |comm| rod(comm, &format!("{stem}.msh")));
        if stem == "rod-p2" {
            assert_close(values[4], 100.0 * PI / (1.0 / 400.0 + 1.0 / 50.0), 2e-3, "resistances in series");
        }
        let names = Vec::from_iter(names.iter().filter(|name| name.starts_with(stem) && !name.ends_with(".h5")));
        assert_eq!(names.len(), formats);
        for name in names {
            let found = on_ranks(2, |comm| rod(comm, name));
            assert_eq!(found.0, counts, "{name}");
            // Nastran's fields hold few digits.
            let tolerance = if name.ends_with(".bdf") { 2e-5 } else { 1e-8 };
            found.1.iter().zip(&values).for_each(|(&found, &value)| assert_close(found, value, tolerance, name));
        }
    }
}

#[test]
fn an_exodus_file_with_a_text_of_variable_length_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rod.e");
    std::fs::write(&path, std::fs::read(in_checkout("data/formats/rod-p1.e")).unwrap()).unwrap();
    {
        let block = hdf5::File::open_rw(&path).unwrap().dataset("connect1").unwrap();
        let kind: hdf5::types::VarLenUnicode = "TETRA4".parse().unwrap();
        block.delete_attr("elem_type").unwrap();
        block.new_attr_builder().with_data(&[kind]).create("elem_type").unwrap();
    }
    let cells = |path: &Path| Mesh::read(&Comm::alone(), path).unwrap().cell_count();
    assert_eq!(cells(&path), cells(&in_checkout("data/formats/rod-p1.e")));
}

#[test]
fn an_hdf5_file_with_a_wild_address_or_length_is_read_or_refused() {
    let folder = tempfile::tempdir().unwrap();
    let (xdmf, h5) = (folder.path().join("rod-p2.xdmf"), folder.path().join("rod-p2.h5"));
    std::fs::copy(in_checkout("data/formats/rod-p2.xdmf"), &xdmf).unwrap();
    let (whole, mut refused) = (std::fs::read(in_checkout("data/formats/rod-p2.h5")).unwrap(), 0);
    // The superblock, the root group with its heap, and the first dataset's header.
    for start in (0..1400).step_by(8) {
        for wild in [200, 1 << 40, u64::MAX - 255] {
            let mut bytes = whole.clone();
            bytes[start..start + 8].copy_from_slice(&u64::to_le_bytes(wild));
            std::fs::write(&h5, bytes).unwrap();
            if let Err(error) = Mesh::read(&Comm::alone(), &xdmf) {
                assert!(matches!(error, halogrid::Error::Input(_)), "{wild} at {start}: {error}");
                refused += 1;
            }
        }
    }
    assert!(refused >= 30, "only {refused} were refused");
}

#[test]
fn a_result_is_a_mesh_with_its_materials_and_fields() {
    let folder = tempfile::tempdir().unwrap();
    on_ranks(2, |comm| {
        let mesh = Mesh::read(comm, in_checkout("data/formats/rod-p1.msh"))?;
        let u = Space::h1(&mesh, 1)?.interpolate(|[x, _, _]: [f64; 3]| x)?;
        Output::new(&mesh).field("u", &u).write(folder.path().join("a & b.h5"))?;
        let read = Mesh::read(comm, folder.path().join("a & b.xdmf"))?;
        for (found, region) in read.groups()?[0].iter().zip(&mesh.groups()?[0]) {
            assert_eq!((&found.tags, found.count), (&region.tags, region.count));
        }
        assert!(read.point_data("u")?.values.iter().zip(read.points()).all(|(u, [x, ..])| (u - x).abs() < 1e-14));
        Ok(())
    });
    assert!(refusal(2, |comm| Mesh::read(comm, folder.path().join("a & b.h5"))).contains("give the .xdmf file"));
}

/// A box of 1 × 1 × 1 with these counts of blocks, whose walls are paired along x and y.
fn periodic_box(comm: &Comm, shape: Shape, counts: [usize; 3]) -> Result<Mesh> {
    let plain = Mesh::cuboid(&Comm::alone(), shape, counts, [1.0; 3])?;
    let (points, cells) = (plain.points(), plain.cells().slots());
    let mut file = format!("$MeshFormat 2.2 0 8 $EndMeshFormat $Nodes {}\n", points.len());
    points.iter().enumerate().for_each(|(node, [x, y, z])| writeln!(file, "{node} {x} {y} {z}").unwrap());
    file += &format!("$EndNodes $Elements {cells}\n");
    for cell in 0..cells {
        let nodes = Vec::from_iter(plain.cell_entities(cell, 0).iter().map(u32::to_string)).join(" ");
        writeln!(file, "{cell} {} 0 {nodes}", if shape == Shape::Tetrahedron { 4 } else { 5 }).unwrap();
    }
    file += "$EndElements $Periodic 2\n";
    for axis in 0..2 {
        let image = |node: usize| {
            let mut moved = points[node];
            moved[axis] -= 1.0;
            Some(format!("{node} {}", points.iter().position(|&point| point == moved)?))
        };
        let pairs = Vec::from_iter((0..points.len()).filter_map(image));
        writeln!(file, "2 1 2 {} {}", pairs.len(), pairs.join(" ")).unwrap();
    }
    MeshBuilder::new().parse(comm, "box", (file + "$EndPeriodic").as_bytes())
}

#[test]
fn periods_of_one_or_two_cells_are_solved_as_periodic() {
    // The solution of −Δu + u = f. It has a slope on the paired walls, which would be insulated if they were apart.
    let exact = |[x, y, _]: [f64; 3]| (2.0 * PI * (x + y)).sin();
    let error = |mesh: &Mesh| {
        let form = Form::new(&Space::h1(mesh, 2)?).grad_grad(1.0).mass(1.0);
        let (u, _) = Solver::new().solve(&form.source(|x| (1.0 + 8.0 * PI * PI) * exact(x)).assemble()?)?;
        u.l2_error(exact)
    };
    for (shape, ranks) in [(Shape::Hexahedron, 3), (Shape::Tetrahedron, 1)] {
        on_ranks(ranks, |comm| {
            let coarse = periodic_box(comm, shape, [1, 2, 1])?;
            let summary = coarse.summary()?;
            assert!(summary.periodic && summary.hanging_faces == 0);
            assert_eq!(summary.boundary_faces, if shape == Shape::Hexahedron { 4 } else { 8 });

            let fine = coarse.with_shuffled_vertices(1)?.refined(2)?;
            let cut = fine.with_groups(&[Selection::cells("some", |[x, _, _]| x < 0.25)])?;
            let adapted = cut.refined_where(|[x, y, z]| x < 0.25 && y < 0.2 && z < 0.25)?;
            let [fine, cut, adapted] = [error(&fine)?, error(&cut)?, error(&adapted)?];
            assert!(fine < 0.04 && adapted < 1.01 * fine, "{shape}: {fine}, {adapted}");
            assert_close(cut, fine, 1e-4, "the same cells");
            Ok(())
        });
    }
}
