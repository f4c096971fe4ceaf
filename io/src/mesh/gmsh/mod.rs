//! Gmsh's MSH formats 2.2 and 4.1, in text and in binary.

mod data;
mod elements;
mod input;
mod tags;
mod types;

use std::collections::{HashMap, HashSet};

use halogrid_cell::arrays::append;
use halogrid_cell::{Elements, Pairing};
use halogrid_comm::Result;

use self::elements::Nodes;
use self::input::Input;
use self::tags::NodeIndices;
use super::{Listing, Scanner};

/// The physical groups of each (dimension, entity tag), in version 4.1.
type Entities = HashMap<(usize, i32), Vec<i32>>;

struct Reader<'a> {
    input: Input<'a>,
    points: Vec<[f64; 3]>,
    /// The index in `points` of each node tag.
    nodes: NodeIndices,
    entities: Entities,
    by_dimension: [Elements; 4],
    /// The links of `$Periodic`, each with the dimension of its entities.
    links: Vec<(usize, Pairing)>,
    node_data: Vec<data::Section>,
    element_data: Vec<data::Section>,
}

/// Reads what follows the word `$MeshFormat`.
pub(super) fn parse(mut scanner: Scanner) -> Result<Listing> {
    let mut reader = Reader {
        input: Input { is_version_2: header(&mut scanner)?, scanner },
        points: Vec::new(),
        nodes: NodeIndices::default(),
        entities: HashMap::new(),
        by_dimension: Default::default(),
        links: Vec::new(),
        node_data: Vec::new(),
        element_data: Vec::new(),
    };
    while reader.section()? {}
    let mut listing = Listing::of_highest_dimension(reader.points, reader.by_dimension);
    if let Some(shape) = listing.cells.shapes.first() {
        listing.pairings = pairings(reader.links, shape.dimension());
    }
    listing.point_arrays = data::arrays(&reader.input.scanner, reader.node_data, &reader.nodes);
    if !reader.element_data.is_empty() {
        let mut cells = NodeIndices::default();
        cells.tags = listing.cells.numbers.clone();
        match cells.build() {
            None => listing.cell_arrays = data::arrays(&reader.input.scanner, reader.element_data, &cells),
            Some(tag) => reader.input.scanner.warn(&format!("`$ElementData` is left out, as two elements are {tag}")),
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

/// Whether the version is 2.
fn header(scanner: &mut Scanner) -> Result<bool> {
    let version: f64 = scanner.number("a version")?;
    let is_version_2 = (2.0..=2.2).contains(&version);
    if !is_version_2 && version != 4.1 {
        return Err(scanner.error(format!("MSH {version} is not supported; save as version 4.1 or 2.2")));
    }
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
    Ok(is_version_2)
}

impl Reader<'_> {
    /// Reads one section, if there is another.
    fn section(&mut self) -> Result<bool> {
        let Input { scanner, is_version_2 } = &mut self.input;
        let name = match scanner.word() {
            [] => return Ok(false),
            [b'$', name @ ..] => String::from_utf8_lossy(name),
            other => return Err(scanner.unexpected(other, "a section such as `$Nodes`")),
        };
        let end = format!("$End{name}");
        let read = match (name.to_ascii_lowercase().as_str(), is_version_2) {
            ("physicalnames", _) => Self::names,
            ("entities", false) => Self::entities,
            ("nodes", _) => Self::nodes,
            ("elements", _) => Self::elements,
            ("periodic", _) => Self::periodic,
            (kind @ ("nodedata" | "elementdata"), _) => {
                // A mesh is of use without its data.
                let mut input = self.input.clone();
                match data::Section::read(&mut input) {
                    Ok(section) => {
                        self.input = input;
                        if kind == "nodedata" { &mut self.node_data } else { &mut self.element_data }.push(section);
                    }
                    Err(error) => tracing::warn!("{error}; this `${name}` is left out"),
                }
                return self.input.scanner.skip_past(end.as_bytes()).map(|()| true);
            }
            ("partitionedentities" | "parametricnodes", _) => {
                let cure = "save the mesh without partitions and parametric coordinates";
                return Err(scanner.error(format!("${name} is not supported; {cure}")));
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
            let dimension = input.scanner.number("a dimension")?;
            let dimension = input.dimension(dimension)?;
            let tag = input.scanner.number("a physical tag")?;
            self.by_dimension[dimension].groups.name(&input.scanner.quoted()?, tag);
        }
        Ok(())
    }

    fn entities(&mut self) -> Result<()> {
        let input = &mut self.input;
        let counts: Vec<_> = (0..4).map(|_| input.count("entities")).collect::<Result<_>>()?;
        for (dimension, count) in counts.into_iter().enumerate() {
            for _ in 0..count {
                let tag = input.int("an entity's tag")?;
                let bounds = if dimension == 0 { 3 } else { 6 };
                (0..bounds).try_for_each(|_| input.real().map(drop))?;
                let groups = input.tags()?;
                // A group is known even if no element is in it.
                self.by_dimension[dimension].groups.label(&groups);
                self.entities.insert((dimension, tag), groups);
                if dimension > 0 {
                    input.tags()?;
                }
            }
        }
        Ok(())
    }

    fn nodes(&mut self) -> Result<()> {
        if self.input.is_version_2 { self.nodes_2() } else { self.nodes_4() }?;
        let Some(tag) = self.nodes.build() else { return Ok(()) };
        Err(self.input.scanner.in_file(format!("node {tag} is listed twice in `$Nodes`; give each its own tag")))
    }

    fn nodes_2(&mut self) -> Result<()> {
        let count = self.input.scanner.count("nodes")?;
        self.input.start_data();
        let read = |input: &mut Input, count| -> Result<(Vec<_>, Vec<_>)> {
            (0..count).map(|_| Ok((input.size("a node's tag")?, input.point()?))).collect()
        };
        self.input.records(count, 4 + 3 * 8, read, |pieces, more| {
            let (tags, points): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
            append(&mut self.nodes.tags, &tags, more);
            append(&mut self.points, &points, more);
        })
    }

    fn nodes_4(&mut self) -> Result<()> {
        let input = &mut self.input;
        for _ in 0..input.blocks()? {
            let (dimension, _) = input.entity()?;
            let parameters = if input.int("0 or 1")? == 0 { 0 } else { dimension };
            let count = input.count("nodes")?;
            let tags = |input: &mut Input, count| (0..count).map(|_| input.size("a node's tag")).collect();
            input.records::<Vec<_>>(count, 8, tags, |tags, more| append(&mut self.nodes.tags, &tags, more))?;
            let point = |input: &mut Input| {
                let point = input.point()?;
                (0..parameters).try_for_each(|_| input.real().map(drop)).map(|()| point)
            };
            let points = |input: &mut Input, count| (0..count).map(|_| point(input)).collect();
            let bytes = 8 * (3 + parameters);
            input.records::<Vec<_>>(count, bytes, points, |points, more| append(&mut self.points, &points, more))?;
        }
        Ok(())
    }

    fn elements(&mut self) -> Result<()> {
        let nodes = Nodes { points: &self.points, indices: &self.nodes };
        if self.input.is_version_2 {
            elements::read_version_2(&mut self.input, &nodes, &mut self.by_dimension)
        } else {
            elements::read_version_4(&mut self.input, &nodes, &self.entities, &mut self.by_dimension)
        }
    }

    /// Pairs of nodes, entity by entity. The maps between them are not needed. Version 2 has this
    /// section in text even in a binary file.
    fn periodic(&mut self) -> Result<()> {
        let input = &mut self.input;
        let binary = input.scanner.binary;
        input.scanner.binary &= !input.is_version_2;
        for _ in 0..input.count("periodic entities")? {
            let (dimension, _) = input.entity()?;
            input.int("an entity's tag")?;
            let entries = if input.is_version_2 {
                if input.scanner.accept("Affine") { 16 } else { 0 }
            } else {
                input.count("entries")?
            };
            (0..entries).try_for_each(|_| input.real().map(drop))?;
            let mut pairs = Vec::new();
            for _ in 0..input.count("pairs of nodes")? {
                let mut node = || self.nodes.read(input, || "`$Periodic`".into());
                pairs.push([node()?, node()?]);
            }
            self.links.push((dimension, pairs));
        }
        input.scanner.binary = binary;
        Ok(())
    }
}
