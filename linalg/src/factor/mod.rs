//! Incomplete and exact factorizations, and the orderings for them.

mod direct;
mod ilu;
pub mod ops;
mod ordering;
mod pattern;
mod schedule;
#[cfg(test)]
mod tests;
mod threshold;

pub use self::direct::Direct;
pub use self::ilu::Ilu;
