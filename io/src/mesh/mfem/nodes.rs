//! MFEM's `nodes`: the coordinates as a finite element field, continuous or not.

use std::collections::HashMap;

use halogrid_cell::lattice::{self, Steps, SubEntity};
use halogrid_cell::quadrature::{gauss_points, inner_lobatto_points};
use halogrid_cell::{CellPoints, Element, Interpolator, MAX_ORDER, Shape, sorted_key};
use halogrid_comm::Result;

use crate::mesh::{Listing, Scanner};

/// MFEM's numbers for shared nodes: vertices, then the insides of edges, faces and cells. Entities
/// come as the cells first use them. An edge runs from its lower vertex, and a face is seen as from
/// its first cell.
pub(super) struct NodeNumbering {
    /// The first node of each edge and face, and its vertices in the order that its nodes follow.
    entities: HashMap<[u32; 4], (usize, [u32; 4])>,
    interiors: Vec<usize>,
    pub(super) count: usize,
}

impl NodeNumbering {
    /// Cell `c` has `size(c)` steps. `edges` are numbered before all others, with their inner nodes.
    pub(super) fn new(
        cells: &[Element],
        vertices: usize,
        edges: &[([u32; 2], usize)],
        size: impl Fn(usize) -> Steps,
    ) -> Self {
        let mut numbering = Self { entities: HashMap::new(), interiors: Vec::new(), count: vertices };
        edges.iter().for_each(|&(ends, inner)| numbering.add(ends.into_iter(), || inner));
        let dimension = cells.first().map_or(0, |cell| cell.shape.dimension());
        for d in 1..dimension {
            for (index, cell) in cells.iter().enumerate() {
                for corners in cell.shape.entities(d) {
                    numbering.add(cell.select(corners), || {
                        SubEntity::new(cell.shape, size(index), d, corners).interior().count()
                    });
                }
            }
        }
        for (index, cell) in cells.iter().enumerate() {
            numbering.interiors.push(numbering.count);
            numbering.count += lattice::nodes(cell.shape, size(index), 1).count();
        }
        numbering
    }

    fn add(&mut self, vertices: impl Iterator<Item = u32>, inner: impl FnOnce() -> usize) {
        let mut listed = [u32::MAX; 4];
        listed.iter_mut().zip(vertices).for_each(|(entry, vertex)| *entry = vertex);
        let key = sorted_key(listed.into_iter());
        self.entities.entry(key).or_insert_with(|| {
            let first = self.count;
            self.count += inner();
            (first, if key[2] == u32::MAX { key } else { listed })
        });
    }

    /// The nodes of a cell, with x running fastest. `None` if its faces do not match its neighbours'.
    pub(super) fn of(&self, index: usize, cell: &Element, size: Steps) -> Option<Vec<usize>> {
        let (shape, vertices) = (cell.shape, cell.vertices());
        let corner = |(i, &vertex)| (SubEntity::new(shape, size, 0, &[i]).place([0; 3]), vertex as usize);
        let mut nodes: Vec<_> = (0..).zip(vertices).map(corner).collect();
        for d in 1..shape.dimension() {
            for corners in shape.entities(d) {
                let (first, listed) = self.entities[&sorted_key(cell.select(corners))];
                let local = |vertex: &u32| corners.iter().copied().find(|&i| vertices[usize::from(i)] == *vertex);
                let seen: Vec<_> = listed.iter().filter_map(local).collect();
                let is_edge = |i: usize| {
                    shape.entities(1).iter().any(|edge| edge.contains(&seen[i - 1]) && edge.contains(&seen[i]))
                };
                if seen.len() != corners.len() || (1..seen.len()).any(|i| seen[..i].contains(&seen[i]) || !is_edge(i)) {
                    return None;
                }
                nodes.extend(SubEntity::new(shape, size, d, &seen).interior().zip(first..));
            }
        }
        nodes.extend(lattice::nodes(shape, size, 1).zip(self.interiors[index]..));
        nodes.sort_unstable_by_key(|&([i, j, k], _)| [k, j, i]);
        nodes.into_iter().map(|(_, node)| (node < self.count).then_some(node)).collect()
    }
}

/// The head of a field of coordinates.
pub(super) struct NodesHeader {
    pub(super) collection: String,
    axes: usize,
    is_axis_by_axis: bool,
}

impl NodesHeader {
    pub(super) fn read(scanner: &mut Scanner, dimension: usize) -> Result<Self> {
        scanner.expect("FiniteElementSpace")?;
        scanner.expect("FiniteElementCollection")?;
        let collection = String::from_utf8_lossy(scanner.word()).into_owned();
        scanner.expect("VDim")?;
        let plain = Self::plain(scanner, dimension)?;
        scanner.expect("Ordering")?;
        let is_axis_by_axis = scanner.accept("0");
        if !is_axis_by_axis {
            scanner.expect("1")?;
        }
        Ok(Self { collection, is_axis_by_axis, ..plain })
    }

    /// That of plain vertices: the number of coordinates.
    pub(super) fn plain(scanner: &mut Scanner, dimension: usize) -> Result<Self> {
        let axes = scanner.number("the number of coordinates")?;
        if !(dimension..=3).contains(&axes) {
            return Err(scanner.error(format!("a {dimension}D mesh cannot have {axes} coordinates")));
        }
        Ok(Self { collection: String::new(), axes, is_axis_by_axis: false })
    }

    pub(super) fn points(&self, scanner: &mut Scanner, count: usize) -> Result<Vec<[f64; 3]>> {
        let mut points = vec![[0.0; 3]; scanner.plausible(count as u64, "nodes")?];
        for i in 0..count * self.axes {
            let (point, axis) =
                if self.is_axis_by_axis { (i % count, i / count) } else { (i / self.axes, i % self.axes) };
            points[point][axis] = scanner.coordinate()?;
        }
        Ok(points)
    }
}

/// Whether a nodal collection is continuous, and its nodes on the unit interval.
fn collection(name: &str) -> Option<(bool, Vec<f64>)> {
    let capitals = name.to_ascii_uppercase();
    let (family, order) = match ["LINEAR", "QUADRATIC", "CUBIC"].iter().position(|old| *old == capitals) {
        Some(index) => ("H1@U", index + 1),
        None => {
            let (front, order) = capitals.rsplit_once("D_P")?;
            (front.rsplit_once('_')?.0, order.parse().ok().filter(|order| (1..=MAX_ORDER).contains(order))?)
        }
    };
    let nodes = match family {
        "H1" | "L2_T1" => [vec![0.0], inner_lobatto_points(order - 1), vec![1.0]].concat(),
        "H1@U" | "L2_T4" => (0..=order).map(|i| i as f64 / order as f64).collect(),
        "H1POS" | "L2_T2" if order == 1 => vec![0.0, 1.0],
        "L2" | "L2_T0" => gauss_points(order + 1),
        _ => return None,
    };
    Some((family.starts_with("H1"), nodes))
}

/// Reads what follows the word `nodes`, and gives the listing its points and curves.
pub(super) fn read(scanner: &mut Scanner, listing: &mut Listing, vertices: usize, dimension: usize) -> Result<()> {
    let header = NodesHeader::read(scanner, dimension)?;
    let Some((is_continuous, interval)) = collection(&header.collection) else {
        return Err(scanner.error(format!(
            "nodes in the basis `{}` are not supported; save the mesh after `SetCurvature`, at an order up to {MAX_ORDER}",
            header.collection.escape_debug()
        )));
    };
    let size = [interval.len() - 1; 3];
    if is_continuous && size[0] == 1 {
        listing.points = header.points(scanner, vertices)?;
        return Ok(());
    }
    let mut cells = listing.cells.take();
    if cells.iter().any(|cell| cell.shape == Shape::Pyramid) {
        return Err(
            scanner.error("pyramids with curved or discontinuous nodes are not supported in this format; use Gmsh's")
        );
    }
    let numbering = is_continuous.then(|| NodeNumbering::new(&cells, vertices, &[], |_| size));
    let in_cell = |cell: &Element| lattice::nodes(cell.shape, size, 0).count();
    let count = numbering.as_ref().map_or_else(|| cells.iter().map(in_cell).sum(), |numbering| numbering.count);
    let nodes = header.points(scanner, count)?;

    listing.points = if is_continuous { nodes[..vertices].to_vec() } else { vec![[0.0; 3]; vertices] };
    let (mut interpolators, mut unshared) = (Shape::ALL.map(|_| None), nodes.iter().copied());
    for (index, cell) in cells.iter_mut().enumerate() {
        let shape = cell.shape;
        let interpolator = interpolators[shape as usize].get_or_insert_with(|| {
            let positions = lattice::nodes(shape, size, 0).map(|at| lattice::position(shape, at, &interval));
            Interpolator::new(shape, size[0], positions.collect())
        });
        let Some(numbering) = &numbering else {
            let curve = interpolator.through(unshared.by_ref().take(interpolator.nodes().len()));
            for (&vertex, &point) in cell.vertices().iter().zip(CellPoints::on(&curve.whole(), shape).iter()) {
                listing.points[vertex as usize] = point;
            }
            cell.curve = Some(curve);
            continue;
        };
        let mut own = numbering.of(index, cell, size).ok_or_else(|| scanner.error(mismatch(cell)))?;
        if shape == Shape::Hexahedron && header.collection.eq_ignore_ascii_case("Cubic") {
            // This old collection walks around the eight inner nodes like the vertices.
            own.swap(25, 26);
            own.swap(41, 42);
        }
        cell.curve = Some(interpolator.through(own.into_iter().map(|node| nodes[node])));
    }
    listing.cells.extend(cells);
    Ok(())
}

pub(super) fn mismatch(cell: &Element) -> String {
    format!("element {} repeats a vertex, or does not fit its neighbours; check the order of its vertices", cell.number)
}
