//! The series that a run in time writes, and goes on from.

use std::path::Path;
use std::time::Instant;

use halogrid::io::{CaseRecord, Output, ResultFile, Series, Step, Table};
use halogrid::{Mesh, Result};

use super::resume::{ensure_same_mesh, ensure_same_precedence};
use crate::Simulation;
use crate::case::Time;

/// The dataset with the time steps between two that are saved.
const EVERY: &str = "case/every";

/// The result of a run.
pub(crate) struct Store<'a> {
    simulation: &'a Simulation<'a>,
    path: &'a Path,
    pub(crate) series: Series,
    mesh: Mesh,
    record: CaseRecord,
    digests: [i64; 3],
    /// The time steps between two that are saved.
    pub(crate) every: u64,
    pub(crate) is_resumed: bool,
    pub(crate) seconds: f64,
}

impl<'a> Store<'a> {
    pub(crate) fn new(
        simulation: &'a Simulation,
        time: &Time,
        mesh: &Mesh,
        path: &'a Path,
        resume: bool,
    ) -> Result<Self> {
        let start = Instant::now();
        let series = Series::begin(mesh.comm(), path, &simulation.case.tables())?;
        // Only now that the series is locked can no other case put its own there.
        mesh.comm().broadcast(|| simulation.case.check_earlier_result(path, resume))?;
        let digests = mesh.digests()?.map(u64::cast_signed);
        Ok(Self {
            simulation,
            path,
            series,
            mesh: mesh.clone(),
            record: CaseRecord { mesh_digests: Some(digests), ..simulation.record(mesh)? },
            digests,
            every: time.every,
            is_resumed: false,
            seconds: start.elapsed().as_secs_f64(),
        })
    }

    /// The last saved step and the history up to it, if there is a result. The series is then to be resumed.
    pub(crate) fn last_step(&mut self) -> Result<Option<(Step, Vec<Table>)>> {
        let (path, mesh) = (self.path, &self.mesh);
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
        (self.every, self.is_resumed) = (every, true);
        Ok(Some((step, history)))
    }

    /// Unless the case gives `output.every`, a series goes on saving as it did, whatever its new end.
    fn interval_after(&self, result: &ResultFile) -> Result<u64> {
        if self.simulation.case.settings()?.keys("output").iter().any(|key| key.eq_ignore_ascii_case("every")) {
            return Ok(self.every);
        }
        let stored = if result.has(EVERY) { result.read(EVERY)? } else { result.read("steps/number")? };
        Ok(stored.into_iter().find(|&steps| steps > 0).unwrap_or(self.every))
    }

    pub(crate) fn save(&mut self, output: Output<Mesh>, number: u64, time: f64) -> Result<()> {
        let (start, inputs) = (Instant::now(), self.simulation.case.inputs());
        self.record.save_interval = Some(self.every);
        self.series.save(&output.case(&self.record).inputs(&inputs), number, time)?;
        self.seconds += start.elapsed().as_secs_f64();
        Ok(())
    }
}
