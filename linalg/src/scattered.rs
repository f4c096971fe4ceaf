//! Aggregates that span ranks, for a level whose rows are scattered over them.
//!
//! Aggregates within a rank need no messages, and are as good as any if a rank holds a compact part of the graph. If
//! its rows were dealt out like cards, they find few neighbours there and coarsening stalls. Then the steps of
//! [`AggregationOps`](crate::aggregation::AggregationOps) are taken on the whole graph, with a halo exchange before
//! each. They run on the host, through which such rows pass in any case. An aggregate belongs to the rank of its root.

use bytemuck::Pod;
use halogrid_comm::{Halo, Layout, Result};
use rayon::prelude::*;

use crate::Matrix;
use crate::aggregation::{Aggregates, NONE, Roots, STRENGTH};
use crate::backend::prelude::*;
use crate::backend::{Buffer, Device, scramble};
use crate::matrix::slot_in;

/// The share of a level's rows that may lie in thin pieces. A symmetric matrix only coarsens more slowly there, and the
/// next level makes up for it. With convection, the stunted aggregates spoil the coarse matrix.
const MOST_THIN_SYMMETRIC: f64 = 0.2;
const MOST_THIN_NONSYMMETRIC: f64 = 0.02;
/// About so many of a rank's rows are looked at.
const SAMPLE_ROWS: usize = 512;
/// The label of a node in no aggregate.
const UNLABELLED: u64 = u64::MAX;

/// Whether aggregates must span ranks, since too many rows lie in pieces that are too thin to hold one. Those are the
/// border rows that have no interior row among their neighbours in other nodes of `block` rows. Collective.
pub(crate) fn is_scattered(a: &Matrix, block: usize, is_symmetric: bool) -> Result<bool> {
    if a.comm().size() == 1 {
        return Ok(false);
    }
    let (owned, border) = (a.row_layout().owned(), a.border_rows()?);
    let stride = border.len().div_ceil(SAMPLE_ROWS) as u32;
    let sample = Vec::from_iter(border.iter().copied().filter(|&row| scramble(row).is_multiple_of(stride)));
    let (picked, mut thin) = (a.pick_rows(&sample)?, 0.0);
    for (k, &row) in sample.iter().enumerate() {
        let own = picked.row(k).filter(|(id, _)| owned.contains(id)).map(|(id, _)| (id - owned.start) as u32);
        let mut neighbours = own.filter(|other| other / block as u32 != row / block as u32);
        if neighbours.all(|other| border.binary_search(&other).is_ok()) {
            thin += f64::from(stride);
        }
    }
    let most = if is_symmetric { MOST_THIN_SYMMETRIC } else { MOST_THIN_NONSYMMETRIC };
    Ok(a.comm().sum(thin)? > most * a.row_layout().global_len() as f64)
}

/// The strong links among the rows, or the nodes, of all ranks.
pub(crate) struct Graph {
    /// Each link's strength of connection, which is positive.
    links: Matrix,
    /// For each slot of `links`, the least that is strong there; zero if it has no link.
    thresholds: Vec<f64>,
}

impl Graph {
    /// Rows `i` and `j` are linked by the largest `−aᵢⱼ` of any of these matrices.
    pub(crate) fn of_rows(matrices: &[&Matrix]) -> Result<Self> {
        let on_host = matrices.iter().map(|a| a.download()).collect::<Result<Vec<_>>>()?;
        Self::new(matrices[0].row_layout(), STRENGTH, |row, links| {
            links.extend(on_host.iter().flat_map(|a| a.row(row)).map(|(column, value)| (column, -value)));
        })
    }

    /// Nodes of `block` rows are linked by their largest `|aᵢⱼ| √(inverseᵢ inverseⱼ)`.
    pub(crate) fn of_nodes(a: &Matrix, inverse: &Buffer<f64>, block: usize, strength: f64) -> Result<Self> {
        let (halo, local) = (a.halo(), a.local().download()?);
        let scales = with_ghosts(halo, inverse.download()?.into_iter().map(f64::sqrt).collect())?;
        Self::new(&Layout::new(a.comm(), local.rows() / block)?, strength, |node, links| {
            for row in block * node..block * (node + 1) {
                for (slot, value) in local.row(row) {
                    links.push((halo.id(slot as u32) / block as u64, value.abs() * scales[row] * scales[slot]));
                }
            }
        })
    }

    /// Of the links that `list` gives a node, keeps those that are at least `strength` times its strongest.
    fn new(nodes: &Layout, strength: f64, list: impl Fn(usize, &mut Vec<(u64, f64)>) + Sync) -> Result<Self> {
        let links = Matrix::from_fn(nodes, nodes, |node, links| {
            list(node, links);
            links.retain(|&(other, weight)| other != nodes.owned().start + node as u64 && weight > 0.0);
            let threshold = strength * links.iter().map(|link| link.1).fold(0.0, f64::max);
            links.retain(|link| link.1 >= threshold);
            links.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
            links.dedup_by_key(|link| link.0);
        })?;
        let threshold = |node| strength * links.local().row(node).map(|link| link.1).fold(0.0, f64::max);
        let thresholds = with_ghosts(links.halo(), (0..nodes.owned_len()).into_par_iter().map(threshold).collect())?;
        Ok(Self { links, thresholds })
    }

    /// The slots of the nodes for which a node's link is strong too.
    fn mutual(&self, node: usize) -> impl Iterator<Item = usize> {
        self.links.local().row(node).filter(|&(slot, weight)| weight >= self.thresholds[slot]).map(|link| link.0)
    }

    /// A new value for each own node, from the `old` values of all slots.
    fn step<T: Pod + Send + Sync>(&self, old: &[T], new: impl Fn(usize, &[T]) -> T + Sync) -> Result<Vec<T>> {
        let all = with_ghosts(self.links.halo(), old.to_vec())?;
        Ok((0..old.len()).into_par_iter().map(|node| new(node, &all)).collect())
    }

    /// A maximal set of nodes that are at least three mutual links apart. In each round, an open node becomes a root
    /// if it has the highest key within two links, and is closed if a root lies that near.
    fn roots(&self, order: Roots) -> Result<Vec<bool>> {
        const CLOSED: u32 = 0;
        const ROOT: u32 = u32::MAX;
        let is_open = |key: u32| key != CLOSED && key != ROOT;
        let first_key = |(node, id)| match self.mutual(node).next() {
            None => CLOSED,
            Some(_) => order.priority(id as u32, self.mutual(node)),
        };
        let mut keys = Vec::from_iter(self.links.row_layout().owned().enumerate().map(first_key));
        let highest = |node: usize, keys: &[u32]| self.mutual(node).map(|slot| keys[slot]).fold(keys[node], u32::max);
        while self.links.comm().all_reduce(keys.iter().copied().any(is_open), |a, b| a || b)? {
            let within_one = self.step(&keys, highest)?;
            keys = self.step(&within_one, |node, within_one| {
                if !is_open(keys[node]) {
                    return keys[node];
                }
                match highest(node, within_one) {
                    ROOT => CLOSED,
                    key if key == keys[node] => ROOT,
                    _ => keys[node],
                }
            })?;
        }
        Ok(keys.into_iter().map(|key| key == ROOT).collect())
    }

    /// For each node, the id of its aggregate's root.
    fn labels(&self, order: Roots) -> Result<Vec<u64>> {
        let ids = self.links.row_layout().owned();
        let roots = ids.clone().zip(self.roots(order)?).map(|(id, is_root)| if is_root { id } else { UNLABELLED });
        let mut labels = self.step(&Vec::from_iter(roots), |node, roots| match roots[node] {
            UNLABELLED => self.mutual(node).map(|slot| roots[slot]).min().unwrap_or(UNLABELLED),
            own => own,
        })?;
        // The first pass reaches the nodes two links from a root, the second those that are connected in one direction
        // only.
        for _ in 0..2 {
            labels = self.step(&labels, |node, labels| {
                if labels[node] != UNLABELLED {
                    return labels[node];
                }
                let labelled = self.links.local().row(node).filter(|&(slot, _)| labels[slot] != UNLABELLED);
                labelled.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(UNLABELLED, |(slot, _)| labels[slot])
            })?;
        }
        for ((label, id), &threshold) in labels.iter_mut().zip(ids).zip(&self.thresholds) {
            if *label == UNLABELLED && threshold > 0.0 {
                *label = id;
            }
        }
        Ok(labels)
    }

    /// A node that is left over is an aggregate of its own, unless it has no link at all.
    pub(crate) fn aggregates(&self, device: &Device, order: Roots) -> Result<Aggregates> {
        let (nodes, labels) = (self.links.row_layout(), self.labels(order)?);
        let own_roots =
            Vec::from_iter(nodes.owned().zip(&labels).filter(|(id, label)| id == *label).map(|root| root.0));
        let layout = Layout::new(nodes.comm(), own_roots.len())?;
        let mut id_at_root = vec![UNLABELLED; labels.len()];
        for (root, aggregate) in own_roots.into_iter().zip(layout.owned()) {
            id_at_root[(root - nodes.owned().start) as usize] = aggregate;
        }
        let roots = Halo::covering(nodes, labels.iter().copied().filter(|&label| label != UNLABELLED))?;
        let id_at_root = with_ghosts(&roots, id_at_root)?;

        let id = |&label: &u64| (label != UNLABELLED).then(|| id_at_root[slot_in(&roots, label) as usize]);
        let ids: Vec<_> = labels.par_iter().map(id).collect();
        let halo = Halo::covering(&layout, ids.iter().flatten().copied())?;
        let numbers: Vec<_> = ids.par_iter().map(|id| id.map_or(NONE, |id| slot_in(&halo, id))).collect();
        Ok(Aggregates { numbers: device.upload(&numbers)?, layout, halo: Some(halo) })
    }
}

/// The values of the owned slots, followed by those of the ghosts.
fn with_ghosts<T: Pod>(halo: &Halo, mut values: Vec<T>) -> Result<Vec<T>> {
    let shared = Vec::from_iter(halo.shared().iter().map(|&slot| values[slot as usize]));
    values.extend(halo.exchange(shared, 1)?);
    Ok(values)
}
