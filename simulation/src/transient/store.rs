//! The series that a run in time writes, and goes on from.

use std::path::Path;
use std::time::Instant;

use halogrid::io::{Lattice, RawOutput, ResultFile, Series, Step, Table};
use halogrid::{Field, Result, Space};

use super::resume::{DIGESTS, ensure_same_mesh, ensure_same_precedence};
use crate::Simulation;
use crate::case::Time;
use crate::measures::Measures;
use crate::steady::{FLUX, TEMPERATURE};

/// The dataset with the time steps between two that are saved.
const EVERY: &str = "case/every";

/// The result of a run.
pub(super) struct Store<'a> {
    simulation: &'a Simulation<'a>,
    path: &'a Path,
    pub(super) series: Series,
    space: Space,
    lattice: Lattice,
    keys: Vec<u64>,
    digests: [i64; 3],
    /// The time steps between two that are saved.
    pub(super) every: u64,
    pub(super) is_resumed: bool,
    pub(super) seconds: f64,
}

impl<'a> Store<'a> {
    pub(super) fn new(
        simulation: &'a Simulation,
        time: &Time,
        space: &Space,
        path: &'a Path,
        resume: bool,
    ) -> Result<Self> {
        let (start, mesh) = (Instant::now(), space.mesh());
        let series = Series::begin(mesh.comm(), path, &simulation.case.tables())?;
        // Only now that the series is locked can no other case put its own there.
        mesh.comm().broadcast(|| simulation.case.check_earlier_result(path, resume))?;
        Ok(Self {
            simulation,
            path,
            series,
            space: space.clone(),
            lattice: Lattice::new(mesh, &[space])?,
            keys: space.keys(),
            digests: mesh.digests()?.map(u64::cast_signed),
            every: time.every,
            is_resumed: false,
            seconds: start.elapsed().as_secs_f64(),
        })
    }

    /// The last saved solution with its step and the history up to it, if there is a result.
    pub(super) fn resume(&mut self, measures: &Measures) -> Result<Option<(Field, Step, Vec<Table>)>> {
        let (path, mesh) = (self.path, self.space.mesh());
        let saved = mesh.comm().broadcast(|| {
            if !path.metadata().is_ok_and(|file| file.len() > 0) {
                tracing::warn!("there is no {} to resume, so the run starts at t = 0", path.display());
                return Ok(None);
            }
            let result = ResultFile::open(path)?;
            let step = result.steps()?.pop().ok_or_else(|| result.damaged("steps", "there are none"))?;
            Ok(Some((step, result.history()?, self.interval_after(&result)?, result.has(DIGESTS))))
        })?;
        let Some((step, history, every, has_present_layout)) = saved else { return Ok(None) };
        ensure_same_mesh(path, mesh, &self.digests)?;
        ensure_same_precedence(path, self.simulation, mesh)?;
        let (u, is_same_order) = self.space.restore(path, TEMPERATURE)?;
        let [probes, flows] = [measures.points.len(), measures.surfaces.len()].map(|count| vec![0.0; count]);
        self.series.resume(&measures.rows(0.0, &probes, &flows, 0, 0.0), is_same_order && has_present_layout)?;
        (self.every, self.is_resumed) = (every, true);
        Ok(Some((u, step, history)))
    }

    /// Unless the case gives `output.every`, a series goes on saving as it did, whatever its new end.
    fn interval_after(&self, result: &ResultFile) -> Result<u64> {
        if self.simulation.case.settings()?.keys("output").iter().any(|key| key.eq_ignore_ascii_case("every")) {
            return Ok(self.every);
        }
        let stored = if result.has(EVERY) { result.read(EVERY)? } else { result.read("steps/number")? };
        Ok(stored.into_iter().find(|&steps| steps > 0).unwrap_or(self.every))
    }

    /// The flux takes the conductivity at `data_time`.
    pub(super) fn save(&mut self, u: &Field, number: u64, time: f64, data_time: f64) -> Result<()> {
        let (lattice, simulation, start) = (&self.lattice, self.simulation, Instant::now());
        let output = simulation.record(RawOutput::on_drawing(lattice));
        let output = output.integers(DIGESTS, &self.digests).integers(EVERY, &[self.every as i64]);
        let output = lattice.add_state(output, TEMPERATURE, u, &self.keys)?;
        self.series.save(
            &lattice.add_flux(output, FLUX, u, &simulation.stiffness().at_time(data_time))?,
            number,
            time,
        )?;
        self.seconds += start.elapsed().as_secs_f64();
        Ok(())
    }
}
