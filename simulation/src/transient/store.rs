//! The series that a run in time writes, and goes on from.

use std::path::Path;
use std::time::Instant;

use halogrid::io::{CaseRecord, Output, ResultFile, Series, Step, Table};
use halogrid::{Field, Result, Space};

use super::resume::{ensure_same_mesh, ensure_same_precedence};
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
    record: CaseRecord,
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
        let digests = mesh.digests()?.map(u64::cast_signed);
        Ok(Self {
            simulation,
            path,
            series,
            space: space.clone(),
            record: CaseRecord { mesh_digests: Some(digests), ..simulation.record(mesh)? },
            digests,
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
            Ok(Some((step, result.history()?, self.interval_after(&result)?)))
        })?;
        let Some((step, history, every)) = saved else { return Ok(None) };
        ensure_same_mesh(path, mesh, &self.digests)?;
        ensure_same_precedence(path, self.simulation, mesh)?;
        let [probes, flows] = [measures.points.len(), measures.surfaces.len()].map(|count| vec![0.0; count]);
        let u = self.series.resume(&self.space, TEMPERATURE, &measures.rows(0.0, &probes, &flows, 0, 0.0))?;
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
        let start = Instant::now();
        let (k, inputs) = (self.simulation.stiffness().at_time(data_time), self.simulation.case.inputs());
        self.record.save_interval = Some(self.every);
        let output = Output::new(self.space.mesh()).field(TEMPERATURE, u).flux(FLUX, u, &k);
        self.series.save(&output.case(&self.record).inputs(&inputs), number, time)?;
        self.seconds += start.elapsed().as_secs_f64();
        Ok(())
    }
}
