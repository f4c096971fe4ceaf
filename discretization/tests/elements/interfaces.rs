//! Flows across hanging nodes, and through films of any strength.

use std::fmt::Write;

use halogrid_comm::{Comm, Result};
use halogrid_discretization::{Coefficient, Form, Point, Space};
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::cases::{on_ranks, solve};
use crate::flows::hybrid_solution;

const SHAPES: [Shape; 5] = [Shape::Triangle, Shape::Quadrilateral, Shape::Tetrahedron, Shape::Prism, Shape::Hexahedron];

/// The tags of the faces at x = 0 and 2, at y = 0 in the two blocks, and of the lower and upper half of x = 1.
const LEFT: i32 = 1;
const RIGHT: i32 = 2;
const FRONT: [i32; 2] = [3, 4];
const JOINT: [i32; 2] = [5, 6];

/// Two unit blocks, which have the material 2 for x < 1 and 1 beyond. The joint is one group, unless it `is_halved`.
fn blocks(comm: &Comm, shape: Shape, is_halved: bool) -> Result<Mesh> {
    let (code, pieces): (_, &[&[usize]]) = match shape {
        Shape::Triangle => (2, &[&[0, 1, 3], &[0, 3, 2]]),
        Shape::Quadrilateral => (3, &[&[0, 1, 3, 2]]),
        Shape::Hexahedron => (5, &[&[0, 1, 3, 2, 4, 5, 7, 6]]),
        Shape::Prism => (6, &[&[0, 1, 3, 4, 5, 7], &[0, 3, 2, 4, 7, 6]]),
        _ => (4, &[&[0, 1, 3, 7], &[0, 3, 2, 7], &[0, 2, 6, 7], &[0, 6, 4, 7], &[0, 4, 5, 7], &[0, 5, 1, 7]]),
    };
    let dimension = shape.dimension();
    let point = |vertex: usize| [(vertex % 3) as f64, (vertex / 3 % 3) as f64 / 2.0, (vertex / 9) as f64];
    let line = |tag: i32, code: usize, vertices: &[usize]| {
        vertices.iter().fold(format!("{tag} {code}"), |line, vertex| format!("{line} {vertex}"))
    };
    let (mut cells, mut faces) = (Vec::new(), Vec::new());
    for (origin, block) in [(0, 0), (1, 1), (3, 0), (4, 1)] {
        for piece in pieces {
            let vertices = Vec::from_iter(piece.iter().map(|i| origin + i % 2 + i / 2 % 2 * 3 + i / 4 * 9));
            cells.push(line(2 - block as i32, code, &vertices));
            for corners in shape.entities(dimension - 1) {
                let face = Vec::from_iter(corners.iter().map(|&corner| vertices[usize::from(corner)]));
                let lies_at = |axis: usize, value: f64| face.iter().all(|&vertex| point(vertex)[axis] == value);
                let tags = [
                    (LEFT, lies_at(0, 0.0)),
                    (RIGHT, lies_at(0, 2.0)),
                    (FRONT[block], lies_at(1, 0.0)),
                    (JOINT[usize::from(is_halved && origin == 3)], lies_at(0, 1.0) && block == 0),
                ];
                faces.extend(tags.iter().filter(|tag| tag.1).map(|tag| line(tag.0, face.len() - 1, &face)));
            }
        }
    }
    let mut text = format!("MFEM mesh v1.0\ndimension {dimension}\n");
    for (name, lines) in [("elements", cells), ("boundary", faces)] {
        writeln!(text, "{name} {}\n{}", lines.len(), lines.join("\n")).unwrap();
    }
    let count = 9 * (dimension - 1);
    writeln!(text, "vertices {count} {dimension}").unwrap();
    (0..count).for_each(|vertex| point(vertex)[..dimension].iter().for_each(|x| writeln!(text, "{x}").unwrap()));
    Mesh::parse(comm, "the blocks", text.as_bytes())?.with_shuffled_vertices(5)
}

/// With hanging nodes on the whole joint, on a part of it, and in two steps.
fn adapted(mesh: &Mesh) -> Result<[Mesh; 3]> {
    let corner = mesh.refined_where(|[x, y, _]| x > 1.0 && y < 0.5)?;
    let steps = corner.refined_where(|[x, y, z]| (1.0..1.5).contains(&x) && y < 0.3 && z < 0.5)?;
    Ok([mesh.refined_where(|[x, _, _]| x < 1.0)?, corner, steps])
}

/// Runs `test` with each shape and its highest order, on 1 and 3 ranks.
fn for_each_shape(test: impl Fn(&Comm, Shape, usize) -> Result<()> + Sync) -> Result<()> {
    let on = |comm: &Comm| SHAPES.into_iter().try_for_each(|shape| test(comm, shape, 5 - shape.dimension()));
    on_ranks(1, on).and_then(|()| on_ranks(3, on))
}

#[track_caller]
fn assert_close(found: f64, exact: f64, case: &str) {
    assert!((found - exact).abs() <= 1e-8 * exact.abs(), "{case}: {found} is not {exact}");
}

#[test]
fn all_that_a_block_generates_crosses_a_joint_with_hanging_nodes() -> Result<()> {
    for_each_shape(|comm, shape, highest| {
        let source =
            || Coefficient::by_material([(2, Coefficient::from(|[_, y, _]: Point| 200.0 * y)), (1, 0.0.into())]);
        for (number, mesh) in adapted(&blocks(comm, shape, false)?)?.iter().enumerate() {
            for order in 1..=highest {
                let case = format!("{shape}, mesh {number}, order {order}");
                let form = Form::new(&Space::h1(mesh, order)?).source(source());
                let form = form.grad_grad(Coefficient::by_material([(2, 10.0), (1, 1.0)]));
                let form = form.essential(FRONT[1], |[x, _, _]: Point| x).robin(RIGHT, 30.0, 5.0);
                let u = solve(&form.assemble()?)?;
                assert_close(form.flow(&u, JOINT[0])?, -100.0, &case);
                assert_close(form.flow(&u, FRONT[1])? + form.flow(&u, RIGHT)?, 100.0, &case);
            }
            let closed = Boundary::OuterExcept(vec![RIGHT.into()]);
            let darcy = Form::new(&Space::hdiv(mesh, 1)?).mass(1.0).divergence(source()).outflow(closed, 0.0);
            assert_close(hybrid_solution(&darcy)?.0.flow(JOINT[0])?, -100.0, "Darcy");
        }
        Ok(())
    })
}

#[test]
fn the_flow_across_a_heated_joint_is_the_mean_of_its_sides() -> Result<()> {
    on_ranks(3, |comm| {
        for mesh in adapted(&blocks(comm, Shape::Triangle, false)?)? {
            let form = Form::new(&Space::h1(&mesh, 2)?).grad_grad(Coefficient::by_material([(2, 5.0), (1, 1.0)]));
            let form = form.natural(LEFT, 3.0).natural(JOINT[0], 8.0).essential(FRONT[1], 0.0);
            assert_close(form.flow(&solve(&form.assemble()?)?, JOINT[0])?, -7.0, "3 before it, and 11 behind");
        }
        Ok(())
    })
}

#[test]
fn the_flows_across_the_parts_of_a_joint_add_up() -> Result<()> {
    for_each_shape(|comm, shape, _| {
        for mesh in adapted(&blocks(comm, shape, true)?)? {
            let form = Form::new(&Space::h1(&mesh, 1)?).grad_grad(Coefficient::by_material([(2, 1e3), (1, 1.0)]));
            let form = form.natural(FRONT[0], 7.0).essential(RIGHT, |[_, y, _]: Point| y * y);
            let u = solve(&form.assemble()?)?;
            assert_close(form.flow(&u, JOINT[0])? + form.flow(&u, JOINT[1])?, -7.0, &shape.to_string());
        }
        Ok(())
    })
}

#[test]
fn flows_are_exact_for_a_linear_field_under_films_of_any_strength() -> Result<()> {
    for_each_shape(|comm, shape, _| {
        let u = |[x, y, _]: Point| 100.0 - 50.0 * x + 20.0 * y;
        let conforming = blocks(comm, shape, false)?;
        let [_, hanging, _] = adapted(&conforming)?;
        for (mesh, order) in [(&conforming, 2), (&hanging, 1)] {
            let space = Space::h1(mesh, order)?;
            let exact = space.interpolate(u)?;
            for h in [1e-3, 1.0, 30.0, 1e3, 1e12, 1e30] {
                let film = |outflow: f64| move |x| h * u(x) - outflow;
                let back = Boundary::OuterExcept([LEFT, RIGHT, FRONT[0], FRONT[1]].map(Into::into).into());
                let form = Form::new(&space).grad_grad(1.0).essential(RIGHT, u);
                let form = form.natural(back, |[_, y, _]: Point| if y > 0.999_999 { 20.0 } else { 0.0 });
                let form =
                    form.robin(LEFT, h, film(-50.0)).robin(FRONT[0], h, film(20.0)).robin(FRONT[1], h, film(20.0));
                for (tag, flow) in [(LEFT, -50.0), (RIGHT, 50.0), (FRONT[0], 20.0), (FRONT[1], 20.0), (JOINT[0], -50.0)]
                {
                    assert_close(form.flow(&exact, tag)?, flow, &format!("{shape}, order {order}, h = {h}, tag {tag}"));
                }
            }
        }
        Ok(())
    })
}

#[test]
fn a_huge_film_gives_the_flows_of_a_fixed_value_and_a_tiny_one_its_own() -> Result<()> {
    on_ranks(3, |comm| {
        let space = Space::h1(&blocks(comm, Shape::Triangle, false)?.refined(1)?, 2)?;
        let body = || Form::new(&space).grad_grad(1.0).source(3.0).essential(FRONT[0], 5.0);
        let fixed = body().essential(LEFT, 5.0);
        let u = solve(&fixed.assemble()?)?;
        for tag in [LEFT, FRONT[0]] {
            assert_close(body().robin(LEFT, 1e30, 5e30).flow(&u, tag)?, fixed.flow(&u, tag)?, "huge");
        }
        let level = space.interpolate(5.0)?;
        assert_close(body().robin(RIGHT, 1e-30, 1e-30).flow(&level, RIGHT)?, 4e-30, "tiny");
        Ok(())
    })
}
