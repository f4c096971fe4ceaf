//! The element restriction of a field: the matrix R = LQ that takes its unknowns to a cell vector.
//!
//! Q gives the values in a rank's slots, with the ghosts and all that hangs or is tied, and L is the [`Incidence`]. So
//! a load is `Rᵀb` and a matrix `RᵀKR` on any mesh and any ranks. The copies of an unknown follow each other, as AMG
//! needs them.

use std::cell::OnceCell;
use std::ops::Range;

use halogrid_comm::{Layout, Result};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Device, Matrix, Operator, PackedMatrix, Vector};

use super::cells::{CellLayout, Cells};
use super::constraints::Constraints;
use super::incidence::Incidence;

/// A combination of the values in some places.
pub(super) type Combination = Vec<(usize, f64)>;

pub(super) struct Restriction {
    /// Where this rank's unknowns are among those of all fields.
    pub(super) range: Range<usize>,
    pub(super) cells: CellLayout,
    pub(super) constraints: Constraints,
    pub(super) incidence: Incidence,
    /// Q, unless it is the identity.
    to_slots: Option<Transposable>,
    /// From its first use: see [`Restriction::free`].
    free: OnceCell<[Matrix; 2]>,
}

/// A matrix for products with itself and with its transpose.
pub(super) struct Transposable {
    matrices: [PackedMatrix; 2],
    /// This rank's rows in each.
    rows: [usize; 2],
}

impl Restriction {
    /// For a field whose unknowns come after `start` others. Collective.
    pub(super) fn new(constraints: Constraints, start: usize, cells: &Cells) -> Result<Self> {
        let (space, copies) = (constraints.space(), constraints.copies());
        let mut to_slots = None;
        if space.comm().size() > 1 || constraints.has_masters() {
            let places = copies * space.halo().slots();
            let matrix =
                Matrix::from_fn(&Layout::new(space.comm(), places)?, &constraints.layout, |place, entries| {
                    entries.extend(constraints.terms(place).map(|(id, weight, _)| (id, weight)));
                })?;
            to_slots = Some(Transposable::new(&matrix, &cells.device)?);
        }
        Ok(Self {
            range: start..start + constraints.layout.owned_len(),
            cells: CellLayout::new(&cells.by_shape, space.family(), space.order(), copies),
            incidence: Incidence::new(space, cells)?,
            constraints,
            to_slots,
            free: OnceCell::new(),
        })
    }

    /// Whether the slots are the unknowns.
    pub(super) fn is_local(&self) -> bool {
        self.to_slots.is_none()
    }

    /// Q times this field's part of a vector of all fields.
    pub(super) fn in_slots(&self, all: &Vector) -> Result<Vector> {
        let own = all.part(self.range.clone())?;
        match &self.to_slots {
            Some(matrix) => matrix.times(&own),
            None => Ok(own),
        }
    }

    /// R times that part.
    pub(super) fn gather(&self, all: &Vector) -> Result<Vector> {
        self.incidence.gather(&self.in_slots(all)?, self.cells.copies)
    }

    /// Rᵀ times a cell vector.
    pub(super) fn scatter(&self, values: &Vector) -> Result<Vector> {
        let slots = self.incidence.scatter(values, self.cells.copies)?;
        match &self.to_slots {
            Some(matrix) => matrix.transposed_times(&slots),
            None => Ok(slots),
        }
    }

    /// Q without the columns that are not free, and its transpose. Below it are the rows of the field's `jumps`, and
    /// then a row of the identity for each owned unknown that is not free, through which a matrix gets its diagonal.
    /// Collective.
    pub(super) fn free(&self, jumps: &[Combination], device: &Device) -> Result<&[Matrix; 2]> {
        if let Some(known) = self.free.get() {
            return Ok(known);
        }
        let (constraints, layout) = (&self.constraints, &self.constraints.layout);
        let held = Vec::from_iter((0..layout.owned_len()).filter(|&place| !constraints.is_free(place)));
        let places = constraints.copies() * constraints.space().halo().slots();
        let rows = Layout::new(layout.comm(), places + jumps.len() + held.len())?;
        let matrix = Matrix::from_fn(&rows, layout, |row, entries| {
            let mut add = |(place, factor): (usize, f64)| {
                entries.extend(
                    constraints.terms(place).filter(|term| term.2).map(|(id, weight, _)| (id, factor * weight)),
                );
            };
            if row < places {
                add((row, 1.0));
            } else if let Some(jump) = jumps.get(row - places) {
                jump.iter().copied().for_each(add);
            } else {
                entries.push((layout.owned().start + held[row - places - jumps.len()] as u64, 1.0));
            }
        })?;
        let matrix = matrix.upload(device)?;
        let transposed = matrix.transpose()?;
        Ok(self.free.get_or_init(|| [matrix, transposed]))
    }
}

impl Transposable {
    /// Collective.
    pub(super) fn new(matrix: &Matrix, device: &Device) -> Result<Self> {
        let matrix = matrix.upload(device)?;
        Ok(Self {
            matrices: [PackedMatrix::new(&matrix)?, PackedMatrix::new(&matrix.transpose()?)?],
            rows: [matrix.row_layout(), matrix.column_layout()].map(Layout::owned_len),
        })
    }

    pub(super) fn times(&self, x: &Vector) -> Result<Vector> {
        self.product(0, x)
    }

    pub(super) fn transposed_times(&self, x: &Vector) -> Result<Vector> {
        self.product(1, x)
    }

    fn product(&self, which: usize, x: &Vector) -> Result<Vector> {
        let mut y = x.device().unset(self.rows[which])?;
        self.matrices[which].apply(x, &mut y).map(|()| y)
    }
}
