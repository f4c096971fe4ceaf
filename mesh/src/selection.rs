//! Named groups of the cells or the outer faces whose centres meet a condition.

use std::collections::BTreeSet;
use std::sync::Arc;

use halogrid_cell::{Geometry, Groups, Label};
use halogrid_comm::{Error, Result, ensure_input};
use rayon::prelude::*;

use crate::distribute::distribute;
use crate::groups::Side;
use crate::mesh::Origin;
use crate::{BoundingBox, Mesh, mix};

/// A new group for [`Mesh::with_groups`]: a name, and a condition on the centres of its members.
pub struct Selection<'a> {
    name: String,
    members: Members,
    /// What messages call it.
    subject: String,
    is_chosen: Box<dyn Fn([f64; 3]) -> bool + Sync + 'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Members {
    Cells,
    OuterFaces,
}

impl<'a> Selection<'a> {
    /// The region of the cells whose centre `is_chosen`.
    pub fn cells(name: &str, is_chosen: impl Fn([f64; 3]) -> bool + Sync + 'a) -> Self {
        let subject = format!("the new region `{name}`");
        Self { name: name.into(), members: Members::Cells, subject, is_chosen: Box::new(is_chosen) }
    }

    /// The boundary of the outer faces whose centre `is_chosen`.
    pub fn outer_faces(name: &str, is_chosen: impl Fn([f64; 3]) -> bool + Sync + 'a) -> Self {
        let subject = format!("the new boundary `{name}`");
        Self { name: name.into(), members: Members::OuterFaces, subject, is_chosen: Box::new(is_chosen) }
    }

    /// Sets the words with which a message about it begins, such as its place in a file.
    pub fn described_as(self, subject: &str) -> Self {
        Self { subject: subject.into(), ..self }
    }
}

impl Mesh {
    /// The same mesh with further named groups. Their members stay in the groups that they are in, and the new tags
    /// follow the highest one. All ranks give the same selections.
    ///
    /// A refined mesh loses the coarser levels on which a group's rim would cut through cells or faces. Rank 0 makes
    /// the whole of the coarsest level that is left.
    ///
    /// ```
    /// # use halogrid_mesh::{Mesh, Selection, Shape};
    /// # let comm = halogrid_comm::Comm::alone();
    /// let mesh = Mesh::cuboid(&comm, Shape::Quadrilateral, [4, 4, 1], [1.0; 3])?.with_groups(&[
    ///     Selection::cells("core", |[x, y, _]| x.hypot(y) < 0.5),
    ///     Selection::outer_faces("lid", |[_, y, _]| y > 0.999),
    /// ])?;
    /// assert_eq!(mesh.boundary_facets(&"lid".into())?.len(), 4);
    /// # Ok::<(), halogrid_comm::Error>(())
    /// ```
    pub fn with_groups(&self, selections: &[Selection]) -> Result<Self> {
        if selections.is_empty() {
            return Ok(self.clone());
        }
        self.comm().together(|| {
            self.ensure_new_names(selections)?;
            let level = self.coarsest_level_for(selections)?;
            let coarsest = distribute(self.comm(), |root| {
                let mut mesh = self.whole().refined_draft(level)?.connect(root)?;
                mesh.add_groups(selections).map(|()| mesh)
            })?;
            coarsest.refined(self.refinements() - level)
        })
    }

    /// How many members each selection would have. Collective.
    pub fn count_selected(&self, selections: &[Selection]) -> Result<Vec<u64>> {
        let cells = (0..self.cells().layout().owned_len()).map(|cell| self.choices_of_cell(selections, cell));
        let sides = self.owned_sides().iter().map(|side| self.choices_of_side(selections, side));
        let mut counts = vec![0; selections.len()];
        cells.chain(sides).flatten().for_each(|index| counts[index] += 1);
        self.comm().all_reduce(counts, |a, b| a.into_iter().zip(b).map(|(a, b)| a + b).collect())
    }

    fn ensure_new_names(&self, selections: &[Selection]) -> Result<()> {
        let mut seen = BTreeSet::new();
        for Selection { name, members, subject, .. } in selections {
            let (groups, kind) = match members {
                Members::Cells => (&self.unrefined().cell_groups, "region"),
                Members::OuterFaces => (&self.unrefined().facet_groups, "boundary"),
            };
            let is_tag = name.parse::<i32>().is_ok_and(|tag| groups.labels_by_tag().contains_key(&tag));
            ensure_input!(
                !groups.names.contains_key(name) && !is_tag,
                "{subject} needs a name of its own, as the mesh has a {kind} `{name}` already; choose another name, \
                 or take the mesh's {kind} without a condition on the centres"
            );
            ensure_input!(seen.insert((kind, name)), "{subject} is given twice; give each group a name of its own");
        }
        Ok(())
    }

    /// The fewest refinements of the file's mesh at which each cell and each outer face is chosen by the same
    /// selections as all its descendants in this mesh. Collective.
    fn coarsest_level_for(&self, selections: &[Selection]) -> Result<usize> {
        if self.refinements() == 0 {
            return Ok(0);
        }
        let hash = |choices: Vec<usize>| choices.into_iter().fold(0, |key, index| mix(key, index as u64));
        let hashes = |mesh: &Self| -> [Vec<u64>; 2] {
            let cells = (0..mesh.cells().slots()).into_par_iter();
            [
                cells.map(|cell| hash(mesh.choices_of_cell(selections, cell))).collect(),
                mesh.0.sides.par_iter().map(|side| hash(mesh.choices_of_side(selections, side))).collect(),
            ]
        };
        let finest = hashes(self);
        // The ancestors of the owned cells and of their sides, on the level at hand.
        let mut cells = Vec::from_iter(0..self.cells().layout().owned_len() as u32);
        let mut sides = Vec::from_iter(0..self.owned_sides().len() as u32);
        let mut coarsest = self.refinements();
        for (fine, coarse) in self.levels().zip(self.levels().skip(1)) {
            cells.par_iter_mut().for_each(|cell| *cell = fine.parent(*cell as usize).0);
            sides.par_iter_mut().for_each(|side| *side = fine.parent_side(*side as usize) as u32);
            let coarser = hashes(coarse);
            let agrees = |kind: usize, ancestors: &[u32]| {
                ancestors.iter().zip(&finest[kind]).all(|(&ancestor, &own)| coarser[kind][ancestor as usize] == own)
            };
            if self.comm().all_reduce(agrees(0, &cells) && agrees(1, &sides), |a, b| a && b)? {
                coarsest = coarse.refinements();
            }
        }
        Ok(coarsest)
    }

    /// For a whole mesh that has just been made.
    fn add_groups(&mut self, selections: &[Selection]) -> Result<()> {
        let cells = (0..self.cells().slots()).into_par_iter();
        let of_cells: Vec<_> = cells.map(|cell| self.choices_of_cell(selections, cell)).collect();
        let of_sides: Vec<_> = self.0.sides.par_iter().map(|side| self.choices_of_side(selections, side)).collect();
        let mut is_empty = vec![true; selections.len()];
        of_cells.iter().chain(&of_sides).flatten().for_each(|&index| is_empty[index] = false);
        if let Some(index) = is_empty.iter().position(|&is_empty| is_empty) {
            return Err(self.selects_nothing(&selections[index]));
        }

        let level = Arc::get_mut(&mut self.0).expect("a new mesh has no clones");
        let Origin::Unrefined(file) = &mut level.origin else { unreachable!("a draft gives an unrefined mesh") };
        let tags = name_tags(&mut file.cell_groups, selections, Members::Cells)?;
        for (label, choices) in
            Arc::make_mut(&mut file.labels).iter_mut().zip(of_cells).filter(|(_, choices)| !choices.is_empty())
        {
            *label = with_tags(&mut file.cell_groups, Some(*label), choices.iter().map(|&index| tags[index]));
        }
        let tags = name_tags(&mut file.facet_groups, selections, Members::OuterFaces)?;
        for (side, choices) in level.sides.iter_mut().zip(of_sides).filter(|(_, choices)| !choices.is_empty()) {
            side.label = Some(with_tags(&mut file.facet_groups, side.label, choices.iter().map(|&index| tags[index])));
        }
        Ok(())
    }

    fn selects_nothing(&self, Selection { subject, members, .. }: &Selection) -> Error {
        let kind = if *members == Members::Cells { "cells" } else { "outer faces" };
        let corners = (0..self.cells().slots()).flat_map(|cell| self.cell_points(cell).to_vec());
        let BoundingBox { low, high } = BoundingBox::around(corners);
        let span = |axis: usize| format!("{} = {} to {}", ["x", "y", "z"][axis], low[axis] as f32, high[axis] as f32);
        Error::Input(format!(
            "{subject} selects no {kind}; give a condition that holds at the centres of some in the mesh, which spans {}",
            Vec::from_iter((0..self.space_dimension()).map(span)).join(", ")
        ))
    }

    /// The indices of the selections that choose a cell.
    fn choices_of_cell(&self, selections: &[Selection], cell: usize) -> Vec<usize> {
        choices(selections, Members::Cells, || centre(&self.geometry(cell)))
    }

    fn choices_of_side(&self, selections: &[Selection], side: &Side) -> Vec<usize> {
        if side.outer { choices(selections, Members::OuterFaces, || self.side_centre(side)) } else { Vec::new() }
    }

    fn side_centre(&self, side: &Side) -> [f64; 3] {
        centre(&self.geometry(side.cell as usize).facet(side.facet.into()))
    }
}

fn choices(selections: &[Selection], members: Members, centre: impl Fn() -> [f64; 3]) -> Vec<usize> {
    let mut known = None;
    let chooses = |&index: &usize| {
        selections[index].members == members && (selections[index].is_chosen)(*known.get_or_insert_with(&centre))
    };
    (0..selections.len()).filter(chooses).collect()
}

/// A coordinate that all corners of a straight element share is exact, so that `z >= 1` takes a whole wall.
fn centre(element: &Geometry) -> [f64; 3] {
    let (image, first) = (element.map(element.shape.centre()).0, element.corners[0]);
    let is_level =
        |axis: usize| !element.is_curved() && element.corners.iter().all(|corner| corner[axis] == first[axis]);
    [0, 1, 2].map(|axis| if is_level(axis) { first[axis] } else { image[axis] })
}

/// Names a new tag for each selection of these `members`, and returns those by the selections' indices. They ascend
/// with the names, so the order of the selections makes no difference.
fn name_tags(groups: &mut Groups, selections: &[Selection], members: Members) -> Result<Vec<i32>> {
    let mut last = groups.tags.iter().flatten().chain(groups.names.values().flatten()).fold(0, |a, &b| a.max(b));
    let mut indices = Vec::from_iter((0..selections.len()).filter(|&index| selections[index].members == members));
    indices.sort_by_key(|&index| &selections[index].name);
    let mut tags = vec![0; selections.len()];
    for index in indices {
        let Selection { name, subject, .. } = &selections[index];
        ensure_input!(last < i32::MAX, "{subject} finds no free tag above {last}; give the mesh's groups lower tags");
        last += 1;
        groups.name(name, last);
        tags[index] = last;
    }
    Ok(tags)
}

fn with_tags(groups: &mut Groups, label: Option<Label>, tags: impl Iterator<Item = i32>) -> Label {
    let own = label.iter().flat_map(|&label| &groups.tags[label as usize]).copied();
    groups.label(&Vec::from_iter(own.chain(tags)))
}
