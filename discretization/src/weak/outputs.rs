//! Fields that follow from a solution: as they are in each cell, or *smooth*, which is averaged at the nodes of each
//! material.

use halogrid_cell::arrays::{concatenate, tabulate};
use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::Memory;
use rayon::prelude::*;

use super::assembler::Gathered;
use super::cells::{CellLayout, Points};
use super::incidence::{CellVector, Incidence, ones};
use super::kernel::{Kernel, Measure};
use super::measure::{Lowered, Parts, batches};
use super::pass::{Destination, Pattern, Target};
use super::preconditioner::mean_diagonal;
use super::rule::Basis;
use super::{Assembler, Language, State, Subdomain};
use crate::element::{Family, Operator};
use crate::formula::graph::{Graph, Id};
use crate::formula::input::{Input, Jet, Role};
use crate::formula::scope::Scope;
use crate::formula::tensor::Tensor;
use crate::space::{Seams, shapes, to_owners};
use crate::{Expression, Field, Space};

#[derive(Default)]
pub(super) struct Outputs {
    plain: Vec<Output>,
    smooth: Vec<Output>,
}

/// An expression at the nodes of a space.
struct Output {
    name: String,
    space: Space,
    shape: [usize; 2],
    is_complex: bool,
    parts: Parts,
}

impl Output {
    /// The imaginary parts follow the real ones.
    fn components(&self) -> usize {
        self.shape[0] * self.shape[1] * (1 + usize::from(self.is_complex))
    }

    /// A complex one is two fields.
    fn named(&self, mut components: Vec<Field>) -> Vec<(String, Vec<Field>)> {
        if !self.is_complex {
            return vec![(self.name.clone(), components)];
        }
        let imag = components.split_off(components.len() / 2);
        vec![(format!("{}_real", self.name), components), (format!("{}_imag", self.name), imag)]
    }
}

impl Language {
    pub(super) fn highest_order(&self) -> usize {
        self.form.fields.iter().map(|field| field.space.order()).fold(1, usize::max)
    }

    /// The family and the order of each data symbol. A smooth field has the degree of the fields' derivatives.
    /// Collective.
    pub(super) fn data_elements(&self) -> Result<Vec<(Family, usize)>> {
        let (order, lower) = (self.highest_order(), self.highest_order().max(2) - 1);
        let smooth = if shapes(&self.form.mesh)?.all(|shape| shape.is_simplex()) { lower } else { order };
        let data = self.data.borrow();
        let given = data.iter().map(|datum| datum.fields[0].space()).map(|space| (space.family(), space.order()));
        Ok(given.chain(vec![(Family::H1, smooth); self.form.smooth.len()]).chain([(Family::H1, lower)]).collect())
    }
}

/// One component of the data symbol with this number.
pub(super) fn averaged_input(graph: &mut Graph, datum: usize, copy: usize) -> Id {
    let jet = Jet { role: Role::Data, field: datum as u8, copy: copy as u8, operator: Operator::Value, component: 0 };
    graph.input(Input::Data(jet))
}

impl Assembler {
    pub(super) fn compile_outputs(&mut self) -> Result<()> {
        let form = &self.language.form;
        if !form.smooth.is_empty() {
            let space = self.smooth_space(form.data.len())?;
            for name in &form.smooth {
                let expression = Expression::from(name.as_str()).named(&format!("the output `{name}`"));
                let output = self.compile_output(name, &expression, &space)?;
                self.outputs.smooth.push(output);
            }
        }
        if !form.outputs.is_empty() {
            let space = Space::l2(&form.mesh, self.language.highest_order())?;
            let outputs = form.outputs.iter().map(|(name, expression)| self.compile_output(name, expression, &space));
            self.outputs.plain = outputs.collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// That of a data symbol, cut between the materials. Collective.
    pub(super) fn smooth_space(&self, datum: usize) -> Result<Space> {
        let materials = self.language.form.cell_materials()?.0.into_iter().map(u64::from);
        Space::h1(&self.cells.mesh, self.cells.data_elements[datum].1)?.cut_along(Seams::between(materials.collect()))
    }

    fn compile_output(&self, name: &str, expression: &Expression, space: &Space) -> Result<Output> {
        let by_material = self.cells.select(&Subdomain::Mesh)?.by_material;
        let Lowered { shape, is_complex, graphs } =
            self.lowered(expression, by_material.keys().copied(), false, true)?;
        if !matches!(shape, [_, 1] | [2, 2] | [3, 3]) {
            return Err(expression.error("is not square; give a scalar, a vector or a square matrix"));
        }
        let parts = graphs.into_iter().zip(by_material.values()).map(|((graph, entries), sides)| {
            let kernel = Kernel::of_values((&self.language, expression), graph, &entries, Measure::None)?;
            Ok((kernel, self.cells.batches(sides, Points::Nodes(space.family(), space.order()))?))
        });
        Ok(Output { name: name.into(), space: space.clone(), shape, is_complex, parts: parts.collect::<Result<_>>()? })
    }

    /// Lets the names of the smooth fields that have been compiled stand for those.
    pub(super) fn name_smooth_fields<'a>(&'a self, scope: &mut Scope<'a>) {
        for (datum, output) in (self.language.form.data.len()..).zip(&self.outputs.smooth) {
            let ([rows, columns], graph) = (output.shape, &mut scope.graph);
            let mut part =
                |first| Tensor::from_fn(rows, columns, |i, j| averaged_input(graph, datum, first + i * columns + j));
            let (real, imag) = (part(0), output.is_complex.then(|| part(rows * columns)));
            scope.values.insert(&output.name, imag.map_or(real.clone(), |imag| graph.complex(&real, &imag)));
        }
    }

    /// Works out the smooth fields that some parts read. Collective.
    pub(super) fn gather_smooth(&self, parts: &Parts, at: &mut Gathered) -> Result<()> {
        for &(role, datum) in parts.iter().flat_map(|(kernel, _)| &kernel.sources) {
            if role == Role::Data && at.data[datum].is_none() {
                self.smooth_field(datum, at)?;
            }
        }
        Ok(())
    }

    /// The components of the smooth field with this number among the data, which kernels may then read too.
    fn smooth_field(&self, datum: usize, at: &mut Gathered) -> Result<Vec<Field>> {
        let output = &self.outputs.smooth[datum - self.language.form.data.len()];
        self.gather_smooth(&output.parts, at)?;
        let fields = self.averaged(&output.parts, &output.space, output.components(), at)?;
        at.data[datum] = Some(CellVector::new(&fields, &self.cells)?.into());
        Ok(fields)
    }

    /// The cell vector of the `count` values that some parts give at the nodes of a space.
    fn at_nodes(&self, parts: &Parts, space: &Space, count: usize, at: &Gathered) -> Result<CellVector> {
        let layout = CellLayout::new(&self.cells.by_shape, space.family(), space.order(), count);
        let (mut values, pattern): (Vector, _) = (self.device().zeros(layout.len)?, &Pattern::column(count));
        for (kernel, batch) in batches(parts) {
            let test = &Basis::identity(self.device(), batch.rule.weights.len())?;
            let destination = Destination::ByPlace(layout.starts[batch.shape as usize]);
            self.run(kernel, batch, at, (Target { test, trial: &batch.rule.one, pattern }, destination), &mut values)?;
        }
        Ok(CellVector { layout, values })
    }

    /// The mean of those values over the cells around each unknown. Collective.
    pub(super) fn averaged(&self, parts: &Parts, space: &Space, count: usize, at: &Gathered) -> Result<Vec<Field>> {
        let (incidence, owned) = (Incidence::new(space, &self.cells)?, space.layout().owned_len());
        let on_owners = |values: &Vector, width: usize| {
            let mut sums = incidence.scatter(values, width)?.into_vec()?;
            let ghosts = space.halo().ghosts().iter().copied().zip(sums[owned * width..].chunks(width).map(Vec::from));
            for (slot, shares) in to_owners(space.layout(), ghosts.collect())? {
                sums[slot * width..].iter_mut().zip(shares).for_each(|(sum, share)| *sum += share);
            }
            Ok::<_, halogrid_comm::Error>(sums)
        };
        let sums = on_owners(&self.at_nodes(parts, space, count, at)?.values, count)?;
        let cells = on_owners(&ones(self.device(), incidence.cells.len)?, 1)?;
        (0..count).map(|k| Field::new(space, tabulate(owned, |slot| sums[slot * count + k] / cells[slot]))).collect()
    }

    /// The sizes of the mass and the stiffness in a field's own block of the Jacobian, at the centre of each local
    /// cell. Collective.
    pub(super) fn mass_and_stiffness(&self, field: usize, at: &Gathered) -> Result<Vec<[f64; 2]>> {
        let (mesh, mut parts) = (&self.cells.mesh, Vec::new());
        for integrand in self.integrands.iter().filter(|own| !own.is_on_facets()) {
            let mut graph = integrand.graph.clone();
            let means = [Operator::Value, Operator::Derivative].map(|operator| {
                mean_diagonal(&mut graph, integrand.block(field, field).filter(|own| own.0.operator == operator))
            });
            let kernel = Kernel::of_values((&self.language, &integrand.expression), graph, &means, Measure::None)?;
            parts.push((kernel, self.cells.batches(&integrand.sides, Points::Nodes(Family::L2, 1))?));
        }
        let space = Space::l2(mesh, 1)?;
        let means = self.averaged(&parts, &space, 2, at)?;
        let of_cell = |cell| [0, 1].map(|k| means[k].slots()[space.slots_of(cell)[0] as usize].abs());
        Ok(tabulate(mesh.cells().slots(), of_cell))
    }

    /// The name and the components of each of the form's outputs, and then of its smooth fields. The first lie in L2,
    /// of the fields' highest order. A complex one comes as `NAME_real` and `NAME_imag`.
    pub fn outputs(&self, state: State) -> Result<Vec<(String, Vec<Field>)>> {
        if self.outputs.smooth.is_empty() && self.outputs.plain.is_empty() {
            return Ok(Vec::new());
        }
        let (mut at, mut outputs, mut smooth) = (self.gather(state, None)?, Vec::new(), Vec::new());
        for (datum, output) in (self.language.form.data.len()..).zip(&self.outputs.smooth) {
            smooth.extend(output.named(self.smooth_field(datum, &mut at)?));
        }
        for output in &self.outputs.plain {
            let CellVector { layout, values } =
                self.at_nodes(&output.parts, &output.space, output.components(), &at)?;
            let values = values.into_vec()?;
            let component = |copy| {
                let (mesh, places) = (&self.cells.mesh, &self.cells.places);
                let of_cell = |cell: usize| {
                    let shape = mesh.shape(cell);
                    &values[layout.start(shape, places[cell], copy)..][..layout.functions[shape as usize]]
                };
                let runs = output.space.runs().map(|cells| Vec::from_iter(cells.flat_map(of_cell).copied()));
                Field::new(&output.space, concatenate(&runs.collect::<Vec<_>>()))
            };
            outputs.extend(output.named((0..layout.copies).map(component).collect::<Result<_>>()?));
        }
        outputs.extend(smooth);
        Ok(outputs)
    }
}
