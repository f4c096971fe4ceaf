//! A load in H1 that changes in time, for a problem whose matrices do not. It is for meshes without hanging nodes.

use halogrid_cell::arrays::concatenate;
use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::{Buffer, Memory, Packed, Scaling, SparseOps, VectorOps};
use halogrid_linalg::{Device, Terms, Vector};
use rayon::prelude::*;

use super::WeakForm;
use super::cells::{Batch, Cells, Points, Side};
use super::incidence::selection;
use super::integral::compile;
use super::kernel::Kernel;
use super::pass::{Destination, Pass, PassOps, Pattern, Target};
use crate::form::{FlowTest, Part, RoughLoad, TestsByCell};
use crate::formula::tensor::Tensor;
use crate::space::{Integrand, combine};
use crate::stepping::Sums;
use crate::{Formula, Space};

/// The sides that a task takes.
const RUN: usize = 4096;

/// The loads of a problem. A rank integrates its ghost cells too, since its flows are tested there.
pub struct Loads {
    space: Space,
    cells: Option<Cells>,
    device: Device,
    list: Vec<Load>,
}

/// ∫ f v over some cells or facets.
struct Load {
    name: String,
    formula: Formula,
    kernel: Kernel,
    batches: Vec<Batch>,
    /// Where the load of each side starts in `values`.
    starts: Vec<u32>,
    /// Those loads at the last time, in the reference basis.
    values: Vector,
    /// From them to the free unknowns.
    scatter: Packed<f64>,
    flows: Sums,
    /// `None` if the rule can miss nothing, as with a polynomial.
    rough: Option<RoughLoad>,
    /// The last formula in x, y and z, which stays the same between two switches, and what the rule missed of it.
    missed: Option<(Formula, Buffer<u32>, Vector)>,
}

impl Loads {
    pub(crate) fn new(space: &Space, device: &Device) -> Self {
        Self { space: space.clone(), cells: None, device: device.clone(), list: Vec::new() }
    }

    /// Adds the integral of a formula over some cells or facets, in ascending order. `free` is 1 for the owned unknowns
    /// that take it. Collective.
    pub(crate) fn push(
        &mut self,
        (name, formula): (&str, Formula),
        parts: impl ParallelIterator<Item = Part>,
        free: &[f64],
        tests: &TestsByCell,
    ) -> Result<()> {
        let Self { space, device, .. } = self;
        let (mesh, degree) = (space.mesh(), space.degree(Integrand::Load));
        let cells = match &mut self.cells {
            Some(cells) => cells,
            None => {
                let form = WeakForm::new(mesh).field("u", space);
                self.cells.insert(Cells::new(&form, device, mesh.cells().slots())?)
            }
        };
        let mut sides: Vec<_> = parts.map(|(cell, facet)| Side { cell, facet, is_interior: false }).collect();
        sides.par_sort_by_key(|side| side.kind(mesh));
        let (mut starts, mut count) = (Vec::with_capacity(sides.len()), 0);
        for side in &sides {
            starts.push(count as u32);
            count += space.cell(side.cell as usize).slots.len();
        }
        ensure_input!(count < i32::MAX as usize, "{name} has {count} shares on one rank; use more ranks");
        space.comm().ensure_memory(32.0 * count as f64, "a time-dependent source")?;

        // The unknowns that take no load get a column past the last, which the transpose leaves out.
        let row = |slot: u32| if free.get(slot as usize) == Some(&1.0) { slot } else { free.len() as u32 };
        let rows = sides.par_chunks(RUN).map(|sides| {
            let of_side = |side: &Side| {
                let dofs = space.cell(side.cell as usize);
                (0..dofs.slots.len()).map(move |node| row(dofs.slots[dofs.transformation(node).coefficient[0].0]))
            };
            Vec::from_iter(sides.iter().flat_map(of_side))
        });
        let rows = concatenate(&rows.collect::<Vec<_>>());
        let scatter = device.transpose(&selection(device, &rows, free.len() + 1)?, free.len())?;

        let is_on_facets = sides.first().is_some_and(|side| side.facet.is_some());
        let parts = sides.par_iter().map(|side| ((side.cell, side.facet), false));
        let among = tests.among(sides.par_iter().map(|side| side.cell));
        let flows = among.map(|(number, test)| (number, tested(space, test, &sides, &starts)));
        let generation = (!is_on_facets).then(|| (tests.count(), owned_entries(space, &sides, &starts)));
        let load = Load {
            name: name.into(),
            kernel: compile(space, "c*test(u)", is_on_facets, |graph| Tensor::scalar(graph.import(&formula)))?,
            batches: cells.batches(&sides, Points::Quadrature(degree))?,
            values: device.zeros(count)?,
            scatter: Packed::new(None, &scatter, count, &Scaling::NONE)?,
            flows: Sums::numbered(device, flows.chain(generation))?,
            starts,
            rough: (degree > 0 && !formula.is_polynomial_in_space()).then(|| RoughLoad::new(space, degree, parts)),
            missed: None,
            formula,
        };
        self.list.push(load);
        Ok(())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Adds their values at a time to `rhs`. Collective.
    pub fn add(&mut self, time: f64, rhs: &mut Vector) -> Result<()> {
        let Some(cells) = &self.cells else { return Ok(()) };
        for load in &mut self.list {
            load.integrate(cells, time)?;
            load.scatter.product(&load.values, 1, &Terms::added(1.0), rhs)?;
        }
        Ok(())
    }

    /// Adds this rank's shares of the flows that the last values give, and after them that of what they generate.
    pub fn add_flows(&self, flows: &mut [f64]) -> Result<()> {
        self.list.iter().try_for_each(|load| load.flows.add(&self.device, &load.values, flows))
    }
}

impl Load {
    fn integrate(&mut self, cells: &Cells, time: f64) -> Result<()> {
        let (device, pattern, mut start) = (&cells.device, &Pattern::column(1), 0);
        self.values.scale(0.0)?;
        for batch in &self.batches {
            let target = Target { test: &batch.rule.fields[0], trial: &batch.rule.one, pattern };
            let pass = Pass::new(&self.kernel, &batch.rule, target, time, |_| 1.0);
            device.add_cell_matrices(
                &pass,
                &cells.operands(batch),
                Destination::Consecutive(start),
                &mut self.values,
            )?;
            start += batch.places.len() * pass.stride;
        }
        let Some(rough) = &self.rough else { return Ok(()) };
        let formula = self.formula.at_time(time);
        let (_, entries, missed) = match self.missed.take() {
            Some(known) if known.0 == formula => self.missed.insert(known),
            _ => {
                let name = format!("{}, at t = {time},", self.name);
                let differences = rough.differences(&name, std::slice::from_ref(&formula))?.into_iter();
                let (entries, missed): (Vec<u32>, Vec<f64>) =
                    differences.flat_map(|(side, difference)| (self.starts[side]..).zip(difference)).unzip();
                self.missed.insert((formula, device.upload(&entries)?, device.upload(&missed)?))
            }
        };
        device.scatter(missed, None, Some(entries), 1, 1.0, &mut self.values)
    }
}

/// The (entry, factor) with which the loads of some sides add to a flow.
fn tested(space: &Space, test: &FlowTest, sides: &[Side], starts: &[u32]) -> Vec<(u32, f64)> {
    let found = sides.par_iter().zip(starts).filter_map(|(side, &start)| {
        let own = side.facet.map_or_else(|| test.in_cell(side.cell), |facet| test.on_facet(side.cell, facet))?;
        let dofs = space.cell(side.cell as usize);
        let reference =
            (0..own.len()).map(move |dof| combine(&dofs.transformation(dof).coefficient, |other| own[other]));
        Some((start..).zip(reference).filter(|&(_, factor)| factor != 0.0))
    });
    found.flatten_iter().collect()
}

/// The same for their sum over the owned cells, which is the integral of the source.
fn owned_entries(space: &Space, sides: &[Side], starts: &[u32]) -> Vec<(u32, f64)> {
    let owned = space.mesh().cells().layout().owned_len();
    let own = sides.par_iter().zip(starts).filter(|(side, _)| (side.cell as usize) < owned);
    let entries = own.flat_map_iter(|(side, &start)| (start..).take(space.cell(side.cell as usize).slots.len()));
    entries.map(|entry| (entry, 1.0)).collect()
}
