//! Vectors and tensors that were given by their components.

use std::process::Command;

use halogrid::{Comm, Field, Launch, Mesh, Output, Point, Result, Shape, Space};

use super::{Folder, assert_near};
use crate::common::in_checkout;

/// Component `k` of each field.
fn linear(k: usize, [x, y, z]: Point) -> f64 {
    (k + 1) as f64 * (1.0 + x) - 2.0 * y + (k * k) as f64 * z
}

/// Writes `u` and `strain` in H1 of the orders 2 and 1, `stress` and `v` in L2, and `flux` in H(div).
fn write(folder: &Folder, name: &str, ranks: usize, mesh: impl Fn(&Comm) -> Result<Mesh> + Sync) {
    let write = |comm: &Comm| {
        let mesh = mesh(comm)?;
        let components = |space: Space, count: usize| -> Result<Vec<Field>> {
            (0..count).map(|k| space.interpolate(|point: Point| linear(k, point))).collect()
        };
        let n = mesh.dimension();
        let fields = [
            ("u", components(Space::h1(&mesh, 2)?, n)?),
            ("strain", components(Space::h1(&mesh, 1)?, n * n)?),
            ("stress", components(Space::l2(&mesh, 2)?, n * n)?),
            ("v", components(Space::l2(&mesh, 2)?, n)?),
            ("flux", vec![Space::hdiv(&mesh, 1)?.interpolate([1.0, 2.0, 0.0])?]),
        ];
        fields.iter().fold(Output::new(&mesh), |all, (name, own)| all.components(name, own)).write(folder.path(name))
    };
    Launch::new().ranks(ranks).run(write).unwrap();
}

/// The plate `plate.h5` on three ranks, and the cube of prisms `cube.h5` on one.
fn plate_and_cube() -> Folder {
    let folder = Folder::new();
    write(&folder, "plate.h5", 3, |comm| Mesh::cuboid(comm, Shape::Triangle, [3, 2, 1], [1.0; 3]));
    write(&folder, "cube.h5", 1, |comm| Mesh::cuboid(comm, Shape::Prism, [2, 1, 1], [1.0; 3]));
    folder
}

#[test]
fn values_integrals_and_differences_have_all_components() {
    let folder = plate_and_cube();
    let at = [0.3, 0.4, 0.0];
    let [a, b, c, d] = [0, 1, 2, 3].map(|k| linear(k, at));
    let (vector, tensor) = ([a, b, 0.0], [a, b, 0.0, c, d, 0.0, 0.0, 0.0, 0.0]);
    let expected = [&at[..], &vector, &tensor, &tensor, &vector, &[1.0, 2.0, 0.0]].concat();
    assert_near(&folder.table("plate.h5 values --at 0.3,0.4")[0], &expected);
    assert!(folder.read("table.csv").starts_with("x,y,z,u.x,u.y,u.z,strain.xx,strain.xy,strain.xz,strain.yx,"));

    let at = [0.3, 0.4, 0.8];
    let found = folder.table("cube.h5 values --at 0.3,0.4,0.8 --field stress.yx --field strain.zy --field v.z");
    assert_near(&found[0][3..], &[3, 7, 2].map(|k| linear(k, at)));

    // Each column has a row for the material and one for the whole: volume, integral, mean, norm and extremes.
    for field in ["stress", "strain"] {
        let rows = folder.table(&format!("cube.h5 integrals --field {field}"));
        assert_eq!(rows.len(), 20);
        let mut squares = 0.0;
        for (k, row) in rows.iter().skip(1).step_by(2).take(9).enumerate() {
            let expected = [[0.5; 3], [0.0, 1.0, 0.0], [1.0, 0.0, 1.0]].map(|point| linear(k, point));
            assert_near(&[row[1], row[4], row[5]], &expected);
            squares += row[3] * row[3];
        }
        assert_near(&[rows[19][3]], &[squares.sqrt()]);
    }

    write(&folder, "other.h5", 1, |comm| Mesh::cuboid(comm, Shape::Quadrilateral, [2; 3], [1.0; 3]));
    let differences = folder.table("plate.h5 diff other.h5");
    assert!(differences.len() == 5 && differences.iter().flatten().all(|gap| *gap < 1e-12), "{differences:?}");
    // In the plane z = 0 the cube's tensor has the components 0 to 8, and the plate's has 0 to 3 in other places.
    assert_near(&folder.table("plate.h5 diff cube.h5 --field stress.yx")[0][..1], &[(7.0f64 / 3.0).sqrt()]);

    assert!(folder.run("halogrid post plate.h5 --field strain.yy").contains("strain.yy  2 to 8"));
    folder.run("halogrid post plate.h5 line --from 0,0 --to 1,1 --points 3 --field stress -o line.png");
    for (field, cause) in [("u.xy", "choose among `u.x`, `u.y`, `u.z`"), ("stress.x", "among `stress.xx`, `stress.xy`")]
    {
        let (status, text) = folder.attempt(&format!("halogrid post plate.h5 slice --field {field}"));
        assert!(status == Some(2) && text.contains(cause), "{text}");
    }
}

#[test]
fn a_periodic_mesh_keeps_its_tensors_exactly() {
    let folder = Folder::new();
    let read = |comm: &Comm| Mesh::read(comm, in_checkout("data/curved/channel-v41-ascii.msh"));
    let wave = |k: usize, point: Point| linear(k, point).sin();
    let write = |comm: &Comm| {
        let mesh = read(comm)?;
        let cell = comm.broadcast(|| Ok(mesh.place(0, &[[0.2, 0.3, 0.0]]).next().unwrap()))?;
        let mut fields = Vec::new();
        for space in [Space::h1(&mesh, 1)?, Space::l2(&mesh, 2)?] {
            fields
                .extend((0..9).map(|k| space.interpolate(|point: Point| wave(k, point))).collect::<Result<Vec<_>>>()?);
        }
        Output::new(&mesh).components("a", &fields[..9]).components("b", &fields[9..]).write(folder.path("a.h5"))?;
        Ok((cell, fields.iter().map(|field| field.at(&[cell])).collect::<Result<Vec<_>>>()?.concat()))
    };
    let ([x, y, z], expected) = Launch::new().ranks(3).run(write).unwrap().remove(0);
    assert_near(&folder.table(&format!("a.h5 values --at={x},{y},{z}"))[0][3..], &expected);
}

#[test]
fn vtk_and_meshio_find_vectors_and_tensors() {
    let folder = plate_and_cube();
    for line in ["plate.h5 export", "cube.h5 export", "plate.h5 export --field stress --field v.y -o pieces.csv"] {
        folder.run(&format!("halogrid post {line}"));
    }
    let mut reader = Command::new(std::env::var_os("HALOGRID_PYTHON").unwrap_or("python3".into()));
    let output = reader.arg("-B").arg(in_checkout("tests/tensors.py")).current_dir(&folder.0).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
