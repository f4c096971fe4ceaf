//! The rational spaces on a pyramid of Fuentes, Keith, Demkowicz and Nagaraj, "Orientation embedded
//! high order shape functions for the exact sequence elements of all shapes", CAMWA 70 (2015).
//!
//! They are polynomials in u = x / t, v = y / t and t = 1 − z. Their traces are those of the
//! tetrahedron's and the hexahedron's spaces. The bases here span them, but are not the paper's.

use halogrid_mesh::collapsed_coordinates;

use super::Family;
use super::polynomial::{Jet, jacobi};
use crate::geometry::Vector;
use crate::quadrature::product;

/// A value and its derivative in the complex. A scalar is a first entry.
type Function = [Vector; 2];

struct Pyramid {
    order: usize,
    u: Jet,
    v: Jet,
    t: Jet,
}

/// A basis of a family's space, at a point.
pub(super) fn span(family: Family, order: usize, at: &Vector) -> Vec<Function> {
    let [u, v, t] = collapsed_coordinates((*at).into());
    let across = |value, axis| Jet { value, gradient: (Vector::ith(axis, 1.0) + Vector::z() * value) / t };
    let pyramid = Pyramid { order, u: across(u, 0), v: across(v, 1), t: Jet { value: t, gradient: -Vector::z() } };
    let scalars = |jets: Vec<Jet>| jets.iter().map(|f| [Vector::x() * f.value, f.gradient]).collect();
    match family {
        Family::H1 => scalars(pyramid.h1()),
        Family::Hcurl => pyramid.hcurl(),
        Family::Hdiv => pyramid.hdiv(),
        Family::L2 => scalars(pyramid.l2()),
    }
}

impl Pyramid {
    fn h1(&self) -> Vec<Jet> {
        let (p, z) = (self.order, rest(self.t));
        let mut functions = vec![z];
        for corner in self.corners() {
            functions.push(corner);
            functions.extend(along(corner, z, p - 1).into_iter().map(|f| f * corner * z));
        }
        for (blend, a, b) in self.sides() {
            functions.extend(on_triangle(a, b, p - 1).into_iter().map(|f| f * blend * a * b));
        }
        [functions, self.columns()].concat()
    }

    fn hcurl(&self) -> Vec<Function> {
        let (p, z) = (self.order, rest(self.t));
        let mut functions = self.horizontal();
        for corner in self.corners() {
            functions.extend(along(corner, z, p).into_iter().map(|f| whitney(f, corner, z)));
        }
        for (blend, a, b) in self.sides() {
            functions.extend(on_triangle(a, b, p - 1).into_iter().map(|f| whitney(f * blend * a, b, z)));
        }
        functions.extend(self.columns().iter().map(|f| [f.gradient, Vector::zeros()]));
        functions
    }

    /// The curls, and t³ f ∇u × ∇v for each f of L2, whose divergences make up L2.
    fn hdiv(&self) -> Vec<Function> {
        let curls = self.horizontal().into_iter().map(|[_, curl]| [curl, Vector::zeros()]);
        let upward = self.u.gradient.cross(&self.v.gradient);
        let sources = self.l2().into_iter().map(|f| f * self.t * self.t * self.t);
        curls.chain(sources.map(|f| [upward * f.value, Vector::x() * f.gradient.dot(&upward)])).collect()
    }

    fn l2(&self) -> Vec<Jet> {
        let [u, v, t] = [self.u, self.v, self.t].map(|x| legendre(x, self.order));
        times(&times(&u, &v), &t)
    }

    /// The functions of H1 that vanish on the triangles.
    fn columns(&self) -> Vec<Jet> {
        let [u, v] = [self.u, self.v].map(|x| bubbles(x, self.order));
        times(&times(&u, &v), &times(&legendre(self.t, self.order), &[self.t]))
    }

    /// The fields of H(curl) along ∇u and ∇v. Their curls are independent, and are all there are.
    fn horizontal(&self) -> Vec<Function> {
        let (p, mut functions) = (self.order, Vec::new());
        for (blend, a, b) in self.sides() {
            functions.extend(on_triangle(a, b, p).into_iter().map(|f| whitney(f * blend, a, b)));
        }
        for (x, y) in [(self.u, self.v), (self.v, self.u)] {
            let factors = times(&times(&legendre(x, p), &bubbles(y, p)), &legendre(self.t, p));
            functions.extend(factors.into_iter().map(|f| whitney(f, rest(x) * self.t, x * self.t)));
        }
        functions
    }

    /// The vertex functions of the base.
    fn corners(&self) -> Vec<Jet> {
        times(&times(&[self.u, rest(self.u)], &[self.v, rest(self.v)]), &[self.t])
    }

    /// For each triangle, a blend that is 1 on it and 0 opposite, and the barycentric coordinates of
    /// its two lower vertices.
    fn sides(&self) -> [(Jet, Jet, Jet); 4] {
        let (u, v) = (self.u, self.v);
        [(v, u), (rest(v), u), (u, v), (rest(u), v)].map(|(blend, x)| (blend, rest(x) * self.t, x * self.t))
    }
}

/// 1 − x
fn rest(x: Jet) -> Jet {
    Jet::constant(1.0) + x * -1.0
}

fn times(left: &[Jet], right: &[Jet]) -> Vec<Jet> {
    product(left, right, |&a, &b| a * b)
}

/// f (a ∇b − b ∇a), with its curl.
fn whitney(f: Jet, a: Jet, b: Jet) -> Function {
    let field = b.gradient * a.value - a.gradient * b.value;
    [field * f.value, f.gradient.cross(&field) + a.gradient.cross(&b.gradient) * (2.0 * f.value)]
}

/// The first `count` Legendre polynomials along an edge, homogeneous in its barycentric coordinates.
fn along(a: Jet, b: Jet, count: usize) -> Vec<Jet> {
    jacobi(0.0, b + a * -1.0, a + b).take(count).collect()
}

fn legendre(x: Jet, count: usize) -> Vec<Jet> {
    along(rest(x), x, count)
}

/// The polynomials up to `degree` that vanish at 0 and 1.
fn bubbles(x: Jet, degree: usize) -> Vec<Jet> {
    times(&legendre(x, degree - 1), &[x * rest(x)])
}

/// The polynomials of a degree below `count` in two barycentric coordinates of a triangle.
fn on_triangle(a: Jet, b: Jet, count: usize) -> Vec<Jet> {
    let (one, height) = (Jet::constant(1.0), rest((a + b) * 2.0));
    let upward = |(i, f): (usize, Jet)| jacobi((2 * i + 1) as f64, height, one).take(count - i).map(move |g| f * g);
    along(a, b, count).into_iter().enumerate().flat_map(upward).collect()
}
