//! The cycles themselves: on every device, and from a reused set-up.

use std::sync::Arc;

use halogrid_comm::{Comm, Result};
use halogrid_linalg::backend::Device;
use halogrid_linalg::multigrid::{Amg, AmgKind, LevelMatrix};
use halogrid_linalg::{Matrix, NearNull, Vector};

use super::iterations;
use super::models::{arrow, elasticity, transport, vortex};
use crate::on_ranks;

/// A matrix of each kind, whose coefficient is rough enough that no two entries tie.
fn each_kind(comm: &Comm, k: impl Fn([f64; 3]) -> f64 + Sync) -> Result<[(AmgKind, Matrix); 3]> {
    let k = |x: [f64; 3]| k(x) * (2.0 + (71.0 * x[0] + 113.0 * x[1] * x[1] + 37.0 * x[2]).sin());
    let (solid, coordinates) = elasticity(comm, [12, 5, 5], k)?;
    Ok([
        (AmgKind::Symmetric, transport(comm, (16, 3), k, |_| [0.0; 3])?),
        (AmgKind::Nonsymmetric, transport(comm, (60, 2), |x| 0.1 * k(x), vortex)?),
        (AmgKind::Blocks(Arc::new(NearNull::rigid_body(3, &coordinates))), solid),
    ])
}

fn wave(x: [f64; 3]) -> f64 {
    1.5 + 0.5 * (9.0 * x[0] + 5.0 * x[1]).sin()
}

/// Sets up for each matrix in turn, and applies the last cycle to a vector.
fn applied(on: &Device, kind: &AmgKind, matrices: &[&Matrix]) -> Result<Vec<f32>> {
    let b = Vec::from_iter(matrices[0].row_layout().owned().map(|i| 1.0 + (i as f32).sin()));
    let (mut amg, b) = (Amg::new(kind.clone(), matrices.len() > 1), Vector::upload(on, &b)?);
    let mut x = Vector::zeros(on, b.len())?;
    for a in matrices {
        a.comm().together(|| amg.set_up(&LevelMatrix::new(&a.upload(on)?, 1)?)?.apply(&b, &mut x))?;
    }
    x.download()
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32], tolerance: f32) {
    let largest = expected.iter().fold(0.0, |top, value| value.abs().max(top));
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        assert!((found - expected).abs() <= tolerance * largest, "{found} is not {expected}");
    }
}

/// Each rank has a device of its own.
fn gpus() -> Result<Vec<Device>> {
    Ok(Device::cuda(&Comm::alone()).into_iter().chain([Device::opencl(&Comm::alone())?]).collect())
}

/// With a million entries, most of them weak, the smoother takes only the strong part.
#[test]
fn an_inexact_smoother_converges_and_is_the_same_on_a_gpu() {
    let k = |x: [f64; 3]| 10_f64.powf((7100.0 * x[0] + 11300.0 * x[1] * x[1] + 3700.0 * x[2] * x[0]).sin());
    for ranks in [1, 3] {
        on_ranks(ranks, |comm| {
            let (a, kind) = (transport(comm, (54, 3), k, |_| [0.0; 3])?, AmgKind::Symmetric);
            let count = iterations(kind.clone(), &a)?;
            assert!(count <= 16, "{count} iterations on {ranks} ranks");
            let on_host = applied(&Device::cpu(), &kind, &[&a])?;
            gpus()?.iter().try_for_each(|gpu| applied(gpu, &kind, &[&a]).map(|x| assert_near(&x, &on_host, 1e-3)))
        });
    }
}

#[test]
fn a_gpu_builds_and_refreshes_the_hosts_cycles_and_keeps_its_memory_flat() {
    on_ranks(3, |comm| {
        for gpu in gpus()? {
            for ((kind, old), (_, new)) in each_kind(comm, |_| 1.0)?.iter().zip(&each_kind(comm, wave)?) {
                let found = applied(&gpu, kind, &[old, new, new])?;
                assert_near(&found, &applied(&Device::cpu(), kind, &[old, new])?, 1e-3);
                let peak = gpu.gpu().map(|gpu| gpu.peak_bytes());
                assert!(applied(&gpu, kind, &[old, new, old, new, new])? == found);
                assert_eq!(gpu.gpu().map(|gpu| gpu.peak_bytes()), peak);
            }
        }
        Ok(())
    });
}

#[test]
fn a_gpu_takes_a_dense_row_and_column() {
    on_ranks(1, |comm| {
        let a = arrow(comm, 6000, 100.0)?;
        for kind in [AmgKind::Nonsymmetric, AmgKind::Blocks(Arc::new(NearNull::constants(1)))] {
            for gpu in gpus()? {
                assert_near(&applied(&gpu, &kind, &[&a, &a])?, &applied(&Device::cpu(), &kind, &[&a])?, 1e-2);
            }
        }
        Ok(())
    });
}

#[test]
fn transfers_are_kept_until_the_strong_entries_change() {
    for ranks in [1, 4] {
        on_ranks(ranks, |comm| {
            let jump = |x: [f64; 3]| if x[0] + x[1] < 0.9 { 1e4 } else { 1.0 };
            let changes = each_kind(comm, wave)?.into_iter().zip(each_kind(comm, jump)?);
            for ((kind, old), ((_, mild), (_, wild))) in each_kind(comm, |_| 1.0)?.iter().zip(changes) {
                let after = |matrices: &[&Matrix]| applied(&Device::cpu(), kind, matrices);
                // The way back leaves no trace of the values between.
                assert_near(&after(&[old, &mild, old])?, &after(&[old])?, 1e-4);
                assert!(comm.max(f64::from(after(&[old, &mild])? != after(&[&mild, &mild])?))? > 0.0);
                assert_near(&after(&[old, &wild])?, &after(&[&wild, &wild])?, 1e-4);
            }
            Ok(())
        });
    }
}
