//! Reading a caller's blocks in the other order after all: by columns in place of rows, or the reverse.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::ops::{ArrayOps, Sources};
use super::pattern::Pattern;
use crate::Matrix;

impl<B: ArrayOps> Pattern<B> {
    /// The pattern and the matrix that the same arrays give if each of their blocks of `size` rows is transposed.
    pub fn with_transposed_blocks(&self, matrix: &Matrix<B>, size: usize) -> Result<(Self, Matrix<B>)> {
        let (backend, local) = (matrix.backend(), matrix.local());
        let sources = self.sources.as_ref().expect("the entries of blocks are sorted, so they have sources");
        let area = size * size;
        let mut places = backend.download(&sources.places)?;
        places.par_iter_mut().for_each(|place| {
            let (block, within) = (*place as usize / area, *place as usize % area);
            *place = (block * area + within % size * size + within / size) as u32;
        });
        let starts = sources.starts.as_ref().map(|starts| backend.extended(starts, local.entries() + 1, &[]));
        let sources = Sources { places: backend.upload(&places)?, starts: starts.transpose()? };

        // The rows of a node have the same columns, so entry `j` of a block in row `i` is entry `i` of it in row `j`.
        let offsets = &backend.download(&local.offsets)?;
        let mirrors = (0..local.rows()).into_par_iter().flat_map_iter(|row| {
            let (i, length) = (row % size, (offsets[row + 1] - offsets[row]) as usize);
            (0..length).map(move |k| offsets[row - i + k % size] + (k - k % size + i) as u32)
        });
        let mirrors = Sources { places: backend.upload(&mirrors.collect::<Vec<_>>())?, starts: None };
        let matrix = matrix.with_values(backend.sum_sources(&mirrors, &local.values)?)?;
        Ok((Self { given: self.given, sources: Some(sources) }, matrix))
    }
}
