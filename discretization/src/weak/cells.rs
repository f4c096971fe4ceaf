//! A rank's cells on a device, in batches that share a shape and a set of points.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use halogrid_cell::arrays::tabulate;
use halogrid_comm::Result;
use halogrid_linalg::backend::{Buffer, Memory};
use halogrid_linalg::{Device, Vector};
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use super::rule::{Basis, Rule};
use super::{Subdomain, WeakForm};
use crate::Space;
use crate::element::{Element, Family, MAX_ORDER};
use crate::geometry::{self, CellMap, Point};

pub(super) const SHAPES: usize = Shape::ALL.len();

/// The cells of each shape follow each other in a *cell vector*, which has the coefficients of one cell after the
/// other.
pub(super) struct Cells {
    pub(super) mesh: Mesh,
    pub(super) device: Device,
    /// The cells of each shape.
    pub(super) by_shape: [Vec<u32>; SHAPES],
    /// Where each cell is among those of its shape.
    pub(super) places: Vec<u32>,
    /// The number of each cell's material.
    pub(super) materials: Vec<u32>,
    spaces: Vec<Space>,
    /// The family and the order of each given field.
    pub(super) data_elements: Vec<(Family, usize)>,
    pub(super) nodes: Nodes,
    rules: RefCell<HashMap<RuleKey, Rc<Rule>>>,
}

/// On a GPU, the cells' maps as polynomials. The host takes them from the mesh.
#[derive(Default)]
pub(super) struct Nodes {
    order: usize,
    /// x, y and z of each node.
    pub(super) positions: Vector,
    /// For each shape, the nodes of one cell after the other.
    pub(super) of_cells: [Buffer<u32>; SHAPES],
}

/// A shape, one of its facets or none, and the points on that.
type RuleKey = (Shape, Option<u8>, Points);

/// Where a field's coefficients are in a cell vector. Within a cell, one copy follows the other.
pub(super) struct CellLayout {
    pub(super) copies: usize,
    /// The basis functions in a cell of each shape.
    pub(super) functions: [usize; SHAPES],
    /// Where the cells of each shape start.
    pub(super) starts: [usize; SHAPES],
    pub(super) len: usize,
}

/// A cell, or one of its facets.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub(super) cell: u32,
    pub(super) facet: Option<u8>,
    pub(super) is_interior: bool,
}

impl Side {
    /// Sides of one kind make a batch.
    pub(super) fn kind(&self, mesh: &Mesh) -> (Shape, Option<u8>, bool) {
        (mesh.shape(self.cell as usize), self.facet, self.is_interior)
    }
}

/// The sides of a subdomain.
pub(super) struct Selection {
    /// For each material that has some on any rank, in ascending order.
    pub(super) by_material: BTreeMap<usize, Vec<Side>>,
    pub(super) is_on_facets: bool,
    pub(super) has_normal: bool,
}

/// Where a function of one point is evaluated in each side.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Points {
    /// The quadrature rule of a degree.
    Quadrature(usize),
    /// The nodes of the element of a family and an order, with weights of one.
    Nodes(Family, usize),
}

/// Sides of one kind.
pub(super) struct Batch {
    pub(super) shape: Shape,
    pub(super) rule: Rc<Rule>,
    pub(super) share: f64,
    /// Ascending.
    pub(super) places: Buffer<u32>,
}

impl Cells {
    /// The first `count` local cells: the owned ones, or the ghosts too.
    pub(super) fn new(form: &WeakForm, device: &Device, count: usize) -> Result<Self> {
        let (mesh, mut by_shape) = (&form.mesh, [const { Vec::new() }; SHAPES]);
        let all = || tabulate(count, |cell| cell as u32);
        let (mut places, groups) = (all(), grouped(all().into(), |&cell| mesh.shape(cell as usize)));
        let is_mixed = groups.len() > 1;
        for (shape, cells) in groups {
            if is_mixed {
                cells.iter().zip(0..).for_each(|(&cell, place)| places[cell as usize] = place);
            }
            by_shape[shape as usize] = cells.into_owned();
        }
        Ok(Self {
            mesh: mesh.clone(),
            device: device.clone(),
            nodes: if device.gpu().is_some() { Nodes::new(mesh, &by_shape, device)? } else { Nodes::default() },
            by_shape,
            places,
            materials: materials(form, count)?,
            spaces: form.fields.iter().map(|field| field.space.clone()).collect(),
            data_elements: Vec::new(),
            rules: RefCell::default(),
        })
    }

    /// Collective.
    pub(super) fn select(&self, over: &Subdomain) -> Result<Selection> {
        let (count, whole) = (self.places.len() as u32, |cell| Side { cell, facet: None, is_interior: false });
        let sides: Vec<_> = match over {
            Subdomain::Mesh => (0..count).into_par_iter().map(whole).collect(),
            Subdomain::Region(region) => {
                let is_inside = self.mesh.cells_of(region.clone())?;
                (0..count).into_par_iter().filter(|&cell| is_inside[cell as usize]).map(whole).collect()
            }
            Subdomain::Line(_) => unreachable!("a line has points of its own"),
            Subdomain::Boundary(boundary) => {
                let sides = self.mesh.boundary_sides(boundary)?.into_iter().filter(|side| side.0 < count);
                sides.map(|(cell, facet, is_outer)| Side { cell, facet: Some(facet), is_interior: !is_outer }).collect()
            }
        };
        let (has_interior, materials) = (sides.par_iter().any(|side| side.is_interior), &self.materials);
        let groups = grouped(sides.into(), |side| materials[side.cell as usize] as usize).into_iter();
        let mut by_material = BTreeMap::from_iter(groups.map(|(material, sides)| (material, sides.into_owned())));
        let here = (BTreeSet::from_iter(by_material.keys().copied()), has_interior);
        let (anywhere, has_interior) = self.mesh.comm().all_reduce(here, |a, b| (&a.0 | &b.0, a.1 || b.1))?;
        anywhere.into_iter().for_each(|material| _ = by_material.entry(material).or_default());
        let is_on_facets = matches!(over, Subdomain::Boundary(_));
        Ok(Selection { by_material, is_on_facets, has_normal: is_on_facets && !has_interior })
    }

    /// For `sides` whose cells ascend within each kind. The batches are ordered by kind.
    pub(super) fn batches(&self, sides: &[Side], points: Points) -> Result<Vec<Batch>> {
        let (mesh, places) = (&self.mesh, &self.places);
        let batch = |((shape, facet, is_interior), sides): (_, Cow<[Side]>)| {
            let places: Vec<u32> = sides.par_iter().map(|side| places[side.cell as usize]).collect();
            let share = if is_interior { 0.5 } else { 1.0 };
            Ok(Batch { shape, rule: self.rule(shape, facet, points)?, share, places: self.device.upload(&places)? })
        };
        grouped(sides.into(), |side| side.kind(mesh)).into_iter().map(batch).collect()
    }

    /// For one point in some ascending cells of one shape, with a weight.
    pub(super) fn point(&self, cells: &[usize], at: geometry::Vector, share: f64) -> Result<Batch> {
        let places = self.device.upload(&Vec::from_iter(cells.iter().map(|&cell| self.places[cell])))?;
        let shape = self.mesh.shape(cells[0]);
        Ok(Batch { shape, rule: Rc::new(self.new_rule(shape, None, &[at], &[1.0])?), share, places })
    }

    fn rule(&self, shape: Shape, facet: Option<u8>, kind: Points) -> Result<Rc<Rule>> {
        if let Some(rule) = self.rules.borrow().get(&(shape, facet, kind)) {
            return Ok(rule.clone());
        }
        let on = facet.map(usize::from);
        let rule = Rc::new(match kind {
            Points::Quadrature(degree) => {
                let table = Element::get(Family::H1, shape, 1).table(on, degree);
                self.new_rule(shape, on, &table.points, &table.weights)?
            }
            Points::Nodes(family, order) => {
                let element = Element::get(family, shape, order);
                let nodes = on.map_or_else(|| (0..element.len()).collect(), |facet| element.facet_dofs[facet].clone());
                let points = Vec::from_iter(nodes.iter().map(|&node| element.samples[node].point));
                self.new_rule(shape, on, &points, &vec![1.0; points.len()])?
            }
        });
        Ok(self.rules.borrow_mut().entry((shape, facet, kind)).or_insert(rule).clone())
    }

    fn new_rule(
        &self,
        shape: Shape,
        facet: Option<usize>,
        points: &[geometry::Vector],
        weights: &[f64],
    ) -> Result<Rule> {
        let basis = |family, order| Basis::at(&self.device, Element::get(family, shape, order), facet, points);
        Ok(Rule {
            fields: self.spaces.iter().map(|space| basis(space.family(), space.order())).collect::<Result<_>>()?,
            data: self.data_elements.iter().map(|&(family, order)| basis(family, order)).collect::<Result<_>>()?,
            geometry: self.device.gpu().map(|_| basis(Family::H1, self.nodes.order)).transpose()?,
            ..Rule::new(&self.device, (shape, facet), points, weights)?
        })
    }
}

/// The `items` of each key, in their order.
fn grouped<T: Copy + Sync, K: Ord + Sync>(items: Cow<[T]>, key: impl Fn(&T) -> K + Sync) -> BTreeMap<K, Cow<[T]>> {
    let first = items.first().map(&key);
    if items.par_iter().all(|item| Some(key(item)) == first) {
        return first.map(|first| (first, items)).into_iter().collect();
    }
    let mut groups = BTreeMap::<K, Cow<[T]>>::new();
    for run in items.chunk_by(|a, b| key(a) == key(b)) {
        groups.entry(key(&run[0])).or_default().to_mut().extend(run);
    }
    groups
}

/// For each of the first `count` cells, the last material that has it, or else the number of materials.
pub(super) fn materials(form: &WeakForm, count: usize) -> Result<Vec<u32>> {
    let numbered = (0..).zip(&form.materials);
    let whole = numbered.clone().filter(|(_, (region, _))| region.is_none()).map(|(number, _)| number).last();
    let later = numbered.filter(|&(number, _)| whole < Some(number));
    let (numbers, regions): (Vec<u32>, Vec<_>) =
        later.filter_map(|(k, (region, _))| Some((k, region.as_ref()?))).unzip();
    let rest = whole.unwrap_or(form.materials.len() as u32);
    if regions.is_empty() {
        return Ok(tabulate(count, |_| rest));
    }
    let last = form.mesh.last_regions(regions)?;
    Ok(last[..count].par_iter().map(|region| region.map_or(rest, |region| numbers[region as usize])).collect())
}

impl Nodes {
    /// Straight cells share their vertices, and any others have nodes of their own.
    fn new(mesh: &Mesh, by_shape: &[Vec<u32>; SHAPES], device: &Device) -> Result<Self> {
        // A rational map is approximated by a polynomial of higher degree.
        let order = (mesh.geometry_order() + 2 * usize::from(mesh.is_nurbs())).clamp(1, MAX_ORDER);
        let are_straight = |cells: &Vec<u32>| cells.par_iter().all(|&cell| mesh.curve(cell as usize).is_none());
        let is_straight = order == 1 && by_shape.iter().all(are_straight);
        let (mut own, mut of_cells) = (Vec::<Point>::new(), <[Buffer<u32>; SHAPES]>::default());
        for (shape, cells) in Shape::ALL.into_iter().zip(by_shape).filter(|(_, cells)| !cells.is_empty()) {
            let samples = &Element::get(Family::H1, shape, order).samples;
            let nodes: Vec<u32> = if is_straight {
                let mut nodes = tabulate(cells.len() * samples.len(), |_| 0);
                let rows = nodes.par_chunks_mut(samples.len()).zip(cells);
                rows.for_each(|(row, &cell)| row.copy_from_slice(mesh.cell_entities(cell as usize, 0)));
                nodes
            } else {
                let first = own.len() as u32;
                own.par_extend(cells.par_iter().flat_map_iter(|&cell| {
                    let map = CellMap::of(mesh, cell as usize);
                    samples.iter().map(move |sample| Point::from(map.point(&sample.point)))
                }));
                (first..own.len() as u32).into_par_iter().collect()
            };
            of_cells[shape as usize] = device.upload(&nodes)?;
        }
        let positions = if is_straight { mesh.points() } else { &own };
        Ok(Self { order, positions: device.upload(positions.as_flattened())?, of_cells })
    }
}

impl CellLayout {
    pub(super) fn new(by_shape: &[Vec<u32>; SHAPES], family: Family, order: usize, copies: usize) -> Self {
        let mut layout = Self { copies, functions: [0; SHAPES], starts: [0; SHAPES], len: 0 };
        for (shape, cells) in Shape::ALL.into_iter().zip(by_shape).filter(|(_, cells)| !cells.is_empty()) {
            let functions = Element::get(family, shape, order).len();
            (layout.functions[shape as usize], layout.starts[shape as usize]) = (functions, layout.len);
            layout.len += cells.len() * copies * functions;
        }
        layout
    }

    /// Where a copy starts in the cell of this shape and place.
    pub(super) fn start(&self, shape: Shape, place: u32, copy: usize) -> usize {
        self.starts[shape as usize] + (place as usize * self.copies + copy) * self.functions[shape as usize]
    }
}
