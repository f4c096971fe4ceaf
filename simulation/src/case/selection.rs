//! The key `where`, by which a material or a boundary makes a group that the mesh does not have.

use halogrid::{Formula, Result, Selection};

use super::REST;
use super::scope::Scope;
use super::tree::{Entry, Place};

pub(super) const WHERE: &str = "where";

/// A condition on the centres of cells or of outer faces.
pub(super) struct Where {
    pub(super) name: String,
    pub(super) place: Place,
    pub(super) condition: Formula,
    /// Whether its table has further keys.
    pub(super) has_data: bool,
}

impl Where {
    /// Those in the tables of `[materials]` or of `[boundaries]`.
    pub(super) fn all_in(tables: Option<&Entry>, scope: &Scope) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        for table in tables.map_or(Ok(&[][..]), Entry::entries)? {
            let keys = table.entries()?;
            let Some(entry) = keys.iter().find(|entry| entry.is(WHERE)) else { continue };
            let (place, condition) = (entry.place(), scope.formula(entry, &entry.value)?);
            if table.key == REST {
                return Err(place.error("cannot select for \"*\", which is all the rest; give the table a name"));
            }
            if condition.is_time_dependent() {
                return Err(place.error(
                    "depends on t, but groups do not move; leave t out, and switch a value with `if(…, a, b)` instead",
                ));
            }
            found.push(Self { name: table.key.clone(), place, condition, has_data: keys.len() > 1 });
        }
        Ok(found)
    }

    pub(super) fn cells(&self) -> Selection<'_> {
        Selection::cells(&self.name, |centre| self.holds_at(centre)).described_as(&self.place.0)
    }

    pub(super) fn outer_faces(&self) -> Selection<'_> {
        Selection::outer_faces(&self.name, |centre| self.holds_at(centre)).described_as(&self.place.0)
    }

    /// It does not hold where it is not a number.
    fn holds_at(&self, centre: [f64; 3]) -> bool {
        self.condition.at(centre).abs() > 0.0
    }
}
