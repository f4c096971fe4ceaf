//! Meshes, functions and a solver for the tests.

use std::fmt;

use halogrid_comm::{Comm, Launch, Result};
use halogrid_discretization::{Field, Point, Space, System};
use halogrid_linalg::Matrix;
use halogrid_mesh::Shape::{Hexahedron, Prism, Pyramid, Quadrilateral, Tetrahedron, Triangle};
use halogrid_mesh::{Mesh, Shape};

pub(crate) type Family = fn(&Mesh, usize) -> Result<Space>;

pub(crate) struct Case {
    name: String,
    pub(crate) mesh: Mesh,
    pub(crate) order: usize,
    pub(crate) is_affine: bool,
}

impl Case {
    pub(crate) fn is_solid(&self) -> bool {
        self.mesh.dimension() == 3
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, order {}, {} ranks", self.name, self.order, self.mesh.comm().size())
    }
}

pub(crate) fn on_ranks(ranks: usize, test: impl Fn(&Comm) -> Result<()> + Sync) -> Result<()> {
    Launch::new().ranks(ranks).threads(1).run(test).map(drop)
}

pub(crate) fn unit_box(comm: &Comm, shape: Shape, counts: [usize; 3]) -> Result<Mesh> {
    Mesh::cuboid(comm, shape, counts, [1.0; 3])?.with_shuffled_vertices(7)
}

/// A hexahedron, two prisms and two tetrahedra; or two quadrilaterals and two triangles.
pub(crate) fn mixed(comm: &Comm, dimension: usize, warp: f64) -> Result<Mesh> {
    let grid = (0..12).map(|i| [i % 3, i / 3 % 2, i / 6].map(f64::from));
    let mut points: Vec<Point> = grid.chain([[1.5, 0.5, 2.0]]).collect();
    let cells: &[(Shape, &[usize])] = if dimension == 3 {
        &[
            (Hexahedron, &[0, 1, 4, 3, 6, 7, 10, 9]),
            (Prism, &[1, 2, 5, 7, 8, 11]),
            (Prism, &[1, 5, 4, 7, 11, 10]),
            (Tetrahedron, &[7, 8, 11, 12]),
            (Tetrahedron, &[7, 11, 10, 12]),
        ]
    } else {
        points = (0..8).map(|i| [i % 4, i / 4, 0].map(f64::from)).collect();
        &[
            (Quadrilateral, &[0, 1, 5, 4]),
            (Quadrilateral, &[1, 2, 6, 5]),
            (Triangle, &[2, 3, 7]),
            (Triangle, &[2, 7, 6]),
        ]
    };
    for (point, shifts) in points.iter_mut().zip(noise(0..39).chunks(3)) {
        *point = [0.5 * point[0] + 0.1 * point[1], 0.7 * point[1], 0.6 * point[2]];
        (0..dimension).for_each(|axis| point[axis] += warp * shifts[axis]);
    }
    Mesh::from_cells(comm, &points, cells.iter().copied())?.with_shuffled_vertices(11)
}

/// Refines the cells near one point, `times` over.
pub(crate) fn with_hanging_nodes(mesh: &Mesh, times: usize) -> Result<Mesh> {
    let is_near = |[x, y, z]: Point| (0.7..1.13).contains(&x) && y < 0.36 && z < 0.6;
    let mesh = (0..times).try_fold(mesh.clone(), |mesh, _| mesh.refined_where(is_near))?;
    assert!(mesh.has_hanging_nodes());
    mesh.with_shuffled_vertices(13)
}

/// Runs `test` on small meshes of all shapes, at orders 1 to 4, on 1 and 3 ranks.
pub(crate) fn for_each_case(test: impl Fn(&Case) -> Result<()> + Sync) -> Result<()> {
    let on = |comm: &Comm| {
        let meshes = [
            ("triangles", unit_box(comm, Triangle, [3, 2, 1])?, true),
            ("quadrilaterals", unit_box(comm, Quadrilateral, [3, 2, 1])?, true),
            ("tetrahedra", unit_box(comm, Tetrahedron, [2, 1, 1])?, true),
            ("hexahedra", unit_box(comm, Hexahedron, [2, 2, 1])?, true),
            ("prisms", unit_box(comm, Prism, [1, 1, 2])?, true),
            ("pyramids", unit_box(comm, Pyramid, [1, 1, 1])?, true),
            ("mixed plane", mixed(comm, 2, 0.0)?, true),
            ("mixed solid", mixed(comm, 3, 0.0)?, true),
            ("hanging plane", with_hanging_nodes(&mixed(comm, 2, 0.0)?, 2)?, true),
            ("hanging solid", with_hanging_nodes(&mixed(comm, 3, 0.0)?, 1)?, true),
            ("warped plane", mixed(comm, 2, 0.08)?, false),
            ("warped solid", mixed(comm, 3, 0.08)?, false),
        ];
        meshes.into_iter().try_for_each(|(name, mesh, is_affine)| {
            let case = |order| Case { name: name.into(), mesh: mesh.clone(), order, is_affine };
            (1..=4).try_for_each(|order| test(&case(order)))
        })
    };
    on_ranks(1, on).and_then(|()| on_ranks(3, on))
}

/// A number in (−1, 1) for each id.
pub(crate) fn noise(ids: std::ops::Range<u64>) -> Vec<f64> {
    ids.map(|id| (1e4 * (id as f64 + 1.0).sin()).fract()).collect()
}

pub(crate) fn random_field(space: &Space) -> Result<Field> {
    Field::new(space, noise(space.layout().owned()))
}

/// The largest difference between two distributed vectors.
pub(crate) fn distance(comm: &Comm, a: &[f64], b: &[f64]) -> Result<f64> {
    assert_eq!(a.len(), b.len());
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    comm.max(gaps.map(|gap| if gap.is_nan() { f64::INFINITY } else { gap }).fold(0.0, f64::max))
}

/// u = c · f(k · x), a profile that is constant on planes. All its derivatives are at hand.
#[derive(Clone, Copy)]
pub(crate) struct Wave {
    c: Point,
    k: Point,
    /// f(t) = (1 + t)^degree, or sin(1 + t) for `None`.
    degree: Option<i32>,
}

pub(crate) fn dot(a: Point, b: Point) -> f64 {
    (0..3).map(|i| a[i] * b[i]).sum()
}

pub(crate) fn cross(a: Point, b: Point) -> Point {
    [0, 1, 2].map(|i| a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3])
}

impl Wave {
    pub(crate) fn new(mesh: &Mesh, degree: Option<usize>) -> Self {
        let z = if mesh.dimension() == 3 { 1.0 } else { 0.0 };
        let degree = degree.map(|degree| degree as i32);
        Self { c: [0.4, -1.0, 0.7 * z], k: [0.9, 0.5, -0.6 * z], degree }
    }

    /// Derivative `n` of the profile.
    fn profile(&self, n: i32, x: Point) -> f64 {
        let t = 1.0 + dot(self.k, x);
        match self.degree {
            Some(p) => f64::from((0..n).map(|i| p - i).product::<i32>()) * t.powi((p - n).max(0)),
            None => (t + f64::from(n) * std::f64::consts::FRAC_PI_2).sin(),
        }
    }

    pub(crate) fn scalar(&self, x: Point) -> f64 {
        self.profile(0, x)
    }

    pub(crate) fn gradient(&self, x: Point) -> Point {
        self.k.map(|k| k * self.profile(1, x))
    }

    pub(crate) fn vector(&self, x: Point) -> Point {
        self.c.map(|c| c * self.profile(0, x))
    }

    pub(crate) fn curl(&self, x: Point) -> Point {
        cross(self.gradient(x), self.c)
    }

    pub(crate) fn divergence(&self, x: Point) -> f64 {
        dot(self.gradient(x), self.c)
    }

    /// u − Δu, for the scalar.
    pub(crate) fn h1_source(&self, x: Point) -> f64 {
        self.scalar(x) - dot(self.k, self.k) * self.profile(2, x)
    }

    /// u + curl curl u
    pub(crate) fn hcurl_source(&self, x: Point) -> Point {
        let (u, twice) = (self.vector(x), cross(self.k, cross(self.k, self.c)));
        [0, 1, 2].map(|i| u[i] + twice[i] * self.profile(2, x))
    }

    /// u − grad div u
    pub(crate) fn hdiv_source(&self, x: Point) -> Point {
        let u = self.vector(x);
        [0, 1, 2].map(|i| u[i] - self.k[i] * dot(self.k, self.c) * self.profile(2, x))
    }
}

pub(crate) fn solve(system: &System) -> Result<Field> {
    system.field(solve_rows(system.matrix(), system.rhs())?)
}

/// Solves by CG with Jacobi, with the whole matrix on every rank.
pub(crate) fn solve_rows(matrix: &Matrix, rhs: &[f64]) -> Result<Vec<f64>> {
    let (comm, owned) = (matrix.row_layout().comm(), matrix.row_layout().owned());
    let rows = (0..rhs.len()).map(|row| matrix.row(row).collect());
    let rows: Vec<Vec<(u64, f64)>> = comm.all_gather(rows.collect())?;
    let mut r = comm.all_gather(rhs.to_vec())?;
    let x: Vec<f64> = comm.broadcast(|| {
        let diagonal = |(i, row): (u64, &Vec<(u64, f64)>)| row.iter().find(|e| e.0 == i).unwrap().1;
        let diagonal: Vec<_> = (0..).zip(&rows).map(diagonal).collect();
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let (mut x, mut p) = (vec![0.0; r.len()], vec![0.0; r.len()]);
        let (mut rho, mut goal) = (1.0, None);
        for _ in 0..20_000 {
            let z: Vec<_> = r.iter().zip(&diagonal).map(|(r, d)| r / d).collect();
            let old = std::mem::replace(&mut rho, dot(&r, &z));
            if rho <= *goal.get_or_insert(1e-24 * rho) {
                return Ok(x);
            }
            p.iter_mut().zip(&z).for_each(|(p, z)| *p = z + rho / old * *p);
            let product = |row: &Vec<(u64, f64)>| row.iter().map(|e| e.1 * p[e.0 as usize]).sum();
            let q: Vec<f64> = rows.iter().map(product).collect();
            let step = rho / dot(&p, &q);
            x.iter_mut().zip(&p).for_each(|(x, p)| *x += step * p);
            r.iter_mut().zip(&q).for_each(|(r, q)| *r -= step * q);
        }
        panic!("CG does not converge")
    })?;
    Ok(x[owned.start as usize..owned.end as usize].to_vec())
}
