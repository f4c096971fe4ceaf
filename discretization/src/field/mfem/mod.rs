//! A rank's own cells, and a field on them, in MFEM's finite element collections and in its order.
//!
//! MFEM numbers the edges and faces as the cells first use them, and we number the vertices so too. An
//! edge runs from its lower vertex, and a face is seen as from its first cell.

mod collection;

use std::collections::HashSet;
use std::iter::once;
use std::mem::take;
use std::ops::Range;

use halogrid_comm::{Comm, Result};
use halogrid_io::mfem::{self, Parts, ToMfem};
use halogrid_mesh::{Mesh, Shape, tagged_sides};
use rayon::prelude::*;

use self::collection::Collection;
use super::{Evaluator, Field};
use crate::element::{Element, Family, Operator, Sample};
use crate::geometry::{CellMap, Piola, Vector};
use crate::space::{runs, shapes};

/// The cells that a task writes.
const RUN: usize = 1024;

/// MFEM's NURBS format holds only whole patches. Polynomials of this much higher degree stand in.
const EXTRA_NURBS_DEGREE: usize = 3;

impl ToMfem for Field {
    fn to_mfem(&self) -> Result<(Comm, [Parts; 2])> {
        let (comm, submesh) = (self.space.comm(), Submesh::new(self.space.mesh())?);
        comm.together(|| Ok((comm.clone(), [submesh.mesh_text(), self.mfem_text(&submesh)])))
    }
}

impl Field {
    fn mfem_text(&self, submesh: &Submesh) -> Parts {
        let (space, family, order) = (&self.space, self.space.family(), self.space.order());
        let (collection, width) = match family {
            Family::H1 => (Collection::Continuous(order), 1),
            Family::Hcurl => (Collection::Discontinuous(order), space.components()),
            Family::Hdiv => (Collection::RaviartThomas(order - 1), 1),
            Family::L2 => (Collection::Discontinuous(order - 1), 1),
        };
        let mut bases = Shape::ALL.map(|_| None);
        for &shape in &submesh.shapes {
            let points = CellUnknowns::new(collection, shape).points;
            bases[shape as usize] = Some(Element::get(family, shape, order).basis_at(Operator::Value, &points));
        }
        let values = submesh.values(collection, width, |cell, unknowns, evaluator, values| {
            let basis = bases[submesh.mesh.shape(cell) as usize].as_ref().expect("each shape has one");
            let map = CellMap::of(submesh.mesh, cell);
            evaluator.for_each_value(self, (cell, &map), (basis, &unknowns.points), |q, u, _| {
                let area =
                    || Piola::Contravariant.direction(&map.jacobian(&unknowns.points[q]), &unknowns.directions[q]);
                values.push(if family == Family::Hdiv { Vector::x() * u.dot(&area()) } else { u });
            });
        });
        once(submesh.header(collection, width)).chain(values).collect()
    }
}

/// The unknowns of a collection in a cell.
#[derive(Default)]
struct CellUnknowns {
    points: Vec<Vector>,
    directions: Vec<Vector>,
    /// The dimension and the number of each entity that has any, and which they are.
    entities: Vec<(usize, usize, Range<usize>)>,
}

impl CellUnknowns {
    fn new(collection: Collection, shape: Shape) -> Self {
        let mut all = Self::default();
        for (d, i) in (0..=shape.dimension()).flat_map(|d| (0..shape.entities(d).len()).map(move |i| (d, i))) {
            let first = all.points.len();
            for Sample { point, direction } in collection.samples(shape, d, i) {
                all.points.push(point);
                all.directions.push(direction);
            }
            all.entities.extend((all.points.len() > first).then_some((d, i, first..all.points.len())));
        }
        all
    }
}

/// The owned cells, as a mesh of their own.
struct Submesh<'a> {
    mesh: &'a Mesh,
    cells: usize,
    shapes: Vec<Shape>,
    /// The number of each vertex that is used, and how many are.
    numbers: Vec<u32>,
    vertices: u32,
}

impl<'a> Submesh<'a> {
    fn new(mesh: &'a Mesh) -> Result<Self> {
        let cells = mesh.cells().layout().owned_len();
        let (mut numbers, mut vertices) = (vec![u32::MAX; mesh.entities(0).slots()], 0);
        for &vertex in (0..cells).flat_map(|cell| mesh.cell_entities(cell, 0)) {
            if numbers[vertex as usize] == u32::MAX {
                numbers[vertex as usize] = vertices;
                vertices += 1;
            }
        }
        Ok(Self { mesh, cells, shapes: shapes(mesh)?.collect(), numbers, vertices })
    }

    fn mesh_text(&self) -> Parts {
        let (mesh, dimension, axes) = (self.mesh, self.mesh.dimension(), self.mesh.space_dimension());
        let elements = runs(self.cells, RUN).map(|cells| {
            let mut text = String::new();
            cells.for_each(|cell| self.add_element(&mut text, mesh.material(cell), cell, dimension, 0));
            text
        });
        let (mut seen, mut boundary) = (HashSet::new(), String::new());
        for (cell, facet, tag) in tagged_sides(mesh) {
            if seen.insert(mesh.cell_entities(cell, dimension - 1)[facet]) {
                self.add_element(&mut boundary, tag, cell, dimension - 1, facet);
            }
        }

        let degree = mesh.geometry_order();
        let degree = if mesh.is_nurbs() && degree > 1 { degree + EXTRA_NURBS_DEGREE } else { degree };
        let nodes = if mesh.is_periodic() { Collection::Discontinuous(degree) } else { Collection::Continuous(degree) };
        let header = match nodes {
            Collection::Continuous(1) => format!("{axes}\n"),
            _ => format!("\nnodes\n{}", self.header(nodes, axes)),
        };
        let points = self.values(nodes, axes, |cell, unknowns, _, values| {
            let map = CellMap::of(mesh, cell);
            values.extend(unknowns.points.iter().map(|at| map.point(at)));
        });
        let vertices = (self.vertices as usize, once(header).chain(points).collect());
        mfem::mesh(dimension, (self.cells, elements.collect()), (seen.len(), vec![boundary]), vertices)
    }

    /// Adds the line of a cell's entity `i` of dimension `d`.
    fn add_element(&self, text: &mut String, tag: i32, cell: usize, d: usize, i: usize) {
        mfem::push_element(text, tag, self.mesh.shape(cell).entity_shape(d, i), self.corners(cell, d, i));
    }

    fn corners(&self, cell: usize, d: usize, i: usize) -> impl Iterator<Item = u32> {
        let (corners, vertices) = (self.mesh.shape(cell).entities(d)[i], self.mesh.cell_entities(cell, 0));
        corners.iter().map(|&corner| self.numbers[vertices[usize::from(corner)] as usize])
    }

    fn header(&self, collection: Collection, width: usize) -> String {
        mfem::field_header(&collection.name(self.mesh.dimension()), width)
    }

    /// For each entity of dimension `d`, the first cell that has it.
    fn first_cells(&self, d: usize) -> Vec<u32> {
        let mut firsts = vec![u32::MAX; self.mesh.entities(d).slots()];
        for cell in (0..self.cells).rev() {
            self.mesh.cell_entities(cell, d).iter().for_each(|&entity| firsts[entity as usize] = cell as u32);
        }
        firsts
    }

    /// A line of `width` numbers for each unknown. `evaluate` appends the values of all that a cell has.
    fn values(
        &self,
        collection: Collection,
        width: usize,
        evaluate: impl Fn(usize, &CellUnknowns, &mut Evaluator, &mut Vec<Vector>) + Sync,
    ) -> Parts {
        let (mesh, dimension) = (self.mesh, self.mesh.dimension());
        let unknowns =
            Shape::ALL.map(|shape| self.shapes.contains(&shape).then(|| CellUnknowns::new(collection, shape)));
        let is_used = |d| unknowns.iter().flatten().flat_map(|all| &all.entities).any(|entity| entity.0 == d);
        let firsts = Vec::from_iter((0..dimension).map(|d| if is_used(d) { self.first_cells(d) } else { Vec::new() }));
        let parts = runs(self.cells, RUN).map(|cells| {
            let (mut texts, mut evaluator, mut values) = (<[String; 4]>::default(), Evaluator::default(), Vec::new());
            for cell in cells {
                let unknowns = unknowns[mesh.shape(cell) as usize].as_ref().expect("each shape has them");
                values.clear();
                evaluate(cell, unknowns, &mut evaluator, &mut values);
                for (d, i, range) in unknowns.entities.iter().cloned() {
                    if d < dimension && firsts[d][mesh.cell_entities(cell, d)[i] as usize] as usize != cell {
                        continue;
                    }
                    let values = &mut values[range];
                    if d == 1 && d < dimension && !self.corners(cell, d, i).is_sorted() {
                        values.reverse();
                        if matches!(collection, Collection::RaviartThomas(_)) {
                            values.iter_mut().for_each(Vector::neg_mut);
                        }
                    }
                    values.iter().for_each(|value| mfem::push_values(&mut texts[d], &value.as_slice()[..width]));
                }
            }
            texts
        });
        let mut parts: Vec<_> = parts.collect();
        (0..=dimension).flat_map(|d| Vec::from_iter(parts.iter_mut().map(|texts| take(&mut texts[d])))).collect()
    }
}
