//! Weak forms: what a problem is, before it is assembled.

mod assemble;
mod cell;
mod kernel;
mod load;

use halogrid_comm::{Result, ensure_input};
use halogrid_mesh::Boundary;

use self::cell::{Integrals, Term};
use self::kernel::Kernel;
pub use self::kernel::{Cell, CellMatrix};
use crate::coefficient::Expected;
use crate::element::{Family, Operator};
use crate::space::Essential;
use crate::{Coefficient, Space, System};

/// A symmetric problem a(u, v) = l(v) in a [`Space`], stated term by term.
///
/// The coefficients of a(u, v) are scalars, and not negative. Mistakes are reported by
/// [`Form::assemble`].
#[must_use = "a form does nothing until it is assembled"]
pub struct Form<'a> {
    space: Space,
    terms: Vec<(Product, Coefficient<'a>)>,
    kernels: Vec<Box<Kernel<'a>>>,
    sources: Vec<Coefficient<'a>>,
    essential: Vec<(Boundary, Coefficient<'a>)>,
    natural: Vec<(Boundary, Coefficient<'a>)>,
}

/// A kind of term in a(u, v).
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
        self.essential.push((boundary.into(), value.into()));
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

    /// Builds this rank's rows of the linear system. Any number of threads gives the same bits.
    pub fn assemble(&self) -> Result<System> {
        let (space, mesh) = (&self.space, self.space.mesh());
        space.comm().together(|| {
            ensure_input!(
                space.family() != Family::L2 || self.essential.len() + self.natural.len() == 0,
                "functions in L2 have no boundary values; leave out `essential` and `natural`"
            );
            let like_u = Expected::vector_if(space.piola(Operator::Value).is_vector());
            let integrals = self.integrals(like_u)?;

            let boundaries: Vec<_> = self.essential.iter().map(|(part, _)| part.clone()).collect();
            let essential = Essential::new(space, &boundaries)?;
            let mut lift = vec![0.0; space.halo().slots()];
            for (boundary, value) in &self.essential {
                let value = value.on(mesh, "the essential value", like_u)?;
                space.sample_boundary(boundary, &value, &mut lift)?;
            }
            space.fetch_ghosts(&mut lift)?;

            let mut rhs = vec![0.0; space.layout().owned_len()];
            for (boundary, g) in &self.natural {
                load::add_natural(space, boundary, g, &mut rhs)?;
            }
            let matrix = assemble::assemble(&integrals, &essential, &lift, &mut rhs)?;
            Ok(System { essential, lift, matrix, rhs })
        })
    }

    fn integrals(&self, like_u: Expected) -> Result<Integrals<'_>> {
        let (mesh, family) = (self.space.mesh(), self.space.family());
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
            terms.push(Term { operator, data: coefficient.on(mesh, name, Expected::NonNegative)? });
        }
        let sources = self.sources.iter().map(|f| f.on(mesh, "the source", like_u));
        Ok(Integrals::new(&self.space, terms, &self.kernels, sources.collect::<Result<_>>()?))
    }
}
