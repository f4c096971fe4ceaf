//! Approximate minimum degree (Amestoy, Davis and Duff, SIMAX 17 (1996)), by faer.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::amd::{self, FlopCount};
use faer::sparse::{FaerError, SymbolicSparseColMatRef};

/// The order for the pattern of `A + Aᵀ`, and the work of eliminating in it. The columns must be sorted. Nodes with more
/// than `10 √n` neighbours come last.
pub(super) fn order(pattern: SymbolicSparseColMatRef<u32>) -> Result<(Vec<u32>, FlopCount), FaerError> {
    let size = pattern.ncols();
    let mut memory = MemBuffer::try_new(amd::order_scratch::<u32>(size, pattern.compute_nnz()))
        .map_err(|_| FaerError::OutOfMemory)?;
    let (mut order, mut places) = (vec![0; size], vec![0; size]);
    let work = amd::order(&mut order, &mut places, pattern, amd::Control::default(), MemStack::new(&mut memory))?;
    Ok((order, work))
}
