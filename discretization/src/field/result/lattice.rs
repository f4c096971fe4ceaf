//! Fields in result files. Each cell is drawn as straight pieces between the nodes of H1.

use std::borrow::Cow;
use std::ops::Range;

use halogrid_cell::arrays::{GRAIN, concatenate, tabulate};
use halogrid_comm::{Layout, Result, ensure_input};
use halogrid_io::result::{Centre, FieldData, Tessellation};
use halogrid_mesh::{Groups, Label, Mesh, Shape, cell_groups, cell_label};
use rayon::prelude::*;

use super::components::{COUNTS, columns, interleave, padded};
use super::pieces::{Piece, pieces};
use super::restore::{CELL_KEYS, FIRST_KEYS, keys, own_keys, owned_cell_keys};
use crate::coefficient::{Data, Expected};
use crate::dense::sparse;
use crate::element::{Element, Family, MAX_ORDER, Operator};
use crate::field::Evaluator;
use crate::geometry::{CellMap, Point, Vector};
use crate::space::{combine, in_order, runs, shapes};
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
    /// The spaces in H1 whose fields can be restored, by the [paths of their keys](own_keys).
    restorable: Vec<String>,
    /// The datasets by which they and the fields of other families are found again.
    keys: Vec<(String, Vec<u64>)>,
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
        let divided = runs(if order > 1 { cells } else { 0 }, GRAIN);
        let origins = concatenate(&divided.map(|cells| Vec::from_iter(cells.flat_map(of_cell))).collect::<Vec<_>>());
        let piece_layout = Layout::new(mesh.comm(), origins.len().max(cells))?;

        let (nodes, points) = if mesh.is_periodic() {
            let (mut starts, mut points) = (Vec::new(), Vec::<Point>::new());
            for cell in 0..cells {
                starts.push(points.len() as u32);
                points.extend(mesh.place(cell, &reference_nodes(mesh.shape(cell), order)));
            }
            (Nodes::Apart(Layout::new(mesh.comm(), points.len())?, starts), points)
        } else {
            let space = Space::h1_holding(mesh, order, spaces)?;
            let points = space.nodes();
            (Nodes::Shared(space), points)
        };
        let (restorable, keys) = Default::default();
        Ok(Self { mesh: mesh.clone(), order, nodes, points, pieces: by_shape, piece_layout, origins, restorable, keys })
    }

    /// Whether the points are the unknowns of a space.
    fn is_of(&self, space: &Space) -> bool {
        matches!(&self.nodes, Nodes::Shared(own) if own.unknowns() == space.unknowns())
            && (space.family(), space.order()) == (Family::H1, self.order)
    }

    /// Stores keys with the mesh, so that [`restore`](super::restore()) can read the fields of `spaces`.
    pub fn restorable(mut self, spaces: &[&Space]) -> Self {
        for space in spaces.iter().filter(|space| space.family() == Family::H1) {
            if !self.restorable.contains(&own_keys(space)) {
                let is_first = !space.is_cut() && self.keys.iter().all(|(path, _)| path != FIRST_KEYS);
                let path = if is_first { FIRST_KEYS.into() } else { own_keys(space) };
                self.restorable.push(own_keys(space));
                self.keys.push((path, keys(space)));
            }
        }
        if spaces.iter().any(|space| space.family() != Family::H1) {
            self.keys.push((CELL_KEYS.into(), owned_cell_keys(&self.mesh)));
        }
        self
    }

    fn ensure_fits(&self, name: &str, space: &Space) -> Result<()> {
        ensure_input!(
            space.mesh().is(&self.mesh),
            "the field `{name}` lives on another mesh; give `Output::new` the mesh of its space, and keep that mesh \
             for all steps of a series"
        );
        ensure_input!(
            space.order() <= self.order,
            "the field `{name}` has order {}, but the series was begun with order {}; give it in the first step too",
            space.order(),
            self.order
        );
        Ok(())
    }

    /// A field in H1 at the points; any other at the centres of the pieces and, to be exact, by its coefficients in
    /// each cell. Several `components` are those of a vector or a tensor.
    pub fn field<'a>(&self, name: &str, components: &'a [Field]) -> Result<FieldData<'a>> {
        let (space, count) = (self.common_space(name, components)?, components.len());
        let width = if space.components() > 1 { 3 } else { padded(count) };
        let rows = |width, of: &dyn Fn(&'a Field) -> Result<Cow<'a, [f64]>>| {
            components.iter().map(of).collect::<Result<_>>().map(|components| interleave(components, width))
        };
        let unknowns = |width| rows(width, &|field| Ok(field.values().into()));
        let mut data;
        if self.is_of(space) {
            data = FieldData::new(name, Centre::Point, width, unknowns(width)?);
        } else if space.family() == Family::H1 {
            data = FieldData::new(name, Centre::Point, width, self.at_points(components, width)?);
            data.unknowns = self.restorable.contains(&own_keys(space)).then(|| unknowns(count)).transpose()?;
        } else {
            let own_width = if count > 1 { 1 } else { width };
            let at_centres =
                |field: &Field| field.tabulate(Operator::Value, None, own_width, |shape| self.centres(shape));
            data = FieldData::new(name, Centre::Cell, width, rows(width, &|field| Ok(at_centres(field)?.into()))?);
            let coefficients = rows(count, &|field| Ok(field.cell_coefficients().into()))?;
            data.coefficients = Some((space.family().to_string(), space.order(), coefficients));
        }
        data.given = count;
        Ok(data)
    }

    fn common_space<'a>(&self, name: &str, components: &'a [Field]) -> Result<&'a Space> {
        ensure_input!(
            COUNTS.contains(&components.len()),
            "the field `{name}` has {} components; give 1, 2 or 3 for a vector, or 4 or 9 for a tensor",
            components.len()
        );
        let first = components[0].space();
        for space in components.iter().map(Field::space) {
            self.ensure_fits(name, space)?;
            ensure_input!(
                (space.family(), space.order()) == (first.family(), first.order()),
                "the components of `{name}` lie in {first:?} and in {space:?}; give them one space, or names of their own"
            );
        }
        ensure_input!(
            components.len() == 1 || matches!(first.family(), Family::H1 | Family::L2),
            "the components of `{name}` are vectors in {}; give scalars in H1 or L2, or each a name of its own",
            first.family()
        );
        Ok(first)
    }

    /// −k ∇u at the centres of the pieces, for `u` in H1.
    pub fn flux(&self, name: &str, u: &Field, k: &Coefficient) -> Result<FieldData<'static>> {
        self.ensure_fits(name, u.space())?;
        let family = u.space().family();
        ensure_input!(family == Family::H1, "the flux `{name}` is that of a field in {family}; give one in H1");
        let k = k.on(&self.mesh, "the coefficient of a flux", Expected::Tensor)?;
        let values = u.tabulate(Operator::Derivative, Some(&k), 3, |shape| self.centres(shape))?;
        Ok(FieldData::new(name, Centre::Cell, 3, values))
    }

    fn centres(&self, shape: Shape) -> Vec<Point> {
        self.pieces[shape as usize].iter().map(|piece| piece.centre).collect()
    }

    /// Rows of `width` with the `components` of a field in H1 at each point. Collective.
    fn at_points(&self, components: &[Field], width: usize) -> Result<Vec<f64>> {
        let (first, columns) = (components[0].space(), columns(components.len(), width));
        // For each node of the lattice, the functions of the field's reference cell that are not zero there.
        let mut functions = Shape::ALL.map(|_| Vec::new());
        for shape in shapes(&self.mesh)? {
            let nodes = Vec::from_iter(reference_nodes(shape, self.order).into_iter().map(Vector::from));
            let basis = Element::get(Family::H1, shape, first.order()).basis_at(Operator::Value, &nodes);
            let at = |node: usize| sparse(0, basis.functions().map(|function| &function[node]));
            functions[shape as usize] = (0..nodes.len()).map(at).collect();
        }
        let count = |cells: Range<usize>| match &self.nodes {
            Nodes::Shared(space) => space.slots_owned_by(cells).len(),
            Nodes::Apart(..) => cells.map(|cell| functions[self.mesh.shape(cell) as usize].len()).sum(),
        };
        let (mut values, parts) = (tabulate(self.points.len() * width, |_| 0.0), first.runs().map(count));
        let parts = split(&mut values, parts.map(|points| points * width).collect());
        first.runs().zip(parts).for_each(|(cells, part)| {
            let (mut rows, mut nodes) = (part.chunks_exact_mut(width), Vec::new());
            for cell in cells.filter(|&cell| count(cell..cell + 1) > 0) {
                let functions = &functions[self.mesh.shape(cell) as usize];
                match &self.nodes {
                    Nodes::Shared(own) => nodes.extend(own.dofs_owned_by(cell).map(|dof| own.cell(cell).node_of(dof))),
                    Nodes::Apart(..) => nodes.extend(0..functions.len()),
                }
                for (node, row) in nodes.drain(..).zip(&mut rows) {
                    for (field, &column) in components.iter().zip(columns) {
                        let dofs = field.space().cell(cell);
                        let value = |dof: usize| field.slots()[dofs.slots[dof] as usize];
                        row[column] =
                            combine(&functions[node], |own| combine(&dofs.transformation(own).coefficient, value));
                    }
                }
            }
        });
        Ok(values)
    }
}

/// Consecutive parts of `values` with these lengths.
fn split(mut values: &mut [f64], lengths: Vec<usize>) -> Vec<&mut [f64]> {
    lengths.into_iter().map(|length| values.split_off_mut(..length).unwrap_or_default()).collect()
}

impl Field {
    /// The coefficients of the reference basis in one owned cell after the other.
    fn cell_coefficients(&self) -> Vec<f64> {
        let parts = self.space.runs().map(|cells| {
            let (mut all, mut own) = (Vec::new(), Vec::new());
            for cell in cells {
                self.space.cell(cell).gather(self.slots(), &mut own);
                all.extend(&own);
            }
            all
        });
        concatenate(&parts.collect::<Vec<Vec<f64>>>())
    }

    /// For each owned cell, and each of the reference `points` of its shape: the first `width` components of `operator`
    /// applied to the field, times −k if given. Collective.
    fn tabulate(
        &self,
        operator: Operator,
        k: Option<&Data>,
        width: usize,
        points: impl Fn(Shape) -> Vec<Point>,
    ) -> Result<Vec<f64>> {
        let (space, mesh) = (&self.space, self.space.mesh());
        let mut tables = Shape::ALL.map(|_| None);
        for shape in shapes(mesh)? {
            let points: Vec<_> = points(shape).into_iter().map(Vector::from).collect();
            let element = Element::get(space.family(), shape, space.order());
            tables[shape as usize] = (!points.is_empty()).then(|| (element.basis_at(operator, &points), points));
        }
        let count = |cell| tables[mesh.shape(cell) as usize].as_ref().map_or(0, |(_, points)| width * points.len());
        let lengths: Vec<usize> = space.runs().map(|cells| cells.map(count).sum()).collect();
        let mut values = tabulate(lengths.iter().sum(), |_| 0.0);
        in_order(space.runs().zip(split(&mut values, lengths)).map(|(cells, part)| {
            let (mut evaluator, mut placed, mut roots) = (Evaluator::default(), vec![], vec![]);
            evaluator.takes_differences = (space.family(), operator) == (Family::H1, Operator::Derivative);
            let mut rows = part.chunks_exact_mut(width);
            for cell in cells {
                let Some((basis, points)) = &tables[mesh.shape(cell) as usize] else { continue };
                let (map, factor) = (CellMap::of(mesh, cell), k.map_or(Some(1.0), |k| k.constant(cell).map(|k| -k)));
                if let (Some(k), None) = (k, factor) {
                    map.place(points, &mut placed);
                    k.evaluate_roots(cell, &placed, &mut roots)?;
                }
                evaluator.for_each_value(self, (cell, &map), (basis, points), |q, u, _| {
                    let u = factor.map_or_else(|| -roots[q].tr_mul(&(roots[q] * u)), |factor| u * factor);
                    rows.next().into_iter().flatten().zip(&u).for_each(|(entry, value)| *entry = *value);
                });
            }
            Ok(())
        }))?;
        Ok(values)
    }
}

fn reference_nodes(shape: Shape, order: usize) -> Vec<Point> {
    Element::get(Family::H1, shape, order).samples.iter().map(|node| node.point.into()).collect()
}

impl Tessellation for Lattice {
    fn cell_layout(&self) -> &Layout {
        self.mesh.cells().layout()
    }

    fn shape(&self, cell: usize) -> Shape {
        self.mesh.shape(cell)
    }

    fn label(&self, cell: usize) -> Label {
        cell_label(&self.mesh, cell)
    }

    fn groups(&self) -> &Groups {
        cell_groups(&self.mesh)
    }

    fn keys(&self) -> &[(String, Vec<u64>)] {
        &self.keys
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
            // No orientation changes the order of the corners.
            Nodes::Shared(space) if self.order == 1 => space.halo().id(space.slots_of(cell)[node]),
            Nodes::Shared(space) => {
                let dofs = space.cell(cell);
                space.halo().id(dofs.slots[dofs.transformation(node).coefficient[0].0])
            }
            Nodes::Apart(layout, starts) => layout.owned().start + u64::from(starts[cell]) + node as u64,
        }
    }
}
