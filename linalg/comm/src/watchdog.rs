//! What a rank does about a long wait.
//!
//! The rank that it waits for may itself be waiting, so it calls the roll. Ranks answer while they
//! wait, and those that do not are the cause. Low ranks call first, and one that hears a call leaves
//! the matter to the caller: it is told once, and takes O(ranks) messages.

use std::collections::BTreeSet;
use std::panic::Location;
use std::time::{Duration, Instant};

use crate::comm::Place;
use crate::{Cause, Error, Result, process};

/// All times are seconds. Rank 0 alone may work for minutes, on a large file or a direct solve.
const DEFAULT_TIMEOUT: f64 = 1800.0;
const WARNING: f64 = 60.0;
/// How long a rank that has failed waits for those that still compute.
const URGENT_TIMEOUT: f64 = 3.0;
const TIME_TO_ANSWER: f64 = 1.0;
/// How much later a rank calls than one of half its number.
const STAGGER: f64 = 0.25;

/// The seconds after which a wait ends the program.
pub(crate) fn timeout() -> Result<f64> {
    let Some(text) = std::env::var_os("HALOGRID_TIMEOUT") else { return Ok(DEFAULT_TIMEOUT) };
    let seconds = text.to_string_lossy().trim().parse().ok().filter(|&seconds| seconds > 0.0);
    seconds
        .ok_or_else(|| Error::Input(format!("HALOGRID_TIMEOUT is {text:?}; give a positive number of seconds, or inf")))
}

pub(crate) enum Duty {
    CallRoll,
    Warn(String),
    End(Error),
}

/// One wait.
pub(crate) struct Watchdog {
    place: Place,
    timeout: f64,
    urgent: Option<Error>,
    waited: f64,
    last_tick: Instant,
    has_warned: bool,
    /// No roll is called before this time.
    earliest: f64,
    /// When this rank called the roll, and who has not answered.
    call: Option<(f64, BTreeSet<usize>)>,
}

impl Watchdog {
    pub(crate) fn new(place: Place, timeout: f64, urgent: Option<Error>) -> Self {
        let timeout = if urgent.is_some() { URGENT_TIMEOUT } else { timeout };
        let has_warned = timeout < 2.0 * WARNING;
        Self { place, timeout, urgent, waited: 0.0, last_tick: Instant::now(), has_warned, earliest: 0.0, call: None }
    }

    pub(crate) fn waited(&self) -> Duration {
        Duration::from_secs_f64(self.waited)
    }

    pub(crate) fn hear_call(&mut self, from: usize) {
        if self.call.is_none() || from < self.place.rank {
            (self.call, self.has_warned, self.earliest) = (None, true, self.waited + 3.0 * TIME_TO_ANSWER);
        }
    }

    pub(crate) fn hear_answer(&mut self, from: usize) {
        self.call.iter_mut().for_each(|(_, missing)| _ = missing.remove(&from));
    }

    pub(crate) fn tick(&mut self, operation: &str, section: &Location) -> Option<Duty> {
        let now = Instant::now();
        // The hours for which a job was suspended do not count.
        let seconds = (now - std::mem::replace(&mut self.last_tick, now)).as_secs_f64().min(0.5);
        self.advance(seconds, operation, section)
    }

    fn advance(&mut self, seconds: f64, operation: &str, section: &Location) -> Option<Duty> {
        let Place { rank, size, .. } = self.place;
        self.waited += seconds;
        let due = if self.has_warned { self.timeout } else { WARNING };
        if self.call.is_none() && self.waited >= due.max(self.earliest) + STAGGER * f64::from((rank + 1).ilog2()) {
            self.call = Some((self.waited, (0..size).filter(|&other| other != rank).collect()));
            return Some(Duty::CallRoll);
        }
        let (_, missing) = self.call.take_if(|(since, _)| self.waited >= *since + TIME_TO_ANSWER)?;
        let (waited, stage, file, line) = (self.waited, process::WhileInStage, section.file(), section.line());
        let wait = format!("rank {rank} has waited {waited:.0} s{stage}, in {operation} ({file}:{line})");
        let cause = match missing.len() {
            0 => "all ranks are waiting, so they may not be making the same calls".into(),
            1 => format!("rank {} does not answer: it is slow, stuck or cut off", listed(&missing)),
            _ => format!("ranks {} do not answer: they are slow, stuck or cut off", listed(&missing)),
        };
        if !std::mem::replace(&mut self.has_warned, true) {
            return Some(Duty::Warn(format!("{wait}; {cause}. HALOGRID_TIMEOUT is {} s", self.timeout)));
        }
        let timed_out =
            || Cause::Communication.error(format!("{wait}; {cause}. To wait longer, raise HALOGRID_TIMEOUT (seconds)"));
        Some(Duty::End(self.urgent.take().unwrap_or_else(timed_out)))
    }
}

/// Such as `1, 8-15`.
fn listed(ranks: &BTreeSet<usize>) -> String {
    let ranks = Vec::from_iter(ranks.iter().copied());
    let run = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(ranks.chunk_by(|a, b| a + 1 == *b).map(run)).join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the `waiting` ones of 20 ranks say until one ends the program, on a made-up clock.
    fn said(waiting: &[usize], urgent: impl Fn(usize) -> Option<Error>) -> Vec<String> {
        let place = |rank| Place { rank, size: 20, node_rank: rank, node_size: 20 };
        let mut watchdogs = Vec::from_iter(waiting.iter().map(|&rank| Watchdog::new(place(rank), 200.0, urgent(rank))));
        let (mut said, section) = (Vec::new(), Location::caller());
        loop {
            let duties = Vec::from_iter(watchdogs.iter_mut().map(|watchdog| watchdog.advance(0.125, "a sum", section)));
            let ends = duties.iter().any(|duty| matches!(duty, Some(Duty::End(_))));
            for (caller, duty) in duties.into_iter().enumerate() {
                match duty {
                    Some(Duty::CallRoll) => (0..waiting.len()).filter(|&other| other != caller).for_each(|other| {
                        watchdogs[other].hear_call(waiting[caller]);
                        watchdogs[caller].hear_answer(waiting[other]);
                    }),
                    Some(Duty::Warn(text)) => said.push(text),
                    Some(Duty::End(error)) => said.push(error.to_string()),
                    None => {}
                }
            }
            if ends {
                return said;
            }
        }
    }

    #[test]
    fn one_rank_warns_of_the_missing_ones_and_later_gives_up() {
        let said = said(&[3, 4, 5, 6, 8, 19], |_| None);
        assert_eq!(said.len(), 2, "{said:?}");
        for (text, seconds) in said.iter().zip([62, 202]) {
            assert!(text.starts_with(&format!("rank 3 has waited {seconds} s, in a sum")), "{text}");
            assert!(text.contains("ranks 0-2, 7, 9-18 do not answer"), "{text}");
        }
    }

    #[test]
    fn ranks_that_wait_for_each_other_are_told_so() {
        assert!(said(&Vec::from_iter(0..20), |_| None).iter().all(|text| text.contains("all ranks are waiting")));
    }

    #[test]
    fn a_rank_that_has_failed_does_not_wait_for_a_busy_one() {
        let urgent = |rank| (rank > 4).then(|| Cause::Communication.error(format!("rank {rank} has failed")));
        assert_eq!(said(&[1, 2, 5, 6, 19], urgent), ["rank 5 has failed"]);
    }
}
