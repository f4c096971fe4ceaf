//! The equation of a case, and what the tables of its materials and boundaries do.

use halogrid::Result;

use super::quantity::Scope;
use super::tree::Entry;
use super::{BuiltInTables, FormTables, Kind, Named};

pub(crate) enum Physics {
    BuiltIn(BuiltInTables),
    Form(FormTables),
}

/// What the table of a boundary does to the components of the fields, which are numbered from 0.
pub(crate) struct Effect {
    /// Those to which it gives values.
    pub(crate) fixed: Vec<usize>,
    /// Those to whose equations it may add terms.
    pub(crate) loaded: Vec<usize>,
}

/// The kind of a whole case; `None` is `form`.
pub(super) fn kind_of(root: &Entry) -> Result<Option<Kind>> {
    const KINDS: [(&str, Option<Kind>); 5] = [
        ("heat", Some(Kind::Heat)),
        ("darcy", Some(Kind::Darcy)),
        ("grad-div", Some(Kind::GradDiv)),
        ("curl-curl", Some(Kind::CurlCurl)),
        ("form", None),
    ];
    let physics = root.needs(root.find("physics"), "[physics]")?;
    physics.entries()?;
    physics.needs(physics.find("kind"), "kind = \"heat\"")?.one_of(&KINDS)
}

impl Physics {
    /// From the whole case, whose tables are known ones.
    pub(super) fn new(root: &Entry, kind: Option<Kind>, scope: &Scope) -> Result<Self> {
        let only_for = |table, kinds: &str, fits: bool| match root.find(table) {
            Some(table) if !fits => Err(table.place().error(format!("is for {kinds} alone; leave it out"))),
            _ => Ok(()),
        };
        only_for("time", "the kinds `heat` and `form`", matches!(kind, None | Some(Kind::Heat)))?;
        only_for("fields", "the kind `form`", kind.is_none())?;
        only_for("modes", "the kind `form`", kind.is_none())?;
        only_for("adapt", "the built-in kinds", kind.is_some())?;
        let physics = root.needs(root.find("physics"), "[physics]")?;
        match kind {
            Some(kind) => BuiltInTables::new(root, physics, kind, scope).map(Self::BuiltIn),
            None => FormTables::new(root, physics, scope).map(Self::Form),
        }
    }

    /// The tables of the materials, and whether each gives anything.
    pub(crate) fn materials(&self) -> Vec<Named<bool>> {
        match self {
            Self::BuiltIn(tables) => tables.materials.iter().map(|table| table.with(true)).collect(),
            Self::Form(tables) => tables.materials.iter().map(|table| table.with(table.value.has_data())).collect(),
        }
    }

    /// The tables of the boundaries.
    pub(crate) fn effects(&self) -> Vec<Named<Effect>> {
        match self {
            Self::BuiltIn(tables) => tables.conditions.iter().map(|table| table.with(table.value.effect())).collect(),
            Self::Form(FormTables { boundaries, fields, .. }) => {
                boundaries.iter().map(|table| table.with(table.value.effect(fields))).collect()
            }
        }
    }
}
