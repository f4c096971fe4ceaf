//! Time stepping of forms, in ways that no case file states them.

use halogrid::time::{Problem, Scheme, Stepper};
use halogrid::{Boundary, Comm, Device, Form, Formula, Mesh, Point, Result, Shape, Solver, Space, Surface};

use crate::common::assert_close;
use crate::{on_ranks, refusal};

fn cube(comm: &Comm) -> Result<Mesh> {
    Mesh::cuboid(comm, Shape::Hexahedron, [3; 3], [1.0; 3])
}

fn start<'a>(problem: Problem<'a>, space: &Space, length: f64) -> Result<Stepper<'a>> {
    Stepper::new(problem, &Solver::new().on(Device::cpu()), &space.interpolate(0.0)?, 0.0, length)
}

#[test]
fn each_scheme_has_its_order() {
    // u = sin t solves 2 ∂u/∂t + u = 2 cos t + sin t.
    let error = |scheme, steps: u32| {
        on_ranks(2, |comm| {
            let (space, length) = (Space::h1(&cube(comm)?, 1)?, 1.0 / f64::from(steps));
            let form =
                Form::new(&space).grad_grad(1.0).mass(1.0).source(Formula::parse_with("2*cos(t) + sin(t)", &[])?);
            let problem = Problem::new(form, |_: Point| 2.0).scheme(scheme).probes([[0.5; 3]]);
            let mut stepper = start(problem, &space, length)?;
            (0..steps).try_fold(0.0, |_, _| Ok(stepper.step(length)?.probes[0] - 1f64.sin()))
        })
    };
    for (scheme, gain) in [(Scheme::BackwardEuler, 2.0), (Scheme::Sdirk2, 4.0)] {
        assert_close(error(scheme, 64) / error(scheme, 128), gain, 0.05, "the gain from half the step");
    }
}

#[test]
fn what_flows_in_by_convection_is_stored() {
    let (flow, stored) = on_ranks(3, |comm| {
        let (mesh, formula) = (cube(comm)?, |text| Formula::parse_with(text, &[]));
        let space = Space::h1(&mesh, 2)?;
        let form = Form::new(&space).grad_grad(1.0).robin(Boundary::All, formula("1 + x")?, formula("(1 + x) * t")?);
        let mut stepper = start(Problem::new(form, 3.0).flows([Surface::new(&mesh, &Boundary::All)?]), &space, 0.1)?;
        Ok((stepper.step(0.1)?.flows[0], stepper.rate()?.inner_product(3.0)?))
    });
    assert!(stored > 0.0);
    assert_close(-flow, stored, 1e-7, "the inflow");
}

#[test]
fn mistakes_are_refused_on_all_ranks() {
    let refused = |mistake: fn(&Space) -> Result<()>| refusal(2, |comm| mistake(&Space::h1(&cube(comm)?, 1)?));
    fn problem(space: &Space) -> Problem<'static> {
        Problem::new(Form::new(space).mass(1.0), 1.0)
    }
    assert!(refused(|space| start(problem(space), space, 0.0).map(drop)).contains("give a positive one"));
    assert!(refused(|space| start(problem(space).probes([[2.0; 3]]), space, 0.1).map(drop)).contains("outside"));
    assert!(refused(|space| start(problem(&Space::l2(space.mesh(), 1)?), space, 0.1).map(drop)).contains("in H1"));
    assert!(refused(|space| start(problem(&Space::h1(space.mesh(), 2)?), space, 0.1).map(drop)).contains("not in"));
    let assemble = |space: &Space| Form::new(space).mass(Formula::parse_with("t", &[])?).assemble().map(drop);
    assert!(refused(assemble).contains("depends on t"));
}

#[test]
fn coefficients_in_the_time_alone_act_as_those_that_are_assembled_anew() {
    // The film's coefficient starts from zero and passes several levels. A factor that rounds to 1 makes it depend on x.
    let run = |ranks, order, factor: &'static str| {
        on_ranks(ranks, move |comm| {
            let (mesh, formula) = (cube(comm)?, |text| Formula::parse_with(&format!("({text}) * {factor}"), &[]));
            let space = Space::h1(&mesh, order)?;
            let form = Form::new(&space).grad_grad(formula("1 + t")?).mass(formula("2 - t")?).source(1.0);
            let form = form.essential("xmin", 3.0).robin("xmax", formula("10 * t^2")?, formula("50 * t^2")?);
            let surfaces = [Surface::new(&mesh, &"xmin".into())?, Surface::new(&mesh, &"xmax".into())?];
            let problem = Problem::new(form, 3.0).flows(surfaces).probes([[0.9, 0.5, 0.5]]);
            let solver = Solver::new().on(Device::cpu());
            let mut stepper = Stepper::new(problem, &solver, &space.interpolate(3.0)?, 0.0, 0.25)?;
            let steps = (0..4).map(|_| stepper.step(0.25).map(|step| [step.flows, step.probes].concat()));
            Ok(steps.collect::<Result<Vec<_>>>()?.concat())
        })
    };
    for (ranks, order) in [(1, 1), (3, 2)] {
        for (found, expected) in run(ranks, order, "1").into_iter().zip(run(1, order, "(1 + 1e-30 * x)")) {
            assert_close(found, expected, 1e-6, "a flow or the probe");
        }
    }
}
