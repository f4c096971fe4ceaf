//! The course of a case, from its mesh to its report, for `halogrid run` and for Python.

use std::path::Path;

use halogrid::io::ResultFiles;
use halogrid::{Comm, Device, Error, Failure, Mesh, Result};
use halogrid_simulation::{Progress, Run, Simulation, Sweep, Swept};
use indicatif::HumanDuration;
use serde_json::json;

use crate::{Files, Job, Solving, console};

/// How to run a case.
pub struct CaseRun<'a> {
    /// The solver and the files.
    pub solving: &'a Solving,
    /// Where the result goes unless those options say otherwise.
    pub default_output: &'a Path,
    /// One that is open already, in place of the options' choice.
    pub device: Option<Device>,
    /// Whether to go on from the last step that the result holds.
    pub resume: bool,
    /// Whether the outcome gets the last fields.
    pub keeps_fields: bool,
    /// Gets a line after each time step.
    pub tell_step: &'a dyn Fn(&str),
}

impl<'a> CaseRun<'a> {
    /// Checks the files and the cases, solves, and writes the result. The job can then tell the outcome.
    pub fn run(self, comm: &'a Comm, sweep: &Sweep) -> Result<(Job<'a, Mesh>, Swept)> {
        let Self { solving, default_output, device, resume, keeps_fields, tell_step } = self;
        let (case, tables) = (sweep.case(), sweep.case().tables());
        let result = if case.is_transient() { ResultFiles::Series(&tables) } else { ResultFiles::Steady(&tables) };
        let files = Files { result, ..Files::new(solving, default_output, case.inputs()) };
        let output = files.output.clone();
        let job = Job::on_mesh_and_device(comm, solving, files, device, || {
            comm.broadcast(|| output.iter().try_for_each(|path| case.check_earlier_result(path, resume)))?;
            case.mesh(comm)
        })?;
        let simulation = Simulation::new(case, job.domain())?;
        sweep.check(job.domain(), job.output())?;
        job.ensure_room(simulation.footprint(job.domain())?)?;
        let job = job.refined(case.refinements())?;

        let progress = &|Progress { step, steps, time, left }| {
            let left = left.map_or(String::new(), |left| format!(", {} left", HumanDuration(left)));
            let steps = steps.map_or(String::new(), |steps| format!(" of {steps}"));
            tell_step(&format!("step {step}{steps}, t = {time}{left}"));
        };
        console::stage("solving");
        let (mesh, solver, output) = (job.domain(), &job.solver(), job.output());
        let outcome = sweep.run(&simulation, &Run { mesh, solver, output, resume, keeps_fields, progress });
        if let Err(Error::NotConverged(Failure { cause, message })) = &outcome {
            let (ranks, device) = (comm.size(), job.device()?.to_string());
            let report =
                json!({ "ranks": ranks, "device": device, "converged": false, "cause": cause, "reason": message });
            job.report_file().write(&report)?;
        }
        let mut swept = outcome?;
        job.add_seconds(&mut swept.outcome.report);
        Ok((job, swept))
    }
}
