//! The block-triangular preconditioner of a form, with a multigrid for each field.
//!
//! A pressure gets its Schur complement `S = C + B A⁻¹ Bᵀ` in place of its own block `C`. Where `A` is a stiffness that is
//! about a mass matrix, and where `A` is a mass with the diagonal `D`, it is `C + B D⁻¹ Bᵀ`. With both, as in a time step,
//! their inverses are added (Cahouet and Chabard, IJNMF 8 (1988)). With transport, the second also takes the first's
//! result times the transport of the pressure (Kay, Loghin and Wathen, SISC 24 (2002)).

use halogrid_discretization::{Assembler, Block, FieldStructure, Model, State};
use halogrid_linalg::backend::SparseOps;
use halogrid_linalg::{
    self as linalg, BlockOperator, BlockPreconditioner, Matrix, Operator, PackedMatrix, Precondition, Solve,
};

use super::joined::regular_sum;
use crate::{Preconditioner, Result, Vector};

/// The share of its diagonal that holds the level of a floating pressure in `C + B D⁻¹ Bᵀ`.
const FLOATING_SHIFT: f64 = 1e-6;

/// The blocks of a Jacobian, with their products.
pub(super) struct Jacobian<'a> {
    pub(super) assembler: &'a Assembler,
    pub(super) state: State<'a>,
    pub(super) blocks: &'a [Block],
    /// For each field, whether it has null vectors.
    pub(super) is_floating: Vec<bool>,
}

/// The approximate inverse of one field's block: a sum of those of positive matrices, with the block's sign.
struct FieldInverse {
    sign: f64,
    parts: Vec<linalg::Setup>,
    /// What takes the result of the first part to the right-hand side of the second.
    transport: Option<PackedMatrix>,
    /// The sum of the inverses of their diagonals.
    inverse_diagonal: Vec<f64>,
}

impl Jacobian<'_> {
    /// Whether each field has a block to invert.
    pub(super) fn has_preconditioner(fields: &[FieldStructure]) -> bool {
        fields.iter().all(|field| field.has_own_block || field.partner.is_some())
    }

    /// The preconditioner for its `operator`, and the diagonal that it stands for.
    pub(super) fn preconditioner(&self, operator: &BlockOperator) -> Result<(BlockPreconditioner, Vec<f64>)> {
        let fields = self.assembler.structure();
        let mut inverses = Vec::from_iter(fields.iter().map(|_| None));
        for field in (0..fields.len()).filter(|&field| fields[field].partner.is_none()) {
            inverses[field] = Some(self.own_inverse(field)?);
        }
        for (field, partner) in fields.iter().enumerate().filter_map(|(field, own)| Some((field, own.partner?))) {
            let of_partner = inverses[partner].as_ref().expect("a vector has no partner itself");
            inverses[field] = Some(self.schur_inverse(field, partner, of_partner)?);
        }
        let inverses = Vec::from_iter(inverses.into_iter().flatten());
        let diagonal = inverses.iter().flat_map(|own| &own.inverse_diagonal).map(|inverse| 1.0 / inverse).collect();
        let boxed = inverses.into_iter().map(|inverse| Box::new(inverse) as Box<dyn Precondition>).collect();
        Ok((operator.triangular_preconditioner(boxed)?, diagonal))
    }

    /// One size for all unknowns of each field, for a Jacobian that has no preconditioner of ours.
    pub(super) fn field_sizes(&self) -> Result<Vec<f64>> {
        let (fields, comm) = (self.assembler.structure(), self.assembler.layout().comm());
        let size = |row, column| self.times(row, column, &self.noise(column)?)?.norm(crate::Norm::Max, comm);
        let own = (0..fields.len()).map(|field| size(field, field)).collect::<Result<Vec<_>>>()?;
        let mut sizes = Vec::new();
        for field in 0..fields.len() {
            let mut total = own[field];
            for other in (0..fields.len()).filter(|&other| other != field && own[other] > 0.0) {
                total += size(field, other)? * size(other, field)? / own[other];
            }
            sizes.resize(fields[field].range.end, total);
        }
        Ok(sizes)
    }

    fn own_inverse(&self, field: usize) -> Result<FieldInverse> {
        let (structure, noise) = (&self.assembler.structure()[field], self.noise(field)?);
        let mut inverse = self.without_parts(field, &noise, &self.times(field, field, &noise)?)?;
        let shift = if self.is_floating[field] || structure.has_potentials && !structure.has_mass {
            self.shift()?
        } else {
            0.0
        };
        let matrix = self.assembler.model(Model::Own, field, self.state, [inverse.sign, shift])?;
        self.add_part(&mut inverse, field, matrix, structure.has_stiffness || !structure.is_symmetric)?;
        Ok(inverse)
    }

    fn schur_inverse(&self, field: usize, partner: usize, of_partner: &FieldInverse) -> Result<FieldInverse> {
        let (assembler, noise) = (self.assembler, self.noise(field)?);
        let (own, other) = (&assembler.structure()[field], &assembler.structure()[partner]);
        let (weights, mut moved) =
            (Vector::upload(assembler.device(), &of_partner.inverse_diagonal)?, self.noise(partner)?);
        moved.weigh(of_partner.sign, &weights, &self.times(partner, field, &noise)?, 0.0)?;
        let mut image = self.times(field, field, &noise)?;
        image.axpby(-1.0, &self.times(field, partner, &moved)?, 1.0)?;
        let mut inverse = self.without_parts(field, &noise, &image)?;

        let shift = if self.is_floating[field] { self.shift()? } else { 0.0 };
        let model = |model| assembler.model(model, field, self.state, [inverse.sign, shift]);
        // Newton's method gives steady transport a term without derivatives too, but that is no mass.
        let has_mass = !other.has_stiffness
            || own.has_transported_partner
            || other.has_mass && (other.is_symmetric || other.has_rate);
        let (by_stiffness, by_mass) =
            (other.has_stiffness.then(|| model(Model::Schur)), has_mass.then(|| model(Model::Own)));
        if let Some(matrix) = by_stiffness {
            self.add_part(&mut inverse, field, matrix?, own.has_stiffness || !own.is_symmetric)?;
        }
        if let (Some(matrix), Some(left), Some(right)) =
            (by_mass, self.block(field, partner), self.block(partner, field))
        {
            let mass = assembler.model(Model::Mass, partner, self.state, [of_partner.sign, self.shift()?])?;
            let (layout, weights) =
                (mass.row_layout(), assembler.device().summarize(mass.local())?.inverse.into_vec()?);
            let weights = Matrix::from_fn(layout, layout, |row, entries| {
                entries.push((layout.owned().start + row as u64, weights[row]))
            })?;
            let product = weights.upload(assembler.device())?.galerkin(left, right, 1)?;
            let shift = if self.is_floating[field] { FLOATING_SHIFT } else { 0.0 };
            let sum = regular_sum(&[(1.0, &matrix?), (-inverse.sign * of_partner.sign, &product)], shift)?;
            self.add_part(&mut inverse, field, sum, true)?;
        }
        if own.has_transported_partner && inverse.parts.len() == 2 {
            let transport = assembler.model(Model::Transport, field, self.state, [of_partner.sign, self.shift()?])?;
            inverse.transport = Some(PackedMatrix::new(&transport)?);
        }
        Ok(inverse)
    }

    /// With the sign of `noiseᵀ image`.
    fn without_parts(&self, field: usize, noise: &Vector, image: &Vector) -> Result<FieldInverse> {
        let sign = if noise.dot(image, self.assembler.layout().comm())? < 0.0 { -1.0 } else { 1.0 };
        Ok(FieldInverse {
            sign,
            parts: Vec::new(),
            transport: None,
            inverse_diagonal: vec![0.0; self.assembler.structure()[field].range.len()],
        })
    }

    /// A mass matrix needs only a polynomial.
    fn add_part(&self, inverse: &mut FieldInverse, field: usize, matrix: Matrix, needs_multigrid: bool) -> Result<()> {
        let own = self.assembler.device().summarize(matrix.local())?.inverse.into_vec()?;
        inverse.inverse_diagonal.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
        let (preconditioner, matrix) = if needs_multigrid {
            (
                Preconditioner::Amg,
                self.assembler.with_hierarchy(field, matrix, self.assembler.structure()[field].is_symmetric)?,
            )
        } else {
            (Preconditioner::Chebyshev, linalg::SystemMatrix::from(matrix).symmetry(linalg::Symmetry::Definite))
        };
        inverse.parts.push(linalg::Setup::new(&Solve { preconditioner, ..Solve::default() }, matrix)?);
        Ok(())
    }

    /// A mass of this times a stiffness is as large as that on the smoothest function: one over the mesh's squared size.
    fn shift(&self) -> Result<f64> {
        Ok(1.0
            / self.assembler.form().mesh().bounding_box()?.map(|[low, high]| (high - low).powi(2)).iter().sum::<f64>())
    }

    fn block(&self, row: usize, column: usize) -> Option<&Matrix> {
        self.blocks.iter().find(|block| (block.row, block.column) == (row, column)).map(|block| &block.matrix)
    }

    fn times(&self, row: usize, column: usize, x: &Vector) -> Result<Vector> {
        let mut y = Vector::zeros(self.assembler.device(), self.assembler.structure()[row].range.len())?;
        self.block(row, column).map_or(Ok(()), |matrix| PackedMatrix::new(matrix)?.apply(x, &mut y)).map(|()| y)
    }

    /// On the free unknowns of a field.
    fn noise(&self, field: usize) -> Result<Vector> {
        let (assembler, range) = (self.assembler, self.assembler.structure()[field].range.clone());
        let noise = Vector::random(assembler.device(), assembler.layout_of(field).owned().start, range.len())?;
        noise.weighed(&assembler.mask().part(range)?)
    }
}

impl Precondition for FieldInverse {
    fn apply(&mut self, b: &Vector, x: &mut Vector) -> Result<()> {
        self.parts[0].precondition(b, x)?;
        let Some(second) = self.parts.get_mut(1) else { return x.scale(self.sign) };
        let (mut rhs, mut more) = (b.try_clone()?, b.try_clone()?);
        self.transport
            .iter()
            .try_for_each(|transport| transport.apply_fused(x, &linalg::Terms::added(1.0), &mut rhs))?;
        second.precondition(&rhs, &mut more)?;
        x.axpby(self.sign, &more, self.sign)
    }
}

/// The product with some blocks.
pub(super) fn operator(assembler: &Assembler, blocks: &[Block]) -> Result<BlockOperator> {
    let layouts = Vec::from_iter((0..assembler.structure().len()).map(|field| assembler.layout_of(field)));
    let zero = BlockOperator::new(assembler.device(), &layouts)?;
    blocks.iter().try_fold(zero, |all, block| all.block(block.row, block.column, PackedMatrix::new(&block.matrix)?))
}
