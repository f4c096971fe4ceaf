//! What goes into a result file.

use std::collections::BTreeSet;

use bytemuck::Pod;
use halogrid_cell::Shape;
use halogrid_comm::{Comm, Layout, Result, ensure_input};
use hdf5::H5Type;

use super::array::{Array, RowOrder};
use super::entry::Entry;
use super::paths::{ResultPaths, portable};
use super::prisms::SplitPrisms;
use super::{CaseRecord, Centre, FieldData, GridPoints, ResultData, Tessellation, Topology, tessellation};

/// The dataset with [`CaseRecord::mesh_digests`].
pub(super) const MESH_DIGESTS: &str = "case/mesh_digests";

/// The datasets with the coordinates of a grid's points.
pub(super) const GRID_AXES: [&str; 3] = ["mesh/x", "mesh/y", "mesh/z"];

/// The arrays of a result file.
pub(super) struct Contents<'a> {
    pub(super) geometry: GeometryData<'a>,
    /// The arrays that viewers offer, by name. They show the first at once.
    pub(super) attributes: Vec<(&'a str, Centre, Array<'a>)>,
    others: Vec<Array<'a>>,
    pub(super) entries: Vec<(String, Entry)>,
}

pub(super) enum GeometryData<'a> {
    Grid(&'a GridPoints),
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
            GeometryData::Grid(_) => &[][..],
            GeometryData::Cells { arrays, .. } => &arrays[..],
        };
        geometry.iter().chain(self.attributes.iter().map(|(_, _, array)| array)).chain(&self.others).collect()
    }
}

impl<'a> ResultData<'a> {
    pub(super) fn comm(&self) -> &'a Comm {
        match self.topology {
            Topology::Grid(grid) => grid.layout.comm(),
            Topology::Cells(mesh) => mesh.cell_layout().comm(),
        }
    }

    fn rows(&self, centre: Centre) -> RowOrder<'a> {
        match (self.topology, centre) {
            (Topology::Grid(grid), _) => RowOrder::Lexicographic(grid),
            (Topology::Cells(mesh), Centre::Point) => RowOrder::ByOwner(mesh.point_layout().clone()),
            (Topology::Cells(mesh), Centre::Cell) => RowOrder::ByOwner(mesh.piece_layout().clone()),
        }
    }

    /// What viewers get in place of the pieces, if there are prisms among those. Collective.
    pub(super) fn view(&self) -> Result<Option<SplitPrisms>> {
        match self.topology {
            Topology::Cells(mesh) if tessellation::shapes(mesh)?.contains(&Shape::Prism) => {
                SplitPrisms::new(mesh).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// The contents of a result at `paths`, given its [view](Self::view). Collective.
    pub(super) fn contents<'c>(&'c self, paths: &ResultPaths, view: Option<&'c SplitPrisms>) -> Result<Contents<'c>> {
        let (comm, metadata) = (self.comm(), self.metadata);
        let mut contents = match self.topology {
            Topology::Grid(grid) => Contents::of_grid(grid),
            Topology::Cells(mesh) => Contents::of_tessellation(mesh, view)?,
        };
        contents.entries.extend([
            ("ranks".into(), Entry::Attribute(comm.size() as i32)),
            ("residuals".into(), Entry::Numbers(metadata.residuals.into(), None)),
            ("fields".into(), Entry::Texts(self.fields.iter().map(|field| field.name.clone()).collect())),
            ("inputs".into(), Entry::Texts(metadata.inputs.iter().map(|input| paths.path_to(input)).collect())),
        ]);
        self.check_fields(comm)?;
        for field @ FieldData { name, centre, components, values, .. } in &self.fields {
            contents.add_exact_data(comm, field)?;
            let (group, width) = (if *centre == Centre::Point { "point_fields" } else { "cell_fields" }, *components);
            let path = format!("{group}/{}", portable(name));
            let stored = Array::stored(&path, self.rows(*centre), width, &values[..]);
            let fill = move |piece: usize, row: &mut [f64]| row.copy_from_slice(&values[piece * width..][..width]);
            let view = view.filter(|_| *centre == Centre::Cell);
            contents.show(name, *centre, stored, view.map(|view| view.array(&format!("view/{path}"), width, fill)));
        }
        if let Topology::Cells(mesh) = self.topology {
            let shown_tags = metadata.case.map_or(&[][..], |case| &case.shown_tags);
            let material = move |piece, row: &mut [_]| {
                let cell = mesh.piece(piece).0;
                let shown = shown_tags.get(cell).copied().flatten();
                row[0] = shown.unwrap_or_else(|| mesh.groups().lowest_tag(mesh.label(cell)));
            };
            contents.add_mesh_attribute("material", Centre::Cell, self.rows(Centre::Cell), view, material);
            contents.add_tag_sets(mesh);
            if let Some(case) = metadata.case {
                contents.add_case(mesh.cell_layout(), case)?;
            }
            for (path, keys) in mesh.keys() {
                contents.add_list(comm, path, 1, keys)?;
            }
        }
        let centre = if let Topology::Grid(_) = self.topology { Centre::Point } else { Centre::Cell };
        let (rows, rank) = (self.rows(centre), comm.rank());
        match comm.size() {
            ..=256 => contents.add_mesh_attribute("rank", centre, rows, view, move |_, row| row[0] = rank as u8),
            _ => contents.add_mesh_attribute("rank", centre, rows, view, move |_, row| row[0] = rank as i32),
        }
        Ok(contents)
    }

    fn check_fields(&self, comm: &Comm) -> Result<()> {
        let is_on_mesh = matches!(self.topology, Topology::Cells(_));
        let mut names = BTreeSet::from(["rank".to_string()]);
        if is_on_mesh {
            names.insert("material".into());
        }
        for FieldData { name, centre, components, values, .. } in &self.fields {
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
                [1, 3, 9].contains(components) && values.len() == owned * components,
                "the field `{name}` has {components} components and {} values on rank {}; give \
                 1, 3 or 9 components for each of the {owned} {items} that it owns",
                values.len(),
                comm.rank()
            );
        }
        Ok(())
    }
}

impl<'a> Contents<'a> {
    fn of_grid(grid: &'a GridPoints) -> Self {
        let mut entries = vec![("spacing".into(), Entry::Spacing(grid.spacing))];
        for (axis, path) in GRID_AXES.into_iter().enumerate() {
            let coordinates = (1..=grid.shape[axis]).map(|index| index as f64 * grid.spacing[axis]);
            entries.push((path.into(), Entry::Numbers(coordinates.collect(), None)));
        }
        Self { geometry: GeometryData::Grid(grid), attributes: Vec::new(), others: Vec::new(), entries }
    }

    fn of_tessellation(mesh: &'a dyn Tessellation, view: Option<&'a SplitPrisms>) -> Result<Self> {
        let named = mesh.groups().named_tags();
        let (names, tags) = named.map(|(name, tag)| (name.replace('\0', " "), i64::from(tag))).unzip();
        let entries = vec![
            ("mesh/order".into(), Entry::Integer(mesh.order() as i64)),
            ("mesh/material_names".into(), Entry::Texts(names)),
            ("mesh/material_tags".into(), Entry::Integers(tags)),
        ];
        let point = |point, row: &mut [_]| row.copy_from_slice(&mesh.point(point));
        let points = Array::computed("mesh/points", RowOrder::ByOwner(mesh.point_layout().clone()), 3, point);
        let shapes = tessellation::shapes(mesh)?;
        let shape = if let [only] = shapes[..] { Some(only) } else { None };
        let (mut others, pieces) = (tessellation::cells(mesh, shape)?, tessellation::pieces(mesh, shape)?);
        let (shape, layout, cells) = match view {
            Some(view) => {
                others.push(pieces);
                (shape.and(Some(Shape::Tetrahedron)), &view.layout, view.cells(mesh, shape.is_none())?)
            }
            None => (shape, mesh.piece_layout(), pieces),
        };
        let geometry = GeometryData::Cells { shape, count: layout.global_len(), arrays: Box::new([points, cells]) };
        Ok(Self { geometry, attributes: Vec::new(), others, entries })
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

    /// Shows an integer that belongs to the mesh, such as the material.
    fn add_mesh_attribute<T: Pod + H5Type + Send>(
        &mut self,
        name: &'a str,
        centre: Centre,
        rows: RowOrder<'a>,
        view: Option<&'a SplitPrisms>,
        fill: impl Fn(usize, &mut [T]) + Copy + Sync + 'a,
    ) {
        let stored = Array::computed(&format!("mesh/{name}"), rows, 1, fill);
        self.show(name, centre, stored, view.map(|view| view.array(&format!("mesh/view/{name}"), 1, fill)));
    }

    /// Stores all tags of each cell, if some cells have several: the number of its set, and each set's tags.
    fn add_tag_sets(&mut self, mesh: &'a dyn Tessellation) {
        let sets = &mesh.groups().tags;
        if sets.iter().all(|tags| tags.len() <= 1) {
            return;
        }
        let members = (0..).zip(sets).flat_map(|(set, tags)| tags.iter().map(move |&tag| (set, i64::from(tag))));
        let (numbers, tags) = members.unzip();
        self.entries.push(("mesh/set_numbers".into(), Entry::Integers(numbers)));
        self.entries.push(("mesh/set_tags".into(), Entry::Integers(tags)));
        let fill = move |cell, row: &mut [i32]| row[0] = mesh.label(cell) as i32;
        self.others.push(Array::computed("mesh/set", RowOrder::ByOwner(mesh.cell_layout().clone()), 1, fill));
    }

    /// Stores a field's count of components, its coefficients and its unknowns, if it has them.
    fn add_exact_data(&mut self, comm: &Comm, field: &'a FieldData) -> Result<()> {
        let name = portable(&field.name);
        if field.given > 1 {
            self.entries.push((format!("components/{name}"), Entry::Integer(field.given as i64)));
        }
        if let Some((space, order, values)) = &field.coefficients {
            self.entries.push((format!("coefficients/{name}/space"), Entry::Text(space.clone())));
            self.entries.push((format!("coefficients/{name}/order"), Entry::Integer(*order as i64)));
            self.add_list(comm, &format!("coefficients/{name}/values"), field.given, values)?;
        }
        field
            .unknowns
            .as_deref()
            .map_or(Ok(()), |values| self.add_list(comm, &format!("unknowns/{name}"), field.given, values))
    }

    /// Stores the ranks' `values` in rows of `width`, one rank's after the other's.
    fn add_list<T: Pod + H5Type>(&mut self, comm: &Comm, path: &str, width: usize, values: &'a [T]) -> Result<()> {
        self.others.push(Array::stored(
            path,
            RowOrder::ByOwner(Layout::new(comm, values.len() / width)?),
            width,
            values,
        ));
        Ok(())
    }

    /// Stores a case with the names of its tables of materials and, if there are several, which counts in each cell.
    fn add_case(&mut self, cells: &Layout, case: &'a CaseRecord) -> Result<()> {
        let mut add = |path: &str, entry| self.entries.push((path.into(), entry));
        add("case/text", Entry::Text(case.text.clone()));
        add("case/overrides", Entry::Texts(case.overrides.clone()));
        if let Some(digests) = case.mesh_digests {
            add(MESH_DIGESTS, Entry::Integers(digests.into()));
        }
        if let Some(digest) = case.data_digest {
            add("case/data_digest", Entry::Integers(vec![digest]));
        }
        if let Some(steps) = case.save_interval {
            add("case/every", Entry::Integers(vec![steps as i64]));
        }
        if !case.materials.is_empty() {
            add("mesh/table_names", Entry::Texts(case.materials.iter().map(|name| name.replace('\0', " ")).collect()));
        }
        if case.materials.len() > 1 {
            let (given, owned) = (case.material_of_cell.len(), cells.owned_len());
            ensure_input!(given >= owned, "a case has materials for {given} of {owned} cells; give one for each");
            self.add_list(cells.comm(), "mesh/table", 1, &case.material_of_cell[..owned])?;
        }
        Ok(())
    }
}
