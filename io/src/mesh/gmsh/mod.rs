//! Gmsh's MSH formats 2.2 and 4.1, in text and in binary.

mod tags;
mod types;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use halogrid_cell::{Elements, Label, Pairing};
use halogrid_comm::Result;

use self::tags::NodeIndices;
use super::element_type::ElementType;
use super::{Listing, Scanner};

struct Reader<'a, 'b> {
    scanner: &'b mut Scanner<'a>,
    is_version_2: bool,
    points: Vec<[f64; 3]>,
    /// The index in `points` of each node tag.
    nodes: NodeIndices,
    /// The physical groups of each (dimension, entity tag), in version 4.1.
    entities: HashMap<(usize, i32), Label>,
    by_dimension: [Elements; 4],
    /// The element types met so far.
    element_types: HashMap<i32, Rc<ElementType>>,
    /// The nodes of the present element.
    listed: Vec<u32>,
    /// The links of `$Periodic`, each with the dimension of its entities.
    links: Vec<(usize, Pairing)>,
}

/// Reads what follows the word `$MeshFormat`.
pub(super) fn parse(scanner: &mut Scanner) -> Result<Listing> {
    let mut reader = Reader {
        is_version_2: header(scanner)?,
        scanner,
        points: Vec::new(),
        nodes: NodeIndices::default(),
        entities: HashMap::new(),
        by_dimension: Default::default(),
        element_types: HashMap::new(),
        listed: Vec::new(),
        links: Vec::new(),
    };
    while reader.section()? {}
    let mut listing = Listing::of_highest_dimension(reader.points, reader.by_dimension);
    if let Some(cell) = listing.cells.list.first() {
        listing.pairings = pairings(reader.links, cell.shape.dimension());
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

impl Reader<'_, '_> {
    /// Reads one section, if there is another.
    fn section(&mut self) -> Result<bool> {
        let name = match self.scanner.word() {
            [] => return Ok(false),
            [b'$', name @ ..] => String::from_utf8_lossy(name),
            other => return Err(self.scanner.unexpected(other, "a section such as `$Nodes`")),
        };
        let end = format!("$End{name}");
        let read = match (name.to_ascii_lowercase().as_str(), self.is_version_2) {
            ("physicalnames", _) => Self::names,
            ("entities", false) => Self::entities,
            ("nodes", true) => Self::nodes_2,
            ("nodes", false) => Self::nodes_4,
            ("elements", true) => Self::elements_2,
            ("elements", false) => Self::elements_4,
            ("periodic", _) => Self::periodic,
            ("partitionedentities" | "parametricnodes", _) => {
                let cure = "save the mesh without partitions and parametric coordinates";
                return Err(self.scanner.error(format!("${name} is not supported; {cure}")));
            }
            _ => return self.scanner.skip_past(end.as_bytes()).map(|()| true),
        };
        self.start_data();
        read(self)?;
        self.scanner.expect(&end).map(|()| true)
    }

    /// Binary data begins right after the end of a line.
    fn start_data(&mut self) {
        if self.scanner.binary {
            self.scanner.end_line();
        }
    }

    fn int(&mut self, wanted: &str) -> Result<i32> {
        if self.scanner.binary { self.scanner.raw(wanted).map(i32::from_le_bytes) } else { self.scanner.number(wanted) }
    }

    /// A count, or the tag of a node or an element.
    fn size(&mut self, wanted: &str) -> Result<u64> {
        match (self.scanner.binary, self.is_version_2) {
            (true, true) => self.scanner.raw(wanted).map(|bytes| u32::from_le_bytes(bytes).into()),
            (true, false) => self.scanner.raw(wanted).map(u64::from_le_bytes),
            (false, _) => self.scanner.number(wanted),
        }
    }

    fn real(&mut self) -> Result<f64> {
        if self.scanner.binary {
            self.scanner.raw("a coordinate").map(f64::from_le_bytes)
        } else {
            self.scanner.number("a coordinate")
        }
    }

    fn count(&mut self, items: &str) -> Result<usize> {
        let count = self.size("a count")?;
        self.scanner.plausible(count, items)
    }

    /// A count, and that many tags. Their signs, which give orientations, are dropped.
    fn tags(&mut self) -> Result<Vec<i32>> {
        (0..self.count("tags")?).map(|_| self.int("a tag").map(i32::saturating_abs)).collect()
    }

    fn dimension(&self, dimension: i32) -> Result<usize> {
        match dimension {
            0..=3 => Ok(dimension as usize),
            _ => Err(self.scanner.unexpected(dimension.to_string().as_bytes(), "a dimension up to 3")),
        }
    }

    fn names(&mut self) -> Result<()> {
        for _ in 0..self.scanner.count("names")? {
            let dimension = self.scanner.number("a dimension")?;
            let dimension = self.dimension(dimension)?;
            let tag = self.scanner.number("a physical tag")?;
            self.by_dimension[dimension].groups.name(&self.scanner.quoted()?, tag);
        }
        Ok(())
    }

    fn entities(&mut self) -> Result<()> {
        let counts: Vec<_> = (0..4).map(|_| self.count("entities")).collect::<Result<_>>()?;
        for (dimension, count) in counts.into_iter().enumerate() {
            for _ in 0..count {
                let tag = self.int("an entity's tag")?;
                let bounds = if dimension == 0 { 3 } else { 6 };
                (0..bounds).try_for_each(|_| self.real().map(drop))?;
                let groups = self.tags()?;
                self.entities.insert((dimension, tag), self.by_dimension[dimension].groups.label(&groups));
                if dimension > 0 {
                    self.tags()?;
                }
            }
        }
        Ok(())
    }

    fn node_tag(&mut self) -> Result<()> {
        let tag = self.size("a node's tag")?;
        if self.nodes.insert(tag) {
            Ok(())
        } else {
            Err(self.scanner.error(format!("node {tag} is listed twice; give each its own tag")))
        }
    }

    fn point(&mut self) -> Result<()> {
        let mut coordinate = || self.real().and_then(|x| self.scanner.finite(x));
        let point = [coordinate()?, coordinate()?, coordinate()?];
        self.points.push(point);
        Ok(())
    }

    fn nodes_2(&mut self) -> Result<()> {
        let count = self.scanner.count("nodes")?;
        self.start_data();
        (0..count).try_for_each(|_| self.node_tag().and_then(|()| self.point()))
    }

    /// The number of blocks in a section of version 4.1. The totals after it are not needed.
    fn blocks(&mut self) -> Result<usize> {
        let blocks = self.count("blocks")?;
        (0..3).try_for_each(|_| self.size("a count or a tag").map(drop))?;
        Ok(blocks)
    }

    /// The dimension and the tag of the entity that a block belongs to.
    fn entity(&mut self) -> Result<(usize, i32)> {
        let dimension = self.int("a dimension")?;
        Ok((self.dimension(dimension)?, self.int("an entity's tag")?))
    }

    fn nodes_4(&mut self) -> Result<()> {
        for _ in 0..self.blocks()? {
            let (dimension, _) = self.entity()?;
            let parameters = if self.int("0 or 1")? == 0 { 0 } else { dimension };
            let count = self.count("nodes")?;
            (0..count).try_for_each(|_| self.node_tag())?;
            for _ in 0..count {
                self.point()?;
                (0..parameters).try_for_each(|_| self.real().map(drop))?;
            }
        }
        Ok(())
    }

    fn element_type(&mut self) -> Result<Rc<ElementType>> {
        let code = self.int("an element type")?;
        if let Some(element_type) = self.element_types.get(&code) {
            return Ok(element_type.clone());
        }
        let element_type = types::describe(code).map(ElementType::new).map(Rc::new).ok_or_else(|| match code {
            1..=140 => self.scanner.error(format!(
                "element type {code} is not supported; above order 2, save complete elements (Mesh.SecondOrderIncomplete = 0)"
            )),
            _ => self.scanner.unexpected(code.to_string().as_bytes(), "an element type"),
        })?;
        Ok(self.element_types.entry(code).or_insert(element_type).clone())
    }

    /// The index of the node whose tag comes next.
    fn node(&mut self, user: impl Fn() -> String) -> Result<u32> {
        let tag = self.size("a node's tag")?;
        let unknown = || self.scanner.error(format!("{} uses node {tag}; list that in `$Nodes` before", user()));
        self.nodes.place(tag).ok_or_else(unknown)
    }

    fn element(&mut self, element_type: &ElementType, label: Label, number: u64) -> Result<()> {
        self.listed.clear();
        for _ in &element_type.nodes {
            let node = self.node(|| format!("element {number}"))?;
            self.listed.push(node);
        }
        self.by_dimension[element_type.shape.dimension()].list.push(element_type.element(
            &self.listed,
            &self.points,
            label,
            number,
        ));
        Ok(())
    }

    /// Pairs of nodes, entity by entity. The maps between them are not needed. Version 2 has this
    /// section in text even in a binary file.
    fn periodic(&mut self) -> Result<()> {
        let binary = self.scanner.binary;
        self.scanner.binary &= !self.is_version_2;
        for _ in 0..self.count("periodic entities")? {
            let (dimension, _) = self.entity()?;
            self.int("an entity's tag")?;
            let entries = if self.is_version_2 {
                if self.scanner.accept("Affine") { 16 } else { 0 }
            } else {
                self.count("entries")?
            };
            (0..entries).try_for_each(|_| self.real().map(drop))?;
            let mut pairs = Vec::new();
            for _ in 0..self.count("pairs of nodes")? {
                let mut node = || self.node(|| "`$Periodic`".into());
                pairs.push([node()?, node()?]);
            }
            self.links.push((dimension, pairs));
        }
        self.scanner.binary = binary;
        Ok(())
    }

    /// In text each element has its type and its number of tags; in binary a block has them.
    fn elements_2(&mut self) -> Result<()> {
        let mut left = self.scanner.count("elements")?;
        self.start_data();
        while left > 0 {
            let (mut count, mut block) = (1, None);
            if self.scanner.binary {
                let element_type = self.element_type()?;
                count = self.count("elements")?;
                block = Some((element_type, self.count("tags")?));
            }
            for _ in 0..count {
                let number = self.size("an element's number")?;
                let (element_type, tags) = match block.clone() {
                    Some(block) => block,
                    None => (self.element_type()?, self.count("tags")?),
                };
                // The first tag is the physical group, or 0.
                let group = if tags > 0 { self.int("a tag")?.saturating_abs() } else { 0 };
                (1..tags).try_for_each(|_| self.int("a tag").map(drop))?;
                let groups = &mut self.by_dimension[element_type.shape.dimension()].groups;
                let label = groups.label((group != 0).then_some(group).as_slice());
                self.element(&element_type, label, number)?;
            }
            left = left.saturating_sub(count);
        }
        Ok(())
    }

    fn elements_4(&mut self) -> Result<()> {
        for _ in 0..self.blocks()? {
            let (_, entity) = self.entity()?;
            let element_type = self.element_type()?;
            let shape = element_type.shape;
            let label = match self.entities.get(&(shape.dimension(), entity)) {
                Some(&label) => label,
                None => self.by_dimension[shape.dimension()].groups.label(&[]),
            };
            for _ in 0..self.count("elements")? {
                let number = self.size("an element's number")?;
                self.element(&element_type, label, number)?;
            }
        }
        Ok(())
    }
}
