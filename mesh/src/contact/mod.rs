//! Parts of a mesh that touch or overlap without sharing faces. Nothing would flow between them,
//! which is seldom what was meant.

mod face;
mod merge;
mod search;

use std::collections::BTreeMap;
use std::fmt;

use halogrid_comm::{Comm, Error, Result};
use serde::{Deserialize, Serialize};

use self::search::FaceContact;
use crate::{Mesh, Touching};

const REMESH: &str = "mesh the parts together (in Gmsh, after BooleanFragments or Coherence)";
const SETTING: &str = "as `mesh.touching` in a case file, and else as the option `touching`";

/// Where two parts of a mesh meet without sharing faces.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contact {
    /// How they meet.
    pub kind: ContactKind,
    /// The name or the tag of each part's material.
    pub regions: [String; 2],
    /// The number of outer faces of the file's mesh, on either side, that were found to take part.
    pub faces: u64,
    /// The numbers in the file of two cells that meet.
    pub elements: [u64; 2],
    /// The centre of a face of one of those.
    pub near: [f64; 3],
}

/// How two parts meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ContactKind {
    /// They have some volume in common.
    Overlap,
    /// Faces of one lie on faces of the other. So it is at hanging nodes that the file does not declare.
    Touch,
}

impl Mesh {
    /// Merges or keeps the contacts of a whole, unrefined mesh, as `touching` says. With `None` they are errors.
    pub(crate) fn resolve_contacts(self, comm: &Comm, touching: Option<Touching>) -> Result<Self> {
        if touching == Some(Touching::Apart) {
            return Ok(self);
        }
        let found = search::find(&self);
        let Some(contacts) = self.describe(&found) else { return Ok(self) };
        if found.iter().any(|contact| contact.kind == ContactKind::Overlap) {
            return Err(Error::Input(format!(
                "{contacts}; parts that overlap, as those with a curved contact do if it is faceted differently, cannot \
                 be merged: {REMESH}, or choose `apart` if nothing is to flow between them ({SETTING})"
            )));
        }
        if touching.is_none() {
            return Err(Error::Input(format!(
                "{contacts}, so nothing would flow there; {REMESH}, or choose `merge` to join matching faces and \
                 hanging nodes, or `apart` to leave them so ({SETTING})"
            )));
        }

        let unmatched =
            |contacts| Error::Input(format!("{contacts}, and cannot be merged, as the faces do not match; {REMESH}"));
        let draft = merge::merged(&self, &found);
        drop(self);
        let merged = draft.and_then(|draft| draft.connect(comm)).map_err(|_| unmatched(contacts))?;
        match merged.describe(&search::find(&merged)) {
            Some(left) => Err(unmatched(left)),
            None => Ok(merged),
        }
    }

    /// The contacts that a whole, unrefined mesh was allowed to keep.
    pub(crate) fn contacts(&self) -> Vec<Contact> {
        if self.0.properties.may_touch { self.by_materials(&search::find(self)) } else { Vec::new() }
    }

    /// The first contact, if there is any, and how many others there are.
    fn describe(&self, found: &[FaceContact]) -> Option<String> {
        match &self.by_materials(found)[..] {
            [] => None,
            [only] => Some(only.to_string()),
            all @ [first, ..] => Some(format!("{first} (`halogrid mesh` lists all {} such contacts)", all.len())),
        }
    }

    /// One contact for each kind and pair of materials, overlaps first.
    fn by_materials(&self, found: &[FaceContact]) -> Vec<Contact> {
        let file = self.unrefined();
        let names = BTreeMap::from_iter(self.region_names().map(|(name, tag)| (tag, name)));
        let name = |tag: i32| names.get(&tag).map_or_else(|| tag.to_string(), |&name| name.clone());

        let mut contacts = BTreeMap::new();
        for &FaceContact { ref face, kind, other_cell } in found {
            let mut cells = [face.cell, other_cell];
            cells.sort_by_key(|&cell| self.material(cell));
            let materials = cells.map(|cell| self.material(cell));
            let contact = contacts.entry((kind, materials)).or_insert_with(|| Contact {
                kind,
                regions: materials.map(name),
                faces: 0,
                elements: cells.map(|cell| file.numbers[cell]),
                near: face.centre.into(),
            });
            contact.faces += 1;
        }
        contacts.into_values().collect()
    }
}

impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { kind, regions: [a, b], faces, elements: [first, second], near } = self;
        if a == b {
            write!(f, "parts of region `{a}`")?;
        } else {
            write!(f, "the regions `{a}` and `{b}`")?;
        }
        match kind {
            ContactKind::Overlap => write!(f, " overlap")?,
            ContactKind::Touch => write!(f, " touch without sharing faces, or have undeclared hanging nodes")?,
        }
        let [x, y, z] = near.map(|x| x as f32);
        write!(f, " ({faces} faces; see elements {first} and {second}, near [{x}, {y}, {z}])")
    }
}
