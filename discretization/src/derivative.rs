//! The discrete gradient, curl and divergence.

use halogrid_comm::{Result, ensure_input};
use halogrid_linalg::{Matrix, Rows};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::element::{Family, Operator};
use crate::field::density_to_values;
use crate::geometry::CellMap;
use crate::space::Essential;
use crate::{Field, Space, transfer};

/// The map from a space to the next one of the de Rham complex, of the same order.
///
/// It is exact, except into L2 on cells that are not affine, where it is the L2 projection.
pub struct Derivative {
    source: Space,
    target: Space,
    matrix: Matrix,
}

impl Space {
    /// The gradient, from H1 to H(curl).
    pub fn gradient(&self) -> Result<Derivative> {
        self.derivative("gradient", Family::H1, Family::Hcurl)
    }

    /// The curl, from H(curl) to H(div); in two dimensions, to L2.
    pub fn curl(&self) -> Result<Derivative> {
        let target = if self.mesh().dimension() == 3 { Family::Hdiv } else { Family::L2 };
        self.derivative("curl", Family::Hcurl, target)
    }

    /// The divergence, from H(div) to L2.
    pub fn divergence(&self) -> Result<Derivative> {
        self.derivative("divergence", Family::Hdiv, Family::L2)
    }

    /// (∂u/∂y, −∂u/∂x), from H1 to H(div) in two dimensions.
    pub fn rotated_gradient(&self) -> Result<Derivative> {
        ensure_input!(
            self.mesh().dimension() == 2,
            "the rotated gradient needs a 2D mesh; in three dimensions take a curl"
        );
        self.derivative("rotated gradient", Family::H1, Family::Hdiv)
    }

    fn derivative(&self, name: &str, source: Family, target: Family) -> Result<Derivative> {
        self.comm().together(|| {
            ensure_input!(
                self.family() == source,
                "a space in {} has no {name}; start from one in {source}",
                self.family()
            );
            let target = Space::new(self.mesh(), target, self.order())?;
            let matrix = match target.family() {
                Family::L2 => into_l2(&target, self)?,
                _ => transfer::derivative(&Essential::none(&target), &Essential::none(self))?,
            };
            Ok(Derivative { source: self.clone(), target, matrix })
        })
    }
}

/// On the reference cell this derivative is a density, so the rows depend on the cell's volume.
fn into_l2(target: &Space, source: &Space) -> Result<Matrix> {
    let mesh = target.mesh();
    let blocks = target.runs().map(|cells| {
        let (mut block, mut entries) = (Rows::default(), Vec::new());
        let (mut known, mut local) = (None, DMatrix::default());
        for cell in cells {
            let (shape, to, from) = (mesh.shape(cell), target.cell(cell).element, source.cell(cell));
            known.take_if(|(known, _)| *known != shape);
            let (_, rows) = known.get_or_insert_with(|| {
                local = DMatrix::zeros(to.len(), from.slots.len());
                (shape, to.transfer(from.element, Operator::Derivative, shape.vertices()))
            });
            local.fill(0.0);
            for (row, terms) in rows.iter().enumerate() {
                for &(column, value) in terms {
                    for &(other, weight) in &from.transformation(column).coefficient {
                        local[(row, other)] += value * weight;
                    }
                }
            }
            density_to_values(to, &CellMap::of(mesh, cell), local.as_mut_slice());
            for row in local.row_iter() {
                let nonzero = from.slots.iter().zip(&row).filter(|entry| *entry.1 != 0.0);
                entries.extend(nonzero.map(|(&slot, &value)| (slot, value)));
                block.push_distinct(&mut entries);
            }
        }
        block
    });
    Matrix::from_slots(target.layout(), source.halo(), blocks.collect())
}

impl Derivative {
    /// The space into which it maps.
    pub fn target(&self) -> &Space {
        &self.target
    }

    /// Its matrix. At order 1, those into H(curl) and H(div) hold only ±1.
    pub fn matrix(&self) -> &Matrix {
        &self.matrix
    }

    /// The derivative of a field.
    pub fn apply(&self, field: &Field) -> Result<Field> {
        let key = |space: &Space| (space.family(), space.order(), space.unknowns());
        ensure_input!(
            key(field.space()) == key(&self.source),
            "the field is in {:?}, but this derivative starts from {:?}; take that of the field's space",
            field.space(),
            self.source
        );
        Field::new(&self.target, self.matrix.times(field.values())?)
    }
}
