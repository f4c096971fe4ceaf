//! Numbers, files and pictures from a stored result. All of it runs on one rank, however many wrote the result.
//!
//! A [`Snapshot`] is a result at one time. Its fields are evaluated exactly, in the elements in which they were
//! computed. Tables come as a [`Sheet`], and a [`View`] or a [`Chart`] gives a
//! [`Picture`].
//!
//! ```no_run
//! use halogrid::post::{Plane, Snapshot, Style, View};
//!
//! let result = Snapshot::open("heat.h5", Some(0.5))?;
//! println!("{}", result.integrals(&["temperature"])?);
//! result.line(&["flux.x"], [0.0; 3], [1.0; 3], 101)?.write_csv("diagonal.csv")?;
//! result.slice("temperature", Some(Plane { axis: 2, level: 0.5 }), None)?.write("middle.png")?;
//! let style = Style { is_logarithmic: true, arrows: Some("flux".into()), ..Style::default() };
//! result.draw("norm(grad(temperature))", View::Surface { from: None, up: None }, &style)?.write("outside.png")?;
//! # Ok::<(), halogrid::Error>(())
//! ```
//!
//! Where a method takes `names`, each is a field, one component as in `flux.x` or `stress.xy`, or an expression of the
//! fields such as `temperature - 273.15`. No names stand for all fields. A file that is written may replace an earlier
//! one of its kind, and no other.

mod export;
mod field;
mod grid;
mod integrals;
mod maps;
mod on_mesh;
mod peaks;
mod picture;
mod plot;
mod sheet;
mod snapshot;
mod summary;
mod values;
mod view;

use std::path::{Path, PathBuf};

pub use self::picture::{Chart, Picture};
pub use self::plot::{History, plot_history, plot_line};
pub use self::sheet::{Row, Sheet};
pub use self::snapshot::{Conductivities, Snapshot};
pub use self::summary::summary_of_solutions;
pub use self::view::{Contours, Deformation, Levels, Plane, Style, View};
use crate::io::{FileKind, Guard, ResultFile};
use crate::{Error, Result};

/// The names of the axes.
pub const AXES: [&str; 3] = ["x", "y", "z"];

/// The names of a tensor's components, row after row.
const ENTRIES: [&str; 9] = ["xx", "xy", "xz", "yx", "yy", "yz", "zx", "zy", "zz"];

/// Fails if a CSV, VTU or PNG file of `result` cannot be written at `path`, or if that would replace a file of
/// another kind, the result, a file from which it was computed, or one of `other_inputs`. Ask before long work.
pub fn check_output_path(result: &ResultFile, other_inputs: &[PathBuf], path: &Path) -> Result<()> {
    let (fields, inputs) = (result.fields()?, [&result.inputs()?, &[result.path().into()][..], other_inputs].concat());
    let mut guard = Guard::new(&inputs);
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("vtu") => guard.admit(path, &export::VTU_FILE),
        Some("png") => guard.admit(path, &picture::PNG_FILE),
        _ => guard.admit(path, &FileKind { name: "table", is_own: &|path| sheet::is_own_csv(path, &fields) }),
    }
}

/// The error for a name that is none of those `known`.
fn unknown(file: &ResultFile, kind: &str, name: &str, known: &[String]) -> Error {
    let known = Vec::from_iter(known.iter().map(|name| format!("`{name}`"))).join(", ");
    Error::Input(format!("{} has no {kind} `{name}`; choose among {known}", file.path().display()))
}

/// The lowest and the highest of the finite `values`.
fn extremes(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let finite = values.into_iter().filter(|value| value.is_finite());
    finite.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}
