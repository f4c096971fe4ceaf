//! The owned cells, sorted into batches of one kind.

use std::ops::Range;

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::Cpu;
use halogrid_linalg::backend::Memory;
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use super::Storage;
use crate::Space;
use crate::cellwise::operator::{Batches, LANES};
use crate::dense::zeroed;
use crate::element::Family;
use crate::geometry::Point;
use crate::space::{in_order, runs};

/// Cells whose basis actions are the same.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    pub(crate) shape: Shape,
    pub(crate) storage: Storage,
    /// The shape of the coarse space's cell around it, and its vertices in that.
    pub(super) parent: Shape,
    pub(super) vertices: &'static [Point],
}

impl PartialEq for Kind {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.shape, self.storage, self.parent) == (other.shape, other.storage, other.parent)
            && (std::ptr::eq(self.vertices, other.vertices) || self.vertices == other.vertices)
    }
}

pub(crate) struct Batch {
    pub(crate) kind: usize,
    cells: [u32; LANES],
    count: usize,
}

impl Batch {
    /// The cell in each lane that has one.
    #[inline]
    pub(crate) fn cells(&self) -> impl Iterator<Item = usize> {
        self.cells[..self.count].iter().map(|&cell| cell as usize)
    }
}

pub(crate) struct Batching {
    pub(crate) kinds: Vec<Kind>,
    pub(super) batches: Vec<Batch>,
    /// The batches of each run of cells. Runs do not depend on the number of threads.
    pub(super) runs: Vec<Range<usize>>,
    mesh: Mesh,
    /// The mesh of the coarse space, if it is another.
    pub(super) coarser: Option<Mesh>,
}

impl Batching {
    pub(crate) fn new(space: &Space, storage: impl Fn(usize) -> Storage + Sync) -> Self {
        let (mesh, owned) = (space.mesh(), space.mesh().cells().layout().owned_len());
        let is_nested = space.order() == 1 && space.family() != Family::L2 && !mesh.has_pyramids();
        let coarser = mesh.coarser().filter(|_| is_nested).cloned();
        let mut batching =
            Self { kinds: Vec::new(), batches: Vec::new(), runs: Vec::new(), mesh: mesh.clone(), coarser };
        let sort = |cells: Range<usize>| {
            let (mut open, mut batches) = (Vec::<(Kind, usize)>::new(), Vec::<Batch>::new());
            for cell in cells {
                let (parent, vertices) = batching.locate(cell);
                let parent = batching.coarser.as_ref().unwrap_or(mesh).shape(parent);
                let kind = Kind { shape: mesh.shape(cell), storage: storage(cell), parent, vertices };
                let kind = open.iter().position(|known| known.0 == kind).unwrap_or_else(|| {
                    open.push((kind, usize::MAX));
                    open.len() - 1
                });
                if batches.get(open[kind].1).is_none_or(|batch| batch.count == LANES) {
                    open[kind].1 = batches.len();
                    batches.push(Batch { kind, cells: [0; LANES], count: 0 });
                }
                let batch = &mut batches[open[kind].1];
                batch.cells[batch.count] = cell as u32;
                batch.count += 1;
            }
            (open, batches)
        };
        // A refined cell has at least as many kinds as children, each of which should fill its batches.
        let least = if batching.coarser.is_some() { 64 * LANES } else { LANES };
        let sorted: Vec<_> = runs(owned, (owned / 64).next_power_of_two().clamp(least, 1 << 12)).map(sort).collect();
        let Self { kinds, batches, runs, .. } = &mut batching;
        for (own_kinds, own) in sorted {
            let numbers = Vec::from_iter(own_kinds.into_iter().map(|(kind, _)| {
                kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
                    kinds.push(kind);
                    kinds.len() - 1
                })
            }));
            runs.push(batches.len()..batches.len() + own.len());
            batches.extend(own.into_iter().map(|batch| Batch { kind: numbers[batch.kind], ..batch }));
        }
        batching
    }

    /// The coarse space's cell around a cell, and the vertices of that in it.
    #[inline]
    pub(super) fn locate(&self, cell: usize) -> (usize, &'static [Point]) {
        let (parent, vertices) = if self.coarser.is_some() {
            self.mesh.parent(cell)
        } else {
            (cell as u32, self.mesh.shape(cell).vertices())
        };
        (parent as usize, vertices)
    }

    /// Gives the cells of kind k `counts[k]` data, which `fill(work, kind, cell, data)` sets. A task makes its `work`
    /// from its cells.
    pub(crate) fn data<W>(
        &self,
        counts: &[usize],
        new_work: impl Fn(Vec<usize>) -> W + Sync,
        fill: impl Fn(&mut W, usize, usize, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Batches> {
        let count_of = |batches: &[Batch]| batches.iter().map(|batch| counts[batch.kind]).sum::<usize>();
        let total = count_of(&self.batches);
        self.mesh.comm().ensure_memory((size_of::<[f64; LANES]>() * total) as f64, "the data of the cells")?;
        ensure_input!(total <= u32::MAX as usize, "the cells have {} data on one rank; use more ranks", total * LANES);
        let starts = self.batches.iter().scan(0, |next, batch| {
            Some([batch.kind, std::mem::replace(next, *next + counts[batch.kind])].map(|n| n as u32))
        });
        let mut data = Cpu.zeros::<f64>(total * LANES)?;
        let mut rest = data.as_chunks_mut::<LANES>().0;
        let tasks = self.runs.iter().map(|run| &self.batches[run.clone()]);
        let tasks = Vec::from_iter(tasks.map(|run| (run, rest.split_off_mut(..count_of(run)).unwrap_or_default())));
        in_order(tasks.into_par_iter().map(|(run, mut rest)| {
            let (mut work, mut own) = (new_work(run.iter().flat_map(Batch::cells).collect()), Vec::new());
            for batch in run {
                let data = rest.split_off_mut(..counts[batch.kind]).unwrap_or_default();
                for (lane, cell) in batch.cells().enumerate() {
                    fill(&mut work, batch.kind, cell, zeroed(&mut own, data.len()))?;
                    data.iter_mut().zip(&own).for_each(|(lanes, &datum)| lanes[lane] = datum);
                }
            }
            Ok(())
        }))?;
        Ok(Batches { list: starts.collect(), data: data.into() })
    }
}
