//! Contacts: the term `∫ h [u] [v]` on faces across which a field jumps.
//!
//! It is `JᵀKJ`. J gives the jump at the nodes of each side of a face, as its own value less the other's, and K has the
//! side's half of the mass matrix with the conductance h. The Jacobian leaves out how h depends on the unknowns.
//!
//! Where a side hangs, its master's facet has no jumps, so its own count with the factor √2.

use std::collections::HashMap;
use std::f64::consts::SQRT_2;

use halogrid_comm::{Layout, Result};
use halogrid_linalg::backend::Memory;
use halogrid_linalg::{Matrix, Vector};
use halogrid_mesh::Hanging;

use super::assembler::Gathered;
use super::cells::{Points, Side};
use super::kernel::{Entries, Kernel, Measure};
use super::measure::{Parts, batches};
use super::pass::{Destination, Pattern, Target};
use super::restriction::{Combination, Transposable};
use super::{Assembler, Subdomain};
use crate::element::Operator;
use crate::formula::input::{Input, Role, Uniform};
use crate::{Expression, Space};

/// All those of one field.
pub(super) struct Contact {
    field: usize,
    /// For each contact and material.
    parts: Parts,
    /// The rows of J, for each function of each side in the order of the batches.
    pub(super) jumps: Vec<Combination>,
    /// J on the unknowns.
    jump: Transposable,
}

impl Contact {
    /// `None` if the field has none. Collective.
    pub(super) fn new(assembler: &Assembler, field: usize) -> Result<Option<Self>> {
        let (Assembler { language, cells, .. }, constraints) = (assembler, &assembler.restrictions[field].constraints);
        let (space, name) = (constraints.space(), &constraints.conditions.name);
        let own = Vec::from_iter(language.form.contacts.iter().filter(|contact| contact.1 == *name));
        if own.is_empty() {
            return Ok(None);
        }
        let (whole, mut parts, mut jumps) = (Space::h1(&cells.mesh, space.order())?, Vec::new(), Vec::new());
        let face = |cell: u32, facet: u8| {
            cells.mesh.cell_entities(cell as usize, cells.mesh.dimension() - 1)[usize::from(facet)]
        };
        for (boundary, _, expression) in own {
            let mut around = HashMap::<u32, Vec<u32>>::new();
            for (cell, facet, is_outer) in cells.mesh.boundary_sides(boundary)? {
                if is_outer {
                    return Err(
                        expression.error("is for outer faces; a contact lies between two parts that share faces")
                    );
                }
                if !space.is_cut_at(cell as usize, facet.into()) || constraints.copies() > 1 {
                    return Err(expression.error(format!("needs `{name}` to be a scalar whose space is `cut` there")));
                }
                around.entry(face(cell, facet)).or_default().push(cell);
            }
            for (material, mut sides) in cells.select(&Subdomain::Boundary(boundary.clone()))?.by_material {
                parts.push((
                    assembler.contact_kernel(field, material, expression)?,
                    cells.batches(&sides, Points::Quadrature(assembler.degree))?,
                ));
                sides.sort_by_key(|side| side.kind(&cells.mesh));
                for Side { cell, facet, .. } in sides {
                    let facet = facet.expect("it is on a boundary");
                    let hanging = cells.mesh.hanging_facets();
                    if let Ok(found) = hanging.binary_search_by_key(&(cell, facet), |own| (own.cell, own.facet)) {
                        jumps.extend(jumps_to_master(space, &hanging[found]));
                        continue;
                    }
                    let other = around[&face(cell, facet)].iter().find(|&&other| other != cell).unwrap_or(&cell);
                    jumps.extend(jumps_on([space, &whole], [cell as usize, *other as usize], facet.into()));
                }
            }
        }
        let matrix = Matrix::from_fn(&Layout::new(space.comm(), jumps.len())?, &constraints.layout, |row, entries| {
            for &(place, factor) in &jumps[row] {
                entries.extend(constraints.terms(place).map(|(id, weight, _)| (id, factor * weight)));
            }
        })?;
        Ok(Some(Self { field, parts, jump: Transposable::new(&matrix, &cells.device)?, jumps }))
    }

    pub(super) fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.parts.iter().map(|(kernel, _)| kernel)
    }

    /// Whether no conductance depends on the unknowns.
    pub(super) fn is_linear(&self) -> bool {
        self.kernels().all(|kernel| kernel.sources.iter().all(|&(role, _)| role == Role::Data))
    }

    /// The (column, value) in each row of K, times the factor of the stiffness and the sign.
    pub(super) fn rows(&self, assembler: &Assembler, at: &Gathered) -> Result<Vec<Vec<(u32, f64)>>> {
        let (mut rows, pattern) = (Vec::new(), &Pattern::column(1));
        for (kernel, batch) in batches(&self.parts) {
            let basis = &batch.rule.fields[self.field];
            let (target, size) = (Target { test: basis, trial: basis, pattern }, basis.functions);
            let mut values = assembler.device().zeros(batch.places.len() * size * size)?;
            assembler.run(kernel, batch, at, (target, Destination::Consecutive(0)), &mut values)?;
            for matrix in values.into_vec()?.chunks(size * size) {
                let first = rows.len() as u32;
                rows.extend(matrix.chunks(size).map(|row| (first..).zip(row.iter().copied()).collect()));
            }
        }
        Ok(rows)
    }

    /// `JᵀKJ` times the field's part of `u`. Collective.
    pub(super) fn times(&self, assembler: &Assembler, at: &Gathered, u: &Vector) -> Result<Vector> {
        let jumps = self.jump.times(&u.part(assembler.restrictions[self.field].range.clone())?)?.into_vec()?;
        let flux = |row: Vec<(u32, f64)>| row.iter().map(|&(column, value)| value * jumps[column as usize]).sum();
        let fluxes: Vec<f64> = self.rows(assembler, at)?.into_iter().map(flux).collect();
        self.jump.transposed_times(&assembler.device().upload(&fluxes)?)
    }
}

impl Assembler {
    fn contact_kernel(&self, field: usize, material: usize, conductance: &Expression) -> Result<Kernel> {
        let mut scope = self.language.scope(material, false);
        let value = scope.lower(conductance).map_err(|error| self.language.in_material(material, error))?;
        if !value.is_scalar() || value.is_tested {
            return Err(conductance.error("must be a scalar without a test function"));
        }
        let mut graph = scope.graph;
        self.language.ensure_steady_or_running(&graph, &value.entries, conductance)?;
        if graph.is_complex(&value.entries) {
            return Err(conductance.error("is complex; only loads and essential values may be"));
        }
        let [stiffness, sign] = [Uniform::Stiffness, Uniform::Sign].map(|own| graph.input(Input::Uniform(own)));
        let factor = graph.mul(stiffness, sign);
        let entry = graph.mul(factor, value.entries[0]);
        let entries = self.diagonal(field, Operator::Value).map(|(test, trial)| ((test, Some(trial)), entry));
        Kernel::of_entries((&self.language, conductance), graph, &Entries::from_iter(entries), Measure::Facet)
    }
}

/// For each function of the first of two cells, its jump across the `facet` between them. The slots of the `whole`
/// space tell which nodes are the same.
fn jumps_on([cut, whole]: [&Space; 2], [cell, other]: [usize; 2], facet: usize) -> impl Iterator<Item = Combination> {
    let (dofs, opposite) = (cut.cell(cell), cut.cell(other).slots);
    let (nodes, other_nodes) = (whole.cell(cell).slots, whole.cell(other).slots);
    (0..dofs.slots.len()).map(move |function| {
        let own = dofs.transformation(function).coefficient[0].0;
        let across = other_nodes.iter().position(|&node| node == nodes[own]).map(|dof| opposite[dof]);
        match across.filter(|&slot| slot != dofs.slots[own] && dofs.element.facet_dofs[facet].contains(&own)) {
            Some(slot) => vec![(dofs.slots[own] as usize, 1.0), (slot as usize, -1.0)],
            None => Vec::new(),
        }
    })
}

/// The same for a facet that hangs, where the other value is that of the master's functions at the node.
fn jumps_to_master(cut: &Space, hanging: &Hanging) -> impl Iterator<Item = Combination> {
    let [own, master] = [hanging.cell, hanging.master].map(|cell| cut.cell(cell as usize));
    let trace = own.element.trace(master.element, hanging);
    (0..own.slots.len()).map(move |function| {
        if !own.element.facet_dofs[usize::from(hanging.facet)].contains(&function) {
            return Vec::new();
        }
        let of_master = trace[function].iter().filter(|term| term.0 < master.slots.len());
        let across = of_master.map(|&(other, value)| {
            (master.slots[master.transformation(other).coefficient[0].0] as usize, -SQRT_2 * value)
        });
        let slot = own.slots[own.transformation(function).coefficient[0].0] as usize;
        [(slot, SQRT_2)].into_iter().chain(across).collect()
    })
}
