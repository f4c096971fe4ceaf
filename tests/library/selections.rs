//! Groups that are made from conditions on centres.

use halogrid::summary::Group;
use halogrid::{Comm, Mesh, Selection, Shape};

use crate::common::in_checkout;
use crate::{MakeMesh, on_ranks, refusal};

fn named<'a>(groups: &'a [Group], name: &str) -> &'a Group {
    groups.iter().find(|group| group.name.as_deref() == Some(name)).unwrap()
}

#[test]
fn groups_take_the_refined_cells_and_keep_the_levels_that_they_fit() {
    // The limit lies between the cells of the box, of its first refinement, or of its second.
    let limits = [(0.5, 2), (0.25, 1), (0.375, 0)];
    for (shape, ranks) in [(Shape::Triangle, 3), (Shape::Hexahedron, 1), (Shape::Tetrahedron, 3), (Shape::Prism, 1)] {
        on_ranks(ranks, |comm| {
            let fine = Mesh::cuboid(comm, shape, [2, 1, 1], [1.0, 0.3, 1.0])?.refined(2)?;
            for (limit, levels) in limits {
                let mesh = fine.with_groups(&[
                    Selection::cells("left", |[x, _, _]| x < limit),
                    Selection::outer_faces("patch", |[x, y, _]| x < limit && y >= 0.3),
                    Selection::outer_faces("end", |[x, _, _]| x == 1.0),
                ])?;
                assert_eq!((mesh.refinements(), mesh.cell_count()), (levels, fine.cell_count()), "{shape}, {limit}");
                let [regions, boundaries] = mesh.groups()?;
                let measures = [
                    (named(&regions, "left"), 0.3 * limit),
                    (&regions[0], 0.3),
                    (named(&boundaries, "patch"), limit),
                    (named(&boundaries, "end"), 0.3),
                    (named(&boundaries, "ymax"), 1.0),
                ];
                for (group, expected) in measures {
                    assert!((group.measure - expected).abs() < 1e-12, "{shape}, {limit}: {group:?}");
                }
            }
            Ok(())
        });
    }
}

#[test]
fn curved_periodic_and_non_conforming_meshes_get_the_cells_that_are_counted() {
    let read = |comm: &Comm, name| Mesh::read(comm, in_checkout("data/curved").join(name));
    let meshes: [MakeMesh; 3] =
        [&|comm| read(comm, "bent-p2-v22-binary.msh"), &|comm| read(comm, "channel-v41-ascii.msh"), &|comm| {
            Mesh::cuboid(comm, Shape::Pyramid, [2, 1, 1], [1.0; 3])?.refined_where(|[x, _, _]| x < 0.3)
        }];
    let whole = |comm: &Comm| read(comm, "hanging.mesh")?.refined(1);
    let cut = refusal(3, |comm| whole(comm)?.with_groups(&[Selection::cells("a", |x| x[0] < 0.3)]));
    assert!(cut.contains("anisotropic hanging nodes"), "{cut}");
    for (case, ranks) in [(0, 1), (1, 3), (2, 3)] {
        on_ranks(ranks, |comm| {
            let fine = meshes[case](comm)?.refined(1)?;
            let stripes = |[x, y, z]: [f64; 3]| (23.0 * x + 17.0 * y + 5.0 * z + 0.1).sin() > 0.0;
            let selections = [Selection::cells("new", stripes), Selection::outer_faces("new", stripes)];
            let mesh = fine.with_groups(&selections)?;
            let (before, after) = (fine.summary()?, mesh.summary()?);
            let counts = [&after.regions, &after.boundaries].map(|groups| named(groups, "new").count);
            assert_eq!(fine.count_selected(&selections)?, counts, "mesh {case}");
            assert_eq!((before.boundary_faces, before.hanging_faces), (after.boundary_faces, after.hanging_faces));
            assert!((after.volume / before.volume - 1.0).abs() < 1e-9, "mesh {case}");
            Ok(())
        });
    }
}

#[test]
fn a_group_needs_a_new_name_and_members() {
    let refuse = |name: &str, limit: f64| {
        refusal(3, |comm: &Comm| {
            let selections = [Selection::outer_faces("a", |_| true), Selection::outer_faces(name, |x| x[0] > limit)];
            Mesh::cuboid(comm, Shape::Triangle, [2; 3], [1.0; 3])?.with_groups(&selections)
        })
    };
    assert!(refuse("xmin", 0.0).contains("has a boundary `xmin` already"));
    assert!(refuse("4", 0.0).contains("has a boundary `4` already"));
    assert!(refuse("a", 0.0).contains("given twice"));
    assert!(refuse("b", 1.0).ends_with("which spans x = 0 to 1, y = 0 to 1"));
}
