//! A matrix's pattern on the host.

use halogrid_comm::Result;

use crate::Csr;
use crate::backend::Memory;

/// A square pattern in compressed rows. Columns past the last row are ghosts.
pub(super) struct Pattern {
    pub(super) offsets: Vec<u32>,
    pub(super) columns: Vec<u32>,
}

impl Pattern {
    pub(super) fn download<B: Memory>(backend: &B, a: &Csr<B>) -> Result<Self> {
        Ok(Self { offsets: backend.download(&a.offsets)?, columns: backend.download(&a.columns)? })
    }

    pub(super) fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub(super) fn row(&self, row: usize) -> &[u32] {
        &self.columns[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}
