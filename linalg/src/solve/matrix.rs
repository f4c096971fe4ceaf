//! The matrix of a linear system, assembled or not, and what is known about it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Layout, Result, ensure_input};

use crate::backend::prelude::*;
use crate::backend::{Device, Real};
use crate::krylov::Space;
use crate::multigrid::{Boxed, Hierarchy};
use crate::{Matrix, NearNull, Operator, PackedMatrix, Precondition, Vector};

/// A square matrix on a device, as a solver takes it: by its entries, or by its product alone. A clone shares the
/// arrays.
#[derive(Clone)]
#[must_use]
pub struct SystemMatrix {
    pub(super) form: Form,
    pub(super) symmetry: Symmetry,
    pub(super) is_complex: bool,
    pub(super) hierarchy: Hierarchy,
    pub(super) geometric: Option<Hierarchy>,
    pub(super) near_null: Option<Arc<NearNull>>,
}

/// What a caller knows about a matrix. It decides on the Krylov method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Symmetry {
    /// Nothing. The solver inspects the entries if it has them, and else takes GMRES.
    #[default]
    Unknown,
    /// It is symmetric, which suits MINRES.
    Symmetric,
    /// It is symmetric and positive (semi)definite, which suits CG. It is not inspected.
    Definite,
}

#[derive(Clone)]
pub(super) enum Form {
    Sparse(Rc<Matrix>),
    MatrixFree(MatrixFree),
}

/// Makes something when a solver needs it.
pub type Deferred<T> = Rc<dyn Fn() -> Result<T>>;

/// A matrix that is known by its product.
#[derive(Clone)]
pub struct MatrixFree {
    /// Where its vectors are.
    pub device: Device,
    /// Who owns which rows.
    pub layout: Layout,
    /// Its product.
    pub operator: Rc<dyn Operator>,
    /// Its preconditioner in single precision, which is tried first.
    pub single: Option<Deferred<Preconditioning<f32>>>,
    /// That in double precision.
    pub double: Option<Deferred<Preconditioning<f64>>>,
    /// Its entries, for the methods that need them. If it has these, its own preconditioner is given up when slow.
    pub entries: Option<Deferred<Matrix>>,
}

/// A preconditioner in precision `T`, with the scaling of the residuals that it expects.
pub struct Preconditioning<T: Real> {
    /// What is applied.
    pub preconditioner: Boxed<T>,
    /// What a report calls it.
    pub name: String,
    /// `1 / aᵢᵢ` if it takes `D⁻¹r`.
    pub inverse: Option<Vector>,
    /// Or else a constant by which it expects `r` to be divided.
    pub diagonal: f64,
    /// Whether it only launches kernels, on arrays that it has already.
    pub is_recordable: bool,
}

impl<T: Real> Preconditioning<T> {
    /// A recordable one that takes residuals as they are.
    pub fn new(preconditioner: Boxed<T>, name: &str) -> Self {
        Self { preconditioner, name: name.into(), inverse: None, diagonal: 1.0, is_recordable: true }
    }
}

impl MatrixFree {
    /// An `operator` on vectors with this `layout`, of which nothing else is known.
    pub fn new(device: &Device, layout: &Layout, operator: impl Operator + 'static) -> Self {
        let (device, layout) = (device.clone(), layout.clone());
        Self { device, layout, operator: Rc::new(operator), single: None, double: None, entries: None }
    }

    /// Gives it a preconditioner that is ready for use.
    pub fn preconditioned_by(self, preconditioner: impl Precondition + 'static) -> Self {
        let shared = Rc::new(RefCell::new(preconditioner));
        let make = move || {
            let given = Preconditioning::new(Box::new(shared.clone()), "the given preconditioner");
            Ok(Preconditioning { is_recordable: false, ..given })
        };
        Self { single: None, double: Some(Rc::new(make)), ..self }
    }
}

impl From<Matrix> for SystemMatrix {
    fn from(a: Matrix) -> Self {
        Self::new(Form::Sparse(Rc::new(a)))
    }
}

impl From<MatrixFree> for SystemMatrix {
    fn from(a: MatrixFree) -> Self {
        Self::new(Form::MatrixFree(a))
    }
}

impl SystemMatrix {
    fn new(form: Form) -> Self {
        Self {
            form,
            symmetry: Symmetry::Unknown,
            is_complex: false,
            hierarchy: Hierarchy::default(),
            geometric: None,
            near_null: None,
        }
    }

    /// Says what is known about it.
    pub fn symmetry(self, symmetry: Symmetry) -> Self {
        Self { symmetry, ..self }
    }

    /// Says that it is the real form of a complex matrix, in which `a + ib` is the block `[a −b; b a]`.
    pub fn complex(self) -> Self {
        Self { is_complex: true, ..self }
    }

    /// Gives it nested or auxiliary spaces.
    pub fn hierarchy(self, hierarchy: Hierarchy) -> Self {
        Self { hierarchy, ..self }
    }

    /// Gives it geometric levels in H1. They cost less to set up than AMG, but do not suit stretched cells or jumps,
    /// so the solver goes on with AMG if they converge slowly.
    pub fn geometric_levels(self, levels: Hierarchy) -> Self {
        Self { geometric: (!levels.coarsenings.is_empty()).then_some(levels), ..self }
    }

    /// Gives it blocks, and vectors that AMG must interpolate.
    pub fn near_null(self, vectors: NearNull) -> Self {
        Self { near_null: Some(Arc::new(vectors)), ..self }
    }

    /// Who owns which rows.
    pub fn layout(&self) -> &Layout {
        match &self.form {
            Form::Sparse(a) => a.row_layout(),
            Form::MatrixFree(a) => &a.layout,
        }
    }

    /// Those on all ranks. A complex one has two rows.
    pub fn unknowns(&self) -> u64 {
        self.layout().global_len() / if self.is_complex { 2 } else { 1 }
    }

    /// Where it is.
    pub fn device(&self) -> &Device {
        match &self.form {
            Form::Sparse(a) => a.device(),
            Form::MatrixFree(a) => &a.device,
        }
    }

    /// Its entries, if it was given by those.
    pub fn entries(&self) -> Option<&Matrix> {
        if let Form::Sparse(a) = &self.form { Some(a) } else { None }
    }

    /// Its product. Collective.
    pub fn operator(&self) -> Result<Rc<dyn Operator>> {
        match &self.form {
            Form::Sparse(a) => Ok(Rc::new(PackedMatrix::new(a)?)),
            Form::MatrixFree(a) => Ok(a.operator.clone()),
        }
    }

    /// The same with other entries in the same rows.
    pub fn with_entries(&self, a: Matrix) -> Self {
        Self { form: Form::Sparse(Rc::new(a)), ..self.clone() }
    }

    /// Whether both are given by the same entries in the same order, on all ranks. Collective.
    pub fn has_entries_of(&self, other: &Self) -> Result<bool> {
        let (Some(a), Some(b)) = (self.entries(), other.entries()) else { return Ok(false) };
        if a.row_layout() != b.row_layout() || !self.form.has_pattern_of(&other.form)? {
            return Ok(false);
        }
        let mut differences = a.local().values.try_clone()?;
        differences.axpby(-1.0, &b.local().values, 1.0)?;
        Ok(self.space().largest(&differences)? == 0.0)
    }

    pub(super) fn is_definite(&self) -> bool {
        self.symmetry == Symmetry::Definite
    }

    /// This rank's part of each near-null vector.
    pub(super) fn near_null_vectors(&self) -> Result<Vec<Vector>> {
        let Some(vectors) = &self.near_null else { return Ok(Vec::new()) };
        let (values, count) = (vectors.interleaved(self.device(), self.layout())?, vectors.count());
        (0..count).map(|k| values.component(k, count)).collect()
    }

    /// Looks for nodes or components in a caller's matrix that has come without a block size.
    pub(super) fn find_nodes(&mut self) -> Result<()> {
        let is_bare = !self.is_definite() && self.hierarchy.coarsenings.is_empty() && self.hierarchy.coarsest.is_none();
        let lacks_nodes = self.near_null.as_ref().is_none_or(|given| given.block_size() == 1 && given.count() > 1);
        let Some(a) = self.entries().filter(|_| is_bare && lacks_nodes) else { return Ok(()) };
        let size = a.block_size()?;
        if size > 1 {
            tracing::info!("the matrix has nodes of {size} unknowns");
            let given = self.near_null.as_ref().map(|given| given.with_block_size(size));
            self.near_null = Some(Arc::new(given.unwrap_or_else(|| NearNull::constants(size))));
        } else if self.near_null.is_none() {
            self.near_null = a.component_constants()?.map(Arc::new);
        }
        Ok(())
    }

    pub(super) fn space(&self) -> Space {
        Space { device: self.device().clone(), comm: self.layout().comm().clone(), rows: self.layout().owned_len() }
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_square = self.entries().is_none_or(|a| a.row_layout() == a.column_layout());
        ensure_input!(is_square, "the matrix must be square, with rows and columns owned alike");
        let has_pairs = !self.is_complex || self.layout().owned_len().is_multiple_of(2);
        ensure_input!(has_pairs, "the real form of a complex matrix has two rows for each; keep both on one rank");
        self.near_null.iter().try_for_each(|vectors| vectors.check(self.layout()))
    }
}

impl Form {
    /// Whether two matrices with the same rows have the same entries in the same order, on all ranks.
    pub(super) fn has_pattern_of(&self, other: &Self) -> Result<bool> {
        let (Self::Sparse(a), Self::Sparse(other)) = (self, other) else { return Ok(false) };
        let is_same = a.local().entries() == other.local().entries()
            && a.halo().ghosts() == other.halo().ghosts()
            && a.device().are_equal(&a.local().offsets, &other.local().offsets)?
            && a.device().are_equal(&a.local().columns, &other.local().columns)?;
        a.comm().all_reduce(is_same, |a, b| a && b)
    }
}
