//! The order in which the fields of a form are solved for.
//!
//! A field depends on all that the terms of its equation name. Fields in a circle make one *stage*, and a stage comes
//! after those that it depends on. In time, one stage has all fields with a rate and all that they depend on, so that
//! no step lags. But a complex amplitude never shares a stage with a real field: a circle through both is iterated.

use crate::case::{FormTables, RATE};

pub(super) struct Plan {
    /// The fields of each stage.
    pub(super) stages: Vec<Vec<usize>>,
    /// The one that is stepped in time.
    pub(super) evolving: Option<usize>,
}

impl Plan {
    pub(super) fn new(tables: &FormTables, has_time: bool) -> Self {
        let (count, frequency) = (tables.fields.len(), |field: usize| tables.fields[field].value.frequency);
        let of_points = tables.points.iter().map(|point| &point.value.term);
        let of_boundaries = tables.boundaries.iter().flat_map(|table| &table.value.terms);
        let mut depends =
            Vec::from_iter((0..count).map(|field| Vec::from_iter((0..count).map(|other| other == field))));
        let mut has_rate = vec![tables.modes.is_some(); count];
        for term in tables.terms.iter().chain(of_boundaries).chain(of_points) {
            let (named, is_in_time) =
                (tables.fields_in(&term.text.text), tables.uses.reach([&*term.text.text]).contains(RATE));
            for field in tables.tested_in(term) {
                named.iter().for_each(|&other| depends[field][other] = true);
                has_rate[field] |= has_time && is_in_time && frequency(field).is_none();
            }
        }
        for table in tables.boundaries.iter().map(|table| &table.value) {
            let values = table.values.iter().map(|value| (value.field, &value.text));
            for (field, text) in values.chain(table.contacts.iter().map(|(field, text)| (*field, text))) {
                tables.fields_in(&text.text).into_iter().for_each(|other| depends[field][other] = true);
            }
        }
        close(&mut depends);
        let is_needed = |other: usize| (0..count).any(|field| has_rate[field] && depends[field][other]);
        let evolving = Vec::from_iter((0..count).filter(|&field| is_needed(field) && frequency(field).is_none()));
        for &field in &evolving {
            evolving.iter().for_each(|&other| depends[field][other] = true);
        }
        close(&mut depends);

        // Of two fields in different circles, the one that depends on the other depends on more.
        let mut order = Vec::from_iter(0..count);
        order.sort_by_key(|&field| (depends[field].iter().filter(|&&is_so| is_so).count(), frequency(field).is_none()));
        let mut stages = Vec::<Vec<usize>>::new();
        for field in order {
            let is_alike = |other: usize| depends[field] == depends[other] && frequency(field) == frequency(other);
            match stages.iter_mut().find(|stage| is_alike(stage[0])) {
                Some(stage) => stage.push(field),
                None => stages.push(vec![field]),
            }
        }
        Self { evolving: stages.iter().position(|stage| evolving.contains(&stage[0])).filter(|_| has_time), stages }
    }

    pub(super) fn stage_of_field(&self, field: usize) -> usize {
        self.stages.iter().position(|stage| stage.contains(&field)).expect("each field is in a stage")
    }

    /// The stage that evaluates a text: the last whose fields it names. A complex amplitude is known only in its own.
    pub(super) fn stage_of(&self, tables: &FormTables, text: &str) -> usize {
        let reached = tables.uses.reach([text]);
        let mut fields = tables.fields.iter();
        match fields.position(|field| field.value.frequency.is_some() && reached.contains(&field.name)) {
            Some(field) => self.stage_of_field(field),
            None => {
                let stages = reached.iter().filter_map(|name| Some(self.stage_of_field(tables.field_of(name)?)));
                stages.max().or(self.evolving).unwrap_or(0)
            }
        }
    }
}

/// The transitive closure (Warshall).
fn close(depends: &mut [Vec<bool>]) {
    for between in 0..depends.len() {
        let further = depends[between].clone();
        for row in depends.iter_mut().filter(|row| row[between]) {
            row.iter_mut().zip(&further).for_each(|(own, further)| *own |= further);
        }
    }
}
