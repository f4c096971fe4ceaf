//! A matrix between two fields, assembled on the device.
//!
//! The cells' matrices are the diagonal blocks of one sparse matrix K, and the result is the Galerkin product `RᵀKR`
//! with the element restrictions. That finds the pattern, sums each entry in a fixed order, and sends rows to their ranks.

use std::cell::RefCell;

use halogrid_comm::{Halo, Result};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Csr, Matrix, checked_entries};

use super::Assembler;
use super::assembler::{Gathered, Kernels};
use super::cells::SHAPES;
use super::integrand::Integrand;
use super::kernel::Entries;
use super::pass::{Destination, PassOps, Pattern, Target};
use crate::formula::TIME;
use crate::formula::graph::{Graph, Node};
use crate::formula::input::{Input, Role, Uniform};

/// An entry of K, and of the products that are made of it.
const ENTRY_BYTES: f64 = 20.0;

pub(super) struct Bilinear {
    pub(super) row: usize,
    pub(super) column: usize,
    kernels: Kernels,
    pattern: Pattern,
    /// If it depends on neither the state nor the time: its last matrix.
    last: Option<RefCell<Option<Assembled>>>,
}

/// The uniform inputs, and the matrix that they gave.
type Assembled = ([f64; 4], Matrix);

impl Bilinear {
    /// With the entries that `build` makes of each integrand.
    pub(super) fn new(
        assembler: &Assembler,
        [row, column]: [usize; 2],
        build: impl Fn(&Integrand, &mut Graph) -> Entries,
    ) -> Result<Self> {
        let kernels = assembler.kernels(build)?;
        let [tests, trials] = [row, column].map(|field| assembler.restrictions[field].cells.copies);
        let is_coupled = |pair| kernels.iter().any(|(_, kernel)| kernel.sums.contains_key(&pair));
        let coupled = (0..tests).map(|test| (0..trials).filter(|&trial| is_coupled([test, trial])).collect());
        let pattern = Pattern(coupled.collect());
        let changes = |node| match node {
            Node::Input(Input::Reference(jet)) => jet.role != Role::Geometry,
            _ => node == Node::Variable(TIME),
        };
        let is_constant = !kernels.iter().any(|(_, kernel)| kernel.routine.depends_on(changes));
        Ok(Self { row, column, kernels, pattern, last: is_constant.then(RefCell::default) })
    }

    pub(super) fn is_constant(&self) -> bool {
        self.last.is_some()
    }

    /// Collective.
    pub(super) fn matrix(&self, assembler: &Assembler, at: &Gathered) -> Result<Matrix> {
        let Some(last) = &self.last else { return self.assemble(assembler, at) };
        let uniforms = [Uniform::Stiffness, Uniform::Mass, Uniform::Sign, Uniform::Shift].map(|uniform| {
            let is_used = |node| node == Node::Input(Input::Uniform(uniform));
            if self.kernels.iter().any(|(_, kernel)| kernel.routine.depends_on(is_used)) {
                at.uniform(uniform)
            } else {
                0.0
            }
        });
        let known = last.take().filter(|(earlier, _)| *earlier == uniforms).map(|(_, matrix)| matrix);
        let matrix = known.map_or_else(|| self.assemble(assembler, at), Ok)?;
        last.replace(Some((uniforms, matrix.clone())));
        Ok(matrix)
    }

    fn assemble(&self, assembler: &Assembler, at: &Gathered) -> Result<Matrix> {
        let [rows, columns] = [self.row, self.column].map(|field| &assembler.restrictions[field]);
        let (mut local, starts) = self.cell_matrices(assembler)?;
        for (integrand, kernel) in &self.kernels {
            for batch in &assembler.integrands[*integrand].batches {
                let [test, trial] = [self.row, self.column].map(|field| &batch.rule.fields[field]);
                let target = Target { test, trial, pattern: &self.pattern };
                let destination = Destination::ByPlace(starts[batch.shape as usize]);
                assembler.run(kernel, batch, at, (target, destination), &mut local.values)?;
            }
        }
        let cells = Matrix::new(rows.free.row_layout(), Halo::covering(columns.free.row_layout(), [])?, local);
        cells.galerkin(&rows.free_transposed, &columns.free, 1)
    }

    /// K with zeros in the cells' matrices, and where those of each shape start. On the diagonal it ends with an
    /// identity for the unknowns that are not free.
    fn cell_matrices(&self, assembler: &Assembler) -> Result<(Csr, [usize; SHAPES])> {
        let [rows, columns] = [self.row, self.column].map(|field| &assembler.restrictions[field]);
        let (device, by_shape) = (assembler.device(), &assembler.cells.by_shape);
        let (blocks, mut starts, mut entries) = (self.pattern.blocks_before(rows.cells.copies), [0; SHAPES], 0);
        let stride = |shape: usize| blocks * rows.cells.functions[shape] * columns.cells.functions[shape];
        for shape in 0..SHAPES {
            starts[shape] = entries;
            entries += by_shape[shape].len() * stride(shape);
        }
        let held = rows.free.local().rows() - rows.cells.len;
        let ones = if self.row == self.column { held } else { 0 };
        let total = checked_entries((entries + ones) as u64)?;
        if device.gpu().is_none() {
            assembler.layout().comm().ensure_memory(ENTRY_BYTES * total as f64, "the matrix of the form")?;
        }

        let (mut offsets, mut indices) = (device.unset(rows.cells.len + held + 1)?, device.unset(total)?);
        for (shape, cells) in by_shape.iter().enumerate().filter(|(_, cells)| !cells.is_empty()) {
            let (tests, trials) = (rows.cells.functions[shape], columns.cells.functions[shape] as u32);
            let (mut row_starts, mut template) = (Vec::new(), Vec::new());
            for coupled in self.pattern.0.iter().flat_map(|coupled| std::iter::repeat_n(coupled, tests)) {
                row_starts.push(template.len() as u32);
                template.extend(coupled.iter().flat_map(|&copy| copy as u32 * trials..(copy as u32 + 1) * trials));
            }
            let by_entries = [starts[shape] as u32, stride(shape) as u32];
            device.tile(&row_starts, cells.len(), by_entries, rows.cells.starts[shape], &mut offsets)?;
            let by_columns = [columns.cells.starts[shape] as u32, columns.cells.copies as u32 * trials];
            device.tile(&template, cells.len(), by_columns, starts[shape], &mut indices)?;
        }
        device.tile(&[0], held + 1, [entries as u32, u32::from(ones > 0)], rows.cells.len, &mut offsets)?;
        device.tile(&[0], ones, [columns.cells.len as u32, 1], entries, &mut indices)?;
        let mut values = device.zeros(total)?;
        values.copy_from(entries, &device.upload(&vec![1.0; ones])?, 0..ones)?;
        Ok((Csr { offsets, columns: indices, values, column_count: columns.free.local().rows() }, starts))
    }
}
