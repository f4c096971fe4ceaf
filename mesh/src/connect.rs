//! Finds the edges and faces of a whole mesh, by sorting the vertex sets that its cells have.

use std::mem::replace;
use std::sync::{Arc, OnceLock};

use halogrid_cell::{Element, sorted_key};
use halogrid_comm::{Comm, Error, Halo, Layout, Result, ensure_input};
use rayon::prelude::*;

use crate::connectivity::{Connectivity, stride};
use crate::draft::{Draft, name_elements};
use crate::groups::Side;
use crate::mesh::{Mesh, MeshLevel, Origin, Unrefined};
use crate::{Shape, hanging};

/// Each use of an entity by a cell.
pub(crate) struct Incidences<const N: usize> {
    stride: usize,
    places: usize,
    /// The entity's key, and its place `cell * stride + local number`.
    sorted: Vec<([u32; N], u32)>,
}

impl<const N: usize> Incidences<N> {
    pub(crate) fn new(cells: &[Element], d: usize) -> Self {
        Self::by_cells(cells.iter().map(|cell| (cell.shape, cell.vertices())), d)
    }

    /// From shapes and their vertices. A counting sort by the lowest vertex leaves runs that are a few uses long.
    pub(crate) fn by_cells<'a>(cells: impl ExactSizeIterator<Item = (Shape, &'a [u32])> + Clone, d: usize) -> Self {
        let stride = stride(cells.clone().map(|(shape, _)| shape), d);
        let all = cells.clone().enumerate().flat_map(|(index, (shape, vertices))| {
            let select = |corners: &&'static [u8]| corners.iter().map(|&corner| vertices[usize::from(corner)]);
            shape.entities(d).iter().map(select).zip((index * stride) as u32..)
        });
        let highest = cells.clone().flat_map(|(_, vertices)| vertices).max().map_or(0, |&vertex| vertex as usize);
        let mut next = vec![0_u32; highest + 1];
        all.clone().for_each(|(vertices, _)| next[vertices.fold(u32::MAX, u32::min) as usize] += 1);
        let count = next.iter_mut().fold(0, |start, count| start + replace(count, start));
        let mut sorted = vec![([0; N], 0); count as usize];
        all.for_each(|(vertices, place)| {
            let key = sorted_key::<N>(vertices);
            sorted[next[key[0] as usize] as usize] = (key, place);
            next[key[0] as usize] += 1;
        });
        sorted.par_chunk_by_mut(|a, b| a.0[0] == b.0[0]).for_each(<[_]>::sort_unstable);
        Self { stride, places: cells.len() * stride, sorted }
    }

    pub(crate) fn by_entity(&self) -> impl Iterator<Item = &[([u32; N], u32)]> {
        self.sorted.chunk_by(|a, b| a.0 == b.0)
    }

    pub(crate) fn cell_and_local(&self, place: u32) -> (usize, usize) {
        (place as usize / self.stride, place as usize % self.stride)
    }

    /// Numbers the entities as the cells first use them.
    pub(crate) fn connectivity(&self) -> Connectivity {
        let mut slots = vec![0; self.places];
        for uses in self.by_entity() {
            uses.iter().for_each(|&(_, place)| slots[place as usize] = uses[0].1);
        }
        let mut count = 0;
        for place in 0..slots.len() {
            let first = slots[place] as usize;
            slots[place] = if first == place { count } else { slots[first] };
            count += u32::from(first == place);
        }
        Connectivity { stride: self.stride, slots }
    }
}

/// The vertices of a facet in the sense in which it turns, from the lowest one if it is a face.
fn cycle(cell: &Element, facet: usize, backward: bool) -> [u32; 4] {
    let corners = cell.shape.entities(cell.shape.dimension() - 1)[facet];
    let mut padded = [0; 4];
    let cycle = &mut padded[..corners.len()];
    cycle.iter_mut().zip(cell.select(corners)).for_each(|(entry, vertex)| *entry = vertex);
    if backward {
        cycle.reverse();
    }
    if cycle.len() > 2 {
        cycle.rotate_left((0..cycle.len()).min_by_key(|&i| cycle[i]).unwrap_or(0));
    }
    padded
}

/// Whether two cells see the facet that they share, given by its local numbers, in opposite senses.
pub(crate) fn are_opposed((a, i): (&Element, usize), (b, j): (&Element, usize)) -> bool {
    if a.shape.dimension() == 1 { i != j } else { cycle(a, i, false) == cycle(b, j, true) }
}

impl Draft {
    /// The whole mesh on the one rank of `comm`, with its cells and vertices in their present order.
    pub(crate) fn connect(mut self, comm: &Comm) -> Result<Mesh> {
        let dimension = self.dimension();
        let cells = &self.cells.list;
        let stride = stride(cells.iter().map(|cell| cell.shape), 0);
        let mut slots = vec![0; cells.len() * stride];
        for (row, cell) in slots.chunks_mut(stride).zip(cells) {
            row[..cell.vertices().len()].copy_from_slice(cell.vertices());
        }
        let mut tables = vec![OnceLock::from(Connectivity { stride, slots })];
        tables.resize_with(dimension, OnceLock::new);
        let mut counts = vec![self.points.len()];
        counts.extend((dimension == 3).then(|| Incidences::<2>::new(cells, 1).by_entity().count()));
        let facets = Incidences::new(cells, dimension - 1);
        counts.extend((dimension > 1).then(|| facets.by_entity().count()));
        counts.push(cells.len());
        self.ensure_untangled(&facets)?;
        let mut sides = self.sides(&facets)?;
        let hanging = hanging::find(&self.cells.list, &facets, &self.midpoints);
        hanging::mark_interior_sides(&mut sides, &hanging, &mut self.facets.groups, !self.facets.list.is_empty());
        self.properties.has_hanging_nodes = !hanging.is_empty();
        self.properties.is_anisotropic |=
            hanging.iter().any(|part| part.is_anisotropic(&self.cells.list[part.cell as usize]));

        let mut cells = self.cells.list;
        let curves = cells.iter_mut().filter(|_| self.properties.has_curves()).map(|cell| cell.curve.take()).collect();
        let halos = counts.into_iter().map(|count| Halo::covering(&Layout::new(comm, count)?, []));
        Ok(Mesh(Arc::new(MeshLevel {
            halos: halos.collect::<Result<_>>()?,
            tables,
            numberings: Vec::new(),
            shapes: cells.iter().map(|cell| cell.shape).collect(),
            points: self.points,
            sides,
            sides_by_label: OnceLock::new(),
            hanging,
            properties: self.properties,
            origin: Origin::Unrefined(Box::new(Unrefined {
                cell_groups: self.cells.groups,
                facet_groups: self.facets.groups,
                labels: cells.iter().map(|cell| cell.label).collect(),
                curves,
                numbers: cells.iter().map(|cell| cell.number).collect(),
                midpoints: self.midpoints,
                ..Unrefined::default()
            })),
        })))
    }

    /// Positive cells lie on opposite sides of a facet only if they see it turn in opposite senses.
    fn ensure_untangled(&self, facets: &Incidences<4>) -> Result<()> {
        let user = |&(_, place): &(_, u32)| {
            let (cell, facet) = facets.cell_and_local(place);
            (&self.cells.list[cell], facet)
        };
        let overlap = |uses: &&[_]| match uses {
            [_] => false,
            [a, b] => !self.properties.is_one_sided && !are_opposed(user(a), user(b)),
            _ => true,
        };
        let clashes = facets.sorted.par_chunk_by(|a, b| a.0 == b.0).filter(overlap);
        let cells = clashes.flatten_iter().map(|using| user(using).0);
        let (mirrored, others): (Vec<&Element>, Vec<_>) = cells.partition(|cell| cell.mirrored);
        // The folded cells are those whose orientation in the file is the less common one.
        let all_mirrored = self.cells.list.iter().filter(|cell| cell.mirrored).count();
        let suspects = if 2 * all_mirrored > self.cells.list.len() { [others, mirrored] } else { [mirrored, others] };
        suspects.iter().find(|cells| !cells.is_empty()).map_or(Ok(()), |cells| {
            Err(Error::Input(format!(
                "the mesh is tangled: inverted cells overlap their neighbours ({}); move their \
                 vertices back, or mesh that part again",
                name_elements(cells.iter().map(|cell| cell.number).collect())
            )))
        })
    }

    /// Both sides of the listed facets, and the outer ones.
    fn sides(&mut self, facets: &Incidences<4>) -> Result<Vec<Side>> {
        let unlisted = self.facets.list.is_empty().then(|| self.facets.groups.default_label());
        let mut listed: Vec<_> = self.facets.list.iter().map(|facet| (facet.key::<4>(), facet)).collect();
        listed.par_sort_unstable_by_key(|&(key, _)| key);
        listed.dedup_by_key(|(key, _)| *key);
        let mut listed = listed.into_iter().peekable();

        let (mut sides, mut strays) = (Vec::new(), Vec::new());
        for uses in facets.by_entity() {
            while let Some((_, stray)) = listed.next_if(|(key, _)| *key < uses[0].0) {
                strays.push(stray.number);
            }
            let label = listed.next_if(|(key, _)| *key == uses[0].0).map(|(_, facet)| facet.label);
            let outer = uses.len() == 1;
            if outer || label.is_some() {
                sides.extend(uses.iter().map(|&(_, place)| {
                    let (cell, facet) = facets.cell_and_local(place);
                    Side { cell: cell as u32, facet: facet as u8, outer, hangs: false, label: label.or(unlisted) }
                }));
            }
        }
        strays.extend(listed.map(|(_, stray)| stray.number));
        ensure_input!(
            strays.is_empty(),
            "no cell has boundary {} as a face; remove such elements, or save the cells that they \
             bound too (in Gmsh, by putting those in a physical group)",
            name_elements(strays)
        );
        sides.par_sort_unstable_by_key(|side| (side.cell, side.facet));
        Ok(sides)
    }
}
