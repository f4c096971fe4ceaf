//! What holds a field: the residual in the rows of its essential values, its ties and its strong films.
//!
//! A film h (u − u∞) on a boundary is *strong* if it all but fixes u. Then u − u∞ is round-off, and the term tells
//! nothing of its flow. So that flow is the residual of all other terms, as it is for a fixed value.

use std::collections::{HashMap, HashSet};

use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_mesh::Boundary;

use super::assembler::Gathered;
use super::constraints::Tying;
use super::interface::{FacetSums, Weight};
use super::kernel::{Kernel, Measure};
use super::preconditioner::mean_diagonal;
use super::{Assembler, State, Subdomain};
use crate::element::Family;
use crate::form::surface::area;
use crate::formula::input::Input;

/// A film is strong from this Biot number of the cells on. Its own term would lose half of the flow's digits.
const STRONG: f64 = 1e8;

/// Pairs of a field and an integrand that is left out of its equations.
pub(super) type LeftOut = HashSet<(usize, usize)>;

/// The flow out through a boundary with a strong film.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FilmFlow {
    /// The name of the field.
    pub field: String,
    /// As the form was given it.
    pub boundary: Boundary,
    /// It stands for all terms of the field's equation on that boundary.
    pub flow: f64,
}

/// The boundaries on which the equation of a scalar has its own value.
pub(super) struct Films {
    field: usize,
    boundaries: Vec<Boundary>,
    /// The sides of each on all ranks, and the sums of their Biot numbers.
    counts: Vec<f64>,
    biot_numbers: Vec<FacetSums>,
}

impl Assembler {
    /// For each of the form's essential values in turn, the sum of the residual over the unknowns that it fixes: one
    /// for each component of a field in H1, and none for any other. In elasticity it is the force of the support. The
    /// forces of the boundaries that slide follow. `step` is as for [`Assembler::interface_flows`]. Collective.
    pub fn reactions(&self, state: State, step: Option<(State, &Vector)>) -> Result<Vec<Vec<f64>>> {
        let residual = self.residual_beside(&self.strong_films(state)?, state, step)?;
        let mut reactions = self.of_values(&residual, &mut vec![false; residual.len()])?;
        reactions.extend(self.of_slides(&residual));
        let add = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        self.layout().comm().all_reduce(reactions, |a, b| a.into_iter().zip(b).map(|(a, b)| add(a, b)).collect())
    }

    /// The flows of the films that are so strong that their own terms are round-off. Where they meet a value, the
    /// shared unknowns count in its reaction. Collective.
    pub fn film_flows(&self, state: State, step: Option<(State, &Vector)>) -> Result<Vec<FilmFlow>> {
        let films = self.strong_films(state)?;
        if films.is_empty() {
            return Ok(Vec::new());
        }
        let residual = self.residual_beside(&films, state, step)?;
        let mut is_counted = vec![false; residual.len()];
        self.of_values(&residual, &mut is_counted)?;
        let sums =
            films.iter().map(|&(field, boundary)| self.sums_on(boundary, field, &[0], &residual, &mut is_counted));
        let sums = self.layout().comm().sums(sums.collect::<Result<Vec<_>>>()?.concat())?;
        let flow = |((field, boundary), sum): ((usize, &Boundary), f64)| FilmFlow {
            field: self.structure.fields[field].name.clone(),
            boundary: boundary.clone(),
            flow: -sum,
        };
        Ok(films.into_iter().zip(sums).map(flow).collect())
    }

    /// This rank's part of the residual without the terms on the boundaries of some `films`.
    fn residual_beside(
        &self,
        films: &[(usize, &Boundary)],
        state: State,
        step: Option<(State, &Vector)>,
    ) -> Result<Vec<f64>> {
        let (films, mut left_out) = (HashSet::<_>::from_iter(films.iter().copied()), LeftOut::new());
        for (number, integrand) in self.integrands.iter().enumerate() {
            if let Subdomain::Boundary(boundary) = &integrand.over {
                let fields = (0..self.restrictions.len()).filter(|&field| films.contains(&(field, boundary)));
                left_out.extend(fields.map(|field| (field, number)));
            }
        }
        let mut residual = self.residual_without(step.map_or(state, |(before, _)| before), &left_out)?;
        if let Some((before, step)) = step {
            residual.axpby(1.0, &self.product_without(before, step, &left_out)?, 1.0)?;
        }
        residual.into_vec()
    }

    /// This rank's shares of the reactions of the essential values. The later one gets the unknowns that two share.
    fn of_values(&self, residual: &[f64], is_counted: &mut [bool]) -> Result<Vec<Vec<f64>>> {
        let mut reactions = Vec::new();
        for (boundary, all) in self.conditions.iter().rev() {
            let (field, copies) = (all[0].field, Vec::from_iter(all.iter().map(|own| own.copy)));
            let sums = self.sums_on(boundary, field, &copies, residual, is_counted)?;
            let is_h1 = self.language.form.fields[field].space.family() == Family::H1;
            reactions.push(if is_h1 { sums } else { Vec::new() });
        }
        reactions.reverse();
        Ok(reactions)
    }

    /// For each copy of a field, the sum over its owned unknowns on a boundary that have not been counted yet. It is
    /// zero but for the `copies`.
    fn sums_on(
        &self,
        boundary: &Boundary,
        field: usize,
        copies: &[usize],
        residual: &[f64],
        is_counted: &mut [bool],
    ) -> Result<Vec<f64>> {
        let (unknown, range) = (&self.language.form.fields[field], &self.restrictions[field].range);
        let (space, mut sums) = (&unknown.space, vec![0.0; unknown.copies]);
        let slots = space.mesh().boundary_entities(boundary)?.into_iter().flat_map(|entity| space.slots_on(entity));
        for (slot, _) in slots.flat_map(|slot| space.masters_or_itself(slot)) {
            for &copy in copies {
                let row = range.start + slot as usize * unknown.copies + copy;
                if row < range.end && !std::mem::replace(&mut is_counted[row], true) {
                    sums[copy] += residual[row];
                }
            }
        }
        Ok(sums)
    }

    /// This rank's shares of the forces of the boundaries that slide.
    fn of_slides(&self, residual: &[f64]) -> impl Iterator<Item = Vec<f64>> {
        let ties = &self.language.form.ties;
        let mut of_ties = vec![Vec::new(); ties.len()];
        for restriction in &self.restrictions {
            let constraints = &restriction.constraints;
            constraints.conditions.ties.iter().for_each(|&(tie, ..)| of_ties[tie] = vec![0.0; constraints.copies()]);
            for slide in &constraints.slides {
                let multiplier = residual[restriction.range.start + slide.place];
                for (tie, force) in &slide.forces {
                    of_ties[*tie].iter_mut().zip(force).for_each(|(sum, own)| *sum += multiplier * own);
                }
            }
        }
        of_ties.into_iter().zip(ties).filter(|(_, tie)| tie.2 == Tying::Slide).map(|(sums, _)| sums)
    }

    /// The field and the boundary of each film that is strong at a `state`. Collective.
    fn strong_films(&self, state: State) -> Result<Vec<(usize, &Boundary)>> {
        if self.films.get().is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let at = self.gather(State { factors: [1.0, 0.0], ..state }, None)?;
        let all = match self.films.get() {
            Some(all) => all,
            None => {
                let all = (0..self.restrictions.len()).filter_map(|field| self.compile_films(field, &at).transpose());
                let all = all.collect::<Result<_>>()?;
                self.films.get_or_init(|| all)
            }
        };
        let mut strong = Vec::new();
        for Films { field, boundaries, counts, biot_numbers } in all {
            let mut sums = vec![0.0; boundaries.len()];
            biot_numbers.iter().try_for_each(|own| own.add(self, *field, &at, &mut sums))?;
            for ((boundary, count), sum) in boundaries.iter().zip(counts).zip(self.layout().comm().sums(sums)?) {
                strong.extend((sum > STRONG * count).then_some((*field, boundary)));
            }
        }
        Ok(strong)
    }

    /// `None` unless the field is a scalar in H1 that diffuses and has films. Collective.
    fn compile_films(&self, field: usize, at: &Gathered) -> Result<Option<Films>> {
        let (structure, mesh) = (&self.structure.fields[field], &self.cells.mesh);
        let films = self.anchoring(field).filter_map(|integrand| match &integrand.over {
            Subdomain::Boundary(boundary) if !mesh.is_point_or_curve(boundary) => Some((integrand, boundary)),
            _ => None,
        });
        let films = Vec::from_iter(films);
        let is_scalar = structure.is_continuous && self.restrictions[field].cells.copies == 1;
        if films.is_empty() || !is_scalar || !structure.has_stiffness {
            return Ok(None);
        }
        let (sizes, mut numbers) = (self.mass_and_stiffness(field, at)?, HashMap::new());
        let (mut boundaries, mut counts, mut biot_numbers) = (Vec::new(), Vec::new(), Vec::new());
        for (integrand, boundary) in films {
            let surface = *numbers.entry(boundary).or_insert(boundaries.len());
            if surface == boundaries.len() {
                boundaries.push(boundary.clone());
                counts.push(0.0);
            }
            // The Biot number of a side is the mean of h times the cell's size, over the cell's stiffness.
            let weights = integrand.sides.iter().filter_map(|side| {
                let (cell, facet) = (side.cell, side.facet?);
                let factor = (sizes[cell as usize][1] * area(mesh, cell as usize, facet.into()).norm()).recip();
                factor.is_finite().then_some(Weight { surface, cell, facet, function: 0, factor })
            });
            let (weights, mut graph) = (Vec::from_iter(weights), integrand.graph.clone());
            counts[surface] += weights.len() as f64;
            let film = mean_diagonal(&mut graph, integrand.block(field, field).filter(|own| own.0.is_value()));
            let size = graph.input(Input::CellSize);
            let product = graph.mul(film, size);
            let kernel = Kernel::of_values((&self.language, &integrand.expression), graph, &[product], Measure::Facet)?;
            biot_numbers.push(FacetSums::new(self, field, kernel, false, weights)?);
        }
        Ok(Some(Films { field, boundaries, counts: self.layout().comm().sums(counts)?, biot_numbers }))
    }
}
