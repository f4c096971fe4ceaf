//! Spaces in H1 whose functions may jump across some faces, the *seams*.
//!
//! A node on a seam has an unknown for each group of the cells around it that no seam divides. Its owning cell is the
//! first of that group. A rank has all cells around the nodes of its own, so it finds the groups without messages.

use std::collections::HashMap;
use std::sync::Arc;

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Halo, Layout, Result, ensure_input};
use halogrid_linalg::UnionFind;
use halogrid_mesh::{Boundary, Mesh, Region, mix};

use super::Space;
use super::numbering::Numbering;
use crate::element::Family;

/// Both lists have an entry for each local cell.
#[derive(PartialEq)]
pub(crate) struct Seams {
    /// A bit for each facet that is cut.
    facets: Vec<u8>,
    /// Cells with different numbers share no unknown.
    parts: Vec<u64>,
}

impl Seams {
    /// Between the cells that have different numbers.
    pub(crate) fn between(parts: Vec<u64>) -> Self {
        Self { facets: vec![0; parts.len()], parts }
    }

    pub(super) fn is_one_part(&self, a: u32, b: u32) -> bool {
        self.parts[a as usize] == self.parts[b as usize]
    }

    fn is_cut(&self, cell: usize, facet: usize) -> bool {
        self.facets[cell] >> facet & 1 == 1
    }

    fn union(&self, other: &Self) -> Self {
        Self {
            facets: self.facets.iter().zip(&other.facets).map(|(a, b)| a | b).collect(),
            parts: self.parts.iter().zip(&other.parts).map(|(&a, &b)| mix(mix(0, a), b)).collect(),
        }
    }
}

impl Space {
    /// The same space in H1, whose functions may also jump across these faces inside the mesh.
    pub fn cut(&self, faces: &[Boundary]) -> Result<Self> {
        self.comm().together(|| {
            let mut seams = Seams::between(vec![0; self.mesh.cells().slots()]);
            for boundary in faces {
                ensure_input!(
                    !self.mesh.has_hanging_nodes(),
                    "a field cannot jump across faces of a mesh with hanging nodes; refine the mesh as a whole"
                );
                for (cell, facet, is_outer) in self.mesh.boundary_sides(boundary)? {
                    seams.facets[cell as usize] |= u8::from(!is_outer) << facet;
                }
            }
            self.cut_along(seams)
        })
    }

    /// The same space in H1, whose functions may also jump from one of these regions to another, or to the rest of the
    /// mesh. Where they overlap, the later one counts.
    pub fn cut_between(&self, regions: &[Region]) -> Result<Self> {
        self.comm().together(|| {
            let parts = self.mesh.last_regions(regions)?.into_iter().map(|region| region.map_or(u64::MAX, u64::from));
            self.cut_along(Seams::between(parts.collect()))
        })
    }

    /// Collective.
    pub(crate) fn cut_along(&self, seams: Seams) -> Result<Self> {
        ensure_input!(self.family == Family::H1, "a space in {} cannot be cut; give one in H1", self.family);
        let seams = match &self.seams {
            Some(own) => own.union(&seams),
            None => seams,
        };
        let is_whole = seams.facets.iter().all(|&bits| bits == 0) && seams.parts.windows(2).all(|two| two[0] == two[1]);
        if self.comm().all_reduce(is_whole, |a, b| a && b)? {
            return Ok(self.clone());
        }
        let space = Self::with_seams(&self.mesh, self.order, &seams.into())?;
        Ok(Self { quadrature_degree: self.quadrature_degree, ..space })
    }

    /// The space in H1 of an order that has the seams of all these `spaces`. Collective.
    pub(crate) fn h1_holding(mesh: &Mesh, order: usize, spaces: &[&Self]) -> Result<Self> {
        let mut seams = Vec::from_iter(spaces.iter().filter_map(|space| space.seams.clone()));
        seams.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let seams = seams.into_iter().reduce(|a, b| a.union(&b).into());
        let fits = |space: &&&Self| {
            (space.family, space.order) == (Family::H1, order)
                && space.seams.as_ref().map(Arc::as_ptr) == seams.as_ref().map(Arc::as_ptr)
        };
        match (spaces.iter().find(fits), &seams) {
            (Some(&space), _) => Ok(space.clone()),
            (None, Some(seams)) => Self::with_seams(mesh, order, seams),
            (None, None) => Self::h1(mesh, order),
        }
    }

    pub(crate) fn is_cut(&self) -> bool {
        self.seams.is_some()
    }

    /// Whether a facet of a local cell is one of the faces across which it was [cut](Self::cut).
    pub(crate) fn is_cut_at(&self, cell: usize, facet: usize) -> bool {
        self.seams.as_ref().is_some_and(|seams| seams.is_cut(cell, facet))
    }

    pub(super) fn with_seams(mesh: &Mesh, order: usize, seams: &Arc<Seams>) -> Result<Self> {
        let whole = Self::unconstrained(mesh, Family::H1, order, false)?;
        let numbering = Arc::new(whole.divided(&whole.firsts(seams))?);
        Self { numbering, seams: Some(seams.clone()), ..whole }.with_hanging_constraints()
    }

    /// For each entry of the [cells' slots](Self::cell_slots), the entry of the same unknown in its owning cell.
    fn firsts(&self, seams: &Seams) -> Vec<usize> {
        let (cells, stride, slots) = (self.mesh.cells(), self.largest_cell(), self.cell_slots());
        let mut is_on_cut = vec![false; self.halo().slots()];
        for cell in (0..cells.slots()).filter(|&cell| seams.facets[cell] != 0) {
            let dofs = self.cell(cell);
            for (_, own) in dofs.element.facet_dofs.iter().enumerate().filter(|(facet, _)| seams.is_cut(cell, *facet)) {
                own.iter().for_each(|&dof| is_on_cut[dofs.slots[dof] as usize] = true);
            }
        }
        // Two entries are joined if they agree in their node, their part and, beside a cut, a facet that is not cut.
        let (sets, mut seen) = (UnionFind::new(slots.len()), HashMap::new());
        let mut first_of_slot = vec![None; is_on_cut.len()];
        for cell in 0..cells.slots() {
            let (dofs, part) = (self.cell(cell), seams.parts[cell]);
            for (dof, &slot) in dofs.slots.iter().enumerate() {
                let entry = (cell * stride + dof) as u32;
                let mut join =
                    |facet| sets.join([entry, *seen.entry((slot, part, facet)).or_insert(entry)].into_iter());
                let (first, its_part) = *first_of_slot[slot as usize].get_or_insert((entry, part));
                if is_on_cut[slot as usize] {
                    let facets = dofs.element.facet_dofs.iter().enumerate();
                    for (facet, _) in facets.filter(|(facet, own)| own.contains(&dof) && !seams.is_cut(cell, *facet)) {
                        join(self.mesh.cell_entities(cell, self.mesh.dimension() - 1)[facet]);
                    }
                } else if its_part == part {
                    sets.join([entry, first].into_iter());
                } else {
                    join(0);
                }
            }
        }
        let (roots, mut firsts) = (sets.roots(), tabulate(slots.len(), |entry| entry));
        for (entry, &root) in roots.iter().enumerate() {
            let first = &mut firsts[root as usize];
            if cells.id((entry / stride) as u32) < cells.id((*first / stride) as u32) {
                *first = entry;
            }
        }
        tabulate(slots.len(), |entry| firsts[roots[entry] as usize])
    }

    /// The numbering with an unknown for each entry that is one of the `firsts`.
    fn divided(&self, firsts: &[usize]) -> Result<Numbering> {
        let (cells, stride) = (self.mesh.cells(), self.largest_cell());
        let owned_entries = cells.layout().owned_len() * stride;
        let is_used = |entry: usize| entry % stride < self.cell(entry / stride).slots.len();
        let (mut ids, mut starts, mut count) = (vec![0; owned_entries], vec![0], 0);
        for entry in 0..owned_entries {
            if firsts[entry] == entry && is_used(entry) {
                ids[entry] = count;
                count += 1;
            }
            starts.extend((entry % stride == stride - 1).then_some(count as u32));
        }
        let layout = Layout::new(self.comm(), count as usize)?;
        ids.iter_mut().for_each(|id| *id += layout.owned().start);
        let with_ghosts = |mut ids: Vec<u64>| {
            let ghosts = cells.fetch(|cell| ids[cell * stride..][..stride].to_vec())?;
            ids.extend(ghosts.into_iter().flatten());
            Ok::<_, halogrid_comm::Error>(ids)
        };
        let ids = with_ghosts(ids)?;
        let ids = with_ghosts(tabulate(owned_entries, |entry| ids[firsts[entry]]))?;
        let halo = Halo::covering(&layout, (0..ids.len()).filter(|&entry| is_used(entry)).map(|entry| ids[entry]))?;
        let slots = tabulate(ids.len(), |entry| halo.slot(ids[entry]).unwrap_or(0));
        let Numbering { lengths, orientations, .. } = &*self.numbering;
        Ok(Numbering {
            halo,
            starts,
            slots,
            stride,
            lengths: *lengths,
            orientations: orientations.clone(),
            constraints: None,
        })
    }
}
