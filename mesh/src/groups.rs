//! Tagged and named sets of cells and of facets. They may overlap.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::OnceLock;

use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::connect::sorted_key;
use crate::mesh::{Mesh, Origin};

/// A set of faces (of edges, in two dimensions).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Boundary {
    /// The faces that the file lists; all outer faces if it lists none. Interior faces count if they are
    /// in a group, and did not come from merging parts.
    All,
    /// The faces of a named group.
    Named(String),
    /// The faces with a Gmsh physical tag or an MFEM boundary attribute.
    Tag(i32),
    /// The outer faces that lie in none of these, whether or not the file lists them.
    OuterExcept(Vec<Boundary>),
}

/// A set of cells.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Region {
    /// The cells of a named group.
    Named(String),
    /// The cells with a Gmsh physical tag or an MFEM attribute.
    Tag(i32),
}

impl From<&str> for Boundary {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl From<i32> for Boundary {
    fn from(tag: i32) -> Self {
        Self::Tag(tag)
    }
}

impl From<&str> for Region {
    fn from(name: &str) -> Self {
        Self::Named(name.into())
    }
}

impl From<i32> for Region {
    fn from(tag: i32) -> Self {
        Self::Tag(tag)
    }
}

/// Stands for the set of tags that an element carries.
pub(crate) type Label = u32;

/// A facet that is outer or listed in the file, as one of its cells sees it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Side {
    pub(crate) cell: u32,
    pub(crate) facet: u8,
    pub(crate) outer: bool,
    /// Whether it is a part of its neighbour's facet, which is a side too.
    pub(crate) hangs: bool,
    /// `None` if the file leaves it out.
    pub(crate) label: Option<Label>,
}

/// The groups of one dimension.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Groups {
    /// The tags of each label, ascending.
    pub(crate) tags: Vec<Vec<i32>>,
    pub(crate) names: BTreeMap<String, BTreeSet<i32>>,
    /// The tags of the facets that were outer ones until their parts were merged.
    pub(crate) merged_tags: BTreeSet<i32>,
    #[serde(skip)]
    labels: HashMap<Vec<i32>, Label>,
    /// The labels that have each tag, from the first use until a label is added.
    #[serde(skip)]
    labels_by_tag: OnceLock<BTreeMap<i32, Vec<Label>>>,
}

impl Groups {
    /// The label of a set of tags.
    pub(crate) fn label(&mut self, tags: &[i32]) -> Label {
        if let Some(&label) = self.labels.get(tags) {
            return label;
        }
        self.labels_by_tag.take();
        let set = Vec::from_iter(BTreeSet::from_iter(tags.iter().copied()));
        *self.labels.entry(set).or_insert_with_key(|set| {
            self.tags.push(set.clone());
            self.tags.len() as Label - 1
        })
    }

    /// The label of an element that was listed once with each of `labels`.
    pub(crate) fn union(&mut self, labels: impl Iterator<Item = Label>) -> Label {
        let tags: Vec<_> = labels.flat_map(|label| self.tags[label as usize].clone()).collect();
        self.label(&tags)
    }

    /// The label for elements of a file that tags none: 1, unless that might give them a name.
    pub(crate) fn default_label(&mut self) -> Label {
        self.label(if self.names.is_empty() { &[1] } else { &[] })
    }

    pub(crate) fn name(&mut self, name: &str, tag: i32) {
        self.names.entry(name.into()).or_default().insert(tag);
    }

    pub(crate) fn labels_by_tag(&self) -> &BTreeMap<i32, Vec<Label>> {
        self.labels_by_tag.get_or_init(|| {
            let mut labels = BTreeMap::<_, Vec<_>>::new();
            for (label, tags) in (0..).zip(&self.tags) {
                tags.iter().for_each(|&tag| labels.entry(tag).or_default().push(label));
            }
            labels
        })
    }

    /// The labels that have any of `tags`.
    pub(crate) fn labels_with<'a>(&self, tags: impl IntoIterator<Item = &'a i32>) -> BTreeSet<Label> {
        tags.into_iter().filter_map(|tag| self.labels_by_tag().get(tag)).flatten().copied().collect()
    }

    /// The labels that have one of the tags of `name`.
    fn named(&self, kind: &str, name: &str) -> Result<BTreeSet<Label>> {
        let tags = self.names.get(name).ok_or_else(|| self.unknown(kind, &format!("`{name}`")))?;
        let labels = self.labels_with(tags);
        ensure_input!(
            !labels.is_empty(),
            "the mesh names a {kind} `{name}`, but no element is in it; in Gmsh, save the mesh \
             without \"Save all elements\""
        );
        Ok(labels)
    }

    /// The labels that have `tag`.
    fn tagged(&self, kind: &str, tag: i32) -> Result<BTreeSet<Label>> {
        let labels = self.labels_with([&tag]);
        if labels.is_empty() { Err(self.unknown(kind, &tag.to_string())) } else { Ok(labels) }
    }

    fn unknown(&self, kind: &str, asked: &str) -> Error {
        let names = self.names.keys().map(|name| format!("`{name}`"));
        let known: Vec<_> = names.chain(self.labels_by_tag().keys().map(i32::to_string)).collect();
        Error::Input(format!("the mesh has no {kind} {asked}; use one of its names or tags: {}", known.join(", ")))
    }
}

#[doc(hidden)]
impl Mesh {
    /// The facets of local cells that lie on `boundary`, as (cell, local facet), ordered by cell.
    /// An interior facet comes once, with the first of its cells or with its master.
    pub fn boundary_facets(&self, boundary: &Boundary) -> Result<Vec<(u32, u8)>> {
        let mut seen = HashSet::new();
        let sides = self.sides_on(boundary)?;
        let sides =
            sides.filter(|side| side.outer || !side.hangs && seen.insert(sorted_key::<4>(self.side_vertices(side))));
        Ok(sides.map(|side| (side.cell, side.facet)).collect())
    }

    /// The same as (cell, local facet, whether it is outer), with an interior facet once for each
    /// of its local cells.
    pub fn boundary_sides(&self, boundary: &Boundary) -> Result<Vec<(u32, u8, bool)>> {
        Ok(self.sides_on(boundary)?.map(|side| (side.cell, side.facet, side.outer)).collect())
    }

    /// How many outer facets [`Boundary::All`] leaves out, on all ranks. Collective.
    pub fn unlisted_outer_facets(&self) -> Result<u64> {
        let unlisted = self.owned_sides().iter().filter(|side| side.label.is_none());
        self.comm().all_reduce(unlisted.count() as u64, |a, b| a + b)
    }

    /// The outer or listed facets of owned cells, as (cell, local facet, its lowest tag or 0).
    pub fn tagged_sides(&self) -> impl Iterator<Item = (usize, usize, i32)> {
        let tag = |side: &Side| self.file().facet_groups.tags[side.label? as usize].first().copied();
        self.owned_sides().iter().map(move |side| (side.cell as usize, side.facet.into(), tag(side).unwrap_or(0)))
    }

    /// The lowest tag of a cell, or 0 if it has none.
    pub fn material(&self, cell: usize) -> i32 {
        let tags = &self.file().cell_groups.tags[self.label(cell) as usize];
        tags.first().copied().unwrap_or(0)
    }

    /// For each local cell, whether it lies in `region`.
    pub fn cells_of(&self, region: impl Into<Region>) -> Result<Vec<bool>> {
        let regions = self.last_regions([&region.into()])?;
        Ok(regions.iter().map(Option::is_some).collect())
    }

    /// For each local cell, the index of the last of `regions` in which it lies. The cells are
    /// visited once, however many regions there are.
    pub fn last_regions<'a>(&self, regions: impl IntoIterator<Item = &'a Region>) -> Result<Vec<Option<u32>>> {
        let groups = &self.file().cell_groups;
        let mut last_of_label = vec![None; groups.tags.len()];
        for (index, region) in (0..).zip(regions) {
            let labels = match region {
                Region::Named(name) => groups.named("region", name)?,
                Region::Tag(tag) => groups.tagged("region", *tag)?,
            };
            labels.into_iter().for_each(|label| last_of_label[label as usize] = Some(index));
        }
        let cells = (0..self.cells().slots()).into_par_iter();
        Ok(cells.map(|cell| last_of_label[self.label(cell) as usize]).collect())
    }
}

impl Mesh {
    fn sides_on(&self, boundary: &Boundary) -> Result<impl Iterator<Item = &Side>> {
        Ok(self.side_indices(boundary)?.into_iter().map(|index| &self.0.sides[index]))
    }

    /// The sides that lie on `boundary`, ascending. A group takes time in proportion to its own size.
    fn side_indices(&self, boundary: &Boundary) -> Result<Vec<usize>> {
        let (groups, sides) = (&self.file().facet_groups, &self.0.sides);
        let labels = match boundary {
            Boundary::All => {
                let merged = groups.labels_with(&groups.merged_tags);
                (0..groups.tags.len() as Label).filter(|label| !merged.contains(label)).collect()
            }
            Boundary::Named(name) => groups.named("boundary", name)?,
            Boundary::Tag(tag) => groups.tagged("boundary", *tag)?,
            Boundary::OuterExcept(others) => {
                let mut is_left = Vec::from_iter(sides.iter().map(|side| side.outer));
                for other in others {
                    self.side_indices(other)?.into_iter().for_each(|index| is_left[index] = false);
                }
                return Ok((0..sides.len()).filter(|&index| is_left[index]).collect());
            }
        };
        let by_label = self.sides_by_label();
        let mut indices = Vec::from_iter(labels.iter().flat_map(|&label| &by_label[label as usize]).copied());
        indices.sort();
        Ok(indices)
    }

    fn sides_by_label(&self) -> &[Vec<usize>] {
        self.0.sides_by_label.get_or_init(|| {
            let mut by_label = vec![Vec::new(); self.file().facet_groups.tags.len()];
            for (index, side) in self.0.sides.iter().enumerate() {
                if let Some(label) = side.label {
                    by_label[label as usize].push(index);
                }
            }
            by_label
        })
    }

    pub(crate) fn label(&self, cell: usize) -> Label {
        match &self.0.origin {
            Origin::File(file) => file.labels[cell],
            Origin::Refinement { coarser, parents, .. } => coarser.label(parents[cell] as usize),
        }
    }

    pub(crate) fn owned_sides(&self) -> &[Side] {
        let owned = self.cells().layout().owned_len();
        &self.0.sides[..self.0.sides.partition_point(|side| (side.cell as usize) < owned)]
    }

    pub(crate) fn side_shape(&self, side: &Side) -> crate::Shape {
        self.shape(side.cell as usize).entity_shape(self.dimension() - 1, side.facet.into())
    }

    pub(crate) fn side_vertices(&self, side: &Side) -> impl Iterator<Item = u32> {
        let cell = side.cell as usize;
        let corners = self.shape(cell).entities(self.dimension() - 1)[usize::from(side.facet)];
        corners.iter().map(move |&corner| self.cell_entities(cell, 0)[usize::from(corner)])
    }
}
