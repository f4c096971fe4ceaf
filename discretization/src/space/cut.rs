//! Spaces in H1 whose functions may jump across some faces, the *seams*.
//!
//! A node on a seam has an unknown for each group of the cells around it that no seam divides. Its owning cell is the
//! first of that group. A rank has all cells around the nodes of its own, so it finds the groups without messages.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Halo, Layout, Result, ensure_input};
use halogrid_mesh::{Boundary, Hanging, Mesh, Region, mix};
use rayon::prelude::*;

use super::numbering::{Numbering, accumulate};
use super::{Space, face_ids};
use crate::element::Family;

/// Both lists have an entry for each local cell.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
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

    /// Whether no seam lies between a hanging facet and its master.
    pub(super) fn joins(&self, &Hanging { cell, facet, master, .. }: &Hanging) -> bool {
        self.parts[cell as usize] == self.parts[master as usize] && !self.is_cut(cell as usize, facet.into())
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

    pub(crate) fn seams(&self) -> Option<&Seams> {
        self.seams.as_deref()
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
        let has_cuts = || mesh.comm().all_reduce(seams.facets.iter().any(|&bits| bits != 0), |a, b| a || b);
        let hanging_faces = (mesh.has_hanging_nodes() && has_cuts()?).then(|| face_ids(mesh)).transpose()?;
        let numbering = Arc::new(whole.divided(&whole.firsts(seams, hanging_faces.as_deref()))?);
        Self { numbering, seams: Some(seams.clone()), ..whole }.with_hanging_constraints()
    }

    /// For each entry of the [cells' slots](Self::cell_slots), the entry of the same unknown in its owning cell. A
    /// mesh that has both cuts and hanging nodes comes with the [ids](face_ids) of its faces.
    fn firsts(&self, seams: &Seams, hanging_faces: Option<&[u64]>) -> Vec<usize> {
        let (cells, stride, slots) = (self.mesh.cells(), self.largest_cell(), self.cell_slots());
        let entries = || (0..slots.len()).into_par_iter().filter(|&entry| self.is_used(entry));
        // The entries in the order of the cells on all ranks.
        let position = |entry: usize| cells.id((entry / stride) as u32) * stride as u64 + (entry % stride) as u64;
        let least = tabulate(self.halo().slots(), |_| AtomicU64::new(u64::MAX));
        entries().for_each(|entry| _ = least[slots[entry] as usize].fetch_min(position(entry), Relaxed));
        let mut firsts = tabulate(slots.len(), |entry| {
            let least = least[slots[entry] as usize].load(Relaxed);
            let cell = self.is_used(entry).then(|| cells.slot(least / stride as u64)).flatten();
            cell.map_or(entry, |cell| cell as usize * stride + (least % stride as u64) as usize)
        });

        let facets = |entry: usize| {
            let all = self.cell(entry / stride).element.facet_dofs.iter().enumerate();
            all.filter(move |(_, dofs)| dofs.contains(&(entry % stride))).map(|(facet, _)| facet)
        };
        let face = |cell: usize, facet: usize| self.mesh.cell_entities(cell, self.mesh.dimension() - 1)[facet];
        // A node that hangs may lie on a cut although no facet of its cells does.
        let hangs = |face: u32| {
            hanging_faces
                .is_some_and(|ids| ids[face as usize] != self.mesh.entities(self.mesh.dimension() - 1).id(face))
        };
        let is_cut = |&entry: &usize| {
            let cell = entry / stride;
            (seams.facets[cell] != 0 || hanging_faces.is_some())
                && facets(entry).any(|facet| seams.is_cut(cell, facet) || hangs(face(cell, facet)))
        };
        let is_parted = |&entry: &usize| seams.parts[entry / stride] != seams.parts[firsts[entry] / stride];
        let [mut is_on_cut, mut is_on_seam] = [(); 2].map(|()| vec![false; least.len()]);
        for entry in entries().filter(|entry| is_cut(entry) || is_parted(entry)).collect::<Vec<_>>() {
            is_on_seam[slots[entry] as usize] = true;
            is_on_cut[slots[entry] as usize] |= is_cut(&entry);
        }

        // On a seam, entries are joined if they agree in their node, their part and, on a cut, a facet that is not cut.
        let mut on_seams: Vec<usize> = entries().filter(|&entry| is_on_seam[slots[entry] as usize]).collect();
        on_seams.par_sort_unstable_by_key(|&entry| (slots[entry], position(entry)));
        let nodes = on_seams.par_chunk_by(|&a, &b| slots[a] == slots[b]).flat_map_iter(|around| {
            let faces = |entry: usize| {
                let whole = facets(entry).filter(move |&facet| !seams.is_cut(entry / stride, facet));
                let faces = whole.map(move |facet| face(entry / stride, facet));
                faces.map(move |face| hanging_faces.map_or(face.into(), |ids| ids[face as usize]))
            };
            let are_joined = |a: usize, b: usize| {
                seams.parts[a / stride] == seams.parts[b / stride]
                    && (!is_on_cut[slots[a] as usize] || faces(a).any(|face| faces(b).any(|other| other == face)))
            };
            let (mut groups, mut waiting) = (vec![None; around.len()], Vec::new());
            for (start, &first) in around.iter().enumerate() {
                waiting.push(start);
                while let Some(next) = waiting.pop() {
                    if groups[next].is_none() {
                        groups[next] = Some(first);
                        waiting.extend(
                            (0..around.len()).filter(|&k| groups[k].is_none() && are_joined(around[next], around[k])),
                        );
                    }
                }
            }
            around.iter().copied().zip(groups.into_iter().flatten())
        });
        nodes.collect::<Vec<_>>().into_iter().for_each(|(entry, first)| firsts[entry] = first);
        if hanging_faces.is_none() || self.mesh.dimension() < 3 {
            return firsts;
        }

        // Smaller cells may lie between two that share an edge. So its entries are joined if they are at both ends.
        let on_edges = entries().filter_map(|entry| {
            let ends = self.ends_of_edge(entry).filter(|ends| ends.iter().any(|&end| is_on_seam[slots[end] as usize]));
            let [a, b] = ends?.map(|end| firsts[end]);
            Some(((slots[entry], a.min(b), a.max(b)), position(entry), entry))
        });
        let mut on_edges: Vec<_> = on_edges.collect();
        on_edges.par_sort_unstable();
        for group in on_edges.chunk_by(|a, b| a.0 == b.0) {
            group.iter().for_each(|&(.., entry)| firsts[entry] = group[0].2);
        }
        firsts
    }

    /// For an entry of the cells' slots that lies inside an edge of a solid, those of the edge's vertices.
    fn ends_of_edge(&self, entry: usize) -> Option<[usize; 2]> {
        let stride = self.largest_cell();
        let (element, dof) = (self.cell(entry / stride).element, entry % stride);
        let facets = element.facet_dofs.iter().filter(|dofs| dofs.contains(&dof));
        let mut corners =
            (0..element.shape.vertices().len()).filter(|corner| facets.clone().all(|dofs| dofs.contains(corner)));
        match [corners.next(), corners.next(), corners.next()] {
            [Some(a), Some(b), None] => Some([a, b].map(|corner| entry - dof + corner)),
            _ => None,
        }
    }

    /// Whether an entry of the cells' slots is one of its cell's unknowns, and not room for those of a larger cell.
    fn is_used(&self, entry: usize) -> bool {
        let Numbering { stride, lengths, .. } = &*self.numbering;
        entry % stride < lengths[self.mesh.shape(entry / stride) as usize]
    }

    /// The numbering with an unknown for each entry that is one of the `firsts`.
    fn divided(&self, firsts: &[usize]) -> Result<Numbering> {
        let (cells, stride) = (self.mesh.cells(), self.largest_cell());
        let (owned, owned_entries) = (cells.layout().owned_len(), cells.layout().owned_len() * stride);
        let new_ones =
            |cell: usize| (cell * stride..(cell + 1) * stride).filter(|&own| firsts[own] == own && self.is_used(own));
        let mut starts = tabulate(owned + 1, |cell| if cell < owned { new_ones(cell).count() as u32 } else { 0 });
        let count = accumulate(&mut starts);
        let (layout, mut ids) = (Layout::new(self.comm(), count)?, tabulate(owned_entries, |_| 0));
        let first_id = layout.owned().start;
        ids.par_chunks_mut(stride).enumerate().for_each(|(cell, ids)| {
            new_ones(cell).zip(first_id + u64::from(starts[cell])..).for_each(|(entry, id)| ids[entry % stride] = id);
        });
        let with_ghosts = |mut ids: Vec<u64>| {
            let ghosts = cells.fetch(|cell| ids[cell * stride..][..stride].to_vec())?;
            ids.extend(ghosts.into_iter().flatten());
            Ok::<_, halogrid_comm::Error>(ids)
        };
        let ids = with_ghosts(ids)?;
        let ids = with_ghosts(tabulate(owned_entries, |entry| ids[firsts[entry]]))?;
        let ghosts = (0..ids.len())
            .into_par_iter()
            .filter(|&entry| !layout.owned().contains(&ids[entry]) && self.is_used(entry));
        let halo = Halo::covering(&layout, ghosts.map(|entry| ids[entry]).collect::<Vec<_>>())?;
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
