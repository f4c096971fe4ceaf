//! What a result records of the simulation that made it.

use std::collections::HashMap;

use halogrid::io::RawOutput;

use crate::Simulation;
use crate::case::Named;

impl Simulation<'_> {
    /// Adds the case, the paths of its files, and which of its materials counts in each cell.
    pub(crate) fn record<'o>(&self, output: RawOutput<'o>) -> RawOutput<'o> {
        let names = names_of(&self.case.materials, &self.materials);
        let tables = names.into_iter().zip(&self.materials).map(|(name, (region, _))| (name.into(), region.clone()));
        output.case(&self.case.text, &self.case.overrides).inputs(&self.case.inputs()).material_tables(tables.collect())
    }
}

/// The name of each of a case's `entries`, in the order in which they were `placed` on the mesh.
pub(crate) fn names_of<'a, T, P>(entries: &'a [Named<T>], placed: &[(P, &T)]) -> Vec<&'a str> {
    let names: HashMap<_, _> = entries.iter().map(|entry| (&raw const entry.value, entry.name.as_str())).collect();
    placed.iter().map(|&(_, value)| names[&std::ptr::from_ref(value)]).collect()
}
