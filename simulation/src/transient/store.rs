//! The series that a run in time writes, and goes on from.

use std::path::Path;
use std::time::Instant;

use halogrid::io::{CaseRecord, ResultFile, Series, Step, Table};
use halogrid::{Mesh, Result};

use super::Transient;
use super::resume::{DataDigest, ensure_same_data, ensure_same_mesh, ensure_same_precedence};
use crate::case::Time;
use crate::{Simulation, monitors};

/// The dataset with the time steps between two that are saved.
const EVERY: &str = "case/every";

/// The result of a run.
pub(super) struct Store<'a> {
    simulation: &'a Simulation<'a>,
    path: &'a Path,
    pub(super) series: Series,
    mesh: Mesh,
    record: CaseRecord,
    digests: [i64; 3],
    data_digest: DataDigest,
    /// The time steps between two that are saved.
    pub(super) every: u64,
    pub(super) seconds: f64,
}

impl<'a> Store<'a> {
    pub(super) fn new(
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
        let (digests, data_digest) = (mesh.digests()?.map(u64::cast_signed), DataDigest::new(simulation, mesh)?);
        Ok(Self {
            simulation,
            path,
            series,
            mesh: mesh.clone(),
            record: CaseRecord { mesh_digests: Some(digests), ..simulation.record(mesh)? },
            digests,
            data_digest,
            every: time.every,
            seconds: start.elapsed().as_secs_f64(),
        })
    }

    /// The last saved step and the history up to it, if there is a result. The series is then to be resumed.
    pub(super) fn last_step(&mut self) -> Result<Option<(Step, Vec<Table>)>> {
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
        ensure_same_data(path, mesh, self.data_digest.until(step.time, mesh.comm())?)?;
        ensure_same_precedence(path, self.simulation, mesh)?;
        self.every = every;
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

    /// Adds the present rows to the tables.
    pub(super) fn record(&mut self, solution: &impl Transient) -> Result<()> {
        let mut rows = solution.rows()?;
        rows.extend(monitors::row(solution.time(), &solution.readings()?));
        self.series.record(&rows)
    }

    pub(super) fn save(&mut self, solution: &impl Transient, number: u64) -> Result<()> {
        let (start, inputs) = (Instant::now(), self.simulation.case.inputs());
        self.record.save_interval = Some(self.every);
        self.record.data_digest = Some(self.data_digest.until(solution.time(), self.mesh.comm())?);
        solution
            .save(|output| self.series.save(&output.case(&self.record).inputs(&inputs), number, solution.time()))?;
        self.seconds += start.elapsed().as_secs_f64();
        Ok(())
    }
}
