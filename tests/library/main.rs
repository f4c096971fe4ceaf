//! Tests of the `halogrid` crate as a user's program sees it, with ranks as threads.

mod amg;
mod blocks;
#[path = "../common/mod.rs"]
mod common;
mod complex;
mod components;
mod examples;
mod finite_differences;
mod formats;
mod forms;
mod gauge;
mod glvis;
mod iterations;
mod kernels;
mod matrices;
mod matrix_free;
mod mutation;
mod output;
mod ranks;
mod reference;
mod selections;
mod solver;
mod time;
mod viewers;

use halogrid::{Comm, Error, Launch, Mesh, Result};

type MakeMesh<'a> = &'a (dyn Fn(&Comm) -> Result<Mesh> + Sync);

/// What `program` gives on rank 0.
fn on_ranks<T: Send>(ranks: usize, program: impl Fn(&Comm) -> Result<T> + Sync) -> T {
    Launch::new().ranks(ranks).run(program).unwrap().swap_remove(0)
}

/// The message with which all ranks refuse.
fn refusal<T>(ranks: usize, program: impl Fn(&Comm) -> Result<T> + Sync) -> String {
    let errors = Launch::new().ranks(ranks).run(|comm| Ok(program(comm).err())).unwrap();
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    let Some(Error::Input(message)) = &errors[0] else { panic!("{:?}", errors[0]) };
    message.clone()
}
