//! Multigrid on fluxes on a GPU; see `kernels/cells.cu` and `kernels/fluxes.cu`.

use std::fmt::Display;

use halogrid_comm::{Halo, Result};
use halogrid_gpu::{Argument, Arguments, GROUP_SIZE, Gpu, NULL, Results, Threads, launch, per_item, with_constants};
use halogrid_linalg::backend::{Buffer, Memory, Real};
use halogrid_linalg::gpu::{Factors, MAX_PARTS, scan, unset_rows};
use halogrid_linalg::{Csr, Matrix, Terms};
use rayon::prelude::*;

use super::tables::{
    Cells, Connectivity, EdgeEnergies, EdgeFaces, FluxOps, INWARD, MAX_SHARES, MAX_SIDES, OUTER, OWNER, Overlapped,
    Refinement, TRIANGLE, WithGhosts,
};

/// For the kernels that read no table of cells, any count of sides will do.
const ANY_SIDES: usize = MAX_SIDES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Program {
    Cells { sides: usize },
    Fluxes { values: &'static str, sides: usize, split: bool },
}

impl Program {
    /// Only a program that is `split` touches ghosts.
    fn fluxes<T: Real>(sides: usize, split: bool) -> Self {
        Self::Fluxes { values: T::C_NAME, sides, split }
    }
}

// SAFETY: each launch is in this file, and the tests run it against the body on the host.
#[allow(unsafe_code)]
unsafe impl halogrid_gpu::Program for Program {
    fn source(&self) -> String {
        let (file, values, sides) = match *self {
            Self::Cells { sides } => (include_str!("../../kernels/cells.cu"), "double", sides),
            Self::Fluxes { values, sides, .. } => (include_str!("../../kernels/fluxes.cu"), values, sides),
        };
        let constants: [(_, &dyn Display); 10] = [
            ("SPLIT", &matches!(self, Self::Fluxes { split: true, .. })),
            ("T", &values),
            ("SIDES", &sides),
            ("NONE", &"(~0u)"),
            ("MAX_SIDES", &MAX_SIDES),
            ("MAX_SHARES", &MAX_SHARES),
            ("INWARD", &INWARD),
            ("OWNER", &OWNER),
            ("OUTER", &OUTER),
            ("TRIANGLE", &TRIANGLE),
        ];
        with_constants(&[include_str!("../../kernels/links.cu"), file].concat(), &constants)
    }
}

pub(crate) fn kernel_sources() -> impl Iterator<Item = String> {
    let fluxes = |sides, split| [Program::fluxes::<f32>(sides, split), Program::fluxes::<f64>(sides, split)];
    let variants = move |sides| [&[Program::Cells { sides }][..], &fluxes(sides, false), &fluxes(sides, true)].concat();
    (4..=MAX_SIDES).flat_map(variants).map(|program| halogrid_gpu::Program::source(&program))
}

impl<T: Real> Argument for WithGhosts<'_, T> {
    fn append_to(&self, arguments: &mut Arguments) {
        self.owned.len().append_to(arguments);
        [self.owned, self.ghosts].append_to(arguments);
    }
}

impl Argument for Overlapped<'_> {
    fn append_to(&self, arguments: &mut Arguments) {
        self.own.local().rows().append_to(arguments);
        [self.own.local(), &self.ghost_rows].append_to(arguments);
        self.ghost_slots.append_to(arguments);
    }
}

impl FluxOps for Gpu {
    fn refine(&self, step: &Refinement, inward: Option<&Buffer<u8>>) -> Result<Cells> {
        let Refinement { coarse, templates, parents, kinds, ghost_names, ghost_cells, is_lower } = step;
        let (cells, sides, coarse) = (8 * parents, coarse.cells.sides, &coarse.cells);
        let local = cells + ghost_names.len();
        let (mut links, mut owned_sides, mut counts) =
            (self.unset::<u32>(local * sides)?, self.unset::<u8>(cells)?, self.unset(cells)?);
        launch!(self, Program::Cells { sides }, per_item(local); refine_links(
            local, parents, coarse.links, kinds, ghost_names, ghost_cells, is_lower, templates.places,
            templates.shares, &mut links, &mut owned_sides, &mut counts,
        ))?;
        let starts = scan(self, &counts)?;
        let (mut faces, mut owners) = (self.unset(local * sides)?, self.unset(starts.total as usize)?);
        launch!(self, Program::Cells { sides }, per_item(cells * sides); number_faces(
            cells, coarse.faces, kinds, templates.places, links, owned_sides, starts.offsets, inward, &mut faces,
            &mut owners,
        ))?;
        Ok(Cells { sides, links, faces, owners })
    }

    fn overwrite_rows(&self, rows: &[u32], values: &[u32], table: &mut Buffer<u32>) -> Result<()> {
        let (count, width) = (rows.len(), values.len() / rows.len().max(1));
        launch!(self, Program::Cells { sides: ANY_SIDES }, per_item(values.len()); overwrite_rows(
            count, width, self.upload(rows)?, self.upload(values)?, table,
        ))
    }

    fn pack_rows(&self, a: &Matrix, rows: &[u32], length: usize) -> Result<Buffer<f64>> {
        let (count, mut packed) = (rows.len() * length, self.unset(2 * rows.len() * length)?);
        launch!(self, Program::Cells { sides: ANY_SIDES }, per_item(count); pack_rows(
            count, length, self.upload(rows)?, a.local(), a.row_layout().owned().start, a.local().rows(),
            self.upload(a.halo().ghosts())?, &mut packed,
        ))?;
        Ok(packed)
    }

    fn unpack_rows(&self, packed: &Buffer<f64>, halo: &Halo) -> Result<(Buffer<u32>, Buffer<f64>)> {
        let (count, first, owned) = (packed.len() / 2, halo.layout().owned().start, halo.layout().owned_len());
        let mut ghosts = Vec::from_iter(halo.ghosts().iter().zip(owned as u64..).map(|(&id, slot)| [id, slot]));
        ghosts.par_sort_unstable_by_key(|&[id, _]| id);
        let (mut columns, mut values) = (self.unset(count)?, self.unset(count)?);
        launch!(self, Program::Cells { sides: ANY_SIDES }, per_item(count); unpack_rows(
            count, packed, first, owned, ghosts.len(), self.upload(&ghosts)?, &mut columns, &mut values,
        ))?;
        Ok((columns, values))
    }

    fn edge_faces(&self, step: &Refinement, Connectivity { cells, halo }: &Connectivity) -> Result<EdgeFaces> {
        let (count, program) = (cells.owners.len(), Program::Cells { sides: cells.sides });
        let owned = [step.parents, halo.layout().owned_len()];
        let level = [&cells.links, &cells.faces, &cells.owners, &step.ghost_names];
        let (kinds, across) = (&step.kinds, &step.templates.across);
        let (mut starting, mut rings, mut lengths) = (self.unset::<u8>(count)?, self.unset(count)?, self.unset(count)?);
        launch!(self, program, per_item(count); count_rings(
            count, owned, level, kinds, across, &mut starting, &mut rings, &mut lengths,
        ))?;
        let (rings, lengths) = (scan(self, &rings)?, scan(self, &lengths)?);
        let (mut offsets, mut faces, mut edges) =
            (self.unset(rings.total as usize + 1)?, self.unset(lengths.total as usize)?, self.zeros(count)?);
        launch!(self, program, per_item(count); list_rings(
            count, owned, level, kinds, across, starting, rings.offsets, lengths.offsets, &mut offsets, &mut faces,
            &mut edges,
        ))?;
        Ok(EdgeFaces { offsets, faces, edges })
    }

    fn edge_energies(&self, edges: &EdgeFaces, a: &Overlapped) -> Result<EdgeEnergies> {
        let count = edges.offsets.len() - 1;
        let threads = Threads { groups: per_item(count).groups.min(MAX_PARTS), ..per_item(0) };
        let (mut diagonal, mut inverse) = (self.unset(count)?, self.unset(count)?);
        launch!(self, Program::Cells { sides: ANY_SIDES }, threads; ring_energies(
            count, edges.offsets, edges.faces, a, &mut diagonal, &mut inverse, Results,
        ))?;
        let extremes = |[least, most]: [f64; 2], part: [f64; 2]| [least.min(part[0]), most.max(part[1])];
        let cancellation = self.results(threads.groups)?.into_iter().fold([f64::INFINITY, 0.0], extremes);
        Ok(EdgeEnergies { diagonal, inverse, cancellation })
    }

    fn coarsen_cells(&self, step: &Refinement, fine: &Connectivity, a: &Overlapped) -> Result<Buffer<f64>> {
        let (parents, sides) = (step.parents, fine.cells.sides);
        let families = Threads { groups: parents.div_ceil(GROUP_SIZE / (8 * sides)), ..per_item(0) };
        let mut matrices = self.unset(parents * sides * sides)?;
        launch!(self, Program::Cells { sides }, families; coarsen_cells(
            parents, fine.cells.faces, step.kinds, step.templates.weights, a, &mut matrices,
        ))?;
        Ok(matrices)
    }

    fn join_cells(&self, Connectivity { cells, halo }: &Connectivity, matrices: &Buffer<f64>) -> Result<Csr> {
        let (count, program) = (halo.layout().owned_len(), Program::Cells { sides: cells.sides });
        let (level, mut lengths) = ([&cells.links, &cells.faces, &cells.owners], self.unset(count)?);
        launch!(self, program, per_item(count); join_cells(count, level, NULL, NULL, &mut lengths, NULL))?;
        let mut joined = unset_rows(self, scan(self, &lengths)?, halo.slots())?;
        launch!(self, program, per_item(count); join_cells(count, level, matrices, &mut joined))?;
        Ok(joined)
    }

    fn circulate<T: Real>(
        &self,
        edges: &EdgeFaces,
        factors: [&Buffer<T>; 2],
        r: WithGhosts<T>,
        potentials: &mut Buffer<T>,
    ) -> Result<()> {
        let count = potentials.len();
        launch!(self, Program::fluxes::<T>(ANY_SIDES, !r.ghosts.is_empty()), per_item(count).early(); circulate(
            count, edges.offsets, edges.faces, factors, r, potentials,
        ))
    }

    fn add_curl<T: Real>(
        &self,
        edges: &EdgeFaces,
        potentials: &Buffer<T>,
        terms: &Terms<T>,
        x: &mut Buffer<T>,
    ) -> Result<()> {
        let (count, (of_b, b)) = (x.len(), terms.b.unzip());
        let factors = Factors::<T, _>::new([terms.product, of_b.unwrap_or(0.0), terms.y]);
        launch!(self, Program::fluxes::<T>(ANY_SIDES, false), per_item(count).early(); add_curl(
            count, edges.edges, factors, potentials, b, x,
        ))
    }

    fn restrict_fluxes<T: Real>(
        &self,
        Refinement { coarse, templates, parents, kinds, .. }: &Refinement,
        fine: &Connectivity,
        factors: [&Buffer<T>; 2],
        r: &Buffer<T>,
        b: &mut Buffer<T>,
        ghosts: &mut Buffer<T>,
    ) -> Result<()> {
        let Cells { sides, links, faces, owners } = &coarse.cells;
        launch!(self, Program::fluxes::<T>(*sides, !ghosts.is_empty()), per_item(owners.len()).early(); restrict_fluxes(
            owners.len(), parents, links, faces, owners, kinds, templates.shares, templates.weights, fine.cells.faces,
            factors, r, WithGhosts { owned: b, ghosts },
        ))
    }

    fn prolong_fluxes<T: Real>(
        &self,
        step: &Refinement,
        fine: &Connectivity,
        factor: f64,
        coarse: WithGhosts<T>,
        x: &mut Buffer<T>,
    ) -> Result<()> {
        let (count, factor) = (x.len(), Factors::<T, _>::new([factor]));
        launch!(self, Program::fluxes::<T>(fine.cells.sides, !coarse.ghosts.is_empty()), per_item(count).early(); prolong_fluxes(
            count, fine.cells.owners, step.coarse.cells.faces, step.kinds, step.templates.weights, factor, coarse, x,
        ))
    }
}
