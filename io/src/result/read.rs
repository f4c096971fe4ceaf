//! Reading a result: a single file, the index of a series, or one of its steps.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use halogrid_cell::Shape;
use halogrid_comm::{Comm, Error, Result, ensure_input};
use hdf5::H5Type;
use hdf5::types::VarLenUnicode;
use serde::{Deserialize, Serialize};

use super::entry::FORMAT_VERSION;
use super::paths::portable;
use super::tessellation::xdmf_type;
use super::{Table, heap};

/// An open result, on one rank. The index of a series has the mesh and the fields of its last step.
pub struct ResultFile {
    path: PathBuf,
    file: hdf5::File,
}

/// A saved step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// How many time steps lead to it.
    pub number: u64,
    /// 0 in a steady result.
    pub time: f64,
    /// The file with its fields, relative to the folder of the result.
    pub file: String,
}

impl ResultFile {
    /// Refuses what is no result, or is of a later format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = (path.as_ref(), path.as_ref().display());
        std::fs::File::open(path)
            .map_err(|error| Error::Input(format!("{name} cannot be read: {error}; check the result's path")))?;
        let opened = hdf5::File::open(path).and_then(|file| Ok((file.attr("format_version")?.read_scalar()?, file)));
        let (version, file): (i32, _) = opened
            .map_err(|error| Error::Input(format!("{name} is no result of Halogrid ({error}); give its .h5 file")))?;
        ensure_input!(
            version == FORMAT_VERSION,
            "{name} has format version {version}, and this Halogrid reads {FORMAT_VERSION}; use a newer one"
        );
        Ok(Self { path: path.into(), file })
    }

    /// Whether a file is a result, the index of a series or the solution of a matrix, but not one step of a series.
    pub(super) fn is_own(path: &Path) -> bool {
        let Ok(result) = Self::open(path) else { return false };
        let is_step = result.has("step") && !result.has("steps");
        let has_fields = result.has("fields") && result.ranks().is_ok();
        has_fields && !is_step || result.is_of_matrix()
    }

    /// Whether it holds the solutions of a matrix, real or complex, and no mesh.
    pub fn is_of_matrix(&self) -> bool {
        self.file.member_names().is_ok_and(|names| names == ["x"] || names == ["x_imag", "x_real"])
    }

    /// Where it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The error for a dataset that is missing or wrong.
    pub fn damaged(&self, dataset: &str, cause: impl Display) -> Error {
        Error::Input(format!(
            "`{dataset}` in {} cannot be read: {cause}; the result is damaged, or its folder of steps is not beside it",
            self.path.display()
        ))
    }

    /// Whether there is such a dataset or group.
    pub fn has(&self, path: &str) -> bool {
        self.file.link_exists(path)
    }

    /// The dimensions of a dataset, slowest first.
    pub fn dimensions(&self, path: &str) -> Result<Vec<usize>> {
        self.file.dataset(path).map(|dataset| dataset.shape()).map_err(|error| self.damaged(path, error))
    }

    /// All entries of a dataset.
    pub fn read<T: H5Type>(&self, path: &str) -> Result<Vec<T>> {
        let count: f64 = self.dimensions(path)?.into_iter().map(|length| length as f64).product();
        Comm::alone().ensure_memory(count * size_of::<T>() as f64, &format!("`{path}` of {}", self.path.display()))?;
        self.file.dataset(path).and_then(|dataset| dataset.read_raw()).map_err(|error| self.damaged(path, error))
    }

    /// Some entries of a list, or some rows of a table.
    pub fn window<T: H5Type + Clone>(&self, path: &str, range: Range<usize>) -> Result<Vec<T>> {
        let values = self.file.dataset(path).and_then(|dataset| match dataset.ndim() {
            2 => Ok(dataset.read_slice_2d::<T, _>((range, ..))?.into_iter().collect()),
            _ => Ok(dataset.read_slice_1d::<T, _>(range)?.to_vec()),
        });
        values.map_err(|error| self.damaged(path, error))
    }

    /// A dataset of one entry.
    pub fn scalar<T: H5Type>(&self, path: &str) -> Result<T> {
        self.file.dataset(path).and_then(|dataset| dataset.read_scalar()).map_err(|error| self.damaged(path, error))
    }

    /// A dataset of one text.
    pub fn text(&self, path: &str) -> Result<String> {
        self.check_texts(path)?;
        self.scalar::<VarLenUnicode>(path).map(|text| String::from_utf8_lossy(text.as_bytes()).into())
    }

    /// A list of texts.
    pub fn texts(&self, path: &str) -> Result<Vec<String>> {
        self.check_texts(path)?;
        Ok(self
            .read::<VarLenUnicode>(path)?
            .iter()
            .map(|text| String::from_utf8_lossy(text.as_bytes()).into())
            .collect())
    }

    fn check_texts(&self, path: &str) -> Result<()> {
        let dataset = self.file.dataset(path).map_err(|error| self.damaged(path, error))?;
        heap::check_texts(&dataset).map_err(|error| self.damaged(path, error))
    }

    /// The files from which it was computed, if it names them. That of a case comes first.
    pub fn inputs(&self) -> Result<Vec<PathBuf>> {
        if !self.has("inputs") {
            return Ok(Vec::new());
        }
        let place = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        Ok(self.texts("inputs")?.iter().map(|input| place.with_file_name(input)).collect())
    }

    /// The number of ranks that wrote it.
    pub fn ranks(&self) -> Result<usize> {
        self.file.attr("ranks").and_then(|ranks| ranks.read_scalar()).map_err(|error| self.damaged("ranks", error))
    }

    /// On a grid, its spacing along x, y and z.
    pub fn spacing(&self) -> Option<[f64; 3]> {
        self.file.attr("spacing").ok()?.read_raw().ok()?.try_into().ok()
    }

    /// The names of the fields, as they were given.
    pub fn fields(&self) -> Result<Vec<String>> {
        self.texts("fields")
    }

    /// The number of scalar fields that a vector or a tensor was made of, and 1 for any other field.
    pub fn given_components(&self, field: &str) -> Result<usize> {
        self.find("components", field).map_or(Ok(1), |path| self.scalar(&path))
    }

    /// The path of a field in a group such as `point_fields`, `cell_fields` or `coefficients`, if it is there.
    pub fn find(&self, group: &str, field: &str) -> Option<String> {
        Some(format!("{group}/{}", portable(field))).filter(|path| self.has(path))
    }

    /// The shape of each cell of the mesh, before it was cut into pieces.
    pub fn shapes(&self) -> Result<Vec<Shape>> {
        let shape = |code: u8| Shape::ALL.into_iter().find(|&shape| xdmf_type(shape).1 == u64::from(code));
        let shapes = self.read("mesh/shapes")?.into_iter().map(shape);
        shapes.collect::<Option<_>>().ok_or_else(|| self.damaged("mesh/shapes", "a shape is unknown"))
    }

    /// The saved steps of a series, in order. Any other file is its own only step.
    pub fn steps(&self) -> Result<Vec<Step>> {
        if !self.has("steps") {
            let file = self.path.file_name().unwrap_or_default().display().to_string();
            let (number, time) = if self.has("step") { (self.scalar("step")?, self.scalar("time")?) } else { (0, 0.0) };
            return Ok(vec![Step { number, time, file }]);
        }
        let steps = self.read("steps/number")?.into_iter().zip(self.read("steps/time")?).zip(self.texts("steps/file")?);
        Ok(steps.map(|((number, time), file)| Step { number, time, file }).collect())
    }

    /// Opens one of its steps.
    pub fn step(&self, step: &Step) -> Result<Self> {
        Self::open(self.path.with_file_name(&step.file))
    }

    /// Its [steps](Self::steps), but for earlier ones whose files were deleted.
    pub fn kept_steps(&self) -> Result<Vec<Step>> {
        let mut steps = self.steps()?;
        let (count, last) = (steps.len(), steps.pop());
        steps.retain(|step| self.path.with_file_name(&step.file).exists());
        steps.extend(last);
        if steps.len() < count {
            let (missing, name) = (count - steps.len(), self.path.display());
            tracing::warn!("the files of {missing} of the {count} steps of {name} are gone, so those are left out");
        }
        Ok(steps)
    }

    /// The tables of its history, up to the last saved step.
    pub fn history(&self) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for step in self.kept_steps()? {
            let file = self.step(&step)?;
            for name in file.file.group("history").and_then(|group| group.member_names()).unwrap_or_default() {
                let [columns, rows] = ["columns", "rows"].map(|part| format!("history/{name}/{part}"));
                let table = Table { name, columns: file.texts(&columns)?, values: file.read(&rows)? };
                if table.columns.is_empty() || !table.values.len().is_multiple_of(table.columns.len()) {
                    return Err(file.damaged(&rows, "they do not fit the columns"));
                }
                table.append_to(&mut tables);
            }
        }
        Ok(tables)
    }
}
