//! The block-triangular preconditioner of a form, with a multigrid for each field.
//!
//! A pressure gets its Schur complement `S = C + B A⁻¹ Bᵀ` in place of its own block `C`. Let `D` be the diagonal of
//! `A`.
//!
//! - Where `A` is a stiffness, `S` is about a mass matrix. But it is far less at a node beside which few unknowns of
//!   `A` are free, as in a corner, so the mass is scaled by the diagonal of `B D⁻¹ Bᵀ`.
//! - Where `A` is a mass, `S` is about `C + B D⁻¹ Bᵀ` itself.
//! - With both, as in a time step, their inverses are added (Cahouet and Chabard, IJNMF 8 (1988)).
//! - With transport, the second also takes the first's result times the transport of the pressure. That is pressure
//!   convection-diffusion (Kay, Loghin and Wathen, SISC 24 (2002)).

use halogrid_discretization::{Assembler, Block, FieldStructure, PreconditionerForm, State};
use halogrid_linalg::backend::SparseOps;
use halogrid_linalg::{BlockOperator, Matrix, Operator, PackedMatrix};

use super::inverse::{Inverse, Transport};
use super::joined::regular_sum;
use super::substitution::Substitution;
use crate::{Norm, Result, Vector};

/// The share of its diagonal that holds the level of a floating pressure in `C + B D⁻¹ Bᵀ`.
const FLOATING_SHIFT: f64 = 1e-6;
/// The factor on the shift of a field with potentials that has a mass in some cells. Only that mass acts on the
/// gradients there, so the shift must not drown it, as it would at a low frequency.
const BESIDE_MASS: f64 = 1e-6;
/// `B A⁻¹ Bᵀ` over `B D⁻¹ Bᵀ` on the diagonal, for a stiffness `A`. It was measured on Taylor-Hood elements.
const SCHUR_OVER_JACOBI: f64 = 2.5;
/// If the diffusion that AMG needs makes this share of its matrix, a cycle is far from the inverse of the true block.
const DOMINANT_TRANSPORT: f64 = 0.15;

/// The blocks of a Jacobian, with their product.
pub(super) struct Jacobian<'a> {
    pub(super) assembler: &'a Assembler,
    pub(super) state: State<'a>,
    pub(super) blocks: &'a [Block],
    pub(super) operator: &'a BlockOperator,
    /// For each field, whether it has null vectors or a gauge.
    pub(super) is_floating: Vec<bool>,
}

/// A field's block of the preconditioner: 1 or −1 times a positive matrix.
struct Diagonal {
    sign: f64,
    inverse: Inverse,
}

impl Jacobian<'_> {
    /// Whether each field has a block to invert.
    pub(super) fn has_preconditioner(fields: &[FieldStructure]) -> bool {
        fields.iter().all(|field| field.has_own_block || field.primal.is_some())
    }

    /// The preconditioner, and the diagonal that it stands for.
    pub(super) fn preconditioner(&self) -> Result<(Substitution, Vec<f64>)> {
        let fields = self.assembler.structure();
        let mut blocks = Vec::from_iter(fields.iter().map(|_| None));
        for field in (0..fields.len()).filter(|&field| fields[field].primal.is_none()) {
            blocks[field] = Some(self.own_block(field)?);
        }
        for (field, primal) in fields.iter().enumerate().filter_map(|(field, own)| Some((field, own.primal?))) {
            let of_primal = blocks[primal].as_ref().expect("a vector is no dual field");
            blocks[field] = Some(self.schur_complement(field, primal, of_primal)?);
        }
        let (mut inverses, mut diagonal) = (Vec::new(), Vec::new());
        for Diagonal { sign, inverse } in blocks.into_iter().flatten() {
            diagonal.extend(inverse.inverse_diagonal.download()?.into_iter().map(f64::recip));
            inverses.push((sign, inverse.map));
        }
        Ok((Substitution::new(self.assembler, self.blocks, inverses)?, diagonal))
    }

    /// One size for all unknowns of each field, for a Jacobian that has no preconditioner of ours.
    pub(super) fn field_sizes(&self) -> Result<Vec<f64>> {
        let (fields, comm) = (self.assembler.structure(), self.assembler.layout().comm());
        let size = |row, column| self.times(row, column, &self.noise(column)?)?.norm(Norm::Max, comm);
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

    fn own_block(&self, field: usize) -> Result<Diagonal> {
        let (structure, noise) = (&self.assembler.structure()[field], self.noise(field)?);
        let sign = self.sign(&noise, &self.times(field, field, &noise)?)?;
        let mut shift = if self.is_floating[field] || structure.lacks_mass { self.shift()? } else { 0.0 };
        if structure.has_potentials && structure.has_mass {
            shift *= BESIDE_MASS;
        }
        let matrix = |form| self.assembler.preconditioner_matrix(form, field, self.state, [sign, shift]);
        let positive = matrix(PreconditionerForm::Block)?;
        if is_mass(structure) {
            return Ok(Diagonal { sign, inverse: Inverse::of_mass(&positive, None, noise)? });
        }
        let is_carried = !structure.is_symmetric && !structure.has_potentials;
        let is_dominated = is_carried && self.deviation(field, sign, &positive, &noise)? > DOMINANT_TRANSPORT;
        let mut inverse = self.multigrid(field, positive)?;
        if is_dominated {
            inverse = inverse.swept(self.block(field, field), sign, &matrix(PreconditionerForm::Streamline)?)?;
        }
        Ok(Diagonal { sign, inverse })
    }

    /// How far a `positive` matrix is from a field's block times its `sign`, over its diagonal, in the mean of the rows.
    fn deviation(&self, field: usize, sign: f64, positive: &Matrix, noise: &Vector) -> Result<f64> {
        let (comm, mut difference) = (positive.comm(), noise.try_clone()?);
        PackedMatrix::new(positive)?.apply(noise, &mut difference)?;
        difference.axpby(-sign, &self.times(field, field, noise)?, 1.0)?;
        let weights = self.assembler.device().summarize(positive.local())?.inverse;
        Ok(difference.weighed(&weights)?.norm(Norm::L2, comm)? / noise.norm(Norm::L2, comm)?)
    }

    fn schur_complement(&self, field: usize, primal: usize, of_primal: &Diagonal) -> Result<Diagonal> {
        let (assembler, noise, weights) = (self.assembler, self.noise(field)?, &of_primal.inverse.inverse_diagonal);
        let (own, other) = (&assembler.structure()[field], &assembler.structure()[primal]);
        let mut image = self.times(field, field, &noise)?;
        let moved = self.times(primal, field, &noise)?.weighed(weights)?;
        image.axpby(-of_primal.sign, &self.times(field, primal, &moved)?, 1.0)?;
        let sign = self.sign(&noise, &image)?;

        let shift = if self.is_floating[field] { self.shift()? } else { 0.0 };
        let matrix = |form| assembler.preconditioner_matrix(form, field, self.state, [sign, shift]);
        let like_primal =
            |form, field| assembler.preconditioner_matrix(form, field, self.state, [of_primal.sign, self.shift()?]);
        let by_stiffness = |is_alone: bool| {
            if !is_mass(own) {
                return self.multigrid(field, matrix(PreconditionerForm::Schur)?);
            }
            let diagonal = is_alone.then(|| self.schur_diagonal(field, primal, weights)).transpose()?;
            Inverse::of_mass(&matrix(PreconditionerForm::Schur)?, diagonal, self.noise(field)?)
        };
        let by_mass = || {
            let product = self.schur_of_mass(field, primal, &like_primal(PreconditionerForm::Mass, primal)?)?;
            let shift = if self.is_floating[field] { FLOATING_SHIFT } else { 0.0 };
            self.multigrid(
                field,
                regular_sum(&[(1.0, &matrix(PreconditionerForm::Block)?), (-sign * of_primal.sign, &product)], shift)?,
            )
        };
        // Newton's method gives steady transport a term without derivatives too, but that is no mass.
        let has_mass = other.has_mass && (other.is_symmetric || other.has_rate);
        let inverse = if !own.has_stiff_primal {
            by_mass()?
        } else if has_mass || own.has_transported_primal {
            let transport =
                own.has_transported_primal.then(|| Transport::new(&like_primal(PreconditionerForm::Transport, field)?));
            by_stiffness(false)?.plus(by_mass()?, transport.transpose()?)?
        } else {
            // Over its diagonal, a smooth load on a stiffness looks smaller than it is, by the cells' size over the
            // mesh's. The constraint is weighed down alike, or GMRES would spend its first iterations on that alone.
            let (mut inverse, dimension) = (by_stiffness(true)?, assembler.form().mesh().dimension() as f64);
            if is_mass(own) {
                inverse
                    .inverse_diagonal
                    .scale((assembler.layout_of(field).global_len() as f64).powf(-2.0 / dimension))?;
            }
            inverse
        };
        Ok(Diagonal { sign, inverse })
    }

    /// `B D⁻¹ Bᵀ` for the diagonal `D` of a `mass`.
    fn schur_of_mass(&self, field: usize, primal: usize, mass: &Matrix) -> Result<Matrix> {
        let (device, layout) = (self.assembler.device(), mass.row_layout());
        let weights = device.summarize(mass.local())?.inverse.into_vec()?;
        let weights = Matrix::from_fn(layout, layout, |row, entries| {
            entries.push((layout.owned().start + row as u64, weights[row]))
        })?;
        weights.upload(device)?.galerkin(self.block(field, primal), self.block(primal, field), 1)
    }

    /// About the size of the diagonal of `S`, from the `weights` D⁻¹. The two couplings may differ by a factor.
    fn schur_diagonal(&self, field: usize, primal: usize, weights: &Vector) -> Result<Vec<f64>> {
        let device = self.assembler.device();
        let squares = |coupling: &Matrix| {
            let (values, mut sums) = (&coupling.local().values, Vector::zeros(device, coupling.local().rows())?);
            PackedMatrix::new(&coupling.with_values(values.weighed(values)?)?)?.apply(weights, &mut sums)?;
            sums.into_vec()
        };
        let left = squares(self.block(field, primal))?;
        let right = if self.assembler.is_symmetric() {
            left.clone()
        } else {
            squares(&self.block(primal, field).transpose()?)?
        };
        let own = device.summarize(self.block(field, field).local())?.diagonal.into_vec()?;
        Ok((0..own.len())
            .map(|row| own[row].abs() + SCHUR_OVER_JACOBI * left[row].sqrt() * right[row].sqrt())
            .collect())
    }

    fn multigrid(&self, field: usize, matrix: Matrix) -> Result<Inverse> {
        let (fields, own) = (self.assembler.structure(), &self.assembler.structure()[field]);
        // The error of a primal field's inverse slows the dual field too. With a mass, one cycle leaves little.
        let is_primal = fields.iter().any(|other| other.primal == Some(field));
        let cycles = if is_primal && own.is_symmetric && !own.has_mass { 2 } else { 1 };
        Inverse::multigrid(matrix, cycles, |matrix| self.assembler.with_hierarchy(field, matrix, own.is_symmetric))
    }

    /// That of `noiseᵀ image`.
    fn sign(&self, noise: &Vector, image: &Vector) -> Result<f64> {
        Ok(if noise.dot(image, self.assembler.layout().comm())? < 0.0 { -1.0 } else { 1.0 })
    }

    /// A mass of this times a stiffness is as large as that on the smoothest function: one over the mesh's squared
    /// size.
    fn shift(&self) -> Result<f64> {
        let sides = self.assembler.form().mesh().bounding_box()?.map(|[low, high]| high - low);
        Ok(1.0 / sides.iter().map(|side| side * side).sum::<f64>())
    }

    /// One on the diagonal, or between a dual field and its primal one.
    fn block(&self, row: usize, column: usize) -> &Matrix {
        &self.blocks.iter().find(|block| (block.row, block.column) == (row, column)).expect("it has entries").matrix
    }

    /// The product with one block.
    fn times(&self, row: usize, column: usize, x: &Vector) -> Result<Vector> {
        let (fields, len) = (self.assembler.structure(), self.assembler.layout().owned_len());
        let mut whole = Vector::zeros(self.assembler.device(), len)?;
        whole.copy_from(fields[column].range.start, x, 0..x.len())?;
        times(self.operator, &whole)?.part(fields[row].range.clone())
    }

    /// On the free unknowns of a field.
    fn noise(&self, field: usize) -> Result<Vector> {
        let (assembler, range) = (self.assembler, self.assembler.structure()[field].range.clone());
        let noise = Vector::random(assembler.device(), assembler.layout_of(field).owned().start, range.len())?;
        noise.weighed(&assembler.mask().part(range)?)
    }
}

/// Whether a field's own block is at most a mass matrix, which needs no multigrid.
fn is_mass(field: &FieldStructure) -> bool {
    field.is_symmetric && !field.has_stiffness
}

pub(super) fn times(operator: &BlockOperator, x: &Vector) -> Result<Vector> {
    let mut y = Vector::zeros(&x.device(), x.len())?;
    operator.apply(x, &mut y).map(|()| y)
}

/// The product with some blocks.
pub(super) fn operator(assembler: &Assembler, blocks: &[Block]) -> Result<BlockOperator> {
    let layouts = Vec::from_iter((0..assembler.structure().len()).map(|field| assembler.layout_of(field)));
    let zero = BlockOperator::new(assembler.device(), &layouts)?;
    blocks.iter().try_fold(zero, |all, block| all.block(block.row, block.column, PackedMatrix::new(&block.matrix)?))
}
