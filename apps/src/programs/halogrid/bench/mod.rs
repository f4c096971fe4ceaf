//! `halogrid bench`: the cases on which the peers were timed, or the user's own files, on this machine.

mod cases;
mod chart;
mod files;
mod measure;
mod results;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use halogrid::io::{Guard, replace_file};
use halogrid::{Cause, Choice, Comm, Device, Error, Launch, Mesh, Result};

use self::cases::{CASES, Case, Mode};
use self::chart::{BarChart, CHART_FILE};
use self::files::{FileRow, modes_of};
use self::measure::Bench;
use self::results::{Results, Row};
use crate::console::{say, stage};
use crate::{REPORT_FILE, ReportFile, one_of, positive};

const PEERS_MESH: &str = "escher.mesh";
/// It has as many cells, faces and vertices as the peers' mesh.
const OWN_MESH: &str = "fichera-tet.mesh";

#[derive(Args)]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub(crate) struct Options {
    /// The cases to run [default: all, unless there is a --matrix or a --job]
    #[arg(value_name = "CASE", value_parser = PossibleValuesParser::new(CASES.map(|case| case.name)))]
    cases: Vec<String>,

    /// Time these matrices in Matrix Market; A_modes.mtx beside A.mtx has its near-null vectors
    #[arg(long = "matrix", value_name = "A.mtx", num_args = 1..)]
    matrices: Vec<PathBuf>,

    /// Time these case files from start to exit, by phase
    #[arg(long = "job", value_name = "CASE.toml", num_args = 1..)]
    jobs: Vec<PathBuf>,

    /// Run the rows of this table alone [default: both]
    #[arg(long, value_enum)]
    table: Option<Mode>,

    /// The folder of MFEM's escher.mesh [default: built-in tetrahedra, with no peer's time]
    #[arg(long, value_name = "FOLDER")]
    meshes: Option<PathBuf>,

    /// Where to set up and solve; auto takes a GPU if there is one
    #[arg(short, long, default_value = "auto", value_parser = one_of::<Choice>(Choice::NAMES), ignore_case = true)]
    device: Choice,

    /// Threads [default: the cores]
    #[arg(long, value_name = "N", value_parser = positive)]
    threads: Option<usize>,

    /// Set up and solve each row N times, each from nothing, and report the fastest
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = positive)]
    repeat: usize,

    /// The results as JSON
    #[arg(long, value_name = "FILE.json", default_value = "bench.json")]
    report: PathBuf,

    /// Also draw them as bars
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
}

/// Writes its files even if some rows are wrong, and then fails.
pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    options.check(comm)?;
    let report_file = ReportFile::new(comm, Some(&options.report))?;
    // These come first, since a GPU that is open already would start faster for them.
    let passed_on = options.passed_on();
    let time = |files: &[PathBuf], row: fn(&Path, usize, &[OsString]) -> FileRow| {
        Vec::from_iter(files.iter().map(|file| {
            stage("timing your files");
            row(file, options.repeat, &passed_on)
        }))
    };
    let (matrices, jobs) = (time(&options.matrices, FileRow::of_matrix), time(&options.jobs, FileRow::of_job));

    let built_in = |name, bytes: &[u8]| Mesh::parse(comm, name, bytes);
    let hexahedra = built_in("fichera.mesh", include_bytes!("../../../../meshes/fichera.mesh"))?;
    let device = Device::open(options.device, comm)?;
    let tetrahedra = match &options.meshes {
        Some(folder) => Mesh::read(comm, folder.join(PEERS_MESH)),
        None => built_in(OWN_MESH, include_bytes!("../../../../meshes/fichera-tet.mesh")),
    }?;

    let mesh_name = if options.meshes.is_some() { PEERS_MESH } else { OWN_MESH };
    let mut results = Results::new(device.to_string(), options.repeat, mesh_name);
    (results.matrices, results.jobs) = (matrices, jobs);
    let bench = Bench { comm, device, repeat: options.repeat, hexahedra, tetrahedra };
    for (case, tables) in options.chosen() {
        stage(case.name);
        let own_answer = case.problem.expected_on_own_mesh().filter(|_| options.meshes.is_none());
        for (&table, solved) in tables.iter().zip(bench.measure(case.problem, &tables)?) {
            let peer = case.peer(table).filter(|_| own_answer.is_none());
            results.push(table, Row::new(case, own_answer.unwrap_or(case.expected), peer, solved));
        }
    }

    say(comm, &results);
    report_file.write(&results)?;
    if let Some(path) = &options.chart {
        replace_file(path, &CHART_FILE, |file| file.write_all(BarChart(&results).to_string().as_bytes()))?;
    }
    let faults = results.faults();
    if faults.is_empty() { Ok(()) } else { Err(Cause::Internal.error(faults.join("\n       "))) }
}

impl Options {
    pub(crate) fn launch(&self) -> Launch {
        self.threads.map_or(Launch::new(), |threads| Launch::new().threads(threads))
    }

    fn check(&self, comm: &Comm) -> Result<()> {
        let refuse = |reason: &str| Err(Error::Input(reason.into()));
        if comm.size() > 1 {
            return refuse("the benchmark runs on one rank, as the peers did; leave out mpirun");
        }
        if self.runs_cases() && self.chosen().next().is_none() {
            return refuse("that table has none of these cases; leave out --table");
        }
        if !self.runs_cases() && (self.table.is_some() || self.chart.is_some()) {
            return refuse("--table and --chart concern the built-in cases; name some, or leave these options out");
        }
        let mut inputs = [&self.matrices[..], &self.jobs].concat();
        inputs.extend(self.matrices.iter().filter_map(|matrix| modes_of(matrix)));
        inputs.extend(self.meshes.iter().map(|folder| folder.join(PEERS_MESH)));
        let mut guard = Guard::new(&inputs);
        guard.admit(&self.report, &REPORT_FILE)?;
        self.chart.iter().try_for_each(|chart| guard.admit(chart, &CHART_FILE))
    }

    fn runs_cases(&self) -> bool {
        !self.cases.is_empty() || self.matrices.is_empty() && self.jobs.is_empty()
    }

    /// The options that the processes for the user's files get too.
    fn passed_on(&self) -> Vec<OsString> {
        let device = format!("--device={}", Choice::NAMES[self.device as usize]);
        let threads = self.threads.map(|threads| format!("--threads={threads}"));
        [device].into_iter().chain(threads).map(OsString::from).collect()
    }

    /// The cases that were asked for, each with the tables in which it is to run.
    fn chosen(&self) -> impl Iterator<Item = (&'static Case, Vec<Mode>)> {
        let is_named = |case: &&Case| self.cases.is_empty() || self.cases.iter().any(|name| name == case.name);
        CASES.iter().filter(|_| self.runs_cases()).filter(is_named).filter_map(|case| {
            let mut tables = self.table.map_or(Mode::value_variants().to_vec(), |one| vec![one]);
            tables.retain(|&table| case.peer(table).is_some());
            (!tables.is_empty()).then_some((case, tables))
        })
    }
}
