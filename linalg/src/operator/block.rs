//! Operators and preconditioners for systems of equations, made of those of the single fields.

use std::cell::RefCell;
use std::rc::Rc;

use halogrid_comm::{Layout, Result, ensure_input};

use super::{Operator, Precondition, Terms};
use crate::backend::{Device, Real, Vector};

/// A square matrix of operators. A rank's part of a vector is its part of the first field, followed by that of the
/// second, and so on. A block that is not given is zero.
#[derive(Clone)]
#[must_use]
pub struct BlockOperator<T: Real = f64> {
    layout: Layout,
    blocks: Vec<Block<T>>,
    /// The fields of an operand, and those of a result.
    parts: Rc<RefCell<[Vec<Vector<T>>; 2]>>,
}

#[derive(Clone)]
struct Block<T> {
    row: usize,
    column: usize,
    operator: Rc<dyn Operator<T>>,
}

impl<T: Real> BlockOperator<T> {
    /// Zero, on `fields` with these layouts. Collective.
    pub fn new(device: &Device, fields: &[&Layout]) -> Result<Self> {
        ensure_input!(!fields.is_empty(), "a block operator needs at least one field");
        let layout = Layout::new(fields[0].comm(), fields.iter().map(|field| field.owned_len()).sum())?;
        let zeros = || fields.iter().map(|field| Vector::zeros(device, field.owned_len())).collect::<Result<_>>();
        let parts = layout.comm().together(|| Ok([zeros()?, zeros()?]))?;
        Ok(Self { layout, blocks: Vec::new(), parts: Rc::new(parts.into()) })
    }

    /// Adds an operator from the field `column` to the equation `row`.
    pub fn block(mut self, row: usize, column: usize, operator: impl Operator<T> + 'static) -> Result<Self> {
        let count = self.parts.borrow()[0].len();
        ensure_input!(row.max(column) < count, "there is no block ({row}, {column}) among {count} fields");
        self.blocks.push(Block { row, column, operator: Rc::new(operator) });
        Ok(self)
    }

    /// Who owns which entries of a whole vector.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The block Jacobi preconditioner, from an approximate inverse for each field. For a saddle point, the last is
    /// that of the Schur complement. It is symmetric if they are, and so suits MINRES.
    pub fn diagonal_preconditioner(&self, inverses: Vec<Box<dyn Precondition<T>>>) -> Result<BlockPreconditioner<T>> {
        Self { blocks: Vec::new(), ..self.clone() }.triangular_preconditioner(inverses)
    }

    /// The block Gauss-Seidel preconditioner, which also uses the blocks below the diagonal. It suits GMRES.
    pub fn triangular_preconditioner(&self, inverses: Vec<Box<dyn Precondition<T>>>) -> Result<BlockPreconditioner<T>> {
        let (count, given) = (self.parts.borrow()[0].len(), inverses.len());
        ensure_input!(given == count, "{count} fields need as many inverses, but got {given}");
        let blocks = self.blocks.iter().filter(|block| block.column < block.row).cloned().collect();
        Ok(BlockPreconditioner { lower: Self { blocks, ..self.clone() }, inverses })
    }

    /// Splits `x` into its fields, lets `work` make those of `y`, and joins them.
    fn by_fields(
        &self,
        x: &Vector<T>,
        y: &mut Vector<T>,
        work: impl FnOnce(&mut [Vector<T>], &mut [Vector<T>]) -> Result<()>,
    ) -> Result<()> {
        self.layout.comm().together(|| {
            let ([operands, results], rows) = (&mut *self.parts.borrow_mut(), self.layout.owned_len());
            let (from, to, device) = (x.len(), y.len(), operands[0].device());
            ensure_input!(from == rows && to == rows, "a rank with {rows} rows cannot map {from} values to {to}");
            let is_here = device.is_same(&x.device()) && device.is_same(&y.device());
            ensure_input!(is_here, "a block operator on {device} got a vector of another device");
            operands.iter_mut().try_fold(0, |start, part| {
                let end = start + part.len();
                part.copy_from(0, x, start..end).map(|()| end)
            })?;
            work(operands, results)?;
            let join = |start, part: &Vector<T>| y.copy_from(start, part, 0..part.len()).map(|()| start + part.len());
            results.iter().try_fold(0, join).map(|_| ())
        })
    }

    /// `y ← y + factor · Σⱼ Aᵢⱼ xⱼ` for the block row `i`.
    fn add_row(&self, i: usize, factor: f64, x: &[Vector<T>], y: &mut Vector<T>) -> Result<()> {
        let mut blocks = self.blocks.iter().filter(|block| block.row == i);
        blocks.try_for_each(|block| block.operator.apply_fused(&x[block.column], &Terms::added(factor), y))
    }
}

impl<T: Real> Operator<T> for BlockOperator<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.by_fields(x, y, |x, y| {
            y.iter_mut().enumerate().try_for_each(|(i, y)| y.scale(0.0).and_then(|()| self.add_row(i, 1.0, x, y)))
        })
    }
}

/// Forward substitution over the fields of a [`BlockOperator`]: `xᵢ = Mᵢ⁻¹ (bᵢ − Σⱼ Lᵢⱼ xⱼ)`.
pub struct BlockPreconditioner<T: Real = f64> {
    lower: BlockOperator<T>,
    inverses: Vec<Box<dyn Precondition<T>>>,
}

impl<T: Real> Precondition<T> for BlockPreconditioner<T> {
    fn apply(&mut self, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.lower.by_fields(b, x, |b, x| {
            self.inverses.iter_mut().enumerate().try_for_each(|(i, inverse)| {
                self.lower.add_row(i, -1.0, x, &mut b[i])?;
                inverse.apply(&b[i], &mut x[i])
            })
        })
    }
}
