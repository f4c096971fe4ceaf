//! `halogrid run`: a simulation from a case file.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use halogrid::io::is_same_file;
use halogrid::{Comm, Result};
use halogrid_simulation::Sweep;

use crate::{CaseRun, Solving, console};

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

    let logged = Cell::new(Instant::now());
    let tell_step = &|line: &str| {
        if !console::progress(line) && logged.get().elapsed() > LOG_PERIOD {
            logged.set(Instant::now());
            console::say(comm, line);
        }
    };
    let (solving, resume, default_output) = (&options.solving, options.resume, output.as_ref());
    let run = CaseRun { solving, default_output, device: None, resume, keeps_fields: false, tell_step };
    let (job, swept) = run.run(comm, &sweep)?;
    job.tell(&swept)
}
