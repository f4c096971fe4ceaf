//! A form on a device: its residual, its Jacobian and the product with that.

use std::cell::OnceCell;
use std::rc::Rc;

use halogrid_comm::{Layout, Result};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::multigrid::Hierarchy;
use halogrid_linalg::{Device, Matrix, Vector};
use halogrid_mesh::Boundary;
use rayon::prelude::*;

use super::bilinear::Bilinear;
use super::cells::{Batch, Cells, Points, Selection};
use super::conditions::Given;
use super::constraints::{Conditions, Constraints};
use super::contact::Contact;
use super::incidence::CellVector;
use super::integrand::Integrand;
use super::interface::Flows;
use super::kernel::{Entries, Kernel};
use super::measure::Measurement;
use super::outputs::Outputs;
use super::pass::{Destination, Pattern, Target};
use super::reactions::{Films, LeftOut};
use super::restriction::Restriction;
use super::sources::RoughSource;
use super::structure::{FieldStructure, Structure};
use super::{Language, Subdomain, Term, WeakForm};
use crate::formula::graph::Graph;
use crate::formula::input::{Role, Uniform};
use crate::formula::scope::Clock;
use crate::geometry::{CellMap, Point, centre};
use crate::space::Integrand as Integral;

/// A [`WeakForm`] that has been checked and compiled for a device.
///
/// A rank's part of a vector is its part of the first field, followed by that of the second, and so on. Fixed and
/// hanging unknowns keep their places. All ranks make the same calls, inside [`Comm::together`](halogrid_comm::Comm).
pub struct Assembler {
    pub(super) language: Language,
    pub(super) cells: Cells,
    pub(super) restrictions: Vec<Restriction>,
    pub(super) conditions: Vec<(Boundary, Vec<Given>)>,
    pub(super) integrands: Vec<Integrand>,
    /// For each field.
    pub(super) contacts: Vec<Option<Contact>>,
    pub(super) structure: Structure,
    /// That of the quadrature.
    pub(super) degree: usize,
    layout: Layout,
    /// 1 for each free unknown, and else 0.
    mask: Vector,
    /// The kernels of each field's equations.
    residual: Vec<Kernels>,
    action: Vec<Kernels>,
    pub(super) jacobian: Vec<Bilinear>,
    pub(super) rough_sources: Vec<RoughSource>,
    pub(super) monitors: Vec<(String, Measurement)>,
    pub(super) outputs: Outputs,
    /// From their first use.
    pub(super) interfaces: Vec<OnceCell<Flows>>,
    pub(super) films: OnceCell<Vec<Films>>,
    /// For each field, its preconditioner's forms and spaces from their first use.
    pub(super) preconditioner_forms: Vec<[OnceCell<Bilinear>; 5]>,
    pub(super) hierarchies: Vec<OnceCell<Hierarchy>>,
}

/// Kernels, each with the number of its integrand.
pub(super) type Kernels = Vec<(usize, Kernel)>;

/// Where a form is evaluated.
#[derive(Clone, Copy)]
pub struct State<'a> {
    /// The unknowns.
    pub u: &'a Vector,
    /// Their derivatives in time, if those are not zero.
    pub rate: Option<&'a Vector>,
    /// The time.
    pub time: f64,
    /// `[α, γ]` in the Jacobian `α ∂F/∂u + γ ∂F/∂u̇` of a problem in time.
    pub factors: [f64; 2],
}

impl<'a> State<'a> {
    /// Without any change in time.
    pub fn steady(u: &'a Vector) -> Self {
        Self { u, rate: None, time: 0.0, factors: [1.0, 0.0] }
    }
}

/// A state as kernels read it.
pub(super) struct Gathered {
    /// The cell vector of each field, in the roles of the state, its rate and the trial function.
    pub(super) coefficients: [Vec<Vector>; 3],
    /// That of each given field, and of each averaged one that has been worked out.
    pub(super) data: Vec<Option<Rc<CellVector>>>,
    variables: Vec<f64>,
    pub(super) time: f64,
    pub(super) factors: [f64; 2],
    pub(super) sign: f64,
    pub(super) shift: f64,
}

impl Gathered {
    /// One that is the same in all batches.
    pub(super) fn uniform(&self, uniform: Uniform) -> f64 {
        match uniform {
            Uniform::Stiffness => self.factors[0],
            Uniform::Mass => self.factors[1],
            Uniform::Sign => self.sign,
            Uniform::Shift => self.shift,
            Uniform::Variable(variable) => self.variables[variable],
            Uniform::Normal(_) | Uniform::Share => f64::NAN,
        }
    }
}

/// The part of a Jacobian in the equations of one field and the unknowns of another.
#[derive(Clone)]
#[non_exhaustive]
pub struct Block {
    /// The field of its rows.
    pub row: usize,
    /// The field of its columns.
    pub column: usize,
    /// Unknowns that are not free have the rows and columns of the identity.
    pub matrix: Matrix,
}

impl Assembler {
    /// Unless it `is_transient`, terms with `dt` drop out and `t` is refused. Collective.
    pub fn new(form: &WeakForm, device: &Device, is_transient: bool) -> Result<Self> {
        form.mesh.comm().together(|| {
            let language = Language::of_problem(form, is_transient)?;
            language.check_definitions()?;
            let conditions = language.essential_values()?;
            let mut cells = Cells::new(form, device, form.mesh.cells().layout().owned_len())?;
            cells.data_elements = language.data_elements()?;
            let degree = form.fields.iter().map(|field| field.space.degree(Integral::Matrix)).max().unwrap_or(0);
            let integrands = integrands(&language, &cells, degree)?;
            let restrictions = restrictions(form, &conditions, &cells)?;
            let ranges = restrictions.iter().map(|restriction| restriction.range.clone()).collect();
            let mut mask = Vec::new();
            restrictions.iter().for_each(|own| mask.par_extend(own.constraints.mask()));
            let mut assembler = Self {
                structure: Structure::new(&language, &integrands, ranges)?,
                language,
                cells,
                restrictions,
                conditions,
                integrands,
                contacts: Vec::new(),
                degree,
                layout: Layout::new(form.mesh.comm(), mask.len())?,
                mask: device.upload(&mask)?,
                residual: Vec::new(),
                action: Vec::new(),
                jacobian: Vec::new(),
                rough_sources: Vec::new(),
                monitors: Vec::new(),
                outputs: Outputs::default(),
                interfaces: form.interfaces.iter().map(|_| OnceCell::new()).collect(),
                films: OnceCell::new(),
                preconditioner_forms: form.fields.iter().map(|_| Default::default()).collect(),
                hierarchies: form.fields.iter().map(|_| OnceCell::new()).collect(),
            };
            assembler.compile().map(|()| assembler)
        })
    }

    fn compile(&mut self) -> Result<()> {
        let fields = 0..self.restrictions.len();
        for field in fields.clone() {
            self.contacts.push(Contact::new(self, field)?);
            self.residual.push(self.kernels(|integrand, _| integrand.residual(field))?);
            self.action.push(self.kernels(|integrand, graph| integrand.action(graph, field))?);
        }
        self.structure.is_linear &= self.contacts.iter().flatten().all(Contact::is_linear);
        // Even an empty block on the diagonal has the rows of the unknowns that are not free.
        for [row, column] in &self.structure.blocks | &fields.map(|field| [field; 2]).collect() {
            self.jacobian
                .push(Bilinear::new(self, [row, column], row == column, |integrand, _| integrand.matrix(row, column))?);
        }
        self.rough_sources = self.find_rough_sources();
        self.compile_outputs()?;
        self.monitors = self.compile_monitors(&self.language.form.monitors)?;
        Ok(())
    }

    /// The kernels for the entries that `build` makes of each integrand.
    pub(super) fn kernels(&self, build: impl Fn(&Integrand, &mut Graph) -> Entries) -> Result<Kernels> {
        let mut kernels = Vec::new();
        for (number, integrand) in self.integrands.iter().enumerate() {
            kernels.extend(
                integrand.kernel(&self.language, |graph| build(integrand, graph))?.map(|kernel| (number, kernel)),
            );
        }
        Ok(kernels)
    }

    /// The form.
    pub fn form(&self) -> &WeakForm {
        &self.language.form
    }

    /// Where its vectors are.
    pub fn device(&self) -> &Device {
        &self.cells.device
    }

    /// Who owns which entries of a vector.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Who owns which unknowns of one field.
    pub fn layout_of(&self, field: usize) -> &Layout {
        &self.restrictions[field].constraints.layout
    }

    /// What is known of each field.
    pub fn structure(&self) -> &[FieldStructure] {
        &self.structure.fields
    }

    /// Whether the Jacobian is the same for all values of the unknowns.
    pub fn is_linear(&self) -> bool {
        self.structure.is_linear
    }

    /// Whether it is also the same at all times.
    pub fn has_constant_jacobian(&self) -> bool {
        self.jacobian.iter().all(Bilinear::is_constant)
    }

    /// Whether the Jacobian is symmetric.
    pub fn is_symmetric(&self) -> bool {
        self.structure.is_symmetric
    }

    /// 1 for each unknown that is not fixed or tied and does not hang, and else 0.
    pub fn mask(&self) -> &Vector {
        &self.mask
    }

    /// The residual, also in the rows of fixed unknowns.
    pub fn residual(&self, state: State) -> Result<Vector> {
        self.residual_without(state, &LeftOut::new())
    }

    pub(super) fn residual_without(&self, state: State, left_out: &LeftOut) -> Result<Vector> {
        let at = self.gather(State { factors: [1.0, 0.0], ..state }, None)?;
        let mut residual = self.loads(&self.residual, left_out, &at, state.u)?;
        self.add_rough_sources(state.time, left_out, &mut residual).map(|()| residual)
    }

    /// A vector of the size that the residual would have if the parts of neighbouring cells did not cancel: each part
    /// has a random factor. The residual's round-off is in proportion to it.
    pub fn gross_residual(&self, state: State) -> Result<Vector> {
        let at = self.gather(State { factors: [1.0, 0.0], ..state }, None)?;
        let mut all = self.device().unset(self.layout.owned_len())?;
        for (field, restriction) in self.restrictions.iter().enumerate() {
            let values = self.cell_loads(field, &self.residual[field], &LeftOut::new(), &at)?;
            let own = restriction.scatter(&values.weighed(&Vector::random(self.device(), 0, values.len())?)?)?;
            all.copy_from(restriction.range.start, &own, 0..own.len())?;
        }
        Ok(all)
    }

    /// The product of the Jacobian with `direction`, without its matrix. It has the rows and columns of fixed unknowns
    /// too.
    pub fn product(&self, state: State, direction: &Vector) -> Result<Vector> {
        self.product_without(state, direction, &LeftOut::new())
    }

    pub(super) fn product_without(&self, state: State, direction: &Vector, left_out: &LeftOut) -> Result<Vector> {
        self.loads(&self.action, left_out, &self.gather(state, Some(direction))?, direction)
    }

    /// The blocks of the Jacobian. One that never changes is assembled only once.
    pub fn jacobian(&self, state: State) -> Result<Vec<Block>> {
        let at = self.gather(state, None)?;
        let block = |form: &Bilinear| Ok(Block { row: form.row, column: form.column, matrix: form.matrix(self, &at)? });
        self.jacobian.iter().map(block).collect()
    }

    /// The field of an entry of this rank's vectors, and a point near its unknown.
    pub fn place_of(&self, entry: usize) -> (&str, Point) {
        let field = self.restrictions.partition_point(|restriction| restriction.range.end <= entry);
        let unknown = &self.language.form.fields[field];
        let cell = unknown.space.owning_cell(((entry - self.restrictions[field].range.start) / unknown.copies) as u32);
        (&unknown.name, CellMap::of(&self.cells.mesh, cell).point(&centre(self.cells.mesh.shape(cell))).into())
    }

    pub(super) fn gather(&self, state: State, direction: Option<&Vector>) -> Result<Gathered> {
        let gathered = |vector: Option<&Vector>, restriction: &Restriction| match vector {
            Some(vector) => restriction.gather(vector),
            None => self.device().zeros(restriction.cells.len),
        };
        let mut at = Gathered {
            coefficients: Default::default(),
            data: self.gather_data(state.time)?,
            variables: self.language.variables.borrow().clone(),
            time: state.time,
            factors: state.factors,
            sign: 1.0,
            shift: 0.0,
        };
        let has_rate = self.language.clock == Clock::Running;
        let roles = [
            (Role::State, Some(state.u), true),
            (Role::Rate, state.rate, has_rate),
            (Role::Trial, direction, direction.is_some()),
        ];
        for (role, vector, _) in roles.into_iter().filter(|role| role.2) {
            at.coefficients[role as usize] =
                self.restrictions.iter().map(|own| gathered(vector, own)).collect::<Result<_>>()?;
        }
        Ok(at)
    }

    /// The vector that the kernels of each field give, plus the product of the contacts with `u`.
    fn loads(&self, kernels: &[Kernels], left_out: &LeftOut, at: &Gathered, u: &Vector) -> Result<Vector> {
        let mut all = self.device().unset(self.layout.owned_len())?;
        for (field, (kernels, restriction)) in kernels.iter().zip(&self.restrictions).enumerate() {
            let mut own = restriction.scatter(&self.cell_loads(field, kernels, left_out, at)?)?;
            if let Some(contact) = &self.contacts[field] {
                own.axpby(1.0, &contact.times(self, at, u)?, 1.0)?;
            }
            all.copy_from(restriction.range.start, &own, 0..own.len())?;
        }
        Ok(all)
    }

    /// The cell vector that the kernels of one field give.
    fn cell_loads(&self, field: usize, kernels: &Kernels, left_out: &LeftOut, at: &Gathered) -> Result<Vector> {
        let mut values = self.device().zeros(self.restrictions[field].cells.len)?;
        for (integrand, kernel) in kernels.iter().filter(|(integrand, _)| !left_out.contains(&(field, *integrand))) {
            self.add_loads(field, kernel, &self.integrands[*integrand].batches, at, &mut values)?;
        }
        Ok(values)
    }

    /// Adds to the cell vector of a field.
    pub(super) fn add_loads(
        &self,
        field: usize,
        kernel: &Kernel,
        batches: &[Batch],
        at: &Gathered,
        values: &mut Vector,
    ) -> Result<()> {
        let layout = &self.restrictions[field].cells;
        let pattern = &Pattern::column(layout.copies);
        batches.iter().try_for_each(|batch| {
            let (test, trial, start) =
                (&batch.rule.fields[field], &batch.rule.one, layout.starts[batch.shape as usize]);
            self.run(kernel, batch, at, (Target { test, trial, pattern }, Destination::ByPlace(start)), values)
        })
    }
}

/// One for each set of cells that have the same material and terms on any rank, so that a preconditioner sees all of a
/// cell's terms together. Then one for each term on a boundary or a line, and each material that it meets.
fn integrands(language: &Language, cells: &Cells, degree: usize) -> Result<Vec<Integrand>> {
    let (terms, comm) = (&language.form.terms, cells.mesh.comm());
    let by_material = cells.select(&Subdomain::Mesh)?.by_material.into_iter();
    let mut groups = Vec::from_iter(by_material.map(|(material, sides)| (Vec::new(), material, false, sides)));
    let (mut on_facets, mut on_lines) = (Vec::new(), Vec::new());
    let integrand = |terms: &[&Term], material, has_normal| {
        Integrand::new(language, terms, language.scope(material, has_normal))
            .map_err(|error| language.in_material(material, error))
    };
    for term in terms {
        match &term.over {
            Subdomain::Mesh => groups.iter_mut().for_each(|(terms, ..)| terms.push(term)),
            Subdomain::Region(region) => {
                let is_inside = cells.mesh.cells_of(region.clone())?;
                for (terms, material, _, sides) in std::mem::take(&mut groups) {
                    let (inside, outside): (Vec<_>, _) = sides.iter().partition(|side| is_inside[side.cell as usize]);
                    for (terms, sides) in [([&terms[..], &[term]].concat(), inside), (terms, outside)] {
                        if comm.all_reduce(!sides.is_empty(), |a, b| a || b)? {
                            groups.push((terms, material, false, sides));
                        }
                    }
                }
            }
            Subdomain::Line(ends) => {
                let finest = language.form.fields.iter().map(|field| &field.space).max_by_key(|space| space.order());
                let finest = finest.expect("a problem has a field");
                for (material, (sides, batches)) in cells.along(*ends, finest, &term.expression)? {
                    on_lines.push(Integrand { sides, batches, ..integrand(&[term], material, false)? });
                }
            }
            Subdomain::Boundary(_) => {
                let Selection { by_material, has_normal, .. } = cells.select(&term.over)?;
                on_facets
                    .extend(by_material.into_iter().map(|(material, sides)| (vec![term], material, has_normal, sides)));
            }
        }
    }
    let mut integrands = Vec::new();
    for (terms, material, has_normal, sides) in groups.into_iter().chain(on_facets).filter(|own| !own.0.is_empty()) {
        let batches = cells.batches(&sides, Points::Quadrature(degree))?;
        integrands.push(Integrand { batches, sides, ..integrand(&terms, material, has_normal)? });
    }
    integrands.extend(on_lines);
    Ok(integrands)
}

fn restrictions(form: &WeakForm, conditions: &[(Boundary, Vec<Given>)], cells: &Cells) -> Result<Vec<Restriction>> {
    let mut of_fields = Vec::from_iter(form.fields.iter().map(|field| Conditions {
        name: field.name.clone(),
        fixed_on: vec![Vec::new(); field.copies],
        ties: Vec::new(),
    }));
    for (boundary, all) in conditions {
        all.iter().for_each(|given| of_fields[given.field].fixed_on[given.copy].push(boundary.clone()));
    }
    for (number, (boundary, name, tying)) in form.ties.iter().enumerate() {
        of_fields[form.field_index(name)?].ties.push((number, boundary.clone(), *tying));
    }
    for name in form.contacts.iter().map(|contact| &contact.1).chain(&form.held) {
        form.field_index(name)?;
    }
    let mut restrictions = Vec::<Restriction>::new();
    for (field, conditions) in form.fields.iter().zip(of_fields) {
        let start = restrictions.last().map_or(0, |last| last.range.end);
        restrictions.push(Restriction::new(Constraints::new(&field.space, &conditions)?, start, cells)?);
    }
    Ok(restrictions)
}
