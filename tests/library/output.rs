use halogrid::io::{ResultFile, Series, Table};
use halogrid::{Comm, Glvis, Grid, MatrixFile, Mesh, Output, Point, Shape, Solver, Space, SparseMatrix, Stencil};

use crate::common::in_checkout;
use crate::{on_ranks, refusal};

#[test]
fn fields_are_stored_at_the_nodes_and_in_the_pieces_between_them() -> hdf5::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    // Both lie in their spaces, so they are stored exactly.
    let scalar = |[x, y, _]: Point| 1.0 + x * x - 3.0 * x * y;
    let vector = |[x, y, _]: Point| [1.0 + 2.0 * x, 2.0 * y - 5.0, 0.0];
    on_ranks(3, |comm| {
        let mesh = Mesh::cuboid(comm, Shape::Triangle, [5, 4, 1], [2.0, 1.0, 1.0])?;
        let u = Space::h1(&mesh, 2)?.interpolate(scalar)?;
        let flux = Space::hdiv(&mesh, 1)?.interpolate(vector)?;
        Output::new(&mesh).field("u", &u).field("flux", &flux).write(&path)
    });

    let file = hdf5::File::open(&path)?;
    let read = |name| file.dataset(name)?.read_raw::<f64>();
    let (points, cells) = (read("mesh/points")?, read("mesh/cells")?);
    let points = points.as_chunks::<3>().0;
    let centre =
        |corners: &[f64]| [0, 1, 2].map(|axis| corners.iter().map(|&corner| points[corner as usize][axis] / 3.0).sum());
    let expected = [
        ("point_fields/u", 99, Vec::from_iter(points.iter().copied().map(scalar))),
        ("cell_fields/flux", 480, Vec::from_iter(cells.chunks(3).map(centre).flat_map(vector))),
    ];
    for (name, count, expected) in expected {
        let stored = read(name)?;
        assert_eq!([stored.len(), expected.len()], [count; 2], "{name}");
        assert!(stored.iter().zip(expected).all(|(stored, expected)| (stored - expected).abs() < 1e-12), "{name}");
    }
    Ok(())
}

#[test]
fn no_writer_replaces_a_file_of_another_program() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let names = ["u.h5", "v.xdmf", "a.mtx", "sol.000001"];
    for name in names {
        std::fs::write(path(name), "notes\n").unwrap();
    }
    for writer in 0..6 {
        let message = refusal(2, |comm| {
            let mesh = Mesh::cuboid(comm, Shape::Segment, [4, 1, 1], [1.0; 3])?;
            let matrix = MatrixFile::read(comm, in_checkout("data/stored-0.1.0/A.mtx"))?;
            let (vectors, matrix) = ([vec![1.0; matrix.rows()]], SparseMatrix::new(comm, matrix.arrays())?);
            match writer {
                0 => Output::new(&mesh).write(path("u.h5")),
                1 => Output::new(&mesh).write(path("v.h5")),
                2 => matrix.write(path("a.mtx"), None),
                3 => matrix.write_vectors(path("a.mtx"), &vectors),
                4 => matrix.write_vectors(path("u.h5"), &vectors),
                _ => Glvis::new(&Space::h1(&mesh, 1)?.interpolate(1.0)?)?.write(&folder),
            }
        });
        assert!(message.contains("would be lost"), "{message}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), names.len());
    assert!(names.iter().all(|name| std::fs::read(path(name)).unwrap() == b"notes\n"));
}

#[test]
fn a_field_is_not_written_on_another_domain() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    let on_other_grid = refusal(2, |comm| {
        let system = Stencil::new(&Grid::new(comm, [2, 3, 4])?).assemble()?;
        let (u, _) = Solver::new().solve(&system)?;
        Output::new(&Grid::new(comm, [4, 3, 2])?).field("u", &u).write(&path)
    });
    let on_other_mesh = refusal(2, |comm| {
        let mesh = |size| Mesh::cuboid(comm, Shape::Triangle, [2; 3], [size; 3]);
        let u = Space::h1(&mesh(1.0)?, 1)?.interpolate(1.0)?;
        Output::new(&mesh(2.0)?).field("u", &u).write(&path)
    });
    assert!(on_other_grid.contains("another grid") && on_other_mesh.contains("another mesh"));
    assert!(!path.exists());
}

#[test]
fn a_series_is_resumed_on_other_ranks_and_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("series.h5");
    let exact = |time: f64| move |[x, y, _]: Point| time + x * y;
    let run = |comm: &Comm, steps: [u64; 2]| {
        let mesh = Mesh::cuboid(comm, Shape::Triangle, [4, 3, 1], [1.0; 3])?;
        // The field of higher order keeps the unknowns of `u` from being the values at the points.
        let (space, v) = (Space::h1(&mesh, 2)?, Space::h1(&mesh, 3)?.interpolate(1.0)?);
        let mut series = Series::begin(comm, &path, &["means"])?;
        if steps[0] > 0 {
            let last = series.resume(&space, "u", &[Table::row("means", 0.0, [("u", 0.0)])])?;
            assert!(last.l2_error(exact((steps[0] - 1) as f64))? < 1e-13);
        }
        for step in steps {
            let (time, u) = (step as f64, space.interpolate(exact(step as f64))?);
            series.record(&[Table::row("means", time, [("u", u.integral()?)])])?;
            series.save(&Output::new(&mesh).field("u", &u).field("v", &v), step, time)?;
        }
        series.finish()
    };
    on_ranks(3, |comm| run(comm, [0, 1]));
    on_ranks(2, |comm| run(comm, [2, 3]));

    let result = ResultFile::open(&path).unwrap();
    let (steps, means) = (result.steps().unwrap(), result.history().unwrap().remove(0).values);
    assert_eq!((steps.len(), means.len()), (4, 8));
    for (step, row) in steps.iter().zip(means.chunks(2)) {
        let file = result.step(step).unwrap();
        let [points, u] = ["mesh/points", "point_fields/u"].map(|name| file.read::<f64>(name).unwrap());
        let expected = points.as_chunks().0.iter().copied().map(exact(step.time));
        assert!(points.len() == 3 * u.len() && expected.zip(u).all(|(expected, u)| (u - expected).abs() < 1e-13));
        assert!(row[0] == step.time && (row[1] - step.time - 0.25).abs() < 1e-13, "{row:?}");
    }
}

#[test]
fn a_series_keeps_its_mesh_and_its_order() {
    let folder = tempfile::tempdir().unwrap();
    for (is_same_mesh, order, cause) in [(false, 1, "another mesh"), (true, 2, "begun with order 1")] {
        let message = refusal(2, |comm| {
            let square = || Mesh::cuboid(comm, Shape::Triangle, [2; 3], [1.0; 3]);
            let (first, mut series) = (square()?, Series::begin(comm, folder.path().join("series.h5"), &[])?);
            series.save(&Output::new(&first), 0, 0.0)?;
            let second = if is_same_mesh { first } else { square()? };
            series.save(&Output::new(&second).field("u", &Space::h1(&second, order)?.interpolate(1.0)?), 1, 1.0)
        });
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_series_refuses_rows_and_steps_that_would_damage_files() {
    let folder = tempfile::tempdir().unwrap();
    let begin = |comm: &Comm, table| Series::<Mesh>::begin(comm, folder.path().join("series.h5"), &[table]);
    let row = |name| Table::row(name, 0.0, [("u", 1.0)]);
    let save_twice = |comm: &Comm| {
        let (mesh, mut series) = (Mesh::cuboid(comm, Shape::Segment, [2; 3], [1.0; 3])?, begin(comm, "a")?);
        (0..2).try_for_each(|_| series.save(&Output::new(&mesh), 1, 0.1))
    };
    let refusals = [
        (refusal(2, |comm| begin(comm, "a/b")), "plain word"),
        (refusal(2, |comm| begin(comm, "a")?.record(&[row("b")])), "no table `b`"),
        (refusal(2, |comm| begin(comm, "a")?.record(&[Table { values: vec![0.0], ..row("a") }])), "whole rows"),
        (refusal(2, save_twice), "rising numbers"),
    ];
    for (message, cause) in refusals {
        assert!(message.contains(cause), "{message}");
    }
}
