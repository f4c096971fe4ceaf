//! The matrix as a caller gives it.

use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Comm, Layout, Result, ensure_input};

use crate::backend::{Backend, Counted};
use crate::cellwise::{Cellwise, Resident};
use crate::krylov::Space;
use crate::stencil::{Links, Stencil, for_axes, link_shape, volume};
use crate::{Levels, Matrix, NearNull};

/// A square matrix on a device, and what is known about it. A clone shares the arrays.
#[derive(Clone)]
pub struct Given<B: Backend> {
    pub(super) form: Form<B>,
    pub(super) hints: Rc<Levels<B>>,
    pub(super) near_null: Option<Arc<NearNull>>,
    pub(super) is_definite: bool,
}

#[derive(Clone)]
pub(super) enum Form<B: Backend> {
    Sparse(Rc<Matrix<B>>),
    Stencil(B, Rc<Stencil<B>>),
    Cells(Rc<Resident<B>>),
}

impl<B: Backend> Given<B> {
    /// A matrix of which nothing is known.
    pub fn matrix(a: impl Into<Rc<Matrix<B>>>) -> Self {
        Self { form: Form::Sparse(a.into()), hints: Rc::default(), near_null: None, is_definite: false }
    }

    /// A stencil, which one rank holds. Its matrix is assembled only if a method needs that.
    pub fn stencil(backend: &B, a: Stencil<B>) -> Self {
        Self {
            form: Form::Stencil(backend.clone(), Rc::new(a)),
            hints: Rc::default(),
            near_null: None,
            is_definite: true,
        }
    }

    /// A positive (semi)definite matrix that is never assembled. Its hints must have a descent.
    pub fn cellwise(backend: &B, a: &Cellwise) -> Result<Self> {
        let form = Form::Cells(Rc::new(Resident::new(backend, a)?));
        Ok(Self { form, hints: Rc::default(), near_null: None, is_definite: true })
    }

    /// Says whether it is known to be symmetric positive (semi)definite. If so, it is not inspected.
    pub fn definite(self, is_definite: bool) -> Self {
        Self { is_definite, ..self }
    }

    /// Gives it nested or auxiliary spaces.
    pub fn hints(self, hints: Levels<B>) -> Self {
        Self { hints: Rc::new(hints), ..self }
    }

    /// Gives it blocks, and vectors that AMG must interpolate.
    pub fn near_null(self, vectors: NearNull) -> Self {
        Self { near_null: Some(Arc::new(vectors)), ..self }
    }

    /// Whether it has no matrix, and so no use for hints.
    pub fn is_stencil(&self) -> bool {
        matches!(self.form, Form::Stencil(..))
    }

    /// Whether it is in H(div) or H(curl).
    pub(super) fn has_potentials(&self) -> bool {
        self.hints.has_potentials()
    }

    pub(super) fn unknowns(&self) -> u64 {
        match &self.form {
            Form::Sparse(a) => a.row_layout().global_len(),
            Form::Stencil(_, a) => volume(a.shape) as u64,
            Form::Cells(a) => a.gather.layout().global_len(),
        }
    }

    /// This rank's part of each near-null vector.
    pub(super) fn near_null_vectors(&self) -> Result<Vec<Vec<f64>>> {
        let (Form::Sparse(a), Some(vectors)) = (&self.form, &self.near_null) else { return Ok(Vec::new()) };
        let (values, count) = (vectors.interleaved(a.row_layout())?, vectors.count());
        Ok((0..count).map(|k| values.iter().skip(k).step_by(count).copied().collect()).collect())
    }

    /// The id of this rank's first row.
    pub(super) fn first_row(&self) -> u64 {
        if let Form::Sparse(a) = &self.form { a.row_layout().owned().start } else { 0 }
    }

    pub(super) fn space(&self) -> Space<B> {
        match &self.form {
            Form::Sparse(a) => Space { backend: a.backend().clone(), comm: a.comm().clone(), rows: a.local().rows() },
            Form::Stencil(backend, a) => Space { backend: backend.clone(), comm: Comm::alone(), rows: volume(a.shape) },
            Form::Cells(a) => {
                let rows = a.gather.layout();
                Space { backend: a.backend().clone(), comm: rows.comm().clone(), rows: rows.owned_len() }
            }
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        match &self.form {
            Form::Sparse(a) => {
                let is_square = a.row_layout() == a.column_layout();
                ensure_input!(is_square, "the matrix must be square, with rows and columns owned alike");
                self.near_null.iter().try_for_each(|vectors| vectors.check(a.row_layout()))?;
            }
            Form::Cells(_) => {}
            Form::Stencil(_, a) => {
                if let Links::Varying(links) = &a.links {
                    let fits = (0..3).all(|axis| links[axis].count() == volume(link_shape(a.shape, axis)));
                    ensure_input!(fits, "a stencil's links do not fit its shape {:?}", a.shape);
                }
            }
        }
        Ok(())
    }
}

impl<B: Backend> Form<B> {
    /// Whether two matrices with the same rows have the same entries in the same order, on all ranks.
    pub(super) fn has_pattern_of(&self, other: &Self) -> Result<bool> {
        let (Self::Sparse(a), Self::Sparse(other)) = (self, other) else { return Ok(false) };
        let is_same = a.local().entries() == other.local().entries()
            && a.halo().ghosts() == other.halo().ghosts()
            && a.backend().are_equal(&a.local().offsets, &other.local().offsets)?
            && a.backend().are_equal(&a.local().columns, &other.local().columns)?;
        a.comm().all_reduce(is_same, |a, b| a && b)
    }
}

/// The matrix of a stencil.
pub(super) fn assembled<B: Backend>(backend: &B, a: &Stencil<B>) -> Result<Matrix<B>> {
    let links: Links<crate::Cpu, f64> = match &a.links {
        Links::Uniform(links) => Links::Uniform(*links),
        Links::Varying(links) => Links::Varying(for_axes(|axis| backend.download(&links[axis]))?),
    };
    let link = |axis: usize, [x, y, z]: [usize; 3], shape: [usize; 3]| match &links {
        Links::Uniform(links) => links[axis],
        Links::Varying(links) => links[axis][x + shape[0] * (y + shape[1] * z)],
    };
    let (shape, strides) = (a.shape, [1, a.shape[0], a.shape[0] * a.shape[1]]);
    let rows = Layout::new(&Comm::alone(), volume(shape))?;
    let matrix = Matrix::from_fn(&rows, &rows, |row, entries| {
        let (point, mut diagonal) = ([0, 1, 2].map(|axis| row / strides[axis] % shape[axis]), 0.0);
        for axis in 0..3 {
            let mut next = point;
            next[axis] += 1;
            let [before, after] = [point, next].map(|place| link(axis, place, link_shape(shape, axis)));
            entries.extend((point[axis] > 0).then(|| ((row - strides[axis]) as u64, -before)));
            entries.extend((next[axis] < shape[axis]).then(|| ((row + strides[axis]) as u64, -after)));
            diagonal += before + after;
        }
        entries.push((row as u64, diagonal));
    })?;
    matrix.upload(backend)
}
