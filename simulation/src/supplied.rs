//! What a program hands to a case in memory, in place of files.

use std::collections::BTreeMap;
use std::sync::Arc;

use halogrid::{DataArray, Error, Field, Mesh, Point, Result, Space, WeakForm};

/// The objects of a case that its text cannot hold. All ranks give the same, but only rank 0's mesh and arrays are read.
#[derive(Clone, Default)]
pub struct Supplied {
    /// It takes the place of `mesh.file` or `mesh.box`.
    pub mesh: Option<Mesh>,
    /// What an entry `{ supplied = "KEY" }` of `[data]` stands for, by its key.
    pub data: BTreeMap<String, Datum>,
}

/// A given field.
#[derive(Clone)]
pub enum Datum {
    /// An item for each cell, in the order of the mesh's file.
    Cells(Arc<DataArray>),
    /// The components of a field, on any mesh of the body.
    Field(Vec<Field>),
    /// A function of the position, and maybe of the time.
    Function(Function),
}

/// A function that is [sampled](Space::sample) at the degree of a form's elements.
#[derive(Clone)]
pub struct Function {
    /// Gives an item for each of some points, in a space of so many dimensions and at a time.
    pub values: Arc<Values>,
    /// Whether it depends on that time.
    pub is_time_dependent: bool,
    /// Whether it is sampled in H1, as suits values that the nodes take, and not in L2.
    pub is_continuous: bool,
    /// By how much its degree is higher, as that of an exact solution must be.
    pub further_degrees: usize,
}

type Values = dyn Fn(&[Point], usize, f64) -> Result<DataArray> + Send + Sync;

impl Supplied {
    pub(crate) fn datum(&self, key: &str) -> Result<&Datum> {
        self.data.get(key).ok_or_else(|| {
            Error::Input("it was supplied by the program that ran the case; give a `file` or a `result` instead".into())
        })
    }
}

impl Datum {
    /// Gives it to a form whose fields have at most this `order`. Collective.
    pub fn add_to(&self, form: WeakForm, name: &str, order: usize) -> Result<WeakForm> {
        let mesh = &form.mesh().clone();
        match self {
            Self::Cells(array) => {
                let own = mesh.distribute_cell_data(|| Ok(DataArray::clone(array)))?;
                Ok(form.data(name, &Field::of_cells(mesh, &own.values, own.components)?))
            }
            Self::Field(components) => Ok(form.data(name, components)),
            Self::Function(function) => {
                let (space, values) = (function.space(mesh, order)?, function.values.clone());
                let at = move |time: f64| space.sample(|points| values(points, space.mesh().space_dimension(), time));
                Ok(if function.is_time_dependent { form.data_in_time(name, at) } else { form.data(name, &at(0.0)?) })
            }
        }
    }

    pub(crate) fn is_time_dependent(&self) -> bool {
        matches!(self, Self::Function(function) if function.is_time_dependent)
    }

    /// Numbers for each local cell that tell it from another: of a function, its values at the centres at t = 0. A field
    /// has none. Collective.
    pub(crate) fn in_cells(&self, mesh: &Mesh) -> Result<Option<DataArray>> {
        match self {
            Self::Cells(array) => mesh.distribute_cell_data(|| Ok(DataArray::clone(array))).map(Some),
            Self::Field(_) => Ok(None),
            Self::Function(function) => {
                let centres =
                    (0..mesh.cells().slots()).flat_map(|cell| mesh.place(cell, &[mesh.shape(cell).centre()]).next());
                (function.values)(&Vec::from_iter(centres), mesh.space_dimension(), 0.0).map(Some)
            }
        }
    }
}

impl Function {
    fn space(&self, mesh: &Mesh, order: usize) -> Result<Space> {
        let degree = order + self.further_degrees;
        if self.is_continuous {
            Space::h1(mesh, degree.min(Space::MAX_ORDER))
        } else {
            Space::l2(mesh, (degree + 1).min(Space::MAX_ORDER))
        }
    }
}
