//! The course of one solve: iterate, judge by the true residual, and go on or give up.

use std::mem::take;

use halogrid_comm::{Result, ensure_input};

use super::equation::Measure;
use super::options::{Stop, Tolerance};
use super::{Convergence, Setup, Spent};
use crate::backend::Backend;
use crate::krylov::{Ending, Patience, Vector, Watch};

/// A stall is laid to round-off only if the residual has fallen by this much before it.
const PROGRESS: f64 = 1e-3;
/// However few iterations are allowed, a method has this many to halve its residual.
const LEAST_PATIENCE: usize = 20;

/// Compares residuals with the tolerance.
struct Judge {
    stop: Stop,
    reference: Measure,
}

impl Judge {
    /// The residual over its reference, in the norm asked for or with rows of one size: whichever is worse.
    fn relative(&self, residual: Measure) -> f64 {
        let ratio = |norm: f64, reference: f64| if norm == 0.0 { 0.0 } else { norm / reference };
        let (plain, scaled) =
            (ratio(residual.asked, self.reference.asked), ratio(residual.scaled, self.reference.scaled));
        if residual.norm2.is_finite() { plain.max(scaled) } else { f64::INFINITY }
    }

    fn is_met(&self, residual: Measure) -> bool {
        self.relative(residual) <= self.stop.tolerance.value()
    }
}

/// Why a stage did not meet the tolerance.
enum Miss {
    Limit,
    /// Its recurrence meets the tolerance, again and again, but the true residual does not.
    Stall,
    Failed(String),
}

/// A solve under way.
struct Course<'a, B: Backend> {
    b: &'a Vector<B>,
    x: &'a mut Vector<B>,
    judge: Judge,
    watch: Watch,
    residual: Measure,
}

impl<B: Backend> Setup<B> {
    /// The caller adds the seconds.
    pub(super) fn iterate(
        &mut self,
        b: &Vector<B>,
        x: &mut Vector<B>,
        is_zero: bool,
        stop: Stop,
    ) -> Result<Convergence> {
        let of_b = self.measure_rhs(b, stop.norm)?;
        let first = if is_zero {
            self.equation.start(b).map(|()| of_b)?
        } else {
            if of_b.norm2 == 0.0 && matches!(stop.tolerance, Tolerance::Relative(_)) {
                self.equation.space.axpby(1.0, b, 0.0, x)?;
            }
            self.equation.residual(b, x, stop.norm)?
        };
        ensure_input!(first.norm2.is_finite(), "the guess holds a value that is not finite, or is far too large");
        let reference = match stop.tolerance {
            Tolerance::Relative(_) => of_b,
            Tolerance::RelativeToInitial(_) => first,
            Tolerance::Absolute(_) => Measure { norm2: 1.0, asked: 1.0, scaled: f64::INFINITY },
        };
        let watch = Watch::new(first.asked, reference.asked, stop.max_iterations);
        let mut course = Course { b, x, judge: Judge { stop, reference }, watch, residual: first };
        if self.equation.settle(b, course.x)? {
            course.residual = self.equation.residual(b, course.x, stop.norm)?;
        }

        let (plan, given_up) = (self.next, self.given_up.len());
        let failure = self.climb(&mut course)?;
        let notes = [&self.equation.notes[..], &self.given_up].concat();
        let method = self.method.clone();
        if failure.is_some() {
            self.given_up.truncate(given_up);
            // If no plan was of use, the next solve has no reason to prefer the last.
            self.stage.take_if(|_| self.next != plan);
        }
        let (mut norms, residual) = (take(&mut course.watch.norms), course.residual);
        norms.iter_mut().skip(1).next_back().into_iter().for_each(|last| *last = residual.asked);
        Ok(Convergence {
            failure,
            relative_residual: if residual.norm2 == 0.0 { 0.0 } else { residual.norm2 / of_b.norm2 },
            history: norms[1..].iter().map(|norm| norm / reference.asked).collect(),
            norms,
            method,
            notes,
            seconds: Spent::default(),
        })
    }

    /// Runs one stage after another, and returns why none met the tolerance.
    fn climb(&mut self, course: &mut Course<B>) -> Result<Option<String>> {
        let (start, mut has_stalled) = (course.judge.relative(course.residual), false);
        loop {
            let Some(miss) = self.run_stage(course)? else { return Ok(None) };
            let (relative, tolerance) = (course.judge.relative(course.residual), course.judge.stop.tolerance.value());
            let iterations = course.watch.iterations();
            if let Some(row) = self.equation.unbalanced_row()? {
                return Ok(Some(format!(
                    "the matrix is singular, and the right-hand side is incompatible with it: a part of relative size \
                     {relative:.1e} cannot be matched, chiefly on the floating piece that holds row {row}; make the \
                     sources on each such piece sum to zero, or fix one of its unknowns"
                )));
            }
            let (reason, is_round_off) = match miss {
                Miss::Limit => {
                    return Ok(Some(format!(
                        "the residual is still {relative:.1e} at the limit of {iterations} iterations"
                    )));
                }
                Miss::Stall => (
                    format!(
                        "the true residual stalls at {relative:.1e} after {iterations} iterations, above the tolerance {tolerance:.1e}"
                    ),
                    relative <= PROGRESS * start || relative < 1e-6,
                ),
                Miss::Failed(reason) => (reason, false),
            };
            self.give_up(&format!("{} ({reason})", self.method));
            // A caller who limits the iterations often asks for more than can be had, in solve after solve.
            let is_settled = has_stalled || course.judge.stop.max_iterations.is_some() && relative < 1e-10 * start;
            if is_round_off && is_settled || !self.has_plans() || self.go_on()?.is_some() {
                let advice = "round-off in double precision allows no less for this matrix; ask for a larger tolerance";
                return Ok(Some(if is_round_off { format!("{reason}: {advice}") } else { self.explain(&reason) }));
            }
            has_stalled |= is_round_off;
            if relative > start {
                self.equation.space.axpby(0.0, course.b, 0.0, course.x)?;
                self.equation.settle(course.b, course.x)?;
                course.residual = self.equation.residual(course.b, course.x, course.judge.stop.norm)?;
            }
        }
    }

    /// Where a recurrence has drifted from the true residual, the method starts again from the latter.
    fn run_stage(&mut self, Course { b, x, judge, watch, residual }: &mut Course<B>) -> Result<Option<Miss>> {
        let is_last = !self.has_plans();
        let stage = self.stage.as_mut().expect("a solve begins with a stage, and ends when there is none");
        let patience = match judge.stop.max_iterations {
            None => stage.patience,
            Some(_) if is_last => Patience::ENDLESS,
            // A method that stagnates must leave some of the iterations to the next.
            Some(limit) => {
                Patience { iterations: stage.patience.iterations.min(LEAST_PATIENCE.max(limit / 4)), ..stage.patience }
            }
        };
        // The true residual when the recurrence last met its goal.
        let mut met = f64::INFINITY;
        while !judge.is_met(*residual) {
            if watch.is_used_up() {
                return Ok(Some(Miss::Limit));
            }
            let relative = judge.relative(*residual);
            let most = if met.is_finite() { 0.25 } else { 1.0 };
            let reduction = (judge.stop.tolerance.value() / relative).clamp(f64::EPSILON, most);
            let (a, r, norm) = self.equation.mended(residual.norm2)?;
            if watch.begin(norm, relative * judge.reference.asked, reduction, patience) {
                stage.iteration.improve(a, r, x, watch)?;
            }
            self.equation.settle(b, x)?;
            *residual = self.equation.residual(b, x, judge.stop.norm)?;
            let relative = judge.relative(*residual);
            match &watch.ending {
                _ if judge.is_met(*residual) => {}
                Some(Ending::Failed(reason)) => return Ok(Some(Miss::Failed(reason.clone()))),
                _ if relative.is_infinite() => return Ok(Some(Miss::Failed("the iterate overflowed".into()))),
                Some(Ending::Met) if relative > 0.5 * met => return Ok(Some(Miss::Stall)),
                Some(Ending::Met) => met = relative,
                Some(Ending::Limit) | None => {}
            }
        }
        Ok(None)
    }

    /// What was seen and tried, and what else to try.
    pub(super) fn explain(&self, reason: &str) -> String {
        if self.given.is_definite {
            return format!(
                "{reason}; check that the coefficients are positive, and that every connected part has an essential \
                 boundary or a mass term, or sources that balance"
            );
        }
        let advice = match (self.solve.is_forced(), self.equation.other_null.is_empty()) {
            (true, _) => "leave the choice of method and preconditioner to the solver",
            (_, false) => "check that the right-hand side is compatible with the null space",
            _ => "check that the matrix is not singular, or try ILUT with a larger fill limit, AMD and a later restart",
        };
        let lines = self.equation.notes.iter().chain(&self.given_up).map(|line| format!("\n  {line}"));
        format!("the solve did not converge; {advice}{}", String::from_iter(lines))
    }
}
