//! Result files, as other programs read them and as failures leave them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use halogrid::{Comm, Grid, Mesh, Output, Result, Shape, check_output_path};
use halogrid_discretization::result::Lattice;
use halogrid_io::result::{Centre, FieldData, GridPoints, Metadata, ResultData, Tessellation, Topology};

use crate::common::in_checkout;
use crate::{on_ranks, refusal};

const CELL_SHAPES: [Shape; 6] =
    [Shape::Triangle, Shape::Quadrilateral, Shape::Tetrahedron, Shape::Hexahedron, Shape::Prism, Shape::Pyramid];

/// A result with the fields that `readers.py` expects at the points.
fn with_point_fields<'a>(topology: Topology<'a>, points: &'a [[f64; 3]]) -> ResultData<'a> {
    let u: Vec<_> = points.iter().map(|[x, y, z]| x + 2.0 * y + 3.0 * z).collect();
    let flux = "débit <W/m²> & \"t: 0\" ";
    let fields =
        vec![FieldData::new("u", Centre::Point, 1, u), FieldData::new(flux, Centre::Point, 3, points.as_flattened())];
    ResultData { topology, fields, metadata: Metadata { residuals: &[1.0, 0.1, 1e-11], ..Metadata::default() } }
}

/// Writes a mesh, and returns its points, cells and volume.
fn write_mesh(mesh: &Mesh, path: &Path) -> Result<[f64; 3]> {
    let centre = |cell| {
        let points = mesh.cell_points(cell);
        [0, 1, 2].map(|axis| points.iter().map(|x| x[axis]).sum::<f64>() / points.len() as f64)
    };
    let centres: Vec<_> = (0..mesh.cells().layout().owned_len()).flat_map(centre).collect();
    let lattice = Lattice::new(mesh, &[])?;
    let points = Vec::from_iter((0..lattice.point_layout().owned_len()).map(|point| lattice.point(point)));
    let mut result = with_point_fields(Topology::Cells(&lattice), &points);
    result.fields.push(FieldData::new("centre", Centre::Cell, 3, centres));
    result.write(path)?;
    mesh.summary().map(|summary| [summary.vertices as f64, summary.cells as f64, summary.volume])
}

fn write_grid(grid: &Grid, path: &Path) -> Result<[f64; 3]> {
    let point = |slot| [0, 1, 2].map(|axis| (grid.index(slot)[axis] + 1) as f64 * grid.spacing()[axis]);
    let points: Vec<_> = (0..grid.layout().owned_len()).map(point).collect();
    let (shape, spacing, layout, rows) = (grid.shape(), grid.spacing(), grid.layout().clone(), grid.clone());
    let topology = GridPoints { shape, spacing, layout, row_from: Box::new(move |index| rows.row_from(index)) };
    with_point_fields(Topology::Grid(&topology), &points).write(path)?;
    Ok([grid.layout().global_len() as f64, 0.0, 0.0])
}

#[test]
fn h5py_vtk_and_meshio_find_the_right_values() {
    let folder = tempfile::tempdir().unwrap();
    let python = std::env::var_os("HALOGRID_PYTHON").unwrap_or("python3".into());
    let mut readers = Command::new(&python);
    readers.arg(in_checkout("tests/readers.py"));
    for ranks in [1, 3] {
        let mut add = |name: &str, write: &(dyn Fn(&Comm, &Path) -> Result<[f64; 3]> + Sync)| {
            let path = folder.path().join(format!("{name} on {ranks}.h5"));
            let expected = on_ranks(ranks, |comm| write(comm, &path));
            readers.arg(path).arg(ranks.to_string()).args(expected.map(|value| value.to_string()));
        };
        for shape in CELL_SHAPES {
            add(&shape.to_string(), &|comm, path| {
                write_mesh(&Mesh::cuboid(comm, shape, [3, 2, 2], [1.0, 0.7, 0.4])?.refined(1)?, path)
            });
        }
        for name in ["mixed & <été>", "mixed at 12:30", "back\\slash"] {
            add(name, &|comm, path| write_mesh(&Mesh::read(comm, in_checkout("data/hex-prism-v41-binary.msh"))?, path));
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
    on_ranks(3, |comm| Output::new(&cube(comm)?).write(&path));
    let earlier = fs::read(&path).unwrap();

    for (name, values, cause) in [("u", 1, "1 values on rank 1"), ("rank", 1, "name of its own")] {
        let message = refusal(2, |comm| {
            let (lattice, fields) =
                (Lattice::new(&cube(comm)?, &[])?, vec![FieldData::new(name, Centre::Cell, 1, vec![0.0; values])]);
            ResultData { topology: Topology::Cells(&lattice), fields, metadata: Metadata::default() }.write(&path)
        });
        assert!(message.contains(cause), "{message}");
    }
    for bad in [folder.path().join("absent/result.h5"), folder.path().into(), "".into()] {
        assert!(refusal(2, |comm| check_output_path(comm, &bad)).contains("cannot be written"));
        assert!(refusal(2, |comm| Output::new(&cube(comm)?).write(&bad)).contains("cannot be written"));
    }
    on_ranks(2, |comm| check_output_path(comm, &path));
    assert!(fs::read(&path).unwrap() == earlier);
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);

    let plain = folder.path().join("plain");
    fs::write(&plain, "").unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
    assert_eq!(mode(&path), mode(&plain));
}
