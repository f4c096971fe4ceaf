//! Groups of points, and of curves in a solid mesh. A *mark* is a vertex or an edge of a cell that lies in one.

use std::collections::{BTreeSet, HashMap};

use halogrid_cell::{Element, Elements, Groups, Label, Shape, sorted_key};
use halogrid_comm::{Result, ensure_input};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::buckets::indices;
use crate::draft::{Draft, merge_repeats};
use crate::{Boundary, Mesh};

/// A vertex, an edge or a face, as one of its cells sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CellEntity {
    /// The cell's slot.
    pub cell: u32,
    /// From 0 for a vertex.
    pub dimension: u8,
    /// Its place among the cell's [`Shape::entities`] of that dimension.
    pub index: u8,
}

impl CellEntity {
    fn corners(self, shape: Shape) -> &'static [u8] {
        shape.entities(self.dimension.into())[usize::from(self.index)]
    }
}

/// The marks of an unrefined mesh.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Marks {
    /// Those of the points and those of the curves.
    groups: [Groups; 2],
    /// For each of the two, the labels of the file's elements that no cell has.
    strays: [BTreeSet<Label>; 2],
    /// Ordered by cell.
    list: Vec<(CellEntity, Label)>,
}

/// The same in a draft.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct MarkedElements {
    /// The points and the segments.
    pub(crate) by_dimension: [Elements; 2],
    strays: [BTreeSet<Label>; 2],
}

impl MarkedElements {
    /// Those of the elements that are in a group.
    pub(crate) fn new(mut by_dimension: [Elements; 2]) -> Self {
        for elements in &mut by_dimension {
            let is_tagged = |&index: &u32| elements.groups.lowest_tag(elements.labels[index as usize]) > 0;
            elements.select(&Vec::from_iter((0..elements.len() as u32).filter(is_tagged)));
        }
        Self { by_dimension, strays: Default::default() }
    }
}

impl Marks {
    /// Those of a part that holds these cells of the whole mesh.
    pub(crate) fn of_part(&self, cells: &[u32]) -> Self {
        let of_cell = |slot: usize| {
            let own = self.list[self.list.partition_point(|mark| mark.0.cell < cells[slot])..].iter();
            let own = own.take_while(move |mark| mark.0.cell == cells[slot]);
            own.map(move |&(entity, label)| (CellEntity { cell: slot as u32, ..entity }, label))
        };
        let list =
            if self.list.is_empty() { Vec::new() } else { indices(cells.len()).flat_map_iter(of_cell).collect() };
        Self { groups: self.groups.clone(), strays: self.strays.clone(), list }
    }

    /// The elements that they stand for, among these `cells`.
    pub(crate) fn elements(&self, cells: &Elements) -> MarkedElements {
        let mut by_dimension = self.groups.clone().map(|groups| Elements { groups, ..Elements::default() });
        for &(entity, label) in &self.list {
            let (cell, d) = (cells.get(entity.cell as usize), usize::from(entity.dimension));
            by_dimension[d].push(Element::new(Shape::ALL[d], cell.select(entity.corners(cell.shape)), label, 0));
        }
        for elements in &mut by_dimension {
            merge_repeats(elements);
        }
        MarkedElements { by_dimension, strays: self.strays.clone() }
    }

    /// The labels of the points and of the curves in a group. A tag is a curve's if any has it.
    fn labels(&self, group: &Boundary) -> [BTreeSet<Label>; 2] {
        match group {
            Boundary::Named(name) => {
                self.groups.each_ref().map(|groups| groups.labels_with(groups.names.get(name).into_iter().flatten()))
            }
            Boundary::Tag(tag) => match self.groups.each_ref().map(|groups| groups.labels_with([tag])) {
                [_, curves] if !curves.is_empty() && !self.is_one_group(*tag) => [BTreeSet::new(), curves],
                labels => labels,
            },
            Boundary::All | Boundary::OuterExcept(_) => Default::default(),
        }
    }

    /// Whether the points and the curves with this tag have one name, as those of a set of nodes do.
    fn is_one_group(&self, tag: i32) -> bool {
        let [points, curves] = &self.groups;
        points
            .named_tags()
            .any(|(name, own)| own == tag && curves.names.get(name).is_some_and(|tags| tags.contains(&tag)))
    }
}

impl Draft {
    /// Finds the marked elements in the cells.
    pub(crate) fn take_marks(&mut self) -> Marks {
        let MarkedElements { by_dimension, strays } = std::mem::take(&mut self.marked);
        let mut marks = Marks { strays, ..Marks::default() };
        for (d, mut elements) in by_dimension.into_iter().enumerate() {
            merge_repeats(&mut elements);
            let mut labels = HashMap::<[u32; 2], _>::from_iter(elements.iter().map(|own| (own.key(), own.label)));
            let found = self.entities_among(d, labels.keys().flatten(), |key| labels.contains_key(key));
            marks.list.extend(found.iter().map(|(entity, key)| (*entity, labels[key])));
            for (_, key) in &found {
                labels.remove(key);
            }
            marks.strays[d].extend(labels.into_values());
            marks.groups[d] = elements.groups;
        }
        marks.list.sort_unstable();
        marks
    }

    /// The cells' entities of dimension `d` that have only these `vertices` and whose key `is_wanted`.
    pub(crate) fn entities_among<'a>(
        &self,
        d: usize,
        vertices: impl Iterator<Item = &'a u32>,
        is_wanted: impl Fn(&[u32; 2]) -> bool + Sync,
    ) -> Vec<(CellEntity, [u32; 2])> {
        let mut vertices = vertices.filter(|&&vertex| vertex != u32::MAX).peekable();
        if vertices.peek().is_none() {
            return Vec::new();
        }
        let mut is_listed = vec![false; self.points.len()];
        vertices.for_each(|&vertex| is_listed[vertex as usize] = true);
        let (is_listed, is_wanted) = (&is_listed, &is_wanted);
        let of_cell = |cell: usize| {
            let row = self.cells.vertices(cell);
            (0..).zip(self.cells.shapes[cell].entities(d)).filter_map(move |(index, corners)| {
                let ends = corners.iter().map(|&corner| row[usize::from(corner)]);
                let key =
                    ends.clone().all(|end| is_listed[end as usize]).then(|| sorted_key(ends)).filter(is_wanted)?;
                Some((CellEntity { cell: cell as u32, dimension: d as u8, index }, key))
            })
        };
        let touches = |&cell: &usize| self.cells.vertices(cell).iter().any(|&vertex| is_listed[vertex as usize]);
        indices(self.cells.len()).filter(touches).flat_map_iter(of_cell).collect()
    }

    /// After a refinement, replaces the marked segments by those of them and of their halves that cells have.
    pub(crate) fn halve_marked_segments(&mut self) {
        let mut segments = self.marked.by_dimension[1].take();
        for whole in segments.clone() {
            if let Some(&middle) = self.midpoints.get(&whole.key()) {
                let half = |&end: &u32| Element::new(Shape::Segment, [end, middle], whole.label, 0);
                segments.extend(whole.vertices().iter().map(half));
            }
        }
        let edges = self.entities_among(1, segments.iter().flat_map(Element::vertices), |_| true);
        let edges = BTreeSet::from_iter(edges.into_iter().map(|(_, key)| key));
        self.marked.by_dimension[1].extend(segments.into_iter().filter(|segment| edges.contains(&segment.key())));
    }
}

/// Named points and curves on this rank.
impl Mesh {
    /// Whether this is the name or the tag of no boundary, but of points, or of curves in a solid mesh.
    pub fn is_point_or_curve(&self, group: &Boundary) -> bool {
        let file = self.unrefined();
        let is_boundary = match group {
            Boundary::Named(name) => file.facet_groups.names.contains_key(name),
            Boundary::Tag(tag) => file.facet_groups.labels_by_tag().contains_key(tag),
            Boundary::All | Boundary::OuterExcept(_) => true,
        };
        !is_boundary && file.marks.labels(group).iter().any(|labels| !labels.is_empty())
    }

    /// The facets of a boundary, or the edges and the vertices of a group of curves or points. Each comes once for each
    /// of its local cells, ordered by cell. An edge's ends are not listed apart.
    pub fn boundary_entities(&self, group: &Boundary) -> Result<Vec<CellEntity>> {
        if !self.is_point_or_curve(group) {
            let dimension = self.dimension() as u8 - 1;
            let sides = self.boundary_sides(group)?.into_iter();
            return Ok(sides.map(|(cell, index, _)| CellEntity { cell, dimension, index }).collect());
        }
        let marks = &self.unrefined().marks;
        let labels = marks.labels(group);
        for (d, kind) in ["point", "curve"].into_iter().enumerate() {
            ensure_input!(
                labels[d].is_disjoint(&marks.strays[d]),
                "the {kind} {} is not part of the cells; embed it (in Gmsh, with `In Volume` or `In Surface`)",
                group.quoted()
            );
        }
        let chosen = marks.list.iter().filter(|(entity, label)| labels[usize::from(entity.dimension)].contains(label));
        Ok(self.pieces_of(chosen.map(|&(entity, _)| entity).collect()))
    }

    /// The entities of this mesh's cells that lie in the `unrefined` ones of the same dimension.
    fn pieces_of(&self, unrefined: Vec<CellEntity>) -> Vec<CellEntity> {
        let Some(coarser) = self.coarser() else { return unrefined };
        let wholes = coarser.pieces_of(unrefined);
        let of_cell = |cell: usize| {
            let (shape, (parent, embedding)) = (self.shape(cell), self.parent(cell));
            let own = wholes[wholes.partition_point(|whole| whole.cell < parent)..].iter();
            own.take_while(move |whole| whole.cell == parent).flat_map(move |&whole| {
                // A point lies in an entity if the vertex functions of that entity sum to one there.
                let parent = coarser.shape(parent as usize);
                let lies_in_whole = move |&corner: &u8| {
                    let weight = |&end: &u8| parent.vertex_function(end.into(), embedding[usize::from(corner)]).0;
                    whole.corners(parent).iter().map(weight).sum::<f64>() > 0.99
                };
                let all = (0..shape.entities(whole.dimension.into()).len() as u8).map(move |index| CellEntity {
                    cell: cell as u32,
                    index,
                    ..whole
                });
                all.filter(move |entity| entity.corners(shape).iter().all(lies_in_whole))
            })
        };
        indices(self.cells().slots()).flat_map_iter(of_cell).collect()
    }
}
