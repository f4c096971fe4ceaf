//! A field of one rank on its way to another process.

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Mesh;
use serde::{Deserialize, Serialize};

use crate::element::Family;
use crate::space::Seams;
use crate::{Field, Space};

/// A field without its mesh, in a form that serde takes. Like a [`MeshImage`](halogrid_mesh::MeshImage), it is only for
/// the same version of Halogrid.
#[derive(Serialize, Deserialize)]
pub struct FieldImage {
    family: Family,
    order: usize,
    seams: Option<Seams>,
    values: Vec<f64>,
    tail: Vec<f64>,
}

impl FieldImage {
    /// The field on `mesh`, which is the one that it had, or is restored from the image of that.
    pub fn restored(self, mesh: &Mesh) -> Result<Field> {
        let space = Space::new(mesh, self.family, self.order)?;
        let space = match self.seams {
            Some(seams) => space.cut_along(seams)?,
            None => space,
        };
        Ok(Field { tail: self.tail, ..Field::new(&space, self.values)? })
    }
}

impl Field {
    /// The image of a field on a single rank.
    pub fn image(&self) -> Result<FieldImage> {
        let (space, ranks) = (&self.space, self.space.comm().size());
        ensure_input!(ranks == 1, "the field is spread over {ranks} ranks, and only they can use it; take its values");
        let (family, order, seams) = (space.family(), space.order(), space.seams().cloned());
        Ok(FieldImage { family, order, seams, values: self.values.clone(), tail: self.tail.clone() })
    }
}
