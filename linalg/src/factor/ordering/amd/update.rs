//! The lists and degrees of the variables next to a round's pivots.

use rayon::prelude::*;

use super::quotient::{COVERED, Element, LIVE, Marks, Quotient, Shared, Variable};
use crate::backend::scramble;

/// What a round finds, and applies once all threads are done.
pub(super) enum Finding {
    /// The two variables have the same neighbours.
    Twin { kept: u32, merged: u32 },
    /// The variable has no neighbour outside the element, and can be eliminated with it.
    Enclosed { variable: u32, element: u32 },
    /// The element lies within a later one.
    Covered(u32),
}

impl Quotient {
    pub(super) fn for_new_elements(
        &self,
        work: impl Fn(u32, &mut Marks, &mut Vec<Finding>) + Sync,
    ) -> Vec<Vec<Finding>> {
        let new = self.first..self.elements.len() as u32;
        let (end, share) = (new.end, Self::share_of(new.len()));
        let task = |start: u32| {
            let (elements, mut findings) = ((start..end).take(share), Vec::new());
            self.marks.with(|| self.new_marks(), |marks| elements.for_each(|e| work(e, marks, &mut findings)));
            findings
        };
        new.into_par_iter().step_by(share).map(task).collect()
    }

    /// The variables of an element that it owns.
    fn owned(&self, element: u32) -> impl Iterator<Item = (u32, &Variable)> {
        let variables = self.elements[element as usize].variables.iter().map(|&i| (i, self.variable(i)));
        variables.filter(move |(_, variable)| variable.owner.get() == element)
    }

    /// Puts the new elements in the place of the pivots and of the elements that these absorbed.
    /// Each replaces at least one entry, so no list grows.
    pub(super) fn relink(&self, element: u32, marks: &mut Marks) {
        for (_, variable) in self.owned(element) {
            let ((elements, variables), list) = (self.lists_of(variable), &mut marks.list);
            list.clear();
            list.extend(elements.iter().filter_map(|e| match self.fates[e.get() as usize] {
                LIVE => Some(e.get()),
                COVERED => None,
                absorber => Some(absorber),
            }));
            let neighbours = variables.iter().map(|j| self.variable(j.get()));
            let pivots = neighbours.filter(|other| other.weight.get() == 0 && other.owner.get() >= self.first);
            list.extend(pivots.map(|pivot| pivot.owner.get()));
            list.sort_unstable();
            list.dedup();
            variable.elements.set(list.len() as u32);
            list.extend(variables.iter().map(Shared::get).filter(|&j| self.variable(j).weight.get() > 0));
            variable.length.set(list.len() as u32);
            self.lists[variable.start..].iter().zip(list).for_each(|(entry, value)| entry.set(*value));
        }
    }

    /// Bounds the degree of each variable that the element `p` owns by
    /// `|Lₚ \ i| + Σₑ |Lₑ \ Lₚ| + |Aᵢ|`, and looks for variables and elements that can go.
    pub(super) fn update(&self, p: u32, marks: &mut Marks, findings: &mut Vec<Finding>) {
        let Element { variables: members, weight: own_weight } = &self.elements[p as usize];
        for variable in members.iter().map(|&i| self.variable(i)) {
            for e in self.lists_of_elements(variable).iter().map(Shared::get) {
                let (mark, outside) = &mut marks.elements[e as usize];
                let before = if *mark == p { *outside } else { self.elements[e as usize].weight };
                (*mark, *outside) = (p, before - variable.weight.get());
                if *outside == 0 && e < p {
                    findings.push(Finding::Covered(e));
                }
            }
        }
        let outside = |e: &Shared| marks.elements[e.get() as usize].1;

        let mut enclosed = 0;
        marks.hashes.clear();
        for (i, variable) in self.owned(p) {
            let (elements, variables) = self.lists_of(variable);
            let (mut degree, mut hash, mut kept, mut grown) = (0_u32, 0_u32, 0, variable.degree.get());
            for e in elements {
                degree = degree.saturating_add(outside(e));
                hash = hash.wrapping_add(if outside(e) > 0 { scramble(e.get()) } else { 0 });
                if e.get() >= self.first {
                    grown = grown.saturating_add(self.elements[e.get() as usize].weight - variable.weight.get());
                }
            }
            for j in variables.iter().map(Shared::get).filter(|&j| !self.share_new_element(variable, self.variable(j)))
            {
                degree = degree.saturating_add(self.variable(j).weight.get());
                hash = hash.wrapping_add(scramble(!j));
                variables[kept].set(j);
                kept += 1;
            }
            variable.length.set((elements.len() + kept) as u32);
            if degree == 0 {
                enclosed += variable.weight.get();
                findings.push(Finding::Enclosed { variable: i, element: p });
            } else {
                let bound = degree.saturating_add(*own_weight).min(self.remaining) - variable.weight.get();
                variable.degree.set(bound.min(grown));
                marks.hashes.push((hash, i));
            }
        }

        let neighbours = |i: u32| {
            let (elements, variables) = self.lists_of(self.variable(i));
            elements.iter().filter(|e| outside(e) > 0).map(Shared::get).chain(variables.iter().map(|j| !j.get()))
        };
        marks.hashes.sort_unstable();
        for run in marks.hashes.chunk_by(|a, b| a.0 == b.0) {
            let kept = run[0].1;
            let mut inside = enclosed;
            for &(_, merged) in run[1..].iter().filter(|other| neighbours(other.1).eq(neighbours(kept))) {
                inside += self.variable(merged).weight.get();
                findings.push(Finding::Twin { kept, merged });
            }
            let degree = &self.variable(kept).degree;
            degree.set(degree.get().saturating_sub(inside));
        }
    }

    #[inline]
    fn lists_of_elements(&self, variable: &Variable) -> &[Shared] {
        &self.lists[variable.start..][..variable.elements.get() as usize]
    }

    /// If they do, the link between them says nothing more.
    #[inline]
    fn share_new_element(&self, a: &Variable, b: &Variable) -> bool {
        let new =
            |variable| self.lists_of_elements(variable).iter().rev().map(Shared::get).take_while(|&e| e >= self.first);
        b.owner.get() >= self.first
            && new(b).any(|e| self.lists_of_elements(a).binary_search_by_key(&e, Shared::get).is_ok())
    }
}
