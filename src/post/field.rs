//! A field of a result or an expression of its fields, at given points or at those of a quadrature rule.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use halogrid_discretization::locate::{Locator, Place, SLACK};
use halogrid_discretization::result::StoredExpression;
use halogrid_mesh::quadrature;
use rayon::prelude::*;

use super::grid::SavedGrid;
use super::maps::CellMaps;
use super::on_mesh::MeshField;
use super::peaks::{self, Start};
use super::snapshot::{Geometry, Snapshot};
use super::{AXES, ENTRIES, unknown};
use crate::io::StoredMesh;
use crate::{Point, Result, Shape, ensure_input};

/// About how many points a thread takes at a time.
pub(super) const BATCH: usize = 1024;

/// In a body of revolution, a point is on the axis if its radius is below this share of the size.
const ON_AXIS: f64 = 1e-10;

/// The components of a field at a point, and then zeros.
pub(super) type Value = [f64; 9];

/// A field, one component of it, or an expression.
pub(super) struct SavedField<'a> {
    pub(super) name: String,
    /// 1, 3 or 9.
    pub(super) components: usize,
    /// Whether viewers show it at the points, or else at the centres of the pieces.
    pub(super) is_at_points: bool,
    snapshot: &'a Snapshot,
    /// An expression has none.
    dataset: Option<String>,
    /// If it is one component: which, and of how many.
    component: Option<(usize, usize)>,
    source: Source<'a>,
}

enum Source<'a> {
    Mesh(&'a StoredMesh, MeshField),
    SavedGrid(&'a SavedGrid, Vec<f64>),
}

/// What there is at a point.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) value: Value,
    /// See [`StoredMesh::part`].
    pub(super) part: i32,
}

/// A point of a quadrature rule.
pub(super) struct RulePoint {
    /// 0 on a grid.
    pub(super) cell: usize,
    pub(super) point: Point,
    pub(super) weight: f64,
    pub(super) reading: Reading,
}

impl<'a> SavedField<'a> {
    pub(super) fn read(snapshot: &'a Snapshot, name: &str, component: Option<&str>) -> Result<Self> {
        let (dataset, is_at_points) = snapshot.dataset(name)?;
        let (components, source) = match &snapshot.geometry {
            Geometry::Mesh(mesh) => {
                let field = MeshField::read(snapshot, mesh, name)?;
                (field.components(), Source::Mesh(mesh, field))
            }
            Geometry::SavedGrid(grid) => {
                let values = grid.field(&snapshot.file, &dataset)?;
                (values.len() / grid.len(), Source::SavedGrid(grid, values))
            }
        };
        let dataset = Some(dataset);
        ensure_input!(components > 1 || component.is_none(), "`{name}` has no components; give --field its name alone");
        let whole = Self { name: name.into(), components, is_at_points, snapshot, dataset, component: None, source };
        let Some(component) = component else { return Ok(whole) };
        let (name, known) = (format!("{name}.{component}"), whole.columns());
        let index = known.iter().position(|own| *own == name);
        let index = index.ok_or_else(|| unknown(&snapshot.result, "component", &name, &known))?;
        Ok(Self { name, components: 1, component: Some((index, components)), ..whole })
    }

    /// The expression `text`. Its values are at the points if it is made of the values of such fields alone.
    pub(super) fn compute(snapshot: &'a Snapshot, text: &str) -> Result<Self> {
        let axis = snapshot.is_axisymmetric.then(|| ON_AXIS * snapshot.bounds.longest_side());
        let expression = StoredExpression::parse(&snapshot.file, text, snapshot.dimension(), axis, snapshot.time)?;
        let (components, mut is_at_points) = (expression.components, true);
        let source = match &snapshot.geometry {
            Geometry::Mesh(mesh) => {
                for operand in &expression.operands {
                    is_at_points &= !operand.is_derivative && snapshot.dataset(&operand.name)?.1;
                }
                Source::Mesh(mesh, MeshField::compute(snapshot, mesh, expression)?)
            }
            Geometry::SavedGrid(grid) => Source::SavedGrid(grid, grid.compute(snapshot, &expression)?),
        };
        Ok(Self { name: text.into(), components, is_at_points, snapshot, dataset: None, component: None, source })
    }

    /// The name of each component.
    pub(super) fn columns(&self) -> Vec<String> {
        let whole = if self.dataset.is_some() { self.name.clone() } else { format!("({})", self.name) };
        match self.components {
            1 => vec![self.name.clone()],
            3 => AXES.map(|axis| format!("{whole}.{axis}")).into(),
            _ => ENTRIES.map(|entry| format!("{whole}.{entry}")).into(),
        }
    }

    /// A scalar itself, the length of a vector, or the Frobenius norm of a tensor.
    pub(super) fn scalar(&self, value: &[f64]) -> f64 {
        if self.components == 1 { value[0] } else { value[..self.components].iter().map(|x| x * x).sum::<f64>().sqrt() }
    }

    /// The name of [`SavedField::scalar`].
    pub(super) fn scalar_name(&self) -> String {
        if self.components == 1 { self.name.clone() } else { format!("|{}|", self.name) }
    }

    /// The components that viewers show, for each point or piece.
    pub(super) fn drawn(&self) -> Result<Vec<f64>> {
        let Some(dataset) = &self.dataset else {
            return Ok(match &self.source {
                Source::Mesh(mesh, field) if self.is_at_points => field.at_nodes(mesh),
                Source::Mesh(mesh, field) => field.at_pieces(mesh),
                Source::SavedGrid(_, values) => values.clone(),
            });
        };
        let (file, values) = (&self.snapshot.file, self.snapshot.file.read(dataset)?);
        let rows = match self.source {
            Source::Mesh(..) if self.is_at_points => file.dimensions("mesh/points")?.iter().product::<usize>() / 3,
            Source::Mesh(..) => file.dimensions("mesh/material")?.iter().product(),
            Source::SavedGrid(grid, _) => grid.len(),
        };
        let values = match self.component {
            Some((index, width)) => values.into_iter().skip(index).step_by(width).collect(),
            None => values,
        };
        let fits = values.len() == rows * self.components;
        fits.then_some(values).ok_or_else(|| file.damaged(dataset, "it does not fit the mesh"))
    }

    /// On a mesh, the components at each node. At a jump, one of the cells gives them.
    pub(super) fn at_nodes(&self) -> Option<Vec<f64>> {
        if let Source::Mesh(mesh, field) = &self.source { Some(field.at_nodes(mesh)) } else { None }
    }

    /// The degree of its polynomials on a mesh, or 1. An expression is given one more than its fields have.
    pub(super) fn order(&self) -> usize {
        if let Source::Mesh(mesh, _) = self.source { mesh.order() + usize::from(self.dataset.is_none()) } else { 1 }
    }

    /// The field at batches of points, or `None` outside the domain.
    pub(super) fn probe(&self) -> Box<Probe<'_>> {
        self.warn_if_inexact();
        match &self.source {
            Source::SavedGrid(grid, _) => Box::new(|points| self.in_places(&grid.find(points))),
            Source::Mesh(mesh, _) => {
                let locator = Locator::new(CellMaps::new(mesh));
                Box::new(move |points| self.in_places(&locator.find(points)))
            }
        }
    }

    /// The field at a batch of places.
    pub(super) fn in_places(&self, places: &[Option<Place>]) -> Vec<Option<Reading>> {
        match &self.source {
            Source::SavedGrid(grid, values) => places
                .iter()
                .map(|place| Some(self.on_grid(grid, values, &grid.around(&place.as_ref()?.at)?)))
                .collect(),
            Source::Mesh(mesh, field) => {
                let mut by_shape = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
                for (index, place) in places.iter().enumerate() {
                    if let &Some(Place { cell, at }) = place {
                        by_shape.entry(mesh.shapes()[cell]).or_default().extend([((index, cell), at)]);
                    }
                }
                let mut readings = vec![None; places.len()];
                for (shape, (hits, places)) in by_shape {
                    let sampler = field.sampler(mesh, shape, &places);
                    for (q, (index, cell)) in hits.into_iter().enumerate() {
                        readings[index] = Some(self.reading(sampler(cell, q).value, mesh.part(cell)));
                    }
                }
                readings
            }
        }
    }

    /// Gives `visit` the nodes of a rule for products of fields of `order`, in batches that do not
    /// depend on the threads. `with_lattice` adds evenly spaced nodes of no weight, which reach the
    /// faces of the cells. A point of a grid stands for the box around it.
    pub(super) fn integrate<T: Send>(
        &self,
        order: usize,
        with_lattice: bool,
        visit: impl Fn(&[RulePoint]) -> T + Sync,
    ) -> Vec<T> {
        self.warn_if_inexact();
        let batches = |count: usize, size: usize| {
            (0..count).into_par_iter().step_by(size).map(move |start| start..count.min(start + size))
        };
        match &self.source {
            Source::SavedGrid(grid, values) => {
                let weight = grid.spacing.iter().product();
                let node = |k| RulePoint {
                    cell: 0,
                    point: grid.point(k),
                    weight,
                    reading: self.on_grid(grid, values, &[(k, 1.0)]),
                };
                batches(grid.len(), BATCH).map(|points| visit(&Vec::from_iter(points.map(node)))).collect()
            }
            Source::Mesh(mesh, field) => {
                let mut results = Vec::new();
                for shape in Shape::ALL.into_iter().filter(|shape| mesh.shapes().contains(shape)) {
                    let (places, weights) = rule(shape, order, with_lattice, self.snapshot.is_axisymmetric);
                    let sampler = field.sampler(mesh, shape, &places);
                    let node = |cell, q| {
                        let sample = sampler(cell, q);
                        let ring = if self.snapshot.is_axisymmetric { TAU * sample.point[0] } else { 1.0 };
                        let weight = weights.get(q).map_or(0.0, |weight: &f64| ring * weight * sample.volume.abs());
                        RulePoint {
                            cell,
                            point: sample.point,
                            weight,
                            reading: self.reading(sample.value, mesh.part(cell)),
                        }
                    };
                    results.par_extend(batches(mesh.shapes().len(), BATCH.div_ceil(places.len())).map(|cells| {
                        let cells = cells.filter(|&cell| mesh.shapes()[cell] == shape);
                        visit(&Vec::from_iter(cells.flat_map(|cell| (0..places.len()).map(move |q| node(cell, q)))))
                    }));
                }
                results
            }
        }
    }

    /// The maximum of `quantity` of the value in some cells, from the highest node of each that
    /// [`SavedField::integrate`] gave with the lattice. At order 1 there is nothing to search for, as the extremes are
    /// at the corners.
    pub(super) fn maximum(&self, starts: Vec<Start>, quantity: impl Fn(Value) -> f64) -> f64 {
        match &self.source {
            Source::Mesh(mesh, field) if self.order() > 1 => {
                let values = |cell: usize, places: &[Point]| {
                    let sampler = field.sampler(mesh, mesh.shapes()[cell], places);
                    (0..places.len()).map(|q| quantity(self.reading(sampler(cell, q).value, 0).value)).collect()
                };
                let mut rules = BTreeMap::new();
                let place = |start: &Start| {
                    let shape = mesh.shapes()[start.cell];
                    rules
                        .entry(shape)
                        .or_insert_with(|| rule(shape, self.order(), true, self.snapshot.is_axisymmetric).0)
                        [start.sample]
                };
                peaks::maximum(starts, mesh.shapes(), 0.5 / self.order() as f64, place, values)
            }
            _ => f64::NEG_INFINITY,
        }
    }

    /// Call this before it is evaluated anywhere but where it is stored.
    pub(super) fn warn_if_inexact(&self) {
        if matches!(&self.source, Source::Mesh(_, field) if field.is_in_pieces()) {
            tracing::warn!(
                "{} has `{}` only at the centres of its pieces, so each point gets the nearest; run its case again for \
                 the exact values",
                self.snapshot,
                self.name
            );
        }
    }

    fn on_grid(&self, grid: &SavedGrid, values: &[f64], terms: &[(usize, f64)]) -> Reading {
        let width = values.len() / grid.len();
        let sum = |c: usize| terms.iter().map(|(point, weight)| values[point * width + c] * weight).sum();
        self.reading(std::array::from_fn(|c| if c < width { sum(c) } else { 0.0 }), 0)
    }

    fn reading(&self, value: Value, part: i32) -> Reading {
        let alone = |(index, _): (usize, usize)| std::array::from_fn(|c| if c == 0 { value[index] } else { 0.0 });
        Reading { value: self.component.map_or(value, alone), part }
    }
}

pub(super) type Probe<'a> = dyn Fn(&[Point]) -> Vec<Option<Reading>> + Sync + 'a;

/// Points of a reference cell, and the weights of the first of them.
fn rule(shape: Shape, order: usize, with_lattice: bool, is_axisymmetric: bool) -> (Vec<Point>, Vec<f64>) {
    // The volume of a multilinear cell adds two to the degree, and the radius of a ring one.
    let is_affine = order == 1 && shape.is_simplex() && !is_axisymmetric;
    let rule = quadrature::rule(shape, 2 * order + if is_affine { 0 } else { 2 });
    let (mut places, weights): (Vec<_>, _) = rule.into_iter().map(|(x, weight)| (Point::from(x), weight)).unzip();
    if with_lattice {
        let place =
            |code: usize| [0, 1, 2].map(|axis| (code / (order + 1).pow(axis) % (order + 1)) as f64 / order as f64);
        places
            .extend((0..(order + 1).pow(shape.dimension() as u32)).map(place).filter(|&at| shape.contains(at, SLACK)));
    }
    (places, weights)
}
