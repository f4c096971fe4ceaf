//! What the formulas of a problem tell of its course in time.

use super::Transient;
use crate::{Coefficient, Formula};

/// What drives the solution, as far as formulas tell.
#[derive(Default)]
pub struct Forcing {
    /// Where one is positive the solution may rise without bound, and where it is negative, fall.
    pub inflows: Vec<Formula>,
    /// The values towards which convection and reactions draw the solution.
    pub equilibria: Vec<Formula>,
    /// The parts of all formulas that steps must resolve.
    pub signals: Vec<Signal>,
}

/// A part of a formula that depends on the time, and is no polynomial.
pub struct Signal {
    /// What messages call the formula.
    pub name: String,
    /// The part.
    pub formula: Formula,
    /// Whether it also depends on x, y or z.
    pub depends_on_space: bool,
}

impl Transient<'_> {
    /// Analyses the formulas of the problem.
    pub fn forcing(&self) -> Forcing {
        let (form, mut forcing) = (&self.form, Forcing::default());
        let values = form.essential.iter().map(|(_, fixed)| fixed.data());
        for coefficient in form.matrix_coefficients().chain([&self.capacity]).chain(values) {
            forcing.add_signals(coefficient);
        }
        for (_, reaction) in form.terms.iter().filter(|(product, _)| product.family.is_none()) {
            if reaction.pieces().iter().any(|piece| piece.scalar_formula().and_then(|f| f.constant()) != Some(0.0)) {
                forcing.equilibria.push(0.0.into());
            }
        }
        for source in &form.sources {
            forcing.add_inflow(source);
        }
        for (index, (_, g)) in form.natural.iter().enumerate() {
            match form.robin_loads.iter().position(|&load| load == index) {
                Some(robin) => forcing.add_convection(&form.robin[robin].1, g),
                None => forcing.add_inflow(g),
            }
        }
        forcing
    }
}

impl Forcing {
    fn add_signals(&mut self, coefficient: &Coefficient) {
        for piece in coefficient.pieces() {
            for formula in piece.all_formulas().into_iter().flat_map(Formula::signals) {
                let depends_on_space = (0..3).any(|axis| formula.depends_on(axis));
                self.signals.push(Signal { name: piece.name().into(), formula, depends_on_space });
            }
        }
    }

    fn add_inflow(&mut self, inflow: &Coefficient) {
        self.add_signals(inflow);
        for piece in inflow.pieces() {
            match piece.scalar_formula() {
                Some(formula) => self.inflows.push(formula),
                // A closure may have either sign.
                None => self.inflows.extend([-1.0, 1.0].map(Formula::from)),
            }
        }
    }

    /// The condition k ∇u · n + h u = g draws u towards g / h. Without formulas, it counts as a reaction and an inflow.
    fn add_convection(&mut self, h: &Coefficient, g: &Coefficient) {
        match (h.scalar_formula(), g.scalar_formula()) {
            (Some(h), Some(load)) if h.constant() != Some(0.0) => {
                let ambient = load.cancelled(&h);
                self.add_signals(&Coefficient::from(&ambient).named(g.name()));
                self.equilibria.push(ambient);
            }
            _ => {
                self.equilibria.push(0.0.into());
                self.add_inflow(g);
            }
        }
    }
}
