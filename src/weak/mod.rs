//! Solving a [`WeakForm`]: steady by Newton's method, in time, and for its modes.

mod blocks;
mod change;
mod evolution;
mod gauge;
mod inverse;
mod joined;
mod linear;
mod modes;
mod newton;
mod null;
mod projection;
mod scaling;
mod solution;
mod substitution;

use std::rc::Rc;
use std::time::Instant;

use halogrid_discretization::Assembler;

pub use self::evolution::Evolution;
pub use self::modes::Mode;
use self::newton::{Equation, Newton};
pub use self::solution::{Reading, Solution};
use crate::{Report, Result, Solver, WeakForm};

impl Solver {
    /// Solves a form without its terms in `dt`. If it is nonlinear, Newton's method starts from its initial values.
    pub fn solve_form(&self, form: &WeakForm) -> Result<(Solution, Report)> {
        form.mesh().comm().together(|| {
            let mut newton = self.newton(form, false)?;
            let mut u = newton.assembler().initial()?;
            newton.solve(Equation::STEADY, &mut u)?;
            let report = newton.report(&u)?;
            Ok((Solution::new(&newton, u, None, 0.0), report))
        })
    }

    fn newton(&self, form: &WeakForm, is_transient: bool) -> Result<Newton> {
        let device = self.device(form.mesh().comm())?;
        let (start, assembler) = (Instant::now(), Rc::new(Assembler::new(form, &device, is_transient)?));
        Newton::new(assembler, &self.solve, start)
    }
}
