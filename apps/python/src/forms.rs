//! Weak forms, and their solutions, which Python knows by their keys.

use std::sync::Arc;

use halogrid::time::Scheme;
use halogrid::{
    Device, Error, Evolution, Expression, Footprint, Formula, LookupTable, Monitor, Region, Result, Solution, Solver,
    Space, ensure_input,
};
use pyo3::prelude::*;

use crate::assembler;
use crate::data::Datum;
use crate::elements::{Faces, Group};
use crate::fields::Field;
use crate::meshes::Mesh;
use crate::options::{ReportTexts, Settings, report_texts};
use crate::worker::{State, call, call_showing};

/// The name of an expression in messages, and its text.
#[derive(FromPyObject)]
pub(crate) struct Text(String, String);

impl From<&Text> for Expression {
    fn from(Text(name, text): &Text) -> Self {
        Self::from(text.as_str()).named(name)
    }
}

type Definitions = Vec<(String, Text)>;

/// The integrands of a residual or of an energy.
#[derive(FromPyObject)]
struct Terms(Option<Text>, Vec<(Group, Text)>, Vec<(Faces, Text)>);

/// `_forms.WeakForm`, with all its values as text.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Statement {
    /// The name, the family, the order and the components of each.
    fields: Vec<(String, String, usize, usize)>,
    quadrature: Option<usize>,
    tables: Vec<(String, Vec<[f64; 2]>)>,
    data: Vec<(String, Datum)>,
    parameters: Definitions,
    materials: Vec<(Option<Group>, Definitions)>,
    residual: Terms,
    energy: Terms,
    essential: Vec<(Faces, String, Text)>,
    initial: Definitions,
    outputs: Definitions,
}

impl Statement {
    fn form(self, mesh: &halogrid::Mesh) -> Result<halogrid::WeakForm> {
        let defined = self.parameters.iter().chain(self.materials.iter().flat_map(|(_, definitions)| definitions));
        let given = self.tables.iter().map(|(name, _)| name).chain(self.data.iter().map(|(name, _)| name));
        for name in defined.map(|(name, _)| name).chain(given) {
            ensure_input!(
                Formula::is_free_name(name),
                "`{name}` cannot be defined: a name is letters, digits and `_`, starts with a letter, and is not x, y, \
                 z, t, pi, e or a function's"
            );
        }
        let mut form = halogrid::WeakForm::new(mesh);
        for (name, family, order, components) in &self.fields {
            let mut space = match family.as_str() {
                "h1" => Space::h1(mesh, *order),
                "hcurl" => Space::hcurl(mesh, *order),
                "hdiv" => Space::hdiv(mesh, *order),
                "l2" => Space::l2(mesh, *order),
                _ => Err(Error::Input(format!("`{name}` is in `{family}`; choose from h1, hcurl, hdiv and l2"))),
            }?;
            if let Some(degree) = self.quadrature {
                space = space.with_quadrature_degree(degree)?;
            }
            form = form.vector_field(name, &space, *components);
        }
        for (name, points) in &self.tables {
            let table = LookupTable::linear(points).map_err(|error| Error::Input(format!("tables[{name:?}]: {error}")));
            form = form.table(name, &table?);
        }
        let order = self.fields.iter().map(|field| field.2).fold(1, usize::max);
        for (name, datum) in self.data {
            form = datum.read()?.add_to(form, &name, order)?;
        }
        for (group, definitions) in &self.materials {
            let definitions = definitions.iter().map(|(name, value)| (name, value));
            form = form.with_material(group.as_ref().map(Group::of), definitions);
        }
        form = self.parameters.iter().fold(form, |form, (name, value)| form.define(name, value));
        form = self.initial.iter().fold(form, |form, (name, value)| form.initial(name, value));
        form = self.outputs.iter().fold(form, |form, (name, value)| form.output(name, value));
        for (faces, target, value) in &self.essential {
            form = form.essential(faces.boundary(), target, value);
        }

        let Terms(everywhere, parts, surfaces) = &self.residual;
        form = everywhere.iter().fold(form, |form, term| form.residual(term));
        form = parts.iter().fold(form, |form, (part, term)| form.residual_in(part.of::<Region>(), term));
        form = surfaces.iter().fold(form, |form, (faces, term)| form.residual_on(faces.boundary(), term));
        let Terms(everywhere, parts, surfaces) = &self.energy;
        form = everywhere.iter().fold(form, |form, term| form.energy(term));
        form = parts.iter().fold(form, |form, (part, term)| form.energy_in(part.of::<Region>(), term));
        Ok(surfaces.iter().fold(form, |form, (faces, term)| form.energy_on(faces.boundary(), term)))
    }
}

#[pyclass(frozen, module = "halogrid._native")]
pub(crate) struct WeakForm(halogrid::WeakForm);

impl WeakForm {
    /// Does `work` with the solver and the device of `settings`, unless the form cannot fit there.
    fn call<T: Send + 'static>(
        &self,
        py: Python,
        settings: Settings,
        is_transient: bool,
        work: impl FnOnce(&mut State, &halogrid::WeakForm, (Solver, Device)) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let form = self.0.clone();
        call(py, move |state| {
            let (solver, device) = settings.solver(state)?;
            Footprint::form(&form, 0, is_transient)?.ensure_room(form.mesh().comm(), &device, false)?;
            work(state, &form, (solver, device))
        })
    }
}

#[pymethods]
impl WeakForm {
    #[new]
    fn new(py: Python, mesh: &Mesh, statement: Statement) -> PyResult<Self> {
        let mesh = mesh.0.clone();
        call_showing(py, None, move || statement.form(&mesh).map(Self))
    }

    fn solve(&self, py: Python, key: u64, settings: Settings) -> PyResult<ReportTexts> {
        self.call(py, settings, false, move |state, form, (solver, _)| {
            let (solution, report) = solver.solve_form(form)?;
            state.keep(key, solution);
            Ok(report_texts(&report))
        })
    }

    /// A mode for each of `keys`. Returns the eigenvalues.
    fn modes(
        &self,
        py: Python,
        keys: Vec<u64>,
        near: Option<f64>,
        settings: Settings,
    ) -> PyResult<(Vec<f64>, ReportTexts)> {
        self.call(py, settings, true, move |state, form, (solver, _)| {
            let (modes, report) = solver.modes(form, keys.len(), near)?;
            let eigenvalues = modes.iter().map(|mode| mode.eigenvalue).collect();
            keys.into_iter().zip(modes).for_each(|(key, mode)| state.keep(key, mode.shape));
            Ok((eigenvalues, report_texts(&report)))
        })
    }

    fn evolution(&self, py: Python, key: u64, is_backward_euler: bool, settings: Settings) -> PyResult<()> {
        let scheme = if is_backward_euler { Scheme::BackwardEuler } else { Scheme::Sdirk2 };
        self.call(py, settings, true, move |state, form, (solver, _)| {
            Evolution::new(form, &solver).map(|evolution| state.keep(key, evolution.scheme(scheme)))
        })
    }

    /// Returns the number of each field's unknowns, and the device's name.
    fn assembler(&self, py: Python, key: u64, settings: Settings) -> PyResult<(Vec<usize>, String)> {
        self.call(py, settings, true, move |state, form, (_, device)| assembler::open(state, key, form, &device))
    }
}

#[pyfunction]
pub(crate) fn step_to(py: Python, key: u64, end: f64, length: f64) -> PyResult<()> {
    call(py, move |state| state.find::<Evolution>(key)?.step_to(end, length))
}

/// Takes one chosen step, and returns its end.
#[pyfunction]
pub(crate) fn advance(py: Python, key: u64, limit: f64, tolerance: f64) -> PyResult<f64> {
    call(py, move |state| {
        let evolution = state.find::<Evolution>(key)?;
        evolution.advance(limit, tolerance).map(|()| evolution.time())
    })
}

/// Keeps the present solution of an evolution under the key `copy`.
#[pyfunction]
pub(crate) fn snapshot(py: Python, key: u64, copy: u64) -> PyResult<ReportTexts> {
    call(py, move |state| {
        let evolution = state.find::<Evolution>(key)?;
        let (solution, report) = (evolution.solution()?, evolution.report()?);
        state.keep(copy, solution);
        Ok(report_texts(&report))
    })
}

pub(crate) fn components(field: Vec<halogrid::Field>) -> Vec<Field> {
    field.into_iter().map(|component| Field(Arc::new(component))).collect()
}

/// The name and the components of each field and each output.
#[pyfunction]
pub(crate) fn fields(py: Python, key: u64) -> PyResult<Vec<(String, Vec<Field>)>> {
    call(py, move |state| {
        let fields = state.find::<Solution>(key)?.fields()?;
        Ok(fields.into_iter().map(|(name, field)| (name, components(field))).collect())
    })
}

/// What is measured: the name of a statistic, or the point of a value.
#[derive(FromPyObject)]
pub(crate) enum Statistic {
    Named(String),
    At([f64; 3]),
}

#[pyfunction]
pub(crate) fn measure(
    py: Python,
    key: u64,
    statistic: Statistic,
    of: Text,
    part: Option<Group>,
    surface: Option<Faces>,
) -> PyResult<Vec<f64>> {
    call(py, move |state| {
        let monitor = match &statistic {
            Statistic::At(point) => Monitor::value(&of, *point),
            Statistic::Named(name) if name == "mean" => Monitor::mean(&of),
            Statistic::Named(name) if name == "min" => Monitor::min(&of),
            Statistic::Named(name) if name == "max" => Monitor::max(&of),
            Statistic::Named(_) => Monitor::integral(&of),
        };
        let monitor = part.iter().fold(monitor, |monitor, part| monitor.within(part.of::<Region>()));
        let monitor = surface.iter().fold(monitor, |monitor, faces| monitor.on(faces.boundary()));
        state.find::<Solution>(key)?.measure(monitor)
    })
}

#[pyfunction]
pub(crate) fn reactions(py: Python, key: u64) -> PyResult<Vec<Vec<f64>>> {
    call(py, move |state| state.find::<Solution>(key)?.reactions())
}
