//! Weak forms that are typed as text, and their compiler.
//!
//! Each term is lowered to a scalar graph, whose inputs are the fields' values and derivatives at a point. Its
//! derivatives by the test functions' inputs are the *fluxes*, and theirs by the unknowns' inputs the pointwise Jacobian
//! D. An operator is then `RᵀBᵀD B R`: the element restriction R, the reference basis B, and a function of one point, which
//! also holds the cell's map. Only that function is generated; the kernels around it are fixed.

mod assembler;
mod bilinear;
mod cells;
mod conditions;
mod contraction;
mod gauge;
mod gpu;
mod host;
mod integral;
mod integrand;
mod kernel;
mod load;
mod mapping;
mod measure;
mod null;
mod pass;
mod preconditioner;
mod restriction;
mod rule;
mod sources;
mod sparsity;
mod structure;
mod tile;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::{Boundary, Mesh, Region};

pub use self::assembler::{Assembler, Block, State};
pub(crate) use self::gpu::kernel_sources;
pub(crate) use self::integral::{Integral, Integrator, Placed, Text};
pub use self::load::Loads;
pub use self::measure::Monitor;
pub use self::preconditioner::{Gradients, PreconditionerForm};
pub use self::structure::FieldStructure;
use crate::element::{Family, Operator};
use crate::formula::scope::{Clock, Definitions, FieldSymbol, Scope};
use crate::{Expression, Formula, LookupTable, Space};

const MAX_FIELDS: usize = 32;

/// A problem in one or several fields, stated by a residual that is zero for every test function.
///
/// Its [`Expression`]s may be nonlinear and may have derivatives in time. Whether the problem is linear or symmetric,
/// and how its fields are coupled, is read from them. Mistakes are reported when it is solved.
#[derive(Clone)]
#[must_use = "a form does nothing until it is solved"]
pub struct WeakForm {
    mesh: Mesh,
    fields: Vec<Unknown>,
    definitions: Definitions,
    /// `None` is the whole mesh. Where they overlap, the later one counts.
    materials: Vec<(Option<Region>, Definitions)>,
    tables: Vec<(String, LookupTable)>,
    terms: Vec<Term>,
    /// Each with the field or the component that it fixes.
    values: Vec<(Boundary, String, Expression)>,
    initial: Vec<(String, Expression)>,
    monitors: Vec<(String, Monitor)>,
    outputs: Vec<(String, Expression)>,
}

#[derive(Clone)]
struct Unknown {
    name: String,
    space: Space,
    copies: usize,
}

#[derive(Clone)]
struct Term {
    over: Subdomain,
    expression: Expression,
    is_energy: bool,
}

/// What an expression is integrated over.
#[derive(Clone, Debug)]
enum Subdomain {
    Mesh,
    Region(Region),
    Boundary(Boundary),
}

impl WeakForm {
    /// A form with no fields and no terms yet.
    pub fn new(mesh: &Mesh) -> Self {
        Self {
            mesh: mesh.clone(),
            fields: Vec::new(),
            definitions: Definitions::new(),
            materials: Vec::new(),
            tables: Vec::new(),
            terms: Vec::new(),
            values: Vec::new(),
            initial: Vec::new(),
            monitors: Vec::new(),
            outputs: Vec::new(),
        }
    }

    /// Adds an unknown function in `space`.
    pub fn field(self, name: &str, space: &Space) -> Self {
        self.vector_field(name, space, 1)
    }

    /// Adds an unknown vector, each of whose `components` lies in a space in H1 or L2.
    pub fn vector_field(mut self, name: &str, space: &Space, components: usize) -> Self {
        self.fields.push(Unknown { name: name.into(), space: space.clone(), copies: components });
        self
    }

    /// Gives a name to a number or to any expression, such as `sym(grad(u))`. The order of definitions does not matter.
    pub fn define(mut self, name: &str, value: impl Into<Expression>) -> Self {
        self.definitions.insert(name.into(), value.into().or_named(&format!("the definition of `{name}`")));
        self
    }

    /// Gives definitions that hold in one material, where they hide the others. Where materials overlap, the later one
    /// counts.
    pub fn material<N: AsRef<str>, E: Into<Expression>>(
        self,
        region: impl Into<Region>,
        definitions: impl IntoIterator<Item = (N, E)>,
    ) -> Self {
        self.with_material(Some(region.into()), definitions)
    }

    /// The same for a region, or with `None` for the whole mesh. Put that first to give the cells in no other material.
    pub fn with_material<N: AsRef<str>, E: Into<Expression>>(
        mut self,
        region: Option<Region>,
        definitions: impl IntoIterator<Item = (N, E)>,
    ) -> Self {
        let named = definitions.into_iter().map(|(name, value)| {
            let name = name.as_ref();
            (name.to_string(), value.into().or_named(&format!("the definition of `{name}` in a material")))
        });
        self.materials.push((region, named.collect()));
        self
    }

    /// Gives a name to a table, which expressions call like a function.
    pub fn table(mut self, name: &str, table: &LookupTable) -> Self {
        self.tables.push((name.into(), table.clone()));
        self
    }

    /// Adds the integral of a scalar over the mesh. It is linear in the test functions, which are written `test(u)`.
    pub fn residual(self, integrand: impl Into<Expression>) -> Self {
        self.term(Subdomain::Mesh, integrand.into(), false)
    }

    /// The same over a region.
    pub fn residual_in(self, region: impl Into<Region>, integrand: impl Into<Expression>) -> Self {
        self.term(Subdomain::Region(region.into()), integrand.into(), false)
    }

    /// The same over a boundary. A face inside the mesh takes the mean of its two sides, and has no `normal`.
    pub fn residual_on(self, boundary: impl Into<Boundary>, integrand: impl Into<Expression>) -> Self {
        self.term(Subdomain::Boundary(boundary.into()), integrand.into(), false)
    }

    /// Adds the first variation of an integral over the mesh, so that this is made stationary.
    pub fn energy(self, density: impl Into<Expression>) -> Self {
        self.term(Subdomain::Mesh, density.into(), true)
    }

    /// The same over a region.
    pub fn energy_in(self, region: impl Into<Region>, density: impl Into<Expression>) -> Self {
        self.term(Subdomain::Region(region.into()), density.into(), true)
    }

    /// The same over a boundary.
    pub fn energy_on(self, boundary: impl Into<Boundary>, density: impl Into<Expression>) -> Self {
        self.term(Subdomain::Boundary(boundary.into()), density.into(), true)
    }

    fn term(mut self, over: Subdomain, expression: Expression, is_energy: bool) -> Self {
        let expression = expression.or_named(if is_energy { "the energy" } else { "the residual" });
        self.terms.push(Term { over, expression, is_energy });
        self
    }

    /// Fixes a field such as `"u"`, or one component such as `"u.x"`, on a boundary: its tangential part in H(curl), and
    /// its normal part in H(div). Where boundaries meet, the later call counts.
    pub fn essential(mut self, boundary: impl Into<Boundary>, field: &str, value: impl Into<Expression>) -> Self {
        let value = value.into().or_named(&format!("the essential value of `{field}`"));
        self.values.push((boundary.into(), field.into(), value));
        self
    }

    /// Gives a field its value at t = 0, or in a steady problem the guess from which Newton's method starts. The default
    /// is zero.
    pub fn initial(mut self, field: &str, value: impl Into<Expression>) -> Self {
        self.initial.push((field.into(), value.into().or_named(&format!("the initial value of `{field}`"))));
        self
    }

    /// Adds something to measure in each solution.
    pub fn monitor(mut self, name: &str, monitor: Monitor) -> Self {
        self.monitors.push((name.into(), monitor.or_named(&format!("the monitor `{name}`"))));
        self
    }

    /// Adds a scalar, a vector or a matrix that follows from the fields, such as a stress, to the solution's fields.
    pub fn output(mut self, name: &str, value: impl Into<Expression>) -> Self {
        self.outputs.push((name.into(), value.into().or_named(&format!("the output `{name}`"))));
        self
    }

    /// The mesh.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// The name, the space and the number of components in that space of each field.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &Space, usize)> {
        self.fields.iter().map(|field| (&*field.name, &field.space, field.copies))
    }

    /// Checks the fields, and tells what expressions must know of them.
    fn symbols(&self) -> Result<Vec<FieldSymbol>> {
        let count = self.fields.len();
        ensure_input!((1..=MAX_FIELDS).contains(&count), "the form has {count} fields; give it 1 to {MAX_FIELDS}");
        let symbol = |(index, Unknown { name, space, copies }): (usize, &Unknown)| {
            let family = space.family();
            ensure_input!(
                Formula::is_free_name(name) && self.field_index(name)? == index,
                "a field cannot be called `{name}`: give each a name of its own, of letters, digits and `_`, which is \
                 not x, y, z, t, pi, e or a function's"
            );
            ensure_input!(space.mesh().is(&self.mesh), "the field `{name}` is on another mesh than its form");
            let most = if matches!(family, Family::H1 | Family::L2) { 3 } else { 1 };
            ensure_input!(
                (1..=most).contains(copies),
                "the field `{name}` in {family} cannot have {copies} components; give 1 to 3 in H1 and L2, and none in \
                 H(curl) and H(div), which hold vectors already"
            );
            let components = [Operator::Value, Operator::Derivative]
                .map(|operator| space.piola(operator).components(self.mesh.space_dimension()));
            Ok(FieldSymbol { name: name.clone(), family, copies: *copies, components })
        };
        self.fields.iter().enumerate().map(symbol).collect()
    }

    fn field_index(&self, name: &str) -> Result<usize> {
        self.fields.iter().position(|field| field.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.fields.iter().map(|field| format!("`{}`", field.name)));
            Error::Input(format!("there is no field `{name}`; the fields are {}", names.join(", ")))
        })
    }
}

/// A form with what the names in its expressions mean.
struct Language {
    form: WeakForm,
    symbols: Vec<FieldSymbol>,
    clock: Clock,
}

impl Language {
    /// An empty graph for the cells of a material. A number past the last stands for the cells in none.
    fn scope(&self, material: usize, has_normal: bool) -> Scope<'_> {
        let Self { form, symbols, clock } = self;
        let own = form.materials.get(material).map(|(_, definitions)| definitions);
        Scope {
            dimension: form.mesh.space_dimension(),
            clock: *clock,
            tables: &form.tables,
            definitions: own.into_iter().chain([&form.definitions]).collect(),
            fields: symbols,
            is_on_mesh: true,
            has_normal,
            ..Scope::default()
        }
    }

    /// Adds to a mistake the material in which it arose, if there are any.
    fn in_material(&self, material: usize, error: Error) -> Error {
        let place = match self.form.materials.get(material) {
            Some((Some(Region::Named(name)), _)) => format!("in the material `{name}`"),
            Some((Some(Region::Tag(tag)), _)) => format!("in the material {tag}"),
            None if !self.form.materials.is_empty() => "in cells that have no material".into(),
            _ => return error,
        };
        Error::Input(format!("{place}: {error}"))
    }

    /// Finds the mistakes in definitions that nothing uses. One outside the materials must hold in some material.
    fn check_definitions(&self) -> Result<()> {
        let mut unproven = Vec::from_iter(self.form.definitions.values().map(|definition| (definition, Ok(()))));
        for material in 0..self.form.materials.len().max(1) {
            let mut scope = self.scope(material, true);
            let own = self.form.materials.get(material).into_iter().flat_map(|(_, definitions)| definitions.values());
            for definition in own {
                scope.lower(definition)?;
            }
            unproven.retain_mut(|(definition, outcome)| {
                *outcome = scope.lower(definition).map(drop);
                outcome.is_err()
            });
        }
        unproven.into_iter().try_for_each(|(_, outcome)| outcome)
    }
}
