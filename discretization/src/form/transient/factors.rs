//! Coefficients of K that depend on the time alone, such as a film coefficient that follows a fan.
//!
//! With such factors θⱼ(t), the matrix is K(t) = K̄ + Σ (θⱼ(t) − θ̄ⱼ) Kⱼ. Here Kⱼ has the terms with that factor, and K̄ is
//! assembled with the *levels* θ̄ⱼ, the powers of 4 that are nearest to the factors. So a stage only adds matrices on
//! the device, until a factor comes to another level. What depends on the sizes of the terms, such as the test functions
//! of flows, is chosen for the levels. They follow from the time alone, as a resumed run needs.

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Halo, Result};
use halogrid_linalg::backend::{Memory, Order, SparseOps};
use halogrid_linalg::{Conservation, Csr, Device, Matrix, Twofold};

use super::super::Form;
use crate::{Coefficient, Formula, System};

/// Each factor takes two matrices, and a pass over them in every stage. With more, it is better to assemble anew.
const MOST_FACTORS: usize = 8;

/// A formula in t alone, and the terms of which it is the coefficient.
pub(super) struct Factor {
    formula: Formula,
    /// Kⱼ, with no unknown eliminated.
    pub(super) stiffness: Matrix,
    /// The same between the free unknowns.
    eliminated: Matrix,
}

impl Factor {
    /// Those of a form, or `None` if its matrix depends on the time in other ways too. Collective.
    pub(super) fn all(form: &Form) -> Result<Option<Vec<Self>>> {
        let mut formulas = Vec::new();
        let pieces = form.matrix_coefficients().flat_map(Coefficient::pieces);
        for piece in pieces.filter(|piece| piece.is_time_dependent()) {
            let is_uniform = |formula: &Formula| {
                !(0..3).any(|axis| formula.depends_on(axis)) && formula.at_time(0.0).constant().is_some()
            };
            let Some(formula) = piece.scalar_formula().filter(is_uniform) else { return Ok(None) };
            if !formulas.contains(&formula) {
                formulas.push(formula);
            }
            if formulas.len() > MOST_FACTORS {
                return Ok(None);
            }
        }
        let factor = |formula: Formula| {
            let mut terms = unit_terms(form, &formula);
            let stiffness = terms.assemble()?.matrix;
            terms = form.essential_boundaries().into_iter().fold(terms, |terms, fixed| terms.essential(fixed, 0.0));
            let eliminated = if form.essential.is_empty() { stiffness.clone() } else { terms.assemble()?.matrix };
            Ok(Self { formula, stiffness, eliminated })
        };
        formulas.into_iter().map(factor).collect::<Result<_>>().map(Some)
    }

    /// The terms of `form` that have this factor, with 1 in its place.
    pub(super) fn terms<'a>(&self, form: &Form<'a>) -> Form<'a> {
        unit_terms(form, &self.formula)
    }

    /// θ̄
    pub(super) fn level(&self, time: f64) -> f64 {
        level(value(&self.formula, time))
    }

    /// θ − θ̄
    pub(super) fn deviation(&self, time: f64) -> f64 {
        value(&self.formula, time) - self.level(time)
    }
}

fn value(formula: &Formula, time: f64) -> f64 {
    formula.at_time(time).at([0.0; 3])
}

/// A value that is not positive and finite is its own level, for assembly to take or to refuse.
fn level(value: f64) -> f64 {
    if value > 0.0 && value.is_normal() { (2.0 * (0.5 * value.log2()).round()).exp2() } else { value }
}

/// A coefficient with its factors at their levels.
pub(super) fn at_levels<'a>(coefficient: &Coefficient<'a>, time: f64) -> Coefficient<'a> {
    coefficient.map(&mut |piece| {
        let level = piece.scalar_formula().filter(Formula::is_time_dependent).map(|own| level(value(&own, time)));
        level.filter(|level| *level > 0.0 && level.is_finite()).map_or_else(|| piece.at_time(time), Coefficient::from)
    })
}

fn unit_terms<'a>(form: &Form<'a>, factor: &Formula) -> Form<'a> {
    let unit = |coefficient: &Coefficient<'a>| {
        coefficient.map(&mut |piece| f64::from(piece.scalar_formula().as_ref() == Some(factor)).into())
    };
    let has_factor = |(_, h): &&(_, Coefficient)| h.all_formulas().contains(&factor);
    Form {
        terms: form.terms.iter().map(|(product, c)| (*product, unit(c))).collect(),
        robin: form.robin.iter().filter(has_factor).map(|(boundary, h)| (boundary.clone(), unit(h))).collect(),
        ..Form::new(&form.space)
    }
}

/// The systems M / τ + K(t) for one τ, at the times at which the factors have certain levels.
pub struct Systems {
    /// The one at those levels, on the device.
    base: System,
    varying: Option<Varying>,
}

/// What makes the matrix at a time as the product [I, δ₁I, δ₂I, …] [M / τ + K̄; K₁; K₂; …], with δ = θ − θ̄.
struct Varying {
    weights: Csr,
    stacked: Csr,
    /// The Kⱼ on the host, for their row sums.
    parts: Vec<Matrix>,
    columns: Halo,
}

impl Systems {
    pub(super) fn new(device: &Device, mut base: System, factors: &[Factor]) -> Result<Self> {
        base.matrix = base.matrix.upload(device)?;
        let [first, others @ ..] = factors else { return Ok(Self { base, varying: None }) };
        let mut stacked = base.matrix.local().with_rows(first.eliminated.local())?;
        for factor in others {
            stacked = stacked.with_rows(factor.eliminated.local())?;
        }
        let (rows, width) = (base.matrix.local().rows(), 1 + factors.len());
        let weights = Csr {
            offsets: device.upload(&tabulate(rows + 1, |row| (width * row) as u32))?,
            columns: device.upload(&tabulate(width * rows, |entry| (entry % width * rows + entry / width) as u32))?,
            values: device.zeros(0)?,
            column_count: width * rows,
        };
        let parts = factors.iter().map(|factor| factor.eliminated.clone()).collect();
        let varying = Varying { weights, stacked, parts, columns: base.matrix.halo().clone() };
        Ok(Self { base, varying: Some(varying) })
    }

    /// The one with these [deviations](super::Transient::deviations) from the levels. It has no load.
    pub fn at(&mut self, deviations: &[f64]) -> Result<System> {
        let System { essential, matrix: base, .. } = &self.base;
        let Some(Varying { weights, stacked, parts, columns }) = &mut self.varying else {
            return Ok(System::without_load(essential.clone(), base.clone()));
        };
        let (device, rows, width) = (base.device(), base.local().rows(), 1 + parts.len());
        let deviation = |row: usize, part: usize| if essential.is_fixed[row] { 0.0 } else { deviations[part] };
        let weight = |entry: usize| (entry % width).checked_sub(1).map_or(1.0, |part| deviation(entry / width, part));
        weights.values = device.upload(&tabulate(width * rows, weight))?;
        let local = device.multiply(weights, stacked, 1, Order::Sorted)?;

        let sum = |row: usize| -> Twofold {
            let shares = parts.iter().enumerate().map(|(k, part)| exact(part).row_sums[row].times(deviation(row, k)));
            shares.sum::<Twofold>() + exact(base).row_sums[row]
        };
        let conservation = Conservation { row_sums: tabulate(rows, sum), contrast: exact(base).contrast };
        let matrix = Matrix::new(base.row_layout(), columns.clone(), local).conserving(conservation);
        Ok(System::without_load(essential.clone(), matrix))
    }
}

fn exact(matrix: &Matrix) -> &Conservation {
    matrix.conservation().expect("a matrix in H1 has its row sums")
}
