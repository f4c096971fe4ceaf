//! B-splines along one axis.

use halogrid_cell::MAX_ORDER;
use halogrid_comm::Result;

use crate::mesh::Scanner;

#[derive(Clone)]
pub(super) struct Knots {
    pub(super) degree: usize,
    /// Ascending, with each end repeated `degree + 1` times.
    knots: Vec<f64>,
    /// The indices of the knots after which an interval of positive length begins.
    pub(super) spans: Vec<usize>,
}

impl Knots {
    /// The degree, the number of control points, and the knots.
    pub(super) fn read(scanner: &mut Scanner) -> Result<Self> {
        let degree = scanner.number("a degree")?;
        if !(1..=MAX_ORDER).contains(&degree) {
            return Err(scanner.error(format!("NURBS of degree {degree} are not supported; use 1 to {MAX_ORDER}")));
        }
        let count = scanner.count("control points")?;
        let knots = (0..=count + degree).map(|_| scanner.coordinate()).collect::<Result<Vec<_>>>()?;
        let runs: Vec<_> = knots.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
        let is_clamped = matches!(&runs[..], [first, inner @ .., last]
            if [*first, *last] == [degree + 1; 2] && inner.iter().all(|&run| run <= degree));
        if !is_clamped || !knots.is_sorted() {
            return Err(scanner.error(format!(
                "these knots make no continuous spline; list them ascending, with each end {} times and no other as often",
                degree + 1
            )));
        }
        Ok(Self::new(degree, knots))
    }

    fn new(degree: usize, knots: Vec<f64>) -> Self {
        Self { degree, spans: (0..knots.len() - 1).filter(|&i| knots[i] < knots[i + 1]).collect(), knots }
    }

    pub(super) fn reversed(&self) -> Self {
        Self::new(self.degree, self.knots.iter().rev().map(|knot| -knot).collect())
    }

    pub(super) fn control_points(&self) -> usize {
        self.knots.len() - self.degree - 1
    }

    /// The B-splines that are not zero in a span, with their control points, at the share `t` of
    /// its length. By the recurrence of Cox and de Boor.
    pub(super) fn splines(&self, span: usize, t: f64) -> Vec<(usize, f64)> {
        let (knots, last) = (&self.knots, self.spans[span]);
        let at = knots[last] + t * (knots[last + 1] - knots[last]);
        let mut values = vec![1.0];
        for degree in 1..=self.degree {
            let mut raised = vec![0.0; degree + 1];
            for (i, value) in values.iter().enumerate() {
                let (start, end) = (knots[last + 1 + i - degree], knots[last + 1 + i]);
                let share = (at - start) / (end - start);
                raised[i] += (1.0 - share) * value;
                raised[i + 1] += share * value;
            }
            values = raised;
        }
        (last - self.degree..).zip(values).collect()
    }
}
