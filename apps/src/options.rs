//! The options that the programs share.

use std::path::PathBuf;
use std::str::FromStr;

use clap::Args;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use halogrid::{Choice, Error, Launch, Solver, Space, Tolerance};

/// How many ranks and threads to run.
#[derive(Args, Default)]
#[command(next_help_heading = "Ranks")]
pub struct Ranks {
    /// Run N ranks as threads; under mpirun the ranks come from MPI
    #[arg(long, value_name = "N", value_parser = positive)]
    ranks: Option<usize>,

    /// Threads a rank [default: the cores, shared out among a node's ranks]
    #[arg(long, value_name = "N", value_parser = positive)]
    threads: Option<usize>,
}

/// The options of every solving program.
#[derive(Args)]
#[command(next_help_heading = "Solver")]
pub struct Solving {
    /// Where to set up and solve; auto takes a GPU if there is one
    #[arg(short, long, default_value = "auto", value_parser = one_of::<Choice>(Choice::NAMES), ignore_case = true)]
    pub device: Choice,

    /// Stop at this true relative residual [default: when the estimated error is small]
    #[arg(long, value_name = "X", value_parser = tolerance)]
    #[arg(allow_hyphen_values = true)]
    pub rtol: Option<f64>,

    /// Give the solver the matrices alone: no levels and no grid shape
    #[arg(long)]
    pub algebraic: bool,

    /// Set up and solve N times, each from nothing, and report the fastest
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive)]
    pub repeat: usize,

    /// The result, with FILE.xdmf beside it [default: the program's name, with .h5]
    #[arg(long, value_name = "FILE.h5", help_heading = "Files")]
    pub output: Option<PathBuf>,

    /// Write no result
    #[arg(long, conflicts_with = "output", help_heading = "Files")]
    pub no_output: bool,

    /// Write the counts, the residual and the times as JSON
    #[arg(long, value_name = "FILE.json", help_heading = "Files")]
    pub report: Option<PathBuf>,

    /// How many ranks and threads to run.
    #[command(flatten)]
    pub ranks: Ranks,
}

impl Default for Solving {
    /// Those of an empty command line.
    fn default() -> Self {
        let (rtol, algebraic, output, no_output, report, ranks) = Default::default();
        Self { device: Choice::Best, rtol, algebraic, repeat: 1, output, no_output, report, ranks }
    }
}

impl Solving {
    /// The solver with this tolerance and these hints.
    pub fn solver(&self) -> Solver {
        Solver::new().tolerance(self.rtol.map_or(Tolerance::Automatic, Tolerance::Relative)).algebraic(self.algebraic)
    }
}

impl Ranks {
    /// How to start them.
    pub fn launch(&self) -> Launch {
        let launch = self.ranks.map_or(Launch::new(), |ranks| Launch::new().ranks(ranks));
        self.threads.map_or(launch, |threads| launch.threads(threads))
    }
}

/// Accepts these names, and lists them in the help.
pub fn one_of<T: FromStr<Err = Error> + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// Accepts the orders that there are elements for, before any mesh is read.
pub fn order_parser() -> RangedU64ValueParser<usize> {
    (1..=Space::MAX_ORDER as u64).into()
}

/// Parses a count that cannot be zero.
pub fn positive(text: &str) -> Result<usize, &'static str> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or("give a whole number of at least 1")
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let value = text.trim().parse().ok().filter(|&value| value > 0.0 && value < 1.0);
    value.ok_or("give a number between 0 and 1, such as 1e-8")
}
