//! MFEM's NURBS meshes. Each knot span of a patch becomes a cell with an exact rational map.

use std::collections::HashMap;

use halogrid_cell::lattice::{self, Steps, SubEntity, indices};
use halogrid_cell::{CellPoints, Element, Interpolator, Shape, sorted_key};
use halogrid_comm::{Comm, Result};
use nalgebra::Vector4;

use super::knots::Knots;
use super::nodes::{NodeNumbering, NodesHeader, mismatch};
use crate::mesh::{Listing, Scanner};

struct Patch {
    /// For each axis.
    knots: Vec<Knots>,
    /// In homogeneous coordinates, with x running fastest.
    control_points: Vec<Vector4<f64>>,
}

/// An edge between patches: its knot vector, which runs from the first vertex to the second.
type Edge = (usize, [u32; 2]);

/// Reads what follows the boundary, given the patches as the cells of `outline`.
pub(super) fn read(scanner: &mut Scanner, outline: Listing, dimension: usize) -> Result<Listing> {
    if outline
        .cells
        .shapes
        .iter()
        .any(|shape| !matches!(shape, Shape::Segment | Shape::Quadrilateral | Shape::Hexahedron))
    {
        return Err(scanner.error("a NURBS patch must be a segment, a quadrilateral or a hexahedron"));
    }
    scanner.expect("edges")?;
    let count = scanner.count("edges")?;
    let edge = |_| Ok((scanner.number("a knot vector")?, [scanner.number("a vertex")?, scanner.number("a vertex")?]));
    let edges: Vec<Edge> = (0..count).map(edge).collect::<Result<_>>()?;
    scanner.expect("vertices")?;
    let vertices = scanner.count("vertices")?;
    super::ensure_vertices(scanner, &outline, vertices)?;
    let patches = if scanner.accept("patches") {
        (0..outline.cells.len()).map(|_| Patch::read(scanner, dimension)).collect()
    } else {
        shared_patches(scanner, &Vec::from_iter(outline.cells.iter()), &edges, vertices, dimension)
    };
    subdivide(scanner, outline, &patches?, vertices)
}

fn knot_vectors(scanner: &mut Scanner) -> Result<Vec<Knots>> {
    scanner.expect("knotvectors")?;
    (0..scanner.count("knot vectors")?).map(|_| Knots::read(scanner)).collect()
}

fn weight(scanner: &mut Scanner) -> Result<f64> {
    let weight = scanner.coordinate()?;
    if weight > 0.0 {
        Ok(weight)
    } else {
        Err(scanner.error(format!("the weight {weight} is not positive; correct it")))
    }
}

fn per_axis(knots: &[Knots], count: impl Fn(&Knots) -> usize) -> Steps {
    [0, 1, 2].map(|axis| knots.get(axis).map_or(1, &count))
}

/// The number of control points, or more than any file holds.
fn net_size(knots: &[Knots]) -> u64 {
    knots.iter().fold(1, |size, knots| size.saturating_mul(knots.control_points() as u64))
}

/// The form in which knots belong to edges, and the patches share their control points.
fn shared_patches(
    scanner: &mut Scanner,
    cells: &[Element],
    edges: &[Edge],
    vertices: usize,
    dimension: usize,
) -> Result<Vec<Patch>> {
    let listed = knot_vectors(scanner)?;
    if scanner.accept("spacing") {
        skip_spacing(scanner)?;
    }
    if let Some((index, _)) = edges.iter().find(|(index, _)| *index >= listed.len()) {
        return Err(scanner.error(format!("an edge uses knot vector {index} of {}; count them from 0", listed.len())));
    }
    let directed: HashMap<_, _> = edges.iter().map(|&(index, ends)| (ends, &listed[index])).collect();
    let (mut knots, mut total) = (Vec::new(), 0u64);
    for cell in cells {
        let along = |&end: &usize| {
            let [from, to] = [0, end].map(|corner| cell.vertices()[corner]);
            let knots = directed.get(&[from, to]).map(|&knots| knots.clone());
            knots.or_else(|| directed.get(&[to, from]).map(|knots| knots.reversed())).ok_or_else(|| {
                scanner.error(format!("the edge from vertex {from} to {to} has no knots; list it under `edges`"))
            })
        };
        let own = cell.shape.axis_ends().iter().map(along).collect::<Result<Vec<_>>>()?;
        // A control point takes eight bytes of the file, and serves few patches.
        total = total.saturating_add(net_size(&own));
        scanner.plausible(total / 8, "control points")?;
        knots.push(own);
    }

    let size = |patch: usize| per_axis(&knots[patch], |knots| knots.control_points() - 1);
    // In one dimension, the edges are the patches themselves.
    let between = edges.iter().filter(|_| dimension > 1);
    let between: Vec<_> = between.map(|&(index, ends)| (ends, listed[index].control_points() - 2)).collect();
    let numbering = NodeNumbering::new(cells, vertices, &between, size);
    let count = scanner.plausible(numbering.count as u64, "control points")?;
    let weights = if scanner.accept("unitweights") || scanner.accept("autoweights") {
        vec![1.0; count]
    } else {
        scanner.expect("weights").and_then(|()| (0..count).map(|_| weight(scanner)).collect())?
    };
    let points = NodesHeader::read(scanner, dimension)?.points(scanner, count)?;
    let homogeneous =
        |node: usize| Vector4::new(points[node][0], points[node][1], points[node][2], 1.0) * weights[node];
    let patch = |(index, cell)| {
        let nodes = numbering.of(index, cell, size(index)).ok_or_else(|| scanner.error(mismatch(cell)))?;
        Ok(Patch { knots: knots[index].clone(), control_points: nodes.into_iter().map(homogeneous).collect() })
    };
    cells.iter().enumerate().map(patch).collect()
}

/// Spacing formulas grade MFEM's refinements. They leave the geometry as it is.
fn skip_spacing(scanner: &mut Scanner) -> Result<()> {
    for _ in 0..scanner.count("spacing formulas")? {
        (0..2).try_for_each(|_| scanner.number::<i32>("a knot vector and a type of spacing").map(drop))?;
        let parameters = scanner.count("parameters")? + scanner.count("parameters")?;
        (0..parameters).try_for_each(|_| scanner.number::<f64>("a parameter").map(drop))?;
    }
    scanner.warn("the spacing formulas are not used; refinement halves each knot span");
    Ok(())
}

impl Patch {
    /// The form in which each patch has its own knots and control points.
    fn read(scanner: &mut Scanner, dimension: usize) -> Result<Self> {
        let knots = knot_vectors(scanner)?;
        scanner.expect("dimension")?;
        let axes = scanner.number("the number of coordinates")?;
        if knots.len() != dimension || !(dimension..=3).contains(&axes) {
            return Err(
                scanner.error(format!("a patch needs {dimension} knot vectors, and {dimension} to 3 coordinates"))
            );
        }
        let is_cartesian = scanner.accept("controlpoints_cartesian");
        if !is_cartesian && !scanner.accept("controlpoints_homogeneous") {
            scanner.expect("controlpoints")?;
        }
        let count = scanner.plausible(net_size(&knots), "control points")?;
        let control_point = |_| {
            let mut point = Vector4::zeros();
            (0..axes).try_for_each(|axis| scanner.coordinate().map(|x| point[axis] = x))?;
            let weight = weight(scanner)?;
            Ok(point * if is_cartesian { weight } else { 1.0 } + Vector4::w() * weight)
        };
        Ok(Self { control_points: (0..count).map(control_point).collect::<Result<_>>()?, knots })
    }

    /// The homogeneous coordinates in one span, at the points of its lattice of `order`.
    fn sample(&self, span: Steps, order: usize) -> Vec<[f64; 4]> {
        let splines = [0, 1, 2].map(|axis| match self.knots.get(axis) {
            Some(knots) => (0..=order).map(|i| knots.splines(span[axis], i as f64 / order as f64)).collect(),
            None => vec![vec![(0, 1.0)]],
        });
        let [nx, ny, _] = per_axis(&self.knots, Knots::control_points);
        let value = |at: Steps| {
            let terms = indices([0, 1, 2].map(|axis| splines[axis][0].len())).map(|term| {
                let [(i, u), (j, v), (k, w)] = [0, 1, 2].map(|axis| splines[axis][at[axis]][term[axis]]);
                self.control_points[i + nx * (j + ny * k)] * (u * v * w)
            });
            terms.sum::<Vector4<f64>>().into()
        };
        indices([0, 1, 2].map(|axis| splines[axis].len())).map(value).collect()
    }
}

/// Cuts the patches into their knot spans.
fn subdivide(scanner: &Scanner, mut listing: Listing, patches: &[Patch], vertices: usize) -> Result<Listing> {
    let (outlines, sides) = (listing.cells.take(), listing.facets.take());
    let Some(shape) = outlines.first().map(|cell| cell.shape) else { return Ok(listing) };
    let (size, d) = (|patch: usize| per_axis(&patches[patch].knots, |knots| knots.spans.len()), shape.dimension());
    let order = patches.iter().flat_map(|patch| &patch.knots).fold(2, |order, knots| knots.degree.max(order));
    let interpolator =
        Interpolator::new(shape, order, lattice::evenly(&Vec::from_iter(lattice::nodes(shape, [order; 3], 0)), order));
    let cells: usize = (0..patches.len()).map(|patch| size(patch).iter().product::<usize>()).sum();
    let bytes = cells * size_of::<[f64; 4]>() * interpolator.nodes().len();
    Comm::alone().ensure_memory(bytes as f64, &format!("{cells} NURBS cells of degree {order}"))?;

    let numbering = NodeNumbering::new(&outlines, vertices, &[], size);
    let labels: HashMap<_, _> = sides.iter().map(|side| (side.key::<4>(), side)).collect();
    let mut spans = HashMap::new();
    listing.points = vec![[0.0; 3]; numbering.count];
    listing.is_nurbs = true;
    for (index, (outline, patch)) in outlines.iter().zip(patches).enumerate() {
        let size = size(index);
        let fits = shape.entities(1).iter().all(|ends| {
            let count = SubEntity::new(shape, size, 1, ends).size[0];
            *spans.entry(sorted_key::<2>(outline.select(ends))).or_insert(count) == count
        });
        let nodes =
            numbering.of(index, outline, size).filter(|_| fits).ok_or_else(|| scanner.error(mismatch(outline)))?;
        for span in indices(size) {
            let corners: Vec<_> =
                shape.vertices().iter().map(|x| [0, 1, 2].map(|axis| span[axis] + x[axis] as usize)).collect();
            let vertices = corners.iter().map(|&[i, j, k]| nodes[i + (size[0] + 1) * (j + (size[1] + 1) * k)] as u32);
            let mut cell = Element::new(shape, vertices, outline.label, listing.cells.len() as u64 + 1);
            let curve = interpolator.rational(&patch.sample(span, order));
            for (&vertex, &point) in cell.vertices().iter().zip(CellPoints::on(&curve.whole(), shape).iter()) {
                listing.points[vertex as usize] = point;
            }
            for (i, facet) in shape.entities(d - 1).iter().enumerate() {
                let is_at_end = |axis: usize| {
                    let wall = shape.vertices()[usize::from(facet[0])][axis] as usize * size[axis];
                    facet.iter().all(|&corner| corners[usize::from(corner)][axis] == wall)
                };
                if let Some(side) = labels.get(&sorted_key(outline.select(facet))).filter(|_| (0..d).any(is_at_end)) {
                    listing.facets.push(cell.facet(i, side.label, side.number));
                }
            }
            cell.curve = Some(curve);
            listing.cells.push(cell);
        }
    }
    // A boundary element that is no patch's face stays, and is refused with the other strays.
    let placed: std::collections::HashSet<_> = listing.facets.numbers.iter().copied().collect();
    listing.facets.extend(labels.into_values().filter(|side| !placed.contains(&side.number)).cloned());
    Ok(listing)
}
