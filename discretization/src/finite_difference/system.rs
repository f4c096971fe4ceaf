//! The linear system of a stencil.

use std::rc::Rc;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::stencil::{self, Links, StencilOperator, for_axes, link_shape, volume};
use halogrid_linalg::{Conservation, Device, Matrix, MatrixFree, Rows, Symmetry, SystemMatrix};
use halogrid_mesh::Grid;
use rayon::prelude::*;

use super::lines::{Line, Sampler, chunks};
use super::{GridField, Stencil};
use crate::system::{AsSystem, Knowledge, LinearSystem, Solvable, deferred, ready};

/// Seven entries with global columns and then again with local ones, the offsets, and the row's sum.
const MATRIX_BYTES_PER_ROW: usize = 7 * (16 + 12) + 12 + 16;

/// A checked [`Stencil`] with its right-hand side, ready for a solver.
pub struct GridSystem {
    pub(super) stencil: Stencil,
    pub(super) rhs: Vec<f64>,
    /// The largest value of the coefficient over the smallest.
    pub(super) contrast: f64,
}

impl GridSystem {
    /// The grid, whose points are the unknowns.
    pub fn grid(&self) -> &Grid {
        &self.stencil.grid
    }

    /// This rank's part of the right-hand side, in the order of [`Grid::index`].
    pub fn rhs(&self) -> &[f64] {
        &self.rhs
    }

    /// Assembles the matrix, which is symmetric to the bit.
    pub fn matrix(&self) -> Result<Matrix> {
        self.stencil.matrix(self.contrast)
    }

    /// The solution with these values at this rank's points.
    pub fn field(&self, values: Vec<f64>) -> Result<GridField> {
        self.grid().comm().together(|| {
            let (given, owned) = (values.len(), self.rhs.len());
            ensure_input!(given == owned, "{given} values were given for {owned} points");
            let Stencil { grid, wall_values, .. } = self.stencil.clone();
            Ok(GridField { grid, wall_values, values })
        })
    }

    /// Structured multigrid suits only a mild contrast. The matrix is assembled if that falls short.
    fn upload(&self, device: &Device, knowledge: Knowledge) -> Result<SystemMatrix> {
        if knowledge != Knowledge::All || self.contrast > Conservation::MILD_CONTRAST {
            return Ok(self.matrix()?.upload(device)?.into());
        }
        let (bricks, contrast) = (self.grid().bricks().clone(), self.contrast);
        let operator =
            Rc::new(StencilOperator::new(device, stencil::Stencil { bricks, links: self.stencil.links(device)? })?);
        let problem = Rc::new((self.stencil.clone(), device.clone()));
        let matrix = MatrixFree {
            device: device.clone(),
            layout: self.grid().layout().clone(),
            single: deferred(&operator, StencilOperator::multigrid),
            double: None,
            entries: deferred(&problem, move |(stencil, device)| stencil.matrix(contrast)?.upload(device)),
            operator,
        };
        Ok(matrix.into())
    }
}

impl AsSystem for GridSystem {
    fn as_system(&self) -> LinearSystem<'_> {
        let upload =
            |device: &Device, knowledge| Ok(ready(self.upload(device, knowledge)?.symmetry(Symmetry::Definite)));
        LinearSystem { rhs: &self.rhs, ..LinearSystem::new(self.grid().layout(), upload) }
    }
}

impl Solvable for GridSystem {
    type Solution = GridField;

    fn solution(&self, x: Vec<f64>, _: Option<Vec<f64>>) -> Result<(GridField, f64)> {
        let field = self.field(x)?;
        field.norm2().map(|norm| (field, norm))
    }
}

impl Stencil {
    /// The weights of the links around this rank's points.
    fn links(&self, device: &Device) -> Result<Links<f64>> {
        let (brick, k, weights) = (self.grid.bricks().own(), &self.coefficient, self.axis_weights());
        if let Some(k) = k.constant() {
            return Ok(Links::Uniform(weights.map(|weight| weight * k)));
        }
        self.ensure_room(3 * size_of::<f64>(), "the links")?;
        let of_axis = |axis: usize| {
            let shape @ [along, across, _] = link_shape(brick.shape, axis);
            let mut links = vec![0.0; volume(shape)];
            links.par_chunks_mut(along.max(1)).enumerate().for_each_init(
                || Sampler::new(&self.grid, k),
                |k, (index, links)| {
                    let [x, y, z] = brick.origin;
                    let line = Line { start: [x, y + index % across, z + index / across], len: along, offset: 0 };
                    let samples = k.starting_at(line.place(axis, -1), along);
                    links.iter_mut().zip(samples).for_each(|(link, k)| *link = weights[axis] * k);
                },
            );
            device.upload(&links)
        };
        for_axes(of_axis).map(Links::Varying)
    }

    fn matrix(&self, contrast: f64) -> Result<Matrix> {
        let (grid, layout) = (&self.grid, self.grid.layout());
        grid.comm().together(|| {
            self.ensure_room(MATRIX_BYTES_PER_ROW, "the matrix")?;
            let blocks = chunks(grid).map(|lines| {
                let mut samplers = [0; 5].map(|_| Sampler::new(grid, &self.coefficient));
                let (mut rows, mut row_sums) = (Rows::default(), Vec::new());
                lines.for_each(|line| self.push_rows(&line, &mut samplers, &mut rows, &mut row_sums));
                (rows, row_sums)
            });
            let (blocks, row_sums): (_, Vec<_>) = blocks.unzip();
            let row_sums = row_sums.into_par_iter().flat_map_iter(|sums| sums.into_iter().map(Into::into)).collect();
            Ok(Matrix::from_blocks(layout, layout, blocks)?.conserving(Conservation { row_sums, contrast }))
        })
    }

    /// The sum of a row is that of its links to the walls.
    fn push_rows(&self, line: &Line, samplers: &mut [Sampler; 5], rows: &mut Rows, row_sums: &mut Vec<f64>) {
        let (grid, [wx, wy, wz]) = (&self.grid, self.axis_weights());
        let [along, below, front, back, above] = samplers;
        let along = along.starting_at(line.place(0, -1), line.len + 1);
        let neighbour = |axis: usize, step: isize| {
            let mut index = line.start;
            index[axis] = index[axis].wrapping_add_signed(step);
            (index[axis] < grid.shape()[axis]).then(|| grid.id(index))
        };
        // Bricks line up, so the ids along a parallel line are consecutive too.
        let [below, front, back, above] = [(below, 2, -1), (front, 1, -1), (back, 1, 1), (above, 2, 1)]
            .map(|(k, axis, step)| (neighbour(axis, step), k.starting_at(line.place(axis, step), line.len)));
        let (first, before, after) = (grid.id(line.start), neighbour(0, -1), neighbour(0, line.len as isize));

        let mut entries = Vec::with_capacity(7);
        for (i, id) in (0..line.len).zip(first..) {
            let across =
                |(start, k): (Option<u64>, &[f64]), weight: f64| (start.map(|start| start + i as u64), -weight * k[i]);
            let mut row = [
                across(below, wz),
                across(front, wy),
                (if i == 0 { before } else { Some(id - 1) }, -wx * along[i]),
                (Some(id), 0.0),
                (if i + 1 == line.len { after } else { Some(id + 1) }, -wx * along[i + 1]),
                across(back, wy),
                across(above, wz),
            ];
            row[3].1 = -row.iter().map(|(_, value)| value).sum::<f64>();
            row_sums.push(row.iter().filter(|(column, _)| column.is_none()).map(|(_, value)| -value).sum());
            entries.extend(row.into_iter().filter_map(|(column, value)| Some((column?, value))));
            rows.push(&mut entries);
        }
    }
}
