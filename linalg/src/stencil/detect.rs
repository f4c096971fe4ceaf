//! Finding a 7-point stencil in a matrix, whose ranks must each hold one brick in the order of a [`BrickLayout`].

use halogrid_comm::{Brick, BrickLayout, Result};

use super::shell::ShellLayout;
use super::{Links, Shell, Stencil, volume};
use crate::Matrix;
use crate::backend::prelude::*;

/// Whether it has few enough entries to be a stencil. Collective.
pub(crate) fn is_sparse_enough(a: &Matrix) -> Result<bool> {
    a.comm().all_reduce(a.local().entries() <= 7 * a.local().rows(), |a, b| a && b)
}

/// The matrix as a stencil, if it is one. Collective.
pub(crate) fn detect(a: &Matrix) -> Result<Option<Stencil>> {
    let (comm, rows) = (a.comm(), a.local().rows());
    if !is_sparse_enough(a)? {
        return Ok(None);
    }
    let corners = a.pick_rows(&Vec::from_iter([0, rows.saturating_sub(1) as u32].into_iter().filter(|_| rows > 0)))?;
    let owned = a.row_layout().owned();
    let first_row = corners.ends.first().map_or(&[][..], |&end| &corners.columns[..end]);
    let steps = Vec::from_iter(first_row.iter().filter(|id| owned.contains(id)).map(|id| (id - owned.start) as usize));
    let mut shapes = comm.all_gather(vec![shape_of_brick(&steps, rows)])?;
    while shapes.pop_if(|shape| *shape == Some([0; 3])).is_some() {}
    let Some(shapes) = shapes.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };

    // Bricks of one shape may lie together in several ways, which the ghosts of their corners tell apart.
    for cuts in BrickLayout::factorizations(shapes.len()).filter_map(|pieces| cuts_between(&shapes, pieces)) {
        let bricks = BrickLayout::with_cuts(comm, cuts)?;
        let ends = [0, rows.saturating_sub(1)].into_iter().take(corners.ends.len());
        let mut fit = ends.enumerate().map(|(k, row)| {
            let neighbours = neighbours(&bricks, bricks.own().point(row));
            corners.row(k).all(|(id, _)| owned.contains(&id) || neighbours.contains(&id))
        });
        if comm.all_reduce(fit.all(|fits| fits), |a, b| a && b)? {
            return with_bricks(a, bricks);
        }
    }
    Ok(None)
}

/// From the `steps` between a rank's first row and its own columns in that row.
fn shape_of_brick(steps: &[usize], rows: usize) -> Option<[usize; 3]> {
    let (line, plane) = match *steps {
        [] if rows == 0 => return Some([0; 3]),
        [0, 1, line] => (line, rows),
        [0, 1, line, plane] => (line, plane),
        _ => return None,
    };
    Some([line, plane / line, rows / plane]).filter(|&shape| volume(shape) == rows)
}

/// `None` unless bricks of these shapes line up, with this many pieces along each axis.
fn cuts_between(shapes: &[[usize; 3]], pieces: [usize; 3]) -> Option<[Vec<usize>; 3]> {
    let (all, mut cuts) = (Brick { origin: [0; 3], shape: pieces }, [vec![0], vec![0], vec![0]]);
    for (piece, shape) in all.points().zip(shapes) {
        for (axis, cuts) in cuts.iter_mut().enumerate() {
            let end = cuts[piece[axis]] + shape[axis];
            match cuts.get(piece[axis] + 1) {
                None if shape[axis] > 0 => cuts.push(end),
                known if known == Some(&end) => {}
                _ => return None,
            }
        }
    }
    Some(cuts)
}

/// The ids of the up to six points next to one.
fn neighbours(bricks: &BrickLayout, point: [usize; 3]) -> Vec<u64> {
    let steps = (0..3).flat_map(|axis| [(axis, -1), (axis, 1)]);
    let neighbour = |(axis, step): (usize, isize)| {
        let mut next = point;
        next[axis] = point[axis].wrapping_add_signed(step);
        (next[axis] < bricks.shape()[axis]).then(|| bricks.id(next))
    };
    steps.filter_map(neighbour).collect()
}

fn with_bricks(a: &Matrix, bricks: BrickLayout) -> Result<Option<Stencil>> {
    let (device, shell) = (a.device(), ShellLayout::new(&bricks));
    // A ghost that the matrix does not name gets a column that no entry has.
    let column = |point| f64::from(a.halo().slot(bricks.id(point)).unwrap_or(a.halo().slots() as u32)) + 1.0;
    let columns = Vec::from_iter(shell.parts.iter().flat_map(|(_, part)| part.points()).map(column));
    let (starts, values) = (device.upload(&shell.starts)?, device.upload(&columns)?);
    let shell = (bricks.count() > 1).then_some(Shell { starts: &starts, values: &values });
    let links = device.extract_links(a.local(), bricks.own().shape, shell)?;
    let holds_everywhere = a.comm().all_reduce(links.is_some(), |a, b| a && b)?;
    Ok(links.filter(|_| holds_everywhere).map(|links| Stencil { bricks, links: Links::Varying(links) }))
}
