//! Fields from values in cells and at vertices, and from the fields of another mesh.

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::{BoundingBox, Mesh};
use rayon::prelude::*;

use super::Space;
use crate::Field;
use crate::element::{Basis, Family, MAX_ORDER, Operator};
use crate::geometry::{CellMap, Point, Vector, determinant};
use crate::locate::{Locator, Place};

/// How far outside a cell a point may lie, as a share of its size. Two meshes of one curved body differ by less.
const MOST_EXCESS: f64 = 0.5;

impl Field {
    /// The fields that are constant in each cell, from so many `components` for one local cell after the other.
    pub fn of_cells(mesh: &Mesh, values: &[f64], components: usize) -> Result<Vec<Self>> {
        Self::of_items(&Space::l2(mesh, 1)?, (values, components), ("cell", mesh.cells().slots()), |cell, _| cell)
    }

    /// The continuous fields of order 1, from so many `components` for one local vertex after the other.
    pub fn of_vertices(mesh: &Mesh, values: &[f64], components: usize) -> Result<Vec<Self>> {
        let vertex = |cell, corner: usize| mesh.cell_entities(cell, 0)[corner] as usize;
        Self::of_items(&Space::h1(mesh, 1)?, (values, components), ("vertex", mesh.entities(0).slots()), vertex)
    }

    fn of_items(
        space: &Space,
        (values, components): (&[f64], usize),
        (kind, count): (&str, usize),
        item: impl Fn(usize, usize) -> usize + Sync,
    ) -> Result<Vec<Self>> {
        space.comm().together(|| {
            ensure_input!(
                values.len() == components * count,
                "rank {} gave {} values, but needs {}; give {components} for each local {kind}",
                space.comm().rank(),
                values.len(),
                components * count
            );
            let owned = space
                .runs()
                .flat_map_iter(|cells| cells.flat_map(|cell| space.dofs_owned_by(cell).map(move |dof| (cell, dof))));
            let items: Vec<usize> = owned.map(|(cell, dof)| item(cell, dof)).collect();
            let field = |k| Self::new(space, tabulate(items.len(), |slot| values[items[slot] * components + k]));
            (0..components).map(field).collect()
        })
    }
}

impl Space {
    /// In H1 and L2, where each unknown that this rank owns lies. A field has its values there.
    pub fn node_points(&self) -> Vec<Point> {
        self.nodes()
    }
}

/// Where the nodes of a space lie in another mesh.
pub(crate) struct Probe {
    pub(crate) source: Mesh,
    target: Space,
    /// For each rank that asks this one, the places.
    asked: Vec<(usize, Vec<Place>)>,
    /// For each owned node, the rank that has it and its place in that one's answer.
    answers: Vec<(usize, usize)>,
}

impl Probe {
    /// For a space on `mesh` that suits the fields of `source`. Messages call those `name`. Collective.
    pub(crate) fn new(name: &str, source: &Space, mesh: &Mesh) -> Result<Self> {
        let target = match source.family {
            Family::H1 if !source.is_cut() => Space::h1(mesh, source.order),
            Family::L2 => Space::l2(mesh, source.order),
            _ => Space::l2(mesh, MAX_ORDER.min(source.order + 1)),
        }?;
        let (source, comm, points) = (source.mesh(), mesh.comm(), target.nodes());
        let locator = Locator::with_margin(source, MOST_EXCESS / 2.0);
        let whole = locator.bounds();
        let indices = Vec::from_iter(comm.all_gather(vec![[whole.low, whole.high]])?.into_iter().map(|[low, high]| {
            let is_near = |&index: &usize| BoundingBox { low, high }.meets(&BoundingBox::around([points[index]]));
            Vec::from_iter((0..points.len()).filter(is_near))
        }));
        let questions = indices.iter().map(|own| Vec::from_iter(own.iter().map(|&index| points[index])));
        let (mut asked, mut replies) = (Vec::new(), Vec::new());
        for (rank, points) in comm.exchange(questions.enumerate().collect())? {
            let nearest = |&point: &Point| locator.nearest(point).filter(|&(excess, _)| excess <= MOST_EXCESS);
            let found: Vec<_> = points.par_iter().map(nearest).collect();
            replies.push((rank, Vec::from_iter(found.iter().map(|own| own.map(|(excess, _)| excess)))));
            asked.push((rank, found.into_iter().flatten().map(|(_, place)| place).collect()));
        }
        let mut best = vec![(f64::INFINITY, 0, 0); points.len()];
        for (rank, excesses) in comm.exchange(replies)? {
            let found = indices[rank].iter().zip(excesses).filter_map(|(&index, excess)| Some((index, excess?)));
            for (place, (index, excess)) in found.enumerate() {
                if (excess, rank, place) < best[index] {
                    best[index] = (excess, rank, place);
                }
            }
        }
        if let Some((_, [x, y, z])) = best.iter().zip(&points).find(|(own, _)| own.0.is_infinite()) {
            return Err(halogrid_comm::Error::Input(format!(
                "`{name}` is given on a mesh that does not reach ({x:.4}, {y:.4}, {z:.4}); give it on one that covers \
                 this mesh, in the same units"
            )));
        }
        let answers = best.into_iter().map(|(_, rank, place)| (rank, place)).collect();
        Ok(Self { source: source.clone(), target, asked, answers })
    }

    /// The components of a field of the other mesh, on this one. Collective.
    pub(crate) fn interpolated(&self, field: &Field) -> Result<Vec<Field>> {
        let value = |sampler: &mut Sampler, &Place { cell, at }: &Place| {
            let at = Vector::from(at);
            let basis = field.space().cell(cell).element.basis_at(Operator::Value, &[at]);
            Point::from(sampler.at(cell, &CellMap::of(&self.source, cell), &basis, &[at])[0])
        };
        let replies = self.asked.iter().map(|(rank, places)| {
            (*rank, places.par_iter().map_init(|| Sampler::new(field), value).collect::<Vec<_>>())
        });
        let mut values = vec![Vec::new(); self.source.comm().size()];
        self.source.comm().exchange(replies.collect())?.into_iter().for_each(|(rank, own)| values[rank] = own);
        let component = |k: usize| self.answers.iter().map(|&(rank, place)| values[rank][place][k]).collect();
        (0..field.space().components()).map(|k| Field::new(&self.target, component(k))).collect()
    }
}

/// A field's values or derivatives in one cell after another.
pub(crate) struct Sampler<'a> {
    field: &'a Field,
    coefficients: Vec<f64>,
    unmapped: Vec<f64>,
    values: Vec<Vector>,
}

impl<'a> Sampler<'a> {
    pub(crate) fn new(field: &'a Field) -> Self {
        Self { field, coefficients: Vec::new(), unmapped: Vec::new(), values: Vec::new() }
    }

    /// At the `points` at which `basis` was taken. On a line, a vector counts as its signed length.
    pub(crate) fn at(&mut self, cell: usize, map: &CellMap, basis: &Basis, points: &[Vector]) -> &[Vector] {
        self.field.space().cell(cell).gather(self.field.slots(), &mut self.coefficients);
        basis.combine(&self.coefficients, &mut self.unmapped);
        let is_slope = basis.piola.is_vector() && basis.components == 1;
        self.values.clear();
        self.values.extend(points.iter().enumerate().map(|(q, at)| {
            let (jacobian, value) = (map.jacobian(at), basis.read(&self.unmapped, points.len(), q));
            if is_slope { value / determinant(&jacobian) } else { basis.piola.matrix(&jacobian) * value }
        }));
        &self.values
    }
}
