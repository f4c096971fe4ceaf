//! The monitors of a case: their groups in the mesh, and the table of their readings.

use std::collections::BTreeMap;

use halogrid::io::Table;
use halogrid::summary::Group;
use halogrid::{Boundary, Mesh, Monitor, Reading, Region, Result, are_inside};

use crate::case::{FormTables, MonitorTable, Named};
use crate::tables;

pub(crate) const MONITORS: &str = "monitors";
pub(crate) const PROBES: &str = "probes";
pub(crate) const FLOWS: &str = "flows";
pub(crate) const ACCOUNT: &str = "account";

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

/// Refuses a probe, or the point or an end of the line of a term, that is not in the mesh.
pub(crate) fn check_points(tables: &FormTables, mesh: &Mesh) -> Result<()> {
    let mut points = Vec::from_iter(tables.probes.iter().map(|probe| (&probe.place, probe.value.0, probe.value.1)));
    for Named { place, value: table, .. } in &tables.points {
        points.extend(table.spot.ends().map(|end| (place, end, table.coordinates)));
    }
    if points.is_empty() {
        return Ok(());
    }
    if let Some((place, ..)) = points.iter().find(|&&(_, _, count)| count < mesh.space_dimension()) {
        return Err(place.error(format!("needs {} coordinates", mesh.space_dimension())));
    }
    let found = are_inside(mesh, &Vec::from_iter(points.iter().map(|&(_, point, _)| point)))?;
    found.iter().position(|is_inside| !is_inside).map_or(Ok(()), |index| {
        Err(points[index].0.error("lies outside the mesh; choose a point in it, in the units after `scale`"))
    })
}

/// A row of the monitors' table, if there are any.
pub(crate) fn row(time: f64, readings: &Readings) -> Option<Table> {
    row_of(MONITORS, time, readings)
}

pub(crate) fn row_of(table: &str, time: f64, readings: &Readings) -> Option<Table> {
    let columns = columns(readings.iter().map(|(name, reading)| (name, reading)));
    (!columns.is_empty()).then(|| Table::row(table, time, columns.iter().map(|(name, value)| (&**name, *value))))
}

/// The heading and the value of each component.
pub(crate) fn columns<'a>(readings: impl IntoIterator<Item = (&'a String, &'a Reading)>) -> Vec<(String, f64)> {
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
    columns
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
