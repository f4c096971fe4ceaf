//! The problem `∫ c ∂u/∂t v + a(u, v) = l(v)` in H1, discretized in space: `M du/dt + K u = b(t)`.
//!
//! What does not depend on the time is assembled once, as are the terms of K whose coefficients are [`factors`] in t
//! alone. Each source that depends on the time is integrated on the device at each time. If M or K depends on the time in any other
//! way, or anything does on a mesh with hanging nodes, the problem is assembled anew for each time.

mod factors;
mod forcing;
mod load;

use std::sync::OnceLock;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_linalg::{Device, Matrix};

pub use self::factors::Systems;
use self::factors::{Factor, at_levels};
pub use self::forcing::{Forcing, Signal};
pub use self::load::MovingValues;
use super::flow::Functional;
use super::{Fixed, Form, Surface};
use crate::element::Family;
use crate::space::Essential;
use crate::stepping::row_sums;
use crate::{Coefficient, Field, Loads, Point, Space, System};

/// The (owned unknown, weight) of each of some linear functionals.
type Weights = Vec<Vec<(u32, f64)>>;

/// A form with a capacity, and what is to be measured of its solution.
pub struct Transient<'a> {
    form: Form<'a>,
    capacity: Coefficient<'a>,
    surfaces: Vec<Surface>,
    probes: Vec<Functional>,
    /// `None` if it is assembled anew for each time.
    factors: Option<Vec<Factor>>,
    /// M from its first use, if the capacity is the same at all times.
    constant_mass: OnceLock<Matrix>,
}

/// This rank's rows of a [`Transient`] at one time, with no unknown eliminated.
pub struct SemiDiscrete {
    /// M.
    pub mass: Matrix,
    /// K, and the part of b that is not in `loads`.
    pub steady: System,
    /// For each factor in t, what a unit of its [deviation](Transient::deviations) adds to K and to `of_u`.
    pub variations: Vec<(Matrix, Weights)>,
    /// 1 for each free unknown, and else 0. A hanging one is neither free nor fixed.
    pub free: Vec<f64>,
    /// 1 for each fixed unknown, and else 0.
    pub fixed: Vec<f64>,
    /// The values of the fixed unknowns, except those in `moving_values`.
    pub values: Vec<f64>,
    /// The time-dependent parts of b.
    pub loads: Loads,
    /// The time-dependent values.
    pub moving_values: Vec<MovingValues>,
    /// The flows, then what is generated, and then the probes, are these constants plus functionals of u, of du/dt and of the loads.
    pub constants: Vec<f64>,
    /// The functionals of u.
    pub of_u: Weights,
    /// The functionals of du/dt.
    pub of_rate: Weights,
    /// For a rate of u that no stage has made, the flows that M draws through the fixed nodes.
    pub fixed_flows: Weights,
    /// For such a change of u, the change of the flows by convection.
    pub convective_flows: Weights,
}

impl<'a> Transient<'a> {
    /// The flows through `surfaces` and the values at `probes` will be measured, starting from `initial`. Collective.
    pub fn new(
        mut form: Form<'a>,
        capacity: Coefficient<'a>,
        surfaces: Vec<Surface>,
        probes: Vec<Point>,
        initial: &Field,
    ) -> Result<Self> {
        let family = form.space.family();
        ensure_input!(family == Family::H1, "a form in {family} cannot be stepped in time; state the problem in H1");
        ensure_input!(
            form.kernels.is_empty(),
            "a form with a `kernel` cannot be stepped in time; state it with `grad_grad`, `mass` and `robin`"
        );
        form.ensure_in_space(initial)?;
        let matrices_vary = form.matrix_coefficients().chain([&capacity]).any(Coefficient::is_time_dependent);
        let data_vary = form.data().any(Coefficient::is_time_dependent);
        if matrices_vary || data_vary {
            form.space = form.space.with_cheap_loads();
        }
        let is_constrained = (matrices_vary || data_vary) && form.space.mesh().has_hanging_nodes();
        let factors = if is_constrained || capacity.is_time_dependent() { None } else { Factor::all(&form)? };
        let found = |(probe, point): (Option<Functional>, &Point)| {
            probe.ok_or_else(|| {
                Error::Input(format!("the probe at {point:?} lies outside the mesh; choose a point in it"))
            })
        };
        let probes = form.space.probes(&probes)?.into_iter().zip(&probes).map(found).collect::<Result<_>>()?;
        Ok(Self { form, capacity, surfaces, probes, factors, constant_mass: OnceLock::new() })
    }

    /// The space of u.
    pub fn space(&self) -> &Space {
        &self.form.space
    }

    /// The number of flows that are measured. What is generated counts as the last.
    pub fn flow_count(&self) -> usize {
        self.surfaces.len() + 1
    }

    /// Whether one [`SemiDiscrete`] serves at both times, and likewise one of its [`Systems`].
    pub fn is_alike_at(&self, time: f64, other: f64) -> bool {
        let keeps_level = |factor: &Factor| factor.level(time) == factor.level(other);
        time == other || self.factors.as_ref().is_some_and(|factors| factors.iter().all(keeps_level))
    }

    /// How far each coefficient of K that depends on t alone is from the value with which it is assembled at a time.
    pub fn deviations(&self, time: f64) -> Vec<f64> {
        self.factors().iter().map(|factor| factor.deviation(time)).collect()
    }

    fn factors(&self) -> &[Factor] {
        self.factors.as_deref().unwrap_or_default()
    }

    /// Assembles the problem at a time. Collective.
    pub fn discretize(&self, device: &Device, time: f64) -> Result<SemiDiscrete> {
        let (form, inertia) = (self.assembled_part(time), Form::new(self.space()).mass(self.capacity.at_time(time)));
        let mass = match self.constant_mass.get() {
            Some(mass) => mass.clone(),
            None => inertia.assemble()?.matrix,
        };
        if !self.capacity.is_time_dependent() {
            self.constant_mass.get_or_init(|| mass.clone());
        }
        let steady = Form { essential: Vec::new(), ..self.assembled_part(time) }.assemble()?;
        let free = form.free_unknowns()?;
        let fixed = inertia.free_unknowns()?.iter().zip(&free).map(|(either, free)| either - free).collect();

        let tests = form.flow_tests(&self.surfaces)?;
        let mut of_u = form.tested(&tests)?;
        of_u.push(form.generation()?);
        of_u.extend(self.probes.iter().cloned());
        let (mut loads, mut moving_values) = (Loads::new(self.space(), device), Vec::new());
        if self.factors.is_some() {
            loads = self.form.time_dependent_loads(device, &free, &tests)?;
            moving_values = self.form.time_dependent_values(device)?;
        }
        let variation = |factor: &Factor| {
            let terms = factor.terms(&self.form);
            let mut of_u = terms.tested(&tests)?;
            of_u.push(terms.generation()?);
            Ok((factor.stiffness.clone(), weights(of_u)))
        };
        let variations = self.factors().iter().map(variation).collect::<Result<_>>()?;
        let [fixed_flows, convective_flows] = self.flows_outside_stages(&form, &inertia)?;
        Ok(SemiDiscrete {
            mass,
            steady,
            variations,
            free,
            fixed,
            values: form.boundary_values()?,
            loads,
            moving_values,
            constants: of_u.iter().map(|functional| functional.constant.rounded()).collect(),
            of_u: weights(of_u),
            of_rate: weights(inertia.tested(&tests)?),
            fixed_flows,
            convective_flows,
        })
    }

    /// The systems of M / τ + K at a time, and at those that are [alike](Self::is_alike_at). Collective.
    pub fn systems(&self, device: &Device, time: f64, tau: f64) -> Result<Systems> {
        let form = Form { sources: Vec::new(), natural: Vec::new(), ..self.assembled_part(time) };
        let base = form.mass(self.capacity.scaled(tau.recip()).at_time(time)).assemble()?;
        Systems::new(device, base, self.factors())
    }

    /// The value of each owned unknown that is fixed, at a time. Collective.
    pub fn boundary_values(&self, time: f64) -> Result<Vec<f64>> {
        self.form.at_time(time).boundary_values()
    }

    /// Fails with the name and the place of any data that are not finite at a time. Collective.
    pub fn check_data(&self, time: f64) -> Result<()> {
        self.form.at_time(time).assemble().map(drop)
    }

    /// The form at a time, with its factors at their levels, and with zero for the data that are taken at each time.
    fn assembled_part(&self, time: f64) -> Form<'a> {
        if self.factors.is_none() {
            return self.form.at_time(time);
        }
        let constant_part = |data: &Coefficient<'a>| {
            data.map(&mut |piece| if piece.is_time_dependent() { 0.0.into() } else { piece.clone() })
        };
        self.form.mapped(|coefficient| at_levels(coefficient, time), constant_part)
    }

    /// A jump of the boundary values and the range limiter change u outside of the stages. These are the
    /// [`SemiDiscrete::fixed_flows`] and the [`SemiDiscrete::convective_flows`] of such a change.
    fn flows_outside_stages(&self, form: &Form<'a>, inertia: &Form) -> Result<[Weights; 2]> {
        // `conditions` has no Robin terms, so its tests take convection as ∫ h u, however large h is.
        let (mut conditions, mut convection) = (Form::new(self.space()).mass(0.0), Form::new(self.space()).mass(0.0));
        for boundary in form.essential_boundaries() {
            conditions = conditions.essential(boundary, 0.0);
        }
        for (boundary, h) in &form.robin {
            conditions = conditions.natural(boundary.clone(), 0.0);
            convection = convection.robin(boundary.clone(), h.clone(), 0.0);
        }
        let tests = conditions.flow_tests(&self.surfaces)?;
        let outward = |flows: Vec<Functional>| {
            let flows = flows.into_iter().zip(&self.surfaces);
            flows.map(|(flow, surface)| if surface.is_crossed { Vec::new() } else { flow.terms }).collect()
        };
        Ok([inertia.tested(&tests)?, convection.tested(&tests)?].map(outward))
    }
}

fn weights(functionals: Vec<Functional>) -> Weights {
    functionals.into_iter().map(|functional| functional.terms).collect()
}

impl<'a> Form<'a> {
    /// The coefficients of a(u, v).
    fn matrix_coefficients(&self) -> impl Iterator<Item = &Coefficient<'a>> {
        self.terms.iter().map(|(_, c)| c).chain(self.robin.iter().map(|(_, h)| h))
    }

    /// The sources and the data of the boundary conditions.
    fn data(&self) -> impl Iterator<Item = &Coefficient<'a>> {
        let values = self.essential.iter().map(|(_, fixed)| fixed.data());
        self.sources.iter().chain(values).chain(self.natural.iter().map(|(_, g)| g))
    }

    fn at_time(&self, time: f64) -> Self {
        self.mapped(|coefficient| coefficient.at_time(time), |data| data.at_time(time))
    }

    /// The form with other [coefficients](Self::matrix_coefficients), and with `replace` applied to its [data](Self::data).
    fn mapped(
        &self,
        coefficient: impl Fn(&Coefficient<'a>) -> Coefficient<'a>,
        replace: impl Fn(&Coefficient<'a>) -> Coefficient<'a>,
    ) -> Self {
        let fixed = |fixed: &Fixed<'a>| match fixed {
            Fixed::Value(value) => Fixed::Value(replace(value)),
            Fixed::Outflow(g) => Fixed::Outflow(replace(g)),
        };
        Self {
            terms: self.terms.iter().map(|(product, c)| (*product, coefficient(c))).collect(),
            robin: self.robin.iter().map(|(boundary, h)| (boundary.clone(), coefficient(h))).collect(),
            sources: self.sources.iter().map(&replace).collect(),
            essential: self.essential.iter().map(|(boundary, own)| (boundary.clone(), fixed(own))).collect(),
            natural: self.natural.iter().map(|(boundary, g)| (boundary.clone(), replace(g))).collect(),
            divergence: self.divergence.clone(),
            ..Self::new(&self.space)
        }
    }

    /// ∫ f − b u over the cells, for the sources f and the mass b. Collective.
    fn generation(&self) -> Result<Functional> {
        let (ones, mut generation) = (vec![1.0; self.space.layout().owned_len()], Functional::default());
        for source in &self.sources {
            let integral = Field::new(&self.space, ones.clone())?.inner_product(source.clone())?;
            if self.space.comm().rank() == 0 {
                generation.constant += integral;
            }
        }
        let masses = Vec::from_iter(self.terms.iter().filter(|(product, _)| product.family.is_none()).cloned());
        if !masses.is_empty() {
            let mass = Self { terms: masses, ..Self::new(&self.space) }.assemble()?.matrix;
            generation.terms.extend((0..).zip(row_sums(&mass, &ones)).map(|(slot, sum)| (slot, -sum)));
        }
        Ok(generation)
    }

    /// For each owned unknown, 0 if it is fixed or hangs, and else 1.
    fn free_unknowns(&self) -> Result<Vec<f64>> {
        let essential = Essential::new(&self.space, &self.essential_boundaries())?;
        let is_free = |slot: usize| !essential.is_fixed[slot] && self.space.masters(slot).is_empty();
        Ok((0..self.space.layout().owned_len()).map(|slot| f64::from(is_free(slot))).collect())
    }

    fn boundary_values(&self) -> Result<Vec<f64>> {
        let (_, mut values) = self.essential_values()?;
        values.truncate(self.space.layout().owned_len());
        Ok(values)
    }
}

impl<'a> Fixed<'a> {
    fn data(&self) -> &Coefficient<'a> {
        let (Self::Value(data) | Self::Outflow(data)) = self;
        data
    }
}
