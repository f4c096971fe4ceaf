//! The stream-ordered pool that memory comes from. It keeps what is freed, so that a set-up's many
//! temporaries cost microseconds.

use cudarc::driver::{result as cu, sys};
use halogrid_comm::Result;

use crate::Card;
use crate::driver::explain::Explain;

/// A pool of our own, since the device's default one is the calling program's too.
///
/// # Safety
///
/// The card's context is current.
pub(super) unsafe fn new_pool(card: &Card) -> Result<sys::CUmemoryPool> {
    let properties = sys::CUmemPoolProps {
        allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        handleTypes: sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
        location: sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: card.number as i32,
        },
        win32SecurityAttributes: std::ptr::null_mut(),
        reserved: [0; 64],
    };
    let (threshold, mut keep_all) = (sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
    // SAFETY: the attribute has this type.
    unsafe {
        let pool = cu::mem_pool::create(&properties).during("make a memory pool")?;
        cu::mem_pool::set_attribute(pool, threshold, (&raw mut keep_all).cast()).during("make a memory pool")?;
        Ok(pool)
    }
}
