//! Reading the unknowns of a field in H1 back, on other ranks than those that saved them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use halogrid_comm::{Result, ensure_input};
use halogrid_io::result::ResultFile;
use halogrid_mesh::{Mesh, hash_points, mix};
use rayon::prelude::*;

use crate::element::Family;
use crate::{Field, Space};

/// The entries of a saved field that all ranks hold at a time.
const WINDOW: usize = 1 << 20;

/// A number for each owned unknown that is the same on any ranks: the sum of hashes of its
/// places in the cells around it.
pub(super) fn keys(space: &Space) -> Vec<u64> {
    let keys = Vec::from_iter(space.layout().owned().map(|_| AtomicU64::new(0)));
    cell_keys(space.mesh()).into_par_iter().enumerate().for_each(|(cell, key)| {
        let dofs = space.cell(cell);
        for (dof, &slot) in dofs.slots.iter().enumerate() {
            if let Some(sum) = keys.get(slot as usize) {
                sum.fetch_add(mix(key, dofs.node_of(dof) as u64), Relaxed);
            }
        }
    });
    keys.into_iter().map(AtomicU64::into_inner).collect()
}

/// Reads a field that was saved on a [restorable](super::Lattice::restorable) lattice. Also tells
/// whether the file has its unknowns in the present order.
pub fn restore(space: &Space, path: &Path, name: &str) -> Result<(Field, bool)> {
    let (comm, layout) = (space.comm(), space.layout());
    ensure_input!(
        space.family() == Family::H1,
        "`{name}` cannot be restored in {}; give a space in H1",
        space.family()
    );
    comm.together(|| {
        let file = comm.on_root(|| ResultFile::open(path)).transpose()?;
        let on_root = || file.as_ref().expect("rank 0 has opened it");
        let (count, ranks) = comm.broadcast(|| Ok((on_root().dimensions("mesh/keys")?, on_root().ranks()?)))?;
        let mut wanted: HashMap<u64, usize> = keys(space).into_iter().zip(0..).collect();
        let (mut values, mut missing) = (vec![0.0; layout.owned_len()], layout.owned_len());
        let (count, mut is_same_order) = (count.into_iter().product::<usize>(), ranks == comm.size());
        for start in (0..count).step_by(WINDOW) {
            let (keys, saved): (Vec<u64>, Vec<f64>) = comm.broadcast(|| {
                let (file, range) = (on_root(), start..count.min(start + WINDOW));
                let field = file.find("unknowns", name).or_else(|| file.find("point_fields", name));
                let field = field.ok_or_else(|| file.damaged(name, "it is missing"))?;
                Ok((file.window("mesh/keys", range.clone())?, file.window(&field, range)?))
            })?;
            for ((key, value), id) in keys.iter().zip(saved).zip(start as u64..) {
                if let Some(slot) = wanted.remove(key) {
                    (values[slot], missing) = (value, missing - 1);
                    is_same_order &= id == layout.owned().start + slot as u64;
                }
            }
        }
        ensure_input!(
            missing == 0 && count as u64 == layout.global_len(),
            "{} was computed on another mesh; give the same mesh file as then",
            path.display()
        );
        Ok((Field::new(space, values)?, comm.all_reduce(is_same_order, |a, b| a && b)?))
    })
}

/// For each local cell, a hash of its vertices in the file, or of its parent and its place there.
fn cell_keys(mesh: &Mesh) -> Vec<u64> {
    let parents = mesh.coarser().map(cell_keys);
    let key = |cell| match (&parents, mesh.parent(cell)) {
        (Some(keys), (parent, vertices)) => hash_points(keys[parent as usize], vertices),
        (None, _) => hash_points(0, &mesh.cell_points(cell)),
    };
    (0..mesh.cells().slots()).into_par_iter().map(key).collect()
}
