//! Halogrid's programs, and what they share: problems, options, starting and ending, the terminal and the report.

mod allocator;
mod case_run;
pub mod console;
mod files;
mod grad_div;
mod job;
mod meshes;
mod options;
mod poisson;
pub mod programs;
mod report_file;
mod start;

pub use allocator::return_free_memory;
pub use case_run::CaseRun;
pub use files::Files;
pub use grad_div::GradDiv;
pub use job::{Job, timed};
pub use meshes::{Joining, read_mesh, star, warn_of_free_faces};
pub use options::{Ranks, Solving, one_of, order_parser, positive};
pub use poisson::{Poisson, PoissonData};
pub use report_file::{REPORT_FILE, ReportFile};
pub use start::start;
