//! Damaged files give a result or an error: no panic, no hang and no large allocation.
//!
//! `HALOGRID_MUTATIONS` sets the number of tries for each file.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use fastrand::Rng;
use halogrid::{Comm, Error, Launch, MatrixFile, Mesh, Result, SparseMatrix};

use crate::common::in_checkout;

/// No file here is larger than 200 kB.
const LARGE_BYTES: usize = 16 << 20;

thread_local!(static LARGEST: Cell<usize> = const { Cell::new(0) });

/// Notes the largest allocation of each thread.
struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST.set(LARGEST.get().max(layout.size()));
        // SAFETY: the caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Changes a byte, a word or a stretch. Half of the changes are near the start, where the counts are.
fn mutate(bytes: &mut Vec<u8>, random: &mut Rng) {
    const WORDS: &str = "0 -1 1 2 3 7 99999 2147483647 4294967295 4294967297 18446744073709551615 1e308 1e-320 nan \
                         symmetric skew-symmetric array pattern diagonal rhs base0 % $EndNodes *Elset,generate GRID* Mixed";
    let reach = if random.bool() { bytes.len().min(300) } else { bytes.len() };
    let at = random.usize(..=reach);
    let end = bytes.len().min(at + random.usize(1..200));
    match random.u8(..8) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..end)),
        2 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        3 => drop(bytes.splice(at..end.min(at + 1), [random.u8(..)])),
        4 => bytes[at..end.min(at + 4)].fill([0x7f, 0xff][random.usize(..2)]),
        _ => {
            let start = bytes[..at].iter().rposition(u8::is_ascii_whitespace).map_or(0, |blank| blank + 1);
            let end = bytes[at..].iter().position(u8::is_ascii_whitespace).map_or(bytes.len(), |blank| at + blank);
            bytes.splice(start..end, random.choice(Vec::from_iter(WORDS.split(' '))).unwrap().bytes());
        }
    }
}

/// Gives `read` damaged copies of each sample with one of these `extensions`.
fn survive(extensions: &[&str], read: impl Fn(&Comm, &Path) -> Result<()> + Sync) {
    let tries = std::env::var("HALOGRID_MUTATIONS").map_or(40, |tries| tries.parse().unwrap());
    let samples = ["data", "data/awkward", "data/curved", "data/formats"]
        .into_iter()
        .flat_map(|folder| in_checkout(folder).read_dir().unwrap());
    let samples = samples.map(|entry| entry.unwrap().path());
    let samples =
        Vec::from_iter(samples.filter(|path| extensions.iter().any(|&e| path.extension() == Some(e.as_ref()))));
    let copy = tempfile::NamedTempFile::new().unwrap();
    let try_all = |comm: &Comm| {
        let (mut faults, mut refusals) = (Vec::new(), 0);
        for (sample, seed) in samples.iter().flat_map(|sample| (0..tries).map(move |seed| (sample, seed))) {
            let (mut bytes, mut random) = (std::fs::read(sample).unwrap(), Rng::with_seed(seed));
            (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
            std::fs::write(&copy, bytes).unwrap();
            LARGEST.set(0);
            match (catch_unwind(AssertUnwindSafe(|| read(comm, copy.path()))), LARGEST.get()) {
                (Ok(Ok(())), ..LARGE_BYTES) => {}
                (Ok(Err(Error::Input(_))), ..LARGE_BYTES) => refusals += 1,
                (outcome, bytes) => faults.push(format!("{sample:?}, seed {seed}: {outcome:?}, {bytes} bytes at once")),
            }
        }
        assert!(faults.is_empty(), "{faults:#?}");
        assert!(refusals > 0 && refusals < samples.len() as u64 * tries, "{refusals} refusals");
        Ok(())
    };
    Launch::new().threads(1).run(try_all).unwrap();
}

#[test]
fn damaged_matrices_are_read_or_refused() {
    survive(&["mtx"], |comm, path| SparseMatrix::new(comm, MatrixFile::read(comm, path)?.arrays()).map(drop));
}

#[test]
fn damaged_vectors_are_read_or_refused() {
    let file = MatrixFile::read(&Comm::alone(), in_checkout("data/awkward/neumann.mtx")).unwrap();
    let matrix = SparseMatrix::new(&Comm::alone(), file.arrays()).unwrap();
    survive(&["mtx"], |_, path| matrix.read_vectors(path).map(drop));
}

#[test]
fn damaged_meshes_are_read_or_refused() {
    let extensions = ["msh", "mesh", "meshb", "vtk", "vtu", "xdmf", "exo", "e", "inp", "bdf"];
    survive(&extensions, |comm, path| Mesh::read(comm, path)?.summary().map(drop));
}
