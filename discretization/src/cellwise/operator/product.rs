//! Sums over cells, made ready for many products. All that crosses ranks is in the extras' matrices.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Layout, Result};
use halogrid_linalg::backend::{Buffer, Memory, Real, Scaling};
use halogrid_linalg::{Device, Matrix, Operator, PackedMatrix, Terms, fused_operator};

use super::{BasisAction, BasisActions, Batches, CellOps, Cellwise, ElementRestriction, Extras, Reach, Sum, Table};

/// An [`ElementRestriction`] on a device.
pub(crate) struct Gather {
    table: Rc<Table>,
}

impl Gather {
    pub(crate) fn new(device: &Device, slots: &Arc<ElementRestriction>) -> Result<Self> {
        Ok(Self { table: Rc::new(device.table(slots)?) })
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.table.slots.layout
    }

    fn extra_count(&self) -> usize {
        self.table.slots.extras.as_ref().map_or(0, |extras| extras.local().rows())
    }

    fn extras(&self, device: &Device, reach: Reach) -> Result<Option<Matrix>> {
        let matrix = if reach == Reach::Owners { &self.table.slots.owner_extras } else { &self.table.slots.extras };
        let upload = |matrix: &Matrix| match reach {
            Reach::Squares => matrix.with_values(matrix.local().values.iter().map(|w| w * w).collect())?.upload(device),
            Reach::All | Reach::Owners => matrix.upload(device),
        };
        matrix.as_ref().map(upload).transpose()
    }
}

/// [`Batches`] on a device, with data in precision `T`.
pub(crate) struct Cells<T: Real> {
    device: Device,
    batches: Rc<Buffer<[u32; 2]>>,
    data: Arc<Buffer<T>>,
    /// Its operators run one at a time, so the largest need serves all.
    spills: Rc<RefCell<Buffer<f64>>>,
}

impl Cells<f64> {
    pub(super) fn new(device: &Device, Batches { list, data }: &Batches) -> Result<Self> {
        let (batches, spills) = (Rc::new(device.upload(list)?), Rc::new(RefCell::new(device.zeros(0)?)));
        let data = if device.gpu().is_some() { Arc::new(device.upload(data)?) } else { data.clone() };
        Ok(Self { device: device.clone(), batches, data, spills })
    }

    /// The same with the data times `factor`, rounded.
    pub(crate) fn scaled<T: Real>(&self, factor: f64) -> Result<Cells<T>> {
        Ok(self.with_data(Arc::new(self.data.rounded(factor)?)))
    }

    /// `factor` times the diagonal in the space of `gather`, to which the basis actions take the data. Where
    /// unknowns hang or are mixed, the products of different ones in a cell are left out.
    pub(crate) fn diagonal(&self, actions: &[BasisAction], gather: &Gather, factor: f64) -> Result<Buffer<f64>> {
        let cells = Self { spills: Rc::new(RefCell::new(self.device.zeros(0)?)), ..self.with_data(self.data.clone()) };
        let sum = cells.operator(actions, None, (gather, Reach::Squares), None)?;
        let mut diagonal = self.device.zeros(gather.layout().owned_len())?;
        sum.add(factor, &self.device.zeros::<f64>(0)?, &mut diagonal).map(|()| diagonal)
    }
}

impl<T: Real> Cells<T> {
    fn with_data<U: Real>(&self, data: Arc<Buffer<U>>) -> Cells<U> {
        Cells { device: self.device.clone(), batches: self.batches.clone(), data, spills: self.spills.clone() }
    }

    /// There is nothing to come `from` if the basis actions have no inputs.
    pub(crate) fn operator(
        &self,
        actions: &[BasisAction],
        from: Option<(&Gather, Reach)>,
        to: (&Gather, Reach),
        rows: Option<&Buffer<f64>>,
    ) -> Result<CellOperator<T>> {
        let (device, scaling) = (&self.device, Scaling { rows, ..Scaling::NONE });
        let fetch = from.map_or(Ok(None), |(gather, reach)| gather.extras(device, reach))?;
        let send = to.0.extras(device, to.1)?.map(|matrix| PackedMatrix::scaled(&matrix.transpose()?, &scaling));
        let spills = if to.1 == Reach::Owners { 0 } else { (to.0.table.owners.len() * size_of::<T>()).div_ceil(8) };
        if spills > self.spills.borrow().len() {
            self.spills.replace(device.zeros(spills)?);
        }
        let given = device.zeros(from.map_or(0, |from| from.0.extra_count()))?;
        Ok(CellOperator {
            cells: self.with_data(self.data.clone()),
            actions: BasisActions::new(device, actions)?,
            tables: [from.unwrap_or(to), to].map(|(gather, reach)| (gather.table.clone(), reach)),
            rows: rows.map(|rows| rows.rounded(1.0)).transpose()?,
            fetch: fetch.map(|matrix| PackedMatrix::new(&matrix)).transpose()?,
            send: send.transpose()?,
            extras: RefCell::new([given, device.zeros(to.0.extra_count())?]),
        })
    }
}

/// `M = diag(rows) Σ Sᵀ K R` in precision `T`.
pub(crate) struct CellOperator<T: Real> {
    cells: Cells<T>,
    actions: BasisActions<T>,
    tables: [(Rc<Table>, Reach); 2],
    rows: Option<Buffer<T>>,
    /// From `x` to its extras, and from those of `y` to `y`.
    fetch: Option<PackedMatrix<T>>,
    send: Option<PackedMatrix<T>>,
    extras: RefCell<[Buffer<T>; 2]>,
}

impl<T: Real> CellOperator<T> {
    /// `y ← y + factor · Mx`.
    pub(crate) fn add<X: Real>(&self, factor: f64, x: &Buffer<X>, y: &mut Buffer<T>) -> Result<()> {
        let (Cells { device, batches, data, spills }, [given, found]) = (&self.cells, &mut *self.extras.borrow_mut());
        let [from, to] = self.tables.each_ref().map(|(table, reach)| (&**table, *reach));
        let sum = Sum::<T> { batches, data, actions: &self.actions, from, to, rows: self.rows.as_ref(), factor };
        self.fetch.iter().try_for_each(|fetch| fetch.product(x, &Terms::product(1.0), given))?;
        device.add_cells(&sum, x, Extras { given, found, spills: &mut spills.borrow_mut() }, y)?;
        self.send.iter().try_for_each(|send| send.product(found, &Terms::added(factor), y))
    }

    /// The fused product.
    pub(crate) fn product<X: Real>(&self, x: &Buffer<X>, terms: &Terms<T>, y: &mut Buffer<T>) -> Result<()> {
        terms.start(x, y)?;
        self.add(terms.product, x, y)
    }
}

impl<T: Real> Operator<T> for CellOperator<T> {
    fused_operator!(T);
}

/// A [`Cellwise`] matrix on a device.
pub(crate) struct CellMatrix {
    pub(crate) cells: Cells<f64>,
    pub(crate) gather: Gather,
    pub(crate) actions: Arc<[BasisAction]>,
    pub(crate) fixed: Rc<Buffer<u32>>,
    sum: CellOperator<f64>,
}

impl CellMatrix {
    pub(crate) fn new(device: &Device, a: &Cellwise) -> Result<Self> {
        let (cells, gather) = (Cells::new(device, &a.batches)?, Gather::new(device, &a.slots)?);
        let sum = cells.operator(&a.actions, Some((&gather, Reach::All)), (&gather, Reach::All), None)?;
        Ok(Self { cells, gather, actions: a.actions.clone(), fixed: Rc::new(device.upload(&a.fixed)?), sum })
    }

    pub(crate) fn device(&self) -> &Device {
        &self.cells.device
    }

    fn product<X: Real>(&self, x: &Buffer<X>, terms: &Terms, y: &mut Buffer<f64>) -> Result<()> {
        self.sum.product(x, terms, y)?;
        self.device().add_rows(&self.fixed, terms.product, x, y)
    }
}

impl Operator for CellMatrix {
    fused_operator!(f64);
}
