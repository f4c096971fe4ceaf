//! Loads in H1 whose data change in time: all that is left to do is to sample the data and to add.
//! They are for meshes without hanging nodes.

use std::collections::HashMap;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Cpu;
use halogrid_linalg::backend::Memory;
use halogrid_linalg::load::Shares;
use halogrid_mesh::{Boundary, Region};
use rayon::prelude::*;

use super::adaptive::{Cut, Tree};
use super::surface::normal;
use super::{FlowTest, Form};
use crate::coefficient::Expected;
use crate::element::{Operator, Table};
use crate::geometry::{CellMap, Jacobian, Point, cofactors, determinant};
use crate::space::{Essential, Integrand, combine};
use crate::{Coefficient, Formula, Space};

/// The parts that a task takes.
const RUN: usize = 1024;

/// Weighted points, and the matrix that takes samples there to the owned, free unknowns.
pub struct Load {
    space: Space,
    degree: usize,
    parts: Vec<Part>,
    points: Vec<[f64; 4]>,
    shares: Shares<Cpu>,
}

/// Finds the samples of a [`Load`] that could miss something, and those to take in their place.
pub struct Resampler {
    space: Space,
    degree: usize,
    parts: Vec<Part>,
    tree: Tree,
}

/// A cell or one of its facets, with the first of its points.
struct Part {
    cell: u32,
    facet: Option<u8>,
    first: u32,
}

#[doc(hidden)]
impl Form<'_> {
    /// For each owned unknown, 0 if it is fixed or hangs, and else 1.
    pub fn free_unknowns(&self) -> Result<Vec<f64>> {
        let essential = Essential::new(&self.space, &self.essential_boundaries())?;
        let is_free = |slot: usize| !essential.is_fixed[slot] && self.space.masters(slot).is_empty();
        Ok((0..self.space.layout().owned_len()).map(|slot| f64::from(is_free(slot))).collect())
    }

    /// The same form with no unknown fixed.
    pub fn without_essential(self) -> Self {
        Self { essential: Vec::new(), ..self }
    }

    /// The same form with no sources and no natural terms.
    pub fn without_loads(self) -> Self {
        Self { sources: Vec::new(), natural: Vec::new(), ..self }
    }

    /// For each owned unknown that is fixed, its value.
    pub fn boundary_values(&self) -> Result<Vec<f64>> {
        let (_, mut values) = self.essential_values()?;
        values.truncate(self.space.layout().owned_len());
        Ok(values)
    }

    /// The load of a source in a region, or else in the whole mesh, outside of some others.
    pub fn source_load(&self, region: Option<&Region>, others: &[Region]) -> Result<Load> {
        let mesh = self.space.mesh();
        let mut is_inside =
            region.map_or_else(|| Ok(vec![true; mesh.cells().slots()]), |r| mesh.cells_of(r.clone()))?;
        for other in others {
            is_inside.iter_mut().zip(mesh.cells_of(other.clone())?).for_each(|(inside, taken)| *inside &= !taken);
        }
        self.load((0..).zip(is_inside).filter_map(|(cell, is_inside)| is_inside.then_some((cell, None))))
    }

    /// The load of a natural condition.
    pub fn natural_load(&self, boundary: &Boundary) -> Result<Load> {
        self.load(self.space.mesh().boundary_facets(boundary)?.into_iter().map(|(cell, facet)| (cell, Some(facet))))
    }

    /// What puts the values of one of its essential conditions, counted from 0, on the unknowns
    /// where no later one counts.
    pub fn value_load(&self, index: usize) -> Result<Load> {
        let (space, mut winners) = (&self.space, vec![-1.0; self.space.halo().slots()]);
        for (own, boundary) in self.essential_boundaries().iter().enumerate() {
            let own = Coefficient::from(own as f64).on(space.mesh(), "an index", Expected::Scalar)?;
            space.sample_boundary(boundary, &own, &mut winners)?;
        }
        let (mut points, mut offsets) = (Vec::new(), vec![0]);
        for ([x, y, z], winner) in space.nodes().into_iter().zip(winners) {
            points.extend((winner.round() == index as f64).then_some([x, y, z, 1.0]));
            offsets.push(points.len() as u32);
        }
        let shares = (0..points.len() as u32).map(|point| [point, 0]).collect();
        let shares = Shares { offsets, shares, patterns: vec![0, 1], weights: vec![1.0] };
        Ok(Load { space: space.clone(), degree: 0, parts: Vec::new(), points, shares })
    }

    fn load(&self, places: impl Iterator<Item = (u32, Option<u8>)>) -> Result<Load> {
        let (space, degree) = (&self.space, self.space.degree(Integrand::Load));
        let (mut count, mut unknowns) = (0, 0);
        let parts = Vec::from_iter(places.map(|(cell, facet)| {
            let part = Part { cell, facet, first: count as u32 };
            count += part.table(space, degree).points.len();
            unknowns += space.cell(cell as usize).slots.len();
            part
        }));
        ensure_input!(
            count.max(unknowns) < i32::MAX as usize,
            "a moving source has {count} points on one rank; use more ranks"
        );
        space.comm().ensure_memory((40 * count + 8 * unknowns) as f64, "a source that moves")?;

        let mut points = Cpu.zeros::<[f64; 4]>(count)?;
        let mut rest = &mut points[..];
        let runs =
            parts.chunks(RUN).rev().map(|run| (run, rest.split_off_mut(run[0].first as usize..).unwrap_or_default()));
        runs.collect::<Vec<_>>().into_par_iter().for_each(|(run, points)| {
            run.iter().for_each(|part| part.place(space, degree, &mut points[(part.first - run[0].first) as usize..]));
        });
        let shares = shares(space, degree, &parts, &self.free_unknowns()?);
        Ok(Load { space: space.clone(), degree, parts, points, shares })
    }
}

impl Part {
    #[inline]
    fn table(&self, space: &Space, degree: usize) -> &'static Table {
        space.cell(self.cell as usize).element.table(self.facet.map(usize::from), degree)
    }

    fn place(&self, space: &Space, degree: usize, points: &mut [[f64; 4]]) {
        let (table, map) = (self.table(space, degree), CellMap::of(space.mesh(), self.cell as usize));
        let normal = self.facet.map(|facet| normal(space.mesh().shape(self.cell as usize), facet.into()));
        let measure =
            |jacobian: &Jacobian| normal.map_or_else(|| determinant(jacobian), |n| (cofactors(jacobian) * n).norm());
        map.for_each_point(&table.points, measure, |q, measure| {
            points[q] = map.point(&table.points[q]).push(table.weights[q] * measure).into();
        });
    }
}

/// Sorts the parts' unknowns by row. The patterns are the reference functions in each table.
fn shares(space: &Space, degree: usize, parts: &[Part], free: &[f64]) -> Shares<Cpu> {
    let is_row = |slot: u32| free.get(slot as usize) == Some(&1.0);
    let mut offsets = vec![0; free.len() + 1];
    let slots = parts.iter().flat_map(|part| space.cell(part.cell as usize).slots);
    slots.filter(|&&slot| is_row(slot)).for_each(|&slot| offsets[slot as usize + 1] += 1);
    let total = offsets.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));

    let (mut shares, mut patterns, mut weights) = (vec![[0; 2]; total as usize], vec![0], Vec::new());
    let mut known = HashMap::new();
    for run in parts.chunk_by(|a, b| std::ptr::eq(a.table(space, degree), b.table(space, degree))) {
        let (element, table) = (space.cell(run[0].cell as usize).element, run[0].table(space, degree));
        let first = *known.entry((element.shape, run[0].facet)).or_insert_with(|| {
            for (dof, function) in element.basis_in(table, Operator::Value).functions().enumerate() {
                // On a facet the other functions are round-off, which a huge film would blow up.
                let is_zero = run[0].facet.is_some_and(|facet| !element.facet_dofs[usize::from(facet)].contains(&dof));
                weights.extend(function.iter().map(|&value| if is_zero { 0.0 } else { value }));
                patterns.push(weights.len() as u32);
            }
            patterns.len() - 1 - element.len()
        });
        for part in run {
            let dofs = space.cell(part.cell as usize);
            for (dof, &slot) in dofs.slots.iter().enumerate().filter(|&(_, &slot)| is_row(slot)) {
                let next = &mut offsets[slot as usize + 1];
                shares[*next as usize] = [part.first, (first + dofs.node_of(dof)) as u32];
                *next += 1;
            }
        }
    }
    Shares { offsets, shares, patterns, weights }
}

impl Load {
    /// x, y, z and the weight.
    pub fn points(&self) -> &[[f64; 4]] {
        &self.points
    }

    /// From the weighted samples to the load.
    pub fn shares(&self) -> &Shares<Cpu> {
        &self.shares
    }

    /// The (point, factor) with which the weighted samples add to a flow.
    pub fn tested(&self, test: &FlowTest) -> Vec<(u32, f64)> {
        let found = self.parts.par_iter().filter_map(|part| {
            Some((part, part.facet.map_or_else(|| test.in_cell(part.cell), |facet| test.on_facet(part.cell, facet))?))
        });
        let terms = found.flat_map_iter(|(part, test)| {
            let (dofs, mut values) = (self.space.cell(part.cell as usize), Vec::new());
            let unturned = (0..test.len()).map(|dof| combine(&dofs.turn(dof).coefficient, |other| test[other]));
            let basis = dofs.element.basis_in(part.table(&self.space, self.degree), Operator::Value);
            basis.combine(&Vec::from_iter(unturned), &mut values);
            (part.first..).zip(values)
        });
        terms.collect()
    }

    /// `None` if samples of `formula` can miss nothing, as with a polynomial or at nodes.
    pub fn resampler(self, formula: &Formula) -> Option<Resampler> {
        let Self { space, degree, parts, .. } = self;
        if degree == 0 || formula.is_polynomial_in_space() {
            return None;
        }
        let tree = Tree::new(space.mesh(), parts.par_iter().map(|part| (part.cell, part.facet)).collect());
        Some(Resampler { space, degree, parts, tree })
    }
}

impl Resampler {
    /// The (point, weighted sample) for a formula in x, y and z that messages call `name`. Collective.
    pub fn samples(&self, name: &str, formula: &Formula) -> Result<Vec<(u32, f64)>> {
        let evaluate = |_, points: &[Point], values: &mut Vec<Point>| {
            values.resize(points.len(), [0.0; 3]);
            formula.at_each(points, 0, values);
            Ok(())
        };
        let cut = Cut::new(&self.space, &self.tree, (name, std::slice::from_ref(formula)), &evaluate)?;
        let mut weighted = Vec::new();
        for (number, samples) in cut.samples()? {
            let (part, mut points) = (&self.parts[number], vec![[0.0; 4]; samples.len()]);
            part.place(&self.space, self.degree, &mut points);
            let values = points.iter().zip(samples).map(|(&[.., weight], sample)| weight * sample[0]);
            weighted.extend((part.first..).zip(values));
        }
        Ok(weighted)
    }
}
