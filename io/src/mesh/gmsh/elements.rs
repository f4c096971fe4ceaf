//! The section `$Elements`.

use halogrid_cell::{Elements, Label};
use halogrid_comm::Result;

use super::input::{Input, Version};
use super::{Entities, types};
use crate::mesh::element_type::ElementType;
use crate::mesh::ids::Ids;

/// The bytes before a block of binary version 2: the type, and the numbers of elements and of tags.
const HEADER_BYTES: usize = 12;

/// Elements by their dimension.
type ByDimension = [Elements; 4];

/// What elements refer to.
pub(super) struct Nodes<'a> {
    pub(super) points: &'a [[f64; 3]],
    pub(super) indices: &'a Ids,
}

/// The elements of a run of records.
#[derive(Default)]
struct Piece {
    by_dimension: ByDimension,
    /// The nodes of the present element.
    listed: Vec<u32>,
}

impl Piece {
    /// Reads the nodes of an element, and adds that.
    #[inline]
    fn add(&mut self, input: &mut Input, nodes: &Nodes, kind: &ElementType, label: Label, number: u64) -> Result<()> {
        self.listed.resize(kind.nodes.len(), 0);
        for node in &mut self.listed {
            *node = input.node(nodes.indices, number)?;
        }
        self.by_dimension[kind.shape.dimension()].push(kind.element(&self.listed, nodes.points, label, number));
        Ok(())
    }
}

/// Adds `pieces` to `all`. The `more` elements that follow are taken to be like the last ones.
fn keep(all: &mut ByDimension, mut pieces: Vec<Piece>, more: usize) {
    for (d, elements) in all.iter_mut().enumerate() {
        let own = Vec::from_iter(pieces.iter_mut().map(|piece| std::mem::take(&mut piece.by_dimension[d])));
        if own.iter().any(|piece| !piece.is_empty()) {
            let more = if own.last().is_some_and(Elements::is_empty) { 0 } else { more };
            elements.append(own, more);
        }
    }
}

fn element_type(input: &mut Input) -> Result<&'static ElementType> {
    let code = input.int("an element type")?;
    types::of(code).ok_or_else(|| match code {
        1..=types::LAST_CODE => input.scanner.error(format!(
            "element type {code} is not supported; above order 2, save complete elements (Mesh.SecondOrderIncomplete = 0)"
        )),
        _ => input.scanner.unexpected(code.to_string().as_bytes(), "an element type"),
    })
}

pub(super) fn read_version_4(
    input: &mut Input,
    nodes: &Nodes,
    entities: &Entities,
    all: &mut ByDimension,
) -> Result<()> {
    for _ in 0..input.blocks()? {
        let (_, entity) = input.entity()?;
        let kind = element_type(input)?;
        let dimension = kind.shape.dimension();
        let tags = entities.get(&(dimension, entity)).map_or(&[][..], Vec::as_slice);
        let read = |input: &mut Input, count| {
            let mut piece = Piece::default();
            let label = piece.by_dimension[dimension].groups.label(tags);
            for _ in 0..count {
                let number = input.size("an element's number")?;
                piece.add(input, nodes, kind, label, number)?;
            }
            Ok(piece)
        };
        let count = input.count("elements")?;
        input
            .records(count, input.tag_bytes() * (1 + kind.nodes.len()), read, |pieces, more| keep(all, pieces, more))?;
    }
    Ok(())
}

/// What the elements of a block of binary version 2 have in common.
#[derive(Clone, Copy)]
struct Block {
    kind: &'static ElementType,
    tags: usize,
    /// Whether each element repeats the block's header, as it does in Gmsh's own files.
    repeats_header: bool,
}

/// In text each element has its type and its number of tags; in binary a block has them.
pub(super) fn read_version_2(input: &mut Input, nodes: &Nodes, all: &mut ByDimension) -> Result<()> {
    let mut left = input.scanner.count("elements")?;
    input.start_data();
    while left > 0 {
        let (mut count, mut bytes, mut block) = (left, 0, None);
        if input.scanner.binary {
            let (start, rest) = (input.clone(), input.scanner.rest());
            let kind = element_type(input)?;
            count = input.count("elements")?;
            let (tags, repeats_header) = (input.count("tags")?, count == 1);
            bytes = 4 * (1 + tags + kind.nodes.len());
            if repeats_header {
                (*input, bytes) = (start, HEADER_BYTES + bytes);
                let is_alike = |record: &&[u8]| record.first_chunk::<HEADER_BYTES>() == rest.first_chunk();
                count = rest.chunks(bytes).take(left).take_while(is_alike).count();
            }
            block = Some(Block { kind, tags, repeats_header });
        }
        let read = |input: &mut Input, count| piece_of_version_2(input, nodes, block, count);
        input.records(count, bytes, read, |pieces, more| keep(all, pieces, more))?;
        left = left.saturating_sub(count);
    }
    Ok(())
}

fn piece_of_version_2(input: &mut Input, nodes: &Nodes, block: Option<Block>, count: usize) -> Result<Piece> {
    let (mut piece, mut last_group, mut label) = (Piece::default(), None, 0);
    for _ in 0..count {
        if block.is_some_and(|block| block.repeats_header) {
            input.scanner.bytes(HEADER_BYTES, "an element type")?;
        }
        let number = input.size("an element's number")?;
        let (kind, tags) = match block {
            Some(block) => (block.kind, block.tags),
            // Version 1 has the group, the entity and the number of nodes.
            None if input.version == Version::One => (element_type(input)?, 3),
            None => (element_type(input)?, input.count("tags")?),
        };
        // The first tag is the physical group, or 0.
        let group = if tags > 0 { input.int("a tag")?.saturating_abs() } else { 0 };
        (1..tags).try_for_each(|_| input.int("a tag").map(drop))?;
        let dimension = kind.shape.dimension();
        if last_group.replace((dimension, group)) != Some((dimension, group)) {
            label = piece.by_dimension[dimension].groups.label((group != 0).then_some(group).as_slice());
        }
        piece.add(input, nodes, kind, label, number)?;
    }
    Ok(piece)
}
