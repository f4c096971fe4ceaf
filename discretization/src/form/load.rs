//! Integrals of given data against the basis, over cells and over facets.

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::{Boundary, Mesh, Shape};
use rayon::prelude::*;

use crate::coefficient::{Data, Expected};
use crate::dense::{dot, zeroed};
use crate::element::{Family, Operator, Orientation, Table};
use crate::geometry::{CellMap, Jacobian, Point, Vector, cofactors};
use crate::space::{CellDofs, Integrand, combine, in_order};
use crate::{Coefficient, Space};

/// Buffers that hold data at the points of a table.
#[derive(Default)]
pub(super) struct Loader {
    points: Vec<Point>,
    data: Vec<Point>,
    pulled_back: Vec<f64>,
    unturned: Vec<f64>,
}

impl Loader {
    #[inline]
    pub(super) fn sample(&mut self, data: &Data, cell: usize, map: &CellMap, table: &Table) -> Result<()> {
        map.place(&table.points, &mut self.points);
        data.evaluate(cell, &self.points, &mut self.data)
    }

    /// Adds Σ weight · `integrand(measure(J), sampled data)` · φᵢ to each `load[i]`.
    #[inline]
    pub(super) fn add<M>(
        &mut self,
        dofs: &CellDofs,
        map: &CellMap,
        table: &Table,
        measure: impl Fn(&Jacobian) -> M,
        integrand: impl Fn(&M, Vector) -> Vector,
        load: &mut [f64],
    ) {
        let (basis, count) = (dofs.element.basis_in(table, Operator::Value), table.points.len());
        self.pulled_back.resize(count * basis.components, 0.0);
        let derive = |jacobian: &Jacobian| (basis.piola.matrix(jacobian).transpose(), measure(jacobian));
        map.for_each_point(&table.points, derive, |q, (pull_back, measure)| {
            let value = pull_back * integrand(measure, self.data[q].into()) * table.weights[q];
            basis.write(&mut self.pulled_back, count, q, &value);
        });
        let integrals = basis.functions().map(|function| dot(function, &self.pulled_back));
        if dofs.orientation == Orientation::default() {
            return load.iter_mut().zip(integrals).for_each(|(load, integral)| *load += integral);
        }
        self.unturned.clear();
        self.unturned.extend(integrals);
        for (dof, load) in load.iter_mut().enumerate() {
            *load += combine(&dofs.turn(dof).function, |other| self.unturned[other]);
        }
    }
}

/// Adds the term of [`Form::natural`](super::Form::natural) to the owned rows of `rhs`.
pub(super) fn add_natural(space: &Space, boundary: &Boundary, g: &Coefficient, rhs: &mut [f64]) -> Result<()> {
    let (mesh, family, degree) = (space.mesh(), space.family(), space.degree(Integrand::Load));
    let is_vector = family == Family::Hcurl && mesh.dimension() == 3;
    let g = g.on(mesh, "the natural value", Expected::vector_if(is_vector))?;
    let integrand = |area: &Vector, g: Vector| match family {
        Family::Hcurl if is_vector => g.cross(area),
        Family::Hcurl => Vector::z().cross(area) * g.x,
        Family::Hdiv => area * g.x,
        Family::H1 | Family::L2 => g * area.norm(),
    };
    let integrate = |facets: &[(u32, u8)]| {
        let (mut found, mut loader, mut load) = (Vec::new(), Loader::default(), Vec::new());
        for &(cell, facet) in facets {
            let (cell, facet) = (cell as usize, usize::from(facet));
            let (dofs, map) = (space.cell(cell), CellMap::of(mesh, cell));
            let (table, normal) = (dofs.element.table(Some(facet), degree), normal(mesh.shape(cell), facet));
            let load = zeroed(&mut load, dofs.slots.len());
            loader.sample(&g, cell, &map, table)?;
            loader.add(&dofs, &map, table, |jacobian| cofactors(jacobian) * normal, integrand, load);
            found.extend(dofs.element.facet_dofs[facet].iter().map(|&dof| (dofs.slots[dof], load[dof])));
        }
        Ok(found)
    };
    let facets = mesh.boundary_facets(boundary)?;
    ensure_input!(
        family == Family::H1 || are_outer(mesh, &facets),
        "the boundary {boundary:?} has faces inside the mesh, which have no outward normal; in \
         {family}, give `natural` a group of outer faces"
    );
    for (slot, value) in in_order(facets.par_chunks(256).map(integrate))?.into_iter().flatten() {
        if let Some(owned) = rhs.get_mut(slot as usize) {
            *owned += value;
        }
    }
    Ok(())
}

/// Whether each of `facets` lies on just one local cell.
fn are_outer(mesh: &Mesh, facets: &[(u32, u8)]) -> bool {
    let d = mesh.dimension() - 1;
    let mut is_listed = vec![false; mesh.entities(d).slots()];
    for &(cell, facet) in facets {
        is_listed[mesh.cell_entities(cell as usize, d)[usize::from(facet)] as usize] = true;
    }
    let listed = |cell| mesh.cell_entities(cell, d).iter().filter(|&&f| is_listed[f as usize]).count();
    (0..mesh.cells().slots()).into_par_iter().map(listed).sum::<usize>() == facets.len()
}

/// The outward normal of a reference cell's facet, as long as the facet's own map stretches area.
fn normal(shape: Shape, facet: usize) -> Vector {
    let d = shape.dimension() - 1;
    let map = CellMap::onto(shape, shape.entity_shape(d, facet), shape.entities(d)[facet]);
    let tangents = map.jacobian(&Vector::zeros());
    tangents.column(0).cross(&tangents.column(if d == 1 { 2 } else { 1 }))
}
