//! What is given of the fields as functions of space and time: their essential and their initial values.

use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::Memory;
use halogrid_mesh::Boundary;

use super::{Assembler, Language};
use crate::coefficient::Expected;
use crate::element::Family;
use crate::formula::graph::Node;
use crate::{Coefficient, Expression, Field, Formula};

/// The value of one copy of a field.
pub(super) struct Given {
    pub(super) field: usize,
    pub(super) copy: usize,
    pub(super) expression: Expression,
    /// One, or three in H(curl) and H(div).
    pub(super) formulas: Vec<Formula>,
}

impl Language {
    /// The values of the copies that `target` names, which is a field or one of its components.
    pub(super) fn given(&self, target: &str, expression: &Expression) -> Result<Vec<Given>> {
        let (name, component) = target.split_once('.').map_or((target, None), |(name, letter)| (name, Some(letter)));
        let field = self.form.field_index(name).map_err(|error| expression.error(format!("is given, but {error}")))?;
        let symbol = &self.symbols[field];
        let copies =
            match component.map(|letter| ["x", "y", "z"].iter().position(|own| own.eq_ignore_ascii_case(letter))) {
                None => 0..symbol.copies,
                Some(Some(copy)) if copy < symbol.copies && symbol.components[0] == 1 => copy..copy + 1,
                Some(_) => {
                    return Err(expression.error(format!(
                        "is for `{target}`, but `{name}` has no such component in H1 or L2; give the whole of `{name}`"
                    )));
                }
            };

        let mut scope = self.scope(usize::MAX, false);
        let (value, length) = (scope.lower(expression)?, copies.len() * symbol.components[0]);
        let graph = &mut scope.graph;
        if graph.depends_on(&value.entries, |node| matches!(node, Node::Input(_))) {
            return Err(expression.error("may depend on x, y, z and t only; put a condition on fields into a residual"));
        }
        self.ensure_steady_or_running(graph, &value.entries, expression)?;
        // Zero stands for any vector, and a vector in the plane may have a third entry of zero.
        let has_spare_zeros = length > 1 && value.entries.iter().skip(length).all(|&entry| graph.is_zero(entry));
        let fits = value.rows == length || value.rows > length && has_spare_zeros || value.is_zero(graph);
        if value.is_matrix() || !fits {
            let needed = if length == 1 { "a scalar".into() } else { format!("a vector of {length}") };
            return Err(expression.error(format!("is {value}, but `{target}` is {needed}")));
        }
        let formula = |k: usize| value.entries.get(k).map_or(0.0.into(), |&entry| graph.finish(entry));
        let per_copy = if symbol.components[0] > 1 { 3 } else { 1 };
        let given = copies.enumerate().map(|(k, copy)| Given {
            field,
            copy,
            expression: expression.clone(),
            formulas: (k..k + per_copy).map(formula).collect(),
        });
        Ok(given.collect())
    }

    /// For each of the form's essential values, those of the copies that it fixes.
    pub(super) fn essential_values(&self) -> Result<Vec<(Boundary, Vec<Given>)>> {
        let lower = |(boundary, target, expression): &(Boundary, String, Expression)| {
            let given = self.given(target, expression)?;
            if self.symbols[given[0].field].family == Family::L2 {
                return Err(
                    expression.error("is for a field in L2, which has no values on a boundary; give a residual there")
                );
            }
            Ok((boundary.clone(), given))
        };
        self.form.values.iter().map(lower).collect()
    }
}

impl Given {
    fn coefficient(&self, time: f64) -> Coefficient<'static> {
        let at_time = |k: usize| self.formulas[k].at_time(time);
        let coefficient =
            if self.formulas.len() == 1 { at_time(0).into() } else { Coefficient::from([0, 1, 2].map(at_time)) };
        coefficient.named(self.expression.name())
    }
}

impl Assembler {
    /// The vector of the initial values.
    pub fn initial(&self) -> Result<Vector> {
        let mut values = vec![0.0; self.layout().owned_len()];
        for (name, expression) in &self.language.form.initial {
            for given in self.language.given(name, expression)? {
                let field = self.language.form.fields[given.field].space.interpolate(given.coefficient(0.0))?;
                self.put(given.field, given.copy, field.values(), &mut values);
            }
        }
        self.cells.device.upload(&values)
    }

    /// The vector that has the essential values at a time, and zeros elsewhere.
    pub fn essential_values(&self, time: f64) -> Result<Vector> {
        let mut values = vec![0.0; self.layout().owned_len()];
        for (field, unknown) in self.language.form.fields.iter().enumerate() {
            for copy in 0..unknown.copies {
                let (space, mut slots) = (&unknown.space, vec![0.0; unknown.space.halo().slots()]);
                for (boundary, all) in &self.conditions {
                    for given in all.iter().filter(|given| (given.field, given.copy) == (field, copy)) {
                        let expected = Expected::vector_if(given.formulas.len() > 1);
                        let data = given.coefficient(time).on(space.mesh(), "the essential value", expected)?;
                        space.sample_boundary(boundary, &data, &mut slots)?;
                    }
                }
                self.put(field, copy, &slots, &mut values);
            }
        }
        self.cells.device.upload(&values)
    }

    /// Whether any essential value depends on the time.
    pub fn has_moving_values(&self) -> bool {
        let given = self.conditions.iter().flat_map(|(_, given)| given);
        given.flat_map(|given| &given.formulas).any(Formula::is_time_dependent)
    }

    /// For each of the form's essential values in turn, the sum of a `residual` over the unknowns that it fixes: one for
    /// each component of a field in H1, and none for any other. In elasticity it is the force of the support.
    pub fn reactions(&self, residual: &Vector) -> Result<Vec<Vec<f64>>> {
        let (residual, fields) = (residual.download()?, &self.language.form.fields);
        let (mut is_counted, mut reactions) = (vec![false; residual.len()], Vec::new());
        for (boundary, all) in self.conditions.iter().rev() {
            let (unknown, range) = (&fields[all[0].field], &self.restrictions[all[0].field].range);
            let (space, mut sums) = (&unknown.space, vec![0.0; unknown.copies]);
            for (cell, facet) in space.mesh().boundary_facets(boundary)? {
                let dofs = space.cell(cell as usize);
                let slots = dofs.element.facet_dofs[usize::from(facet)].iter().map(|&dof| dofs.slots[dof]);
                for (slot, _) in slots.flat_map(|slot| space.masters_or_itself(slot)) {
                    for (copy, row) in
                        all.iter().map(|own| (own.copy, range.start + slot as usize * unknown.copies + own.copy))
                    {
                        if row < range.end && !std::mem::replace(&mut is_counted[row], true) {
                            sums[copy] += residual[row];
                        }
                    }
                }
            }
            reactions.push(if space.family() == Family::H1 { sums } else { Vec::new() });
        }
        reactions.reverse();
        let add = |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        self.layout().comm().all_reduce(reactions, |a, b| a.into_iter().zip(b).map(|(a, b)| add(a, b)).collect())
    }

    /// The components of each field in a vector.
    pub fn fields(&self, u: &Vector) -> Result<Vec<Vec<Field>>> {
        let values = u.download()?;
        let fields = self.language.form.fields.iter().zip(&self.restrictions).map(|(unknown, restriction)| {
            let of_copy = |copy| values[restriction.range.clone()].iter().skip(copy).step_by(unknown.copies).copied();
            (0..unknown.copies).map(|copy| Field::new(&unknown.space, of_copy(copy).collect())).collect()
        });
        fields.collect()
    }

    /// The inverse of that.
    pub fn vector(&self, fields: &[Vec<Field>]) -> Result<Vector> {
        let mut values = vec![0.0; self.layout().owned_len()];
        for (field, components) in fields.iter().enumerate() {
            (0..).zip(components).for_each(|(copy, component)| self.put(field, copy, component.values(), &mut values));
        }
        self.cells.device.upload(&values)
    }

    /// Sets one copy of a field in a vector of all fields.
    fn put(&self, field: usize, copy: usize, own: &[f64], values: &mut [f64]) {
        let restriction = &self.restrictions[field];
        let places = values[restriction.range.clone()].iter_mut().skip(copy).step_by(restriction.cells.copies);
        places.zip(own).for_each(|(place, value)| *place = *value);
    }
}
