//! Values at points and along a line.

use halogrid::{Point, Result};
use halogrid_comm::ensure_input;
use nalgebra::Vector3;

use super::AXES;
use super::options::Coordinates;
use super::sheet::{Row, Sheet};
use super::snapshot::Snapshot;

/// The columns of a line before its values: the distance and the point.
pub(super) const LINE_PLACE: usize = 1 + AXES.len();

pub(super) fn at_points(snapshot: &Snapshot, names: &[String], points: &[Coordinates]) -> Result<Sheet> {
    let points = points.iter().map(|point| snapshot.point(point)).collect::<Result<Vec<_>>>()?;
    match tabulate(snapshot, names, &points)? {
        (sheet, outside) if outside.is_empty() => Ok(sheet),
        (_, outside) => Err(snapshot.outside(format!("the point {:?}", points[outside[0]]))),
    }
}

/// A line may cross holes, in which it has no values.
pub(super) fn along_line(
    snapshot: &Snapshot,
    names: &[String],
    ends: [&Coordinates; 2],
    count: usize,
) -> Result<Sheet> {
    let [from, to] = [snapshot.point(ends[0])?, snapshot.point(ends[1])?].map(Vector3::from);
    ensure_input!(from != to, "the line ends where it starts; give --from and --to different points");
    let shares = (0..count).map(|k| k as f64 / (count - 1) as f64);
    let points = Vec::from_iter(shares.clone().map(|share| Point::from(from + (to - from) * share)));
    let (mut sheet, outside) = tabulate(snapshot, names, &points)?;
    match outside.len() {
        0 => {}
        all if all == count => return Err(snapshot.outside("every point of the line")),
        some => tracing::warn!("{some} of the line's {count} points lie outside the domain, and have no values"),
    }
    sheet.columns.insert(0, "distance".into());
    sheet.rows.iter_mut().zip(shares).for_each(|(row, share)| row.numbers.insert(0, share * (to - from).norm()));
    Ok(sheet)
}

/// A row for each point, and the indices of those outside the domain.
fn tabulate(snapshot: &Snapshot, names: &[String], points: &[Point]) -> Result<(Sheet, Vec<usize>)> {
    let mut sheet =
        Sheet { columns: AXES.map(String::from).into(), rows: points.iter().copied().map(Row::of).collect() };
    let mut outside = Vec::new();
    for field in snapshot.fields(names)? {
        let readings = field.at(points);
        outside = (0..points.len()).filter(|&point| readings[point].is_none()).collect();
        sheet.columns.extend(field.columns());
        for (row, reading) in sheet.rows.iter_mut().zip(readings) {
            row.numbers.extend(&reading.map_or([f64::NAN; 3], |reading| reading.value)[..field.components]);
        }
    }
    Ok((sheet, outside))
}
