//! Numbers and fields that follow from a solution: integrals, extremes, values at points, and outputs.

use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::{Memory, VectorOps};
use halogrid_mesh::{Boundary, Region};

use super::assembler::Gathered;
use super::cells::{Batch, CellLayout, Points};
use super::kernel::{Kernel, Measure};
use super::pass::{Destination, Pattern, Target};
use super::rule::Basis;
use super::sources::{RoughData, source_in};
use super::{Assembler, State, Subdomain};
use crate::element::{Family, MAX_ORDER};
use crate::formula::graph::{Binary, Graph, Id};
use crate::formula::tensor::Tensor;
use crate::geometry::{self, Point};
use crate::quadrature::MAX_DEGREE;
use crate::{Expression, Field, Space};

/// A number, or one for each entry of a vector or a matrix, that is measured in a solution.
#[derive(Clone, Debug)]
#[must_use]
pub struct Monitor {
    statistic: Statistic,
    expression: Expression,
    over: Subdomain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Statistic {
    Integral,
    Mean,
    Min,
    Max,
    At(Point),
}

impl Monitor {
    /// The integral over the mesh.
    pub fn integral(of: impl Into<Expression>) -> Self {
        Self::new(Statistic::Integral, of)
    }

    /// That over the mesh's measure.
    pub fn mean(of: impl Into<Expression>) -> Self {
        Self::new(Statistic::Mean, of)
    }

    /// The least value of a scalar at the nodes of twice the fields' order, which include the corners of the cells.
    pub fn min(of: impl Into<Expression>) -> Self {
        Self::new(Statistic::Min, of)
    }

    /// The greatest.
    pub fn max(of: impl Into<Expression>) -> Self {
        Self::new(Statistic::Max, of)
    }

    /// The value at a point. Where cells meet, it is the mean of their values.
    pub fn value(of: impl Into<Expression>, at: Point) -> Self {
        Self::new(Statistic::At(at), of)
    }

    /// Takes a region in place of the whole mesh.
    pub fn within(self, region: impl Into<Region>) -> Self {
        Self { over: Subdomain::Region(region.into()), ..self }
    }

    /// Takes a boundary in place of the whole mesh.
    pub fn on(self, boundary: impl Into<Boundary>) -> Self {
        Self { over: Subdomain::Boundary(boundary.into()), ..self }
    }

    fn new(statistic: Statistic, of: impl Into<Expression>) -> Self {
        Self { statistic, expression: of.into(), over: Subdomain::Mesh }
    }

    pub(super) fn or_named(self, name: &str) -> Self {
        Self { expression: self.expression.or_named(name), ..self }
    }
}

/// An expression with a kernel and batches for each material.
pub(super) struct Evaluation {
    expression: Expression,
    /// The rows and the columns of its value.
    shape: [usize; 2],
    parts: Vec<(Kernel, Vec<Batch>)>,
    /// In an integral, the terms that the rule may miss, each with its entry of the value.
    rough: Vec<(usize, RoughData)>,
}

/// A [`Monitor`] that has been compiled.
pub(super) struct Measurement(Statistic, Evaluation);

/// An expression at the nodes of a space in L2.
pub(super) struct Output(Space, Evaluation);

/// The name of a monitor, its rows and columns, and its values.
type Measured<'a> = (&'a str, [usize; 2], Vec<f64>);

impl Assembler {
    pub(super) fn compile_monitors(&self, monitors: &[(String, Monitor)]) -> Result<Vec<(String, Measurement)>> {
        let at = |(_, monitor): &(String, Monitor)| {
            if let Statistic::At(point) = monitor.statistic { Some(point) } else { None }
        };
        let points = Vec::from_iter(monitors.iter().filter_map(at));
        let mut hits = vec![Vec::new(); points.len()];
        for (index, cell, at) in self.language.form.fields[0].space.hits(&points) {
            hits[index].push((cell, at));
        }
        let mut hits = hits.into_iter();
        let compile = |(name, monitor): &(String, Monitor)| {
            let evaluation = match monitor.statistic {
                Statistic::At(_) => self.at_point(monitor, hits.next().unwrap_or_default())?,
                _ => self.over_subdomain(monitor)?,
            };
            Ok((name.clone(), Measurement(monitor.statistic, evaluation)))
        };
        monitors.iter().map(compile).collect()
    }

    pub(super) fn compile_outputs(&self) -> Result<Vec<(String, Output)>> {
        let (order, mut space) = (self.highest_order(), None);
        let compile =
            |(name, expression): &(String, Expression)| {
                let space = match &mut space {
                    Some(space) => space,
                    None => space.insert(Space::l2(&self.cells.mesh, order)?),
                };
                let mut evaluation = Evaluation::new(expression);
                for (material, sides) in self.cells.select(&Subdomain::Mesh)?.by_material {
                    let batches = self.cells.batches(&sides, Points::Nodes(Family::L2, order))?;
                    self.add_part(&mut evaluation, (material, false), Measure::None, batches, |_, value| {
                        Ok(value.entries)
                    })?;
                }
                if !matches!(evaluation.shape, [_, 1] | [2, 2] | [3, 3]) {
                    return Err(expression.error("is not square; give a scalar, a vector or a square matrix"));
                }
                Ok((name.clone(), Output(space.clone(), evaluation)))
            };
        self.language.form.outputs.iter().map(compile).collect()
    }

    fn highest_order(&self) -> usize {
        self.language.form.fields.iter().map(|field| field.space.order()).fold(1, usize::max)
    }

    fn over_subdomain(&self, Monitor { statistic, expression, over }: &Monitor) -> Result<Evaluation> {
        let (selection, order, mut evaluation) =
            (self.cells.select(over)?, self.highest_order(), Evaluation::new(expression));
        if selection.by_material.is_empty() {
            return Err(expression.error("is taken over no cell or face; choose another part or surface"));
        }
        let (points, measure) = match statistic {
            Statistic::Min | Statistic::Max => (Points::Nodes(Family::H1, MAX_ORDER.min(2 * order)), Measure::None),
            // The square of an error needs a higher degree than the form.
            _ => {
                let measure = if selection.is_on_facets { Measure::Facet } else { Measure::Cell };
                (Points::Quadrature(self.degree.max(2 * order + 3).min(MAX_DEGREE)), measure)
            }
        };
        let mut linear = None;
        for (material, sides) in selection.by_material {
            let (batches, mut data) = (self.cells.batches(&sides, points)?, Vec::new());
            self.add_part(&mut evaluation, (material, selection.has_normal), measure, batches, |graph, value| {
                match statistic {
                    Statistic::Min | Statistic::Max if !value.is_scalar() => {
                        Err(expression
                            .error(format!("is {value}, which has no extremes; take a component or its `norm`")))
                    }
                    // The second value tells where the first is not a number.
                    Statistic::Min | Statistic::Max => {
                        Ok(vec![value.entries[0], graph.binary(Binary::Unequal, value.entries[0], value.entries[0])])
                    }
                    _ => {
                        for &entry in &value.entries {
                            let source = source_in(graph, entry);
                            data.push(graph.finish(source));
                        }
                        Ok([&value.entries[..], &[graph.number(1.0)]].concat())
                    }
                }
            })?;
            let Points::Quadrature(degree) = points else { continue };
            for (entry, formula) in data.into_iter().enumerate().filter(|(_, own)| !own.is_polynomial_in_space()) {
                // These functions sum to 1, so their loads sum to the integral.
                let space = match &mut linear {
                    Some(space) => space,
                    None => linear.insert(Space::h1(&self.cells.mesh, 1)?),
                };
                evaluation.rough.push((entry, RoughData::new(expression, vec![formula], (space, degree), &sides)));
            }
        }
        Ok(evaluation)
    }

    /// For the cells around a point, with the reference point in each.
    fn at_point(&self, monitor: &Monitor, mut hits: Vec<(usize, geometry::Vector)>) -> Result<Evaluation> {
        match &monitor.over {
            Subdomain::Mesh => {}
            Subdomain::Region(region) => {
                let is_inside = self.cells.mesh.cells_of(region.clone())?;
                hits.retain(|&(cell, _)| is_inside[cell]);
            }
            Subdomain::Boundary(_) => return Err(monitor.expression.error("is at a point; leave its surface out")),
        }
        let material = |&(cell, _): &(usize, _)| self.cells.materials[cell] as usize;
        let mut materials = self.layout().comm().all_gather(hits.iter().map(material).collect())?;
        materials.sort_unstable();
        materials.dedup();
        if materials.is_empty() {
            return Err(monitor.expression.error("is at a point outside the mesh or its part; choose a point in it"));
        }
        let mut evaluation = Evaluation::new(&monitor.expression);
        for own in materials {
            let batches = hits.iter().filter(|hit| material(hit) == own).map(|&(cell, at)| self.cells.point(cell, at));
            self.add_part(
                &mut evaluation,
                (own, false),
                Measure::None,
                batches.collect::<Result<_>>()?,
                |graph, value| Ok([&value.entries[..], &[graph.number(1.0)]].concat()),
            )?;
        }
        Ok(evaluation)
    }

    /// Adds the kernel of one material, for what `results` makes of the expression's value there.
    fn add_part(
        &self,
        evaluation: &mut Evaluation,
        (material, has_normal): (usize, bool),
        measure: Measure,
        batches: Vec<Batch>,
        results: impl FnOnce(&mut Graph, Tensor) -> Result<Vec<Id>>,
    ) -> Result<()> {
        let (expression, mut scope) = (&evaluation.expression, self.language.scope(material, has_normal));
        let value = scope.lower(expression).map_err(|error| self.language.in_material(material, error))?;
        if value.is_tested {
            return Err(expression.error("has a test function, which has no value; leave it out"));
        }
        if !evaluation.parts.is_empty() && evaluation.shape != [value.rows, value.columns] {
            return Err(expression.error(format!("is {value} in one material, and not in another; give it one shape")));
        }
        self.language.ensure_steady_or_running(&scope.graph, &value.entries, expression)?;
        evaluation.shape = [value.rows, value.columns];
        let results = results(&mut scope.graph, value)?;
        evaluation
            .parts
            .push((Kernel::of_values((&self.language, expression), scope.graph, &results, measure)?, batches));
        Ok(())
    }

    /// What each of the form's monitors measures.
    pub fn monitors(&self, state: State) -> Result<Vec<Measured<'_>>> {
        let at = self.gather(state, None)?;
        self.monitors.iter().map(|(name, own)| Ok((&**name, own.1.shape, self.measured(own, &at)?))).collect()
    }

    /// The values of any other monitor.
    pub fn measure(&self, monitor: Monitor, state: State) -> Result<Vec<f64>> {
        let compiled = self.compile_monitors(&[(String::new(), monitor.or_named("the monitor"))])?;
        self.measured(&compiled[0].1, &self.gather(state, None)?)
    }

    fn measured(&self, Measurement(statistic, evaluation): &Measurement, at: &Gathered) -> Result<Vec<f64>> {
        let (device, comm) = (self.device(), self.layout().comm());
        let is_extreme = matches!(statistic, Statistic::Min | Statistic::Max);
        let count = evaluation.shape[0] * evaluation.shape[1] + 1;
        let (mut sums, mut most) = (vec![0.0; count], f64::NEG_INFINITY);
        for (kernel, batch) in evaluation.batches() {
            let (cells, pattern) = (batch.places.len(), &Pattern::column(count));
            let identity = is_extreme.then(|| Basis::identity(device, batch.rule.weights.len())).transpose()?;
            let target = Target { test: identity.as_ref().unwrap_or(&batch.rule.one), trial: &batch.rule.one, pattern };
            let (length, mut values) = (target.test.functions, device.zeros(cells * count * target.test.functions)?);
            self.run(kernel, batch, at, (target, Destination::Consecutive(0)), &mut values)?;
            if is_extreme {
                let values = values.into_vec()?;
                for (samples, flags) in values.chunks(2 * length).map(|cell| cell.split_at(length)) {
                    let sign = if *statistic == Statistic::Min { -1.0 } else { 1.0 };
                    most = samples.iter().fold(most, |most, sample| most.max(sign * sample));
                    sums[1] += flags.iter().sum::<f64>();
                }
            } else {
                let ones = device.upload(&vec![1.0; cells])?;
                for (k, sum) in sums.iter_mut().enumerate() {
                    *sum += device.dot(None, &values.component(k, count)?, &ones)?;
                }
            }
        }
        for (entry, data) in &evaluation.rough {
            sums[*entry] += data.differences(at.time)?.iter().flat_map(|(_, loads)| loads).sum::<f64>();
        }
        let mut sums = comm.sums(sums)?;
        let last = sums.pop().unwrap_or_default();
        Ok(match statistic {
            Statistic::Integral => sums,
            Statistic::Mean | Statistic::At(_) => sums.iter().map(|sum| sum / last).collect(),
            _ if last != 0.0 => vec![f64::NAN],
            Statistic::Min => vec![-comm.max(most)?],
            Statistic::Max => vec![comm.max(most)?],
        })
    }

    /// The name and the components of each of the form's outputs. They lie in L2, of the fields' highest order.
    pub fn outputs(&self, state: State) -> Result<Vec<(&str, Vec<Field>)>> {
        let (at, mut outputs) = (self.gather(state, None)?, Vec::new());
        for (name, Output(space, evaluation)) in &self.outputs {
            let count = evaluation.shape[0] * evaluation.shape[1];
            let layout = CellLayout::new(&self.cells.by_shape, Family::L2, space.order(), count);
            let (mut values, pattern): (Vector, _) = (self.device().zeros(layout.len)?, &Pattern::column(count));
            for (kernel, batch) in evaluation.batches() {
                let (test, start) =
                    (&Basis::identity(self.device(), batch.rule.weights.len())?, layout.starts[batch.shape as usize]);
                self.run(
                    kernel,
                    batch,
                    &at,
                    (Target { test, trial: &batch.rule.one, pattern }, Destination::ByPlace(start)),
                    &mut values,
                )?;
            }
            let values = values.into_vec()?;
            let component = |copy| {
                let of_cell = |(cell, &place): (usize, &u32)| {
                    let shape = self.cells.mesh.shape(cell);
                    &values[layout.start(shape, place, copy)..][..layout.functions[shape as usize]]
                };
                Field::new(space, self.cells.places.iter().enumerate().flat_map(of_cell).copied().collect())
            };
            outputs.push((&**name, (0..count).map(component).collect::<Result<_>>()?));
        }
        Ok(outputs)
    }
}

impl Evaluation {
    fn new(expression: &Expression) -> Self {
        Self { expression: expression.clone(), shape: [1, 1], parts: Vec::new(), rough: Vec::new() }
    }

    fn batches(&self) -> impl Iterator<Item = (&Kernel, &Batch)> {
        self.parts.iter().flat_map(|(kernel, batches)| batches.iter().map(move |batch| (kernel, batch)))
    }
}
