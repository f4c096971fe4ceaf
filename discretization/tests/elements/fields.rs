//! Values and integrals of fields.

use halogrid_comm::Result;
use halogrid_discretization::{Point, Space};
use halogrid_mesh::Shape;

use crate::cases::{Wave, distance, for_each_case, mixed, noise, on_ranks, random_field, unit_box};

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
#[cfg(feature = "hdf5")]
fn a_result_file_gives_back_the_fields() -> Result<()> {
    use halogrid_discretization::result::{Lattice, Sampler, StoredMesh};
    use halogrid_io::result::{Metadata, ResultData, ResultFile, Topology};

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    for_each_case(|case| {
        let (mesh, comm, order) = (&case.mesh, case.mesh.comm(), case.order);
        if comm.size() % 3 == order % 2 {
            return Ok(());
        }
        let spaces = [Space::h1(mesh, order)?, Space::h1(mesh, 1)?, Space::hcurl(mesh, order)?, Space::hdiv(mesh, 1)?];
        let (lattice, names) = (Lattice::new(mesh, &spaces.each_ref())?, ["u", "linear", "e/m", "flux"]);
        let fields = spaces.iter().map(random_field).collect::<Result<Vec<_>>>()?;
        let data = names
            .iter()
            .zip(&fields)
            .map(|(name, field)| lattice.field(name, std::slice::from_ref(field)))
            .collect::<Result<_>>()?;
        ResultData { topology: Topology::Cells(&lattice), fields: data, metadata: Metadata::default() }.write(&path)?;
        for (name, field) in names.into_iter().zip(&fields) {
            let (points, stored): (Vec<_>, Vec<_>) = comm.broadcast(|| {
                let file = ResultFile::open(&path)?;
                let cells = StoredMesh::read(&file)?;
                let (field, at) = (cells.field(&file, name)?, [[0.2, 0.3, 0.1 * (mesh.dimension() - 2) as f64]]);
                let samples = cells.shapes().iter().enumerate();
                let samples = samples.map(|(cell, &shape)| Sampler::new(&cells, &field, shape, &at).at(cell, 0));
                Ok(samples.map(|sample| (sample.point, sample.value)).unzip())
            })?;
            let stored = stored.iter().flat_map(|value: &[f64; 9]| &value[..field.space().components()]);
            assert!(distance(comm, &field.at(&points)?, &Vec::from_iter(stored.copied()))? < 1e-9, "{case}: {name}");
        }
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
