//! The allocator of the programs, and so of the Python module.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

use halogrid::process::out_of_memory;
use mimalloc::MiMalloc;
use mimalloc::sys::mi_option_purge_delay;

/// Set-up makes and drops many large arrays. Mimalloc maps them in huge pages and reuses them, where
/// the system's allocator would fault in every small page anew. If it fails, all ranks end with a message.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Runs `work` while freed memory goes back to the system at once, which is slower but lowers the peak.
pub(crate) fn sparingly<T>(work: impl FnOnce() -> T) -> T {
    let delay = mimalloc::option_get(mi_option_purge_delay);
    mimalloc::option_set(mi_option_purge_delay, 0);
    let result = work();
    mimalloc::option_set(mi_option_purge_delay, delay);
    result
}

/// Gives the memory that is kept for reuse back to the system.
pub fn return_free_memory() {
    mimalloc::collect(true);
}

#[inline]
fn granted(memory: *mut u8, bytes: usize) -> *mut u8 {
    if memory.is_null() { out_of_memory(bytes) } else { memory }
}

// SAFETY: each call is passed on as it came, and its failure does not unwind.
#[allow(unsafe_op_in_unsafe_fn)]
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(MiMalloc.alloc(layout), layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(MiMalloc.alloc_zeroed(layout), layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        granted(MiMalloc.realloc(memory, layout, bytes), bytes)
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        MiMalloc.dealloc(memory, layout);
    }
}
