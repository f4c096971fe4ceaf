//! A steady form that is solved again and again, with other data.

use super::harmonic::Harmonic;
use super::newton::{Equation, Newton};
use crate::{Field, Report, Result, Solution, Solver, Vector, WeakForm};

/// A steady or harmonic [`WeakForm`] that has been compiled. Each solve starts from the last solution, and keeps the
/// matrix and its multigrid unless the new data change them. All ranks make the same calls.
///
/// A [`Solution`] reads the data as they are when it is asked.
pub struct Steady {
    newton: Newton,
    u: Vector,
    /// That of a harmonic form, from its first solve.
    harmonic: Option<Harmonic>,
}

impl Steady {
    /// Terms with `dt` drop out, unless the form is harmonic.
    pub fn new(form: &WeakForm, solver: &Solver) -> Result<Self> {
        Self::compile(form, solver, false)
    }

    /// The same for a form whose loads and data may depend on t.
    pub fn in_time(form: &WeakForm, solver: &Solver) -> Result<Self> {
        Self::compile(form, solver, true)
    }

    fn compile(form: &WeakForm, solver: &Solver, has_time: bool) -> Result<Self> {
        form.mesh().comm().together(|| {
            let newton = solver.newton(form, has_time)?;
            Ok(Self { u: newton.assembler().initial()?, newton, harmonic: None })
        })
    }

    /// The report has the iterations and the seconds of all solves so far.
    pub fn solve(&mut self) -> Result<(Solution, Report)> {
        self.solve_at(0.0)
    }

    /// The same at a time. A harmonic form has none.
    pub fn solve_at(&mut self, mut time: f64) -> Result<(Solution, Report)> {
        let Self { newton, u, harmonic } = self;
        newton.linear.record.history.clear();
        newton.comm().clone().together(|| {
            let mut rate = None;
            if let Some(omega) = newton.assembler().form().angular_frequency() {
                let harmonic = match harmonic {
                    Some(harmonic) => harmonic,
                    None => harmonic.insert(Harmonic::new(newton, omega)?),
                };
                let [real, imag] = harmonic.solve(newton)?;
                (*u, rate, time) = (real, Some(imag.rounded(-omega)?), 0.0);
            } else {
                newton.solve(Equation { time, rate: None }, u)?;
            }
            Ok((Solution::new(newton, u.try_clone()?, rate, time), newton.report(u)?))
        })
    }

    /// Replaces a field that the form was [given](WeakForm::data), by one of the same family and order.
    pub fn set_data(&mut self, name: &str, components: &[Field]) -> Result<()> {
        let has_new_jacobian = self.newton.change(|assembler| assembler.set_data(name, components))?;
        self.harmonic.take_if(|_| has_new_jacobian);
        Ok(())
    }

    /// Changes one of the form's [variables](WeakForm::variable).
    pub fn set_variable(&mut self, name: &str, value: f64) -> Result<()> {
        let has_new_jacobian = self.newton.change(|assembler| assembler.set_variable(name, value))?;
        self.harmonic.take_if(|_| has_new_jacobian);
        Ok(())
    }
}
