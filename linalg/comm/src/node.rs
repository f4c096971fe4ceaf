//! The machine that a rank runs on, and its share of it.

use std::num::NonZero;
use std::{fs, thread};

use crate::{Comm, Result, ensure_input};

/// The node that a rank runs on.
impl Comm {
    /// The host's name.
    pub fn node_name(&self) -> String {
        fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into()
    }

    /// The number of ranks on this rank's node.
    pub fn node_size(&self) -> usize {
        self.link().place.node_size
    }

    /// An MPI process's share of its node's cores, within those that it is bound to.
    pub fn share_of_cores(&self) -> usize {
        share_of_cores(self.node_size())
    }

    /// The same if it were bound to none, and so had all cores that its job or container allows.
    pub fn unbound_share_of_cores(&self) -> usize {
        // A binding is a thread's own, so a spare thread can drop it and count.
        let cores = thread::Builder::new().spawn(|| {
            unbind_thread();
            usable_cores()
        });
        let cores = cores.ok().and_then(|counter| counter.join().ok()).unwrap_or_else(usable_cores);
        (cores / self.node_size()).max(1)
    }

    /// The bytes of memory that the node has, or its container.
    pub fn node_memory(&self) -> usize {
        let physical = system_count(libc::_SC_PHYS_PAGES) * system_count(libc::_SC_PAGESIZE);
        let container = fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
        physical.min(container.trim().parse().unwrap_or(usize::MAX))
    }

    /// Refuses `job` if a node, or its container, cannot give each of its ranks this many `bytes`.
    pub fn ensure_memory(&self, bytes: f64, job: &str) -> Result<()> {
        let (needed, memory) = (bytes * self.node_size() as f64, self.node_memory());
        self.together(|| {
            ensure_input!(
                needed <= memory as f64,
                "{job} needs {:.1} GB of memory on a machine that has {:.1} GB; solve a smaller \
                 problem, or use more nodes",
                needed / 1e9,
                memory as f64 / 1e9
            );
            Ok(())
        })
    }
}

pub(crate) fn share_of_cores(node_size: usize) -> usize {
    (system_count(libc::_SC_NPROCESSORS_ONLN) / node_size.max(1)).clamp(1, usable_cores())
}

pub(crate) fn usable_cores() -> usize {
    thread::available_parallelism().map_or(1, NonZero::get)
}

#[allow(unsafe_code)]
fn unbind_thread() {
    let all = [u64::MAX; 128];
    // SAFETY: the call reads a mask of this size, and ignores the cores in it that this process may not have.
    unsafe { libc::sched_setaffinity(0, size_of_val(&all), all.as_ptr().cast()) };
}

#[allow(unsafe_code)]
fn system_count(name: libc::c_int) -> usize {
    // SAFETY: `sysconf` only reads a number.
    unsafe { libc::sysconf(name) }.max(1) as usize
}
