//! Curved, periodic and embedded meshes, and adaptive refinement.

use std::f64::consts::PI;

use halogrid_comm::{Comm, Result};
use halogrid_discretization::{Form, Point, Space};
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::cases::{Family, Wave, cross, dot, on_ranks, solve};

fn read(comm: &Comm, name: &str) -> Result<Mesh> {
    Mesh::read(comm, format!("{}/../data/{name}", env!("CARGO_MANIFEST_DIR")))
}

#[test]
fn elements_of_the_geometrys_order_hold_linear_functions_on_curved_cells() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = read(comm, "curved/bent-p2-v22-binary.msh")?.with_shuffled_vertices(3)?;
        let (space, u) = (Space::h1(&mesh, 2)?, Wave::new(&mesh, Some(1)));
        let field = solve(&Form::new(&space).grad_grad(1.0).essential(Boundary::All, |x| u.scalar(x)).assemble()?)?;
        assert!(field.l2_error(|x| u.scalar(x))? < 1e-10);
        // The wall at x = 0 has moved to 0.05 here, so the second point is outside.
        let point = [0.06, 0.525, 0.5];
        assert!((field.at(&[point])?[0] - u.scalar(point)).abs() < 1e-10);
        assert!(field.at(&[[0.04, 0.525, 0.5]]).is_err());
        Ok(())
    })
}

/// On the unit sphere −Δz = 2z, and likewise for its gradient and that turned about the normal.
#[test]
fn all_spaces_find_the_harmonics_of_a_sphere() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = read(comm, "curved/sphere-p4-v41-binary.msh")?;
        let gradient = |[x, y, z]: Point| [-x * z, -y * z, 1.0 - z * z];
        let turned = |x: Point| cross(x, gradient(x));
        let scalar = Form::new(&Space::h1(&mesh, 3)?).grad_grad(1.0).mass(1.0).source(|x: Point| 3.0 * x[2]);
        let flux = Form::new(&Space::hdiv(&mesh, 3)?).div_div(1.0).mass(1.0).source(|x| gradient(x).map(|f| 3.0 * f));
        let swirl = Form::new(&Space::hcurl(&mesh, 3)?).curl_curl(1.0).mass(1.0).source(|x| turned(x).map(|f| 3.0 * f));
        let errors = [
            solve(&scalar.assemble()?)?.l2_error(|x: Point| x[2])?,
            solve(&flux.assemble()?)?.l2_error(gradient)?,
            solve(&swirl.assemble()?)?.l2_error(turned)?,
        ];
        assert!(errors.iter().all(|&error| error < 2e-2), "{errors:?}");
        Ok(())
    })
}

#[test]
fn a_wave_runs_through_the_seam_of_a_channel() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = read(comm, "curved/channel-v41-binary.msh")?.refined(1)?.refined_where(|[x, ..]| x < 0.2)?;
        let u = |[x, y, _]: Point| (2.0 * PI * x + 1.0).sin() * (PI * y).sin();
        let form = Form::new(&Space::h1(&mesh, 3)?).grad_grad(1.0).source(|x| 5.0 * PI * PI * u(x));
        let error = solve(&form.essential("walls", 0.0).assemble()?)?.l2_error(u)?;
        assert!(error < 2e-4, "{error}");
        Ok(())
    })
}

#[test]
fn a_line_takes_both_kinds_of_boundary_values() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = Mesh::cuboid(comm, Shape::Segment, [5, 0, 0], [2.0, 0.0, 0.0])?.refined(1)?;
        let form = Form::new(&Space::h1(&mesh, 2)?).grad_grad(1.0).source(-2.0);
        let field = solve(&form.essential("xmax", 9.0).natural("xmin", -2.0).assemble()?)?;
        assert!(field.l2_error(|[x, ..]: Point| (x + 1.0).powi(2))? < 1e-10 && field.estimate(1.0)?.total() < 1e-9);
        assert!((field.at(&[[0.7, 0.0, 0.0]])?[0] - 2.89).abs() < 1e-10);
        assert!(Space::hdiv(&mesh, 1).is_err());
        Ok(())
    })
}

/// The last mesh has a coarse cell on the re-entrant edge, between two refined ones.
#[test]
fn polynomials_pass_through_hanging_nodes() -> Result<()> {
    on_ranks(3, |comm| {
        let anisotropic = read(comm, "curved/hanging.mesh")?;
        let around_edge = read(comm, "fichera.mesh")?.refined_where(|[x, y, z]| z < 0.0 && x * y < 0.0)?;
        for mesh in [anisotropic.refined(1)?, anisotropic, around_edge] {
            let u = Wave::new(&mesh, Some(2));
            let form = Form::new(&Space::h1(&mesh, 2)?).grad_grad(1.0).mass(1.0).source(|x| u.h1_source(x));
            let field = solve(&form.essential(Boundary::All, |x| u.scalar(x)).assemble()?)?;
            assert!(mesh.has_hanging_nodes() && field.l2_error(|x| u.scalar(x))? < 1e-9);
        }
        Ok(())
    })
}

#[test]
fn the_estimate_is_close_to_the_error_in_every_space() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = Mesh::cuboid(comm, Shape::Hexahedron, [5; 3], [1.0; 3])?.refined_where(|[x, ..]| x < 0.2)?;
        let u = Wave::new(&mesh, None);
        for (index, family) in [Space::h1 as Family, Space::hcurl, Space::hdiv].into_iter().enumerate() {
            let space = family(&mesh, 1)?;
            let field =
                if index == 0 { space.interpolate(|x| u.scalar(x)) } else { space.interpolate(|x| u.vector(x)) }?;
            let error = match index {
                0 => space.gradient()?.apply(&field)?.l2_error(|x| u.gradient(x)),
                1 => space.curl()?.apply(&field)?.l2_error(|x| u.curl(x)),
                _ => space.divergence()?.apply(&field)?.l2_error(|x| u.divergence(x)),
            }?;
            let ratio = field.estimate(4.0)?.total() / (2.0 * error);
            assert!((0.5..1.5).contains(&ratio), "{space:?}: {ratio}");
        }
        Ok(())
    })
}

/// ∫ u falls short of its limit by the square of the error, so a larger one is better.
#[test]
fn adaptive_refinement_beats_uniform_refinement_at_the_fichera_corner() -> Result<()> {
    on_ranks(2, |comm| {
        let solution = |mesh: &Mesh| {
            solve(&Form::new(&Space::h1(mesh, 2)?).grad_grad(1.0).source(1.0).essential(Boundary::All, 0.0).assemble()?)
        };
        let mut u = solution(&read(comm, "fichera.mesh")?.refined(1)?)?;
        while u.space().unknowns() < 12_000 {
            u = solution(&u.estimate(1.0)?.refined(0.5)?)?;
        }
        // Uniform refinement has this with 31,841 unknowns.
        assert!(u.integral()? > 0.397_397_7 && u.space().unknowns() < 31_841, "{} in {:?}", u.integral()?, u.space());
        Ok(())
    })
}

#[test]
fn marking_finds_a_peak() -> Result<()> {
    on_ranks(3, |comm| {
        let peak = |x: Point| (-200.0 * dot(x, x)).exp();
        let mut mesh = Mesh::cuboid(comm, Shape::Triangle, [8; 3], [1.0; 3])?;
        let uniform = Space::h1(&mesh.refined(2)?, 1)?.interpolate(peak)?;
        while mesh.cell_count() < 400 {
            mesh = Space::h1(&mesh, 1)?.interpolate(peak)?.estimate(1.0)?.refined(0.5)?;
        }
        assert!(Space::h1(&mesh, 1)?.interpolate(peak)?.l2_error(peak)? < 0.5 * uniform.l2_error(peak)?);
        Ok(())
    })
}
