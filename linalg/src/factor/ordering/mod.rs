//! Orders of elimination. They are found on the host, for a rank's diagonal block.

mod amd;
mod graph;
mod matching;
mod rcm;

use halogrid_comm::Result;

use self::graph::Graph;
use super::ops::{Part, Permutation, TINY_PIVOT, inverse};
use super::pattern::Pattern;
use crate::backend::prelude::*;
use crate::backend::{Device, SparseOps};
use crate::{Cpu, Csr, Ordering};

/// The rows and the columns of `a` in their new order. They differ only if that is needed to bring
/// entries to the diagonal.
pub(super) fn rows_and_columns(device: &Device, a: &Csr, ordering: Ordering) -> Result<[Vec<u32>; 2]> {
    let diagonal = device.summarize(a)?.diagonal;
    let tiny = TINY_PIVOT * device.largest(&diagonal)?;
    let diagonal = diagonal.download()?;
    if diagonal.iter().all(|value| value.abs() > tiny) {
        return symmetric(device, a, ordering).map(|order| [order.clone(), order]);
    }

    let host = a.download()?;
    let is_weak = |row: usize| host.row(row).any(|(_, value)| diagonal[row].abs() <= TINY_PIVOT * value.abs());
    if let Some(sources) = pivot_sources(&host, &Vec::from_iter((0..a.rows()).map(is_weak)))? {
        let order = postponed(symmetric(device, a, ordering)?, &sources);
        return Ok([order.clone(), order]);
    }
    let matched = matching::rows_for_columns(&host);
    let exchange = Permutation::new(device, &matched, &Vec::from_iter(0..a.rows() as u32))?;
    let order = symmetric(device, &device.permute(a, &exchange, Part::Whole)?, ordering)?;
    Ok([order.iter().map(|&column| matched[column as usize]).collect(), order])
}

fn symmetric(device: &Device, a: &Csr, ordering: Ordering) -> Result<Vec<u32>> {
    let order = match ordering {
        Ordering::Auto | Ordering::Amd => amd::order,
        Ordering::Rcm => rcm::order,
        Ordering::None => return Ok((0..a.rows() as u32).collect()),
    };
    Ok(order(&Graph::new(&Pattern::download(a)?, &Pattern::download(&device.transpose(a, a.rows())?)?)))
}

/// A weak row `i`, such as a constraint, gets its pivot from the sound rows `k` with `aᵢₖ aₖᵢ ≠ 0`.
/// Returns all such `(i, k)`, or nothing if some weak row has entries in the block but no such source.
fn pivot_sources(a: &Csr, is_weak: &[bool]) -> Result<Option<Vec<(usize, usize)>>> {
    let (transposed, mut sources) = (Cpu.transpose(a, a.rows())?, Vec::new());
    for row in (0..a.rows()).filter(|&row| is_weak[row]) {
        let mut linked = a.row(row).filter(|&(k, value)| k != row && k < a.rows() && value != 0.0).peekable();
        let (is_alone, before, column) = (linked.peek().is_none(), sources.len(), transposed.span(row));
        let links_back = |k: usize| {
            let at = transposed.columns[column.clone()].binary_search(&(k as u32));
            at.is_ok_and(|at| transposed.values[column.start + at] != 0.0)
        };
        sources.extend(linked.filter(|&(k, _)| !is_weak[k] && links_back(k)).map(|(k, _)| (row, k)));
        if sources.len() == before && !is_alone {
            return Ok(None);
        }
    }
    Ok(Some(sources))
}

/// Moves each weak row behind the last of its sources.
pub(super) fn postponed(mut order: Vec<u32>, sources: &[(usize, usize)]) -> Vec<u32> {
    let mut times = Vec::from_iter(inverse(&order).into_iter().map(|place| 2 * place));
    sources.iter().for_each(|&(row, source)| times[row] = times[row].max(times[source] + 1));
    order.sort_by_key(|&row| times[row as usize]);
    order
}
