//! The solution of a form, and what can be read from it.

use std::rc::Rc;

use halogrid_discretization::{Assembler, State};
use serde::Serialize;

use super::newton::Newton;
use crate::{Error, Estimate, Field, FilmFlow, Monitor, Result, Vector};

/// The unknowns of a [`WeakForm`](crate::WeakForm) at one time, on their device. All ranks make the same calls.
pub struct Solution {
    assembler: Rc<Assembler>,
    pub(super) u: Vector,
    rate: Option<Vector>,
    time: f64,
    last_step: Option<Rc<LastStep>>,
}

/// The last step of Newton's method. A reaction beside a good conductor is a difference of nearly equal numbers, and
/// may lie wholly in the digits that adding the step to the unknowns rounds away.
pub(super) struct LastStep {
    pub(super) u: Vector,
    pub(super) rate: Option<Vector>,
    pub(super) factors: [f64; 2],
    pub(super) step: Vector,
}

/// What a [`Monitor`] has measured. Serialized, it is a number, a list, or a list of rows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Reading {
    /// A number.
    Scalar(f64),
    /// Its components.
    Vector(Vec<f64>),
    /// Its rows.
    Matrix(Vec<Vec<f64>>),
}

impl Reading {
    /// From its numbers, in rows of so many `columns`. A vector is one column.
    pub fn new(columns: usize, values: Vec<f64>) -> Self {
        if columns > 1 { Self::Matrix(values.chunks(columns).map(Vec::from).collect()) } else { values.into() }
    }

    /// All its numbers, row after row.
    pub fn values(&self) -> Vec<f64> {
        match self {
            Self::Scalar(value) => vec![*value],
            Self::Vector(values) => values.clone(),
            Self::Matrix(rows) => rows.concat(),
        }
    }
}

/// A scalar, if there is one value.
impl From<Vec<f64>> for Reading {
    fn from(values: Vec<f64>) -> Self {
        if let [value] = values[..] { Self::Scalar(value) } else { Self::Vector(values) }
    }
}

impl Solution {
    pub(super) fn new(newton: &Newton, u: Vector, rate: Option<Vector>, time: f64) -> Self {
        Self { assembler: newton.assembler().clone(), u, rate, time, last_step: newton.last_step.clone() }
    }

    /// The components of one of the form's fields or outputs. A scalar has one, and so has a field in H(curl) or
    /// H(div).
    pub fn field(&self, name: &str) -> Result<Vec<Field>> {
        let find = |all: Named| all.into_iter().find(|(own, _)| own == name).map(|(_, components)| components);
        let found = match find(self.together(unknowns)?) {
            None => find(self.together(Assembler::outputs)?),
            found => found,
        };
        found.ok_or_else(|| Error::Input(format!("the form has no field or output `{name}`; give one of its names")))
    }

    /// The name and the components of each field, and then of each output. A complex one comes as `NAME_real` and
    /// `NAME_imag`.
    pub fn fields(&self) -> Result<Vec<(String, Vec<Field>)>> {
        self.together(|assembler, state| {
            Ok(unknowns(assembler, state)?.into_iter().chain(assembler.outputs(state)?).collect())
        })
    }

    /// An estimate of the error in the energy, from how much the fluxes jump within each material.
    pub fn estimate(&self) -> Result<Estimate> {
        self.together(|assembler, state| {
            let Some(imag) = imaginary_part(assembler, state)? else { return assembler.estimate(&[state]) };
            assembler.estimate(&[state, State::steady(&imag)])
        })
    }

    /// What each of the form's monitors measures.
    pub fn monitors(&self) -> Result<Vec<(String, Reading)>> {
        let reading =
            |(name, [_, columns], values): (&str, [usize; 2], _)| (name.into(), Reading::new(columns, values));
        self.together(|assembler, state| Ok(assembler.monitors(state)?.into_iter().map(reading).collect()))
    }

    /// The numbers that any other monitor measures, row after row.
    pub fn measure(&self, monitor: Monitor) -> Result<Vec<f64>> {
        self.together(|assembler, state| assembler.measure(monitor, state))
    }

    /// For each of the form's essential values in turn, the sum of the residual over the unknowns that it fixes: one
    /// for each component of a field in H1, and none for any other. In elasticity it is the force that the support
    /// exerts. The forces of the boundaries that [slide](crate::WeakForm::slide) follow. In a harmonic form they are
    /// the real parts.
    pub fn reactions(&self) -> Result<Vec<Vec<f64>>> {
        self.together(|assembler, state| assembler.reactions(state, self.last_step(state)))
    }

    /// The flows through the boundaries on which a term h (u − u∞) all but fixes a scalar. A monitor of such a term
    /// would measure round-off.
    pub fn film_flows(&self) -> Result<Vec<FilmFlow>> {
        self.together(|assembler, state| assembler.film_flows(state, self.last_step(state)))
    }

    /// For each call of [`WeakForm::interfaces`](crate::WeakForm::interfaces), the flow across each of its surfaces.
    pub fn interface_flows(&self) -> Result<Vec<Vec<f64>>> {
        self.together(|assembler, state| assembler.interface_flows(state, self.last_step(state)))
    }

    /// The state before the step that ended with this one, and that step.
    fn last_step<'a>(&'a self, state: State<'a>) -> Option<(State<'a>, &'a Vector)> {
        let LastStep { u, rate, factors, step } = self.last_step.as_deref()?;
        Some((State { u, rate: rate.as_ref(), factors: *factors, ..state }, step))
    }

    pub(super) fn state(&self) -> State<'_> {
        State { rate: self.rate.as_ref(), time: self.time, ..State::steady(&self.u) }
    }

    #[track_caller]
    fn together<'a, T>(&'a self, work: impl FnOnce(&'a Assembler, State<'a>) -> Result<T>) -> Result<T> {
        let state = self.state();
        self.assembler.layout().comm().together(|| work(&self.assembler, state))
    }
}

/// Fields by their names and components.
type Named = Vec<(String, Vec<Field>)>;

fn unknowns(assembler: &Assembler, state: State) -> Result<Named> {
    let names = assembler.form().fields().map(|(name, ..)| name);
    let fields = names.zip(assembler.fields(state.u)?);
    let Some(imag) = imaginary_part(assembler, state)? else {
        return Ok(fields.map(|(name, components)| (name.into(), components)).collect());
    };
    let both = fields.zip(assembler.fields(&imag)?);
    Ok(both.flat_map(|((name, real), imag)| [(format!("{name}_real"), real), (format!("{name}_imag"), imag)]).collect())
}

/// A complex amplitude is kept as the state at t = 0, so it is `u − i u̇ / ω`.
fn imaginary_part(assembler: &Assembler, state: State) -> Result<Option<Vector>> {
    assembler.form().angular_frequency().zip(state.rate).map(|(omega, rate)| rate.rounded(-1.0 / omega)).transpose()
}
