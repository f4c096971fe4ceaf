//! Weak forms that are typed as text, and their compiler.
//!
//! Each term is lowered to a scalar graph, whose inputs are the fields' values and derivatives at a point. Its
//! derivatives by the test functions' inputs are the *fluxes*, and theirs by the unknowns' inputs the pointwise
//! Jacobian D. An operator is then `RᵀBᵀD B R`: the element restriction R, the reference basis B, and a function of one
//! point, which also holds the cell's map. Only that function is generated; the kernels around it are fixed.

mod assembler;
mod bilinear;
mod cells;
mod conditions;
mod constraints;
mod contact;
mod contraction;
mod data;
mod estimate;
mod gauge;
mod gpu;
mod hierarchy;
mod hinge;
mod host;
mod incidence;
mod integral;
mod integrand;
mod interface;
mod kernel;
mod language;
mod load;
mod mapping;
mod measure;
mod null;
mod outputs;
mod pass;
mod points;
mod preconditioner;
mod reactions;
mod restriction;
mod rows;
mod rule;
mod sampled;
mod sources;
mod sparsity;
mod structure;
mod tile;

use std::f64::consts::TAU;

use halogrid_comm::{Error, Result};
use halogrid_mesh::{Boundary, Mesh, Region};

pub use self::assembler::{Assembler, Block, State};
use self::constraints::Tying;
use self::data::Source;
pub(crate) use self::gpu::kernel_sources;
pub(crate) use self::integral::{Integral, Integrator, Placed, Text};
use self::interface::Interfaces;
use self::language::Language;
pub use self::load::Loads;
pub use self::measure::Monitor;
pub use self::preconditioner::{Gradients, PreconditionerForm};
pub use self::reactions::FilmFlow;
pub use self::structure::FieldStructure;
use crate::formula::scope::Definitions;
use crate::{Expression, LookupTable, Point, Space, Surface};

/// A problem in one or several fields, stated by a residual that is zero for every test function.
///
/// Its [`Expression`]s may be nonlinear and may have derivatives in time. Whether the problem is linear or symmetric,
/// and how its fields are coupled, is read from them. Mistakes are reported when it is solved.
#[derive(Clone)]
#[must_use = "a form does nothing until it is solved"]
pub struct WeakForm {
    mesh: Mesh,
    is_axisymmetric: bool,
    /// The angular frequency, if it is harmonic in time.
    omega: Option<f64>,
    fields: Vec<Unknown>,
    data: Vec<(String, Source)>,
    variables: Vec<(String, f64)>,
    definitions: Definitions,
    /// `None` is the whole mesh. Where they overlap, the later one counts.
    materials: Vec<(Option<Region>, Definitions)>,
    tables: Vec<(String, LookupTable)>,
    terms: Vec<Term>,
    /// Each with the field or the component that it fixes.
    values: Vec<(Boundary, String, Expression)>,
    /// Each with the field whose unknowns it ties to each other.
    ties: Vec<(Boundary, String, Tying)>,
    /// Each with its field and its conductance.
    contacts: Vec<(Boundary, String, Expression)>,
    /// The fields that must have no free motion.
    held: Vec<String>,
    initial: Vec<(String, Expression)>,
    monitors: Vec<(String, Monitor)>,
    interfaces: Vec<Interfaces>,
    outputs: Vec<(String, Expression)>,
    /// The definitions that are averaged at the nodes.
    smooth: Vec<String>,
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
    /// The mean between two points, which may be the same.
    Line([Point; 2]),
}

impl WeakForm {
    /// A form with no fields and no terms yet.
    pub fn new(mesh: &Mesh) -> Self {
        Self {
            mesh: mesh.clone(),
            is_axisymmetric: false,
            omega: None,
            fields: Vec::new(),
            data: Vec::new(),
            variables: Vec::new(),
            definitions: Definitions::new(),
            materials: Vec::new(),
            tables: Vec::new(),
            terms: Vec::new(),
            values: Vec::new(),
            ties: Vec::new(),
            contacts: Vec::new(),
            held: Vec::new(),
            initial: Vec::new(),
            monitors: Vec::new(),
            interfaces: Vec::new(),
            outputs: Vec::new(),
            smooth: Vec::new(),
        }
    }

    /// Takes a 2D mesh for the section of a body of revolution, with x as the radius. Integrals are over the whole
    /// body.
    ///
    /// The gradient of a vector and `identity` are then 3×3, with the hoop part in `zz`. A scalar whose `curl` is taken
    /// is an azimuthal component.
    pub fn axisymmetric(self) -> Self {
        Self { is_axisymmetric: true, ..self }
    }

    /// Takes the fields for complex amplitudes with the time factor exp(iωt), at a `frequency` in cycles, so that `dt`
    /// is iω. The form must be linear. Its loads and its essential values may be `complex(real, imag)`.
    pub fn harmonic(self, frequency: f64) -> Self {
        Self { omega: Some(TAU * frequency), ..self }
    }

    /// ω, if it is [harmonic](Self::harmonic).
    pub fn angular_frequency(&self) -> Option<f64> {
        self.omega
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

    /// Adds the value of a scalar at a point, as for a well. Where cells meet, it is the mean of their values.
    pub fn residual_at(self, point: Point, value: impl Into<Expression>) -> Self {
        self.residual_along(point, point, value)
    }

    /// The same for its mean along a straight line.
    pub fn residual_along(self, from: Point, to: Point, value: impl Into<Expression>) -> Self {
        self.term(Subdomain::Line([from, to]), value.into(), false)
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

    /// Fixes a field such as `"u"`, or one component such as `"u.x"`, on a boundary: its tangential part in H(curl),
    /// and its normal part in H(div), where a scalar is the outward one. Where boundaries meet, the later call counts.
    /// A named point or curve serves as a boundary too.
    pub fn essential(mut self, boundary: impl Into<Boundary>, field: &str, value: impl Into<Expression>) -> Self {
        let value = value.into().or_named(&format!("the essential value of `{field}`"));
        self.values.push((boundary.into(), field.into(), value));
        self
    }

    /// Lets a vector in H1 slide along a boundary: its normal part is zero there. At a corner both normals count, and
    /// an essential value goes before either.
    pub fn slide(mut self, boundary: impl Into<Boundary>, field: &str) -> Self {
        self.ties.push((boundary.into(), field.into(), Tying::Slide));
        self
    }

    /// Gives a field in H1 one unknown value on all of a boundary, as on a conductor that is connected to nothing. The
    /// net flux there is that of the form's terms on it.
    pub fn floating(mut self, boundary: impl Into<Boundary>, field: &str) -> Self {
        self.ties.push((boundary.into(), field.into(), Tying::Float));
        self
    }

    /// Lets a flux of `conductance` times the jump of a scalar field cross some faces inside the mesh. The field's
    /// space must be [cut](Space::cut) there.
    pub fn contact(mut self, faces: impl Into<Boundary>, field: &str, conductance: impl Into<Expression>) -> Self {
        self.contacts.push((faces.into(), field.into(), conductance.into().or_named("the conductance of a contact")));
        self
    }

    /// Refuses the problem if nothing determines a rigid motion or the level of this field, even if the loads balance.
    pub fn held(mut self, field: &str) -> Self {
        self.held.push(field.into());
        self
    }

    /// Gives a field its value at t = 0, or in a steady problem the guess from which Newton's method starts. The
    /// default is zero. It may use the definitions of materials, of which the later one counts at a node between them.
    pub fn initial(mut self, field: &str, value: impl Into<Expression>) -> Self {
        self.initial.push((field.into(), value.into().or_named(&format!("the initial value of `{field}`"))));
        self
    }

    /// Adds something to measure in each solution.
    pub fn monitor(mut self, name: &str, monitor: Monitor) -> Self {
        self.monitors.push((name.into(), monitor.or_named(&format!("the monitor `{name}`"))));
        self
    }

    /// Measures what the equation of a scalar field conserves as it flows across some [crossed](Surface::crossed)
    /// surfaces: what diffuses, by the residual on one side, and what is `carried` along the `normal` for each area.
    pub fn interfaces(mut self, field: &str, surfaces: Vec<Surface>, carried: Option<Expression>) -> Self {
        let carried = carried.map(|own| own.or_named("what is carried across a surface"));
        self.interfaces.push(Interfaces { field: field.into(), surfaces, carried });
        self
    }

    /// Adds a scalar, a vector or a matrix that follows from the fields, such as a stress, to the solution's fields.
    pub fn output(mut self, name: &str, value: impl Into<Expression>) -> Self {
        self.outputs.push((name.into(), value.into().or_named(&format!("the output `{name}`"))));
        self
    }

    /// Adds a name that has been defined to the outputs, as a field that is continuous within each material: the mean
    /// at each node of what the cells around it give. Values at points, extremes and later outputs see that field.
    /// Integrals see the definition itself.
    pub fn smooth(mut self, name: &str) -> Self {
        self.smooth.push(name.into());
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

    fn field_index(&self, name: &str) -> Result<usize> {
        self.fields.iter().position(|field| field.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.fields.iter().map(|field| format!("`{}`", field.name)));
            Error::Input(format!("there is no field `{name}`; the fields are {}", names.join(", ")))
        })
    }
}
