//! Assembling a case once, and solving it for each of its rows.

use halogrid::{Comm, Device, Footprint, Grid, Mesh, Report, Result, Solvable, Solver, Space};

use super::cases::{Cells, Mode, Workload};
use crate::{GradDiv, Poisson, PoissonData};

const POISSON_RTOL: f64 = 1e-8;
const HDIV_RTOL: f64 = 1e-10;

/// What all cases run on.
pub(super) struct Bench<'a> {
    pub(super) comm: &'a Comm,
    pub(super) device: Device,
    pub(super) repeat: usize,
    pub(super) hexahedra: Mesh,
    pub(super) tetrahedra: Mesh,
}

/// A solve's report, and the answer that it gave.
pub(super) type Solved = Result<(Report, f64)>;

impl Bench<'_> {
    /// Solves `problem` for each of `tables`.
    pub(super) fn measure(&self, problem: Workload, tables: &[Mode]) -> Result<Vec<Solved>> {
        let unit = |k, anisotropy| Poisson::new(PoissonData::Unit, k, anisotropy, 3);
        Ok(match problem {
            Workload::Grid { side, coefficient, anisotropy } => {
                let grid = Grid::new(self.comm, [side; 3])?;
                let poisson = unit(coefficient.parse()?, anisotropy)?;
                let footprint = Footprint::stencil(&grid, poisson.is_uniform());
                let assemble = || poisson.on_grid(&grid);
                self.solve(tables, footprint, POISSON_RTOL, assemble, |u| u.norm2())
            }
            Workload::H1 { cells, refine } => {
                let (mesh, poisson) = (self.mesh(cells), unit(1.0.into(), [1.0; 3])?);
                let footprint = Footprint::h1(mesh, refine, 1)?;
                let assemble = || poisson.form(&Space::h1(&mesh.refined(refine)?, 1)?).assemble();
                self.solve(tables, footprint, POISSON_RTOL, assemble, |u| u.integral())
            }
            Workload::Hdiv { cells, refine } => {
                let (mesh, grad_div) = (self.mesh(cells), GradDiv { frequency: 1.0, fixes_flux: true });
                let footprint = Footprint::hdiv(mesh, refine, 1)?;
                let assemble = || grad_div.form(&Space::hdiv(&mesh.refined(refine)?, 1)?).assemble();
                self.solve(tables, footprint, HDIV_RTOL, assemble, |flux| grad_div.l2_error(flux))
            }
        })
    }

    fn mesh(&self, cells: Cells) -> &Mesh {
        match cells {
            Cells::Hexahedra => &self.hexahedra,
            Cells::Tetrahedra => &self.tetrahedra,
        }
    }

    /// Assembles for the first row that fits.
    fn solve<S: Solvable>(
        &self,
        tables: &[Mode],
        footprint: Footprint,
        rtol: f64,
        assemble: impl Fn() -> Result<S>,
        answer: impl Fn(&S::Solution) -> Result<f64>,
    ) -> Vec<Solved> {
        let solver = Solver::new().rtol(rtol).repeat(self.repeat).on(self.device.clone());
        let mut system = None;
        let row = |&table| {
            let is_algebraic = table == Mode::MatrixOnly;
            footprint.ensure_room(self.comm, &self.device, is_algebraic)?;
            let system = system.get_or_insert_with(&assemble).as_ref().map_err(Clone::clone)?;
            let (solution, report) = solver.clone().algebraic(is_algebraic).solve(system)?;
            Ok((report, answer(&solution)?))
        };
        tables.iter().map(row).collect()
    }
}
