//! The keys and values of a case, each with the place that it comes from.

use std::fmt::{self, Display};

use halogrid::{Error, Result};
use toml::de::{DeTable, DeValue};

/// A key with its value.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) key: String,
    /// All keys down to this one, as TOML spells them.
    pub(super) path: String,
    /// `FILE:LINE`, or [`OVERRIDE`].
    pub(super) origin: String,
    pub(super) value: Value,
}

pub(super) const OVERRIDE: &str = "--set";

/// The tables whose keys are the user's names, in which letter case counts.
const WITH_NAMES: [&str; 10] =
    ["parameters", "materials", "boundaries", "probes", "fields", "tables", "monitors", "value", "data", "wells"];

#[derive(Clone)]
pub(super) enum Value {
    Number(f64),
    Text(String),
    Flag(bool),
    List(Vec<Value>),
    /// In the order of the file.
    Table(Vec<Entry>),
    /// Of a type that no key takes.
    Other,
}

/// Finds the lines of a text's bytes.
struct Lines<'a> {
    name: &'a str,
    starts: Vec<usize>,
}

impl Lines<'_> {
    fn origin(&self, offset: usize) -> String {
        match self.starts.partition_point(|&start| start <= offset) {
            0 => self.name.into(),
            _ if self.name == super::IN_MEMORY => self.name.into(),
            line => format!("{}:{line}", self.name),
        }
    }

    fn value(&self, value: &DeValue, path: &str) -> Value {
        match value {
            DeValue::String(text) => Value::Text(text.to_string()),
            DeValue::Integer(n) => {
                i128::from_str_radix(n.as_str(), n.radix()).map_or(Value::Other, |n| Value::Number(n as f64))
            }
            DeValue::Float(x) => x.as_str().parse().map_or(Value::Other, Value::Number),
            DeValue::Array(items) => Value::List(items.iter().map(|item| self.value(item.get_ref(), path)).collect()),
            DeValue::Table(table) => {
                let mut pairs = Vec::from_iter(table);
                pairs.sort_by_key(|(key, _)| key.span().start);
                let entries = pairs.into_iter().map(|(key, value)| {
                    let (origin, key) = (self.origin(key.span().start), key.get_ref().to_string());
                    let path = joined(path, &key);
                    Entry { value: self.value(value.get_ref(), &path), key, path, origin }
                });
                Value::Table(entries.collect())
            }
            DeValue::Boolean(flag) => Value::Flag(*flag),
            DeValue::Datetime(_) => Value::Other,
        }
    }
}

pub(crate) fn joined(path: &str, key: &str) -> String {
    let is_bare = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let key = if is_bare { key.into() } else { quoted(key) };
    if path.is_empty() { key } else { format!("{path}.{key}") }
}

/// The cure for a path as Windows writes it.
pub(super) const BACKSLASHES: &str = "in double quotes a backslash begins an escape, so write paths with `/`";

/// As a string of TOML.
pub(super) fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' | '\n' => character.escape_default().to_string(),
        _ if character.is_control() => format!("\\u{:04X}", u32::from(character)),
        _ => character.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

impl Entry {
    /// The whole of the file `name`, with each `KEY=VALUE` of `overrides` applied.
    pub(super) fn parse(name: &str, text: &str, overrides: &[String]) -> Result<Self> {
        let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let lines = Lines { name, starts };
        let table = DeTable::parse(text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            let line = text.lines().nth(lines.starts.partition_point(|&start| start <= at) - 1).unwrap_or_default();
            let excerpt: String = line.trim().chars().take(100).collect();
            let cure = if line.contains('\\') {
                BACKSLASHES
            } else {
                "names with blanks or accents, and formulas, go in straight quotes, blanks are plain ones, and \
                 decimals take a point"
            };
            Error::Input(format!("{}: {}; {cure}\n    {excerpt}", lines.origin(at), error.message().trim_end()))
        })?;
        let value = lines.value(&DeValue::Table(table.into_inner()), "");
        let mut root = Self { key: String::new(), path: String::new(), origin: name.into(), value };
        overrides.iter().try_for_each(|setting| root.set(setting)).map(|()| root)
    }

    /// The value is TOML, or else plain text. None at all removes the key.
    fn set(&mut self, setting: &str) -> Result<()> {
        let refuse = |cause: &str| Error::Input(format!("{OVERRIDE} {setting}: {cause}"));
        let (keys, text) = split(setting).ok_or_else(|| refuse("give KEY=VALUE, such as mesh.refine=2"))?;
        let mut entry = self;
        for (depth, key) in keys.iter().enumerate() {
            let path = joined(&entry.path, key);
            let Value::Table(entries) = &mut entry.value else { return Err(refuse("a plain value has no keys")) };
            let is_name = depth > 0 && WITH_NAMES.contains(&&*keys[depth - 1]);
            let exact = entries.iter().position(|own| own.key == *key);
            let found = exact.or_else(|| entries.iter().position(|own| !is_name && own.is(key)));
            if text.is_empty() && depth + 1 == keys.len() {
                return found.map(|at| _ = entries.remove(at)).ok_or_else(|| refuse("there is no such key to remove"));
            }
            let at = found.unwrap_or(entries.len());
            let new = || Self { key: key.clone(), path, origin: OVERRIDE.into(), value: Value::Table(Vec::new()) };
            entries.extend(found.is_none().then(new));
            entry = &mut entries[at];
        }
        let lines = Lines { name: OVERRIDE, starts: Vec::new() };
        entry.origin = OVERRIDE.into();
        entry.value =
            DeValue::parse(text).map_or(Value::Text(text.into()), |value| lines.value(value.get_ref(), &entry.path));
        Ok(())
    }

    /// Whether this is a built-in key, in any letter case.
    pub(super) fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }

    pub(super) fn place(&self) -> Place {
        Place(if self.path.is_empty() { self.origin.clone() } else { format!("{}: {}", self.origin, self.path) })
    }

    /// Its entries, whatever their keys.
    pub(super) fn entries(&self) -> Result<&[Self]> {
        match &self.value {
            Value::Table(entries) => Ok(entries),
            _ => Err(self.place().error(format!("must be a table; write [{}] and its keys below that", self.path))),
        }
    }

    /// Its entry of a built-in key, if it is a table that has one.
    pub(super) fn find(&self, key: &str) -> Option<&Self> {
        self.entries().ok()?.iter().find(|entry| entry.is(key))
    }

    /// The entries of one of its tables, which it need not have.
    pub(super) fn entries_of(&self, key: &str) -> Result<&[Self]> {
        self.find(key).map_or(Ok(&[]), Self::entries)
    }

    /// Its entries, to be changed. A plain value gives way to an empty table.
    pub(super) fn children(&mut self) -> &mut Vec<Self> {
        if !matches!(self.value, Value::Table(_)) {
            self.value = Value::Table(Vec::new());
        }
        let Value::Table(entries) = &mut self.value else { unreachable!("it has just been made a table") };
        entries
    }

    /// Another value at the same place.
    pub(super) fn with(&self, value: Value) -> Self {
        Self { key: self.key.clone(), path: self.path.clone(), origin: self.origin.clone(), value }
    }

    /// Each item of a list as an entry at the list's place, or else the entry itself.
    pub(super) fn items(&self) -> Vec<Self> {
        match &self.value {
            Value::List(items) => items.iter().map(|item| self.with(item.clone())).collect(),
            _ => vec![self.clone()],
        }
    }

    pub(super) fn word(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            value => Err(self.place().error(format!("is {value}; give a name in quotes"))),
        }
    }

    pub(super) fn words(&self) -> Result<Vec<String>> {
        self.items().iter().map(|item| item.word().map(String::from)).collect()
    }

    pub(super) fn flag(&self) -> Result<bool> {
        match &self.value {
            Value::Flag(flag) => Ok(*flag),
            value => Err(self.place().error(format!("is {value}; give true or false, without quotes"))),
        }
    }

    /// The entry of each of `keys`. Any other is refused.
    pub(super) fn pick<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<&Self>; N]> {
        let mut picked = [None; N];
        for entry in self.entries()? {
            let Some(at) = keys.iter().position(|key| entry.is(key)) else {
                let known = keys.into_iter().filter(|key| !key.is_empty());
                return Err(entry.place().error(format!("is unknown; {}", nearest(&entry.key, known))));
            };
            if entry.key.is_empty() || picked[at].replace(entry).is_some() {
                return Err(entry.place().error("is empty or given twice; give each key once"));
            }
        }
        Ok(picked)
    }

    /// One of its entries that has no default.
    pub(super) fn needs<'a>(&self, entry: Option<&'a Self>, example: &str) -> Result<&'a Self> {
        entry.ok_or_else(|| self.place().error(format!("needs `{example}`")))
    }

    /// Every plain value below it, as (path, text).
    pub(super) fn flattened(&self) -> Vec<(String, String)> {
        match &self.value {
            Value::Table(entries) if !entries.is_empty() => entries.iter().flat_map(Self::flattened).collect(),
            value => vec![(self.path.clone(), value.to_string())],
        }
    }
}

/// The keys and the value of `a."b c".d=VALUE`. Blanks in a key need no quotes, which a shell would eat.
fn split(setting: &str) -> Option<(Vec<String>, &str)> {
    const DEEPEST: usize = 8;
    let (mut keys, mut rest) = (Vec::new(), setting);
    while keys.len() < DEEPEST {
        rest = rest.trim_start();
        let (key, after) = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split_once(quote)?,
            _ => rest.find(['.', '=']).map(|end| (rest[..end].trim_end(), &rest[end..]))?,
        };
        keys.push(Some(key).filter(|key| !key.is_empty())?.to_string());
        match after.trim_start().split_at_checked(1)? {
            ("=", value) => return Some((keys, value.trim())),
            (".", more) => rest = more,
            _ => break,
        }
    }
    None
}

/// Advice for a misspelt name: the nearest one, and all of them if it is not near.
pub(crate) fn nearest<'a>(unknown: &str, names: impl Iterator<Item = &'a str> + Clone) -> String {
    const MOST_LISTED: usize = 30;
    let start = |name: &str| String::from_iter(name.to_lowercase().chars().take(100));
    let distances = names.clone().map(|name| (strsim::osa_distance(&start(unknown), &start(name)), name));
    let Some((distance, name)) = distances.min_by_key(|&(distance, _)| distance) else {
        return "there are none".into();
    };
    if 2 * distance < name.len() {
        return format!("did you mean `{name}`?");
    }
    let listed = Vec::from_iter(names.take(MOST_LISTED).map(|name| format!("`{name}`")));
    format!("the nearest is `{name}`, among {}", listed.join(", "))
}

/// The origin and the path of a key, with which a message about it starts.
#[derive(Clone)]
pub(crate) struct Place(pub(crate) String);

impl Place {
    pub(crate) fn error(&self, message: impl Display) -> Error {
        Error::Input(format!("{} {message}", self.0))
    }

    /// Puts it before the message of an error in the input.
    pub(crate) fn before(&self, error: Error) -> Error {
        match error {
            Error::Input(message) => Error::Input(format!("{}: {message}", self.0)),
            other => other,
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(value) => write!(f, "{value}"),
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::List(items) => write!(f, "[{}]", Vec::from_iter(items.iter().map(Self::to_string)).join(", ")),
            Self::Table(_) => f.write_str("a table"),
            Self::Other => f.write_str("neither a number nor a text"),
        }
    }
}
