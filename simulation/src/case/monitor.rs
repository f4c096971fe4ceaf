//! The entries of `[output.monitors]`.

use halogrid::{Expression, Monitor, Result};

use super::quantity::Scope;
use super::tree::{Entry, Place, Value};
use super::{Named, probe};

type Statistic = fn(Expression) -> Monitor;

pub(crate) struct MonitorTable {
    /// Over the whole mesh.
    pub(crate) monitor: Monitor,
    /// The part that `in` names, and the surface that `on` does.
    pub(crate) part: Option<Named<()>>,
    pub(crate) surface: Option<Named<()>>,
    /// Where a point is given, and with how many coordinates.
    pub(crate) point: Option<(Place, usize)>,
}

impl MonitorTable {
    pub(super) fn new(table: &Entry, scope: &Scope) -> Result<Self> {
        let [integral, mean, min, max, value, at, part, surface] =
            table.pick(["integral", "mean", "min", "max", "value", "at", "in", "on"])?;
        let statistics: [(_, Statistic); 4] =
            [(integral, Monitor::integral), (mean, Monitor::mean), (min, Monitor::min), (max, Monitor::max)];
        let given = Vec::from_iter(statistics.into_iter().filter_map(|(entry, make)| Some((entry?, make))));
        let (monitor, point) = match (&given[..], value, at) {
            ([(entry, make)], None, None) => (make(entry.expression()?), None),
            ([], Some(value), Some(at)) => {
                let (point, count) = probe(at, scope)?;
                (Monitor::value(value.expression()?, point), Some((at.place(), count)))
            }
            _ => {
                return Err(table
                    .place()
                    .error("needs one of `integral`, `mean`, `min` and `max`, or else `value` with `at`"));
            }
        };
        if table.key.contains(char::is_control) || table.key == "time" {
            return Err(table.place().error("cannot be a monitor; give it a printable name other than `time`"));
        }
        if let (Some(_), Some(surface)) = (part, surface) {
            return Err(surface.place().error("cannot go with `in`; leave one out"));
        }
        Ok(Self { monitor, part: part.map(group).transpose()?, surface: surface.map(group).transpose()?, point })
    }
}

/// A name or a tag.
fn group(entry: &Entry) -> Result<Named<()>> {
    let name = match &entry.value {
        Value::Text(name) => name.clone(),
        Value::Number(tag) => tag.to_string(),
        value => return Err(entry.place().error(format!("is {value}; give a name in quotes, or a tag"))),
    };
    Ok(Named { name, place: entry.place(), value: () })
}
