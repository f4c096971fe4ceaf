//! What a cell does between picking its unknowns and adding its results.

use halogrid_comm::Result;
use halogrid_linalg::Device;
use halogrid_linalg::backend::{Buffer, Memory, Real};

/// The kind of a [`Step::Cell`] in [`BasisActions::steps`].
pub(crate) const CELL: u32 = 1;
/// The kind of a [`Step::Data`].
pub(crate) const DATA: u32 = 2;
/// The bits of a column in [`BasisActions::indices`].
pub(crate) const COLUMN_BITS: u32 = 13;
/// The most numbers that a cell may keep between steps. In fp64 they fill a GPU's shared memory.
pub(crate) const MAX_ROOM: usize = 5800;

/// A small sparse matrix, row by row.
pub(crate) enum Step {
    /// One for all cells, with entries `(column, value)`.
    Reference(Vec<Vec<(usize, f64)>>),
    /// The cell's own, with entries `(column, datum)`.
    Cell(Vec<Vec<(usize, usize)>>),
    /// One for all cells that multiplies their data, with entries `(datum, value)`.
    Data(Vec<Vec<(usize, f64)>>),
}

/// At least one step, each of which takes the result of the one before.
pub(crate) struct BasisAction {
    /// The unknowns that the first takes.
    pub(crate) inputs: usize,
    /// In order.
    pub(crate) steps: Vec<Step>,
}

/// The basis actions of all kinds of cells, on a device. A cell has some *room* for numbers, which starts with
/// its inputs. Steps read from one half of that and write to the other.
pub(crate) struct BasisActions<T: Real> {
    /// For each kind: its first step, its last, and its inputs.
    pub(crate) heads: Buffer<[u32; 3]>,
    /// For each step: its kind, its first row in `offsets`, its rows, and their place in the room.
    pub(crate) steps: Buffer<[u32; 4]>,
    /// Where each row's entries start, and where the last one's end.
    pub(crate) offsets: Buffer<u32>,
    /// A place in the room, a datum, or the datum above the [`COLUMN_BITS`] of the place.
    pub(crate) indices: Buffer<u32>,
    /// The entries' values, where they have any.
    pub(crate) values: Buffer<T>,
    /// The largest room.
    pub(crate) room: usize,
    /// The most rows of a step.
    pub(crate) widest: usize,
}

impl Step {
    fn rows(&self) -> usize {
        match self {
            Self::Reference(rows) | Self::Data(rows) => rows.len(),
            Self::Cell(rows) => rows.len(),
        }
    }
}

impl BasisAction {
    /// The sizes of the two halves of its room. The last step's results need none.
    fn halves(&self) -> [usize; 2] {
        let sizes = [self.inputs].into_iter().chain(self.steps.iter().map(Step::rows)).take(self.steps.len());
        [0, 1].map(|half| sizes.clone().skip(half).step_by(2).max().unwrap_or(0))
    }
}

impl<T: Real> BasisActions<T> {
    /// Lays out the basis actions, and uploads them.
    pub(crate) fn new(device: &Device, actions: &[BasisAction]) -> Result<Self> {
        let (mut heads, mut steps, mut offsets, mut entries) = (Vec::new(), Vec::new(), vec![0], Vec::new());
        for action in actions {
            heads.push([steps.len(), steps.len() + action.steps.len() - 1, action.inputs].map(|n| n as u32));
            let (mut source, mut target) = (0, action.halves()[0]);
            for step in &action.steps {
                let kind = match step {
                    Step::Reference(_) => 0,
                    Step::Cell(_) => CELL,
                    Step::Data(_) => DATA,
                };
                steps.push([kind, offsets.len() as u32 - 1, step.rows() as u32, target as u32]);
                for row in 0..step.rows() {
                    match step {
                        Step::Reference(rows) => entries.extend(rows[row].iter().map(|e| (source + e.0, e.1))),
                        Step::Cell(rows) => {
                            entries.extend(rows[row].iter().map(|e| (e.1 << COLUMN_BITS | (source + e.0), 0.0)));
                        }
                        Step::Data(rows) => entries.extend(&rows[row]),
                    }
                    offsets.push(entries.len() as u32);
                }
                (source, target) = (target, source);
            }
        }
        let (indices, values): (Vec<_>, Vec<_>) = entries.iter().map(|e| (e.0 as u32, T::round_from(e.1))).unzip();
        Ok(Self {
            heads: device.upload(&heads)?,
            steps: device.upload(&steps)?,
            offsets: device.upload(&offsets)?,
            indices: device.upload(&indices)?,
            values: device.upload(&values)?,
            room: actions.iter().map(|action| action.halves().iter().sum()).max().unwrap_or(0),
            widest: steps.iter().map(|step| step[2] as usize).max().unwrap_or(0),
        })
    }
}
