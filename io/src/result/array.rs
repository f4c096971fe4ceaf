//! Arrays whose rows are spread over the ranks, and how rank 0 collects them a window at a time.

use std::collections::BTreeMap;
use std::mem::swap;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use halogrid_comm::{Comm, Layout, Result};
use hdf5::H5Type;
use hdf5::dataset::{AllocTime, FillTime};
use hdf5::types::TypeDescriptor;
use rayon::prelude::*;

use super::GridPoints;

/// The most of the result that rank 0 asks for at once.
const WINDOW_BYTES: usize = 4 << 20;

/// The order of an array's rows in the file.
pub(super) enum RowOrder<'a> {
    ByOwner(Layout),
    Lexicographic(&'a GridPoints),
}

impl RowOrder<'_> {
    pub(super) fn layout(&self) -> &Layout {
        match self {
            Self::ByOwner(layout) => layout,
            Self::Lexicographic(grid) => &grid.layout,
        }
    }

    /// Splits rows of the file into runs of one owner's consecutive slots.
    fn runs(&self, mut rows: Range<u64>) -> Vec<(usize, Range<usize>)> {
        let mut runs = Vec::<(usize, Range<usize>)>::new();
        while !rows.is_empty() {
            let (id, consecutive) = match self {
                Self::ByOwner(_) => (rows.start, usize::MAX),
                Self::Lexicographic(grid) => {
                    let (row, [nx, ny, _]) = (rows.start as usize, grid.shape);
                    (grid.row_from)([row % nx, row / nx % ny, row / nx / ny])
                }
            };
            let owner = self.layout().owner(id);
            let owned = self.layout().range_of(owner);
            let len = consecutive.min((owned.end - id).min(rows.end - rows.start) as usize);
            let slot = (id - owned.start) as usize;
            match runs.last_mut() {
                Some((rank, slots)) if (*rank, slots.end) == (owner, slot) => slots.end += len,
                _ => runs.push((owner, slot..slot + len)),
            }
            rows.start += len as u64;
        }
        runs
    }
}

/// Sets the bytes of some owned rows, which are aligned for their numbers.
type Source<'a> = Box<dyn Fn(Range<usize>, &mut [u8]) + 'a>;

/// Bytes that are aligned for any number.
#[derive(Default)]
struct Window {
    words: Vec<u64>,
    len: usize,
}

impl Window {
    /// Gives it a length, and keeps what it held.
    fn resize(&mut self, len: usize) -> &mut [u8] {
        self.words.resize(self.words.len().max(len.div_ceil(size_of::<u64>())), 0);
        self.len = len;
        &mut cast_slice_mut(&mut self.words)[..len]
    }

    fn bytes(&self) -> &[u8] {
        &cast_slice(&self.words)[..self.len]
    }
}

/// A dataset of the file.
pub(super) struct Array<'a> {
    pub(super) path: String,
    pub(super) number: TypeDescriptor,
    /// The numbers in a row.
    pub(super) width: usize,
    rows: RowOrder<'a>,
    source: Source<'a>,
}

impl<'a> Array<'a> {
    /// An array that each rank has in memory.
    pub(super) fn stored<T: Pod + H5Type>(
        path: &str,
        rows: RowOrder<'a>,
        width: usize,
        values: impl AsRef<[T]> + 'a,
    ) -> Self {
        let source = Box::new(move |slots: Range<usize>, bytes: &mut [u8]| {
            bytes.copy_from_slice(cast_slice(&values.as_ref()[slots.start * width..slots.end * width]));
        });
        Self { path: path.into(), number: T::type_descriptor(), width, rows, source }
    }

    /// An array of which `fill(slot, row)` makes a row when it is asked for.
    pub(super) fn computed<T: Pod + H5Type + Send>(
        path: &str,
        rows: RowOrder<'a>,
        width: usize,
        fill: impl Fn(usize, &mut [T]) + Sync + 'a,
    ) -> Self {
        let source = Box::new(move |slots: Range<usize>, bytes: &mut [u8]| {
            bytes.fill(0);
            let rows = cast_slice_mut(bytes).par_chunks_mut(width).zip(slots).with_min_len(1 << 11);
            rows.for_each(|(row, slot)| fill(slot, row));
        });
        Self { path: path.into(), number: T::type_descriptor(), width, rows, source }
    }

    fn row_bytes(&self) -> usize {
        self.width * self.number.size()
    }

    /// Slowest first.
    pub(super) fn dimensions(&self) -> Vec<usize> {
        let mut dimensions = match &self.rows {
            RowOrder::ByOwner(layout) => vec![layout.global_len() as usize],
            RowOrder::Lexicographic(grid) => grid.shape.into_iter().rev().collect(),
        };
        dimensions.extend((self.width > 1).then_some(self.width));
        dimensions
    }

    /// Makes room for it in one piece, and returns where that begins in the file.
    pub(super) fn reserve(&self, file: &hdf5::File) -> hdf5::Result<u64> {
        let builder = file.new_dataset_builder().empty_as(&self.number).shape(self.dimensions());
        let builder = builder.no_chunk().alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never);
        builder.create(&*self.path)?.offset().ok_or_else(|| format!("{} is empty", self.path).into())
    }
}

/// The index of an array and runs of a rank's slots in it; `None` when the file is complete.
type Request = Option<(usize, Vec<Range<usize>>)>;

/// On the other ranks: answers the requests of [`collect`].
pub(super) fn serve(comm: &Comm, arrays: &[&Array]) -> Result<()> {
    let mut window = Window::default();
    while let Some((index, runs)) = comm.receive::<Request>(0)? {
        let array = arrays[index];
        let mut rest = window.resize(array.row_bytes() * runs.iter().map(Range::len).sum::<usize>());
        for slots in runs {
            let bytes = rest.split_off_mut(..slots.len() * array.row_bytes()).unwrap_or_default();
            (array.source)(slots, bytes);
        }
        comm.send_slice(0, window.bytes())?;
    }
    Ok(())
}

/// On rank 0: passes each window to `write`, with its array's index and its offset in that array. One window is written
/// while the next is made.
pub(super) fn collect(
    comm: &Comm,
    arrays: &[&Array],
    mut write: impl FnMut(usize, u64, &[u8]) -> Result<()> + Send,
) -> Result<()> {
    let (mut window, mut last, mut last_place) = (Window::default(), Window::default(), None);
    for (index, array) in arrays.iter().enumerate() {
        let (rows, step) = (array.rows.layout().global_len(), (WINDOW_BYTES / array.row_bytes()).max(1));
        for start in (0..rows).step_by(step) {
            let mut written = Ok(());
            rayon::in_place_scope(|scope| {
                if let Some((index, offset)) = last_place {
                    let (write, written, bytes) = (&mut write, &mut written, last.bytes());
                    scope.spawn(move |_| *written = write(index, offset, bytes));
                }
                gather(comm, (index, array), start..rows.min(start + step as u64), &mut window)
            })?;
            written?;
            swap(&mut window, &mut last);
            last_place = Some((index, start * array.row_bytes() as u64));
        }
    }
    last_place.map_or(Ok(()), |(index, offset)| write(index, offset, last.bytes()))?;
    (1..comm.size()).try_for_each(|rank| comm.send(rank, &Request::None))
}

/// Sets a window to some rows of the array with this index.
fn gather(comm: &Comm, (index, array): (usize, &Array), rows: Range<u64>, window: &mut Window) -> Result<()> {
    let mut rest = window.resize((rows.end - rows.start) as usize * array.row_bytes());
    let runs = array.rows.runs(rows);
    let mut requests = BTreeMap::<usize, Vec<_>>::new();
    for (rank, slots) in runs.iter().filter(|(rank, _)| *rank != 0) {
        requests.entry(*rank).or_default().push(slots.clone());
    }
    for (&rank, runs) in &requests {
        comm.send(rank, &Some((index, runs)))?;
    }
    let reply = |rank| Ok((rank, (comm.receive_vec::<u8>(rank)?, 0)));
    let mut replies = requests.into_keys().map(reply).collect::<Result<BTreeMap<_, _>>>()?;

    for (rank, slots) in runs {
        let bytes = rest.split_off_mut(..slots.len() * array.row_bytes()).unwrap_or_default();
        if let Some((reply, used)) = replies.get_mut(&rank) {
            bytes.copy_from_slice(&reply[*used..][..bytes.len()]);
            *used += bytes.len();
        } else {
            (array.source)(slots, bytes);
        }
    }
    Ok(())
}
