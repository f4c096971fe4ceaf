//! Values at given points.

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::hash_points;
use rayon::prelude::*;

use super::{Evaluator, Field};
use crate::Space;
use crate::element::Operator;
use crate::form::Functional;
use crate::geometry::{CellMap, Point};
use crate::locate::{Located, Place, locate};
use crate::space::combine;

impl Field {
    /// The [components](crate::Space::components) at each of `points`, one point after the other.
    ///
    /// All ranks give the same points and get the same values. Where the field jumps, the value is
    /// that of one of the cells there. A point of a curved wall that the mesh cuts off gets the value on the nearest face.
    pub fn at(&self, points: &[Point]) -> Result<Vec<f64>> {
        let (space, mesh) = (&self.space, self.space.mesh());
        space.comm().together(|| {
            let digest = hash_points(0, points);
            ensure_input!(
                space.comm().broadcast(|| Ok(digest))? == digest,
                "ranks 0 and {} ask for a field at different points; give all ranks the same list",
                space.comm().rank()
            );
            let Located { places, outside } = locate(mesh, points)?;
            if let Some(point) = outside.map(|index| points[index]) {
                return Err(Error::Input(format!("{point:?} lies outside the mesh; choose a point in it")));
            }
            let places = places.par_iter().enumerate().filter_map(|(index, own)| Some((index, *own.first()?)));
            let found = places.map_init(Evaluator::default, |evaluator, (index, Place { cell, at })| {
                let basis = space.cell(cell).element.basis_at(Operator::Value, &[at.into()]);
                let (place, mut value) = ((cell, &CellMap::of(mesh, cell)), [0.0; 3]);
                evaluator.for_each_value(self, place, (&basis, &[at.into()]), |_, u, _| value = u.into());
                (index, value)
            });
            // The lowest rank that has a point comes last.
            let mut values = vec![[0.0; 3]; points.len()];
            for (index, value) in space.comm().all_gather::<(usize, Point)>(found.collect())?.into_iter().rev() {
                values[index] = value;
            }
            Ok(values.iter().flat_map(|value| &value[..space.components()]).copied().collect())
        })
    }
}

impl Space {
    /// The value of a scalar field at each of `points`, or `None` from the first that is outside the mesh. Collective.
    pub(crate) fn probes(&self, points: &[Point]) -> Result<Vec<Option<Functional>>> {
        let Located { places, outside } = locate(self.mesh(), points)?;
        let probe =
            |index: usize| (index < outside.unwrap_or(points.len())).then(|| self.probe(&places[index])).transpose();
        (0..points.len()).map(probe).collect()
    }

    /// The same at one point, given its `places` on this rank.
    fn probe(&self, places: &[Place]) -> Result<Functional> {
        let rank = self.comm().rank();
        let finder = self.comm().all_reduce(if places.is_empty() { usize::MAX } else { rank }, Ord::min)?;
        let mut probe = Functional::default();
        if finder == rank {
            let dofs = self.cell(places[0].cell);
            let basis = dofs.element.basis_at(Operator::Value, &[places[0].at.into()]);
            let values = Vec::from_iter(basis.functions().map(|value| value[0]));
            let weights =
                (0..values.len()).map(|dof| combine(&dofs.transformation(dof).function, |other| values[other]));
            probe.terms = dofs.slots.iter().copied().zip(weights).collect();
        }
        probe.on_owners(self)
    }
}
