//! `halogrid post`: numbers, files and pictures from a result. It runs on one rank.

mod options;

use std::path::{Path, PathBuf};

use halogrid::io::ResultFile;
use halogrid::post::{self, Snapshot};
use halogrid::{Comm, Result, ensure_input};
use halogrid_apps::console::{say, stage};
use halogrid_simulation::stored_conductivities;

use self::options::Action;
pub(crate) use self::options::Options;

pub(crate) fn run(comm: &Comm, options: &Options) -> Result<()> {
    say(comm, comm.broadcast(|| act(options))?);
    Ok(())
}

/// Does what was asked, and returns what to print.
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
        return post::summary_of_solutions(&file);
    }
    if let Some(path) = &output {
        let others = if let Action::Diff { other, .. } = action { vec![other.clone()] } else { Vec::new() };
        post::check_output_path(&file, &others, path)?;
    }
    let (names, path) = (&as_names(&options.fields), output.as_deref().unwrap_or(Path::new("")));
    let wrote = |()| format!("wrote {}", path.display());
    let snapshot = || open(&options.result, options.time).inspect(|_| stage("evaluating"));
    let sheet = match action {
        Action::Summary => return snapshot()?.summary(names),
        Action::Values { at } => {
            let snapshot = snapshot()?;
            snapshot.values(names, &at.iter().map(|point| snapshot.point(&point.0)).collect::<Result<Vec<_>>>()?)?
        }
        Action::Line { from, to, points } => {
            let snapshot = snapshot()?;
            let (from, to) = (snapshot.point(&from.0)?, snapshot.point(&to.0)?);
            ensure_input!(from != to, "the line ends where it starts; give --from and --to different points");
            snapshot.line(names, from, to, *points)?
        }
        Action::Integrals => snapshot()?.integrals(names)?,
        Action::Diff { other, other_time } => {
            let (snapshot, is_series) = (snapshot()?, ResultFile::open(other)?.has("steps"));
            snapshot.difference(names, &open(other, other_time.or(snapshot.time().filter(|_| is_series)))?)?
        }
        Action::Export if has_ending(path, "csv") => return snapshot()?.write_csv(names, path).map(wrote),
        Action::Export => return snapshot()?.write_vtu(names, path).map(wrote),
        Action::Slice { plane, range } => {
            let all = file.fields()?;
            let name = options.fields.first().or(all.first()).map_or("", String::as_str);
            ensure_input!(names.iter().all(|&own| own == name), "a slice shows one field; name one with --field");
            return snapshot()?.slice(name, *plane, *range)?.write(path).map(wrote);
        }
        Action::Plot { history, columns } => {
            ensure_input!(
                names.is_empty() && options.time.is_none(),
                "a plot shows a whole history, so --field and --time do not apply; choose curves with --column"
            );
            return post::plot_history(&file, *history, &as_names(columns))?.write(path).map(wrote);
        }
    };
    match output {
        None => Ok(sheet.to_string()),
        Some(_) if has_ending(path, "png") => post::plot_line(&file, &sheet)?.write(path).map(wrote),
        Some(_) => sheet.write_csv(path).map(wrote),
    }
}

/// A result with the conductivities of the case that it holds, if any.
fn open(path: &Path, time: Option<f64>) -> Result<Snapshot> {
    let snapshot = Snapshot::open(path, time)?;
    let conductivities = stored_conductivities(snapshot.file(), snapshot.time().unwrap_or(0.0))?;
    Ok(snapshot.with_conductivities(conductivities))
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
