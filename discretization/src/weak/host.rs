//! The operations of assembly on the host's cores.

use std::array::from_fn;

use halogrid_comm::Result;
use halogrid_linalg::backend::Buffer;
use halogrid_linalg::{Cpu, Scratch, Vector, vectorized};
use rayon::prelude::*;

use super::kernel::Sample;
use super::pass::{Destination, Operands, Pass, PassOps, Source};
use super::tile::Tile;
use crate::dense::add_scaled;
use crate::formula::routine::{LANES, Lanes};
use crate::geometry::CellMap;

/// The fewest points of a task.
const TASK_POINTS: usize = 1024;

impl PassOps for Cpu {
    fn add_cell_matrices(
        &self,
        pass: &Pass,
        operands: &Operands,
        destination: Destination,
        values: &mut Vector,
    ) -> Result<()> {
        let (length, stride, places) =
            (LANES * TASK_POINTS.div_ceil(LANES * pass.rule.points.len()), pass.stride, &operands.places[..]);
        let (first, first_place) = match destination {
            Destination::ByPlace(start) => (start, Some(0)),
            Destination::FromPlace(place) => (0, Some(place)),
            Destination::Consecutive(start) => (start, None),
        };
        let position = |k: usize| first_place.map_or(k, |first| places[k] as usize - first);
        // The places ascend, so each task gets a piece of its own.
        let (mut rest, mut done) = (&mut values[first..], 0);
        let tasks = Vec::from_iter((0..places.len()).step_by(length).map(|first| {
            let cells = first..places.len().min(first + length);
            let (start, end) = (done, position(cells.end - 1) + 1);
            done = end;
            (cells, start, rest.split_off_mut(..(end - start) * stride).unwrap_or_default())
        }));
        let scratch = Scratch::default();
        tasks.into_par_iter().for_each(|(cells, start, values)| {
            scratch.with(<(Tile, Vec<Lanes>)>::default, |(tile, coefficients)| {
                vectorized(
                    #[inline(always)]
                    || {
                        for (own, first) in places[cells.clone()].chunks(LANES).zip(cells.step_by(LANES)) {
                            gather(pass, operands, own, tile, coefficients);
                            let starts: [_; LANES] =
                                from_fn(|k| (position(first + k.min(own.len() - 1)) - start) * stride);
                            tile.add(pass, &starts[..own.len()], values);
                        }
                    },
                );
            });
        });
        Ok(())
    }

    fn tile(
        &self,
        template: &[u32],
        repeats: usize,
        [first, step]: [u32; 2],
        at: usize,
        indices: &mut Buffer<u32>,
    ) -> Result<()> {
        let copies = indices[at..][..repeats * template.len()].par_chunks_mut(template.len().max(1));
        copies.enumerate().with_min_len(1024).for_each(|(k, copy)| {
            copy.iter_mut().zip(template).for_each(|(index, offset)| *index = first + k as u32 * step + offset);
        });
        Ok(())
    }
}

/// Sets the inputs of a kernel in the cells with these `places`.
#[inline(always)]
fn gather(pass: &Pass, operands: &Operands, places: &[u32], tile: &mut Tile, gathered: &mut Vec<Lanes>) {
    let Operands { mesh, cells, sources, .. } = operands;
    let maps = Vec::from_iter(places.iter().map(|&place| CellMap::of(mesh, cells[place as usize] as usize)));
    let (points, are_constant) = (pass.rule.points.len(), sources.iter().all(|source| source.basis.functions == 1));
    tile.place(pass, maps.iter(), are_constant);
    for samples in pass.kernel.samples.chunk_by(|a, b| (a.source, a.copy) == (b.source, b.copy)) {
        let Source { coefficients, start, copies, basis } = sources[samples[0].source];
        gathered.resize(basis.functions, [0.0; LANES]);
        for (k, &place) in places.iter().enumerate() {
            let own = &coefficients[start + (place as usize * copies + samples[0].copy) * basis.functions..];
            for (lanes, &coefficient) in gathered.iter_mut().zip(own) {
                lanes[k] = coefficient;
            }
        }
        for &Sample { input, row, .. } in samples {
            for (q, input) in tile.input(input).iter_mut().enumerate() {
                let (values, mut sums) = (basis.by_function[row * points + q..].iter(), [0.0; LANES]);
                for (lanes, &value) in gathered.iter().zip(values.step_by(basis.rows * points)) {
                    add_scaled(&mut sums, value, lanes);
                }
                *input = sums;
            }
        }
    }
}
