//! Solving a [`WeakForm`]: steady by Newton's method, in time, and for its modes.

mod blocks;
mod change;
mod contrast;
mod evolution;
mod gauge;
mod harmonic;
mod inverse;
mod joined;
mod leaks;
mod linear;
mod modes;
mod newton;
mod null;
mod projection;
mod scaling;
mod solution;
mod steady;
mod storage;
mod substitution;

use std::rc::Rc;
use std::time::Instant;

use halogrid_discretization::Assembler;

pub use self::evolution::Evolution;
pub use self::modes::Mode;
use self::newton::Newton;
pub use self::solution::{Reading, Solution};
pub use self::steady::Steady;
use crate::{Report, Result, Solver, WeakForm};

impl Solver {
    /// Solves a form without its terms in `dt`. If it is nonlinear, Newton's method starts from its initial values.
    ///
    /// A [harmonic](WeakForm::harmonic) form keeps those terms.
    pub fn solve_form(&self, form: &WeakForm) -> Result<(Solution, Report)> {
        Steady::new(form, self)?.solve()
    }

    fn newton(&self, form: &WeakForm, is_transient: bool) -> Result<Newton> {
        let device = self.device(form.mesh().comm())?;
        let (start, assembler) = (Instant::now(), Rc::new(Assembler::new(form, &device, is_transient)?));
        Newton::new(assembler, &self.solve, start)
    }
}
