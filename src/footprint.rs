//! The least memory that a solve takes, known before anything is refined or assembled.

use halogrid_comm::{Comm, Layout, Result, ensure_input};
use halogrid_mesh::{Grid, Mesh, Shape};

use crate::{Device, WeakForm};

/// A lower bound is this share of a measured peak. A job that fits must never be refused, and one
/// that runs out of memory later still gets a clear error.
const CERTAIN_SHARE: f64 = 0.7;

/// The most unknowns of a small job.
const FEW_UNKNOWNS: f64 = 4e6;

/// A value and its column.
const ENTRY_BYTES: f64 = 12.0;

/// What the vectors of any method take for each unknown, at the least.
const VECTOR_BYTES: f64 = 48.0;

/// What a typed form takes for each unknown, and for each entry of its Jacobian.
const FORM_ROW_BYTES: f64 = 800.0;
const FORM_ENTRY_BYTES: f64 = 34.0;

/// A lower bound on the memory of a solve, by which a job that cannot fit is refused before it refines or assembles.
///
/// It takes the bytes for each unknown from the lowest order, as higher orders take more.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// On all ranks. Those of a mesh are counted from its cells, as if it had no boundary.
    unknowns: f64,
    /// The bytes for each unknown: if the solver knows the mesh, and if it has the matrix alone.
    costs: [f64; 2],
}

/// From the peak on an H100 with matrices that are not coded. The CPU takes 0.75 to 1.3 times as much.
fn measured(peak: f64) -> f64 {
    CERTAIN_SHARE * peak
}

/// The vectors, and a matrix with this many entries in a row.
fn bare(row: f64) -> f64 {
    VECTOR_BYTES + ENTRY_BYTES * row
}

impl Footprint {
    /// Finite differences.
    pub fn stencil(grid: &Grid, is_uniform: bool) -> Self {
        let assembled = measured(235.0);
        // Its arrays are known: four vectors in fp64, four in fp32, and the links and diagonal.
        let matrix_free = 48.0 + if is_uniform { 0.0 } else { 44.0 };
        Self { unknowns: grid.layout().global_len() as f64, costs: [matrix_free, assembled] }
    }

    /// Diffusion in H1, after `mesh` is refined `times` times.
    pub fn h1(mesh: &Mesh, times: usize, order: usize) -> Result<Self> {
        Self::on_mesh(mesh, times, order, |shape| match shape {
            Shape::Hexahedron => (1.0, [measured(945.0); 2]),
            _ => (1.0 / 6.0, [measured(795.0); 2]),
        })
    }

    /// The grad-div problem in H(div), after `mesh` is refined `times` times.
    pub fn hdiv(mesh: &Mesh, times: usize, order: usize) -> Result<Self> {
        Self::on_mesh(mesh, times, order, |shape| match shape {
            Shape::Hexahedron => (3.0, [490.0, 1280.0].map(measured)),
            // A tetrahedron has p (p + 1)² / 2 unknowns.
            _ => {
                let density = 0.5 * (1.0 + 1.0 / order as f64).powi(2);
                (density, [400.0, 1040.0].map(measured))
            }
        })
    }

    /// A typed form, after its mesh is refined `times` times. Collective.
    pub fn form(form: &WeakForm, times: usize, is_transient: bool) -> Result<Self> {
        let [rows, entries] = form.jacobian_size(is_transient)?;
        let growth = ((times * form.mesh().dimension()) as f64).exp2();
        let cost = measured(FORM_ROW_BYTES + FORM_ENTRY_BYTES * entries / rows);
        Ok(Self { unknowns: growth * rows, costs: [cost; 2] })
    }

    /// The same problem without its matrix.
    pub fn matrix_free(self) -> Self {
        Self { costs: [bare(0.0); 2], ..self }
    }

    /// Any assembled system.
    pub(crate) fn matrix(rows: u64, entries: f64) -> Self {
        Self { unknowns: rows as f64, costs: [bare(entries / rows.max(1) as f64); 2] }
    }

    /// `solid` gives the unknowns of a cell over `order³`, and their costs. Mixed cells count as
    /// tetrahedra and plane ones as triangles, which take least.
    fn on_mesh(mesh: &Mesh, times: usize, order: usize, solid: impl Fn(Shape) -> (f64, [f64; 2])) -> Result<Self> {
        let mut cells = 0..mesh.cells().layout().owned_len();
        let are_hexahedra = cells.all(|cell| mesh.shape(cell) == Shape::Hexahedron);
        let (density, costs) = match mesh.comm().all_reduce(are_hexahedra, |a, b| a && b)? {
            _ if mesh.dimension() < 3 => (0.5, [bare(5.0); 2]),
            true => solid(Shape::Hexahedron),
            false => solid(Shape::Tetrahedron),
        };
        let growth = (order as f64 * (times as f64).exp2()).powi(mesh.dimension() as i32);
        Ok(Self { unknowns: density * growth * mesh.cell_count() as f64, costs })
    }

    /// Whether it is assembled in a second or two and fits the host, so that it can be left to a GPU to refuse it.
    /// Collective.
    pub fn is_small(&self, comm: &Comm) -> bool {
        self.unknowns <= FEW_UNKNOWNS && self.ensure_room(comm, &Device::cpu(), true).is_ok()
    }

    /// Refuses, on all ranks, a solve that `device` cannot hold. `is_algebraic` is that of
    /// [`Solver::algebraic`](crate::Solver::algebraic).
    pub fn ensure_room(&self, comm: &Comm, device: &Device, is_algebraic: bool) -> Result<()> {
        let ranks = comm.size() as f64;
        // No memory would help, and the mesh or the space names the limit.
        if self.unknowns / ranks > Layout::MAX_OWNED as f64 {
            return Ok(());
        }
        let job = format!("solving for {:.1e} unknowns", self.unknowns);
        let Some(gpu) = device.gpu() else {
            let bytes = self.bytes(is_algebraic) / ranks;
            return comm.ensure_memory(bytes, &format!("{job} on the CPU"));
        };
        comm.together(|| {
            let sharers = sharers(gpu.uuid(), &comm.all_gather(vec![gpu.uuid()])?);
            let needed = self.bytes(is_algebraic) / ranks * sharers as f64;
            let memory = gpu.memory_bytes() as f64;
            ensure_input!(
                needed <= memory,
                "{job} needs at least {:.1} GB of memory on {device}, which has {:.1} GB{}; solve \
                 a smaller problem, use more GPUs, or use --device cpu",
                needed / 1e9,
                memory / 1e9,
                if sharers > 1 { format!(" for {sharers} ranks") } else { String::new() }
            );
            Ok(())
        })
    }

    fn bytes(&self, is_algebraic: bool) -> f64 {
        let [mesh_aware, algebraic] = self.costs;
        self.unknowns * if is_algebraic { algebraic } else { mesh_aware }
    }
}

/// How many of `all` ranks use this GPU. One that tells no identity is taken to serve one rank.
fn sharers<T: PartialEq>(own: Option<T>, all: &[Option<T>]) -> usize {
    if own.is_none() { 1 } else { all.iter().filter(|&other| *other == own).count() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Space;

    const GIB: f64 = (1 << 30) as f64;

    #[test]
    fn the_largest_jobs_fit_a_large_machine_and_not_a_small_one() -> Result<()> {
        let comm = Comm::alone();
        let fichera = Mesh::parse(&comm, "fichera", include_bytes!("../data/fichera.mesh"))?;
        let grid = |n| Grid::new(&comm, [n; 3]).map(|grid| Footprint::stencil(&grid, true));
        let hdiv = Footprint::hdiv(&fichera, 7, 1)?;
        for (job, is_algebraic) in [(grid(1024)?, false), (grid(512)?, true), (hdiv, false), (hdiv, true)] {
            assert!((12.0 * GIB..85e9).contains(&job.bytes(is_algebraic)), "{job:?}");
        }
        assert!(grid(1024)?.bytes(true) > 85e9 && grid(1250)?.bytes(false) > 85e9);
        Ok(())
    }

    #[test]
    fn ten_million_hexahedra_are_not_refused_eight_gigabytes() -> Result<()> {
        let coarse = Mesh::cuboid(&Comm::alone(), Shape::Hexahedron, [27; 3], [1.0; 3])?;
        assert!((5e9..8e9).contains(&Footprint::h1(&coarse, 3, 1)?.bytes(false)));
        Ok(())
    }

    #[test]
    fn no_more_unknowns_are_counted_than_there_are() -> Result<()> {
        for name in ["fichera.mesh", "fichera-tet.mesh", "hex-prism-v41-binary.msh", "star.mesh"] {
            let mesh = Mesh::read(&Comm::alone(), format!("data/{name}"))?;
            let fine = mesh.refined(1)?;
            for order in 1..=3 {
                let (h1, hdiv) = (Space::h1(&fine, order)?, Space::hdiv(&fine, order)?);
                assert!(Footprint::h1(&mesh, 1, order)?.unknowns <= h1.unknowns() as f64);
                assert!(Footprint::hdiv(&mesh, 1, order)?.unknowns <= hdiv.unknowns() as f64);
            }
        }
        Ok(())
    }

    #[test]
    fn only_ranks_with_the_same_gpu_share_it() {
        let all = [Some(7), Some(8), Some(7), None, None];
        assert_eq!(all.map(|own| sharers(own, &all)), [2, 1, 2, 1, 1]);
    }
}
