//! Weak forms: what a problem is, before it is assembled.

mod adaptive;
mod assemble;
mod by_cell;
mod cell;
mod condense;
mod facet;
mod floating;
mod flow;
mod gauge;
mod hybrid;
mod kernel;
mod partial;
pub(crate) mod surface;
mod sweep;
mod totals;
mod transient;

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Boundary;

pub(crate) use self::adaptive::{Adapted, Boxes, Part, RoughLoad};
use self::cell::{Integrals, Term};
pub use self::condense::Condensed;
use self::facet::{FacetTerm, FacetTerms};
pub use self::floating::Floating;
pub(crate) use self::flow::{FlowTest, Functional, TestsByCell};
pub(crate) use self::gauge::small_ratio;
pub use self::gauge::{Gauge, PotentialSolver, Projections};
pub use self::hybrid::Hybrid;
use self::kernel::Kernel;
pub use self::kernel::{Cell, CellMatrix};
pub(crate) use self::partial::from_cell_matrices;
pub use self::surface::Surface;
use self::totals::add_shares;
pub(crate) use self::totals::{Strengths, Totals};
pub use self::transient::{Forcing, MovingValues, SemiDiscrete, Signal, Systems, Transient};
use crate::coefficient::Expected;
use crate::element::{Family, Operator};
use crate::space::{Essential, Integrand};
use crate::{Coefficient, Field, Space, System};

/// A symmetric problem a(u, v) = l(v) in a [`Space`], stated term by term.
///
/// The coefficients of a(u, v) are not negative. Where a term multiplies vectors, its coefficient
/// may be a symmetric tensor. Mistakes are reported by [`Form::assemble`].
#[must_use = "a form does nothing until it is assembled"]
pub struct Form<'a> {
    space: Space,
    terms: Vec<(Product, Coefficient<'a>)>,
    kernels: Vec<Box<Kernel<'a>>>,
    sources: Vec<Coefficient<'a>>,
    essential: Vec<(Boundary, Fixed<'a>)>,
    natural: Vec<(Boundary, Coefficient<'a>)>,
    robin: Vec<(Boundary, Coefficient<'a>)>,
    /// For each Robin term, the index of its g among the natural terms.
    robin_loads: Vec<usize>,
    divergence: Option<Coefficient<'a>>,
}

/// What is given of u on an essential boundary.
enum Fixed<'a> {
    Value(Coefficient<'a>),
    Outflow(Coefficient<'a>),
}

/// A kind of term in a(u, v).
#[derive(Clone, Copy)]
struct Product {
    /// What messages call its coefficient.
    name: &'static str,
    /// The family whose derivative it takes; `None` for the mass.
    family: Option<Family>,
}

impl<'a> Form<'a> {
    /// A form with no terms yet.
    pub fn new(space: &Space) -> Self {
        Self {
            space: space.clone(),
            terms: Vec::new(),
            kernels: Vec::new(),
            sources: Vec::new(),
            essential: Vec::new(),
            natural: Vec::new(),
            robin: Vec::new(),
            robin_loads: Vec::new(),
            divergence: None,
        }
    }

    /// Adds ∫ k ∇u · ∇v, in H1.
    pub fn grad_grad(self, k: impl Into<Coefficient<'a>>) -> Self {
        self.term("the coefficient of `grad_grad`", Some(Family::H1), k.into())
    }

    /// Adds ∫ a curl u · curl v, in H(curl).
    pub fn curl_curl(self, a: impl Into<Coefficient<'a>>) -> Self {
        self.term("the coefficient of `curl_curl`", Some(Family::Hcurl), a.into())
    }

    /// Adds ∫ a div u div v, in H(div).
    pub fn div_div(self, a: impl Into<Coefficient<'a>>) -> Self {
        self.term("the coefficient of `div_div`", Some(Family::Hdiv), a.into())
    }

    /// Adds ∫ b u · v.
    pub fn mass(self, b: impl Into<Coefficient<'a>>) -> Self {
        self.term("the coefficient of `mass`", None, b.into())
    }

    fn term(mut self, name: &'static str, family: Option<Family>, c: Coefficient<'a>) -> Self {
        self.terms.push((Product { name, family }, c));
        self
    }

    /// Adds a term of your own: `kernel` sees a [`Cell`] and adds to its matrix, symmetrically.
    /// It runs on many threads, and may see a cell more than once.
    pub fn kernel(mut self, kernel: impl Fn(&Cell, &mut CellMatrix) + Sync + 'a) -> Self {
        self.kernels.push(Box::new(kernel));
        self
    }

    /// Adds ∫ f · v to l(v).
    pub fn source(mut self, f: impl Into<Coefficient<'a>>) -> Self {
        self.sources.push(f.into());
        self
    }

    /// Fixes u on a boundary, at point samples of `value`: its tangential part in H(curl), its
    /// normal part in H(div). Where boundaries meet, the later call counts.
    pub fn essential(mut self, boundary: impl Into<Boundary>, value: impl Into<Coefficient<'a>>) -> Self {
        self.essential.push((boundary.into(), Fixed::Value(value.into())));
        self
    }

    /// In H(div), fixes the outward u · n on a boundary at the projection of `g`, which keeps the
    /// flow through each face. Faces inside the mesh take only 0.
    pub fn outflow(mut self, boundary: impl Into<Boundary>, g: impl Into<Coefficient<'a>>) -> Self {
        self.essential.push((boundary.into(), Fixed::Outflow(g.into())));
        self
    }

    /// Adds the boundary term that prescribes `g`, with n the outward normal:
    ///
    /// | Space | `g` is | Added to l(v) |
    /// |---|---|---|
    /// | H1 | k ∇u · n | ∫ g v |
    /// | H(curl) | a curl u, a scalar in 2D | ∫ (g × n) · v |
    /// | H(div) | a div u | ∫ g v · n |
    pub fn natural(mut self, boundary: impl Into<Boundary>, g: impl Into<Coefficient<'a>>) -> Self {
        self.natural.push((boundary.into(), g.into()));
        self
    }

    /// Like [`Form::natural`], and adds ∫ h u v over the boundary to a(u, v): of the tangential parts
    /// in H(curl), of the normal parts in H(div). In H1 this prescribes k ∇u · n + h u = g, so
    /// convection to an ambient value u∞ has g = h u∞.
    pub fn robin(
        mut self,
        boundary: impl Into<Boundary>,
        h: impl Into<Coefficient<'a>>,
        g: impl Into<Coefficient<'a>>,
    ) -> Self {
        let boundary = boundary.into();
        self.robin.push((boundary.clone(), h.into()));
        self.robin_loads.push(self.natural.len());
        self.natural(boundary, g)
    }

    /// In H(div), demands div u = `f` in every cell, and adds − ∫ p div v to a(u, v) with an unknown
    /// p in L2. [`Form::natural`] then prescribes −p. Such a form is for [`Form::hybridize`].
    pub fn divergence(self, f: impl Into<Coefficient<'a>>) -> Self {
        Self { divergence: Some(f.into()), ..self }
    }

    /// Builds this rank's rows of the linear system. Any number of threads gives the same bits.
    pub fn assemble(&self) -> Result<System> {
        self.assemble_pinned(|_, _| Ok(Floating::default())).map(|(system, _)| system)
    }

    /// The same in H1, also where no condition fixes the level of u. The sources must balance in
    /// such a part of the mesh, and the solution is to be [centred](Floating::centred).
    pub fn assemble_floating(&self) -> Result<(System, Floating)> {
        let family = self.space.family();
        ensure_input!(family == Family::H1, "functions in {family} have no level to float; use `assemble`");
        self.assemble_pinned(|integrals, essential| {
            let Integrals { terms, robin, kernels, .. } = integrals;
            Floating::find(essential, |cell| {
                let masses = terms.iter().filter(|term| term.operator == Operator::Value).map(|term| &term.data);
                let films = robin.on_cell(cell).map(|facet| &facet.term.data);
                masses.chain(films).any(|data| data.constant(cell) != Some(0.0))
                    || self.space.slots_of(cell).iter().any(|&slot| essential.is_fixed[slot as usize])
                    || !kernels.is_empty()
            })
        })
    }

    fn assemble_pinned(&self, find: impl Fn(&Integrals, &Essential) -> Result<Floating>) -> Result<(System, Floating)> {
        self.space.comm().together(|| {
            ensure_input!(self.divergence.is_none(), "a form with a `divergence` is indefinite; `hybridize` it");
            let integrals = self.integrals()?;
            let (essential, lift) = self.essential_values()?;
            let floating = find(&integrals, &essential)?;
            let integrate = |cell, work: &mut _, matrix: &mut _, load: &mut _| {
                integrals.integrate(cell, work, matrix, load).map(|()| floating.pin(&self.space, cell, work, matrix))
            };
            let assemble = || assemble::assemble(&integrate, &essential, &lift, self.boundary_totals(&integrals)?);
            let (mut assembled, gauge) = Gauge::beside(self, &integrals, &essential, &lift, assemble)?;
            floating.balance(&self.space, &mut assembled.totals)?;
            let (matrix, rhs, rhs_tail) = assembled.finish(self.space.family() == Family::H1)?;
            Ok((System { essential, lift, matrix, rhs, rhs_tail, gauge }, floating))
        })
    }

    fn ensure_in_space(&self, u: &Field) -> Result<()> {
        let (own, theirs) = (&self.space, u.space());
        ensure_input!(
            theirs.mesh().is(own.mesh()) && (theirs.family(), theirs.order()) == (own.family(), own.order()),
            "the field is in {theirs:?}, not in the space of the form; give the form's solution"
        );
        Ok(())
    }

    fn like_u(&self) -> Expected {
        Expected::vector_if(self.space.piola(Operator::Value).is_vector())
    }

    fn essential_boundaries(&self) -> Vec<Boundary> {
        self.essential.iter().map(|(boundary, _)| boundary.clone()).collect()
    }

    /// The fixed unknowns, and for each slot its value or zero.
    fn essential_values(&self) -> Result<(Essential, Vec<f64>)> {
        let space = &self.space;
        let mut lift = vec![0.0; space.halo().slots()];
        for (boundary, fixed) in &self.essential {
            match fixed {
                Fixed::Value(value) => {
                    let value = value.on(space.mesh(), "the essential value", self.like_u())?;
                    space.sample_boundary(boundary, &value, &mut lift)?;
                }
                Fixed::Outflow(g) => facet::project_outflow(space, boundary, g, &mut lift)?,
            }
        }
        space.fetch_ghosts(&mut lift)?;
        Ok((Essential::new(space, &self.essential_boundaries())?, lift))
    }

    fn natural_terms(&self) -> Result<FacetTerms<'_>> {
        self.natural.iter().map(|(boundary, g)| FacetTerm::natural(&self.space, boundary, g)).collect()
    }

    /// The shares of the boundary terms in the owned rows.
    fn boundary_totals(&self, integrals: &Integrals) -> Result<Vec<Totals>> {
        let mut totals = tabulate(self.space.layout().owned_len(), |_| Totals::default());
        let loads = Vec::from_iter(self.natural_terms()?.terms().iter().flat_map(FacetTerm::loads));
        add_shares(&mut totals, &loads, |row, load| row.load += load);
        if self.space.family() == Family::H1 {
            let sums = Vec::from_iter(integrals.robin.terms().iter().flat_map(FacetTerm::row_sums));
            add_shares(&mut totals, &sums, |row, sum| row.sum += sum);
        }
        Ok(totals)
    }

    /// The boundary terms of l(v), in the owned rows.
    fn boundary_load(&self, integrals: &Integrals) -> Result<Vec<f64>> {
        Ok(self.boundary_totals(integrals)?.into_iter().map(|row| row.load.head).collect())
    }

    fn integrals(&self) -> Result<Integrals<'_>> {
        let (space, mesh, integrals) = (&self.space, self.space.mesh(), self.matrix_integrals()?);
        let sources =
            self.sources.iter().map(|f| f.on(mesh, "the source", self.like_u())?.adapted_as_load(space, None));
        Ok(Integrals { sources: sources.collect::<Result<_>>()?, ..integrals })
    }

    /// The same without the sources, whose quadrature may be dear to prepare.
    fn matrix_integrals(&self) -> Result<Integrals<'_>> {
        let (space, mesh, family) = (&self.space, self.space.mesh(), self.space.family());
        ensure_input!(
            family != Family::L2 || self.essential.len() + self.natural.len() == 0,
            "functions in L2 have no boundary values; leave out `essential` and `natural`"
        );
        let fitting = match family {
            Family::H1 => "`grad_grad` or `mass`",
            Family::Hcurl => "`curl_curl` or `mass`",
            Family::Hdiv => "`div_div` or `mass`",
            Family::L2 => "`mass`",
        };
        ensure_input!(self.terms.len() + self.kernels.len() > 0, "the form has no term for its matrix; add {fitting}");
        let mut terms = Vec::new();
        for (Product { name, family: needed }, coefficient) in &self.terms {
            ensure_input!(
                needed.is_none_or(|needed| needed == family),
                "{name} is given, but that term does not fit a space in {family}; use {fitting}"
            );
            let operator = if needed.is_some() { Operator::Derivative } else { Operator::Value };
            let expected = if space.piola(operator).is_vector() { Expected::Tensor } else { Expected::NonNegative };
            let mut data = coefficient.on(mesh, name, expected)?;
            if operator == Operator::Value {
                data = data.adapted_as_mass(space, None)?;
            }
            terms.push(Term { operator, data });
        }
        let robin = self.robin.iter().map(|(boundary, h)| FacetTerm::robin(space, boundary, h));
        Ok(Integrals {
            space,
            terms,
            kernels: &self.kernels,
            sources: Vec::new(),
            robin: robin.collect::<Result<_>>()?,
            matrix_degree: space.degree(Integrand::Matrix),
            load_degree: space.degree(Integrand::Load),
        })
    }
}
