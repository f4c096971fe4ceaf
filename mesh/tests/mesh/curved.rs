//! Curved, periodic and embedded meshes, in the files that Gmsh and VTK write.

use std::f64::consts::PI;

use halogrid_comm::Comm;
use halogrid_mesh::{Mesh, Shape};
use nalgebra::Vector3;

use crate::{assert_close, data, on_ranks, refusal};

fn bent_files() -> Vec<String> {
    let names = data("curved").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.starts_with("bent")).map(|name| format!("curved/{name}")).collect()
}

/// The inverse of the map that bent those files' affine cells. It keeps volumes.
fn straightened([x, y, z]: [f64; 3]) -> [f64; 3] {
    let y = y - 0.1 * z * z;
    [x - 0.1 * y * (y + z), y, z]
}

#[test]
fn every_node_order_gives_the_map_that_bent_the_cells_and_refinement_follows_it() {
    assert_eq!(bent_files().len(), 10);
    for name in bent_files() {
        on_ranks(3, |comm| {
            let mesh = Mesh::read(comm, data(&name))?.with_shuffled_vertices(5)?;
            let volume = if name.ends_with(".msh") { 8.0 / 3.0 } else { 7.0 / 3.0 };
            for mesh in [mesh.clone(), mesh.refined(1)?.refined_where(|[x, ..]| x > 1.2)?.refined(1)?] {
                assert_close(mesh.summary()?.volume, volume);
                for cell in 0..mesh.cells().slots() {
                    let corners = Vec::from_iter(mesh.cell_points(cell).iter().copied().map(straightened));
                    let at = [0.13, 0.29, 0.41];
                    let found = straightened(mesh.place(cell, &[at]).next().unwrap());
                    let gap = Vector3::from(found) - Vector3::from(mesh.shape(cell).map(&corners, at).0);
                    assert!(gap.norm() < 1e-10, "{name}: {} is off by {gap:?}", mesh.shape(cell));
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_channel_is_a_cylinder_that_keeps_its_area() {
    for name in ["v22-binary", "v41-ascii", "v41-binary"] {
        on_ranks(3, |comm| {
            let found = Mesh::read(comm, data(&format!("curved/channel-{name}.msh")))?.refined(3)?.summary()?;
            assert!(found.periodic && found.vertices + found.cells == found.faces);
            assert_close(found.volume, 1.0);
            assert_close(found.boundaries[0].measure, 2.0);
            assert_eq!(found.boundary_faces, found.boundaries[0].count);
            Ok(())
        });
    }
}

#[test]
fn a_period_may_have_any_number_of_cells() {
    let line = |elements: &str| {
        format!(
            "$MeshFormat 2.2 0 8 $EndMeshFormat $Nodes 4 1 0 0 0 2 3 0 0 3 1 0 0 4 2 0 0 $EndNodes \
             $Elements {elements} $EndElements $Periodic 1 0 2 1 1 2 1 $EndPeriodic"
        )
    };
    // With fewer than three, the ends stay two vertices, and one hangs on the other.
    for (elements, counts) in
        [("1 1 1 0 1 2", [4, 5]), ("2 1 1 0 1 3 2 1 0 3 2", [8, 9]), ("3 1 1 0 1 3 2 1 0 4 3 3 1 0 4 2", [12, 12])]
    {
        let found = on_ranks(2, |comm| Mesh::parse(comm, "ring", line(elements).as_bytes())?.refined(2)?.summary());
        assert_eq!(([found[0].cells, found[0].vertices], found[0].boundary_faces), (counts, 0));
        assert_close(found[0].volume, 3.0);
    }
}

#[test]
fn only_whole_outer_surfaces_are_joined_as_periodic() {
    // Of 3 × 2 squares, with the nodes 1, 9 and 2 at x = 0, and 7, 10 and 8 at x = 3.
    let strip = |links: &str| {
        format!(
            "$MeshFormat 2.2 0 8 $EndMeshFormat $Nodes 12 1 0 0 0 2 0 2 0 3 1 0 0 4 1 2 0 5 2 0 0 6 2 2 0 7 3 0 0 8 3 2 0 \
             9 0 1 0 10 3 1 0 11 1 1 0 12 2 1 0 $EndNodes $Elements 6 1 3 0 1 3 11 9 2 3 0 9 11 4 2 3 3 0 3 5 12 11 \
             4 3 0 11 12 6 4 5 3 0 5 7 10 12 6 3 0 12 10 8 6 $EndElements $Periodic {links} $EndPeriodic"
        )
    };
    for (links, joined, vertices) in [
        ("1  1 2 1 3 7 1 10 9 8 2", 4, 9),
        // Old versions of Gmsh leave a curve's ends to links of their own.
        ("3  0 7 1 1 7 1  0 8 2 1 8 2  1 2 1 1 10 9", 4, 9),
        // A point, and a curve inside the mesh, are paired only to match.
        ("1  0 7 1 1 7 1", 0, 12),
        ("1  1 2 1 3 5 1 12 9 6 2", 0, 12),
    ] {
        let found = Mesh::parse(&Comm::alone(), "strip", strip(links).as_bytes()).unwrap().summary().unwrap();
        assert_eq!((found.joined.unwrap_or_default().periodic_faces, found.vertices), (joined, vertices), "{links}");
    }
}

#[test]
fn a_sphere_is_a_closed_surface_and_branches_are_refused() {
    let found = Mesh::read(&Comm::alone(), data("curved/sphere-p4-v41-binary.msh")).unwrap().summary().unwrap();
    assert_eq!([found.dimension, found.space_dimension, found.geometry_order], [2, 3, 4]);
    assert!(found.boundary_faces == 0 && (found.volume / (4.0 * PI) - 1.0).abs() < 1e-3, "{found}");

    let points = [[0., 0., 0.], [1., 0., 0.], [0., 1., 0.], [0., -1., 0.], [0., 0., 1.]];
    let fins = [2, 3, 4].map(|tip| (Shape::Triangle, [0, 1, tip]));
    assert!(refusal(2, |comm| Mesh::from_cells(comm, &points, fins)).contains("elements 0, 1, 2 meet"));
}

#[test]
fn nurbs_give_an_exact_quarter_ring_with_knots_in_either_direction() {
    let text = std::fs::read_to_string(data("curved/quarter-ring.mesh")).unwrap();
    let reversed = text.replace("0 0 1\n0 3 2", "0 1 0\n0 2 3").replace("0 0 0.25 1 1", "0 0 0.75 1 1");
    for text in [text, reversed] {
        on_ranks(2, |comm| {
            let mesh = Mesh::parse(comm, "ring", text.as_bytes())?.refined(1)?;
            assert_close(mesh.summary()?.volume, 0.75 * PI);
            assert_close(mesh.summary()?.boundaries[0].measure, 0.5 * PI);
            let radii = mesh.points().iter().map(|&point| Vector3::from(point).norm());
            assert!(
                radii.into_iter().all(|r| [1.0, 1.125, 1.25, 1.625, 2.0].iter().any(|ring| (r - ring).abs() < 1e-13))
            );
            Ok(())
        });
    }
}

#[test]
fn a_folded_curved_cell_is_refused() {
    let file = "$MeshFormat 2.2 0 8 $EndMeshFormat $Nodes 6 1 0 0 0 2 1 0 0 3 0 1 0 4 0.5 0.6 0 5 0.5 0.5 0 6 0 0.5 0 \
                $EndNodes $Elements 1 7 9 0 1 2 3 4 5 6 $EndElements";
    assert!(
        refusal(2, |comm| Mesh::parse(comm, "bowed", file.as_bytes())).contains("fold over themselves (element 7)")
    );
}

#[test]
fn local_refinement_is_balanced_and_the_same_on_any_number_of_ranks() {
    let summaries = [1, 4].map(|ranks| {
        on_ranks(ranks, |comm| {
            let mut mesh = Mesh::read(comm, data("fichera.mesh"))?.refined(2)?;
            for radius in [0.6, 0.3, 0.15] {
                mesh = mesh.refined_where(|centre| Vector3::from(centre).norm() < radius)?;
            }
            let largest = comm.max(mesh.cells().layout().owned_len() as f64)?;
            assert!(largest * ranks as f64 <= 1.05 * mesh.cell_count() as f64);
            let found = mesh.refined(1)?.summary()?;
            assert_close(found.volume, 7.0);
            assert_close(found.boundaries.iter().map(|group| group.measure).sum(), 24.0);
            Ok([found.cells, found.faces, found.boundary_faces, found.hanging_faces])
        })[0]
    });
    assert!(summaries[0] == summaries[1] && summaries[0][3] > 0, "{summaries:?}");
}
