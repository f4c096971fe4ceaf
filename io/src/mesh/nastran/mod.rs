//! Nastran's bulk data. An element's property is its tag.

mod cards;
mod systems;

use std::collections::{BTreeMap, HashMap};

use halogrid_cell::Shape::{self, Hexahedron, Prism, Pyramid, Quadrilateral, Segment, Tetrahedron, Triangle};
use halogrid_comm::{Error, Result, ensure_input};

use self::cards::{Card, is_continuation, next_line};
use self::systems::{Definition, Nodes, System};
use super::ids::{Budget, Ids};
use super::model::Model;
use super::scanner::{starts_with, text};
use super::{Files, Listing, NodeSet, Scanner, numbers};

/// The shape of an element's card, and the most nodes that it may list. Gmsh adds the nodes inside faces and solids.
fn element_type(name: &[u8]) -> Option<(Shape, usize)> {
    Some(match name {
        b"CTETRA" => (Tetrahedron, 10),
        b"CHEXA" => (Hexahedron, 27),
        b"CPENTA" => (Prism, 18),
        b"CPYRAM" | b"CPYRA" => (Pyramid, 14),
        b"CTRIA3" | b"CTRIAR" | b"CTRAX3" | b"CPLSTN3" | b"CPLSTS3" => (Triangle, 3),
        b"CTRIA6" | b"CTRAX6" | b"CPLSTN6" | b"CPLSTS6" | b"CTRIAX" | b"CTRIAX6" => (Triangle, 6),
        b"CQUAD4" | b"CQUADR" | b"CSHEAR" | b"CQUADX4" | b"CPLSTN4" | b"CPLSTS4" => (Quadrilateral, 4),
        b"CQUAD8" | b"CQUADX8" | b"CPLSTN8" | b"CPLSTS8" => (Quadrilateral, 8),
        b"CQUAD" | b"CQUAD9" | b"CQUADX" => (Quadrilateral, 9),
        b"CBAR" | b"CBEAM" | b"CROD" | b"CTUBE" => (Segment, 2),
        _ => return None,
    })
}

/// How the names of the other elements begin: springs, dampers, masses, gaps, links and older solids.
const LEFT_OUT: [&str; 14] = [
    "CBEND", "CBUSH", "CDAMP", "CELAS", "CFAST", "CGAP", "CHEX", "CIHEX", "CMASS", "CONM", "CONROD", "CWE", "RBAR",
    "RBE",
];

#[derive(Default)]
struct Reader {
    /// Its elements have the ids of their nodes, and its points their coordinates in their own systems.
    model: Model,
    node_ids: Vec<u64>,
    /// The coordinate system of each node that names one.
    node_systems: Vec<Option<u32>>,
    default_system: u32,
    systems: HashMap<u32, System>,
    /// The first and the last id of each run of nodes in a set of constraints.
    constraints: BTreeMap<u32, Vec<[u32; 2]>>,
    /// What Patran's last comment calls the next property.
    next_name: Option<String>,
    /// Whether the lines are the case control before the bulk data.
    is_in_case_control: bool,
    has_ended: bool,
}

pub(super) fn parse(scanner: Scanner, files: &Files) -> Result<Listing> {
    let mut reader = Reader::default();
    reader.read(scanner.clone(), files)?;
    reader
        .into_model()
        .and_then(|model| model.into_listing(scanner.file_name()))
        .map_err(|error| scanner.in_file(error))
}

impl Reader {
    fn read(&mut self, mut scanner: Scanner, files: &Files) -> Result<()> {
        let (mut card, mut next) = (Card::default(), next_line(&mut scanner, |comment| self.note(comment)));
        while let Some(line) = next.filter(|_| !self.has_ended) {
            let (byte, statement) = (scanner.mark(), line.trim_ascii_start());
            let is_bulk = !self.is_in_case_control && !is_continuation(line);
            if starts_with(statement, "INCLUDE") {
                let name = included_name(&statement["INCLUDE".len()..], &mut scanner);
                files.include(&scanner, &name, |inner| self.read(inner, files))?;
            } else if starts_with(statement, "BEGIN") {
                if statement.to_ascii_uppercase().windows(5).any(|word| word == b"SUPER") {
                    return Err(scanner.error("superelements are not supported; save the model as one bulk section"));
                }
                self.is_in_case_control = false;
            } else if starts_with(statement, "CEND") {
                self.is_in_case_control = true;
            } else if starts_with(statement, "ENDDATA") {
                self.has_ended = true;
            } else if is_bulk {
                if statement.starts_with(b"=") && (card.name == b"GRID" || element_type(&card.name).is_some()) {
                    return Err(scanner.error(cards::replication()));
                }
                let name = self.next_name.take();
                card.start(line);
                next = next_line(&mut scanner, |comment| self.note(comment));
                while let Some(line) = next.filter(|line| is_continuation(line)) {
                    card.add_line(line);
                    next = next_line(&mut scanner, |comment| self.note(comment));
                }
                self.card(&card, name).map_err(|error| scanner.error_at(byte, error))?;
                continue;
            }
            next = next_line(&mut scanner, |comment| self.note(comment));
        }
        Ok(())
    }

    /// The format has no names, but preprocessors give those of properties in comments.
    fn note(&mut self, comment: &[u8]) {
        let comment = text(comment);
        let after = |start: &str| starts_with(comment.as_bytes(), start).then(|| &comment[start.len()..]);
        if let Some(name) = after("Elements and Element Properties for region :") {
            self.next_name = Some(name.trim().into());
        }
        let hypermesh =
            || after("HMNAME PROP")?.split_once('"').and_then(|(id, rest)| Some((id, rest.split('"').next()?)));
        let femap = || after("Femap")?.split_once("Property")?.1.split_once(':');
        let ansa = || match Vec::from_iter(after("ANSA_NAME_COMMENT;")?.split(';'))[..] {
            [id, card, name, ..] if card.starts_with('P') => Some((id, name)),
            _ => None,
        };
        let Some((id, name)) = hypermesh().or_else(femap).or_else(ansa) else { return };
        if let (Ok(id), false) = (id.trim().parse(), name.trim().is_empty()) {
            self.model.tag_names.insert(id, name.trim().into());
        }
    }

    /// `name` is what a comment before the card has called it.
    fn card(&mut self, card: &Card, name: Option<String>) -> Result<()> {
        if let Some((shape, most)) = element_type(&card.name) {
            return self.element(card, shape, most);
        }
        match &card.name[..] {
            b"GRID" => {
                self.node_ids.push(card.required_id(0)?.into());
                self.node_systems.push(card.id(1)?);
                self.model.points.push(card.point(2)?);
            }
            b"GRDSET" => self.default_system = card.id(1)?.unwrap_or(0),
            &[b'C', b'O', b'R', b'D', b'2', kind] => {
                let definition =
                    Definition::Points(card.id(1)?.unwrap_or(0), [card.point(2)?, card.point(5)?, card.point(8)?]);
                self.systems.insert(card.required_id(0)?, System { kind, definition });
            }
            &[b'C', b'O', b'R', b'D', b'1', kind] => {
                for first in (0..card.len().min(8)).step_by(4) {
                    let [id, a, b, c] = [0, 1, 2, 3].map(|i| card.required_id(first + i));
                    self.systems.insert(id?, System { kind, definition: Definition::Nodes([a?, b?, c?]) });
                }
            }
            b"CGEN" | b"GRIDG" => {
                return Err(Error::Input(
                    "generated meshes are not supported; write their nodes and elements out".into(),
                ));
            }
            b"SPC" | b"SPC1" => self.constraint(card),
            [b'P', ..] => self.model.tag_names.extend(numbers::id(card.field(0)).map(|id| id as i32).zip(name)),
            other if LEFT_OUT.iter().any(|start| starts_with(other, start)) => {
                self.model.left_out.insert(text(other));
            }
            other => {
                // With blanks in place of commas or columns, the first field holds more than the name.
                let word = other.split(u8::is_ascii_whitespace).next().unwrap_or_default();
                ensure_input!(
                    word != b"GRID" && element_type(word).is_none(),
                    "the fields of this card are not aligned; put them in columns of 8 or 16, or separate them by commas"
                );
            }
        }
        Ok(())
    }

    fn element(&mut self, card: &Card, shape: Shape, most: usize) -> Result<()> {
        ensure_input!(!card.is_out_of_order, "this card's continuation does not follow it; sort the deck");
        let (number, corners) = (card.required_id(0)?, shape.vertices().len());
        let with_edges = corners + shape.entities(1).len();
        let (mut nodes, mut listed) = ([0; 27], 0);
        // Nodes on edges may be left out, also at the end. CORDM begins the material axes of a solid.
        for (place, node) in nodes[..most.min(card.len().saturating_sub(2))].iter_mut().enumerate() {
            if place >= corners && card.field(2 + place).first().is_some_and(u8::is_ascii_alphabetic) {
                break;
            }
            *node = card.id(2 + place)?.unwrap_or(0);
            if *node != 0 {
                listed = place + 1;
            }
        }
        let count = [corners, with_edges].into_iter().find(|&count| listed <= count).unwrap_or(most);
        let property = card.id(1)?.unwrap_or(number);
        self.model.elements.push(shape, nodes[..count].iter().copied(), number.into(), property as i32);
        Ok(())
    }

    /// Notes the nodes that a set of single-point constraints holds. They are no part of the mesh, so faults pass.
    fn constraint(&mut self, card: &Card) {
        let id = |field| numbers::id(card.field(field));
        let Some(set) = id(0) else { return };
        let runs = self.constraints.entry(set).or_default();
        if card.name == b"SPC" {
            runs.extend([1, 4].into_iter().filter_map(id).map(|node| [node; 2]));
            return;
        }
        for field in 2..card.len() {
            let is_range = card.field(field).eq_ignore_ascii_case(b"THRU");
            let ends = if is_range { [field - 1, field + 1] } else { [field; 2] };
            runs.extend(id(ends[0]).zip(id(ends[1])).map(<[u32; 2]>::from));
        }
    }

    fn into_model(mut self) -> Result<Model> {
        ensure_input!(!self.is_in_case_control, "there is no `BEGIN BULK` after the case control; add that line");
        let twice = |id| Error::Input(format!("there are two GRID cards {id}; remove one"));
        let ids = Ids::new(self.node_ids).map_err(twice)?;
        let system_of = |node: usize| self.node_systems[node].unwrap_or(self.default_system);
        let nodes = Nodes { ids: &ids, points: &self.model.points, system_of: &system_of, systems: &self.systems };
        self.model.points = nodes.positions()?;
        self.model.elements.look_up_nodes(&ids, 0)?;
        let mut budget = Budget::default();
        budget.allow_for(ids.len());
        for (set, runs) in self.constraints {
            let mut points = Vec::new();
            for [first, last] in runs {
                points.extend(ids.in_range([first, last, 1], &mut budget)?);
            }
            self.model.node_sets.push(NodeSet { names: vec![format!("spc_{set}")], tag: None, points });
        }
        Ok(self.model)
    }
}

/// What follows `INCLUDE`. A name in quotes may go on in the next lines.
fn included_name(rest: &[u8], scanner: &mut Scanner) -> String {
    let [quote @ (b'\'' | b'"'), first @ ..] = rest.trim_ascii() else { return text(rest) };
    let (mut name, mut line) = (Vec::new(), Some(first));
    while let Some(part) = line {
        let end = part.iter().position(|byte| byte == quote);
        name.extend(&part[..end.unwrap_or(part.len())]);
        line = if end.is_some() { None } else { scanner.line() };
    }
    text(&name)
}
