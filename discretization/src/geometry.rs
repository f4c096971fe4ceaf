//! The map from a reference cell to a cell, and how it carries functions along.
//!
//! Below three dimensions a Jacobian is filled up with unit normals: the z axis for plane cells. So
//! one set of formulas serves solids, planes, surfaces and lines.

use halogrid_mesh::{CellCurve, Mesh, Shape, collapsed_coordinates};
use nalgebra::{Matrix3, Vector3};

use crate::locate::{Image, Inverse};

/// A position or a vector. In two dimensions its third entry is zero.
pub type Point = [f64; 3];

/// A position, a vector, or a scalar in the first entry.
pub(crate) type Vector = Vector3<f64>;

pub(crate) type Jacobian = Matrix3<f64>;

/// The transpose of the adjugate: det(J) J⁻ᵀ. It maps oriented areas.
#[inline]
pub(crate) fn cofactors(j: &Jacobian) -> Matrix3<f64> {
    let [x, y, z] = [j.column(0), j.column(1), j.column(2)];
    Matrix3::from_columns(&[y.cross(&z), z.cross(&x), x.cross(&y)])
}

#[inline]
pub(crate) fn determinant(j: &Jacobian) -> f64 {
    j.column(0).dot(&j.column(1).cross(&j.column(2)))
}

/// How a function on a cell follows from one on the reference cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Piola {
    /// u = û
    Scalar,
    /// u = J⁻ᵀû, which keeps line integrals.
    Covariant,
    /// u = Jû / det J, which keeps fluxes.
    Contravariant,
    /// u = û / det J, which keeps volume integrals.
    Density,
}

impl Piola {
    pub(crate) fn is_vector(self) -> bool {
        matches!(self, Self::Covariant | Self::Contravariant)
    }

    pub(crate) fn components(self, dimension: usize) -> usize {
        if self.is_vector() { dimension } else { 1 }
    }

    /// The matrix that takes û to u.
    #[inline]
    pub(crate) fn matrix(self, j: &Jacobian) -> Matrix3<f64> {
        match self {
            Self::Scalar => Matrix3::identity(),
            Self::Covariant => cofactors(j) * determinant(j).recip(),
            Self::Contravariant => j * determinant(j).recip(),
            Self::Density => Matrix3::from_diagonal_element(determinant(j).recip()),
        }
    }

    /// The direction `d` for which u · d = û · `direction`.
    #[inline]
    pub(crate) fn direction(self, j: &Jacobian, direction: &Vector) -> Vector {
        match self {
            Self::Scalar => *direction,
            Self::Covariant => j * direction,
            Self::Contravariant => cofactors(j) * direction,
            Self::Density => direction * determinant(j),
        }
    }
}

/// The map of a reference cell onto a cell.
pub(crate) struct CellMap<'a> {
    origin: Vector,
    /// The derivative at the origin, unless the cell is curved.
    linear: Jacobian,
    bend: Bend<'a>,
    dimension: usize,
    space_dimension: usize,
}

/// What a map has beyond its affine part.
enum Bend<'a> {
    None,
    /// The factors of yz, xz, xy and xyz.
    Warp([Vector; 4]),
    /// The factor of xy, for a quadrilateral in space. Its normal turns.
    Saddle(Vector),
    /// The factor of xy / (1 − z), for a pyramid whose base is no parallelogram.
    Cone(Vector),
    Curve(CellCurve<'a>),
}

/// The gradient of the sum of yz, xz, xy and xyz with these factors.
#[inline(always)]
pub(crate) fn warp_gradient([yz, xz, xy, xyz]: [f64; 4], at: &Vector) -> [f64; 3] {
    let twist = xy + xyz * at.z;
    [twist * at.y + xz * at.z, twist * at.x + yz * at.z, (yz + xyz * at.x) * at.y + xz * at.x]
}

/// Sets the columns beyond `dimension` to unit normals that make the determinant positive.
pub(crate) fn with_normals(mut jacobian: Jacobian, dimension: usize) -> Jacobian {
    let tangent = jacobian.column(0).into_owned();
    if dimension == 1 {
        let across = if tangent.z.abs() > tangent.xy().amax() { Vector::x() } else { Vector::z() };
        jacobian.set_column(1, &across.cross(&tangent).normalize());
    }
    if dimension < 3 {
        jacobian.set_column(2, &tangent.cross(&jacobian.column(1)).normalize());
    }
    jacobian
}

impl<'a> CellMap<'a> {
    #[inline]
    pub(crate) fn of(mesh: &'a Mesh, cell: usize) -> Self {
        let (shape, points, vertices) = (mesh.shape(cell), mesh.points(), mesh.cell_entities(cell, 0));
        let map = match mesh.curve(cell) {
            None => Self::new(shape, |corner| points[vertices[corner] as usize]),
            Some(curve) => Self::along(shape, curve),
        };
        if map.dimension == mesh.space_dimension() && map.dimension > 1 {
            map
        } else {
            map.in_space(mesh.space_dimension())
        }
    }

    fn along(shape: Shape, curve: CellCurve<'a>) -> Self {
        if curve.is_linear() {
            let mut corners = [[0.0; 3]; 8];
            corners.iter_mut().zip(shape.vertices()).for_each(|(corner, &x)| *corner = curve.map(x).0);
            return Self::new(shape, |corner| corners[corner]);
        }
        Self { bend: Bend::Curve(curve), ..Self::new(shape, |corner| shape.vertices()[corner]) }
    }

    /// The same map of a line or a face, with its own normals in place of the z axis.
    pub(crate) fn in_space(self, space_dimension: usize) -> Self {
        let bend = if let Bend::Warp([_, _, xy, _]) = self.bend { Bend::Saddle(xy) } else { self.bend };
        Self { linear: with_normals(self.linear, self.dimension), bend, space_dimension, ..self }
    }

    /// The map onto one of the sub-entities of a reference cell, given by its `corners`.
    pub(crate) fn onto(cell: Shape, entity: Shape, corners: &[u8]) -> Self {
        Self::new(entity, |corner| cell.vertices()[usize::from(corners[corner])])
    }

    /// The (multi)linear map onto given vertices.
    #[inline]
    pub(crate) fn new(shape: Shape, vertex: impl Fn(usize) -> Point) -> Self {
        let (origin, zero, up) = (Vector::from(vertex(0)), Vector::zeros(), Vector::z());
        let edge = |from, to| Vector::from(vertex(to)) - Vector::from(vertex(from));
        let twist = |a, b, c, d| edge(d, c) - edge(a, b);
        let (axes, warp) = match shape {
            Shape::Segment => ([edge(0, 1), zero, up], None),
            Shape::Triangle => ([edge(0, 1), edge(0, 2), up], None),
            Shape::Tetrahedron => ([edge(0, 1), edge(0, 2), edge(0, 3)], None),
            Shape::Quadrilateral => ([edge(0, 1), edge(0, 3), up], Some([zero, zero, twist(0, 1, 2, 3), zero])),
            Shape::Pyramid => ([edge(0, 1), edge(0, 3), edge(0, 4)], Some([zero, zero, twist(0, 1, 2, 3), zero])),
            Shape::Prism => {
                ([edge(0, 1), edge(0, 2), edge(0, 3)], Some([twist(0, 2, 5, 3), twist(0, 1, 4, 3), zero, zero]))
            }
            Shape::Hexahedron => {
                let (bottom, top) = (twist(0, 1, 2, 3), twist(4, 5, 6, 7));
                let warp = [twist(0, 3, 7, 4), twist(0, 1, 5, 4), bottom, top - bottom];
                ([edge(0, 1), edge(0, 3), edge(0, 4)], Some(warp))
            }
            _ => ([zero; 3], None),
        };
        let warp = warp.filter(|warp| {
            let size = axes[..shape.dimension()].iter().fold(origin.abs(), |x, a| x + a.abs());
            let round_off = (8.0 * f64::EPSILON).powi(2) * size.norm_squared();
            warp.iter().any(|factor| factor.norm_squared() > round_off)
        });
        let bend = warp
            .map_or(Bend::None, |warp| if shape == Shape::Pyramid { Bend::Cone(warp[2]) } else { Bend::Warp(warp) });
        let dimension = shape.dimension();
        Self { origin, linear: Matrix3::from_columns(&axes), bend, dimension, space_dimension: dimension }
    }

    /// How many components a function has once it is mapped.
    #[inline]
    pub(crate) fn components(&self, piola: Piola) -> usize {
        piola.components(self.space_dimension)
    }

    /// The derivative, if it is the same everywhere.
    #[inline]
    pub(crate) fn affine(&self) -> Option<&Jacobian> {
        matches!(self.bend, Bend::None).then_some(&self.linear)
    }

    /// The derivative at the origin and the factors of yz, xz, xy and xyz, if those are all that it has.
    #[inline]
    pub(crate) fn multilinear(&self) -> Option<(&Jacobian, [Vector; 4])> {
        match self.bend {
            Bend::None => Some((&self.linear, [Vector::zeros(); 4])),
            Bend::Warp(factors) => Some((&self.linear, factors)),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn point(&self, at: &Vector) -> Vector {
        let point = self.origin + self.linear * at;
        match &self.bend {
            Bend::None => point,
            Bend::Warp([yz, xz, xy, xyz]) => point + (yz * at.y + xz * at.x) * at.z + (xy + xyz * at.z) * (at.x * at.y),
            Bend::Saddle(xy) => point + xy * (at.x * at.y),
            Bend::Cone(xy) => point + xy * (collapsed_coordinates((*at).into())[0] * at.y),
            Bend::Curve(curve) => curve.map((*at).into()).0.into(),
        }
    }

    #[inline(always)]
    pub(crate) fn jacobian(&self, at: &Vector) -> Jacobian {
        match &self.bend {
            Bend::None => self.linear,
            Bend::Warp([yz, xz, xy, xyz]) => {
                let row = |i: usize| warp_gradient([yz[i], xz[i], xy[i], xyz[i]], at).into();
                self.linear + Matrix3::from_rows(&[row(0), row(1), row(2)])
            }
            Bend::Saddle(xy) => with_normals(self.linear + xy * at.yxz().transpose(), 2),
            Bend::Cone(xy) => {
                let [u, v, _] = collapsed_coordinates((*at).into());
                self.linear + xy * Vector::new(v, u, u * v).transpose()
            }
            Bend::Curve(curve) => with_normals(curve.map((*at).into()).1.into(), self.dimension),
        }
    }

    /// Calls `visit(q, derive(J))` at each point; an affine map derives once for all of them.
    #[inline]
    pub(crate) fn for_each_point<T>(
        &self,
        points: &[Vector],
        derive: impl Fn(&Jacobian) -> T,
        mut visit: impl FnMut(usize, &T),
    ) {
        let share = if self.affine().is_some() { points.len() } else { 1 };
        let mut first = 0;
        while let Some(at) = points.get(first) {
            let derived = derive(&self.jacobian(at));
            (first..first + share).for_each(|q| visit(q, &derived));
            first += share;
        }
    }

    /// Replaces `images` by those of `points`.
    #[inline]
    pub(crate) fn place(&self, points: &[Vector], images: &mut Vec<Point>) {
        images.clear();
        images.extend(points.iter().map(|at| Point::from(self.point(at))));
    }

    /// The image of a reference point, with its derivatives.
    #[inline]
    pub(crate) fn image(&self, at: Point) -> Image {
        (self.point(&at.into()).into(), self.jacobian(&at.into()).into())
    }

    /// The reference point that is mapped to `target`, by Newton's method from `start`.
    pub(crate) fn invert(&self, target: &Vector, start: Vector) -> Option<Vector> {
        Inverse::new(|at| self.image(at), self.dimension, start).of(target)
    }
}

/// The lowest and the highest corner of a box around a cell. That of a curved cell has room to spare.
pub(crate) fn bounds(mesh: &Mesh, cell: usize) -> [Vector; 2] {
    let (shape, corners) = (mesh.shape(cell), mesh.cell_points(cell));
    let widen = |[low, high]: [Vector; 2], point: Point| [low.inf(&point.into()), high.sup(&point.into())];
    let straight = corners.iter().copied().fold([corners[0].into(); 2], widen);
    let Some(curve) = mesh.curve(cell).filter(|curve| !curve.is_linear()) else { return straight };
    let middle = |corners: &&[u8]| {
        let sum: Vector = corners.iter().map(|&corner| Vector::from(shape.vertices()[usize::from(corner)])).sum();
        curve.map((sum / corners.len() as f64).into()).0
    };
    let [low, high] = (1..=shape.dimension()).flat_map(|d| shape.entities(d)).map(middle).fold(straight, widen);
    let spare = 0.25 * (high - low).max();
    [low.add_scalar(-spare), high.add_scalar(spare)]
}

/// The mean of the vertices of a reference cell.
pub(crate) fn centre(shape: Shape) -> Vector {
    let vertices = shape.vertices();
    vertices.iter().map(|&vertex| Vector::from(vertex)).sum::<Vector>() / vertices.len() as f64
}
