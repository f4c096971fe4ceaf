//! Refusing a mesh that cannot fit, before it is allocated.
#![allow(unsafe_code)]

use halogrid_comm::{Result, ensure_input};

/// Refuses `job` if it needs more `bytes` than the machine, or the container, has.
pub(crate) fn ensure_fits(bytes: f64, job: &str) -> Result<()> {
    // SAFETY: `sysconf` only reads a number.
    let [pages, page] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").unwrap_or_default();
    let memory = (pages as f64 * page as f64).min(container.trim().parse().unwrap_or(f64::MAX));
    ensure_input!(
        bytes <= memory,
        "{job} needs {:.1} GB of memory on a machine that has {:.1} GB; use fewer cells",
        bytes / 1e9,
        memory / 1e9
    );
    Ok(())
}
