//! The 7-point Laplacian on a box of boxes, one for each rank.

use std::ffi::c_int;

use halogrid::linalg::BrickLayout;
use halogrid::{Comm, Result, ensure_input};

use super::part::Part;

/// This rank's box of `points`, among `boxes`. Both count with x fastest.
pub(super) fn part(comm: &Comm, points: [c_int; 3], boxes: [c_int; 3]) -> Result<Part> {
    let volume = |sides: [c_int; 3]| sides.iter().map(|&side| f64::from(side.max(0))).product::<f64>();
    ensure_input!(
        volume(boxes) == comm.size() as f64,
        "{boxes:?} boxes do not fit {} ranks; give one each",
        comm.size()
    );
    ensure_input!(
        (1.0..=f64::from(c_int::MAX / 7)).contains(&volume(points)),
        "a box of {points:?} points is empty, or has more than {} of them; use more ranks",
        c_int::MAX / 7
    );
    comm.ensure_memory(132.0 * volume(points), "generating the matrix")?;
    let cuts = [0, 1, 2].map(|axis| (0..=boxes[axis] as usize).map(|piece| piece * points[axis] as usize).collect());
    let (bricks, rows) = (BrickLayout::with_cuts(comm, cuts)?, volume(points) as usize);

    let (mut offsets, mut columns, mut values) = (vec![0], Vec::with_capacity(7 * rows), Vec::with_capacity(7 * rows));
    for centre in bricks.own().points() {
        for (axis, step) in [(2, -1), (1, -1), (0, -1), (0, 0), (0, 1), (1, 1), (2, 1)] {
            let mut point = centre;
            point[axis] = centre[axis].wrapping_add_signed(step);
            if point[axis] < bricks.shape()[axis] {
                columns.push(bricks.id(point) as i64);
                values.push(if step == 0 { 6.0 } else { -1.0 });
            }
        }
        offsets.push(columns.len() as c_int);
    }
    Ok(Part { block_size: 1, offsets, columns, values, rhs: vec![1.0; rows], guess: vec![1.0; rows] })
}
