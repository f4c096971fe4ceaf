//! A result with many steps, which can be read while it grows.
//!
//! Each run has a new folder for its mesh and its steps, in which no file ever changes. Only the
//! index and the XDMF file are replaced, and they name complete files only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::take;
use std::path::{Path, PathBuf};

use halogrid_comm::{Comm, Result, ensure_input};
use rustix::fs::{FlockOperation, flock};

use super::files::{Names, Staged, failure, portable};
use super::notes::Note;
use super::{Output, ResultFile, Step, Table, store, xdmf};

/// The index is as long as the series, so it is written anew only when that has grown by this share.
const INDEX_GROWTH: usize = 100;

/// A series of steps in the making. All its calls are collective.
pub struct Series {
    comm: Comm,
    /// On rank 0.
    writer: Option<Writer>,
    /// The file that holds the mesh, from the folder of the result.
    mesh: Option<String>,
}

struct Writer {
    names: Names,
    /// The folder of all runs, which is locked as long as this is open.
    _lock: File,
    /// This run's folder, from that of the result.
    folder: String,
    /// With their XDMF.
    steps: Vec<(Step, String)>,
    /// What the index holds beside them.
    notes: Vec<(String, Note)>,
    /// How many steps the index names; `None` until this run has written it.
    indexed: Option<usize>,
    is_resumed: bool,
    /// The rows that are in no step's file, and those in no CSV file.
    unsaved: Vec<Table>,
    unlisted: Vec<Table>,
    csv: BTreeMap<String, File>,
}

impl Series {
    /// Prepares a series at `path`. What is there stays until the first time step is recorded.
    pub fn begin(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        let writer = comm.together(|| comm.on_root(|| Writer::new(Names::new(path.as_ref())?)).transpose())?;
        Ok(Self { comm: comm.clone(), writer, mesh: None })
    }

    /// The ranks that write it.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Goes on after the steps of the series that is there. `is_same_order` tells whether the new
    /// steps will have their points and cells in the order of its last one.
    pub fn resume(&mut self, is_same_order: bool) -> Result<()> {
        let mesh = self.on_root(|writer| {
            let index = ResultFile::open(&writer.names.path)?;
            for step in index.steps()? {
                writer.steps.push((step.clone(), index.step(&step)?.text("xdmf")?));
            }
            (writer.unlisted, writer.is_resumed) = (index.history()?, true);
            index.text("steps/mesh")
        })?;
        self.mesh = is_same_order.then_some(mesh);
        Ok(())
    }

    /// Adds rows to the history. They are in the CSV files at once, and in HDF5 with the next step.
    pub fn record(&mut self, rows: &[Table]) -> Result<()> {
        self.on_root(|writer| {
            for tables in [&mut writer.unsaved, &mut writer.unlisted] {
                rows.iter().for_each(|row| row.append_to(tables));
            }
            match writer.indexed {
                Some(_) => writer.list(),
                None if writer.notes.is_empty() => Ok(()),
                None => writer.publish(),
            }
        })
    }

    /// Saves `output` as a step. All steps of a run must be on one drawing.
    pub fn save(&mut self, output: &Output, number: u64, time: f64) -> Result<()> {
        let comm = self.comm.clone();
        comm.together(|| {
            let (folder, result) = self.on_root(|writer| Ok((writer.folder.clone(), writer.names.path.clone())))?;
            let put = |file: &str, arrays: &[_], notes: &[_]| {
                let staged = store(&comm, &result.with_file_name(file), arrays, notes)?;
                staged.map_or(Ok(()), |staged| staged.synced()?.commit().map(drop))
            };
            let contents = output.contents(&comm)?;
            let (mesh_arrays, arrays): (Vec<_>, Vec<_>) =
                contents.arrays().into_iter().partition(|array| array.path.starts_with("mesh/"));
            let (mesh_notes, mut notes): (Vec<_>, Vec<_>) =
                contents.notes.iter().cloned().partition(|(path, _)| path.starts_with("mesh/"));
            let mesh = self.mesh.clone().unwrap_or_else(|| format!("{folder}/mesh.h5"));
            if self.mesh.is_none() {
                put(&mesh, &mesh_arrays, &mesh_notes)?;
                self.mesh = Some(mesh.clone());
            }

            let step = Step { number, time, file: format!("{folder}/step-{number:06}.h5") };
            let grid = xdmf::grid(&contents, [&mesh, &step.file], Some(time));
            notes.extend([("step".into(), Note::Integer(number as i64)), ("time".into(), Note::Number(time))]);
            let groups = BTreeSet::from_iter(arrays.iter().filter_map(|array| array.path.split('/').next()));
            let links = groups.into_iter().map(|group| (group.into(), Note::Link(step.file.clone())));
            let on_mesh = [("mesh".into(), Note::Link(mesh.clone())), ("steps/mesh".into(), Note::Text(mesh.clone()))];
            let for_index = notes.iter().cloned().chain(links).chain(on_mesh).collect();

            let in_runs = mesh.split_once('/').map_or(&*mesh, |(_, rest)| rest);
            notes.extend([
                ("mesh".into(), Note::Link(format!("../{in_runs}"))),
                ("xdmf".into(), Note::Text(grid.clone())),
            ]);
            notes.extend(self.writer.iter_mut().flat_map(|writer| take(&mut writer.unsaved)).flat_map(|t| t.notes()));
            put(&step.file, &arrays, &notes)?;
            self.on_root(|writer| {
                writer.steps.push((step, grid));
                writer.notes = for_index;
                let is_due = match writer.indexed {
                    Some(count) => writer.steps.len() > count + count / INDEX_GROWTH,
                    None => writer.is_resumed || !writer.names.path.exists(),
                };
                if is_due { writer.publish() } else { Ok(()) }
            })
        })
    }

    /// Completes the index, and deletes the results whose place this one took.
    pub fn finish(mut self) -> Result<()> {
        self.on_root(|writer| {
            if !writer.notes.is_empty() && writer.indexed != Some(writer.steps.len()) {
                writer.publish()?;
            }
            writer.delete_earlier();
            Ok(())
        })
    }

    fn on_root<T: serde::Serialize + serde::de::DeserializeOwned>(
        &mut self,
        action: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        self.comm.broadcast(|| action(self.writer.as_mut().expect("rank 0 has the writer")))
    }
}

impl Writer {
    fn new(names: Names) -> Result<Self> {
        names.check()?;
        let runs_name = portable(&format!("{}.steps", names.stem));
        let runs = names.path.with_file_name(&runs_name);
        let lock = fs::create_dir_all(&runs).and_then(|()| File::open(&runs)).map_err(|error| failure(&runs, error))?;
        ensure_input!(
            flock(&lock, FlockOperation::NonBlockingLockExclusive) != Err(rustix::io::Errno::WOULDBLOCK),
            "another run is writing {}; wait for it, or give this one an output of its own",
            names.path.display()
        );
        let entries = fs::read_dir(&runs).into_iter().flatten().flatten();
        let last = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()).max();
        let number = last.map_or(1, |last| u64::from(last) + 1).to_string();
        fs::create_dir(runs.join(&number)).map_err(|error| failure(&runs, error))?;
        let (steps, notes, unsaved, unlisted, csv) = Default::default();
        let folder = format!("{runs_name}/{number}");
        Ok(Self { names, _lock: lock, folder, steps, notes, indexed: None, is_resumed: false, unsaved, unlisted, csv })
    }

    /// Replaces the index and the XDMF file.
    fn publish(&mut self) -> Result<()> {
        let steps = || self.steps.iter().map(|(step, _)| step);
        let lists = [
            ("steps/number", Note::Integers(steps().map(|step| step.number as i64).collect())),
            ("steps/time", Note::Numbers(steps().map(|step| step.time).collect(), None)),
            ("steps/file", Note::Texts(steps().map(|step| step.file.clone()).collect())),
        ];
        let notes = Vec::from_iter(self.notes.iter().cloned().chain(lists.map(|(path, note)| (path.into(), note))));
        let index = store(&Comm::alone(), &self.names.path, &[], &notes)?;
        let grids = xdmf::series(self.steps.iter().map(|(_, grid)| &**grid));
        let files = index.into_iter().chain([Staged::text(&self.names.beside("xdmf"), &grids)?]);
        let files = files.map(Staged::synced).collect::<Result<Vec<_>>>()?;
        if self.indexed.is_none() && !self.is_resumed && self.names.path.exists() {
            self.set_aside().map_err(|error| failure(&self.names.path, error))?;
        }
        self.indexed = Some(self.steps.len());
        files.into_iter().try_for_each(|file| file.commit().map(drop))?;
        self.list()
    }

    /// Brings the CSV files up to date. A line that does not fit on the disk is taken back.
    fn list(&mut self) -> Result<()> {
        for table in take(&mut self.unlisted) {
            let path = self.names.beside(&table.ending());
            let Some(file) = self.csv.get_mut(&table.name) else {
                self.csv.insert(table.name.clone(), Staged::text(&path, &table.csv())?.commit()?);
                continue;
            };
            let length = file.metadata().map_err(|error| failure(&path, error))?.len();
            let written = file.write_all(table.csv_rows().as_bytes());
            written.inspect_err(|_| _ = file.set_len(length)).map_err(|error| failure(&path, error))?;
        }
        Ok(())
    }

    /// The files of the `number`th result that was set aside, the index first, with their old names.
    fn earlier(&self, number: usize, of: &Path) -> Vec<[PathBuf; 2]> {
        let tables = ResultFile::open(of).and_then(|result| result.history()).unwrap_or_default();
        let aside = |ending: &str| self.names.beside(&format!("earlier-{number}.{ending}"));
        let others = tables.iter().map(Table::ending).chain(["xdmf".into()]);
        let others = others.map(|ending| [aside(&ending), self.names.beside(&ending)]);
        [[aside("h5"), self.names.path.clone()]].into_iter().chain(others).collect()
    }

    fn earlier_indices(&self) -> impl Iterator<Item = PathBuf> {
        (1..).map(|number| self.names.beside(&format!("earlier-{number}.h5"))).take_while(|path| path.exists())
    }

    fn set_aside(&self) -> io::Result<()> {
        let files = self.earlier(self.earlier_indices().count() + 1, &self.names.path);
        files.iter().filter(|[_, old]| old.exists()).try_for_each(|[aside, old]| fs::rename(old, aside))
    }

    /// What cannot be deleted does no harm.
    fn delete_earlier(&self) {
        let folder = |step: &Step| Path::new(&step.file).parent().map(PathBuf::from);
        let in_use = BTreeSet::from_iter(self.steps.iter().filter_map(|(step, _)| folder(step)));
        let runs = Path::new(&self.folder).parent();
        for (position, index) in Vec::from_iter(self.earlier_indices()).iter().enumerate().rev() {
            let steps = ResultFile::open(index).and_then(|result| result.steps()).unwrap_or_default();
            self.earlier(position + 1, index).iter().for_each(|[aside, _]| _ = fs::remove_file(aside));
            let folders = BTreeSet::from_iter(steps.iter().filter_map(folder));
            for old in folders.difference(&in_use).filter(|old| old.parent() == runs && old.file_name().is_some()) {
                fs::remove_dir_all(self.names.path.with_file_name(old)).ok();
            }
        }
    }
}

/// A run leaves no folder that the index does not name.
impl Drop for Writer {
    fn drop(&mut self) {
        let folder = self.names.path.with_file_name(&self.folder);
        if self.indexed.is_none() {
            fs::remove_dir_all(&folder).ok();
            folder.parent().map(fs::remove_dir);
        }
    }
}
