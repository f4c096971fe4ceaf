//! The fields have units of their own, so a Jacobian is scaled on both sides to a diagonal of about one.

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_discretization::Assembler;
use halogrid_linalg::{Operator, Precondition};
use rayon::prelude::*;

use super::null::NullSpace;
use crate::{Comm, Norm, Result, Vector};

/// `S = D^(−½)` and its inverse, with the null vectors of `S A S`, orthonormal.
pub(super) struct Scaling {
    pub(super) forward: Vector,
    pub(super) backward: Vector,
    null: Vec<Vector>,
    /// The largest ratio of two entries of `D` in one field.
    pub(super) contrast: f64,
    /// The least entry of `D`.
    pub(super) weakest: f64,
    comm: Comm,
}

/// An operator between two scalings by `S`, or a preconditioner between two by `S⁻¹`. Null vectors are projected out.
pub(super) struct Scaled<T> {
    inner: T,
    scaling: Rc<Scaling>,
    image: RefCell<Vector>,
}

impl Scaling {
    pub(super) fn new(assembler: &Assembler, null: &NullSpace, mut diagonal: Vec<f64>) -> Result<Rc<Self>> {
        let (mut contrast, mut weakest) = (1.0f64, f64::MAX);
        let (comm, mask) = (assembler.layout().comm(), assembler.mask().download()?);
        for range in assembler.structure().iter().map(|field| field.range.clone()) {
            let (own, mask) = (&mut diagonal[range.clone()], &mask[range]);
            let is_usable = |entry: f64, mask: f64| mask != 0.0 && entry.is_normal();
            let usable = own.par_iter().zip(mask).filter(|&(&entry, &mask)| is_usable(entry, mask));
            let sizes = usable.map(|(entry, _)| (entry.abs(), entry.abs()));
            let (least, most) = sizes.reduce(|| (f64::MAX, 0.0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
            let (least, most) = (-comm.max(-least)?, comm.max(most)?);
            (contrast, weakest) = (contrast.max(most / least), weakest.min(least));
            let usual = if most > 0.0 { least } else { 1.0 };
            own.par_iter_mut().zip(mask).for_each(|(entry, &mask)| {
                *entry = if is_usable(*entry, mask) { entry.abs() } else { usual }.sqrt();
            });
        }
        let backward = Vector::upload(assembler.device(), &diagonal)?;
        diagonal.par_iter_mut().for_each(|root| *root = root.recip());
        let forward = Vector::upload(assembler.device(), &diagonal)?;
        let mut scaling = Self { forward, backward, null: Vec::new(), contrast, weakest, comm: comm.clone() };
        for vector in null.vectors() {
            let mut unit = vector.weighed(&scaling.backward)?;
            scaling.project(&mut unit)?;
            unit.scale(1.0 / unit.norm(Norm::L2, comm)?)?;
            scaling.null.push(unit);
        }
        Ok(Rc::new(scaling))
    }

    /// A residual of the scaled system, without what no correction can change.
    pub(super) fn residual(&self, r: &Vector) -> Result<Vector> {
        let mut scaled = r.weighed(&self.forward)?;
        self.project(&mut scaled).map(|()| scaled)
    }

    fn project(&self, x: &mut Vector) -> Result<()> {
        self.null.iter().try_for_each(|unit| x.axpby(-x.dot(unit, &self.comm)?, unit, 1.0))
    }
}

impl<T> Scaled<T> {
    pub(super) fn new(inner: T, scaling: &Rc<Scaling>) -> Result<Self> {
        Ok(Self { inner, scaling: scaling.clone(), image: scaling.forward.try_clone()?.into() })
    }
}

impl<T: Operator> Operator for Scaled<T> {
    fn apply(&self, x: &Vector, y: &mut Vector) -> Result<()> {
        let (weights, image) = (&self.scaling.forward, &mut *self.image.borrow_mut());
        y.weigh(1.0, weights, x, 0.0)?;
        self.inner.apply(y, image)?;
        y.weigh(1.0, weights, image, 0.0)?;
        self.scaling.project(y)
    }
}

impl<T: Precondition> Precondition for Scaled<T> {
    fn apply(&mut self, b: &Vector, x: &mut Vector) -> Result<()> {
        let (weights, image) = (&self.scaling.backward, self.image.get_mut());
        x.weigh(1.0, weights, b, 0.0)?;
        self.inner.apply(x, image)?;
        x.weigh(1.0, weights, image, 0.0)?;
        self.scaling.project(x)
    }
}
