//! What Halogrid's programs share: options, starting and ending, the terminal and the report.

pub mod console;
mod job;
mod meshes;
mod options;
mod report_file;
mod start;

pub use job::Job;
pub use meshes::{read_mesh, star, warn_of_free_faces};
pub use options::{Ranks, Solving, order_parser, positive};
pub use report_file::ReportFile;
pub use start::start;
