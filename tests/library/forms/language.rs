//! What expressions mean, and how their mistakes are told.

use halogrid::{Boundary, Comm, Formula, LookupTable, Monitor, Result, Shape, Space, WeakForm};

use super::{scalar, solve, unit};
use crate::refusal;

#[test]
fn tensors_mean_what_they_mean_on_paper() -> Result<()> {
    let mesh = unit(&Comm::alone(), Shape::Hexahedron, 1)?;
    let form = WeakForm::new(&mesh)
        .vector_field("u", &Space::h1(&mesh, 2)?, 3)
        .define("A", "[[2, 1, 0], [0, 3, 1], [4, 0, 5]]")
        .define("inner", 7.0)
        .table("ramp", &LookupTable::linear(&[[0.0, 1.0], [2.0, 5.0]])?)
        .table("stairs", &LookupTable::steps(&[[0.0, 1.0], [2.0, 5.0]])?)
        .residual("dot(u - [x*y, z^2, 3*x], test(u))");
    let (solution, _) = solve(&form)?;
    let cases: [(&str, &[f64]); 14] = [
        ("grad(u)", &[0.5, 0.25, 0.0, 0.0, 0.0, 1.5, 3.0, 0.0, 0.0]),
        ("[div(u), grad(u).xy, Grad(u).ZX]", &[0.5, 0.25, 3.0]),
        ("curl(u)", &[-1.5, -3.0, -0.25]),
        ("grad(u.x * u.z)", &[0.75, 0.1875, 0.0]),
        ("div(outer(u, [1, 0, 0]))", &[0.5, 0.0, 3.0]),
        ("A * [1, 2, 3]", &[4.0, 9.0, 19.0]),
        ("[1, 2, 3] * A - transpose(A) * [1, 2, 3]", &[0.0; 3]),
        ("[det(A), trace(A * inv(A)), norm(inv(A)*A - identity)]", &[34.0, 3.0, 0.0]),
        ("[sym(A).zx, inner(A, identity), inner]", &[2.0, 10.0, 7.0]),
        ("cross([1, 0, 0], [0, 2, 0]) / 4", &[0.0, 0.0, 0.5]),
        ("[cross([1, 0], [3, 2]), norm([3, 4]), 1e20*log1p(1e-20*u.z)]", &[2.0, 5.0, 0.75]),
        ("[ramp(x), ramp(-x), ramp(9*y)]", &[1.5, 1.0, 5.0]),
        ("[stairs(x), stairs(2), grad(ramp(u.z)).x]", &[1.0, 5.0, 6.0]),
        ("[cell_size, dt(u).x, if(x > y, u, -u).z]", &[1.0, 0.0, -0.75]),
    ];
    for (text, expected) in cases {
        let found = solution.measure(Monitor::value(text, [0.25, 0.5, 0.75]))?;
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-8),
            "{text}: {found:?}"
        );
    }
    assert_eq!("norm([x, y]) + dot(grad(x*y), [1, 0, 0])".parse::<Formula>()?.at([3.0, 4.0, 0.0]), 9.0);
    Ok(())
}

#[test]
fn mistakes_point_into_the_text() {
    let cases = [
        (
            "dot(grad(u), test(u))",
            "column 1 of the formula: `dot` takes vectors or matrices of matching sizes, not a vector of 2 and a scalar",
        ),
        ("u*test(u) + 1", "column 11 of the formula: the second term has no test function"),
        ("test(u)*test(u)", "column 8 of the formula: both factors have a test function"),
        ("u + sin(test(u))", "column 5 of the formula: `sin` is applied to a test function"),
        ("u / test(u)", "`/` is applied to a test function"),
        ("grad(u)*grad(test(u))", "use `dot`, `cross` or `outer`"),
        ("grad(u)*test(u)", "the residual is a vector of 2; make it a scalar"),
        ("u^2", "the residual has no test function"),
        ("U*test(u)", "`U` is unknown; did you mean `u`?"),
        ("div(grad(u))*test(u)", "`u` has no second derivatives"),
        ("grad(u).z*test(u)", "column 9 of the formula: a vector of 2 has no component `z`"),
        ("normal.x*u*test(u)", "`normal` exists only in integrals over outer faces"),
        ("(u - t)*test(u)", "depends on t, but the problem is steady"),
        ("u*test(x)", "only a field has a test function"),
        ("trace(u + identity)*test(u)", "multiply the scalar by `identity`"),
        ("x*test(u)", "no equation of the form depends on `u`"),
        (&format!("{}u*test(u){}", "[".repeat(500), "]".repeat(500)), "nested more than 100 deep"),
        (
            &format!(
                "u*test(u)*{}",
                (0..45).fold("x".to_string(), |inner, k| format!("grad(sin({inner})/cos(x + {k})).x"))
            ),
            "operations",
        ),
    ];
    for (text, expected) in cases {
        let message = refusal(2, |comm| solve(&scalar(&unit(comm, Shape::Triangle, 2)?, 1)?.residual(text)));
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn what_does_not_fit_its_field_is_refused() {
    type Change = fn(WeakForm) -> WeakForm;
    let cases: [(Change, &str); 8] = [
        (|form| form.essential("xmin", "w", 0.0), "there is no field `w`; the fields are `u`, `E`"),
        (|form| form.essential("xmin", "E.x", 0.0), "`E` has no such component"),
        (|form| form.essential("xmin", "E", 1.0), "is a scalar, but `E` is a vector of 2"),
        (|form| form.essential("xmin", "u", "E.x"), "may depend on x, y, z and t only"),
        (|form| form.residual("div(E)*test(u)"), "its only derivative is `curl(E)`"),
        (|form| form.define("a", "1 + b").define("b", "2*a"), "is defined by itself, through"),
        (|form| form.monitor("far", Monitor::value("u", [2.0; 3])), "the monitor `far` is at a point outside the mesh"),
        (|form| form.monitor("most", Monitor::max("E")), "has no extremes"),
    ];
    for (change, expected) in cases {
        let message = refusal(2, |comm| {
            let mesh = unit(comm, Shape::Triangle, 2)?;
            solve(&change(
                scalar(&mesh, 1)?.field("E", &Space::hcurl(&mesh, 1)?).residual("u*test(u) + dot(E, test(E))"),
            ))
        });
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_chain_of_definitions_grows_only_linearly() -> Result<()> {
    let mesh = unit(&Comm::alone(), Shape::Segment, 2)?;
    let chain = |form: WeakForm, k: usize| {
        form.define(&format!("d{k}"), format!("(d{0} + sin(d{0}) - sin(d{0})*1) * 1", k - 1))
    };
    let form = (1..=500).fold(scalar(&mesh, 1)?.define("d0", "u"), chain).residual("(d500 - 2)*test(u)");
    let (solution, _) = solve(&form.essential(Boundary::All, "u", 2.0))?;
    assert!((solution.measure(Monitor::mean("u"))?[0] - 2.0).abs() < 1e-9);
    Ok(())
}
