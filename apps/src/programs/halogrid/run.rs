//! `halogrid run`: a simulation from a case file.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use halogrid::io::{ResultFiles, is_same_file};
use halogrid::{Comm, Error, Failure, Result};
use halogrid_simulation::{Progress, Run, Simulation, Sweep};
use indicatif::HumanDuration;
use serde_json::json;

use crate::{Files, Job, Solving, console};

/// Where there is no terminal to show it, the progress is printed this often.
const LOG_PERIOD: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(args_override_self = true)]
#[command(mut_arg("output", |arg| arg.help("The result, with its XDMF and CSV files beside it [default: the case's name, with .h5]")))]
pub(crate) struct Options {
    /// The case file
    #[arg(value_name = "CASE.toml")]
    case: PathBuf,

    /// Override a key, as in mesh.refine=2 or 'materials.steel.conductivity=45'; KEY= removes it
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// Go on from the last step that the result holds, on any number of ranks
    #[arg(long, conflicts_with = "no_output")]
    resume: bool,

    /// Print the case with kind = "form", to be copied and changed, and solve nothing
    #[arg(long, conflicts_with = "resume")]
    show_form: bool,

    #[command(flatten)]
    pub(crate) solving: Solving,
}

pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    let sweep = Sweep::read(comm, &options.case, &options.overrides)?;
    let case = sweep.case();
    if options.show_form {
        return case.as_form(&case.mesh(comm)?).map(|text| console::say(comm, text.trim_end()));
    }
    let stem = options.case.file_stem().unwrap_or_default().display();
    // A mesh in XDMF that is called like its case has the files that the result would get.
    let is_taken = || Ok(case.inputs().into_iter().any(|input| is_same_file(&input, format!("{stem}.xdmf").as_ref())));
    let output = if comm.broadcast(is_taken)? { format!("{stem}-result.h5") } else { format!("{stem}.h5") };
    let tables = case.tables();
    let result = if case.is_transient() { ResultFiles::Series(&tables) } else { ResultFiles::Steady(&tables) };
    let files = Files { result, ..Files::new(&options.solving, &output, case.inputs()) };
    let output = files.output.clone();
    let job = Job::on_mesh(comm, &options.solving, files, || {
        comm.broadcast(|| output.iter().try_for_each(|path| case.check_earlier_result(path, options.resume)))?;
        case.mesh(comm)
    })?;
    let simulation = Simulation::new(case, job.domain())?;
    sweep.check(job.domain(), job.output())?;
    job.ensure_room(simulation.footprint(job.domain())?)?;
    let job = job.refined(case.refinements())?;

    let logged = Cell::new(Instant::now());
    let progress = |Progress { step, steps, time, left }| {
        let left = left.map_or(String::new(), |left| format!(", {} left", HumanDuration(left)));
        let steps = steps.map_or(String::new(), |steps| format!(" of {steps}"));
        let line = format!("step {step}{steps}, t = {time}{left}");
        if !console::progress(&line) && logged.get().elapsed() > LOG_PERIOD {
            logged.set(Instant::now());
            console::say(comm, line);
        }
    };
    console::stage("solving");
    let (mesh, solver, device, output) = (job.domain(), &job.solver(), job.device(), job.output());
    let outcome = sweep.run(&simulation, &Run { mesh, solver, output, resume: options.resume, progress: &progress });
    if let Err(Error::NotConverged(Failure { cause, message })) = &outcome {
        let (ranks, device) = (comm.size(), device.to_string());
        let report = json!({ "ranks": ranks, "device": device, "converged": false, "cause": cause, "reason": message });
        job.report_file().write(&report)?;
    }
    let mut swept = outcome?;
    job.add_seconds(&mut swept.outcome.report);
    job.tell(&swept)
}
