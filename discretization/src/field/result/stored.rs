//! The mesh and the fields of a result file, as exactly as they were computed, on one rank.

use std::collections::BTreeMap;

use halogrid_cell::CellPoints;
use halogrid_comm::{Result, ensure_input};
use halogrid_io::result::ResultFile;
use halogrid_mesh::Shape;

use super::components::{COUNTS, columns, padded};
use super::conductivity::Conductivity;
use super::pieces::pieces;
use crate::Formula;
use crate::element::{Basis, Element, Family, MAX_ORDER, Operator};
use crate::geometry::{Jacobian, Point, Vector, centre, determinant, with_normals};

/// The cells of a result. Each is the image of its reference cell under an element in H1.
#[derive(Clone)]
pub struct StoredMesh {
    order: usize,
    points: Vec<Point>,
    shapes: Vec<Shape>,
    /// Where each cell's nodes and its pieces start, and where the last one's end.
    starts: Vec<[usize; 2]>,
    nodes: Vec<usize>,
    /// For each piece.
    materials: Vec<i32>,
    /// The number of each cell's set of tags; empty if no cell has several.
    sets: Vec<i32>,
}

/// A field of a result.
pub struct StoredField {
    /// 1, or 3 for a vector, or 9 for a tensor.
    pub components: usize,
    values: Vec<f64>,
    storage: Storage,
    /// Whether a [`Sampler`] gives its value or its derivative.
    operator: Operator,
}

enum Storage {
    AtPoints,
    Coefficients {
        family: Family,
        order: usize,
        /// The row at which each cell's coefficients start.
        starts: Vec<usize>,
        /// The number of fields in the space that it is made of, with a column each.
        count: usize,
    },
    /// Known at the centres of the pieces only; a point takes the nearest.
    InPieces,
    /// −k ∇u, where the values are those of u at the points.
    Flux(Conductivity),
}

/// Evaluates a field at the same reference points in many cells of one shape.
pub struct Sampler<'a> {
    mesh: &'a StoredMesh,
    field: &'a StoredField,
    /// The functions that map a cell, and their gradients.
    geometry: [Basis; 2],
    basis: Option<Basis>,
    /// For each point, its piece.
    pieces: Vec<usize>,
    /// For each point, the way to the centre of the reference cell.
    to_centre: Vec<Vector>,
}

/// What a [`Sampler`] finds at a point.
pub struct Sample {
    /// The position.
    pub point: Point,
    /// Its derivatives along the three axes of the reference cell.
    pub tangents: [Point; 3],
    /// Their determinant.
    pub volume: f64,
    /// The field's components, and then zeros. A tensor's come row after row.
    pub value: [f64; 9],
}

impl StoredMesh {
    /// Reads and checks the mesh of a result that is not on a grid.
    pub fn read(file: &ResultFile) -> Result<Self> {
        let (order, shapes): (usize, _) = (file.scalar("mesh/order")?, file.shapes()?);
        if !(1..=MAX_ORDER).contains(&order) || shapes.is_empty() || shapes.contains(&Shape::Point) {
            return Err(file.damaged("mesh/order", "there are no such elements"));
        }
        let mut sizes = BTreeMap::new();
        let mut starts = vec![[0; 2]];
        for (cell, &shape) in shapes.iter().enumerate() {
            let size = || [Element::get(Family::H1, shape, order).len(), pieces(shape, order).len()];
            let size = sizes.entry(shape).or_insert_with(size);
            starts.push([0, 1].map(|k| starts[cell][k] + size[k]));
        }
        let list = if file.has("mesh/nodes") { "mesh/nodes" } else { "mesh/cells" };
        let (nodes, materials): (Vec<usize>, Vec<_>) = (file.read(list)?, file.read("mesh/material")?);
        let points = file.read::<f64>("mesh/points")?.as_chunks().0.to_vec();
        if starts[shapes.len()] != [nodes.len(), materials.len()] || nodes.iter().any(|&node| node >= points.len()) {
            return Err(file.damaged(list, "it does not fit the shapes and the points"));
        }
        let sets = if file.has("mesh/set") { file.read("mesh/set")? } else { Vec::new() };
        if !sets.is_empty() && sets.len() != shapes.len() {
            return Err(file.damaged("mesh/set", "it does not fit the shapes"));
        }
        Ok(Self { order, points, shapes, starts, nodes, materials, sets })
    }

    /// The order of the cells' maps, which no field exceeds.
    pub fn order(&self) -> usize {
        self.order
    }

    /// The shape of each cell.
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    /// A cell's lowest tag.
    pub fn material(&self, cell: usize) -> i32 {
        self.materials[self.starts[cell][1]]
    }

    /// A number that cells share if they have the same tags: that of their set in the file, or else their one tag.
    pub fn part(&self, cell: usize) -> i32 {
        self.sets.get(cell).copied().unwrap_or_else(|| self.material(cell))
    }

    /// The positions of a cell's nodes, its vertices first.
    pub fn points_of(&self, cell: usize) -> impl Iterator<Item = Point> {
        self.nodes_of(cell).iter().map(|&node| self.points[node])
    }

    /// The image of a reference point in a cell, and its derivatives along the reference axes.
    pub fn map(&self, cell: usize, at: Point) -> (Point, [Point; 3]) {
        let element = Element::get(Family::H1, self.shapes[cell], self.order);
        let [weights, slopes] =
            [Operator::Value, Operator::Derivative].map(|operator| element.basis_at(operator, &[at.into()]));
        let terms = || self.points_of(cell).map(Vector::from);
        let point: Vector = terms().zip(weights.functions()).map(|(x, weight)| x * weight[0]).sum();
        let jacobian: Jacobian =
            terms().zip(slopes.functions()).map(|(x, slope)| x * slopes.read(slope, 1, 0).transpose()).sum();
        (point.into(), jacobian.into())
    }

    /// Whether a cell's map differs from the (multi)linear one between its vertices.
    #[inline]
    pub fn is_curved(&self, cell: usize) -> bool {
        if self.order == 1 {
            return false;
        }
        let shape = self.shapes[cell];
        let places = &Element::get(Family::H1, shape, self.order).samples;
        let corners = CellPoints::from_iter(self.points_of(cell).take(shape.vertices().len()));
        let (origin, end) = (Vector::from(corners[0]), Vector::from(corners[1]));
        let round_off = 1e-10 * (end - origin).norm() + 1e-14 * origin.norm();
        self.points_of(cell).zip(places).skip(corners.len()).any(|(point, place)| {
            (Vector::from(shape.map(&corners, place.point.into()).0) - Vector::from(point)).norm() > round_off
        })
    }

    /// Gives `visit` the shape and the points of each piece, in the order of the file.
    pub fn for_each_piece(&self, mut visit: impl FnMut(Shape, &[usize])) {
        let (mut by_shape, mut corners) = (BTreeMap::new(), Vec::new());
        for (cell, &shape) in self.shapes.iter().enumerate() {
            for piece in by_shape.entry(shape).or_insert_with(|| pieces(shape, self.order)).iter() {
                corners.clear();
                corners.extend(piece.nodes.iter().map(|&node| self.nodes_of(cell)[usize::from(node)]));
                visit(piece.shape, &corners);
            }
        }
    }

    /// The nodes of a cell, as indices of [`StoredMesh::points`], its vertices first.
    #[inline]
    pub fn nodes_of(&self, cell: usize) -> &[usize] {
        &self.nodes[self.starts[cell][0]..self.starts[cell + 1][0]]
    }

    /// Where those nodes lie in the reference cell of `shape`.
    pub fn reference_nodes(&self, shape: Shape) -> Vec<Point> {
        Element::get(Family::H1, shape, self.order).samples.iter().map(|node| node.point.into()).collect()
    }

    /// Where the centres of a cell's pieces lie in the reference cell of `shape`.
    pub fn piece_centres(&self, shape: Shape) -> Vec<Point> {
        pieces(shape, self.order).iter().map(|piece| piece.centre).collect()
    }

    /// The positions of all nodes.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The same, to move them.
    pub fn points_mut(&mut self) -> &mut [Point] {
        &mut self.points
    }

    /// Reads a field from a file that has this mesh.
    pub fn field(&self, file: &ResultFile, name: &str) -> Result<StoredField> {
        let [point_path, cell_path] = ["point_fields", "cell_fields"].map(|group| file.find(group, name));
        let (path, storage, rows) = match (file.find("coefficients", name), point_path) {
            (Some(group), _) => {
                let (family, order) = space_of(file, &group)?;
                let (mut starts, mut total) = (Vec::new(), 0);
                for &shape in &self.shapes {
                    starts.push(total);
                    total += Element::get(family, shape, order).len();
                }
                let count = file.given_components(name)?;
                (Some(format!("{group}/values")), Storage::Coefficients { family, order, starts, count }, total)
            }
            (None, Some(path)) => (Some(path), Storage::AtPoints, self.points.len()),
            (None, None) => (cell_path, Storage::InPieces, self.materials.len()),
        };
        ensure_input!(path.is_some(), "{} has no field `{name}`; it has {:?}", file.path().display(), file.fields()?);
        let path = path.unwrap_or_default();
        let values = file.read::<f64>(&path)?;
        let width = COUNTS.into_iter().find(|width| width * rows == values.len());
        let components = match (&storage, width) {
            (Storage::Coefficients { family: Family::Hcurl | Family::Hdiv, count: 1, .. }, Some(1)) => 3,
            (&Storage::Coefficients { family: Family::L2, count, .. }, Some(width)) if width == count => padded(count),
            (Storage::AtPoints | Storage::InPieces, Some(width @ (1 | 3 | 9))) => width,
            _ => return Err(file.damaged(&path, "it does not fit the mesh")),
        };
        Ok(StoredField { components, values, storage, operator: Operator::Value })
    }

    /// −k ∇u for the field `u` in H1, given k in each of the file's tables of materials, by their names.
    pub fn flux(&self, file: &ResultFile, u: &str, k: Vec<(String, [[Formula; 3]; 3])>) -> Result<StoredField> {
        let StoredField { components: 1, values, storage: Storage::AtPoints, operator } = self.field(file, u)? else {
            return Err(file.damaged(u, "it is no scalar at the points"));
        };
        Ok(StoredField {
            components: 3,
            values,
            storage: Storage::Flux(Conductivity::read(file, self.shapes.len(), k)?),
            operator,
        })
    }
}

/// The family and the order of the field whose coefficients are in `group`.
pub(super) fn space_of(file: &ResultFile, group: &str) -> Result<(Family, usize)> {
    let (family, order) = (file.text(&format!("{group}/space"))?, file.scalar(&format!("{group}/order"))?);
    let family = [Family::Hcurl, Family::Hdiv, Family::L2].into_iter().find(|f| f.to_string() == family);
    let family = family.filter(|_| (1..=MAX_ORDER).contains(&order));
    Ok((family.ok_or_else(|| file.damaged(group, "there are no such elements"))?, order))
}

impl StoredField {
    /// Its curl in H(curl), its divergence in H(div), and else the gradients of its components, one after the other.
    /// There is none for a tensor, nor for a field that is not stored in a space.
    pub fn derivative(self) -> Option<Self> {
        let is_in_space = matches!(self.storage, Storage::AtPoints | Storage::Coefficients { .. });
        (is_in_space && self.components <= 3).then_some(Self { operator: Operator::Derivative, ..self })
    }

    /// Whether it is known at the centres of the pieces only.
    pub fn is_in_pieces(&self) -> bool {
        matches!(self.storage, Storage::InPieces)
    }
}

impl<'a> Sampler<'a> {
    /// For `points` of the reference cell of `shape`.
    pub fn new(mesh: &'a StoredMesh, field: &'a StoredField, shape: Shape, points: &[Point]) -> Self {
        let points = Vec::from_iter(points.iter().map(|&point| Vector::from(point)));
        let basis = |family, order, operator| Element::get(family, shape, order).basis_at(operator, &points);
        let geometry = [Operator::Value, Operator::Derivative].map(|operator| basis(Family::H1, mesh.order, operator));
        let to_centre = points.iter().map(|at| centre(shape) - at).collect();
        let mut sampler = Self { mesh, field, geometry, basis: None, pieces: vec![0; points.len()], to_centre };
        match field.storage {
            Storage::Coefficients { family, order, .. } => sampler.basis = Some(basis(family, order, field.operator)),
            Storage::InPieces if mesh.order > 1 => {
                let centres = Vec::from_iter(mesh.piece_centres(shape).into_iter().map(Vector::from));
                let nearest = |at: &Vector| {
                    let distances = centres.iter().map(|centre| (centre - at).norm()).enumerate();
                    // Round-off must not decide between two that are equally near.
                    distances.reduce(|a, b| if b.1 < a.1 - 1e-9 { b } else { a }).map_or(0, |(piece, _)| piece)
                };
                sampler.pieces = points.iter().map(nearest).collect();
            }
            _ => {}
        }
        sampler
    }

    /// Point `q` of a cell, which must have the sampler's shape.
    pub fn at(&self, cell: usize, q: usize) -> Sample {
        let (Self { mesh, field, geometry: [weights, slopes], .. }, count) = (self, self.pieces.len());
        let row = |row: usize| &field.values[row * field.components..][..field.components];
        let (mut point, mut jacobian, mut value) = (Vector::zeros(), Jacobian::zeros(), [0.0; 9]);
        for ((&node, weight), slope) in mesh.nodes_of(cell).iter().zip(weights.functions()).zip(slopes.functions()) {
            let position = Vector::from(mesh.points[node]);
            point += position * weight[q];
            jacobian += position * slopes.read(slope, count, q).transpose();
            if let (Storage::AtPoints, Operator::Value) = (&field.storage, field.operator) {
                value.iter_mut().zip(row(node)).for_each(|(sum, own)| *sum += own * weight[q]);
            }
        }
        let jacobian = with_normals(jacobian, slopes.components);
        let gradient = |width: usize, column: usize| {
            // Differences keep a large level of the field out of the round-off.
            let (nodes, at) = (mesh.nodes_of(cell), |node: usize| field.values[node * width + column]);
            let rises = nodes.iter().map(|&node| at(node) - at(nodes[0]));
            let slope: Vector = rises.zip(slopes.functions()).map(|(u, f)| slopes.read(f, count, q) * u).sum();
            slopes.piola.matrix(&jacobian) * slope
        };
        match (&field.storage, &self.basis) {
            (Storage::AtPoints, _) if field.operator == Operator::Derivative => {
                for (column, row) in value.chunks_mut(3).take(field.components).enumerate() {
                    row.copy_from_slice(gradient(field.components, column).as_slice());
                }
            }
            (Storage::Coefficients { starts, count: width, .. }, Some(basis)) => {
                let piola = basis.piola.matrix(&jacobian);
                let given = |column: usize| {
                    let terms =
                        basis.functions().zip(field.values[starts[cell] * width + column..].iter().step_by(*width));
                    piola * terms.map(|(f, &c)| basis.read(f, count, q) * c).sum::<Vector>()
                };
                if field.operator == Operator::Derivative {
                    for (column, row) in value.chunks_mut(3).take(*width).enumerate() {
                        row.copy_from_slice(given(column).as_slice());
                    }
                } else if *width == 1 {
                    value[..field.components].copy_from_slice(&given(0).as_slice()[..field.components]);
                } else {
                    for (column, &place) in columns(*width, field.components).iter().enumerate() {
                        value[place] = given(column).x;
                    }
                }
            }
            (Storage::Flux(conductivity), _) => {
                let k = conductivity.at(cell, point, jacobian * self.to_centre[q]);
                value[..3].copy_from_slice((-k * gradient(1, 0)).as_slice());
            }
            (Storage::InPieces, _) => {
                value[..field.components].copy_from_slice(row(mesh.starts[cell][1] + self.pieces[q]))
            }
            _ => {}
        }
        Sample { point: point.into(), tangents: jacobian.into(), volume: determinant(&jacobian), value }
    }
}
