//! Small jobs whose exact answers are known.

use std::path::Path;

use halogrid::io::ResultFile;
use halogrid::{
    Boundary, Cause, Comm, Device, Form, Formula, Grid, Mesh, Output, Point, Result, Shape, Solver, Space, Stencil,
};

/// Each solution lies in its space, so the error is the solver's alone.
const TOLERANCE: f64 = 1e-6;

fn linear([x, y, z]: Point) -> f64 {
    1.0 + x + 2.0 * y - z
}

fn cube(comm: &Comm) -> Result<Mesh> {
    Mesh::cuboid(comm, Shape::Hexahedron, [3; 3], [1.0; 3])?.refined(2)
}

/// Runs each kind of multigrid.
pub(super) fn solve(comm: &Comm, device: &Device) -> Result<()> {
    let (solver, mesh) = (Solver::new().on(device.clone()), cube(comm)?);
    let algebraic = solver.clone().algebraic(true);
    let flux = |[x, y, z]: Point| [1.0 + x, 2.0 * y, -z];
    let formula: Formula = "1 + x + 2*y - z".parse()?;
    let grid = Stencil::new(&Grid::new(comm, [20; 3])?).essential(&formula).assemble()?;
    let h1 = Form::new(&Space::h1(&mesh, 1)?).grad_grad(1.0).essential(Boundary::All, linear).assemble()?;
    let hdiv = Form::new(&Space::hdiv(&mesh, 1)?).div_div(1.0).mass(1.0).source(flux).essential(Boundary::All, flux);
    let hdiv = hdiv.assemble()?;
    for (name, error) in [
        ("multigrid on a grid", solver.solve(&grid).and_then(|(u, _)| u.l2_error(&formula))),
        ("AMG", algebraic.solve(&h1).and_then(|(u, _)| u.l2_error(linear))),
        ("multigrid in H(div)", solver.solve(&hdiv).and_then(|(u, _)| u.l2_error(flux))),
        ("ADS", algebraic.solve(&hdiv).and_then(|(u, _)| u.l2_error(flux))),
    ] {
        let fault = match error {
            Ok(error) if error < TOLERANCE => continue,
            Ok(error) => format!("the answer is off by {error:.1e}"),
            Err(error) => error.to_string(),
        };
        return Err(Cause::Device.error(format!(
            "{name} fails on {device} ({fault}); do not use this device until another version of its driver passes"
        )));
    }
    Ok(())
}

/// Writes a result from all ranks, and reads it.
pub(super) fn store(comm: &Comm, path: &Path) -> Result<String> {
    let mesh = cube(comm)?;
    let u = Space::h1(&mesh, 1)?.interpolate(linear)?;
    Output::new(&mesh).field("u", &u).write(path)?;
    comm.broadcast(|| {
        let file = ResultFile::open(path)?;
        let (points, values) = (file.read::<f64>("mesh/points")?, file.read::<f64>("point_fields/u")?);
        let exact = points.as_chunks().0.iter().copied().map(linear);
        match values.len() == exact.len() && exact.zip(values).all(|(exact, value)| (exact - value).abs() < TOLERANCE) {
            true => Ok("writes a result in this folder, and reads it back".into()),
            false => {
                Err(Cause::Storage.error("a result in this folder reads back wrong; write to another file system"))
            }
        }
    })
}
