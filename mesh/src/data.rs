//! The arrays of numbers that a file gives for its cells and its points. Rank 0 keeps them, and deals one out when it
//! is asked for.

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Error, Result, ensure_input};
use halogrid_io::mesh::DataArray;
use serde::{Deserialize, Serialize};

use crate::Mesh;

/// What a draft or a whole mesh keeps of its file's order and arrays.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct FileData {
    /// For each cell, the index of its ancestor among the file's cells.
    pub(crate) indices: Vec<u32>,
    /// With an item for each of the file's cells, in the file's order.
    pub(crate) cell_arrays: Vec<DataArray>,
    /// With an item for each vertex.
    pub(crate) point_arrays: Vec<DataArray>,
}

impl FileData {
    /// Of `count` cells, drops each that repeats another, given as [the other, itself]. It fills the other's gaps.
    pub(crate) fn drop_repeats(&mut self, count: usize, repeats: &[[u32; 2]]) {
        if repeats.is_empty() || self.cell_arrays.is_empty() {
            return;
        }
        let mut is_kept = vec![true; count];
        repeats.iter().for_each(|&[_, repeat]| is_kept[repeat as usize] = false);
        let kept = Vec::from_iter((0..count).filter(|&cell| is_kept[cell]));
        for array in &mut self.cell_arrays {
            for cells in repeats {
                let [first, repeat] = cells.map(|cell| cell as usize * array.components);
                if array.values[first].is_nan() {
                    array.values.copy_within(repeat..repeat + array.components, first);
                }
            }
            *array = array.gather(kept.len(), |cell| kept[cell]);
        }
    }

    /// Vertex `v` becomes `renumbered[v]`, of `count`. Vertices that are joined get the values of the first.
    pub(crate) fn renumber_vertices(&mut self, count: usize, renumbered: &[u32]) {
        if self.point_arrays.is_empty() {
            return;
        }
        let mut sources = vec![0; count];
        for (old, &new) in renumbered.iter().enumerate().rev().filter(|&(_, &new)| new != u32::MAX) {
            sources[new as usize] = old;
        }
        self.point_arrays.iter_mut().for_each(|array| *array = array.gather(count, |vertex| sources[vertex]));
    }

    /// Gives a new vertex the mean of the values at those `around` it.
    pub(crate) fn push_vertex(&mut self, around: &[u32]) {
        for array in &mut self.point_arrays {
            for component in 0..array.components {
                let sum: f64 = around.iter().map(|&vertex| array.item(vertex as usize)[component]).sum();
                array.values.push(sum / around.len() as f64);
            }
        }
    }
}

/// The data of the file, and its order of the cells.
impl Mesh {
    /// The number of cells in the file, in which one that is listed several times counts once.
    pub fn file_cell_count(&self) -> usize {
        self.0.properties.file_cells
    }

    /// For each local cell, the index of its ancestor among the file's cells, from 0. In a box, x runs fastest, and
    /// the cells of a block are consecutive. Collective.
    pub fn file_indices(&self) -> Result<Vec<u32>> {
        let values = || tabulate(self.file_cell_count(), |index| index as f64);
        let indices =
            self.distribute_cell_data(|| Ok(DataArray { name: String::new(), components: 1, values: values() }))?;
        Ok(tabulate(indices.values.len(), |cell| indices.values[cell] as u32))
    }

    /// The file's cell array of this name, with an item for each local cell. A refined cell has its parent's.
    /// Collective.
    pub fn cell_data(&self, name: &str) -> Result<DataArray> {
        self.distribute_cell_data(|| named(&self.file_data().cell_arrays, "cell", name).cloned())
    }

    /// Like [`Mesh::cell_data`] for the array that rank 0 gets from `make`, with an item for each cell in the file's
    /// order. Collective.
    pub fn distribute_cell_data(&self, make: impl FnOnce() -> Result<DataArray>) -> Result<DataArray> {
        let make = || {
            let (array, count) = (make()?, self.file_cell_count());
            ensure_input!(
                array.has_items(count),
                "{} has {} numbers, but the unrefined mesh has {count} cells; give {} for each cell",
                array.name,
                array.values.len(),
                array.components.max(1)
            );
            Ok(array)
        };
        let unrefined = self.deal_out(make, |cell, items| items.push(self.file_data().indices[cell]))?;
        let ancestor = |cell| self.levels().fold(cell, |cell, level| level.parent(cell).0 as usize);
        Ok(unrefined.gather(self.cells().slots(), ancestor))
    }

    /// The file's point array of this name, with an item for each local vertex. The vertices that refinement has added
    /// get the values of the (multi)linear interpolant. Collective.
    pub fn point_data(&self, name: &str) -> Result<DataArray> {
        let Some(coarser) = self.coarser() else { return self.unrefined_point_data(name) };
        let coarse = coarser.point_data(name)?;
        let (corners, width) = (self.first_corners(), coarse.components);
        Ok(coarse.with_values(tabulate(corners.len() * width, |i| {
            let (cell, corner) = corners[i / width];
            let (parent, embedding) = self.parent(cell as usize);
            let (shape, x) = (coarser.shape(parent as usize), embedding[usize::from(corner)]);
            let vertices = coarser.cell_entities(parent as usize, 0).iter().enumerate();
            let weighted = vertices.map(|(own, &vertex)| (shape.vertex_function(own, x).0, vertex as usize));
            // A vertex without weight must not pass on a NaN.
            weighted.filter(|&(weight, _)| weight != 0.0).map(|(weight, v)| weight * coarse.item(v)[i % width]).sum()
        })))
    }

    fn unrefined_point_data(&self, name: &str) -> Result<DataArray> {
        let make = || named(&self.file_data().point_arrays, "point", name).cloned();
        let at_corners = self.deal_out(make, |cell, items| items.extend(self.whole().cell_entities(cell, 0)))?;
        let mut sources = vec![0; self.points().len()];
        let vertices = (0..self.cells().slots()).flat_map(|cell| self.cell_entities(cell, 0));
        vertices.enumerate().for_each(|(source, &vertex)| sources[vertex as usize] = source);
        Ok(at_corners.gather(sources.len(), |vertex| sources[vertex]))
    }

    /// For each local vertex, a cell that has it, and which corner it is there.
    fn first_corners(&self) -> Vec<(u32, u8)> {
        let mut corners = vec![(0, 0); self.points().len()];
        for cell in (0..self.cells().slots()).rev() {
            for (corner, &vertex) in (0..).zip(self.cell_entities(cell, 0)) {
                corners[vertex as usize] = (cell as u32, corner);
            }
        }
        corners
    }

    /// Sends each rank the items that belong to its unrefined cells, from the array that rank 0 gets from `make`.
    /// `list` pushes the indices of the items of a cell of the whole mesh.
    fn deal_out(
        &self,
        make: impl FnOnce() -> Result<DataArray>,
        list: impl Fn(usize, &mut Vec<u32>),
    ) -> Result<DataArray> {
        let comm = self.comm();
        let share = |array: &DataArray, places: &[u32]| {
            let mut items = Vec::new();
            places.iter().for_each(|&place| list(place as usize, &mut items));
            array.gather(items.len(), |i| items[i] as usize)
        };
        if comm.size() == 1 {
            return Ok(share(&make()?, &tabulate(self.whole().cells().slots(), |cell| cell as u32)));
        }
        comm.together(|| {
            let places = &self.unrefined().places;
            if !comm.is_root() {
                comm.send_slice(0, places)?;
                let (name, components) = comm.receive(0)?;
                return Ok(DataArray { name, components, values: comm.receive_vec(0)? });
            }
            let array = make()?;
            for rank in 1..comm.size() {
                let DataArray { name, components, values } = share(&array, &comm.receive_vec(rank)?);
                comm.send(rank, &(name, components))?;
                comm.send_slice(rank, &values)?;
            }
            Ok(share(&array, places))
        })
    }

    /// Only rank 0 has it.
    fn file_data(&self) -> &FileData {
        &self.whole().unrefined().data
    }
}

/// Messages call the arrays those of a `kind`.
fn named<'a>(arrays: &'a [DataArray], kind: &str, name: &str) -> Result<&'a DataArray> {
    arrays.iter().rfind(|array| array.name == name).ok_or_else(|| {
        let cure = match Vec::from_iter(arrays.iter().map(|array| format!("`{}`", array.name))).join(", ") {
            names if names.is_empty() => "it has none, so save the array with the mesh".into(),
            names => format!("use one of its own: {names}"),
        };
        Error::Input(format!("the mesh has no {kind} array `{name}`; {cure}"))
    })
}
