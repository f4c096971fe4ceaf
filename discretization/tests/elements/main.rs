//! The finite elements, on shuffled meshes of all shapes, on one and on three ranks.

mod cases;
mod cellwise;
mod complex;
mod fields;
mod flows;
mod geometry;
mod hints;
mod interfaces;
mod problems;
mod reduced;
mod refusals;
mod small_sources;
