//! The text of an expression, before its names are known.

use std::sync::Arc;

use halogrid_comm::Error;

/// An expression of a [`WeakForm`](crate::WeakForm): a text, a number, or a vector of either. Cloning it is cheap.
///
/// It is a [`Formula`](crate::Formula) that may also be a vector or a matrix, and may name fields.
#[derive(Clone, Debug)]
pub struct Expression {
    pub(super) text: Arc<str>,
    pub(super) name: Option<Arc<str>>,
}

impl Expression {
    /// Gives it the name by which messages call it.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The same, unless it has a name.
    pub(crate) fn or_named(self, name: &str) -> Self {
        if self.name.is_some() { self } else { self.named(name) }
    }

    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("the expression")
    }

    /// An error about it as a whole.
    pub(crate) fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::Input(format!("{} {message}", self.name()))
    }
}

impl From<&str> for Expression {
    fn from(text: &str) -> Self {
        Self { text: text.into(), name: None }
    }
}

impl From<String> for Expression {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<f64> for Expression {
    fn from(number: f64) -> Self {
        format!("{number:?}").into()
    }
}

impl<T: Into<Expression>> FromIterator<T> for Expression {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        format!("[{}]", Vec::from_iter(entries.into_iter().map(|entry| entry.into().text)).join(", ")).into()
    }
}

impl<T: Into<Expression>, const N: usize> From<[T; N]> for Expression {
    fn from(entries: [T; N]) -> Self {
        entries.into_iter().collect()
    }
}
