//! Files: results and series in HDF5, their tables in CSV, and the guard that keeps an output from replacing
//! anything but an earlier output of its kind.

pub use halogrid_comm::{FileKind, Guard, are_own_numbers, first_lines, is_marked, is_same_file, replace_file};
pub use halogrid_discretization::{Lattice, Sample, Sampler, StoredField, StoredMesh};
pub use halogrid_linalg::market;
pub use halogrid_mesh::{Output as RawOutput, ResultFile, ResultFiles, Series, Step, Table, split_prism, xml_text};
