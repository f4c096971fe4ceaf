//! Runs every kernel against the host's back end: through OpenCL, and through CUDA if there is a GPU.

use std::collections::BTreeSet;
use std::rc::Rc;

use halogrid_comm::{BrickLayout, Comm, Launch, Layout, Result};
use halogrid_linalg::aggregation::Roots;
use halogrid_linalg::arrays::{ArrayOps, Blocks, ColumnMap, Columns, Sorted};
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::backend::{Device, Memory, Order, Packed, Real, Scaling};
use halogrid_linalg::classify::Thresholds;
use halogrid_linalg::classify::kind::FREE;
use halogrid_linalg::stencil::{Links, Stencil, StencilOperator, for_axes, link_shape, volume};
use halogrid_linalg::{
    Csr, Deferred, Matrix, MatrixFree, Outcome, Preconditioner, Solve, Symmetry, SystemMatrix, Terms,
};

fn gpus() -> Result<Vec<Device>> {
    Ok(Device::cuda(&Comm::alone()).into_iter().chain([Device::opencl(&Comm::alone())?]).collect())
}

/// A seeded number in `0..limit` (SplitMix64's finalizer).
fn random(seed: usize, limit: usize) -> usize {
    let x = (seed as u64).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 33) as usize % limit
}

fn random_vector(seed: usize, count: usize) -> Vec<f64> {
    (0..count).map(|i| random(seed + 31 * i, 2001) as f64 / 1000.0 - 1.0).collect()
}

/// Rows of up to `longest` entries, some empty, and every hundredth thirty times as long.
fn random_matrix(rows: usize, columns: usize, longest: usize) -> Result<Csr> {
    let row = |i: usize| {
        let length = if i % 100 == 7 { 30 * longest } else { random(i, longest + 1) };
        let mut picked = Vec::from_iter((0..length).map(|k| random(1000 * i + k, columns) as u32));
        picked.sort_unstable();
        picked.dedup();
        picked.into_iter().zip(random_vector(i, length))
    };
    Csr::from_rows((0..rows).map(row), columns)
}

/// Runs a generic function on the host and on each GPU, and compares the numbers that it returns.
macro_rules! assert_same {
    ($tolerance:expr, $function:ident $(::<$type:ty>)? ($($argument:expr),*)) => {{
        let expected = $function$(::<$type>)?(&Device::cpu(), $($argument),*)?;
        for gpu in gpus()? {
            let found = $function$(::<$type>)?(&gpu, $($argument),*)?;
            assert_eq!(found.len(), expected.len(), "{}", gpu);
            for (i, (found, expected)) in found.iter().zip(&expected).enumerate() {
                let is_close = (found - expected).abs() <= $tolerance * expected.abs().max(1.0);
                assert!(is_close, "{}: value {i} is {found}, not {expected}", gpu);
            }
        }
    }};
}

mod arrays;
mod factor;
mod multigrid;
mod products;
mod sparse;
mod vectors;

fn flattened(a: &Csr) -> Result<Vec<f64>> {
    let a = a.download()?;
    Ok(a.offsets.iter().chain(&a.columns).map(|&i| f64::from(i)).chain(a.values.to_vec()).collect())
}
