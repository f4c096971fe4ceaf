//! The runs of a case with `[sweep]`, and their table.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use halogrid::io::{FileKind, Guard, Table, first_lines, replace_file};
use halogrid::{Comm, Mesh, Result, ensure_input};
use serde::Serialize;

use crate::case::Choice;
use crate::outcome::shown;
use crate::{Case, Outcome, Run, Simulation, monitors};

const TABLE: FileKind = FileKind { name: "table of a sweep", is_own: &is_own };

/// A case for each combination of the swept values. Without `[sweep]` there is one, the case itself.
pub struct Sweep {
    cases: Vec<(Vec<Choice>, Case)>,
}

/// The outcome of the last run of a [`Sweep`], with the table of all. Serialized, it is the JSON report.
#[derive(Serialize)]
pub struct Swept {
    /// That of the last run.
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    sweep: Option<Rows>,
}

#[derive(Default, Serialize)]
struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Number(f64),
    Text(String),
}

impl Sweep {
    /// Reads a file on rank 0, applies each `KEY=VALUE` of `overrides`, and checks all combinations.
    pub fn read(comm: &Comm, path: &Path, overrides: &[String]) -> Result<Self> {
        Self::of(comm, Case::read(comm, path, overrides)?)
    }

    /// Checks all combinations of a case.
    pub fn of(comm: &Comm, case: Case) -> Result<Self> {
        let variant = |choices: Vec<Choice>| case.with_choices(comm, &choices).map(|own| (choices, own));
        let cases = case.combinations()?.into_iter().map(variant).collect::<Result<Vec<_>>>()?;
        Ok(Self { cases: if cases.is_empty() { vec![(Vec::new(), case)] } else { cases } })
    }

    /// The case whose result is stored, which is the last.
    pub fn case(&self) -> &Case {
        &self.cases[self.cases.len() - 1].1
    }

    /// Where the table goes beside the result at `output`, if there is a sweep.
    fn table_path(&self, output: Option<&Path>) -> Option<PathBuf> {
        output.filter(|_| !self.cases[0].0.is_empty()).map(|path| path.with_extension("sweep.csv"))
    }

    /// Checks the other cases that have the unrefined `mesh` of [`Sweep::case`], and that the table can be written.
    pub fn check(&self, mesh: &Mesh, output: Option<&Path>) -> Result<()> {
        let others = self.cases[..self.cases.len() - 1].iter().filter(|(_, case)| case.has_mesh_of(self.case()));
        others.into_iter().try_for_each(|(_, case)| Simulation::new(case, mesh).map(drop))?;
        let Some(path) = self.table_path(output) else { return Ok(()) };
        mesh.comm().broadcast(|| Guard::new(&self.case().inputs()).admit(&path, &TABLE))
    }

    /// Runs all cases. `last` is the simulation of [`Sweep::case`], and `run` is for that. The table is written after
    /// each, so it keeps the runs before one that fails.
    pub fn run(&self, last: &Simulation, run: &Run) -> Result<Swept> {
        let (comm, path, mut table) = (run.mesh.comm(), self.table_path(run.output), Rows::default());
        let ((choices, _), others) = self.cases.split_last().expect("there is a case");
        if choices.is_empty() {
            return Ok(Swept { outcome: last.run(run)?, sweep: None });
        }
        ensure_input!(!run.resume, "a sweep cannot be resumed; leave out --resume");
        let mut record = |choices: &[Choice], outcome: Result<Outcome>| {
            let chosen = Vec::from_iter(choices.iter().map(|(key, value)| format!("{key} = {value}"))).join(", ");
            let outcome = outcome.map_err(|error| error.cause().error(format!("with {chosen}: {error}")))?;
            table.add(choices, &outcome)?;
            let write = |path: &PathBuf| replace_file(path, &TABLE, |file| file.write_all(table.csv().as_bytes()));
            comm.broadcast(|| path.iter().try_for_each(write)).map(|()| outcome)
        };
        for (choices, case) in others {
            let solve = || {
                let mesh = &if case.has_mesh_of(self.case()) {
                    run.mesh.clone()
                } else {
                    case.mesh(comm)?.refined(case.refinements())?
                };
                Simulation::new(case, mesh)?.run(&Run { mesh, output: None, ..*run })
            };
            record(choices, solve())?;
        }
        Ok(Swept { outcome: record(choices, last.run(run))?, sweep: Some(table) })
    }
}

fn is_own(path: &Path) -> bool {
    first_lines(File::open(path)).lines().next().is_some_and(|header| Case::is_key(&Table::csv_entries(header)[0]))
}

impl Rows {
    fn add(&mut self, choices: &[Choice], outcome: &Outcome) -> Result<()> {
        let cell =
            |value: &str| value.parse().map_or_else(|_| Cell::Text(value.trim_matches('"').into()), Cell::Number);
        let mut entries = Vec::from_iter(choices.iter().map(|(key, value)| (key.clone(), cell(value))));
        let frequencies =
            (1..).zip(&outcome.frequencies).map(|(number, &value)| (format!("frequency.{number}"), value));
        let measured = monitors::columns(outcome.probes.iter().chain(&outcome.monitors)).into_iter().chain(frequencies);
        entries.extend(measured.map(|(name, value)| (name, Cell::Number(value))));
        let (columns, row): (Vec<_>, _) = entries.into_iter().unzip();
        ensure_input!(
            self.rows.is_empty() || columns == self.columns,
            "the runs of the sweep measure different things, which one table cannot hold; sweep other keys"
        );
        self.columns = columns;
        self.rows.push(row);
        Ok(())
    }

    fn csv(&self) -> String {
        let entry = |cell: &Cell| match cell {
            Cell::Number(value) => format!("{value:?}"),
            Cell::Text(text) => Table::csv_text(text),
        };
        let rows = self.rows.iter().map(|row| Vec::from_iter(row.iter().map(entry)));
        let header = Vec::from_iter(self.columns.iter().map(|name| Table::csv_text(name)));
        [header].into_iter().chain(rows).map(|line| line.join(",") + "\n").collect()
    }
}

impl fmt::Display for Swept {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.outcome)?;
        let Some(Rows { columns, rows }) = &self.sweep else { return Ok(()) };
        let entry = |cell: &Cell| match cell {
            Cell::Number(value) => shown(*value),
            Cell::Text(text) => text.clone(),
        };
        let lines = [("sweep", columns.clone())]
            .into_iter()
            .chain(rows.iter().map(|row| ("", row.iter().map(entry).collect())));
        for (title, line) in lines {
            write!(f, "\n{title:10}")?;
            line.iter()
                .zip(columns)
                .try_for_each(|(entry, name)| write!(f, " {entry:>0$}", name.chars().count().max(16)))?;
        }
        Ok(())
    }
}
