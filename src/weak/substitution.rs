//! Block Gauss-Seidel over the fields of a form.

use std::ops::Range;

use halogrid_discretization::{Assembler, Block};
use halogrid_linalg::multigrid::Boxed;
use halogrid_linalg::{Operator, PackedMatrix, Precondition, Terms};

use crate::{Result, Vector};

/// `xᵢ = ± Mᵢ⁻¹ (bᵢ − Σⱼ Aᵢⱼ xⱼ)`, where the sum is over the fields that have had their turn.
///
/// The turns follow the form's order, but a dual field comes just before its primal one. That is the upper triangular
/// preconditioner of a saddle point, which suits GMRES with its preconditioner on the right.
pub(super) struct Substitution(Vec<Turn>);

struct Turn {
    range: Range<usize>,
    /// Each with the number of its column's turn.
    couplings: Vec<(usize, PackedMatrix)>,
    sign: f64,
    inverse: Boxed<f64>,
    b: Vector,
    x: Vector,
}

impl Substitution {
    /// From the sign and the `Mᵢ⁻¹` of each field.
    pub(super) fn new(assembler: &Assembler, blocks: &[Block], inverses: Vec<(f64, Boxed<f64>)>) -> Result<Self> {
        let (fields, mut inverses) = (assembler.structure(), Vec::from_iter(inverses.into_iter().enumerate()));
        inverses.sort_by_key(|&(field, _)| (fields[field].primal.unwrap_or(field), fields[field].primal.is_none()));
        let (mut turns, mut done) = (Vec::new(), Vec::new());
        for (field, (sign, inverse)) in inverses {
            let mut couplings = Vec::new();
            for block in blocks.iter().filter(|block| block.row == field) {
                if let Some(turn) = done.iter().position(|&column| column == block.column) {
                    couplings.push((turn, PackedMatrix::new(&block.matrix)?));
                }
            }
            let (range, b) =
                (fields[field].range.clone(), Vector::zeros(assembler.device(), fields[field].range.len())?);
            turns.push(Turn { range, couplings, sign, inverse, x: b.try_clone()?, b });
            done.push(field);
        }
        Ok(Self(turns))
    }
}

impl Precondition for Substitution {
    fn apply(&mut self, b: &Vector, x: &mut Vector) -> Result<()> {
        for number in 0..self.0.len() {
            let (done, rest) = self.0.split_at_mut(number);
            let turn = &mut rest[0];
            turn.b.copy_from(0, b, turn.range.clone())?;
            for (column, matrix) in &turn.couplings {
                matrix.apply_fused(&done[*column].x, &Terms::added(-1.0), &mut turn.b)?;
            }
            turn.inverse.apply(&turn.b, &mut turn.x)?;
            turn.x.scale(turn.sign)?;
            x.copy_from(turn.range.start, &turn.x, 0..turn.range.len())?;
        }
        Ok(())
    }
}
