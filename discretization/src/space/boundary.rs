//! The unknowns on a boundary, and their values.

use halogrid_comm::Result;
use halogrid_mesh::{Boundary, CellEntity};
use rayon::prelude::*;

use super::{Space, combine, in_order, to_owners};
use crate::coefficient::Data;
use crate::dense::zeroed;
use crate::element::{Family, Operator};
use crate::form::surface::normal;
use crate::geometry::{CellMap, Point, Vector, cofactors};

/// A space in which the unknowns on some boundaries are fixed.
#[derive(Clone)]
pub(crate) struct Essential {
    pub(crate) space: Space,
    pub(crate) boundaries: Vec<Boundary>,
    /// For each slot.
    pub(crate) is_fixed: Vec<bool>,
}

impl Essential {
    /// With nothing fixed.
    pub(crate) fn none(space: &Space) -> Self {
        let is_fixed = vec![false; space.halo().slots()];
        Self { space: space.clone(), boundaries: Vec::new(), is_fixed }
    }

    pub(crate) fn new(space: &Space, boundaries: &[Boundary]) -> Result<Self> {
        Self::with_cells(space, boundaries, &[])
    }

    /// Also fixes all unknowns of the local cells that are marked.
    pub(crate) fn with_cells(space: &Space, boundaries: &[Boundary], is_marked: &[bool]) -> Result<Self> {
        let mut is_fixed = vec![false; space.halo().slots()];
        for cell in (0..is_marked.len()).filter(|&cell| is_marked[cell]) {
            space.cell(cell).slots.iter().for_each(|&slot| is_fixed[slot as usize] = true);
        }
        for boundary in boundaries {
            for entity in space.mesh.boundary_entities(boundary)? {
                space.slots_on(entity).for_each(|slot| is_fixed[slot as usize] = true);
            }
        }
        if let Some(constraints) = space.constraints() {
            constraints.fix_masters(space.halo(), &mut is_fixed)?;
        }
        // Only its owner is sure to see all facets around an unknown.
        let ghosts = space.halo().fetch(|slot| is_fixed[slot])?;
        is_fixed[space.layout().owned_len()..].copy_from_slice(&ghosts);
        Ok(Self { space: space.clone(), boundaries: boundaries.to_vec(), is_fixed })
    }
}

impl Space {
    /// The slots on a facet, an edge or a vertex of a cell, with those on its own boundary.
    pub(crate) fn slots_on(&self, entity: CellEntity) -> impl Iterator<Item = u32> {
        let dofs = self.cell(entity.cell as usize);
        dofs.element.closure(entity).iter().map(move |&dof| dofs.slots[dof])
    }

    /// Sets the `values` of the slots on `boundary` to point samples of `data`. In H(div) a scalar is the outward
    /// normal part.
    pub(crate) fn sample_boundary(&self, boundary: &Boundary, data: &Data, values: &mut [f64]) -> Result<()> {
        let (piola, is_normal) = (self.piola(Operator::Value), self.family == Family::Hdiv && !data.is_vector());
        let sample = |entities: &[CellEntity]| {
            let (mut found, mut points, mut given, mut own) = (vec![], vec![], vec![], vec![]);
            for &entity in entities {
                let cell = entity.cell as usize;
                let (dofs, map) = (self.cell(cell), CellMap::of(&self.mesh, cell));
                let (samples, on_entity) = (&dofs.element.samples, dofs.element.closure(entity));
                points.clear();
                points.extend(on_entity.iter().map(|&dof| Point::from(map.point(&samples[dof].point))));
                data.evaluate(cell, &points, &mut given)?;
                let own = zeroed(&mut own, samples.len());
                for (&dof, &value) in on_entity.iter().zip(&given) {
                    let (jacobian, mut value) = (map.jacobian(&samples[dof].point), Vector::from(value));
                    if is_normal {
                        value = value.x
                            * (cofactors(&jacobian) * normal(dofs.element.shape, entity.index.into())).normalize();
                    }
                    own[dof] = piola.direction(&jacobian, &samples[dof].direction).dot(&value);
                }
                let shared = |dof| combine(&dofs.transformation(dof).functional, |other| own[other]);
                found.extend(on_entity.iter().map(|&dof| (dofs.slots[dof], shared(dof))));
            }
            Ok(found)
        };
        let mut entities = self.mesh.boundary_entities(boundary)?;
        let wanted = self.constraints().map(|_| self.with_masters(&entities)).transpose()?;
        if let Some(wanted) = &wanted {
            // A master's own cells may have no face on the boundary.
            let mut facets = Vec::from_iter(wanted.iter().filter_map(|&slot| self.facet_in_owning_cell(slot)));
            facets.sort_unstable();
            facets.dedup();
            let dimension = self.mesh.dimension() as u8 - 1;
            entities = facets.into_iter().map(|(cell, index)| CellEntity { cell, dimension, index }).collect();
        }
        for (slot, value) in in_order(entities.par_chunks(256).map(sample))?.into_iter().flatten() {
            if wanted.as_ref().is_none_or(|wanted| wanted.binary_search(&slot).is_ok()) {
                values[slot as usize] = value;
            }
        }
        Ok(())
    }

    /// The owned slots that lie on any rank's `entities` or are masters of such, in ascending order.
    fn with_masters(&self, entities: &[CellEntity]) -> Result<Vec<u32>> {
        let mut ids = Vec::new();
        for slot in entities.iter().flat_map(|&entity| self.slots_on(entity)) {
            if (slot as usize) < self.layout().owned_len() {
                let masters = self.masters(slot as usize).iter().map(|&(master, _)| master);
                ids.extend(masters.chain([slot]).map(|slot| (self.halo().id(slot), ())));
            }
        }
        let mut slots = Vec::from_iter(to_owners(self.layout(), ids)?.into_iter().map(|(slot, ())| slot as u32));
        slots.sort_unstable();
        slots.dedup();
        Ok(slots)
    }

    /// The owning cell of an owned slot, and a facet there on which it lies.
    fn facet_in_owning_cell(&self, slot: u32) -> Option<(u32, u8)> {
        let cell = self.owning_cell(slot);
        let dofs = self.cell(cell);
        let facet = dofs.element.facet_dofs.iter().position(|own| own.iter().any(|&dof| dofs.slots[dof] == slot))?;
        Some((cell as u32, facet as u8))
    }

    /// Makes `values` hold all slots: the owned ones as they are, the ghosts from their owners,
    /// and the hanging ones from their masters.
    pub(crate) fn fetch_ghosts(&self, values: &mut Vec<f64>) -> Result<()> {
        let ghosts = self.halo().fetch(|slot| values[slot])?;
        values.truncate(self.layout().owned_len());
        values.reserve_exact(ghosts.len());
        values.extend(ghosts);
        if let Some(constraints) = self.constraints() {
            constraints.fill(values);
        }
        Ok(())
    }
}
