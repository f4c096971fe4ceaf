//! The constants and rigid motions that nothing in a problem determines.

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Norm, Vector};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::cells::Points;
use super::integrand::Integrand;
use super::kernel::{Kernel, Measure};
use super::{Assembler, State, Subdomain};
use crate::element::{Family, Operator};
use crate::formula::graph::Graph;
use crate::formula::input::Input;
use crate::geometry::{self, CellMap};
use crate::space::Essential;
use crate::{Floating, Space};

/// Each costs a product in every iteration.
const MAX_VECTORS: usize = 64;
/// A vector is null if its image is this much smaller than that of noise.
const ROUND_OFF: f64 = 1e-9;

impl Assembler {
    /// A basis of those that the Jacobian maps to zero, each with its field.
    ///
    /// A connected part of the mesh has candidates if no term there has the field's own value. They are the motions
    /// that vanish on its fixed unknowns. A product then tells whether another field's equations hold them, as those of
    /// the velocity hold the pressure at an outlet.
    pub fn null_vectors(&self, state: State) -> Result<Vec<(usize, Vector)>> {
        let mut found = Vec::new();
        for field in (0..self.restrictions.len()).filter(|&field| !self.structure.fields[field].has_potentials) {
            let Some(is_anchored) = self.anchors(field)? else { continue };
            let motions = self.motions(field, &is_anchored)?;
            let mut free = Vec::new();
            let is_held = self.language.form.held.contains(&self.structure.fields[field].name);
            for (part, weights) in &motions.free {
                if is_held && free.first().is_some_and(|(first, _)| first != part) {
                    break;
                }
                if let Some(vector) = self.null_vector(field, &motions, &[(*part, weights.clone())], state)? {
                    found.push((field, vector));
                    free.push((*part, weights));
                }
                ensure_input!(
                    found.len() <= MAX_VECTORS,
                    "nothing determines more than {MAX_VECTORS} constants and rigid motions of `{}`; give a value on \
                     each part of the mesh",
                    self.structure.fields[field].name
                );
            }
            if let (true, Some(&(part, _))) = (is_held, free.first()) {
                let (point, free) =
                    self.described(field, &motions, part, free.into_iter().map(|(_, weights)| weights))?;
                return Err(Error::Input(format!(
                    "the part of the mesh around {point} is not held: nothing keeps `{}` from {free}; give it a value \
                     or a support that does",
                    self.structure.fields[field].name
                )));
            }
            if is_held && motions.count > motions.copies {
                self.ensure_no_hinge(field, motions, &is_anchored, state)?;
            }
        }
        Ok(found)
    }

    /// Whether a field in H1 has a connected part that no value fixes, and terms that may hold it instead: a mass, a
    /// film, a spring or a contact. Collective.
    pub fn is_held_by_terms(&self, field: usize) -> Result<bool> {
        let has_terms = self.contacts[field].is_some() || self.anchoring(field).next().is_some();
        let has_terms = self.layout().comm().all_reduce(has_terms, |a, b| a || b)?;
        if !has_terms || !self.structure.fields[field].is_continuous {
            return Ok(false);
        }
        for essential in &self.restrictions[field].constraints.essential {
            if Floating::unfixed(essential)?.parts() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The vector in which some parts move with their weights, if the Jacobian maps that to zero. Collective.
    pub(super) fn null_vector(
        &self,
        field: usize,
        motions: &Motions,
        parts: &[(usize, DVector<f64>)],
        state: State,
    ) -> Result<Option<Vector>> {
        let mut values = vec![0.0; self.layout().owned_len()];
        for (part, weights) in parts {
            motions.fill(*part, weights, &mut values[self.restrictions[field].range.clone()]);
        }
        let vector = self.device().upload(&values)?.weighed(self.mask())?;
        let image = |x: &Vector| self.product(state, x)?.weighed(self.mask())?.norm(Norm::Max, self.layout().comm());
        let is_null = image(&vector)? <= ROUND_OFF * image(&vector.weighed(&self.noise()?)?)?;
        Ok(is_null.then_some(vector))
    }

    /// A point in one part and its `free` motions, in words. Collective.
    pub(super) fn described<'a>(
        &self,
        field: usize,
        motions: &Motions,
        part: usize,
        free: impl Iterator<Item = &'a DVector<f64>>,
    ) -> Result<(String, String)> {
        let (mesh, range) = (&self.cells.mesh, &self.structure.fields[field].range);
        let nodes = 0..motions.space.layout().owned_len();
        let node = nodes.into_par_iter().find_first(|&node| motions.place(node).is_some_and(|own| own.0 == part));
        let point = node.map(|node| self.place_of(range.start + node * motions.copies).1);
        let (point, &Motions { middle, size, .. }) =
            (mesh.comm().all_reduce(point, Option::or)?.unwrap_or_default(), motions);
        let shown = |vector: geometry::Vector, scale: f64| {
            let rounded = |&entry: &f64| {
                if entry.abs() < 1e-6 * scale { 0.0 } else { format!("{entry:.3e}").parse().unwrap_or(entry) }
            };
            format!(
                "({})",
                Vec::from_iter(vector.iter().take(mesh.space_dimension()).map(|own| rounded(own).to_string()))
                    .join(", ")
            )
        };
        let named = free.map(|weights| {
            let weight = |k: usize| weights.get(k).copied().unwrap_or(0.0);
            let shift = geometry::Vector::from_fn(|k, _| if k < motions.copies { weight(k) } else { 0.0 });
            let turn = geometry::Vector::from_fn(|k, _| weight(motions.copies + 2 - k));
            let through = shown(middle + turn.cross(&shift) * (size / turn.norm_squared()), size);
            match motions.copies {
                1 => "a change of its level".into(),
                _ if turn.norm() < 1e-6 => format!("a translation along {}", shown(shift.normalize(), 1.0)),
                2 => format!("a rotation about the point {through}"),
                _ => format!("a rotation about the axis along {} through {through}", shown(turn.normalize(), 1.0)),
            }
        });
        Ok((shown(point.into(), size), Vec::from_iter(named).join(", or ")))
    }

    /// The same random numbers at each call, for all unknowns.
    pub fn noise(&self) -> Result<Vector> {
        Vector::random(self.device(), self.layout().owned().start, self.layout().owned_len())
    }

    /// `∫ u · v` for the function `u` of a vector, and each basis function `v` of one field. The other fields get
    /// zeros.
    pub fn mass_product(&self, field: usize, u: &Vector) -> Result<Vector> {
        let mut graph = Graph::default();
        let entries =
            self.diagonal(field, Operator::Value).map(|(test, trial)| ((test, None), graph.input(Input::Field(trial))));
        let entries = entries.collect();
        let kernel = Kernel::of_entries((&self.language, &"".into()), graph, &entries, Measure::Cell)?;
        let (restriction, at) = (&self.restrictions[field], self.gather(State::steady(u), Some(u))?);
        let (mut values, mut all) = (self.device().zeros(restriction.cells.len)?, self.device().zeros(u.len())?);
        for sides in self.cells.select(&Subdomain::Mesh)?.by_material.values() {
            self.add_loads(
                field,
                &kernel,
                &self.cells.batches(sides, Points::Quadrature(self.degree))?,
                &at,
                &mut values,
            )?;
        }
        all.copy_from(restriction.range.start, &restriction.scatter(&values)?, 0..restriction.range.len())?;
        Ok(all)
    }

    /// The integrands in which a field's equations have its own value.
    pub(super) fn anchoring(&self, field: usize) -> impl Iterator<Item = &Integrand> {
        self.integrands.iter().filter(move |own| own.block(field, field).any(|(_, trial, _)| trial.is_value()))
    }

    /// For each local cell, whether a term there has the field's own value. `None` if all have. Collective.
    fn anchors(&self, field: usize) -> Result<Option<Vec<bool>>> {
        let (mesh, mut is_anchored) = (&self.cells.mesh, vec![false; self.cells.places.len()]);
        for integrand in self.anchoring(field) {
            integrand.sides.iter().for_each(|side| is_anchored[side.cell as usize] = true);
        }
        if mesh.comm().all_reduce(!is_anchored.contains(&false), |a, b| a && b)? {
            return Ok(None);
        }
        is_anchored.extend(mesh.cells().fetch(|cell| is_anchored[cell])?);
        Ok(Some(is_anchored))
    }

    /// Those of the parts that are connected by nodes. Collective.
    fn motions(&self, field: usize, is_anchored: &[bool]) -> Result<Motions<'_>> {
        let (unknown, mesh) = (&self.language.form.fields[field], &self.cells.mesh);
        let (space, copies) = (&unknown.space, unknown.copies);
        let is_lowest = (space.family(), space.order()) == (Family::H1, 1) && !space.is_cut();
        let vertices = if is_lowest { space.clone() } else { Space::h1(mesh, 1)? };
        let floating = Floating::find(&Essential::none(&vertices), |cell| is_anchored[cell])?;
        let is_body = copies > 1 && copies == mesh.space_dimension() && space.family() == Family::H1;
        let turns = is_body && self.structure.fields[field].ignores_rotations && !mesh.is_periodic();
        let bounds = mesh.bounding_box()?;
        let mut motions = Motions {
            space,
            copies,
            count: if turns { 3 * (copies - 1) } else { copies },
            floating,
            middle: bounds.map(|[low, high]| 0.5 * (low + high)).into(),
            size: bounds.iter().map(|[low, high]| high - low).fold(f64::MIN_POSITIVE, f64::max),
            free: Vec::new(),
        };
        for (part, gram) in self.supports(field, &motions)?.into_iter().enumerate() {
            motions.free.extend(null_space(gram).into_iter().map(|weights| (part, weights)));
        }
        Ok(motions)
    }

    /// For each part, the Gram matrix of its motions on the fixed unknowns and the gaps. Those that keep these at zero
    /// are its null vectors. Collective.
    pub(super) fn supports(&self, field: usize, motions: &Motions) -> Result<Vec<DMatrix<f64>>> {
        let (count, copies, constraints) = (motions.count, motions.copies, &self.restrictions[field].constraints);
        let mut grams = vec![0.0; motions.floating.parts() * count * count];
        let fixed = (0..constraints.layout.owned_len()).into_par_iter().filter(|&row| constraints.is_fixed(row));
        let fixed: Vec<_> = fixed.map(|row| (row / copies, geometry::Vector::ith(row % copies, 1.0))).collect();
        for (node, across) in
            fixed.into_iter().chain(constraints.slides.iter().map(|own| (own.place / copies, own.across)))
        {
            let Some((part, point)) = motions.place(node) else { continue };
            let gaps = Vec::from_iter((0..count).map(|motion| across.dot(&motions.value(motion, &point))));
            let gram = grams[part * count * count..][..count * count].iter_mut().enumerate();
            gram.for_each(|(k, entry)| *entry += gaps[k / count] * gaps[k % count]);
        }
        let grams = self.layout().comm().sums(grams)?;
        Ok(grams.chunks(count * count).map(|gram| DMatrix::from_column_slice(count, count, gram)).collect())
    }
}

/// The [plainest] basis of that of a Gram matrix.
pub(super) fn null_space(gram: DMatrix<f64>) -> Vec<DVector<f64>> {
    let eigen = gram.symmetric_eigen();
    let free = (0..eigen.eigenvalues.len()).filter(|&k| eigen.eigenvalues[k] <= 1e-13 * eigen.eigenvalues.max());
    plainest(free.map(|k| eigen.eigenvectors.column(k).into_owned()).collect())
}

/// A basis of the same span by Gauss-Jordan elimination from the last entry to the first, in ascending order of the
/// pivots. So pure translations come first, and motions lie along the axes where they can.
fn plainest(mut rest: Vec<DVector<f64>>) -> Vec<DVector<f64>> {
    let mut basis = Vec::<DVector<f64>>::new();
    for k in (0..rest.first().map_or(0, DVector::len)).rev() {
        let largest = (0..rest.len()).max_by(|&a, &b| rest[a][k].abs().total_cmp(&rest[b][k].abs()));
        let Some(index) = largest.filter(|&index| rest[index][k].abs() > 1e-4) else { continue };
        let pivot = rest.swap_remove(index);
        let pivot = &pivot / pivot[k];
        rest.iter_mut().chain(&mut basis).for_each(|other| *other -= &pivot * other[k]);
        basis.insert(0, pivot);
    }
    basis
}

/// The translations of a field's copies, and perhaps their rotations, in each floating part of the mesh.
pub(super) struct Motions<'a> {
    pub(super) space: &'a Space,
    pub(super) copies: usize,
    pub(super) count: usize,
    pub(super) floating: Floating,
    /// Positions count from the middle of the mesh and in units of its size, so that rotations are as large as
    /// translations.
    middle: geometry::Vector,
    size: f64,
    /// The combinations that no value fixes, each with its part.
    free: Vec<(usize, DVector<f64>)>,
}

impl Motions<'_> {
    /// The part of an owned node, unless that is anchored, and its position if there are rotations.
    fn place(&self, node: usize) -> Option<(usize, geometry::Vector)> {
        let cell = self.space.owning_cell(node as u32);
        let (part, dofs) = (self.floating.part_of(cell)?, self.space.cell(cell));
        if self.count == self.copies {
            return Some((part, geometry::Vector::zeros()));
        }
        let dof = dofs.slots.iter().position(|&slot| slot as usize == node)?;
        Some((part, self.position(cell, dof)))
    }

    /// That of one of a cell's unknowns.
    pub(super) fn position(&self, cell: usize, dof: usize) -> geometry::Vector {
        let dofs = self.space.cell(cell);
        let point = CellMap::of(self.space.mesh(), cell).point(&dofs.element.samples[dofs.node_of(dof)].point);
        (point - self.middle) / self.size
    }

    pub(super) fn value(&self, motion: usize, point: &geometry::Vector) -> geometry::Vector {
        match motion.checked_sub(self.copies) {
            None => geometry::Vector::ith(motion, 1.0),
            Some(k) => geometry::Vector::ith(2 - k, 1.0).cross(point),
        }
    }

    fn fill(&self, part: usize, weights: &DVector<f64>, values: &mut [f64]) {
        values.par_chunks_mut(self.copies).enumerate().for_each(|(node, values)| {
            if let Some((_, point)) = self.place(node).filter(|own| own.0 == part) {
                let terms = weights.iter().enumerate().map(|(motion, &weight)| self.value(motion, &point) * weight);
                values.copy_from_slice(&terms.sum::<geometry::Vector>().as_slice()[..self.copies]);
            }
        });
    }
}
