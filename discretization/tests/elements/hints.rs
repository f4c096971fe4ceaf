//! The matrices for solvers: prolongations, potentials and interpolations.

use halogrid_comm::Result;
use halogrid_discretization::{Field, Form, Point, Space, System};
use halogrid_linalg::Matrix;
use halogrid_mesh::{Boundary, Mesh, Shape};

use crate::cases::{Family, Wave, distance, for_each_case, mixed, noise, on_ranks, unit_box, with_hanging_nodes};

fn free(space: &Space) -> Result<System> {
    Form::new(space).mass(1.0).assemble()
}

fn fixed(space: &Space) -> Result<System> {
    Form::new(space).mass(1.0).essential(Boundary::All, 0.0).assemble()
}

/// The families with a potential, each with the family of that.
fn pairs(mesh: &Mesh) -> [(Family, Family); 2] {
    let before_hdiv = if mesh.dimension() == 3 { Space::hcurl } else { Space::h1 };
    [(Space::hcurl, Space::h1), (Space::hdiv, before_hdiv)]
}

fn times_noise(matrix: &Matrix) -> Result<Vec<f64>> {
    matrix.times(&noise(matrix.column_layout().owned()))
}

#[test]
fn prolongations_commute_with_the_potentials() -> Result<()> {
    for (ranks, dimension, order, refinements) in [(1, 2, 4, 2), (3, 2, 3, 3), (2, 3, 3, 1), (3, 3, 2, 2)] {
        on_ranks(ranks, |comm| {
            let mesh = mixed(comm, dimension, 0.0)?;
            let mesh = if ranks > 1 { with_hanging_nodes(&mesh, 1)? } else { mesh }.refined(refinements)?;
            for (family, previous) in pairs(&mesh) {
                let ours = fixed(&family(&mesh, order)?)?.levels()?;
                let theirs = fixed(&previous(&mesh, order)?)?.levels()?;
                assert_eq!(ours.levels.len(), order.next_power_of_two().ilog2() as usize + refinements);
                let potentials = ours.levels.iter().map(|level| level.potential.as_ref().unwrap());
                let potentials: Vec<_> = potentials.chain([&ours.coarsest.as_ref().unwrap().potential]).collect();
                for (k, (our, their)) in ours.levels.iter().zip(&theirs.levels).enumerate() {
                    let one_way = our.prolongation.times(&times_noise(potentials[k + 1])?)?;
                    let other_way = potentials[k].times(&times_noise(&their.prolongation)?)?;
                    let gap = distance(comm, &one_way, &other_way)?;
                    assert!(gap < 1e-11, "{dimension}D, order {order}, level {k}: {gap:e}");
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_prolongation_keeps_the_function() -> Result<()> {
    on_ranks(3, |comm| {
        for (dimension, order) in [(2, 1usize), (2, 4), (3, 1), (3, 3)] {
            let fine = mixed(comm, dimension, 0.08)?.refined(usize::from(order == 1))?;
            let coarse = fine.coarser().unwrap_or(&fine);
            let z = if dimension == 3 { 0.29 } else { 0.0 };
            let points: Vec<_> = (0..9).map(|i| [0.17 + 0.09 * f64::from(i), 0.31, z]).collect();
            let families: [Family; 4] = [Space::hcurl, Space::hdiv, Space::h1, Space::l2];
            for family in &families[..if order == 1 { 2 } else { 4 }] {
                let (from, to) = (family(coarse, order.div_ceil(2))?, family(&fine, order)?);
                let before = Field::new(&from, noise(from.layout().owned()))?;
                let after = Field::new(&to, times_noise(&free(&to)?.levels()?.levels[0].prolongation)?)?;
                assert!(distance(comm, &before.at(&points)?, &after.at(&points)?)? < 1e-9, "{to:?}");
            }
        }
        Ok(())
    })
}

/// The field whose unknowns `interpolation` gives for the vector with these components in H1.
fn interpolated(space: &Space, interpolation: &Matrix, u: impl Fn(Point) -> Point + Sync) -> Result<Field> {
    let (vertices, d) = (Space::h1(space.mesh(), 1)?, space.mesh().dimension());
    let mut values = vec![0.0; space.layout().owned_len()];
    for k in 0..d {
        let rows = interpolation.times(vertices.interpolate(|x| u(x)[k])?.values())?;
        values.iter_mut().zip(rows.chunks(d)).for_each(|(value, rows)| *value += rows[k]);
    }
    Field::new(space, values)
}

#[test]
fn vertex_interpolation_keeps_the_fields_that_both_spaces_hold() -> Result<()> {
    for_each_case(|case| {
        if !case.is_affine {
            return Ok(());
        }
        let u = Wave::new(&case.mesh, Some(usize::from(case.order > 1)));
        for (family, previous) in pairs(&case.mesh) {
            let space = family(&case.mesh, case.order)?;
            let auxiliary = free(&space)?.auxiliary()?.unwrap();
            let potentials = previous(&case.mesh, case.order)?;
            assert_eq!(auxiliary.potential_interpolation.is_some(), potentials.components() > 1);
            let second = auxiliary.potential_interpolation.map(|matrix| (potentials, matrix));
            for (space, matrix) in [(space, auxiliary.interpolation)].into_iter().chain(second) {
                let field = interpolated(&space, &matrix, |x| u.vector(x))?;
                let error = field.l2_error(|x| u.vector(x))?;
                assert!(error < 1e-11, "{case}: {error:e} in {space:?}");
            }
        }
        Ok(())
    })
}

#[test]
fn essential_unknowns_and_zeros_are_left_out() -> Result<()> {
    on_ranks(3, |comm| {
        let mesh = unit_box(comm, Shape::Hexahedron, [3, 3, 3])?;
        let hints = fixed(&Space::hdiv(&mesh, 1)?)?.auxiliary()?.unwrap();
        let entries =
            |matrix: &Matrix| comm.sum((0..matrix.row_layout().owned_len()).flat_map(|i| matrix.row(i)).count() as f64);
        // 36 inner edges, each on 4 of the 54 inner faces; all are parallel to the axes.
        assert_eq!(entries(&hints.potential)?, 36.0 * 4.0);
        assert_eq!(entries(&hints.interpolation)?, 54.0 * 4.0);
        assert_eq!(entries(&hints.potential_interpolation.unwrap())?, 36.0 * 2.0);
        let h1 = fixed(&Space::h1(&mesh.refined(1)?, 1)?)?.levels()?;
        assert!(h1.levels.is_empty() && h1.coarsest.is_none());
        Ok(())
    })
}
