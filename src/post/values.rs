//! Values at points and along a line.

use halogrid_discretization::locate::{Locator, Place};
use nalgebra::Vector3;
use rayon::prelude::*;

use super::AXES;
use super::field::BATCH;
use super::maps::CellMaps;
use super::sheet::{Row, Sheet};
use super::snapshot::{Geometry, Snapshot};
use crate::{Comm, Field, Mesh, Point, Result, Space, ensure_input};

/// Two meshes of one curved body differ a little. A point outside takes the value of one that is inside and at most
/// this share of the body's size away.
const GAP: f64 = 1.0 / 32.0;

impl Snapshot {
    /// A row for each of `points`: its coordinates, and the components there. All must lie in the domain.
    pub fn values(&self, names: &[&str], points: &[Point]) -> Result<Sheet> {
        let places = match &self.geometry {
            Geometry::SavedGrid(grid) => grid.find(points),
            Geometry::Mesh(mesh) => {
                let located = Locator::new(CellMaps::new(mesh)).on_ranks(&Comm::alone(), points)?;
                located.places.iter().map(|own| own.first().copied()).collect()
            }
        };
        let sheet = self.tabulate(names, points, &places)?;
        let outside = places.iter().position(Option::is_none);
        outside.map_or(Ok(sheet), |index| Err(self.outside(format!("the point {:?}", points[index]))))
    }

    /// The same at `count` evenly spaced points, each after its distance from the first. In a hole, they are NaN.
    pub fn line(&self, names: &[&str], from: Point, to: Point, count: usize) -> Result<Sheet> {
        ensure_input!(count > 1, "a line cannot have {count} points; give at least 2");
        let [from, to] = [from, to].map(Vector3::from);
        let shares = (0..count).map(|k| k as f64 / (count - 1) as f64);
        let points = Vec::from_iter(shares.clone().map(|share| Point::from(from + (to - from) * share)));
        let places = match &self.geometry {
            Geometry::SavedGrid(grid) => grid.find(&points),
            Geometry::Mesh(mesh) => Locator::new(CellMaps::new(mesh)).find(&points),
        };
        let mut sheet = self.tabulate(names, &points, &places)?;
        match places.iter().filter(|place| place.is_none()).count() {
            0 => {}
            all if all == count => return Err(self.outside("every point of the line")),
            some => tracing::warn!("{some} of the line's {count} points lie outside the domain, and have no values"),
        }
        sheet.columns.insert(0, "distance".into());
        sheet.rows.iter_mut().zip(shares).for_each(|(row, share)| row.numbers.insert(0, share * (to - from).norm()));
        Ok(sheet)
    }

    /// The components of a field on another mesh of the same body: its interpolant of the stored order, which is
    /// continuous if the field is. A vector has three. Collective.
    pub fn field_on(&self, name: &str, mesh: &Mesh) -> Result<Vec<Field>> {
        let field = self.field(name)?;
        let order = field.order().min(Space::MAX_ORDER - usize::from(!field.is_at_points));
        let space = if field.is_at_points { Space::h1(mesh, order)? } else { Space::l2(mesh, order + 1)? };
        let (points, gap) = (space.node_points(), GAP * self.bounds.longest_side());
        let probe = field.probe();
        let directions = (0..27).map(|k: i32| Vector3::new(k % 3 - 1, k / 3 % 3 - 1, k / 9 - 1).cast::<f64>());
        let directions = Vec::from_iter(directions.filter_map(|direction| direction.try_normalize(0.0)));
        let nearby = |&point: &Point| {
            let around = |distance: f64| {
                Vec::from_iter(directions.iter().map(|own| Point::from(Vector3::from(point) + own * distance)))
            };
            let mut distances = (0..16).rev().map(|halvings| gap / f64::from(1 << halvings));
            distances.find_map(|distance| probe(&around(distance)).into_iter().flatten().next())
        };
        let values = points.par_chunks(1024).flat_map_iter(|points| {
            probe(points).into_iter().zip(points).map(|(reading, point)| match reading.or_else(|| nearby(point)) {
                Some(reading) => Ok(reading.value),
                None => Err(self.outside(format!("the point {point:?} of the new mesh"))),
            })
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        (0..field.components).map(|k| Field::new(&space, values.iter().map(|value| value[k]).collect())).collect()
    }

    /// A row for each point, with the values at its place.
    fn tabulate(&self, names: &[&str], points: &[Point], places: &[Option<Place>]) -> Result<Sheet> {
        let mut sheet = self.sheet(&AXES, points.iter().copied().map(Row::of).collect())?;
        for field in self.fields(names)? {
            field.warn_if_inexact();
            let readings: Vec<_> = places.par_chunks(BATCH).flat_map_iter(|places| field.in_places(places)).collect();
            sheet.columns.extend(field.columns());
            for (row, reading) in sheet.rows.iter_mut().zip(readings) {
                row.numbers.extend(&reading.map_or([f64::NAN; 9], |reading| reading.value)[..field.components]);
            }
        }
        Ok(sheet)
    }
}
