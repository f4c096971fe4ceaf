//! AMG takes the iterations of one rank, however a caller's rows are dealt out.

use halogrid::{Arrays, Choice, Comm, Device, Preconditioner, Solver, SparseMatrix};
use halogrid_comm::Result;
use halogrid_linalg::Matrix;

use super::models::{elasticity, transport, vortex};
use crate::on_ranks;

/// The rank of a node, among so many ranks.
type Deal = fn(usize, usize) -> usize;

fn random(node: usize, limit: usize) -> usize {
    fastrand::Rng::with_seed(node as u64).usize(..limit)
}

const DEALS: [(&str, Deal); 6] = [
    ("round robin", |node, ranks| node % ranks),
    ("runs of 2", |node, ranks| node / 2 % ranks),
    ("runs of 5", |node, ranks| node / 5 % ranks),
    ("at random", random),
    ("at random, with an empty rank", |node, ranks| random(node, ranks).max(1)),
    ("a tenth at random", |node, ranks| if random(node, 10) == 0 { 1 + node % (ranks - 1) } else { 0 }),
];

/// A matrix that every rank has whole, with the positions of its nodes if it is of a solid.
struct Whole(Matrix, Option<Vec<f64>>);

impl Whole {
    /// The iterations for it and then, as new values, for a multiple of it with a larger diagonal. The solution
    /// is checked against one that was chosen beforehand.
    fn iterations(&self, comm: &Comm, deal: Deal, device: Choice) -> Result<[usize; 2]> {
        let Self(a, coordinates) = self;
        let (size, block) = (a.row_layout().owned_len(), if coordinates.is_some() { 3 } else { 1 });
        let owner = |row: &usize| if comm.size() == 1 { 0 } else { deal(row / block, comm.size()) };
        let mut order = Vec::from_iter(0..size);
        order.sort_by_cached_key(owner);
        let mut ids = vec![0; size];
        order.iter().zip(0_u32..).for_each(|(&row, id)| ids[row] = id);
        order.retain(|row| owner(row) == comm.rank());

        let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for &row in &order {
            columns.extend(a.row(row).map(|(column, _)| ids[column as usize]));
            values.extend(a.row(row).map(|(_, value)| value));
            offsets.push(values.len() as u32);
        }
        let mut matrix = SparseMatrix::new(comm, Arrays::csr(&offsets, &columns, &values).block_size(block))?;
        if let Some(coordinates) = coordinates {
            matrix = matrix.rigid_body(&Vec::from_iter(order.iter().map(|&row| coordinates[row])))?;
        }
        let solver =
            Solver::new().preconditioner(Preconditioner::Amg).rtol(1e-9).on(Device::open_numbered(device, comm, 0)?);
        let mut setup = solver.set_up(&matrix)?;
        let exact = Vec::from_iter(order.iter().map(|&row| 1.0 + row as f64 / size as f64));
        let mut counts = [0; 2];
        for (step, count) in counts.iter_mut().enumerate() {
            if step > 0 {
                let entries = order.iter().flat_map(|&row| a.row(row).map(move |entry| (row as u64, entry)));
                let new = entries.map(|(row, (column, value))| if row == column { 3.001 * value } else { 3.0 * value });
                matrix.set_values(&Vec::from_iter(new))?;
                setup.update(&matrix)?;
            }
            let (x, report) = setup.solve(&matrix.times(&exact)?)?;
            assert!(x.iter().zip(&exact).all(|(x, exact)| (x - exact).abs() < 1e-4));
            *count = report.iterations;
        }
        Ok(counts)
    }
}

fn compare(name: &str, make: impl Fn(&Comm) -> Result<Whole> + Sync, deals: &[(&str, Deal)], device: Choice) {
    let count = |ranks, deal| on_ranks(ranks, |comm| make(&Comm::alone())?.iterations(comm, deal, device));
    // On one rank, the first solve on a grid may begin with a trial of structured multigrid.
    let [_, alone] = count(1, random);
    for (&(how, deal), ranks) in deals.iter().zip([2, 3, 2, 5, 3, 2]) {
        let dealt = count(ranks, deal);
        println!("{name}, {how} on {ranks} ranks: {dealt:?} against {alone}");
        assert!(dealt.iter().all(|&count| count <= alone + 3), "{name}, {how}: {dealt:?} against {alone}");
    }
}

fn islands(x: [f64; 3]) -> f64 {
    if x.iter().all(|x| (2.7 * x).fract() < 0.6) { 100.0 } else { 1.0 }
}

fn diffusion(comm: &Comm, grid: (usize, usize)) -> Result<Whole> {
    Ok(Whole(transport(comm, grid, islands, |_| [0.0; 3])?, None))
}

fn solid(comm: &Comm, side: usize) -> Result<Whole> {
    elasticity(comm, [side; 3], |_| 1.0).map(|(a, coordinates)| Whole(a, Some(coordinates)))
}

#[test]
fn diffusion_keeps_its_iterations() {
    compare("square", |comm| diffusion(comm, (81, 2)), &DEALS, Choice::Cpu);
    compare("cube", |comm| diffusion(comm, (17, 3)), &DEALS, Choice::Cpu);
}

#[test]
fn convection_keeps_its_iterations() {
    compare("vortex", |comm| Ok(Whole(transport(comm, (71, 2), |_| 0.1, vortex)?, None)), &DEALS, Choice::Cpu);
}

#[test]
fn elasticity_keeps_its_iterations() {
    compare("solid", |comm| solid(comm, 7), &DEALS, Choice::Cpu);
}

#[test]
fn the_kernels_take_aggregates_that_span_ranks() {
    compare("square", |comm| diffusion(comm, (41, 2)), &DEALS[..1], Choice::OpenCl);
    compare("solid", |comm| solid(comm, 5), &DEALS[..1], Choice::OpenCl);
}
