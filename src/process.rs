//! For a program that owns its process, and wants a signal, a panic or a lack of memory to end all its ranks with
//! one clear message.
//!
//! Call [`supervise`] first, and run the ranks with [`Launch::main`](crate::Launch::main). [`set_stage`] names
//! what the program is doing, for that message. A [`Listener`] receives the library's warnings and its progress.

pub use halogrid_comm::Listener;
pub use halogrid_comm::process::{abort, out_of_memory, set_stage, supervise, watch_stop_flag};
