//! The linear problems, as the builder states them.

use halogrid::{Boundary, Coefficient, Form, Space};

use super::BuiltIn;
use crate::case::{Kind, Named};

impl BuiltIn<'_> {
    /// The k of the flux −k ∇u.
    pub(super) fn stiffness(self) -> Coefficient<'static> {
        self.tables.conductivity.as_ref().unwrap_or(&self.tables.stiffness).clone()
    }

    pub(super) fn mass(self) -> Option<Coefficient<'static>> {
        self.tables.mass.clone()
    }

    pub(super) fn capacity(self) -> Coefficient<'static> {
        self.tables.capacity.clone().unwrap_or(0.0.into())
    }

    pub(super) fn source(self) -> Option<Coefficient<'static>> {
        self.tables.source.clone()
    }

    /// The steady problem.
    pub(super) fn form(self, space: &Space) -> Form<'static> {
        let (form, stiffness) = (Form::new(space), self.tables.stiffness.clone());
        let mut form = match self.tables.kind {
            Kind::Darcy => return self.darcy(form.mass(stiffness)),
            Kind::Heat => form.grad_grad(stiffness),
            Kind::GradDiv => form.div_div(stiffness),
            Kind::CurlCurl => form.curl_curl(stiffness),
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
            if let Some([h, load]) = &condition.convection {
                form = form.robin(boundary.clone(), h.coefficient(), load.coefficient());
            }
        }
        form
    }

    /// K⁻¹u + ∇p = ρg and div u = f. Here a flux is essential and a value natural.
    fn darcy(self, form: Form<'static>) -> Form<'static> {
        let given = self.conditions().filter(|(_, condition)| condition.value.is_given());
        let closed = Boundary::OuterExcept(given.clone().map(|(boundary, _)| boundary.clone()).collect());
        let form = self.tables.force.clone().into_iter().fold(form, Form::source);
        let mut form = form.divergence(self.source().unwrap_or(0.0.into())).outflow(closed, 0.0);
        for (boundary, Named { value: condition, .. }) in given {
            if let Some(value) = &condition.value {
                form = form.natural(boundary.clone(), value.coefficient());
            }
            if let Some(flux) = &condition.flux {
                form = form.outflow(boundary.clone(), flux.coefficient());
            }
            if let Some([resistance, load]) = &condition.convection {
                form = form.robin(boundary.clone(), resistance.coefficient(), 0.0);
                form = form.natural(boundary.clone(), load.coefficient());
            }
        }
        form
    }
}
