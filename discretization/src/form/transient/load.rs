//! Time-dependent data in H1, prepared so that a device need only sample a formula and add up the samples.
//! They are for meshes without hanging nodes.

use std::collections::HashMap;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Cpu;
use halogrid_linalg::backend::Memory;
use rayon::prelude::*;

use crate::coefficient::{Data, Expected};
use crate::element::{Operator, Tabulation};
use crate::form::adaptive::{Cut, PartTree};
use crate::form::flow::FlowTest;
use crate::form::surface::normal;
use crate::geometry::{CellMap, Jacobian, Point, cofactors, determinant};
use crate::load::{Function, Shares};
use crate::space::{Integrand, combine};
use crate::{Coefficient, Form, Formula, Space};

/// The parts that a task takes.
const RUN: usize = 1024;

/// A time-dependent vector: a matrix times the weighted samples of a formula.
pub struct Load {
    /// What is sampled.
    pub formula: LoadFormula,
    /// x, y, z and the weight of each sample.
    pub points: Vec<[f64; 4]>,
    /// From the weighted samples to the owned unknowns.
    pub shares: Shares,
    /// For each flow, the (point, factor) with which the weighted samples add to it.
    pub flows: super::Weights,
}

/// The formula of a [`Load`], with adaptive quadrature where its samples could miss something.
pub struct LoadFormula {
    name: String,
    formula: Formula,
    /// `None` if the samples can miss nothing, as with a polynomial or at nodes.
    adaptive: Option<(Quadrature, PartTree)>,
    /// The formula in x, y and z for which `corrections` hold. It stays the same between two switches.
    corrected: Option<Formula>,
    corrections: (Vec<u32>, Vec<f64>),
}

/// The rule of a load, on some cells or facets.
struct Quadrature {
    space: Space,
    degree: usize,
    parts: Vec<QuadraturePart>,
}

/// A cell or one of its facets, with the first of its points.
struct QuadraturePart {
    cell: u32,
    facet: Option<u8>,
    first: u32,
}

impl Form<'_> {
    /// A load on the `free` unknowns for each time-dependent piece of a source or of a natural condition.
    pub(super) fn time_dependent_loads(&self, free: &[f64], tests: &[FlowTest]) -> Result<Vec<Load>> {
        let (space, mesh, mut loads) = (&self.space, self.space.mesh(), Vec::new());
        let sources = self.sources.iter().map(|source| (None, source));
        let terms = sources.chain(self.natural.iter().map(|(boundary, g)| (Some(boundary), g)));
        for (boundary, data) in terms.filter(|(_, data)| data.is_time_dependent()) {
            let places: Vec<_> = match boundary {
                None => (0..mesh.cells().slots() as u32).map(|cell| (cell, None)).collect(),
                Some(on) => mesh.boundary_facets(on)?.into_iter().map(|(cell, facet)| (cell, Some(facet))).collect(),
            };
            let mut formulas = Vec::new();
            let numbers = numbered(space, data, &mut formulas)?;
            for (number, formula) in (1..).zip(formulas) {
                let own = places.iter().filter(|(cell, _)| numbers.constant(*cell as usize) == Some(f64::from(number)));
                loads.push(Load::integrated(space, formula, own.copied(), free, tests)?);
            }
        }
        Ok(loads)
    }

    /// For each time-dependent piece of an essential condition, what puts its values on the unknowns where no
    /// later condition counts.
    pub(super) fn time_dependent_values(&self) -> Result<Vec<Load>> {
        let (space, mut formulas) = (&self.space, Vec::new());
        let mut numbers = vec![0.0; space.halo().slots()];
        for (boundary, fixed) in &self.essential {
            space.sample_boundary(boundary, &numbered(space, fixed.data(), &mut formulas)?, &mut numbers)?;
        }
        let load = |(number, formula)| {
            let (mut points, mut offsets) = (Vec::new(), vec![0]);
            for ([x, y, z], own) in space.nodes().into_iter().zip(&numbers) {
                points.extend((own.round() == f64::from(number)).then_some([x, y, z, 1.0]));
                offsets.push(points.len() as u32);
            }
            let shares = (0..points.len() as u32).map(|point| [point, 0]).collect();
            let shares =
                Shares { offsets: offsets.into(), shares, patterns: vec![0, 1].into(), weights: vec![1.0].into() };
            Load { formula, points, shares, flows: Vec::new() }
        };
        Ok((1..).zip(formulas).map(load).collect())
    }
}

/// Appends the time-dependent pieces of `data` to `formulas`. The result is the number of each there, counted
/// from 1, and 0 in the other pieces.
fn numbered<'a>(space: &Space, data: &Coefficient<'a>, formulas: &mut Vec<LoadFormula>) -> Result<Data<'a>> {
    for piece in data.pieces().into_iter().filter(|piece| piece.is_time_dependent()) {
        ensure_input!(piece.scalar_formula().is_some(), "{} does not fit here; give a scalar", piece.name());
    }
    let numbers = data.map(&mut |piece| {
        let Some(formula) = piece.scalar_formula().filter(Formula::is_time_dependent) else { return 0.0.into() };
        let (name, corrections) = (piece.name().into(), Default::default());
        formulas.push(LoadFormula { name, formula, adaptive: None, corrected: None, corrections });
        (formulas.len() as f64).into()
    });
    numbers.on(space.mesh(), data.name(), Expected::Scalar)
}

impl Load {
    /// ∫ f v over some cells or facets.
    fn integrated(
        space: &Space,
        mut formula: LoadFormula,
        places: impl Iterator<Item = (u32, Option<u8>)>,
        free: &[f64],
        tests: &[FlowTest],
    ) -> Result<Self> {
        let degree = space.degree(Integrand::Load);
        let (mut count, mut unknowns) = (0, 0);
        let parts = Vec::from_iter(places.map(|(cell, facet)| {
            let part = QuadraturePart { cell, facet, first: count as u32 };
            count += part.table(space, degree).points.len();
            unknowns += space.cell(cell as usize).slots.len();
            part
        }));
        ensure_input!(
            count.max(unknowns) < i32::MAX as usize,
            "a time-dependent source has {count} points on one rank; use more ranks"
        );
        space.comm().ensure_memory((40 * count + 8 * unknowns) as f64, "a time-dependent source")?;

        let mut points = Cpu.zeros::<[f64; 4]>(count)?.into_vec()?;
        let mut rest = &mut points[..];
        let runs =
            parts.chunks(RUN).rev().map(|run| (run, rest.split_off_mut(run[0].first as usize..).unwrap_or_default()));
        runs.collect::<Vec<_>>().into_par_iter().for_each(|(run, points)| {
            run.iter().for_each(|part| part.place(space, degree, &mut points[(part.first - run[0].first) as usize..]));
        });
        let shares = shares(space, degree, &parts, free);
        let quadrature = Quadrature { space: space.clone(), degree, parts };
        let flows = tests.iter().map(|test| quadrature.tested(test)).collect();
        if degree > 0 && !formula.formula.is_polynomial_in_space() {
            let tree =
                PartTree::new(space.mesh(), quadrature.parts.iter().map(|part| (part.cell, part.facet)).collect());
            formula.adaptive = Some((quadrature, tree));
        }
        Ok(Self { formula, points, shares, flows })
    }
}

impl QuadraturePart {
    #[inline]
    fn table(&self, space: &Space, degree: usize) -> &'static Tabulation {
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
fn shares(space: &Space, degree: usize, parts: &[QuadraturePart], free: &[f64]) -> Shares {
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
    Shares { offsets: offsets.into(), shares: shares.into(), patterns: patterns.into(), weights: weights.into() }
}

impl Quadrature {
    /// The (point, factor) with which the weighted samples add to a flow.
    fn tested(&self, test: &FlowTest) -> Vec<(u32, f64)> {
        let found = self.parts.par_iter().filter_map(|part| {
            Some((part, part.facet.map_or_else(|| test.in_cell(part.cell), |facet| test.on_facet(part.cell, facet))?))
        });
        let terms = found.flat_map_iter(|(part, test)| {
            let (dofs, mut values) = (self.space.cell(part.cell as usize), Vec::new());
            let reference =
                (0..test.len()).map(|dof| combine(&dofs.transformation(dof).coefficient, |other| test[other]));
            let basis = dofs.element.basis_in(part.table(&self.space, self.degree), Operator::Value);
            basis.combine(&Vec::from_iter(reference), &mut values);
            (part.first..).zip(values)
        });
        terms.collect()
    }

    /// The (point, weighted sample) where a formula in x, y and z needs adaptive quadrature. Collective.
    fn adapted_samples(&self, tree: &PartTree, name: &str, formula: &Formula) -> Result<Vec<(u32, f64)>> {
        let evaluate = |_, points: &[Point], values: &mut Vec<Point>| {
            values.resize(points.len(), [0.0; 3]);
            formula.at_each(points, 0, values);
            Ok(())
        };
        let cut = Cut::new(&self.space, tree, (name, std::slice::from_ref(formula)), &evaluate)?;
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

impl LoadFormula {
    /// The formula at a time, for a device to sample.
    pub fn at_time(&self, time: f64) -> impl Function {
        self.formula.snapshot(time)
    }

    /// The points whose samples could miss something at a time, and the samples to take in their place. Collective.
    pub fn corrections(&mut self, time: f64) -> Result<&(Vec<u32>, Vec<f64>)> {
        if let Some((quadrature, tree)) = &self.adaptive {
            let formula = self.formula.at_time(time);
            if self.corrected.as_ref() != Some(&formula) {
                let name = format!("{}, at t = {time},", self.name);
                self.corrections = quadrature.adapted_samples(tree, &name, &formula)?.into_iter().unzip();
                self.corrected = Some(formula);
            }
        }
        Ok(&self.corrections)
    }
}
