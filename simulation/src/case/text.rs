//! The text of an expression, and the names in it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use halogrid::{Expression, Result};

use super::tree::{Entry, Place, Value};

/// What [`Uses::reach`] lists for a derivative in time.
pub(crate) const RATE: &str = "dt(";
/// What it lists for a test function. The argument follows, if that is a plain name.
pub(crate) const TEST: &str = "test(";

/// An expression as the case gives it.
#[derive(Clone)]
pub(crate) struct Text {
    pub(crate) text: String,
    pub(crate) place: Place,
}

/// A word that is neither a number nor a component.
struct Word<'a> {
    word: &'a str,
    start: usize,
    /// All that follows it.
    after: &'a str,
}

/// The words that each defined name stands on, in any table that defines it.
#[derive(Default)]
pub(crate) struct Uses(HashMap<String, BTreeSet<String>>);

impl Entry {
    /// A number, a text, or a list of those.
    pub(super) fn text(&self) -> Result<Text> {
        let refusal = || {
            self.place()
                .error(format!("is {}; give a finite number, an expression in quotes, or a list of those", self.value))
        };
        Ok(Text { text: self.value.text().ok_or_else(refusal)?, place: self.place() })
    }
}

impl Value {
    pub(super) fn text(&self) -> Option<String> {
        match self {
            Self::Number(number) if number.is_finite() => Some(format!("{number:?}")),
            Self::Text(text) => Some(text.clone()),
            Self::List(items) => {
                Some(format!("[{}]", items.iter().map(Self::text).collect::<Option<Vec<_>>>()?.join(", ")))
            }
            _ => None,
        }
    }

    /// All texts in it and below it.
    pub(super) fn texts(&self) -> Vec<&str> {
        match self {
            Self::Text(text) => vec![text],
            Self::List(items) => items.iter().flat_map(Self::texts).collect(),
            Self::Table(entries) => entries.iter().flat_map(|entry| entry.value.texts()).collect(),
            _ => Vec::new(),
        }
    }

    /// The same value with all its texts [`renamed`].
    pub(super) fn renamed(&self, rename: &dyn Fn(&str) -> Option<String>) -> Self {
        match self {
            Self::Text(text) => Self::Text(renamed(text, rename)),
            Self::List(items) => Self::List(items.iter().map(|item| item.renamed(rename)).collect()),
            Self::Table(entries) => {
                Self::Table(entries.iter().map(|entry| entry.with(entry.value.renamed(rename))).collect())
            }
            other => other.clone(),
        }
    }
}

impl Text {
    pub(crate) fn expression(&self) -> Expression {
        Expression::from(&*self.text).named(&self.place.0)
    }

    /// Another text at the same place.
    pub(crate) fn with(&self, text: String) -> Self {
        Self { text, place: self.place.clone() }
    }

    /// The term with 1 for the test function of `field`, and 0 for any other. `None` if it has not the first.
    pub(crate) fn tested_with_one(&self, field: &str) -> Option<Self> {
        let tests = Vec::from_iter(words(&self.text).filter_map(|word| word.tested()));
        let value = |name: &str| if name == field { "1".into() } else { format!("(0*{name})") };
        let is_tested = tests.iter().any(|(_, name)| *name == field);
        is_tested.then(|| self.with(replaced(&self.text, tests.into_iter().map(|(at, name)| (at, value(name))))))
    }
}

impl<'a> Word<'a> {
    fn is_called(&self) -> bool {
        self.after.trim_start().starts_with('(')
    }

    fn calls(&self, function: &str) -> bool {
        self.is_called() && self.word.eq_ignore_ascii_case(function)
    }

    /// The whole of `test(NAME)`, and that name.
    fn tested(&self) -> Option<(Range<usize>, &'a str)> {
        let (argument, _) = self.after.split_once(')').filter(|_| self.calls("test"))?;
        let name = argument.trim().strip_prefix('(')?.trim();
        name.chars().all(is_in_name).then_some((self.start..self.start + self.word.len() + argument.len() + 1, name))
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let mut end = 0;
    text.split_inclusive(|character| !is_in_name(character)).filter_map(move |piece| {
        let (word, start) = (piece.trim_end_matches(|character| !is_in_name(character)), end);
        end += piece.len();
        let is_word = word.starts_with(char::is_alphabetic) && !text[..start].trim_end().ends_with('.');
        is_word.then(|| Word { word, start, after: &text[start + word.len()..] })
    })
}

/// The words that are not called.
pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    words(text).filter(|word| !word.is_called()).map(|word| word.word)
}

/// The text with the names for which `rename` has others. That sees a name such as `heat.flux` whole, and then its
/// first word.
pub(crate) fn renamed(text: &str, rename: &dyn Fn(&str) -> Option<String>) -> String {
    let changes = words(text).filter(|word| !word.is_called()).filter_map(|Word { word, start, after }| {
        let second = after.strip_prefix('.').and_then(|rest| rest.split(|character| !is_in_name(character)).next());
        let lengths = second.map(|second| word.len() + 1 + second.len()).into_iter().chain([word.len()]);
        lengths.map(|length| start..start + length).find_map(|at| Some((at.clone(), rename(&text[at])?)))
    });
    replaced(text, changes)
}

fn replaced(text: &str, changes: impl Iterator<Item = (Range<usize>, String)>) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for (at, new) in changes {
        result.extend([&text[done..at.start], &new]);
        done = at.end;
    }
    result + &text[done..]
}

fn tokens(text: &str) -> impl Iterator<Item = String> {
    words(text).filter_map(|word| {
        if word.calls("test") {
            return Some(format!("{TEST}{}", word.tested().map_or("", |(_, name)| name)));
        }
        if word.calls("dt") {
            return Some(RATE.into());
        }
        (!word.is_called()).then(|| word.word.into())
    })
}

impl Uses {
    pub(crate) fn define(&mut self, name: &str, text: &str) {
        self.0.entry(name.into()).or_default().extend(tokens(text));
    }

    /// The names in some texts and in the definitions of those, with [`RATE`] and [`TEST`].
    pub(crate) fn reach<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
        let (mut waiting, mut reached) = (Vec::from_iter(texts.into_iter().flat_map(tokens)), BTreeSet::new());
        while let Some(name) = waiting.pop() {
            if !reached.contains(&name) {
                waiting.extend(self.0.get(&name).into_iter().flatten().cloned());
                reached.insert(name);
            }
        }
        reached
    }
}
