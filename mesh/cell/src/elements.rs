//! Lists of elements, as flat arrays.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::arrays::{GRAIN, append, gather, tabulate};
use crate::{Curve, Element, Geometry, Groups, Label, Shape};

/// A row of slots for each cell. Rows are as long as the mesh's largest shape needs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Connectivity {
    /// The length of a row.
    pub stride: usize,
    /// Row after row. What a cell does not need of its row has no meaning.
    pub slots: Vec<u32>,
}

impl Connectivity {
    /// The entities of dimension `d` of a cell with this `shape`.
    #[inline]
    pub fn row(&self, cell: usize, shape: Shape, d: usize) -> &[u32] {
        &self.slots[cell * self.stride..][..shape.entities(d).len()]
    }

    /// The whole rows, to be changed.
    pub fn rows_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [u32]> {
        self.slots.par_chunks_mut(self.stride.max(1)).with_min_len(GRAIN)
    }

    /// The rows of these `cells`.
    pub fn gather(&self, cells: &[u32]) -> Self {
        let stride = self.stride;
        // A copy of fixed length is an instruction or two, so that many rows are on their way from memory at once.
        match stride {
            4 => return Self { stride, slots: gather(self.slots.as_chunks::<4>().0, cells).into_flattened() },
            8 => return Self { stride, slots: gather(self.slots.as_chunks::<8>().0, cells).into_flattened() },
            _ => {}
        }
        let mut gathered = Self { stride, slots: tabulate(cells.len() * stride, |_| 0) };
        gathered.rows_mut().zip(cells).for_each(|(row, &cell)| {
            row.copy_from_slice(&self.slots[cell as usize * stride..][..stride]);
        });
        gathered
    }

    /// Makes the rows at least this long.
    fn widen(&mut self, stride: usize) {
        if stride > self.stride {
            let rows = self.slots.len().checked_div(self.stride).unwrap_or(0);
            let old = std::mem::replace(self, Self { stride, slots: tabulate(rows * stride, |_| 0) });
            self.rows_mut().enumerate().for_each(|(cell, row)| {
                row[..old.stride].copy_from_slice(&old.slots[cell * old.stride..][..old.stride]);
            });
        }
    }
}

/// The elements of one dimension, with an array for each field of [`Element`].
#[derive(Default, Serialize, Deserialize)]
pub struct Elements {
    /// Their reference cells.
    pub shapes: Vec<Shape>,
    /// The indices of their vertices.
    pub connectivity: Connectivity,
    /// Their sets of tags.
    pub labels: Vec<Label>,
    /// What the file and our messages call them.
    pub numbers: Vec<u64>,
    /// Their maps. It may be empty if none has one.
    pub curves: Vec<Option<Box<Curve>>>,
    /// What their labels stand for.
    pub groups: Groups,
}

impl Elements {
    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.shapes.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.shapes.is_empty()
    }

    /// The vertices of one.
    #[inline]
    pub fn vertices(&self, index: usize) -> &[u32] {
        self.connectivity.row(index, self.shapes[index], 0)
    }

    /// The map of one, unless the points of its vertices determine it.
    #[inline]
    pub fn curve(&self, index: usize) -> Option<&Curve> {
        self.curves.get(index)?.as_deref()
    }

    /// Where one lies, given the positions of all vertices.
    #[inline(always)]
    pub fn geometry(&self, index: usize, points: &[[f64; 3]]) -> Geometry<'_> {
        Geometry::new(self.shapes[index], self.curve(index).map(Curve::whole), points, self.vertices(index))
    }

    /// A copy of one.
    pub fn get(&self, index: usize) -> Element {
        let vertices = self.vertices(index).iter().copied();
        let mut element = Element::new(self.shapes[index], vertices, self.labels[index], self.numbers[index]);
        element.curve = self.curves.get(index).cloned().flatten();
        element
    }

    /// A copy of each.
    pub fn iter(&self) -> impl Iterator<Item = Element> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Removes all, and returns them. The groups stay.
    pub fn take(&mut self) -> Vec<Element> {
        let taken = self.iter().collect();
        self.select(&[]);
        taken
    }

    /// Adds one at the end.
    #[inline(always)]
    pub fn push(&mut self, element: Element) {
        if element.vertices().len() > self.connectivity.stride {
            self.connectivity.widen(element.vertices().len());
        }
        element.corners[..self.connectivity.stride].iter().for_each(|&vertex| self.connectivity.slots.push(vertex));
        if element.curve.is_some() || !self.curves.is_empty() {
            self.curves.resize(self.len(), None);
            self.curves.push(element.curve);
        }
        self.shapes.push(element.shape);
        self.labels.push(element.label);
        self.numbers.push(element.number);
    }

    /// The same for a straight one, and faster.
    #[inline(always)]
    pub fn push_straight(&mut self, shape: Shape, vertices: &[u32], label: Label, number: u64) {
        if vertices.len() != self.connectivity.stride || !self.curves.is_empty() {
            return self.push(Element::new(shape, vertices.iter().copied(), label, number));
        }
        self.connectivity.slots.extend(vertices.iter().copied());
        self.shapes.push(shape);
        self.labels.push(label);
        self.numbers.push(number);
    }

    /// Adds the elements of all `pieces` with their tags, and expects `more` to follow.
    pub fn append(&mut self, mut pieces: Vec<Self>, more: usize) {
        let stride = pieces.iter().map(|piece| piece.connectivity.stride).fold(self.connectivity.stride, usize::max);
        self.connectivity.widen(stride);
        let labels_of = |piece: &Self| Vec::from_iter(piece.groups.tags.iter().map(|tags| self.groups.label(tags)));
        let labels = Vec::from_iter(pieces.iter().map(labels_of));
        pieces.par_iter_mut().zip(labels).for_each(|(piece, labels)| {
            piece.connectivity.widen(stride);
            piece.labels.iter_mut().for_each(|label| *label = labels[*label as usize]);
        });
        if !self.curves.is_empty() || pieces.iter().any(|piece| !piece.curves.is_empty()) {
            self.curves.resize(self.len(), None);
            for piece in &mut pieces {
                piece.curves.resize(piece.len(), None);
                self.curves.append(&mut piece.curves);
            }
        }
        let slots = Vec::from_iter(pieces.iter().map(|piece| &piece.connectivity.slots));
        append(&mut self.connectivity.slots, &slots, more * stride);
        append(&mut self.shapes, &Vec::from_iter(pieces.iter().map(|piece| &piece.shapes)), more);
        append(&mut self.labels, &Vec::from_iter(pieces.iter().map(|piece| &piece.labels)), more);
        append(&mut self.numbers, &Vec::from_iter(pieces.iter().map(|piece| &piece.numbers)), more);
    }

    /// Keeps those with these `indices`, which do not repeat, in this order.
    pub fn select(&mut self, indices: &[u32]) {
        self.connectivity = self.connectivity.gather(indices);
        self.numbers = gather(&self.numbers, indices);
        self.labels = gather(&self.labels, indices);
        self.shapes = gather(&self.shapes, indices);
        if !self.curves.is_empty() {
            self.curves = indices.iter().map(|&index| self.curves[index as usize].take()).collect();
        }
    }

    /// Removes those with these `indices`.
    pub fn remove(&mut self, indices: &[u32]) {
        if indices.is_empty() {
            return;
        }
        let mut is_kept = vec![true; self.len()];
        indices.iter().for_each(|&index| is_kept[index as usize] = false);
        let kept: Vec<_> = (0..self.len() as u32).into_par_iter().filter(|&index| is_kept[index as usize]).collect();
        self.select(&kept);
    }

    /// Replaces each vertex `v` by `renumbered[v]`.
    pub fn renumber(&mut self, renumbered: &[u32]) {
        self.connectivity.rows_mut().zip(&self.shapes).for_each(|(row, shape)| {
            row[..shape.vertices().len()].iter_mut().for_each(|vertex| *vertex = renumbered[*vertex as usize]);
        });
    }

    /// [Mirrors](Element::mirror) those that are `chosen`.
    pub fn mirror(&mut self, chosen: &[bool]) {
        let rows = self.connectivity.rows_mut().zip(&self.shapes).zip(chosen);
        rows.filter(|&(_, &is_chosen)| is_chosen).for_each(|((row, &shape), _)| {
            let mut element = Element::new(shape, row.iter().copied(), 0, 0);
            element.mirror();
            row.copy_from_slice(&element.corners[..row.len()]);
        });
        self.curves.par_iter_mut().zip(&self.shapes).zip(chosen).for_each(|((curve, &shape), &is_chosen)| {
            if is_chosen {
                let mut element = Element { curve: curve.take(), ..Element::new(shape, [], 0, 0) };
                element.mirror();
                *curve = element.curve;
            }
        });
    }

    /// Gives all elements the [default label](Groups::default_label) if none has a tag.
    pub fn tag_if_untagged(&mut self) {
        if self.groups.tags.iter().all(Vec::is_empty) {
            self.labels.fill(self.groups.default_label());
        }
    }
}

impl Extend<Element> for Elements {
    fn extend<I: IntoIterator<Item = Element>>(&mut self, elements: I) {
        elements.into_iter().for_each(|element| self.push(element));
    }
}
