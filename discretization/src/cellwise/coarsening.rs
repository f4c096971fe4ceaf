//! From a matrix-free system down to order 1, or at order 1 to the next coarser mesh.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::Result;
use halogrid_mesh::Shape;
use rayon::prelude::*;

use super::batching::Kind;
use super::multigrid::CellHierarchy;
use super::restriction::Role;
use super::small::Small;
use super::{CellSystem, packed};
use crate::cellwise::operator::{
    BasisAction, Batches, CellMap, CellMatrix, CoarseLevel, ElementRestriction, LANES, Potentials, Step,
};
use crate::dense::add_scaled;
use crate::element::{Element, Operator};
use crate::form::from_cell_matrices;
use crate::space::{Essential, to_owners};
use crate::system::{hierarchy, potentials, related};
use crate::{Point, Space};

impl CellSystem {
    /// The step to an assembled coarse space, and the levels of that.
    pub(super) fn hierarchy(&self, fine: &Rc<CellMatrix>) -> Result<CellHierarchy> {
        let space = self.space();
        space.comm().together(|| {
            let coarser = self.batching.coarser.as_ref();
            if coarser.is_none() && space.order() == 1 {
                tracing::warn!("there is no coarser space than this, so the preconditioner assembles the matrix");
            }
            let coarse = related(&self.essential, coarser.unwrap_or(space.mesh()), space.family(), 1)?;
            let embeddings = self.maps(&coarse.space, Operator::Value, |kind| (kind.parent, kind.vertices));
            let diagonals = self.factors.iter().map(|factors| factors.diagonal(&Small::identity(factors.unknowns)));
            let diagonals = Vec::from_iter(diagonals);
            let potentials = potentials(&self.essential)?.map(|source| self.potentials(&source, &diagonals));
            let matrix = from_cell_matrices(&coarse, &self.coarse_cells(&coarse.space, &embeddings)?)?;
            let coarse_level = CoarseLevel {
                diagonal: diagonals.into_iter().map(|diagonal| from_data(diagonal, None)).collect(),
                potentials: potentials.transpose()?,
                prolongation: transfer(self.batching.slots(&coarse, Role::Coarse)?, embeddings),
                coarse: matrix,
                ratio: if coarser.is_some() { 2 } else { space.order() },
            };
            Ok(CellHierarchy { matrix: fine.clone(), coarse_level, below: hierarchy(&coarse, fine.device())? })
        })
    }

    /// For each kind, the unknowns of `operator` applied to the basis of `source` in the cell around it.
    fn maps(
        &self,
        source: &Space,
        operator: Operator,
        around: impl Fn(&Kind) -> (Shape, &'static [Point]),
    ) -> Vec<Small> {
        let map = |kind: &Kind| {
            let ((shape, vertices), to) =
                (around(kind), Element::get(self.space().family(), kind.shape, self.space().order()));
            let from = Element::get(source.family(), shape, source.order());
            Small { columns: from.len(), rows: to.transfer(from, operator, vertices).to_vec() }
        };
        self.batching.kinds.iter().map(map).collect()
    }

    fn potentials(&self, source: &Essential, diagonals: &[Small]) -> Result<Potentials> {
        let maps = self.maps(&source.space, Operator::Derivative, |kind| (kind.shape, kind.shape.vertices()));
        let uncancelled = |(map, diagonal): (&Small, &Small)| {
            let mut squares = map.transposed();
            squares.rows.iter_mut().flatten().for_each(|entry| entry.1 *= entry.1);
            from_data(diagonal.clone(), Some(squares))
        };
        Ok(Potentials {
            energies: self
                .factors
                .iter()
                .zip(&maps)
                .map(|(factors, map)| from_data(factors.diagonal(map), None))
                .collect(),
            uncancelled: maps.iter().zip(diagonals).map(uncancelled).collect(),
            map: transfer(self.batching.slots(source, Role::Source)?, maps),
        })
    }

    /// The lower triangle of Σ PᵀKP in each local cell of the coarse space, over the cells in it.
    fn coarse_cells(&self, coarse: &Space, embeddings: &[Small]) -> Result<Vec<f64>> {
        let (batching, stride) = (&self.batching, packed(coarse.largest_cell(), 0));
        let (Batches { list, data }, cells) = (&self.matrix.batches, coarse.mesh().cells());
        let galerkin = Vec::from_iter(self.factors.iter().zip(embeddings).map(|(factors, map)| {
            factors.entries(map, &Vec::from_iter((0..map.columns).flat_map(|i| (0..=i).map(move |j| (i, j)))))
        }));
        let of_run = |run: &Range<usize>| {
            let batches = &batching.batches[run.clone()];
            let mut parents =
                Vec::from_iter(batches.iter().flat_map(|batch| batch.cells()).map(|cell| batching.locate(cell).0));
            parents.sort_unstable();
            parents.dedup();
            let mut sums = vec![0.0; stride * parents.len()];
            for (batch, &[_, start]) in batches.iter().zip(&list[run.clone()]) {
                let data = data[start as usize * LANES..].as_chunks::<LANES>().0;
                let places =
                    batch.cells().map(|cell| stride * parents.partition_point(|&p| p < batching.locate(cell).0));
                let places = Vec::from_iter(places);
                for (entry, terms) in galerkin[batch.kind].rows.iter().enumerate() {
                    let mut lanes = [0.0; LANES];
                    terms.iter().for_each(|&(datum, weight)| add_scaled(&mut lanes, weight, &data[datum]));
                    places.iter().zip(lanes).for_each(|(place, value)| sums[place + entry] += value);
                }
            }
            (parents, sums)
        };
        let (mut matrices, mut foreign) = (vec![0.0; stride * cells.layout().owned_len()], Vec::new());
        for (parents, sums) in batching.runs.par_iter().map(of_run).collect::<Vec<_>>() {
            for (&parent, sum) in parents.iter().zip(sums.chunks_exact(stride)) {
                match matrices.get_mut(parent * stride..(parent + 1) * stride) {
                    Some(matrix) => add_scaled(matrix, 1.0, sum),
                    None => foreign.push((cells.id(parent as u32), sum.to_vec())),
                }
            }
        }
        for (parent, sum) in to_owners(cells.layout(), foreign)? {
            add_scaled(&mut matrices[parent * stride..], 1.0, &sum);
        }
        let ghosts = cells.fetch(|cell| matrices[cell * stride..][..stride].to_vec())?;
        matrices.extend(ghosts.into_iter().flatten());
        Ok(matrices)
    }
}

fn transfer(slots: Arc<ElementRestriction>, maps: Vec<Small>) -> CellMap {
    let back = maps.iter().map(|map| map.transposed().action()).collect();
    CellMap { slots, forward: maps.into_iter().map(Small::action).collect(), back }
}

/// Applies a map to a cell's data, and perhaps another to the result.
fn from_data(first: Small, then: Option<Small>) -> BasisAction {
    let steps = [Step::Data(first.rows)].into_iter().chain(then.map(|map| Step::Reference(map.rows)));
    BasisAction { inputs: 0, steps: steps.collect() }
}
