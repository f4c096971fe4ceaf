//! What goes into a result file.

use std::collections::BTreeSet;

use halogrid_comm::{Comm, Layout, Result, ensure_input};

use super::array::{Array, Rows};
use super::files::portable;
use super::notes::Note;
use super::{Centre, Domain, Field, Output, drawing};
use crate::{Grid, Shape};

/// The arrays of a result file.
pub(super) struct Contents<'a> {
    pub(super) geometry: Geometry<'a>,
    /// The arrays that viewers offer, by name.
    pub(super) attributes: Vec<(&'a str, Centre, Array<'a>)>,
    others: Vec<Array<'a>>,
    pub(super) notes: Vec<(String, Note)>,
}

pub(super) enum Geometry<'a> {
    Grid(&'a Grid),
    /// The one shape of the cells if they have one, their count, and the points and the cells.
    Cells {
        shape: Option<Shape>,
        count: u64,
        arrays: Box<[Array<'a>; 2]>,
    },
}

impl Contents<'_> {
    pub(super) fn arrays(&self) -> Vec<&Array<'_>> {
        let geometry = match &self.geometry {
            Geometry::Grid(_) => &[][..],
            Geometry::Cells { arrays, .. } => &arrays[..],
        };
        geometry.iter().chain(self.attributes.iter().map(|(_, _, array)| array)).chain(&self.others).collect()
    }
}

impl<'a> Output<'a> {
    fn rows(&self, centre: Centre) -> Rows<'a> {
        match (self.domain, centre) {
            (Domain::Grid(grid), _) => Rows::Lexicographic(grid),
            (Domain::Cells(drawing), Centre::Point) => Rows::ByOwner(drawing.point_layout().clone()),
            (Domain::Cells(drawing), Centre::Cell) => Rows::ByOwner(drawing.piece_layout().clone()),
        }
    }

    pub(super) fn contents(&self, comm: &Comm) -> Result<Contents<'_>> {
        let centre = if let Domain::Grid(_) = self.domain { Centre::Point } else { Centre::Cell };
        let (path, rows, rank) = ("mesh/rank", self.rows(centre), comm.rank());
        let owners = match comm.size() {
            ..=256 => Array::computed(path, rows, 1, move |_, row| row[0] = rank as u8),
            _ => Array::computed(path, rows, 1, move |_, row| row[0] = rank as i32),
        };
        let mut attributes = vec![("rank", centre, owners)];
        let (mut others, mut notes) = (Vec::new(), self.notes.clone());
        let names = self.fields.iter().map(|field| field.name.clone()).collect();
        notes.extend([
            ("ranks".into(), Note::Attribute(comm.size() as i32)),
            ("residuals".into(), Note::Numbers(self.residuals.into(), None)),
            ("fields".into(), Note::Texts(names)),
        ]);
        let geometry = match self.domain {
            Domain::Grid(grid) => {
                notes.push(("spacing".into(), Note::Spacing(grid.spacing())));
                Geometry::Grid(grid)
            }
            Domain::Cells(drawing) => {
                let mesh = drawing.mesh();
                let named = mesh.file().cell_groups.names.iter();
                let named =
                    named.flat_map(|(name, tags)| tags.iter().map(|&tag| (name.replace('\0', " "), i64::from(tag))));
                let (names, tags) = named.unzip();
                notes.extend([
                    ("mesh/order".into(), Note::Integer(drawing.order() as i64)),
                    ("mesh/material_names".into(), Note::Texts(names)),
                    ("mesh/material_tags".into(), Note::Integers(tags)),
                ]);
                let material = move |piece, row: &mut [_]| row[0] = mesh.material(drawing.piece(piece).0);
                let materials = Array::computed("mesh/material", self.rows(centre), 1, material);
                attributes.push(("material", centre, materials));
                let point = |point, row: &mut [_]| row.copy_from_slice(&drawing.point(point));
                let points = Array::computed("mesh/points", self.rows(Centre::Point), 3, point);
                let shape = drawing::common_shape(drawing)?;
                others = drawing::cells(drawing, shape)?;
                let arrays = Box::new([points, drawing::pieces(drawing, shape)?]);
                Geometry::Cells { shape, count: drawing.piece_layout().global_len(), arrays }
            }
        };

        let mut names: BTreeSet<_> = attributes.iter().map(|(name, ..)| name.to_string()).collect();
        for Field { name, centre, components, values } in &self.fields {
            ensure_input!(
                !name.is_empty() && !name.contains(char::is_control) && names.insert(portable(name)),
                "a field cannot be called {name:?}: give each a printable name of its own, other \
                 than `rank` and `material`"
            );
            let (group, items) = match centre {
                Centre::Point => ("point_fields", "points"),
                Centre::Cell => ("cell_fields", "cells"),
            };
            ensure_input!(
                matches!(self.domain, Domain::Cells(_)) || *centre == Centre::Point,
                "a grid has no cells; give `{name}` as a point field"
            );
            let rows = self.rows(*centre);
            let owned = rows.layout().owned_len();
            ensure_input!(
                [1, 3].contains(components) && values.len() == owned * components,
                "the field `{name}` has {components} components and {} values on rank {rank}; give \
                 1 or 3 components for each of the {owned} {items} that it owns",
                values.len()
            );
            let array = Array::stored(&format!("{group}/{}", portable(name)), rows, *components, &values[..]);
            attributes.push((name, *centre, array));
        }
        for (path, values) in &self.lists {
            let rows = Rows::ByOwner(Layout::new(comm, values.len())?);
            others.push(Array::stored(path, rows, 1, &values[..]));
        }
        if let Some(keys) = self.keys {
            others.push(Array::stored("mesh/keys", Rows::ByOwner(Layout::new(comm, keys.len())?), 1, keys));
        }
        Ok(Contents { geometry, attributes, others, notes })
    }
}
