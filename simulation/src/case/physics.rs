//! The kinds of physics, with the keys of their materials and boundaries.

use halogrid::Result;

use super::quantity::{Expected, Quantity, Scope};
use super::selection::WHERE;
use super::tree::{Entry, Place};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Physics {
    Heat,
    Darcy,
    GradDiv,
    CurlCurl,
    /// The case has tables of its own for this kind.
    Form,
}

/// A value under a name of the user's.
pub(crate) struct Named<T> {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) value: T,
}

pub(crate) struct Material {
    /// The key of its table.
    pub(crate) name: String,
    /// The conductivity, the permeability or the stiffness.
    pub(crate) stiffness: Quantity,
    /// The reaction or the mass.
    pub(crate) mass: Option<Quantity>,
    pub(crate) capacity: Option<Quantity>,
    pub(crate) source: Option<Quantity>,
}

/// A value, or any of a flux and convection.
pub(crate) struct Condition {
    /// The key of its table.
    pub(crate) name: String,
    pub(crate) value: Option<Quantity>,
    pub(crate) flux: Option<Quantity>,
    /// The coefficient and the ambient value.
    pub(crate) convection: Option<[Quantity; 2]>,
}

impl Physics {
    pub(super) const NAMES: [(&str, Self); 5] = [
        ("heat", Self::Heat),
        ("darcy", Self::Darcy),
        ("grad-div", Self::GradDiv),
        ("curl-curl", Self::CurlCurl),
        ("form", Self::Form),
    ];

    /// Whether the solution is a temperature or a pressure.
    pub(crate) fn is_scalar(self) -> bool {
        matches!(self, Self::Heat | Self::Darcy)
    }

    pub(super) fn solution_type(self) -> Expected {
        if self.is_scalar() { Expected::Scalar } else { Expected::Vector }
    }
}

impl Material {
    pub(super) fn new(entry: &Entry, kind: Physics, scope: &Scope) -> Result<Self> {
        let (keys, expected) = match kind {
            Physics::Heat => {
                (["conductivity", "reaction", "capacity", "source"], [Expected::Tensor, Expected::NonNegative])
            }
            Physics::Darcy => (["permeability", "", "", "source"], [Expected::Tensor; 2]),
            Physics::GradDiv => (["stiffness", "mass", "", "source"], [Expected::Positive, Expected::TensorOrZero]),
            Physics::CurlCurl | Physics::Form => {
                (["stiffness", "mass", "", "source"], [Expected::Tensor, Expected::TensorOrZero])
            }
        };
        let [stiffness, mass, capacity, source, _] = entry.pick([keys[0], keys[1], keys[2], keys[3], WHERE])?;
        let material = Self {
            name: entry.key.clone(),
            stiffness: scope.quantity(entry.needs(stiffness, keys[0])?, expected[0])?,
            mass: scope.optional(mass, expected[1])?,
            capacity: scope.optional(capacity, Expected::Positive)?,
            source: scope.optional(source, kind.solution_type())?,
        };
        match kind {
            Physics::Heat if scope.has_time => entry.needs(capacity, "capacity").map(|_| material),
            Physics::GradDiv | Physics::CurlCurl => entry.needs(mass, "mass").map(|_| material),
            _ => Ok(material),
        }
    }

    pub(super) fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        [&self.stiffness].into_iter().chain([&self.mass, &self.capacity, &self.source].into_iter().flatten())
    }
}

impl Condition {
    pub(super) fn new(entry: &Entry, kind: Physics, scope: &Scope) -> Result<Self> {
        let keys =
            if kind.is_scalar() { ["value", "flux", "convection", "ambient"] } else { ["value", "flux", "", ""] };
        let [value, flux, convection, ambient, _] = entry.pick([keys[0], keys[1], keys[2], keys[3], WHERE])?;
        if let Some(other) = flux.or(convection).filter(|_| value.is_some()) {
            return Err(other.place().error("cannot go with a `value` on the same boundary; leave one out"));
        }
        let is_list = flux.is_some_and(|flux| matches!(flux.value, super::Value::List(_)));
        let convection = convection.or(ambient).map(|_| -> Result<_> {
            let coefficient = scope.quantity(entry.needs(convection, "convection")?, Expected::NonNegative)?;
            Ok([coefficient, scope.quantity(entry.needs(ambient, "ambient")?, Expected::Scalar)?])
        });
        Ok(Self {
            name: entry.key.clone(),
            value: scope.optional(value, kind.solution_type())?,
            flux: scope.optional(
                flux,
                if kind == Physics::CurlCurl && is_list { Expected::Vector } else { Expected::Scalar },
            )?,
            convection: convection.transpose()?.filter(|[coefficient, _]| !coefficient.is_zero()),
        })
    }

    pub(crate) fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        self.value.iter().chain(&self.flux).chain(self.convection.iter().flatten())
    }
}
