//! The constants and rigid motions that nothing in a problem determines.

use halogrid_discretization::{Assembler, State};
use nalgebra::{DMatrix, DVector};

use crate::{Comm, Error, Norm, Result, Vector};

/// The loads on a floating field balance if their sum is this share of their size, which leaves room for interpolation.
const IMBALANCE: f64 = 1e-3;

#[derive(Default)]
pub(super) struct NullSpace {
    motions: Vec<Motion>,
    /// Their products in L2.
    gram: DMatrix<f64>,
}

struct Motion {
    field: usize,
    vector: Vector,
    /// Its product with the mass matrix.
    weights: Vector,
    /// The most that the loads along it have amounted to without their signs.
    gross_load: f64,
}

impl NullSpace {
    pub(super) fn new(assembler: &Assembler, state: State) -> Result<Self> {
        let (comm, mut motions) = (assembler.layout().comm(), Vec::new());
        for (field, vector) in assembler.null_vectors(state)? {
            motions.push(Motion { field, weights: assembler.mass_product(field, &vector)?, vector, gross_load: 0.0 });
        }
        let products = motions.iter().flat_map(|own| motions.iter().map(|other| own.weights.dot(&other.vector, comm)));
        let gram = DMatrix::from_vec(motions.len(), motions.len(), products.collect::<Result<_>>()?);
        Ok(Self { motions, gram })
    }

    pub(super) fn vectors(&self) -> impl Iterator<Item = &Vector> {
        self.motions.iter().map(|motion| &motion.vector)
    }

    pub(super) fn has_field(&self, field: usize) -> bool {
        self.motions.iter().any(|motion| motion.field == field)
    }

    /// For each vector a row, in which an addition to the diagonal takes that vector away. Those of this rank are
    /// returned.
    pub(super) fn pins(&self, assembler: &Assembler) -> Result<Vec<usize>> {
        let (layout, mut pins) = (assembler.layout(), Vec::new());
        let mut vectors = self.vectors().map(Vector::download).collect::<Result<Vec<_>>>()?;
        // Gaussian elimination with pivoting.
        while let Some(vector) = vectors.pop() {
            let largest = |a: (f64, u64), b: (f64, u64)| if b.0.abs() > a.0.abs() { b } else { a };
            let own = vector.iter().copied().zip(layout.owned()).fold((0.0, 0), largest);
            let (pivot, id) = layout.comm().all_reduce(own, largest)?;
            let row = layout.owned().contains(&id).then(|| (id - layout.owned().start) as usize);
            pins.extend(row);
            for other in &mut vectors {
                let factor = layout.comm().sum(row.map_or(0.0, |row| other[row]))? / pivot;
                other.iter_mut().zip(&vector).for_each(|(entry, own)| *entry -= factor * own);
            }
        }
        Ok(pins)
    }

    /// Refuses a `last` residual that has a part along a vector, where no solution can take it away.
    pub(super) fn ensure_balance(&mut self, assembler: &Assembler, first: &Vector, last: &Vector) -> Result<()> {
        let comm = assembler.layout().comm();
        for Motion { field, vector, gross_load, .. } in &mut self.motions {
            let (gross, net) = (first.weighed(vector)?.norm(Norm::L1, comm)?, vector.dot(last, comm)?.abs());
            *gross_load = gross_load.max(gross);
            if net > IMBALANCE * *gross_load + 1e-10 * gross.max(first.norm(Norm::Max, comm)?) {
                return Err(Error::Input(format!(
                    "there is no solution: nothing holds a constant or a rigid motion of `{}`, and the loads on it do \
                     not balance, by {:.1}% of their size; balance the sources and what the boundaries let in, or give \
                     a value or an open boundary",
                    assembler.structure()[*field].name,
                    100.0 * net / *gross_load
                )));
            }
        }
        Ok(())
    }

    /// Takes its L2 projection on the vectors from `u`, so that a floating field has a mean of zero.
    pub(super) fn centre(&self, u: &mut Vector, comm: &Comm) -> Result<()> {
        let moments = self.motions.iter().map(|motion| motion.weights.dot(u, comm)).collect::<Result<_>>()?;
        let mut moments = DVector::from_vec(moments);
        if !self.motions.is_empty() && self.gram.clone().lu().solve_mut(&mut moments) {
            self.vectors().zip(&moments).try_for_each(|(vector, moment)| u.axpby(-moment, vector, 1.0))?;
        }
        Ok(())
    }
}
