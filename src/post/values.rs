//! Values at points and along a line.

use nalgebra::Vector3;

use super::AXES;
use super::sheet::{Row, Sheet};
use super::snapshot::Snapshot;
use crate::{Point, Result, ensure_input};

impl Snapshot {
    /// A row for each of `points`: its coordinates, and the components there. All must lie in the domain.
    pub fn values(&self, names: &[&str], points: &[Point]) -> Result<Sheet> {
        let (sheet, outside) = self.tabulate(names, points)?;
        outside.first().map_or(Ok(sheet), |&index| Err(self.outside(format!("the point {:?}", points[index]))))
    }

    /// The same at `count` evenly spaced points, each after its distance from the first. In a hole, they are NaN.
    pub fn line(&self, names: &[&str], from: Point, to: Point, count: usize) -> Result<Sheet> {
        ensure_input!(count > 1, "a line cannot have {count} points; give at least 2");
        let [from, to] = [from, to].map(Vector3::from);
        let shares = (0..count).map(|k| k as f64 / (count - 1) as f64);
        let points = Vec::from_iter(shares.clone().map(|share| Point::from(from + (to - from) * share)));
        let (mut sheet, outside) = self.tabulate(names, &points)?;
        match outside.len() {
            0 => {}
            all if all == count => return Err(self.outside("every point of the line")),
            some => tracing::warn!("{some} of the line's {count} points lie outside the domain, and have no values"),
        }
        sheet.columns.insert(0, "distance".into());
        sheet.rows.iter_mut().zip(shares).for_each(|(row, share)| row.numbers.insert(0, share * (to - from).norm()));
        Ok(sheet)
    }

    /// A row for each point, and the indices of those outside the domain.
    fn tabulate(&self, names: &[&str], points: &[Point]) -> Result<(Sheet, Vec<usize>)> {
        let (mut sheet, mut outside) = (self.sheet(&AXES, points.iter().copied().map(Row::of).collect())?, Vec::new());
        for field in self.fields(names)? {
            let readings = field.at(points);
            outside = (0..points.len()).filter(|&point| readings[point].is_none()).collect();
            sheet.columns.extend(field.columns());
            for (row, reading) in sheet.rows.iter_mut().zip(readings) {
                row.numbers.extend(&reading.map_or([f64::NAN; 9], |reading| reading.value)[..field.components]);
            }
        }
        Ok((sheet, outside))
    }
}
