//! Gmsh's MSH formats 1, 2 and 4, in text and in binary.

mod data;
mod elements;
mod input;
mod types;

use std::collections::{BTreeSet, HashMap, HashSet};

use halogrid_cell::arrays::append;
use halogrid_cell::{Elements, Pairing};
use halogrid_comm::Result;

use self::elements::Nodes;
use self::input::{Input, Version};
use super::ids::Ids;
use super::scanner::ends_line;
use super::{Listing, Scanner, name_where_used};

/// The physical groups of each (dimension, entity tag), in version 4.
type Entities = HashMap<(usize, i32), Vec<i32>>;

struct Reader<'a> {
    input: Input<'a>,
    points: Vec<[f64; 3]>,
    /// The index in `points` of each node tag.
    nodes: Ids,
    entities: Entities,
    by_dimension: [Elements; 4],
    /// The links of `$Periodic`, each with the dimension of its entities.
    links: Vec<(usize, Pairing)>,
    /// The names that version 2.0 gives without a dimension, each with its tag.
    loose_names: Vec<(String, i32)>,
    node_data: Vec<data::Section>,
    element_data: Vec<data::Section>,
    has_damaged_data: bool,
}

pub(super) fn parse(mut scanner: Scanner) -> Result<Listing> {
    let mut reader = Reader {
        input: Input { version: header(&mut scanner)?, scanner },
        points: Vec::new(),
        nodes: Ids::default(),
        entities: HashMap::new(),
        by_dimension: Default::default(),
        links: Vec::new(),
        loose_names: Vec::new(),
        node_data: Vec::new(),
        element_data: Vec::new(),
        has_damaged_data: false,
    };
    while reader.section()? {}
    reader.loose_names.iter().for_each(|(name, tag)| name_where_used(&mut reader.by_dimension, name, *tag));
    reader.warn_of_unsaved_cells();
    let mut listing = Listing::of_highest_dimension(reader.points, reader.by_dimension);
    if let Some(shape) = listing.cells.shapes.first() {
        listing.pairings = pairings(reader.links, shape.dimension());
    }
    listing.point_arrays = data::arrays(&reader.input.scanner, reader.node_data, &reader.nodes);
    if !reader.element_data.is_empty() {
        match Ids::new(listing.cells.numbers.clone()) {
            Ok(cells) => listing.cell_arrays = data::arrays(&reader.input.scanner, reader.element_data, &cells),
            Err(tag) => reader.input.scanner.warn(&format!("`$ElementData` is left out, as two elements are {tag}")),
        }
    }
    Ok(listing)
}

/// The links between the surfaces of a mesh of `dimension`. Those between their rims repeat what these
/// say, except in old files, where a link leaves out its rim: there all of them make one pairing.
fn pairings(mut links: Vec<(usize, Pairing)>, dimension: usize) -> Vec<Pairing> {
    links.retain(|link| link.0 < dimension);
    let (surfaces, rims): (Vec<_>, Vec<_>) = links.into_iter().partition(|link| link.0 + 1 == dimension);
    let on_rims = HashSet::<u32>::from_iter(rims.iter().flat_map(|link| link.1.iter().flatten()).copied());
    let has_its_rim = |link: &(usize, Pairing)| link.1.iter().flatten().any(|node| on_rims.contains(node));
    if surfaces.is_empty() || rims.is_empty() || surfaces.iter().any(has_its_rim) {
        surfaces.into_iter().map(|link| link.1).collect()
    } else {
        vec![rims.into_iter().chain(surfaces).flat_map(|link| link.1).collect()]
    }
}

/// Comments may come before it. Version 1 has none.
fn header(scanner: &mut Scanner) -> Result<Version> {
    if scanner.is_next("$NOD") {
        return Ok(Version::One);
    }
    while !scanner.accept("$MeshFormat") {
        scanner.next_item();
        if scanner.line().is_none() {
            return Err(scanner.unexpected(b"", "`$MeshFormat`"));
        }
    }
    let version = match scanner.number::<f64>("a version")? {
        2.0..=2.2 => Version::Two,
        4.0 => Version::FourZero,
        4.1 => Version::FourOne,
        other => return Err(scanner.error(format!("MSH {other} is not supported; save as version 4.1 or 2.2"))),
    };
    let binary = scanner.number::<u8>("0 for text or 1 for binary")? != 0;
    let word_size: u8 = scanner.number("the size of a number")?;
    if binary {
        scanner.end_line();
        if word_size != 8 || scanner.raw("the binary number 1")? != 1i32.to_le_bytes() {
            return Err(scanner.error("the binary data is not 64-bit little-endian; save the mesh as text"));
        }
    }
    scanner.binary = binary;
    scanner.expect("$EndMeshFormat")?;
    Ok(version)
}

impl Reader<'_> {
    /// Reads one section, if there is another.
    fn section(&mut self) -> Result<bool> {
        let Input { scanner, version } = &mut self.input;
        let name = match scanner.word() {
            [] => return Ok(false),
            [b'$', name @ ..] => String::from_utf8_lossy(name),
            other => return Err(scanner.unexpected(other, "a section such as `$Nodes`")),
        };
        let end = format!("$End{name}");
        let read: fn(&mut Self) -> Result<()> = match (name.to_ascii_lowercase().as_str(), *version > Version::Two) {
            ("physicalnames", _) => Self::names,
            ("entities", true) => |reader: &mut Self| reader.entities(false).map(drop),
            ("partitionedentities", true) => Self::partitions,
            ("nodes" | "nod", _) => |reader: &mut Self| reader.nodes(false),
            ("parametricnodes", false) => |reader: &mut Self| reader.nodes(true),
            ("elements" | "elm", _) => Self::elements,
            ("periodic", _) => Self::periodic,
            (kind @ ("nodedata" | "elementdata"), _) if !self.has_damaged_data => {
                // A mesh is of use without its data.
                let mut input = self.input.clone();
                match data::Section::read(&mut input) {
                    Ok(section) => {
                        self.input = input;
                        if kind == "nodedata" { &mut self.node_data } else { &mut self.element_data }.push(section);
                    }
                    Err(error) => {
                        tracing::warn!("{error}; this `${name}` and all further data are left out");
                        self.has_damaged_data = true;
                    }
                }
                return self.input.scanner.skip_past(end.as_bytes()).map(|()| true);
            }
            _ => return scanner.skip_past(end.as_bytes()).map(|()| true),
        };
        self.input.start_data();
        read(self)?;
        self.input.scanner.expect(&end).map(|()| true)
    }

    fn names(&mut self) -> Result<()> {
        let input = &mut self.input;
        for _ in 0..input.scanner.count("names")? {
            let first = input.scanner.number("a dimension")?;
            let mut ahead = input.scanner.clone();
            let (dimension, tag) = match ahead.number("a physical tag") {
                Ok(tag) => {
                    input.scanner = ahead;
                    (Some(input.dimension(first)?), tag)
                }
                Err(_) => (None, first),
            };
            match (input.scanner.quoted(ends_line)?, dimension) {
                (name, _) if name.is_empty() => {}
                (name, Some(dimension)) => self.by_dimension[dimension].groups.name(&name, tag),
                (name, None) => self.loose_names.push((name, tag)),
            }
            // libMesh adds a word of its own.
            input.scanner.accept("lower_dimensional_block");
        }
        Ok(())
    }

    /// The entities of the geometry, or their pieces in partitions. Returns the partitions that have a piece of the
    /// highest dimension.
    fn entities(&mut self, are_pieces: bool) -> Result<BTreeSet<i32>> {
        let (input, mut partitions) = (&mut self.input, BTreeSet::new());
        let counts: Vec<_> = (0..4).map(|_| input.count("entities")).collect::<Result<_>>()?;
        for (dimension, count) in counts.into_iter().enumerate().filter(|&(_, count)| count > 0) {
            partitions.clear();
            for _ in 0..count {
                let (tag, mut is_cut) = (input.int("an entity's tag")?, false);
                if are_pieces {
                    // The cut between two partitions has the groups of the entity that it goes through.
                    is_cut = input.int("a dimension")? != dimension as i32;
                    input.int("an entity's tag")?;
                    partitions.extend(input.tags()?);
                }
                let bounds = if dimension == 0 && input.version == Version::FourOne { 3 } else { 6 };
                (0..bounds).try_for_each(|_| input.real().map(drop))?;
                let groups = Some(input.tags()?).filter(|_| !is_cut).unwrap_or_default();
                // A group is known even if no element is in it.
                self.by_dimension[dimension].groups.label(&groups);
                self.entities.insert((dimension, tag), groups);
                if dimension > 0 {
                    input.tags()?;
                }
            }
        }
        Ok(partitions)
    }

    /// The partitions are not kept, but their entities have the groups.
    fn partitions(&mut self) -> Result<()> {
        let input = &mut self.input;
        let count = input.size("a count")?;
        let ghosts = input.size("a count").and_then(|count| input.scanner.plausible(count, "ghost entities"))?;
        (0..2 * ghosts).try_for_each(|_| input.int("a tag").map(drop))?;
        if self.entities(true)?.len() == 1 && count > 1 {
            let cure = "save all in one file (Mesh.PartitionSplitMeshFiles = 0)";
            return Err(self.input.scanner.error(format!("this is one of {count} partitions of a mesh; {cure}")));
        }
        Ok(())
    }

    /// Once a model has a group, Gmsh saves only the elements that are in one.
    fn warn_of_unsaved_cells(&self) {
        let Some(highest) = self.entities.keys().map(|&(dimension, _)| dimension).max() else { return };
        if self.by_dimension[highest].is_empty() && self.entities.values().any(|groups| !groups.is_empty()) {
            let kind = ["Point", "Curve", "Surface", "Volume"][highest];
            self.input.scanner.warn(&format!(
                "Gmsh saved no cells of the model's {highest}D parts; if they are meant, mesh them with `gmsh -{highest}` \
                 and put them in a `Physical {kind}`"
            ));
        }
    }

    fn nodes(&mut self, are_parametric: bool) -> Result<()> {
        if self.input.version <= Version::Two {
            let count = self.input.scanner.count("nodes")?;
            self.input.start_data();
            self.tagged_points(count, if are_parametric { None } else { Some(0) })?;
        } else {
            (0..self.input.blocks()?).try_for_each(|_| self.block_of_nodes())?;
        }
        let Some(tag) = self.nodes.build() else { return Ok(()) };
        Err(self.input.scanner.in_file(format!("node {tag} is listed twice in `$Nodes`; give each its own tag")))
    }

    /// Nodes that each have a tag, a point and so many `parameters`. With `None`, each tells its own entity.
    fn tagged_points(&mut self, count: usize, parameters: Option<usize>) -> Result<()> {
        let node = |input: &mut Input| {
            let node = (input.size("a node's tag")?, input.point()?);
            let parameters = parameters.map_or_else(|| input.entity().map(|(dimension, _)| dimension % 3), Ok)?;
            (0..parameters).try_for_each(|_| input.real().map(drop)).map(|()| node)
        };
        let read = |input: &mut Input, count| -> Result<(Vec<_>, Vec<_>)> { (0..count).map(|_| node(input)).collect() };
        self.input.records(count, 4 + 8 * (3 + parameters.unwrap_or(0)), read, |pieces, more| {
            let (tags, points): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
            append(&mut self.nodes.tags, &tags, more);
            append(&mut self.points, &points, more);
        })
    }

    /// Version 4.1 has all tags of a block before its points.
    fn block_of_nodes(&mut self) -> Result<()> {
        let input = &mut self.input;
        let (dimension, _) = input.entity()?;
        let parameters = if input.int("0 or 1")? == 0 { 0 } else { dimension };
        let count = input.count("nodes")?;
        if input.version == Version::FourZero {
            return self.tagged_points(count, Some(parameters));
        }
        let tags = |input: &mut Input, count| (0..count).map(|_| input.size("a node's tag")).collect();
        input.records::<Vec<_>>(count, 8, tags, |tags, more| append(&mut self.nodes.tags, &tags, more))?;
        let point = |input: &mut Input| {
            let point = input.point()?;
            (0..parameters).try_for_each(|_| input.real().map(drop)).map(|()| point)
        };
        let points = |input: &mut Input, count| (0..count).map(|_| point(input)).collect();
        input.records::<Vec<_>>(count, 8 * (3 + parameters), points, |points, more| {
            append(&mut self.points, &points, more)
        })
    }

    fn elements(&mut self) -> Result<()> {
        let nodes = Nodes { points: &self.points, indices: &self.nodes };
        if self.input.version <= Version::Two {
            elements::read_version_2(&mut self.input, &nodes, &mut self.by_dimension)
        } else {
            elements::read_version_4(&mut self.input, &nodes, &self.entities, &mut self.by_dimension)
        }
    }

    /// Pairs of nodes, entity by entity. The maps between them are not needed, nor the nodes of entities that were not
    /// saved. Version 2 has this section in text even in a binary file.
    fn periodic(&mut self) -> Result<()> {
        let input = &mut self.input;
        let binary = input.scanner.binary;
        input.scanner.binary &= input.version > Version::Two;
        for _ in 0..input.size("a count").and_then(|count| input.scanner.plausible(count, "periodic entities"))? {
            let dimension = input.int("a dimension")?;
            let dimension = input.dimension(dimension)?;
            (0..2).try_for_each(|_| input.int("an entity's tag").map(drop))?;
            let entries = match (input.version, input.scanner.binary) {
                (Version::FourOne, _) => input.count("entries")?,
                (_, false) if input.scanner.accept("Affine") => 16,
                (_, true) if input.scanner.rest().starts_with(&(-1i64).to_le_bytes()) => 1 + 16,
                _ => 0,
            };
            (0..entries).try_for_each(|_| input.real().map(drop))?;
            let mut pairs = Vec::new();
            for _ in 0..input.count("pairs of nodes")? {
                let mut node = || input.size("a node's tag").map(|tag| self.nodes.index(tag));
                pairs.extend(node()?.zip(node()?).map(<[u32; 2]>::from));
            }
            self.links.push((dimension, pairs));
        }
        input.scanner.binary = binary;
        Ok(())
    }
}
