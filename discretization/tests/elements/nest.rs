//! The levels that multigrid on fluxes works out, against the spaces on the refined meshes.

use halogrid_comm::{Comm, Result};
use halogrid_discretization::{Field, Form, Space, System};
use halogrid_linalg::fluxes::{Cells, FluxOps, Nest, Refinement};
use halogrid_linalg::{Cpu, Csr};
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::cases::{distance, mixed, noise, on_ranks, unit_box};

/// A mesh refined twice, with its nest.
struct Tower {
    system: System,
    nest: std::rc::Rc<Nest>,
    cells: Vec<Cells<Cpu>>,
}

fn system(mesh: &Mesh, mass: f64, is_fixed: bool) -> Result<System> {
    let form = Form::new(&Space::hdiv(mesh, 1)?).div_div(1.0).mass(mass);
    if is_fixed { form.essential(Boundary::All, 0.0) } else { form }.assemble()
}

impl Tower {
    fn new(mesh: &Mesh, mass: f64, is_fixed: bool) -> Result<Self> {
        let system = system(&mesh.refined(2)?, mass, is_fixed)?;
        let mut tower = Self { nest: system.levels()?.nest.unwrap(), system, cells: Vec::new() };
        for level in 0..2 {
            tower.cells.push(Cpu.refine(&tower.step(level), (level == 1).then_some(&tower.nest.inward))?);
        }
        Ok(tower)
    }

    fn step(&self, level: usize) -> Refinement<'_, Cpu> {
        let coarse = if level == 0 { &self.nest.coarsest } else { &self.cells[0] };
        Refinement { coarse, cuts: &self.nest.cuts, kinds: &self.nest.kinds[level] }
    }

    fn matrix(&self) -> Result<Csr<Cpu>> {
        let (a, count) = (self.system.matrix(), self.system.rhs().len());
        Csr::from_rows((0..count).map(|i| a.row(i).map(|(column, value)| (column as u32, value))), count)
    }
}

fn for_each_mesh(test: impl Fn(&Comm, &Mesh, bool) -> Result<()> + Sync) -> Result<()> {
    on_ranks(1, |comm| {
        let boxes = [Shape::Hexahedron, Shape::Prism, Shape::Tetrahedron].map(|shape| unit_box(comm, shape, [2, 1, 2]));
        for mesh in boxes.into_iter().chain([mixed(comm, 3, 0.0)]) {
            let mesh = mesh?;
            [false, true].into_iter().try_for_each(|is_fixed| test(comm, &mesh, is_fixed))?;
        }
        Ok(())
    })
}

#[test]
fn coarsening_gives_the_matrix_of_the_coarse_mesh() -> Result<()> {
    for_each_mesh(|comm, mesh, is_fixed| {
        let tower = Tower::new(mesh, 2.0, is_fixed)?;
        let coarsen = |a, level| Cpu.coarsen_fluxes(&tower.step(level), &tower.cells[level], &a);
        let a = [1, 0].into_iter().try_fold(tower.matrix()?, coarsen)?;
        // The rows of essential faces are empty here, and those of the identity there.
        let mut x = noise(0..a.rows() as u64);
        (0..a.rows()).filter(|&i| a.row(i).count() == 0).for_each(|i| x[i] = 0.0);
        let found = Vec::from_iter((0..a.rows()).map(|i| a.row(i).map(|(j, value)| value * x[j]).sum::<f64>()));
        assert!(distance(comm, &found, &system(mesh, 2.0, is_fixed)?.matrix().times(&x)?)? < 1e-10);
        Ok(())
    })
}

#[test]
fn the_rings_are_the_curls_of_the_free_edges() -> Result<()> {
    for_each_mesh(|_, mesh, is_fixed| {
        let tower = Tower::new(mesh, 0.0, is_fixed)?;
        let (rings, fine) = (Cpu.rings(&tower.step(1), &tower.cells[1])?, tower.system.space().mesh());
        let (count, faces) = (rings.offsets.len() - 1, tower.system.rhs().len());
        // Every boundary face has as many edges as corners, and shares each with one other.
        let rim = |(cell, side): (u32, u8)| fine.shape(cell as usize).entities(2)[usize::from(side)].len();
        let outer = fine.boundary_facets(&Boundary::All)?.into_iter().map(rim).sum::<usize>() / 2;
        assert_eq!(count, Space::hcurl(fine, 1)?.unknowns() as usize - if is_fixed { outer } else { 0 });

        let (potentials, r, mut curl) = (noise(0..count as u64), noise(7..7 + faces as u64), vec![0.0; faces]);
        Cpu.add_curl(&rings, [1.0, 0.0, 0.0], &potentials, &r, &mut curl)?;
        assert!(tower.system.matrix().times(&curl)?.iter().all(|value| value.abs() < 1e-9));
        let mut circulations = vec![0.0; count];
        Cpu.circulate(&rings, [&vec![1.0; count], &vec![1.0; faces]], &r, &mut circulations)?;
        assert!((dot(&curl, &r) - dot(&potentials, &circulations)).abs() < 1e-10);
        Ok(())
    })
}

#[test]
fn prolongation_keeps_the_field_and_restriction_is_its_transpose() -> Result<()> {
    for_each_mesh(|comm, mesh, _| {
        let (tower, coarse) = (Tower::new(mesh, 1.0, false)?, Space::hdiv(mesh, 1)?);
        let (start, r) = (noise(coarse.layout().owned()), noise(tower.system.space().layout().owned()));
        let (mut x, mut b) = (start.clone(), r.clone());
        for level in 0..2 {
            let below = std::mem::replace(&mut x, vec![0.0; tower.cells[level].homes.len()]);
            Cpu.prolong_fluxes(&tower.step(level), &tower.cells[level], &below, &mut x)?;
            let (step, ones) = (tower.step(1 - level), vec![1.0; r.len()]);
            let above = std::mem::replace(&mut b, vec![0.0; step.coarse.homes.len()]);
            Cpu.restrict_fluxes(&step, &tower.cells[1 - level], [&ones, &ones], &above, &mut b)?;
        }
        assert!((dot(&x, &r) - dot(&start, &b)).abs() < 1e-10);
        let points = Vec::from_iter((0..9).map(|i| [0.17 + 0.09 * f64::from(i), 0.313, 0.291]));
        let (before, after) = (Field::new(&coarse, start)?, Field::new(tower.system.space(), x)?);
        assert!(distance(comm, &before.at(&points)?, &after.at(&points)?)? < 1e-9);
        Ok(())
    })
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}
