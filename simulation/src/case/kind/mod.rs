//! The kinds of physics. Each is a file in `simulation/kinds`, which declares its keys and says how they make a case of
//! the kind `form`.

mod condition;
mod editing;
mod expansion;
mod given;
mod key;
mod matrix;
mod names;

use std::rc::Rc;

use halogrid::{Error, Result};

pub(crate) use self::expansion::{Bound, Expansion, Site};
pub(crate) use self::given::Kinds;
use self::key::Key;
pub(crate) use self::matrix::Matrix;
pub(crate) use self::names::PARTS;
use super::scope::Scope;
use super::tree::{Entry, Value};

/// The name and the text of each file.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/kinds.rs"));
pub(super) const FORM: &str = "form";

/// The tables of a case that have keys of a kind.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    Physics,
    Materials,
    Boundaries,
    Wells,
}

/// The file of a kind.
struct StoredForm {
    name: &'static str,
    /// The default.
    order: usize,
    /// Whether a face takes only one of its conditions.
    is_exclusive: bool,
    /// For each [`Section`].
    keys: [Vec<Rc<Key>>; 4],
    blocks: [Vec<Block>; 4],
    /// For the outer faces to which the case gives none of its conditions.
    elsewhere: Vec<Block>,
    /// How the builder of linear forms takes it.
    linear: Option<Entry>,
    matrix: Option<Entry>,
}

/// Keys that a form gains under a condition.
struct Block {
    condition: String,
    /// The message with which such a case is refused.
    refusal: Option<String>,
    /// The warning that such a case gets.
    warning: Option<String>,
    lines: Vec<Line>,
}

/// A plain value, with the keys down to it.
#[derive(Clone)]
struct Line {
    path: Vec<String>,
    value: Value,
    /// Whether it is added to an earlier value, which it else replaces.
    is_added: bool,
}

impl StoredForm {
    /// That which `entry` names.
    fn named(entry: &Entry) -> Result<Self> {
        let given = spelling(entry);
        let (name, text) = FILES.iter().find(|(name, _)| *name == given).ok_or_else(|| lacking(entry))?;
        let file = Entry::parse(&format!("the kind `{name}`"), text, &[])?;
        let [order, exclusive, keys, case, material, boundary, well, elsewhere, linear, matrix] = file.pick([
            "order",
            "exclusive",
            "keys",
            "case",
            "material",
            "boundary",
            "well",
            "elsewhere",
            "linear",
            "matrix",
        ])?;
        let [physics, materials, boundaries, wells] =
            file.needs(keys, "[keys]")?.pick(["physics", "materials", "boundaries", "wells"])?.map(|table| {
                let entries = table.map_or(Ok(&[][..]), Entry::entries)?;
                entries.iter().map(|entry| Key::new(entry).map(Rc::new)).collect::<Result<Vec<_>>>()
            });
        let physics = physics?.into_iter().chain([Rc::new(Key::plain("order"))]).collect();
        Ok(Self {
            name,
            order: order.map_or(Ok(1), |order| Scope::default().count(order, 1..=6))?,
            is_exclusive: exclusive.map_or(Ok(false), Entry::flag)?,
            keys: [physics, materials?, boundaries?, wells?],
            blocks: [blocks(case)?, blocks(material)?, blocks(boundary)?, blocks(well)?],
            elsewhere: blocks(elsewhere)?,
            linear: linear.cloned(),
            matrix: matrix.cloned(),
        })
    }

    fn keys(&self, section: Section) -> &[Rc<Key>] {
        &self.keys[section as usize]
    }

    fn key(&self, section: Section, spelt: &str) -> Option<&Rc<Key>> {
        self.keys(section).iter().find(|key| key.key.eq_ignore_ascii_case(spelt))
    }

    /// All lines of a section, whatever their conditions.
    fn lines(&self, section: Section) -> impl Iterator<Item = &Line> {
        self.blocks[section as usize].iter().flat_map(|block| &block.lines)
    }

    /// Its unknowns, and the fields that follow from them.
    fn fields(&self) -> impl Iterator<Item = &str> {
        self.lines(Section::Physics).flat_map(|line| match &Vec::from_iter(line.path.iter().map(String::as_str))[..] {
            ["fields", name, ..] | ["output", "fields", name] => vec![*name],
            ["output", "smooth"] => line.value.texts(),
            _ => Vec::new(),
        })
    }
}

/// Letter case, and `-`, `_` or a blank between words, make no difference.
pub(super) fn spelling(entry: &Entry) -> String {
    entry.word().unwrap_or_default().trim().replace(['_', ' '], "-").to_lowercase()
}

/// Only a slip of the keys gets a suggestion: `plasticity` is no misspelt `elasticity`.
fn lacking(entry: &Entry) -> Error {
    let (given, names) = (spelling(entry), || FILES.iter().map(|&(name, _)| name));
    let is_slip =
        |name: &&str| strsim::osa_distance(&given, name) <= 1 + name.len() / 8 && given.starts_with(&name[..1]);
    let advice = match names().chain([FORM]).find(is_slip) {
        Some(FORM) if given == FORM => "`form` cannot be in a list of kinds".into(),
        Some(name) => format!("did you mean `{name}`?"),
        None => format!(
            "Halogrid has no such kind. It has {}; with `{FORM}` you can type an equation of your own",
            Vec::from_iter(names().map(|name| format!("`{name}`"))).join(", ")
        ),
    };
    entry.place().error(format!("is {}, which is unknown; {advice}", entry.value))
}

fn blocks(list: Option<&Entry>) -> Result<Vec<Block>> {
    let block = |table: Entry| {
        let mut block = Block { condition: String::new(), refusal: None, warning: None, lines: Vec::new() };
        for entry in table.entries()? {
            match &*entry.key {
                "if" => block.condition = entry.word()?.into(),
                "refuse" => block.refusal = Some(entry.word()?.into()),
                "warn" => block.warning = Some(entry.word()?.into()),
                "add" => entry.entries()?.iter().for_each(|entry| flatten(entry, &[], true, &mut block.lines)),
                _ => flatten(entry, &[], false, &mut block.lines),
            }
        }
        Ok(block)
    };
    list.into_iter().flat_map(Entry::items).map(block).collect()
}

fn flatten(entry: &Entry, above: &[String], is_added: bool, lines: &mut Vec<Line>) {
    let path = [above, std::slice::from_ref(&entry.key)].concat();
    match &entry.value {
        Value::Table(entries) => entries.iter().for_each(|entry| flatten(entry, &path, is_added, lines)),
        value => lines.push(Line { path, value: value.clone(), is_added }),
    }
}

impl Line {
    /// Which of its keys is a name in expressions, if any is.
    fn name_at(&self, section: Section) -> Option<usize> {
        match (section, &*self.path[0]) {
            (Section::Physics, "parameters" | "fields") => Some(1),
            (Section::Physics, "output") if self.path[1] == "fields" => Some(2),
            (Section::Physics, _) | (_, "residual" | "energy") => None,
            (Section::Boundaries, "value" | "slide" | "floating" | "contact") => Some(1),
            _ => Some(0),
        }
    }
}
