//! The files of a solving program, which are checked before it does any work.

use std::path::{Path, PathBuf};

use halogrid::io::{Guard, ResultFiles, is_same_file};
use halogrid::{Comm, Glvis, Result};

use crate::Solving;
use crate::report_file::REPORT_FILE;

/// What a program reads and writes.
pub struct Files<'a> {
    /// The files that it reads.
    pub inputs: Vec<PathBuf>,
    /// Where the result goes, unless none is wanted.
    pub output: Option<PathBuf>,
    /// What that consists of.
    pub result: ResultFiles<'a>,
    /// Whether each rank's files for MFEM go beside it.
    pub has_mfem_files: bool,
}

impl Files<'_> {
    /// For a steady result without tables, where the options want it or else at `default_output`.
    pub fn new(options: &Solving, default_output: impl AsRef<Path>, inputs: impl IntoIterator<Item = PathBuf>) -> Self {
        let output = options.output.clone().unwrap_or_else(|| default_output.as_ref().into());
        let is_wanted = !options.no_output && !is_same_file(&output, Path::new("/dev/null"));
        Self {
            inputs: inputs.into_iter().collect(),
            output: is_wanted.then_some(output),
            result: ResultFiles::Steady(&[]),
            has_mfem_files: false,
        }
    }

    /// Refuses to go on if these files or the `report` cannot be written, or if that would lose a file. Collective.
    pub(crate) fn check(&self, comm: &Comm, report: Option<&Path>) -> Result<()> {
        comm.broadcast(|| {
            let mut guard = Guard::new(&self.inputs);
            if let Some(output) = &self.output {
                self.result.admit(&mut guard, output)?;
                if self.has_mfem_files {
                    Glvis::admit(&mut guard, &output.with_file_name(""), comm.size())?;
                }
            }
            report.map_or(Ok(()), |report| guard.admit(report, &REPORT_FILE))
        })
    }
}
