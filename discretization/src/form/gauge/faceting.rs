//! The error that a source owes to flat faces in a curved surface.
//!
//! A current that runs along the surface of a coil leaks through the faces that stand for that surface, at
//! an angle like those between the faces. So a jump of a source across a face counts as an error if the face
//! is a part of a curved surface, and the jump is tangential to within that angle. In H(div) it must be normal.

use std::collections::HashSet;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_cell::arrays::{GRAIN, tabulate};
use halogrid_comm::Result;
use halogrid_mesh::{Boundary, Mesh};
use rayon::prelude::*;

use crate::Space;
use crate::coefficient::Data;
use crate::element::{Family, Operator};
use crate::form::cell::{Integrals, Work};
use crate::form::kernel::map_basis;
use crate::form::surface::{area, normal};
use crate::geometry::{CellMap, Point, Vector, centre, cofactors};

/// Faces that meet at a larger angle than those of a hexagon form an edge, and at a smaller one than this a plane.
const CURVED_ANGLES: std::ops::Range<f64> = 1e-6..1.06;

/// The sine of the angle between a hexagon's face and its circle.
const LARGEST_TILT: f64 = 0.5;

/// By this factor the bound exceeds the leak, which two rules integrate differently.
const MARGIN: f64 = 1.5;

/// A face across which a source may jump, as one of its cells sees it.
#[derive(Clone, Copy)]
struct Jump {
    cell: usize,
    facet: usize,
    /// `None` at an outer face.
    neighbour: Option<usize>,
}

/// Lists of (slot, bound) for the loads on the `potentials`. Collective.
pub(super) fn faceting(integrals: &Integrals, potentials: &Space) -> Result<Vec<Vec<(u32, f64)>>> {
    let mesh = potentials.mesh();
    let jumps = jumps(mesh, &integrals.sources)?;
    let (curved, angle) = curved_normals(mesh, &jumps)?;
    let tilt = LARGEST_TILT.min(1.5 * angle);
    let counts =
        |jump: &&Jump| jump.cell < mesh.cells().layout().owned_len() && curved.contains(&key(jump.normal(mesh)));
    let parts = jumps.par_chunks(256).map(|jumps| {
        let mut work = Work::default();
        jumps
            .iter()
            .filter(counts)
            .filter_map(|jump| jump.bounds(integrals, potentials, tilt, &mut work))
            .flatten()
            .collect()
    });
    Ok(parts.collect())
}

/// Each such face once: from the cell with the lower id, or from the one that hangs.
fn jumps(mesh: &Mesh, sources: &[Data]) -> Result<Vec<Jump>> {
    let (d, cells) = (mesh.dimension() - 1, mesh.cells());
    let has_source = |cell: usize| sources.iter().any(|source| !source.is_zero_in(cell));
    let differ = |a: usize, b: usize| {
        mesh.material(a) != mesh.material(b) || sources.iter().any(|source| !source.is_same_piece(a, b))
    };
    let mut jumps = Vec::new();
    for (cell, facet, _) in mesh.boundary_sides(&Boundary::OuterExcept(Vec::new()))? {
        jumps.push(Jump { cell: cell as usize, facet: facet.into(), neighbour: None });
    }
    for hanging in mesh.hanging_facets().iter().filter(|own| differ(own.cell as usize, own.master as usize)) {
        let (cell, master) = (hanging.cell as usize, hanging.master as usize);
        jumps.push(Jump { cell, facet: hanging.facet.into(), neighbour: Some(master) });
    }
    let first_cells = tabulate(mesh.entities(d).slots(), |_| AtomicU32::new(u32::MAX));
    let all_cells = || (0..cells.slots()).into_par_iter().with_min_len(GRAIN);
    all_cells().for_each(|cell| {
        mesh.cell_entities(cell, d)
            .iter()
            .for_each(|&face| _ = first_cells[face as usize].fetch_min(cell as u32, Relaxed));
    });
    jumps.par_extend(all_cells().flat_map_iter(|cell| {
        let jump = |face: u32, cell: usize, other: usize| {
            let facet = mesh.cell_entities(cell, d).iter().position(|&own| own == face)?;
            Some(Jump { cell, facet, neighbour: Some(other) })
        };
        let (first_cells, differ) = (&first_cells, &differ);
        mesh.cell_entities(cell, d).iter().filter_map(move |&face| {
            let other = Some(first_cells[face as usize].load(Relaxed) as usize);
            let other = other.filter(|&other| other != cell && differ(cell, other))?;
            if cells.id(cell as u32) < cells.id(other as u32) {
                jump(face, cell, other)
            } else {
                jump(face, other, cell)
            }
        })
    }));
    jumps.retain(|jump| has_source(jump.cell) || jump.neighbour.is_some_and(has_source));
    Ok(jumps)
}

/// The normals of the faces on all ranks that meet another as in a curved surface, and the largest such angle.
/// The pieces into which refinement cuts a flat face are known by its normal.
fn curved_normals(mesh: &Mesh, jumps: &[Jump]) -> Result<(HashSet<[i32; 3]>, f64)> {
    let corners = jumps.par_iter().flat_map_iter(|jump| {
        let (vertices, normal) = (mesh.cell_entities(jump.cell, 0), jump.normal(mesh));
        let own = mesh.shape(jump.cell).entities(mesh.dimension() - 1)[jump.facet];
        own.iter().map(move |&corner| (vertices[usize::from(corner)], normal))
    });
    let mut corners: Vec<_> = corners.collect();
    corners.par_sort_unstable_by_key(|&(vertex, _)| vertex);
    let curved = corners.par_chunk_by(|a, b| a.0 == b.0).flat_map_iter(|around| {
        around.iter().filter_map(|&(_, normal)| {
            let angles = around.iter().map(|(_, other)| normal.cross(other).norm().min(1.0).asin());
            Some((key(normal), angles.filter(|angle| CURVED_ANGLES.contains(angle)).reduce(f64::max)?))
        })
    });
    let (mut keys, angles): (Vec<_>, Vec<_>) = curved.unzip();
    keys.par_sort_unstable();
    keys.dedup();
    let largest = angles.into_iter().fold(0.0, f64::max);
    let comm = mesh.comm();
    let both_ways = comm.all_gather(keys)?.into_iter().flat_map(|key| [key, key.map(|component| -component)]);
    Ok((both_ways.collect(), comm.max(largest)?))
}

/// The same for unit vectors that differ by round-off.
fn key(normal: Vector) -> [i32; 3] {
    normal.map(|component| (component * 1e5).round() as i32).into()
}

impl Jump {
    fn normal(&self, mesh: &Mesh) -> Vector {
        area(mesh, self.cell, self.facet).normalize()
    }

    /// ∫ |leak| |φ| for the potentials φ on the face, unless the leak is more than a `tilt` explains.
    fn bounds(&self, integrals: &Integrals, potentials: &Space, tilt: f64, work: &mut Work) -> Option<Vec<(u32, f64)>> {
        let (mesh, dofs) = (potentials.mesh(), potentials.cell(self.cell));
        let (map, table) = (CellMap::of(mesh, self.cell), dofs.element.table(Some(self.facet), integrals.load_degree));
        map.place(&table.points, &mut work.points);
        let middle = |cell: usize| {
            let point = CellMap::of(mesh, cell).point(&centre(mesh.shape(cell)));
            values(&integrals.sources, cell, &[point.into()]).map(|values| values[0])
        };
        let (own, other) = (middle(self.cell)?, self.neighbour.map_or(Some(Vector::zeros()), middle)?);
        // A formula's own step may follow the curved surface, and so lie too close to the face for quadrature to see.
        let seen_from = |cell: usize, inside: Vector| {
            let on_face = values(&integrals.sources, cell, &work.points)?;
            let has_step = |value: &Vector| (value.norm() == 0.0) != (inside.norm() == 0.0);
            Some(Vec::from_iter(on_face.into_iter().map(|value| if has_step(&value) { inside } else { value })))
        };
        let mut jumps = seen_from(self.cell, own)?;
        if let Some(neighbour) = self.neighbour {
            jumps.iter_mut().zip(seen_from(neighbour, other)?).for_each(|(jump, other)| *jump -= other);
        }
        // A source that vanishes on the surface has no direction there, so its size inside counts too.
        let size = jumps.iter().map(Vector::norm).fold(own.norm().max(other.norm()), f64::max);

        let (mut leaks, mut total_area) = (Vec::new(), 0.0);
        for ((point, weight), jump) in table.points.iter().zip(&table.weights).zip(jumps) {
            let area = cofactors(&map.jacobian(point)) * normal(dofs.element.shape, self.facet) * *weight;
            let is_current = integrals.space.family() == Family::Hcurl;
            leaks.push(if is_current { jump.dot(&area).abs() } else { jump.cross(&area).norm() });
            total_area += area.norm();
        }
        if leaks.iter().sum::<f64>() > tilt * size * total_area {
            return None;
        }

        map_basis(dofs.element.basis_in(table, Operator::Value), &map, &table.points, &mut work.mapped);
        let length = work.mapped.len() / dofs.slots.len();
        let integral = |function: usize| -> f64 {
            let components = &work.mapped[function * length..][..length];
            let norm = |q: usize| components[q..].iter().step_by(leaks.len()).map(|c| c * c).sum::<f64>().sqrt();
            leaks.iter().enumerate().map(|(q, leak)| leak * norm(q)).sum()
        };
        let bound = |dof: usize| -> f64 {
            dofs.transformation(dof)
                .function
                .iter()
                .map(|&(function, weight)| MARGIN * weight.abs() * integral(function))
                .sum()
        };
        Some(dofs.element.facet_dofs[self.facet].iter().map(|&dof| (dofs.slots[dof], bound(dof))).collect())
    }
}

/// The sum of a cell's sources at some points, unless one has no value there: they may lie outside its material.
fn values(sources: &[Data], cell: usize, points: &[Point]) -> Option<Vec<Vector>> {
    let (mut sums, mut values) = (vec![Vector::zeros(); points.len()], Vec::new());
    for source in sources {
        source.evaluate(cell, points, &mut values).ok()?;
        sums.iter_mut().zip(&values).for_each(|(sum, &value)| *sum += Vector::from(value));
    }
    Some(sums)
}
