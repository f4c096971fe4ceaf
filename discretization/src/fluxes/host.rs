//! The cycle of multigrid on fluxes, on the host.

use halogrid_comm::{Halo, Result};
use halogrid_linalg::backend::{Buffer, Memory, Real};
use halogrid_linalg::cpu::{CHUNK, tabulate};
use halogrid_linalg::{Cpu, Csr, Matrix, Terms};
use rayon::prelude::*;

use super::host_setup;
use super::tables::{
    Cells, Connectivity, EdgeEnergies, EdgeFaces, FluxOps, INWARD, NONE, OWNER, Overlapped, Refinement, WithGhosts,
    link, unlink,
};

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

impl<'a, T: Real> WithGhosts<'a, T> {
    /// The value of a face, if that is one.
    #[inline(always)]
    fn reader(self) -> impl Fn(usize) -> Option<T> + Sync + use<'a, T> {
        let (owned, ghosts) = (&self.owned[..], &self.ghosts[..]);
        move |face| owned.get(face).or_else(|| ghosts.get(face - owned.len())).copied()
    }
}

impl FluxOps for Cpu {
    fn refine(&self, step: &Refinement, inward: Option<&Buffer<u8>>) -> Result<Cells> {
        Ok(host_setup::refine(step, inward))
    }

    fn overwrite_rows(&self, rows: &[u32], values: &[u32], table: &mut Buffer<u32>) -> Result<()> {
        let width = values.len().checked_div(rows.len()).unwrap_or(1);
        for (&row, values) in rows.iter().zip(values.chunks_exact(width)) {
            table[row as usize * width..][..width].copy_from_slice(values);
        }
        Ok(())
    }

    fn pack_rows(&self, a: &Matrix, rows: &[u32], length: usize) -> Result<Buffer<f64>> {
        let mut packed = [-1.0, 0.0].repeat(rows.len() * length);
        packed.par_chunks_mut(2 * length).zip(rows).with_min_len(CHUNK / 8).for_each(|(entries, &row)| {
            for (entry, (id, value)) in entries.chunks_exact_mut(2).zip(a.row(row as usize)) {
                entry.copy_from_slice(&[id as f64, value]);
            }
        });
        Ok(packed.into())
    }

    fn unpack_rows(&self, packed: &Buffer<f64>, halo: &Halo) -> Result<(Buffer<u32>, Buffer<f64>)> {
        let (packed, count) = (&packed[..], packed.len() / 2);
        let columns = tabulate(count, |e| halo.slot(packed[2 * e] as i64 as u64).unwrap_or(NONE));
        Ok((columns.into(), tabulate(count, |e| packed[2 * e + 1]).into()))
    }

    fn edge_faces(&self, step: &Refinement, fine: &Connectivity) -> Result<EdgeFaces> {
        Ok(host_setup::edge_faces(step, fine))
    }

    fn edge_energies(&self, edges: &EdgeFaces, a: &Overlapped) -> Result<EdgeEnergies> {
        Ok(host_setup::edge_energies(edges, a))
    }

    fn coarsen_cells(&self, step: &Refinement, fine: &Connectivity, a: &Overlapped) -> Result<Buffer<f64>> {
        let sides = fine.cells.sides;
        let mut matrices = self.unset(step.parents * sides * sides)?;
        matrices.par_chunks_mut(sides * sides).enumerate().with_min_len(CHUNK / 8).for_each(|(parent, matrix)| {
            let rows = host_setup::coarsen_cell(step, &fine.cells, a, parent);
            matrix.chunks_exact_mut(sides).zip(rows).for_each(|(target, row)| target.copy_from_slice(&row[..sides]));
        });
        Ok(matrices)
    }

    fn join_cells(&self, level: &Connectivity, matrices: &Buffer<f64>) -> Result<Csr> {
        host_setup::join_cells(level, matrices)
    }

    fn circulate<T: Real>(
        &self,
        edges: &EdgeFaces,
        factors: [&Buffer<T>; 2],
        r: WithGhosts<T>,
        potentials: &mut Buffer<T>,
    ) -> Result<()> {
        let (offsets, faces, r) = (&edges.offsets[..], &edges.faces[..], r.reader());
        let [of_edges, of_faces] = factors.map(|factors| &factors[..]);
        let term = |&entry: &u32| Some(signed(entry, of_faces[entry as usize >> 1] * r(entry as usize >> 1)?));
        update(potentials, |i, _| {
            of_edges[i] * sum(faces[offsets[i] as usize..offsets[i + 1] as usize].iter().filter_map(term))
        })
    }

    fn add_curl<T: Real>(
        &self,
        edges: &EdgeFaces,
        potentials: &Buffer<T>,
        terms: &Terms<T>,
        x: &mut Buffer<T>,
    ) -> Result<()> {
        let (edges, potentials, zero) = (&edges.edges[..], &potentials[..], T::zeroed());
        let (of_curl, of_x) = (T::round_from(terms.product), T::round_from(terms.y));
        let b = terms.b.map(|(factor, b)| (T::round_from(factor), &b[..]));
        let term = |edge: u32| potentials.get((edge as usize >> 1).wrapping_sub(1)).map_or(zero, |&p| signed(edge, p));
        update(x, |i, x| {
            let rest = b.map_or(zero, |(factor, b)| factor * b[i]) + if of_x == zero { zero } else { of_x * x };
            of_curl * sum(edges[i].into_iter().map(term)) + rest
        })
    }

    fn restrict_fluxes<T: Real>(
        &self,
        step: &Refinement,
        fine: &Connectivity,
        factors: [&Buffer<T>; 2],
        r: &Buffer<T>,
        b: &mut Buffer<T>,
        ghosts: &mut Buffer<T>,
    ) -> Result<()> {
        let (coarse, fine, templates, parents) = (&step.coarse.cells, &fine.cells, &*step.templates, step.parents);
        let ([of_coarse, of_fine], kinds, r) = (factors.map(|factors| &factors[..]), &step.kinds[..], &r[..]);
        let in_cell = |view: u32| {
            let (parent, side, _) = unlink(view);
            let kind = usize::from(kinds[parent]);
            let term = |&share: &u32| {
                let ((child, own, _), entry) = (unlink(share), fine.faces[fine.at(link(8 * parent, 0, 0) + share)]);
                let (weight, face) =
                    (T::round_from(templates.weights[kind][child][own][side].into()), entry as usize >> 2);
                (entry != NONE && entry & OWNER != 0).then(|| signed(entry, weight * of_fine[face] * r[face]))
            };
            let shares = templates.shares[kind][side].iter().take_while(|&&share| share != NONE);
            signed(coarse.faces[coarse.at(view)], sum(shares.filter_map(term)))
        };
        let total = |face: usize| {
            of_coarse[face] * sum(coarse.views(face).filter(|&view| unlink(view).0 < parents).map(in_cell))
        };
        let owned = b.len();
        update(b, |face, _| total(face))?;
        update(ghosts, |ghost, _| total(owned + ghost))
    }

    fn prolong_fluxes<T: Real>(
        &self,
        step: &Refinement,
        fine: &Connectivity,
        factor: f64,
        coarse: WithGhosts<T>,
        x: &mut Buffer<T>,
    ) -> Result<()> {
        let (owners, kinds, weights) = (&fine.cells.owners[..], &step.kinds[..], &step.templates.weights[..]);
        let (parents, coarse, factor) = (&step.coarse.cells, coarse.reader(), T::round_from(factor));
        update(x, |face, x| {
            let (owner, (cell, side, _)) = (owners[face], unlink(owners[face]));
            if owner == NONE {
                return x;
            }
            let term = |(&entry, weight): (&u32, f32)| {
                Some(signed(entry ^ owner, T::round_from(weight.into()) * coarse(entry as usize >> 2)?))
            };
            let weights = weights[usize::from(kinds[cell / 8])][cell % 8][side];
            x + factor * sum(parents.faces_of(cell / 8).iter().zip(weights).filter_map(term))
        })
    }
}
