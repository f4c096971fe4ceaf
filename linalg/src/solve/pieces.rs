//! The connected pieces of a matrix that float: each has a null vector of its own.

use std::collections::{BTreeMap, BTreeSet};

use halogrid_comm::Result;

use super::properties::Inspection;
use crate::Matrix;
use crate::aggregation::NONE;
use crate::backend::prelude::*;
use crate::classify::RowClasses;
use crate::classify::kind::{FIXED, FREE, LEADING, NEGATIVE_SUM};

/// For each of a rank's rows, the first row of its piece if that floats.
type Roots = Vec<Option<u64>>;

/// The floating pieces, which all ranks number alike.
pub(super) struct Pieces {
    /// For each of this rank's rows its piece, or `NONE`.
    pub(super) of_row: Vec<u32>,
    /// For each piece the row whose unknown is held while iterating: its id and its name.
    pub(super) pins: Vec<(u64, u64)>,
    /// The null vectors of `A` and of `Aᵀ`, side by side; zero on a piece where one is unknown.
    pub(super) right: Vec<f64>,
    pub(super) left: Vec<f64>,
}

impl Pieces {
    /// A piece floats if its rows or its columns sum to zero, or in a saddle-point system, if they
    /// do so over the constraints: then a constant pressure is a null vector.
    pub(super) fn find(found: &Inspection) -> Result<Option<Self>> {
        let (a, rows) = (found.a, found.a.local().rows());
        // A piece's column sums and row sums have one total. So if no row's sum is negative, its
        // columns can only all balance if its rows do, and most M-matrices need no transpose.
        let tally = &found.classes.tally;
        if found.properties.is_positive && tally.count(NEGATIVE_SUM) == 0 && floating(a, &found.classes)?.is_none() {
            return Ok(None);
        }
        let transposed = (!found.properties.is_symmetric).then(|| a.transpose()).transpose()?;
        let mut kinds = vec![None];
        kinds.extend((!found.properties.is_positive).then(|| Some(found.constraints())));

        let (mut roots, mut sides) = (Roots::new(), [Vec::new(), Vec::new()]);
        for kind in kinds {
            let candidate = kind.map(|kind| found.factors(kind, 0, 0)).transpose()?;
            for (side, matrix) in [Some(a), transposed.as_ref()].into_iter().flatten().enumerate() {
                let own =
                    (side > 0 || kind.is_some()).then(|| found.survey_of(matrix, candidate.as_ref())).transpose()?;
                let Some(floating) = floating(matrix, own.as_ref().unwrap_or(&found.classes))? else { continue };
                let values = found.factors(kind.unwrap_or(FREE | FIXED), 0, 0)?.download()?;
                roots.resize(rows, None);
                sides[side].resize(rows, 0.0);
                for row in (0..rows).filter(|&row| floating[row].is_some() && values[row] != 0.0) {
                    sides[side][row] = 1.0;
                }
                roots.iter_mut().zip(floating).for_each(|(root, new)| *root = root.or(new));
            }
        }
        if a.comm().all_reduce(roots.is_empty(), |a, b| a && b)? {
            return Ok(None);
        }
        sides.iter_mut().for_each(|side| side.resize(rows, 0.0));
        let [right, left] = sides;
        let left = if found.properties.is_symmetric { right.clone() } else { left };
        // A complex constant is two null vectors of the real form, so each part of a piece floats by itself.
        let are_constants = right.iter().zip(&left).all(|(right, left)| right >= left);
        if found.is_complex && a.comm().all_reduce(are_constants, |a, b| a && b)? {
            for (row, root) in roots.iter_mut().enumerate() {
                *root = root.map(|root| root - root % 2 + row as u64 % 2);
            }
        }

        // The largest row is the most strongly connected to the rest of its piece.
        let (sizes, first) = (found.classes.sizes.download()?, a.row_layout().owned().start);
        let rows = (0..rows)
            .filter(|&row| right[row] + left[row] != 0.0)
            .filter_map(|row| Some((roots[row]?, (sizes[row].abs().to_bits(), a.row_name(row), first + row as u64))));
        let pins = a.comm().all_reduce(largest(rows), |one, other| largest(one.into_iter().chain(other)))?;
        let names = Vec::from_iter(pins.keys().copied());
        let number = |root: &Option<u64>| root.and_then(|root| names.binary_search(&root).ok());
        Ok((!pins.is_empty()).then(|| Self {
            of_row: roots.iter().map(|root| number(root).map_or(NONE, |piece| piece as u32)).collect(),
            pins: pins.into_values().map(|(_, name, id)| (id, name)).collect(),
            right,
            left,
        }))
    }
}

/// The largest value of each key.
fn largest<T: Ord + Copy>(pairs: impl Iterator<Item = (u64, T)>) -> BTreeMap<u64, T> {
    let mut map = BTreeMap::new();
    pairs.for_each(|(key, value)| _ = map.entry(key).and_modify(|old: &mut T| *old = value.max(*old)).or_insert(value));
    map
}

/// The pieces in which all rows are balanced, or `None` on all ranks if there is none.
fn floating(a: &Matrix, classes: &RowClasses) -> Result<Option<Roots>> {
    if classes.tally.count(LEADING) == 0 {
        return Ok(None);
    }
    let (labels, rows) = (a.device().balanced_pieces(a.local(), &classes.kinds)?, a.local().rows());
    if a.comm().all_reduce(labels.is_empty(), |a, b| a && b)? {
        return Ok(None);
    }
    let owned = a.row_layout().owned();
    let label =
        |row: usize| labels.get(row).filter(|&&label| label != NONE).map(|&label| owned.start + u64::from(label));

    // The ranks' pieces form a small graph, in which `None` stands for all that are held.
    let (ghosts, border) = (a.halo().fetch(label)?, a.device().rows_with_ghosts(a.local(), rows)?);
    let mut links = BTreeSet::new();
    let picked = a.pick_rows(&border)?;
    for (k, &row) in border.iter().enumerate() {
        let ids = picked.row(k).filter(|&(id, value)| value != 0.0 && !owned.contains(&id));
        let slots = ids.filter_map(|(id, _)| a.halo().slot(id));
        links.extend(slots.map(|slot| [label(row as usize), ghosts[slot as usize - rows]]));
    }
    let merge = |one, other: Forest| joined(one, other.into_iter().map(Into::into));
    let mut parents = a.comm().all_reduce(joined(Forest::new(), links), merge)?;
    let roots = Roots::from_iter((0..rows).map(|row| root(&mut parents, label(row))));
    Ok(a.comm().all_reduce(roots.iter().any(Option::is_some), |a, b| a || b)?.then_some(roots))
}

/// The parent of each label that has one. It joins what any number of links do, with one for each label.
type Forest = BTreeMap<Option<u64>, Option<u64>>;

fn joined(mut parents: Forest, links: impl IntoIterator<Item = [Option<u64>; 2]>) -> Forest {
    for link in links {
        let [one, other] = link.map(|label| root(&mut parents, label));
        if one != other {
            parents.insert(one.max(other), one.min(other));
        }
    }
    parents
}

/// Follows the parents, and halves the path on the way.
fn root(parents: &mut Forest, mut label: Option<u64>) -> Option<u64> {
    while let Some(&parent) = parents.get(&label) {
        let grandparent = parents.get(&parent).map_or(parent, |&found| found);
        parents.insert(label, grandparent);
        label = grandparent;
    }
    label
}
