//! The steps of a solve on one rank's cores: assembly, the product, set-up and a cycle; and reading a matrix.
#![allow(missing_docs)]

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use halogrid::io::market;
use halogrid::linalg::Precondition;
use halogrid::{
    AsSystem, Boundary, Comm, Device, Form, Formula, Grid, Mesh, Preconditioner, Result, Shape, Solver, Space, Stencil,
    Vector,
};

/// Times the steps of one problem, in unknowns a second, with and without the knowledge of its mesh.
fn time_steps<S: AsSystem>(criterion: &mut Criterion, name: &str, assemble: impl Fn() -> Result<S>) -> Result<()> {
    let (system, mut group) = (assemble()?, criterion.benchmark_group(name));
    let rows = system.as_system().layout.owned_len();
    let (x, mut y) = (Vector::from(vec![1.0; rows]), Vector::from(vec![0.0; rows]));
    group.throughput(Throughput::Elements(rows as u64));
    group.bench_function("assembly", |timer| timer.iter(|| assemble().unwrap()));
    let default = Solver::new().on(Device::cpu());
    let algebraic = default.clone().algebraic(true).preconditioner(Preconditioner::Amg);
    for (method, solver) in [("algebraic", algebraic), ("default", default)] {
        group.bench_function(format!("set-up/{method}"), |timer| timer.iter(|| solver.set_up(&system).unwrap()));
        let mut setup = solver.set_up(&system)?;
        let a = setup.operator();
        group.bench_function(format!("product/{method}"), |timer| timer.iter(|| a.apply(&x, &mut y).unwrap()));
        group.bench_function(format!("cycle/{method}"), |timer| timer.iter(|| setup.apply(&x, &mut y).unwrap()));
    }
    group.finish();
    Ok(())
}

fn grid(criterion: &mut Criterion) -> Result<()> {
    let grid = Grid::new(&Comm::alone(), [64; 3])?;
    let k: Formula = "exp(3*sin(7*x+1)*sin(11*y+2)*sin(13*z+3))".parse()?;
    time_steps(criterion, "grid", || Stencil::new(&grid).coefficient(&k).source(1.0).assemble())
}

fn poisson(criterion: &mut Criterion) -> Result<()> {
    let mesh = Mesh::cuboid(&Comm::alone(), Shape::Tetrahedron, [6; 3], [1.0; 3])?.refined(3)?;
    let form = Form::new(&Space::h1(&mesh, 1)?).grad_grad(1.0).source(1.0);
    let form = form.essential(Boundary::All, 0.0);
    time_steps(criterion, "poisson", || form.assemble())
}

fn hdiv(criterion: &mut Criterion) -> Result<()> {
    let mesh = Mesh::cuboid(&Comm::alone(), Shape::Hexahedron, [2; 3], [1.0; 3])?.refined(4)?;
    let form = Form::new(&Space::hdiv(&mesh, 1)?).div_div(1.0).mass(1.0);
    let form = form.source([1.0; 3]).essential(Boundary::All, 0.0);
    time_steps(criterion, "hdiv", || form.assemble())
}

/// Matrix Market in bytes a second, with short values and with values of 17 digits.
fn reading(criterion: &mut Criterion) -> Result<()> {
    let (grid, file) = (Grid::new(&Comm::alone(), [64; 3])?, tempfile::NamedTempFile::new().unwrap());
    let mut group = criterion.benchmark_group("reading");
    for (name, k) in [("short", "1"), ("long", "exp(x + y * z)")] {
        let matrix = Stencil::new(&grid).coefficient(&k.parse::<Formula>()?).assemble()?.matrix()?;
        market::write_system(file.path(), &matrix, 1, [None; 2])?;
        group.throughput(Throughput::BytesDecimal(file.path().metadata().unwrap().len()));
        group.bench_function(name, |timer| timer.iter(|| market::read_system(file.path()).unwrap()));
    }
    group.finish();
    Ok(())
}

fn problems(criterion: &mut Criterion) {
    for problem in [grid, poisson, hdiv, reading] {
        problem(criterion).unwrap();
    }
}

criterion_group! {
    name = steps;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_secs(1));
    targets = problems
}
criterion_main!(steps);
