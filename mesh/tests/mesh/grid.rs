//! Grids number each point once, and split evenly.

use halogrid_comm::Comm;
use halogrid_mesh::Grid;

use crate::{on_ranks, refusal};

#[test]
fn ids_and_indices_are_inverse() {
    for shape in [[1, 1, 1], [2, 1, 2], [1, 50, 1], [13, 7, 9], [32, 32, 32]] {
        for ranks in [1, 2, 3, 7] {
            on_ranks(ranks, |comm| {
                let grid = Grid::new(comm, shape)?;
                assert_eq!(grid.layout().global_len(), shape.iter().product::<usize>() as u64);
                for (slot, id) in grid.layout().owned().enumerate() {
                    let index = grid.index(slot);
                    assert!((0..3).all(|axis| index[axis] < shape[axis]));
                    assert_eq!(grid.id(index), id);
                }
                Ok(())
            });
        }
    }
}

#[test]
fn one_rank_has_one_lexicographic_brick() {
    let grid = Grid::new(&Comm::alone(), [1024; 3]).unwrap();
    assert_eq!(grid.bricks().count(), 1);
    assert_eq!(grid.id([1, 2, 1023]), 1 + (2 << 10) + (1023 << 20));
    assert_eq!(grid.spacing(), [1.0 / 1025.0; 3]);
}

#[test]
fn parts_are_balanced() {
    for (shape, ranks) in [([250, 300, 190], 7), ([255; 3], 16), ([2048; 3], 12), ([32; 3], 3)] {
        let sizes = on_ranks(ranks, |comm| Ok(Grid::new(comm, shape)?.layout().owned_len()));
        let mean = shape.iter().product::<usize>() as f64 / ranks as f64;
        assert!(sizes.iter().all(|&size| size as f64 <= 1.05 * mean), "{sizes:?}");
    }
}

#[test]
fn empty_and_oversized_grids_are_refused() {
    assert!(refusal(2, |comm| Grid::new(comm, [4, 0, 4])).contains("empty"));
    assert!(refusal(2, |comm| Grid::new(comm, [1 << 22; 3])).contains("limit"));
}
