//! The quotient graph, and the elimination of a round's pivots from it.

use std::mem::take;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use crate::Scratch;
use crate::factor::ordering::graph::Graph;

/// The fate of an element that still stands for a clique.
pub(super) const LIVE: u32 = u32::MAX;
/// The fate of an element whose clique was found to lie within another.
pub(super) const COVERED: u32 = u32::MAX - 1;

/// A number that several threads can reach.
#[derive(Default)]
pub(super) struct Shared(AtomicU32);

impl Shared {
    #[inline]
    pub(super) fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub(super) fn set(&self, value: u32) {
        self.0.store(value, Relaxed);
    }
}

#[repr(align(32))]
pub(super) struct Variable {
    /// Where its list starts: `elements` elements, ascending, and then variables, `length` in all.
    pub(super) start: usize,
    pub(super) elements: Shared,
    pub(super) length: Shared,
    /// The number of nodes that it stands for; zero once it is eliminated or merged.
    pub(super) weight: Shared,
    pub(super) degree: Shared,
    /// The latest element next to it, or the one that it became. They count from 1.
    pub(super) owner: Shared,
}

#[derive(Default)]
pub(super) struct Element {
    pub(super) variables: Vec<u32>,
    /// The sum of their weights.
    pub(super) weight: u32,
}

/// A thread's scratch space. Marks hold the element for which they were last set.
pub(super) struct Marks {
    pub(super) variables: Vec<u32>,
    /// With the weight outside that element.
    pub(super) elements: Vec<(u32, u32)>,
    pub(super) list: Vec<u32>,
    pub(super) hashes: Vec<(u32, u32)>,
}

pub(super) struct Quotient {
    pub(super) variables: Vec<Variable>,
    pub(super) lists: Vec<Shared>,
    pub(super) elements: Vec<Element>,
    /// For each element `LIVE`, `COVERED` or the element that absorbed it.
    pub(super) fates: Vec<u32>,
    /// The first element of this round.
    pub(super) first: u32,
    /// The weight of all variables.
    pub(super) remaining: u32,
    pub(super) marks: Scratch<Marks>,
}

impl Quotient {
    pub(super) fn new(graph: &Graph) -> Self {
        let is_dense = |node: u32| graph.of(node).len() > 16.max(10 * graph.size().isqrt());
        let shared = |value| Shared(AtomicU32::new(value));
        let variable = |node: u32| Variable {
            start: graph.offsets[node as usize],
            elements: shared(0),
            length: shared(graph.of(node).len() as u32),
            weight: shared(u32::from(!is_dense(node))),
            degree: shared(graph.of(node).len() as u32),
            owner: shared(0),
        };
        Self {
            variables: (0..graph.size() as u32).into_par_iter().map(variable).collect(),
            lists: graph.neighbours.par_iter().map(|&node| shared(node)).collect(),
            elements: vec![Element::default()],
            fates: vec![COVERED],
            first: 1,
            remaining: graph.size() as u32,
            marks: Scratch::default(),
        }
    }

    #[inline]
    pub(super) fn variable(&self, variable: u32) -> &Variable {
        &self.variables[variable as usize]
    }

    /// The elements and the variables next to a variable. Both may hold some that are gone.
    #[inline]
    pub(super) fn lists_of(&self, variable: &Variable) -> (&[Shared], &[Shared]) {
        self.lists[variable.start..][..variable.length.get() as usize].split_at(variable.elements.get() as usize)
    }

    /// Takes a variable out of the graph, and returns its weight.
    pub(super) fn retire(&self, variable: u32) -> u32 {
        let weight = self.variable(variable).weight.get();
        self.variable(variable).weight.set(0);
        weight
    }

    pub(super) fn new_marks(&self) -> Marks {
        let size = self.variables.len();
        Marks { variables: vec![0; size], elements: vec![(0, 0); size + 1], list: Vec::new(), hashes: Vec::new() }
    }

    /// The number of pivots in a task.
    pub(super) fn share_of(pivots: usize) -> usize {
        pivots.div_ceil(8 * rayon::current_num_threads())
    }

    /// Takes each candidate that is not adjacent to an earlier pivot, and lets it absorb its elements.
    pub(super) fn choose(&mut self, candidates: &[(u32, u32)]) -> Vec<u32> {
        self.first = self.elements.len() as u32;
        let (mut fates, mut pivots) = (take(&mut self.fates), Vec::new());
        for &(_, candidate) in candidates {
            let (elements, variables) = self.lists_of(self.variable(candidate));
            if elements.iter().all(|e| fates[e.get() as usize] >= COVERED)
                && variables.iter().all(|j| self.variable(j.get()).owner.get() < self.first)
            {
                let element = fates.len() as u32;
                for e in elements.iter().map(|e| e.get() as usize) {
                    fates[e] = if fates[e] == LIVE { element } else { COVERED };
                }
                fates.push(LIVE);
                self.variable(candidate).owner.set(element);
                self.remaining -= self.retire(candidate);
                pivots.push(candidate);
            }
        }
        self.fates = fates;
        pivots
    }

    /// Makes each pivot an element, which has its neighbours and those of the elements that it absorbs.
    pub(super) fn form_elements(&mut self, pivots: &[u32]) {
        let form = |pivot: u32, marks: &mut Marks| {
            let (element, mut weight) = (self.variable(pivot).owner.get(), 0);
            let (elements, variables) = self.lists_of(self.variable(pivot));
            let inherited = elements.iter().flat_map(|e| &self.elements[e.get() as usize].variables).copied();
            marks.list.clear();
            inherited.chain(variables.iter().map(Shared::get)).for_each(|i| {
                let variable = self.variable(i);
                if marks.variables[i as usize] != element && variable.weight.get() > 0 {
                    marks.variables[i as usize] = element;
                    marks.list.push(i);
                    weight += variable.weight.get();
                    variable.owner.0.fetch_max(element, Relaxed);
                }
            });
            Element { variables: marks.list.clone(), weight }
        };
        let mut new: Vec<Element> = pivots.par_iter().map(|_| Element::default()).collect();
        let share = Self::share_of(pivots.len());
        new.par_chunks_mut(share).zip(pivots.par_chunks(share)).for_each(|(new, pivots)| {
            let fill = |marks: &mut Marks| new.iter_mut().zip(pivots).for_each(|(new, &p)| *new = form(p, marks));
            self.marks.with(|| self.new_marks(), fill);
        });
        self.elements.append(&mut new);
        let absorbed = pivots.iter().flat_map(|&pivot| self.lists_of(self.variable(pivot)).0.iter().map(Shared::get));
        for e in Vec::from_iter(absorbed) {
            take(&mut self.elements[e as usize]);
        }
    }
}
