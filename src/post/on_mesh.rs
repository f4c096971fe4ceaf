//! A field on a mesh, or an expression of such fields, at points of the reference cells.

use halogrid_discretization::result::StoredExpression;

use super::snapshot::Snapshot;
use crate::io::{Sample, Sampler, StoredField, StoredMesh};
use crate::{Error, Point, Result, Shape};

pub(super) struct MeshField {
    /// The field itself, or the operands of the expression. There is at least one, whose samples give the positions.
    stored: Vec<StoredField>,
    expression: Option<StoredExpression>,
}

impl MeshField {
    pub(super) fn read(snapshot: &Snapshot, mesh: &StoredMesh, name: &str) -> Result<Self> {
        Ok(Self { stored: vec![stored(snapshot, mesh, name)?], expression: None })
    }

    pub(super) fn compute(snapshot: &Snapshot, mesh: &StoredMesh, expression: StoredExpression) -> Result<Self> {
        let mut fields = Vec::new();
        for operand in &expression.operands {
            let field = stored(snapshot, mesh, &operand.name)?;
            let field = if operand.is_derivative { field.derivative() } else { Some(field) };
            fields.push(field.ok_or_else(|| {
                Error::Input(format!(
                    "{snapshot} has no derivatives of `{}`; take those of the fields that were solved for",
                    operand.name
                ))
            })?);
        }
        if fields.is_empty() {
            fields.push(stored(snapshot, mesh, snapshot.file.fields()?.first().map_or("", String::as_str))?);
        }
        Ok(Self { stored: fields, expression: Some(expression) })
    }

    pub(super) fn components(&self) -> usize {
        self.expression.as_ref().map_or(self.stored[0].components, |expression| expression.components)
    }

    /// Whether it needs a field that is known at the centres of the pieces only.
    pub(super) fn is_in_pieces(&self) -> bool {
        self.stored.iter().any(StoredField::is_in_pieces)
    }

    /// A function of a cell of this `shape` and of the index of one of `places`.
    pub(super) fn sampler<'a>(
        &'a self,
        mesh: &'a StoredMesh,
        shape: Shape,
        places: &[Point],
    ) -> impl Fn(usize, usize) -> Sample + use<'a> {
        let samplers = Vec::from_iter(self.stored.iter().map(|field| Sampler::new(mesh, field, shape, places)));
        move |cell, q| {
            let first = samplers[0].at(cell, q);
            let Some(expression) = &self.expression else { return first };
            let others = samplers[1..].iter().map(|sampler| sampler.at(cell, q).value);
            Sample {
                value: expression.at(first.point, &Vec::from_iter([first.value].into_iter().chain(others))),
                ..first
            }
        }
    }

    /// The components at each node, as the first cell with that node has them.
    pub(super) fn at_nodes(&self, mesh: &StoredMesh) -> Vec<f64> {
        let (width, mut samplers) = (self.components(), Shape::ALL.map(|_| None));
        let (mut values, mut is_done) = (vec![0.0; mesh.points().len() * width], vec![false; mesh.points().len()]);
        for (cell, &shape) in mesh.shapes().iter().enumerate() {
            let sampler =
                samplers[shape as usize].get_or_insert_with(|| self.sampler(mesh, shape, &mesh.reference_nodes(shape)));
            for (q, &node) in mesh.nodes_of(cell).iter().enumerate() {
                if !std::mem::replace(&mut is_done[node], true) {
                    values[node * width..][..width].copy_from_slice(&sampler(cell, q).value[..width]);
                }
            }
        }
        values
    }

    /// The components at the centre of each piece.
    pub(super) fn at_pieces(&self, mesh: &StoredMesh) -> Vec<f64> {
        let (mut values, mut samplers) = (Vec::new(), Shape::ALL.map(|_| None));
        for (cell, &shape) in mesh.shapes().iter().enumerate() {
            let (count, sampler) = samplers[shape as usize].get_or_insert_with(|| {
                let centres = mesh.piece_centres(shape);
                (centres.len(), self.sampler(mesh, shape, &centres))
            });
            (0..*count).for_each(|q| values.extend(&sampler(cell, q).value[..self.components()]));
        }
        values
    }
}

/// A field of the file. The flux of heat is stored in pieces, but follows exactly from the temperature.
fn stored(snapshot: &Snapshot, mesh: &StoredMesh, name: &str) -> Result<StoredField> {
    let file = &snapshot.file;
    let is_in_pieces = !snapshot.dataset(name)?.1 && file.find("coefficients", name).is_none();
    if is_in_pieces && name == "flux" && !snapshot.conductivities.is_empty() {
        return mesh.flux(file, "temperature", snapshot.conductivities.clone());
    }
    mesh.field(file, name)
}
