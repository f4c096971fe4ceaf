//! How each reference cell is cut into children, and where their entities lie in it.
//!
//! Everything is derived from the children's vertices. The *support* of such a vertex is the set
//! of the parent's vertices of which it is the mean. A fine entity lies inside the smallest entity
//! of the parent that contains all its vertices' supports: its *host*.

use std::ops::{BitAnd, BitOr};
use std::sync::LazyLock;

use halogrid_cell::{CellPoints, Geometry, condition_number, from_regular, mean};
use nalgebra::Matrix3;

use crate::Shape;

/// A set of the parent's vertices, one bit each.
pub(super) type CornerSet = u8;

/// A bound on the children of a cell.
pub(super) const CHILDREN: u8 = 16;

/// The most fine entities of one dimension in a cell (a hexahedron's edges), and inside one host (a
/// pyramid's faces).
pub(super) const MAX_ENTITIES: usize = 54;
pub(super) const MAX_HOSTED: usize = 13;

pub(crate) struct Template {
    pub(super) children: Vec<Child>,
    /// For each dimension below the cell's, the fine entities, host by host.
    pub(super) hosts: Vec<Vec<Host>>,
    /// For each facet, the (child, facet of the child) that cover it.
    pub(super) facets: Vec<Vec<(u8, u8)>>,
}

pub(crate) struct Child {
    pub(super) shape: Shape,
    pub(crate) vertices: Vec<[f64; 3]>,
    /// For each dimension, its entities as indices into the template's.
    pub(super) entities: Vec<Vec<u8>>,
    /// The hosts of its vertices, as bits like [`Host::bit`].
    pub(super) touches: u32,
}

/// An entity of the parent, with fine entities inside it.
pub(super) struct Host {
    pub(super) dimension: usize,
    pub(super) index: usize,
    /// One bit, different for each entity of the parent.
    pub(super) bit: u32,
    /// For each fine entity, the corners common to the supports of its vertices. These tell the
    /// pieces of an edge or a face apart, in terms that all cells around it share.
    pub(super) anchors: Vec<CornerSet>,
}

/// The entities of a shape, as (dimension, index), in the order of their [`Host::bit`].
pub(super) fn entities_of(shape: Shape) -> impl Iterator<Item = (usize, usize)> {
    (0..=shape.dimension()).flat_map(move |d| (0..shape.entities(d).len()).map(move |i| (d, i)))
}

/// A vertex of a child, as the midpoint of two vertices of the parent.
type Midpoint = [usize; 2];

/// The four tetrahedra around the diagonal from the middle of edge (0, a) to that of the opposite
/// edge. The last two are the first two reflected in the centre.
fn around_diagonal(variant: usize) -> [[Midpoint; 4]; 4] {
    let [a, b, c] = [0, 1, 2].map(|i| 1 + (variant + i) % 3);
    let ring = [[0, b], [0, c], [a, c], [a, b]];
    [0, 1, 2, 3].map(|i| [[0, a], [b, c], ring[i], ring[(i + 1) % 4]])
}

/// A half-size copy at each corner, and what is left between them.
fn children(shape: Shape, variant: usize) -> Vec<Vec<Midpoint>> {
    let corners = 0..shape.vertices().len();
    let mut children: Vec<Vec<_>> =
        corners.clone().map(|corner| corners.clone().map(|other| [corner, other]).collect()).collect();
    let layers = [[[1, 2], [2, 0], [0, 1]], [[1, 5], [2, 3], [0, 4]], [[4, 5], [5, 3], [3, 4]]];
    match shape {
        Shape::Triangle => children.push(layers[0].into()),
        Shape::Prism => children.extend(layers.windows(2).map(<[_]>::concat)),
        Shape::Tetrahedron => children.extend(around_diagonal(variant).map(Vec::from)),
        Shape::Pyramid => {
            children.push(vec![[3, 4], [2, 4], [1, 4], [0, 4], [0, 2]]);
            children.extend((0..4).map(|i| vec![[i, (i + 1) % 4], [i, 4], [(i + 1) % 4, 4], [0, 2]]));
        }
        _ => {}
    }
    children
}

/// The mean of some vertices of a reference cell.
pub(super) fn centre_of(shape: Shape, corners: &[u8]) -> [f64; 3] {
    mean(&corners.iter().map(|&corner| shape.vertices()[usize::from(corner)]).collect::<CellPoints>())
}

fn corners(vertices: impl IntoIterator<Item = u8>) -> CornerSet {
    vertices.into_iter().map(|vertex| 1 << vertex).sum()
}

static TEMPLATES: LazyLock<[Vec<Template>; Shape::ALL.len()]> = LazyLock::new(|| {
    Shape::ALL.map(|shape| {
        let variants = if shape == Shape::Tetrahedron { 3 } else { 1 };
        (0..variants).map(|variant| Template::new(shape, variant)).collect()
    })
});

/// The vertices of each child of a reference cell. A tetrahedron has three variants, and other shapes one.
pub fn reference_children(shape: Shape, variant: u8) -> impl Iterator<Item = &'static [[f64; 3]]> {
    Template::of(shape, variant).children.iter().map(|child| &child.vertices[..])
}

impl Template {
    /// Tetrahedra have a variant for each diagonal. All have the same hosts.
    #[inline]
    pub(super) fn of(shape: Shape, variant: u8) -> &'static Self {
        &TEMPLATES[shape as usize][usize::from(variant)]
    }

    /// One byte for a template and one of its children.
    pub(super) fn embedding(variant: u8, child: u8) -> u8 {
        variant * CHILDREN + child
    }

    /// The inverse of [`Template::embedding`].
    #[inline]
    pub(crate) fn embedded(shape: Shape, embedding: u8) -> (&'static Self, &'static Child) {
        let template = Self::of(shape, embedding / CHILDREN);
        (template, &template.children[usize::from(embedding % CHILDREN)])
    }

    fn new(shape: Shape, variant: usize) -> Self {
        let midpoint = |ends: &Midpoint| mean(&ends.map(|end| shape.vertices()[end]));
        let child = |ends: &Vec<Midpoint>| Child {
            shape: if ends.len() == shape.vertices().len() { shape } else { Shape::Tetrahedron },
            vertices: ends.iter().map(midpoint).collect(),
            entities: vec![Vec::new(); shape.dimension()],
            touches: 0,
        };
        let mut template = Self {
            children: children(shape, variant).iter().map(child).collect(),
            hosts: Vec::new(),
            facets: Vec::new(),
        };
        (0..shape.dimension()).for_each(|d| template.add_entities(shape, d));
        template
    }

    fn add_entities(&mut self, shape: Shape, d: usize) {
        let coarse: Vec<_> = entities_of(shape).collect();
        let support = |x| {
            let all = 0..shape.vertices().len() as u8;
            corners(all.filter(|&vertex| shape.vertex_function(vertex.into(), x).0 > 0.0))
        };
        // A fine entity is known by its host and the supports of its vertices.
        let identify = |child: &Child, entity: &[u8]| {
            let mut supports: Vec<_> = entity.iter().map(|&v| support(child.vertices[usize::from(v)])).collect();
            supports.sort_unstable();
            let span = supports.iter().fold(0, BitOr::bitor);
            let misses = |&&(d, i): &&(usize, usize)| span & !corners(shape.entities(d)[i].to_vec()) != 0;
            (coarse.iter().take_while(misses).count(), supports)
        };
        let entities_in = |child: &Child| -> Vec<_> {
            child.shape.entities(d).iter().map(|entity| identify(child, entity)).collect()
        };
        let mut fine: Vec<_> = self.children.iter().flat_map(entities_in).collect();
        fine.sort_unstable();
        fine.dedup();

        self.facets = vec![Vec::new(); shape.entities(d).len()];
        for (number, child) in (0..).zip(&mut self.children) {
            for (local, entity) in (0..).zip(entities_in(child)) {
                child.entities[d].push(fine.partition_point(|other| *other < entity) as u8);
                child.touches |= u32::from(d == 0) << entity.0;
                if coarse[entity.0].0 == d {
                    self.facets[coarse[entity.0].1].push((number, local));
                }
            }
        }
        let host = |hosted: &[(usize, Vec<CornerSet>)]| Host {
            dimension: coarse[hosted[0].0].0,
            index: coarse[hosted[0].0].1,
            bit: 1 << hosted[0].0,
            anchors: hosted.iter().map(|(_, supports)| supports.iter().fold(!0, BitAnd::bitand)).collect(),
        };
        self.hosts.push(fine.chunk_by(|a, b| a.0 == b.0).map(host).collect());
    }
}

/// How to cut a cell. A curved tetrahedron is judged by its derivative at the centre.
pub(super) fn best_variant(cell: &Geometry) -> u8 {
    match cell.shape {
        Shape::Tetrahedron if cell.is_curved() => best_diagonal(cell.map(cell.shape.centre()).1.into()),
        Shape::Tetrahedron => best_diagonal(edge_vectors(&cell.corners)),
        _ => 0,
    }
}

/// The variant of a tetrahedron whose worst inner child is the least distorted: the one with the
/// lowest condition number of the map from a regular tetrahedron. The first wins a tie.
fn best_diagonal(parent: Matrix3<f64>) -> u8 {
    /// Scores that differ by less are equal but for round-off.
    const TIE: f64 = 1e-6;
    /// For each variant, the maps from a regular tetrahedron to its two kinds of inner children.
    static MAPS: LazyLock<[[Matrix3<f64>; 2]; 3]> = LazyLock::new(|| {
        let map = |child: &Child| edge_vectors(&child.vertices) * from_regular(Shape::Tetrahedron);
        [0, 1, 2].map(|variant| [4, 5].map(|i| map(&Template::of(Shape::Tetrahedron, variant).children[i])))
    });
    let scores = MAPS.map(|[a, b]| condition_number(&(parent * a)).max(condition_number(&(parent * b))));
    (1..3).fold(0, |best, i| if scores[i] < scores[best] * (1.0 - TIE) { i } else { best }) as u8
}

/// A corner child is a copy of its parent, so the same variant is best for it.
pub(super) fn inherited_diagonal(embedding: u8) -> Option<u8> {
    (embedding % CHILDREN < 4).then_some(embedding / CHILDREN)
}

fn edge_vectors(tetrahedron: &[[f64; 3]]) -> Matrix3<f64> {
    Matrix3::from_fn(|axis, edge| tetrahedron[edge + 1][axis] - tetrahedron[0][axis])
}
