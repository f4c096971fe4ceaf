//! Large arrays that all threads fill. The first write to a page of memory costs more than the pass that makes it.

use rayon::iter::repeat_n;
use rayon::prelude::*;

/// The fewest items that are worth a task.
pub const GRAIN: usize = 1 << 12;

/// The array of `item(index)`.
pub fn tabulate<T: Send>(len: usize, item: impl Fn(usize) -> T + Sync + Send) -> Vec<T> {
    (0..len).into_par_iter().with_min_len(GRAIN).map(item).collect()
}

/// The entries of `array` at these `indices`.
pub fn gather<T: Clone + Send + Sync>(array: &[T], indices: &[u32]) -> Vec<T> {
    tabulate(indices.len(), |i| array[indices[i] as usize].clone())
}

/// Appends all `pieces`. If the array has to move, it gets room for `more` entries after those.
pub fn append<T: Copy + Send + Sync>(array: &mut Vec<T>, pieces: &[impl AsRef<[T]> + Sync], more: usize) {
    let Some(&filler) = pieces.iter().find_map(|piece| piece.as_ref().first()) else { return };
    let (start, added) = (array.len(), pieces.iter().map(|piece| piece.as_ref().len()).sum());
    if start + added > array.capacity() {
        let old = std::mem::replace(array, Vec::with_capacity(start + start.max(added + more)));
        array.par_extend(old.into_par_iter().with_min_len(GRAIN));
    }
    array.par_extend(repeat_n(filler, added).with_min_len(GRAIN));
    let mut rest = &mut array[start..];
    let targets = Vec::from_iter(pieces.iter().filter_map(|piece| rest.split_off_mut(..piece.as_ref().len())));
    targets.into_par_iter().zip(pieces).for_each(|(target, piece)| target.copy_from_slice(piece.as_ref()));
}

/// All `pieces`, one after another.
pub fn concatenate<T: Copy + Send + Sync>(pieces: &[impl AsRef<[T]> + Sync]) -> Vec<T> {
    let mut array = Vec::new();
    append(&mut array, pieces, 0);
    array
}
