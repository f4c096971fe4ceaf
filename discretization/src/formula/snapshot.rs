//! A formula at one time, for a device.

use super::graph::{Graph, Node};
use super::{Formula, Routine, VARIABLES};
use crate::geometry::Point;
use crate::load::Function;

struct Snapshot {
    routine: Routine,
    time: f64,
    at_time: Formula,
}

impl Formula {
    pub(crate) fn snapshot(&self, time: f64) -> impl Function + use<> {
        let mut graph = Graph::default();
        let result = graph.import(self);
        Snapshot { routine: Routine::new(&graph, &[result]), time, at_time: self.at_time(time) }
    }
}

impl Function for Snapshot {
    fn source(&self) -> String {
        let axis = |node| VARIABLES.into_iter().enumerate().find(|&(axis, _)| node == Node::Variable(axis));
        let names = Vec::from_iter(self.routine.inputs().filter_map(axis));
        self.routine.statements(|k| names[k].1.into(), |_, value| format!("return {value};"))
    }

    fn numbers(&self) -> Vec<f64> {
        self.routine.numbers(self.time, |_| f64::NAN)
    }

    fn evaluate(&self, points: &[Point], values: &mut [Point]) {
        self.at_time.at_each(points, 0, values);
    }
}
