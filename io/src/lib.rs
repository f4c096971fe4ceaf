//! Halogrid's file formats.
//!
//! This crate lies beneath the meshes and the matrices. It takes and gives plain arrays and lists of elements, and the
//! crates above make thin calls to it. Every writer asks a [`Guard`] first, and its file appears complete or not at
//! all.

mod glvis;
mod guard;
pub mod market;
pub mod mesh;
pub mod mfem;
mod replacement;
#[cfg(feature = "hdf5")]
pub mod result;
pub mod vectors;

pub use glvis::Glvis;
pub use guard::{FileKind, Guard, are_own_numbers, first_lines, is_marked, is_same_file};
use replacement::Unfinished;
pub use replacement::replace_file;
