//! The entries of `[output.monitors]`.

use halogrid::{Expression, Monitor, Result};

use super::scope::Scope;
use super::text::Text;
use super::tree::{Entry, Place};
use super::{Named, probe};

type Statistic = fn(Expression) -> Monitor;

pub(crate) struct MonitorTable {
    /// Over the whole mesh.
    pub(crate) monitor: Monitor,
    pub(crate) text: Text,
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
        let (monitor, text, point) = match (&given[..], value, at) {
            ([(entry, make)], None, None) => (make(entry.text()?.expression()), entry.text()?, None),
            ([], Some(value), Some(at)) => {
                let (point, count) = probe(at, scope)?;
                (Monitor::value(value.text()?.expression(), point), value.text()?, Some((at.place(), count)))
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
        let [part, surface] = [part, surface].map(|entry| entry.map(Entry::group).transpose());
        Ok(Self { monitor, text, part: part?, surface: surface?, point })
    }
}
