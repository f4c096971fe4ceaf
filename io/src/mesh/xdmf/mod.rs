//! XDMF's unstructured grids, as meshio, FEniCS, ParaView and Halogrid write them.
//!
//! All grids of a file make one mesh. Those without a geometry of their own share that of the first, as FEniCS's tags
//! of cells and facets do. Those without a topology only add arrays to it.

mod items;

use std::collections::BTreeMap;
use std::ops::Range;

use halogrid_cell::Shape::{self, Hexahedron, Point, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_comm::{Error, Result, ensure_input};

use super::model::{Model, NO_TAG, node_index};
use super::tags::{self, CellArray};
use super::xml::{Node, unescaped};
use super::{DataArray, Files, Listing, Scanner};

/// How the name of each topology begins, its code in a mixed one, its shape and its nodes.
const TYPES: [(&str, u8, Shape, usize); 18] = [
    ("polyvertex", 1, Point, 1),
    ("polyline", 2, Segment, 2),
    ("tri", 4, Triangle, 3),
    ("quad", 5, Quadrilateral, 4),
    ("tet", 6, Tetrahedron, 4),
    ("pyr", 7, Pyramid, 5),
    ("wedge", 8, Prism, 6),
    ("hex", 9, Hexahedron, 8),
    ("edge", 34, Segment, 3),
    ("quad", 35, Quadrilateral, 9),
    ("tri", 36, Triangle, 6),
    ("quad", 37, Quadrilateral, 8),
    ("tet", 38, Tetrahedron, 10),
    ("pyr", 39, Pyramid, 13),
    ("wedge", 40, Prism, 15),
    ("wedge", 41, Prism, 18),
    ("hex", 48, Hexahedron, 20),
    ("hex", 50, Hexahedron, 27),
];

/// The most grids, and the most arrays. An array takes memory for all grids, even if one alone has it.
const MAX_COUNT: usize = 1000;

/// A geometry with a topology, and the arrays on them.
struct Piece {
    /// Its points and its elements in the model.
    points: Range<usize>,
    elements: Range<usize>,
    cell_arrays: Vec<CellArray>,
    point_arrays: Vec<DataArray>,
}

struct Reader<'a> {
    scanner: &'a Scanner<'a>,
    files: &'a Files,
    model: Model,
    pieces: Vec<Piece>,
    /// The numbers of the first topology, as long as another grid may repeat them.
    first_topology: Vec<f64>,
}

pub(super) fn parse(scanner: &Scanner, root: &Node, files: &Files) -> Result<Listing> {
    let mut grids = Vec::new();
    root.all("Domain").flat_map(|domain| domain.all("Grid")).for_each(|grid| list_grids(grid, &mut grids));
    if grids.len() + grids.iter().flat_map(|grid| grid.all("Attribute")).count() > MAX_COUNT {
        return Err(
            scanner.in_file(format!("it has more than {MAX_COUNT} grids and arrays; save the mesh as one grid"))
        );
    }
    let mut reader = Reader { scanner, files, model: Model::default(), pieces: Vec::new(), first_topology: Vec::new() };
    grids.into_iter().try_for_each(|grid| reader.grid(grid))?;
    reader.into_model().into_listing(scanner.file_name()).map_err(|error| scanner.in_file(error))
}

/// The uniform grids in a grid. Of a series it takes the last step, after the first if only that has the mesh.
fn list_grids<'a>(grid: &'a Node, grids: &mut Vec<&'a Node<'a>>) {
    let mut inner = Vec::from_iter(grid.all("Grid"));
    if let ([first, .., last], true) = (&inner[..], grid.has("CollectionType", "Temporal")) {
        let has_mesh = |step: &Node| step.all("Topology").chain(step.all("Grid")).any(|own| !own.children.is_empty());
        inner = if has_mesh(last) { vec![*last] } else { vec![*first, *last] };
    }
    if inner.is_empty() {
        grids.push(grid);
    }
    inner.into_iter().for_each(|grid| list_grids(grid, grids));
}

/// The value of the attribute `NAMEType`, which may also be called `Type`, in lower case.
fn type_of(node: &Node, key: &str) -> String {
    unescaped(if node.get(key).is_empty() { node.get("Type") } else { node.get(key) }).to_lowercase()
}

impl Reader<'_> {
    fn grid(&mut self, grid: &Node) -> Result<()> {
        let (scanner, mut index) = (self.scanner, 0);
        let at = |node: &Node| {
            let byte = node.byte;
            move |error| scanner.error_at(byte, error)
        };
        let is_own = |node: &&Node| node.get("Reference").is_empty();
        if let Some(topology) = grid.all("Topology").find(is_own) {
            let kind = type_of(topology, "TopologyType");
            if kind.ends_with("mesh") {
                return Err(
                    scanner.error_at(topology.byte, "structured grids are not supported; save an unstructured one")
                );
            }
            let first = self.pieces.first().map_or(0..0, |piece| piece.points.clone());
            let points = match grid.all("Geometry").find(is_own) {
                Some(geometry) => self.points(geometry, first).map_err(at(geometry))?,
                None => first,
            };
            index = self.topology(topology, &kind, points).map_err(at(topology))?;
        }
        let Some(piece) = self.pieces.get_mut(index) else { return Ok(()) };
        for attribute in grid.all("Attribute") {
            let is_for_cells = attribute.has("Center", "Cell");
            if !is_for_cells && !["", "Node"].iter().any(|centre| attribute.has("Center", centre)) {
                continue;
            }
            let name = unescaped(attribute.get("Name"));
            if !attribute.all("DataItem").all(items::is_plain) {
                scanner
                    .warn(&format!("the array `{name}` is left out, as it is a reference, a hyperslab or a function"));
                continue;
            }
            let item = items::first(attribute, self.files).map_err(at(attribute))?;
            let count = if is_for_cells { piece.elements.len() } else { piece.points.len() };
            let array = DataArray { name, components: item.values.len() / count.max(1), values: item.values };
            if !array.has_items(count) {
                scanner.warn(&format!("the array `{}` is left out, as it does not fit its grid", array.name));
            } else if is_for_cells {
                piece.cell_arrays.retain(|earlier| earlier.array.name != array.name);
                piece.cell_arrays.push(CellArray { array, is_integer: item.is_integer });
            } else {
                piece.point_arrays.push(array);
            }
        }
        Ok(())
    }

    /// Adds the points of a geometry, unless they are those of the `first` one. Returns where they are.
    fn points(&mut self, geometry: &Node, first: Range<usize>) -> Result<Range<usize>> {
        let kind = type_of(geometry, "GeometryType");
        let items = geometry.all("DataItem").take(3).map(|item| Ok(items::read(item, self.files)?.values));
        let items = items.collect::<Result<Vec<_>>>()?;
        let point = |x: &[f64]| [0, 1, 2].map(|axis| x.get(axis).map_or(0.0, |&x| x));
        let points: Vec<_> = match (&kind[..], &items[..]) {
            ("" | "xyz", [all]) => all.chunks_exact(3).map(point).collect(),
            ("xy" | "x", [all]) => all.chunks_exact(kind.len()).map(point).collect(),
            ("x_y_z" | "x_y", [x, others @ ..]) if others.iter().all(|other| other.len() == x.len()) => {
                (0..x.len()).map(|i| [0, 1, 2].map(|axis| items.get(axis).map_or(0.0, |axis| axis[i]))).collect()
            }
            _ => return Err(Error::Input(format!("the arrays do not make a geometry `{kind}`; give XYZ or XY"))),
        };
        if points == self.model.points[first.clone()] {
            return Ok(first);
        }
        let start = self.model.points.len();
        self.model.points.extend(points);
        Ok(start..self.model.points.len())
    }

    /// Adds a piece, unless it repeats the first. Returns its index. Messages count its elements from 0.
    fn topology(&mut self, topology: &Node, kind: &str, points: Range<usize>) -> Result<usize> {
        let values = items::first(topology, self.files)?.values;
        if self.pieces.first().is_some_and(|first| first.points == points) && values == self.first_topology {
            return Ok(0);
        }
        let unsupported = |kind: &str| {
            Error::Input(format!(
                "the topology {kind} is not supported; give linear or quadratic cells of the usual shapes"
            ))
        };
        let stated = kind.rsplit_once('_').and_then(|(_, nodes)| nodes.parse().ok());
        let stated = stated.or(topology.count("NodesPerElement"));
        let uniform =
            TYPES.iter().find(|known| kind.starts_with(known.0) && stated.is_none_or(|nodes| nodes == known.3));
        if uniform.is_none() && kind != "mixed" {
            return Err(unsupported(&format!("`{kind}`")));
        }
        let (base, first) = (topology.count("BaseOffset").unwrap_or(0) as f64, self.model.elements.len());
        let (mut rest, mut nodes) = (&values[..], Vec::new());
        while let [code, after_code @ ..] = rest {
            let number = self.model.elements.len() - first;
            let known = uniform.or_else(|| TYPES.iter().find(|known| f64::from(known.1) == *code));
            let &(_, _, shape, width) = known.ok_or_else(|| unsupported(&format!("{code} of element {number}")))?;
            if uniform.is_none() {
                rest = after_code;
                // The code of points or of a line is followed by the count of its nodes.
                if *code <= 2.0 && rest.split_off_first() != Some(&(width as f64)) {
                    return Err(unsupported(&format!("of element {number}, a chain of points,")));
                }
            }
            let listed = rest.split_off(..width).unwrap_or_default();
            nodes.clear();
            nodes.extend(listed.iter().map(|&node| node_index(node, base)));
            ensure_input!(
                nodes.len() == width && nodes.iter().all(|&node| (node as usize) < points.len()),
                "element {number} is cut short, or uses a node beyond the {} there are; save the file again",
                points.len()
            );
            self.model.elements.push(shape, nodes.iter().map(|node| points.start as u32 + node), number as u64, NO_TAG);
        }
        if self.pieces.is_empty() {
            self.first_topology = values;
        }
        let elements = first..self.model.elements.len();
        self.pieces.push(Piece { points, elements, cell_arrays: Vec::new(), point_arrays: Vec::new() });
        Ok(self.pieces.len() - 1)
    }

    /// Takes each piece's tags from its arrays, and joins the arrays of one name.
    fn into_model(self) -> Model {
        let (mut model, mut of_elements, mut of_points) = (self.model, BTreeMap::new(), BTreeMap::new());
        for Piece { points, elements, cell_arrays, point_arrays } in self.pieces {
            let tags = tags::choose(&cell_arrays).unwrap_or_default();
            model.elements.tags[elements.clone()].iter_mut().zip(tags).for_each(|(tag, &value)| *tag = value as i32);
            let count = model.elements.len();
            cell_arrays.into_iter().for_each(|own| place(&mut of_elements, own.array, elements.start, count));
            point_arrays.into_iter().for_each(|own| place(&mut of_points, own, points.start, model.points.len()));
        }
        model.element_arrays = of_elements.into_values().collect();
        model.point_arrays = of_points.into_values().collect();
        model
    }
}

/// Copies the items of `part` into the array of its name, which has `count`, from the item `first` on.
fn place(arrays: &mut BTreeMap<(String, usize), DataArray>, part: DataArray, first: usize, count: usize) {
    /// Wider arrays are no fields, and would be costly to fill up.
    const MAX_COMPONENTS: usize = 81;
    if part.components <= MAX_COMPONENTS {
        let empty = || part.with_values(vec![f64::NAN; count * part.components]);
        let whole = arrays.entry((part.name.clone(), part.components)).or_insert_with(empty);
        whole.values[first * part.components..][..part.values.len()].copy_from_slice(&part.values);
    }
}
