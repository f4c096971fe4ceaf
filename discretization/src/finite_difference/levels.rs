//! Coarser grids, as interpolation matrices, for a grid that is spread over ranks.
//!
//! A coarse point is also a point of the grid itself, and has the same owner.

use halogrid_comm::{Halo, Layout, Result};
use halogrid_linalg::stencil::{Axis, coarsenings};
use halogrid_linalg::{Level, Levels, Matrix};
use halogrid_mesh::Grid;
use rayon::prelude::*;

/// Below this many points AMG takes over, which gathers its levels.
const FEWEST_POINTS: u64 = 4096;

/// Nested grids for links that weigh `strengths` along the axes.
pub(super) fn levels(grid: &Grid, strengths: [f64; 3]) -> Result<Levels> {
    let (mut levels, mut layout, mut halvings) = (Vec::new(), grid.layout().clone(), [0; 3]);
    // The indices of this rank's points on the current level.
    let mut points: Vec<_> = (0..layout.owned_len()).into_par_iter().map(|slot| grid.index(slot)).collect();
    for (axes, _) in coarsenings(grid.shape(), strengths) {
        if layout.global_len() <= FEWEST_POINTS {
            break;
        }
        let shifts = axes.map(|axis| usize::from(axis.is_halved));
        halvings = [0, 1, 2].map(|axis| halvings[axis] + shifts[axis]);
        let id_in_grid = |coarse: [usize; 3]| grid.id([0, 1, 2].map(|axis| ((coarse[axis] + 1) << halvings[axis]) - 1));
        let kept = points.par_iter().filter(|point| (0..3).all(|axis| point[axis] & shifts[axis] == shifts[axis]));
        let coarse: Vec<_> = kept.map(|point| [0, 1, 2].map(|axis| point[axis] >> shifts[axis])).collect();
        let coarse_layout = Layout::new(grid.comm(), coarse.len())?;

        // Ids in the grid ascend with the coarse ids, so a search turns one into the other.
        let (owned, grid_ids) = (grid.layout().owned(), Vec::from_iter(coarse.iter().copied().map(id_in_grid)));
        let own_id = |id: u64| coarse_layout.owned().start + grid_ids.partition_point(|&other| other < id) as u64;
        let used = points.par_iter().flat_map_iter(|&point| parents(axes, point).map(|(parent, _)| id_in_grid(parent)));
        let halo = Halo::covering(grid.layout(), used.filter(|id| !owned.contains(id)).collect::<Vec<_>>())?;
        let ghost_ids = halo.fetch(|slot| own_id(owned.start + slot as u64))?;
        let coarse_id =
            |id: u64| match halo.slot(id).and_then(|slot| (slot as usize).checked_sub(grid.layout().owned_len())) {
                Some(ghost) => ghost_ids[ghost],
                None => own_id(id),
            };

        let prolongation = Matrix::from_fn(&layout, &coarse_layout, |row, entries| {
            entries.extend(parents(axes, points[row]).map(|(parent, weight)| (coarse_id(id_in_grid(parent)), weight)));
        })?;
        levels.push(Level { prolongation, potential: None });
        (points, layout) = (coarse, coarse_layout);
    }
    Ok(Levels { levels, ..Levels::default() })
}

/// The coarse points that a point interpolates from, with their weights.
fn parents(axes: [Axis; 3], point: [usize; 3]) -> impl Iterator<Item = ([usize; 3], f64)> {
    let [xs, ys, zs] = [0, 1, 2].map(|axis| axes[axis].parents(point[axis]));
    let corners = (0..8).map(move |corner| [xs[corner % 2], ys[corner / 2 % 2], zs[corner / 4]]);
    let weighted = corners.map(|[x, y, z]| ([x.0, y.0, z.0], f64::from(x.1 * y.1 * z.1)));
    weighted.filter(|&(_, weight)| weight > 0.0)
}
