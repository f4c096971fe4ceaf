//! Systems whose matrix is never assembled. The tables are described in `operator`.

mod batching;
mod coarsening;
mod factors;
mod multigrid;
pub(crate) mod operator;
mod restriction;
mod small;
mod tensor;

use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::{Device, MatrixFree, Symmetry, SystemMatrix};
use rayon::prelude::*;

pub(crate) use self::batching::Batching;
pub(crate) use self::factors::{Factors, Storage, Terms, packed};
use self::multigrid::CellHierarchy;
use self::restriction::Role;
use crate::cellwise::operator::{BasisAction, Batches, CellMatrix, Cellwise, Step};
use crate::space::Essential;
use crate::system::{AsSystem, Knowledge, LinearSystem, Preparation, Solvable, deferred, lifted, with_norm};
use crate::{Field, Gauge, Space};

/// The linear system of a [`Form`](crate::Form), like a [`System`](crate::System), but with a matrix
/// that is applied cell by cell.
pub struct CellSystem {
    essential: Essential,
    /// For each slot, its essential value or zero.
    lift: Vec<f64>,
    batching: Batching,
    /// For each kind of cell.
    factors: Vec<Arc<Factors>>,
    matrix: Cellwise,
    rhs: Vec<f64>,
    gauge: Option<Gauge>,
}

impl CellSystem {
    /// From the data of the cells' `matrices`, and their `loads` in the reference basis.
    pub(crate) fn new(
        essential: Essential,
        lift: Vec<f64>,
        batching: Batching,
        factors: Vec<Arc<Factors>>,
        [matrices, loads]: [Batches; 2],
        gauge: Option<Gauge>,
    ) -> Result<Self> {
        let (space, owned) = (&essential.space, essential.space.layout().owned_len());
        let (slots, mut rhs) = (batching.slots(&essential, Role::Target)?, vec![0.0; owned].into());
        let load = |factors: &Arc<Factors>| BasisAction {
            inputs: 0,
            steps: vec![Step::Data((0..factors.unknowns).map(|dof| vec![(dof, 1.0)]).collect())],
        };
        // These basis actions have no inputs, so any vector will do.
        loads.add_product(&Vec::from_iter(factors.iter().map(load)), [&slots; 2], 1.0, &lift[..owned], &mut rhs)?;
        drop(loads);
        let actions: Arc<[_]> = factors.iter().map(|factors| factors.product()).collect();
        if space.comm().all_reduce(lift.iter().any(|&value| value != 0.0), |a, b| a || b)? {
            let all = batching.slots(&Essential::none(space), Role::Source)?;
            matrices.add_product(&actions, [&all, &slots], -1.0, &lift[..owned], &mut rhs)?;
        }
        let is_fixed = |&slot: &u32| essential.is_fixed[slot as usize] || !space.masters(slot as usize).is_empty();
        let fixed = (0..owned as u32).into_par_iter().with_min_len(1 << 14).filter(is_fixed).collect();
        let matrix = Cellwise { batches: matrices, actions, slots, fixed };
        Ok(Self { essential, lift, batching, factors, matrix, rhs: rhs.into_vec()?, gauge })
    }

    /// The space of the unknowns.
    pub fn space(&self) -> &Space {
        &self.essential.space
    }

    /// How many numbers this rank keeps in place of a matrix.
    pub fn stored_numbers(&self) -> usize {
        self.matrix.batches.data.len()
    }

    /// The matrix times a vector. Each rank gives and gets the entries that it owns.
    pub fn times(&self, x: &[f64]) -> Result<Vec<f64>> {
        let comm = self.space().comm();
        comm.together(|| {
            let (rank, given, expected) = (comm.rank(), x.len(), self.rhs.len());
            ensure_input!(
                given == expected,
                "rank {rank} gave a vector of length {given}, but owns {expected} columns"
            );
            self.matrix.times(x)
        })
    }

    /// This rank's part of the right-hand side.
    pub fn rhs(&self) -> &[f64] {
        &self.rhs
    }

    /// The solution of the problem, from this rank's part of the solution of the linear system.
    pub fn field(&self, correction: Vec<f64>) -> Result<Field> {
        lifted(self.space(), correction, &self.lift)
    }

    fn upload(&self, device: &Device, knowledge: Knowledge) -> Result<Preparation<'_>> {
        ensure_input!(
            knowledge == Knowledge::All,
            "an algebraic solve and an update need the matrix, and this system has none; assemble it in full"
        );
        let operator = Rc::new(CellMatrix::new(device, &self.matrix)?);
        Ok(Box::new(move || {
            let hierarchy = Rc::new(self.hierarchy(&operator)?);
            let matrix = MatrixFree {
                device: operator.device().clone(),
                layout: self.space().layout().clone(),
                operator: operator.clone(),
                single: deferred(&hierarchy, CellHierarchy::multigrid),
                double: deferred(&hierarchy, CellHierarchy::multigrid),
                entries: None,
            };
            Ok(SystemMatrix::from(matrix).symmetry(Symmetry::Definite))
        }))
    }
}

impl AsSystem for CellSystem {
    fn as_system(&self) -> LinearSystem<'_> {
        let system = LinearSystem::in_space(self.space(), |device, knowledge| self.upload(device, knowledge));
        LinearSystem { rhs: &self.rhs, gauge: self.gauge.as_ref(), ..system }
    }
}

impl Solvable for CellSystem {
    type Solution = Field;

    fn solution(&self, x: Vec<f64>, _: Option<Vec<f64>>) -> Result<(Field, f64)> {
        with_norm(self.field(x)?)
    }
}
