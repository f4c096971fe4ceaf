//! The map from a reference cell to a cell, and how it carries functions along.
//!
//! Plane cells lie in z = 0 and keep the z axis as it is, so one set of formulas serves 2D and 3D.

use halogrid_mesh::{Mesh, Shape};
use nalgebra::{Matrix3, Vector3};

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

/// The (multi)linear map of a reference cell onto given vertices.
pub(crate) struct CellMap {
    origin: Vector,
    /// The derivative at the origin.
    linear: Jacobian,
    /// The factors of yz, xz, xy and xyz; `None` if the map is affine.
    warp: Option<[Vector; 4]>,
}

impl CellMap {
    #[inline]
    pub(crate) fn of(mesh: &Mesh, cell: usize) -> Self {
        let (points, vertices) = (mesh.points(), mesh.cell_entities(cell, 0));
        Self::new(mesh.shape(cell), |corner| points[vertices[corner] as usize])
    }

    /// The map onto one of the sub-entities of a reference cell, given by its `corners`.
    pub(crate) fn onto(cell: Shape, entity: Shape, corners: &[u8]) -> Self {
        Self::new(entity, |corner| cell.vertices()[usize::from(corners[corner])])
    }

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
        Self { origin, linear: Matrix3::from_columns(&axes), warp }
    }

    /// The derivative, if it is the same everywhere.
    #[inline]
    pub(crate) fn affine(&self) -> Option<&Jacobian> {
        self.warp.is_none().then_some(&self.linear)
    }

    #[inline(always)]
    pub(crate) fn point(&self, at: &Vector) -> Vector {
        let point = self.origin + self.linear * at;
        let Some([yz, xz, xy, xyz]) = &self.warp else { return point };
        point + (yz * at.y + xz * at.x) * at.z + (xy + xyz * at.z) * (at.x * at.y)
    }

    #[inline(always)]
    pub(crate) fn jacobian(&self, at: &Vector) -> Jacobian {
        let Some([yz, xz, xy, xyz]) = &self.warp else { return self.linear };
        let twist = xy + xyz * at.z;
        let columns = [twist * at.y + xz * at.z, twist * at.x + yz * at.z, (yz + xyz * at.x) * at.y + xz * at.x];
        self.linear + Matrix3::from_columns(&columns)
    }

    /// Calls `visit(q, derive(J))` at each point; an affine map derives once for all of them.
    #[inline]
    pub(crate) fn for_each_point<T>(
        &self,
        points: &[Vector],
        derive: impl Fn(&Jacobian) -> T,
        mut visit: impl FnMut(usize, &T),
    ) {
        let share = if self.warp.is_none() { points.len() } else { 1 };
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

    /// The reference point that is mapped to `target`, by Newton's method from `start`.
    pub(crate) fn invert(&self, target: &Vector, start: Vector) -> Option<Vector> {
        let mut at = start;
        for _ in 0..30 {
            let step = Piola::Covariant.matrix(&self.jacobian(&at)).tr_mul(&(target - self.point(&at)));
            at += step;
            if step.norm() < 1e-8 {
                return Some(at);
            }
        }
        None
    }
}

/// The mean of the vertices of a reference cell.
pub(crate) fn centre(shape: Shape) -> Vector {
    let vertices = shape.vertices();
    vertices.iter().map(|&vertex| Vector::from(vertex)).sum::<Vector>() / vertices.len() as f64
}
