//! What is given of the fields as functions of space and time: their essential and their initial values.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::{GRAIN, tabulate};
use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::Memory;
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use super::integrand::Integrand;
use super::sampled::is_known;
use super::{Assembler, Language, State};
use crate::coefficient::Expected;
use crate::element::Family;
use crate::formula::TIME;
use crate::formula::graph::{Graph, Id, Node};
use crate::{Coefficient, Expression, Field, Space};

/// The value of one copy of a field.
pub(super) struct Given {
    pub(super) field: usize,
    pub(super) copy: usize,
    pub(super) expression: Expression,
    pub(super) graph: Graph,
    /// One, or three for a vector in H(curl) and H(div).
    pub(super) results: Vec<Id>,
}

impl Language {
    /// The values of the copies that `target` names, which is a field or one of its components. They are those in
    /// a `material`, or else on a boundary.
    fn given(&self, target: &str, expression: &Expression, material: Option<usize>) -> Result<Vec<Given>> {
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

        let mut scope = self.scope(material.unwrap_or(usize::MAX), false);
        let value = scope.lower(expression)?;
        self.ensure_steady_or_running(&scope.graph, &value.entries, expression)?;
        let value = self.with_real_loads(&mut scope.graph, &value, expression)?;
        let is_normal = material.is_none() && symbol.family == Family::Hdiv && value.is_scalar();
        let (graph, components) = (&mut scope.graph, if is_normal { 1 } else { symbol.components[0] });
        let (length, zero) = (copies.len() * components, graph.number(0.0));
        if !is_known(graph, &value.entries) {
            return Err(expression.error(
                "may depend on x, y, z and t only, and on given data; put a condition on fields into a residual",
            ));
        }
        // Zero stands for any vector, and a vector in the plane may have a third entry of zero.
        let has_spare_zeros = length > 1 && value.entries.iter().skip(length).all(|&entry| graph.is_zero(entry));
        let fits = value.rows == length || value.rows > length && has_spare_zeros || value.is_zero(graph);
        if value.is_matrix() || !fits {
            let needed = if length == 1 { "a scalar".into() } else { format!("a vector of {length}") };
            return Err(expression.error(format!("is {value}, but `{target}` is {needed}")));
        }
        let entry = |k: usize| value.entries.get(k).copied().unwrap_or(zero);
        let per_copy = if components > 1 { 3 } else { 1 };
        let given = copies.enumerate().map(|(k, copy)| Given {
            field,
            copy,
            expression: expression.clone(),
            graph: graph.clone(),
            results: (k..k + per_copy).map(entry).collect(),
        });
        Ok(given.collect())
    }

    /// For each of the form's essential values, those of the copies that it fixes.
    pub(super) fn essential_values(&self) -> Result<Vec<(Boundary, Vec<Given>)>> {
        let lower = |(boundary, target, expression): &(Boundary, String, Expression)| {
            let given = self.given(target, expression, None)?;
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
    fn coefficient(&self, language: &Language, time: f64) -> Coefficient<'static> {
        language.coefficient(&self.graph, &self.results, Some(time)).named(self.expression.name())
    }

    fn is_same(&self, other: &Self) -> bool {
        self.graph.extracted(&self.results) == other.graph.extracted(&other.results)
            && self.graph.tables == other.graph.tables
    }
}

impl Assembler {
    /// The vector of the initial values.
    pub fn initial(&self) -> Result<Vector> {
        let language = &self.language;
        if language.form.initial.is_empty() {
            return self.device().zeros(self.layout().owned_len());
        }
        language.move_to(0.0)?;
        let (mut values, (materials, present)) =
            (tabulate(self.layout().owned_len(), |_| 0.0), language.form.cell_materials()?);
        for (name, expression) in &language.form.initial {
            // For each component, which of the distinct values each material has.
            let (mut known, mut choices) = (Vec::<(Given, Field)>::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
            for &material in &present {
                let all = language.given(name, expression, Some(material));
                for given in all.map_err(|error| language.in_material(material, error))? {
                    let index = known.iter().position(|(own, _)| own.is_same(&given)).unwrap_or(known.len());
                    choices.entry((given.field, given.copy)).or_default().insert(material as u32, index);
                    if index == known.len() {
                        let field =
                            language.form.fields[given.field].space.interpolate(given.coefficient(language, 0.0))?;
                        known.push((given, field));
                    }
                }
            }
            for ((field, copy), choices) in choices {
                let (last, restriction) =
                    (last_materials(&language.form.fields[field].space, &materials), &self.restrictions[field]);
                let nodes = values[restriction.range.clone()].par_chunks_mut(restriction.cells.copies).zip(last);
                nodes.enumerate().for_each(|(slot, (node, material))| {
                    node[copy] = known[choices[&material.into_inner()]].1.values()[slot];
                });
            }
        }
        self.without_gaps(values)
    }

    /// The vector that has the essential values at a time, and zeros elsewhere.
    pub fn essential_values(&self, time: f64) -> Result<Vector> {
        self.language.move_to(time)?;
        let mut values = tabulate(self.layout().owned_len(), |_| 0.0);
        for (field, unknown) in self.language.form.fields.iter().enumerate() {
            for copy in 0..unknown.copies {
                let (space, mut slots) = (&unknown.space, vec![0.0; unknown.space.halo().slots()]);
                for (boundary, all) in &self.conditions {
                    for given in all.iter().filter(|given| (given.field, given.copy) == (field, copy)) {
                        let (coefficient, expected) =
                            (given.coefficient(&self.language, time), Expected::vector_if(given.results.len() > 1));
                        let data = coefficient.on(space.mesh(), "the essential value", expected)?;
                        space.sample_boundary(boundary, &data, &mut slots)?;
                    }
                }
                self.put(field, copy, &slots, &mut values);
            }
        }
        self.cells.device.upload(&values)
    }

    /// Of a harmonic form, the imaginary parts of the essential values.
    pub fn imaginary_values(&self) -> Result<Vector> {
        let mut values = self.essential_values(1.0)?;
        values.axpby(-1.0, &self.essential_values(0.0)?, 1.0).map(|()| values)
    }

    /// Of a harmonic form, the imaginary part of the residual where all fields are zero, if its loads have one. Its
    /// [`Assembler::residual`] has that added at t = 1, and not at t = 0.
    pub fn imaginary_load(&self) -> Result<Option<Vector>> {
        let has_time = |own: &Integrand| {
            own.graph.depends_on(&Vec::from_iter(own.fluxes.values().copied()), |node| node == Node::Variable(TIME))
        };
        if !self.integrands.iter().any(has_time) {
            return Ok(None);
        }
        let zero = self.device().zeros(self.layout().owned_len())?;
        let mut load = self.residual(State { time: 1.0, ..State::steady(&zero) })?;
        load.axpby(-1.0, &self.residual(State::steady(&zero))?, 1.0).map(|()| Some(load))
    }

    /// Whether any essential value depends on the time, or on data that may be replaced.
    pub fn has_moving_values(&self) -> bool {
        let moves = |node| matches!(node, Node::Variable(TIME) | Node::Input(_));
        self.conditions.iter().flat_map(|(_, given)| given).any(|given| given.graph.depends_on(&given.results, moves))
    }

    /// The components of each field in a vector.
    pub fn fields(&self, u: &Vector) -> Result<Vec<Vec<Field>>> {
        let fields = self.language.form.fields.iter().zip(&self.restrictions).map(|(unknown, restriction)| {
            let (values, space, copies) = (restriction.in_slots(u)?.into_vec()?, &unknown.space, unknown.copies);
            let of_copy = |copy| tabulate(space.layout().owned_len(), |slot| values[slot * copies + copy]);
            (0..copies).map(|copy| Field::new(space, of_copy(copy))).collect()
        });
        fields.collect()
    }

    /// The inverse of that.
    pub fn vector(&self, fields: &[Vec<Field>]) -> Result<Vector> {
        let mut values = vec![0.0; self.layout().owned_len()];
        for (field, components) in fields.iter().enumerate() {
            (0..).zip(components).for_each(|(copy, component)| self.put(field, copy, component.values(), &mut values));
        }
        self.without_gaps(values)
    }

    /// The vector with these values, in which the tied ones follow their masters.
    fn without_gaps(&self, mut values: Vec<f64>) -> Result<Vector> {
        for restriction in &self.restrictions {
            restriction.constraints.tied().for_each(|place| values[restriction.range.start + place] = 0.0);
        }
        self.device().upload(&values)
    }

    /// Sets one copy of a field in a vector of all fields.
    fn put(&self, field: usize, copy: usize, own: &[f64], values: &mut [f64]) {
        let restriction = &self.restrictions[field];
        let nodes = values[restriction.range.clone()].par_chunks_mut(restriction.cells.copies);
        nodes.zip(own).with_min_len(4096).for_each(|(node, value)| node[copy] = *value);
    }
}

/// For each owned unknown, the last of the `materials` of the local cells around it.
fn last_materials(space: &Space, materials: &[u32]) -> Vec<AtomicU32> {
    let last = tabulate(space.layout().owned_len(), |_| AtomicU32::new(0));
    materials.par_iter().enumerate().with_min_len(GRAIN).for_each(|(cell, &material)| {
        for last in space.slots_of(cell).iter().filter_map(|&slot| last.get(slot as usize)) {
            if last.load(Relaxed) < material {
                last.fetch_max(material, Relaxed);
            }
        }
    });
    last
}
