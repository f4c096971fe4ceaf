//! Fields in H(curl) and H(div) that have no mass in some cells, where nothing determines their gradients or curls.
//!
//! The part of the loads that acts on those is left out if quadrature and flat faces explain it, and is refused if not.
//! The solution gets Coulomb's gauge.

use halogrid_discretization::{Assembler, Projections};

use crate::gauge::projections;
use crate::{Norm, Result, Vector};

/// Sources that change in time are judged again when the part that is left out has grown by this factor.
pub(super) const GROWTH: f64 = 2.0;

#[derive(Default)]
pub(super) struct Gauges {
    /// Each with its field.
    fields: Vec<(usize, Projections)>,
    /// The size of the part that was left out when the sources were last judged.
    judged: Option<f64>,
}

impl Gauges {
    /// The part of a `residual` at `time` that no solution can take away, if there may be one.
    pub(super) fn left_out(&mut self, assembler: &Assembler, time: f64, residual: &Vector) -> Result<Option<Vector>> {
        if self.judged.is_none() {
            self.judge(assembler, time)?;
        }
        if self.fields.is_empty() {
            self.judged = Some(0.0);
            return Ok(None);
        }
        let mut part = self.compatible(assembler, residual)?;
        part.axpby(1.0, residual, -1.0)?;
        let size = part.norm(Norm::L2, assembler.layout().comm())?;
        if size > GROWTH * *self.judged.get_or_insert(size) {
            self.judge(assembler, time)?;
            self.judged = Some(size);
        }
        Ok(Some(part))
    }

    /// Refuses sources that have no solution at `time`.
    pub(super) fn judge(&mut self, assembler: &Assembler, time: f64) -> Result<()> {
        self.fields.clear();
        for field in 0..assembler.structure().len() {
            if let Some(gauge) = assembler.gauge(field, time)? {
                self.fields.push((field, gauge.solvable(projections(&gauge, assembler.device().clone())?)?));
            }
        }
        Ok(())
    }

    pub(super) fn has_field(&self, field: usize) -> bool {
        self.fields.iter().any(|own| own.0 == field)
    }

    /// A residual without that part.
    pub(super) fn compatible(&mut self, assembler: &Assembler, residual: &Vector) -> Result<Vector> {
        let mut rest = residual.try_clone()?;
        for (field, projections) in &mut self.fields {
            let range = assembler.structure()[*field].range.clone();
            let own = projections.compatible(residual.part(range.clone())?)?;
            rest.copy_from(range.start, &own, 0..own.len())?;
        }
        Ok(rest)
    }

    /// Makes `u` orthogonal in L2 to all that is not determined.
    pub(super) fn fix(&mut self, assembler: &Assembler, u: &mut Vector) -> Result<()> {
        for (field, projections) in &mut self.fields {
            let range = assembler.structure()[*field].range.clone();
            let load = assembler.mass_product(*field, u)?.part(range.clone())?;
            let mut own = u.part(range.clone())?;
            own.axpby(-1.0, &projections.field_for(&load)?, 1.0)?;
            u.copy_from(range.start, &own, 0..own.len())?;
        }
        Ok(())
    }
}
