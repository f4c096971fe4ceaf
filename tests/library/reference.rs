//! MFEM's values, with the library's own quadrature.

use std::f64::consts::PI;
use std::path::Path;

use halogrid::{Boundary, Coefficient, Comm, Form, Mesh, Point, Result, Solver, Space};

use crate::common::{assert_close, in_checkout, is_supported, mfem_meshes, reference_rows};
use crate::{on_ranks, refusal};

/// Solves the problem of a row with both solvers. Returns its cells, unknowns and values.
fn solve(comm: &Comm, folder: &Path, row: &[String; 11]) -> Result<([u64; 2], Vec<f64>)> {
    let [problem, mesh, order, refinements, options, _, _, quantity, ..] = row;
    let mesh = Mesh::read(comm, folder.join(mesh))?.refined(refinements.parse().unwrap())?;
    let (order, is_solid) = (order.parse().unwrap(), mesh.dimension() == 3);
    let frequency = options.split(' ').find_map(|option| option.strip_prefix("freq="));
    let k = PI * frequency.map_or(1.0, |frequency| frequency.parse().unwrap());

    let wave = |[x, y, z]: Point| (k * x).sin() * (k * y).sin() * if is_solid { (k * z).sin() } else { 1.0 };
    let flux = |[x, y, _]: Point| [(k * x).cos() * (k * y).sin(), (k * y).cos() * (k * x).sin(), 0.0];
    let electric = |[x, y, z]: Point| if is_solid { [y, z, x] } else { [y, x, 0.0] }.map(|t| (k * t).sin());
    let (form, exact): (_, Coefficient) = match (problem.as_str(), quantity.as_str()) {
        ("poisson", "energy") => (Form::new(&Space::h1(&mesh, order)?).grad_grad(1.0).source(1.0), 0.0.into()),
        ("poisson", _) => {
            let factor = mesh.dimension() as f64 * k * k;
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

/// Checks that each row is matched or, on a mesh that is not supported, refused. Counts the former.
fn matched_rows(table: &str, folder: &Path, ranks: usize) -> usize {
    let (rows, others): (Vec<_>, _) = reference_rows(table).into_iter().partition(|row| is_supported(&row[1]));
    for row in &others {
        let message = refusal(ranks, |comm| solve(comm, folder, row));
        assert!(message.contains("not supported"), "{message}");
    }
    for row in &rows {
        let [_, mesh, _, refinements, _, cells, unknowns, quantity, value, ..] = row;
        let case = format!("{} on {ranks} ranks", row[..8].join(","));
        let (counts, values) = on_ranks(ranks, |comm| solve(comm, folder, row));
        assert_eq!(counts, [cells, unknowns].map(|count| count.parse::<u64>().unwrap()), "{case}");
        // Refining this mesh's tetrahedra meets ties between their diagonals.
        let has_ties = mesh == "fichera-mixed.mesh" && refinements != "0";
        let tolerance = match (has_ties, quantity.as_str()) {
            (true, _) => 2e-2,
            (false, "energy") => 1e-8,
            (false, _) => 1e-3,
        };
        values.iter().for_each(|&found| assert_close(found, value.parse().unwrap(), tolerance, &case));
    }
    rows.len()
}

#[test]
fn gmsh_meshes_give_mfems_values() {
    for ranks in [1, 3] {
        assert_eq!(matched_rows("gmsh-quad16.csv", &in_checkout("data"), ranks), 30);
    }
}

#[test]
fn mfems_meshes_give_mfems_values() {
    let Some(folder) = mfem_meshes() else { return };
    for ranks in [1, 3] {
        assert_eq!(matched_rows("mfem-quad16.csv", &folder, ranks), 101);
    }
}
