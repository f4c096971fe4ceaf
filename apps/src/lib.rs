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

/// Set-up makes and drops many large arrays. This allocator maps them in huge pages and reuses
/// them, where the system's would fault in every small page anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
