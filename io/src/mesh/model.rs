//! A mesh as finite element programs see it: nodes, one list of elements of any dimension, and sets of both.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use halogrid_cell::arrays::GRAIN;
use halogrid_cell::{Element, Elements, Label, Shape};
use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;

use super::ids::Ids;
use super::node_order::{self, NO_NODE};
use super::{DataArray, Listing, NodeSet, name_where_used};

/// So many runs of elements for each thread are made before they are joined.
const RUNS_PER_THREAD: usize = 16;

/// The tag of an element that has none.
pub(super) const NO_TAG: i32 = i32::MIN;

#[derive(Default)]
pub(super) struct Model {
    pub(super) points: Vec<[f64; 3]>,
    /// Their nodes are indices of `points`, or [`NO_NODE`].
    pub(super) elements: ElementList,
    /// The names of the elements' own tags.
    pub(super) tag_names: BTreeMap<i32, String>,
    /// Those without a tag get the lowest free ones, in this order.
    pub(super) sets: Vec<Set>,
    pub(super) node_sets: Vec<NodeSet>,
    /// With an item for each element.
    pub(super) element_arrays: Vec<DataArray>,
    pub(super) point_arrays: Vec<DataArray>,
    /// The file's types of elements that are no cells, such as springs.
    pub(super) left_out: BTreeSet<String>,
}

/// Elements with all their nodes.
#[derive(Clone, Default)]
pub(super) struct ElementList {
    pub(super) shapes: Vec<Shape>,
    /// Where each ends in `nodes`.
    ends: Vec<usize>,
    pub(super) nodes: Vec<u32>,
    /// What the file and our messages call them.
    pub(super) numbers: Vec<u64>,
    pub(super) tags: Vec<i32>,
}

/// A group of elements and of their facets.
pub(super) struct Set {
    pub(super) names: Vec<String>,
    /// It gets another one if this is taken.
    pub(super) tag: Option<i32>,
    /// Each with the index of its element.
    pub(super) members: Vec<(u32, Member)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Member {
    Whole,
    /// By its place among the [`Shape::entities`].
    Facet(u8),
    /// The facets that no other element has.
    FreeFacets,
}

impl ElementList {
    pub(super) fn len(&self) -> usize {
        self.shapes.len()
    }

    #[inline]
    pub(super) fn push(&mut self, shape: Shape, nodes: impl IntoIterator<Item = u32>, number: u64, tag: i32) {
        self.nodes.extend(nodes);
        self.ends.push(self.nodes.len());
        self.shapes.push(shape);
        self.numbers.push(number);
        self.tags.push(tag);
    }

    pub(super) fn append(&mut self, mut other: Self) {
        if self.shapes.is_empty() {
            *self = other;
            return;
        }
        self.ends.extend(other.ends.iter().map(|end| end + self.nodes.len()));
        self.nodes.append(&mut other.nodes);
        self.shapes.append(&mut other.shapes);
        self.numbers.append(&mut other.numbers);
        self.tags.append(&mut other.tags);
    }

    #[inline]
    pub(super) fn nodes(&self, index: usize) -> &[u32] {
        &self.nodes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    /// Replaces the id of each node by `first` plus its index among the `ids`. An id of 0 may stand for no node.
    pub(super) fn look_up_nodes(&mut self, ids: &Ids, first: u32) -> Result<()> {
        let look_up_run = |(run, nodes): (usize, &mut [u32])| {
            for (place, node) in nodes.iter_mut().enumerate() {
                match ids.index((*node).into()) {
                    Some(index) => *node = first + index,
                    None if *node == 0 => *node = NO_NODE,
                    None => return Some(run * GRAIN + place),
                }
            }
            None
        };
        if let Some(place) = self.nodes.par_chunks_mut(GRAIN).enumerate().find_map_first(look_up_run) {
            let (number, id) = (self.numbers[self.ends.partition_point(|&end| end <= place)], self.nodes[place]);
            return Err(Error::Input(format!("element {number} uses node {id}, which the file lacks; add that")));
        }
        Ok(())
    }
}

/// The index of the node that a file calls `number`, counting from `first`. The model refuses it if there is none.
pub(super) fn node_index(number: f64, first: f64) -> u32 {
    let index = (number - first) as u32;
    if f64::from(index) == number - first && index != NO_NODE { index } else { NO_NODE - 1 }
}

impl Model {
    /// Elements one dimension below the highest are the boundary. Warnings begin with `name`.
    pub(super) fn into_listing(mut self, name: &str) -> Result<Listing> {
        self.check(name)?;
        self.resolve_free_facets()?;
        let (tags, mut by_dimension) = (self.tags_of_sets()?, <[Elements; 4]>::default());
        let mut memberships = Vec::with_capacity(self.sets.iter().map(|set| set.members.len()).sum());
        for (set, tags) in self.sets.iter().zip(&tags) {
            let whole = set.members.iter().filter(|member| member.1 == Member::Whole);
            memberships.extend(whole.map(|&member| (member.0, tags[self.dimension_of(member)])));
        }
        if !memberships.is_sorted() {
            memberships.par_sort();
        }

        let mut left = [0; 4];
        self.elements.shapes.iter().for_each(|shape| left[shape.dimension()] += 1);
        let firsts = Vec::from_iter((0..self.elements.len()).step_by(GRAIN));
        for firsts in firsts.chunks(RUNS_PER_THREAD * rayon::current_num_threads()) {
            let pieces: Vec<_> = firsts.par_iter().map(|&first| self.piece(first, &memberships)).collect();
            let mut pieces = pieces.into_iter().collect::<Result<Vec<_>>>()?;
            for (d, elements) in by_dimension.iter_mut().enumerate() {
                let pieces = Vec::from_iter(pieces.iter_mut().map(|piece| std::mem::take(&mut piece[d])));
                left[d] -= pieces.iter().map(Elements::len).sum::<usize>();
                elements.append(pieces, left[d]);
            }
        }
        self.tag_names.iter().for_each(|(&tag, name)| name_where_used(&mut by_dimension, name, tag));
        for (set, tags) in self.sets.iter().zip(&tags) {
            self.add_set(set, tags, &mut by_dimension)?;
        }

        let mut listing = Listing::of_highest_dimension(self.points, by_dimension);
        if !self.element_arrays.is_empty() {
            let dimension = listing.cells.shapes.first().map(|shape| shape.dimension());
            let is_cell = |&index: &usize| Some(self.elements.shapes[index].dimension()) == dimension;
            let cells = Vec::from_iter((0..self.elements.len()).filter(is_cell));
            let of_cells = |array: DataArray| array.gather(cells.len(), |cell| cells[cell]);
            listing.cell_arrays = self.element_arrays.into_iter().map(of_cells).collect();
        }
        Ok(Listing { node_sets: self.node_sets, point_arrays: self.point_arrays, ..listing })
    }

    fn check(&self, name: &str) -> Result<()> {
        if let Some(point) = self.points.iter().find(|point| !point.iter().all(|x| x.is_finite())) {
            return Err(Error::Input(format!("a node lies at {point:?}, which is not finite; correct it")));
        }
        for NodeSet { names, points, .. } in &self.node_sets {
            let (name, count) = (names.join(", "), self.points.len());
            let is_sound = points.iter().all(|&point| (point as usize) < count);
            ensure_input!(is_sound, "the set `{name}` has a node beyond the {count} there are; save the file again");
        }
        if !self.left_out.is_empty() {
            let types = Vec::from_iter(self.left_out.iter().map(String::as_str)).join(", ");
            ensure_input!(
                self.elements.len() > 0,
                "it has only elements of the types {types}, which are no cells; give solids, shells or beams"
            );
            tracing::warn!("{name}: the elements of the types {types} are left out, as they are no cells");
        }
        Ok(())
    }

    #[inline]
    fn element(&self, index: usize, label: Label) -> Result<Element> {
        let (nodes, count) = (self.elements.nodes(index), self.points.len());
        let (shape, number) = (self.elements.shapes[index], self.elements.numbers[index]);
        ensure_input!(
            nodes.iter().all(|&node| (node as usize) < count || node == NO_NODE),
            "element {number} uses a node beyond the {count} there are; save the file again"
        );
        node_order::element(shape, nodes, &self.points, label, number).ok_or_else(|| {
            let given = nodes.iter().filter(|&&node| node != NO_NODE).count();
            Error::Input(format!("element {number}, a {shape}, has {given} nodes; give a linear or a quadratic one"))
        })
    }

    /// A run of elements by dimension, with their own tags and those in `memberships`.
    fn piece(&self, first: usize, memberships: &[(u32, i32)]) -> Result<[Elements; 4]> {
        let mut rest = &memberships[memberships.partition_point(|member| (member.0 as usize) < first)..];
        let (mut piece, mut label) = (<[Elements; 4]>::default(), 0);
        let (mut last, mut last_sets) = (None, &memberships[..0]);
        for index in first..self.elements.len().min(first + GRAIN) {
            let (d, tag) = (self.elements.shapes[index].dimension(), self.elements.tags[index]);
            let own;
            (own, rest) = rest.split_at(rest.iter().take_while(|member| member.0 as usize == index).count());
            if last != Some((d, tag)) || !own.iter().map(|set| set.1).eq(last_sets.iter().map(|set| set.1)) {
                let tags = own.iter().map(|member| member.1).chain((tag != NO_TAG).then_some(tag));
                (label, last, last_sets) = (piece[d].groups.label(&Vec::from_iter(tags)), Some((d, tag)), own);
            }
            let (shape, nodes) = (self.elements.shapes[index], self.elements.nodes(index));
            if node_order::is_plain(shape, nodes, self.points.len()) {
                piece[d].push_straight(shape, nodes, label, self.elements.numbers[index]);
            } else {
                piece[d].push(node_order::collapsed(self.element(index, label)?));
            }
        }
        Ok(piece)
    }

    fn dimension_of(&self, (element, member): (u32, Member)) -> usize {
        self.elements.shapes[element as usize].dimension() - usize::from(member != Member::Whole)
    }

    /// For each set, its tag in each dimension, or [`NO_TAG`] if it has no members there.
    fn tags_of_sets(&self) -> Result<Vec<[i32; 4]>> {
        let own = self.elements.shapes.iter().map(|shape| shape.dimension()).zip(self.elements.tags.iter().copied());
        let mut taken = if self.sets.is_empty() { HashSet::new() } else { own.filter(|own| own.1 != NO_TAG).collect() };
        let (mut tags, mut wanting) = (vec![[NO_TAG; 4]; self.sets.len()], Vec::new());
        for (index, set) in self.sets.iter().enumerate() {
            let mut is_present = [false; 4];
            set.members.iter().for_each(|&member| is_present[self.dimension_of(member)] = true);
            for d in (0..4).filter(|&d| is_present[d]) {
                match set.tag.filter(|&tag| tag != NO_TAG && taken.insert((d, tag))) {
                    Some(tag) => tags[index][d] = tag,
                    None => wanting.push((index, d)),
                }
            }
        }
        let mut free = [0, 1, 2, 3].map(|_| 1..=i32::MAX);
        for (index, d) in wanting {
            let tag = free[d].find(|&tag| !taken.contains(&(d, tag)));
            tags[index][d] = tag.ok_or_else(|| Error::Input("there are more sets than tags; join some".into()))?;
        }
        Ok(tags)
    }

    /// Names a set's tags, and lists its facets.
    fn add_set(&self, set: &Set, tags: &[i32; 4], by_dimension: &mut [Elements; 4]) -> Result<()> {
        for (elements, &tag) in by_dimension.iter_mut().zip(tags).filter(|&(_, &tag)| tag != NO_TAG) {
            set.names.iter().for_each(|name| elements.groups.name(name, tag));
        }
        for &(index, member) in &set.members {
            let Member::Facet(facet) = member else { continue };
            let (element, d) = (self.element(index as usize, 0)?, self.dimension_of((index, member)));
            let facet = element.facet(facet.into(), by_dimension[d].groups.label(&[tags[d]]), element.number);
            let facet = node_order::collapsed(facet);
            // Of a collapsed element's facets, some have no area.
            if !facet.key::<4>()[..facet.vertices().len()].windows(2).any(|pair| pair[0] == pair[1]) {
                by_dimension[d].push(facet);
            }
        }
        Ok(())
    }

    /// Replaces each [`Member::FreeFacets`] by those facets.
    fn resolve_free_facets(&mut self) -> Result<()> {
        if !self.sets.iter().flat_map(|set| &set.members).any(|member| member.1 == Member::FreeFacets) {
            return Ok(());
        }
        let mut uses = Vec::new();
        for index in 0..self.elements.len() {
            let element = self.element(index, 0)?;
            let count = element.shape.dimension().checked_sub(1).map_or(0, |d| element.shape.entities(d).len());
            let key = |facet| node_order::collapsed(element.facet(facet, 0, 0)).key::<4>();
            uses.extend((0..count).map(|facet| (key(facet), index as u32, facet as u8)));
        }
        uses.par_sort_unstable();
        let lone = uses.chunk_by(|a, b| a.0 == b.0).filter(|same| same.len() == 1);
        let free = BTreeSet::from_iter(lone.map(|same| (same[0].1, same[0].2)));
        for set in &mut self.sets {
            let asking = Vec::from_iter(set.members.extract_if(.., |member| member.1 == Member::FreeFacets));
            let facets = asking.iter().flat_map(|&(element, _)| free.range((element, 0)..=(element, u8::MAX)));
            set.members.extend(facets.map(|&(element, facet)| (element, Member::Facet(facet))));
        }
        Ok(())
    }
}
