//! Halogrid behind the C interface of AMGX 2.5: `libamgxsh.so`, as `include/amgx_c.h` declares it.
//!
//! An exported function hands a closure to [`call::call`], which locks the library, turns errors
//! and panics into a code and a message, and delivers what was printed. The caller's pointers come
//! wrapped in the types of [`pointers`], which hold the `unsafe` code.
#![allow(non_snake_case, reason = "the names are AMGX's")]
#![allow(unsafe_code, reason = "an exported name counts as unsafe")]

mod call;
mod config;
mod distribution;
mod general;
mod handles;
mod log;
mod matrix;
mod pointers;
mod resources;
mod solver;
mod systems;
mod threads;
mod vector;
