//! The motions of bodies that are joined only at points or along edges.
//!
//! Cells that are connected by faces make a rigid *piece*. The pieces can move without strain if their rigid motions
//! vanish on the supports and agree at the joints.

use std::collections::BTreeSet;

use halogrid_comm::{Error, Result};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::null::{Motions, null_space};
use super::{Assembler, State};
use crate::geometry::{Point, Vector};
use crate::space::Essential;
use crate::{Floating, Space};

/// Each piece is tried by itself. Up to this many are also tried together, which takes a dense eigenproblem.
const MOST_LINKED: usize = 64;

/// Two pieces that share a node, and its position. `None` is a piece that is anchored.
type Joint = ([Option<usize>; 2], Point);

impl Assembler {
    /// Refuses a field that can move at a joint, although the `motions` of whole parts are held. Collective.
    pub(super) fn ensure_no_hinge(
        &self,
        field: usize,
        mut motions: Motions,
        is_anchored: &[bool],
        state: State,
    ) -> Result<()> {
        let faces = Space::hdiv(&self.cells.mesh, 1)?;
        motions.floating = Floating::find(&Essential::none(&faces), |cell| is_anchored[cell])?;
        let mut joints = self.layout().comm().all_gather(joints(&motions))?;
        if joints.is_empty() {
            return Ok(());
        }
        let supports = self.supports(field, &motions)?;
        let all = Vec::from_iter(BTreeSet::from_iter(joints.iter().flat_map(|(pieces, _)| *pieces).flatten()));
        // Each joint is listed under both of its pieces.
        joints.extend(joints.clone().into_iter().map(|([a, b], point)| ([b, a], point)));
        joints.sort_by_key(|&([first, _], _)| first);

        for pieces in all.chunks(1).chain((all.len() <= MOST_LINKED).then_some(&all[..])) {
            let (count, free) = (motions.count, null_space(gram(&motions, pieces, &supports, &joints)));
            let Some(first) = free.first() else { continue };
            let of_piece = |weights: &DVector<f64>, k: usize| weights.rows(k * count, count).into_owned();
            let moving = Vec::from_iter(pieces.iter().enumerate().map(|(k, &piece)| (piece, of_piece(first, k))));
            if self.null_vector(field, &motions, &moving, state)?.is_none() {
                continue;
            }
            let fastest = moving.iter().max_by(|a, b| a.1.norm().total_cmp(&b.1.norm())).expect("it has a piece");
            let named = if pieces.len() == 1 { &free[..] } else { std::slice::from_ref(&fastest.1) };
            let (point, free) = self.described(field, &motions, fastest.0, named.iter())?;
            return Err(Error::Input(format!(
                "the part of the mesh around {point} is joined to the rest only by a hinge, at points or along an \
                 edge: nothing keeps `{}` from {free}; let the parts share faces, or give this one a support",
                self.structure.fields[field].name
            )));
        }
        Ok(())
    }
}

/// Those at the owned nodes.
fn joints(motions: &Motions) -> Vec<Joint> {
    let (space, pieces) = (motions.space, &motions.floating);
    let cells = || (0..space.mesh().cells().slots()).into_par_iter();
    if cells().all(|cell| pieces.part_of(cell) == pieces.part_of(0)) {
        return Vec::new();
    }
    let mut piece_of = vec![None; space.layout().owned_len()];
    for cell in 0..space.mesh().cells().layout().owned_len() {
        space.slots_owned_by(cell..cell + 1).for_each(|node| piece_of[node as usize] = pieces.part_of(cell));
    }
    let of_cell = |cell: usize| {
        let (own, piece_of) = (pieces.part_of(cell), &piece_of);
        space.cell(cell).slots.iter().enumerate().filter_map(move |(dof, &node)| {
            let other = *piece_of.get(node as usize).filter(|&&other| other != own)?;
            Some(([own, other], motions.position(cell, dof).into()))
        })
    };
    cells().flat_map_iter(of_cell).collect()
}

/// The Gram matrix of the motions of some ascending `pieces` on their supports and in their joints, while all others
/// are at rest. The `joints` are ordered by their first pieces.
fn gram(motions: &Motions, pieces: &[usize], supports: &[DMatrix<f64>], joints: &[Joint]) -> DMatrix<f64> {
    let count = motions.count;
    let mut gram = DMatrix::zeros(count * pieces.len(), count * pieces.len());
    for (row, &piece) in pieces.iter().enumerate() {
        let mut add = |column: usize, block: &DMatrix<f64>| {
            let mut view = gram.view_mut((row * count, column * count), (count, count));
            view += block;
        };
        add(row, &supports[piece]);
        let from = &joints[joints.partition_point(|&([first, _], _)| first < Some(piece))..];
        for &([_, other], point) in from.iter().take_while(|&&([first, _], _)| first == Some(piece)) {
            let value = |motion| motions.value(motion, &Vector::from(point));
            let block = DMatrix::from_fn(count, count, |a, b| value(a).dot(&value(b)));
            add(row, &block);
            if let Some(column) = other.and_then(|other| pieces.binary_search(&other).ok()) {
                add(column, &-block);
            }
        }
    }
    gram
}
