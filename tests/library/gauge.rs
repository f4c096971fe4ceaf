//! H(curl) and H(div) with a mass that is zero or tiny.

use std::f64::consts::{PI, TAU};
use std::fmt::Write;

use halogrid::{Boundary, Coefficient, Comm, Field, Form, Mesh, Point, Result, Shape, Solver, Space};

use crate::common::assert_close;
use crate::{on_ranks, refusal};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    CurlCurl,
    GradDiv,
}

impl Kind {
    const BOTH: [Self; 2] = [Self::CurlCurl, Self::GradDiv];

    /// With a stiffness of 1, and the least quadrature, as on a fine mesh.
    fn form<'a>(self, mesh: &Mesh, order: usize) -> Result<Form<'a>> {
        Ok(match self {
            Self::CurlCurl => Form::new(&Space::hcurl(mesh, order)?.with_quadrature_degree(2 * order)?).curl_curl(1.0),
            Self::GradDiv => Form::new(&Space::hdiv(mesh, order)?.with_quadrature_degree(2 * order)?).div_div(1.0),
        })
    }

    /// In the plane, H(div) is H(curl) turned by a right angle.
    fn turned(self, [x, y, z]: Point) -> Point {
        if self == Self::CurlCurl { [x, y, z] } else { [y, -x, z] }
    }
}

fn solve(form: Form) -> Result<Field> {
    Solver::new().solve(&form.assemble()?).map(|(u, _)| u)
}

fn sum(a: Point, factor: f64, b: Point) -> Point {
    [0, 1, 2].map(|i| a[i] + factor * b[i])
}

/// The ring 1 < r < 4, with uneven faces. It is two cells thick in 3D. The material is 2 where 2 < r < 3 and
/// the angle is below `arc`, and else 1.
fn ring(comm: &Comm, dimension: usize, arc: f64) -> Result<Mesh> {
    const AROUND: usize = 16;
    let layers = if dimension == 3 { 3 } else { 1 };
    let vertex = |i: usize, j: usize, k: usize| i + 7 * (j % AROUND + AROUND * k);
    let mut text = format!("MFEM mesh v1.0\ndimension {dimension}\nelements {}\n", 6 * AROUND * (dimension - 1));
    for (i, j, k) in (0..6 * AROUND * (dimension - 1)).map(|n| (n % 6, n / 6 % AROUND, n / 6 / AROUND)) {
        let material = if (2..4).contains(&i) && (j as f64 + 0.5) * TAU / (AROUND as f64) < arc { 2 } else { 1 };
        write!(text, "\n{material} {}", if dimension == 3 { 5 } else { 3 }).unwrap();
        for k in k..k + dimension - 1 {
            [(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)]
                .iter()
                .for_each(|&(i, j)| write!(text, " {}", vertex(i, j, k)).unwrap());
        }
    }
    write!(text, "\nboundary 0\nvertices {} {dimension}\n", 7 * AROUND * layers).unwrap();
    for (i, j, k) in (0..7 * AROUND * layers).map(|n| (n % 7, n / 7 % AROUND, n / 7 / AROUND)) {
        let (r, angle) = (1.0 + 0.5 * i as f64, (j as f64 + 0.2 * ((j * j + i) as f64).sin()) * TAU / AROUND as f64);
        [r * angle.cos(), r * angle.sin(), 0.5 * k as f64][..dimension]
            .iter()
            .for_each(|x| writeln!(text, "{x}").unwrap());
    }
    Mesh::parse(comm, "the ring", text.as_bytes())
}

/// The unit vector around the axis, times a function of the radius.
fn around([x, y, _]: Point, size: impl Fn(f64) -> f64) -> Point {
    let r = x.hypot(y);
    [-y / r * size(r), x / r * size(r), 0.0]
}

/// A current of unit density in the ring's material 2.
fn coil(kind: Kind) -> Coefficient<'static> {
    Coefficient::by_material([(1, 0.0.into()), (2, Coefficient::from(move |x| kind.turned(around(x, |_| 1.0))))])
}

#[test]
fn any_small_mass_gives_the_field_that_a_healthy_one_does() {
    let cases =
        [(Shape::Triangle, 3, 1), (Shape::Quadrilateral, 1, 3), (Shape::Tetrahedron, 1, 3), (Shape::Hexahedron, 2, 1)];
    for (shape, order, ranks) in cases {
        on_ranks(ranks, |comm| {
            let mesh = Mesh::cuboid(comm, shape, [3; 3], [1.0; 3])?.refined_where(|[x, y, z]| x + y + z < 0.9)?;
            // Each is in the kernel of one derivative, and its other second derivative is 2π² times itself.
            let swirl = |[x, y, _]: Point| [(PI * x).sin() * (PI * y).cos(), -(PI * x).cos() * (PI * y).sin(), 0.0];
            let slope = |[x, y, _]: Point| [(PI * x).cos() * (PI * y).sin(), (PI * x).sin() * (PI * y).cos(), 0.0];
            for kind in Kind::BOTH {
                let [stiff, soft]: [fn(Point) -> Point; 2] =
                    if kind == Kind::CurlCurl { [swirl, slope] } else { [slope, swirl] };
                let error = |mass: f64, share: f64| {
                    let exact = move |x| sum(stiff(x), share, soft(x));
                    let source = move |x| sum(stiff(x).map(|u| 2.0 * PI * PI * u), mass, exact(x));
                    solve(kind.form(&mesh, order)?.mass(mass).source(source).essential(Boundary::All, exact))?
                        .l2_error(exact)
                };
                for (mass, share) in [(0.0, 0.0), (1e-20, 0.0), (1e-3, 1.0)] {
                    let (found, healthy) = (error(mass, share)?, error(1.0, share)?);
                    assert!(found < 1.1 * healthy, "{kind:?}, {shape}, mass {mass}: {found}, not {healthy}");
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_gradient_far_below_the_rest_of_the_source_is_divided_by_the_mass() {
    on_ranks(3, |comm| {
        let mesh = Mesh::cuboid(comm, Shape::Triangle, [4; 3], [1.0; 3])?;
        let (exact, mass) = (|[x, y, _]: Point| [y * y + x, 0.0, 0.0], 1e-9);
        let form = Kind::CurlCurl.form(&mesh, 3)?.mass(mass).source(|x| sum([-2.0, 0.0, 0.0], mass, exact(x)));
        assert!(solve(form.essential(Boundary::All, exact))?.l2_error(exact)? < 1e-4);
        Ok(())
    });
}

#[test]
fn a_coil_with_flat_faces_has_the_field_of_a_round_one() {
    // The curl is 1 inside the coil and 0 outside, and there is no flux through the hole.
    let flux = |r: f64| {
        let within = r.clamp(2.0, 3.0);
        (r.min(2.0).powi(2) - 1.0) / 2.0 + 1.5 * (within.powi(2) - 4.0) - (within.powi(3) - 8.0) / 3.0
    };
    for (kind, ranks, order, refinements) in
        [(Kind::CurlCurl, 1, 2, 0), (Kind::CurlCurl, 3, 1, 2), (Kind::GradDiv, 3, 1, 1)]
    {
        on_ranks(ranks, |comm| {
            let mesh = ring(comm, 2, TAU)?.refined(refinements)?;
            // Between two walls the total flux is zero, which takes a constant from the curl.
            let exact = |x| kind.turned(around(x, |r| (flux(r) - flux(4.0) * (r * r - 1.0) / 15.0) / r));
            let size = Space::hcurl(&mesh, 1)?.interpolate(0.0)?.l2_error(exact)?;
            for mass in [0.0, 1e-12, 1e-3] {
                let u = solve(kind.form(&mesh, order)?.mass(mass).source(coil(kind)).essential(Boundary::All, 0.0))?;
                assert!(u.l2_error(exact)? < 0.2 * size, "{kind:?}, mass {mass}: {}", u.l2_error(exact)? / size);
            }
            Ok(())
        });
    }
}

#[test]
fn a_weak_gradient_beside_a_coil_keeps_its_size() {
    on_ranks(3, |comm| {
        let (mesh, mass) = (ring(comm, 2, TAU)?.refined(2)?, 1e-8);
        // The gradient of a bump outside the coil.
        let slope = |[x, y, _]: Point| {
            let height = (0.16 - (x - 3.5).powi(2) - y * y).max(0.0);
            [-1e4 * height.powi(2) * (x - 3.5), -1e4 * height.powi(2) * y, 0.0]
        };
        let form =
            |mass: f64| -> Result<_> { Ok(Kind::CurlCurl.form(&mesh, 2)?.mass(mass).essential(Boundary::All, 0.0)) };
        let weak = move |x| slope(x).map(|u| mass * u);
        let alone = solve(form(0.0)?.source(coil(Kind::CurlCurl)))?;
        let both = solve(form(mass)?.source(coil(Kind::CurlCurl)).source(weak))?;
        let difference = both.values().iter().zip(alone.values()).map(|(both, alone)| both - alone).collect();
        let size = alone.space().interpolate(0.0)?.l2_error(slope)?;
        let error = Field::new(alone.space(), difference)?.l2_error(slope)? / size;
        let without_coil = solve(form(mass)?.source(weak))?.l2_error(slope)? / size;
        assert_close(error, without_coil, 0.01, "the error");
        Ok(())
    });
}

#[test]
fn a_coil_that_cuts_through_cells_is_solved() {
    on_ranks(1, |comm| {
        let current = |[x, y, _]: Point| around([x - 4.03, y - 4.01, 0.0], |r| f64::from((2.0..3.0).contains(&r)));
        for (shape, cells) in [(Shape::Triangle, 131), (Shape::Quadrilateral, 100), (Shape::Tetrahedron, 16)] {
            let mesh = Mesh::cuboid(comm, shape, [cells, cells, 2], [8.0, 8.0, 1.0])?;
            let form = Kind::CurlCurl.form(&mesh, 1)?.source(current).essential(Boundary::All, 0.0);
            let without = solve(form)?.norm2()?;
            let form = Kind::CurlCurl.form(&mesh, 1)?.source(current).essential(Boundary::All, 0.0);
            assert_close(solve(form.mass(1e-12))?.norm2()?, without, 1e-6, &shape.to_string());
        }
        // Here the step follows the faces, but for slivers.
        let current = |x| around(x, |r| f64::from((2.0..3.0).contains(&r)));
        solve(Kind::CurlCurl.form(&ring(comm, 2, TAU)?, 1)?.source(current).essential(Boundary::All, 0.0)).map(drop)
    });
}

#[test]
fn a_current_that_does_not_return_is_refused() {
    for (kind, dimension) in [(Kind::CurlCurl, 2), (Kind::GradDiv, 2), (Kind::CurlCurl, 3), (Kind::GradDiv, 3)] {
        // One coil has ends. The other runs around a hole in which no field can arise.
        for (arc, has_walls) in [(5.0, true), (TAU, false)] {
            let message = refusal(3, |comm| {
                let form = kind.form(&ring(comm, dimension, arc)?, 1)?.source(coil(kind));
                solve(if has_walls { form.essential(Boundary::All, 0.0) } else { form })
            });
            assert!(message.contains("there is no solution"), "{message}");
        }
    }
}

#[test]
fn the_fields_around_a_hole_are_divided_by_the_mass_too() {
    for (dimension, order, ranks) in [(2, 2, 3), (3, 1, 1)] {
        on_ranks(ranks, |comm| {
            let mesh = ring(comm, dimension, TAU)?.refined_where(|[x, y, z]| x > 2.0 && y > 1.0 && z < 0.5)?;
            let [circling, radial]: [fn(Point) -> Point; 2] =
                [|x| around(x, f64::recip), |x| Kind::GradDiv.turned(around(x, f64::recip))];
            let size = Space::hcurl(&mesh, 1)?.interpolate(0.0)?.l2_error(circling)?;
            let cases = [
                (Kind::CurlCurl, circling, false),
                (Kind::CurlCurl, radial, true),
                (Kind::GradDiv, radial, false),
                (Kind::GradDiv, circling, true),
            ];
            for (kind, exact, has_walls) in cases {
                let form = || -> Result<_> {
                    let form = kind.form(&mesh, order)?;
                    Ok(if has_walls && dimension == 2 { form.essential(Boundary::All, 0.0) } else { form })
                };
                let u = solve(form()?.mass(1e-18).source(move |x| exact(x).map(|u| 1e-18 * u)))?;
                assert!(u.l2_error(exact)? < 0.2 * size, "{kind:?}, {dimension}D: {}", u.l2_error(exact)? / size);
            }
            Ok(())
        });
    }
}

#[test]
fn a_conductor_in_air_sees_no_difference_between_a_tiny_mass_and_none() {
    for (kind, ranks) in [(Kind::CurlCurl, 3), (Kind::GradDiv, 1)] {
        on_ranks(ranks, |comm| {
            let mesh = Mesh::cuboid(comm, Shape::Tetrahedron, [5, 5, 3], [1.0, 1.0, 0.6])?;
            // A ring that touches no wall. The source has a true divergence and a true curl in it.
            let is_inside = |[x, y, z]: Point| {
                (0.1..0.3).contains(&(x - 0.5).abs().max((y - 0.5).abs())) && (0.2..0.4).contains(&z)
            };
            let source = |x: Point| if is_inside(x) { [x[0] - x[1], x[0], 1.0] } else { [0.0; 3] };
            let form = |metal: f64, air: f64| -> Result<_> {
                let form = kind.form(&mesh, 1)?.mass(move |x| if is_inside(x) { metal } else { air });
                Ok(form.source(source).essential(Boundary::All, 0.0))
            };
            for metal in [100.0, 0.01] {
                // A solver that is set up for many right-hand sides takes the matrix as it is.
                let system = form(metal, 1e-5 * metal)?.assemble()?;
                let plain = system.field(Solver::new().rtol(1e-8).set_up(&system)?.solve(system.rhs())?.0)?.norm2()?;
                for air in [0.0, 1e-20] {
                    assert_close(
                        solve(form(metal, air)?)?.norm2()?,
                        plain,
                        1e-3,
                        &format!("{kind:?}, {metal} in {air}"),
                    );
                }
            }
            Ok(())
        });
    }
}

#[test]
fn a_system_without_a_matrix_gets_its_gauge_too() {
    on_ranks(2, |comm| {
        let form =
            Kind::CurlCurl.form(&ring(comm, 2, TAU)?, 2)?.source(coil(Kind::CurlCurl)).essential(Boundary::All, 0.0);
        let (u, _) = Solver::new().solve(&form.assemble_partially()?)?;
        assert_close(u.norm2()?, solve(form)?.norm2()?, 1e-7, "matrix-free");
        Ok(())
    });
}
