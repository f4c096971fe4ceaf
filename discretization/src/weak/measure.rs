//! Numbers that follow from a solution: integrals, extremes, and values at points.

use halogrid_comm::Result;
use halogrid_linalg::backend::{Memory, VectorOps};
use halogrid_mesh::{Boundary, Region};

use super::assembler::Gathered;
use super::cells::{Batch, Points};
use super::incidence::ones;
use super::kernel::{Kernel, Measure};
use super::pass::{Destination, Pattern, Target};
use super::rule::Basis;
use super::sources::{RoughData, source_in};
use super::{Assembler, State, Subdomain};
use crate::element::{Family, MAX_ORDER};
use crate::formula::graph::{Binary, Graph, Id};
use crate::geometry::{self, Point};
use crate::locate::locate;
use crate::quadrature::MAX_DEGREE;
use crate::{Expression, Space};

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
    Flow,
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

    /// The same by the quadrature of the form's own terms, so that it balances with the reactions.
    pub fn flow(of: impl Into<Expression>) -> Self {
        Self::new(Statistic::Flow, of)
    }

    /// The integral over the mesh's measure.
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

/// An expression in each of some materials.
pub(super) struct Lowered {
    /// The rows and the columns of its value.
    pub(super) shape: [usize; 2],
    pub(super) is_complex: bool,
    /// For each material, a graph and the entries there. The imaginary parts follow the real ones if it is complex.
    pub(super) graphs: Vec<(Graph, Vec<Id>)>,
}

/// Kernels, each with its batches.
pub(super) type Parts = Vec<(Kernel, Vec<Batch>)>;

/// A [`Monitor`] that has been compiled.
pub(super) struct Measurement {
    statistic: Statistic,
    shape: [usize; 2],
    parts: Parts,
    /// In an integral, the terms that the rule may miss, each with its entry of the value.
    rough: Vec<(usize, RoughData)>,
}

/// The name of a monitor, its rows and columns, and its values.
type Measured<'a> = (&'a str, [usize; 2], Vec<f64>);

impl Assembler {
    pub(super) fn compile_monitors(&self, monitors: &[(String, Monitor)]) -> Result<Vec<(String, Measurement)>> {
        let at = |(_, monitor): &(String, Monitor)| {
            if let Statistic::At(point) = monitor.statistic { Some(point) } else { None }
        };
        let points = Vec::from_iter(monitors.iter().filter_map(at));
        let places = locate(&self.cells.mesh, &points)?.places.into_iter();
        let mut hits = places.map(|own| Vec::from_iter(own.iter().map(|place| (place.cell, place.at.into()))));
        let compile = |(name, monitor): &(String, Monitor)| {
            let measurement = match monitor.statistic {
                Statistic::At(_) => self.at_point(monitor, hits.next().unwrap_or_default())?,
                _ => self.over_subdomain(monitor)?,
            };
            Ok((name.clone(), measurement))
        };
        monitors.iter().map(compile).collect()
    }

    fn over_subdomain(&self, monitor: &Monitor) -> Result<Measurement> {
        let Monitor { statistic, expression, over } = monitor;
        let (selection, order) = (self.cells.select(over)?, self.language.highest_order());
        if selection.by_material.is_empty() {
            return Err(expression.error("is taken over no cell or face; choose another part or surface"));
        }
        let integrated = if selection.is_on_facets { Measure::Facet } else { Measure::Cell };
        let (points, measure) = match statistic {
            Statistic::Min | Statistic::Max => (Points::Nodes(Family::H1, MAX_ORDER.min(2 * order)), Measure::None),
            Statistic::Flow => (Points::Quadrature(self.degree), integrated),
            // The square of an error needs a higher degree than the form.
            _ => (Points::Quadrature(self.degree.max(2 * order + 3).min(MAX_DEGREE)), integrated),
        };
        let Lowered { shape, graphs, .. } =
            self.real(monitor, selection.by_material.keys().copied(), selection.has_normal)?;
        let (mut parts, mut rough, mut linear) = (Vec::new(), Vec::new(), None);
        for ((mut graph, mut results), sides) in graphs.into_iter().zip(selection.by_material.values()) {
            if let Points::Quadrature(degree) = points {
                for (entry, &result) in results.iter().enumerate() {
                    let source = source_in(&mut graph, result);
                    let source = self.language.revolved(&mut graph, source);
                    let formula = graph.finish(source);
                    if !formula.is_polynomial_in_space() {
                        // These functions sum to 1, so their loads sum to the integral.
                        let space = match &mut linear {
                            Some(space) => space,
                            None => linear.insert(Space::h1(&self.cells.mesh, 1)?),
                        };
                        rough.push((entry, RoughData::new(expression, vec![formula], (space, degree), sides)));
                    }
                }
                results.push(graph.number(1.0));
            } else if let [value] = results[..] {
                // The second result tells where the first is not a number.
                results.push(graph.binary(Binary::Unequal, value, value));
            } else {
                return Err(
                    expression.error("is a vector or a matrix, which has no extremes; take a component or its `norm`")
                );
            }
            let kernel = Kernel::of_values((&self.language, expression), graph, &results, measure)?;
            parts.push((kernel, self.cells.batches(sides, points)?));
        }
        Ok(Measurement { statistic: *statistic, shape, parts, rough })
    }

    /// For the cells around a point, with the reference point in each.
    fn at_point(&self, monitor: &Monitor, mut hits: Vec<(usize, geometry::Vector)>) -> Result<Measurement> {
        match &monitor.over {
            Subdomain::Mesh => {}
            Subdomain::Region(region) => {
                let is_inside = self.cells.mesh.cells_of(region.clone())?;
                hits.retain(|&(cell, _)| is_inside[cell]);
            }
            _ => return Err(monitor.expression.error("is at a point; leave its surface out")),
        }
        let material = |&(cell, _): &(usize, _)| self.cells.materials[cell] as usize;
        let mut materials = self.layout().comm().all_gather(hits.iter().map(material).collect())?;
        materials.sort_unstable();
        materials.dedup();
        if materials.is_empty() {
            return Err(monitor.expression.error("is at a point outside the mesh or its part; choose a point in it"));
        }
        let (Lowered { shape, graphs, .. }, mut parts) =
            (self.real(monitor, materials.iter().copied(), false)?, Vec::new());
        for ((mut graph, mut results), own) in graphs.into_iter().zip(materials) {
            let batches =
                hits.iter().filter(|hit| material(hit) == own).map(|&(cell, at)| self.cells.point(&[cell], at, 1.0));
            results.push(graph.number(1.0));
            let kernel = Kernel::of_values((&self.language, &monitor.expression), graph, &results, Measure::None)?;
            parts.push((kernel, batches.collect::<Result<_>>()?));
        }
        Ok(Measurement { statistic: monitor.statistic, shape, parts, rough: Vec::new() })
    }

    /// The expression of a monitor, which must not be complex. Values and extremes see the smooth fields.
    fn real(&self, monitor: &Monitor, materials: impl Iterator<Item = usize>, has_normal: bool) -> Result<Lowered> {
        let is_pointwise = matches!(monitor.statistic, Statistic::Min | Statistic::Max | Statistic::At(_));
        let lowered = self.lowered(&monitor.expression, materials, has_normal, is_pointwise)?;
        if lowered.is_complex {
            return Err(monitor.expression.error("is complex; take its `real`, `imag`, `abs` or `norm`"));
        }
        Ok(lowered)
    }

    /// If it `is_smooth`, the names of the smooth fields that have been compiled stand for those.
    pub(super) fn lowered(
        &self,
        expression: &Expression,
        materials: impl Iterator<Item = usize>,
        has_normal: bool,
        is_smooth: bool,
    ) -> Result<Lowered> {
        let mut lowered = Lowered { shape: [1, 1], is_complex: false, graphs: Vec::new() };
        for material in materials {
            let mut scope = self.language.scope(material, has_normal);
            if is_smooth {
                self.name_smooth_fields(&mut scope);
            }
            let value = scope.lower(expression).map_err(|error| self.language.in_material(material, error))?;
            if value.is_tested {
                return Err(expression.error("has a test function, which has no value; leave it out"));
            }
            if !lowered.graphs.is_empty() && lowered.shape != [value.rows, value.columns] {
                return Err(
                    expression.error(format!("is {value} in one material, and not in another; give it one shape"))
                );
            }
            self.language.ensure_steady_or_running(&scope.graph, &value.entries, expression)?;
            let [real, imag] =
                scope.parts(&value).map_err(|mistake| expression.error(format!("has a mistake: {mistake}")))?;
            lowered.shape = [value.rows, value.columns];
            lowered.is_complex |= !imag.is_zero(&scope.graph);
            let mut entries = [real.entries, imag.entries].concat();
            if let Some(omega) = scope.omega {
                entries = scope.graph.at_phase_zero(&entries, omega);
            }
            lowered.graphs.push((scope.graph, entries));
        }
        if !lowered.is_complex {
            lowered.graphs.iter_mut().for_each(|(_, entries)| entries.truncate(entries.len() / 2));
        }
        Ok(lowered)
    }

    /// What each of the form's monitors measures.
    pub fn monitors(&self, state: State) -> Result<Vec<Measured<'_>>> {
        let mut at = self.gather(state, None)?;
        self.monitors.iter().map(|(name, own)| Ok((&**name, own.shape, self.measured(own, &mut at)?))).collect()
    }

    /// The values of any other monitor.
    pub fn measure(&self, monitor: Monitor, state: State) -> Result<Vec<f64>> {
        let compiled = self.compile_monitors(&[(String::new(), monitor.or_named("the monitor"))])?;
        self.measured(&compiled[0].1, &mut self.gather(state, None)?)
    }

    fn measured(
        &self,
        Measurement { statistic, shape, parts, rough }: &Measurement,
        at: &mut Gathered,
    ) -> Result<Vec<f64>> {
        self.gather_smooth(parts, at)?;
        let (device, comm) = (self.device(), self.layout().comm());
        let is_extreme = matches!(statistic, Statistic::Min | Statistic::Max);
        let count = shape[0] * shape[1] + 1;
        let (mut sums, mut most) = (vec![0.0; count], f64::NEG_INFINITY);
        for (kernel, batch) in batches(parts) {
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
                let ones = ones(device, cells)?;
                for (k, sum) in sums.iter_mut().enumerate() {
                    *sum += device.dot(None, &values.component(k, count)?, &ones)?;
                }
            }
        }
        for (entry, data) in rough {
            sums[*entry] += data.differences(at.time)?.iter().flat_map(|(_, loads)| loads).sum::<f64>();
        }
        let mut sums = comm.sums(sums)?;
        let last = sums.pop().unwrap_or_default();
        Ok(match statistic {
            Statistic::Integral | Statistic::Flow => sums,
            Statistic::Mean | Statistic::At(_) => sums.iter().map(|sum| sum / last).collect(),
            _ if last != 0.0 => vec![f64::NAN],
            Statistic::Min => vec![-comm.max(most)?],
            Statistic::Max => vec![comm.max(most)?],
        })
    }
}

/// Each batch of some parts, with its kernel.
pub(super) fn batches(parts: &Parts) -> impl Iterator<Item = (&Kernel, &Batch)> {
    parts.iter().flat_map(|(kernel, batches)| batches.iter().map(move |batch| (kernel, batch)))
}
