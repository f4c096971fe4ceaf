//! The monitors of a case: their groups in the mesh, and the table of their readings.

use std::collections::BTreeMap;

use halogrid::io::Table;
use halogrid::summary::Group;
use halogrid::{Boundary, Mesh, Monitor, Reading, Region, Result};

use crate::case::{MonitorTable, Named};
use crate::tables;

pub(crate) const MONITORS: &str = "monitors";

/// What each monitor has measured, in the order of the case.
pub(crate) type Readings = Vec<(String, Reading)>;

/// Each monitor with the part or the surface that it names.
pub(crate) fn find(
    entries: &[Named<MonitorTable>],
    mesh: &Mesh,
    parts: &[Group],
    surfaces: &[Group],
) -> Result<Vec<Monitor>> {
    let entries = || entries.iter().map(|entry| &entry.value);
    let mut regions = tables::find::<_, Region>(entries().flat_map(|entry| &entry.part), parts)?.into_iter();
    let mut boundaries = tables::find(entries().flat_map(|entry| &entry.surface), surfaces)?.into_iter();
    let (mut monitors, dimension) = (Vec::new(), mesh.space_dimension());
    for entry in entries() {
        if let Some((place, _)) = entry.point.as_ref().filter(|(_, count)| *count < dimension) {
            return Err(place.error(format!("needs {dimension} coordinates")));
        }
        let monitor = entry.monitor.clone();
        monitors.push(match (&entry.part, &entry.surface) {
            (Some(_), _) => regions.next().flatten().into_iter().fold(monitor, Monitor::within),
            (_, Some(_)) => monitor.on(boundaries.next().flatten().unwrap_or(Boundary::OuterExcept(Vec::new()))),
            _ => monitor,
        });
    }
    Ok(monitors)
}

/// A row of the monitors' table, if there are any.
pub(crate) fn row(time: f64, readings: &Readings) -> Option<Table> {
    const AXES: [&str; 3] = ["x", "y", "z"];
    let mut columns = Vec::new();
    for (name, reading) in readings {
        let column = |k: usize| match reading {
            Reading::Scalar(_) => name.clone(),
            Reading::Vector(values) if values.len() > AXES.len() => format!("{name}.{}", k + 1),
            Reading::Vector(_) => format!("{name}.{}", AXES[k]),
            Reading::Matrix(rows) => format!("{name}.{}{}", AXES[k / rows[0].len()], AXES[k % rows[0].len()]),
        };
        columns.extend(reading.values().into_iter().enumerate().map(|(k, value)| (column(k), value)));
    }
    (!columns.is_empty()).then(|| Table::row(MONITORS, time, columns.iter().map(|(name, value)| (&**name, *value))))
}

/// Readings of the same shapes, with the values of the last row in `history`.
pub(crate) fn as_recorded(mut readings: Readings, history: &[Table]) -> Readings {
    let values = readings.iter_mut().flat_map(|(_, reading)| match reading {
        Reading::Scalar(value) => vec![value],
        Reading::Vector(values) => values.iter_mut().collect(),
        Reading::Matrix(rows) => rows.iter_mut().flatten().collect(),
    });
    values.zip(last_row(history, MONITORS)).for_each(|(value, (_, recorded))| *value = recorded);
    readings
}

/// The columns of the table `name` in `history`, each with its last value.
pub(crate) fn last_row<'a>(history: &'a [Table], name: &'a str) -> impl Iterator<Item = (&'a str, f64)> {
    history.iter().filter(move |table| table.name == name).flat_map(Table::last)
}

pub(crate) fn warn_if_not_finite(readings: &BTreeMap<String, Reading>) {
    for (name, _) in readings.iter().filter(|(_, reading)| reading.values().iter().any(|value| !value.is_finite())) {
        tracing::warn!(
            "the monitor `{name}` is not finite; look for a division by zero, or a root of a negative number"
        );
    }
}
