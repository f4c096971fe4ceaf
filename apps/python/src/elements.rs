//! The two problems of `poisson` and `hdiv`, with their groups and coefficients.

use std::array;

use halogrid::{Boundary, Coefficient, Error, Form, Formula, Region, Result, Solver, Space};
use pyo3::prelude::*;

use crate::fields::Field;
use crate::options::{ReportTexts, report_texts};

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
pub(crate) struct Data(String, Vec<(Option<Group>, Vec<Scalar>)>);

impl Data {
    pub(crate) fn coefficient(&self) -> Result<Coefficient<'static>> {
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
pub(crate) struct Problem {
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

/// To miss the tolerance is no error.
pub(crate) fn solve(mesh: &halogrid::Mesh, problem: &Problem, solver: &Solver) -> Result<(Field, ReportTexts)> {
    let form = problem.form(mesh)?;
    if problem.is_hdiv {
        return solver.attempt(&form.assemble()?).map(|(u, report)| (Field(u.into()), report_texts(&report)));
    }
    let (system, floating) = form.assemble_floating()?;
    let (u, mut report) = solver.attempt(&system)?;
    let u = floating.centred(u)?;
    report.solution_norm2 = u.norm2()?;
    Ok((Field(u.into()), report_texts(&report)))
}
