//! The tables of a case of a built-in kind.

use halogrid::{Expression, Mesh, Point, Result, Space};

use super::adapt::Adapt;
use super::quantity::{Expected, Quantity, Scope};
use super::selection::WHERE;
use super::tree::{Entry, Value};
use super::{Effect, Named, named, of_groups, probe};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Heat,
    Darcy,
    GradDiv,
    CurlCurl,
}

pub(crate) struct BuiltInTables {
    pub(crate) kind: Kind,
    pub(crate) order: usize,
    pub(crate) initial: Option<Quantity>,
    pub(crate) exact: Option<Quantity>,
    pub(crate) materials: Vec<Named<Material>>,
    pub(crate) conditions: Vec<Named<Condition>>,
    pub(crate) adapt: Option<Adapt>,
    /// With as many coordinates as were given.
    pub(crate) probes: Vec<Named<(Point, usize)>>,
}

pub(crate) struct Material {
    /// The conductivity, the permeability or the stiffness.
    pub(crate) stiffness: Quantity,
    /// The same for monitors.
    pub(crate) stiffness_expression: Expression,
    /// The reaction or the mass.
    pub(crate) mass: Option<Quantity>,
    pub(crate) capacity: Option<Quantity>,
    pub(crate) source: Option<Quantity>,
}

/// A value, or any of a flux and convection.
pub(crate) struct Condition {
    pub(crate) value: Option<Quantity>,
    pub(crate) flux: Option<Quantity>,
    /// The coefficient and the ambient value.
    pub(crate) convection: Option<[Quantity; 2]>,
}

impl BuiltInTables {
    pub(super) fn new(root: &Entry, physics: &Entry, kind: Kind, scope: &Scope) -> Result<Self> {
        let [_, order, initial, exact] = physics.pick(["kind", "order", "initial", "exact"])?;
        let [_, probes, _] =
            root.find("output").map_or(Ok([None; 3]), |output| output.pick(["every", "probes", "monitors"]))?;
        Ok(Self {
            kind,
            adapt: root.find("adapt").map(|adapt| Adapt::new(adapt, scope)).transpose()?,
            order: order.map_or(Ok(1), |order| scope.count(order, 1..=Space::MAX_ORDER as u32))?,
            initial: scope.optional(initial, Expected::Scalar)?,
            exact: scope.optional(exact, kind.solution_type())?,
            materials: of_groups(root.find("materials"), |entry| Material::new(entry, kind, scope))?,
            conditions: of_groups(root.find("boundaries"), |entry| Condition::new(entry, kind, scope))?,
            probes: named(probes, |entry| probe(entry, scope))?,
        })
    }

    /// All but the initial value.
    pub(crate) fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        let of_materials = self.materials.iter().flat_map(|material| material.value.quantities());
        let of_conditions = self.conditions.iter().flat_map(|condition| condition.value.quantities());
        of_materials.chain(of_conditions).chain(&self.exact)
    }
}

impl Kind {
    /// What results and monitors call the solution.
    pub(crate) const fn solution_name(self) -> &'static str {
        match self {
            Self::Heat => "temperature",
            Self::Darcy => "pressure",
            Self::GradDiv | Self::CurlCurl => "u",
        }
    }

    /// That of the solution, or in Darcy flow of the flux.
    pub(crate) fn space(self, mesh: &Mesh, order: usize) -> Result<Space> {
        match self {
            Self::Heat => Space::h1(mesh, order),
            Self::Darcy | Self::GradDiv => Space::hdiv(mesh, order),
            Self::CurlCurl => Space::hcurl(mesh, order),
        }
    }

    /// Whether the solution is a temperature or a pressure.
    pub(crate) fn is_scalar(self) -> bool {
        matches!(self, Self::Heat | Self::Darcy)
    }

    fn solution_type(self) -> Expected {
        if self.is_scalar() { Expected::Scalar } else { Expected::Vector }
    }
}

impl Material {
    pub(super) fn new(entry: &Entry, kind: Kind, scope: &Scope) -> Result<Self> {
        let (keys, expected) = match kind {
            Kind::Heat => {
                (["conductivity", "reaction", "capacity", "source"], [Expected::Tensor, Expected::NonNegative])
            }
            Kind::Darcy => (["permeability", "", "", "source"], [Expected::Tensor; 2]),
            Kind::GradDiv => (["stiffness", "mass", "", "source"], [Expected::Positive, Expected::TensorOrZero]),
            Kind::CurlCurl => (["stiffness", "mass", "", "source"], [Expected::Tensor, Expected::TensorOrZero]),
        };
        let [stiffness, mass, capacity, source, _] = entry.pick([keys[0], keys[1], keys[2], keys[3], WHERE])?;
        let stiffness = entry.needs(stiffness, keys[0])?;
        let material = Self {
            stiffness: scope.quantity(stiffness, expected[0])?,
            stiffness_expression: with_rows(stiffness).expression()?,
            mass: scope.optional(mass, expected[1])?,
            capacity: scope.optional(capacity, Expected::Positive)?,
            source: scope.optional(source, kind.solution_type())?,
        };
        match kind {
            Kind::Heat if scope.has_time => entry.needs(capacity, "capacity").map(|_| material),
            Kind::GradDiv | Kind::CurlCurl => entry.needs(mass, "mass").map(|_| material),
            _ => Ok(material),
        }
    }

    fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        [&self.stiffness].into_iter().chain([&self.mass, &self.capacity, &self.source].into_iter().flatten())
    }
}

/// The same entry, with the diagonal of a tensor written out as rows.
fn with_rows(entry: &Entry) -> Entry {
    let Value::List(items) = &entry.value else { return entry.clone() };
    let row = |(i, item): (usize, &Value)| match item {
        Value::List(_) => item.clone(),
        _ => Value::List((0..items.len()).map(|j| if i == j { item.clone() } else { Value::Number(0.0) }).collect()),
    };
    Entry { value: Value::List(items.iter().enumerate().map(row).collect()), ..entry.clone() }
}

impl Condition {
    fn new(entry: &Entry, kind: Kind, scope: &Scope) -> Result<Self> {
        let keys =
            if kind.is_scalar() { ["value", "flux", "convection", "ambient"] } else { ["value", "flux", "", ""] };
        let [value, flux, convection, ambient, _] = entry.pick([keys[0], keys[1], keys[2], keys[3], WHERE])?;
        if let Some(other) = flux.or(convection).filter(|_| value.is_some()) {
            return Err(other.place().error("cannot go with a `value` on the same boundary; leave one out"));
        }
        let is_list = flux.is_some_and(|flux| matches!(flux.value, Value::List(_)));
        let convection = convection.or(ambient).map(|_| -> Result<_> {
            let coefficient = scope.quantity(entry.needs(convection, "convection")?, Expected::NonNegative)?;
            Ok([coefficient, scope.quantity(entry.needs(ambient, "ambient")?, Expected::Scalar)?])
        });
        Ok(Self {
            value: scope.optional(value, kind.solution_type())?,
            flux: scope
                .optional(flux, if kind == Kind::CurlCurl && is_list { Expected::Vector } else { Expected::Scalar })?,
            convection: convection.transpose()?.filter(|[coefficient, _]| !coefficient.is_zero()),
        })
    }

    pub(super) fn effect(&self) -> Effect {
        let is_loaded = self.flux.is_some() || self.convection.is_some();
        Effect { fixed: Vec::from_iter(self.value.as_ref().map(|_| 0)), loaded: Vec::from_iter(is_loaded.then_some(0)) }
    }

    /// Whether it has a value, a flux or convection.
    pub(crate) fn is_given(&self) -> bool {
        self.quantities().next().is_some()
    }

    pub(crate) fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        self.value.iter().chain(&self.flux).chain(self.convection.iter().flatten())
    }
}
