//! What a cell does between picking its unknowns and adding its results.

use halogrid_comm::Result;

use crate::backend::{Memory, Real};

/// The kind of a [`Step::Cell`] in [`Recipes::steps`].
pub const CELL: u32 = 1;
/// The kind of a [`Step::Data`].
pub const DATA: u32 = 2;
/// The bits of a column in [`Recipes::indices`].
pub const COLUMN_BITS: u32 = 13;
/// The most numbers that a cell may keep between steps. In fp64 they fill a GPU's shared memory.
pub const MAX_ROOM: usize = 5800;

/// A small sparse matrix, row by row.
pub enum Step {
    /// One for all cells, with entries `(column, value)`.
    Reference(Vec<Vec<(usize, f64)>>),
    /// The cell's own, with entries `(column, datum)`.
    Cell(Vec<Vec<(usize, usize)>>),
    /// One for all cells that multiplies their data, with entries `(datum, value)`.
    Data(Vec<Vec<(usize, f64)>>),
}

/// At least one step, each of which takes the result of the one before.
pub struct Recipe {
    /// The unknowns that the first takes.
    pub inputs: usize,
    /// In order.
    pub steps: Vec<Step>,
}

/// The recipes of all kinds of cells, on a device. A cell has some *room* for numbers, which starts with
/// its inputs. Steps read from one half of that and write to the other.
pub struct Recipes<B: Memory, T: Real> {
    /// For each kind: its first step, its last, and its inputs.
    pub heads: B::Buffer<[u32; 3]>,
    /// For each step: its kind, its first row in `offsets`, its rows, and their place in the room.
    pub steps: B::Buffer<[u32; 4]>,
    /// Where each row's entries start, and where the last one's end.
    pub offsets: B::Buffer<u32>,
    /// A place in the room, a datum, or the datum above the [`COLUMN_BITS`] of the place.
    pub indices: B::Buffer<u32>,
    /// The entries' values, where they have any.
    pub values: B::Buffer<T>,
    /// The largest room.
    pub room: usize,
    /// The most rows of a step.
    pub widest: usize,
}

impl Step {
    fn rows(&self) -> usize {
        match self {
            Self::Reference(rows) | Self::Data(rows) => rows.len(),
            Self::Cell(rows) => rows.len(),
        }
    }
}

impl Recipe {
    /// The sizes of the two halves of its room. The last step's results need none.
    fn halves(&self) -> [usize; 2] {
        let sizes = [self.inputs].into_iter().chain(self.steps.iter().map(Step::rows)).take(self.steps.len());
        [0, 1].map(|half| sizes.clone().skip(half).step_by(2).max().unwrap_or(0))
    }
}

impl<B: Memory, T: Real> Recipes<B, T> {
    /// Lays out the recipes, and uploads them.
    pub fn new(backend: &B, recipes: &[Recipe]) -> Result<Self> {
        let (mut heads, mut steps, mut offsets, mut entries) = (Vec::new(), Vec::new(), vec![0], Vec::new());
        for recipe in recipes {
            heads.push([steps.len(), steps.len() + recipe.steps.len() - 1, recipe.inputs].map(|n| n as u32));
            let (mut source, mut target) = (0, recipe.halves()[0]);
            for step in &recipe.steps {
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
            heads: backend.upload(&heads)?,
            steps: backend.upload(&steps)?,
            offsets: backend.upload(&offsets)?,
            indices: backend.upload(&indices)?,
            values: backend.upload(&values)?,
            room: recipes.iter().map(|recipe| recipe.halves().iter().sum()).max().unwrap_or(0),
            widest: steps.iter().map(|step| step[2] as usize).max().unwrap_or(0),
        })
    }
}
