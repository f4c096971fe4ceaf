//! The user's system, by which a solution is judged, and the scaled one that methods work on.
//!
//! The scaled matrix is `R A`, for factors `R` that set the rows' signs and sizes. Fixed rows, and
//! one pinned row of each floating piece, are cut loose from it with their columns.

use std::mem::swap;
use std::rc::Rc;

use halogrid_comm::Result;

use super::matrix::{Form, SystemMatrix};
use super::null::NullSpace;
use super::options::Norm;
use super::pieces::Pieces;
use super::progress::Tails;
use super::properties::{Inspection, Properties};
use crate::backend::Extremes;
use crate::backend::prelude::*;
use crate::classify::kind::FIXED;
use crate::krylov::{Inverse, Space, Vector, orthogonalize};
use crate::operator::Precise;
use crate::{Matrix, Operator, PackedMatrix, Terms};

/// Beyond this contrast neither single precision nor plain products can tell a weak link from round-off.
const EXTREME_CONTRAST: f64 = 1e8;

pub(super) struct Equation {
    pub(super) space: Space,
    pub(super) product: Rc<dyn Operator>,
    /// The same, if it was given by its entries.
    pub(super) packed: Option<Rc<PackedMatrix>>,
    /// The same for iterative refinement, once a solve has needed it.
    precise: Option<Precise>,
    /// The matrix to precondition.
    pub(super) form: Form,
    pub(super) properties: Properties,
    pub(super) notes: Vec<String>,
    /// If the rows are badly scaled, `1 / size²`.
    weights: Option<Vector>,
    mending: Option<Mending>,
    pub(super) null: Option<NullSpace>,
    /// Further null vectors, orthonormal.
    pub(super) other_null: Vec<Vector>,
    r: Vector,
}

/// What an [`Equation`] computes and measures residuals with, for another matrix that has the same scaled one.
pub(super) struct Residuals {
    product: Rc<dyn Operator>,
    precise: Option<Precise>,
    weights: Option<Vector>,
}

impl Residuals {
    pub(super) fn new(a: &Matrix, is_complex: bool) -> Result<Self> {
        let product = Rc::new(PackedMatrix::of_system(None, a)?);
        Ok(Self { weights: Inspection::new(a, is_complex, &*product)?.weights()?, product, precise: None })
    }
}

struct Mending {
    product: PackedMatrix,
    factors: Vector,
    /// `1 / aᵢᵢ` in the fixed rows, if there are any.
    lift: Option<Vector>,
    r: Vector,
}

/// The norms of a vector.
#[derive(Clone, Copy)]
pub(super) struct Measure {
    pub(super) norm2: f64,
    pub(super) asked: f64,
    /// The 2-norm with rows of one size, or zero if they are about that.
    pub(super) scaled: f64,
}

impl Equation {
    /// `old` is the product of a matrix with the same pattern.
    pub(super) fn new(matrix: &SystemMatrix, old: Option<&PackedMatrix>) -> Result<Self> {
        let space = matrix.space();
        let (product, packed) = match &matrix.form {
            Form::Sparse(a) => {
                let packed = Rc::new(PackedMatrix::of_system(old, a)?);
                (packed.clone() as Rc<dyn Operator>, Some(packed))
            }
            Form::MatrixFree(a) => (a.operator.clone(), None),
        };
        let mut equation = Self {
            product,
            packed,
            precise: None,
            form: matrix.form.clone(),
            properties: Properties::declared(matrix.symmetry),
            notes: Vec::new(),
            weights: None,
            mending: None,
            null: None,
            other_null: Vec::new(),
            r: space.vector()?,
            space,
        };
        if let (Form::Sparse(a), false) = (&matrix.form, matrix.is_definite()) {
            equation.inspect(a, matrix.is_complex)?;
        }
        Ok(equation)
    }

    pub(super) fn swap_residuals(&mut self, other: &mut Residuals) {
        swap(&mut self.product, &mut other.product);
        swap(&mut self.precise, &mut other.precise);
        swap(&mut self.weights, &mut other.weights);
    }

    /// Whether the matrix to precondition is another than the given one.
    pub(super) fn is_transformed(&self) -> bool {
        self.mending.is_some()
    }

    fn inspect(&mut self, a: &Matrix, is_complex: bool) -> Result<()> {
        let (space, found) = (&self.space, Inspection::new(a, is_complex, &*self.product)?);
        (self.properties, self.notes) = (found.properties, found.notes());
        self.weights = found.weights()?;
        self.null = Pieces::find(&found)?.map(|pieces| NullSpace::new(space, a, pieces)).transpose()?;
        if self.null.is_none() && !found.needs_mending() {
            return Ok(());
        }
        let (mut factors, diagonal) = found.mending()?;
        if let Some(null) = &self.null {
            null.clear_pins(&mut factors)?;
            self.notes.push(null.note(is_complex));
        }
        let scaled_system =
            a.with_local(space.device.scale_and_eliminate(a.local(), &a.with_ghosts(&factors)?, diagonal)?);
        let lift = (found.classes.tally.count(FIXED) > 0).then(|| found.factors(FIXED, 1, FIXED)).transpose()?;
        self.mending = Some(Mending {
            product: PackedMatrix::of_system(None, &scaled_system)?,
            factors,
            lift,
            r: space.vector()?,
        });
        self.form = Form::Sparse(Rc::new(scaled_system));
        Ok(())
    }

    /// The matrix to precondition, packed, if it was given with its entries.
    pub(super) fn operator(&self) -> Option<&PackedMatrix> {
        self.mending.as_ref().map(|mending| &mending.product).or(self.packed.as_deref())
    }

    /// The contrast of a diffusion matrix, if its assembly has told that.
    pub(super) fn conservation_contrast(&self) -> Option<f64> {
        let Form::Sparse(a) = &self.form else { return None };
        a.conservation().map(|conservation| conservation.contrast)
    }

    pub(super) fn has_extreme_contrast(&self) -> bool {
        self.conservation_contrast().is_some_and(|contrast| contrast > EXTREME_CONTRAST)
    }

    /// The bounds of the entries above `floor` in the matrix to precondition, which must have been assembled.
    pub(super) fn entries(&self, floor: f64) -> Result<Extremes> {
        let Form::Sparse(a) = &self.form else { return Ok(Extremes::NONE) };
        self.space.extremes(&a.local().values, floor)
    }

    /// A residual's 2-norm after each row is divided by its size.
    pub(super) fn over_row_sizes(&self, residual: Measure) -> Result<f64> {
        if self.weights.is_some() { Ok(residual.scaled) } else { Ok(residual.norm2 / self.entries(0.0)?.largest()) }
    }

    /// Prepares for [`Self::precise_residual`], and tells whether that is of use. A user's matrix is exact as
    /// it stands, but the entries of an assembled one are only as good as a plain product.
    pub(super) fn make_precise(&mut self, matrix: &SystemMatrix) -> Result<bool> {
        if let (None, Form::Sparse(a)) = (&self.precise, &matrix.form)
            && (!matrix.is_definite() || a.conservation().is_some())
        {
            self.precise = Some(Precise::new(a.clone())?);
        }
        Ok(self.precise.is_some())
    }

    /// The 2-norm with rows of one size.
    pub(super) fn scaled_norm(&self, x: &Vector) -> Result<f64> {
        self.space.comm.sum(self.space.device.dot(self.weights.as_ref(), x, x)?).map(f64::sqrt)
    }

    pub(super) fn measure(&self, x: &Vector, norm: Norm) -> Result<Measure> {
        let (space, norm2) = (&self.space, self.space.norm(x)?);
        let asked = if norm == Norm::L2 { norm2 } else { x.norm(norm, &space.comm)? };
        Ok(Measure { norm2, asked, scaled: if self.weights.is_some() { self.scaled_norm(x)? } else { 0.0 } })
    }

    /// Takes `b` as the residual, for a start from zero.
    pub(super) fn start(&mut self, b: &Vector) -> Result<()> {
        self.space.axpby(1.0, b, 0.0, &mut self.r)
    }

    /// Computes and measures `b − Ax`.
    pub(super) fn residual(&mut self, b: &Vector, x: &Vector, norm: Norm) -> Result<Measure> {
        self.product.apply_fused(x, &Terms::residual(b), &mut self.r)?;
        self.measure(&self.r, norm)
    }

    /// Moves into `x` what it can hold of its tail. Then computes `b − Ax` with all tails, and measures it
    /// without that of `x` and with it.
    pub(super) fn precise_residual(
        &mut self,
        b: &Vector,
        x: &mut Vector,
        tails: &mut Tails,
        norm: Norm,
    ) -> Result<[Measure; 2]> {
        let (space, Some(a)) = (&self.space, &self.precise) else {
            unreachable!("refinement begins with `make_precise`")
        };
        // Dekker's fast two-sum.
        space.axpby(1.0, x, 0.0, &mut self.r)?;
        space.axpby(1.0, &tails.x, 1.0, x)?;
        space.axpby(-1.0, x, 1.0, &mut self.r)?;
        space.axpby(1.0, &self.r, 1.0, &mut tails.x)?;

        a.residual(Some(b), x, &mut self.r)?;
        tails.b.iter().try_for_each(|tail| space.axpby(1.0, tail, 1.0, &mut self.r))?;
        let rounded = self.measure(&self.r, norm)?;
        self.product.apply_fused(&tails.x, &Terms::added(-1.0), &mut self.r)?;
        Ok([rounded, self.measure(&self.r, norm)?])
    }

    pub(super) fn has_fixed_rows(&self) -> bool {
        self.mending.as_ref().is_some_and(|mending| mending.lift.is_some())
    }

    /// Whether [`Self::settle`] does anything.
    pub(super) fn needs_settling(&self) -> bool {
        self.has_fixed_rows() || self.is_singular()
    }

    /// Whether any null vector has been found.
    pub(super) fn is_singular(&self) -> bool {
        self.null.is_some() || !self.other_null.is_empty()
    }

    /// Adds to `x` what solves the fixed rows of the last residual, and takes the null vectors out of it.
    pub(super) fn settle(&mut self, x: &mut Vector) -> Result<()> {
        if let Some(Mending { lift: Some(lift), .. }) = &self.mending {
            self.space.device.weigh(1.0, lift, &self.r, 1.0, x)?;
        }
        self.remove_null(x)
    }

    pub(super) fn remove_null(&mut self, x: &mut Vector) -> Result<()> {
        if let Some(right) = self.null.as_mut().and_then(|null| null.right.as_mut()) {
            right.remove(x)?;
        }
        if !self.other_null.is_empty() {
            orthogonalize(&self.space, &self.other_null, x)?;
        }
        Ok(())
    }

    /// The scaled matrix, and the last residual in its terms with the 2-norm of that.
    pub(super) fn scaled_system(&mut self, norm2: f64, is_refining: bool) -> Result<(&dyn Operator, &mut Vector, f64)> {
        let Some(Mending { product, factors, r, .. }) = &mut self.mending else {
            let precise = self.precise.as_ref().filter(|_| is_refining);
            return Ok((precise.map_or(&*self.product, |precise| precise), &mut self.r, norm2));
        };
        self.null.as_mut().map(|null| null.left.remove(&mut self.r)).transpose()?;
        self.space.device.weigh(1.0, factors, &self.r, 0.0, r)?;
        let norm = self.space.norm(r)?;
        Ok((product, r, norm))
    }

    /// If nearly all of the last residual is out of the matrix's range, a row of the piece that has most.
    pub(super) fn unbalanced_row(&mut self) -> Result<Option<u64>> {
        let Some(null) = &mut self.null else { return Ok(None) };
        let mut rest = self.r.try_clone()?;
        let row = null.take_imbalance(&mut rest)?;
        Ok((self.scaled_norm(&rest)? < 0.01 * self.scaled_norm(&self.r)?).then_some(row))
    }

    /// `z ≈ A⁻¹ r`, from an approximate inverse of the scaled matrix.
    pub(super) fn precondition(&mut self, m: &mut dyn Inverse, r: &Vector, norm2: f64, z: &mut Vector) -> Result<()> {
        if self.mending.is_none() {
            return m.apply(r, norm2, z);
        }
        self.start(r)?;
        self.precondition_residual(m, norm2, z)
    }

    /// The same for the last residual, which stays as it is.
    fn precondition_residual(&mut self, m: &mut dyn Inverse, norm2: f64, z: &mut Vector) -> Result<()> {
        let kept = self.null.is_some().then(|| self.r.try_clone()).transpose()?;
        let (_, scaled_system, norm) = self.scaled_system(norm2, false)?;
        m.apply(scaled_system, norm, z)?;
        if let Some(kept) = kept {
            self.r = kept;
        }
        self.settle(z)
    }

    /// The largest entry of the preconditioned last residual, in size.
    pub(super) fn largest_correction(&mut self, m: &mut dyn Inverse, norm2: f64) -> Result<f64> {
        if !self.is_transformed() && !self.needs_settling() {
            return self.space.comm.max(m.largest_entry(&self.r, norm2)?);
        }
        let mut z = self.space.vector()?;
        self.precondition_residual(m, norm2, &mut z)?;
        self.space.largest(&z)
    }
}
