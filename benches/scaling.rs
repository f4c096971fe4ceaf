//! Weak scaling on thread ranks: iterations, and what a rank sends and holds. It counts, and times nothing.
//!
//!     cargo bench --bench scaling [-- CASE... RANKS...]
#![allow(missing_docs, unsafe_code)]

use std::alloc::{self, GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use halogrid::{
    Boundary, Comm, Device, Form, Formula, Grid, Launch, Mesh, Result, Shape, Solvable, Solver, Space, Stencil,
};

const CASES: [&str; 6] = ["grid", "varying", "h1", "h1-algebraic", "hdiv", "hdiv-algebraic"];
const RANKS: [usize; 4] = [1, 8, 64, 256];

/// The bytes in use and their peak: first for threads that are no rank's, then for each rank.
static MEMORY: [[AtomicUsize; 2]; 4097] = [const { [const { AtomicUsize::new(0) }; 2] }; 4097];
thread_local!(static ACCOUNT: Cell<usize> = const { Cell::new(0) });

/// Notes the account behind each allocation, as a message is freed by another rank.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn with_note(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size() + size_of::<usize>(), layout.align()).unwrap_or(layout)
}

// SAFETY: the system's allocator does the work, and the note lies within what it gave.
#[allow(unsafe_op_in_unsafe_fn)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (memory, account) = (alloc::System.alloc(with_note(layout)), ACCOUNT.get());
        if !memory.is_null() {
            memory.add(layout.size()).cast::<usize>().write_unaligned(account);
            let [in_use, peak] = &MEMORY[account];
            peak.fetch_max(in_use.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        }
        memory
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        MEMORY[memory.add(layout.size()).cast::<usize>().read_unaligned()][0].fetch_sub(layout.size(), Relaxed);
        alloc::System.dealloc(memory, with_note(layout));
    }
}

/// Solves roughly and then fully, which tells the traffic of an iteration from that of the set-up.
fn measure(comm: &Comm, case: &str, system: impl Solvable) -> Result<()> {
    let solver = Solver::new().algebraic(case.ends_with("algebraic")).on(Device::cpu());
    let sent = || [comm.traffic().messages as f64, comm.traffic().bytes as f64 / 1e3];
    let before = sent();
    let (few, between) = (solver.clone().rtol(1e-2).solve(&system)?.1.iterations as f64, sent());
    let (report, after) = (solver.solve(&system)?.1, sent());
    let each = [0, 1].map(|k| (after[k] - 2.0 * between[k] + before[k]) / (report.iterations as f64 - few));
    let set_up = [0, 1].map(|k| between[k] - before[k] - few * each[k]);
    let megabytes = MEMORY[1 + comm.rank()][1].load(Relaxed) as f64 / 1e6;
    let mut row = format!("| {case} | {} | {} | {} |", comm.size(), report.unknowns, report.iterations);
    for count in [each[0], each[1], set_up[0], set_up[1], megabytes] {
        row += &format!(" {:.0} ({:.0}) |", comm.sum(count)? / comm.size() as f64, comm.max(count)?);
    }
    comm.on_root(|| println!("{row}"));
    Ok(())
}

fn run(comm: &Comm, case: &str) -> Result<()> {
    ACCOUNT.set(1 + comm.rank());
    MEMORY[1 + comm.rank()][1].store(0, Relaxed);
    let side = |of_one_rank: f64| [(of_one_rank * (comm.size() as f64).cbrt()).round() as usize; 3];
    let mesh = |refinements| Mesh::cuboid(comm, Shape::Hexahedron, side(6.0), [1.0; 3])?.refined(refinements);
    let on_grid = |k: &str| {
        Stencil::new(&Grid::new(comm, side(24.0))?).coefficient(&k.parse::<Formula>()?).source(1.0).assemble()
    };
    let form = match case.trim_end_matches("-algebraic") {
        "grid" => return measure(comm, case, on_grid("1")?),
        "varying" => return measure(comm, case, on_grid("exp(3*sin(7*x+1)*sin(11*y+2)*sin(13*z+3))")?),
        "h1" => Form::new(&Space::h1(&mesh(2)?, 1)?).grad_grad(1.0).source(1.0),
        _ => Form::new(&Space::hdiv(&mesh(1)?, 1)?)
            .div_div(1.0)
            .mass(1.0)
            .source(|[x, y, z]: [f64; 3]| [y * z, x, x * y]),
    };
    measure(comm, case, form.essential(Boundary::All, 0.0).assemble()?)
}

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let cases = Vec::from_iter(CASES.into_iter().filter(|case| words.iter().any(|word| word == case)));
    let ranks = Vec::from_iter(words.iter().filter_map(|word| word.parse().ok()));
    println!("The mean over the ranks, and the most of any.\n");
    println!(
        "| Case | Ranks | Unknowns | Iterations | Messages in one | kB in one | Messages in set-up | kB in set-up | Peak MB |"
    );
    println!("{}|", "|---".repeat(9));
    for case in if cases.is_empty() { &CASES[..] } else { &cases } {
        for &ranks in if ranks.is_empty() { &RANKS[..] } else { &ranks } {
            Launch::new().ranks(ranks).threads(1).run(|comm| run(comm, case))?;
        }
    }
    Ok(())
}
