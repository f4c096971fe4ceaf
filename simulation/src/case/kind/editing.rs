//! How the entries of the kinds are put together in the tables of one form.

use crate::case::text::Uses;
use crate::case::tree::{Entry, Value};

/// The entries that one kind gives to a table of the form, each with the keys down to it.
pub(super) type Part = Vec<(Vec<String>, Entry)>;

/// Replaces the value at a `path`, or adds to it.
pub(super) fn put(part: &mut Part, path: Vec<String>, mut entry: Entry, is_added: bool) {
    let Some((_, earlier)) = part.iter_mut().find(|(own, _)| *own == path) else { return part.push((path, entry)) };
    if let (true, Some(first), Some(second)) = (is_added, earlier.value.text(), entry.value.text()) {
        let (sign, second) = second.strip_prefix('-').map_or(('+', &*second), |rest| ('-', rest));
        entry.value = Value::Text(format!("{first} {sign} {second}"));
    }
    *earlier = entry;
}

/// The terms of several kinds make a list. Of any other key, the first value counts.
pub(super) fn insert(table: &mut Entry, path: &[String], entry: Entry) {
    let (key, is_name) = (&path[0], table.is("parameters") || table.is("fields") || path.len() == 1);
    let found = table.children().iter().position(|own| own.key == *key || !is_name && own.is(key));
    match (found, &path[1..]) {
        (None, []) => table.children().push(Entry { key: key.clone(), ..entry }),
        (Some(at), []) if ["residual", "energy", "smooth"].contains(&&**key) => {
            let earlier = &mut table.children()[at];
            earlier.value =
                Value::List([earlier.items(), entry.items()].concat().into_iter().map(|own| own.value).collect());
        }
        (Some(_), []) => {}
        (Some(at), rest) => insert(&mut table.children()[at], rest, entry),
        (None, rest) => {
            let mut new = Entry { key: key.clone(), ..entry.with(Value::Table(Vec::new())) };
            insert(&mut new, rest, entry);
            table.children().push(new);
        }
    }
}

/// Removes the definitions that neither the rest of the form nor `roots` need.
pub(super) fn prune(form: &mut Entry, mut roots: Vec<String>) {
    const OTHER_KEYS: [&str; 11] =
        ["residual", "energy", "value", "slide", "floating", "contact", "except", "where", "at", "from", "to"];
    let (mut uses, mut tables) = (Uses::default(), Vec::new());
    for table in form.children() {
        match &*table.key.to_lowercase() {
            "parameters" => tables.push((table, &[][..])),
            "materials" | "boundaries" | "points" => {
                tables.extend(table.children().iter_mut().map(|own| (own, &OTHER_KEYS[..])))
            }
            _ => roots.extend(table.value.texts().into_iter().map(String::from)),
        }
    }
    let is_definition = |entry: &Entry, others: &[&str]| !others.iter().any(|key| entry.is(key));
    for (table, others) in &mut tables {
        for entry in table.children() {
            let texts = entry.value.texts().into_iter();
            if is_definition(entry, others) {
                texts.for_each(|text| uses.define(&entry.key, text));
            } else if !entry.is("except") {
                roots.extend(texts.map(String::from));
            }
        }
    }
    let reached = uses.reach(roots.iter().map(String::as_str));
    for (table, others) in tables {
        table.children().retain(|entry| !is_definition(entry, others) || reached.contains(&entry.key));
    }
}
