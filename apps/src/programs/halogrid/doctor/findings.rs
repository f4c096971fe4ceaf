//! What the ranks have found. Those that found the same share a line.

use std::collections::HashMap;
use std::fmt::{self, Display};

use halogrid::{Comm, Result};
use serde::{Deserialize, Serialize};

use crate::console::say;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Something is missing, and a job does without it.
    Note,
    Failed,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Finding {
    status: Status,
    subject: String,
    text: String,
}

impl Finding {
    pub(super) fn ok(subject: impl Display, text: impl Display) -> Self {
        Self { status: Status::Ok, subject: subject.to_string(), text: text.to_string() }
    }

    pub(super) fn note(subject: impl Display, text: impl Display) -> Self {
        Self { status: Status::Note, ..Self::ok(subject, text) }
    }

    pub(super) fn of(subject: impl Display, outcome: Result<String>) -> Self {
        match outcome {
            Ok(text) => Self::ok(subject, text),
            Err(error) => Self { status: Status::Failed, ..Self::ok(subject, error) },
        }
    }
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    finding: Finding,
    ranks: Vec<usize>,
}

#[derive(Serialize)]
pub(super) struct Findings<'a> {
    #[serde(skip)]
    comm: &'a Comm,
    format_version: u32,
    findings: Vec<Line>,
}

impl<'a> Findings<'a> {
    pub(super) fn new(comm: &'a Comm) -> Self {
        Self { comm, format_version: 1, findings: Vec::new() }
    }

    /// Prints those of all ranks. Collective.
    pub(super) fn add(&mut self, own: impl IntoIterator<Item = Finding>) -> Result<()> {
        let (comm, known, mut places) = (self.comm, self.findings.len(), HashMap::new());
        for (rank, finding) in comm.all_gather(own.into_iter().map(|finding| (comm.rank(), finding)).collect())? {
            let place = *places.entry(finding.clone()).or_insert_with(|| {
                self.findings.push(Line { finding, ranks: Vec::new() });
                self.findings.len() - 1
            });
            self.findings[place].ranks.push(rank);
        }
        for Line { finding, ranks } in &self.findings[known..] {
            say(comm, if comm.size() == 1 { finding.to_string() } else { format!("{finding} [{}]", listed(ranks)) });
        }
        Ok(())
    }

    pub(super) fn failures(&self) -> usize {
        self.findings.iter().filter(|line| line.finding.status == Status::Failed).count()
    }
}

/// As in `ranks 0-3, 8`.
fn listed(ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, Vec::from_iter(runs).join(", "))
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:7}{}: {}", ["ok", "note", "FAILED"][self.status as usize], self.subject, self.text)
    }
}
