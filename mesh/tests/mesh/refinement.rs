//! What refinement keeps, how it cuts tetrahedra, and how it balances.

use halogrid_comm::Comm;
use halogrid_mesh::{Mesh, Shape};
use nalgebra::{Matrix3, Vector3};
use rayon::prelude::*;

use crate::{assert_close, data, on_ranks, refusal, samples};

#[test]
fn refinement_keeps_the_measure_of_every_group() {
    on_ranks(3, |comm| {
        for mesh in samples(comm)? {
            let (coarse, fine) = (mesh.summary()?, mesh.with_shuffled_vertices(1)?.refined(2)?.summary()?);
            assert_close(fine.volume, coarse.volume);
            let d = mesh.dimension();
            assert_eq!(fine.boundary_faces, coarse.boundary_faces << (2 * (d - 1)));
            for (fine, coarse, d) in [(fine.regions, coarse.regions, d), (fine.boundaries, coarse.boundaries, d - 1)] {
                assert_eq!(fine.len(), coarse.len());
                for (fine, coarse) in fine.iter().zip(&coarse) {
                    assert_eq!(
                        fine.count,
                        coarse.count * if d == 3 && mesh.has_pyramids() { 92 } else { 1 << (2 * d) }
                    );
                    assert_close(fine.measure, coarse.measure);
                }
            }
        }
        Ok(())
    });
}

#[test]
fn seven_cells_end_up_balanced_with_mfems_number_of_faces() {
    on_ranks(4, |comm| {
        let mesh = Mesh::read(comm, data("fichera.mesh"))?.refined(4)?;
        assert_eq!(mesh.entities(2).layout().global_len(), 89088);
        let largest = comm.all_reduce(mesh.cells().layout().owned_len() as u64, u64::max)?;
        let partition = mesh.summary_in_parts(4)?.partition.unwrap();
        assert_eq!(partition.largest, largest);
        assert!(partition.balance < 1.02, "{partition:?}");

        let mut seen = vec![0; mesh.entities(2).slots()];
        let owned = 0..mesh.cells().layout().owned_len();
        owned.flat_map(|cell| mesh.cell_entities(cell, 2)).for_each(|&face| seen[face as usize] += 1);
        let exposed = comm.sum(seen.iter().filter(|&&cells| cells == 1).count() as f64)?;
        assert_eq!(exposed as u64, 24 * 256 + 2 * partition.cut);
        Ok(())
    });
}

#[test]
fn a_tetrahedron_is_cut_along_the_diagonal_with_the_best_worst_child() {
    let edges = |p: [Vector3<f64>; 4]| Matrix3::from_columns(&[p[1] - p[0], p[2] - p[0], p[3] - p[0]]);
    let regular = edges([[0., 0., 0.], [1., 1., 0.], [1., 0., 1.], [0., 1., 1.]].map(Vector3::from));
    let condition = |child| {
        let values = (edges(child) * regular.try_inverse().unwrap()).singular_values();
        values.max() / values.min()
    };
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..100 {
        let points = [(); 4].map(|()| [(); 3].map(|()| random.f64()));
        let middle = |a: usize, b: usize| (Vector3::from(points[a]) + Vector3::from(points[b])) / 2.0;
        let worst_around = |[a, b, c, d]: [usize; 4]| {
            let ring = [middle(a, c), middle(a, d), middle(b, d), middle(b, c)];
            let child = |i: usize| [middle(a, b), middle(c, d), ring[i], ring[(i + 1) % 4]];
            (0..4).map(|i| condition(child(i))).fold(0.0, f64::max)
        };
        let best = [[0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2]].map(worst_around).into_iter().fold(f64::MAX, f64::min);

        let mesh = Mesh::from_cells(&Comm::alone(), &points, [(Shape::Tetrahedron, [0, 1, 2, 3])]);
        let mesh = mesh.unwrap().refined(1).unwrap();
        let inner = (4..8).map(|cell| condition([0, 1, 2, 3].map(|i| mesh.cell_points(cell)[i].into())));
        assert!((inner.fold(0.0, f64::max) / best - 1.0).abs() < 1e-6);
    }
}

#[test]
fn entities_of_a_cell_are_near_in_number() {
    let mesh = Mesh::read(&Comm::alone(), data("block-tunnel-v41-ascii.msh")).unwrap().refined(2).unwrap();
    for d in 0..3 {
        // The first use of the edges and faces is inside a parallel loop, as in assembly.
        let spread = |cell| {
            let slots = mesh.cell_entities(cell, d).iter();
            slots.clone().max().unwrap() - slots.min().unwrap()
        };
        let mut spreads: Vec<_> = (0..mesh.cells().slots()).into_par_iter().map(spread).collect();
        spreads.sort_unstable();
        let median = spreads[spreads.len() / 2];
        assert!((median as usize) < mesh.entities(d).slots() / 200, "{median} in dimension {d}");
    }
}

#[test]
fn a_refinement_that_cannot_fit_is_refused() {
    for times in [10, 64, usize::MAX] {
        let message = refusal(2, |comm| Mesh::read(comm, data("fichera.mesh"))?.refined(times));
        assert!(message.contains("refine less, or use more ranks"), "{message}");
    }
}
