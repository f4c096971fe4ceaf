//! The one kind of system that a solver takes, and the way back from its solution.

use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Layout, Result, Scalar, ensure_input};
use halogrid_linalg::{Device, Matrix, SystemMatrix};

use crate::{Gauge, Space};

/// What has a matrix, for a solver to be set up with.
pub trait AsSystem {
    /// The matrix, with a right-hand side if there is one.
    fn as_system(&self) -> LinearSystem<'_>;
}

/// A linear system whose solution means something: a field, or a vector in its caller's order.
pub trait Solvable: AsSystem {
    /// What solves it.
    type Solution;

    /// The solution with its 2-norm, from this rank's part of the linear system's. The `tail` holds the digits of `x`
    /// beyond double precision, if it took those to make the error small.
    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Self::Solution, f64)>;
}

/// `Ax = b` on the host, before a solver takes it to a device.
#[non_exhaustive]
pub struct LinearSystem<'a> {
    /// Who owns which rows.
    pub layout: Layout,
    /// Takes `A` to a device. That is no part of a solver's set-up.
    pub upload: Upload<'a>,
    /// This rank's part of `b`.
    pub rhs: &'a [f64],
    /// What rounding has taken from that, if it is known.
    pub rhs_tail: Option<&'a [f64]>,
    /// In H(curl) and H(div), what a mass that is zero or small calls for.
    pub gauge: Option<&'a Gauge>,
    /// Where the caller holds the entries of a vector, unless that is where the rows are.
    pub placement: Option<Arc<dyn Placement>>,
    /// The unknowns of the problem.
    pub unknowns: u64,
    /// What is left of them in the system.
    pub size: u64,
    /// The cells of its mesh, if it has one.
    pub cells: Option<u64>,
    /// The entries that are stored in this rank's rows.
    pub local_entries: usize,
}

type Upload<'a> = Box<dyn Fn(&Device, Knowledge) -> Result<Preparation<'a>> + 'a>;

/// Completes a matrix that is on its device with what serves only the solver, and so counts as its set-up.
pub type Preparation<'a> = Box<dyn Fn() -> Result<SystemMatrix> + 'a>;

/// How much a solver is to know about a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knowledge {
    /// All that makes it faster: nested spaces, the shape of a grid, a form without a matrix.
    All,
    /// The entries, and the auxiliary matrices of ADS or AMS.
    Algebraic,
    /// Only the entries.
    Entries,
}

/// The way between the ranks and the order in which a caller gave rows, and those of the solver.
pub trait Placement: Send + Sync {
    /// A caller's vector, where its rows now are. An error calls it `what`. Collective.
    fn scatter(&self, what: &str, vector: &[f64]) -> Result<Vec<f64>>;
    /// The inverse of that.
    fn gather(&self, vector: &[f64]) -> Result<Vec<f64>>;
}

impl<'a> LinearSystem<'a> {
    /// A matrix with these rows, of which nothing else is known.
    pub fn new(layout: &Layout, upload: impl Fn(&Device, Knowledge) -> Result<Preparation<'a>> + 'a) -> Self {
        Self {
            layout: layout.clone(),
            upload: Box::new(upload),
            rhs: &[],
            rhs_tail: None,
            gauge: None,
            placement: None,
            unknowns: layout.global_len(),
            size: layout.global_len(),
            cells: None,
            local_entries: 0,
        }
    }

    /// That of a form in a space.
    pub(crate) fn in_space(space: &Space, upload: impl Fn(&Device, Knowledge) -> Result<Preparation<'a>> + 'a) -> Self {
        let (unknowns, cells) = (space.unknowns(), Some(space.mesh().cell_count()));
        Self { unknowns, size: unknowns, cells, ..Self::new(space.layout(), upload) }
    }

    /// An assembled matrix, to whose copy on a device `describe` adds what is known.
    pub fn assembled(matrix: &'a Matrix, describe: impl Fn(SystemMatrix) -> SystemMatrix + 'a) -> Self {
        let upload = move |device: &Device, _| Ok(ready(describe(matrix.upload(device)?.into())));
        Self { local_entries: matrix.local_entries(), ..Self::new(matrix.row_layout(), upload) }
    }
}

/// For a matrix that needs nothing more.
pub(crate) fn ready<'a>(matrix: SystemMatrix) -> Preparation<'a> {
    Box::new(move || Ok(matrix.clone()))
}

/// Keeps a value for the preconditioners that are made from it later.
pub(crate) fn deferred<V: 'static, T>(
    value: &Rc<V>,
    make: impl Fn(&V) -> Result<T> + 'static,
) -> Option<Rc<dyn Fn() -> Result<T>>> {
    let value = value.clone();
    Some(Rc::new(move || make(&value)))
}

impl AsSystem for Matrix {
    fn as_system(&self) -> LinearSystem<'_> {
        LinearSystem::assembled(self, |matrix| matrix)
    }
}

/// It stays on its own device, which the solver must be `on`.
impl AsSystem for SystemMatrix {
    fn as_system(&self) -> LinearSystem<'_> {
        let system = LinearSystem::new(self.layout(), move |device, _| {
            let own = self.device();
            ensure_input!(
                device.is_same(own),
                "the matrix is on {own}, but the solver has opened {device} for itself; give it the matrix's with `on`"
            );
            Ok(ready(self.clone()))
        });
        LinearSystem { unknowns: self.unknowns(), size: self.unknowns(), ..system }
    }
}

impl<M: AsSystem, T: Scalar> AsSystem for (&M, &[T]) {
    fn as_system(&self) -> LinearSystem<'_> {
        LinearSystem { rhs: T::as_reals(self.1), ..self.0.as_system() }
    }
}

impl<M: AsSystem, T: Scalar> Solvable for (&M, &[T]) {
    type Solution = Vec<T>;

    fn solution(&self, x: Vec<f64>, _: Option<Vec<f64>>) -> Result<(Vec<T>, f64)> {
        let (system, x) = (self.0.as_system(), halogrid_linalg::Vector::from(x));
        let norm = x.dot(&x, system.layout.comm())?.sqrt();
        let x = system.placement.map_or_else(|| x.download(), |placement| placement.gather(&x))?;
        Ok((T::from_reals(x), norm))
    }
}
