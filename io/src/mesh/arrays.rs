//! A mesh that a program holds as arrays.

use halogrid_cell::Shape;
use halogrid_comm::{Result, ensure_input};

use super::model::{Member, Model, NO_TAG, Set};
use super::tags::{self, CellArray};
use super::{DataArray, Listing, NodeSet, node_order};

/// Points, elements and groups, as a file would list them.
///
/// The elements of the highest dimension are the cells. The others serve for groups of faces, curves and points. All
/// are counted from 0, block after block.
#[derive(Default)]
pub struct MeshArrays {
    /// With z = 0 in the plane.
    pub points: Vec<[f64; 3]>,
    /// The elements.
    pub blocks: Vec<ElementBlock>,
    /// The groups of elements.
    pub sets: Vec<ElementSet>,
    /// The groups that are given by their points.
    pub node_sets: Vec<NodeSet>,
    /// With an item for each element, and each with whether it holds integers. If no set has a tag, one of those may
    /// give the tags, as in a VTK file.
    pub element_arrays: Vec<(DataArray, bool)>,
    /// With an item for each point.
    pub point_arrays: Vec<DataArray>,
}

/// Linear or quadratic elements of one kind.
pub struct ElementBlock {
    /// Their reference cell.
    pub shape: Shape,
    /// The number of nodes of each.
    pub width: usize,
    /// Indices of points, element after element, in the order of VTK, Gmsh or Exodus.
    pub nodes: Vec<u32>,
}

/// A group of elements.
pub struct ElementSet {
    /// What it is called.
    pub names: Vec<String>,
    /// Without one, it gets the lowest that is free.
    pub tag: Option<i32>,
    /// Their indices.
    pub elements: Vec<u32>,
}

impl MeshArrays {
    /// Warnings begin with `name`.
    pub fn into_listing(self, name: &str) -> Result<Listing> {
        let mut model = Model::default();
        for ElementBlock { shape, width, nodes } in self.blocks {
            ensure_input!(
                node_order::is_known(shape, width) && nodes.len().is_multiple_of(width),
                "{} nodes in rows of {width} make no elements of the shape {shape}; give linear or quadratic ones",
                nodes.len()
            );
            for row in nodes.chunks(width) {
                let (number, points) = (model.elements.len(), self.points.len());
                ensure_input!(
                    row.iter().all(|&node| (node as usize) < points),
                    "element {number} has the nodes {row:?}, but there are {points} points; count those from 0"
                );
                model.elements.push(shape, row.iter().copied(), number as u64, NO_TAG);
            }
        }

        let count = model.elements.len();
        let of_elements = self.element_arrays.iter().map(|(array, _)| (array, count));
        for (array, items) in of_elements.chain(self.point_arrays.iter().map(|array| (array, self.points.len()))) {
            let (name, given) = (&array.name, array.values.len());
            ensure_input!(array.has_items(items), "the array `{name}` has {given} numbers; give it {items} items");
        }
        let arrays = self.element_arrays.into_iter().map(|(array, is_integer)| CellArray { array, is_integer });
        let arrays = Vec::from_iter(arrays);
        if self.sets.iter().all(|set| set.tag.is_none())
            && let Some(tags) = tags::choose(&arrays)
        {
            model.elements.tags = tags.iter().map(|&tag| tag as i32).collect();
        }
        for ElementSet { names, tag, elements } in self.sets {
            ensure_input!(
                elements.iter().all(|&element| (element as usize) < count),
                "the set `{}` has an element beyond the {count} there are; count those from 0",
                names.join(", ")
            );
            model.sets.push(Set {
                names,
                tag,
                members: elements.into_iter().map(|own| (own, Member::Whole)).collect(),
            });
        }
        model.element_arrays = arrays.into_iter().map(|own| own.array).collect();
        (model.points, model.node_sets, model.point_arrays) = (self.points, self.node_sets, self.point_arrays);
        model.into_listing(name)
    }
}
