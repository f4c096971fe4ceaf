//! Sliding, floating surfaces, contacts, and bodies that are not held.

use halogrid::io::Series;
use halogrid::{Boundary, Comm, Mesh, MeshBuilder, Monitor, Output, Result, Shape, Space, Surface, Touching, WeakForm};

use super::{assert_near, elastic, norm, on_one_and_three, refusal, scalar, solve, unit};
use crate::common::in_checkout;

/// Quadrilaterals on the image of the unit square. Its lines of constant s have the tags 1, 2 and 3 at 0, ½ and 1, and
/// those of constant t the tags 4 and 5.
fn mapped(comm: &Comm, [columns, rows]: [u32; 2], map: impl Fn(f64, f64) -> [f64; 2]) -> Result<Mesh> {
    let vertex = |i: u32, j: u32| j * (columns + 1) + i;
    let mut text = format!("MFEM mesh v1.0\ndimension\n2\nelements\n{}\n", columns * rows);
    for (i, j) in (0..rows).flat_map(|j| (0..columns).map(move |i| (i, j))) {
        text += &format!("1 3 {} {} {} {}\n", vertex(i, j), vertex(i + 1, j), vertex(i + 1, j + 1), vertex(i, j + 1));
    }
    text += &format!("boundary\n{}\n", 3 * rows + 2 * columns);
    for (tag, i) in [(1, 0), (2, columns / 2), (3, columns)] {
        text.extend((0..rows).map(|j| format!("{tag} 1 {} {}\n", vertex(i, j), vertex(i, j + 1))));
    }
    for (tag, j) in [(4, 0), (5, rows)] {
        text.extend((0..columns).map(|i| format!("{tag} 1 {} {}\n", vertex(i, j), vertex(i + 1, j))));
    }
    text += &format!("vertices\n{}\n2\n", (columns + 1) * (rows + 1));
    for (i, j) in (0..=rows).flat_map(|j| (0..=columns).map(move |i| (i, j))) {
        let [x, y] = map(f64::from(i) / f64::from(columns), f64::from(j) / f64::from(rows));
        text += &format!("{x} {y}\n");
    }
    MeshBuilder::new().parse(comm, "mapped.mesh", text.as_bytes())
}

#[test]
fn a_tilted_block_slides_in_its_corner() {
    on_one_and_three(|comm| {
        let mesh = mapped(comm, [4, 4], |s, t| [0.8 * s - 0.6 * t, 0.6 * s + 0.8 * t])?;
        let form = elastic(&mesh, 2)?.held("u").residual_on(3, "3*dot(normal, test(u))").slide(1, "u");
        assert!(refusal(&form).contains("from a translation along (-0.6, 0.8);"), "{}", refusal(&form));
        let solution = solve(&form.slide(4, "u"))?.0;
        // A uniaxial stress of −3 gives the strains −1 and ½.
        assert!(norm(&solution, "u + (0.8*x + 0.6*y)*[0.8, 0.6] - (0.8*y - 0.6*x)/2*[-0.6, 0.8]")? < 1e-8);
        let reactions = solution.reactions()?;
        assert_near(reactions[0][0], 2.4, 1e-8);
        assert_near(reactions[0][1], 1.8, 1e-8);
        assert!(reactions[1][0].hypot(reactions[1][1]) < 1e-8);
        Ok(())
    });
}

#[test]
fn a_ring_turns_freely_in_its_bearing() {
    on_one_and_three(|comm| {
        let mesh = mapped(comm, [2, 8], |s, t| [(1.0 + s) * (1.5 * t).cos(), (1.0 + s) * (1.5 * t).sin()])?;
        let form = elastic(&mesh, 2)?.slide(1, "u").essential(4, "u", "[-y, x]").essential(5, "u", "[-y, x]");
        assert!(norm(&solve(&form)?.0, "stress")? < 1e-7);
        Ok(())
    });
}

#[test]
fn the_free_motions_of_a_body_are_named() {
    on_one_and_three(|comm| {
        let form = elastic(&unit(comm, Shape::Hexahedron, 2)?, 1)?.held("u").essential("xmin", "u.y", 0.0);
        let message = refusal(&form.essential("ymin", "u.x", 0.0).slide("zmin", "u"));
        assert!(message.contains("from a rotation about the axis along (0, 0, 1) through (0, 0, 0.5);"), "{message}");
        Ok(())
    });
}

#[test]
fn a_floating_surface_has_one_value_and_takes_a_given_flux() {
    on_one_and_three(|comm| {
        let form =
            scalar(&mapped(comm, [4, 4], |s, t| [s, t])?, 2)?.essential(1, "u", 0.0).floating(2, "u").floating(3, "u");
        let form = form.residual("(1 + 2*y)*dot(grad(u), grad(test(u)))").residual_on(3, "-6*test(u)");
        let solution = solve(&form)?.0;
        assert!(norm(&solution, "u - 3*x")? < 1e-8);
        assert_near(solution.field("u")?[0].at(&[[1.0, 0.7, 0.0]])?[0], 3.0, 1e-8);
        assert!(refusal(&form.floating(4, "u")).contains("touches"));
        Ok(())
    });
}

#[test]
fn a_field_jumps_across_a_contact() {
    on_one_and_three(|comm| {
        let mesh = mapped(comm, [4, 4], |s, t| [s, t])?;
        for order in [1, 3] {
            let space = Space::h1(&mesh, order)?.cut(&[Boundary::Tag(2)])?;
            let form = WeakForm::new(&mesh).field("u", &space).residual("dot(grad(u), grad(test(u)))");
            let form = form.essential(1, "u", 0.0).residual_on(3, "-2*test(u)");
            // The second conductance is 4 at the mean of the two sides' values.
            for conductance in ["4", "u + 2.75"] {
                let solution = solve(&form.clone().contact(2, "u", conductance))?.0;
                assert!(norm(&solution, "u - 2*x - if(x > 0.5, 0.5, 0)")? < 1e-6);
                assert_near(solution.measure(Monitor::min("u").on(2))?[0], 1.0, 1e-6);
            }
        }
        assert!(refusal(&scalar(&mesh, 1)?.residual("u*test(u)").contact(2, "u", 1.0)).contains("`cut`"));
        Ok(())
    });
}

#[test]
fn a_contact_holds_on_a_mesh_with_hanging_nodes() {
    on_one_and_three(|comm| {
        let mut mesh = Mesh::read(comm, in_checkout("data/benchmarks/meshes/stack.msh"))?;
        for frequency in [37.0, 91.0] {
            mesh = mesh.refined_where(|[x, y, z]| x + y < 7.0 && (frequency * (x + 2.0 * y + 3.0 * z)).sin() > 0.5)?;
        }
        let joint = Surface::new(&mesh, &"joint".into())?;
        for order in [1, 2] {
            let form = WeakForm::new(&mesh).field("u", &Space::h1(&mesh, order)?.cut(&["joint".into()])?);
            let form = form.residual("dot(grad(u), grad(test(u)))").contact("joint", "u", 0.25);
            let form = form.essential("base", "u", 0.0).residual_on("top", "-test(u)");
            let solution = solve(&form.interfaces("u", vec![joint.clone()], None))?.0;
            assert!(norm(&solution, "grad(u) - [0, 0, 1]")? < 1e-6);
            let on_joint = |monitor: Monitor| solution.measure(monitor.on("joint")).map(|values| values[0]);
            assert_near(on_joint(Monitor::max("u"))? - on_joint(Monitor::min("u"))?, 4.0, 1e-7);
            assert_near(solution.interface_flows()?[0][0], -100.0, 1e-7);
        }
        Ok(())
    });
}

#[test]
fn a_hinge_is_named_unless_it_is_locked() {
    // Three bars in an arch, each of which shares a corner with the next. The ends of the outer two are named.
    const ARCH: &str = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n5\n0 1 \"left\"\n0 2 \"right\"\n\
        1 3 \"base\"\n1 4 \"end\"\n2 5 \"bars\"\n$EndPhysicalNames\n$Nodes\n10\n1 0 0 0\n2 1 0 0\n3 1 1 0\n4 0 1 0\n\
        5 2 1 0\n6 2 2 0\n7 1 2 0\n8 2 0 0\n9 3 0 0\n10 3 1 0\n$EndNodes\n$Elements\n7\n1 15 2 1 1 1\n2 15 2 2 2 9\n\
        3 1 2 3 1 1 2\n4 1 2 4 2 8 9\n5 3 2 5 1 1 2 3 4\n6 3 2 5 1 3 5 6 7\n7 3 2 5 1 8 9 10 5\n$EndElements\n";
    on_one_and_three(|comm| {
        let mesh = MeshBuilder::new().touching(Touching::Apart).parse(comm, "arch.msh", ARCH.as_bytes())?.refined(1)?;
        let form = elastic(&mesh, 2)?.held("u").residual("test(u).y");
        let message = refusal(&form.clone().essential("base", "u", 0.0));
        assert!(message.contains("hinge") && message.contains("from a rotation about the point (2, 1);"), "{message}");
        // With pins at both ends it is a linkage of four bars, in which none can move alone.
        let pinned = form.essential("left", "u", 0.0).essential("right", "u", 0.0);
        assert!(refusal(&pinned).contains("hinge"), "{}", refusal(&pinned));
        let reactions = solve(&pinned.essential("base", "u", 0.0))?.0.reactions()?;
        assert_near(reactions.iter().map(|force| force[1]).sum(), 3.0, 1e-7);
        Ok(())
    });
}

#[test]
fn a_field_that_jumps_is_resumed_on_other_ranks() {
    let folder = tempfile::tempdir().unwrap();
    on_one_and_three(|comm| {
        let mesh = mapped(comm, [4, 4], |s, t| [s, t])?;
        let whole = Space::h1(&mesh, 2)?;
        let cut = whole.cut(&[Boundary::Tag(2)])?;
        let form = WeakForm::new(&mesh).field("u", &cut).field("v", &whole);
        let solution = solve(&form.residual("(u - y - (x > 0.5))*test(u) + (v - x*y)*test(v)"))?.0;
        let (u, v) = (solution.field("u")?, solution.field("v")?);
        let mut series = Series::begin(comm, folder.path().join("series.h5"), &[])?;
        if comm.size() > 1 {
            let stored = series.resume_fields(&[("u", &cut, 1), ("v", &whole, 1)], &[])?;
            assert!(stored[0][0].l2_error(|[x, y, _]: [f64; 3]| y + f64::from(x > 0.5))? < 1e-8);
            assert!(stored[1][0].l2_error(|[x, y, _]: [f64; 3]| x * y)? < 1e-8);
        }
        series.save(
            &Output::new(&mesh).components("u", &u).components("v", &v),
            comm.size() as _,
            comm.size() as f64,
        )?;
        series.finish()
    });
}

#[test]
fn named_points_carry_a_beam() {
    const SQUARE: &str = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n3\n0 1 \"pin\"\n0 2 \"roller\"\n\
        2 3 \"beam\"\n$EndPhysicalNames\n$Nodes\n4\n1 0 0 0\n2 4 0 0\n3 4 1 0\n4 0 1 0\n$EndNodes\n$Elements\n3\n\
        1 15 2 1 1 1\n2 15 2 2 2 2\n3 3 2 3 1 1 2 3 4\n$EndElements\n";
    on_one_and_three(|comm| {
        let mesh = MeshBuilder::new().parse(comm, "beam.msh", SQUARE.as_bytes())?.refined(2)?;
        let form = elastic(&mesh, 2)?.held("u").residual_at([1.0, 1.0, 0.0], "8*test(u).y").essential("pin", "u", 0.0);
        assert!(refusal(&form).contains("a rotation about the point (0, 0);"), "{}", refusal(&form));
        let reactions = solve(&form.essential("roller", "u.y", 0.0))?.0.reactions()?;
        assert_near(reactions[0][1], 6.0, 1e-8);
        assert_near(reactions[1][1], 2.0, 1e-8);
        Ok(())
    });
}
