//! The fields and the numbers that a form is given, which may change without compiling it again.

use std::rc::Rc;
use std::sync::Arc;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::Mesh;

use super::incidence::CellVector;
use super::{Assembler, Language, WeakForm};
use crate::space::Probe;
use crate::{Field, Space};

type Series = dyn Fn(f64) -> Result<Vec<Field>> + Send + Sync;

/// Where the components of a given field come from.
#[derive(Clone)]
pub(super) enum Source {
    Fields(Arc<[Field]>),
    Series(Arc<Series>),
}

/// A given field as it is now.
pub(super) struct Datum {
    /// Its components, on the form's mesh.
    pub(super) fields: Arc<[Field]>,
    /// How often it has been replaced.
    pub(super) revision: u32,
    /// That of a series.
    time: f64,
    probe: Option<Probe>,
    /// From its first use on a device.
    in_cells: Option<Rc<CellVector>>,
}

impl WeakForm {
    /// Gives a name to a field that is known, from its components: 1, 2 or 3 for a vector, or 4 or 9 for a matrix.
    ///
    /// On the form's mesh it is exact, with the derivative of its space. One of another mesh is interpolated.
    pub fn data(mut self, name: &str, components: &[Field]) -> Self {
        self.data.push((name.into(), Source::Fields(components.into())));
        self
    }

    /// The same for a field that changes. All ranks call `at` for t = 0, and then whenever another time is needed.
    pub fn data_in_time(mut self, name: &str, at: impl Fn(f64) -> Result<Vec<Field>> + Send + Sync + 'static) -> Self {
        self.data.push((name.into(), Source::Series(Arc::new(at))));
        self
    }

    /// Gives a name to a number that may be changed between solves.
    pub fn variable(mut self, name: &str, value: f64) -> Self {
        self.variables.push((name.into(), value));
        self
    }
}

impl Source {
    pub(super) fn is_series(&self) -> bool {
        matches!(self, Self::Series(_))
    }
}

impl Datum {
    /// Collective.
    pub(super) fn new(name: &str, source: &Source, mesh: &Mesh) -> Result<Self> {
        let given = match source {
            Source::Fields(fields) => fields.clone(),
            Source::Series(at) => at(0.0)?.into(),
        };
        let mut datum = Self { fields: Arc::default(), revision: 0, time: 0.0, probe: None, in_cells: None };
        datum.fields = datum.on(mesh, name, given)?;
        Ok(datum)
    }

    fn replace(&mut self, mesh: &Mesh, name: &str, given: Arc<[Field]>) -> Result<()> {
        let fields = self.on(mesh, name, given)?;
        let kind = |fields: &[Field]| (fields.len(), fields[0].space().family(), fields[0].space().order());
        let (count, family, order) = kind(&self.fields);
        ensure_input!(
            kind(&fields) == (count, family, order),
            "`{name}` had {count} components in {family} of order {order}; replace it by a field of that kind"
        );
        (self.fields, self.revision, self.in_cells) = (fields, self.revision + 1, None);
        Ok(())
    }

    /// The `given` components on a mesh.
    fn on(&mut self, mesh: &Mesh, name: &str, given: Arc<[Field]>) -> Result<Arc<[Field]>> {
        let count = given.len();
        ensure_input!(
            [1, 2, 3, 4, 9].contains(&count),
            "`{name}` has {count} components; give 1, 2 or 3 for a vector, or 4 or 9 for a matrix"
        );
        let space = given[0].space();
        let is_same = |other: &Space| {
            other.mesh().is(space.mesh())
                && (other.family(), other.order(), other.layout()) == (space.family(), space.order(), space.layout())
        };
        ensure_input!(
            given.iter().all(|field| is_same(field.space())) && (count == 1 || space.components() == 1),
            "the components of `{name}` are not scalars of one space; give each a name of its own"
        );
        if space.mesh().is(mesh) {
            return Ok(given);
        }
        let probe = match self.probe.take().filter(|probe| probe.source.is(space.mesh())) {
            Some(probe) => self.probe.insert(probe),
            None => self.probe.insert(Probe::new(name, space, mesh)?),
        };
        Ok(given.iter().map(|field| probe.interpolated(field)).collect::<Result<Vec<_>>>()?.concat().into())
    }
}

impl Language {
    /// Takes the fields that are given in time to this one. Collective.
    pub(super) fn move_to(&self, time: f64) -> Result<()> {
        for ((name, source), datum) in self.form.data.iter().zip(&mut *self.data.borrow_mut()) {
            if let Source::Series(at) = source
                && datum.time != time
            {
                datum.replace(&self.form.mesh, name, at(time)?.into())?;
                datum.time = time;
            }
        }
        Ok(())
    }
}

impl Assembler {
    /// Replaces a field that the form was [given](WeakForm::data). Tells whether the Jacobian depends on it.
    pub fn set_data(&self, name: &str, components: &[Field]) -> Result<bool> {
        let form = &self.language.form;
        let index = form.data.iter().position(|(own, source)| own == name && !source.is_series());
        let index =
            index.ok_or_else(|| Error::Input(format!("the form has no data `{name}`; give it by `data` first")))?;
        self.language.data.borrow_mut()[index].replace(&form.mesh, name, components.into())?;
        Ok(self.jacobian.iter().any(|block| block.reads_data(index)))
    }

    /// The same for a [variable](WeakForm::variable).
    pub fn set_variable(&self, name: &str, value: f64) -> Result<bool> {
        let index = self.language.form.variables.iter().position(|(own, _)| own == name);
        let index = index
            .ok_or_else(|| Error::Input(format!("the form has no variable `{name}`; give it by `variable` first")))?;
        let is_new = std::mem::replace(&mut self.language.variables.borrow_mut()[index], value) != value;
        Ok(is_new && self.jacobian.iter().any(|block| block.reads_variable(index)))
    }

    /// For each of the language's data symbols at a time: the cell vector of a given field, and none for the others.
    pub(super) fn gather_data(&self, time: f64) -> Result<Vec<Option<Rc<CellVector>>>> {
        self.language.move_to(time)?;
        let mut all = vec![None; self.language.data_symbols.len()];
        for (datum, own) in self.language.data.borrow_mut().iter_mut().zip(&mut all) {
            if datum.in_cells.is_none() {
                datum.in_cells = Some(CellVector::new(&datum.fields, &self.cells)?.into());
            }
            own.clone_from(&datum.in_cells);
        }
        Ok(all)
    }
}
