//! Approximate minimum degree (Amestoy, Davis and Duff, SIMAX 17 (1996)), with many pivots a round
//! as in Liu's multiple elimination (ACM TOMS 11 (1985)), so that all threads share the work. That also
//! leaves incomplete factors few levels, on which their speed on a GPU depends. Exact factors take faer's AMD.
//!
//! An eliminated node becomes an *element*, which stands for the clique of its remaining neighbours,
//! the *variables*. A round takes pivots of low degree no two of which are adjacent. A variable next
//! to several of them is updated once, by the last: its *owner*. No pass reads what another thread
//! writes in it, so the order does not depend on the threads.

mod quotient;
mod update;

use std::mem::take;

use rayon::prelude::*;

use self::quotient::{COVERED, Quotient};
use self::update::Finding;
use super::graph::Graph;
use crate::backend::scramble;

/// A round's candidates are the one in this many variables of least degree, and those within a
/// tenth of their degree. Looking at all variables then costs no more than updating some.
const CANDIDATE_SHARE: usize = 64;

pub(super) fn order(graph: &Graph) -> Vec<u32> {
    let mut quotient = Quotient::new(graph);
    let mut open: Vec<u32> = (0..graph.size() as u32).collect();
    // The element with which each node is eliminated. Dense nodes are left for the end.
    let (mut times, mut twins) = (vec![u32::MAX; graph.size()], Vec::new());
    loop {
        let candidates = candidates(&quotient, &mut open);
        if candidates.is_empty() {
            break;
        }
        let pivots = quotient.choose(&candidates);
        pivots.iter().zip(quotient.first..).for_each(|(&pivot, element)| times[pivot as usize] = element);
        quotient.form_elements(&pivots);
        quotient.for_new_elements(|element, marks, _| quotient.relink(element, marks));
        let findings = quotient.for_new_elements(|element, marks, findings| quotient.update(element, marks, findings));
        for finding in findings.into_iter().flatten() {
            match finding {
                Finding::Twin { kept, merged } => {
                    let weight = &quotient.variable(kept).weight;
                    weight.set(weight.get() + quotient.retire(merged));
                    twins.push((kept, merged));
                }
                Finding::Enclosed { variable, element } => {
                    let weight = quotient.retire(variable);
                    quotient.elements[element as usize].weight -= weight;
                    quotient.remaining -= weight;
                    times[variable as usize] = element;
                }
                Finding::Covered(element) => {
                    quotient.fates[element as usize] = COVERED;
                    take(&mut quotient.elements[element as usize]);
                }
            }
        }
    }
    twins.iter().rev().for_each(|&(kept, merged)| times[merged as usize] = times[kept as usize]);

    // Nodes of one element fill alike in any order. A scrambled one has no long chains of
    // neighbours, each of which would be a level of the incomplete factors.
    let mut order: Vec<_> =
        (0..times.len() as u32).into_par_iter().map(|i| (times[i as usize], scramble(i), i)).collect();
    order.par_sort_unstable();
    order.into_par_iter().map(|(.., node)| node).collect()
}

/// Brings the list of open variables up to date, and returns those of low degree, lowest first.
fn candidates(quotient: &Quotient, open: &mut Vec<u32>) -> Vec<(u32, u32)> {
    const GRAIN: usize = 2048;
    *open = open.par_iter().with_min_len(GRAIN).copied().filter(|&i| quotient.variable(i).weight.get() > 0).collect();
    let keyed = |&i: &u32| (quotient.variable(i).degree.get(), i);
    let stride = open.len() / 1024 + 1;
    let sample = open.chunks(stride).map(|run| keyed(&run[scramble(run[0]) as usize % run.len()]).0);
    let mut sample = Vec::from_iter(sample);
    if sample.is_empty() {
        return Vec::new();
    }
    let place = sample.len() / CANDIDATE_SHARE;
    let bound = *sample.select_nth_unstable(place).1;
    let bound = bound + bound / 10;
    let mut low: Vec<_> = open.par_iter().with_min_len(GRAIN).map(keyed).filter(|key| key.0 <= bound).collect();
    low.par_sort_by_key(|key| key.0);
    low
}
