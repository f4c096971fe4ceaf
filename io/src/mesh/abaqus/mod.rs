//! The input decks of Abaqus and CalculiX: nodes, elements, sets and surfaces, flat or in parts and instances.

mod assembly;
mod syntax;

use std::collections::HashMap;

use halogrid_cell::Shape;
use halogrid_comm::{Comm, Error, Result, ensure_input};
use nalgebra::{Rotation3, Unit, Vector3};

use self::assembly::{Assembly, Definition, Entry, Part, SetKind};
use self::syntax::{ElementType, Keyword, fields, id, label, quoted_fields, reals};
use super::frame::{Frame, from_cylindrical, from_spherical};
use super::model::NO_TAG;
use super::{Files, Listing, Scanner, numbers};

/// The keywords that make nodes or elements from others.
const GENERATORS: [&str; 7] = ["NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY", "IMPORT"];

/// What the data lines after a keyword are.
#[derive(Clone, Copy, Default)]
enum Data {
    #[default]
    Skipped,
    /// With the map from their coordinates to Cartesian ones.
    Nodes(fn([f64; 3]) -> [f64; 3]),
    Elements(ElementType),
    Members,
    Ranges,
    Faces,
    /// The first and the second line of a `*SYSTEM`.
    Origin,
    Plane([f64; 6]),
    /// The first and the second line of an `*INSTANCE`.
    Translation,
    Rotation,
}

/// The part or the instance that is being read.
struct Inner {
    name: String,
    part: Part,
    /// An instance is translated, and then rotated about an axis through a point.
    translation: Vector3<f64>,
    rotation: Option<(Vector3<f64>, Rotation3<f64>)>,
}

#[derive(Default)]
struct Reader {
    data: Data,
    /// The number and the nodes of the element whose lines are being read.
    listed: Vec<u32>,
    /// The system in which nodes are given.
    frame: Option<Frame>,
    /// By their names in upper case.
    parts: HashMap<String, Part>,
    inner: Option<Inner>,
    /// What stands outside parts and instances.
    outer: Part,
    assembly: Assembly,
}

pub(super) fn parse(scanner: Scanner, files: &Files) -> Result<Listing> {
    let mut reader = Reader::default();
    reader.read(scanner.clone(), files)?;
    reader.into_listing(scanner.file_name()).map_err(|error| scanner.in_file(error))
}

impl Reader {
    fn read(&mut self, mut scanner: Scanner, files: &Files) -> Result<()> {
        while let Some(line) = scanner.line() {
            match line {
                [] | [b'*', b'*', ..] => {}
                [b'*', line @ ..] => {
                    let keyword = Keyword::read(line, &mut scanner);
                    let is_include = keyword.name == "INCLUDE";
                    if !is_include {
                        self.keyword(&keyword).map_err(|error| scanner.error(error))?;
                    }
                    if is_include || keyword.get("INPUT").is_some() && !matches!(self.data, Data::Skipped) {
                        let name = keyword.require("INPUT").map_err(|error| scanner.error(error))?;
                        files.include(&scanner, name, |inner| self.read(inner, files))?;
                    }
                }
                _ => self.data_line(line).map_err(|error| scanner.error(error))?,
            }
        }
        Ok(())
    }

    fn part(&mut self) -> &mut Part {
        self.inner.as_mut().map_or(&mut self.outer, |inner| &mut inner.part)
    }

    fn keyword(&mut self, keyword: &Keyword) -> Result<()> {
        self.end_element()?;
        self.data = Data::Skipped;
        self.part().end_block();
        match &keyword.name[..] {
            "NODE" => {
                self.part().start_block(SetKind::Nodes, keyword.get("NSET"));
                self.data = Data::Nodes(match &keyword.get("SYSTEM").unwrap_or_default().to_ascii_uppercase()[..] {
                    "C" => from_cylindrical,
                    "S" => |[r, azimuth, elevation]| from_spherical([r, 90.0 - elevation, azimuth]),
                    _ => |x| x,
                });
            }
            "ELEMENT" => {
                let name = keyword.require("TYPE")?.to_ascii_uppercase();
                self.part().start_block(SetKind::Elements, keyword.get("ELSET"));
                let Some(kind) = ElementType::named(&name) else {
                    self.assembly.model.left_out.insert(name);
                    return Ok(());
                };
                let part = self.part();
                part.types.push((part.elements.len(), kind));
                self.data = Data::Elements(kind);
            }
            "NSET" => self.set(keyword, SetKind::Nodes, "NSET")?,
            "ELSET" => self.set(keyword, SetKind::Elements, "ELSET")?,
            "SURFACE" => self.surface(keyword)?,
            "SYSTEM" => (self.frame, self.data) = (None, Data::Origin),
            "PART" => self.open(keyword, Part::default())?,
            "INSTANCE" => {
                self.open(keyword, self.copy_of_part(keyword.require("PART")?)?)?;
                self.data = Data::Translation;
            }
            "ENDPART" => self.close(|reader, inner| {
                reader.parts.insert(inner.name.to_uppercase(), inner.part);
                Ok(())
            })?,
            "ENDINSTANCE" => self.close(|reader, inner| reader.place(inner))?,
            name if GENERATORS.contains(&name) => {
                let cure = "import the deck in a preprocessor, and write its nodes and elements out";
                return Err(Error::Input(format!("`*{name}` is not supported; {cure}")));
            }
            name if name.ends_with("SECTION") => {
                let section = keyword.get("ELSET").map(|set| (set.into(), keyword.get("MATERIAL").map(Into::into)));
                self.part().sections.extend(section);
            }
            _ => {}
        }
        Ok(())
    }

    fn set(&mut self, keyword: &Keyword, kind: SetKind, key: &str) -> Result<()> {
        let mut definition = Definition::new(kind, keyword.require(key)?);
        definition.is_internal = keyword.get("INTERNAL").is_some();
        definition.instance = keyword.get("INSTANCE").map(Into::into);
        if kind == SetKind::Nodes {
            definition.entries.extend(keyword.get("ELSET").map(|set| Entry::NodesOf(set.into())));
        }
        self.part().definitions.push(definition);
        self.data = if keyword.get("GENERATE").is_some() { Data::Ranges } else { Data::Members };
        Ok(())
    }

    /// Analytical surfaces, and those that are cut from others, are no part of the mesh.
    fn surface(&mut self, keyword: &Keyword) -> Result<()> {
        let is_of_elements = keyword.get("TYPE").is_none() || keyword.has("TYPE", "ELEMENT");
        let is_plain = keyword.get("COMBINE").is_none() && keyword.get("CROP").is_none();
        let kind = if is_of_elements { SetKind::Surface } else { SetKind::NodeSurface };
        if keyword.has("COMBINE", "UNION") || is_plain && (is_of_elements || keyword.has("TYPE", "NODE")) {
            self.set(keyword, kind, "NAME")?;
            self.data = if is_plain { Data::Faces } else { Data::Members };
        }
        Ok(())
    }

    fn copy_of_part(&self, name: &str) -> Result<Part> {
        const BYTES_PER_NODE: f64 = 100.0;
        let missing = || Error::Input(format!("there is no part `{name}` before this instance; define it"));
        let part = self.parts.get(&name.to_uppercase()).ok_or_else(missing)?;
        let model = &self.assembly.model;
        let nodes = model.points.len() + model.elements.nodes.len() + part.points.len() + part.elements.nodes.len();
        ensure_input!(nodes < 1 << 31, "the instances have too many nodes and elements; give a smaller assembly");
        if self.assembly.instance_count().is_power_of_two() {
            Comm::alone().ensure_memory(nodes as f64 * BYTES_PER_NODE, "this assembly")?;
        }
        Ok(part.clone())
    }

    fn open(&mut self, keyword: &Keyword, part: Part) -> Result<()> {
        ensure_input!(self.inner.is_none(), "the part or instance before has not ended; add its `*End` line");
        let name = keyword.require("NAME")?.into();
        (self.inner, self.frame) = (Some(Inner { name, part, translation: Vector3::zeros(), rotation: None }), None);
        Ok(())
    }

    fn close(&mut self, keep: impl FnOnce(&mut Self, Inner) -> Result<()>) -> Result<()> {
        let inner =
            self.inner.take().ok_or_else(|| Error::Input("nothing has begun that ends here; remove it".into()))?;
        self.frame = None;
        keep(self, inner)
    }

    fn place(&mut self, Inner { name, mut part, translation, rotation }: Inner) -> Result<()> {
        for point in &mut part.points {
            let moved = Vector3::from(*point) + translation;
            *point = rotation.map_or(moved, |(centre, rotation)| centre + rotation * (moved - centre)).into();
        }
        self.assembly.add(Some(name), part)
    }

    fn data_line(&mut self, line: &[u8]) -> Result<()> {
        match self.data {
            Data::Skipped => {}
            Data::Nodes(to_cartesian) => {
                let mut fields = fields(line);
                let (number, point) = (id(fields.next().unwrap_or_default())?, to_cartesian(reals(fields)?));
                let point = self.frame.map_or(point, |frame| frame.to_global(point));
                let part = self.part();
                part.node_ids.push(number.into());
                part.points.push(point);
            }
            Data::Elements(kind) => {
                syntax::push_ids(line, &mut self.listed)?;
                let count = self.listed.len().saturating_sub(1);
                // Gmsh calls its prisms of 18 nodes C3D6, and breaks their line after 15.
                let goes_on = (kind.shape, kind.nodes, count) == (Shape::Prism, 6, 15) && line.ends_with(b",");
                if count >= kind.nodes && !goes_on {
                    self.end_element()?;
                }
            }
            Data::Members => {
                for field in quoted_fields(line).filter(|field| !field.is_empty()) {
                    match numbers::id(field) {
                        Some(id) => self.part().add_range([id, id, 1]),
                        None => self.part().add(Entry::Named(label(field))),
                    }
                }
            }
            Data::Ranges => {
                let mut fields = fields(line);
                let [first, last, step] = [(); 3].map(|()| fields.next().unwrap_or_default());
                let step = if step.is_empty() { 1 } else { id(step)?.max(1) };
                let range = [id(first)?, id(last)?, step];
                self.part().add_range(range);
            }
            Data::Faces => {
                let mut fields = quoted_fields(line).map(label);
                let (target, face) = (fields.next().unwrap_or_default(), fields.next().unwrap_or_default());
                self.part().add(Entry::Faces(target, face.to_ascii_uppercase()));
            }
            Data::Origin | Data::Plane(_) => self.system(line)?,
            Data::Translation | Data::Rotation => self.position(line)?,
        }
        Ok(())
    }

    #[inline]
    fn end_element(&mut self) -> Result<()> {
        let (Data::Elements(kind), [number, nodes @ ..]) = (self.data, &self.listed[..]) else { return Ok(()) };
        let (given, needed) = (nodes.len(), kind.nodes);
        ensure_input!(given >= needed, "element {number} has {given} nodes, but its type has {needed}; correct it");
        // Further nodes do not count, such as the one that orients a beam, but for those of Gmsh's quadratic cells.
        let count =
            if matches!((kind.shape, given), (Shape::Prism, 18) | (Shape::Pyramid, 13 | 14)) { given } else { needed };
        let part = self.inner.as_mut().map_or(&mut self.outer, |inner| &mut inner.part);
        part.elements.push(kind.shape, nodes[..count].iter().copied(), (*number).into(), NO_TAG);
        self.listed.clear();
        Ok(())
    }

    /// The first line has the origin and perhaps a point on the x axis, and the second a point in the xy plane.
    /// Without that, the z axis stays.
    fn system(&mut self, line: &[u8]) -> Result<()> {
        let points = if let Data::Plane([a, b, c, d, e, f]) = self.data {
            self.data = Data::Skipped;
            [[a, b, c], [d, e, f], reals(fields(line))?]
        } else {
            let given @ [x, y, z, ..] = reals::<6>(fields(line))?;
            let has_axis = fields(line).skip(3).any(|field| !field.is_empty());
            let [dx, dy] = if has_axis && given[3..5] != [x, y] { [given[3] - x, given[4] - y] } else { [1.0, 0.0] };
            self.data = Data::Plane(given);
            [[x, y, z], [x + dx, y + dy, z], [x - dy, y + dx, z]]
        };
        let on_a_line = || Error::Input("the points of this `*SYSTEM` lie on a line; correct them".into());
        self.frame = Some(Frame::through(points, 0).ok_or_else(on_a_line)?);
        Ok(())
    }

    /// The first line has a translation, and the second two points on an axis and an angle in degrees.
    fn position(&mut self, line: &[u8]) -> Result<()> {
        let Some(inner) = &mut self.inner else { return Ok(()) };
        let values = reals::<7>(fields(line))?;
        let [a, b] = [0, 3].map(|first| Vector3::from_column_slice(&values[first..first + 3]));
        if matches!(self.data, Data::Translation) && fields(line).filter(|field| !field.is_empty()).count() <= 3 {
            (inner.translation, self.data) = (a, Data::Rotation);
        } else if values[6] != 0.0 {
            let axis = Unit::try_new(b - a, 0.0);
            let axis = axis.ok_or_else(|| Error::Input("the two points on this axis are one; correct them".into()))?;
            inner.rotation = Some((a, Rotation3::from_axis_angle(&axis, values[6].to_radians())));
        }
        Ok(())
    }

    fn into_listing(mut self, name: &str) -> Result<Listing> {
        self.end_element()?;
        self.part().end_block();
        ensure_input!(self.inner.is_none(), "the file ends within a part or an instance; copy or save it again");
        // A file with one part and no assembly means that part.
        if self.assembly.instance_count() == 0 && self.outer.elements.len() == 0 {
            ensure_input!(self.parts.len() <= 1, "it has several parts but no instances; add an `*Assembly`");
            self.parts.drain().try_for_each(|(name, part)| self.assembly.add(Some(name), part))?;
        }
        self.assembly.add(None, self.outer)?;
        self.assembly.into_model().into_listing(name)
    }
}
