//! The unknowns on a boundary, and their values.

use halogrid_comm::Result;
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use super::{Space, combine, in_order};
use crate::coefficient::Data;
use crate::dense::zeroed;
use crate::element::Operator;
use crate::geometry::{CellMap, Point, Vector};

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
        let mut is_fixed = vec![false; space.halo().slots()];
        for boundary in boundaries {
            for (cell, facet) in space.mesh.boundary_facets(boundary)? {
                let dofs = space.cell(cell as usize);
                for &dof in &dofs.element.facet_dofs[usize::from(facet)] {
                    is_fixed[dofs.slots[dof] as usize] = true;
                }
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

    /// Facets of owned cells that have all the fixed unknowns that this rank owns.
    fn facets(&self) -> Vec<(u32, u8)> {
        let facets = |cell: usize| {
            let (dofs, homed) = (self.space.cell(cell), self.space.homed(cell..cell + 1));
            let is_wanted =
                move |&dof: &usize| self.is_fixed[dofs.slots[dof] as usize] && homed.contains(&dofs.slots[dof]);
            let wanted =
                (0..).zip(&dofs.element.facet_dofs).filter(move |(_, on_facet)| on_facet.iter().any(&is_wanted));
            wanted.map(move |(facet, _)| (cell as u32, facet))
        };
        self.space.runs().flat_map_iter(|cells| cells.flat_map(facets)).collect()
    }
}

impl Space {
    /// Sets the `values` of the slots on `boundary` to point samples of `data`.
    pub(crate) fn sample_boundary(&self, boundary: &Boundary, data: &Data, values: &mut [f64]) -> Result<()> {
        let piola = self.piola(Operator::Value);
        let fixed = self.constraints().map(|_| Essential::new(self, std::slice::from_ref(boundary))).transpose()?;
        let sample = |facets: &[(u32, u8)]| {
            let (mut found, mut points, mut given, mut own) = (vec![], vec![], vec![], vec![]);
            for &(cell, facet) in facets {
                let (dofs, map) = (self.cell(cell as usize), CellMap::of(&self.mesh, cell as usize));
                let (samples, on_facet) = (&dofs.element.samples, &dofs.element.facet_dofs[usize::from(facet)]);
                points.clear();
                points.extend(on_facet.iter().map(|&dof| Point::from(map.point(&samples[dof].point))));
                data.evaluate(cell as usize, &points, &mut given)?;
                let own = zeroed(&mut own, samples.len());
                for (&dof, &value) in on_facet.iter().zip(&given) {
                    let jacobian = map.jacobian(&samples[dof].point);
                    own[dof] = piola.direction(&jacobian, &samples[dof].direction).dot(&Vector::from(value));
                }
                let shared = |dof| combine(&dofs.turn(dof).functional, |other| own[other]);
                found.extend(on_facet.iter().map(|&dof| (dofs.slots[dof], shared(dof))));
            }
            Ok(found)
        };
        let facets = fixed.as_ref().map_or_else(|| self.mesh.boundary_facets(boundary), |fixed| Ok(fixed.facets()))?;
        for (slot, value) in in_order(facets.par_chunks(256).map(sample))?.into_iter().flatten() {
            if fixed.as_ref().is_none_or(|fixed| fixed.is_fixed[slot as usize]) {
                values[slot as usize] = value;
            }
        }
        Ok(())
    }

    /// Makes `values` hold all slots: the owned ones as they are, the ghosts from their owners,
    /// and the hanging ones from their masters.
    pub(crate) fn fetch_ghosts(&self, values: &mut Vec<f64>) -> Result<()> {
        let ghosts = self.halo().fetch(|slot| values[slot])?;
        values.truncate(self.layout().owned_len());
        values.reserve_exact(ghosts.len());
        values.extend(ghosts);
        self.constraints().into_iter().for_each(|constraints| constraints.fill(values));
        Ok(())
    }
}
