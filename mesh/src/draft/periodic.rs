//! Periodic meshes: one vertex stands for several points, so each cell keeps a map of its own.

use halogrid_cell::{CellPoints, Curve, sorted_key};
use halogrid_comm::{Error, Result};
use nalgebra::Vector3;
use rayon::prelude::*;

use super::pairs::NOT_PERIODIC;
use super::{Draft, Tie, name_elements};
use crate::buckets::indices;

/// A corner is not at its vertex if it is off by this share of the cell's size.
const GAP: f64 = 1e-4;

impl Draft {
    /// Whether some cell's map takes a corner elsewhere than to its vertex.
    pub(super) fn has_seams(&self) -> bool {
        self.cells.curves.par_iter().enumerate().any(|(cell, curve)| {
            let Some(curve) = curve else { return false };
            let corners = CellPoints::on(&curve.whole(), self.cells.shapes[cell]);
            let distance = |a: [f64; 3], b: [f64; 3]| (Vector3::from(a) - Vector3::from(b)).norm();
            let size = corners.iter().map(|&corner| distance(corner, corners[0])).fold(0.0, f64::max);
            self.cells
                .vertices(cell)
                .iter()
                .zip(corners.iter())
                .any(|(&v, &corner)| distance(self.points[v as usize], corner) > GAP * size)
        })
    }

    /// Makes one vertex of each pair, unless the mesh is too coarse for that. Then it keeps the `ties`.
    pub(super) fn join_pairs(&mut self, ties: Vec<Tie>) -> Result<()> {
        let joined = joined_vertices(self.points.len(), ties.iter().flat_map(|tie| tie.0.clone()).collect());
        let too_wide = self.cells_with_clashing_edges(&ties, &joined);
        if !too_wide.is_empty() {
            let is_embedded = self.space_dimension(self.bounds()) > self.dimension();
            if is_embedded || !self.ties_have_one_end(&ties) {
                return ensure_none_too_wide(too_wide);
            }
            self.ties = ties;
            return Ok(());
        }

        let cells = &mut self.cells;
        cells.curves.resize(cells.len(), None);
        cells.curves.par_iter_mut().zip(&cells.shapes).enumerate().for_each(|(cell, (curve, &shape))| {
            let vertices = cells.connectivity.row(cell, shape, 0);
            curve.get_or_insert_with(|| Curve::straight(shape, &CellPoints::gather(&self.points, vertices)));
        });
        let points = std::mem::take(&mut self.points);
        self.renumber(points, &joined);
        Ok(())
    }

    /// The numbers of the cells with an edge that, once the vertices are `joined`, has one end twice, or the ends of an
    /// edge that is not its image.
    fn cells_with_clashing_edges(&self, ties: &[Tie], joined: &[u32]) -> Vec<u64> {
        let mut is_paired = vec![false; self.points.len()];
        ties.iter().flat_map(|tie| tie.0.as_flattened()).for_each(|&vertex| is_paired[vertex as usize] = true);
        let edges_of = |cell: usize| {
            let (row, is_paired) = (self.cells.vertices(cell), &is_paired);
            let edges = self.cells.shapes[cell].entities(1).iter();
            let edges = edges.map(|ends| sorted_key::<2>(ends.iter().map(|&end| row[usize::from(end)])));
            edges.filter(|ends| ends.iter().any(|&end| is_paired[end as usize])).map(move |ends| (ends, cell))
        };
        let mut edges: Vec<_> = indices(self.cells.len()).flat_map_iter(edges_of).collect();
        edges.par_sort_unstable();
        edges.dedup_by_key(|edge| edge.0);

        let index = |ends: [u32; 2]| edges.binary_search_by_key(&ends, |edge| edge.0).ok().map(|index| index as u32);
        let images = ties.iter().flat_map(Tie::edges).filter_map(|[own, image]| Some([index(own)?, index(image)?]));
        let classes = joined_vertices(edges.len(), images.collect());
        let key = |ends: [u32; 2]| sorted_key::<2>(ends.iter().map(|&end| joined[end as usize]));
        let mut keys = Vec::from_iter(edges.iter().zip(classes).map(|(&(ends, cell), class)| (key(ends), class, cell)));
        keys.par_sort_unstable();
        let loops = keys.iter().filter(|([a, b], ..)| a == b);
        let clashes = keys.windows(2).filter(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1).flatten();
        loops.chain(clashes).map(|&(.., cell)| self.cells.numbers[cell]).collect()
    }

    /// Entities are known by their vertices, so no cell may meet itself, or have those of another.
    pub(super) fn ensure_periods_are_wide(&self) -> Result<()> {
        let key = |cell| (sorted_key::<8>(self.cells.vertices(cell).iter().copied()), self.cells.numbers[cell]);
        let mut keys: Vec<_> = indices(self.cells.len()).map(key).collect();
        keys.par_sort_unstable();
        let meets_itself =
            keys.iter().filter(|(key, _)| key.windows(2).any(|ends| ends[0] == ends[1] && ends[0] != u32::MAX));
        let twins = keys.windows(2).filter(|pair| pair[0].0 == pair[1].0).flatten();
        ensure_none_too_wide(meets_itself.chain(twins).map(|&(_, number)| number).collect())
    }
}

fn ensure_none_too_wide(numbers: Vec<u64>) -> Result<()> {
    if numbers.is_empty() {
        return Ok(());
    }
    Err(Error::Input(format!(
        "cells span half a period or more ({}); mesh each period with at least three cells; {NOT_PERIODIC}",
        name_elements(numbers)
    )))
}

/// For each of `count` vertices, the lowest one to which a chain of `pairs` leads.
pub(crate) fn joined_vertices(count: usize, pairs: Vec<[u32; 2]>) -> Vec<u32> {
    let mut joined = Vec::from_iter(0..count as u32);
    for pair in pairs {
        let [a, b] = pair.map(|vertex| root(&mut joined, vertex));
        joined[a.max(b) as usize] = a.min(b);
    }
    (0..count).for_each(|vertex| joined[vertex] = joined[joined[vertex] as usize]);
    joined
}

/// The lowest vertex of a set, in a forest whose paths are halved on the way.
fn root(parents: &mut [u32], mut vertex: u32) -> u32 {
    while parents[vertex as usize] != vertex {
        parents[vertex as usize] = parents[parents[vertex as usize] as usize];
        vertex = parents[vertex as usize];
    }
    vertex
}
