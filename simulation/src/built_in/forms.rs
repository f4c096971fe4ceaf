//! The weak form of each kind of physics.

use halogrid::{Boundary, Coefficient, Form, Formula, Region, Space};

use super::BuiltIn;
use crate::case::{Condition, Kind, Material, Named, Quantity};

impl Condition {
    /// What flows in where the solution is zero.
    fn inflows(&self) -> impl Iterator<Item = Quantity> {
        let from_ambient = self.convection.iter().map(|[coefficient, ambient]| ambient.times(coefficient.formula()));
        self.flux.iter().cloned().chain(from_ambient)
    }
}

impl<'a> BuiltIn<'a> {
    pub(super) fn materials(self) -> impl Iterator<Item = (&'a Option<Region>, &'a Material)> {
        self.simulation.regions.iter().zip(self.tables.materials.iter().map(|material| &material.value))
    }

    /// One of the materials' quantities, which is zero where it is not given; `None` if that is everywhere.
    pub(super) fn by_material(
        self,
        pick: impl Fn(&Material) -> Option<Coefficient<'static>>,
    ) -> Option<Coefficient<'static>> {
        if let [only] = &self.tables.materials[..] {
            return pick(&only.value);
        }
        let parts = Vec::from_iter(self.materials().map(|(region, material)| (region.clone(), pick(material))));
        let is_given = parts.iter().any(|(_, part)| part.is_some());
        is_given.then(|| Coefficient::of_parts(parts.into_iter().map(|(at, part)| (at, part.unwrap_or(0.0.into())))))
    }

    pub(super) fn stiffness(self) -> Coefficient<'static> {
        self.by_material(|material| Some(material.stiffness.coefficient())).unwrap_or(0.0.into())
    }

    pub(super) fn mass(self) -> Option<Coefficient<'static>> {
        self.by_material(|material| material.mass.as_ref().map(Quantity::coefficient))
    }

    pub(super) fn capacity(self) -> Coefficient<'static> {
        self.by_material(|material| material.capacity.as_ref().map(Quantity::coefficient)).unwrap_or(0.0.into())
    }

    pub(super) fn source(self) -> Option<Coefficient<'static>> {
        self.by_material(|material| material.source.as_ref().map(Quantity::coefficient))
    }

    /// The steady problem.
    pub(super) fn form(self, space: &Space) -> Form<'static> {
        let form = Form::new(space);
        let mut form = match self.tables.kind {
            Kind::Darcy => return self.darcy(form),
            Kind::Heat => form.grad_grad(self.stiffness()),
            Kind::GradDiv => form.div_div(self.stiffness()),
            Kind::CurlCurl => form.curl_curl(self.stiffness()),
        };
        form = self.mass().into_iter().fold(form, Form::mass);
        form = self.source().into_iter().fold(form, Form::source);
        for (boundary, Named { value: condition, .. }) in self.conditions() {
            if let Some(value) = &condition.value {
                form = form.essential(boundary.clone(), value.coefficient());
            }
            if let Some(flux) = &condition.flux {
                form = form.natural(boundary.clone(), flux.coefficient());
            }
            if let Some([h, ambient]) = &condition.convection {
                form = form.robin(boundary.clone(), h.coefficient(), ambient.times(h.formula()).coefficient());
            }
        }
        form
    }

    /// K⁻¹u + ∇p = 0 and div u = f. Here a flux is essential and a value natural. Convection,
    /// u · n = h (p − ambient) − flux, is solved for p.
    fn darcy(self, form: Form<'static>) -> Form<'static> {
        let resistance = self.by_material(|material| Some(material.stiffness.inverse().coefficient()));
        let source = self.source().unwrap_or(0.0.into());
        let given = self.conditions().filter(|(_, condition)| condition.value.is_given());
        let closed = Boundary::OuterExcept(given.clone().map(|(boundary, _)| boundary.clone()).collect());
        let form = resistance.into_iter().fold(form, Form::mass).divergence(source).outflow(closed, 0.0);
        given.fold(form, |form, (boundary, Named { value: condition, .. })| match condition {
            Condition { value: Some(value), .. } => form.natural(boundary.clone(), value.times(-1.0).coefficient()),
            Condition { convection: Some([coefficient, _]), .. } => {
                let factor = Formula::from(-1.0) / coefficient.formula();
                let form = form.robin(boundary.clone(), coefficient.inverse().coefficient(), 0.0);
                condition
                    .inflows()
                    .fold(form, |form, inflow| form.natural(boundary.clone(), inflow.times(&factor).coefficient()))
            }
            _ => condition
                .inflows()
                .fold(form, |form, flux| form.outflow(boundary.clone(), flux.times(-1.0).coefficient())),
        })
    }
}
