//! MFEM's values, with the library's own quadrature.

use std::f64::consts::PI;
use std::path::Path;

use halogrid::{Boundary, Coefficient, Comm, Form, Mesh, Point, Result, Solver, Space};

use crate::common::{in_checkout, is_loose, mfem_meshes, reference_rows};
use crate::on_ranks;

/// Solves the problem of a row with both solvers. Returns its cells, unknowns and values.
fn solve(comm: &Comm, folder: &Path, row: &[String; 11]) -> Result<([u64; 2], Vec<f64>)> {
    let [problem, mesh, order, refinements, options, _, _, quantity, ..] = row;
    let mesh = Mesh::read(comm, folder.join(mesh))?.refined(refinements.parse().unwrap())?;
    let (order, axes, is_solid) = (order.parse().unwrap(), mesh.space_dimension(), mesh.dimension() == 3);
    let frequency = options.split(' ').find_map(|option| option.strip_prefix("freq="));
    let k = PI * frequency.map_or(1.0, |frequency| frequency.parse().unwrap());

    let wave = |x: Point| x[..axes].iter().map(|x| (k * x).sin()).product::<f64>();
    let flux = |[x, y, _]: Point| [(k * x).cos() * (k * y).sin(), (k * y).cos() * (k * x).sin(), 0.0];
    let electric = |[x, y, z]: Point| if is_solid { [y, z, x] } else { [y, x, 0.0] }.map(|t| (k * t).sin());
    let (form, exact): (_, Coefficient) = match (problem.as_str(), quantity.as_str()) {
        ("poisson", "energy") => (Form::new(&Space::h1(&mesh, order)?).grad_grad(1.0).source(1.0), 0.0.into()),
        ("poisson", _) => {
            let factor = axes as f64 * k * k;
            let form = Form::new(&Space::h1(&mesh, order)?).grad_grad(1.0);
            (form.source(move |x| factor * wave(x)), (move |x: Point| wave(x) + x[0]).into())
        }
        ("hdiv", _) => {
            let form = Form::new(&Space::hdiv(&mesh, order)?).div_div(1.0).mass(1.0);
            (form.source(move |x| flux(x).map(|f| (1.0 + 2.0 * k * k) * f)), flux.into())
        }
        _ => {
            let form = Form::new(&Space::hcurl(&mesh, order)?).curl_curl(1.0).mass(1.0);
            (form.source(move |x| electric(x).map(|e| (1.0 + k * k) * e)), electric.into())
        }
    };
    let is_free = options.contains("no-bc");
    let system = if is_free { form } else { form.essential(Boundary::All, exact.clone()) }.assemble()?;

    let values = [false, true].map(|algebraic| {
        let (u, _) = Solver::new().algebraic(algebraic).solve(&system)?;
        if quantity == "energy" { u.integral() } else { u.l2_error(exact.clone()) }
    });
    Ok(([mesh.cell_count(), system.space().unknowns()], values.into_iter().collect::<Result<_>>()?))
}

/// Checks all rows, and counts them.
fn matched_rows(table: &str, folder: &Path, ranks: usize) -> usize {
    let (rows, mut misses) = (reference_rows::<11>(table), Vec::new());
    for row in &rows {
        let [_, mesh, _, refinements, _, cells, unknowns, quantity, value, ..] = row;
        let case = format!("{} on {ranks} ranks", row[..8].join(","));
        let (counts, values) = on_ranks(ranks, |comm| solve(comm, folder, row));
        // Our quadrature is exact for the energy only on straight cells.
        let is_curved = ["-p2", "tet10", "surf", "mobius", "toroid", "sector"].iter().any(|part| mesh.contains(part));
        let tolerance = match (is_loose(mesh, refinements != "0"), quantity.as_str()) {
            (true, _) => 2e-2,
            (false, "energy") if !is_curved => 1e-8,
            (false, _) => 1e-3,
        };
        let deviations = Vec::from_iter(values.iter().map(|found| found / value.parse::<f64>().unwrap() - 1.0));
        println!("deviations {:.1e} and {:.1e}, at most {tolerance:.0e}: {case}", deviations[0], deviations[1]);
        let is_close = deviations.iter().all(|deviation| deviation.abs() <= tolerance);
        if !is_close || counts != [cells, unknowns].map(|count| count.parse::<u64>().unwrap()) {
            misses.push(format!("{case}: {counts:?}, {values:?} for {value}"));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
    rows.len()
}

#[test]
fn gmsh_meshes_give_mfems_values() {
    for ranks in [1, 3] {
        assert_eq!(matched_rows("gmsh-quad16.csv", &in_checkout("data"), ranks), 35);
    }
}

#[test]
fn mfems_meshes_give_mfems_values() {
    let Some(folder) = mfem_meshes() else { return };
    for ranks in [1, 3] {
        assert_eq!(matched_rows("mfem-quad16.csv", &folder, ranks), 158);
    }
}
