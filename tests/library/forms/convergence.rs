//! Orders of convergence, of the elements and of Newton's method, and iterations that do not grow.

use halogrid::{Boundary, Comm, Mesh, Monitor, Result, Shape, Space, WeakForm};

use super::{norm, scalar, solve, solver, unit};
use crate::common::{assert_close, in_checkout};
use crate::on_ranks;

/// The order at which an error falls from a mesh to its refinement.
fn order_of(mesh: &Mesh, error: impl Fn(&Mesh) -> Result<f64>) -> Result<f64> {
    Ok((error(mesh)? / error(&mesh.refined(1)?)?).log2())
}

#[test]
fn nonlinear_diffusion_has_the_optimal_order_on_all_shapes() {
    use Shape::*;
    let cases = [
        (Segment, 3, 4),
        (Triangle, 1, 8),
        (Quadrilateral, 3, 3),
        (Tetrahedron, 2, 3),
        (Hexahedron, 1, 4),
        (Prism, 2, 2),
        (Pyramid, 1, 3),
    ];
    for (shape, order, cells) in cases {
        let found = on_ranks(2, |comm| {
            order_of(&unit(comm, shape, cells)?, |mesh| {
                let form = scalar(mesh, order)?
                    .define("exact", "sin(2*x + y) * exp(z/2)")
                    .define("source", "-div((1 + exact^2) * grad(exact))")
                    .residual("(1 + u^2) * dot(grad(u), grad(test(u))) - source*test(u)")
                    .residual_on("xmax", "-(1 + exact^2) * dot(grad(exact), normal) * test(u)")
                    .essential(Boundary::OuterExcept(vec!["xmax".into()]), "u", "exact");
                norm(&solve(&form)?.0, "u - exact")
            })
        });
        assert!(found > order as f64 + 0.75, "{shape} of order {order}: {found}");
    }
}

#[test]
fn vector_elements_have_the_optimal_order_across_hanging_nodes() {
    for (shape, order) in
        [(Shape::Triangle, 2), (Shape::Quadrilateral, 2), (Shape::Tetrahedron, 1), (Shape::Hexahedron, 1)]
    {
        for is_hdiv in [false, true] {
            let found = on_ranks(3, |comm| {
                order_of(&unit(comm, shape, 3)?.refined_where(|[x, ..]| x < 0.3)?, |mesh| {
                    let (space, operator, source) = match is_hdiv {
                        true => (Space::hdiv(mesh, order)?, "div(u)*div(test(u))", "exact - grad(div(exact))"),
                        false => {
                            (Space::hcurl(mesh, order)?, "inner(curl(u), curl(test(u)))", "exact + curl(curl(exact))")
                        }
                    };
                    let exact = ["sin(x + 2*y)", "x*cos(y + z)", "exp(x - z)"];
                    let form = WeakForm::new(mesh)
                        .field("u", &space)
                        .define("exact", exact[..mesh.dimension()].iter().copied().collect::<halogrid::Expression>())
                        .residual(format!("{operator} + dot(u - ({source}), test(u))"))
                        .essential(Boundary::All, "u", "exact");
                    norm(&solve(&form)?.0, "u - exact")
                })
            });
            assert!(found > order as f64 - 0.15, "{shape}, H(div) is {is_hdiv}: {found}");
        }
    }
}

#[test]
fn a_closed_flow_has_the_optimal_orders_and_a_pressure_of_mean_zero() {
    for (error, least) in [("u - velocity", 2.8), ("p - pressure", 1.9)] {
        let found = on_ranks(2, |comm| {
            order_of(&unit(comm, Shape::Triangle, 8)?, |mesh| {
                let form = WeakForm::new(mesh)
                    .vector_field("u", &Space::h1(mesh, 2)?, 2)
                    .field("p", &Space::h1(mesh, 1)?)
                    .define("velocity", "curl((sin(pi*x) * sin(pi*y))^2)")
                    .define("pressure", "cos(pi*x) * exp(y)")
                    .define("force", "grad(velocity)*velocity - div(grad(velocity)) + grad(pressure)")
                    .residual(
                        "dot(grad(u)*u - force, test(u)) + inner(grad(u) - p*identity, grad(test(u))) - div(u)*test(p)",
                    )
                    .essential(Boundary::All, "u", 0.0);
                norm(&solve(&form)?.0, error)
            })
        });
        assert!(found > least, "{error}: {found}");
    }
}

#[test]
fn curved_cells_are_followed() {
    let [volume, outflow] = on_ranks(2, |comm| {
        let mesh = Mesh::read(comm, in_checkout("data/ball-tet10-v41-ascii.msh"))?;
        let (solution, _) = solve(&scalar(&mesh, 1)?.residual("(u - 1)*test(u)"))?;
        let outflow = Monitor::integral("dot([x, y, z], normal)").on(Boundary::OuterExcept(Vec::new()));
        let (volume, expected) =
            (solution.measure(Monitor::integral(1.0))?[0], Space::l2(&mesh, 1)?.interpolate(1.0)?.integral()?);
        Ok([volume / expected, solution.measure(outflow)?[0] / volume])
    });
    assert_close(volume, 1.0, 1e-6, "the volume");
    assert_close(outflow, 3.0, 1e-8, "the divergence theorem");
}

#[test]
fn a_surface_in_space_has_its_own_gradient() -> Result<()> {
    // A unit square that is tilted about the y axis, on which s = 1.25 x runs from 0 to 1.
    let points =
        Vec::from_iter((0..25).map(|k| [0.2 * f64::from(k % 5), 0.25 * f64::from(k / 5), 0.15 * f64::from(k % 5)]));
    let cells = (0..20).filter(|k| k % 5 < 4).map(|k| (Shape::Quadrilateral, [k, k + 1, k + 6, k + 5]));
    let mesh = Mesh::from_cells(&Comm::alone(), &points, cells)?;
    let form = scalar(&mesh, 2)?.residual("dot(grad(u), grad(test(u))) + 2*test(u)").essential(
        Boundary::All,
        "u",
        "(1.25*x)^2",
    );
    let (solution, _) = solve(&form)?;
    assert!(norm(&solution, "u - (1.25*x)^2")? < 1e-9 && norm(&solution, "grad(u) - 2.5*x*[0.8, 0, 0.6]")? < 1e-8);
    Ok(())
}

#[test]
fn newtons_method_converges_quadratically() -> Result<()> {
    let mesh = unit(&Comm::alone(), Shape::Quadrilateral, 8)?;
    let form = scalar(&mesh, 2)?.residual("dot(grad(u), grad(test(u))) - 6.5*exp(u)*test(u)").essential(
        Boundary::All,
        "u",
        0.0,
    );
    let steps = |rtol| solver().rtol(rtol).solve_form(&form).map(|(_, report)| report.newton_iterations.unwrap_or(0));
    // Each step about doubles the digits.
    let (three, six, eleven) = (steps(1e-3)?, steps(1e-6)?, steps(1e-11)?);
    assert!(three >= 3 && six <= three + 1 && eleven <= six + 1, "{three}, {six}, {eleven}");
    Ok(())
}

#[test]
fn iterations_hardly_grow_with_refinement() {
    let iterations = |comm: &Comm, kind: &str, refinements| {
        let mesh = unit(comm, Shape::Tetrahedron, 2)?.refined(refinements)?;
        if kind == "maxwell" {
            let form = WeakForm::new(&mesh).field("E", &Space::hcurl(&mesh, 1)?).essential(Boundary::All, "E", 0.0);
            return Ok(solver()
                .modes(&form.residual("dot(curl(E), curl(test(E))) + dot(dt(E), test(E))"), 3, None)?
                .1
                .iterations);
        }
        let form = WeakForm::new(&mesh).vector_field("u", &Space::h1(&mesh, 2)?, 3).define("mu", 80e9);
        let form = form.residual("dot([0, 1e4*z, 7e4], test(u))").essential("xmin", "u", 0.0);
        let mixed = form.clone().field("p", &Space::h1(&mesh, 1)?).residual("-p*div(test(u)) - div(u)*test(p)");
        let form = match kind {
            "elastic" => form.residual("inner(2*mu*sym(grad(u)) + 1.5*mu*div(u)*identity, grad(test(u)))"),
            "rubber" => mixed.residual("inner(2*mu*sym(grad(u)), grad(test(u))) - p*test(p)/(4999*mu)"),
            _ => mixed.residual("1e-3*inner(grad(u), grad(test(u)))").essential(Boundary::All, "u", 0.0),
        };
        let (_, report) = solve(&form)?;
        assert!(report.notes.is_empty(), "{report}");
        Ok(report.iterations)
    };
    for kind in ["elastic", "rubber", "stokes", "maxwell"] {
        let [coarse, fine] = [1, 2].map(|refinements| on_ranks(2, |comm| iterations(comm, kind, refinements)));
        assert!(4 * fine <= 5 * coarse + 4 && fine < 40, "{kind}: {coarse} and {fine}");
    }
}
