//! Multigrid on fluxes; see `kernels/cells.cu` and `kernels/fluxes.cu`.

use halogrid_comm::Result;
use halogrid_linalg::Csr;
use halogrid_linalg::backend::{Counted, Memory, Real};
use halogrid_linalg::fluxes::{Cells, FluxOps, MAX_SIDES, Refinement, RingEnergies, Rings};

use super::MAX_PARTS;
use crate::Gpu;
use crate::driver::Grid;
use crate::launch::{Factors, NULL, Results, launch, per_item};
use crate::memory::Buffer;
use crate::program::{GROUP_SIZE, Program};

/// For the kernels that read no table of cells, any count of sides will do.
const ANY_SIDES: usize = MAX_SIDES;

impl FluxOps for Gpu {
    fn refine(&self, step: &Refinement<Self>, inward: Option<&Buffer<u8>>) -> Result<Cells<Self>> {
        let Refinement { coarse, cuts, kinds } = step;
        let (cells, sides) = (8 * kinds.count(), coarse.sides);
        let (mut links, mut homed, mut counts) =
            (self.unset::<u32>(cells * sides)?, self.unset::<u8>(cells)?, self.unset(cells)?);
        launch!(self, Program::Cells { sides }, per_item(cells); refine_links(
            cells, &coarse.links, kinds, &cuts.places, &cuts.shares, &mut links, &mut homed, &mut counts,
        ))?;
        let starts = self.scan(&counts)?;
        let (mut faces, mut homes) = (self.unset(cells * sides)?, self.unset(starts.total as usize)?);
        launch!(self, Program::Cells { sides }, per_item(cells * sides); number_faces(
            cells, &coarse.faces, kinds, &cuts.places, &links, &homed, &starts.offsets, inward, &mut faces, &mut homes,
        ))?;
        Ok(Cells { sides, links, faces, homes })
    }

    fn rings(&self, step: &Refinement<Self>, fine: &Cells<Self>) -> Result<Rings<Self>> {
        let (count, program) = (fine.homes.count(), Program::Cells { sides: fine.sides });
        let (level, kinds, across) = ([&fine.links, &fine.faces, &fine.homes], step.kinds, &step.cuts.across);
        let (mut starting, mut rings, mut lengths) = (self.unset::<u8>(count)?, self.unset(count)?, self.unset(count)?);
        launch!(self, program, per_item(count); count_rings(
            count, level, kinds, across, &mut starting, &mut rings, &mut lengths,
        ))?;
        let (rings, lengths) = (self.scan(&rings)?, self.scan(&lengths)?);
        let (mut offsets, mut faces, mut rims) =
            (self.unset(rings.total as usize + 1)?, self.unset(lengths.total as usize)?, self.zeros(count)?);
        launch!(self, program, per_item(count); list_rings(
            count, level, kinds, across, &starting, &rings.offsets, &lengths.offsets, &mut offsets, &mut faces,
            &mut rims,
        ))?;
        Ok(Rings { offsets, faces, rims })
    }

    fn ring_energies(&self, rings: &Rings<Self>, a: &Csr<Self>) -> Result<RingEnergies<Self>> {
        let count = rings.offsets.count() - 1;
        let grid = Grid { groups: per_item(count).groups.min(MAX_PARTS), ..per_item(0) };
        let (mut diagonal, mut inverse) = (self.unset(count)?, self.unset(count)?);
        launch!(self, Program::Cells { sides: ANY_SIDES }, grid; ring_energies(
            count, &rings.offsets, &rings.faces, a, &mut diagonal, &mut inverse, Results,
        ))?;
        let extremes = |(least, most): (f64, f64), part: [f64; 2]| (least.min(part[0]), most.max(part[1]));
        let (least, most) = self.results(grid.groups)?.into_iter().fold((f64::INFINITY, 0.0), extremes);
        Ok(RingEnergies { diagonal, inverse, cancellation: least..=most })
    }

    fn coarsen_fluxes(&self, step: &Refinement<Self>, fine: &Cells<Self>, a: &Csr<Self>) -> Result<Csr<Self>> {
        let Refinement { coarse: Cells { sides, links, faces, homes }, cuts, kinds } = step;
        let (parents, count, program) = (kinds.count(), homes.count(), Program::Cells { sides: *sides });
        let families = Grid { groups: parents.div_ceil(GROUP_SIZE / (8 * sides)), ..per_item(0) };
        let (mut matrices, mut lengths) = (self.unset::<f64>(parents * sides * sides)?, self.unset(count)?);
        launch!(self, program, per_item(count); join_cells(count, links, faces, homes, NULL, NULL, &mut lengths, NULL))?;
        let mut coarse = self.unset_rows(self.scan(&lengths)?, count)?;
        launch!(self, program, families; coarsen_cells(parents, &fine.faces, kinds, &cuts.weights, a, &mut matrices))?;
        launch!(self, program, per_item(count); join_cells(count, links, faces, homes, &matrices, &mut coarse))?;
        Ok(coarse)
    }

    fn circulate<T: Real>(
        &self,
        rings: &Rings<Self>,
        [of_rings, of_faces]: [&Buffer<T>; 2],
        r: &Buffer<T>,
        potentials: &mut Buffer<T>,
    ) -> Result<()> {
        let count = potentials.count();
        launch!(self, Program::fluxes::<T>(ANY_SIDES), per_item(count).early(); circulate(
            count, &rings.offsets, &rings.faces, of_rings, of_faces, r, potentials,
        ))
    }

    fn add_curl<T: Real>(
        &self,
        rings: &Rings<Self>,
        factors: [f64; 3],
        potentials: &Buffer<T>,
        r: &Buffer<T>,
        x: &mut Buffer<T>,
    ) -> Result<()> {
        let (count, factors) = (x.count(), Factors::<T, _>::new(factors));
        launch!(self, Program::fluxes::<T>(ANY_SIDES), per_item(count).early(); add_curl(
            count, &rings.rims, factors, potentials, r, x,
        ))
    }

    fn restrict_fluxes<T: Real>(
        &self,
        Refinement { coarse, cuts, kinds }: &Refinement<Self>,
        fine: &Cells<Self>,
        [of_coarse, of_fine]: [&Buffer<T>; 2],
        r: &Buffer<T>,
        b: &mut Buffer<T>,
    ) -> Result<()> {
        let (count, level) = (b.count(), [&coarse.links, &coarse.faces, &coarse.homes]);
        launch!(self, Program::fluxes::<T>(fine.sides), per_item(count).early(); restrict_fluxes(
            count, level, kinds, &cuts.shares, &cuts.weights, &fine.faces, of_coarse, of_fine, r, b,
        ))
    }

    fn prolong_fluxes<T: Real>(
        &self,
        step: &Refinement<Self>,
        fine: &Cells<Self>,
        coarse: &Buffer<T>,
        x: &mut Buffer<T>,
    ) -> Result<()> {
        let count = x.count();
        launch!(self, Program::fluxes::<T>(fine.sides), per_item(count).early(); prolong_fluxes(
            count, &fine.homes, &step.coarse.faces, step.kinds, &step.cuts.weights, coarse, x,
        ))
    }
}
