//! The command line.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Subcommand};
use halogrid::Point;
use halogrid::post::{AXES, History, Plane};

use super::style::{ChartOptions, StyleOptions, direction};

const MOST_POINTS: u64 = 1_000_000;

#[derive(Args)]
#[command(args_override_self = true, disable_help_subcommand = true)]
#[command(subcommand_value_name = "ACTION", subcommand_help_heading = "Actions")]
pub(crate) struct Options {
    /// A result of any of Halogrid's programs
    #[arg(value_name = "RESULT.h5")]
    pub(super) result: PathBuf,

    #[command(subcommand)]
    pub(super) action: Option<Action>,

    /// A field, a component as in stress.xy, or an expression; may be repeated [default: all; the first in a picture]
    #[arg(long = "field", value_name = "NAME", global = true, allow_hyphen_values = true)]
    pub(super) fields: Vec<String>,

    /// The time of a saved step [default: the last]
    #[arg(long, value_name = "T", global = true, allow_hyphen_values = true, value_parser = number)]
    pub(super) time: Option<f64>,

    /// The file to write, in the format that its ending names
    #[arg(short, long, value_name = "FILE", global = true)]
    pub(super) output: Option<PathBuf>,
}

impl Options {
    /// Does what they ask for, and returns what to print.
    pub(crate) fn act(&self) -> halogrid::Result<String> {
        super::act(self)
    }
}

#[derive(Subcommand)]
pub(super) enum Action {
    /// Tells what the result holds; the default
    Summary,
    /// Tells the values at points
    Values {
        /// A point; may be repeated
        #[arg(long, value_name = "X,Y,Z", required = true, allow_hyphen_values = true, value_parser = coordinates)]
        at: Vec<Coordinates>,
    },
    /// Tells or plots the values along a line
    Line {
        /// Its start
        #[arg(long, value_name = "X,Y,Z", allow_hyphen_values = true, value_parser = coordinates)]
        from: Coordinates,
        /// Its end
        #[arg(long, value_name = "X,Y,Z", allow_hyphen_values = true, value_parser = coordinates)]
        to: Coordinates,
        /// How many points, with both ends
        #[arg(long, value_name = "N", default_value_t = 101)]
        #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(2..=MOST_POINTS))]
        points: usize,
        #[command(flatten)]
        chart: ChartOptions,
    },
    /// Tells each material's volume, and the integrals and extremes in it
    Integrals,
    /// Tells how far another result lies from this one, on any mesh
    Diff {
        /// The other result
        #[arg(value_name = "OTHER.h5")]
        other: PathBuf,
        /// The time of one of its saved steps [default: the same time]
        #[arg(long, value_name = "T", allow_hyphen_values = true, value_parser = number)]
        other_time: Option<f64>,
    },
    /// Writes the mesh and the fields as VTU or CSV [default: RESULT.vtu]
    Export,
    /// Draws a field on a plane [default: RESULT.png]
    Slice {
        /// Such as y=0.02 [default: through the middle, across the shortest side]
        #[arg(long, value_name = "AXIS=C", value_parser = plane)]
        plane: Option<Plane>,
        #[command(flatten)]
        style: StyleOptions,
    },
    /// Draws a field on the shaded surface [default: RESULT.surface.png]
    Surface {
        /// The direction in which the viewer is, or an axis such as -y [default: 1,-1.5,1; z for a plane mesh]
        #[arg(long, value_name = "X,Y,Z", allow_hyphen_values = true, value_parser = direction)]
        from: Option<Point>,
        /// The axis that points up [default: z; y if seen along z]
        #[arg(long, value_name = "AXIS", value_parser = axis)]
        up: Option<usize>,
        #[command(flatten)]
        style: StyleOptions,
    },
    /// Plots the solver's convergence, or probes, flows or monitors over time [default: RESULT.HISTORY.png]
    Plot {
        /// What to plot
        #[arg(value_parser = history(), ignore_case = true)]
        history: History,
        /// A curve to show; may be repeated [default: all]
        #[arg(long = "column", value_name = "NAME", allow_hyphen_values = true)]
        columns: Vec<String>,
        #[command(flatten)]
        chart: ChartOptions,
    },
}

/// One to three of them.
#[derive(Clone)]
pub(super) struct Coordinates(pub(super) Vec<f64>);

fn history() -> impl TypedValueParser<Value = History> {
    PossibleValuesParser::new(History::ALL.map(History::name))
        .try_map(|name| History::ALL.into_iter().find(|own| name.eq_ignore_ascii_case(own.name())).ok_or("unknown"))
}

pub(super) fn number(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite()).ok_or("give a number, such as 0.25")
}

pub(super) fn numbers(text: &str) -> Option<Vec<f64>> {
    text.trim().trim_matches(['[', ']', '(', ')']).split(',').map(|entry| number(entry).ok()).collect()
}

fn coordinates(text: &str) -> Result<Coordinates, &'static str> {
    let numbers = numbers(text).filter(|numbers| numbers.len() <= 3);
    numbers.map(Coordinates).ok_or("give up to three numbers with commas between them, such as 0.5,0,-1")
}

pub(super) fn axis(text: &str) -> Result<usize, &'static str> {
    AXES.iter().position(|name| text.trim().eq_ignore_ascii_case(name)).ok_or("give x, y or z")
}

fn plane(text: &str) -> Result<Plane, &'static str> {
    let plane = text
        .split_once('=')
        .and_then(|(name, level)| Some(Plane { axis: axis(name).ok()?, level: number(level).ok()? }));
    plane.ok_or("give x, y or z and its value, such as z=0.5")
}
