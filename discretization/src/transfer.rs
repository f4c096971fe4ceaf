//! Matrices from one space into another. Each row is worked out in its home cell; the rows and
//! columns of fixed and hanging unknowns stay empty.

use std::sync::Arc;

use halogrid_comm::{Layout, Result};
use halogrid_linalg::{Matrix, Rows};
use halogrid_mesh::Shape;
use rayon::prelude::*;

use crate::Space;
use crate::dense::{Terms, snapped, sparse};
use crate::element::{Element, Operator};
use crate::geometry::{CellMap, Point, Vector};
use crate::space::Essential;

/// The entries in a row at order 1, or few more: the room that a block starts with.
const LOWEST_ROW: usize = 4;

/// The gradient, rotated gradient or curl, into H(curl) or H(div). It depends on no geometry.
pub(crate) fn derivative(target: &Essential, source: &Essential) -> Result<Matrix> {
    let mesh = target.space.mesh();
    transfer(target, source, Operator::Derivative, |cell| (cell as u32, mesh.shape(cell).vertices()))
}

/// The embedding of a space of lower order, or of one on the next coarser mesh.
pub(crate) fn embedding(fine: &Essential, coarse: &Essential) -> Result<Matrix> {
    let mesh = fine.space.mesh();
    let is_refined = mesh.refinements() > coarse.space.mesh().refinements();
    transfer(fine, coarse, Operator::Value, |cell| {
        if is_refined { mesh.parent(cell) } else { (cell as u32, mesh.shape(cell).vertices()) }
    })
}

/// `locate` gives the source's cell around a cell of the target, and the vertices of that in it.
fn transfer(
    target: &Essential,
    source: &Essential,
    operator: Operator,
    locate: impl Fn(usize) -> (u32, &'static [Point]) + Sync,
) -> Result<Matrix> {
    let space = &target.space;
    let blocks = space.runs().map_init(Placements::default, |placements, cells| {
        let rows = space.slots_owned_by(cells.clone()).len();
        let (mut block, mut entries) = (Rows::with_capacity(rows, LOWEST_ROW * rows), Vec::new());
        for cell in cells {
            let (around, vertices) = locate(cell);
            let (to, from) = (space.cell(cell), source.space.cell(around as usize));
            let local = placements.get(to.element, from.element, operator, vertices);
            for dof in space.dofs_owned_by(cell) {
                let is_fixed = target.is_fixed[to.slots[dof] as usize];
                let functional = if is_fixed { &[][..] } else { &to.transformation(dof).functional };
                let mut may_repeat = functional.len() > 1;
                for &(row, left) in functional {
                    // A skeleton lacks the functions inside a cell, which vanish on it but for round-off.
                    for &(column, value) in local[row].iter().filter(|term| term.0 < from.slots.len()) {
                        let coefficient = &from.transformation(column).coefficient;
                        may_repeat |= coefficient.len() > 1;
                        for &(other, right) in coefficient {
                            if !source.is_fixed[from.slots[other] as usize] {
                                entries.push((from.slots[other], left * value * right));
                            }
                        }
                    }
                }
                if may_repeat {
                    sum_repeats(&mut entries);
                }
                block.push_distinct(&mut entries);
            }
        }
        block
    });
    target.constrain_transfer(Matrix::from_slots(space.layout(), source.space.halo(), blocks.collect())?, 1, source)
}

/// The reference matrices that a thread has met, by the address of the cell's vertices.
#[derive(Default)]
struct Placements(Vec<(&'static [Point], Arc<[Terms]>)>);

impl Placements {
    #[inline]
    fn get(&mut self, to: &Element, from: &Element, operator: Operator, vertices: &'static [Point]) -> &[Terms] {
        let known = self.0.iter().position(|known| std::ptr::eq(known.0, vertices));
        let index = known.unwrap_or_else(|| {
            self.0.push((vertices, to.transfer(from, operator, vertices)));
            self.0.len() - 1
        });
        &self.0[index].1
    }
}

/// Sums the repeats in a row, and removes those that come to zero.
fn sum_repeats(entries: &mut Vec<(u32, f64)>) {
    entries.sort_by_key(|&(column, _)| column);
    entries.dedup_by(|later, first| {
        first.1 += if later.0 == first.0 { later.1 } else { 0.0 };
        later.0 == first.0
    });
    entries.retain(|&(_, value)| snapped(value) != 0.0);
}

/// Row d·i + k holds unknown i of the basis functions of `vertices`, the lowest H1 space, times eₖ.
pub(crate) fn vertex_interpolation(target: &Essential, vertices: &Space) -> Result<Matrix> {
    let (space, mesh) = (&target.space, vertices.mesh());
    let (piola, dimension) = (space.piola(Operator::Value), mesh.space_dimension());
    let blocks = space.runs().map_init(Hats::default, |hats, cells| {
        let (mut block, mut entries) = (Rows::default(), Vec::new());
        for cell in cells.filter(|&cell| !space.slots_owned_by(cell..cell + 1).is_empty()) {
            let (dofs, corners) = (space.cell(cell), vertices.cell(cell).slots);
            let (samples, map) = (&dofs.element.samples, CellMap::of(mesh, cell));
            let hats = hats.get(dofs.element);
            for dof in space.dofs_owned_by(cell) {
                // The samples that one unknown combines are all taken at one point.
                let functional = &dofs.transformation(dof).functional;
                let mut direction = Vector::zeros();
                if !target.is_fixed[dofs.slots[dof] as usize] {
                    let own = functional.iter().map(|&(i, weight)| samples[i].direction * weight);
                    let jacobian = map.jacobian(&samples[functional[0].0].point);
                    direction = piola.direction(&jacobian, &own.sum());
                }
                let noise = 1e-12 * direction.abs().sum();
                for &component in &direction.as_slice()[..dimension] {
                    if component.abs() > noise {
                        let entry = |&(corner, hat): &(usize, f64)| (corners[corner], hat * component);
                        entries.extend(hats[functional[0].0].iter().map(entry));
                    }
                    block.push_distinct(&mut entries);
                }
            }
        }
        block
    });
    let rows = Layout::new(space.comm(), dimension * space.layout().owned_len())?;
    target.constrain_transfer(
        Matrix::from_slots(&rows, vertices.halo(), blocks.collect())?,
        dimension,
        &Essential::none(vertices),
    )
}

/// For each shape, the vertex functions at the points of the element's samples.
#[derive(Default)]
struct Hats([Vec<Terms>; Shape::ALL.len()]);

impl Hats {
    #[inline]
    fn get(&mut self, element: &Element) -> &[Terms] {
        let (shape, hats) = (element.shape, &mut self.0[element.shape as usize]);
        if hats.is_empty() {
            hats.extend(element.samples.iter().map(|sample| {
                let hat = |vertex| shape.vertex_function(vertex, sample.point.into()).0;
                sparse(0, &Vec::from_iter((0..shape.vertices().len()).map(hat)))
            }));
        }
        hats
    }
}
