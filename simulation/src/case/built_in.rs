//! A linear problem in one field, as the [`Form`](halogrid::Form) builder takes it. That has exact row sums, accurate
//! flows at any contrast and a limiter in time, so a kind's form runs on it wherever it can.

use halogrid::{Coefficient, Mesh, Point, Region, Result, Space, WeakForm};

use super::adapt::Adapt;
use super::tree::Entry;
use super::{Definition, FormTables, Named, Text};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Heat,
    Darcy,
    GradDiv,
    CurlCurl,
}

const PROBLEMS: [(&str, Kind); 4] =
    [("heat", Kind::Heat), ("darcy", Kind::Darcy), ("grad-div", Kind::GradDiv), ("curl-curl", Kind::CurlCurl)];
const ROLES: [&str; 10] =
    ["stiffness", "mass", "capacity", "source", "force", "initial", "value", "flux", "convection", "ambient"];

const INVERSE: &str = "inv(#)";
/// The name of the data that stand for wells.
pub(crate) const POINT_SOURCES: &str = "point_sources__";

/// The table `[linear]` of a kind.
pub(crate) struct Linear {
    pub(crate) kind: Kind,
    /// Each of the [`ROLES`] that it fills, with the name that the form has for it.
    roles: Vec<(&'static str, String)>,
}

/// The coefficients on one mesh. In a body of revolution, those of the integrals have the factor 2πx.
pub(crate) struct BuiltInTables {
    pub(crate) kind: Kind,
    pub(crate) order: usize,
    /// Unless some materials have their own.
    pub(crate) initial: Option<Quantity>,
    pub(crate) exact: Option<Quantity>,
    /// The factor of the derivatives, or in Darcy flow its inverse.
    pub(crate) stiffness: Coefficient<'static>,
    /// That of the flux, and the mean of its eigenvalues.
    pub(crate) conductivity: Option<Coefficient<'static>>,
    pub(crate) mean_stiffness: Option<Coefficient<'static>>,
    /// The reaction or the mass.
    pub(crate) mass: Option<Coefficient<'static>>,
    pub(crate) capacity: Option<Coefficient<'static>>,
    /// Whether that depends on t.
    pub(crate) is_capacity_changing: bool,
    pub(crate) source: Option<Coefficient<'static>>,
    /// The fluid's weight in Darcy flow.
    pub(crate) force: Option<Coefficient<'static>>,
    /// 2πx, in a body of revolution.
    pub(crate) ring: Option<Coefficient<'static>>,
    pub(crate) conditions: Vec<Named<Condition>>,
    pub(crate) adapt: Option<Adapt>,
    /// With as many coordinates as were given.
    pub(crate) probes: Vec<Named<(Point, usize)>>,
}

pub(crate) struct Quantity {
    coefficient: Coefficient<'static>,
    is_zero: bool,
}

/// A value, or any of a flux and convection. In Darcy flow the first two have the other sign, and convection has the
/// flux in it.
#[derive(Default)]
pub(crate) struct Condition {
    pub(crate) value: Option<Quantity>,
    pub(crate) flux: Option<Quantity>,
    /// The two arguments of [`Form::robin`](halogrid::Form::robin).
    pub(crate) convection: Option<[Quantity; 2]>,
}

/// The names of one material or boundary.
struct Local<'a> {
    linear: &'a Linear,
    definitions: &'a [Definition],
    form: WeakForm,
}

impl Linear {
    /// `rename` gives what the form calls a name of the kind.
    pub(super) fn new(table: &Entry, rename: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let role = |role| Some((role, rename(table.find(role)?.word().ok()?)?));
        Ok(Self {
            kind: table.needs(table.find("problem"), "problem")?.one_of(&PROBLEMS)?,
            roles: ROLES.into_iter().filter_map(role).collect(),
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.roles.iter().map(|(_, name)| &**name)
    }

    fn name(&self, role: &str) -> Option<&str> {
        self.roles.iter().find(|(own, _)| *own == role).map(|(_, name)| &**name)
    }
}

impl<'a> Local<'a> {
    fn new(linear: &'a Linear, form: &WeakForm, definitions: &'a [Definition]) -> Self {
        let form = definitions.iter().fold(form.clone(), |form, own| form.define(&own.name, own.text.expression()));
        Self { linear, definitions, form }
    }

    /// One that only passes another on gives way to that, which has the user's line.
    fn get(&self, role: &str) -> Option<&'a Definition> {
        let find = |name: &str| self.definitions.iter().find(|definition| definition.name == name);
        let definition = find(self.linear.name(role)?)?;
        Some(find(&definition.text.text).unwrap_or(definition))
    }

    /// `formula` with the name of a definition for each `#`.
    fn quantity(&self, definition: &Definition, formula: &str) -> Result<Quantity> {
        let mut text = definition.text.with(formula.replace('#', &definition.name));
        if formula == INVERSE {
            text.place.0.push_str(", inverted,");
        }
        Ok(Quantity { is_zero: definition.constant == Some(0.0), ..Quantity::new(&self.form, &text)? })
    }

    fn optional(&self, role: &str, formula: &str) -> Result<Option<Quantity>> {
        self.get(role).map(|definition| self.quantity(definition, formula)).transpose()
    }

    /// `weighted` is the formula of a coefficient in an integral.
    fn condition(&self, weighted: &str) -> Result<Condition> {
        let convection = self.get("convection").filter(|h| h.constant != Some(0.0)).zip(self.get("ambient"));
        if self.linear.kind != Kind::Darcy {
            let convection = convection.map(|(h, ambient)| -> Result<_> {
                Ok([
                    self.quantity(h, weighted)?,
                    self.quantity(ambient, &format!("#*({})", weighted.replace('#', &h.name)))?,
                ])
            });
            let (value, flux) = (self.optional("value", "#")?, self.optional("flux", weighted)?);
            return Ok(Condition { value, flux, convection: convection.transpose()? });
        }
        let Some((h, ambient)) = convection else {
            return Ok(Condition {
                value: self.optional("value", "-#")?,
                flux: self.optional("flux", "-#")?,
                convection: None,
            });
        };
        // u · n = h (p − ambient) − flux, solved for p.
        let load = format!("-# - {}/{}", self.get("flux").map_or("0", |flux| &flux.name), h.name);
        Ok(Condition {
            convection: Some([self.quantity(h, INVERSE)?, self.quantity(ambient, &load)?]),
            ..Condition::default()
        })
    }
}

impl BuiltInTables {
    /// `form` has the parameters and the data. The definitions of each material and boundary come with it.
    pub(crate) fn new(
        linear: &Linear,
        tables: &FormTables,
        form: &WeakForm,
        regions: &[Option<Region>],
        [materials, boundaries]: [&[Vec<Definition>]; 2],
        is_axisymmetric: bool,
    ) -> Result<Self> {
        let (kind, weighted) = (linear.kind, if is_axisymmetric { "2*pi*x*#" } else { "#" });
        let materials = Vec::from_iter(materials.iter().map(|definitions| Local::new(linear, form, definitions)));
        // It is zero where it is not given, and `None` if that is everywhere.
        let by_material = |part: &dyn Fn(&Local) -> Result<Option<Quantity>>| -> Result<_> {
            let parts = materials.iter().map(|material| Ok(part(material)?.map(|own| own.coefficient)));
            let mut parts = parts.collect::<Result<Vec<_>>>()?;
            if parts.len() == 1 || parts.iter().all(Option::is_none) {
                return Ok(parts.pop().flatten());
            }
            let parts = parts.into_iter().map(|part| part.unwrap_or(0.0.into()));
            Ok(Some(Coefficient::of_parts(regions.iter().cloned().zip(parts))))
        };
        let of_role = |role, formula| by_material(&|material| material.optional(role, formula));
        let mean = |material: &Local| {
            let is_matrix = material.get("stiffness").is_some_and(|own| own.text.text.starts_with('['));
            let size = if is_matrix { form.mesh().space_dimension() } else { 1 };
            material.optional("stiffness", &weighted.replace('#', &format!("trace(#)/{size}")))
        };
        let initial = tables.parameters.iter().find(|own| Some(&*own.name) == linear.name("initial"));
        let initial = initial.filter(|_| materials.iter().all(|material| material.get("initial").is_none()));
        let source = |material: &Local| match (tables.points.first(), material.get("source")) {
            (None, _) => material.optional("source", weighted),
            (Some(_), Some(own)) => material.quantity(own, &format!("# + {POINT_SOURCES}")).map(Some),
            (Some(point), None) => Quantity::new(form, &point.value.term.text.with(POINT_SOURCES.into())).map(Some),
        };
        let conditions = tables
            .boundaries
            .iter()
            .zip(boundaries)
            .map(|(table, definitions)| Ok(table.with(Local::new(linear, form, definitions).condition(weighted)?)));
        let is_estimated = tables.adapt.is_some() && kind != Kind::Darcy;
        Ok(Self {
            kind,
            order: tables.fields[0].value.order,
            initial: initial.map(|own| Quantity::new(form, &own.text)).transpose()?,
            exact: tables.exact.as_ref().map(|exact| Quantity::new(form, exact)).transpose()?,
            stiffness: of_role("stiffness", if kind == Kind::Darcy { INVERSE } else { weighted })?
                .unwrap_or(0.0.into()),
            conductivity: if is_axisymmetric { of_role("stiffness", "#")? } else { None },
            mean_stiffness: if is_estimated { by_material(&mean)? } else { None },
            mass: of_role("mass", weighted)?,
            capacity: of_role("capacity", weighted)?,
            is_capacity_changing: tables.uses.reach(linear.name("capacity")).contains("t"),
            source: by_material(&source)?,
            force: of_role("force", "#")?,
            ring: if is_axisymmetric { form.coefficient(weighted.replace('#', "1"))? } else { None },
            conditions: conditions.collect::<Result<_>>()?,
            adapt: tables.adapt.clone(),
            probes: tables.probes.iter().map(|probe| probe.with(probe.value)).collect(),
        })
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
}

impl Quantity {
    fn new(form: &WeakForm, text: &Text) -> Result<Self> {
        let refusal = || text.place.error("must be known before the solution; leave the fields out of it");
        Ok(Self { coefficient: form.coefficient(text.expression())?.ok_or_else(refusal)?, is_zero: false })
    }

    pub(crate) fn coefficient(&self) -> Coefficient<'static> {
        self.coefficient.clone()
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.is_zero
    }
}

impl Condition {
    /// Whether it has a value, a flux or convection.
    pub(crate) fn is_given(&self) -> bool {
        self.quantities().next().is_some()
    }

    pub(crate) fn quantities(&self) -> impl Iterator<Item = &Quantity> {
        self.value.iter().chain(&self.flux).chain(self.convection.iter().flatten())
    }
}
