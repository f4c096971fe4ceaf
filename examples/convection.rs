//! A matrix from one's own arrays, solved by GMRES with threshold ILU after AMD, and then again with
//! new values. It is upwind convection-diffusion in a cube, with a flow that goes round its axis.
//!
//!     cargo run --release --example convection [-- POINTS_A_SIDE [FILE.mtx]]

use halogrid::{Arrays, Comm, Error, Method, Ordering, Preconditioner, Result, Solver, SparseMatrix};

/// The offsets, columns and values for `n³` points. `peclet` is the cell Péclet number at top speed.
fn upwind(n: usize, peclet: f64) -> (Vec<usize>, Vec<usize>, Vec<f64>) {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    let strides = [1, n, n * n];
    for row in 0..n.pow(3) {
        let point = strides.map(|stride| row / stride % n);
        let [x, y, _] = point.map(|index| 2.0 * (index + 1) as f64 / (n + 1) as f64 - 1.0);
        let flow = [y * (1.0 - x * x), -x * (1.0 - y * y), 0.0].map(|speed| peclet * speed);
        let mut entries = vec![(row, 6.0 + flow.map(f64::abs).iter().sum::<f64>())];
        for ((index, stride), speed) in point.into_iter().zip(strides).zip(flow) {
            entries.extend((index > 0).then(|| (row - stride, -1.0 - speed.max(0.0))));
            entries.extend((index + 1 < n).then(|| (row + stride, -1.0 + speed.min(0.0))));
        }
        columns.extend(entries.iter().map(|entry| entry.0));
        values.extend(entries.iter().map(|entry| entry.1));
        offsets.push(values.len());
    }
    (offsets, columns, values)
}

fn main() -> Result<()> {
    let world = Comm::world()?;
    let mut arguments = std::env::args().skip(1);
    let n = arguments.next().map_or(Ok(30), |n| n.parse()).map_err(|error| Error::Input(format!("{error}")))?;
    // Rank 0 gives all rows, and they are spread for it.
    let n = if world.rank() == 0 { n } else { 0 };

    let (offsets, columns, values) = upwind(n, 10.0);
    let mut a = SparseMatrix::new(&world, Arrays::csr(&offsets, &columns, &values))?;
    if let Some(path) = arguments.next() {
        a.write(path, None)?;
    }

    let solver = Solver::new().ordering(Ordering::Amd).preconditioner(Preconditioner::Ilut).fill_limit(2.0);
    let mut setup = solver.method(Method::Gmres).set_up(&a)?;
    let b = vec![1.0; n.pow(3)];
    let (_, report) = setup.solve(&b)?;
    world.on_root(|| println!("{report}\n"));

    // A faster flow keeps the ordering, the pattern of the factors and their schedule.
    a.set_values(&upwind(n, 12.0).2)?;
    setup.update(&a)?;
    let (x, report) = setup.solve(&b)?;
    let residual = a.times(&x)?.iter().zip(&b).fold(0.0, |largest, (ax, b)| f64::max(largest, (b - ax).abs()));
    world.on_root(|| println!("{report}\nlargest residual {residual:e}"));
    Ok(())
}
