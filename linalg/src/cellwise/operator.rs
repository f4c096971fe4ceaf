//! Sums over cells, made ready for many products. All that crosses ranks is in the extras' matrices.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Layout, Result};

use super::{Batches, Cellwise, Extras, Reach, Recipe, Recipes, Slots, Sum};
use crate::Matrix;
use crate::backend::{Backend, Counted, Real, Scaling, Terms};
use crate::matrix::Operator;

/// [`Slots`] on a device.
pub(crate) struct Gather<B: Backend> {
    table: Rc<B::Table>,
    slots: Arc<Slots>,
}

impl<B: Backend> Gather<B> {
    pub(crate) fn new(backend: &B, slots: &Arc<Slots>) -> Result<Self> {
        Ok(Self { table: Rc::new(backend.table(slots)?), slots: slots.clone() })
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.slots.layout
    }

    fn extra_count(&self) -> usize {
        self.slots.extras.as_ref().map_or(0, |extras| extras.local().rows())
    }

    fn extras(&self, backend: &B, reach: Reach) -> Result<Option<Matrix<B>>> {
        let matrix = if reach == Reach::Homes { &self.slots.home_extras } else { &self.slots.extras };
        let upload = |matrix: &Matrix| match reach {
            Reach::Squares => {
                matrix.with_values(matrix.local().values.iter().map(|w| w * w).collect())?.upload(backend)
            }
            Reach::All | Reach::Homes => matrix.upload(backend),
        };
        matrix.as_ref().map(upload).transpose()
    }
}

/// [`Batches`] on a device, with data in precision `T`.
pub(crate) struct Cells<B: Backend, T: Real> {
    backend: B,
    batches: Rc<B::Buffer<[u32; 2]>>,
    data: Arc<B::Buffer<T>>,
    /// Its operators run one at a time, so the largest need serves all.
    spills: Rc<RefCell<B::Buffer<f64>>>,
}

impl<B: Backend> Cells<B, f64> {
    pub(super) fn new(backend: &B, Batches { list, data }: &Batches) -> Result<Self> {
        let (batches, spills) = (Rc::new(backend.upload(list)?), Rc::new(RefCell::new(backend.zeros(0)?)));
        Ok(Self { backend: backend.clone(), batches, data: backend.share_data(data)?, spills })
    }

    /// The same with the data times `factor`, rounded.
    pub(crate) fn scaled<T: Real>(&self, factor: f64) -> Result<Cells<B, T>> {
        Ok(self.with_data(Arc::new(rounded(&self.backend, factor, &self.data)?)))
    }

    /// `factor` times the diagonal in the space of `gather`, to which the recipes take the data. Where
    /// unknowns hang or are mixed, the products of different ones in a cell are left out.
    pub(crate) fn diagonal(&self, recipes: &[Recipe], gather: &Gather<B>, factor: f64) -> Result<B::Buffer<f64>> {
        let cells = Self { spills: Rc::new(RefCell::new(self.backend.zeros(0)?)), ..self.with_data(self.data.clone()) };
        let sum = cells.operator(recipes, None, (gather, Reach::Squares), None)?;
        let mut diagonal = self.backend.zeros(gather.layout().owned_len())?;
        sum.add(factor, &self.backend.zeros::<f64>(0)?, &mut diagonal).map(|()| diagonal)
    }
}

impl<B: Backend, T: Real> Cells<B, T> {
    fn with_data<U: Real>(&self, data: Arc<B::Buffer<U>>) -> Cells<B, U> {
        Cells { backend: self.backend.clone(), batches: self.batches.clone(), data, spills: self.spills.clone() }
    }

    /// There is nothing to come `from` if the recipes have no inputs.
    pub(crate) fn operator(
        &self,
        recipes: &[Recipe],
        from: Option<(&Gather<B>, Reach)>,
        to: (&Gather<B>, Reach),
        rows: Option<&B::Buffer<f64>>,
    ) -> Result<CellOperator<B, T>> {
        let (backend, scaling) = (&self.backend, Scaling { rows, ..Scaling::NONE });
        let fetch = from.map_or(Ok(None), |(gather, reach)| gather.extras(backend, reach))?;
        let send = to.0.extras(backend, to.1)?.map(|matrix| Operator::new(&matrix.transpose()?, &scaling));
        let spills = if to.1 == Reach::Homes { 0 } else { (to.0.table.count() * size_of::<T>()).div_ceil(8) };
        if spills > self.spills.borrow().count() {
            self.spills.replace(backend.zeros(spills)?);
        }
        let given = backend.zeros(from.map_or(0, |from| from.0.extra_count()))?;
        Ok(CellOperator {
            cells: self.with_data(self.data.clone()),
            recipes: Recipes::new(backend, recipes)?,
            tables: [from.unwrap_or(to), to].map(|(gather, reach)| (gather.table.clone(), reach)),
            rows: rows.map(|rows| rounded(backend, 1.0, rows)).transpose()?,
            fetch: fetch.map(|matrix| Operator::new(&matrix, &Scaling::NONE)).transpose()?,
            send: send.transpose()?,
            extras: RefCell::new([given, backend.zeros(to.0.extra_count())?]),
        })
    }
}

/// `factor · values` in precision `T`.
pub(crate) fn rounded<B: Backend, T: Real>(backend: &B, factor: f64, values: &B::Buffer<f64>) -> Result<B::Buffer<T>> {
    let mut rounded = backend.zeros(values.count())?;
    backend.axpby(factor, values, 0.0, &mut rounded).map(|()| rounded)
}

/// `M = diag(rows) Σ Sᵀ K R` in precision `T`.
pub(crate) struct CellOperator<B: Backend, T: Real> {
    cells: Cells<B, T>,
    recipes: Recipes<B, T>,
    tables: [(Rc<B::Table>, Reach); 2],
    rows: Option<B::Buffer<T>>,
    /// From `x` to its extras, and from those of `y` to `y`.
    fetch: Option<Operator<B, T>>,
    send: Option<Operator<B, T>>,
    extras: RefCell<[B::Buffer<T>; 2]>,
}

impl<B: Backend, T: Real> CellOperator<B, T> {
    /// `y ← y + factor · Mx`.
    pub(crate) fn add<X: Real>(&self, factor: f64, x: &B::Buffer<X>, y: &mut B::Buffer<T>) -> Result<()> {
        let (Cells { backend, batches, data, spills }, [given, found]) = (&self.cells, &mut *self.extras.borrow_mut());
        let [from, to] = self.tables.each_ref().map(|(table, reach)| (&**table, *reach));
        let sum = Sum::<B, T> { batches, data, recipes: &self.recipes, from, to, rows: self.rows.as_ref(), factor };
        self.fetch.iter().try_for_each(|fetch| fetch.apply(x, 1, &Terms::product(1.0), given))?;
        backend.add_cells(&sum, x, Extras { given, found, spills: &mut spills.borrow_mut() }, y)?;
        self.send.iter().try_for_each(|send| send.apply(found, 1, &Terms { y: 1.0, ..Terms::product(factor) }, y))
    }

    /// `y ← Mx`.
    pub(crate) fn times(&self, x: &B::Buffer<T>, y: &mut B::Buffer<T>) -> Result<()> {
        self.cells.backend.clear(y)?;
        self.add(1.0, x, y)
    }
}

/// A [`Cellwise`] matrix on a device.
pub(crate) struct Resident<B: Backend> {
    pub(crate) cells: Cells<B, f64>,
    pub(crate) gather: Gather<B>,
    pub(crate) recipes: Arc<[Recipe]>,
    pub(crate) fixed: Rc<B::Buffer<u32>>,
    product: CellOperator<B, f64>,
}

impl<B: Backend> Resident<B> {
    pub(crate) fn new(backend: &B, a: &Cellwise) -> Result<Self> {
        let (cells, gather) = (Cells::new(backend, &a.batches)?, Gather::new(backend, &a.slots)?);
        let product = cells.operator(&a.recipes, Some((&gather, Reach::All)), (&gather, Reach::All), None)?;
        Ok(Self { cells, gather, recipes: a.recipes.clone(), fixed: Rc::new(backend.upload(&a.fixed)?), product })
    }

    pub(crate) fn backend(&self) -> &B {
        &self.cells.backend
    }

    /// The fused product.
    pub(crate) fn apply<X: Real>(
        &self,
        x: &B::Buffer<X>,
        terms: &Terms<B::Buffer<f64>>,
        y: &mut B::Buffer<f64>,
    ) -> Result<()> {
        self.backend().axpby(terms.x, x, terms.y, y)?;
        terms.b.iter().try_for_each(|&(factor, b)| self.backend().axpby(factor, b, 1.0, y))?;
        self.backend().add_rows(&self.fixed, terms.product, x, y)?;
        self.product.add(terms.product, x, y)
    }
}
