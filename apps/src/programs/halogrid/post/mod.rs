//! `halogrid post`: numbers, files and pictures from a result. It runs on one rank.

mod options;
mod style;

use std::path::{Path, PathBuf};

use halogrid::io::ResultFile;
use halogrid::post::{self, Chart, Snapshot, View};
use halogrid::{Comm, Result, ensure_input};
use halogrid_simulation::{is_stored_axisymmetric, stored_conductivities};

use self::options::Action;
pub(crate) use self::options::Options;
use self::style::{ChartOptions, StyleOptions};
use crate::console::{say, stage};

pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    say(comm, comm.broadcast(|| act(options))?);
    Ok(())
}

/// Does what was asked, and returns what to print.
fn act(options: &Options) -> Result<String> {
    stage("reading");
    let (file, action) = (ResultFile::open(&options.result)?, options.action.as_ref().unwrap_or(&Action::Summary));
    let output = output(options, action)?;
    if file.is_of_matrix() {
        ensure_input!(
            matches!(action, Action::Summary),
            "{} holds the solution of a matrix, which has no mesh; only its summary can be told",
            file.path().display()
        );
        return post::summary_of_solutions(&file);
    }
    if let Some(path) = &output {
        let others = if let Action::Diff { other, .. } = action { vec![other.clone()] } else { Vec::new() };
        post::check_output_path(&file, &others, path)?;
    }
    let (names, path) = (&as_names(&options.fields), output.as_deref().unwrap_or(Path::new("")));
    let wrote = |()| format!("wrote {}", path.display());
    let snapshot = || open(&options.result, options.time).inspect(|_| stage("evaluating"));
    let draw = |view: View, style: &StyleOptions| {
        let all = file.fields()?;
        let name = options.fields.first().or(all.first()).map_or("", String::as_str);
        ensure_input!(names.iter().all(|&own| own == name), "a picture shows one field; name one with --field");
        let snapshot = snapshot()?;
        snapshot.draw(name, view, &style.style(&snapshot, name)?)?.write(path).map(wrote)
    };
    let sheet = match action {
        Action::Summary => return snapshot()?.summary(names),
        Action::Values { at } => {
            let snapshot = snapshot()?;
            snapshot.values(names, &at.iter().map(|point| snapshot.point(&point.0)).collect::<Result<Vec<_>>>()?)?
        }
        Action::Line { from, to, points, chart } => {
            let is_chart = has_ending(path, "png");
            ensure_input!(
                is_chart || *chart == ChartOptions::default(),
                "a table has no axes or title; give --output a name that ends in .png"
            );
            let snapshot = snapshot()?;
            let (from, to) = (snapshot.point(&from.0)?, snapshot.point(&to.0)?);
            ensure_input!(from != to, "the line ends where it starts; give --from and --to different points");
            let line = snapshot.line(names, from, to, *points)?;
            if is_chart {
                return chart.applied_to(Chart::of_line(&file, &line)?).draw()?.write(path).map(wrote);
            }
            line
        }
        Action::Integrals => snapshot()?.integrals(names)?,
        Action::Diff { other, other_time } => {
            let (snapshot, is_series) = (snapshot()?, ResultFile::open(other)?.has("steps"));
            snapshot.difference(names, &open(other, other_time.or(snapshot.time().filter(|_| is_series)))?)?
        }
        Action::Export if has_ending(path, "csv") => return snapshot()?.write_csv(names, path).map(wrote),
        Action::Export => return snapshot()?.write_vtu(names, path).map(wrote),
        Action::Slice { plane, style } => return draw(View::Slice(*plane), style),
        Action::Surface { from, up, style } => return draw(View::Surface { from: *from, up: *up }, style),
        Action::Plot { history, columns, chart } => {
            ensure_input!(
                names.is_empty() && options.time.is_none(),
                "a plot shows a whole history, so --field and --time do not apply; choose curves with --column"
            );
            return chart
                .applied_to(Chart::of_history(&file, *history, &as_names(columns))?)
                .draw()?
                .write(path)
                .map(wrote);
        }
    };
    match output {
        None => Ok(sheet.to_string()),
        Some(_) => sheet.write_csv(path).map(wrote),
    }
}

/// A result with the conductivities and the symmetry of the case that it holds, if any.
fn open(path: &Path, time: Option<f64>) -> Result<Snapshot> {
    let snapshot = Snapshot::open(path, time)?;
    let conductivities = stored_conductivities(snapshot.file(), snapshot.time().unwrap_or(0.0))?;
    let is_axisymmetric = is_stored_axisymmetric(snapshot.file())?;
    Ok(snapshot.with_conductivities(conductivities).with_axisymmetry(is_axisymmetric))
}

fn as_names(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

/// The file to write, if any.
fn output(options: &Options, action: &Action) -> Result<Option<PathBuf>> {
    let (endings, default): (&[&str], _) = match action {
        Action::Summary => (&[], None),
        Action::Values { .. } | Action::Integrals | Action::Diff { .. } => (&["csv"], None),
        Action::Line { .. } => (&["csv", "png"], None),
        Action::Export => (&["vtu", "csv"], Some("vtu".into())),
        Action::Slice { .. } => (&["png"], Some("png".into())),
        Action::Surface { .. } => (&["png"], Some("surface.png".into())),
        Action::Plot { history, .. } => (&["png"], Some(format!("{}.png", history.name()))),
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
