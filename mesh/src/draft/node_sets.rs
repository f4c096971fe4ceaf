//! Groups that a file gives by their nodes alone, as Abaqus and Exodus users do for their conditions.

use std::collections::{BTreeSet, HashSet};

use halogrid_cell::{Element, Elements, Label};
use halogrid_io::mesh::NodeSet;
use rayon::prelude::*;

use super::Draft;
use crate::Shape;
use crate::buckets::indices;

/// The sets that each vertex is in.
struct Memberships {
    /// Each vertex with each of its sets, ascending.
    pairs: Vec<[u32; 2]>,
    /// Where each vertex begins among them.
    starts: Vec<usize>,
}

impl Memberships {
    fn new(pairs: Vec<[u32; 2]>, vertex_count: usize) -> Self {
        let mut starts = vec![0; vertex_count + 1];
        pairs.iter().for_each(|&[vertex, _]| starts[vertex as usize + 1] += 1);
        (0..vertex_count).for_each(|vertex| starts[vertex + 1] += starts[vertex]);
        Self { pairs, starts }
    }

    fn of(&self, vertex: u32) -> &[[u32; 2]] {
        &self.pairs[self.starts[vertex as usize]..self.starts[vertex as usize + 1]]
    }

    /// The sets that have all `vertices`.
    fn common<'a>(&'a self, vertices: &'a [u32]) -> impl Iterator<Item = usize> + 'a {
        let has_all =
            move |&set: &u32| vertices.iter().all(|&vertex| self.of(vertex).binary_search(&[vertex, set]).is_ok());
        self.of(vertices[0]).iter().map(|pair| pair[1]).filter(has_all).map(|set| set as usize)
    }
}

/// What the vertices of a set make up.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    OuterFaces,
    PointsAndCurves,
    /// Whole cells, or nothing.
    Other,
}

impl Draft {
    /// A set whose vertices are those of some outer faces becomes a boundary. One that has all vertices of a cell is
    /// dropped, and so is one with the name of a boundary. Any other becomes its vertices and the edges between them.
    pub(super) fn add_node_sets(&mut self) {
        let mut sets = std::mem::take(&mut self.node_sets);
        sets.retain(|set| !set.names.iter().all(|name| self.facets.groups.names.contains_key(name)));
        if sets.is_empty() {
            return;
        }
        let mut is_vertex = vec![false; self.points.len()];
        (0..self.cells.len())
            .flat_map(|cell| self.cells.vertices(cell))
            .for_each(|&own| is_vertex[own as usize] = true);
        let mut pairs = Vec::new();
        for (index, set) in (0..).zip(&sets) {
            pairs.extend(set.points.iter().filter(|&&point| is_vertex[point as usize]).map(|&vertex| [vertex, index]));
        }
        pairs.par_sort_unstable();
        pairs.dedup();
        let all = Memberships::new(pairs, self.points.len());

        let mut outer = Vec::from_iter(self.outer_facets_from(all.pairs.iter().map(|pair| pair[0])).into_values());
        outer.sort_unstable();
        let facet = |cell: usize, local| self.cells.get(cell).facet(local, 0, self.cells.numbers[cell]);
        let outer = Vec::from_iter(outer.into_iter().map(|using| facet(using.cell(), using.local())));
        let extents = self.extents(sets.len(), &all, &outer);

        let labels = name_sets(&sets, |set| extents[set] == Extent::OuterFaces, &mut [&mut self.facets]);
        for facet in &outer {
            let labels = all.common(facet.vertices()).filter_map(|set| labels[set].first());
            self.facets
                .extend(labels.map(|&label| Element::new(facet.shape, facet.vertices().to_vec(), label, facet.number)));
        }

        let is_marked = |set: usize| extents[set] == Extent::PointsAndCurves;
        let marked = || all.pairs.iter().filter(|pair| is_marked(pair[1] as usize));
        let edges = self.entities_among(1, marked().map(|pair| &pair[0]), |_| true).into_iter().map(|(_, ends)| ends);
        let [points, curves] = &mut self.marked.by_dimension;
        let labels = name_sets(&sets, is_marked, &mut [points, curves]);
        points.extend(marked().map(|&[vertex, set]| Element::new(Shape::Point, [vertex], labels[set as usize][0], 0)));
        for ends in BTreeSet::from_iter(edges) {
            let labels = all.common(&ends).filter_map(|set| labels[set].get(1));
            curves.extend(labels.map(|&label| Element::new(Shape::Segment, ends, label, 0)));
        }
    }

    /// That of each of `count` sets, given the `outer` facets at their vertices.
    fn extents(&self, count: usize, all: &Memberships, outer: &[Element]) -> Vec<Extent> {
        let mut on_faces = HashSet::new();
        for vertices in outer.iter().map(Element::vertices) {
            on_faces
                .extend(all.common(vertices).flat_map(|set| vertices.iter().map(move |&vertex| [vertex, set as u32])));
        }
        let in_cell = |cell| all.common(self.cells.vertices(cell));
        let add = |mut sets: BTreeSet<_>, cell| {
            sets.extend(in_cell(cell));
            sets
        };
        let with_cells: BTreeSet<_> = indices(self.cells.len()).fold(BTreeSet::new, add).flatten_iter().collect();
        let mut extents = vec![Extent::Other; count];
        all.pairs.iter().for_each(|pair| extents[pair[1] as usize] = Extent::OuterFaces);
        for set in all.pairs.iter().filter(|&pair| !on_faces.contains(pair)).map(|pair| pair[1] as usize) {
            extents[set] = if with_cells.contains(&set) { Extent::Other } else { Extent::PointsAndCurves };
        }
        extents
    }
}

/// Gives each chosen set one tag in all the `lists`: its own if that is free. Returns its label in each.
fn name_sets(sets: &[NodeSet], is_chosen: impl Fn(usize) -> bool, lists: &mut [&mut Elements]) -> Vec<Vec<Label>> {
    let mut taken = HashSet::<i32>::from_iter(lists.iter().flat_map(|list| list.groups.tags.concat()));
    let own = |(index, set): (usize, &NodeSet)| set.tag.filter(|&tag| is_chosen(index) && taken.insert(tag));
    let tags = Vec::from_iter(sets.iter().enumerate().map(own));
    let mut free = (1..i32::MAX).filter(|tag| !taken.contains(tag));
    let mut labels = vec![Vec::new(); sets.len()];
    for index in (0..sets.len()).filter(|&index| is_chosen(index)) {
        let tag = tags[index].or_else(|| free.next()).expect("there are fewer groups than tags");
        for list in lists.iter_mut() {
            sets[index].names.iter().for_each(|name| list.groups.name(name, tag));
            labels[index].push(list.groups.label(&[tag]));
        }
    }
    labels
}
