//! Expressions that name no unknown, as coefficients that the host samples.

use std::collections::BTreeSet;
use std::f64::consts::{PI, TAU};
use std::sync::Arc;

use halogrid_comm::Result;
use halogrid_mesh::{Boundary, Mesh};
use rayon::prelude::*;

use super::cells::materials;
use super::{Language, WeakForm};
use crate::coefficient::Expected;
use crate::element::{Element, Family};
use crate::form::surface::normal;
use crate::formula::TIME;
use crate::formula::graph::{Graph, Id, Node};
use crate::formula::input::{Input, Uniform};
use crate::formula::scope::Clock;
use crate::geometry::{CellMap, Point, Vector, centre, cofactors, determinant};
use crate::space::{Sampler, in_order, runs};
use crate::{Coefficient, Expression, Field, LookupTable};

/// The degree of the quadrature of a measure in curved cells, and of anything that is not constant.
const DEGREE: usize = 8;
/// An angle is taken this share of the way from a corner to the cell's centre, as it has no value on its axis.
const INWARD: f64 = 1e-9;

/// Up to three results in x, y, z and given fields.
struct Function {
    nodes: Vec<Node>,
    results: Vec<Id>,
    tables: Vec<LookupTable>,
    data: Vec<Arc<[Field]>>,
    mesh: Mesh,
}

/// Whether some results depend only on x, y, z, t, given fields and variables.
pub(super) fn is_known(graph: &Graph, results: &[Id]) -> bool {
    !graph.depends_on(results, |node| match node {
        Node::Input(input) => !matches!(input, Input::Data(_) | Input::Uniform(Uniform::Variable(_))),
        _ => false,
    })
}

impl Language {
    /// A scalar, or a vector of three, that [is known](is_known). It has the present data, and keeps t unless it is at
    /// a `time`.
    pub(super) fn coefficient(&self, graph: &Graph, results: &[Id], time: Option<f64>) -> Coefficient<'static> {
        let mut graph = graph.clone();
        let results = graph.substituted(results, |graph, node| match node {
            Node::Variable(TIME) => time.map(|time| graph.number(time)),
            Node::Input(Input::Uniform(Uniform::Variable(k))) => Some(graph.number(self.variables.borrow()[k])),
            _ => None,
        });
        let is_vector = results.len() > 1;
        if !graph.depends_on(&results, |node| matches!(node, Node::Input(_))) {
            let formula = |k: usize| graph.finish(results[k]);
            return if is_vector { [0, 1, 2].map(formula).into() } else { formula(0).into() };
        }
        let (nodes, results) = graph.extracted(&results);
        let data = self.data.borrow().iter().map(|datum| datum.fields.clone()).collect();
        let function = Function { nodes, results, tables: graph.tables, data, mesh: self.form.mesh.clone() };
        if !function.nodes.iter().all(|&node| function.is_constant_in_cells(node)) {
            return Coefficient::in_cells(is_vector, move |cell, points, values| {
                function.evaluate(cell, points, values)
            });
        }
        let of_cell = |registers: &mut Vec<f64>, cell| {
            function.at([0.0; 3], registers, |id| {
                let field = function.field(id);
                field.slots()[field.space().cell(cell).slots[0] as usize]
            })
        };
        let cells = (0..function.mesh.cells().slots()).into_par_iter();
        Coefficient::by_cell(is_vector, cells.map_init(Vec::new, of_cell).collect())
    }
}

impl Function {
    /// The component that an input reads.
    fn field(&self, id: Id) -> &Field {
        let Node::Input(Input::Data(jet)) = self.nodes[id] else { unreachable!("the results are known") };
        &self.data[usize::from(jet.field)][usize::from(jet.copy)]
    }

    fn is_constant_in_cells(&self, node: Node) -> bool {
        match node {
            Node::Input(Input::Data(jet)) => {
                let space = self.data[usize::from(jet.field)][0].space();
                jet.is_value() && (space.family(), space.order()) == (Family::L2, 1)
            }
            _ => !matches!(node, Node::Variable(_)),
        }
    }

    fn evaluate(&self, cell: usize, points: &[Point], values: &mut [Point]) {
        let (map, middle) = (CellMap::of(&self.mesh, cell), centre(self.mesh.shape(cell)));
        let places = Vec::from_iter(points.iter().map(|&point| map.invert(&point.into(), middle).unwrap_or(middle)));
        let inputs = Vec::from_iter(self.nodes.iter().enumerate().map(|(id, node)| {
            let Node::Input(Input::Data(jet)) = node else { return Vec::new() };
            let (field, component) = (self.field(id), usize::from(jet.component));
            let basis = field.space().cell(cell).element.basis_at(jet.operator, &places);
            Sampler::new(field).at(cell, &map, &basis, &places).iter().map(|value| value[component]).collect()
        }));
        let mut registers = Vec::new();
        for (q, (value, &point)) in values.iter_mut().zip(points).enumerate() {
            *value = self.at(point, &mut registers, |id| inputs[id][q]);
        }
    }

    fn at(&self, point: Point, registers: &mut Vec<f64>, input: impl Fn(Id) -> f64) -> Point {
        registers.clear();
        for (id, node) in self.nodes.iter().enumerate() {
            let is_input = matches!(node, Node::Input(_));
            registers.push(if is_input { input(id) } else { node.value(point, &self.tables, |id| registers[id]) });
        }
        [0, 1, 2].map(|k| self.results.get(k).map_or(0.0, |&id| registers[id]))
    }
}

impl WeakForm {
    /// A scalar, a vector or a matrix as a coefficient of a [`Form`](crate::Form), with the definitions of each
    /// material and the form's data. It is `None` if it names an unknown, or both t and data. The form needs no fields.
    /// Collective.
    pub fn coefficient(&self, expression: impl Into<Expression>) -> Result<Option<Coefficient<'static>>> {
        let expression = expression.into();
        self.mesh.comm().together(|| {
            let (language, mut parts) = (Language::new(self, Clock::Running)?, Vec::new());
            let present = if self.materials.is_empty() { [0].into() } else { self.cell_materials()?.1 };
            for material in present {
                let mut scope = language.scope(material, false);
                let value = scope.lower(&expression).map_err(|error| language.in_material(material, error))?;
                let (zero, graph) = (scope.graph.number(0.0), &scope.graph);
                let depends_on = |is_wanted: fn(Node) -> bool| graph.depends_on(&value.entries, is_wanted);
                let has_data = depends_on(|node| matches!(node, Node::Input(Input::Data(_))));
                if !is_known(graph, &value.entries) || has_data && depends_on(|node| node == Node::Variable(TIME)) {
                    return Ok(None);
                }
                let entry =
                    |i: usize, j: usize| if i < value.rows && j < value.columns { value.at(i, j) } else { zero };
                let sampled = |results: &[Id]| language.coefficient(graph, results, None);
                let part = if value.is_matrix() {
                    Coefficient::of_rows([0, 1, 2].map(|i| sampled(&[0, 1, 2].map(|j| entry(i, j)))))
                } else if value.is_scalar() {
                    sampled(&value.entries)
                } else {
                    sampled(&[0, 1, 2].map(|i| entry(i, 0)))
                };
                let region = self.materials.get(material).and_then(|(region, _)| region.clone());
                parts.push((region, part.named(expression.name())));
            }
            // The cells in no material come first, as later parts take the place of earlier ones.
            parts.sort_by_key(|(region, _)| region.is_some());
            Ok(Some(if parts.len() == 1 { parts.remove(0).1 } else { Coefficient::of_parts(parts) }))
        })
    }

    /// For each material, the integral over the cells where it counts of a scalar that names no unknown. Collective.
    pub fn integrals(&self, expression: impl Into<Expression>) -> Result<Vec<f64>> {
        let expression = expression.into();
        self.mesh.comm().together(|| {
            let refusal = || expression.error("names an unknown; integrate it with a monitor");
            let data = self.coefficient(expression.clone())?.ok_or_else(refusal)?;
            let data = data.on(&self.mesh, expression.name(), Expected::Scalar)?;
            let count = self.mesh.cells().layout().owned_len();
            let materials = materials(self, count)?;
            let parts = in_order(runs(count, 4096).map(|cells| {
                let (mut sums, mut points, mut values) = (vec![0.0; self.materials.len() + 1], vec![], vec![]);
                for cell in cells {
                    let map = CellMap::of(&self.mesh, cell);
                    let degree = if map.affine().is_some() && data.constant(cell).is_some() { 1 } else { DEGREE };
                    let table = Element::get(Family::H1, self.mesh.shape(cell), 1).table(None, degree);
                    map.place(&table.points, &mut points);
                    data.evaluate(cell, &points, &mut values)?;
                    map.for_each_point(&table.points, determinant, |q, volume| {
                        sums[materials[cell] as usize] +=
                            table.weights[q] * volume * self.girth(points[q]) * values[q][0];
                    });
                }
                Ok(sums)
            }))?;
            let sums = (0..self.materials.len()).map(|material| parts.iter().map(|sums| sums[material]).sum());
            self.mesh.comm().sums(sums.collect())
        })
    }

    /// For each material, the length of the arcs that an angle in radians covers there: 2π in a ring about an axis, and
    /// less in a sector. No cell may span half a turn. Collective.
    pub fn arcs(&self, angle: impl Into<Expression>) -> Result<Vec<f64>> {
        let (angle, mesh) = (angle.into(), &self.mesh);
        mesh.comm().together(|| {
            let data = self.coefficient(angle.clone())?.ok_or_else(|| angle.error("names an unknown"))?;
            let data = data.on(mesh, angle.name(), Expected::Scalar)?;
            let count = mesh.cells().layout().owned_len();
            let materials = materials(self, count)?;
            let parts = in_order(runs(count, 4096).map(|cells| {
                let (mut arcs, mut values) = (Vec::new(), Vec::new());
                for cell in cells.filter(|&cell| data.constant(cell).is_none()) {
                    let (map, shape) = (CellMap::of(mesh, cell), mesh.shape(cell));
                    let inside = |&corner: &Point| map.point(&Vector::from(corner).lerp(&centre(shape), INWARD)).into();
                    data.evaluate(cell, &Vec::from_iter(shape.vertices().iter().map(inside)), &mut values)?;
                    let turns = values.iter().map(|value| (value[0] - values[0][0] + PI).rem_euclid(TAU) - PI);
                    let (least, most) = (turns.clone().fold(0.0, f64::min), turns.fold(0.0, f64::max));
                    let start = (values[0][0] + least).rem_euclid(TAU);
                    let end = start + most - least;
                    arcs.push((materials[cell], start, end.min(TAU)));
                    arcs.extend((end > TAU).then_some((materials[cell], 0.0, end - TAU)));
                }
                Ok(united(arcs))
            }))?;
            let mut lengths = vec![0.0; self.materials.len() + 1];
            for (material, start, end) in united(mesh.comm().all_gather(united(parts.concat()))?) {
                lengths[material as usize] += end - start;
            }
            lengths.pop();
            Ok(lengths)
        })
    }

    /// For each material, the measure of the cells where it counts. Collective.
    pub fn volumes(&self) -> Result<Vec<f64>> {
        self.integrals(1.0)
    }

    /// The measure of a boundary. Collective.
    pub fn area(&self, boundary: impl Into<Boundary>) -> Result<f64> {
        let (mesh, boundary) = (&self.mesh, boundary.into());
        mesh.comm().together(|| {
            let (owned, mut sum) = (mesh.cells().layout().owned_len() as u32, 0.0);
            for (cell, facet, is_outer) in mesh.boundary_sides(&boundary)?.into_iter().filter(|side| side.0 < owned) {
                let (shape, map) = (mesh.shape(cell as usize), CellMap::of(mesh, cell as usize));
                let table = Element::get(Family::H1, shape, 1).table(Some(facet.into()), DEGREE);
                let across: Vector = normal(shape, facet.into()) * if is_outer { 1.0 } else { 0.5 };
                for (at, weight) in table.points.iter().zip(&table.weights) {
                    sum += weight * (cofactors(&map.jacobian(at)) * across).norm() * self.girth(map.point(at).into());
                }
            }
            mesh.comm().sum(sum)
        })
    }

    /// The factor of a measure at a point.
    fn girth(&self, [x, ..]: Point) -> f64 {
        if self.is_axisymmetric { TAU * x } else { 1.0 }
    }

    /// The material of each local cell, and those that have cells on any rank. Collective.
    pub(super) fn cell_materials(&self) -> Result<(Vec<u32>, BTreeSet<usize>)> {
        let materials = materials(self, self.mesh.cells().slots())?;
        let here = BTreeSet::from_iter(materials.chunk_by(|a, b| a == b).map(|run| run[0] as usize));
        Ok((materials, self.mesh.comm().all_reduce(here, |a, b| &a | &b)?))
    }
}

/// The union of some (material, start, end), as intervals that do not overlap within a material.
fn united(mut intervals: Vec<(u32, f64, f64)>) -> Vec<(u32, f64, f64)> {
    intervals.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    intervals.dedup_by(|next, kept| {
        let overlaps = next.0 == kept.0 && next.1 <= kept.2;
        if overlaps {
            kept.2 = kept.2.max(next.2);
        }
        overlaps
    });
    intervals
}
