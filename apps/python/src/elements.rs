//! Meshes, the two problems on them, and their solutions.

use std::array;
use std::path::PathBuf;
use std::sync::Arc;

use halogrid::{Boundary, Coefficient, Comm, Error, Form, Formula, Output, Region, Result, Space};
use pyo3::prelude::*;

use crate::arrays::Span;
use crate::options::{ReportTexts, Settings, report_texts};
use crate::worker::call;

#[derive(FromPyObject)]
pub(crate) enum Group {
    Tag(i32),
    Name(String),
}

impl Group {
    pub(crate) fn of<T: From<i32> + for<'a> From<&'a str>>(&self) -> T {
        match self {
            Self::Tag(tag) => T::from(*tag),
            Self::Name(name) => T::from(name.as_str()),
        }
    }
}

#[derive(FromPyObject)]
pub(crate) enum Faces {
    Of(Group),
    Except(Vec<Group>),
}

impl Faces {
    pub(crate) fn boundary(&self) -> Boundary {
        match self {
            Self::Of(group) => group.of(),
            Self::Except(groups) if groups.is_empty() => Boundary::All,
            Self::Except(groups) => Boundary::OuterExcept(groups.iter().map(Group::of).collect()),
        }
    }
}

#[derive(FromPyObject)]
enum Scalar {
    Text(String),
    Number(f64),
}

/// A coefficient's name, and its 1, 3 or 9 components in each material or on the whole mesh.
#[derive(FromPyObject)]
struct Data(String, Vec<(Option<Group>, Vec<Scalar>)>);

impl Data {
    fn coefficient(&self) -> Result<Coefficient<'static>> {
        let Self(name, parts) = self;
        let formula = |scalar: &Scalar| match scalar {
            Scalar::Text(text) => text.parse().map_err(|error| Error::Input(format!("{name}: {error}"))),
            Scalar::Number(number) => Ok(Formula::from(*number)),
        };
        let part = |components: &[Scalar]| -> Result<Coefficient<'static>> {
            let all = components.iter().map(formula).collect::<Result<Vec<_>>>()?;
            let row = |row: usize| -> [Formula; 3] { array::from_fn(|column| all[3 * row + column].clone()) };
            Ok(match &all[..] {
                [scalar] => scalar.into(),
                [_, _, _] => row(0).into(),
                _ => [0, 1, 2].map(row).into(),
            })
        };
        let whole = match &parts[..] {
            [(None, components)] => part(components)?,
            _ => {
                let placed = |(group, components): &(Option<Group>, Vec<Scalar>)| {
                    Ok((group.as_ref().map(Group::of::<Region>), part(components)?))
                };
                Coefficient::of_parts(parts.iter().map(placed).collect::<Result<Vec<_>>>()?)
            }
        };
        Ok(whole.named(name))
    }
}

/// −div(k grad u) + c u = f in H1, or −grad(k div u) + c u = f in H(div).
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Problem {
    is_hdiv: bool,
    order: usize,
    stiffness: Data,
    mass: Data,
    source: Data,
    essential: Vec<(Faces, Data)>,
    natural: Vec<(Faces, Data)>,
}

impl Problem {
    fn form(&self, mesh: &halogrid::Mesh) -> Result<Form<'static>> {
        let stiffness = self.stiffness.coefficient()?;
        let mut form = match self.is_hdiv {
            true => Form::new(&Space::hdiv(mesh, self.order)?).div_div(stiffness),
            false => Form::new(&Space::h1(mesh, self.order)?).grad_grad(stiffness),
        };
        if !matches!(&self.mass.1[..], [(None, mass)] if matches!(mass[..], [Scalar::Number(0.0)])) {
            form = form.mass(self.mass.coefficient()?);
        }
        for (faces, value) in &self.essential {
            form = form.essential(faces.boundary(), value.coefficient()?);
        }
        for (faces, value) in &self.natural {
            form = form.natural(faces.boundary(), value.coefficient()?);
        }
        Ok(form.source(self.source.coefficient()?))
    }
}

#[pyclass(frozen, module = "halogrid._native")]
pub(crate) struct Mesh(pub(crate) halogrid::Mesh);

#[pymethods]
impl Mesh {
    #[staticmethod]
    fn read(py: Python, path: PathBuf, touching: Option<String>, periodic: bool) -> PyResult<Self> {
        call(py, move |_| {
            let touching = touching.map(|text| text.parse::<halogrid::Touching>()).transpose()?;
            halogrid::MeshBuilder::new().touching(touching).periodic(periodic).read(&Comm::alone(), path).map(Self)
        })
    }

    #[staticmethod]
    fn cuboid(py: Python, shape: String, counts: [usize; 3], size: [f64; 3]) -> PyResult<Self> {
        call(py, move |_| {
            let shape =
                serde_json::from_value(shape.into()).map_err(|error| Error::Input(format!("shape: {error}")))?;
            halogrid::Mesh::cuboid(&Comm::alone(), shape, counts, size).map(Self)
        })
    }

    #[getter]
    fn dimension(&self) -> usize {
        self.0.dimension()
    }

    #[getter]
    fn space_dimension(&self) -> usize {
        self.0.space_dimension()
    }

    #[getter]
    fn cell_count(&self) -> u64 {
        self.0.cell_count()
    }

    fn refined(&self, py: Python, times: usize) -> PyResult<Self> {
        let mesh = self.0.clone();
        call(py, move |_| mesh.refined(times).map(Self))
    }

    /// As JSON.
    fn summary(&self, py: Python) -> PyResult<String> {
        let mesh = self.0.clone();
        call(py, move |_| Ok(serde_json::json!(mesh.summary()?).to_string()))
    }

    /// To miss the tolerance is no error.
    fn solve(&self, py: Python, problem: Problem, settings: Settings) -> PyResult<(Field, ReportTexts)> {
        let mesh = self.0.clone();
        call(py, move |state| {
            let ((solver, _), form) = (settings.solver(state)?, problem.form(&mesh)?);
            if problem.is_hdiv {
                return solver.attempt(&form.assemble()?).map(|(u, report)| (Field(u.into()), report_texts(&report)));
            }
            let (system, floating) = form.assemble_floating()?;
            let (u, mut report) = solver.attempt(&system)?;
            let u = floating.centred(u)?;
            report.solution_norm2 = u.norm2()?;
            Ok((Field(u.into()), report_texts(&report)))
        })
    }

    /// Each field is given by its components.
    fn write(&self, py: Python, path: PathBuf, fields: Vec<(String, Vec<Py<Field>>)>) -> PyResult<()> {
        let mesh = self.0.clone();
        let copy = |component: &Py<Field>| halogrid::Field::clone(&component.get().0);
        let fields =
            Vec::from_iter(fields.into_iter().map(|(name, field)| (name, Vec::from_iter(field.iter().map(copy)))));
        call(py, move |_| {
            fields.iter().fold(Output::new(&mesh), |output, (name, field)| output.components(name, field)).write(path)
        })
    }
}

#[pyclass(frozen, module = "halogrid._native")]
pub(crate) struct Field(pub(crate) Arc<halogrid::Field>);

#[pymethods]
impl Field {
    #[getter]
    fn unknowns(&self) -> usize {
        self.0.values().len()
    }

    #[getter]
    fn components(&self) -> usize {
        self.0.space().components()
    }

    fn values(&self, py: Python, values: Span) -> PyResult<()> {
        let field = self.0.clone();
        call(py, move |_| values.export(&field.values().to_vec().into()))
    }

    fn at(&self, py: Python, points: Span, values: Span) -> PyResult<()> {
        let field = self.0.clone();
        call(py, move |_| values.export(&field.at(points.to_vec()?.as_chunks().0)?.into()))
    }

    fn l2_error(&self, py: Python, exact: Data) -> PyResult<f64> {
        let field = self.0.clone();
        call(py, move |_| field.l2_error(exact.coefficient()?))
    }

    fn integral(&self, py: Python) -> PyResult<f64> {
        let field = self.0.clone();
        call(py, move |_| field.integral())
    }
}
