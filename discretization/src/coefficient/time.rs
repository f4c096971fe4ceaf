//! Coefficients that depend on the time, and the operations on their pieces that time stepping needs.

use super::{Coefficient, Definition, Values};
use crate::Formula;

impl Coefficient<'_> {
    /// The coefficient at one time, if it is made of [formulas in t](Formula::parse_with).
    pub fn at_time(&self, time: f64) -> Self {
        self.map(&mut |piece| {
            if !piece.is_time_dependent() {
                return piece.clone();
            }
            let name = piece.name.as_ref().map(|name| format!("{name}, at t = {time},").into());
            Self { name, ..piece.piece_at_time(time) }
        })
    }

    fn piece_at_time(&self, time: f64) -> Self {
        match (&self.definition, &self.formulas[..]) {
            (Definition::Tensor(rows), _) => Self::of_rows(rows.each_ref().map(|row| row.piece_at_time(time))),
            (_, [scalar]) => scalar.at_time(time).into(),
            (_, [x, y, z]) => [x, y, z].map(|component| component.at_time(time)).into(),
            _ => self.clone(),
        }
    }

    pub(crate) fn is_time_dependent(&self) -> bool {
        self.all_formulas().into_iter().any(Formula::is_time_dependent)
    }

    /// The formulas of all its pieces and components.
    pub(crate) fn all_formulas(&self) -> Vec<&Formula> {
        match &self.definition {
            Definition::Parts(parts) => parts.iter().flat_map(|(_, part)| part.all_formulas()).collect(),
            Definition::Tensor(rows) => rows.iter().flat_map(Self::all_formulas).collect(),
            _ => self.formulas.iter().collect(),
        }
    }

    /// The formula of a scalar piece, unless a closure gives it.
    pub(crate) fn scalar_formula(&self) -> Option<Formula> {
        match &self.definition {
            Definition::Scalar(Values::Constant(value)) => Some(value[0].into()),
            Definition::Scalar(_) => self.formulas.first().cloned(),
            _ => None,
        }
    }

    /// A scalar times a number.
    pub(crate) fn scaled(&self, factor: f64) -> Self {
        self.map(&mut |piece| {
            let scaled = match (piece.scalar_formula(), piece.definition.clone()) {
                (Some(formula), _) => (formula * factor).into(),
                (None, Definition::Scalar(Values::Function(function))) => Self::of_points(false, move |at, values| {
                    function(at, values);
                    values.iter_mut().for_each(|value| value[0] *= factor);
                }),
                (None, Definition::Scalar(Values::ByCell(values))) => {
                    Self::by_cell(false, values.iter().map(|value| value.map(|own| own * factor)).collect())
                }
                (None, Definition::Scalar(Values::InCell(function))) => {
                    Self::in_cells(false, move |cell, at, values| {
                        function(cell, at, values);
                        values.iter_mut().for_each(|value| value[0] *= factor);
                    })
                }
                _ => piece.clone(),
            };
            Self { name: piece.name.clone(), ..scaled }
        })
    }

    /// Its pieces: the parts that are not divided further.
    pub(crate) fn pieces(&self) -> Vec<&Self> {
        match &self.definition {
            Definition::Parts(parts) => parts.iter().flat_map(|(_, part)| part.pieces()).collect(),
            _ => vec![self],
        }
    }

    /// Replaces each of its [pieces](Self::pieces), in their order.
    pub(crate) fn map(&self, replace: &mut dyn FnMut(&Self) -> Self) -> Self {
        let Definition::Parts(parts) = &self.definition else { return replace(self) };
        let parts = parts.iter().map(|(region, part)| (region.clone(), part.map(replace)));
        Self { name: self.name.clone(), ..Self::of_parts(parts) }
    }
}
