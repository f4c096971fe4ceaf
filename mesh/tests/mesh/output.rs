//! Result files, as other programs read them and as failures leave them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use halogrid_comm::{Comm, Result};
use halogrid_mesh::{Grid, Mesh, Output, Shape};

use crate::{CELL_SHAPES, data, on_ranks, refusal};

/// Adds the fields that `readers.py` expects at the points.
fn with_point_fields<'a>(output: Output<'a>, points: &'a [[f64; 3]]) -> Output<'a> {
    let u: Vec<_> = points.iter().map(|[x, y, z]| x + 2.0 * y + 3.0 * z).collect();
    let flux = "débit <W/m²> & \"t: 0\" ";
    output.point_field("u", 1, u).point_field(flux, 3, points.as_flattened()).residuals(&[1.0, 0.1, 1e-11])
}

/// Writes a mesh, and returns its points, cells and volume.
fn write_mesh(mesh: &Mesh, path: &Path) -> Result<[f64; 3]> {
    let centre = |cell| {
        let points = mesh.cell_points(cell);
        [0, 1, 2].map(|axis| points.iter().map(|x| x[axis]).sum::<f64>() / points.len() as f64)
    };
    let centres: Vec<_> = (0..mesh.cells().layout().owned_len()).flat_map(centre).collect();
    let points = &mesh.points()[..mesh.entities(0).layout().owned_len()];
    with_point_fields(Output::on_mesh(mesh), points).cell_field("centre", 3, centres).write(path)?;
    mesh.summary().map(|summary| [summary.vertices as f64, summary.cells as f64, summary.volume])
}

fn write_grid(grid: &Grid, path: &Path) -> Result<[f64; 3]> {
    let point = |slot| [0, 1, 2].map(|axis| (grid.index(slot)[axis] + 1) as f64 * grid.spacing()[axis]);
    let points: Vec<_> = (0..grid.layout().owned_len()).map(point).collect();
    with_point_fields(Output::on_grid(grid), &points).write(path)?;
    Ok([grid.layout().global_len() as f64, 0.0, 0.0])
}

#[test]
fn h5py_vtk_and_meshio_find_the_right_values() {
    let folder = tempfile::tempdir().unwrap();
    let python = std::env::var_os("HALOGRID_PYTHON").unwrap_or("python3".into());
    let mut readers = Command::new(&python);
    readers.arg(data("../tests/readers.py"));
    for ranks in [1, 3] {
        let mut add = |name: &str, write: &(dyn Fn(&Comm, &Path) -> Result<[f64; 3]> + Sync)| {
            let path = folder.path().join(format!("{name} on {ranks}.h5"));
            let expected = on_ranks(ranks, |comm| write(comm, &path))[0];
            readers.arg(path).arg(ranks.to_string()).args(expected.map(|value| value.to_string()));
        };
        for shape in CELL_SHAPES {
            add(&shape.to_string(), &|comm, path| {
                write_mesh(&Mesh::cuboid(comm, shape, [3, 2, 2], [1.0, 0.7, 0.4])?.refined(1)?, path)
            });
        }
        for name in ["mixed & <été>", "mixed at 12:30", "back\\slash"] {
            add(name, &|comm, path| write_mesh(&Mesh::read(comm, data("hex-prism-v41-binary.msh"))?, path));
        }
        // The last one takes several windows.
        for shape in [[5, 4, 3], [7, 1, 2], [1, 4, 1], [4, 5, 1], [70, 61, 53]] {
            add(&format!("grid {shape:?}"), &|comm, path| write_grid(&Grid::new(comm, shape)?, path));
        }
    }
    let cure = "set HALOGRID_PYTHON to a Python that has h5py, meshio and vtk";
    let run = readers.output().unwrap_or_else(|error| panic!("{python:?}: {error}; {cure}"));
    let log = [run.stdout, run.stderr].concat();
    assert!(run.status.success(), "{}\nif a module is missing, {cure}", String::from_utf8_lossy(&log));
}

#[test]
fn a_failure_leaves_the_earlier_result_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    let cube = |comm: &Comm| Mesh::cuboid(comm, Shape::Hexahedron, [1; 3], [1.0; 3]);
    on_ranks(3, |comm| Output::on_mesh(&cube(comm)?).write(&path));
    let earlier = fs::read(&path).unwrap();

    for (name, values, cause) in [("u", 1, "1 values on rank 1"), ("rank", 1, "name of its own")] {
        let write = |comm: &Comm| Output::on_mesh(&cube(comm)?).cell_field(name, 1, vec![0.0; values]).write(&path);
        let message = refusal(2, write);
        assert!(message.contains(cause), "{message}");
    }
    for bad in [folder.path().join("absent/result.h5"), folder.path().into(), "".into()] {
        assert!(refusal(2, |comm| Output::check_path(comm, &bad)).contains("cannot be written"));
        assert!(refusal(2, |comm| Output::on_mesh(&cube(comm)?).write(&bad)).contains("cannot be written"));
    }
    on_ranks(2, |comm| Output::check_path(comm, &path));
    assert!(fs::read(&path).unwrap() == earlier);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    let plain = folder.path().join("plain");
    fs::write(&plain, "").unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
    assert_eq!(mode(&path), mode(&plain));
}
