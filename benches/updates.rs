//! A full set-up beside `Setup::update`, for matrices that are on the device already.
#![allow(missing_docs)]

#[path = "../tests/library/amg/models.rs"]
#[expect(dead_code)]
mod models;

use std::cell::LazyCell;
use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode, criterion_group, criterion_main};
use halogrid::linalg::{Matrix, NearNull, SystemMatrix};
use halogrid::{Boundary, Comm, Device, Form, Mesh, Point, Preconditioner, Result, Shape, Solver, Space};

/// A matrix on a cube of side `n`, whose coefficient varies by up to `t`.
fn problem(name: &str, n: usize, t: f64) -> Result<(Matrix, Option<NearNull>)> {
    let (comm, k) = (&Comm::alone(), |x: Point| 1.0 + t * (0.5 + 0.5 * (9.0 * x[0] + 5.0 * x[1] * x[1]).sin()));
    Ok(match name {
        "diffusion" => {
            let space = Space::h1(&Mesh::cuboid(comm, Shape::Hexahedron, [n / 16; 3], [1.0; 3])?.refined(4)?, 1)?;
            (Form::new(&space).grad_grad(k).essential(Boundary::All, 0.0).assemble()?.matrix().clone(), None)
        }
        "elasticity" => {
            let (a, coordinates) = models::elasticity(comm, [3 * n / 8; 3], k)?;
            (a, Some(NearNull::rigid_body(3, &coordinates)))
        }
        _ => (models::transport(comm, (n, 3), |x| k(x) / 10.0, models::vortex)?, None),
    })
}

fn set_ups(criterion: &mut Criterion, device: &Device, n: usize) {
    use Preconditioner::{Amg, Ilut};
    let mut group = criterion.benchmark_group(device.to_string());
    group.sampling_mode(SamplingMode::Flat);
    for (name, kind) in [("diffusion", Amg), ("transport", Amg), ("transport", Ilut), ("elasticity", Amg)] {
        let solver = Solver::new().preconditioner(kind).on(device.clone());
        let both = LazyCell::new(|| [0.1, 1.0].map(|t| problem(name, n, t).unwrap()));
        let matrix = |which: usize| both[which].0.upload(device).unwrap();
        let set_up = |a: Matrix| solver.set_up(&both[0].1.clone().into_iter().fold(a.into(), SystemMatrix::near_null));
        group.bench_function(format!("{name}/{kind}/full"), |timer| {
            timer.iter_batched(|| matrix(1), |a| set_up(a).unwrap(), BatchSize::PerIteration);
        });
        let mut kept = None;
        group.bench_function(format!("{name}/{kind}/update"), |timer| {
            let setup = kept.get_or_insert_with(|| set_up(matrix(0)).unwrap());
            timer.iter_batched(|| matrix(1), |a| setup.update(&a).unwrap(), BatchSize::PerIteration);
        });
    }
    group.finish();
}

fn devices(criterion: &mut Criterion) {
    set_ups(criterion, &Device::cpu(), 48);
    let best = Device::best(&Comm::alone()).unwrap();
    if best.gpu().is_some() {
        set_ups(criterion, &best, 96);
    }
}

criterion_group! {
    name = updates;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_millis(600));
    targets = devices
}
criterion_main!(updates);
