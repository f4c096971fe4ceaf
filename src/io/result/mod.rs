//! Results and series in HDF5.

mod output;
mod series;

pub use halogrid_discretization::result::{Sample, Sampler, StoredField, StoredMesh};
pub use halogrid_io::result::{CaseRecord, ResultFile, ResultFiles, Step, Table, xml_text};

pub use self::output::{Domain, Output, check_output_path};
pub use self::series::Series;
