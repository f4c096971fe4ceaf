//! The null space of a matrix with floating pieces.

use halogrid_comm::Result;

use super::pieces::Pieces;
use crate::aggregation::NONE;
use crate::backend::prelude::*;
use crate::backend::{Packed, Scaling};
use crate::krylov::{Space, Vector};
use crate::{Csr, Matrix, Terms};

/// The most rows that one thread sums.
const RUN: usize = 256;

pub(super) struct NullSpace {
    space: Space,
    of_row: Vec<u32>,
    /// This rank's pinned rows, and their pieces.
    pins: Vec<u32>,
    pinned_pieces: Vec<usize>,
    /// The name of each piece's pinned row.
    names: Vec<u64>,
    /// What no solution may have a part along, and what no right-hand side may.
    pub(super) right: Option<Directions>,
    pub(super) left: Directions,
}

impl NullSpace {
    /// Unless the right null vectors of all pieces are known, they wait for [`Self::learn`].
    pub(super) fn new(space: &Space, a: &Matrix, Pieces { of_row, pins, right, left }: Pieces) -> Result<Self> {
        let owned = a.row_layout().owned();
        let own = pins.iter().enumerate().filter(|(_, pin)| owned.contains(&pin.0));
        let (pinned_pieces, rows): (_, Vec<_>) = own.map(|(piece, pin)| (piece, (pin.0 - owned.start) as u32)).unzip();
        let is_known = space.comm.all_reduce(rows.iter().all(|&row| right[row as usize] != 0.0), |a, b| a && b)?;
        Ok(Self {
            space: space.clone(),
            pins: rows,
            pinned_pieces,
            right: is_known.then(|| Directions::new(space, &of_row, pins.len(), &right)).transpose()?,
            left: Directions::new(space, &of_row, pins.len(), &left)?,
            names: pins.into_iter().map(|pin| pin.1).collect(),
            of_row,
        })
    }

    pub(super) fn pieces(&self) -> usize {
        self.names.len()
    }

    pub(super) fn note(&self, is_complex: bool) -> String {
        let pieces = match self.names.len().div_ceil(if is_complex { 2 } else { 1 }) {
            1 => "one piece floats".into(),
            count => format!("{count} pieces float"),
        };
        format!("the matrix is singular: {pieces}, and the solution is kept clear of one null vector for each")
    }

    /// One in the pinned rows, and zero elsewhere.
    pub(super) fn at_pins(&self) -> Result<Vector> {
        let mut x = self.space.vector()?;
        self.set_pins(1.0, &mut x).map(|()| x)
    }

    fn set_pins(&self, value: f64, x: &mut Vector) -> Result<()> {
        let device = &self.space.device;
        device.scatter(
            &device.upload(&vec![value; self.pins.len()])?,
            None,
            Some(&device.upload(&self.pins)?),
            1,
            0.0,
            x,
        )
    }

    /// Takes a sum of null vectors to which every piece contributes.
    pub(super) fn learn(&mut self, sum: &Vector) -> Result<()> {
        let sum = sum.download()?;
        Directions::new(&self.space, &self.of_row, self.names.len(), &sum).map(|right| self.right = Some(right))
    }

    /// Sets the pinned rows to zero, and returns what they were.
    pub(super) fn clear_pins(&self, x: &mut Vector) -> Result<Vec<f64>> {
        let values = x.gather(&self.pins, 1)?;
        self.set_pins(0.0, x).map(|()| values)
    }

    /// Takes out of a residual what no iteration can lessen, and names a row of the piece with most of that.
    pub(super) fn take_imbalance(&mut self, r: &mut Vector) -> Result<u64> {
        let (spread, mut at_pins) = (self.left.remove(r)?, vec![0.0; self.names.len()]);
        self.pinned_pieces.iter().zip(self.clear_pins(r)?).for_each(|(&piece, value)| at_pins[piece] = value);
        let sizes = spread.into_iter().zip(self.space.comm.sums(at_pins)?).map(|(spread, at_pin)| spread.hypot(at_pin));
        Ok(sizes.zip(&self.names).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, &name)| name))
    }
}

/// A unit vector, or zero, on each piece.
pub(super) struct Directions {
    space: Space,
    count: usize,
    /// Each piece's vector in runs, as rows, with the piece of each run and room for their products.
    runs: Packed<f64>,
    piece_of_run: Vec<u32>,
    sums: Vector,
    /// The vectors as columns.
    columns: Packed<f64>,
}

impl Directions {
    fn new(space: &Space, of_row: &[u32], count: usize, values: &[f64]) -> Result<Self> {
        let mut rows = Vec::from_iter((0..space.rows).filter(|&row| of_row[row] != NONE && values[row] != 0.0));
        rows.sort_by_key(|&row| of_row[row]);
        let mut squares = vec![0.0; count];
        rows.iter().for_each(|&row| squares[of_row[row] as usize] += values[row] * values[row]);
        let squares = space.comm.sums(squares)?;
        let unit = |row: usize| values[row] / squares[of_row[row] as usize].sqrt();

        let runs = || rows.chunk_by(|&one, &other| of_row[one] == of_row[other]).flat_map(|piece| piece.chunks(RUN));
        let by_run = Csr::from_rows(runs().map(|run| run.iter().map(|&row| (row as u32, unit(row)))), space.rows)?;
        let entry = |row: usize| (of_row[row] != NONE && values[row] != 0.0).then(|| (of_row[row], unit(row)));
        let by_row = Csr::from_rows((0..space.rows).map(entry), count)?;
        let pack = |m: &Csr| Packed::new(None, &m.upload(&space.device)?, m.column_count, &Scaling::NONE);
        Ok(Self {
            space: space.clone(),
            count,
            runs: pack(&by_run)?,
            piece_of_run: runs().map(|run| of_row[run[0]]).collect(),
            sums: space.device.zeros(by_run.rows())?,
            columns: pack(&by_row)?,
        })
    }

    /// Takes the parts along the vectors out of `x`, and returns them.
    pub(super) fn remove(&mut self, x: &mut Vector) -> Result<Vec<f64>> {
        let (device, mut parts) = (&self.space.device, vec![0.0; self.count]);
        self.runs.product(x, 1, &Terms::product(1.0), &mut self.sums)?;
        self.piece_of_run.iter().zip(self.sums.download()?).for_each(|(&piece, sum)| parts[piece as usize] += sum);
        let parts = self.space.comm.sums(parts)?;
        self.columns.product(&device.upload(&parts)?, 1, &Terms { y: 1.0, ..Terms::product(-1.0) }, x)?;
        Ok(parts)
    }
}
