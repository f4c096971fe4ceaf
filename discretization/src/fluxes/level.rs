//! A level of multigrid on fluxes: its transfer, its curl and its smoother.
//!
//! The smoother is a polynomial in Hiptmair's sum `S = D⁻¹ / λ + C E⁻¹ Cᵀ / μ`, where `E` is the diagonal of `CᵀAC`,
//! and `λ` and `μ` are the largest eigenvalues of the two parts.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Halo, Result};
use halogrid_linalg::backend::prelude::*;
use halogrid_linalg::backend::{Buffer, Exchange, Real};
use halogrid_linalg::multigrid::{
    Additive, CAREFUL, Chebyshev, CoarseSolver, Coarsen, Coarsening, Correction, Jacobi, Lanczos, Level, LevelMatrix,
    Splitting, ensure_precision,
};
use halogrid_linalg::{Device, Matrix, Terms, Transfer, Vector};

use super::tables::{Connectivity, EdgeEnergies, EdgeFaces, FluxOps, Overlapped, Refinement, WithGhosts};

/// The smoother damps the spectrum from this fraction of its upper end on.
const LOW_END: f64 = 1.0 / 6.0;
/// A higher degree saves no work, on any cell shape.
const DEGREE: usize = 2;

/// The step from a refined level to the one that it was made from.
pub(crate) struct FluxCoarsening {
    pub(super) step: Rc<Refinement>,
    pub(super) fine: Arc<Connectivity>,
    /// The local cells of the coarse level.
    pub(super) parents: Halo,
    pub(super) is_finest: bool,
    pub(super) estimates: Rc<Cell<Estimates>>,
}

/// What the finest level finds out for all.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimates {
    /// The largest entry of `E⁻¹`. Diagonals are rounded in this unit, which keeps them within the range of `f32`.
    unit: f64,
    /// `μ`. It depends on the cells' shapes, of which a coarser level has no worse ones.
    edge_eigenvalue: f64,
}

impl Coarsening for FluxCoarsening {}

impl<T: Real> Coarsen<T> for FluxCoarsening {
    fn level(&self, fine: &LevelMatrix, coarse_solver: CoarseSolver<T>) -> Result<Level<T>> {
        let (device, comm, halo) = (fine.matrix.device(), fine.matrix.comm(), &self.fine.halo);
        let a = Overlapped::new(fine.matrix, &self.fine)?;
        let edges = device.edge_faces(&self.step, &self.fine)?;
        let EdgeEnergies { diagonal, inverse, cancellation } = device.edge_energies(&edges, &a)?;
        let [least_cancellation, most_cancellation] =
            comm.all_reduce(cancellation, |a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
        ensure_precision::<T>(most_cancellation)?;

        let mut estimates = self.estimates.get();
        if self.is_finest {
            estimates.unit = comm.max(device.largest(&inverse)?)?;
        }
        let of_faces = fine.summary.diagonal.rounded(estimates.unit)?;
        let curl = Curl::new(edges, inverse.rounded(1.0 / estimates.unit)?, of_faces, halo)?;
        let of_faces = curl.of_faces.clone();
        let (scaled, mut start) = (fine.scaled()?, device.zeros(inverse.len())?);
        if self.is_finest {
            // An edge at a rank's border has a copy on each side, and the copies must start out alike.
            curl.restrict(&device.noise(halo.layout().owned().start, &fine.summary.inverse)?, &mut start)?;
        }
        let potentials = Correction::new(curl, device.zeros(inverse.len())?);
        if self.is_finest {
            let lanczos = Lanczos { comm, diagonal: Some(&diagonal), steps: CAREFUL };
            estimates.edge_eigenvalue = lanczos.in_subspace(&*scaled, halo.layout().owned_len(), &potentials, start)?;
            self.estimates.set(estimates);
        }
        drop((diagonal, inverse));

        // No eigenvalue of D⁻¹A exceeds the count of a cell's unknowns.
        let face_eigenvalue = fine.gershgorin()?.min(self.fine.cells.sides as f64);
        // The two parts of SA each end at 1, and overlap by the root of Jacobi's part on curls. Only
        // the mass acts on those, and scaled by its own diagonal it ends near 2.
        let largest = 1.0 + (2.0 / (face_eigenvalue * least_cancellation)).sqrt().min(1.0);
        let hiptmair = Additive::hiptmair(Jacobi::Weight(1.0 / face_eigenvalue), potentials, estimates.edge_eigenvalue);
        let smoother =
            Chebyshev::new(scaled, Splitting::Additive(hiptmair), LOW_END * largest..=largest, DEGREE, fine.vector()?)?;

        let matrix = self.galerkin(&a)?;
        let coarse = LevelMatrix::new(&matrix, 1)?;
        let of_coarse = coarse.summary.inverse.rounded(1.0 / estimates.unit)?;
        let correction = Correction::new(Embedding::new(self, of_coarse, of_faces)?, coarse.vector()?);
        Ok(Level { smoother, correction: correction.solved_by(coarse_solver(&coarse)?)? })
    }
}

impl FluxCoarsening {
    /// `PᵀAP`, as a sum over the coarse cells. Those of other ranks come from their owners.
    fn galerkin(&self, a: &Overlapped) -> Result<Matrix> {
        let (device, coarse) = (a.own.device(), &self.step.coarse);
        let area = coarse.cells.sides.pow(2);
        let exchange = Exchange::new(device, self.parents.scatter(), self.parents.ghosts().len(), area)?;
        let matrices = exchange.extended(device.coarsen_cells(&self.step, &self.fine, a)?, area)?;
        Ok(Matrix::new(coarse.halo.layout(), coarse.halo.clone(), device.join_cells(coarse, &matrices)?))
    }
}

/// `C`, and `R = E⁻¹ Cᵀ D`. A rank has the edges of all its faces, so the potentials need no messages.
pub(super) struct Curl<T> {
    device: Device,
    edges: EdgeFaces,
    of_edges: Buffer<T>,
    of_faces: Rc<Buffer<T>>,
    exchange: Exchange<T>,
}

impl<T: Real> Curl<T> {
    /// `halo` numbers the faces, and `of_faces` is for the owned ones. Collective.
    pub(super) fn new(edges: EdgeFaces, of_edges: Buffer<T>, of_faces: Buffer<T>, halo: &Halo) -> Result<Self> {
        let device = of_edges.device();
        let exchange = Exchange::new(&device, halo.scatter(), halo.ghosts().len(), 1)?;
        Ok(Self { device, edges, of_edges, of_faces: Rc::new(exchange.extended(of_faces, 1)?), exchange })
    }
}

impl<T: Real> Transfer<T> for Curl<T> {
    fn restrict(&self, r: &Vector<T>, potentials: &mut Vector<T>) -> Result<()> {
        let r = WithGhosts { owned: r, ghosts: &*self.exchange.ghosts_of(r)? };
        self.device.circulate(&self.edges, [&self.of_edges, &self.of_faces], r, potentials)
    }

    fn prolong(&self, potentials: &Vector<T>, terms: &Terms<T>, x: &mut Vector<T>) -> Result<()> {
        self.device.add_curl(&self.edges, potentials, terms, x)
    }
}

/// `P`, and `R = D_c⁻¹ Pᵀ D`. Each rank works in its own cells, some of whose coarse faces belong to others.
pub(super) struct Embedding<T> {
    device: Device,
    step: Rc<Refinement>,
    fine: Arc<Connectivity>,
    of_coarse: Buffer<T>,
    of_fine: Rc<Buffer<T>>,
    /// Brings the fluxes through those faces.
    forward: Exchange<T>,
    /// Takes this rank's `parts` of their residuals to the owners, who add them in their `rows`.
    backward: Exchange<T>,
    parts: RefCell<Buffer<T>>,
    rows: Buffer<u32>,
}

impl<T: Real> Embedding<T> {
    /// Only the factors of the owned faces need be given. Collective.
    pub(super) fn new(level: &FluxCoarsening, of_coarse: Buffer<T>, of_fine: Rc<Buffer<T>>) -> Result<Self> {
        let (device, Connectivity { cells, halo }) = (of_coarse.device(), &*level.step.coarse);
        let (owned, ghosts) = (halo.layout().owned_len(), halo.ghosts().len());
        let mut is_in_owned_cell = vec![false; ghosts];
        for entry in cells.faces.gather(level.parents.shared(), cells.sides)? {
            let ghost = (entry as usize >> 2).wrapping_sub(owned);
            is_in_owned_cell.get_mut(ghost).into_iter().for_each(|flag| *flag = true);
        }
        let scatter = halo.scatter().subset(|ghost| is_in_owned_cell[ghost])?;
        let forward = Exchange::new(&device, &scatter, ghosts, 1)?;
        Ok(Self {
            step: level.step.clone(),
            fine: level.fine.clone(),
            of_coarse: forward.extended(of_coarse, 1)?,
            of_fine,
            forward,
            backward: Exchange::new(&device, &scatter.reversed(), scatter.outgoing.indices.len(), 1)?,
            parts: device.zeros(ghosts)?.into(),
            rows: device.upload(&scatter.outgoing.indices)?,
            device,
        })
    }
}

impl<T: Real> Transfer<T> for Embedding<T> {
    fn restrict(&self, r: &Vector<T>, b: &mut Vector<T>) -> Result<()> {
        let parts = &mut *self.parts.borrow_mut();
        self.device.restrict_fluxes(&self.step, &self.fine, [&self.of_coarse, &self.of_fine], r, b, parts)?;
        self.device.scatter(&*self.backward.ghosts_of(parts)?, None, Some(&self.rows), 1, 1.0, b)
    }

    fn prolong(&self, coarse: &Vector<T>, terms: &Terms<T>, x: &mut Vector<T>) -> Result<()> {
        terms.start(coarse, x)?;
        let coarse = WithGhosts { owned: coarse, ghosts: &*self.forward.ghosts_of(coarse)? };
        self.device.prolong_fluxes(&self.step, &self.fine, terms.product, coarse, x)
    }
}
