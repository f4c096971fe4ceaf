//! A result with many steps, which can be read while it grows.
//!
//! Each run has a new folder for its mesh and its steps, in which no file ever changes. Only the
//! index and the XDMF file are replaced, and they name complete files only.

mod earlier;
mod writer;

use std::collections::BTreeSet;
use std::path::Path;

use halogrid_comm::{Comm, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::writer::Writer;
use super::array::Array;
use super::files::Names;
use super::notes::Note;
use super::{Output, Step, Table, store, xdmf};

/// A series of steps in the making. All its calls are collective.
pub struct Series {
    comm: Comm,
    names: Names,
    /// On rank 0.
    writer: Option<Writer>,
    /// This run's folder and the file that holds the mesh, from the folder of the result.
    folder: String,
    mesh: Option<String>,
}

impl Series {
    /// Prepares a series at `path`, with the `tables` of these names. What is there stays until the first time step is
    /// recorded.
    pub fn begin(comm: &Comm, path: impl AsRef<Path>, tables: &[&str]) -> Result<Self> {
        let (names, mut writer) = (Names::new(path.as_ref())?, None);
        let folder = comm.broadcast(|| Ok(writer.insert(Writer::new(names.clone(), tables)?).folder.clone()))?;
        Ok(Self { comm: comm.clone(), names, writer, folder, mesh: None })
    }

    /// Goes on after the steps of the series that is there, with rows like `sample`. `shares_mesh` tells whether the
    /// new steps can refer to the mesh of its last one, as their points and cells are in the same order.
    pub fn resume(&mut self, sample: &[Table], shares_mesh: bool) -> Result<()> {
        let mesh = self.on_root(|writer| writer.resume(sample))?;
        self.mesh = shares_mesh.then_some(mesh);
        Ok(())
    }

    /// Adds rows to the history. They are in the CSV files at once, and in HDF5 with the next step.
    pub fn record(&mut self, rows: &[Table]) -> Result<()> {
        self.on_root(|writer| writer.record(rows))
    }

    /// Saves `output` as a step. All steps of a run must be on one drawing.
    pub fn save(&mut self, output: &Output, number: u64, time: f64) -> Result<()> {
        self.comm.clone().together(|| {
            let view = output.view()?;
            let contents = output.contents(&self.comm, &self.names, view.as_ref())?;
            let (mesh_arrays, arrays): (Vec<_>, Vec<_>) =
                contents.arrays().into_iter().partition(|array| array.path.starts_with("mesh/"));
            let (mesh_notes, mut notes): (Vec<_>, Vec<_>) =
                contents.notes.iter().cloned().partition(|(path, _)| path.starts_with("mesh/"));
            let mesh = self.mesh.clone().unwrap_or_else(|| format!("{}/mesh.h5", self.folder));
            if self.mesh.replace(mesh.clone()).is_none() {
                self.put(&mesh, &mesh_arrays, &mesh_notes)?;
            }

            let step = Step { number, time, file: format!("{}/step-{number:06}.h5", self.folder) };
            notes.extend([("step".into(), Note::Integer(number as i64)), ("time".into(), Note::Number(time))]);
            let groups = BTreeSet::from_iter(arrays.iter().filter_map(|array| array.path.split('/').next()));
            let links = groups.into_iter().map(|group| (group.into(), Note::Link(step.file.clone())));
            let on_mesh = [("mesh".into(), Note::Link(mesh.clone())), ("steps/mesh".into(), Note::Text(mesh.clone()))];
            let for_index = notes.iter().cloned().chain(links).chain(on_mesh).collect();

            let grid =
                xdmf::grid(&contents, [&self.names.reference(&mesh), &self.names.reference(&step.file)], Some(time));
            notes.extend([
                ("mesh".into(), Note::Link(format!("../../{mesh}"))),
                ("xdmf".into(), Note::Text(grid.clone())),
            ]);
            notes.extend(self.writer.iter_mut().flat_map(Writer::take_unsaved).flat_map(|table| table.notes()));
            self.put(&step.file, &arrays, &notes)?;
            self.on_root(|writer| writer.add(step, grid, for_index))
        })
    }

    /// Completes the index, and deletes the results whose place this one took.
    pub fn finish(mut self) -> Result<()> {
        self.on_root(Writer::finish)
    }

    fn put(&mut self, file: &str, arrays: &[&Array], notes: &[(String, Note)]) -> Result<()> {
        let path = self.names.path.with_file_name(file);
        if let (Some(staged), Some(writer)) = (store(&self.comm, &path, arrays, notes)?, &mut self.writer) {
            staged.commit()?;
            writer.unsynced.push(path);
        }
        Ok(())
    }

    fn on_root<T: Serialize + DeserializeOwned>(&mut self, action: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        self.comm.broadcast(|| action(self.writer.as_mut().expect("rank 0 has the writer")))
    }
}
