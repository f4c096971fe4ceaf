//! The table `[mesh]`: the file or the box, and how a mesh is made of it.

use std::path::{Path, PathBuf};

use halogrid::{Boundary, Comm, Mesh, MeshBuilder, Periodic, Result, Shape, Touching};

use super::scope::Scope;
use super::selection::Where;
use super::tree::{BACKSLASHES, Entry, OVERRIDE, Place, Value};
use super::{Named, REST};

const TOUCHING: [(&str, Touching); 2] = [("merge", Touching::Merge), ("apart", Touching::Apart)];

pub(super) struct MeshTable {
    source: Named<Source>,
    refine: usize,
    scale: Option<Named<f64>>,
    builder: MeshBuilder,
    periodic: Option<Named<bool>>,
    /// Where the case says so, if it is.
    pub(super) axisymmetric: Option<Place>,
    /// The groups that the case adds.
    pub(super) regions: Vec<Where>,
    boundaries: Vec<Where>,
}

enum Source {
    File(PathBuf),
    Supplied(Mesh),
    Cuboid { shape: Shape, counts: [usize; 3], size: [f64; 3] },
}

impl MeshTable {
    /// From the case at `path`. Unless it says otherwise, paired surfaces with a condition are not joined.
    pub(super) fn new(
        table: &Entry,
        supplied: Option<&Mesh>,
        [materials, boundaries]: [Option<&Entry>; 2],
        path: &Path,
        scope: &Scope,
    ) -> Result<Self> {
        let [file, cuboid, size, refine, scale, periodic, touching, axisymmetric] =
            table.pick(["file", "box", "size", "refine", "scale", "periodic", "touching", "axisymmetric"])?;
        let is_axisymmetric = axisymmetric.map_or(Ok(false), Entry::flag)?;
        if let (Some(_), Some(key)) = (supplied, size.or(periodic).or(touching)) {
            return Err(key
                .place()
                .error("is for a mesh that is read; leave it out, as this one has been made already"));
        }
        let source = match (supplied, file, cuboid) {
            (Some(mesh), ..) => table.named(Source::Supplied(mesh.clone())),
            (None, Some(file), None) => file.named(Source::File(file_path(path, file)?)),
            (None, None, Some(cuboid)) => cuboid.named(Source::cuboid(cuboid, scope)?),
            (None, Some(_), Some(cuboid)) => {
                return Err(cuboid.place().error("cannot go with a `file`; leave one out"));
            }
            (None, None, None) => {
                return Err(table
                    .place()
                    .error("needs `file = \"NAME.msh\"`, or `box = { size = [1, 1], cells = [8, 8] }`"));
            }
        };
        if let Some(size) = size.filter(|_| cuboid.is_some()) {
            return Err(size.place().error("is for a .geo or STEP `file`; give a box its `cells`"));
        }
        let size = size.map(|size| scope.positive(size)).transpose()?;
        let periodic = periodic.map(|entry| entry.flag().map(|flag| entry.named(flag))).transpose()?;
        let pairs = match &periodic {
            Some(flag) => flag.value.into(),
            None => Periodic::JoinedExcept(with_conditions(boundaries)?),
        };
        let touching = touching.map(|entry| entry.one_of(&TOUCHING)).transpose()?;
        Ok(Self {
            source,
            refine: refine.map_or(Ok(0), |refine| scope.count(refine, 0..=30))?,
            scale: scale.map(|scale| scope.positive(scale).map(|value| scale.named(value))).transpose()?,
            periodic,
            axisymmetric: axisymmetric.filter(|_| is_axisymmetric).map(Entry::place),
            builder: MeshBuilder::new().periodic(pairs).touching(touching).size(size),
            regions: Where::all_in(materials, scope)?,
            boundaries: Where::all_in(boundaries, scope)?,
        })
    }

    /// The file, if the mesh comes from one.
    pub(super) fn file(&self) -> Option<&Path> {
        if let Source::File(path) = &self.source.value { Some(path) } else { None }
    }

    /// All that decides the mesh of the case `root`.
    pub(super) fn meaning(&self, root: &Entry, scope: &Scope) -> impl PartialEq + use<> {
        let table = root.find("mesh");
        let formulas =
            table.iter().flat_map(|table| table.value.texts()).map(|text| scope.parsed(&Value::Text(text.into())));
        let conditions = self.regions.iter().chain(&self.boundaries).map(|own| Some(own.condition.clone()));
        (table.map(Entry::flattened), Vec::from_iter(formulas.chain(conditions)))
    }

    /// The scaled mesh with all its groups. It is refined only if a `where` needs the centres of the refined one.
    pub(super) fn read(&self, comm: &Comm) -> Result<Mesh> {
        let mesh = self.scaled(comm, &self.builder)?;
        if let Some(Named { place, .. }) = self.periodic.as_ref().filter(|flag| flag.value && !mesh.is_periodic()) {
            return Err(place.error(
                "is true, but the mesh pairs no faces; pair them (in Gmsh, with `Periodic`), or leave the key out",
            ));
        }
        self.check_paired_faces(&mesh)?;
        self.axisymmetric.iter().try_for_each(|place| check_half_plane(&mesh, place))?;
        let selections = self.regions.iter().map(Where::cells).chain(self.boundaries.iter().map(Where::outer_faces));
        mesh.refined(self.refine - self.refinements_left())?.with_groups(&Vec::from_iter(selections))
    }

    /// How often the mesh from [`MeshTable::read`] is still to be refined.
    pub(super) fn refinements_left(&self) -> usize {
        if self.regions.is_empty() && self.boundaries.is_empty() { self.refine } else { 0 }
    }

    fn scaled(&self, comm: &Comm, builder: &MeshBuilder) -> Result<Mesh> {
        let mesh = match &self.source.value {
            Source::File(path) => builder.read(comm, path),
            Source::Supplied(mesh) => mesh.spread_over(comm),
            &Source::Cuboid { shape, counts, size } => Mesh::cuboid(comm, shape, counts, size),
        };
        let mesh = mesh.map_err(|error| self.source.place.before(error))?;
        let Some(Named { place, value, .. }) = &self.scale else { return Ok(mesh) };
        mesh.scaled(*value).map_err(|error| place.before(error))
    }

    /// Pairs are joined before a `where` can tell that they have a condition, which would then be lost.
    fn check_paired_faces(&self, mesh: &Mesh) -> Result<()> {
        let given = Vec::from_iter(self.boundaries.iter().filter(|boundary| boundary.has_data));
        if given.is_empty() || self.periodic.is_some() || mesh.joins().is_none_or(|joins| joins.periodic_faces == 0) {
            return Ok(());
        }
        let selections = Vec::from_iter(given.iter().map(|boundary| boundary.outer_faces()));
        let apart = self.scaled(mesh.comm(), &self.builder.clone().periodic(false))?;
        let (if_joined, if_apart) = (mesh.count_selected(&selections)?, apart.count_selected(&selections)?);
        (0..given.len()).find(|&index| if_joined[index] != if_apart[index]).map_or(Ok(()), |index| {
            Err(given[index].place.error(
                "selects faces that the mesh pairs as periodic; set `mesh.periodic` to false to give them the \
                 condition, or to true to join them",
            ))
        })
    }
}

fn check_half_plane(mesh: &Mesh, place: &Place) -> Result<()> {
    let [[least, most], ..] = mesh.bounding_box()?;
    if (mesh.dimension(), mesh.space_dimension()) != (2, 2) {
        return Err(place.error("needs a 2D mesh in the xy plane, with x the radius and y the axis"));
    }
    if least < -1e-9 * most {
        return Err(place.error(format!("takes x for the radius, but the mesh reaches x = {least}; mesh only x ≥ 0")));
    }
    Ok(())
}

impl Source {
    fn cuboid(table: &Entry, scope: &Scope) -> Result<Self> {
        let [size, cells, shape] = table.pick(["size", "cells", "shape"])?;
        let (size, cells) = (table.needs(size, "size = [2, 1, 1]")?, table.needs(cells, "cells = [20, 10, 10]")?);
        let (sides, counts) = (per_axis(size)?, per_axis(cells)?);
        let dimension = sides.len();
        if counts.len() != dimension {
            return Err(cells
                .place()
                .error(format!("is {}; give a count for each of the {dimension} sizes", cells.value)));
        }
        let (mut size, mut cells) = ([1.0; 3], [1; 3]);
        for axis in 0..dimension {
            size[axis] = scope.positive(&sides[axis])?;
            cells[axis] = scope.count(&counts[axis], 1..=1 << 28)?;
        }
        let shape = match shape {
            Some(entry) => cell_shape(entry, dimension)?,
            None => [Shape::Segment, Shape::Quadrilateral, Shape::Hexahedron][dimension - 1],
        };
        Ok(Self::Cuboid { shape, counts: cells, size })
    }
}

/// The 1 to 3 items of a list, each as an entry at the list's place.
fn per_axis(entry: &Entry) -> Result<Vec<Entry>> {
    match &entry.value {
        Value::List(items) if (1..=3).contains(&items.len()) => Ok(entry.items()),
        value => Err(entry.place().error(format!("is {value}; give a list of 1 to 3 numbers, one for each axis"))),
    }
}

fn cell_shape(entry: &Entry, dimension: usize) -> Result<Shape> {
    let names = Shape::ALL.map(|shape| shape.to_string());
    let choices = Vec::from_iter(names.iter().map(String::as_str).zip(Shape::ALL).filter(|own| own.1.dimension() > 0));
    let shape = entry.one_of(&choices)?;
    if shape.dimension() == dimension {
        return Ok(shape);
    }
    let fitting = choices.iter().filter(|own| own.1.dimension() == dimension).map(|(name, _)| format!("`{name}`"));
    Err(entry.place().error(format!(
        "is {}, but the box is {dimension}D; give {}, or as many sizes as the shape has dimensions",
        entry.value,
        Vec::from_iter(fitting).join(" or ")
    )))
}

/// The boundaries whose tables have keys. A number may be a name or a tag.
fn with_conditions(boundaries: Option<&Entry>) -> Result<Vec<Boundary>> {
    let mut found = Vec::new();
    for entry in boundaries.map_or(Ok(&[][..]), Entry::entries)? {
        if entry.key != REST && !entry.entries()?.is_empty() {
            found.push(Boundary::Named(entry.key.clone()));
            found.extend(entry.key.parse().map(Boundary::Tag));
        }
    }
    Ok(found)
}

/// Relative to the case file; on the command line, first to the working folder.
pub(super) fn file_path(case: &Path, entry: &Entry) -> Result<PathBuf> {
    let Value::Text(text) = &entry.value else { return Err(entry.place().error("must be a path in quotes")) };
    if text.contains(char::is_control) {
        return Err(entry.place().error(format!("is {text:?}, with a control character; {BACKSLASHES}")));
    }
    let is_here = entry.origin == OVERRIDE && Path::new(text).exists();
    Ok(if is_here { text.into() } else { case.with_file_name(text) })
}
