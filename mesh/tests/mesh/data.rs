//! Data arrays, the file's order of the cells, and named points and curves.

use std::fmt::Write;

use halogrid_comm::{Comm, Result};
use halogrid_mesh::{DataArray, Mesh, Selection, Shape};

use crate::{on_ranks, refusal};

/// Four unit cubes along x, listed from the last, the third one twice. The array `k` is a cube's lowest x, and `f` is
/// [x + 2y − z, 1]. `tip` is the point (4, 1, 1), `rail` the x axis up to 3, and `loose` a point off the vertices.
fn bar(comm: &Comm) -> Result<Mesh> {
    let node = |x: usize, corner: usize| 1 + 4 * x + corner;
    let (mut nodes, mut values, mut elements) = (String::new(), String::new(), String::new());
    for x in 0..5 {
        for (corner, [y, z]) in [[0, 0], [1, 0], [1, 1], [0, 1]].into_iter().enumerate() {
            writeln!(nodes, "{} {x} {y} {z}", node(x, corner)).unwrap();
            writeln!(values, "{} {} 1", node(x, corner), x as i32 + 2 * y - z).unwrap();
        }
    }
    for (number, x) in [(10, 3), (11, 2), (12, 1), (14, 1), (13, 0)] {
        let corners = Vec::from_iter((0..8).map(|i| node(x + i / 4, i % 4).to_string())).join(" ");
        writeln!(elements, "{number} 5 2 {} 1 {corners}", 1 + number / 14).unwrap();
    }
    let file = format!(
        r#"$MeshFormat 2.2 0 8 $EndMeshFormat
        $PhysicalNames 3  0 1 "tip"  0 2 "loose"  1 1 "rail" $EndPhysicalNames
        $Nodes 21 {nodes} 99 0.5 0.5 0.5 $EndNodes
        $Elements 10  1 15 2 1 1 19  2 15 2 2 2 99  3 1 2 1 1 1 5  4 1 2 1 1 5 9  5 1 2 1 1 9 13 {elements} $EndElements
        $ElementData 1 "k" 1 0.0 3 0 1 4  13 0  14 1  11 2  10 3 $EndElementData
        $NodeData 1 "f" 1 0.0 3 0 2 20 {values} $EndNodeData"#
    );
    Mesh::parse(comm, "bar", file.as_bytes())
}

/// The mesh after each kind of change.
fn derived(mesh: &Mesh) -> Result<Vec<Mesh>> {
    let local = mesh.refined_where(|[x, ..]| x < 1.0)?.refined_where(|[x, y, _]| x < 1.0 && y < 0.5)?;
    let grouped = mesh.refined(2)?.with_groups(&[Selection::cells("low", |[_, y, _]| y < 0.5)])?;
    Ok(vec![mesh.scaled(1.0)?, mesh.with_shuffled_vertices(3)?, mesh.refined(2)?, local.refined(1)?, local, grouped])
}

fn centre(mesh: &Mesh, cell: usize) -> [f64; 3] {
    mesh.place(cell, &[mesh.shape(cell).centre()]).next().unwrap()
}

#[test]
fn data_follow_their_cells_and_points() {
    for ranks in [1, 3] {
        on_ranks(ranks, |comm| {
            for mesh in derived(&bar(comm)?)? {
                let (k, f, indices) = (mesh.cell_data("k")?, mesh.point_data("f")?, mesh.file_indices()?);
                let cubes = Vec::from_iter((0..mesh.cells().slots()).map(|cell| centre(&mesh, cell)[0].floor()));
                assert_eq!(k.values, cubes);
                assert_eq!(indices, Vec::from_iter(cubes.iter().map(|&x| 3 - x as u32)));
                assert_eq!(f.values, Vec::from_iter(mesh.points().iter().flat_map(|[x, y, z]| [x + 2.0 * y - z, 1.0])));
            }
            Ok(())
        });
    }
    assert!(refusal(2, |comm| bar(comm)?.cell_data("f")).contains("no cell array `f`; use one of its own: `k`"));
}

#[test]
fn the_cells_of_a_box_are_counted_with_x_fastest() {
    let array =
        |count: u32| Ok(DataArray { name: "phi".into(), components: 1, values: (0..count).map(f64::from).collect() });
    let cuboid = |comm: &Comm| Mesh::cuboid(comm, Shape::Hexahedron, [4, 3, 2], [4.0, 3.0, 2.0])?.refined(1);
    on_ranks(3, |comm| {
        let mesh = cuboid(comm)?;
        for (cell, &value) in mesh.distribute_cell_data(|| array(24))?.values.iter().enumerate() {
            let [x, y, z] = centre(&mesh, cell).map(f64::floor);
            assert_eq!(value, x + 4.0 * y + 12.0 * z);
        }
        Ok(())
    });
    assert!(refusal(3, |comm| cuboid(comm)?.distribute_cell_data(|| array(23))).contains("23 numbers, but"));
}

#[test]
fn named_points_and_curves_are_found_in_every_cell_that_has_them() {
    for ranks in [1, 3] {
        on_ranks(ranks, |comm| {
            for mesh in derived(&bar(comm)?)? {
                let is_on: [fn([f64; 3]) -> bool; 2] =
                    [|x| x == [4.0, 1.0, 1.0], |[x, y, z]| x <= 3.0 && y == 0.0 && z == 0.0];
                for (d, name) in ["tip", "rail"].into_iter().enumerate() {
                    let mut expected = Vec::new();
                    for cell in 0..mesh.cells().slots() {
                        for (index, corners) in mesh.shape(cell).entities(d).iter().enumerate() {
                            if corners.iter().all(|&corner| is_on[d](mesh.cell_points(cell)[usize::from(corner)])) {
                                expected.push((cell as u32, d as u8, index as u8));
                            }
                        }
                    }
                    let found = mesh.boundary_entities(&name.into())?;
                    assert_eq!(Vec::from_iter(found.iter().map(|own| (own.cell, own.dimension, own.index))), expected);
                }
            }
            Ok(())
        });
    }
    assert!(refusal(2, |comm| bar(comm)?.boundary_entities(&"loose".into())).contains("embed it"));
    assert!(refusal(2, |comm| bar(comm)?.boundary_facets(&"rail".into())).contains("points or curves"));
}
