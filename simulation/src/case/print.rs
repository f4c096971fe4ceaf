//! A case as TOML.

use super::tree::{Entry, Value, joined, quoted};

/// The tables whose own tables get headers too.
const NESTED: [&str; 5] = ["materials", "boundaries", "points", "balances", "output"];

impl Entry {
    /// The text of a whole case.
    pub(super) fn to_toml(&self) -> String {
        let mut text = String::new();
        section(&mut text, "", self.entries().unwrap_or_default(), true);
        text.trim_start().into()
    }
}

fn section(text: &mut String, path: &str, entries: &[Entry], has_sections: bool) {
    let (tables, lines): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| has_sections && matches!(entry.value, Value::Table(_)));
    if !path.is_empty() && (!has_sections || !lines.is_empty()) {
        text.push_str(&format!("\n[{path}]\n"));
    }
    text.extend(lines.into_iter().map(|entry| line(entry) + "\n"));
    for table in tables {
        let is_nested = path.is_empty() && NESTED.iter().any(|key| table.is(key));
        section(text, &joined(path, &table.key), table.entries().unwrap_or_default(), is_nested);
    }
}

fn line(entry: &Entry) -> String {
    format!("{} = {}", joined("", &entry.key), inline(&entry.value))
}

pub(super) fn inline(value: &Value) -> String {
    match value {
        Value::Number(number) if number.fract() == 0.0 && number.abs() < 1e6 => number.to_string(),
        Value::Number(number) if !(1e-3..1e6).contains(&number.abs()) => format!("{number:e}"),
        Value::Text(text) => quoted(text),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Value::Table(entries) => format!("{{ {} }}", Vec::from_iter(entries.iter().map(line)).join(", ")),
        other => other.to_string(),
    }
}
