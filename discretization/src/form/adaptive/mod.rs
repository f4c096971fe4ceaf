//! Adaptive quadrature, for data that the rule of a cell or a facet could miss.
//!
//! The [bounds](crate::Bounds) of a formula tell in which parts of the mesh it is rough: where it
//! jumps, or has a peak that is narrower than a cell. Those parts are cut into pieces and
//! integrated there. For a load, the result is handed on as samples at the points of the usual
//! rule, with which that rule gives the right integrals. All other parts are left as they are.

mod bisect;
mod difference;
mod moments;
mod patch;
mod tree;

use std::collections::HashMap;
use std::sync::OnceLock;

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Shape;
use rayon::prelude::*;

use self::bisect::{Piece, Pieces, bisect, is_owned};
pub(crate) use self::difference::RoughLoad;
use self::moments::{Evaluate, GaussGrid, basis_matrix};
pub(crate) use self::patch::Part;
use self::patch::Patch;
use self::tree::Batch;
pub(crate) use self::tree::Boxes;
use self::tree::PartTree;
use crate::coefficient::Data;
use crate::element::Family;
use crate::formula::{Bounds, Interval};
use crate::geometry::{Point, Vector};
use crate::space::{Integrand, in_order};
use crate::{Formula, Space};

/// If bisection ends before the error bounds are small, two rules must agree to this share of the integral.
const AGREEMENT: f64 = 0.02;

/// The roughness that any rule resolves.
const LEAST_LIMIT: f64 = 2.0;

/// The Gauss points of a piece along each axis.
fn points(space: &Space) -> usize {
    space.order() + 2
}

/// What adaptive quadrature has found of some data, in the parts where it was needed.
#[derive(Default)]
pub(crate) struct Adapted {
    /// What a load takes in place of the values at the points of its rule.
    samples: HashMap<Part, Vec<Point>>,
    /// ∫ data · φᵢ φⱼ in the reference basis.
    masses: HashMap<Part, Vec<f64>>,
}

impl Data<'_> {
    /// Prepares it to be a load in the cells, or on some facets. Collective.
    pub(crate) fn adapted_as_load(mut self, space: &Space, facets: Option<&[(u32, u8)]>) -> Result<Self> {
        self.adapted.samples = self.adapt(space, facets, |cut| cut.samples())?;
        Ok(self)
    }

    /// The same for the coefficient of a mass term in H1. A load such as h u∞ must be integrated as h is.
    pub(crate) fn adapted_as_mass(mut self, space: &Space, facets: Option<&[(u32, u8)]>) -> Result<Self> {
        if space.family() == Family::H1 {
            self.adapted.masses = self.adapt(space, facets, |cut| cut.masses())?;
        }
        Ok(self)
    }

    /// Sets `values` to what a load takes at the `points` of its rule in a part.
    #[inline]
    pub(crate) fn sample(&self, part: Part, points: &[Point], values: &mut Vec<Point>) -> Result<()> {
        match self.adapted.samples.get(&part) {
            None => self.evaluate(part.0 as usize, points, values),
            Some(samples) => {
                values.clone_from(samples);
                Ok(())
            }
        }
    }

    /// Whether its load in a cell comes from adaptive quadrature.
    pub(crate) fn is_adapted_in(&self, cell: usize) -> bool {
        self.adapted.samples.contains_key(&(cell as u32, None))
    }

    /// ∫ data · φᵢ φⱼ in the reference basis, if the usual rule is not enough for it.
    #[inline]
    pub(crate) fn adapted_mass(&self, part: Part) -> Option<&Vec<f64>> {
        self.adapted.masses.get(&part)
    }

    /// The usual case, which costs a few evaluations of the bounds. Collective.
    fn is_resolved_in_all_cells(&self, space: &Space) -> Result<bool> {
        let is_resolved = self.formulas().all(|(_, formulas)| {
            let density = Density::new(space, formulas);
            space.boxes().runs(|batch| density.is_rough(batch)).is_empty()
        });
        space.comm().all_reduce(is_resolved, |a, b| a && b)
    }

    /// Each formula is integrated to a share of its own integral.
    fn adapt<T>(
        &self,
        space: &Space,
        facets: Option<&[(u32, u8)]>,
        integrate: impl Fn(&Cut) -> Result<Vec<(usize, T)>>,
    ) -> Result<HashMap<Part, T>> {
        let has_rough_formulas = |formulas: &[Formula]| !formulas.iter().all(Formula::is_polynomial);
        let is_wanted = Vec::from_iter(self.formulas().map(|(_, formulas)| has_rough_formulas(formulas)));
        let mut found = HashMap::new();
        if !is_wanted.contains(&true) || facets.is_none() && self.is_resolved_in_all_cells(space)? {
            return Ok(found);
        }
        let all: Vec<Part> = match facets {
            Some(facets) => facets.iter().map(|&(cell, facet)| (cell, Some(facet))).collect(),
            None => (0..space.mesh().cells().slots() as u32).into_par_iter().map(|cell| (cell, None)).collect(),
        };
        let mut parts = vec![Vec::new(); is_wanted.len()];
        if let [only] = &mut parts[..] {
            *only = all;
        } else {
            all.into_iter().for_each(|part| parts[self.piece_number(part.0 as usize)].push(part));
        }
        for (((name, formulas), parts), _) in self.formulas().zip(parts).zip(is_wanted).filter(|entry| entry.1) {
            let tree = PartTree::new(space.mesh(), parts);
            let evaluate = |cell, points: &[Point], values: &mut _| self.evaluate(cell, points, values);
            let cut = Cut::new(space, &tree, (name, formulas), &evaluate)?;
            found.extend(integrate(&cut)?.into_iter().map(|(number, value)| (tree.parts[number], value)));
        }
        Ok(found)
    }
}

/// A scalar or a vector that is to be integrated.
struct Density<'a> {
    components: &'a [Formula],
    /// The most roughness that the rule of a whole cell resolves.
    limit: f64,
    /// 1 for each coordinate that it depends on, and 0 for the others.
    axes: Vector,
    /// Whether the roughness is the largest along an axis, and not their sum. That spares most cuts
    /// of a round spot that is about as wide as a cell, for an error of about 1e-3.
    is_cheap: bool,
}

impl<'a> Density<'a> {
    fn new(space: &Space, components: &'a [Formula]) -> Self {
        let axes = Vector::from_fn(|axis, _| f64::from(components.iter().any(|own| own.depends_on(axis))));
        Self {
            components,
            limit: (space.degree(Integrand::Load) / 2 + 1) as f64,
            axes,
            is_cheap: space.has_cheap_loads(),
        }
    }

    fn bounds(&self, batch: &Batch) -> impl Iterator<Item = Bounds> {
        let ([x, y, z], [dx, dy, dz]) = (batch.region, batch.cell);
        let region = [x, y, z, Interval::point(0.0)];
        self.components.iter().map(move |component| {
            let mut bounds = component.bounds(&region, [dx, dy, dz, 0.0]);
            if self.is_cheap && bounds.roughness > LEAST_LIMIT && bounds.roughness.is_finite() {
                let sides = [[dx, 0.0, 0.0, 0.0], [0.0, dy, 0.0, 0.0], [0.0, 0.0, dz, 0.0]];
                bounds.roughness =
                    sides.map(|side| component.bounds(&region, side).roughness).into_iter().fold(0.0, f64::max);
            }
            bounds
        })
    }

    fn is_rough(&self, batch: &Batch) -> bool {
        self.bounds(batch).any(|bounds| bounds.roughness > self.limit)
    }

    /// The size of its largest component at each point, or zero where that is not finite.
    fn sizes(&self, points: &[Point]) -> impl Iterator<Item = f64> + use<> {
        let mut values = vec![[0.0; 3]; points.len()];
        for (k, component) in self.components.iter().enumerate() {
            component.at_each(points, k, &mut values);
        }
        values.into_iter().map(|value| Vector::from(value).amax()).map(|size| if size.is_finite() { size } else { 0.0 })
    }
}

/// Sets its last argument to the values of data at some points of a cell.
type EvaluateIn<'a> = dyn Fn(usize, &[Point], &mut Vec<Point>) -> Result<()> + Sync + 'a;

/// The parts of a tree in which one formula is rough, cut into pieces.
struct Cut<'a> {
    space: &'a Space,
    tree: &'a PartTree,
    evaluate: &'a EvaluateIn<'a>,
    /// That of the rule for a load.
    degree: usize,
    pieces: Vec<Piece>,
}

impl<'a> Cut<'a> {
    /// Refuses what cannot be integrated. Collective.
    fn new(
        space: &'a Space,
        tree: &'a PartTree,
        (name, components): (&str, &[Formula]),
        evaluate: &'a EvaluateIn<'a>,
    ) -> Result<Self> {
        let degree = space.degree(Integrand::Load);
        let mut cut = Self { space, tree, evaluate, degree, pieces: Vec::new() };
        // A user who asks for a rule that is not even exact for the mass matrix gets just that.
        if degree < 2 * space.order() {
            return Ok(cut);
        }
        let Pieces { list, size, is_certain } = bisect(space, tree, &Density::new(space, components))?;
        cut.pieces = list;
        if !is_certain {
            let (coarse, fine) = (cut.integral(points(space) - 1)?, cut.integral(points(space))?);
            ensure_input!(
                (fine - coarse).amax() <= AGREEMENT * size.max(fine.amax()),
                "{name} has details that are too fine to be integrated on this mesh; refine the mesh there, or give \
                 them a part of their own, or spread them wider"
            );
        }
        Ok(cut)
    }

    /// The number of each part, with what `finish` makes of the weights of a grid in it.
    fn each<T: Send>(
        &self,
        grid: &GaussGrid,
        finish: impl Fn(Part, &Patch, Vec<Vector>) -> T + Sync,
    ) -> Result<Vec<(usize, T)>> {
        let groups = Vec::from_iter(self.pieces.chunk_by(|a, b| a.number == b.number));
        in_order(groups.into_par_iter().map(|pieces| {
            let (number, part) = (pieces[0].number, self.tree.parts[pieces[0].number]);
            let patch = Patch::new(self.space.mesh(), part);
            let evaluate: &Evaluate = &|points, values| (self.evaluate)(part.0 as usize, points, values);
            Ok((number, finish(part, &patch, grid.weights(&patch, pieces, evaluate)?)))
        }))
    }

    /// The integral over the pieces of all ranks, with this many points along each axis of each.
    fn integral(&self, points: usize) -> Result<Vector> {
        let owned = |part, _: &Patch, weights: Vec<Vector>| weights[0] * f64::from(is_owned(self.space, part));
        let sum: Vector = self.each(&GaussGrid::new(0, points), owned)?.iter().map(|(_, integral)| integral).sum();
        let add = |a: Point, b: Point| (Vector::from(a) + Vector::from(b)).into();
        self.space.comm().all_reduce(sum.into(), add).map(Vector::from)
    }

    /// For each part, the samples with which the rule of a load gives the integrals of the pieces.
    fn samples(&self) -> Result<Vec<(usize, Vec<Point>)>> {
        let (space, degree) = (self.space, self.degree);
        if self.pieces.is_empty() {
            return Ok(Vec::new());
        }
        let (grid, projections) = (GaussGrid::new(space.order(), points(space)), Shape::ALL.map(|_| OnceLock::new()));
        self.each(&grid, |(cell, facet), patch, weights| {
            let shape = patch.shape;
            let projection = projections[shape as usize].get_or_init(|| grid.projection(shape, space.order(), degree));
            let table = space.cell(cell as usize).element.table(facet.map(usize::from), degree);
            let samples = table.points.iter().zip(projection.row_iter()).map(|(at, row)| {
                let projected: Vector = row.iter().zip(&weights).map(|(&factor, weight)| weight * factor).sum();
                Point::from(projected / patch.stretch(at))
            });
            samples.collect()
        })
    }

    /// For each part, the mass matrix of its cell's basis, which is symmetric to the last bit.
    fn masses(&self) -> Result<Vec<(usize, Vec<f64>)>> {
        let grid = GaussGrid::new(2 * self.space.order(), points(self.space));
        self.each(&grid, |(cell, facet), patch, weights| {
            let element = self.space.cell(cell as usize).element;
            let points = Vec::from_iter(grid.points(patch.shape).into_iter().map(|at| patch.in_cell(at)));
            let (basis, n) = (basis_matrix(element, &points), element.len());
            let dofs = facet.map_or_else(|| (0..n).collect(), |facet| element.facet_dofs[usize::from(facet)].clone());
            let mut matrix = vec![0.0; n * n];
            for &i in &dofs {
                for &j in &dofs {
                    let terms =
                        weights.iter().enumerate().map(|(k, weight)| weight.x * (basis[(k, i)] * basis[(k, j)]));
                    matrix[i * n + j] = terms.sum();
                }
            }
            matrix
        })
    }
}
