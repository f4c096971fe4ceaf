//! What the names in a form's expressions mean.

use std::cell::RefCell;
use std::f64::consts::TAU;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::Region;

use super::data::Datum;
use super::{Unknown, WeakForm};
use crate::Formula;
use crate::element::{Family, Operator};
use crate::formula::graph::{Graph, Id, Node};
use crate::formula::input::{Jet, Role};
use crate::formula::scope::{Clock, FieldSymbol, Scope};

const MAX_FIELDS: usize = 32;
/// That of given and of smooth fields together.
const MAX_DATA: usize = 250;
/// A point lies on the axis if its radius is below this share of the largest.
const ON_AXIS: f64 = 1e-10;

pub(super) struct Language {
    pub(super) form: WeakForm,
    /// Those of the unknown fields.
    pub(super) symbols: Vec<FieldSymbol>,
    /// Those of the given fields, then of the smooth ones, and last that of a recovered flux.
    pub(super) data_symbols: Vec<FieldSymbol>,
    /// The present values of the given fields and of the variables.
    pub(super) data: RefCell<Vec<Datum>>,
    pub(super) variables: RefCell<Vec<f64>>,
    pub(super) clock: Clock,
    /// In a body of revolution, the radius up to which a point lies on the axis.
    pub(super) axis: Option<f64>,
}

impl Language {
    /// Collective, if the form is axisymmetric or has given fields.
    pub(super) fn new(form: &WeakForm, clock: Clock) -> Result<Self> {
        let count = form.data.len() + form.smooth.len();
        ensure_input!(count <= MAX_DATA, "the form has {count} given and smooth fields; give it at most {MAX_DATA}");
        let mut names = Vec::new();
        let given = form.data.iter().map(|own| &own.0).chain(form.variables.iter().map(|own| &own.0));
        for name in form.fields.iter().map(|field| &field.name).chain(given) {
            ensure_input!(
                Formula::is_free_name(name) && !names.contains(&name),
                "a field cannot be called `{name}`: give each a name of its own, of letters, digits and `_`, which is \
                 not x, y, z, t, pi, e or a function's"
            );
            names.push(name);
        }
        let data = form.data.iter().map(|(name, source)| Datum::new(name, source, &form.mesh));
        let data = data.collect::<Result<Vec<_>>>()?;
        let given = form.data.iter().zip(&data).map(|((name, source), datum)| FieldSymbol {
            is_series: source.is_series(),
            ..form.symbol(name, datum.fields[0].space().family(), datum.fields.len())
        });
        let averaged = FieldSymbol { is_series: true, ..form.symbol("", Family::H1, 1) };
        Ok(Self {
            symbols: form.fields.iter().map(|field| form.checked_symbol(field)).collect::<Result<_>>()?,
            data_symbols: given.chain(vec![averaged; form.smooth.len() + 1]).collect(),
            data: data.into(),
            variables: Vec::from_iter(form.variables.iter().map(|&(_, value)| value)).into(),
            axis: form.is_axisymmetric.then(|| form.axis()).transpose()?,
            form: form.clone(),
            clock,
        })
    }

    /// The same for a form that is to be solved.
    pub(super) fn of_problem(form: &WeakForm, is_transient: bool) -> Result<Self> {
        let count = form.fields.len();
        ensure_input!((1..=MAX_FIELDS).contains(&count), "the form has {count} fields; give it 1 to {MAX_FIELDS}");
        if let Some(omega) = form.omega {
            let frequency = omega / TAU;
            ensure_input!(omega.is_normal() && omega > 0.0, "the frequency is {frequency}; give a positive one");
            ensure_input!(
                !is_transient,
                "the form is harmonic, so it has no steps in time and no modes; solve it as it is"
            );
        }
        Self::new(form, if is_transient || form.omega.is_some() { Clock::Running } else { Clock::Steady })
    }

    pub(super) fn symbol(&self, jet: Jet) -> &FieldSymbol {
        &(if jet.role == Role::Data { &self.data_symbols } else { &self.symbols })[usize::from(jet.field)]
    }

    /// The factor of a measure in a body of revolution, 2πx, times a `value`.
    pub(super) fn revolved(&self, graph: &mut Graph, value: Id) -> Id {
        if self.axis.is_none() {
            return value;
        }
        let x = graph.insert(Node::Variable(0));
        let circumference = graph.times(TAU, x);
        graph.mul(value, circumference)
    }

    /// An empty graph for the cells of a material. A number past the last stands for the cells in none.
    pub(super) fn scope(&self, material: usize, has_normal: bool) -> Scope<'_> {
        let form = &self.form;
        let own = form.materials.get(material).map(|(_, definitions)| definitions);
        Scope {
            dimension: form.mesh.space_dimension(),
            clock: self.clock,
            tables: &form.tables,
            definitions: own.into_iter().chain([&form.definitions]).collect(),
            fields: &self.symbols,
            data: &self.data_symbols,
            variables: &form.variables,
            axis: self.axis,
            omega: form.omega,
            is_on_mesh: true,
            has_normal,
            ..Scope::default()
        }
    }

    /// Adds to a mistake the material in which it arose, if there are any.
    pub(super) fn in_material(&self, material: usize, error: Error) -> Error {
        let place = match self.form.materials.get(material) {
            Some((Some(Region::Named(name)), _)) => format!("in the material `{name}`"),
            Some((Some(Region::Tag(tag)), _)) => format!("in the material {tag}"),
            None if !self.form.materials.is_empty() => "in cells that have no material".into(),
            _ => return error,
        };
        Error::Input(format!("{place}: {error}"))
    }

    /// Finds the mistakes in definitions that nothing uses. One outside the materials must hold in some material.
    pub(super) fn check_definitions(&self) -> Result<()> {
        let mut unproven = Vec::from_iter(self.form.definitions.values().map(|definition| (definition, Ok(()))));
        for material in 0..self.form.materials.len().max(1) {
            let mut scope = self.scope(material, true);
            let own = self.form.materials.get(material).into_iter().flat_map(|(_, definitions)| definitions.values());
            for definition in own {
                scope.lower(definition)?;
            }
            unproven.retain_mut(|(definition, outcome)| {
                *outcome = scope.lower(definition).map(drop);
                outcome.is_err()
            });
        }
        unproven.into_iter().try_for_each(|(_, outcome)| outcome)
    }
}

impl WeakForm {
    fn symbol(&self, name: &str, family: Family, copies: usize) -> FieldSymbol {
        let components = [Operator::Value, Operator::Derivative]
            .map(|operator| family.piola(operator, self.mesh.dimension()).components(self.mesh.space_dimension()));
        FieldSymbol { name: name.into(), family, copies, components, is_series: false }
    }

    fn checked_symbol(&self, Unknown { name, space, copies }: &Unknown) -> Result<FieldSymbol> {
        let family = space.family();
        ensure_input!(space.mesh().is(&self.mesh), "the field `{name}` is on another mesh than its form");
        let most = if matches!(family, Family::H1 | Family::L2) { 3 } else { 1 };
        ensure_input!(
            (1..=most).contains(copies),
            "the field `{name}` in {family} cannot have {copies} components; give 1 to 3 in H1 and L2, and none in \
             H(curl) and H(div), which hold vectors already"
        );
        Ok(self.symbol(name, family, *copies))
    }

    /// Checks the section of a body of revolution. Collective.
    fn axis(&self) -> Result<f64> {
        ensure_input!(
            (self.mesh.dimension(), self.mesh.space_dimension()) == (2, 2),
            "an axisymmetric problem needs a 2D mesh in the plane z = 0; give the body's section, with x as the radius"
        );
        let [least, most] = self.mesh.bounding_box()?[0];
        ensure_input!(
            least >= -ON_AXIS * most,
            "the mesh reaches x = {least:.4e}, but x is the radius of an axisymmetric problem; give the half with x ≥ 0"
        );
        Ok(ON_AXIS * most)
    }
}
