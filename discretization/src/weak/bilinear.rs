//! A matrix between two fields, assembled on the device.
//!
//! The cells' matrices K are made for a window of the cells at a time, and summed into the matrix `A = LᵀKL` of a
//! rank's slots. If those are the unknowns, that is the result. Otherwise it is the Galerkin product `QᵀAQ`, which
//! applies the constraints and sends rows to their ranks.

use std::cell::{OnceCell, RefCell};

use halogrid_comm::{Halo, Result};
use halogrid_linalg::backend::{Buffer, Memory};
use halogrid_linalg::{Csr, Matrix, checked_entries};

use super::Assembler;
use super::assembler::{Gathered, Kernels};
use super::cells::Batch;
use super::integrand::Integrand;
use super::kernel::{Entries, Kernel};
use super::pass::{Destination, Pattern, Target};
use super::rows::{RowOps, Run, Sparsity, Window};
use crate::formula::TIME;
use crate::formula::graph::{Graph, Node};
use crate::formula::input::{Input, Role, Uniform};

/// An entry of the matrix, and of what is made of it.
const ENTRY_BYTES: f64 = 20.0;
/// Each window costs a pass over all slots, so there are no more than this many. It has at least so many entries.
const MOST_WINDOWS: usize = 32;
const LEAST_WINDOW: usize = 1 << 20;

pub(super) struct Bilinear {
    pub(super) row: usize,
    pub(super) column: usize,
    kernels: Kernels,
    has_contacts: bool,
    pattern: Pattern,
    /// The offsets and the columns of the pairs of slots in a common cell, from their first use.
    neighbours: OnceCell<[Buffer<u32>; 2]>,
    /// The uniform inputs and the given fields that it depends on.
    uniforms: Vec<Uniform>,
    data: Vec<usize>,
    /// If it depends on neither the state nor the time: its last matrix.
    last: Option<RefCell<Option<Assembled>>>,
}

/// The values of those inputs and the revisions of those fields, and the matrix that they gave.
type Assembled = (Vec<f64>, Matrix);

impl Bilinear {
    /// With the entries that `build` makes of each integrand, and with those of the field's contacts if it
    /// `has_contacts`.
    pub(super) fn new(
        assembler: &Assembler,
        [row, column]: [usize; 2],
        has_contacts: bool,
        build: impl Fn(&Integrand, &mut Graph) -> Entries,
    ) -> Result<Self> {
        let (kernels, language) = (assembler.kernels(build)?, &assembler.language);
        let [tests, trials] = [row, column].map(|field| assembler.restrictions[field].cells.copies);
        let is_coupled = |pair| kernels.iter().any(|(_, kernel)| kernel.sums.contains_key(&pair));
        let coupled = (0..tests).map(|test| (0..trials).filter(|&trial| is_coupled([test, trial])).collect());
        let pattern = Pattern(coupled.collect());

        let contact = assembler.contacts[row].as_ref().filter(|_| has_contacts);
        let of_contacts = contact.into_iter().flat_map(|contact| contact.kernels());
        let all: Vec<&Kernel> = kernels.iter().map(|(_, kernel)| kernel).chain(of_contacts).collect();
        let depends_on =
            |is_wanted: &dyn Fn(Node) -> bool| all.iter().any(|kernel| kernel.routine.depends_on(is_wanted));
        let variables = (0..language.form.variables.len()).map(Uniform::Variable);
        let uniforms = [Uniform::Stiffness, Uniform::Mass, Uniform::Sign, Uniform::Shift].into_iter().chain(variables);
        let uniforms = uniforms.filter(|&own| depends_on(&|node| node == Node::Input(Input::Uniform(own)))).collect();
        let is_read = |&datum: &usize| all.iter().any(|kernel| kernel.sources.contains(&(Role::Data, datum)));
        let data = (0..language.form.data.len()).filter(is_read).collect();
        let is_constant = !depends_on(&|node| match node {
            Node::Input(Input::Reference(jet)) if jet.role == Role::Data => language.symbol(jet).is_series,
            Node::Input(Input::Reference(jet)) => jet.role != Role::Geometry,
            _ => node == Node::Variable(TIME),
        });
        let (has_contacts, last) = (contact.is_some(), is_constant.then(RefCell::default));
        Ok(Self { row, column, kernels, has_contacts, pattern, neighbours: OnceCell::new(), uniforms, data, last })
    }

    pub(super) fn is_constant(&self) -> bool {
        self.last.is_some()
    }

    pub(super) fn reads_data(&self, datum: usize) -> bool {
        self.data.contains(&datum)
    }

    pub(super) fn reads_variable(&self, variable: usize) -> bool {
        self.uniforms.contains(&Uniform::Variable(variable))
    }

    /// Collective.
    pub(super) fn matrix(&self, assembler: &Assembler, at: &Gathered) -> Result<Matrix> {
        let Some(last) = &self.last else { return self.assemble(assembler, at) };
        let revisions = self.data.iter().map(|&datum| f64::from(assembler.language.data.borrow()[datum].revision));
        let inputs = Vec::from_iter(self.uniforms.iter().map(|&uniform| at.uniform(uniform)).chain(revisions));
        let known = last.take().filter(|(earlier, _)| *earlier == inputs).map(|(_, matrix)| matrix);
        let matrix = known.map_or_else(|| self.assemble(assembler, at), Ok)?;
        last.replace(Some((inputs, matrix.clone())));
        Ok(matrix)
    }

    fn assemble(&self, assembler: &Assembler, at: &Gathered) -> Result<Matrix> {
        let [rows, columns] = [self.row, self.column].map(|field| &assembler.restrictions[field]);
        let is_diagonal = self.row == self.column;
        let has_room = !is_diagonal || self.pattern.0.iter().enumerate().all(|(copy, own)| own.contains(&copy));
        if rows.is_local() && columns.is_local() && has_room && !self.has_contacts {
            let local = self.in_slots(assembler, at, true)?;
            return Ok(Matrix::new(&rows.constraints.layout, Halo::covering(&columns.constraints.layout, [])?, local));
        }
        let free = |field: usize| {
            let jumps = assembler.contacts[field].as_ref().map_or(&[][..], |contact| &contact.jumps);
            assembler.restrictions[field].free(jumps, assembler.device())
        };
        let ([left, transposed], [right, _]) = (free(self.row)?, free(self.column)?);
        let local = self.in_slots(assembler, at, false)?;

        // The diagonal goes on with the contacts, and with ones for the unknowns that are not free.
        let mut more = vec![Vec::new(); left.local().rows() - local.rows()];
        let contact = assembler.contacts[self.row].as_ref();
        if is_diagonal {
            let held = more.iter_mut().zip(0..).skip(contact.map_or(0, |contact| contact.jumps.len()));
            held.for_each(|(entries, row)| entries.push((row, 1.0)));
        }
        if let Some(contact) = contact.filter(|_| self.has_contacts) {
            more.iter_mut().zip(contact.rows(assembler, at)?).for_each(|(entries, own)| *entries = own);
        }
        let first = local.column_count as u32;
        let more =
            more.into_iter().map(|entries| entries.into_iter().map(move |(column, value)| (first + column, value)));
        let whole = local.with_rows(&Csr::from_rows(more, right.local().rows())?)?;
        drop(local);
        Matrix::new(left.row_layout(), Halo::covering(right.row_layout(), [])?, whole).galerkin(transposed, right, 1)
    }

    /// `LᵀKL`. If it `is_masked`, the unknowns that are not free get the rows and the columns of the identity.
    fn in_slots(&self, assembler: &Assembler, at: &Gathered, is_masked: bool) -> Result<Csr> {
        let (device, fields) =
            (assembler.device(), [self.row, self.column].map(|field| &assembler.restrictions[field]));
        let [test, trial] = fields.map(|field| &field.incidence);
        let (row_count, column_count) =
            (test.local.column_count * fields[0].cells.copies, trial.local.column_count * fields[1].cells.copies);
        if self.kernels.is_empty() {
            let (offsets, columns, values) = (device.zeros(row_count + 1)?, device.zeros(0)?, device.zeros(0)?);
            return Ok(Csr { offsets, columns, values, column_count });
        }
        let [offsets, neighbours] = match self.neighbours.get() {
            Some(known) => known,
            None => {
                let Csr { offsets, columns, .. } = test.neighbours(trial, &assembler.cells)?;
                self.neighbours.get_or_init(|| [offsets, columns])
            }
        };
        let [rows, columns] = fields.map(|field| is_masked.then(|| assembler.mask().part(field.range.clone())));
        let (rows, columns) = (rows.transpose()?, columns.transpose()?);
        let masks = rows.as_ref().zip(columns.as_ref()).map(Into::into);
        let sparsity = Sparsity { offsets, neighbours, copies: &self.pattern, width: fields[1].cells.copies, masks };
        let entries = checked_entries((neighbours.len() * sparsity.blocks()) as u64)?;
        if device.gpu().is_none() {
            assembler.layout().comm().ensure_memory(ENTRY_BYTES * entries as f64, "the matrix of the form")?;
        }
        let (offsets, columns, values) = (device.zeros(row_count + 1)?, device.unset(entries)?, device.unset(entries)?);
        let mut matrix = Csr { offsets, columns, values, column_count };
        device.lay_out(&sparsity, self.row == self.column, &mut matrix)?;

        for (shape, count) in assembler.cells.by_shape.iter().map(Vec::len).enumerate().filter(|own| own.1 > 0) {
            let stride = sparsity.blocks() * test.cells.functions[shape] * trial.cells.functions[shape];
            let length = count.div_ceil(MOST_WINDOWS).max(LEAST_WINDOW / stride).min(count);
            let (batches, mut values) = (self.batches(assembler, shape)?, device.unset::<f64>(length * stride)?);
            for first in (0..count).step_by(length) {
                let end = count.min(first + length);
                values.scale(0.0)?;
                for (kernel, batch, places) in &batches {
                    let [from, to] =
                        [first, end].map(|bound| places.partition_point(|&place| (place as usize) < bound));
                    if from < to {
                        let part = Batch { places: batch.places.part(from..to)?, rule: batch.rule.clone(), ..**batch };
                        let [test, trial] = [self.row, self.column].map(|field| &batch.rule.fields[field]);
                        let target = Target { test, trial, pattern: &self.pattern };
                        assembler.run(kernel, &part, at, (target, Destination::FromPlace(first)), &mut values)?;
                    }
                }
                let runs = [&test.cells, &trial.cells].map(|layout| {
                    let (start, functions) = (layout.starts[shape], layout.functions[shape]);
                    Run { first: start + first * functions, end: start + end * functions, functions }
                });
                let window = Window { values: &values, runs, incidences: [test.transposed()?, &trial.local] };
                device.add_rows(&sparsity, &window, &mut matrix.values)?;
            }
        }
        Ok(matrix)
    }

    /// Those of one shape, each with its kernel and with its places on the host.
    fn batches<'a>(&'a self, assembler: &'a Assembler, shape: usize) -> Result<Vec<(&'a Kernel, &'a Batch, Vec<u32>)>> {
        let mut batches = Vec::new();
        for (integrand, kernel) in &self.kernels {
            for batch in assembler.integrands[*integrand].batches.iter().filter(|own| own.shape as usize == shape) {
                batches.push((kernel, batch, batch.places.download()?));
            }
        }
        Ok(batches)
    }
}
