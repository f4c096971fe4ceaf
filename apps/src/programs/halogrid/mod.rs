//! Tools around the solvers.

mod bench;
mod doctor;
mod example;
mod post;
mod run;
mod solve;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser};
use halogrid::{Comm, Error, Launch, Mesh, Result, Touching};

use crate::console::say;
use crate::{Joining, Ranks, ReportFile, positive, read_mesh};

/// Halogrid's solvers and tools. The programs poisson3d and ex4p solve model problems
#[derive(Parser)]
#[command(name = "halogrid", version)]
enum Command {
    /// Lists the built-in cases, or writes one with its mesh into a folder
    Example(example::Options),
    /// Tells a mesh's counts, volume, groups and worst cells, and how well it splits
    Mesh(MeshOptions),
    /// Runs the simulation that a case file describes
    Run(run::Options),
    /// Tells, compares, exports and draws what a result holds
    Post(post::Options),
    /// Solves a linear system from Matrix Market files
    Solve(solve::Options),
    /// Checks MPI, HDF5 and each device, and gives a cure for what fails
    Doctor(doctor::Options),
    /// Times the solvers on the cases on which hypre and AMGX were timed, and checks the answers
    Bench(bench::Options),
}

#[derive(Args)]
#[command(args_override_self = true, allow_negative_numbers = true)]
struct MeshOptions {
    /// A Gmsh, MFEM, VTK, XDMF, Exodus, Abaqus, Nastran or Medit mesh, or a .geo or STEP file
    file: PathBuf,

    #[command(flatten)]
    joining: Joining,

    /// Uniform refinements
    #[arg(long, value_name = "R", default_value_t = 0)]
    refine: usize,

    /// Also tell the balance and the cut of a partition into N parts
    #[arg(long, value_name = "N", value_parser = positive)]
    parts: Option<usize>,

    /// Write the same as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,

    #[command(flatten)]
    ranks: Ranks,
}

/// Runs `halogrid`, and returns its exit status.
pub fn main(arguments: Vec<OsString>) -> u8 {
    crate::start(
        arguments,
        |command| match command {
            Command::Mesh(options) => options.ranks.launch(),
            Command::Run(options) => options.solving.ranks.launch(),
            Command::Example(_) | Command::Post(_) => Launch::new(),
            Command::Solve(options) => options.solving.ranks.launch(),
            Command::Doctor(options) => options.ranks.launch(),
            Command::Bench(options) => options.launch(),
        },
        |comm, command| match command {
            Command::Example(options) => example::run(comm, options),
            Command::Mesh(options) => describe_mesh(comm, options),
            Command::Run(options) => run::run(comm, options),
            Command::Post(options) => post::run(comm, options),
            Command::Solve(options) => solve::run(comm, options),
            Command::Doctor(options) => doctor::run(comm, options),
            Command::Bench(options) => bench::run(comm, options),
        },
    )
}

/// Does what `halogrid post` does with these `arguments`, and returns what that prints. It leaves the process as it is.
pub fn post_in_process(arguments: Vec<OsString>) -> Result<String> {
    let line = ["halogrid", "post"].map(OsString::from).into_iter().chain(arguments);
    let command = Command::try_parse_from(line).map_err(|usage| {
        let text = usage.to_string();
        Error::Input(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ").into())
    })?;
    let Command::Post(options) = command else { unreachable!("the line begins with `post`") };
    options.act()
}

fn describe_mesh(comm: &Comm, options: &MeshOptions) -> Result<()> {
    let report_file = ReportFile::new(comm, options.report.as_deref())?;
    let mesh = read_to_describe(comm, options)?.refined(options.refine)?;
    let summary = options.parts.map_or_else(|| mesh.summary(), |n| mesh.summary_in_parts(n))?;
    if !summary.contacts.is_empty() && options.joining.touching.is_none() {
        tracing::warn!(
            "parts touch or overlap without sharing faces, so the solving programs refuse this mesh; mesh them \
             together, or choose `merge` or `apart` with `mesh.touching` in a case file or with `--touching`"
        );
    }
    report_file.write(&summary)?;
    say(comm, summary);
    Ok(())
}

/// A mesh that solving would refuse for how its faces are joined is still described, as the cure needs its names.
fn read_to_describe(comm: &Comm, options: &MeshOptions) -> Result<Mesh> {
    let joining = Joining { touching: options.joining.touching.or(Some(Touching::Apart)), ..options.joining };
    match read_mesh(comm, &options.file, joining) {
        // A pipe cannot be read again.
        Err(error) if joining.periodic.is_none() && comm.broadcast(|| Ok(options.file.is_file()))? => {
            let unpaired = read_mesh(comm, &options.file, Joining { periodic: Some(false), ..joining });
            unpaired.inspect(|_| tracing::warn!("the paired faces are left apart here: {error}")).map_err(|_| error)
        }
        result => result,
    }
}
