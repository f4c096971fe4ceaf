//! Tensors, Robin terms, hybridization, and flows through surfaces.

use halogrid_comm::Result;
use halogrid_discretization::{Coefficient, Field, Form, Point, Space};
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::cases::{Wave, dot, mixed, on_ranks, solve, solve_rows, unit_box};
use crate::problems::WALL;

pub(crate) const K: [Point; 3] = [[2.0, 0.5, -0.3], [0.5, 1.0, 0.2], [-0.3, 0.2, 3.0]];
const WALLS: [&str; 6] = ["xmin", "xmax", "ymin", "ymax", "zmin", "zmax"];

pub(crate) fn hybrid_solution(form: &Form) -> Result<(Field, Option<Field>)> {
    let hybrid = form.hybridize()?;
    hybrid.fields(solve_rows(hybrid.matrix(), hybrid.rhs())?)
}

#[test]
fn tensors_and_robin_terms_give_exact_solutions_and_flows() -> Result<()> {
    for (shape, refined) in [
        (Shape::Tetrahedron, 0.0),
        (Shape::Hexahedron, 0.0),
        (Shape::Prism, 0.0),
        (Shape::Tetrahedron, 1.0),
        (Shape::Pyramid, 1.0),
    ] {
        on_ranks(3, |comm| {
            let mesh = unit_box(comm, shape, [2, 2, 2])?.refined_where(|[x, y, z]| x + y + 0.5 * z < refined)?;
            let u = |[x, y, z]: Point| 1.0 + x * y - z * z + 2.0 * x;
            let flux = |[x, y, z]: Point| K.map(|row| -dot(row, [y + 2.0, x, -2.0 * z]));
            for k in [Coefficient::from(K), Coefficient::from(|_| K)] {
                let form = Form::new(&Space::h1(&mesh, 2)?).grad_grad(k).source(2.0 * (K[2][2] - K[0][1]));
                let form =
                    ["xmin", "ymin", "ymax", "zmin"].into_iter().fold(form, |form, wall| form.essential(wall, u));
                let form = form.natural("zmax", |x| -flux(x)[2]).robin("xmax", 4.0, |x| 4.0 * u(x) - flux(x)[0]);
                let solution = solve(&form.assemble()?)?;
                assert!(solution.l2_error(u)? < 1e-10, "{shape}");
                for (index, wall) in WALLS.into_iter().enumerate() {
                    let (axis, side, mut centre) = (index / 2, (index % 2) as f64, [0.5; 3]);
                    centre[axis] = side;
                    let (found, exact) = (form.flow(&solution, wall)?, (2.0 * side - 1.0) * flux(centre)[axis]);
                    assert!((found - exact).abs() < 1e-9, "{shape}, {wall}: {found} is not {exact}");
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn flows_balance_the_source_and_cross_interior_surfaces() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = Mesh::parse(comm, "the wall", WALL.as_bytes())?.refined(2)?;
        let source =
            Coefficient::by_material([(1, Coefficient::from(|[x, y, _]: Point| 9.0 * x * x * y)), (2, 1.0.into())]);
        let others = Boundary::OuterExcept(vec![1.into(), 2.into()]);
        let heat = Form::new(&Space::h1(&mesh, 1)?).grad_grad(2.0).source(source.clone());
        let heat = heat.essential(1, |[_, y, _]: Point| y * y).robin(2, 3.0, 1.0);
        let u = solve(&heat.assemble()?)?;
        let darcy = Form::new(&Space::hdiv(&mesh, 1)?).mass(0.5).divergence(source).outflow(others.clone(), 0.0);
        let (q, _) = hybrid_solution(&darcy.natural(1, |[_, y, _]: Point| -y * y).robin(2, 0.3, 1.0))?;
        for flow in [&(|tag: i32| heat.flow(&u, tag)) as &dyn Fn(_) -> _, &|tag| q.flow(tag)] {
            let [left, right, across] = [flow(1)?, flow(2)?, flow(3)?];
            assert!(
                (left + across - 1.5).abs() < 1e-10 && (right - across - 1.0).abs() < 1e-10,
                "{left} {across} {right}"
            );
        }
        assert_eq!(heat.flow(&u, others)?, 0.0);
        Ok(())
    })
}

#[test]
fn darcy_flow_is_exact_for_the_polynomials_of_its_spaces() -> Result<()> {
    on_ranks(2, |comm| {
        for (dimension, order) in [(2, 2), (2, 6), (3, 2), (3, 3)] {
            let mesh = mixed(comm, dimension, 0.0)?;
            let wave = Wave::new(&mesh, Some(order - 1));
            let form = Form::new(&Space::hdiv(&mesh, order)?).mass(1.0).natural(Boundary::All, |x| wave.scalar(x));
            let (u, p) = hybrid_solution(&form.divergence(|x| wave.scalar(x) - wave.h1_source(x)))?;
            let errors = [u.l2_error(|x| wave.gradient(x))?, p.unwrap().l2_error(|x| -wave.scalar(x))?];
            assert!(errors.iter().all(|&error| error < 1e-7), "{dimension}D, order {order}: {errors:?}");
        }
        Ok(())
    })
}

#[test]
fn each_floating_part_has_a_mean_of_zero_or_is_refused() -> Result<()> {
    on_ranks(3, |comm| {
        // The squares from x = 0 to 1 and from 2 to 3.
        let points = Vec::from_iter((0..8).map(|i| [i % 4, i / 4, 0].map(f64::from)));
        let squares = [[0, 1, 5, 4], [2, 3, 7, 6]].map(|corners| (Shape::Quadrilateral, corners));
        let mesh = Mesh::from_cells(comm, &points, squares)?.refined(2)?;
        let graded = mesh.refined_where(|[x, y, _]| x > 0.3 && y < 0.5)?;
        let s = |[x, _, _]: Point| x % 2.0 - 0.5;
        let exact = |x| s(x) / 8.0 - s(x).powi(3) / 6.0;
        let (heat, darcy) = (Space::h1(&graded, 3)?, Space::hdiv(&graded, 4)?);
        let (system, floating) = Form::new(&heat).grad_grad(1.0).source(s).assemble_floating()?;
        assert_eq!(floating.parts(), 2);
        assert!(floating.centred(solve(&system)?)?.l2_error(exact)? < 1e-10);
        let (_, p) = hybrid_solution(&Form::new(&darcy).mass(1.0).divergence(s).outflow(Boundary::All, 0.0))?;
        assert!(p.unwrap().l2_error(exact)? < 1e-10);

        // This source balances over both squares, but in neither.
        let unbalanced = Form::new(&heat).grad_grad(1.0).source(|[x, _, _]: Point| x - 1.5).assemble_floating();
        assert!(unbalanced.err().unwrap().to_string().contains("no steady state"));
        Ok(())
    })
}
