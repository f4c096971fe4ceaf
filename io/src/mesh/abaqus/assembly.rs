//! Joins the instances of an Abaqus deck, and works out the members of its sets and surfaces.

use std::collections::{HashMap, HashSet};

use halogrid_comm::{Error, Result};

use super::syntax::ElementType;
use crate::mesh::ids::{Budget, Ids};
use crate::mesh::model::{ElementList, Member, Model, Set};
use crate::mesh::node_order::NO_NODE;
use crate::mesh::{NodeSet, numbers};

/// Each kind has names of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SetKind {
    Nodes,
    Elements,
    Surface,
    NodeSurface,
}

/// What one keyword adds to a set.
#[derive(Clone)]
pub(super) struct Definition {
    kind: SetKind,
    name: String,
    /// Whether a preprocessor has made it for its own use.
    pub(super) is_internal: bool,
    /// The one whose numbers and sets the entries mean.
    pub(super) instance: Option<String>,
    pub(super) entries: Vec<Entry>,
    /// While the lines of an `*ELEMENT` or a `*NODE` are being read, the index of their first.
    first_of_block: Option<usize>,
}

#[derive(Clone)]
pub(super) enum Entry {
    /// The first number, the last and the step.
    Range([u32; 3]),
    /// A run of the part's own nodes or elements, by their indices.
    Block([usize; 2]),
    /// A set of the same kind, or a number. Either may follow the name of an instance and a dot.
    Named(String),
    /// The nodes of a set of elements.
    NodesOf(String),
    /// A face of each element that is [named](Entry::Named), or the nodes that are.
    Faces(String, String),
}

impl Definition {
    pub(super) fn new(kind: SetKind, name: &str) -> Self {
        Self { kind, name: name.into(), is_internal: false, instance: None, entries: Vec::new(), first_of_block: None }
    }
}

/// A part, an instance, or what stands outside them. It numbers its nodes and its elements for itself.
#[derive(Clone, Default)]
pub(super) struct Part {
    pub(super) node_ids: Vec<u64>,
    pub(super) points: Vec<[f64; 3]>,
    /// With the ids of their nodes.
    pub(super) elements: ElementList,
    /// The type of each block of elements, after the index of its first.
    pub(super) types: Vec<(usize, ElementType)>,
    pub(super) definitions: Vec<Definition>,
    /// The set and the material of each section.
    pub(super) sections: Vec<(String, Option<String>)>,
}

impl Part {
    fn count(&self, kind: SetKind) -> usize {
        if kind == SetKind::Nodes { self.points.len() } else { self.elements.len() }
    }

    /// Puts the nodes or the elements up to [`Part::end_block`] into the set of this `name`.
    pub(super) fn start_block(&mut self, kind: SetKind, name: Option<&str>) {
        let first_of_block = Some(self.count(kind));
        let name = name.filter(|name| !name.is_empty());
        self.definitions.extend(name.map(|name| Definition { first_of_block, ..Definition::new(kind, name) }));
    }

    pub(super) fn end_block(&mut self) {
        let Some(last) = self.definitions.last_mut() else { return };
        if let (Some(first), kind) = (last.first_of_block.take(), last.kind) {
            self.add(Entry::Block([first, self.count(kind)]));
        }
    }

    /// Adds to the last definition.
    pub(super) fn add(&mut self, entry: Entry) {
        if let Some(last) = self.definitions.last_mut() {
            last.entries.push(entry);
        }
    }

    /// The same for a range, which may continue the one before.
    pub(super) fn add_range(&mut self, range: [u32; 3]) {
        match self.definitions.last_mut().and_then(|last| last.entries.last_mut()) {
            Some(Entry::Range([first, last, 1]))
                if *first <= *last && last.checked_add(1) == Some(range[0]) && range[1] == range[0] =>
            {
                *last = range[0];
            }
            _ => self.add(Entry::Range(range)),
        }
    }
}

/// A part in its place in the model.
struct Scope {
    /// `None` outside the instances.
    instance: Option<String>,
    /// The ids of its nodes and of its elements, and the index in the model of the first of each.
    ids: [(Ids, u32); 2],
    /// The indices of its sets, by their kinds and their names in upper case.
    sets: HashMap<(SetKind, String), usize>,
}

/// A set as far as it has been defined. Its members are nodes or elements of the model.
struct Resolved {
    scope: usize,
    kind: SetKind,
    name: String,
    is_internal: bool,
    /// Sets get their tags in this order, so that a cell's lowest tag is that of its section.
    rank: Rank,
    members: Vec<(u32, Member)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Section,
    Set,
    Block,
}

#[derive(Default)]
pub(super) struct Assembly {
    pub(super) model: Model,
    scopes: Vec<Scope>,
    /// The index of each instance's scope, by its name in upper case.
    instances: HashMap<String, usize>,
    /// The type of each block of elements, after the index of its first.
    types: Vec<(usize, ElementType)>,
    sets: Vec<Resolved>,
    budget: Budget,
}

impl Assembly {
    pub(super) fn instance_count(&self) -> usize {
        self.instances.len()
    }

    /// Adds an instance, or last of all what stands outside them.
    pub(super) fn add(&mut self, instance: Option<String>, mut part: Part) -> Result<()> {
        let twice = |kind: &'static str| move |id| Error::Input(format!("{kind} {id} is defined twice; remove one"));
        let nodes = Ids::new(part.node_ids).map_err(twice("node"))?;
        let elements = Ids::new(part.elements.numbers.clone()).map_err(twice("element"))?;
        let (first_node, first_element) = (self.model.points.len() as u32, self.model.elements.len());
        part.elements.look_up_nodes(&nodes, first_node)?;
        self.budget.allow_for(part.points.len() + part.elements.len());
        // Each instance repeats its part's lines, even those that add no members.
        let entries: usize = part.definitions.iter().map(|definition| 1 + definition.entries.len()).sum();
        self.budget.spend(entries + part.types.len() + part.sections.len())?;
        self.model.points.append(&mut part.points);
        self.model.elements.append(part.elements);
        self.types.extend(part.types.iter().map(|&(first, kind)| (first_element + first, kind)));

        let scope = self.scopes.len();
        self.instances.extend(instance.iter().map(|name| (name.to_uppercase(), scope)));
        let ids = [(nodes, first_node), (elements, first_element as u32)];
        self.scopes.push(Scope { instance, ids, sets: HashMap::new() });
        part.definitions.into_iter().try_for_each(|definition| self.define(scope, definition))?;
        for (name, material) in part.sections {
            let Some(set) = self.find_set(scope, SetKind::Elements, &name) else { continue };
            let set = &mut self.sets[set];
            set.rank = Rank::Section;
            // The material is all that the user has called these elements.
            if let Some(material) = material.filter(|_| set.is_internal) {
                (set.name, set.is_internal) = (material, false);
            }
        }
        Ok(())
    }

    fn define(&mut self, scope: usize, definition: Definition) -> Result<()> {
        let Definition { kind, name, is_internal, instance, entries, .. } = definition;
        let in_set = |error| Error::Input(format!("the set or surface `{name}` {error}"));
        let source = instance.map_or(Ok(scope), |instance| {
            let missing = || in_set(Error::Input(format!("is of an unknown instance `{instance}`; correct that")));
            self.instances.get(&instance.to_uppercase()).copied().ok_or_else(missing)
        })?;
        let mut members = Vec::new();
        for entry in &entries {
            let (added, mut budget) = (members.len(), self.budget);
            self.resolve(source, kind, entry, &mut members, &mut budget).map_err(in_set)?;
            budget.spend(members.len() - added)?;
            self.budget = budget;
        }
        let index = *self.scopes[scope].sets.entry((kind, name.to_uppercase())).or_insert(self.sets.len());
        if index == self.sets.len() {
            let rank = if matches!(entries[..], [Entry::Block(_)]) { Rank::Block } else { Rank::Set };
            self.sets.push(Resolved { scope, kind, name, is_internal, rank, members });
        } else {
            self.sets[index].members.append(&mut members);
        }
        Ok(())
    }

    /// Adds what an `entry` of a set of some `kind` stands for. Numbers that the mesh lacks are passed over, as they
    /// may be those of elements that are left out.
    fn resolve(
        &self,
        scope: usize,
        kind: SetKind,
        entry: &Entry,
        members: &mut Vec<(u32, Member)>,
        budget: &mut Budget,
    ) -> Result<()> {
        let is_of_elements = matches!(kind, SetKind::Elements | SetKind::Surface);
        let (ids, first) = &self.scopes[scope].ids[usize::from(is_of_elements)];
        let whole = |index: u32| (first + index, Member::Whole);
        let mut named = |kind, name: &String| {
            let mut found = Vec::new();
            self.resolve(scope, kind, &Entry::Named(name.clone()), &mut found, budget)?;
            budget.spend(found.len()).map(|()| found)
        };
        match entry {
            &Entry::Range(range) => members.extend(ids.in_range(range, budget)?.map(whole)),
            &Entry::Block([start, end]) => members.extend((start as u32..end as u32).map(whole)),
            Entry::Named(name) => {
                let (scope, local) = self.split(scope, kind, name);
                if let Some(id) = numbers::id(local.as_bytes()) {
                    return self.resolve(scope, kind, &Entry::Range([id, id, 1]), members, budget);
                }
                // A union of surfaces may name some that are of nodes, or analytical.
                match self.find_set(scope, kind, local) {
                    Some(set) => members.extend(&self.sets[set].members),
                    None if kind == SetKind::Surface => {}
                    None => return Err(Error::Input(format!("uses `{name}`, which is not defined before; define it"))),
                }
            }
            Entry::NodesOf(name) => {
                let elements = named(SetKind::Elements, name)?;
                let nodes = elements.iter().flat_map(|member| self.model.elements.nodes(member.0 as usize));
                members.extend(nodes.filter(|&&node| node != NO_NODE).map(|&node| (node, Member::Whole)));
            }
            Entry::Faces(name, _) if !is_of_elements => members.extend(named(SetKind::Nodes, name)?),
            Entry::Faces(name, face) => {
                let all = || Ok((0..self.model.elements.len() as u32).map(|index| (index, Member::Whole)).collect());
                for (element, _) in if name.is_empty() { all() } else { named(SetKind::Elements, name) }? {
                    let (_, kind) = self.types[self.types.partition_point(|block| block.0 <= element as usize) - 1];
                    let number = self.model.elements.numbers[element as usize];
                    let missing =
                        || Error::Input(format!("has face {face} of element {number}, a {}; correct it", kind.shape));
                    members.push((element, kind.face(face).ok_or_else(missing)?));
                }
            }
        }
        Ok(())
    }

    /// The scope that a name in `scope` refers to, and the name there.
    fn split<'a>(&self, scope: usize, kind: SetKind, name: &'a str) -> (usize, &'a str) {
        let in_instance =
            |(instance, local): (&str, &'a str)| Some((*self.instances.get(&instance.to_uppercase())?, local));
        let is_own = self.scopes[scope].sets.contains_key(&(kind, name.to_uppercase()));
        name.split_once('.').filter(|_| !is_own).and_then(in_instance).unwrap_or((scope, name))
    }

    fn find_set(&self, scope: usize, kind: SetKind, name: &str) -> Option<usize> {
        let (scope, local) = self.split(scope, kind, name);
        self.scopes[scope].sets.get(&(kind, local.to_uppercase())).copied()
    }

    /// An instance's set is called `INSTANCE.SET`. `SET` alone means those of all instances, unless the assembly has
    /// one of that name. Each of several instances is a region too.
    pub(super) fn into_model(self) -> Model {
        let Self { mut model, scopes, instances, mut sets, .. } = self;
        sets.retain(|set| !set.is_internal && !set.members.is_empty());
        sets.sort_by_key(|set| set.rank);
        let outer = sets.iter().filter(|set| scopes[set.scope].instance.is_none());
        let outer = HashSet::<_>::from_iter(outer.map(|set| (set.kind, set.name.to_uppercase())));
        for Resolved { scope, kind, name, members, .. } in sets {
            let names = match &scopes[scope].instance {
                Some(instance) if outer.contains(&(kind, name.to_uppercase())) => vec![format!("{instance}.{name}")],
                Some(instance) if instances.len() > 1 => vec![format!("{instance}.{name}"), name],
                _ => vec![name],
            };
            if matches!(kind, SetKind::Elements | SetKind::Surface) {
                model.sets.push(Set { names, tag: None, members });
            } else {
                model.node_sets.push(NodeSet { names, tag: None, points: members.iter().map(|node| node.0).collect() });
            }
        }
        for Scope { instance, ids: [_, (ids, first)], .. } in scopes.into_iter().filter(|_| instances.len() > 1) {
            let members = (first..first + ids.len() as u32).map(|index| (index, Member::Whole)).collect();
            model.sets.extend(instance.map(|name| Set { names: vec![name], tag: None, members }));
        }
        model
    }
}
