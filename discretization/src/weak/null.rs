//! The constants and rigid motions that nothing in a problem determines.

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Norm, Vector};
use nalgebra::{DMatrix, DVector};

use super::cells::Points;
use super::kernel::{Kernel, Measure};
use super::{Assembler, State, Subdomain};
use crate::element::{Family, Operator};
use crate::formula::graph::Graph;
use crate::formula::input::Input;
use crate::geometry::{self, Point};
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
        let (comm, mut found) = (self.layout().comm(), Vec::new());
        let noise = self.noise()?;
        let image = |x: &Vector| self.product(state, x)?.weighed(self.mask())?.norm(Norm::Max, comm);
        for field in (0..self.restrictions.len()).filter(|&field| !self.structure.fields[field].has_potentials) {
            let motions = self.motions(field)?;
            for (part, weights) in &motions.free {
                let mut values = vec![0.0; self.layout().owned_len()];
                motions.fill(*part, weights, &mut values[self.restrictions[field].range.clone()]);
                let vector = self.device().upload(&values)?.weighed(self.mask())?;
                if image(&vector)? <= ROUND_OFF * image(&vector.weighed(&noise)?)? {
                    found.push((field, vector));
                }
                ensure_input!(
                    found.len() <= MAX_VECTORS,
                    "nothing determines more than {MAX_VECTORS} constants and rigid motions of `{}`; give a value on \
                     each part of the mesh",
                    self.structure.fields[field].name
                );
            }
        }
        Ok(found)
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
        all.copy_from(restriction.range.start, &self.scattered(field, &values)?, 0..restriction.range.len())?;
        Ok(all)
    }

    fn motions(&self, field: usize) -> Result<Motions> {
        let (unknown, mesh) = (&self.language.form.fields[field], &self.cells.mesh);
        let (space, copies) = (&unknown.space, unknown.copies);
        let mut is_anchored = vec![false; self.cells.places.len()];
        for integrand in
            self.integrands.iter().filter(|own| own.block(field, field).any(|(_, trial, _)| trial.is_value()))
        {
            integrand.sides.iter().for_each(|side| is_anchored[side.cell as usize] = true);
        }
        let mut motions = Motions { copies, count: copies, parts: Vec::new(), points: Vec::new(), free: Vec::new() };
        if mesh.comm().all_reduce(!is_anchored.contains(&false), |a, b| a && b)? {
            return Ok(motions);
        }
        is_anchored.extend(mesh.cells().fetch(|cell| is_anchored[cell])?);
        let vertices =
            if (space.family(), space.order()) == (Family::H1, 1) { space.clone() } else { Space::h1(mesh, 1)? };
        let floating = Floating::find(&Essential::none(&vertices), |cell| is_anchored[cell])?;
        let cells = 0..self.cells.places.len();
        motions.parts = cells
            .flat_map(|cell| space.dofs_owned_by(cell).map(move |_| cell))
            .map(|cell| floating.part_of(cell))
            .collect();
        let is_body = copies > 1 && copies == mesh.space_dimension() && space.family() == Family::H1;
        if is_body && self.structure.fields[field].ignores_rotations && !mesh.is_periodic() {
            (motions.count, motions.points) = (3 * (copies - 1), space.centred_nodes()?);
        }

        // The motions that vanish on the fixed unknowns are the null vectors of their Gram matrix there.
        let (count, essential) = (motions.count, &self.restrictions[field].essential);
        let mut grams = vec![0.0; floating.parts() * count * count];
        for row in (0..motions.parts.len() * copies).filter(|row| essential[row % copies].is_fixed[row / copies]) {
            let Some(part) = motions.parts[row / copies] else { continue };
            let gram = grams[part * count * count..][..count * count].iter_mut().enumerate();
            gram.for_each(|(k, entry)| *entry += motions.value(row, k / count) * motions.value(row, k % count));
        }
        for (part, gram) in mesh.comm().sums(grams)?.chunks(count * count).enumerate() {
            let eigen = DMatrix::from_column_slice(count, count, gram).symmetric_eigen();
            let free = (0..count).filter(|&k| eigen.eigenvalues[k] <= 1e-13 * eigen.eigenvalues.max());
            motions.free.extend(free.map(|k| (part, eigen.eigenvectors.column(k).into_owned())));
        }
        Ok(motions)
    }
}

/// The translations of a field's copies, and perhaps their rotations, in each floating part of the mesh.
struct Motions {
    copies: usize,
    count: usize,
    /// The part and, for rotations, the position of each owned unknown of the space.
    parts: Vec<Option<usize>>,
    points: Vec<Point>,
    /// The combinations that no value fixes, each with its part.
    free: Vec<(usize, DVector<f64>)>,
}

impl Motions {
    fn value(&self, row: usize, motion: usize) -> f64 {
        let (node, copy) = (row / self.copies, row % self.copies);
        match motion.checked_sub(self.copies) {
            None => f64::from(motion == copy),
            Some(k) => geometry::Vector::ith(2 - k, 1.0).cross(&geometry::Vector::from(self.points[node]))[copy],
        }
    }

    fn fill(&self, part: usize, weights: &DVector<f64>, values: &mut [f64]) {
        for (row, value) in values.iter_mut().enumerate().filter(|(row, _)| self.parts[row / self.copies] == Some(part))
        {
            *value = weights.iter().enumerate().map(|(motion, weight)| weight * self.value(row, motion)).sum();
        }
    }
}
