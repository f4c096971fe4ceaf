//! Fields in result files. Each cell is drawn as straight pieces between the nodes of H1.

use halogrid_comm::{Layout, Result};
use halogrid_mesh::{Drawing, Mesh, Output, Shape};
use rayon::prelude::*;

use super::pieces::{Piece, pieces};
use crate::coefficient::Expected;
use crate::element::{Element, Family, MAX_ORDER, Operator};
use crate::geometry::Point;
use crate::space::shapes;
use crate::{Coefficient, Field, Space};

/// The nodes of elements in H1, as the points of a result.
pub struct Lattice {
    mesh: Mesh,
    order: usize,
    nodes: Nodes,
    points: Vec<Point>,
    pieces: [Vec<Piece>; Shape::ALL.len()],
    piece_layout: Layout,
    /// For each piece, its cell and its number there. Empty at order 1, where it is the cell.
    origins: Vec<(u32, u16)>,
}

enum Nodes {
    /// The unknowns of a space.
    Shared(Space),
    /// Each cell has its own, from this slot on. On a periodic mesh, an unknown lies at several points.
    Apart(Layout, Vec<u32>),
}

impl Lattice {
    /// One that is fine enough for the fields of `spaces`, and for the curves of the mesh.
    pub fn new(mesh: &Mesh, spaces: &[&Space]) -> Result<Self> {
        let order =
            spaces.iter().map(|space| space.order()).fold(mesh.geometry_order().clamp(1, MAX_ORDER), usize::max);
        let mut by_shape = Shape::ALL.map(|_| Vec::new());
        shapes(mesh)?.for_each(|shape| by_shape[shape as usize] = pieces(shape, order));
        let cells = mesh.cells().layout().owned_len();
        let of_cell = |cell| (0..by_shape[mesh.shape(cell) as usize].len() as u16).map(move |k| (cell as u32, k));
        let origins = if order > 1 { (0..cells).flat_map(of_cell).collect() } else { Vec::new() };
        let piece_layout = Layout::new(mesh.comm(), origins.len().max(cells))?;

        let (nodes, points) = if mesh.is_periodic() {
            let (mut starts, mut points) = (Vec::new(), Vec::<Point>::new());
            for cell in 0..cells {
                starts.push(points.len() as u32);
                points.extend(mesh.place(cell, &reference_nodes(mesh.shape(cell), order)));
            }
            (Nodes::Apart(Layout::new(mesh.comm(), points.len())?, starts), points)
        } else {
            let given = spaces.iter().find(|space| (space.family(), space.order()) == (Family::H1, order));
            let space = given.map_or_else(|| Space::h1(mesh, order), |&space| Ok(space.clone()))?;
            let points = space.nodes();
            (Nodes::Shared(space), points)
        };
        Ok(Self { mesh: mesh.clone(), order, nodes, points, pieces: by_shape, piece_layout, origins })
    }

    /// Whether the points are the unknowns of a space.
    fn is_of(&self, space: &Space) -> bool {
        matches!(self.nodes, Nodes::Shared(_)) && (space.family(), space.order()) == (Family::H1, self.order)
    }

    /// Adds a field in H1 so that [`Space::restore`] can read it, given the [keys](Space::keys).
    pub fn add_state<'a>(&self, output: Output<'a>, name: &str, u: &'a Field, keys: &'a [u64]) -> Result<Output<'a>> {
        let output = self.add(output, name, u)?.keys(keys);
        Ok(if self.is_of(u.space()) { output } else { output.unknowns(name, u.values()) })
    }

    /// Adds a field: one in H1 at the points, any other at the centres of the pieces and, to be
    /// exact, by its coefficients in each cell.
    pub fn add<'a>(&self, output: Output<'a>, name: &str, field: &'a Field) -> Result<Output<'a>> {
        let space = field.space();
        if self.is_of(space) {
            return Ok(output.point_field(name, 1, field.values()));
        }
        if space.family() == Family::H1 {
            return Ok(output.point_field(name, 1, self.at_points(field)?));
        }
        let coefficients = space.runs().map(|cells| {
            let (mut all, mut own) = (Vec::new(), Vec::new());
            for cell in cells {
                space.cell(cell).gather(field.slots(), &mut own);
                all.extend(&own);
            }
            all
        });
        let coefficients = coefficients.collect::<Vec<Vec<f64>>>().concat();
        let output = output.coefficients(name, &space.family().to_string(), space.order(), coefficients);
        let width = if space.components() > 1 { 3 } else { 1 };
        Ok(output.cell_field(name, width, field.tabulate(Operator::Value, None, width, |shape| self.centres(shape))?))
    }

    /// Adds −k ∇u at the centres of the pieces, for `u` in H1.
    pub fn add_flux<'a>(&self, output: Output<'a>, name: &str, u: &Field, k: &Coefficient) -> Result<Output<'a>> {
        let k = k.on(&self.mesh, "the coefficient of a flux", Expected::Tensor)?;
        Ok(output.cell_field(name, 3, u.tabulate(Operator::Derivative, Some(&k), 3, |shape| self.centres(shape))?))
    }

    fn centres(&self, shape: Shape) -> Vec<Point> {
        self.pieces[shape as usize].iter().map(|piece| piece.centre).collect()
    }

    fn at_points(&self, field: &Field) -> Result<Vec<f64>> {
        let values = field.sample(|shape| reference_nodes(shape, self.order))?;
        let Nodes::Shared(space) = &self.nodes else { return Ok(values) };
        let (mut rest, mut found) = (&values[..], Vec::new());
        for cell in 0..self.mesh.cells().layout().owned_len() {
            let dofs = space.cell(cell);
            found.extend(space.homed_dofs(cell).map(|dof| rest[dofs.node_of(dof)]));
            rest = &rest[dofs.slots.len()..];
        }
        Ok(found)
    }
}

fn reference_nodes(shape: Shape, order: usize) -> Vec<Point> {
    Element::get(Family::H1, shape, order).samples.iter().map(|node| node.point.into()).collect()
}

impl Drawing for Lattice {
    fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    fn order(&self) -> usize {
        self.order
    }

    fn point_layout(&self) -> &Layout {
        match &self.nodes {
            Nodes::Shared(space) => space.layout(),
            Nodes::Apart(layout, _) => layout,
        }
    }

    fn piece_layout(&self) -> &Layout {
        &self.piece_layout
    }

    fn point(&self, point: usize) -> Point {
        self.points[point]
    }

    fn piece(&self, piece: usize) -> (usize, Shape, &[u16]) {
        let (cell, number) = self.origins.get(piece).copied().unwrap_or((piece as u32, 0));
        let Piece { shape, nodes, .. } = &self.pieces[self.mesh.shape(cell as usize) as usize][usize::from(number)];
        (cell as usize, *shape, nodes)
    }

    fn node_count(&self, shape: Shape) -> usize {
        Element::get(Family::H1, shape, self.order).len()
    }

    fn node(&self, cell: usize, node: usize) -> u64 {
        match &self.nodes {
            Nodes::Shared(space) => {
                let dofs = space.cell(cell);
                space.halo().id(dofs.slots[dofs.turn(node).coefficient[0].0])
            }
            Nodes::Apart(layout, starts) => layout.owned().start + u64::from(starts[cell]) + node as u64,
        }
    }
}
