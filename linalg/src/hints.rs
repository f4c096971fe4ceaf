//! What a solver may know beside the matrix. It never sees a mesh.
//!
//! In all these matrices the rows and columns of essential unknowns are empty.

use std::rc::Rc;

use halogrid_comm::Result;

use crate::backend::Memory;
use crate::cellwise::Descent;
use crate::fluxes::Nest;
use crate::{Cpu, Matrix};

/// The auxiliary spaces of an H(div) or H(curl) matrix with `n` rows.
pub struct Auxiliary<B: Memory = Cpu> {
    /// The map from the previous space of the de Rham complex: a curl or a (rotated) gradient.
    pub potential: Matrix<B>,
    /// Row `components · i + k` holds unknown `i` of the vertices' hat functions times `eₖ`.
    pub interpolation: Matrix<B>,
    /// The same for the potential's space, if that is H(curl).
    pub potential_interpolation: Option<Matrix<B>>,
    /// The dimension of the mesh.
    pub components: usize,
}

/// The step from a space to the next coarser one.
pub struct Level<B: Memory = Cpu> {
    /// The embedding of the coarser space in this one.
    pub prolongation: Matrix<B>,
    /// This space's [`Auxiliary::potential`], in H(div) and H(curl).
    pub potential: Option<Matrix<B>>,
}

/// Nested spaces, from fine to coarse. With no levels, the solver is purely algebraic.
pub struct Levels<B: Memory = Cpu> {
    /// For a matrix that is not assembled, the step to one that is. All the rest belongs to that.
    pub descent: Option<Rc<Descent>>,
    /// The steps.
    pub levels: Vec<Level<B>>,
    /// Further steps, which the device works out itself.
    pub nest: Option<Rc<Nest<B>>>,
    /// The auxiliary spaces of the coarsest one, in H(div) and H(curl). Below a nest they are left
    /// out if it has no more than [`Levels::DENSE_ROWS`] unknowns.
    pub coarsest: Option<Auxiliary<B>>,
    /// In place of all the rest, steps in H1. They cost less to set up than AMG, but do not suit
    /// stretched cells or jumps, so the solver goes on with AMG if they converge slowly.
    pub tentative: Vec<Level<B>>,
}

impl<B: Memory> Default for Levels<B> {
    fn default() -> Self {
        Self { descent: None, levels: Vec::new(), tentative: Vec::new(), nest: None, coarsest: None }
    }
}

impl<B: Memory> Levels<B> {
    /// Whether the spaces are in H(div) or H(curl).
    pub(crate) fn has_potentials(&self) -> bool {
        self.nest.is_some() || self.coarsest.is_some()
    }

    /// The most steps from the finest space to the coarsest.
    pub fn depth(&self) -> usize {
        self.levels.len() + self.nest.as_ref().map_or(0, |nest| nest.kinds.len())
    }
}

impl Levels {
    /// Up to this size a dense inverse is cheaper than a level of H(div) or H(curl).
    pub const DENSE_ROWS: u64 = 300;

    /// All matrices on a device.
    pub fn upload<B: Memory>(&self, backend: &B) -> Result<Levels<B>> {
        let optional = |matrix: &Option<Matrix>| matrix.as_ref().map(|matrix| matrix.upload(backend)).transpose();
        let level = |level: &Level| {
            Ok(Level { prolongation: level.prolongation.upload(backend)?, potential: optional(&level.potential)? })
        };
        let auxiliary = |spaces: &Auxiliary| {
            Ok(Auxiliary {
                potential: spaces.potential.upload(backend)?,
                interpolation: spaces.interpolation.upload(backend)?,
                potential_interpolation: optional(&spaces.potential_interpolation)?,
                components: spaces.components,
            })
        };
        Ok(Levels {
            descent: self.descent.clone(),
            levels: self.levels.iter().map(level).collect::<Result<_>>()?,
            tentative: self.tentative.iter().map(level).collect::<Result<_>>()?,
            nest: self.nest.as_ref().map(|nest| nest.upload(backend).map(Rc::new)).transpose()?,
            coarsest: self.coarsest.as_ref().map(auxiliary).transpose()?,
        })
    }
}
