//! Model matrices for AMG, in slabs over the ranks. The last of several ranks owns nothing.

use std::array::from_fn;

use halogrid_comm::{Comm, Layout, Result};
use halogrid_linalg::Matrix;

/// Calls `fill(global row, entries)` for the rows of `nodes` nodes.
fn matrix(
    comm: &Comm,
    nodes: usize,
    block: usize,
    fill: impl Fn(usize, &mut Vec<(u64, f64)>) + Sync,
) -> Result<Matrix> {
    let workers = (comm.size() - 1).max(1);
    let start = |rank: usize| block * (nodes * rank.min(workers) / workers);
    let first = start(comm.rank());
    let rows = Layout::new(comm, start(comm.rank() + 1) - first)?;
    Matrix::from_fn(&rows, &rows, |row, entries| fill(first + row, entries))
}

fn point(index: usize, shape: [usize; 3]) -> [usize; 3] {
    [index % shape[0], index / shape[0] % shape[1], index / (shape[0] * shape[1])]
}

/// Upwind differences of `−div(k grad u) + v · grad u` with unit spacing and `u = 0` around, on a square
/// or a cube of side `n`. `k` and `v` take points of the unit cube. Zeros are not stored.
pub(crate) fn transport(
    comm: &Comm,
    (n, dimension): (usize, usize),
    k: impl Fn([f64; 3]) -> f64 + Sync,
    v: impl Fn([f64; 3]) -> [f64; 3] + Sync,
) -> Result<Matrix> {
    matrix(comm, n.pow(dimension as u32), 1, |i, entries| {
        let at = point(i, [n; 3]);
        let position = |axis, by: f64| from_fn(|d| (at[d] as f64 + 1.0 + by * f64::from(d == axis)) / (n + 1) as f64);
        let velocity = v(position(0, 0.0));
        for (axis, side) in (0..dimension).flat_map(|axis| [(axis, -1), (axis, 1)]) {
            let weight = k(position(axis, 0.5 * side as f64)) + f64::max(-side as f64 * velocity[axis], 0.0);
            entries.push((i as u64, weight));
            if weight > 0.0 && (0..n as i64).contains(&(at[axis] as i64 + side)) {
                entries.push(((i as i64 + side * n.pow(axis as u32) as i64) as u64, -weight));
            }
        }
    })
}

/// A flow around the middle of the unit square, with a top speed of one.
pub(crate) fn vortex([x, y, _]: [f64; 3]) -> [f64; 3] {
    [4.0 * x * (1.0 - x) * (2.0 * y - 1.0), 4.0 * y * (1.0 - y) * (1.0 - 2.0 * x), 0.0]
}

/// Linear elasticity with Poisson's ratio 0.3 on a box of trilinear unit cubes, clamped at `x = 0`, and
/// the positions of the free nodes. Young's modulus takes a cell's middle, scaled to the unit cube.
pub(crate) fn elasticity(
    comm: &Comm,
    cells: [usize; 3],
    young: impl Fn([f64; 3]) -> f64 + Sync,
) -> Result<(Matrix, Vec<f64>)> {
    let (lambda, mu) = (0.3 / (1.3 * 0.4), 1.0 / 2.6);
    // ∫ ∂ᵢφ_a ∂ⱼφ_b over a cube is a product of integrals along its axes.
    let integral = |a: usize, i: usize, b: usize, j: usize| -> f64 {
        let slope = |corner: usize, axis: usize| 2.0 * (corner >> axis & 1) as f64 - 1.0;
        let along = |axis| match (axis == i, axis == j) {
            (true, true) => slope(a, axis) * slope(b, axis),
            (true, false) => slope(a, axis) / 2.0,
            (false, true) => slope(b, axis) / 2.0,
            (false, false) => (3.0 + slope(a, axis) * slope(b, axis)) / 12.0,
        };
        (0..3).map(along).product()
    };
    let stiffness: [[f64; 24]; 24] = from_fn(|row| {
        from_fn(|column| {
            let (a, i, b, j) = (row / 3, row % 3, column / 3, column % 3);
            let laplacian: f64 = (0..3).map(|d| integral(a, d, b, d)).sum();
            lambda * integral(a, i, b, j) + mu * (integral(a, j, b, i) + f64::from(i == j) * laplacian)
        })
    });

    let shape = [cells[0], cells[1] + 1, cells[2] + 1];
    let position = |node| from_fn::<_, 3, _>(|d| point(node, shape)[d] + usize::from(d == 0));
    let a = matrix(comm, shape.iter().product(), 3, |row, entries| {
        for a in 0..8 {
            let cell: [_; 3] = from_fn(|d| position(row / 3)[d].wrapping_sub(a >> d & 1));
            if (0..3).any(|d| cell[d] >= cells[d]) {
                continue;
            }
            let modulus = young(from_fn(|d| (cell[d] as f64 + 0.5) / cells[d] as f64));
            for (column, value) in stiffness[3 * a + row % 3].iter().enumerate() {
                if let [x @ (1..), y, z] = from_fn(|d| cell[d] + ((column / 3) >> d & 1)) {
                    let node = x - 1 + shape[0] * (y + shape[1] * z);
                    entries.push(((3 * node + column % 3) as u64, modulus * value));
                }
            }
        }
    })?;
    let coordinates = a.row_layout().owned().map(|row| position(row as usize / 3)[row as usize % 3] as f64).collect();
    Ok((a, coordinates))
}

/// A chain with links of strength `along`, whose first row is a hub with a link of one to all others.
pub(crate) fn arrow(comm: &Comm, rows: usize, along: f64) -> Result<Matrix> {
    matrix(comm, rows, 1, |i, entries| {
        let mut link = |j: usize, weight: f64| entries.extend([(i as u64, 1.01 * weight), (j as u64, -weight)]);
        if i == 0 {
            return (1..rows).for_each(|j| link(j, 1.0));
        }
        link(0, 1.0);
        [i - 1, i + 1].into_iter().filter(|j| (1..rows).contains(j)).for_each(|j| link(j, along));
    })
}

/// Nearly the Laplacian of a graph with no geometry, in which `i` is linked to `c i` and `i / c` modulo
/// the prime 20,011 for `factors` values of `c`.
pub(crate) fn expander(comm: &Comm, factors: usize) -> Result<Matrix> {
    const PRIME: usize = 20_011;
    let inverse = |c: usize| (1..PRIME).find(|x| x * c % PRIME == 1);
    let factors =
        Vec::from_iter((0..factors).map(|k| 101 + 997 * k * k).flat_map(|c| inverse(c).into_iter().chain([c])));
    matrix(comm, PRIME, 1, |i, entries| {
        entries.extend(factors.iter().flat_map(|c| [(i as u64, 1.001), ((i * c % PRIME) as u64, -1.0)]));
    })
}
