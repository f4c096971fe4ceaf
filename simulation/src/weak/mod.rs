//! A case of the kind `form`: its tables tied to a mesh, and its runs.

mod evolve;
mod run;

use halogrid::summary::Group;
use halogrid::{Boundary, Error, Expression, Mesh, Monitor, Region, Result, WeakForm};

use crate::Case;
use crate::case::{BoundaryTable, FormTables, MaterialTable, Named, Terms};
use crate::tables::{find, with_boundaries};

/// The names under which the terms of each material are defined.
const OWN_RESIDUAL: &str = "residual_of_material";
const OWN_ENERGY: &str = "energy_of_material";

/// The tables of a form, whose names have been found in a mesh.
pub(crate) struct Tied<'a> {
    case: &'a Case,
    tables: &'a FormTables,
    /// The rest comes first in both.
    materials: Vec<(Option<Region>, &'a MaterialTable)>,
    boundaries: Vec<(Boundary, &'a Named<BoundaryTable>)>,
    monitors: Vec<Monitor>,
}

impl<'a> Tied<'a> {
    pub(crate) fn new(
        case: &'a Case,
        tables: &'a FormTables,
        mesh: &Mesh,
        [regions, boundaries]: &[Vec<Group>; 2],
    ) -> Result<Self> {
        let own = tables.materials.iter().map(|material| &material.value);
        let mut materials = Vec::from_iter(find::<_, Region>(&tables.materials, regions)?.into_iter().zip(own));
        materials.sort_by_key(|(region, _)| region.is_some());

        let all = || tables.monitors.iter().map(|monitor| &monitor.value);
        let mut parts = find::<_, Region>(all().flat_map(|own| &own.part), regions)?.into_iter();
        let mut surfaces = find::<_, Boundary>(all().flat_map(|own| &own.surface), boundaries)?.into_iter();
        let (mut monitors, dimension) = (Vec::new(), mesh.space_dimension());
        for own in all() {
            if let Some((place, _)) = own.point.as_ref().filter(|(_, count)| *count < dimension) {
                return Err(place.error(format!("needs {dimension} coordinates")));
            }
            let monitor = own.monitor.clone();
            monitors.push(match (&own.part, &own.surface) {
                (Some(_), _) => parts.next().flatten().into_iter().fold(monitor, Monitor::within),
                (_, Some(_)) => monitor.on(surfaces.next().flatten().unwrap_or(Boundary::OuterExcept(Vec::new()))),
                _ => monitor,
            });
        }
        Ok(Self { case, tables, materials, boundaries: with_boundaries(&tables.boundaries, boundaries)?, monitors })
    }

    /// The highest order of its fields.
    pub(crate) fn order(&self) -> usize {
        self.tables.fields.iter().map(|field| field.value.order).fold(1, usize::max)
    }

    fn form(&self, mesh: &Mesh) -> Result<WeakForm> {
        let (tables, mut form) = (self.tables, WeakForm::new(mesh));
        for Named { name, place, value: field } in &tables.fields {
            let at = |error| {
                if let Error::Input(message) = error { Error::Input(format!("{}: {message}", place.0)) } else { error }
            };
            let mut space = (field.family)(mesh, field.order).map_err(at)?;
            if let Some(degree) = tables.quadrature {
                space = space.with_quadrature_degree(degree)?;
            }
            form = form.vector_field(name, &space, field.components);
            form = field.initial.iter().fold(form, |form, initial| form.initial(name, initial.clone()));
        }
        form = self.case.lookups.iter().fold(form, |form, (name, table)| form.table(name, table));
        form = tables.parameters.iter().fold(form, |form, (name, value)| form.define(name, value.clone()));
        form = tables.terms.residual.clone().into_iter().fold(form, WeakForm::residual);
        form = tables.terms.energy.clone().into_iter().fold(form, WeakForm::energy);
        form = self.with_materials(form);
        for (boundary, Named { value: table, .. }) in &self.boundaries {
            form = table
                .values
                .iter()
                .fold(form, |form, (field, value)| form.essential(boundary.clone(), field, value.clone()));
            let Terms { residual, energy } = &table.terms;
            form = residual.iter().fold(form, |form, residual| form.residual_on(boundary.clone(), residual.clone()));
            form = energy.iter().fold(form, |form, energy| form.energy_on(boundary.clone(), energy.clone()));
        }
        form = tables.outputs.iter().fold(form, |form, output| form.output(&output.name, output.value.clone()));
        Ok(tables
            .monitors
            .iter()
            .zip(&self.monitors)
            .fold(form, |form, (own, monitor)| form.monitor(&own.name, monitor.clone())))
    }

    /// A material's terms are definitions too, so that they hold only where it counts.
    fn with_materials(&self, mut form: WeakForm) -> WeakForm {
        for (region, MaterialTable { definitions, terms }) in &self.materials {
            let terms = [(OWN_RESIDUAL, &terms.residual), (OWN_ENERGY, &terms.energy)];
            let terms = terms.into_iter().filter_map(|(name, term)| Some((name.to_string(), term.clone()?)));
            form = form.with_material(region.clone(), definitions.iter().cloned().chain(terms));
        }
        let term = |name: &str| {
            Expression::from(name).named(&format!("{}: the {}", self.case.name, name.replace("_of_", " of a ")))
        };
        if self.materials.iter().any(|(_, own)| own.terms.residual.is_some()) {
            form = form.define(OWN_RESIDUAL, 0.0).residual(term(OWN_RESIDUAL));
        }
        if self.materials.iter().any(|(_, own)| own.terms.energy.is_some()) {
            form = form.define(OWN_ENERGY, 0.0).energy(term(OWN_ENERGY));
        }
        form
    }
}
