//! What goes into a result file.

use std::collections::{BTreeMap, BTreeSet};

use bytemuck::Pod;
use halogrid_comm::{Comm, Layout, Result, ensure_input};
use hdf5::H5Type;

use super::array::{Array, Rows};
use super::files::{Names, portable};
use super::notes::Note;
use super::prisms::View;
use super::{Centre, Domain, Drawing, Field, Output, drawing};
use crate::{Grid, Mesh, Region, Shape};

/// The datasets with the coordinates of a grid's points.
pub(super) const GRID_AXES: [&str; 3] = ["mesh/x", "mesh/y", "mesh/z"];

/// The arrays of a result file.
pub(super) struct Contents<'a> {
    pub(super) geometry: Geometry<'a>,
    /// The arrays that viewers offer, by name. They show the first at once.
    pub(super) attributes: Vec<(&'a str, Centre, Array<'a>)>,
    others: Vec<Array<'a>>,
    pub(super) notes: Vec<(String, Note)>,
}

pub(super) enum Geometry<'a> {
    Grid(&'a Grid),
    /// As viewers get them: the one shape of the cells if they have one, their count, and the points and the cells.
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

    /// What viewers get in place of the pieces, if there are prisms among those. Collective.
    pub(super) fn view(&self) -> Result<Option<View>> {
        match self.domain {
            Domain::Cells(drawing) if drawing::shapes(drawing)?.contains(&Shape::Prism) => View::new(drawing).map(Some),
            _ => Ok(None),
        }
    }

    /// The contents of a result at `names`, given its [view](Self::view). Collective.
    pub(super) fn contents<'c>(&'c self, comm: &Comm, names: &Names, view: Option<&'c View>) -> Result<Contents<'c>> {
        let mut contents = match self.domain {
            Domain::Grid(grid) => Contents::of_grid(grid),
            Domain::Cells(drawing) => Contents::of_drawing(drawing, view)?,
        };
        contents.notes.extend(self.notes.iter().cloned());
        contents.notes.extend([
            ("ranks".into(), Note::Attribute(comm.size() as i32)),
            ("residuals".into(), Note::Numbers(self.residuals.into(), None)),
            ("fields".into(), Note::Texts(self.fields.iter().map(|field| field.name.clone()).collect())),
            ("inputs".into(), Note::Texts(self.inputs.iter().map(|input| names.path_to(input)).collect())),
        ]);
        self.check_fields(comm)?;
        for Field { name, centre, components, values } in &self.fields {
            let (group, width) = (if *centre == Centre::Point { "point_fields" } else { "cell_fields" }, *components);
            let path = format!("{group}/{}", portable(name));
            let stored = Array::stored(&path, self.rows(*centre), width, &values[..]);
            let fill = move |piece: usize, row: &mut [f64]| row.copy_from_slice(&values[piece * width..][..width]);
            let view = view.filter(|_| *centre == Centre::Cell);
            contents.show(name, *centre, stored, view.map(|view| view.array(&format!("view/{path}"), width, fill)));
        }
        if let Domain::Cells(drawing) = self.domain {
            let material = move |piece, row: &mut [_]| row[0] = drawing.mesh().material(drawing.piece(piece).0);
            contents.add_mark("material", Centre::Cell, self.rows(Centre::Cell), view, material);
            contents.add_tag_sets(drawing.mesh());
            contents.add_tables(drawing.mesh(), &self.material_tables);
        }
        let centre = if let Domain::Grid(_) = self.domain { Centre::Point } else { Centre::Cell };
        let (rows, rank) = (self.rows(centre), comm.rank());
        match comm.size() {
            ..=256 => contents.add_mark("rank", centre, rows, view, move |_, row| row[0] = rank as u8),
            _ => contents.add_mark("rank", centre, rows, view, move |_, row| row[0] = rank as i32),
        }

        for (path, values) in &self.lists {
            let rows = Rows::ByOwner(Layout::new(comm, values.len())?);
            contents.others.push(Array::stored(path, rows, 1, &values[..]));
        }
        if let Some(keys) = self.keys {
            contents.others.push(Array::stored("mesh/keys", Rows::ByOwner(Layout::new(comm, keys.len())?), 1, keys));
        }
        Ok(contents)
    }

    fn check_fields(&self, comm: &Comm) -> Result<()> {
        let is_on_mesh = matches!(self.domain, Domain::Cells(_));
        let mut names = BTreeSet::from(["rank".to_string()]);
        if is_on_mesh {
            names.insert("material".into());
        }
        for Field { name, centre, components, values } in &self.fields {
            ensure_input!(
                !name.is_empty() && !name.contains(char::is_control) && names.insert(portable(name)),
                "a field cannot be called {name:?}: give each a printable name of its own, other \
                 than `rank` and `material`"
            );
            ensure_input!(
                is_on_mesh || *centre == Centre::Point,
                "a grid has no cells; give `{name}` as a point field"
            );
            let items = if *centre == Centre::Point { "points" } else { "cells" };
            let owned = self.rows(*centre).layout().owned_len();
            ensure_input!(
                [1, 3].contains(components) && values.len() == owned * components,
                "the field `{name}` has {components} components and {} values on rank {}; give \
                 1 or 3 components for each of the {owned} {items} that it owns",
                values.len(),
                comm.rank()
            );
        }
        Ok(())
    }
}

impl Mesh {
    /// The names of the regions and their tags, side by side, as a result has them.
    #[doc(hidden)]
    pub fn material_names(&self) -> (Vec<String>, Vec<i64>) {
        let named = self.file().cell_groups.names.iter();
        named.flat_map(|(name, tags)| tags.iter().map(|&tag| (name.replace('\0', " "), i64::from(tag)))).unzip()
    }
}

impl<'a> Contents<'a> {
    fn of_grid(grid: &'a Grid) -> Self {
        let mut notes = vec![("spacing".into(), Note::Spacing(grid.spacing()))];
        for (axis, path) in GRID_AXES.into_iter().enumerate() {
            // The first point lies one spacing from the origin.
            let coordinates = (1..=grid.shape()[axis]).map(|index| index as f64 * grid.spacing()[axis]);
            notes.push((path.into(), Note::Numbers(coordinates.collect(), None)));
        }
        Self { geometry: Geometry::Grid(grid), attributes: Vec::new(), others: Vec::new(), notes }
    }

    fn of_drawing(drawing: &'a dyn Drawing, view: Option<&'a View>) -> Result<Self> {
        let (names, tags) = drawing.mesh().material_names();
        let notes = vec![
            ("mesh/order".into(), Note::Integer(drawing.order() as i64)),
            ("mesh/material_names".into(), Note::Texts(names)),
            ("mesh/material_tags".into(), Note::Integers(tags)),
        ];
        let point = |point, row: &mut [_]| row.copy_from_slice(&drawing.point(point));
        let points = Array::computed("mesh/points", Rows::ByOwner(drawing.point_layout().clone()), 3, point);
        let shapes = drawing::shapes(drawing)?;
        let shape = if let [only] = shapes[..] { Some(only) } else { None };
        let (mut others, pieces) = (drawing::cells(drawing, shape)?, drawing::pieces(drawing, shape)?);
        let (shape, layout, cells) = match view {
            Some(view) => {
                others.push(pieces);
                (shape.and(Some(Shape::Tetrahedron)), &view.layout, view.cells(drawing, shape.is_none())?)
            }
            None => (shape, drawing.piece_layout(), pieces),
        };
        let geometry = Geometry::Cells { shape, count: layout.global_len(), arrays: Box::new([points, cells]) };
        Ok(Self { geometry, attributes: Vec::new(), others, notes })
    }

    /// Stores an array, and offers it to viewers, or else its counterpart `in_view`.
    fn show(&mut self, name: &'a str, centre: Centre, stored: Array<'a>, in_view: Option<Array<'a>>) {
        match in_view {
            Some(shown) => {
                self.attributes.push((name, centre, shown));
                self.others.push(stored);
            }
            None => self.attributes.push((name, centre, stored)),
        }
    }

    /// Shows a number that belongs to the mesh, such as the material.
    fn add_mark<T: Pod + H5Type + Send>(
        &mut self,
        name: &'a str,
        centre: Centre,
        rows: Rows<'a>,
        view: Option<&'a View>,
        fill: impl Fn(usize, &mut [T]) + Copy + Sync + 'a,
    ) {
        let stored = Array::computed(&format!("mesh/{name}"), rows, 1, fill);
        self.show(name, centre, stored, view.map(|view| view.array(&format!("mesh/view/{name}"), 1, fill)));
    }

    /// Stores all tags of each cell, if some cells have several: the number of its set, and each set's tags.
    fn add_tag_sets(&mut self, mesh: &'a Mesh) {
        let sets = &mesh.file().cell_groups.tags;
        if sets.iter().all(|tags| tags.len() <= 1) {
            return;
        }
        let members = (0..).zip(sets).flat_map(|(set, tags)| tags.iter().map(move |&tag| (set, i64::from(tag))));
        let (numbers, tags) = members.unzip();
        self.notes.push(("mesh/set_numbers".into(), Note::Integers(numbers)));
        self.notes.push(("mesh/set_tags".into(), Note::Integers(tags)));
        let fill = move |cell, row: &mut [i32]| row[0] = mesh.label(cell) as i32;
        self.others.push(Array::computed("mesh/set", Rows::ByOwner(mesh.cells().layout().clone()), 1, fill));
    }

    /// Stores the names of a case's tables of materials and, if there are several, which counts in each cell.
    fn add_tables(&mut self, mesh: &'a Mesh, tables: &[(String, Option<Region>)]) {
        if tables.is_empty() {
            return;
        }
        let names = tables.iter().map(|(name, _)| name.replace('\0', " "));
        self.notes.push(("mesh/table_names".into(), Note::Texts(names.collect())));
        if tables.len() == 1 {
            return;
        }
        let groups = &mesh.file().cell_groups;
        let mut by_tag = BTreeMap::new();
        for (index, (_, region)) in (0..).zip(tables) {
            match region {
                Some(Region::Named(name)) => by_tag.extend(groups.names[name].iter().map(|&tag| (tag, index))),
                Some(Region::Tag(tag)) => _ = by_tag.insert(*tag, index),
                None => {}
            }
        }
        let last = |tags: &Vec<i32>| tags.iter().filter_map(|tag| by_tag.get(tag).copied()).max().unwrap_or(0);
        let by_label: Vec<i32> = groups.tags.iter().map(last).collect();
        let fill = move |cell, row: &mut [i32]| row[0] = by_label[mesh.label(cell) as usize];
        self.others.push(Array::computed("mesh/table", Rows::ByOwner(mesh.cells().layout().clone()), 1, fill));
    }
}
