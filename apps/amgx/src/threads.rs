//! The threads that work for a calling thread. That is one of them, and the only one to call MPI.

use std::cell::OnceCell;
use std::thread::{self, JoinHandle};

use halogrid_comm::Comm;
use rayon::{ThreadPool, ThreadPoolBuilder};

struct Helpers {
    pool: Option<ThreadPool>,
    threads: Vec<JoinHandle<()>>,
    process: u32,
}

impl Drop for Helpers {
    fn drop(&mut self) {
        // A forked child has the handles, but not the threads.
        if self.process != std::process::id() {
            return std::mem::forget((self.pool.take(), std::mem::take(&mut self.threads)));
        }
        self.pool = None;
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// Gives this thread its rank's share of the cores, or `RAYON_NUM_THREADS`, until it ends.
pub(crate) fn start(comm: &Comm) {
    thread_local!(static HELPERS: OnceCell<Helpers> = const { OnceCell::new() });
    let start = || {
        let count = if std::env::var_os("RAYON_NUM_THREADS").is_some() { 0 } else { comm.share_of_cores() };
        let mut threads = Vec::new();
        let builder = ThreadPoolBuilder::new().num_threads(count).use_current_thread();
        let pool =
            builder.spawn_handler(|helper| thread::Builder::new().spawn(|| helper.run()).map(|t| threads.push(t)));
        Helpers { pool: pool.build().ok(), threads, process: std::process::id() }
    };
    HELPERS.with(|helpers| _ = helpers.get_or_init(start));
}
