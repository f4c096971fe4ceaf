use std::fs;
use std::path::Path;

use halogrid::{Comm, Glvis, Mesh, MeshBuilder, Point, Result, Shape, Space, Touching};

use crate::common::in_checkout;
use crate::{on_ranks, refusal};

fn names(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().map(|e| e.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

#[test]
fn unknowns_have_mfems_places_and_signs() -> Result<()> {
    // Σ vᵢ sin i over the values that MFEM 4.8 gives these fields on its reference cells, in H1 of
    // degree 4, in vectors of L2 of degree 4, in RT of degree 3, and in L2 of degree 3.
    let sums = [
        (Shape::Triangle, [6.09306062, -3.04760965, 4.98347243, 2.46462667]),
        (Shape::Quadrilateral, [-7.00881056, -4.89341324, -8.68206843, 4.03920212]),
        (Shape::Tetrahedron, [0.27824617, -8.13433171, 24.50689978, 2.87283689]),
        (Shape::Hexahedron, [0.12450918, -20.36769012, -49.38035233, 4.00321033]),
        (Shape::Prism, [-17.75547652, -17.28189867, 18.07275494, 11.64974743]),
        (Shape::Pyramid, [-3.13869469, -8.74468789, 17.27753797, 3.05823443]),
    ];
    let scalar = |[x, y, z]: Point| 1.0 + x + 3.0 * y + 7.0 * z;
    let vector = |x| [1.0, 2.0, 3.0].map(|factor| factor * scalar(x));
    let folder = tempfile::tempdir().unwrap();
    for (shape, sums) in sums {
        let corners = Vec::from_iter(0..shape.vertices().len());
        let cell = Mesh::from_cells(&Comm::alone(), shape.vertices(), [(shape, corners)])?;
        let fields = [
            Space::h1(&cell, 4)?.interpolate(scalar)?,
            Space::hcurl(&cell, 4)?.interpolate(vector)?,
            Space::hdiv(&cell, 4)?.interpolate(vector)?,
            Space::l2(&cell, 4)?.interpolate(scalar)?,
        ];
        for (field, expected) in fields.iter().zip(sums) {
            Glvis::new(field)?.write(&folder)?;
            let text = fs::read_to_string(folder.path().join("sol.000000")).unwrap();
            let values = text.split_once("\n\n").unwrap().1.split_whitespace().map(|word| word.parse::<f64>().unwrap());
            let sum: f64 = values.zip(1..).map(|(value, i)| value * f64::from(i).sin()).sum();
            assert!((sum - expected).abs() < 1e-6, "{shape}, {:?}: {sum} is not {expected}", field.space());
        }
    }
    Ok(())
}

#[test]
fn the_pieces_of_a_mesh_read_back_as_the_same_cells() {
    let moment = |mesh: &Mesh| Space::l2(mesh, 1)?.interpolate(0.0)?.l2_error(|[x, y, z]: Point| 1.0 + x * y - z);
    for name in [
        "hex-prism-v41-binary.msh",
        "ball-tet10-v41-ascii.msh",
        "curved/channel-v41-ascii.msh",
        "curved/sphere-p4-v41-binary.msh",
        "curved/hanging.mesh",
        "curved/quarter-ring.mesh",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (cells, whole) = on_ranks(2, |comm| {
            let mesh = Mesh::read(comm, in_checkout("data").join(name))?.refined(1)?;
            Glvis::new(&Space::hdiv(&mesh, 1)?.interpolate(0.0)?)?.write(&folder)?;
            Ok((mesh.cell_count(), moment(&mesh)?))
        });
        assert_eq!(names(folder.path()), ["mesh.000000", "mesh.000001", "sol.000000", "sol.000001"]);
        // A piece does not declare its hanging nodes.
        let read = |name| MeshBuilder::new().touching(Touching::Apart).read(&Comm::alone(), folder.path().join(name));
        let [a, b] = ["mesh.000000", "mesh.000001"].map(|name| read(name).unwrap());
        assert_eq!(a.cell_count() + b.cell_count(), cells, "{name}");
        let pieces = moment(&a).unwrap().hypot(moment(&b).unwrap());
        assert!((pieces / whole - 1.0).abs() < 1e-6, "{name}: {pieces} is not {whole}");
    }
}

#[test]
fn no_file_appears_unless_all_can() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sol.000001")).unwrap();
    assert!(Glvis::admit(&mut halogrid::io::Guard::default(), folder.path(), 2).is_err());
    let message = refusal(2, |comm| {
        let mesh = Mesh::cuboid(comm, Shape::Segment, [4, 1, 1], [1.0; 3])?;
        Glvis::new(&Space::h1(&mesh, 2)?.interpolate(1.0)?)?.write(&folder)
    });
    assert!(message.contains("sol.000001 cannot be written"), "{message}");
    assert_eq!(names(folder.path()), ["sol.000001"]);
}
