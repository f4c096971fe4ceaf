//! The cycle of multigrid on fluxes, on the host.

use halogrid_comm::Result;
use rayon::prelude::*;

use super::{CHUNK, Cpu, cells};
use crate::Csr;
use crate::backend::Real;
use crate::fluxes::{Cells, FluxOps, HOME, INWARD, NONE, Refinement, RingEnergies, Rings, link, unlink};

/// `value`, negated if the entry is [`INWARD`].
#[inline(always)]
pub(super) fn signed<T: Real>(entry: u32, value: T) -> T {
    [T::round_from(1.0), T::round_from(-1.0)][(entry & INWARD) as usize] * value
}

#[inline(always)]
fn sum<T: Real>(terms: impl Iterator<Item = T>) -> T {
    terms.fold(T::zeroed(), |sum, term| sum + term)
}

/// `yᵢ ← value(i, yᵢ)`, in parallel.
fn update<T: Real>(y: &mut [T], value: impl Fn(usize, T) -> T + Sync) -> Result<()> {
    y.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, y)| {
        y.iter_mut().zip(chunk * CHUNK..).for_each(|(y, i)| *y = value(i, *y));
    });
    Ok(())
}

impl FluxOps for Cpu {
    fn refine(&self, step: &Refinement<Self>, inward: Option<&Vec<u8>>) -> Result<Cells<Self>> {
        Ok(cells::refine(step, inward))
    }

    fn rings(&self, step: &Refinement<Self>, fine: &Cells<Self>) -> Result<Rings<Self>> {
        Ok(cells::rings(step, fine))
    }

    fn ring_energies(&self, rings: &Rings<Self>, a: &Csr<Self>) -> Result<RingEnergies<Self>> {
        Ok(cells::ring_energies(rings, a))
    }

    fn coarsen_fluxes(&self, step: &Refinement<Self>, fine: &Cells<Self>, a: &Csr<Self>) -> Result<Csr<Self>> {
        cells::coarsen(step, fine, a)
    }

    fn circulate<T: Real>(
        &self,
        Rings { offsets, faces, .. }: &Rings<Self>,
        [of_rings, of_faces]: [&Vec<T>; 2],
        r: &Vec<T>,
        potentials: &mut Vec<T>,
    ) -> Result<()> {
        let term = |&entry: &u32| signed(entry, of_faces[entry as usize >> 1] * r[entry as usize >> 1]);
        update(potentials, |i, _| {
            of_rings[i] * sum(faces[offsets[i] as usize..offsets[i + 1] as usize].iter().map(term))
        })
    }

    fn add_curl<T: Real>(
        &self,
        rings: &Rings<Self>,
        factors: [f64; 3],
        potentials: &Vec<T>,
        r: &Vec<T>,
        x: &mut Vec<T>,
    ) -> Result<()> {
        let ([of_curl, of_r, of_x], zero) = (factors.map(T::round_from), T::zeroed());
        let term = |rim: u32| potentials.get((rim as usize >> 1).wrapping_sub(1)).map_or(zero, |&p| signed(rim, p));
        let times = |factor: T, value: T| if factor == zero { zero } else { factor * value };
        update(x, |i, x| of_curl * sum(rings.rims[i].into_iter().map(term)) + (times(of_r, r[i]) + times(of_x, x)))
    }

    /// A fine face counts in its home, as in the prolongation.
    fn restrict_fluxes<T: Real>(
        &self,
        Refinement { coarse, cuts, kinds }: &Refinement<Self>,
        fine: &Cells<Self>,
        [of_coarse, of_fine]: [&Vec<T>; 2],
        r: &Vec<T>,
        b: &mut Vec<T>,
    ) -> Result<()> {
        let in_cell = |view: u32| {
            let (parent, side, _) = unlink(view);
            let kind = usize::from(kinds[parent]);
            let term = |&share: &u32| {
                let ((child, own, _), entry) = (unlink(share), fine.faces[fine.at(link(8 * parent, 0, 0) + share)]);
                let (weight, face) = (T::round_from(cuts.weights[kind][child][own][side].into()), entry as usize >> 2);
                (entry != NONE && entry & HOME != 0).then(|| signed(entry, weight * of_fine[face] * r[face]))
            };
            let shares = cuts.shares[kind][side].iter().take_while(|&&share| share != NONE);
            signed(coarse.faces[coarse.at(view)], sum(shares.filter_map(term)))
        };
        update(b, |face, _| of_coarse[face] * sum(coarse.views(face).map(in_cell)))
    }

    fn prolong_fluxes<T: Real>(
        &self,
        step: &Refinement<Self>,
        fine: &Cells<Self>,
        coarse: &Vec<T>,
        x: &mut Vec<T>,
    ) -> Result<()> {
        update(x, |face, x| {
            let (home, (cell, side, _)) = (fine.homes[face], unlink(fine.homes[face]));
            if home == NONE {
                return x;
            }
            let weights = step.cuts.weights[usize::from(step.kinds[cell / 8])][cell % 8][side];
            let term = |(&entry, weight): (&u32, f32)| {
                let flux = coarse.get(entry as usize >> 2)?;
                Some(signed(entry ^ home, T::round_from(weight.into()) * *flux))
            };
            x + sum(step.coarse.faces_of(cell / 8).iter().zip(weights).filter_map(term))
        })
    }
}
