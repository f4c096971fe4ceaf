//! The balances of a form: what is generated, what is stored, and what flows through each surface.

use std::collections::{HashMap, HashSet};

use halogrid::io::Table;
use halogrid::summary::Group;
use halogrid::{Boundary, Mesh, Result, Surface};

use crate::Simulation;
use crate::case::REST;
use crate::outcome::Account;
use crate::tables::{kinds_of_faces, label, on_any_rank};

/// Faces that have one condition, and one flow in each balance. The groups of the mesh that `"*"` covers have theirs.
pub(super) struct Patch {
    name: String,
    pub(super) boundary: Boundary,
    /// The number of the boundary's table, if it has one.
    pub(super) table: Option<usize>,
    pub(super) has_outer_faces: bool,
    pub(super) has_inner_faces: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Item {
    Generated,
    Stored,
    /// Out of a patch.
    Flow(usize),
    /// Across an interface.
    Across(usize),
}

/// The items of all balances, whose values make one list.
pub(super) struct Ledger {
    pub(super) patches: Vec<Patch>,
    /// The groups of faces inside the mesh, by their names.
    pub(super) interfaces: Vec<(String, Surface)>,
    /// Each with the number of its balance.
    columns: Vec<(usize, Item)>,
    places: HashMap<(usize, Item), usize>,
    /// The name of each balance.
    balances: Vec<String>,
    has_time: bool,
}

impl Ledger {
    /// Collective.
    pub(super) fn new(simulation: &Simulation, mesh: &Mesh) -> Result<Self> {
        let (tables, patches) = (&simulation.tables, patches(simulation, mesh)?);
        let (mut columns, mut balances) = (Vec::new(), Vec::new());
        let interfaces = if tables.balances.is_empty() { Vec::new() } else { interfaces(simulation, mesh)? };
        for (number, table) in tables.balances.iter().enumerate().filter(|_| tables.modes.is_none()) {
            let (balance, field) = (&table.value, &tables.fields[table.value.field].name);
            let has_flow = |patch: &Patch| match patch.table.map(|table| &tables.boundaries[table].value) {
                None => patch.has_outer_faces && (patch.name != REST || balance.outflow.is_some()),
                Some(table) if table.except.is_some() => false,
                Some(table) => {
                    let has_value = table.values.iter().any(|value| value.field == balance.field);
                    let has_term = table.terms.iter().any(|term| term.text.tested_with_one(field).is_some());
                    patch.has_outer_faces || (has_value || has_term) && patch.name != REST
                }
            };
            let flows = Vec::from_iter((0..patches.len()).filter(|&patch| has_flow(&patches[patch])));
            let sinks = HashSet::<_>::from_iter(flows.iter().map(|&patch| &patches[patch].name));
            let across = (0..interfaces.len()).filter(|&own| !sinks.contains(&interfaces[own].0)).map(Item::Across);
            let items = [Item::Generated, Item::Stored].into_iter().chain(flows.iter().copied().map(Item::Flow));
            columns.extend(items.chain(across).map(|item| (number, item)));
            balances.push(table.name.clone());
        }
        Ok(Self {
            patches,
            interfaces,
            places: columns.iter().copied().zip(0..).collect(),
            columns,
            balances,
            has_time: simulation.case.is_transient(),
        })
    }

    pub(super) fn zeros(&self) -> Vec<f64> {
        vec![0.0; self.columns.len()]
    }

    /// Where an item of a balance is in the list, if it is there.
    pub(super) fn place(&self, balance: usize, item: Item) -> Option<usize> {
        self.places.get(&(balance, item)).copied()
    }

    /// A row of a table, with all items or with only the flows.
    pub(super) fn row(&self, table: &str, time: f64, values: &[f64], has_all: bool) -> Option<Table> {
        let heading = |&(balance, item): &(usize, Item)| {
            let name = match item {
                Item::Flow(patch) => &*self.patches[patch].name,
                Item::Across(interface) => &*self.interfaces[interface].0,
                Item::Generated if has_all => "generated",
                Item::Stored if has_all => "stored",
                _ => return None,
            };
            let kind = &self.balances[balance];
            Some(if kind.is_empty() { name.into() } else { format!("{kind}.{name}") })
        };
        let entries = Vec::from_iter(
            self.columns.iter().zip(values).filter_map(|(column, &value)| Some((heading(column)?, value))),
        );
        (!entries.is_empty()).then(|| Table::row(table, time, entries.iter().map(|(name, value)| (&**name, *value))))
    }

    /// A list with zeros for all but some `balances`.
    pub(super) fn only(&self, balances: &[usize], values: &[f64]) -> Vec<f64> {
        let kept =
            |((balance, _), &value): (&(usize, Item), &f64)| if balances.contains(balance) { value } else { 0.0 };
        self.columns.iter().zip(values).map(kept).collect()
    }

    /// The list with these `flows`, and nothing else.
    pub(super) fn with_flows(&self, mut flows: impl Iterator<Item = f64>) -> Vec<f64> {
        let value = |&(_, item): &(usize, Item)| match item {
            Item::Flow(_) | Item::Across(_) => flows.next(),
            Item::Generated | Item::Stored => None,
        };
        self.columns.iter().map(value).map(Option::unwrap_or_default).collect()
    }

    /// The name of each balance, with its part of a list.
    pub(super) fn accounts(&self, values: &[f64]) -> Vec<(&str, Account)> {
        let mut accounts = Vec::from_iter(self.balances.iter().map(|name| (&**name, Account::default())));
        for (&(balance, item), &value) in self.columns.iter().zip(values) {
            let account = &mut accounts[balance].1;
            match item {
                Item::Generated => account.balance.generated = value,
                Item::Stored => account.balance.stored = self.has_time.then_some(value),
                Item::Flow(patch) => {
                    *account.boundary_flow.entry(self.patches[patch].name.clone()).or_default() += value
                }
                Item::Across(interface) => {
                    _ = account.interface_flow.insert(self.interfaces[interface].0.clone(), value)
                }
            }
        }
        accounts
    }
}

/// In the order of their tables. A group that shares faces with another stays a part of `"*"`.
fn patches(simulation: &Simulation, mesh: &Mesh) -> Result<Vec<Patch>> {
    let tables = &simulation.tables;
    let patch = |name: &str, boundary: &Boundary, table| Patch {
        name: name.into(),
        boundary: boundary.clone(),
        table,
        has_outer_faces: false,
        has_inner_faces: false,
    };
    let named = tables.boundaries.iter().zip(&simulation.boundaries).enumerate();
    let mut patches =
        Vec::from_iter(named.map(|(number, (table, boundary))| patch(&table.name, boundary, Some(number))));
    if !tables.balances.is_empty() {
        let groups = simulation.surfaces.iter().filter(|group| group.count > 0);
        let labels = groups.clone().filter(|group| group.tags.len() == 1).map(|group| (group.tags[0], label(group)));
        let labels = HashMap::<_, _>::from_iter(labels);
        for patch in &mut patches {
            if let Boundary::Tag(tag) = patch.boundary {
                patch.name = labels.get(&tag).unwrap_or(&patch.name).clone();
            }
        }
        let rest = (patches.first().is_some_and(|first| first.name == REST))
            .then(|| patches.remove(0))
            .and_then(|rest| rest.table);
        let own = separate_groups(mesh, Vec::from_iter(groups), &patches)?;
        let taken = patches.iter().map(|patch| &patch.boundary).chain(own.iter().map(|(_, boundary)| boundary));
        let is_group =
            |boundary: &&Boundary| !matches!(boundary, Boundary::OuterExcept(_)) && !mesh.is_point_or_curve(boundary);
        let left = (REST.into(), Boundary::OuterExcept(taken.filter(is_group).cloned().collect()));
        patches.splice(..0, [left].iter().chain(&own).map(|(name, boundary)| patch(name, boundary, rest)));
    }
    for (faces, patch) in
        kinds_of_faces(mesh, patches.iter().map(|patch| &patch.boundary))?.into_iter().zip(&mut patches)
    {
        [patch.has_outer_faces, patch.has_inner_faces] = faces;
    }
    Ok(patches)
}

/// The groups that lie wholly inside the mesh, unless they fold back and so have no direction.
fn interfaces(simulation: &Simulation, mesh: &Mesh) -> Result<Vec<(String, Surface)>> {
    let groups = Vec::from_iter(simulation.surfaces.iter().filter(|group| group.count > 0));
    let (boundaries, mut interfaces) = (Vec::from_iter(groups.iter().map(|group| boundary(group))), Vec::new());
    for ((group, faces), kinds) in groups.iter().zip(&boundaries).zip(kinds_of_faces(mesh, &boundaries)?) {
        if let [false, true] = kinds {
            interfaces.extend(Surface::crossed(mesh, faces)?.map(|surface| (label(group), surface)));
        }
    }
    Ok(interfaces)
}

fn boundary(group: &Group) -> Boundary {
    group.name.clone().map_or_else(|| group.tags[0].into(), Boundary::Named)
}

/// The groups of outer faces that no patch names and that share no face with another.
fn separate_groups(mesh: &Mesh, groups: Vec<&Group>, patches: &[Patch]) -> Result<Vec<(String, Boundary)>> {
    let sides = groups.iter().map(|group| mesh.boundary_sides(&boundary(group))).collect::<Result<Vec<_>>>()?;
    let (named, mut uses) = (HashSet::<_>::from_iter(patches.iter().map(|patch| &patch.boundary)), HashMap::new());
    sides.iter().flatten().for_each(|side| *uses.entry(side).or_insert(0) += 1);
    let is_mixed =
        on_any_rank(mesh, sides.iter().map(|own| own.iter().any(|side| !side.2 || uses[side] > 1)).collect())?;
    let is_named = |group: &Group| {
        named.contains(&boundary(group)) || group.tags.iter().any(|&tag| named.contains(&Boundary::Tag(tag)))
    };
    let separate = groups.into_iter().zip(is_mixed).filter(|&(group, is_mixed)| !is_mixed && !is_named(group));
    Ok(separate.map(|(group, _)| (label(group), boundary(group))).collect())
}
