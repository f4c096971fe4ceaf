//! What rank 0 keeps of a series: its index, its XDMF file and its CSV files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::mem::take;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use halogrid_comm::{Comm, Error, Result, ensure_input};
use rustix::fs::FlockOperation;

use super::backups::{Backups, delete_run, delete_temporaries};
use crate::guard::failure;
use crate::result::contents::MESH_DIGESTS;
use crate::result::{Entry, ResultFile, ResultFiles, ResultPaths, Step, Table, store, text_file, xdmf};
use crate::{Guard, Unfinished};

/// The index is as long as the series, so it is written anew only when that has grown by 1 in this many.
const INDEX_GROWTH: usize = 100;

pub(super) struct RootState {
    paths: ResultPaths,
    /// The folder of all runs, which is locked as long as this is open.
    _lock: Option<File>,
    /// This run's folder, from that of the result.
    pub(super) folder: String,
    is_resumed: bool,
    /// The names of the tables whose files the guard has admitted.
    tables: Vec<String>,
    index: SeriesIndex,
    /// The files that the index will name, and that may not be on the disk yet.
    pub(super) unsynced: Vec<PathBuf>,
    history: HistoryFiles,
}

#[derive(Default)]
struct SeriesIndex {
    /// With their XDMF.
    steps: Vec<(Step, String)>,
    /// What it holds beside them; empty until this run has saved a step.
    entries: Vec<(String, Entry)>,
    backups: Backups,
    /// How many steps its file names; `None` until this run has written that.
    published: Option<usize>,
    /// Waits for the disk, and then gives the newest file its name.
    flushing: Option<JoinHandle<Result<()>>>,
}

#[derive(Default)]
struct HistoryFiles {
    /// The rows that are in no step's file, and those in no CSV file.
    unsaved: Vec<Table>,
    unlisted: Vec<Table>,
    files: BTreeMap<String, File>,
    /// Those of each table so far.
    columns: BTreeMap<String, Vec<String>>,
}

impl RootState {
    pub(super) fn new(paths: ResultPaths, tables: &[&str]) -> Result<Self> {
        ResultFiles::Series(tables).admit(&mut Guard::default(), &paths.path)?;
        let runs = paths.steps();
        fs::create_dir_all(&runs).map_err(|error| failure(&runs, error))?;
        let lock = paths.lock_steps(FlockOperation::NonBlockingLockExclusive)?;
        let entries = fs::read_dir(&runs).into_iter().flatten().flatten();
        let last = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()).max();
        if let Some(last) = last {
            delete_temporaries(&runs.join(last.to_string()));
        }
        let number = last.map_or(1, |last| u64::from(last) + 1).to_string();
        fs::create_dir(runs.join(&number)).map_err(|error| failure(&runs, error))?;
        let folder = format!("{}/{number}", paths.steps_name());
        let index = SeriesIndex { backups: Backups::of(&paths), ..SeriesIndex::default() };
        let tables = tables.iter().map(|&name| name.into()).collect();
        let (unsynced, history) = Default::default();
        Ok(Self { paths, _lock: lock, folder, is_resumed: false, tables, index, unsynced, history })
    }

    /// Takes over the steps and the history that are there, and returns the file of their mesh if new steps may
    /// share it. Without digests, that mesh is not known to be this run's, and it may have an older layout.
    pub(super) fn resume(&mut self, sample: &[Table]) -> Result<Option<String>> {
        let result = ResultFile::open(&self.paths.path)?;
        for step in result.kept_steps()? {
            self.index.steps.push((step.clone(), result.step(&step)?.text("xdmf")?));
        }
        let mut tables = result.history()?;
        self.history.keep_columns(&self.paths, &tables)?;
        self.history.keep_columns(&self.paths, sample)?;
        for table in &mut tables {
            restore_rows(table, &self.paths);
        }
        (self.history.unlisted, self.is_resumed) = (tables, true);
        result.has(MESH_DIGESTS).then(|| result.text("steps/mesh")).transpose()
    }

    pub(super) fn record(&mut self, rows: &[Table]) -> Result<()> {
        for table @ Table { name, .. } in rows {
            ensure_input!(self.tables.contains(name), "the series has no table `{name}`; name it in `Series::begin`");
            table.check()?;
        }
        self.history.keep_columns(&self.paths, rows)?;
        for tables in [&mut self.history.unsaved, &mut self.history.unlisted] {
            rows.iter().for_each(|row| row.append_to(tables));
        }
        self.publish_if_due()
    }

    pub(super) fn take_unsaved(&mut self) -> Vec<Table> {
        take(&mut self.history.unsaved)
    }

    /// The initial state alone does not take the place of an earlier result.
    pub(super) fn add(&mut self, step: Step, grid: String, entries: Vec<(String, Entry)>) -> Result<()> {
        let waits = step.number == 0 && self.paths.path.exists();
        self.index.steps.push((step, grid));
        self.index.entries = entries;
        if waits { Ok(()) } else { self.publish_if_due() }
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        self.complete()?;
        self.index.backups.delete(&self.paths);
        Ok(())
    }

    fn complete(&mut self) -> Result<()> {
        if !self.index.entries.is_empty() && self.index.published != Some(self.index.steps.len()) {
            self.publish()?;
        }
        self.index.wait()
    }

    fn publish_if_due(&mut self) -> Result<()> {
        let SeriesIndex { steps, entries, published, flushing, .. } = &self.index;
        match *published {
            None if entries.is_empty() => return Ok(()),
            None => self.complete()?,
            Some(_) if flushing.as_ref().is_some_and(|thread| !thread.is_finished()) => {}
            Some(count) if steps.len() > count + count / INDEX_GROWTH => self.publish()?,
            Some(_) => self.index.wait()?,
        }
        self.history.list(&self.paths)
    }

    /// Starts to replace the index and the XDMF file. The run goes on while the disk catches up,
    /// so that they outlast a crash of the machine.
    fn publish(&mut self) -> Result<()> {
        self.index.wait()?;
        let displaces = self.index.published.is_none() && !self.is_resumed;
        let moves = if displaces { self.index.backups.add_present(&self.paths) } else { Vec::new() };
        let files = self.index.staged(&self.paths)?;
        self.index.published = Some(self.index.steps.len());
        let mut unsynced = take(&mut self.unsynced);
        unsynced.extend(files.iter().map(Unfinished::path));
        self.index.flushing = Some(thread::spawn(move || {
            for path in unsynced {
                File::open(&path).and_then(|file| file.sync_data()).map_err(|error| failure(&path, error))?;
            }
            moves.iter().try_for_each(|[old, aside]| fs::rename(old, aside).map_err(|error| failure(aside, error)))?;
            files.into_iter().try_for_each(|file| file.commit().map(drop))
        }));
        Ok(())
    }
}

/// A run that fails keeps the steps that it has saved, and leaves no folder that the index does not name.
impl Drop for RootState {
    fn drop(&mut self) {
        if self.index.published.is_some() {
            self.complete().ok();
        } else {
            delete_run(&self.paths.path.with_file_name(&self.folder));
            fs::remove_dir(self.paths.steps()).ok();
        }
    }
}

impl SeriesIndex {
    fn staged(&self, paths: &ResultPaths) -> Result<Vec<Unfinished>> {
        let steps = || self.steps.iter().map(|(step, _)| step);
        let lists = [
            ("steps/number", Entry::Integers(steps().map(|step| step.number as i64).collect())),
            ("steps/time", Entry::Numbers(steps().map(|step| step.time).collect(), None)),
            ("steps/file", Entry::Texts(steps().map(|step| step.file.clone()).collect())),
        ];
        let mut entries = self.entries.clone();
        entries.extend(lists.map(|(path, entry)| (path.into(), entry)));
        entries.push(self.backups.entry());
        let grids = text_file(&paths.beside("xdmf"), &xdmf::series(self.steps.iter().map(|(_, grid)| &**grid)))?;
        Ok(store(&Comm::alone(), &paths.path, &[], &entries)?.into_iter().chain([grids]).collect())
    }

    /// After a failure nothing more is published, as it might name a file that is not whole.
    fn wait(&mut self) -> Result<()> {
        let flushed = self.flushing.take().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        flushed.unwrap_or(Ok(())).inspect_err(|_| self.entries.clear())
    }
}

/// Takes the rows of deleted steps from the table's CSV file, if that leads up to the same last row.
fn restore_rows(table: &mut Table, paths: &ResultPaths) {
    let Some(listed) = Table::read_csv(&table.name, &paths.table(&table.name), usize::MAX) else { return };
    let last = table.rows().last();
    let Some(place) = listed.rows().position(|row| Some(row) == last) else { return };
    let values = &listed.values[..(place + 1) * listed.columns.len()];
    if listed.csv_header() == table.csv_header() && values.len() > table.values.len() {
        table.values = values.into();
    }
}

impl HistoryFiles {
    /// Refuses rows whose columns are not those that their table has had so far.
    fn keep_columns(&mut self, paths: &ResultPaths, rows: &[Table]) -> Result<()> {
        for Table { name, columns, .. } in rows {
            let before = self.columns.entry(name.clone()).or_insert_with(|| columns.clone());
            if before != columns {
                return Err(Error::Input(format!(
                    "{} has the {name} {:?}, and this run has {:?}; give the same case and mesh as then, or start anew",
                    paths.path.display(),
                    &before[1..],
                    &columns[1..]
                )));
            }
        }
        Ok(())
    }

    /// Brings the CSV files up to date. A line that does not fit on the disk is taken back.
    fn list(&mut self, paths: &ResultPaths) -> Result<()> {
        for table in take(&mut self.unlisted) {
            let path = paths.table(&table.name);
            let Some(file) = self.files.get_mut(&table.name) else {
                self.files.insert(table.name.clone(), text_file(&path, &table.csv())?.commit()?);
                continue;
            };
            let length = file.metadata().map_err(|error| failure(&path, error))?.len();
            let written = file.write_all(table.csv_rows().as_bytes());
            written.inspect_err(|_| _ = file.set_len(length)).map_err(|error| failure(&path, error))?;
        }
        Ok(())
    }
}
