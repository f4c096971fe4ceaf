//! The linear system of a stencil.

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::stencil::{self, Links, link_shape, volume};
use halogrid_linalg::{Conservation, Levels, Matrix, Rows};
use halogrid_mesh::Grid;
use rayon::prelude::*;

use super::levels::levels;
use super::lines::{Line, Sampler, chunks};
use super::{GridField, Stencil};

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
}

#[doc(hidden)]
impl GridSystem {
    /// This rank's part of the right-hand side.
    pub fn rhs(&self) -> &[f64] {
        &self.rhs
    }

    /// The operator as the weights of its links, if one rank holds the whole grid and structured multigrid may suit it.
    pub fn links(&self) -> Result<Option<stencil::Stencil>> {
        let (grid, k, weights) = (self.grid(), &self.stencil.coefficient, self.stencil.axis_weights());
        let shape = grid.shape();
        if grid.comm().size() > 1 || self.contrast > Conservation::MILD_CONTRAST {
            return Ok(None);
        }
        if let Some(k) = k.constant() {
            return Ok(Some(stencil::Stencil { shape, links: Links::Uniform(weights.map(|weight| weight * k)) }));
        }
        self.stencil.ensure_room(3 * size_of::<f64>(), "the links")?;
        let links = [0, 1, 2].map(|axis| {
            let [along, across, _] = link_shape(shape, axis);
            let mut links = vec![0.0; volume(link_shape(shape, axis))];
            links.par_chunks_mut(along).enumerate().for_each_init(
                || Sampler::new(grid, k),
                |k, (index, links)| {
                    let line = Line { start: [0, index % across, index / across], len: along, offset: 0 };
                    links
                        .iter_mut()
                        .zip(k.starting_at(line.place(axis, -1), along))
                        .for_each(|(link, k)| *link = weights[axis] * k);
                },
            );
            links
        });
        Ok(Some(stencil::Stencil { shape, links: Links::Varying(links) }))
    }

    /// Coarser grids for multigrid on the matrix. A coefficient that varies gets none, as AMG
    /// follows it better.
    pub fn levels(&self) -> Result<Levels> {
        if self.stencil.coefficient.constant().is_none() {
            return Ok(Levels::default());
        }
        self.grid().comm().together(|| levels(self.grid(), self.stencil.axis_weights()))
    }

    /// Assembles the matrix, which is symmetric to the bit.
    pub fn matrix(&self) -> Result<Matrix> {
        let (grid, layout) = (self.grid(), self.grid().layout());
        grid.comm().together(|| {
            self.stencil.ensure_room(MATRIX_BYTES_PER_ROW, "the matrix")?;
            let blocks = chunks(grid).map(|lines| {
                let mut samplers = [0; 5].map(|_| Sampler::new(grid, &self.stencil.coefficient));
                let (mut rows, mut row_sums) = (Rows::default(), Vec::new());
                lines.for_each(|line| self.push_rows(&line, &mut samplers, &mut rows, &mut row_sums));
                (rows, row_sums)
            });
            let (blocks, row_sums): (_, Vec<_>) = blocks.unzip();
            let row_sums = row_sums.into_par_iter().flat_map_iter(|sums| sums.into_iter().map(Into::into)).collect();
            Ok(Matrix::from_blocks(layout, layout, blocks)?
                .conserving(Conservation { row_sums, contrast: self.contrast }))
        })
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

    /// The sum of a row is that of its links to the walls.
    fn push_rows(&self, line: &Line, samplers: &mut [Sampler; 5], rows: &mut Rows, row_sums: &mut Vec<f64>) {
        let (grid, [wx, wy, wz]) = (self.grid(), self.stencil.axis_weights());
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
