//! The coarsening to a nested space whose embedding is a matrix.

use std::rc::Rc;

use halogrid_comm::Result;

use super::auxiliary::Potentials;
use super::spectrum::{CAREFUL, ROUGH, jacobi_eigenvalue, preconditioned_spectrum};
use super::{Additive, Chebyshev, CoarseSolver, Coarsen, Coarsening, Jacobi, Level, LevelMatrix, Splitting};
use crate::Matrix;
use crate::backend::Real;

/// The step from a space to a coarser one within it: of a lower order, or on a coarser mesh.
///
/// The rows and columns of essential unknowns are empty.
pub struct NestedSpace {
    /// The embedding of the coarser space in this one.
    pub prolongation: Matrix,
    /// In H(div) and H(curl), this space's [`Auxiliary::potential`](super::Auxiliary::potential).
    pub potential: Option<Matrix>,
    /// That of the smoother, from 1 to 3.
    pub degree: usize,
}

impl NestedSpace {
    /// The same with other matrices, such as their copies on a device.
    pub fn map(&self, change: impl Fn(&Matrix) -> Result<Matrix>) -> Result<Self> {
        let (prolongation, potential) = (change(&self.prolongation)?, self.potential.as_ref().map(change));
        Ok(Self { prolongation, potential: potential.transpose()?, degree: self.degree })
    }
}

impl<T: Real> Coarsen<T> for NestedSpace {
    fn level(&self, fine: &LevelMatrix, coarse_solver: CoarseSolver<T>) -> Result<Level<T>> {
        let scaled = fine.scaled()?;
        let (splitting, largest) = match &self.potential {
            None => (Splitting::Identity, jacobi_eigenvalue(fine, &*scaled, CAREFUL)?),
            Some(map) => {
                let (jacobi, potentials) =
                    (jacobi_eigenvalue(fine, &*scaled, ROUGH)?, Potentials::new::<T>(fine, map)?);
                let (correction, largest) = potentials.jacobi(fine, &*scaled)?;
                let noise = potentials.noise(fine, &correction)?;
                let mut both = Additive::hiptmair(Jacobi::Weight(1.0 / jacobi), correction, largest);
                let spectrum = preconditioned_spectrum(fine, &*scaled, &mut both, &noise, CAREFUL)?;
                (Splitting::Additive(both), *spectrum.end())
            }
        };
        let interval = Chebyshev::<T>::smoothed_part(largest, self.degree);
        let smoother = Chebyshev::new(scaled, splitting, interval, self.degree, fine.vector()?)?;
        let maps = [self.prolongation.clone(), self.prolongation.transpose()?];
        Ok(Level { smoother, correction: fine.galerkin(maps, coarse_solver)? })
    }
}

impl Coarsening for NestedSpace {
    fn gathered(&self) -> Result<Option<Rc<dyn Coarsening>>> {
        Ok(Some(Rc::new(self.map(Matrix::gathered)?)))
    }
}
