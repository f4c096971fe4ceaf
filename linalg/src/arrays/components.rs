//! The components of a system whose rows form no blocks of one size. Either it lists one component after the other, or
//! some nodes have lost an unknown, as on a plane of symmetry, or the ranks have split some.
//!
//! AMG needs no blocks if it has the constant of each component. A guess at the components is accepted by the same test
//! as a block size. Rows and columns go by the user's numbers here, as those tell the order.

use halogrid_comm::Result;

use super::block_size::{FEWEST_ENTRIES, Row, mostly_cancel, sample};
use crate::{Matrix, NearNull};

/// The numbers of components that are tried, in this order.
const COUNTS: [usize; 2] = [3, 2];

impl Matrix {
    /// The constant of each component, if it looks like a system. Collective.
    pub(crate) fn component_constants(&self) -> Result<Option<NearNull>> {
        let (layout, size) = (self.row_layout(), self.row_layout().global_len());
        if self.global_entries()? < FEWEST_ENTRIES * size as f64 {
            return Ok(None);
        }
        let (first, rows) = (layout.owned().start, layout.owned_len());
        let ghost_names = self.halo().fetch(|row| self.row_name(row))?;
        let name = |slot: usize| if slot < rows { self.row_name(slot) } else { ghost_names[slot - rows] } - 1;

        let picks = Vec::from_iter(sample(size, layout.owned()).into_iter().map(|id| (id - first) as u32));
        let picked = self.pick_rows(&picks)?;
        let slot = |id: u64| self.halo().slot(id).map_or(0, u64::from);
        let in_slots =
            |(k, &row): (usize, &u32)| (row.into(), picked.row(k).map(|(id, value)| (slot(id), value)).collect());
        let sampled: Vec<Row> = picks.iter().enumerate().map(in_slots).collect();
        let sample_with = |label: &dyn Fn(usize) -> u64| {
            let labelled = |(row, entries): &Row| {
                (label(*row as usize), entries.iter().map(|&(slot, value)| (label(slot as usize), value)).collect())
            };
            self.comm().all_gather(sampled.iter().map(labelled).collect::<Vec<Row>>())
        };
        let constants = |count: usize, component: &dyn Fn(usize) -> usize| {
            let vector = |k| Vec::from_iter((0..rows).map(|row| f64::from(component(row) == k)));
            Some(NearNull::new(1, &Vec::from_iter((0..count).map(vector))))
        };

        let named = sample_with(&name)?;
        for count in COUNTS {
            let field = |name: u64| (name * count as u64 / size) as usize;
            if size.is_multiple_of(count as u64) && mostly_cancel(&named, count, field) {
                return Ok(constants(count, &|row| field(name(row))));
            }
            let columns = |k: usize| named[k].1.iter().map(|entry| entry.0);
            let in_nodes = places_in_nodes(named.len(), count, |k| named[k].0, columns).into_iter().flatten().count();
            if 2 * in_nodes > named.len() {
                let components = self.components_by_nodes(count, name)?;
                if mostly_cancel(&sample_with(&|slot| components[slot] as u64)?, count, |label| label as usize) {
                    return Ok(constants(count, &|row| components[row]));
                }
            }
        }
        Ok(None)
    }

    /// The component of each slot. In a whole node that is the row's place. Any other row joins the component in which
    /// its entries have the lowest sum, as those of its own must balance its diagonal.
    fn components_by_nodes(&self, count: usize, name: impl Fn(usize) -> u64) -> Result<Vec<usize>> {
        let a = self.local().download()?;
        let places = places_in_nodes(a.rows(), count, &name, |row| a.row(row).map(|(slot, _)| name(slot)));
        let places = [&places[..], &self.halo().fetch(|row| places[row])?].concat();
        let by_links = |row: usize| {
            let mut sums = vec![0.0_f64; count];
            a.row(row).for_each(|(slot, value)| places[slot].into_iter().for_each(|place| sums[place] += value));
            (0..count).min_by(|&one, &other| sums[one].total_cmp(&sums[other])).unwrap_or(0)
        };
        let own = Vec::from_iter((0..a.rows()).map(|row| places[row].unwrap_or_else(|| by_links(row))));
        Ok([&own[..], &self.halo().fetch(|row| own[row])?].concat())
    }
}

/// Each row's place in its node, if that has exactly `size` rows. Rows with consecutive names belong to one node if they
/// have the same neighbours. As zeros may have been dropped, a column need only be within a node's length of another.
fn places_in_nodes<C: Iterator<Item = u64>>(
    rows: usize,
    size: usize,
    name: impl Fn(usize) -> u64,
    columns: impl Fn(usize) -> C,
) -> Vec<Option<usize>> {
    let covers = |one: &[u64], other: &[u64]| {
        other.iter().all(|&column| {
            let nearest = one.partition_point(|&own| own + size as u64 <= column);
            one.get(nearest).is_some_and(|&own| own < column + size as u64)
        })
    };
    let (mut places, mut start, mut before) = (vec![None; rows], 0, Vec::new());
    for row in 0..=rows {
        let mut own = if row < rows { Vec::from_iter(columns(row)) } else { Vec::new() };
        own.sort_unstable();
        let goes_on = (1..rows).contains(&row)
            && name(row) == name(row - 1) + 1
            && covers(&own, &before)
            && covers(&before, &own);
        if !goes_on {
            if row - start == size {
                (0..size).for_each(|place| places[start + place] = Some(place));
            }
            start = row;
        }
        before = own;
    }
    places
}
