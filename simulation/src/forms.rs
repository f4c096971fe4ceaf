//! The weak form of each kind of physics.

use halogrid::{Boundary, Coefficient, Form, Formula, Mesh, Result, Space};

use crate::Simulation;
use crate::case::{Condition, Kind, Material, Quantity};

/// When the quantities of a case are taken.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) time: f64,
    /// Whether sources and boundary data that move are left out, to be added on the device.
    pub(crate) is_still: bool,
}

impl Moment {
    pub(crate) fn at(time: f64) -> Self {
        Self { time, is_still: false }
    }

    fn data(self, quantity: &Quantity) -> Coefficient<'static> {
        if self.is_still && quantity.moves() { 0.0.into() } else { quantity.at(self.time) }
    }
}

impl Condition {
    /// What flows in where the solution is zero.
    pub(crate) fn inflows(&self) -> impl Iterator<Item = Quantity> {
        let from_ambient = self.convection.iter().map(|[coefficient, ambient]| ambient.times(coefficient.formula()));
        self.flux.iter().cloned().chain(from_ambient)
    }
}

impl Simulation<'_> {
    /// One of the materials' quantities, which is zero where it is not given; `None` if that is everywhere.
    pub(crate) fn by_material(
        &self,
        pick: impl Fn(&Material) -> Option<Coefficient<'static>>,
    ) -> Option<Coefficient<'static>> {
        if let [(_, only)] = self.materials[..] {
            return pick(only);
        }
        let parts = Vec::from_iter(self.materials.iter().map(|(region, material)| (region.clone(), pick(material))));
        let is_given = parts.iter().any(|(_, part)| part.is_some());
        is_given.then(|| Coefficient::of_parts(parts.into_iter().map(|(at, part)| (at, part.unwrap_or(0.0.into())))))
    }

    pub(crate) fn stiffness(&self, time: f64) -> Coefficient<'static> {
        self.by_material(|material| Some(material.stiffness.at(time))).unwrap_or(0.0.into())
    }

    pub(crate) fn mass(&self, time: f64) -> Option<Coefficient<'static>> {
        self.by_material(|material| Some(material.mass.as_ref()?.at(time)))
    }

    pub(crate) fn capacity(&self, time: f64, factor: f64) -> Coefficient<'static> {
        self.by_material(|material| Some(material.capacity.as_ref()?.times(factor).at(time))).unwrap_or(0.0.into())
    }

    pub(crate) fn source(&self, moment: Moment) -> Option<Coefficient<'static>> {
        let is_taken = |source: &&Quantity| !(moment.is_still && source.moves());
        self.by_material(|material| Some(material.source.as_ref().filter(is_taken)?.at(moment.time)))
    }

    pub(crate) fn space(&self, mesh: &Mesh) -> Result<Space> {
        match self.case.kind {
            Kind::Heat => Space::h1(mesh, self.case.order),
            Kind::Darcy | Kind::GradDiv => Space::hdiv(mesh, self.case.order),
            Kind::CurlCurl => Space::hcurl(mesh, self.case.order),
        }
    }

    /// The steady problem.
    pub(crate) fn form(&self, space: &Space, moment: Moment) -> Form<'static> {
        let (form, time) = (Form::new(space), moment.time);
        let mut form = match self.case.kind {
            Kind::Darcy => return self.darcy(form),
            Kind::Heat => form.grad_grad(self.stiffness(time)),
            Kind::GradDiv => form.div_div(self.stiffness(time)),
            Kind::CurlCurl => form.curl_curl(self.stiffness(time)),
        };
        form = self.mass(time).into_iter().fold(form, Form::mass);
        form = self.source(moment).into_iter().fold(form, Form::source);
        for (boundary, condition) in &self.conditions {
            form =
                condition.value.iter().fold(form, |form, value| form.essential(boundary.clone(), moment.data(value)));
            form = condition.inflows().fold(form, |form, inflow| form.natural(boundary.clone(), moment.data(&inflow)));
            if let Some([coefficient, _]) = &condition.convection {
                form = form.robin(boundary.clone(), coefficient.at(time), 0.0);
            }
        }
        form
    }

    /// K⁻¹u + ∇p = 0 and div u = f. Here a flux is essential and a value natural. Convection,
    /// u · n = h (p − ambient) − flux, is solved for p.
    fn darcy(&self, form: Form<'static>) -> Form<'static> {
        let resistance = self.by_material(|material| Some(material.stiffness.inverse().at(0.0)));
        let source = self.source(Moment::at(0.0)).unwrap_or(0.0.into());
        let is_given = |(_, condition): &&(_, &Condition)| condition.quantities().next().is_some();
        let given = self.conditions.iter().filter(is_given);
        let closed = Boundary::OuterExcept(given.clone().map(|(boundary, _)| boundary.clone()).collect());
        let form = resistance.into_iter().fold(form, Form::mass).divergence(source).outflow(closed, 0.0);
        given.fold(form, |form, (boundary, condition)| match condition {
            Condition { value: Some(value), .. } => form.natural(boundary.clone(), value.times(-1.0).at(0.0)),
            Condition { convection: Some([coefficient, _]), .. } => {
                let factor = Formula::from(-1.0) / coefficient.formula();
                let form = form.robin(boundary.clone(), coefficient.inverse().at(0.0), 0.0);
                condition
                    .inflows()
                    .fold(form, |form, inflow| form.natural(boundary.clone(), inflow.times(&factor).at(0.0)))
            }
            _ => condition.inflows().fold(form, |form, flux| form.outflow(boundary.clone(), flux.times(-1.0).at(0.0))),
        })
    }
}
