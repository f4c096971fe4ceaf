//! An assembled problem, and what a solver may want to know about it.

mod hierarchy;
mod linear;

use halogrid_comm::Result;
use halogrid_linalg::multigrid::{Auxiliary, Hierarchy};
use halogrid_linalg::{Device, Matrix, Symmetry, SystemMatrix};
use rayon::prelude::*;

pub use self::hierarchy::Levels;
pub(crate) use self::hierarchy::{hierarchy, potentials, related};
pub use self::linear::{AsSystem, Knowledge, LinearSystem, Placement, Preparation, Solvable};
pub(crate) use self::linear::{deferred, ready};
use crate::space::Essential;
use crate::{Field, Gauge, Space};

/// The symmetric linear system of a [`Form`](crate::Form), for the correction to its essential
/// values. Essential unknowns have rows and columns of the identity, and a zero right-hand side.
pub struct System {
    pub(crate) essential: Essential,
    /// For each slot, its essential value or zero.
    pub(crate) lift: Vec<f64>,
    pub(crate) matrix: Matrix,
    pub(crate) rhs: Vec<f64>,
    pub(crate) rhs_tail: Option<Vec<f64>>,
    pub(crate) gauge: Option<Gauge>,
}

impl System {
    /// One that serves to set up a solver.
    pub(crate) fn without_load(essential: Essential, matrix: Matrix) -> Self {
        Self { essential, lift: Vec::new(), matrix, rhs: Vec::new(), rhs_tail: None, gauge: None }
    }

    /// The space of the unknowns.
    pub fn space(&self) -> &Space {
        &self.essential.space
    }

    /// The matrix.
    pub fn matrix(&self) -> &Matrix {
        &self.matrix
    }

    /// This rank's part of the right-hand side.
    pub fn rhs(&self) -> &[f64] {
        &self.rhs
    }

    /// The solution of the problem, from this rank's part of the solution of the linear system.
    pub fn field(&self, correction: Vec<f64>) -> Result<Field> {
        lifted(self.space(), correction, &self.lift)
    }

    /// The matrices that ADS and AMS need; `None` in H1 and L2.
    pub fn auxiliary(&self) -> Result<Option<Auxiliary>> {
        self.space().comm().together(|| hierarchy::auxiliary(&self.essential))
    }

    /// Nested spaces for multigrid. The order is halved until it is 1; then, in H(curl) and H(div),
    /// the mesh's refinements are undone.
    pub fn levels(&self) -> Result<Levels> {
        self.space().comm().together(|| hierarchy::levels(&self.essential))
    }

    fn upload(&self, device: &Device, knowledge: Knowledge) -> Result<Preparation<'_>> {
        let matrix = SystemMatrix::from(self.matrix.upload(device)?).symmetry(Symmetry::Definite);
        Ok(match knowledge {
            Knowledge::Entries => ready(matrix),
            Knowledge::Algebraic => {
                let spaces = self.auxiliary()?.map(|spaces| spaces.map(|matrix| matrix.upload(device)));
                ready(matrix.hierarchy(Hierarchy::algebraic(spaces.transpose()?)))
            }
            Knowledge::All => Box::new(move || {
                let matrix = matrix.clone().hierarchy(hierarchy(&self.essential, matrix.device())?);
                // Only the host makes these in less time than its AMG takes.
                if matrix.device().gpu().is_some() {
                    return Ok(matrix);
                }
                Ok(matrix.geometric_levels(hierarchy::geometric_levels(&self.essential)?))
            }),
        })
    }
}

impl AsSystem for System {
    fn as_system(&self) -> LinearSystem<'_> {
        LinearSystem {
            rhs: &self.rhs,
            rhs_tail: self.rhs_tail.as_deref(),
            gauge: self.gauge.as_ref(),
            local_entries: self.matrix.local_entries(),
            ..LinearSystem::in_space(self.space(), |device, knowledge| self.upload(device, knowledge))
        }
    }
}

impl Solvable for System {
    type Solution = Field;

    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Field, f64)> {
        with_norm(self.field(x)?.with_tail(tail)?)
    }
}

pub(crate) fn with_norm(field: Field) -> Result<(Field, f64)> {
    field.norm2().map(|norm| (field, norm))
}

/// The field that is the essential values `lift`, plus a correction.
pub(crate) fn lifted(space: &Space, mut correction: Vec<f64>, lift: &[f64]) -> Result<Field> {
    correction.par_iter_mut().zip(lift).with_min_len(1 << 14).for_each(|(value, lift)| *value += lift);
    Field::new(space, correction)
}
