//! Fields in result files. Each cell is drawn as straight pieces between the nodes of H1.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_comm::{Layout, Result, ensure_input};
use halogrid_mesh::{Drawing, Mesh, Output, ResultFile, Shape};
use rayon::prelude::*;

use super::pieces::{Piece, pieces};
use crate::coefficient::Expected;
use crate::element::{Element, Family, Operator};
use crate::geometry::Point;
use crate::space::shapes;
use crate::{Coefficient, Field, Space};

/// The entries of a saved field that all ranks hold at a time.
const WINDOW: usize = 1 << 20;

/// The nodes of a space in H1, as the points of a result.
pub struct Lattice {
    space: Space,
    points: Vec<Point>,
    pieces: [Vec<Piece>; Shape::ALL.len()],
    layout: Layout,
    /// For each piece, its cell and its number there. Empty at order 1, where it is the cell.
    origins: Vec<(u32, u16)>,
}

impl Lattice {
    /// One that is fine enough for the fields of `spaces`.
    pub fn new(mesh: &Mesh, spaces: &[&Space]) -> Result<Self> {
        let order = spaces.iter().map(|space| space.order()).max().unwrap_or(1);
        let given = spaces.iter().find(|space| (space.family(), space.order()) == (Family::H1, order));
        let space = given.map_or_else(|| Space::h1(mesh, order), |&space| Ok(space.clone()))?;
        let mut by_shape = Shape::ALL.map(|_| Vec::new());
        shapes(mesh)?.for_each(|shape| by_shape[shape as usize] = pieces(shape, order));

        let cells = mesh.cells().layout().owned_len();
        let of_cell = |cell| (0..by_shape[mesh.shape(cell) as usize].len() as u16).map(move |k| (cell as u32, k));
        let origins = if order > 1 { (0..cells).flat_map(of_cell).collect() } else { Vec::new() };
        let layout = Layout::new(mesh.comm(), origins.len().max(cells))?;
        Ok(Self { points: space.nodes(), space, pieces: by_shape, layout, origins })
    }

    /// Adds a field: one in H1 at the points, any other at the centres of the pieces and, to be
    /// exact, by its coefficients in each cell.
    pub fn add<'a>(&self, output: Output<'a>, name: &str, field: &'a Field) -> Result<Output<'a>> {
        let space = field.space();
        if space.family() == Family::H1 && space.order() == self.space.order() {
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
        let k = k.on(self.space.mesh(), "the coefficient of a flux", Expected::Tensor)?;
        Ok(output.cell_field(name, 3, u.tabulate(Operator::Derivative, Some(&k), 3, |shape| self.centres(shape))?))
    }

    fn centres(&self, shape: Shape) -> Vec<Point> {
        self.pieces[shape as usize].iter().map(|piece| piece.centre).collect()
    }

    fn at_points(&self, field: &Field) -> Result<Vec<f64>> {
        let nodes = |shape| &Element::get(Family::H1, shape, self.space.order()).samples;
        let values = field.sample(|shape| nodes(shape).iter().map(|node| node.point.into()).collect())?;
        let (mut rest, mut found) = (&values[..], Vec::new());
        for cell in 0..self.space.mesh().cells().layout().owned_len() {
            let dofs = self.space.cell(cell);
            found.extend(self.space.homed_dofs(cell).map(|dof| rest[dofs.node_of(dof)]));
            rest = &rest[dofs.slots.len()..];
        }
        Ok(found)
    }

    /// A number for each owned point that is the same on any ranks: the sum of hashes of its
    /// places in the cells around it.
    pub fn keys(&self) -> Vec<u64> {
        let keys = Vec::from_iter(self.points.iter().map(|_| AtomicU64::new(0)));
        cell_keys(self.space.mesh()).into_par_iter().enumerate().for_each(|(cell, key)| {
            let dofs = self.space.cell(cell);
            for (dof, &slot) in dofs.slots.iter().enumerate() {
                keys.get(slot as usize).map(|sum| sum.fetch_add(mix(key, dofs.node_of(dof) as u64), Relaxed));
            }
        });
        keys.into_iter().map(AtomicU64::into_inner).collect()
    }

    /// Reads a point field that was saved with [`Lattice::keys`] on any ranks. Also tells whether
    /// the file has its points in the present order.
    pub fn read(&self, path: &Path, name: &str) -> Result<(Field, bool)> {
        let (comm, layout) = (self.space.comm(), self.space.layout());
        comm.together(|| {
            let file = comm.on_root(|| ResultFile::open(path)).transpose()?;
            let on_root = || file.as_ref().expect("rank 0 has opened it");
            let (count, ranks) = comm.broadcast(|| Ok((on_root().dimensions("mesh/keys")?, on_root().ranks()?)))?;
            let mut wanted: HashMap<u64, usize> = self.keys().into_iter().zip(0..).collect();
            let (mut values, mut missing) = (vec![0.0; layout.owned_len()], layout.owned_len());
            let (count, mut is_same_order) = (count.into_iter().product::<usize>(), ranks == comm.size());
            for start in (0..count).step_by(WINDOW) {
                let (keys, saved): (Vec<u64>, Vec<f64>) = comm.broadcast(|| {
                    let (file, range) = (on_root(), start..count.min(start + WINDOW));
                    let field = file.find("point_fields", name).ok_or_else(|| file.damaged(name, "it is missing"))?;
                    Ok((file.window("mesh/keys", range.clone())?, file.window(&field, range)?))
                })?;
                for ((key, value), id) in keys.iter().zip(saved).zip(start as u64..) {
                    if let Some(slot) = wanted.remove(key) {
                        (values[slot], missing) = (value, missing - 1);
                        is_same_order &= id == layout.owned().start + slot as u64;
                    }
                }
            }
            ensure_input!(
                missing == 0 && count as u64 == layout.global_len(),
                "{} was computed on another mesh or at another order; give the same mesh file as then",
                path.display()
            );
            Ok((Field::new(&self.space, values)?, comm.all_reduce(is_same_order, |a, b| a && b)?))
        })
    }

    fn origin(&self, piece: usize) -> (usize, &Piece) {
        let (cell, number) = self.origins.get(piece).copied().unwrap_or((piece as u32, 0));
        (cell as usize, &self.pieces[self.space.mesh().shape(cell as usize) as usize][usize::from(number)])
    }
}

impl Drawing for Lattice {
    fn mesh(&self) -> &Mesh {
        self.space.mesh()
    }

    fn order(&self) -> usize {
        self.space.order()
    }

    fn point_layout(&self) -> &Layout {
        self.space.layout()
    }

    fn piece_layout(&self) -> &Layout {
        &self.layout
    }

    fn point(&self, point: usize) -> Point {
        self.points[point]
    }

    fn piece(&self, piece: usize) -> (usize, Shape, &[u16]) {
        let (cell, piece) = self.origin(piece);
        (cell, piece.shape, &piece.nodes)
    }

    fn node_count(&self, shape: Shape) -> usize {
        Element::get(Family::H1, shape, self.order()).len()
    }

    fn node(&self, cell: usize, node: usize) -> u64 {
        let dofs = self.space.cell(cell);
        self.space.halo().id(dofs.slots[dofs.turn(node).coefficient[0].0])
    }
}

/// For each local cell, a hash of its vertices in the file, or of its parent and its place there.
fn cell_keys(mesh: &Mesh) -> Vec<u64> {
    let hash = |seed, points: &[Point]| points.as_flattened().iter().fold(seed, |key, x| mix(key, x.to_bits()));
    let parents = mesh.coarser().map(cell_keys);
    let key = |cell| match (&parents, mesh.parent(cell)) {
        (Some(keys), (parent, vertices)) => hash(keys[parent as usize], vertices),
        (None, _) => hash(0, &mesh.cell_points(cell)),
    };
    (0..mesh.cells().slots()).into_par_iter().map(key).collect()
}

/// A step of SplitMix64. Saved keys depend on it.
fn mix(key: u64, word: u64) -> u64 {
    let x = (key ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
