//! A result with many steps, which can be read while it grows.
//!
//! Each run has a new folder for its mesh and its steps, in which no file ever changes. Only the
//! index and the XDMF file are replaced, and they name complete files only.

mod backups;
mod root;

use std::collections::BTreeSet;
use std::path::Path;

use halogrid_comm::{Comm, Result, ensure_input};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::root::RootState;
use super::array::Array;
use super::{Entry, ResultData, ResultFile, ResultPaths, Step, Table, store, xdmf};

/// A series of steps in the making. All its calls are collective.
pub struct SeriesWriter {
    comm: Comm,
    paths: ResultPaths,
    /// On rank 0.
    root: Option<RootState>,
    /// This run's folder and the file that holds the mesh, from the folder of the result.
    folder: String,
    mesh: Option<String>,
    /// The number of the last step that this run has saved.
    last: Option<u64>,
}

impl SeriesWriter {
    /// Prepares a series at `path`, with the `tables` of these names. What is there stays until the first time step is
    /// recorded.
    pub fn begin(comm: &Comm, path: &Path, tables: &[&str]) -> Result<Self> {
        let (paths, mut root) = (ResultPaths::new(path)?, None);
        let folder = comm.broadcast(|| Ok(root.insert(RootState::new(paths.clone(), tables)?).folder.clone()))?;
        Ok(Self { comm: comm.clone(), paths, root, folder, mesh: None, last: None })
    }

    /// Goes on after the steps of the series that is there, with rows like `sample`. If the points and cells of the
    /// new steps are in the same order as those of its last one, they may refer to its file of the mesh.
    pub fn resume(&mut self, sample: &[Table], is_same_order: bool) -> Result<()> {
        let mesh = self.on_root(|root| root.resume(sample))?;
        self.mesh = mesh.filter(|_| is_same_order);
        Ok(())
    }

    /// Adds rows to the history. They are in the CSV files at once, and in HDF5 with the next step.
    pub fn record(&mut self, rows: &[Table]) -> Result<()> {
        self.on_root(|root| root.record(rows))
    }

    /// Saves a step. All steps of a run must have one topology.
    pub fn save(&mut self, data: &ResultData, number: u64, time: f64) -> Result<()> {
        self.comm.clone().together(|| {
            ensure_input!(
                self.last < Some(number),
                "step {number} does not follow the last saved one; give rising numbers"
            );
            let view = data.view()?;
            let contents = data.contents(&self.paths, view.as_ref())?;
            let (mesh_arrays, arrays): (Vec<_>, Vec<_>) =
                contents.arrays().into_iter().partition(|array| array.path.starts_with("mesh/"));
            let (mesh_entries, mut entries): (Vec<_>, Vec<_>) =
                contents.entries.iter().cloned().partition(|(path, _)| path.starts_with("mesh/"));
            if self.last.is_none() {
                self.mesh =
                    self.comm.broadcast(|| Ok(self.mesh.clone().filter(|file| self.has_all(file, &mesh_arrays))))?;
            }
            let mesh = self.mesh.clone().unwrap_or_else(|| format!("{}/mesh.h5", self.folder));
            if self.mesh.replace(mesh.clone()).is_none() {
                self.put(&mesh, &mesh_arrays, &mesh_entries)?;
            }

            let step = Step { number, time, file: format!("{}/step-{number:06}.h5", self.folder) };
            entries.extend([("step".into(), Entry::Integer(number as i64)), ("time".into(), Entry::Number(time))]);
            let groups = BTreeSet::from_iter(arrays.iter().filter_map(|array| array.path.split('/').next()));
            let links = groups.iter().map(|&group| (group.into(), Entry::Link(step.file.clone())));
            let on_mesh =
                [("mesh".into(), Entry::Link(mesh.clone())), ("steps/mesh".into(), Entry::Text(mesh.clone()))];
            let is_linked = |path: &str| path.split('/').next().is_some_and(|group| groups.contains(group));
            let for_index =
                entries.iter().filter(|(path, _)| !is_linked(path)).cloned().chain(links).chain(on_mesh).collect();

            let grid =
                xdmf::grid(&contents, [&self.paths.reference(&mesh), &self.paths.reference(&step.file)], Some(time));
            entries.extend([
                ("mesh".into(), Entry::Link(format!("../../{mesh}"))),
                ("xdmf".into(), Entry::Text(grid.clone())),
            ]);
            entries.extend(self.root.iter_mut().flat_map(RootState::take_unsaved).flat_map(|table| table.entries()));
            self.put(&step.file, &arrays, &entries)?;
            self.last = Some(number);
            self.on_root(|root| root.add(step, grid, for_index))
        })
    }

    /// Completes the index, and deletes the results whose place this one took.
    pub fn finish(mut self) -> Result<()> {
        self.on_root(RootState::finish)
    }

    /// Whether an earlier run's file of the mesh has arrays of these sizes. With other fields, it may have other points
    /// or keys.
    fn has_all(&self, file: &str, arrays: &[&Array]) -> bool {
        ResultFile::open(self.paths.path.with_file_name(file)).is_ok_and(|file| {
            arrays.iter().all(|array| file.dimensions(&array.path).is_ok_and(|stored| stored == array.dimensions()))
        })
    }

    fn put(&mut self, file: &str, arrays: &[&Array], entries: &[(String, Entry)]) -> Result<()> {
        let path = self.paths.path.with_file_name(file);
        if let (Some(file), Some(root)) = (store(&self.comm, &path, arrays, entries)?, &mut self.root) {
            file.commit()?;
            root.unsynced.push(path);
        }
        Ok(())
    }

    fn on_root<T: Serialize + DeserializeOwned>(
        &mut self,
        action: impl FnOnce(&mut RootState) -> Result<T>,
    ) -> Result<T> {
        self.comm.broadcast(|| action(self.root.as_mut().expect("rank 0 has the state")))
    }
}
