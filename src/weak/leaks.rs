//! Fields in H(curl) and H(div) whose mass is small in some cells, such as eddy currents in sea water.
//!
//! Quadrature and flat faces give a source a load on the gradients or curls, as if a little of a coil's current leaked
//! out of it. A small mass would answer with a large field. So that load is taken out, unless the source truly has one.

use halogrid_discretization::{Assembler, Projections, State};

use super::gauge::GROWTH;
use crate::gauge::projections;
use crate::{Norm, Result, Vector};

/// Longer steps in time make the mass smaller. It is looked at again when they have grown by this factor.
const LONGER_STEP: f64 = 4.0;

#[derive(Default)]
pub(super) struct Leaks {
    fields: Vec<Leak>,
    /// The factor of the mass at the last look.
    factor: Option<f64>,
}

/// That of a field whose sources have had no true part on the gradients.
struct Leak {
    field: usize,
    projections: Projections,
    /// Its size when the sources were last judged.
    judged: Option<f64>,
}

impl Leaks {
    /// What is to be taken from a residual at a `state`, if anything.
    pub(super) fn at(&mut self, assembler: &Assembler, state: State) -> Result<Option<Vector>> {
        if self.factor.is_none_or(|last| LONGER_STEP * state.factors[1] < last) {
            let leaks = (0..assembler.structure().len()).map(|field| Leak::new(assembler, field, state).transpose());
            (self.fields, self.factor) = (leaks.flatten().collect::<Result<_>>()?, Some(state.factors[1]));
        }
        if self.fields.is_empty() {
            return Ok(None);
        }
        let zero = Vector::zeros(assembler.device(), state.u.len())?;
        let load = assembler.residual(State { time: state.time, ..State::steady(&zero) })?;
        self.of_load(assembler, state, &load).map(Some)
    }

    /// The same of a `load`, which the sources give at the time of the `state`.
    pub(super) fn of_load(&mut self, assembler: &Assembler, state: State, load: &Vector) -> Result<Vector> {
        let (load, mut all) = (load.weighed(assembler.mask())?, Vector::zeros(assembler.device(), load.len())?);
        for mut leak in std::mem::take(&mut self.fields) {
            let range = assembler.structure()[leak.field].range.clone();
            let mut own = leak.projections.compatible(load.part(range.clone())?)?;
            own.axpby(1.0, &load.part(range.clone())?, -1.0)?;
            let size = own.norm(Norm::L2, assembler.layout().comm())?;
            if size > GROWTH * *leak.judged.get_or_insert(size) {
                if Leak::new(assembler, leak.field, state)?.is_none() {
                    continue;
                }
                leak.judged = Some(size);
            }
            all.copy_from(range.start, &own, 0..own.len())?;
            self.fields.push(leak);
        }
        Ok(all)
    }
}

impl Leak {
    /// `None` if the mass is nowhere small, or if the sources have a true part on the gradients there.
    fn new(assembler: &Assembler, field: usize, state: State) -> Result<Option<Self>> {
        let Some(gauge) = assembler.small_mass_gauge(field, state)? else { return Ok(None) };
        let projections = projections(&gauge, assembler.device().clone())?;
        Ok(projections.is_balanced()?.then_some(Self { field, projections, judged: None }))
    }
}
