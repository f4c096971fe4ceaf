//! Vectors and tensors in results, and series of any fields.

use halogrid::io::{ResultFile, Series};
use halogrid::{Comm, Field, Mesh, Output, Point, Result, Shape, Space};

use crate::common::in_checkout;
use crate::{MakeMesh, on_ranks, refusal};

/// Component `k` of a linear field.
fn linear(k: usize, [x, y, z]: Point) -> f64 {
    (k + 1) as f64 * (1.0 + x) - 2.0 * y + (k * k) as f64 * z
}

fn components(space: &Space, count: usize, of: impl Fn(usize, Point) -> f64 + Send + Sync) -> Result<Vec<Field>> {
    (0..count).map(|k| space.interpolate(|point: Point| of(k, point))).collect()
}

#[test]
fn vectors_and_tensors_are_padded_to_three_dimensions() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.h5");
    for ranks in [1, 3] {
        on_ranks(ranks, |comm| {
            let mesh = Mesh::cuboid(comm, Shape::Triangle, [3, 2, 1], [1.0; 3])?;
            let u = components(&Space::h1(&mesh, 2)?, 2, linear)?;
            let strain = components(&Space::h1(&mesh, 1)?, 4, linear)?;
            let stress = components(&Space::l2(&mesh, 2)?, 4, linear)?;
            Output::new(&mesh)
                .components("u", &u)
                .components("strain", &strain)
                .components("stress", &stress)
                .write(&path)
        });
        let file = ResultFile::open(&path).unwrap();
        let points = file.read::<f64>("mesh/points").unwrap().as_chunks::<3>().0.to_vec();
        let centre = |corners: &[usize]| [0, 1, 2].map(|axis| corners.iter().map(|&k| points[k][axis] / 3.0).sum());
        let centres = Vec::from_iter(file.read("mesh/cells").unwrap().chunks(3).map(centre));
        let tensor = [Some(0), Some(1), None, Some(2), Some(3), None, None, None, None];
        for (dataset, places, columns) in [
            ("point_fields/u", &points, &tensor[..3]),
            ("point_fields/strain", &points, &tensor[..]),
            ("cell_fields/stress", &centres, &tensor[..]),
        ] {
            assert_eq!(file.dimensions(dataset).unwrap(), [places.len(), columns.len()]);
            let expected = places.iter().flat_map(|&at| columns.iter().map(move |k| k.map_or(0.0, |k| linear(k, at))));
            let stored = file.read::<f64>(dataset).unwrap();
            assert!(expected.zip(stored).all(|(expected, stored)| (expected - stored).abs() < 1e-13), "{dataset}");
        }
    }
}

#[test]
fn components_share_one_scalar_space() {
    let folder = tempfile::tempdir().unwrap();
    for (case, cause) in ["has 0 components", "has 5 components", "one space", "vectors in H(div)"].iter().enumerate() {
        let message = refusal(3, |comm| {
            let mesh = Mesh::cuboid(comm, Shape::Triangle, [2; 3], [1.0; 3])?;
            let [a, b] = [Space::h1(&mesh, 1)?.interpolate(1.0)?, Space::l2(&mesh, 1)?.interpolate(1.0)?];
            let flux = Space::hdiv(&mesh, 1)?.interpolate([1.0; 3])?;
            let given = [vec![], vec![a.clone(); 5], vec![a, b], vec![flux; 2]];
            Output::new(&mesh).components("u", &given[case]).write(folder.path().join("u.h5"))
        });
        assert!(message.contains(cause), "{message}");
    }
}

/// Named fields of all families, which lie in no space exactly.
fn state(mesh: &Mesh, time: f64) -> Result<Vec<(&'static str, Vec<Field>)>> {
    let wave = move |k: usize, point: Point| (linear(k, point) + time).sin();
    let vector = move |point: Point| [0, 1, 2].map(|k| wave(k, point));
    let dimension = mesh.dimension();
    Ok(vec![
        ("E", vec![Space::hcurl(mesh, 2)?.interpolate(vector)?]),
        ("p", components(&Space::h1(mesh, 1)?, 1, wave)?),
        ("u", components(&Space::h1(mesh, 2)?, dimension, wave)?),
        ("strain", components(&Space::h1(mesh, 1)?, 4, wave)?),
        ("q", vec![Space::hdiv(mesh, 1)?.interpolate(vector)?]),
        ("stress", components(&Space::l2(mesh, 2)?, dimension * dimension, wave)?),
    ])
}

/// A number that tells fields apart, and does not depend on the ranks.
fn moment(field: &Field) -> Result<f64> {
    match field.space().components() {
        1 => field.l2_error(|point: Point| linear(1, point)),
        _ => field.l2_error(|point: Point| [0, 1, 2].map(|k| linear(k, point))),
    }
}

#[test]
fn fields_of_all_families_are_resumed_on_other_ranks() {
    let curved = |name| in_checkout("data/curved").join(name);
    let meshes: [MakeMesh; 4] = [
        &|comm| Mesh::cuboid(comm, Shape::Tetrahedron, [2, 1, 1], [1.0; 3])?.with_shuffled_vertices(3),
        &|comm| Mesh::cuboid(comm, Shape::Pyramid, [1; 3], [1.0; 3])?.refined_where(|[x, _, _]| x < 0.3),
        &|comm| Mesh::read(comm, curved("hanging.mesh"))?.refined(1),
        &|comm| Mesh::read(comm, curved("channel-v41-ascii.msh")),
    ];
    for (case, mesh) in meshes.iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let mut saved = Vec::<f64>::new();
        for (step, ranks) in (0..).zip([3, 1, 3]) {
            saved = on_ranks(ranks, |comm| {
                let mesh = mesh(comm)?;
                let fields = state(&mesh, step as f64)?;
                let mut series = Series::begin(comm, folder.path().join("series.h5"), &[])?;
                if step > 0 {
                    let asked = Vec::from_iter(fields.iter().map(|(name, own)| (*name, own[0].space(), own.len())));
                    let restored = series.resume_fields(&asked, &[])?.concat();
                    assert_eq!(restored.len(), saved.len());
                    for (index, (field, saved)) in restored.iter().zip(&saved).enumerate() {
                        assert!((moment(field)? - saved).abs() < 1e-12 * saved, "mesh {case}, component {index}");
                    }
                }
                let other = Space::l2(&mesh, 1)?.interpolate(1.0)?;
                let output = Output::new(&mesh).field("other", &other);
                let output = fields.iter().fold(output, |output, (name, own)| output.components(name, own));
                series.save(&output, step, step as f64)?;
                series.finish()?;
                fields.iter().flat_map(|(_, own)| own).map(moment).collect()
            });
        }
    }
}

#[test]
fn a_field_is_resumed_only_as_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("series.h5");
    let square = |comm: &Comm, side| Mesh::cuboid(comm, Shape::Triangle, [2; 3], [side; 3]);
    on_ranks(1, |comm| {
        let (mesh, mut series) = (square(comm, 1.0)?, Series::begin(comm, &path, &[])?);
        let fields = state(&mesh, 0.0)?;
        series.save(&fields.iter().fold(Output::new(&mesh), |all, (name, own)| all.components(name, own)), 1, 1.0)?;
        series.finish()
    });
    type Family = fn(&Mesh, usize) -> Result<Space>;
    let cases: [(_, Family, _, _, _, _); 8] = [
        ("v", Space::h1, 2, 2, 1.0, "has no field `v`"),
        ("u", Space::h1, 2, 3, 1.0, "with 2 components, not with 3"),
        ("u", Space::h1, 1, 2, 1.0, "another order"),
        ("p", Space::h1, 2, 1, 1.0, "another order"),
        ("p", Space::l2, 1, 1, 1.0, "in H1, not in L2 of order 1"),
        ("E", Space::hcurl, 1, 1, 1.0, "in H(curl) of order 2, not in H(curl) of order 1"),
        ("E", Space::hcurl, 2, 1, 2.0, "another mesh"),
        ("u", Space::h1, 2, 2, 2.0, "another mesh"),
    ];
    for (name, family, order, count, side, cause) in cases {
        let message = refusal(3, |comm| {
            let space = family(&square(comm, side)?, order)?;
            Series::<Mesh>::begin(comm, &path, &[])?.resume_fields(&[(name, &space, count)], &[])
        });
        assert!(message.contains(cause), "{message}");
    }
}
