//! A rank's own cells on a device, in batches that share a shape and a set of points.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use halogrid_comm::Result;
use halogrid_linalg::backend::{Buffer, Memory};
use halogrid_linalg::{Device, Vector};
use halogrid_mesh::{Mesh, Shape};
use rayon::prelude::*;

use super::{Subdomain, WeakForm};
use crate::Space;
use crate::element::{Element, Family, MAX_ORDER, Operator};
use crate::form::surface::normal;
use crate::geometry::{self, CellMap};

pub(super) const SHAPES: usize = Shape::ALL.len();

/// The cells of each shape follow each other in a *cell vector*, which has the coefficients of one cell after the
/// other.
pub(super) struct Cells {
    pub(super) mesh: Mesh,
    pub(super) device: Device,
    /// The owned cells of each shape.
    pub(super) by_shape: [Vec<u32>; SHAPES],
    /// Where each cell is among those of its shape.
    pub(super) places: Vec<u32>,
    /// The number of each cell's material.
    pub(super) materials: Vec<u32>,
    spaces: Vec<Space>,
    /// The cells' maps, as a field in H1 with a copy for each coordinate.
    pub(super) geometry: (CellLayout, Vector),
    geometry_order: usize,
    rules: RefCell<HashMap<RuleKey, Rc<Rule>>>,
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

/// The owned sides of a subdomain.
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

/// Some functions at some points, with a row for each component of their values and then of their derivatives.
pub(super) struct Basis {
    pub(super) functions: usize,
    pub(super) rows: usize,
    /// The index runs over functions, rows and points, the last fastest.
    pub(super) by_function: Vector,
    /// Over rows, points and functions.
    pub(super) by_point: Vector,
}

/// Points of a reference cell, with all bases there.
pub(super) struct Rule {
    pub(super) weights: Vector,
    pub(super) fields: Vec<Basis>,
    pub(super) geometry: Basis,
    /// The one function 1.
    pub(super) one: Basis,
    /// That of the facet on which the points lie.
    pub(super) normal: [f64; 3],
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
    pub(super) fn new(form: &WeakForm, device: &Device) -> Result<Self> {
        let (mesh, mut by_shape) = (&form.mesh, [const { Vec::new() }; SHAPES]);
        let owned = mesh.cells().layout().owned_len();
        let places = Vec::from_iter((0..owned).map(|cell| {
            let list = &mut by_shape[mesh.shape(cell) as usize];
            list.push(cell as u32);
            list.len() as u32 - 1
        }));
        // A rational map is approximated by a polynomial of higher degree.
        let geometry_order = (mesh.geometry_order() + 2 * usize::from(mesh.is_nurbs())).clamp(1, MAX_ORDER);
        let layout = CellLayout::new(&by_shape, Family::H1, geometry_order, mesh.space_dimension());
        let coordinates = device.upload(&node_coordinates(mesh, &by_shape, &layout, geometry_order))?;
        Ok(Self {
            mesh: mesh.clone(),
            device: device.clone(),
            by_shape,
            places,
            materials: materials(form)?,
            spaces: form.fields.iter().map(|field| field.space.clone()).collect(),
            geometry: (layout, coordinates),
            geometry_order,
            rules: RefCell::default(),
        })
    }

    /// Collective.
    pub(super) fn select(&self, over: &Subdomain) -> Result<Selection> {
        let (owned, whole) = (self.places.len() as u32, |cell| Side { cell, facet: None, is_interior: false });
        let sides: Vec<_> = match over {
            Subdomain::Mesh => (0..owned).map(whole).collect(),
            Subdomain::Region(region) => {
                let is_inside = self.mesh.cells_of(region.clone())?;
                (0..owned).filter(|&cell| is_inside[cell as usize]).map(whole).collect()
            }
            Subdomain::Boundary(boundary) => {
                let sides = self.mesh.boundary_sides(boundary)?.into_iter().filter(|side| side.0 < owned);
                sides.map(|(cell, facet, is_outer)| Side { cell, facet: Some(facet), is_interior: !is_outer }).collect()
            }
        };
        let material = |side: &Side| self.materials[side.cell as usize] as usize;
        let mut by_material = BTreeMap::<usize, Vec<Side>>::new();
        for run in sides.chunk_by(|a, b| material(a) == material(b)) {
            by_material.entry(material(&run[0])).or_default().extend(run);
        }
        let here = (BTreeSet::from_iter(by_material.keys().copied()), sides.iter().any(|side| side.is_interior));
        let (anywhere, has_interior) = self.mesh.comm().all_reduce(here, |a, b| (&a.0 | &b.0, a.1 || b.1))?;
        anywhere.into_iter().for_each(|material| _ = by_material.entry(material).or_default());
        let is_on_facets = matches!(over, Subdomain::Boundary(_));
        Ok(Selection { by_material, is_on_facets, has_normal: is_on_facets && !has_interior })
    }

    /// For `sides` in the order of their cells.
    pub(super) fn batches(&self, sides: &[Side], points: Points) -> Result<Vec<Batch>> {
        let kind = |side: &Side| (self.mesh.shape(side.cell as usize), side.facet, side.is_interior);
        let mut by_kind = BTreeMap::<_, Vec<u32>>::new();
        for run in sides.chunk_by(|a, b| kind(a) == kind(b)) {
            by_kind.entry(kind(&run[0])).or_default().extend(run.iter().map(|side| self.places[side.cell as usize]));
        }
        let batch = |((shape, facet, is_interior), places): (_, Vec<u32>)| {
            let share = if is_interior { 0.5 } else { 1.0 };
            Ok(Batch { shape, rule: self.rule(shape, facet, points)?, share, places: self.device.upload(&places)? })
        };
        by_kind.into_iter().map(batch).collect()
    }

    /// For one point of one cell.
    pub(super) fn point(&self, cell: usize, at: geometry::Vector) -> Result<Batch> {
        let (shape, places) = (self.mesh.shape(cell), self.device.upload(&[self.places[cell]])?);
        Ok(Batch { shape, rule: Rc::new(self.new_rule(shape, None, &[at], &[1.0])?), share: 1.0, places })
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
        let basis = |family, order| Basis::of(&self.device, Element::get(family, shape, order), points);
        Ok(Rule {
            weights: self.device.upload(weights)?,
            fields: self.spaces.iter().map(|space| basis(space.family(), space.order())).collect::<Result<_>>()?,
            geometry: basis(Family::H1, self.geometry_order)?,
            one: Basis::new(&self.device, 1, 1, &vec![1.0; points.len()])?,
            normal: facet.map_or([0.0; 3], |facet| normal(shape, facet).into()),
        })
    }
}

/// For each owned cell, the last material that has it, or else the number of materials.
fn materials(form: &WeakForm) -> Result<Vec<u32>> {
    let numbered = (0..).zip(&form.materials);
    let whole = numbered.clone().filter(|(_, (region, _))| region.is_none()).map(|(number, _)| number).last();
    let later = numbered.filter(|&(number, _)| whole < Some(number));
    let (numbers, regions): (Vec<u32>, Vec<_>) =
        later.filter_map(|(k, (region, _))| Some((k, region.as_ref()?))).unzip();
    let (rest, owned) = (whole.unwrap_or(form.materials.len() as u32), form.mesh.cells().layout().owned_len());
    let last = form.mesh.last_regions(regions)?;
    Ok(last[..owned].iter().map(|region| region.map_or(rest, |region| numbers[region as usize])).collect())
}

/// The cell vector of the maps.
fn node_coordinates(mesh: &Mesh, by_shape: &[Vec<u32>; SHAPES], layout: &CellLayout, order: usize) -> Vec<f64> {
    let mut coordinates = vec![0.0; layout.len];
    for (shape, cells) in Shape::ALL.into_iter().zip(by_shape).filter(|(_, cells)| !cells.is_empty()) {
        let nodes = &Element::get(Family::H1, shape, order).samples;
        let rows = coordinates[layout.starts[shape as usize]..].par_chunks_mut(layout.copies * nodes.len());
        rows.zip(cells).with_min_len(1024).for_each(|(row, &cell)| {
            let map = CellMap::of(mesh, cell as usize);
            for (k, node) in nodes.iter().enumerate() {
                let point = map.point(&node.point);
                (0..layout.copies).for_each(|axis| row[axis * nodes.len() + k] = point[axis]);
            }
        });
    }
    coordinates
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

impl Basis {
    fn of(device: &Device, element: &Element, points: &[geometry::Vector]) -> Result<Self> {
        let [values, derivatives] = [Operator::Value, Operator::Derivative].map(|own| element.basis_at(own, points));
        let both = values.functions().zip(derivatives.functions()).flat_map(|(value, slope)| [value, slope]);
        Self::new(device, element.len(), values.components + derivatives.components, &Vec::from_iter(both).concat())
    }

    /// A function for each point, which is one there and zero at the others.
    pub(super) fn identity(device: &Device, points: usize) -> Result<Self> {
        Self::new(device, points, 1, &Vec::from_iter((0..points * points).map(|k| f64::from(k % (points + 1) == 0))))
    }

    fn new(device: &Device, functions: usize, rows: usize, by_function: &[f64]) -> Result<Self> {
        let length = by_function.len() / functions;
        let by_point = (0..by_function.len()).map(|k| by_function[k % functions * length + k / functions]);
        let (by_function, by_point) = (device.upload(by_function)?, device.upload(&Vec::from_iter(by_point))?);
        Ok(Self { functions, rows, by_function, by_point })
    }
}
