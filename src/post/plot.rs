//! Which curves a plot shows.

use super::picture::{Chart, Picture};
use super::sheet::Sheet;
use super::{AXES, unknown};
use crate::io::ResultFile;
use crate::{Error, Result, ensure_input};

/// What a result records over the iterations, or over time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// The residual in each iteration of a steady result, or the iterations in each step of a series.
    Convergence,
    /// The values at the probes.
    Probes,
    /// The flows through the boundaries.
    Flows,
    /// What the monitors have measured.
    Monitors,
}

impl History {
    /// All of them.
    pub const ALL: [Self; 4] = [Self::Convergence, Self::Probes, Self::Flows, Self::Monitors];

    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Convergence => "convergence",
            Self::Probes => "probes",
            Self::Flows => "flows",
            Self::Monitors => "monitors",
        }
    }
}

/// Draws [`Chart::of_history`].
pub fn plot_history(file: &ResultFile, history: History, columns: &[&str]) -> Result<Picture> {
    Chart::of_history(file, history, columns)?.draw()
}

/// Draws [`Chart::of_line`].
pub fn plot_line(file: &ResultFile, line: &Sheet) -> Result<Picture> {
    Chart::of_line(file, line)?.draw()
}

impl Chart {
    /// These `columns` of a history, or all if there are none.
    pub fn of_history(file: &ResultFile, history: History, columns: &[&str]) -> Result<Self> {
        let (name, is_convergence) = (file.path().display(), history == History::Convergence);
        let history = history.name();
        let (title, is_steady) = (title(file, history), !file.has("step"));
        let mut chart = if is_steady {
            ensure_input!(
                is_convergence,
                "{name} is steady, so its {history} have one value each; its summary tells them"
            );
            let residuals = file.read::<f64>("residuals")?;
            let x = (1..=residuals.len()).map(|iteration| iteration as f64).collect();
            Chart {
                title,
                x: ("iteration".into(), x),
                curves: vec![("residual".into(), residuals)],
                is_logarithmic: [false, true],
            }
        } else {
            let wanted = if is_convergence { "solver" } else { history };
            let table = file.history()?.into_iter().find(|table| table.name == wanted).ok_or_else(|| {
                Error::Input(format!("{name} has recorded no {history}; its summary tells what it has"))
            })?;
            let column = |k: usize| table.values.iter().skip(k).step_by(table.columns.len()).copied().collect();
            let mut curves =
                Vec::from_iter(table.columns.iter().enumerate().map(|(k, name)| (name.clone(), column(k))));
            Chart { title, x: curves.remove(0), curves, is_logarithmic: [false; 2] }
        };
        let known = Vec::from_iter(chart.curves.iter().map(|(name, _)| name.clone()));
        if let Some(column) = columns.iter().find(|column| !known.iter().any(|name| name == *column)) {
            return Err(unknown(file, "column", column, &known));
        }
        if !columns.is_empty() {
            chart.curves.retain(|(name, _)| columns.contains(&name.as_str()));
        } else if is_convergence {
            chart.curves.truncate(1);
        }
        chart.is_logarithmic[1] |= is_convergence && columns == ["residual"];
        Ok(chart)
    }

    /// The values of a [line](super::Snapshot::line) in `file` over the distance.
    pub fn of_line(file: &ResultFile, line: &Sheet) -> Result<Self> {
        let is_line = line.columns.first().is_some_and(|name| name == "distance");
        ensure_input!(is_line, "this table has no distances to plot; give one from `Snapshot::line`");
        let column = |k: usize| (line.columns[k].clone(), line.rows.iter().map(|row| row.numbers[k]).collect());
        let curves = (1 + AXES.len()..line.columns.len()).map(column).collect();
        Ok(Chart { title: title(file, "along a line"), x: column(0), curves, is_logarithmic: [false; 2] })
    }
}

fn title(file: &ResultFile, subject: &str) -> String {
    format!("{}: {subject}", file.path().file_name().unwrap_or_default().display())
}
