//! What kind of matrix it is.

use halogrid_comm::{Error, Result};

use super::{Symmetry, check_size};
use crate::backend::prelude::*;
use crate::classify::kind::{
    EMPTY, FIXED, FREE, NEGATIVE, NEGATIVE_SUM, NOT_FINITE, PENALTY, POSITIVE, WEAK, ZERO_DIAGONAL,
};
use crate::classify::{KINDS, RowClasses, Tally, Thresholds};
use crate::krylov::Vector;
use crate::{Matrix, Operator};

/// Rows whose sizes differ by more than this factor are badly scaled.
const EVEN_SPREAD: f64 = 1e3;
/// A row is a penalty row if its other entries add up to no more than this share of its diagonal.
const PENALTY_SHARE: f64 = 1e-8;
/// A row is balanced if its sum is no more than this share of its size, which is the round-off of an assembly.
const BALANCE_SHARE: f64 = 4e-15;
/// The same if some rows sum to less than zero. Then a small sum is no weak link to the outside, but the error
/// of entries that were saved with fewer digits.
const ROUGH_BALANCE_SHARE: f64 = 1e-12;
/// A matrix is symmetric if its skew part is below this share of it.
const SKEW_SHARE: f64 = 1e-9;

/// What the choice of a method rests on. It concerns the rows that are not fixed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Properties {
    pub(super) is_symmetric: bool,
    /// Whether the diagonal is positive, once the rows are scaled.
    pub(super) is_positive: bool,
    /// Whether the diagonal is a good part of nearly every row.
    pub(super) is_dominant: bool,
    pub(super) is_diagonal: bool,
    /// The name of the first row with no diagonal.
    pub(super) zero_diagonal_row: Option<u64>,
}

impl Properties {
    pub(super) const DEFINITE: Self =
        Self { is_symmetric: true, is_positive: true, is_dominant: true, is_diagonal: false, zero_diagonal_row: None };

    /// What a caller has said.
    pub(super) fn declared(symmetry: Symmetry) -> Self {
        let (is_symmetric, is_positive) = (symmetry != Symmetry::Unknown, symmetry == Symmetry::Definite);
        Self { is_symmetric, is_positive, ..Self::DEFINITE }
    }
}

/// A matrix that has been looked at, in one pass unless it has fixed or badly scaled rows.
pub(super) struct Inspection<'a> {
    pub(super) a: &'a Matrix,
    /// Whether that is the real form of a complex matrix.
    pub(super) is_complex: bool,
    /// Its tally is that of all ranks.
    pub(super) classes: RowClasses,
    pub(super) properties: Properties,
    thresholds: Thresholds,
    /// Whether the fixed rows and their columns are already those of an identity.
    is_eliminated: bool,
}

impl Tally {
    /// The rows with this one bit of a kind.
    pub(super) fn count(&self, bit: u32) -> u64 {
        self.sums[bit.ilog2() as usize] as u64
    }

    fn is_symmetric(&self) -> bool {
        self.sums[KINDS].abs() <= SKEW_SHARE * self.sums[KINDS + 1].sqrt()
    }

    /// The largest size of a free row over the smallest.
    fn free_spread(&self) -> f64 {
        self.maxima[0] * self.maxima[1]
    }

    /// The largest size of any row, and the largest inverse of one.
    fn extremes(&self) -> [f64; 2] {
        [0, 1].map(|k| self.maxima[k].max(self.maxima[k + 2]))
    }
}

impl<'a> Inspection<'a> {
    /// Refuses a matrix with a row that is empty, not finite or out of range.
    pub(super) fn new(a: &'a Matrix, is_complex: bool, product: &dyn Operator) -> Result<Self> {
        let thresholds = Thresholds { fixed: PENALTY_SHARE, balanced: BALANCE_SHARE };
        let mut found = Self {
            a,
            is_complex,
            classes: classify_rows(a, None, thresholds)?,
            properties: Properties::DEFINITE,
            thresholds,
            is_eliminated: true,
        };
        let tally = found.classes.tally;
        if let Some(row) = found.first_row(NOT_FINITE)? {
            return Err(Error::Input(format!("row {row} of the matrix holds a value that is not finite")));
        }
        if let Some(row) = found.first_row(EMPTY)? {
            let others = match found.count(EMPTY) - 1 {
                0 => String::new(),
                more => format!(", like {more} more"),
            };
            return Err(Error::Input(format!(
                "row {row} of the matrix is empty{others}, so the matrix is singular; remove the unknown, or fix \
                 it by a 1 on the diagonal"
            )));
        }
        let [largest, inverse] = tally.extremes();
        check_size("the matrix", largest)?;
        if inverse > 0.0 {
            check_size("the matrix's smallest row", 1.0 / inverse)?;
        }

        let feeds_back = tally.count(PENALTY) > 0 && found.fixed_rows_feed_back(product)?;
        let is_rough = tally.count(NEGATIVE_SUM) > 0;
        if feeds_back || is_rough {
            let fixed = if feeds_back { 0.0 } else { PENALTY_SHARE };
            found.thresholds =
                Thresholds { fixed, balanced: if is_rough { ROUGH_BALANCE_SHARE } else { BALANCE_SHARE } };
            found.classes = found.survey_of(a, None)?;
        }

        let tally = found.classes.tally;
        // Large rows would drown the skew part of small ones, and fixed columns do not count.
        let is_plain = tally.is_symmetric() && tally.free_spread() <= EVEN_SPREAD && tally.count(PENALTY) == 0;
        let is_symmetric = match tally.count(FIXED) == 0 && tally.free_spread() <= EVEN_SPREAD {
            true => is_plain,
            false => is_plain || found.survey_of(a, Some(&found.factors(FREE, 1, 0)?))?.tally.is_symmetric(),
        };
        let [positive, negative, hollow] = [POSITIVE, NEGATIVE, ZERO_DIAGONAL].map(|bit| tally.count(bit));
        found.is_eliminated = tally.count(FIXED) == 0 || is_plain && !found.is_badly_scaled();
        found.properties = Properties {
            is_symmetric,
            is_positive: hollow == 0 && (!is_symmetric || positive.min(negative) == 0),
            is_dominant: 10 * tally.count(WEAK) <= positive + negative,
            is_diagonal: positive + negative + hollow == 0,
            zero_diagonal_row: found.first_row(ZERO_DIAGONAL)?,
        };
        Ok(found)
    }

    /// Surveys this matrix or its transpose, perhaps with a scale for each row.
    pub(super) fn survey_of(&self, a: &Matrix, scale: Option<&Vector>) -> Result<RowClasses> {
        classify_rows(a, scale, self.thresholds)
    }

    /// A row also looks like a penalty row if its unknown has a large unit. Then the little that
    /// the others move it by comes back to them in full.
    fn fixed_rows_feed_back(&self, product: &dyn Operator) -> Result<bool> {
        let (device, free) = (self.a.device(), self.factors(FREE, 2, 0)?);
        let mut x = device.noise::<f64>(self.a.row_layout().owned().start, &free)?;
        let (free, mut y) = (free.download()?, device.zeros(self.a.local().rows())?);
        product.apply(&x, &mut y)?;
        let direct = y.download()?;
        device.weigh(1.0, &self.factors(FIXED, 1, 0)?, &y, 0.0, &mut x)?;
        product.apply(&x, &mut y)?;
        let mut rows = y.download()?.into_iter().zip(direct).zip(free);
        let feeds_back = rows.any(|((echo, direct), free)| free != 0.0 && echo.abs() > 1e-3 * direct.abs());
        self.a.comm().all_reduce(feeds_back, |a, b| a || b)
    }

    /// How many of the user's rows are of a kind.
    fn count(&self, bit: u32) -> u64 {
        self.classes.tally.count(bit).div_ceil(if self.is_complex { 2 } else { 1 })
    }

    /// The first row of a kind, in the user's numbering.
    fn first_row(&self, bit: u32) -> Result<Option<u64>> {
        if self.classes.tally.count(bit) == 0 {
            return Ok(None);
        }
        let kinds = self.classes.kinds.download()?;
        let names = (0..kinds.len()).filter(|&row| kinds[row] & bit != 0).map(|row| self.a.row_name(row));
        self.a.comm().all_reduce(names.min().unwrap_or(u64::MAX), u64::min).map(Some)
    }

    pub(super) fn factors(&self, wanted: u32, power: u32, signed: u32) -> Result<Vector> {
        self.a.device().row_factors(&self.classes, wanted, power, signed)
    }

    pub(super) fn is_badly_scaled(&self) -> bool {
        self.classes.tally.extremes().into_iter().product::<f64>() > EVEN_SPREAD
    }

    /// If the rows are badly scaled, `1 / size²`.
    pub(super) fn weights(&self) -> Result<Option<Vector>> {
        self.is_badly_scaled().then(|| self.factors(FREE | FIXED, 2, 0)).transpose()
    }

    fn is_negative(&self) -> bool {
        self.classes.tally.count(NEGATIVE) > self.classes.tally.count(POSITIVE)
    }

    /// The kinds of a saddle-point system's constraints: no diagonal, or the rarer sign.
    pub(super) fn constraints(&self) -> u32 {
        ZERO_DIAGONAL | if self.is_negative() { POSITIVE } else { NEGATIVE }
    }

    /// Scaling the rows would spoil a symmetric matrix, whose methods are blind to its scale.
    fn is_equilibrated(&self) -> bool {
        !self.properties.is_symmetric && self.classes.tally.free_spread() > EVEN_SPREAD
    }

    pub(super) fn needs_mending(&self) -> bool {
        let has_wrong_signs =
            self.is_negative() || !self.properties.is_symmetric && self.classes.tally.count(NEGATIVE) > 0;
        !self.is_eliminated || has_wrong_signs || self.is_equilibrated()
    }

    /// The factors that scale the rows, which are zero for fixed ones, and the largest size after that.
    pub(super) fn mending(&self) -> Result<(Vector, f64)> {
        let largest =
            if self.is_equilibrated() || self.properties.is_diagonal { 1.0 } else { self.classes.tally.maxima[0] };
        if !self.properties.is_symmetric {
            return Ok((self.factors(FREE, u32::from(self.is_equilibrated()), FREE)?, largest));
        }
        let mut factors = self.factors(FREE, 0, 0)?;
        if self.is_negative() {
            factors.scale(-1.0)?;
        }
        Ok((factors, largest))
    }

    /// What was seen, and what is done about it.
    pub(super) fn notes(&self) -> Vec<String> {
        let (tally, properties) = (&self.classes.tally, self.properties);
        let [positive, negative, hollow, fixed] = [POSITIVE, NEGATIVE, ZERO_DIAGONAL, FIXED].map(|bit| self.count(bit));
        let symmetric = match (self.is_complex, properties.is_symmetric) {
            (false, true) => "symmetric",
            (false, false) => "not symmetric",
            (true, true) => "complex and Hermitian",
            (true, false) => "complex and not Hermitian",
        };
        let diagonal = match properties.zero_diagonal_row {
            Some(row) => format!("{hollow} rows that have no diagonal, the first being row {row}"),
            None if positive.min(negative) > 0 => "a diagonal of both signs".into(),
            None if negative > 0 => "a negative diagonal, so its sign is changed".into(),
            None if properties.is_symmetric || properties.is_dominant => "a positive diagonal".into(),
            None => "a positive but weak diagonal".into(),
        };
        if properties.is_diagonal {
            return vec!["the matrix is diagonal".into()];
        }
        let mut notes = if self.is_complex && !properties.is_symmetric {
            vec![format!("the matrix is {symmetric}")]
        } else {
            vec![format!("the matrix is {symmetric}, with {diagonal}")]
        };
        if fixed > 0 {
            notes.push(format!("that leaves aside {fixed} identity or penalty rows, each of which fixes its unknown"));
        }
        if self.is_badly_scaled() {
            notes.push(format!(
                "the rows differ in size by a factor of {:.0e}, so the residual must also be small with rows of one size",
                tally.extremes().into_iter().product::<f64>()
            ));
        }
        notes
    }
}

/// Whether a matrix with rows of about one size is symmetric.
pub(super) fn is_symmetric(a: &Matrix) -> Result<bool> {
    Ok(classify_rows(a, None, Thresholds { fixed: 0.0, balanced: 0.0 })?.tally.is_symmetric())
}

/// Surveys all ranks' rows.
fn classify_rows(a: &Matrix, scale: Option<&Vector>, thresholds: Thresholds) -> Result<RowClasses> {
    let (device, scale) = (a.device(), scale.map(|scale| a.with_ghosts(scale)).transpose()?);
    let (first, ghost_ids) = (a.row_layout().owned().start, device.upload(a.halo().ghosts())?);
    let mut classes = device.classify_rows(a.local(), first, &ghost_ids, scale.as_ref(), thresholds)?;
    let (sums, maxima) = a.comm().all_reduce((classes.tally.sums, classes.tally.maxima), |one, other| {
        let [one, other] = [one, other].map(|(sums, maxima)| Tally { sums, maxima });
        let Tally { sums, maxima } = one.joined(other);
        (sums, maxima)
    })?;
    classes.tally = Tally { sums, maxima };
    Ok(classes)
}
