//! A full set-up of each kind of AMG beside one for new values, on the CPU and on a GPU.
#![allow(missing_docs)]

#[path = "../tests/library/amg/models.rs"]
#[expect(dead_code)]
mod models;

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use halogrid_comm::{Comm, Result};
use halogrid_gpu::Gpu;
use halogrid_linalg::backend::Backend;
use halogrid_linalg::probe::{AmgKind, Cycles};
use halogrid_linalg::{Cpu, Matrix, NearNull};

/// A matrix on a cube of side `n`, whose coefficient varies by up to `t`.
fn problem<B: Backend>(on: &B, name: &str, n: usize, t: f64) -> Result<(AmgKind, Matrix<B>)> {
    let (comm, k) = (&Comm::alone(), |x: [f64; 3]| 1.0 + t * (0.5 + 0.5 * (9.0 * x[0] + 5.0 * x[1] * x[1]).sin()));
    let (kind, a) = match name {
        "diffusion" => (AmgKind::Symmetric, models::transport(comm, (n, 3), k, |_| [0.0; 3])?),
        "transport" => (AmgKind::Nonsymmetric, models::transport(comm, (n, 3), |x| k(x) / 10.0, models::vortex)?),
        _ => {
            let (a, coordinates) = models::elasticity(comm, [3 * n / 8; 3], k)?;
            (AmgKind::Blocks(Arc::new(NearNull::rigid_body(3, &coordinates))), a)
        }
    };
    Ok((kind, a.upload(on)?))
}

fn set_ups<B: Backend>(criterion: &mut Criterion, device: &str, on: &B, n: usize) {
    let mut group = criterion.benchmark_group(device);
    group.sampling_mode(SamplingMode::Flat);
    for name in ["diffusion", "transport", "elasticity"] {
        let both = LazyCell::new(|| [0.1, 1.0].map(|t| problem(on, name, n, t).unwrap()));
        for (step, keeps) in [("full", false), ("update", true)] {
            group.bench_function(format!("{name}/{step}"), |timer| {
                let [(kind, old), (_, new)] = &*both;
                let mut cycles = Cycles::new(kind.clone(), keeps);
                drop(cycles.set_up(old).unwrap());
                timer.iter(|| cycles.set_up(new).unwrap());
            });
        }
    }
    group.finish();
}

fn devices(criterion: &mut Criterion) {
    set_ups(criterion, "cpu", &Cpu, 48);
    if let Ok(gpu) = Gpu::cuda(0).or_else(|_| Gpu::opencl(0, false)) {
        set_ups(criterion, "gpu", &gpu, 128);
    }
}

criterion_group! {
    name = amg;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_secs(1));
    targets = devices
}
criterion_main!(amg);
