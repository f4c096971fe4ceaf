//! From the ranks and the order in which a caller gave rows to those of the solver, and back.

use std::borrow::Cow;
use std::sync::Arc;

use halogrid_comm::Result;

use super::spread::Spread;

/// By default, rows are where they were given. Public in a private module, so that only this
/// crate can name it.
#[derive(Clone, Default)]
#[allow(unreachable_pub)]
pub struct Placement(pub(super) Option<Arc<Spread>>);

impl Placement {
    /// A caller's vector, where its rows now are.
    pub(crate) fn placed<'a>(&self, what: &str, vector: &'a [f64]) -> Result<Cow<'a, [f64]>> {
        self.0.as_ref().map_or(Ok(vector.into()), |spread| spread.scatter(what, vector).map(Cow::from))
    }

    /// The inverse of [`Self::placed`].
    pub(crate) fn returned(&self, vector: Vec<f64>) -> Result<Vec<f64>> {
        match &self.0 {
            Some(spread) => spread.gather(&vector),
            None => Ok(vector),
        }
    }
}
