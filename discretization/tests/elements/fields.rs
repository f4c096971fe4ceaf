//! Values and integrals of fields.

use halogrid_comm::Result;
use halogrid_discretization::{Point, Space};
use halogrid_mesh::Shape;

use crate::cases::{Wave, distance, for_each_case, mixed, noise, on_ranks, unit_box};

#[test]
fn fields_take_the_right_values_at_points() -> Result<()> {
    on_ranks(3, |comm| {
        for dimension in [2, 3] {
            let mesh = mixed(comm, dimension, 0.08)?.refined(1)?;
            let (u, z) = (Wave::new(&mesh, Some(1)), (dimension - 2) as f64);
            let place = |x: &[f64]| [0.55 + 0.3 * x[0], 0.35 + 0.2 * x[1], z * (0.3 + 0.2 * x[2])];
            let mut points: Vec<_> = noise(0..90).chunks(3).map(place).collect();
            let some_vertices = mesh.points().iter().step_by(7).copied();
            points.extend(comm.all_gather(some_vertices.collect::<Vec<Point>>())?);

            let scalars = Space::h1(&mesh, 1)?.interpolate(|x| u.scalar(x))?.at(&points)?;
            let exact: Vec<_> = points.iter().map(|&x| u.scalar(x)).collect();
            assert!(distance(comm, &scalars, &exact)? < 1e-12);
            let vectors = Space::hcurl(&mesh, 2)?.interpolate(|x| u.vector(x))?.at(&points)?;
            let exact = points.iter().flat_map(|&x| u.vector(x).into_iter().take(dimension));
            assert!(distance(comm, &vectors, &exact.collect::<Vec<_>>())? < 1e-11);
        }
        Ok(())
    })
}

#[test]
fn fields_are_sampled_at_vertices_and_at_centres() -> Result<()> {
    for_each_case(|case| {
        let (mesh, u) = (&case.mesh, Wave::new(&case.mesh, Some(1)));
        let field = Space::h1(mesh, case.order)?.interpolate(|x| u.scalar(x))?;
        let vertices = &mesh.points()[..mesh.entities(0).layout().owned_len()];
        let exact: Vec<_> = vertices.iter().map(|&x| u.scalar(x)).collect();
        assert!(distance(mesh.comm(), &field.vertex_values()?, &exact)? < 1e-11, "{case}");

        let mean = |corners: &[Point]| corners.iter().map(|&x| u.scalar(x)).sum::<f64>() / corners.len() as f64;
        let cells = 0..mesh.cells().layout().owned_len();
        let exact: Vec<_> = cells.map(|cell| mean(&mesh.cell_points(cell))).collect();
        assert!(distance(mesh.comm(), &field.cell_values()?, &exact)? < 1e-11, "{case}");
        Ok(())
    })
}

#[test]
fn integrals_are_right_even_if_some_ranks_own_nothing() -> Result<()> {
    on_ranks(5, |comm| {
        let mesh = unit_box(comm, Shape::Prism, [1, 1, 1])?;
        let product = |[x, y, z]: Point| x * y * z;
        assert!((Space::l2(&mesh, 1)?.interpolate(product)?.integral()? - 0.125).abs() < 1e-14);
        let field = Space::hdiv(&mesh, 1)?.interpolate([1.0, 2.0, 2.0])?;
        assert!((field.l2_error(0.0)? - 3.0).abs() < 1e-13);
        assert!((field.inner_product(|x: Point| x)? - 2.5).abs() < 1e-13);
        assert!((Space::h1(&mesh, 2)?.interpolate(1.0)?.norm2()?.powi(2) - 27.0).abs() < 1e-11);
        Ok(())
    })
}
