//! Fields and numbers that a form is given.

use halogrid::{Evolution, Field, Form, Mesh, Monitor, Result, Shape, Space, Steady, WeakForm};

use super::{assert_near, halved, norm, on_one_and_three, refusal, scalar, solve, solver, unit};

const LAPLACE: &str = "dot(grad(u), grad(test(u)))";

/// 1, 10, 100 and 1000 times a `factor`, in four slices across x.
fn slices(mesh: &Mesh, factor: f64) -> Result<Vec<Field>> {
    let of_cell = |cell| {
        let least = mesh.cell_points(cell).iter().map(|point| point[0]).fold(1.0, f64::min);
        factor * 10f64.powf((4.0 * least).round())
    };
    Field::of_cells(mesh, &Vec::from_iter((0..mesh.cells().slots()).map(of_cell)), 1)
}

#[test]
fn conductivities_by_cell_act_in_series_and_can_be_replaced() {
    on_one_and_three(|comm| {
        let mesh = unit(comm, Shape::Triangle, 4)?;
        let form =
            scalar(&mesh, 2)?.data("k", &slices(&mesh, 1.0)?).variable("drop", 1.0).residual(format!("k*{LAPLACE}"));
        let form = form.essential("xmin", "u", "drop").essential("xmax", "u", 0.0);
        let (mut steady, flow) = (Steady::new(&form, &solver())?, 4.0 / 1.111);
        assert_near(steady.solve()?.0.reactions()?[0][0], flow, 1e-8);
        steady.set_variable("drop", 3.0)?;
        assert_near(steady.solve()?.0.reactions()?[0][0], 3.0 * flow, 1e-8);
        steady.set_data("k", &slices(&mesh, 2.0)?)?;
        assert_near(steady.solve()?.0.reactions()?[0][0], 6.0 * flow, 1e-8);
        assert!(steady.set_data("k", &[Space::h1(&mesh, 1)?.interpolate(1.0)?]).is_err());

        for text in ["k", "[[k, 0], [0, k/10]]", "k + 1e-30*x"] {
            let (k, space) = (form.coefficient(text)?.expect("it is known"), Space::h1(&mesh, 1)?);
            let system = Form::new(&space).grad_grad(k).essential("xmin", 1.0).essential("xmax", 0.0).assemble()?;
            assert_near(solver().solve(&system)?.0.at(&[[0.25, 0.5, 0.0]])?[0], 0.111 / 1.111, 1e-6);
        }
        assert!(form.coefficient("k*u")?.is_none());
        Ok(())
    });
}

#[test]
fn a_field_of_this_mesh_or_of_another_serves_in_terms_and_values() {
    on_one_and_three(|comm| {
        let mesh = unit(comm, Shape::Quadrilateral, 3)?;
        for source in [mesh.clone(), unit(comm, Shape::Triangle, 5)?] {
            let warm = Space::h1(&source, 2)?.interpolate(|[x, y, _]: [f64; 3]| x * y + y * y)?;
            let corners = Vec::from_iter(source.points().iter().flat_map(|&[x, y, _]| [y, 2.0 * x]));
            let form = scalar(&mesh, 2)?.data("warm", &[warm]).data("v", &Field::of_vertices(&source, &corners, 2)?);
            let form = form.residual("dot(grad(u) - grad(warm), grad(test(u)))").essential("ymax", "u", "warm + v.x");
            let solution = solve(&form)?.0;
            assert!(norm(&solution, "u - (x*y + y^2 + 1)")? < 1e-8);
            assert!(norm(&solution, "curl(v) - 1")? < 1e-12);
        }
        let small = Space::h1(&Mesh::cuboid(comm, Shape::Triangle, [2; 3], [0.5; 3])?, 1)?.interpolate(1.0)?;
        assert!(refusal(&scalar(&mesh, 1)?.data("f", &[small]).residual("(u - f)*test(u)")).contains("does not reach"));
        Ok(())
    });
}

#[test]
fn a_series_is_followed_and_the_stages_account_for_all_heat() {
    on_one_and_three(|comm| {
        let mesh = halved(unit(comm, Shape::Quadrilateral, 4)?)?;
        let space = Space::l2(&mesh, 1)?;
        let form = scalar(&mesh, 1)?.data_in_time("power", move |t| Ok(vec![space.interpolate(2.0 * t)?]));
        let form = form.material("left", [("start", 1.0)]).material("right", [("start", 3.0)]).initial("u", "start");
        let form = form.residual(format!("(dt(u) - power)*test(u) + {LAPLACE}")).essential("xmin", "u", 1.0);
        let mut evolution = Evolution::new(&form.residual_on("xmax", "0.1*u^4*test(u)"), &solver())?;
        let stored =
            |evolution: &Evolution| Ok::<_, halogrid::Error>(evolution.solution()?.measure(Monitor::flow("u"))?[0]);
        assert_near(stored(&evolution)?, 2.25, 1e-12);
        let mut gained = 0.0;
        while evolution.time() < 0.5 {
            evolution.advance(0.5, 1e-2)?;
            for (weight, stage) in evolution.stages() {
                gained += weight * (stage.reactions()?[0][0] - stage.measure(Monitor::flow("0.1*u^4").on("xmax"))?[0]);
            }
        }
        assert_near(stored(&evolution)? - 2.25, gained + 0.25, 1e-8);
        Ok(())
    });
}

#[test]
fn points_and_lines_give_their_whole_rate() {
    on_one_and_three(|comm| {
        let mesh = unit(comm, Shape::Tetrahedron, 2)?;
        let form = scalar(&mesh, 2)?.residual(LAPLACE).essential("xmin", "u", 0.0).essential("xmax", "u", 0.0);
        // What reaches each end is linear in the source's x.
        for (from, to) in [([0.3, 0.2, 0.6], [0.3, 0.2, 0.6]), ([0.0, 0.0, 0.0], [0.6, 1.0, 0.7])] {
            let reactions = solve(&form.clone().residual_along(from, to, "-10*test(u)"))?.0.reactions()?;
            assert_near(reactions[0][0], -7.0, 1e-8);
            assert_near(reactions[1][0], -3.0, 1e-8);
        }
        assert!(refusal(&form.residual_at([2.0, 0.0, 0.0], "test(u)")).contains("outside the mesh"));

        // A well along the cells' edges gives each layer the share of its length.
        let mesh = unit(comm, Shape::Hexahedron, 4)?;
        let form = WeakForm::new(&mesh).field("p", &Space::l2(&mesh, 1)?).residual("p*test(p)");
        let solution = solve(&form.residual_along([0.5, 0.5, 0.2], [0.5, 0.5, 0.6], "-test(p)"))?.0;
        assert_near(solution.measure(Monitor::value("p", [0.4, 0.6, 0.1]))?[0], 64.0 / 4.0 / 8.0, 1e-8);
        assert_near(solution.measure(Monitor::mean("p").on("zmin"))?[0], 0.5, 1e-8);
        Ok(())
    });
}
