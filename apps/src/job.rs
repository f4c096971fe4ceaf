//! The course of a solving program: domain, system, solution, files, and the time of each.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Instant;

use halogrid::summary::Joins;
use halogrid::{Comm, Device, Domain, Footprint, Grid, Mesh, Opening, Output, Report, Result, Solvable, Solver};
use serde::Serialize;

use crate::allocator::sparingly;
use crate::{Files, ReportFile, Solving, console};

/// One run of a solving program, on one rank.
pub struct Job<'a, D> {
    comm: &'a Comm,
    options: &'a Solving,
    inputs: Vec<PathBuf>,
    output: Option<PathBuf>,
    report_file: ReportFile<'a>,
    device: Opening,
    domain: D,
    joins: Option<Joins>,
    start: Instant,
    /// The seconds of making the domain, and those of them that went into sharing it out.
    domain_seconds: f64,
    partition_seconds: f64,
}

impl<'a> Job<'a, Grid> {
    /// Begins with a grid, which takes no time but that of sharing it out.
    pub fn on_grid(comm: &'a Comm, options: &'a Solving, default_output: &str, shape: [usize; 3]) -> Result<Self> {
        let job = Self::new(comm, options, Files::new(options, default_output, []), None, || Grid::new(comm, shape))?;
        Ok(Self { partition_seconds: job.domain_seconds, ..job })
    }
}

impl<'a> Job<'a, Mesh> {
    /// Begins with the mesh that `mesh` reads.
    pub fn on_mesh(
        comm: &'a Comm,
        options: &'a Solving,
        files: Files,
        mesh: impl FnOnce() -> Result<Mesh>,
    ) -> Result<Self> {
        Self::on_mesh_and_device(comm, options, files, None, mesh)
    }

    /// The same on a `device` that is open already, if there is one.
    pub(crate) fn on_mesh_and_device(
        comm: &'a Comm,
        options: &'a Solving,
        files: Files,
        device: Option<Device>,
        mesh: impl FnOnce() -> Result<Mesh>,
    ) -> Result<Self> {
        // The rank that reads the file for others would else need far more memory than they do.
        let is_for_others = comm.is_root() && comm.size() > 1;
        let job = Self::new(comm, options, files, device, || if is_for_others { sparingly(mesh) } else { mesh() })?;
        Ok(Self { partition_seconds: job.domain.partition_seconds()?, joins: job.domain.joins(), ..job })
    }

    /// Goes on with the mesh refined `times` times.
    pub fn refined(self, times: usize) -> Result<Self> {
        let (domain, seconds) = timed(self.comm, "refining", || self.domain.refined(times))?;
        let partition_seconds = domain.partition_seconds()?;
        Ok(Self { domain, domain_seconds: self.domain_seconds + seconds, partition_seconds, ..self })
    }
}

impl<'a, D: Domain> Job<'a, D> {
    /// Checks that the files can be written, then makes the domain while the device opens.
    fn new(
        comm: &'a Comm,
        options: &'a Solving,
        files: Files,
        device: Option<Device>,
        domain: impl FnOnce() -> Result<D>,
    ) -> Result<Self> {
        let start = Instant::now();
        files.check(comm, options.report.as_deref())?;
        let (Files { inputs, output, .. }, report_file) = (files, ReportFile::new(comm, options.report.as_deref())?);

        let device = device.map_or_else(|| Opening::start(options.device, comm), Opening::from);
        let (domain, domain_seconds) = timed(comm, "meshing", domain)?;
        Ok(Self {
            comm,
            options,
            inputs,
            output,
            report_file,
            device,
            domain,
            joins: None,
            start,
            domain_seconds,
            partition_seconds: 0.0,
        })
    }

    /// The mesh or the grid.
    pub fn domain(&self) -> &D {
        &self.domain
    }

    /// The device, once it is open. Collective.
    pub fn device(&self) -> Result<Device> {
        self.device.device(self.comm)
    }

    /// The solver that the options ask for, on the device.
    pub fn solver(&self) -> Solver {
        self.options.solver().repeat(self.options.repeat).on(self.device.clone())
    }

    /// Where the result goes.
    pub fn output(&self) -> Option<&Path> {
        self.output.as_deref()
    }

    /// Where the report goes.
    pub fn report_file(&self) -> &ReportFile<'a> {
        &self.report_file
    }

    /// Refuses a solve that the device cannot hold. Ask before refining and assembling. A small one goes on meanwhile,
    /// as its device may still be opening.
    pub fn ensure_room(&self, footprint: Footprint) -> Result<()> {
        if footprint.is_small(self.comm) {
            return Ok(());
        }
        footprint.ensure_room(self.comm, &self.device()?, self.options.algebraic)
    }

    /// Assembles a system and solves it. If that does not converge, the report says so.
    pub fn solve<S: Solvable>(&self, assemble: impl FnOnce() -> Result<S>) -> Result<(S::Solution, Report)> {
        let (system, assembly_seconds) = timed(self.comm, "assembling", assemble)?;
        console::stage("solving");
        let (solution, mut report) = self.solver().attempt(&system)?;
        report.seconds.assemble += assembly_seconds;
        if !report.converged {
            report.seconds.total = Some(self.start.elapsed().as_secs_f64());
            self.report_file.write(&report)?;
        }
        report.ensure_converged()?;
        console::stage("measuring the solution");
        Ok((solution, report))
    }

    /// Writes the solution under `name`, then the report and the summary.
    pub fn finish(&self, name: &str, solution: &D::Field, mut report: Report) -> Result<()> {
        let result = Output::new(&self.domain).field(name, solution).report(&report).inputs(&self.inputs);
        let write = || self.output.iter().try_for_each(|path| result.write(path));
        let ((), output_seconds) = timed(self.comm, "writing", write)?;
        *report.seconds.output.get_or_insert(0.0) += output_seconds;
        self.add_seconds(&mut report);
        self.tell(&report)
    }

    /// Adds the times of the domain and of the whole run.
    pub fn add_seconds(&self, report: &mut Report) {
        report.seconds.mesh = Some(self.domain_seconds - self.partition_seconds);
        report.seconds.partition = Some(self.partition_seconds);
        report.seconds.total = Some(self.start.elapsed().as_secs_f64());
    }

    /// Writes the report and the summary.
    pub fn tell(&self, report: &(impl Serialize + Display)) -> Result<()> {
        self.report_file.write(report)?;
        if let Some(joins) = self.joins {
            console::say(self.comm, joins);
        }
        console::say(self.comm, report);
        if let Some(path) = &self.output {
            console::say(self.comm, format!("result     {}", path.display()));
        }
        Ok(())
    }
}

/// The result of `work`, and the seconds that the slowest rank took.
pub fn timed<T>(comm: &Comm, stage: &'static str, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    console::stage(stage);
    let start = Instant::now();
    let result = work()?;
    Ok((result, comm.max(start.elapsed().as_secs_f64())?))
}
