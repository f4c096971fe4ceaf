//! Hashes by which a resumed run knows its mesh again.

use halogrid_cell::Groups;
use halogrid_comm::Result;
use rayon::prelude::*;

use crate::Mesh;
use crate::groups::cell_label;

/// A point of every reference cell whose image moves with any node of a curved cell.
const INNER_POINT: [f64; 3] = [0.21, 0.17, 0.13];

/// A step of SplitMix64. It must not change, as stored series hold its results.
pub fn mix(key: u64, word: u64) -> u64 {
    let x = (key ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Mixes the bits of all coordinates into `key`.
pub fn hash_points(key: u64, points: &[[f64; 3]]) -> u64 {
    points.as_flattened().iter().fold(key, |key, x| mix(key, x.to_bits()))
}

impl Mesh {
    /// What the [digests](Mesh::digests) stand for.
    pub const DIGESTED: [&str; 3] = ["cells", "regions", "boundaries"];

    /// Hashes of the unrefined mesh: of its cells' shapes, of its regions and of its boundaries, with their names.
    /// They are sums, and so depend neither on the order of the cells nor on the ranks. Collective.
    pub fn digests(&self) -> Result<[u64; 3]> {
        self.comm().broadcast(|| {
            let (mesh, file) = (self.whole(), self.unrefined());
            let cells: Vec<u64> = (0..mesh.cells().slots()).into_par_iter().map(|cell| hash_cell(mesh, cell)).collect();
            let regions = cells.par_iter().enumerate();
            let regions =
                regions.map(|(cell, &key)| hash_tags(key, &mesh.unrefined().cell_groups, cell_label(mesh, cell)));
            let boundaries = mesh.owned_sides().par_iter().filter_map(|side| {
                let key = mix(cells[side.cell as usize], side.facet.into());
                Some(hash_tags(key, &mesh.unrefined().facet_groups, side.label?))
            });
            Ok([
                sum(cells.par_iter().copied()),
                mix(sum(regions), hash_names(&file.cell_groups)),
                mix(sum(boundaries), hash_names(&file.facet_groups)),
            ])
        })
    }
}

fn sum(hashes: impl ParallelIterator<Item = u64>) -> u64 {
    hashes.reduce(|| 0, u64::wrapping_add)
}

fn hash_cell(mesh: &Mesh, cell: usize) -> u64 {
    let corners = hash_points(0, &mesh.cell_points(cell));
    if mesh.curve(cell).is_none() {
        return corners;
    }
    let mut inner = INNER_POINT;
    inner[mesh.dimension()..].fill(0.0);
    hash_points(corners, &[mesh.geometry(cell).map(inner).0])
}

fn hash_tags(key: u64, groups: &Groups, label: u32) -> u64 {
    groups.tags[label as usize].iter().fold(key, |key, &tag| mix(key, tag as u64))
}

fn hash_names(groups: &Groups) -> u64 {
    groups.names.iter().fold(0, |key, (name, tags)| {
        let named = name.bytes().fold(mix(key, name.len() as u64), |key, byte| mix(key, byte.into()));
        tags.iter().fold(named, |key, &tag| mix(key, tag as u64))
    })
}
