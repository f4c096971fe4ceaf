//! `halogrid doctor`: what this machine has, and whether it works.

mod findings;
mod trials;

use std::path::PathBuf;

use clap::Args;
use halogrid::machine::{Card, Interface, Launcher, hdf5_version, mpi_library};
use halogrid::{Cause, Choice, Comm, Device, Result};

use self::findings::{Finding, Findings};
use crate::console::stage;
use crate::{Ranks, ReportFile, one_of};

#[derive(Args)]
#[command(args_override_self = true)]
pub(crate) struct Options {
    /// Check only the devices of this kind; auto checks all
    #[arg(short, long, default_value = "auto", value_parser = one_of::<Choice>(Choice::NAMES), ignore_case = true)]
    device: Choice,

    /// Write the findings as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,

    #[command(flatten)]
    pub(crate) ranks: Ranks,
}

pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    let (report_file, choice) = (ReportFile::new(comm, options.report.as_deref())?, options.device);
    let mut findings = Findings::new(comm);
    findings.add([Finding::ok("Halogrid", env!("CARGO_PKG_VERSION")), mpi(comm), cores(comm), hdf5(comm)])?;

    stage("solving on the CPU");
    let solved = trials::solve(&Comm::alone(), &Device::cpu());
    findings.add([Finding::of(Device::cpu(), solved.map(|()| "solves correctly".into()))])?;

    for (interface, own) in [(Interface::Cuda, Choice::Cuda), (Interface::OpenCl, Choice::OpenCl)] {
        if [Choice::Best, own].contains(&choice) {
            findings.add(devices(comm, interface))?;
        }
    }

    stage("solving on all ranks");
    let together = Device::open(choice, comm).and_then(|device| {
        let name = device.card().map_or_else(|| device.to_string(), |card| numbered(&card));
        trials::solve(comm, &device).map(|()| format!("{name} on {}", comm.node_name()))
    });
    findings.add([Finding::of("a job takes", together)])?;

    report_file.write(&findings)?;
    match findings.failures() {
        0 => Ok(()),
        count => Err(Cause::Internal.error(format!("{count} of the checks failed; each is listed with its cure"))),
    }
}

fn mpi(comm: &Comm) -> Finding {
    let ranks = format!("{} rank{}", comm.size(), if comm.size() == 1 { "" } else { "s" });
    let Some(library) = mpi_library() else {
        return Finding::note("MPI", format!("none, so {ranks} in one process; for more, build with `--features mpi`"));
    };
    let Some(launcher) = Launcher::find() else {
        return Finding::ok("MPI", format!("{library}; {ranks} without a launcher, so run this under yours too"));
    };
    let halos = if comm.takes_cuda_memory() { "go straight from CUDA's memory" } else { "pass through the host" };
    Finding::ok("MPI", format!("{library}; {ranks} from {launcher}; halos {halos}"))
}

/// Open MPI binds each of one or two ranks to a single core, which leaves it one thread.
fn cores(comm: &Comm) -> Finding {
    let (bound, unbound) = (comm.share_of_cores(), comm.unbound_share_of_cores());
    let cure = "Open MPI's `mpirun --bind-to none`, or Slurm's `srun --cpus-per-task`";
    if bound < unbound {
        return Finding::note(
            "cores",
            format!("a rank is bound to {bound} of the {unbound} that it could use; see {cure}"),
        );
    }
    if bound == 1 && Launcher::find().is_some() {
        return Finding::ok("cores", format!("1 for each rank; where there are more, they may need {cure}"));
    }
    Finding::ok("cores", format!("{bound} for each rank"))
}

/// Results are written in the current folder by default, and its file system may not suit HDF5.
fn hdf5(comm: &Comm) -> Finding {
    let subject = format!("HDF5 {}", hdf5_version());
    let folder = comm.on_root(|| tempfile::tempdir_in(".").ok()).flatten();
    match comm.broadcast(|| Ok(folder.as_ref().map(|folder| folder.path().join("trial.h5")))).transpose() {
        Some(path) => Finding::of(subject, path.and_then(|path| trials::store(comm, &path))),
        None => Finding::note(subject, "not tried, as this folder cannot be written; run this where results will go"),
    }
}

/// The ranks of a node share out its devices, so that each is tried, and each rank tries one.
fn devices(comm: &Comm, interface: Interface) -> Vec<Finding> {
    let cards = match interface.cards() {
        Ok(cards) => cards,
        Err(error) => return vec![Finding::of(interface, Err(error))],
    };
    if let (true, Err(none)) = (cards.is_empty(), interface.choose(&cards, 0)) {
        return vec![Finding::note(interface, none)];
    }
    let turns = cards.len().min(comm.node_size());
    cards.iter().skip(comm.node_rank() % turns).step_by(turns).map(device).collect()
}

fn device(card: &Card) -> Finding {
    let facts = format!("{:.1} GB; {}", card.memory_bytes as f64 / 1e9, card.driver);
    if let Some(flaw) = &card.flaw {
        return Finding::note(numbered(card), format!("{facts}; left out, as {flaw}"));
    }
    let tried = Device::from_card(card).and_then(|device| {
        stage("compiling all kernels");
        let (compiler, count) = (device.compiler().unwrap_or_default(), halogrid::machine::compile_kernels(&device)?);
        stage("solving on a device");
        trials::solve(&Comm::alone(), &device)?;
        Ok(format!("{facts}; {compiler} compiles all {count} files of kernels; solves correctly"))
    });
    Finding::of(numbered(card), tried.map_err(|error| Cause::Device.error(format!("{facts}; {error}"))))
}

fn numbered(card: &Card) -> String {
    format!("{card} (device {})", card.number)
}
