//! Transposing each block of a matrix, for a caller who names the blocks' storage order after giving the values.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::ops::{ArrayOps, Sources};
use super::pattern::Pattern;
use crate::Matrix;
use crate::backend::prelude::*;

impl Pattern {
    /// The pattern and the matrix that the same arrays give if each of their blocks of `size` rows is transposed.
    pub fn with_transposed_blocks(&self, matrix: &Matrix, size: usize) -> Result<(Self, Matrix)> {
        let (device, local) = (matrix.device(), matrix.local());
        let sources = self.sources.as_ref().expect("the entries of blocks are sorted, so they have sources");
        let area = size * size;
        let mut places = sources.places.download()?;
        places.par_iter_mut().for_each(|place| {
            let (block, within) = (*place as usize / area, *place as usize % area);
            *place = (block * area + within % size * size + within / size) as u32;
        });
        let starts = sources.starts.as_ref().map(|starts| starts.try_clone());
        let sources = Sources { places: device.upload(&places)?, starts: starts.transpose()? };

        // The rows of a node have the same columns, so entry `j` of a block in row `i` is entry `i` of it in row `j`.
        let offsets = &local.offsets.download()?;
        let mirrors = (0..local.rows()).into_par_iter().flat_map_iter(|row| {
            let (i, length) = (row % size, (offsets[row + 1] - offsets[row]) as usize);
            (0..length).map(move |k| offsets[row - i + k % size] + (k - k % size + i) as u32)
        });
        let mirrors = Sources { places: device.upload(&mirrors.collect::<Vec<_>>())?, starts: None };
        let matrix = matrix.with_values(device.sum_sources(&mirrors, &local.values)?)?;
        Ok((Self { given: self.given, sources: Some(sources) }, matrix))
    }
}
