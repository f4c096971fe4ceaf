//! The flows of a conserved field across surfaces inside the mesh.
//!
//! What diffuses is the residual of the cells on one side, with the flow tests of the builder of linear forms. So it
//! balances with the sources and the reactions on that side. Where the surface meets another on which the field is
//! held, or a contact, the flux on the faces tells how the residual is shared. What is carried is integrated.

use std::collections::{BTreeMap, HashSet};

use halogrid_comm::Result;
use halogrid_linalg::Vector;
use halogrid_linalg::backend::Memory;

use super::assembler::Gathered;
use super::cells::{Batch, Points, Side};
use super::integrand::Integrand;
use super::kernel::{Entries, Kernel, Measure, add_product};
use super::pass::{Destination, Pattern, Target};
use super::reactions::LeftOut;
use super::{Assembler, State, Subdomain};
use crate::element::{Family, Operator};
use crate::formula::input::{Input, Jet};
use crate::space::to_owners;
use crate::stepping::Sums;
use crate::{Coefficient, Expression, Form, Surface};

/// The stiffness of a cell that has none.
const LEAST_STIFFNESS: f64 = 1e-100;

/// What [`WeakForm::interfaces`](super::WeakForm::interfaces) was given.
#[derive(Clone)]
pub(super) struct Interfaces {
    pub(super) field: String,
    pub(super) surfaces: Vec<Surface>,
    pub(super) carried: Option<Expression>,
}

/// The same, compiled for a device.
pub(super) struct Flows {
    field: usize,
    near: Vec<Near>,
    /// Of the cell vector of the residual.
    of_cells: Sums,
    of_facets: Vec<FacetSums>,
}

/// An integrand in the cells that touch the surfaces.
struct Near {
    integrand: usize,
    residual: Kernel,
    action: Option<Kernel>,
    /// `None` on a line, which keeps its own.
    batches: Option<Vec<Batch>>,
}

/// Sums of the loads that a kernel gives on some facets, for the functions of the field or else for 1.
pub(super) struct FacetSums {
    kernel: Kernel,
    is_tested: bool,
    batches: Vec<Batch>,
    len: usize,
    sums: Sums,
}

/// The factor with which the load of one reference function in an owned cell counts in the flow across a surface.
#[derive(Clone, Copy)]
pub(super) struct Weight {
    pub(super) surface: usize,
    pub(super) cell: u32,
    pub(super) facet: u8,
    pub(super) function: usize,
    pub(super) factor: f64,
}

impl Assembler {
    /// For each call of [`WeakForm::interfaces`](super::WeakForm::interfaces), the flow across each of its surfaces.
    ///
    /// If `state` is the end of a step from another, the residual is taken from those two, as it may lie in the digits
    /// that their sum rounds away. Collective.
    pub fn interface_flows(&self, state: State, step: Option<(State, &Vector)>) -> Result<Vec<Vec<f64>>> {
        let mut all = Vec::new();
        for (given, compiled) in self.language.form.interfaces.iter().zip(&self.interfaces) {
            let at = self.gather(State { factors: [1.0, 0.0], ..state }, None)?;
            let flows = match compiled.get() {
                Some(flows) => flows,
                None => {
                    let flows = self.compile_flows(given, &at)?;
                    compiled.get_or_init(|| flows)
                }
            };
            let mut sums = vec![0.0; given.surfaces.len()];
            let before = step.map(|(before, step)| self.gather(before, Some(step))).transpose()?;
            flows.of_cells.add(self.device(), &self.residual_near(flows, before.as_ref(), &at)?, &mut sums)?;
            flows.of_facets.iter().try_for_each(|own| own.add(self, flows.field, &at, &mut sums))?;
            all.push(self.layout().comm().sums(sums)?);
        }
        Ok(all)
    }

    /// The cell vector of the residual `at` a state, or of that `before` a step plus the product with the step.
    fn residual_near(&self, flows: &Flows, before: Option<&Gathered>, at: &Gathered) -> Result<Vector> {
        let mut values = self.device().zeros(self.restrictions[flows.field].cells.len)?;
        for Near { integrand, residual, action, batches } in &flows.near {
            let batches = batches.as_ref().unwrap_or(&self.integrands[*integrand].batches);
            self.add_loads(flows.field, residual, batches, before.unwrap_or(at), &mut values)?;
            if let (Some(action), Some(before)) = (action, before) {
                self.add_loads(flows.field, action, batches, before, &mut values)?;
            }
        }
        if let Some(missed) = self.missed_loads(flows.field, at.time, &LeftOut::new())? {
            values.axpby(1.0, &missed, 1.0)?;
        }
        Ok(values)
    }

    fn compile_flows(&self, Interfaces { field, surfaces, carried }: &Interfaces, at: &Gathered) -> Result<Flows> {
        let field = self.language.form.field_index(field)?;
        let [inside, on_facets] = self.weights(field, surfaces, at)?;
        let (layout, mut sums) = (&self.restrictions[field].cells, vec![Vec::new(); surfaces.len()]);
        for &Weight { surface, cell, function, factor, .. } in &inside {
            let start = layout.start(self.cells.mesh.shape(cell as usize), self.cells.places[cell as usize], 0);
            sums[surface].push(((start + function) as u32, -factor));
        }
        let touched = HashSet::<u32>::from_iter(inside.iter().chain(&on_facets).map(|weight| weight.cell));
        let (mut near, mut of_facets) = (Vec::new(), Vec::new());
        for (number, integrand) in self.integrands.iter().enumerate() {
            let sides = Vec::from_iter(integrand.sides.iter().copied().filter(|side| touched.contains(&side.cell)));
            if sides.is_empty() {
                continue;
            }
            if let Some(residual) = integrand.kernel(&self.language, |_| integrand.residual(field))? {
                let is_on_line = matches!(integrand.over, Subdomain::Line(_));
                let batches = (!is_on_line).then(|| self.cells.batches(&sides, Points::Quadrature(self.degree)));
                let action = integrand.kernel(&self.language, |graph| integrand.action(graph, field))?;
                near.push(Near { integrand: number, residual, action, batches: batches.transpose()? });
            }
            if !integrand.is_on_facets() {
                let cells = HashSet::<u32>::from_iter(sides.iter().map(|side| side.cell));
                let own = on_facets.iter().copied().filter(|weight| cells.contains(&weight.cell));
                of_facets.extend(self.diffused(field, integrand, own.collect())?);
            }
        }
        if let Some(carried) = carried {
            of_facets.extend(self.carried(field, surfaces, carried)?);
        }
        Ok(Flows { field, near, of_cells: Sums::new(self.device(), sums)?, of_facets })
    }

    /// Those of the residual in the cells, and of the flux on facets. Only a scalar in H1 with a stiffness has any.
    /// Collective.
    fn weights(&self, field: usize, surfaces: &[Surface], at: &Gathered) -> Result<[Vec<Weight>; 2]> {
        let (constraints, mesh) = (&self.restrictions[field].constraints, &self.cells.mesh);
        let (space, conditions) = (constraints.space(), &constraints.conditions);
        if space.family() != Family::H1 || constraints.copies() > 1 || !self.structure.fields[field].has_stiffness {
            return Ok([Vec::new(), Vec::new()]);
        }
        let contacts = self.language.form.contacts.iter().filter(|contact| contact.1 == conditions.name);
        let held = conditions.fixed_on[0].iter().chain(conditions.ties.iter().map(|(_, boundary, _)| boundary));
        let held = held.chain(contacts.map(|contact| &contact.0)).filter(|own| !mesh.is_point_or_curve(own));
        let sizes = self.mass_and_stiffness(field, at)?.into_iter().map(|[_, own]| [own.max(LEAST_STIFFNESS); 3]);
        let form = Form::new(space).grad_grad(Coefficient::by_cell(false, sizes.collect()));
        let form = held.fold(form, |form, boundary| form.essential(boundary.clone(), 0.0));
        let tests = form.flow_tests(surfaces)?;

        let on_owners = |is_inside: bool| {
            let mut entries = Vec::new();
            for (surface, test) in tests.iter().enumerate() {
                let list = if is_inside { test.inside() } else { &test.corrections[..] };
                entries.extend(list.iter().map(|&(cell, facet, dof, factor)| {
                    let function = space.cell(cell as usize).transformation(dof.into()).function[0].0;
                    (mesh.cells().id(cell), (surface, facet, function, factor))
                }));
            }
            let weight = |(cell, (surface, facet, function, factor))| Weight {
                surface,
                cell: cell as u32,
                facet,
                function,
                factor,
            };
            to_owners(mesh.cells().layout(), entries).map(|entries| entries.into_iter().map(weight).collect())
        };
        Ok([on_owners(true)?, on_owners(false)?])
    }

    /// The sums of ∫ −σ · n φ, where σ is the factor of the gradient of the test function φ in an integrand.
    fn diffused(&self, field: usize, integrand: &Integrand, weights: Vec<Weight>) -> Result<Option<FacetSums>> {
        let (mut graph, mut entries) = (integrand.graph.clone(), Entries::new());
        let is_gradient = |test: &Jet| {
            usize::from(test.field) == field
                && !test.is_value()
                && usize::from(test.component) < self.cells.mesh.space_dimension()
        };
        for (&test, &flux) in integrand.fluxes.iter().filter(|(test, _)| is_gradient(test)) {
            let (outflow, normal) = (graph.negated(flux), graph.input(Input::Normal(test.component)));
            let value = Jet { operator: Operator::Value, component: 0, ..test };
            add_product(&mut graph, &mut entries, (value, None), outflow, normal);
        }
        if weights.is_empty() || entries.is_empty() {
            return Ok(None);
        }
        let kernel = Kernel::of_entries((&self.language, &integrand.expression), graph, &entries, Measure::Facet)?;
        FacetSums::new(self, field, kernel, true, weights).map(Some)
    }

    /// The integrals of what is `carried` out of the cells, which count with the sign of each side.
    fn carried(&self, field: usize, surfaces: &[Surface], carried: &Expression) -> Result<Vec<FacetSums>> {
        let mut by_material = BTreeMap::<usize, Vec<Weight>>::new();
        for (surface, own) in surfaces.iter().enumerate() {
            for side in own.sides.iter().filter(|side| (side.cell as usize) < self.cells.places.len()) {
                let weight = Weight { surface, cell: side.cell, facet: side.facet, function: 0, factor: side.sign };
                by_material.entry(self.cells.materials[side.cell as usize] as usize).or_default().push(weight);
            }
        }
        let lowered = self.lowered(carried, by_material.keys().copied(), true, false)?;
        if lowered.shape != [1, 1] {
            return Err(carried.error("is no scalar; take its part along the `normal`"));
        }
        let sums = lowered.graphs.into_iter().zip(by_material.into_values()).map(|((graph, values), weights)| {
            let kernel = Kernel::of_values((&self.language, carried), graph, &values[..1], Measure::Facet)?;
            FacetSums::new(self, field, kernel, false, weights)
        });
        sums.collect()
    }
}

impl FacetSums {
    pub(super) fn new(
        assembler: &Assembler,
        field: usize,
        kernel: Kernel,
        is_tested: bool,
        mut weights: Vec<Weight>,
    ) -> Result<Self> {
        let (cells, layout) = (&assembler.cells, &assembler.restrictions[field].cells);
        let side = |weight: &Weight| Side { cell: weight.cell, facet: Some(weight.facet), is_interior: false };
        weights.sort_by_key(|weight| (side(weight).kind(&cells.mesh), weight.cell));
        let (mut sides, mut sums, mut len) = (Vec::new(), BTreeMap::<usize, Vec<_>>::new(), 0);
        for own in weights.chunk_by(|a, b| (a.cell, a.facet) == (b.cell, b.facet)) {
            for &Weight { surface, function, factor, .. } in own {
                sums.entry(surface).or_default().push(((len + function) as u32, factor));
            }
            sides.push(side(&own[0]));
            len += if is_tested { layout.functions[cells.mesh.shape(own[0].cell as usize) as usize] } else { 1 };
        }
        let batches = cells.batches(&sides, Points::Quadrature(assembler.degree))?;
        Ok(Self { kernel, is_tested, batches, len, sums: Sums::numbered(&cells.device, sums.into_iter())? })
    }

    pub(super) fn add(&self, assembler: &Assembler, field: usize, at: &Gathered, totals: &mut [f64]) -> Result<()> {
        let (mut values, pattern, mut start) = (assembler.device().zeros(self.len)?, &Pattern::column(1), 0);
        for batch in &self.batches {
            let test = if self.is_tested { &batch.rule.fields[field] } else { &batch.rule.one };
            let target = Target { test, trial: &batch.rule.one, pattern };
            assembler.run(&self.kernel, batch, at, (target, Destination::Consecutive(start)), &mut values)?;
            start += batch.places.len() * test.functions;
        }
        self.sums.add(assembler.device(), &values, totals)
    }
}
