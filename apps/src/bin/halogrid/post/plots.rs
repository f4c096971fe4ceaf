//! Which curves a plot shows.

use halogrid::{Error, Result};
use halogrid_comm::ensure_input;
use halogrid_mesh::ResultFile;

use super::options::History;
use super::picture::Chart;
use super::sheet::Sheet;
use super::unknown;
use super::values::LINE_PLACE;

pub(super) fn of_history(file: &ResultFile, history: History, columns: &[String]) -> Result<Chart> {
    let (name, is_convergence) = (file.path().display(), history == History::Convergence);
    let (title, is_steady) = (title(file, history), !file.has("step"));
    let mut chart = if is_steady {
        ensure_input!(is_convergence, "{name} is steady, so its {history} have one value each; its summary tells them");
        let residuals = file.read::<f64>("residuals")?;
        let x = (1..=residuals.len()).map(|iteration| iteration as f64).collect();
        Chart { title, x: ("iteration".into(), x), curves: vec![("residual".into(), residuals)], is_logarithmic: true }
    } else {
        let wanted = if is_convergence { "solver".into() } else { history.to_string() };
        let table =
            file.history()?.into_iter().find(|table| table.name == wanted).ok_or_else(|| {
                Error::Input(format!("{name} has recorded no {history}; its summary tells what it has"))
            })?;
        let column = |k: usize| table.values.iter().skip(k).step_by(table.columns.len()).copied().collect();
        let mut curves = Vec::from_iter(table.columns.iter().enumerate().map(|(k, name)| (name.clone(), column(k))));
        Chart { title, x: curves.remove(0), curves, is_logarithmic: false }
    };
    let known = Vec::from_iter(chart.curves.iter().map(|(name, _)| name.clone()));
    if let Some(column) = columns.iter().find(|column| !known.contains(column)) {
        return Err(unknown(file, "column", column, &known));
    }
    if !columns.is_empty() {
        chart.curves.retain(|(name, _)| columns.contains(name));
    } else if is_convergence {
        chart.curves.truncate(1);
    }
    chart.is_logarithmic |= is_convergence && columns == ["residual"];
    Ok(chart)
}

pub(super) fn of_line(file: &ResultFile, line: &Sheet) -> Chart {
    let column = |k: usize| (line.columns[k].clone(), line.rows.iter().map(|row| row.numbers[k]).collect());
    let curves = (LINE_PLACE..line.columns.len()).map(column).collect();
    Chart { title: title(file, "along a line"), x: column(0), curves, is_logarithmic: false }
}

fn title(file: &ResultFile, subject: impl std::fmt::Display) -> String {
    format!("{}: {subject}", file.path().file_name().unwrap_or_default().display())
}
