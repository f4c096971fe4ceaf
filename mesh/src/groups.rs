//! Tagged and named sets of cells and of facets. They may overlap.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use halogrid_cell::arrays::{GRAIN, gather, tabulate};
use halogrid_cell::{Groups, Label, sorted_key};
use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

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

impl Boundary {
    /// A name or a tag, as messages show it.
    pub(crate) fn quoted(&self) -> String {
        match self {
            Self::Named(name) => format!("`{name}`"),
            Self::Tag(tag) => tag.to_string(),
            other => format!("{other:?}"),
        }
    }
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

/// The labels that have one of the tags of `name`. Messages call the group a `kind`.
fn labels_named(groups: &Groups, kind: &str, name: &str) -> Result<BTreeSet<Label>> {
    let tags = groups.names.get(name).ok_or_else(|| unknown_group(groups, kind, &format!("`{name}`")))?;
    let labels = groups.labels_with(tags);
    ensure_input!(
        !labels.is_empty(),
        "the mesh names a {kind} `{name}`, but no element is in it; {}",
        if_empty(groups)
    );
    Ok(labels)
}

/// The cure for a group without members. With "Save all elements", MSH 2.2 puts no element in any group.
fn if_empty(groups: &Groups) -> &'static str {
    if groups.labels_with(groups.names.values().flatten()).is_empty() {
        "check what the groups select, and in Gmsh save the mesh without \"Save all elements\" or as version 4.1"
    } else {
        "check what the group selects"
    }
}

fn labels_tagged(groups: &Groups, kind: &str, tag: i32) -> Result<BTreeSet<Label>> {
    let labels = groups.labels_with([&tag]);
    if labels.is_empty() { Err(unknown_group(groups, kind, &tag.to_string())) } else { Ok(labels) }
}

fn unknown_group(groups: &Groups, kind: &str, asked: &str) -> Error {
    let names = groups.names.iter().filter(|(_, tags)| !groups.labels_with(*tags).is_empty());
    let names = names.map(|(name, _)| format!("`{name}`"));
    let known: Vec<_> = names.chain(groups.labels_by_tag().keys().map(i32::to_string)).collect();
    let cure = match &known[..] {
        [] => if_empty(groups).into(),
        known => format!("use one of its names or tags: {}", known.join(", ")),
    };
    Error::Input(format!("the mesh has no {kind} {asked}; {cure}"))
}

/// The tags and names of a mesh's cells.
pub fn cell_groups(mesh: &Mesh) -> &Groups {
    &mesh.unrefined().cell_groups
}

/// Which set of tags among the [`cell_groups`] a cell has.
#[inline]
pub fn cell_label(mut mesh: &Mesh, mut cell: usize) -> Label {
    loop {
        match &mesh.0.origin {
            Origin::Unrefined(file) => return file.labels[cell],
            Origin::Refinement { coarser, parents, .. } => (mesh, cell) = (coarser, parents[cell] as usize),
        }
    }
}

/// The outer or listed facets of owned cells, as (cell, local facet, its lowest tag or 0).
pub fn tagged_sides(mesh: &Mesh) -> impl Iterator<Item = (usize, usize, i32)> {
    let tag = |side: &Side| side.label.map_or(0, |label| mesh.unrefined().facet_groups.lowest_tag(label));
    mesh.owned_sides().iter().map(move |side| (side.cell as usize, side.facet.into(), tag(side)))
}

/// Regions and boundaries on this rank.
impl Mesh {
    /// The facets of local cells that lie on `boundary`, as (cell, local facet), ordered by cell.
    /// An interior facet comes once, with the first of its cells or with its master.
    pub fn boundary_facets(&self, boundary: &Boundary) -> Result<Vec<(u32, u8)>> {
        let (mut sides, mut seen) = (self.sides_on(boundary)?, HashSet::new());
        if sides.par_iter().with_min_len(GRAIN).any(|side| !side.outer) {
            sides.retain(|side| side.outer || !side.hangs && seen.insert(sorted_key::<4>(self.side_vertices(side))));
        }
        Ok(tabulate(sides.len(), |k| (sides[k].cell, sides[k].facet)))
    }

    /// The same as (cell, local facet, whether it is outer), with an interior facet once for each
    /// of its local cells.
    pub fn boundary_sides(&self, boundary: &Boundary) -> Result<Vec<(u32, u8, bool)>> {
        let sides = self.sides_on(boundary)?;
        Ok(tabulate(sides.len(), |k| (sides[k].cell, sides[k].facet, sides[k].outer)))
    }

    /// How many outer facets [`Boundary::All`] leaves out, on all ranks. Collective.
    pub fn unlisted_outer_facets(&self) -> Result<u64> {
        let unlisted = self.owned_sides().iter().filter(|side| side.label.is_none());
        self.comm().all_reduce(unlisted.count() as u64, |a, b| a + b)
    }

    /// The lowest tag of a cell, or 0 if it has none.
    pub fn material(&self, cell: usize) -> i32 {
        cell_groups(self).lowest_tag(cell_label(self, cell))
    }

    /// The names of the regions, each with each of its tags.
    pub fn region_names(&self) -> impl Iterator<Item = (&String, i32)> {
        cell_groups(self).named_tags()
    }

    /// For each local cell, whether it lies in `region`.
    pub fn cells_of(&self, region: impl Into<Region>) -> Result<Vec<bool>> {
        self.map_last_regions([&region.into()], |_, last| last.is_some())
    }

    /// For each local cell, the index of the last of `regions` in which it lies. The cells are
    /// visited once, however many regions there are.
    pub fn last_regions<'a>(&self, regions: impl IntoIterator<Item = &'a Region>) -> Result<Vec<Option<u32>>> {
        self.map_last_regions(regions, |_, last| last)
    }

    /// What `map` makes of each local cell and that index.
    pub fn map_last_regions<'a, T: Send>(
        &self,
        regions: impl IntoIterator<Item = &'a Region>,
        map: impl Fn(usize, Option<u32>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let last_of_label = self.last_regions_by_label(regions)?;
        Ok(tabulate(self.cells().slots(), |cell| map(cell, last_of_label[cell_label(self, cell) as usize])))
    }

    /// The *label* of each local cell, a small number that stands for its set of tags.
    pub fn labels(&self) -> Arc<Vec<Label>> {
        match &self.0.origin {
            Origin::Unrefined(file) => file.labels.clone(),
            Origin::Refinement { .. } => tabulate(self.cells().slots(), |cell| cell_label(self, cell)).into(),
        }
    }

    /// For each [label](Self::labels), the index of the last of `regions` in which its cells lie.
    pub fn last_regions_by_label<'a>(&self, regions: impl IntoIterator<Item = &'a Region>) -> Result<Vec<Option<u32>>> {
        let groups = &self.unrefined().cell_groups;
        let mut last_of_label = vec![None; groups.tags.len()];
        for (index, region) in (0..).zip(regions) {
            let labels = match region {
                Region::Named(name) => labels_named(groups, "region", name)?,
                Region::Tag(tag) => labels_tagged(groups, "region", *tag)?,
            };
            labels.into_iter().for_each(|label| last_of_label[label as usize] = Some(index));
        }
        Ok(last_of_label)
    }

    fn sides_on(&self, boundary: &Boundary) -> Result<Vec<Side>> {
        Ok(gather(&self.0.sides, &self.side_indices(boundary)?))
    }

    /// The sides that lie on `boundary`, ascending. A group takes time in proportion to its own size.
    fn side_indices(&self, boundary: &Boundary) -> Result<Vec<u32>> {
        let (groups, sides) = (&self.unrefined().facet_groups, &self.0.sides);
        ensure_input!(
            !self.is_point_or_curve(boundary),
            "{} is a group of points or curves, which takes only a value; for anything else, give a boundary",
            boundary.quoted()
        );
        let labels = match boundary {
            Boundary::All => {
                let merged = groups.labels_with(&groups.merged_tags);
                (0..groups.tags.len() as Label).filter(|label| !merged.contains(label)).collect()
            }
            Boundary::Named(name) => labels_named(groups, "boundary", name)?,
            Boundary::Tag(tag) => labels_tagged(groups, "boundary", *tag)?,
            Boundary::OuterExcept(others) => {
                let mut is_left = tabulate(sides.len(), |index| sides[index].outer);
                for other in others.iter().filter(|other| !self.is_point_or_curve(other)) {
                    self.side_indices(other)?.into_iter().for_each(|index| is_left[index as usize] = false);
                }
                return Ok((0..sides.len() as u32).filter(|&index| is_left[index as usize]).collect());
            }
        };
        let by_label = self.sides_by_label();
        let mut indices = Vec::from_iter(labels.iter().flat_map(|&label| &by_label[label as usize]).copied());
        indices.sort();
        Ok(indices)
    }

    fn sides_by_label(&self) -> &[Vec<u32>] {
        self.0.sides_by_label.get_or_init(|| {
            let mut by_label = vec![Vec::new(); self.unrefined().facet_groups.tags.len()];
            for (index, side) in (0..).zip(&self.0.sides) {
                if let Some(label) = side.label {
                    by_label[label as usize].push(index);
                }
            }
            by_label
        })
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
