//! Sets of faces, with the direction in which flows through them count.

use std::collections::{BTreeSet, HashMap, HashSet};

use halogrid_cell::arrays::GRAIN;
use halogrid_comm::{Error, Result};
use halogrid_mesh::{Boundary, Mesh, Shape};
use rayon::prelude::*;

use crate::geometry::{CellMap, Vector, centre, cofactors};

/// A facet as one of its cells sees it.
#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub(crate) cell: u32,
    pub(crate) facet: u8,
    pub(crate) is_outer: bool,
    /// The factor of what leaves the cell here.
    pub(crate) sign: f64,
}

/// The faces of a [`Boundary`], with the direction in which flows through them count.
#[derive(Clone)]
pub struct Surface {
    /// Ordered by cell and facet.
    pub(crate) sides: Vec<Side>,
    pub(crate) is_crossed: bool,
}

impl Surface {
    /// Whether flows count from one side of interior faces to the other.
    pub fn is_crossed(&self) -> bool {
        self.is_crossed
    }

    /// Flows count out of the cells. For an interior face, that is what it takes up from both sides.
    pub fn outward(mesh: &Mesh, boundary: &Boundary) -> Result<Self> {
        let sides = mesh.boundary_sides(boundary)?.into_par_iter().with_min_len(GRAIN);
        let mut sides: Vec<_> =
            sides.map(|(cell, facet, is_outer)| Side { cell, facet, is_outer, sign: 1.0 }).collect();
        sides.par_sort_by_key(|side| (side.cell, side.facet));
        Ok(Self { sides, is_crossed: false })
    }

    /// Whether it has faces on the outside of the mesh. Collective.
    pub fn has_outer_faces(&self, mesh: &Mesh) -> Result<bool> {
        mesh.comm().all_reduce(self.sides.iter().any(|side| side.is_outer), |a, b| a || b)
    }

    /// Whether it has faces inside the mesh. Collective.
    pub fn has_interior_faces(&self, mesh: &Mesh) -> Result<bool> {
        mesh.comm().all_reduce(self.sides.iter().any(|side| !side.is_outer), |a, b| a || b)
    }

    /// Flows count through the interior faces, as [`Form::flow`](crate::Form::flow) says, and are
    /// the mean of both sides. `None` if that gives the faces no common direction. Collective.
    pub fn crossed(mesh: &Mesh, boundary: &Boundary) -> Result<Option<Self>> {
        let (comm, mut sides) = (mesh.comm(), Self::outward(mesh, boundary)?.sides);
        sides.retain(|side| !side.is_outer);
        let is_owned = |side: &&Side| (side.cell as usize) < mesh.cells().layout().owned_len();
        let material = |side: &Side| mesh.material(side.cell as usize);

        let mut faces = HashMap::<BTreeSet<u32>, Vec<i32>>::new();
        for side in &sides {
            let materials = faces.entry(side.vertices(mesh).collect()).or_default();
            materials.push(material(side));
            materials.extend(side.master(mesh).map(|master| mesh.material(master)));
        }
        let on_one_side = faces.values().filter_map(|materials| match materials[..] {
            [a, b] => Some(&BTreeSet::from([a]) ^ &BTreeSet::from([b])),
            _ => None,
        });
        let common = |a: BTreeSet<i32>, b| &a & &b;
        let behind = comm.all_reduce(on_one_side.reduce(common), |a, b| a.into_iter().chain(b).reduce(common))?;

        let is_behind: Vec<bool> = match behind.unwrap_or_default().first() {
            Some(&tag) => sides.iter().map(|side| material(side) == tag).collect(),
            None => {
                let shadows: Vector = sides.iter().filter(is_owned).map(|side| side.area(mesh).abs()).sum();
                let shadows = Vector::from_vec(comm.sums(shadows.as_slice().into())?);
                let axis = shadows.iter().position(|&shadow| shadow > 0.999_999 * shadows.max()).unwrap_or(0);
                // The slight tilt decides for faces that lie along the axis.
                let direction = Vector::from_fn(|i, _| 1e-3f64.powi((i + 3 - axis) as i32 % 3));
                let is_behind = Vec::from_iter(sides.iter().map(|side| side.area(mesh).dot(&direction) > 0.0));
                let chosen = sides.iter().zip(&is_behind).filter_map(|(side, is_behind)| is_behind.then_some(side));
                if !comm.all_reduce(are_oriented_alike(mesh, chosen), |a, b| a && b)? {
                    return Ok(None);
                }
                is_behind
            }
        };
        sides.iter_mut().zip(is_behind).for_each(|(side, is_behind)| side.sign = if is_behind { 0.5 } else { -0.5 });
        Ok(Some(Self { sides, is_crossed: true }))
    }

    /// [Crossed](Self::crossed) if all its faces are interior, else [outward](Self::outward). Collective.
    pub fn new(mesh: &Mesh, boundary: &Boundary) -> Result<Self> {
        let outward = Self::outward(mesh, boundary)?;
        if outward.has_outer_faces(mesh)? || !outward.has_interior_faces(mesh)? {
            return Ok(outward);
        }
        Self::crossed(mesh, boundary)?.ok_or_else(|| {
            Error::Input(format!(
                "the flow through {boundary:?} has no direction, as the surface folds back; give the cells on one \
                 side of it a material of their own"
            ))
        })
    }
}

impl Side {
    /// In their order around the outward normal.
    fn vertices(&self, mesh: &Mesh) -> impl Iterator<Item = u32> + Clone {
        let cell = self.cell as usize;
        let corners = mesh.shape(cell).entities(mesh.dimension() - 1)[usize::from(self.facet)];
        corners.iter().map(move |&corner| mesh.cell_entities(cell, 0)[usize::from(corner)])
    }

    /// The cell on which it hangs, if it does so and its own cell is owned.
    fn master(&self, mesh: &Mesh) -> Option<usize> {
        let hanging = mesh.hanging_facets();
        let found = hanging.binary_search_by_key(&(self.cell, self.facet), |hanging| (hanging.cell, hanging.facet));
        found.ok().map(|index| hanging[index].master as usize)
    }

    /// See [`area`].
    pub(crate) fn area(&self, mesh: &Mesh) -> Vector {
        area(mesh, self.cell as usize, self.facet.into())
    }
}

/// The outward normal at the centre of a cell's facet, about as long as the facet is large.
pub(crate) fn area(mesh: &Mesh, cell: usize, facet: usize) -> Vector {
    let (shape, d) = (mesh.shape(cell), mesh.dimension() - 1);
    let own = shape.entity_shape(d, facet);
    let at = CellMap::onto(shape, own, shape.entities(d)[facet]).point(&centre(own));
    let area = cofactors(&CellMap::of(mesh, cell).jacobian(&at)) * normal(shape, facet);
    area * if own == Shape::Triangle { 0.5 } else { 1.0 }
}

/// Neighbours that face the same way run through their common edge in opposite directions. In 2D,
/// one ends where the other starts.
fn are_oriented_alike<'a>(mesh: &Mesh, mut sides: impl Iterator<Item = &'a Side>) -> bool {
    let mut seen = HashSet::new();
    sides.all(|side| {
        let ring = side.vertices(mesh).map(Some).chain((mesh.dimension() < 3).then_some(None));
        let mut edges = ring.clone().zip(ring.cycle().skip(1));
        edges.all(|edge| seen.insert(edge))
    })
}

/// The outward normal of a reference cell's facet, as long as the facet's own map stretches area.
pub(crate) fn normal(shape: Shape, facet: usize) -> Vector {
    let d = shape.dimension() - 1;
    if d == 0 {
        return Vector::x() * if facet == 0 { -1.0 } else { 1.0 };
    }
    let map = CellMap::onto(shape, shape.entity_shape(d, facet), shape.entities(d)[facet]);
    let tangents = map.jacobian(&Vector::zeros());
    tangents.column(0).cross(&tangents.column(if d == 1 { 2 } else { 1 }))
}
