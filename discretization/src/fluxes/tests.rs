//! The levels that a device works out, against the spaces on the refined meshes.

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_comm::{Comm, Launch, Result};
use halogrid_linalg::multigrid::{Boxed, Coarsen, LevelMatrix};
use halogrid_linalg::{Device, Identity, Matrix, Terms, Transfer, Vector};
use halogrid_mesh::{Boundary, Mesh, Shape};

use super::level::{Curl, Embedding, FluxCoarsening};
use super::tables::FluxOps;
use crate::{Field, Form, Space, System};

fn system(mesh: &Mesh, mass: f64, is_fixed: bool) -> Result<System> {
    let form = Form::new(&Space::hdiv(mesh, 1)?).div_div(1.0).mass(mass);
    if is_fixed { form.essential(Boundary::All, 0.0) } else { form }.assemble()
}

/// A mesh with a system on its second refinement, and the two steps from that back to it.
struct Case<'a> {
    mesh: &'a Mesh,
    device: &'a Device,
    is_fixed: bool,
    steps: Vec<Rc<FluxCoarsening>>,
    system: System,
}

/// On several ranks the meshes are just large enough to be split before they are refined.
fn for_each_case(mass: f64, test: impl Fn(&Case) -> Result<()> + Sync) -> Result<()> {
    let sizes = [(Shape::Hexahedron, [9, 9, 8]), (Shape::Prism, [7, 7, 7]), (Shape::Tetrahedron, [5, 5, 4])];
    for ranks in [1, 3] {
        Launch::new().ranks(ranks).run(|comm| {
            let devices = [Device::cpu(), Device::opencl(comm)?].into_iter().chain(Device::cuda(comm));
            let boxes = sizes
                .map(|(shape, cells)| Mesh::cuboid(comm, shape, if ranks > 1 { cells } else { [2, 1, 2] }, [1.0; 3]));
            let mixed = (ranks == 1).then(|| Mesh::read(comm, "../data/hex-prism-v41-binary.msh"));
            let meshes = boxes.into_iter().chain(mixed).collect::<Result<Vec<_>>>()?;
            let devices = Vec::from_iter(devices);
            for (mesh, is_fixed) in meshes.iter().zip([false, true].into_iter().cycle()) {
                let system = system(&mesh.refined(2)?, mass, is_fixed)?;
                let mut case = Case { mesh, device: &devices[0], is_fixed, steps: Vec::new(), system };
                for device in &devices {
                    comm.together(|| {
                        let (steps, _) = super::coarsenings(&case.system.essential, device)?.expect("the mesh suits");
                        assert_eq!(steps.len(), 2);
                        (case.device, case.steps) = (device, steps);
                        test(&case)
                    })?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Zero in the essential rows, which are empty on a device's levels.
fn noise(system: &System) -> Vec<f64> {
    let ids = system.space().layout().owned().zip(&system.essential.is_fixed);
    ids.map(|(id, &is_fixed)| if is_fixed { 0.0 } else { (1.0 + 7.3 * id as f64).sin() }).collect()
}

fn distance(comm: &Comm, x: &[f64], y: &[f64]) -> Result<f64> {
    assert_eq!(x.len(), y.len());
    comm.max(x.iter().zip(y).map(|(x, y)| (x - y).abs()).fold(0.0, f64::max))
}

fn ones(device: &Device, count: usize) -> Result<Vector> {
    Vector::upload(device, &vec![1.0; count])
}

#[test]
fn coarsening_gives_the_matrix_of_the_coarse_mesh() -> Result<()> {
    for_each_case(2.0, |case| {
        let coarsen = |matrix: Matrix, step: &Rc<FluxCoarsening>| {
            let coarse = RefCell::new(None);
            let keep = &mut |level: &LevelMatrix| {
                coarse.replace(Some(level.matrix.clone()));
                Ok(Box::new(Identity) as Boxed<f64>)
            };
            step.level(&LevelMatrix::new(&matrix, 1)?, keep)
                .map(|_| coarse.take().expect("a level has a coarse solver"))
        };
        let found = case.steps.iter().try_fold(case.system.matrix().upload(case.device)?, coarsen)?;
        let expected = system(case.mesh, 2.0, case.is_fixed)?;
        let x = noise(&expected);
        assert!(distance(case.mesh.comm(), &found.times(&x)?, &expected.matrix().times(&x)?)? < 1e-8);
        Ok(())
    })
}

#[test]
fn the_rings_are_the_curls_of_the_free_edges() -> Result<()> {
    for_each_case(0.0, |Case { device, is_fixed, steps, system, .. }| {
        let (mesh, level, comm) = (system.space().mesh(), &steps[0], system.space().mesh().comm());
        let edges = device.edge_faces(&level.step, &level.fine)?;
        let (offsets, faces, owned) = (edges.offsets.download()?, edges.faces.download()?, system.rhs().len());
        // A ring counts on each rank with its share of the faces.
        let share = |ends: &[u32]| {
            let ring = &faces[ends[0] as usize..ends[1] as usize];
            ring.iter().filter(|&&entry| (entry as usize >> 1) < owned).count() as f64 / ring.len() as f64
        };
        let shares = Vec::from_iter(offsets.windows(2).map(share));
        let boundaries = [Boundary::All].into_iter().filter(|_| *is_fixed);
        let potentials = crate::space::Essential::new(&Space::hcurl(mesh, 1)?, &Vec::from_iter(boundaries))?;
        let free = potentials.is_fixed[..potentials.space.layout().owned_len()].iter().filter(|is_fixed| !**is_fixed);
        assert_eq!(comm.sum(shares.iter().sum())?.round(), comm.sum(free.count() as f64)?);

        let halo = &level.fine.halo;
        let curl = Curl::new(edges, ones(device, shares.len())?, ones(device, owned)?, halo)?;
        let (r, mut circulations) = (Vector::upload(device, &noise(system))?, Vector::zeros(device, shares.len())?);
        let mut field = Vector::zeros(device, owned)?;
        curl.restrict(&r, &mut circulations)?;
        curl.prolong(&circulations, &Terms::product(1.0), &mut field)?;
        let divergence = system.matrix().times(&field.download()?)?;
        assert!(distance(comm, &divergence, &vec![0.0; owned])? < 1e-7);
        // rᵀ C Cᵀ r = ‖Cᵀ r‖²
        let squared =
            comm.sum(circulations.download()?.iter().zip(&shares).map(|(value, share)| share * value * value).sum())?;
        assert!((field.dot(&r, comm)? - squared).abs() < 1e-10 * squared);
        Ok(())
    })
}

#[test]
fn prolongation_keeps_the_field_and_restriction_is_its_transpose() -> Result<()> {
    for_each_case(1.0, |Case { mesh, device, is_fixed, steps, system: fine }| {
        let (comm, coarse) = (mesh.comm(), system(mesh, 1.0, *is_fixed)?);
        let embedding = |step: &Rc<FluxCoarsening>| {
            Embedding::new(
                step,
                ones(device, step.step.coarse.halo.layout().owned_len())?,
                ones(device, step.fine.halo.layout().owned_len())?.into(),
            )
        };
        let (start, r) = (Vector::upload(device, &noise(&coarse))?, Vector::upload(device, &noise(fine))?);
        let (mut x, mut b) = (start.try_clone()?, r.try_clone()?);
        for (up, down) in steps.iter().rev().zip(steps) {
            let below = std::mem::replace(&mut x, Vector::zeros(device, up.fine.halo.layout().owned_len())?);
            embedding(up)?.prolong(&below, &Terms::added(1.0), &mut x)?;
            let above = std::mem::replace(&mut b, Vector::zeros(device, down.step.coarse.halo.layout().owned_len())?);
            embedding(down)?.restrict(&above, &mut b)?;
        }
        assert!((x.dot(&r, comm)? - start.dot(&b, comm)?).abs() < 1e-9);
        let (before, after) =
            (Field::new(coarse.space(), start.download()?)?, Field::new(fine.space(), x.download()?)?);
        let points = Vec::from_iter((0..9).map(|i| [0.17 + 0.09 * f64::from(i), 0.313, 0.291]));
        assert!(distance(comm, &before.at(&points)?, &after.at(&points)?)? < 1e-8);
        Ok(())
    })
}
