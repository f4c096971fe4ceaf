//! The forms on which a field's preconditioner is built. They follow from the pointwise Jacobian, and are positive.

use halogrid_comm::Result;
use halogrid_linalg::multigrid::{AmgKind, Hierarchy};
use halogrid_linalg::{Matrix, Symmetry, SystemMatrix};

use super::bilinear::Bilinear;
use super::hierarchy::{nodal_hierarchy, sharpened_hierarchy};
use super::integrand::Integrand;
use super::kernel::Entries;
use super::{Assembler, State};
use crate::element::{Family, Operator};
use crate::formula::graph::{Binary, Graph, Id, Unary};
use crate::formula::input::{Input, Jet, Role, Uniform};
use crate::formula::tensor::Tensor;
use crate::system::{hierarchy, potentials};
use crate::transfer::derivative;

/// The share of a scalar's artificial diffusion that also acts across the flow. With all of it the preconditioner is
/// far from the Jacobian, and with none AMG fails.
const CROSSWIND: f64 = 0.5;

/// A form in the space of one field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PreconditionerForm {
    /// Its own block, without a negative mass, and with enough diffusion for any transport.
    Block,
    /// The same with that diffusion only along the flow. Incomplete factors can take this, but AMG cannot.
    Streamline,
    /// For a pressure, that plus the mass that stands for the Schur complement of its primal field's stiffness: 1/μ in
    /// Stokes flow.
    Schur,
    /// The terms of its own block that have no derivative. With transport, only those in `dt` count.
    Mass,
    /// For a pressure in H1, the transport of its primal field, over that one's stiffness and `Mass`. It is not
    /// positive.
    Transport,
}

/// The gradients in a space of H(curl), or the curls in H(div).
#[non_exhaustive]
pub struct Gradients {
    /// From their potentials to the field. Its rows and columns of unknowns that are not free are empty.
    pub matrix: Matrix,
    /// That of the potentials. If they have potentials themselves, the matrix has a kernel.
    pub hierarchy: Hierarchy,
}

impl Assembler {
    /// The matrix of one `kind` for a field whose block of the Jacobian has this `sign`. It gets a further mass of
    /// `shift` times its stiffness.
    pub fn preconditioner_matrix(
        &self,
        kind: PreconditionerForm,
        field: usize,
        state: State,
        [sign, shift]: [f64; 2],
    ) -> Result<Matrix> {
        let slot = &self.preconditioner_forms[field][kind as usize];
        let form = match slot.get() {
            Some(form) => form,
            None => {
                let build = |integrand: &Integrand, graph: &mut Graph| {
                    self.preconditioner_entries(kind, field, integrand, graph)
                };
                let has_contacts = !matches!(kind, PreconditionerForm::Mass | PreconditionerForm::Transport);
                let form = Bilinear::new(self, [field; 2], has_contacts, build)?;
                slot.get_or_init(|| form)
            }
        };
        let mut at = self.gather(state, None)?;
        (at.sign, at.shift) = (sign, shift);
        form.matrix(self, &at)
    }

    /// A positive matrix in the space of a field, with what multigrid must know of that space.
    pub fn with_hierarchy(&self, field: usize, matrix: Matrix, is_symmetric: bool) -> Result<SystemMatrix> {
        let (structure, constraints) = (&self.structure.fields[field], &self.restrictions[field].constraints);
        let spaces = match (self.hierarchies[field].get(), &constraints.essential[..]) {
            (Some(known), _) => known.clone(),
            _ if constraints.space().family() == Family::L2 => Hierarchy::default(),
            (None, [scalar]) if structure.lacks_mass => sharpened_hierarchy(scalar, self.device())?,
            (None, [scalar]) if constraints.conditions.ties.is_empty() => hierarchy(scalar, self.device())?,
            _ => nodal_hierarchy(constraints, structure.is_symmetric && structure.couples_copies, self.device())?,
        };
        let spaces = self.hierarchies[field].get_or_init(|| spaces).clone();
        let matrix = SystemMatrix::from(matrix);
        Ok(match (is_symmetric, &spaces.amg) {
            (false, _) => matrix.hierarchy(Hierarchy { amg: AmgKind::Nonsymmetric, ..spaces }),
            (true, AmgKind::Blocks(vectors)) if spaces.coarsenings.is_empty() => {
                matrix.symmetry(Symmetry::Definite).near_null((**vectors).clone())
            }
            (true, _) => matrix.symmetry(Symmetry::Definite).hierarchy(spaces),
        })
    }

    /// `None` unless a field's derivative has a kernel that potentials span.
    pub fn gradients(&self, field: usize) -> Result<Option<Gradients>> {
        let essential = &self.restrictions[field].constraints.essential[0];
        let Some(potentials) = potentials(essential)? else {
            return Ok(None);
        };
        let matrix = derivative(essential, &potentials)?.upload(self.device())?;
        Ok(Some(Gradients { matrix, hierarchy: hierarchy(&potentials, self.device())? }))
    }

    fn preconditioner_entries(
        &self,
        kind: PreconditionerForm,
        field: usize,
        integrand: &Integrand,
        graph: &mut Graph,
    ) -> Entries {
        let (structure, symbol) = (&self.structure.fields[field], &self.language.symbols[field]);
        if let (PreconditionerForm::Transport, Some(primal)) = (kind, structure.primal) {
            return self.transport_entries(field, primal, integrand, graph);
        }
        let (sign, zero) = (graph.input(Input::Uniform(Uniform::Sign)), graph.number(0.0));
        // AMG takes a system only if that is symmetric.
        let kept =
            integrand.block(field, field).filter(|(test, trial, _)| structure.is_symmetric || test.copy == trial.copy);
        let own = Vec::from_iter(kept.map(|(test, trial, entry)| (test, trial, graph.mul(sign, entry))));
        let of = |test: Operator, trial: Operator| {
            own.iter().copied().filter(move |own| (own.0.operator, own.1.operator) == (test, trial))
        };
        let (mut entries, masses) = (Entries::new(), of(Operator::Value, Operator::Value));

        let trace = mean_diagonal(graph, masses.clone());
        for (test, trial, mut entry) in masses {
            if kind == PreconditionerForm::Mass && !structure.is_symmetric && structure.has_stiffness {
                entry = part_in_time(graph, entry);
            }
            let size = if structure.is_symmetric || structure.has_potentials { trace } else { entry };
            let is_positive = graph.binary(Binary::Less, zero, size);
            entries.insert((test, Some(trial)), graph.select(is_positive, entry, zero));
        }
        if !integrand.is_on_facets() {
            let mut stiffness = mean_diagonal(graph, of(Operator::Derivative, Operator::Derivative));
            let mut terms = Vec::from_iter(of(Operator::Derivative, Operator::Derivative));
            let transport =
                Vec::from_iter(own.iter().copied().filter(|(test, trial, _)| test.operator != trial.operator));
            if !structure.is_symmetric && symbol.family == Family::H1 && !transport.is_empty() {
                // Artificial diffusion brings the Péclet number |b| h / 2k of the nodes' spacing down to 1.
                let order = self.language.form.fields[field].space.order() as f64;
                let speed = graph.norm(&Tensor::vector(transport.iter().map(|own| own.2).collect()));
                let size = graph.input(Input::CellSize);
                let product = graph.mul(speed, size);
                let needed = graph.times(0.5 / order / (symbol.copies as f64).sqrt(), product);
                let enough = graph.max(needed, stiffness);
                let crosswind = match (kind, symbol.copies) {
                    (PreconditionerForm::Streamline, _) => 0.0,
                    (_, 1) => CROSSWIND,
                    _ => 1.0,
                };
                for copy in 0..symbol.copies as u8 {
                    let axes =
                        Vec::from_iter(self.diagonal(field, Operator::Derivative).filter(|own| own.0.copy == copy));
                    let transport = Vec::from_iter(transport.iter().copied().filter(|own| own.0.copy == copy));
                    let along = streamline_diffusion(graph, &axes, &transport, &terms, needed);
                    terms.extend(
                        along
                            .into_iter()
                            .map(|(test, trial, entry)| (test, trial, graph.times(1.0 - crosswind, entry))),
                    );
                }
                let missing = graph.sub(enough, stiffness);
                let added = graph.times(crosswind, missing);
                terms.extend(transport);
                terms.extend(self.diagonal(field, Operator::Derivative).map(|(test, trial)| (test, trial, added)));
                stiffness = enough;
            }
            if kind == PreconditionerForm::Mass {
                terms.clear();
            }
            let (shift, size) = (graph.input(Input::Uniform(Uniform::Shift)), graph.unary(Unary::Abs, stiffness));
            let mut mass = graph.mul(shift, size);
            if let (PreconditionerForm::Schur, Some(primal)) = (kind, structure.primal) {
                let complement = schur_mass(integrand, graph, field, primal);
                mass = graph.add(mass, complement);
            }
            terms.extend(self.diagonal(field, Operator::Value).map(|(test, trial)| (test, trial, mass)));
            for (test, trial, entry) in terms {
                entries.entry((test, Some(trial))).and_modify(|sum| *sum = graph.add(*sum, entry)).or_insert(entry);
            }
        }
        entries.retain(|_, entry| !graph.is_zero(*entry));
        entries
    }

    /// `−∫ p b · ∇q`, which has the Robin condition at inlets of Elman and Tuminaro, ETNA 35 (2009). It lacks
    /// the term `∫ p q b · n` of outlets.
    fn transport_entries(&self, field: usize, primal: usize, integrand: &Integrand, graph: &mut Graph) -> Entries {
        if integrand.is_on_facets() {
            return Entries::new();
        }
        let of_primal = self.preconditioner_entries(PreconditionerForm::Mass, primal, integrand, graph);
        let mass = mean_diagonal(
            graph,
            of_primal.into_iter().filter_map(|((test, trial), entry)| Some((test, trial?, entry))),
        );
        let (complement, sign) =
            (schur_mass(integrand, graph, field, primal), graph.input(Input::Uniform(Uniform::Sign)));
        let (signed, zero) = (graph.mul(sign, complement), graph.number(0.0));
        let quotient = graph.div(signed, mass);
        let factor = graph.select(mass, quotient, zero);
        let value = Jet { role: Role::Trial, field: field as u8, copy: 0, operator: Operator::Value, component: 0 };
        let velocity = integrand.block(primal, primal).filter(|(test, trial, _)| test.is_value() && !trial.is_value());
        let entries = velocity.filter(|(test, trial, _)| (test.copy, trial.copy) == (0, 0)).map(|(_, trial, entry)| {
            let test = Jet { role: Role::Test, operator: Operator::Derivative, component: trial.component, ..value };
            let product = graph.mul(factor, entry);
            ((test, Some(value)), graph.negated(product))
        });
        entries.collect()
    }

    /// The pairs of a test and a trial jet on the diagonal of a field's block.
    pub(super) fn diagonal(&self, field: usize, operator: Operator) -> impl Iterator<Item = (Jet, Jet)> + use<> {
        let symbol = &self.language.symbols[field];
        let (field, components) = (field as u8, symbol.components[operator as usize] as u8);
        let of_copy = move |copy| {
            (0..components).map(move |component| Jet { role: Role::Test, field, copy, operator, component })
        };
        (0..symbol.copies as u8).flat_map(of_copy).map(|test| (test, test.with_role(Role::Trial)))
    }
}

/// The part of an entry of the Jacobian that comes from `dt`.
fn part_in_time(graph: &mut Graph, entry: Id) -> Id {
    let factor = graph.input(Input::Uniform(Uniform::Mass));
    let is_factor = |graph: &mut Graph, leaf| if leaf == graph.nodes[factor] { factor } else { graph.number(0.0) };
    graph.slopes(&[entry], is_factor)[0]
}

/// The mean of the entries that lie on the diagonal, or zero.
pub(super) fn mean_diagonal(graph: &mut Graph, entries: impl Iterator<Item = (Jet, Jet, Id)>) -> Id {
    let diagonal =
        Vec::from_iter(entries.filter(|(test, trial, _)| test.with_role(Role::Trial) == *trial).map(|own| own.2));
    let sum = graph.sum(diagonal.iter().copied());
    graph.times(1.0 / diagonal.len().max(1) as f64, sum)
}

/// `|b c| / μ`, where `b` and `c` couple a pressure with the derivatives of its primal field, and `μ` is the primal
/// field's stiffness in those derivatives (Silvester and Wathen, SINUM 31 (1994)).
fn schur_mass(integrand: &Integrand, graph: &mut Graph, field: usize, primal: usize) -> Id {
    let coupling =
        |row, column| integrand.block(row, column).filter(|(test, trial, _)| test.operator != trial.operator);
    let tied = Vec::from_iter(coupling(field, primal).map(|(_, trial, _)| trial).filter(|trial| !trial.is_value()));
    let stiff = integrand
        .block(primal, primal)
        .filter(|(_, trial, _)| !trial.is_value() && (tied.is_empty() || tied.contains(trial)));
    let stiffness = mean_diagonal(graph, stiff);
    let [b, c] = [(field, primal), (primal, field)].map(|(row, column)| {
        let entries = Vec::from_iter(coupling(row, column).map(|own| own.2));
        let square = graph.sum_of_products(entries.iter().map(|&entry| (entry, entry)));
        let mean = graph.times(1.0 / entries.len().max(1) as f64, square);
        graph.unary(Unary::Sqrt, mean)
    });
    let (product, size, zero) = (graph.mul(b, c), graph.unary(Unary::Abs, stiffness), graph.number(0.0));
    let quotient = graph.div(product, size);
    graph.select(size, quotient, zero)
}

/// The diffusion along the direction of some `transport` that brings that of a `stiffness` up to what is `needed`.
fn streamline_diffusion(
    graph: &mut Graph,
    axes: &[(Jet, Jet)],
    transport: &[(Jet, Jet, Id)],
    stiffness: &[(Jet, Jet, Id)],
    needed: Id,
) -> Vec<(Jet, Jet, Id)> {
    let is_convective = transport.iter().any(|(test, ..)| test.is_value());
    let velocity = Vec::from_iter(axes.iter().map(|&(test, trial)| {
        let own = transport.iter().filter(|own| if is_convective { own.1 == trial } else { own.0 == test });
        graph.sum(own.map(|own| own.2))
    }));
    let (square, zero) = (graph.sum_of_products(velocity.iter().map(|&entry| (entry, entry))), graph.number(0.0));
    let mut projector = Vec::new();
    for (&(test, _), &left) in axes.iter().zip(&velocity) {
        for (&(_, trial), &right) in axes.iter().zip(&velocity) {
            let product = graph.mul(left, right);
            let quotient = graph.div(product, square);
            projector.push((test, trial, graph.select(square, quotient, zero)));
        }
    }
    let share = |&(test, trial, entry): &(Jet, Jet, Id)| {
        projector.iter().find(|own| (own.0, own.1) == (test, trial)).map(|own| (own.2, entry))
    };
    let present = graph.sum_of_products(stiffness.iter().filter_map(share));
    let missing = graph.sub(needed, present);
    let added = graph.max(missing, zero);
    projector.into_iter().map(|(test, trial, entry)| (test, trial, graph.mul(added, entry))).collect()
}
