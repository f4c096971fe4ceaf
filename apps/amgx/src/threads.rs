//! The thread pool of a calling thread. The caller is a member of it, and the only one to call MPI.

use std::cell::OnceCell;
use std::thread::{self, JoinHandle};

use halogrid::Comm;
use rayon::{ThreadPool, ThreadPoolBuilder};

struct Workers {
    pool: Option<ThreadPool>,
    threads: Vec<JoinHandle<()>>,
    process: u32,
}

impl Drop for Workers {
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
    thread_local!(static WORKERS: OnceCell<Workers> = const { OnceCell::new() });
    let start = || {
        let count = if std::env::var_os("RAYON_NUM_THREADS").is_some() { 0 } else { comm.share_of_cores() };
        let mut threads = Vec::new();
        let builder = ThreadPoolBuilder::new().num_threads(count).use_current_thread();
        let pool =
            builder.spawn_handler(|worker| thread::Builder::new().spawn(|| worker.run()).map(|t| threads.push(t)));
        Workers { pool: pool.build().ok(), threads, process: std::process::id() }
    };
    WORKERS.with(|workers| _ = workers.get_or_init(start));
}
