//! `halogrid post`: numbers, files and pictures from a result. It runs on one rank.

mod export;
mod field;
mod grid;
mod integrals;
mod locate;
mod options;
mod peaks;
mod picture;
mod plots;
mod sheet;
mod slice;
mod snapshot;
mod summary;
mod values;

use std::path::{Path, PathBuf};

use halogrid::{Comm, Error, Result};
use halogrid_apps::console::{say, stage};
use halogrid_comm::{FileKind, Guard, ensure_input};
use halogrid_mesh::ResultFile;

use options::Action;
pub(crate) use options::Options;
use snapshot::Snapshot;

const AXES: [&str; 3] = ["x", "y", "z"];

pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    say(comm, comm.broadcast(|| act(options))?);
    Ok(())
}

/// Does what was asked, and returns what to tell.
fn act(options: &Options) -> Result<String> {
    stage("reading");
    let (file, action) = (ResultFile::open(&options.result)?, options.action.as_ref().unwrap_or(&Action::Summary));
    let output = output(options, action)?;
    if !file.has("fields") && file.has("x") {
        ensure_input!(
            matches!(action, Action::Summary),
            "{} holds the solution of a matrix, which has no mesh; only its summary can be told",
            file.path().display()
        );
        return summary::of_vectors(&file);
    }
    let (names, path) = (&options.fields, output.as_deref().unwrap_or(Path::new("")));
    let fields = file.fields()?;
    let csv = FileKind { name: "table", is_own: &|path| sheet::is_own_csv(path, &fields) };
    if output.is_some() {
        let kinds = [("csv", &csv), ("vtu", &export::VTU_FILE), ("png", &picture::PNG_FILE)];
        let mut guard = Guard::new(&inputs(&file, action)?);
        for (_, kind) in kinds.into_iter().filter(|(ending, _)| has_ending(path, ending)) {
            guard.admit(path, kind)?;
        }
    }
    let snapshot = || Snapshot::at(&file, options.time).inspect(|_| stage("evaluating"));
    let sheet = match action {
        Action::Summary => return summary::of_result(&file, &snapshot()?, names),
        Action::Values { at } => Some(values::at_points(&snapshot()?, names, at)?),
        Action::Line { from, to, points } => Some(values::along_line(&snapshot()?, names, [from, to], *points)?),
        Action::Integrals => Some(integrals::by_material(&snapshot()?, names)?),
        Action::Diff { other, other_time } => {
            let (snapshot, other) = (snapshot()?, ResultFile::open(other)?);
            let time = other_time.or(snapshot.time.filter(|_| other.has("steps")));
            Some(integrals::difference(&snapshot, &Snapshot::at(&other, time)?, names)?)
        }
        Action::Export if has_ending(path, "csv") => export::csv(&snapshot()?, names, path, &csv).map(|()| None)?,
        Action::Export => export::vtu(&snapshot()?, names, path).map(|()| None)?,
        Action::Slice { plane, range } => {
            slice::draw(&snapshot()?, names, *plane, *range)?.write(path).map(|()| None)?
        }
        Action::Plot { history, columns } => {
            ensure_input!(
                names.is_empty() && options.time.is_none(),
                "a plot shows a whole history, so --field and --time do not apply; choose curves with --column"
            );
            plots::of_history(&file, *history, columns)?.draw()?.write(path).map(|()| None)?
        }
    };
    match sheet {
        Some(sheet) if output.is_none() => return Ok(sheet.to_string()),
        Some(sheet) if has_ending(path, "png") => plots::of_line(&file, &sheet).draw()?.write(path)?,
        Some(sheet) => sheet::write_csv(path, &csv, &sheet.columns, sheet.rows.into_iter())?,
        None => {}
    }
    Ok(format!("wrote {}", path.display()))
}

/// The results that are read, and the files from which the first was computed.
fn inputs(file: &ResultFile, action: &Action) -> Result<Vec<PathBuf>> {
    let mut inputs = file.inputs()?;
    inputs.push(file.path().into());
    if let Action::Diff { other, .. } = action {
        inputs.push(other.clone());
    }
    Ok(inputs)
}

/// The file to write, if any.
fn output(options: &Options, action: &Action) -> Result<Option<PathBuf>> {
    let (endings, default): (&[&str], _) = match action {
        Action::Summary => (&[], None),
        Action::Values { .. } | Action::Integrals | Action::Diff { .. } => (&["csv"], None),
        Action::Line { .. } => (&["csv", "png"], None),
        Action::Export => (&["vtu", "csv"], Some("vtu".into())),
        Action::Slice { .. } => (&["png"], Some("png".into())),
        Action::Plot { history, .. } => (&["png"], Some(format!("{history}.png"))),
    };
    let stem = options.result.file_stem().unwrap_or_default().display();
    let Some(path) = options.output.clone().or(default.map(|ending| format!("{stem}.{ending}").into())) else {
        return Ok(None);
    };
    ensure_input!(!endings.is_empty(), "a summary is only printed; leave out --output, or say what to write");
    ensure_input!(
        endings.iter().any(|ending| has_ending(&path, ending)),
        "the ending of {} names no format for this; give --output a name that ends in .{}",
        path.display(),
        endings.join(" or .")
    );
    Ok(Some(path))
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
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
