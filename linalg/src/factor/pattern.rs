//! A matrix's pattern on the host.

use halogrid_comm::Result;

use crate::Csr;

/// A square pattern in compressed rows. Columns past the last row are ghosts.
pub(super) struct Pattern {
    pub(super) offsets: Vec<u32>,
    pub(super) columns: Vec<u32>,
}

impl Pattern {
    pub(super) fn download(a: &Csr) -> Result<Self> {
        Ok(Self { offsets: a.offsets.download()?, columns: a.columns.download()? })
    }

    pub(super) fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub(super) fn row(&self, row: usize) -> &[u32] {
        &self.columns[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}
